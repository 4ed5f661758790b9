"""A table as a file holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import pyarrow as pa

from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.core.types import Array
from leastwise.data import arrow, layout
from leastwise.data.cells import Cells
from leastwise.data.layout import ReadOptions


@dataclass(frozen=True)
class Sheet:
    """A table whose text is not typed yet, so that a column nobody uses cannot stop the work."""

    columns: dict[str, Any]
    index: pd.Index
    """Each row's number in its file."""
    options: ReadOptions
    is_text: bool = True
    marks: frozenset[str] = frozenset()
    """The decimal marks of the table's other batches."""
    expects_commas: bool = False
    """Whether there is a sign, short of proof, that the decimal mark is a comma."""
    typed: dict[str, Array] = field(default_factory=dict)
    """In a spreadsheet, the values that the format has typed. See `Cells`."""
    by_name_only: tuple[str, ...] = ()
    """The columns that were stored as an index. They are predictors only where they are named."""

    def _cells(self) -> Cells:
        return Cells(
            self.columns, self.index, self.options, self.marks, self.expects_commas, self.typed
        )

    def decimal_marks(self) -> frozenset[str]:
        """Give the decimal mark that was named, or those that the first rows show."""
        if not self.is_text or self.options.decimal:
            return frozenset(self.options.decimal or "")
        head = {name: column[:2000] for name, column in self.columns.items()}
        typed = {name: column[:2000] for name, column in self.typed.items()}
        return replace(self, columns=head, typed=typed, index=self.index[:2000])._cells().marks()

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Type some of the columns, or all."""
        return self.frame_and_signs(names)[0]

    def frame_and_signs(self, names: Iterable[str] | None) -> tuple[pd.DataFrame, dict[str, str]]:
        """Also give the percent or currency sign, or "", of each column that holds numbers."""
        chosen = {name: self.columns[name] for name in (self.columns if names is None else names)}
        if self.is_text:
            cells = self._cells()
            return cells.frame(chosen), cells.signs(chosen)
        frame = arrow.to_frame(pa.table(chosen)) if chosen else pd.DataFrame(index=self.index)
        frame = frame.set_axis(self.index)
        factors = {name: "category" for name in self.options.factor if name in chosen}
        signs = {name: "" for name, each in chosen.items() if each.null_count < len(each)}
        return frame.astype(factors) if factors else frame, signs


def typed_sheet(table: pa.Table, options: ReadOptions, first_row: int = 1) -> Sheet:
    """Give the sheet of a format that types whole columns."""
    if options.na or options.case == "fold":
        raise InputError(
            f"{option('na')} and {option('case', 'fold')} are for text files and spreadsheets. "
            "Correct the data."
        )
    unnamed, named, ranges = arrow.stored_index(table.schema)
    index = pd.RangeIndex(first_row, first_row + len(table))
    table = table.drop_columns(unnamed)
    for each in ranges:
        values = each["start"] + each["step"] * (index.to_numpy() - 1)
        table = table.append_column(str(each["name"]), [values])
        named.append(str(each["name"]))
    names = layout.without_duplicates([name.strip() for name in table.column_names], options)
    columns = {name: column for name, column in zip(names, table.columns, strict=True) if name}
    return Sheet(columns, index, options, False, by_name_only=tuple(map(str.strip, named)))
