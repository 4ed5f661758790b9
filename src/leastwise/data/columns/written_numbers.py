"""Numbers as files write them: with either decimal mark, separators of thousands and a unit."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.core.types import Mask
from leastwise.data.columns.arrow import as_pandas
from leastwise.data.columns.column import Column
from leastwise.data.columns.dates import DATE
from leastwise.data.columns.frames import find_code

_MISSING = ("", "none", "nil", "missing", "-", "--", "\u2013", "\u2014", "..")  # may be levels
_SPACES = "[ \u00a0\u202f'\u2019]"
# Thousands are grouped in threes or, as in India, in twos before the last three.
_STYLES = {
    mark: rf"[+-]?(inf|infinity|(([1-9]\d{{0,2}}((\{other}|{_SPACES})\d{{3}})+"
    rf"|[1-9]\d?(\{other}\d\d)+\{other}\d{{3}}|\d+)(\{mark}\d*)?"
    rf"|\{mark}\d+)(e[+-]?\d+)?)"
    for mark, other in (".,", ",.")
}
_CURRENCY = "[$\u20ac\u00a3\u00a5\u20b9]"
_UNIT = r"[\s\x{a0}]*(?P<unit>%|[\pL\x{b0}][\pL\x{b0}\x{b2}\x{b3}/. ]*|[a-z]?m[23])$"
_LONGEST_UNIT = 15  # not in the pattern: a counted run of any letters is slow to compile
_ORDINALS = ("st", "nd", "rd", "th")


def blank(text: Any, spellings: tuple[str, ...]) -> Any:
    """Make gaps of the cells that have one of some spellings, in any letter case."""
    gaps = pc.is_in(
        pc.utf8_lower(text), pa.array([each.lower() for each in spellings], pa.string())
    )
    return pc.if_else(gaps, pa.scalar(None, pa.string()), text) if pc.any(gaps).as_py() else text


def present(text: Any) -> Any:
    return pc.is_valid(text).to_numpy(zero_copy_only=False)


def matches(text: Any, pattern: str) -> Any:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _is_numeric(text: Any) -> Any:
    return matches(text, _STYLES["."]) | matches(text, _STYLES[","])


def _unit_name(unit: str) -> str:
    """Give one name to "mi" and "Mi.", and to "year" and "years"."""
    unit = unit.strip(". ").lower()
    return unit.removesuffix("s") if len(unit) > 2 and "/" not in unit else unit


class Numbers:
    """A column of trimmed text, read as numbers.

    If `is_numeric`, most cells are numbers. A column that was `expected` to hold numbers always is.
    """

    def __init__(self, name: str, text: Any, decimal: str | None, expected: Column | None) -> None:
        self._name = name
        self._text = text
        self._decimal = decimal
        self._expected = expected
        self.unit = ""
        self.mark: str | None = None
        """The decimal mark, if some cell can be read in only one way."""
        self._digits: Any = None
        self._plain = self._plain_numbers()
        if self._plain is None:
            self._digits = self._without_unit()
        elif pa.types.is_floating(self._plain.type) and present(text).any():
            self.mark = "."
        if self._digits is not None:
            fits = {mark: matches(self._digits, style) for mark, style in _STYLES.items()}
            only = [mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()]
            self.mark = max(only, key=lambda mark: fits[mark].sum(), default=None)
        self.is_numeric = self._plain is not None or self._digits is not None

    @property
    def has_commas(self) -> bool:
        return self._digits is not None and bool(matches(self._digits, r".*\d,\d.*").any())

    def _plain_numbers(self) -> Any:
        """Read the column at full speed, unless a point in it might separate thousands."""
        text = self._text
        for kind in (pa.int64(), pa.float64())[: 1 if self._decimal == "," else 2]:
            try:
                pc.cast(text[:50], kind)  # a failing cast is slow on a long column
                numbers = pc.cast(text, kind)
            except pa.ArrowInvalid:
                continue
            if kind == pa.int64():
                hexadecimal = pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py()
                return None if hexadecimal else numbers
            if any(
                (present(part) & ~matches(part, _STYLES[","])).any() for part in (text[:50], text)
            ):
                return numbers
        return None

    def _without_unit(self) -> Any:
        """Give the cells without their currency sign or unit, if most of them are numbers."""
        text = blank(self._text, _MISSING)
        filled = present(text)
        if (
            self._expected is None
            and 2 * matches(text, r"\D{0,4}\d.*|[+-]?inf.*").sum() < filled.sum()
        ):
            return None
        signs = pc.unique(pc.extract_regex(text, f"(?P<sign>{_CURRENCY})").drop_null().field(0))
        if len(signs) == 1:
            text = pc.replace_substring_regex(text, rf"[\s\x{{a0}}]*{_CURRENCY}[\s\x{{a0}}]*", "")
            self.unit = signs[0].as_py()
        text = pc.replace_substring_regex(
            pc.replace_substring(self._without_suffix(text), "\u2212", "-"), r"^\((.*)\)$", r"-\1"
        )
        if self._expected is not None:
            return text
        numeric = _is_numeric(text)
        dates = matches(text, DATE) & ~numeric
        if 2 * numeric.sum() < max(filled.sum(), 1) or 2 * dates.sum() >= filled.sum():
            return None
        has_strays = numeric.sum() < filled.sum()
        return None if has_strays and find_code(pc.unique(self._text).to_pandas()) else text

    def _without_suffix(self, text: Any) -> Any:
        """Take off the unit that most cells end in. Any other cell but a bare 0 is then a stray."""
        parts = pc.extract_regex(text, rf"^(?P<number>[^\pL]*\d){_UNIT}")
        ends = pc.if_else(parts.is_valid(), parts.field("unit"), None)
        is_short = pc.less_equal(pc.utf8_length(ends), _LONGEST_UNIT)
        written = pc.if_else(is_short, ends, None).dictionary_encode()
        names = pa.array(list(map(_unit_name, written.dictionary.to_pylist())), pa.string())
        units = names.take(written.indices).to_pandas()
        counts = units.value_counts()
        zero = matches(text, "0")
        if not len(counts):
            return text
        unit = str(counts.index[0])
        n_others = (present(text) & ~zero).sum() - counts.iloc[0]
        if self._expected is not None and self._expected.unit in counts.index:
            unit = str(self._expected.unit)
        elif counts.iloc[0] <= n_others or unit in _ORDINALS or self._are_codes(text, counts):
            return text
        self.unit = unit
        others = pc.if_else(zero, text, pc.binary_join_element_wise(text, "?", ""))
        return pc.if_else((units == unit).to_numpy(bool), parts.field("number"), others)

    def _are_codes(self, text: Any, counts: "pd.Series[int]") -> bool:
        """Say whether the letters are part of labels, as in the seats 12A and 14C."""
        attached = matches(text, r"\d+\pL")[present(text)].mean() > 0.5
        capitals = pc.any(pc.match_substring_regex(text, r"^\d+\p{Lu}$")).as_py()
        return self._expected is None and (len(counts) > 2 or bool(attached and capitals))

    def check_unit(self) -> None:
        """Refuse numbers that are not in the unit that was expected. A currency may be left off."""
        expected = None if self._expected is None else self._expected.unit
        has_numbers = self._digits is None or (_is_numeric(self._digits)).any()
        if expected is None or expected == self.unit or not has_numbers:
            return
        signs = {expected, self.unit}
        if "" in signs and re.fullmatch(_CURRENCY, "".join(signs)):
            return
        if not (present(self._text) & ~matches(self._text, "0")).any():
            return
        found, wanted = (repr(each) if each else "no unit" for each in (self.unit, expected))
        raise InputError(
            f"The numbers in column {self._name!r} have {found}, and those that the model learns "
            f"from have {wanted}. Write them all in one unit."
        )

    def read(self, mark: str) -> tuple[Any, Mask]:
        """Give the numbers, with a gap for each stray cell, and mark those cells."""
        if self._plain is not None:
            return as_pandas(self._plain).array, present(self._text) & False
        fits = matches(self._digits, _STYLES[mark])
        other = "," if mark == "." else r"\."
        plain = pc.replace_substring_regex(
            pc.if_else(fits, self._digits, None), rf"{other}|{_SPACES}|^\+", ""
        )
        strays = present(self._digits) & ~fits
        if self.unit != "%" and matches(plain, r"-?\d{1,100}")[fits].all():
            return _whole_numbers(plain), strays
        numbers = pc.cast(pc.replace_substring(plain, ",", "."), pa.float64())
        return as_pandas(pc.divide(numbers, 100.0) if self.unit == "%" else numbers).array, strays

    def settled_mark(
        self, index: pd.Index, find_marks: Callable[[], frozenset[str]], doubted: bool
    ) -> str:
        """Choose the mark of a column such as 1,234 from the rest of the file, or refuse.

        If `doubted`, there is a sign short of proof that the file has decimal commas.
        """
        if self._decimal or self.mark or self._digits is None:
            return self._decimal or self.mark or "."
        numeric = _is_numeric(self._digits)
        commas = matches(self._digits, r".*\d,\d.*") & numeric
        points = matches(self._digits, r".*\d\.\d.*") & numeric
        if not (commas | points).any():
            return "."
        marks = find_marks()
        if marks == {","}:
            return ","
        trained = self._expected and self._expected.decimal
        if commas.any() and trained and marks <= {trained} and (trained == "," or not doubted):
            return trained
        # Prices and measurements with three decimals are far rarer than those in thousands.
        plausible = not commas.any() or self.unit not in ("", "%")
        if marks == {"."} or (plausible and not (marks or doubted)):
            return "."
        at = int((commas | points).argmax())
        raise InputError(
            f"Column {self._name!r} has {self._text[at].as_py()!r} at row {index[at]}, which is "
            "ambiguous: the mark may be a decimal mark or a thousands separator. Pass "
            f"{option('decimal', '.')} or {option('decimal', ',')} to say which is the decimal "
            "mark."
        )


def stray_cells(name: str, what: str, cells: "pd.Series[Any]") -> InputError:
    """Give the error for some cells that are not like the rest of their column."""
    others = f" ({len(cells) - 1:,} more cells are like it)" if len(cells) > 1 else ""
    return InputError(
        f"Column {name!r} holds {what}, but row {cells.index[0]} has {cells.iloc[0]!r}{others}. "
        f"Correct the cell, pass it to {option('na')} if it means missing, or use "
        f"{option('factor', name)} if the values are labels."
    )


def _whole_numbers(digits: Any) -> Any:
    """Read whole numbers of any length exactly, since long ones are often labels."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return as_pandas(pc.cast(digits, kind)).array
    return pd.array([each and int(each) for each in digits.to_pylist()], dtype=object)
