"""Read the columns of a training table, and note how, so that new rows can be read alike."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Matrix
from leastwise.data.columns import dates, frames, rounding
from leastwise.data.columns.column import Column, cell_formats_of
from leastwise.data.columns.replay import Columns
from leastwise.data.columns.spellings import are_short_codes
from leastwise.data.columns.written_numbers import stray_cells
from leastwise.data.readers.cells import numbers_in, with_usual_spellings
from leastwise.data.readers.sheet import Sheet
from leastwise.preparing import screening

_BARE = Column(unit="")
_PROFILED_ROWS = 20_000  # the median of so many is typical enough
_SCREENED_CELLS = 400  # of a long column of text: enough to show that it is not numbers
_BLOCK = 4_000_000  # cells that are worked on at once


class Uses(NamedTuple):
    """What a model asks of its columns, which limits what may be made of each."""

    bare: set[str]
    """Those that are variables as they stand, and not only inside an expression."""
    guessed: set[str]
    """Those that no formula describes, so that their text may prove to be numbers."""
    optional: set[str]
    """Those that are left out if they can be of no use."""
    never_dates: set[str]
    """Those whose numbers are never dates."""
    groups: set[str]
    """Those that only tell groups of rows apart, so that any text will do."""


class TrainingColumns:
    """Some columns of a table as numbers, dates or labels."""

    def __init__(self, table: Sheet | pd.DataFrame, names: list[str], uses: Uses) -> None:
        self.unusable: dict[str, str] = {}
        """The optional columns that hold no numbers, dates or levels, each with why."""
        self._is_text = isinstance(table, Sheet) and table.is_text
        self._is_file = isinstance(table, Sheet)
        self._bare, self._guessed, self._optional, never_dates, self._groups = uses
        self._datable = uses.bare - never_dates
        frame, self._writing = self._typed(table, names)
        self._orders = {each.day_first for each in self._writing.values()} - {None}
        self.columns: dict[str, Column] = {}
        changed: dict[str, Any] = {}
        others: list[str] = []
        for name, dtype in zip(frame.columns, frame.dtypes, strict=True):
            plain = dtype.kind in "fiub" and name not in self._writing
            if plain and not (name in self._datable and dates.is_named_like_a_date(name)):
                self.columns[name] = _BARE
            else:
                others.append(name)
        # A column of dates that shows its order settles the order of the others.
        first = [name for name in others if self._shows_order(name, frame[name])]
        for name in dict.fromkeys([*first, *others]):
            changed[name], self.columns[name] = self._learn(name, frame[name])
        self.frame = frames.with_columns(frame, changed)
        self.frame.attrs = {}

    def _typed(
        self, table: Sheet | pd.DataFrame, names: list[str]
    ) -> tuple[pd.DataFrame, dict[str, Column]]:
        if not isinstance(table, Sheet):
            return table[names], cell_formats_of(table)
        with suppress(InputError):
            frame = table.frame(names)
            return frame, cell_formats_of(frame)
        pieces = [self._typed_alone(table, name) for name in names]
        writing = {name: each for piece in pieces for name, each in cell_formats_of(piece).items()}
        return pd.concat(pieces, axis=1), writing

    def _typed_alone(self, sheet: Sheet, name: str) -> pd.DataFrame:
        try:
            return sheet.frame([name])
        except InputError:
            if name not in self._optional | self._groups:
                raise
            options = replace(sheet.options, factor=(name,), case="keep")
            frame = replace(sheet, options=options).frame([name])
            if name not in self._groups and not screening.holds_identifiers(name, frame[name]):
                raise
            frame[name] = frame[name].astype(object)
            return frame

    def _shows_order(self, name: str, values: "pd.Series[Any]") -> bool:
        if name not in self._bare or values.dtype.kind != "O" or not dates.holds_dates(values):
            return False
        try:
            return dates.read_dates(name, values)[2] is not None
        except dates.AmbiguousOrderError:
            return False

    def _learn(self, name: str, values: "pd.Series[Any]") -> tuple["pd.Series[Any]", Column]:
        writing = self._writing.get(name, Column())
        if writing.na and frames.without_declared(values, writing.na) is not values:
            writing = replace(writing, na=())  # the frame was changed after it was read
        kind = pd.api.types.infer_dtype(values)
        as_written = kind == "string" and name not in self._bare
        numbered = name in self._datable and dates.holds_numbered_days(name, values)
        if numbered or (not as_written and dates.holds_dates(values)):
            return self._dates(name, values, writing)
        if not as_written and dates.holds_durations(values):
            seconds, strays = dates.read_durations(values)
            if strays.any():
                raise stray_cells(name, "durations", values[strays])
            return seconds, replace(writing, kind="duration")
        could_be_numbers = name in self._guessed and not self._is_text and writing.kind != "labels"
        if could_be_numbers and (found := self._numbers(name, values, kind)):
            return found[0], replace(writing, unit=found[1].unit or "", decimal=found[1].decimal)
        if name in self._guessed and kind in ("mixed", "mixed-integer") and _are_scalars(values):
            values = values.map(frames.label, na_action="ignore")
            kind = "string"
        if kind in ("string", "categorical"):
            return self._labels(name, values, writing)
        try:
            frames.holds_levels(name, values)
        except InputError:
            if name in self._optional:
                self.unusable[name] = "neither numbers, dates nor words"
        return values, replace(writing, kind="number", unit=writing.unit or "")

    def _dates(
        self, name: str, values: "pd.Series[Any]", writing: Column
    ) -> tuple["pd.Series[Any]", Column]:
        order = writing.day_first
        if order is None and len(self._orders) == 1:
            (order,) = self._orders
        read, strays, order = dates.read_dates(name, values, order)
        if strays.any():
            raise stray_cells(name, "dates", values[strays])
        self._orders |= {order} - {None}
        zone = getattr(values.dtype, "tz", None)
        return read, replace(writing, kind="date", day_first=order, zone=zone and str(zone))

    def _numbers(
        self, name: str, values: "pd.Series[Any]", kind: str
    ) -> tuple["pd.Series[Any]", Column] | None:
        """Read text that is numbers. Digits alone were made text on purpose, and stay labels."""
        if kind not in ("string", "mixed", "mixed-integer") or not _are_scalars(values):
            return None
        if kind == "string":
            distinct = pd.Series(values.dropna().unique())
            if distinct.str.fullmatch(r"\d+").all() or not distinct.str.contains(r"\d").any():
                return None
        if name in self._optional and screening.holds_identifiers(name, values):
            return None
        step = len(values) // _SCREENED_CELLS
        if (
            step > 1
            and len(some := values.dropna().iloc[::step]) > _SCREENED_CELLS / 2
            and numbers_in(name, some, None) is None
        ):
            return None
        found = numbers_in(name, values, None)
        if found is None or found[1].kind == "labels":
            return None
        if (strays := found[0].map(lambda cell: isinstance(cell, str)).astype(bool)).any():
            raise stray_cells(name, "numbers", values[strays.to_numpy()])
        return found

    def _labels(
        self, name: str, values: "pd.Series[Any]", writing: Column
    ) -> tuple["pd.Series[Any]", Column]:
        if not isinstance(values.dtype, pd.CategoricalDtype) and not self._is_text:
            if name not in self._guessed:
                if name in self._bare and writing.kind != "labels":
                    frames.refuse_disguised_numbers(name, values)
            elif not (self._is_file or are_short_codes(values.dropna().unique())):
                values = with_usual_spellings(name, values, writing.case)
        return values, replace(
            writing,
            kind="labels",
            levels=tuple(frames.find_levels(values)),
            is_category=isinstance(values.dtype, pd.CategoricalDtype),
        )


def _are_scalars(values: "pd.Series[Any]") -> bool:
    if pd.api.types.infer_dtype(values) == "string":
        return True
    return all(isinstance(cell, str | int | float) for cell in values.dropna())


def quantities(frame: pd.DataFrame, names: list[str], columns: Columns) -> Matrix:
    """Give some columns of numbers or dates, with NaN for a gap or a code for missing."""
    part = frame[names]
    days = {name: dates.to_days(part[name]) for name in names if columns[name].kind == "date"}
    values = frames.with_columns(part, days).to_numpy(np.float64, na_value=np.nan, copy=True)
    for j, name in enumerate(names):
        if columns[name].codes:
            values[frames.is_among(values[:, j], columns[name].codes), j] = np.nan
    return values


def in_blocks(names: list[str], n_rows: int) -> list[list[str]]:
    """Cut some columns into runs that are small enough to copy."""
    step = 1 + _BLOCK // (1 + n_rows)
    return [names[at : at + step] for at in range(0, len(names), step)]


def numeric_names(frame: pd.DataFrame, columns: Columns) -> list[str]:
    """Name the columns of numbers or dates."""
    odd = {name for name, dtype in frame.dtypes.items() if dtype.kind not in "fiubM"}
    readable = ("floating", "integer", "mixed-integer-float", "boolean", "decimal")
    return [
        name
        for name, column in columns.items()
        if column.kind != "labels"
        and (name not in odd or pd.api.types.infer_dtype(frame[name]) in readable)
    ]


def with_profiles(
    frame: pd.DataFrame, columns: Columns, is_whole: bool = True
) -> dict[str, Column]:
    """Note each column's typical value and range. They are rounded, so as to show no single row."""
    found = dict(columns)
    for names in in_blocks(numeric_names(frame, columns), len(frame)):
        values = quantities(frame, names, columns)
        values[np.isinf(values)] = np.nan
        lows = np.fmin.reduce(values)
        highs = np.fmax.reduce(values)
        some = np.sort(values[:: 1 + len(values) // _PROFILED_ROWS], axis=0)
        middles = some[(np.sum(~np.isnan(some), axis=0) - 1) // 2, np.arange(len(names))]
        middles = np.where(np.isnan(middles), lows, middles)
        repeated = np.sum(some == middles, axis=0) > 1
        facts = (each.tolist() for each in (lows, highs, middles, repeated))
        for name, low, high, middle, is_repeated in zip(names, *facts, strict=True):
            if low <= high:
                typical = rounding.typical(middle, is_repeated, low, high)
                low, high = rounding.outwards(low, high)
                found[name] = replace(columns[name], typical=typical, low=low, high=high)
        if is_whole:
            for j in np.flatnonzero(
                ((values == lows) | (values == highs) | np.isnan(values)).all(axis=0)
                & (lows < highs)
            ):
                found[names[j]] = replace(
                    found[names[j]], two_values=(float(lows[j]), float(highs[j]))
                )
    return found
