"""A table as a file holds it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from leastwise.core.errors import InputError
from leastwise.data import layout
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

    def _cells(self) -> Cells:
        return Cells(self.columns, self.index, self.options, self.marks, self.expects_commas)

    def decimal_marks(self) -> frozenset[str]:
        """Give the decimal mark that was named, or those that the first rows show."""
        if not self.is_text or self.options.decimal:
            return frozenset(self.options.decimal or "")
        head = {name: column[:2000] for name, column in self.columns.items()}
        return replace(self, columns=head, index=self.index[:2000])._cells().marks()

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Type some of the columns, or all."""
        chosen = {name: self.columns[name] for name in (self.columns if names is None else names)}
        if self.is_text:
            return self._cells().frame(chosen)
        frame: pd.DataFrame = pa.table(chosen).to_pandas(use_threads=False).set_axis(self.index)
        factors = {name: "category" for name in self.options.factor if name in chosen}
        return frame.astype(factors) if factors else frame


def typed_sheet(table: pa.Table, options: ReadOptions, first_row: int = 1) -> Sheet:
    if options.na or options.case == "fold":
        raise InputError(
            "--na and --case fold are for text files and spreadsheets. Correct the data."
        )
    names = layout.without_duplicates([name.strip() for name in table.column_names], options)
    columns = {
        name: column
        for name, column in zip(names, table.columns, strict=True)
        if name and not name.startswith("__index_level_")
    }
    return Sheet(columns, pd.RangeIndex(first_row, first_row + len(table)), options, is_text=False)
