"""From columns of text to numbers, dates, booleans and levels, with no silent guess."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.core.errors import warn_of_one
from leastwise.core.types import Array, Mask, Vector
from leastwise.data.columns import dates, frames
from leastwise.data.columns.column import Column, with_cell_formats
from leastwise.data.columns.spellings import usual_spellings
from leastwise.data.columns.written_numbers import Numbers, blank, matches, present, stray_cells
from leastwise.data.readers.layout import ReadOptions

MISSING = ("", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "\\n", "?", ".", "na")
_FEW_VALUES = 20


@dataclass(frozen=True)
class Context:
    """What is known of a table beyond the cells of one column."""

    marks: frozenset[str] = frozenset()
    """The decimal marks of the table's other batches."""
    expects_commas: bool = False
    """Whether there is a sign, short of proof, that the decimal mark is a comma."""
    expected: Mapping[str, Column] = field(default_factory=dict)
    """How a model read the columns. They are then read alike, whatever these rows look like."""
    keeps_strays: bool = False
    """Whether a stray cell stays among numbers as its text, and is no error."""


class Cells:
    """Arrow columns of trimmed text. `index` numbers their rows for messages.

    A column such as 1.200 takes its decimal mark from the other columns, used or not.

    A spreadsheet gives `typed`: for each column, the numbers that its format has already typed,
    with a gap for every other cell. Those are never read again from their text.
    """

    def __init__(
        self, texts: Mapping[str, Any], index: pd.Index, options: ReadOptions, context: Context,
        typed: Mapping[str, Vector],
    ) -> None:  # fmt: skip
        self._column = cache(
            lambda name: _Column(name, texts[name], index, options, context, typed.get(name))
        )
        self._names = list(texts)
        self._index = index
        self._context = context

    def marks(self) -> frozenset[str]:
        """Give the decimal marks of the cells that can be read in only one way."""
        found = (self._column(name).numbers for name in self._names)
        return self._context.marks | {each.mark for each in found if each and each.mark}

    def frame(self, names: Iterable[str]) -> pd.DataFrame:
        marks = cache(self.marks)
        read = {name: self._column(name).read(marks) for name in names}
        values = {name: column for name, (column, _) in read.items()}
        frame = pd.DataFrame(values, index=self._index, copy=False)
        return with_cell_formats(frame, {name: writing for name, (_, writing) in read.items()})

    def rough_numbers(self, name: str) -> Vector | None:
        """Give a column's numbers, if it has mostly those, with NaN for any other cell."""
        return self._column(name).rough_numbers()


class _Column:
    def __init__(
        self, name: str, text: Any, index: pd.Index, options: ReadOptions, context: Context,
        typed: Vector | None,
    ) -> None:  # fmt: skip
        self._name = name
        self._index = index
        self._options = options
        self._context = context
        self._expected = expected = context.expected.get(name)
        self._forced = name in options.factor
        self._text = blank(text, (*self._missing(text), *options.na))
        self._typed = np.full(len(index), np.nan) if typed is None else typed
        self._is_typed: Mask = ~np.isnan(self._typed) & present(self._text)
        self.numbers: Numbers | None = None
        if self._forced or (expected is not None and expected.kind != "number"):
            return
        # A typed cell stands in as 0, which counts as a number and shows no decimal mark.
        written = (
            pc.if_else(self._is_typed, "0", self._text) if self._is_typed.any() else self._text
        )
        if not self._is_boolean() and (expected is not None or not _has_padded_codes(written)):
            numbers = Numbers(name, written, options.decimal, expected)
            self.numbers = numbers if numbers.is_numeric else None

    def _missing(self, text: Any) -> tuple[str, ...]:
        """Give the spellings of a gap. Among words that are labels, NA may be North America."""
        if self._expected is not None:
            has_level = any(level.lower() == "na" for level in self._expected.levels)
        else:
            has_level = self._forced and bool(matches(blank(text, MISSING), r".*\pL.*").any())
        return MISSING[:-1] if has_level else MISSING

    def _is_boolean(self) -> bool:
        first = self._text[:50].drop_null()
        if not matches(first, "true|false").all() or self._text.null_count == len(self._text):
            return False
        return bool(matches(self._text, "true|false")[present(self._text)].all())

    def rough_numbers(self) -> Vector | None:
        if self.numbers is None:
            return None
        values = self.numbers.read(self._options.decimal or self.numbers.mark or ".")[0]
        return np.where(self._is_typed, self._typed, values.to_numpy(np.float64, na_value=np.nan))

    def read(self, marks: Callable[[], frozenset[str]]) -> tuple[Any, Column]:
        """Give the column's values, and how they were written."""
        writing = Column(na=self._options.na, case=self._options.case)
        if self.numbers is not None:
            mark = self.numbers.settled_mark(self._index, marks, self._context.expects_commas)
            values, strays = self.numbers.read(mark)
            if not (strays.any() and self._expected is None and self._are_grades(strays)):
                decimal = mark if self.numbers.has_commas else None
                writing = replace(writing, unit=self.numbers.unit or None, decimal=decimal)
                return self._checked_numbers(self.numbers, values, strays), writing
            return self._labels(), replace(writing, kind="labels")
        if self._is_boolean() and not self._forced and not self._expects("labels"):
            flags = self._words().str.lower().map({"true": True, "false": False})
            return flags.astype("boolean" if flags.hasnans else "bool"), writing
        if self._expected is None and not self._forced:
            words = self._words()
            if dates.holds_dates(words):
                return self._dates(words, replace(writing, day_first=self._options.day_first))
            if dates.holds_durations(words):
                seconds, odd = dates.read_durations(words)
                return words if odd.any() else pd.to_timedelta(seconds, unit="s"), writing
        return self._labels(), writing

    def _expects(self, kind: str) -> bool:
        return self._expected is not None and self._expected.kind == kind

    def _are_grades(self, strays: Mask) -> bool:
        odd = self._text.filter(strays).to_pandas()
        return are_grades(odd, pc.count_distinct(self._text).as_py())

    def _checked_numbers(self, numbers: Numbers, values: Any, strays: Mask) -> Any:
        numbers.check_unit()
        if numbers.unit == "%" and self._expected is None:
            lead = "Percentages are read as fractions, in {}."
            said = f"Column {self._name!r} holds percentages, which are read as fractions."
            warn_of_one(said, lead, repr(self._name))
        if self._is_typed.any():
            joined = np.where(self._is_typed, self._typed, values.to_numpy(float, na_value=np.nan))
            whole = (np.abs(joined) < 2**53).all() and not (joined % 1).any()
            values = joined.astype(np.int64) if whole else joined
        scale = 0.01 if numbers.unit == "%" else 1.0
        column = frames.without_declared(pd.Series(values, self._index), self._options.na, scale)
        if not strays.any():
            return column
        if not self._context.keeps_strays:
            raise stray_cells(self._name, "numbers", self._words()[strays])
        return column.astype(object).mask(strays, self._words().astype(object))

    def _dates(self, words: "pd.Series[Any]", writing: Column) -> tuple[Any, Column]:
        """Dates that cannot all be read stay text. They are refused only by a model of them."""
        with suppress(dates.AmbiguousOrderError):
            values, strays, day_first = dates.read_dates(self._name, words, writing.day_first)
            if not strays.any():
                values = frames.without_declared(values, self._options.na)
                return values, replace(writing, day_first=day_first)
        return words, writing

    def _words(self) -> "pd.Series[Any]":
        text = self._text
        if pc.all(pc.string_is_ascii(text)).as_py() is False:
            composed = text.to_pandas().astype(object).str.normalize("NFC")
            text = pa.array(composed, pa.string(), from_pandas=True)
        words = pd.Series(text.to_numpy(zero_copy_only=False), self._index, dtype="str")
        return words.where(present(text))

    def _labels(self) -> Any:
        values = frames.without_declared(self._words(), self._options.na)
        if self._expected is None:
            values = with_usual_spellings(self._name, values, self._options.case)
        if not self._forced:
            return values
        levels = sorted(values.dropna().unique())
        numeric = all(re.fullmatch(r"[+-]?\d+(\.\d*)?", level) for level in levels)
        return pd.Categorical(values, sorted(levels, key=float) if numeric else levels)


def with_usual_spellings(name: str, text: "pd.Series[Any]", case: str | None) -> "pd.Series[Any]":
    counts: Any = text.value_counts().to_dict()
    usual = usual_spellings(name, counts, case)
    return text.mask(text.isin(list(usual)), text.map(usual)) if usual else text


def are_grades(strays: "pd.Series[Any]", n_values: int) -> bool:
    """Say whether a few numbers and some recurring words are levels, as 0, 1, 2 and 3+ are."""
    errors = strays.str.startswith("#").any()
    return bool(n_values <= _FEW_VALUES and strays.value_counts().min() >= 3 and not errors)


def _has_padded_codes(text: Any) -> bool:
    """Say whether whole numbers have leading zeros, as postal codes do."""
    zeros = text.filter(pc.starts_with(text, "0"))
    return bool(
        len(zeros)
        and not matches(zeros[:50], r"0\d*[.,].*").any()
        and matches(zeros, r"0\d+").any()
        and not matches(text, r"[+-]?\d*[.,]\d+|-\d+").any()
    )


def numbers_in(
    name: str, column: "pd.Series[Any]", expected: Column | None
) -> tuple["pd.Series[Any]", Column] | None:
    """Read a frame's text as a file's would be, if it is numbers. Stray cells stay as text."""
    cells = column.to_numpy(object)
    is_text = np.array([isinstance(cell, str) for cell in cells], np.bool_)
    words = [frames.label(cell).strip() for cell in np.where(column.isna(), "", cells)]
    typed: Array = pd.to_numeric(np.where(is_text, np.nan, cells), errors="coerce").astype(float)
    context = Context(expected={name: expected} if expected else {}, keeps_strays=True)
    reader = _Column(
        name, pa.array(words, pa.string()), column.index, ReadOptions(), context, typed
    )
    if reader.numbers is None:
        return None
    return reader.read(frozenset)
