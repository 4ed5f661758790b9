"""From columns of text to numbers, booleans and levels, with no silent guess."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.core.types import Array
from leastwise.data.arrow import as_pandas
from leastwise.data.frames import DATE, find_code, spelling
from leastwise.data.layout import ReadOptions

_MISSING = ("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "\\n", "?", ".")
_MISSING_NUMBER = ("none", "nil", "missing", "-", "--", "\u2013", "\u2014", "..")  # may be levels
_SPACES = "[ \u00a0\u202f'\u2019]"
_STYLES = {
    mark: rf"[+-]?(inf|infinity|(([1-9]\d{{0,2}}((\{other}|{_SPACES})\d{{3}})+|\d+)(\{mark}\d*)?"
    rf"|\{mark}\d+)(e[+-]?\d+)?)"
    for mark, other in (".,", ",.")
}
_CURRENCY = "[$\u20ac\u00a3\u00a5]"


class Cells:
    """Arrow columns of trimmed text. `index` numbers their rows for messages.

    A column such as 1.200 takes its decimal mark from the other columns, used or not, and from
    `marks` seen elsewhere in the table. If `doubted`, a point needs such evidence too.

    A spreadsheet gives `typed`: for each column, the numbers or durations that its format has
    already typed, with a gap for every other cell. Those are never read again from their text.
    """

    def __init__(
        self, texts: Mapping[str, Any], index: pd.Index, options: ReadOptions,
        marks: frozenset[str], doubted: bool, typed: Mapping[str, Array],
    ) -> None:  # fmt: skip
        if options.decimal not in (None, ".", ",") or options.case not in (None, "keep", "fold"):
            raise InputError(
                f"""{option("decimal")} takes "." or ",", and {option("case")} "keep" or "fold"."""
            )
        self._column = cache(
            lambda name: _Column(name, texts[name], index, options, typed.get(name))
        )
        self._names = list(texts)
        self._index = index
        self._marks = marks
        self._doubted = doubted

    def marks(self) -> frozenset[str]:
        """Give the decimal marks of the cells that can be read in only one way."""
        found = (self._column(name).mark for name in self._names)
        return self._marks | frozenset(filter(None, found))

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        marks = cache(self.marks)
        typed = {name: self._column(name).values(marks, self._doubted) for name in names}
        return pd.DataFrame(typed, index=self._index, copy=False)

    def signs(self, names: Iterable[str]) -> dict[str, str]:
        """Give the percent or currency sign, or "", of each column that holds numbers."""
        signs = {name: self._column(name).sign for name in names}
        return {name: sign for name, sign in signs.items() if sign is not None}


def joined_signs(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Merge the signs of two batches, and refuse those that one column could not mix."""
    for name in first.keys() & second.keys():
        signs = {first[name], second[name]}
        if len(signs) > 1 and ("%" in signs or "" not in signs):
            a, b = (repr(each[name]) if each[name] else "no sign" for each in (first, second))
            raise InputError(
                f"The numbers in column {name!r} have {a} in some rows and {b} in others. Write "
                "them all in one unit."
            )
    return {name: first.get(name) or second.get(name, "") for name in {**first, **second}}


class _Column:
    def __init__(
        self, name: str, text: Any, index: pd.Index, options: ReadOptions, typed: Array | None
    ) -> None:
        self.name, self.index, self.options = name, index, options
        self.text = _blank(text, (*_MISSING, *options.na))
        self._typed = None if name in options.factor else typed
        self._is_typed = np.zeros(0, np.bool_)
        if self._typed is not None:
            self._is_typed = pd.notna(self._typed) & _present(self.text)
        # A typed cell stands in as 0, which counts as a number and shows no decimal mark.
        written = pc.if_else(self._is_typed, "0", self.text) if self._is_typed.any() else self.text
        codes = typed is not None and not self._is_typed.any() and _matches(written, r"0\d+").any()
        labels = name in options.factor or codes
        self._sign = ""
        self.numbers = None if labels else self._plain_numbers(written)
        self.digits = None if labels or self.numbers is not None else self._digits(written)
        self.mark: str | None = None
        """The decimal mark, if some cell can be read in only one way."""
        if self.digits is not None:
            fits = {mark: _matches(self.digits, style) for mark, style in _STYLES.items()}
            only = [mark for mark, other in (".,", ",.") if (fits[mark] & ~fits[other]).any()]
            self.mark = max(only, key=lambda mark: fits[mark].sum(), default=None)
        elif self.numbers is not None and pa.types.is_floating(self.numbers.type):
            self.mark = "." if _present(self.text).any() else None

    @property
    def sign(self) -> str | None:
        """The sign that its numbers carry. It is None if there are no numbers."""
        numbers = self.digits if self.numbers is None else self.numbers
        return None if numbers is None or numbers.null_count == len(numbers) else self._sign

    def _plain_numbers(self, text: Any) -> Any:
        """Read the column at full speed, unless a point in it might separate thousands."""
        for kind in (pa.int64(), pa.float64())[: 1 if self.options.decimal == "," else 2]:
            try:
                pc.cast(text[:50], kind)  # a failing cast is slow on a long column
                numbers = pc.cast(text, kind)
            except pa.ArrowInvalid:
                continue
            if kind == pa.int64():
                hexadecimal = pc.any(pc.match_substring(text, "x", ignore_case=True)).as_py()
                return None if hexadecimal else numbers
            if any(
                (_present(part) & ~_matches(part, _STYLES[","])).any() for part in (text[:50], text)
            ):
                return numbers
        return None

    def _digits(self, text: Any) -> Any:
        """Give the cells without currency or percent signs, if most of them are numbers."""
        text = _blank(text, _MISSING_NUMBER)
        present = _present(text)
        if present.any() and _matches(text, ".*%")[present].all():
            text, self._sign = pc.replace_substring_regex(text, r"\s*%$", ""), "%"
        signs = pc.unique(pc.extract_regex(text, f"(?P<sign>{_CURRENCY})").drop_null().field(0))
        if len(signs) == 1:
            text = pc.replace_substring_regex(text, rf"[\s\x{{a0}}]*{_CURRENCY}[\s\x{{a0}}]*", "")
            self._sign = self._sign or signs[0].as_py()
        text = pc.replace_substring_regex(
            pc.replace_substring(text, "\u2212", "-"), r"^\((.*)\)$", r"-\1"
        )
        numeric = _matches(text, _STYLES["."]) | _matches(text, _STYLES[","])
        dates = _matches(text, DATE) & ~numeric
        if 2 * numeric.sum() < max(present.sum(), 1) or 2 * dates.sum() >= present.sum():
            return None
        has_strays = numeric.sum() < present.sum()
        return None if has_strays and find_code(pc.unique(self.text).to_pandas()) else text

    def values(self, marks: Callable[[], frozenset[str]], doubted: bool) -> Any:
        if self._typed is not None and self._typed.dtype.kind == "m":
            return self._typed
        if self.numbers is None and self.digits is None:
            return self._levels()
        if self.numbers is not None:
            values = as_pandas(self.numbers).array
        else:
            values = self._parse(self.options.decimal or self.mark or self._settle(marks, doubted))
        if self._typed is None or not self._is_typed.any():
            return values
        joined = np.where(self._is_typed, self._typed, values.to_numpy(np.float64, na_value=np.nan))
        whole = (np.abs(joined) < 2**53).all() and not (joined % 1).any()
        return joined.astype(np.int64) if whole else joined

    def _parse(self, mark: str) -> Any:
        stray = _present(self.digits) & ~_matches(self.digits, _STYLES[mark])
        if stray.any():
            at = int(stray.argmax())
            others = f" ({stray.sum() - 1:,} more cells are like it)" if stray.sum() > 1 else ""
            raise InputError(
                f"Column {self.name!r} holds numbers, but row {self.index[at]} has "
                f"{self.text[at].as_py()!r}{others}. Correct the cell, pass it to "
                f"{option('na')} if it means missing, or use {option('factor', self.name)} if the "
                "values are labels."
            )
        other = "," if mark == "." else r"\."
        plain = pc.replace_substring_regex(self.digits, rf"{other}|{_SPACES}|^\+", "")
        if self._sign != "%" and _matches(plain, r"-?\d{1,100}")[_present(plain)].all():
            return _whole_numbers(plain)
        numbers = pc.cast(pc.replace_substring(plain, ",", "."), pa.float64())
        if self._sign == "%":
            warn(f"Column {self.name!r} holds percentages, which are read as fractions.")
            numbers = pc.divide(numbers, 100.0)
        return as_pandas(numbers).array

    def _settle(self, find_marks: Callable[[], frozenset[str]], doubted: bool) -> str:
        """Choose the mark of a column such as 1,234 from the rest of the file, or refuse."""
        commas = _matches(self.digits, r".*\d,\d.*")
        points = _matches(self.digits, r".*\d\.\d.*")
        if not (commas | points).any():
            return "."
        marks = find_marks()
        if marks == {","}:
            return ","
        if not commas.any() and (marks == {"."} or not (marks or doubted)):
            return "."
        at = int((commas | points).argmax())
        raise InputError(
            f"Column {self.name!r} has {self.text[at].as_py()!r} at row {self.index[at]}, which is "
            "ambiguous: the mark may be a decimal mark or a thousands separator. Pass "
            f"{option('decimal', '.')} or {option('decimal', ',')} to say which is the decimal "
            "mark."
        )

    def _levels(self) -> Any:
        if pc.all(pc.string_is_ascii(self.text)).as_py() is False:
            composed = self.text.to_pandas().astype(object).str.normalize("NFC")
            self.text = pa.array(composed, pa.string(), from_pandas=True)
        levels = sorted(pc.unique(self.text.drop_null()).to_pylist())
        values = pd.Series(self.text.to_numpy(zero_copy_only=False), self.index, dtype="str")
        values = values.where(_present(self.text))
        forced = self.name in self.options.factor
        if levels and {level.lower() for level in levels} <= {"true", "false"} and not forced:
            flags = values.str.lower().map({"true": True, "false": False})
            return flags.astype("boolean" if flags.hasnans else "bool")
        spellings: dict[str, list[str]] = {}
        for level in levels:
            spellings.setdefault(spelling(level), []).append(level)
        clashes = [group for group in spellings.values() if len(group) > 1]
        if clashes and self.options.case == "fold":
            counts = values.value_counts()
            usual = {
                each: max(group, key=counts.__getitem__) for group in clashes for each in group
            }
            values = values.replace(usual)
        elif clashes and self.options.case is None and 2 * len(levels) <= max(len(values), 20):
            raise InputError(
                f"Column {self.name!r} has {listing(clashes[0])}, which differ only in letter case "
                f"or form. Pass {option('case', 'fold')} to merge such levels, or "
                f"{option('case', 'keep')} to keep them apart."
            )
        if not forced:
            return values
        numeric = all(re.fullmatch(r"[+-]?\d+(\.\d*)?", level) for level in levels)
        return pd.Categorical(values, sorted(levels, key=float) if numeric else levels)


def _whole_numbers(digits: Any) -> Any:
    """Read whole numbers of any length exactly, since long ones are often labels."""
    for kind in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return as_pandas(pc.cast(digits, kind)).array
    return pd.array([each and int(each) for each in digits.to_pylist()], dtype=object)


def _blank(text: Any, spellings: tuple[str, ...]) -> Any:
    gaps = pc.is_in(pc.ascii_lower(text), pa.array([each.lower() for each in spellings]))
    return pc.if_else(gaps, pa.scalar(None, pa.string()), text) if pc.any(gaps).as_py() else text


def _present(text: Any) -> Any:
    return pc.is_valid(text).to_numpy(zero_copy_only=False)


def _matches(text: Any, pattern: str) -> Any:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(zero_copy_only=False)
