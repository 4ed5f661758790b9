"""A table as a file holds it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from leastwise.core.errors import InputError
from leastwise.core.types import Indices, Vector
from leastwise.data.columns import arrow, frames
from leastwise.data.columns.column import Column, with_cell_formats
from leastwise.data.readers import headers, statistical, sums
from leastwise.data.readers.cells import Cells, Context, with_usual_spellings
from leastwise.data.readers.layout import ReadOptions


@dataclass(frozen=True)
class Sheet:
    """A table whose text is not typed yet, so that a column nobody uses cannot stop the work."""

    columns: dict[str, Any]
    index: pd.Index
    """Each row's number in its file."""
    options: ReadOptions
    is_text: bool = True
    context: Context = field(default_factory=Context)
    typed: dict[str, Vector] = field(default_factory=dict)
    """In a spreadsheet, the numbers that the format has typed. See `Cells`."""
    by_name_only: tuple[str, ...] = ()
    """The columns that were stored as an index. They are predictors only where they are named."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why the header makes some columns unusable."""
    value_labels: statistical.Labels = field(default_factory=dict)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(self.columns, self.index, self.options, self.context, self.typed)

    def given(self, **context: Any) -> "Sheet":
        """Give the sheet with more that is known of it. See `Context`."""
        return replace(self, context=replace(self.context, **context))

    def take(self, rows: Indices) -> "Sheet":
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        typed = {name: column[rows] for name, column in self.typed.items()}
        return replace(self, columns=columns, typed=typed, index=self.index[rows])

    def decimal_marks(self) -> frozenset[str]:
        """Give the decimal mark that was named, or those that the first rows show."""
        if not self.is_text or self.options.decimal:
            return frozenset(self.options.decimal or "")
        return self.take(np.arange(min(len(self.index), 2000)))._cells.marks()

    def rough_numbers(self, name: str) -> Vector | None:
        if self.is_text:
            return self._cells.rough_numbers(name)
        column = self.columns[name]
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        return column.to_numpy(zero_copy_only=False).astype(np.float64) if numeric else None

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Type some of the columns, or all."""
        chosen = {name: self.columns[name] for name in (self.columns if names is None else names)}
        for name in chosen.keys() & self.faults.keys():
            raise InputError(self.faults[name])
        if self.is_text:
            return self._cells.frame(chosen)
        frame = arrow.to_frame(pa.table(chosen)) if chosen else pd.DataFrame(index=self.index)
        frame = frame.set_axis(self.index)
        frame.attrs = {}
        special = bool(self.options.na or self.options.factor or self.value_labels)
        read = {
            name: self._read_typed(name, frame[name])
            for name, dtype in zip(chosen, frame.dtypes, strict=True)
            if special or dtype.kind == "O"
        }
        frame = frames.with_columns(frame, {name: values for name, (values, _) in read.items()})
        return with_cell_formats(frame, {name: writing for name, (_, writing) in read.items()})

    def _read_typed(self, name: str, values: "pd.Series[Any]") -> tuple["pd.Series[Any]", Column]:
        options = self.options
        expected = self.context.expected.get(name)
        writing = Column(na=options.na, case=options.case, day_first=options.day_first)
        values = frames.without_declared(values, options.na)
        if labels := self.value_labels.get(name):
            values, used = statistical.with_labels(name, values, labels, options.na, expected)
            return values, replace(writing, value_labels=used)
        kind = pd.api.types.infer_dtype(values)
        if expected is None and (
            kind == "string" or (kind, options.case) == ("categorical", "fold")
        ):
            text = values if kind == "string" else values.astype(object)
            values = with_usual_spellings(name, text, options.case)
        return values.astype("category") if name in options.factor else values, writing


def typed_sheet(table: pa.Table, options: ReadOptions, first_row: int = 1) -> Sheet:
    """Give the sheet of a format that types whole columns."""
    unnamed, named, ranges = arrow.stored_index(table.schema)
    index = pd.RangeIndex(first_row, first_row + len(table))
    table = table.drop_columns(unnamed)
    for each in ranges:
        values = each["start"] + each["step"] * (index.to_numpy() - 1)
        table = table.append_column(str(each["name"]), [values])
        named.append(str(each["name"]))
    names, faults = headers.without_duplicates([n.strip() for n in table.column_names], options)
    columns = {name: column for name, column in zip(names, table.columns, strict=True) if name}
    stored = tuple(map(str.strip, named))
    return Sheet(columns, index, options, False, by_name_only=stored, faults=faults)


def take_rows(table: Sheet | pd.DataFrame, rows: Indices) -> Sheet | pd.DataFrame:
    return table.take(rows) if isinstance(table, Sheet) else table.iloc[rows]


def numbers_of(table: Sheet | pd.DataFrame) -> Iterable[Vector | None]:
    """Give the numbers in each column, roughly read, or None where it has few."""
    if isinstance(table, Sheet):
        return map(table.rough_numbers, table.columns)
    numeric = (name for name, dtype in table.dtypes.items() if dtype.kind in "fiu")
    return (table[name].to_numpy(np.float64, na_value=np.nan) for name in numeric)


def sum_rows(table: Sheet | pd.DataFrame) -> Any:
    """Mark a table's rows of sums."""
    first = list(table.columns)[: sums.LABEL_COLUMNS]
    if isinstance(table, Sheet):
        texts = [table.columns[name] for name in first]
    else:
        worded = (name for name in first if pd.api.types.infer_dtype(table[name]) == "string")
        texts = [pa.array(table[name], pa.large_string(), from_pandas=True) for name in worded]
    texts = [each for each in texts if each.type in (pa.string(), pa.large_string())]
    return sums.find_sums(numbers_of(table), texts, len(table.index))


def without_sums(table: Any) -> Any:
    """Leave out, with a notice, the rows of sums of a sheet or a frame."""
    found = sum_rows(table)
    sums.notice_sums(table.index[found])
    return take_rows(table, np.flatnonzero(~found)) if found.any() else table


def joined(tables: Sequence[Sheet | pd.DataFrame]) -> Sheet | pd.DataFrame:
    """Put the rows of tables with the same columns under one another."""
    first = tables[0]
    sheets = [each for each in tables if isinstance(each, Sheet)]
    if len(tables) == 1:
        return first
    if len(sheets) == len(tables) and len({each.is_text for each in sheets}) == 1:
        try:
            whole = pa.concat_tables(
                [pa.table(s.columns) for s in sheets], promote_options="permissive"
            )
        except (pa.ArrowTypeError, pa.ArrowInvalid):  # the types of a column differ
            pass
        else:
            columns = {name: whole[name].combine_chunks() for name in sheets[0].columns}
            index = sheets[0].index.append([each.index for each in sheets[1:]])
            return replace(sheets[0], columns=columns, index=index)
    pieces = [each.frame() if isinstance(each, Sheet) else each for each in tables]
    factors = [name for name, dtype in pieces[0].dtypes.items() if dtype == "category"]
    return pd.concat(pieces).astype(dict.fromkeys(factors, "category"))
