"""Reading a table from CSV, TSV, gzip, Parquet, a spreadsheet, standard input or an example."""

import csv
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from leastwise.core.errors import InputError, listing, warn
from leastwise.data import examples, layout
from leastwise.data.cells import type_columns
from leastwise.data.layout import ReadOptions

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_TOTALS = ("total", "totals", "grand total", "sum")


@dataclass(frozen=True)
class Sheet:
    """A table whose text is not typed yet, so that a column nobody uses cannot stop the work."""

    columns: dict[str, Any]
    index: pd.Index
    """Each row's number in its file."""
    options: ReadOptions
    is_text: bool = True
    semicolons: bool = False

    def frame(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Type some of the columns, or all."""
        chosen = {name: self.columns[name] for name in (self.columns if names is None else names)}
        if self.is_text:
            return type_columns(chosen, self.index, self.options, self.semicolons)
        frame: pd.DataFrame = pa.table(chosen).to_pandas(use_threads=False).set_axis(self.index)
        factors = {name: "category" for name in self.options.factor if name in chosen}
        return frame.astype(factors) if factors else frame


def read_table(
    path: str | PathLike[str],
    *,
    encoding: str | None = None,
    sheet: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    na: Sequence[str] = (),
    factor: Sequence[str] = (),
    case: str | None = None,
    rename_duplicates: bool = False,
) -> pd.DataFrame:
    """Read a file as people save it. "-" is standard input, and "example:diabetes" an example.

    What is ambiguous raises an error that names the option which settles it:

    encoding : of a text file that is not UTF-8.
    sheet : the name of a spreadsheet's sheet.
    delimiter, decimal : the separator of cells, and the decimal mark.
    na : more spellings of a missing value.
    factor : columns whose values are labels, even if they look like numbers or dates.
    case : "fold" merges levels that differ only in letter case, and "keep" keeps them apart.
    rename_duplicates : number the columns that share a name.
    """
    na, factor = ((each,) if isinstance(each, str) else tuple(each) for each in (na, factor))
    options = ReadOptions(encoding, sheet, delimiter, decimal, na, factor, case, rename_duplicates)
    return open_sheet(str(path), options).frame().reset_index(drop=True)


def open_sheet(source: str, options: ReadOptions) -> Sheet:
    if source.startswith("example:"):
        return typed_sheet(pa.table(examples.load(source)), options)
    suffix = Path(source).suffix.lower()
    try:
        raw = sys.stdin.buffer.read() if source == "-" else Path(source).expanduser().read_bytes()
        if suffix in (".parquet", ".pq"):
            from pyarrow import parquet

            return typed_sheet(parquet.read_table(pa.BufferReader(raw)), options)
        if suffix in _SPREADSHEETS:
            return _text_sheet(_spreadsheet_text(raw, options.sheet), options, ",")
        text = (gzip.decompress(raw) if suffix == ".gz" else raw).decode(
            options.encoding or "utf-8"
        )
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {source}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except (UnicodeError, LookupError) as error:
        raise undecodable(source, error) from error
    return _text_sheet(text.removeprefix("\ufeff"), options, options.delimiter)


def undecodable(source: str, error: object) -> InputError:
    return InputError(
        f"Cannot decode {source} as text: {error}. Name its encoding with --encoding, such as "
        "cp1252 or utf-16, or save it as UTF-8."
    )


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


def _spreadsheet_text(raw: bytes, name: str | None) -> str:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        names = book.sheet_names
        if name is not None and name not in names:
            raise InputError(f"There is no sheet {name!r}. Pass --sheet one of {listing(names)}.")
        if name is None and len(names) > 1:
            warn(f"Reading the first of the sheets {listing(names)}. --sheet chooses another.")
        rows = book.get_sheet_by_name(name or names[0]).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"The file is not a readable spreadsheet ({error}). Save it again."
        ) from error
    out = io.StringIO()
    csv.writer(out).writerows([_cell_text(cell) for cell in row] for row in rows)
    return out.getvalue()


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


@dataclass(frozen=True)
class TextLayout:
    """What the first rows of a text file say about the rest."""

    delimiter: str
    header: list[str]
    n_above: int
    """The rows above the data, the header included."""
    width: int

    @classmethod
    def of(cls, head: str, delimiter: str | None, rows_needed: bool = True) -> "TextLayout":
        if "\0" in head:
            raise undecodable("the file", "it holds zero bytes")
        delimiter = {"tab": "\t", "\\t": "\t"}.get(
            delimiter or "", delimiter
        ) or layout.find_delimiter(head)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise InputError(f'--delimiter is one plain character or "tab", not {delimiter!r}.')
        rows = layout.head_rows(head, delimiter)
        at = layout.find_header(rows)
        widths = [len(row) for row in rows[at + 1 :] if any(row)]
        widths = widths or [len(rows[at])] * (not rows_needed)
        if not widths:
            raise InputError("The file has a header and no rows of data.")
        return cls(delimiter, rows[at], at + 1, max(sorted(set(widths)), key=widths.count))

    def arrow_options(self, ragged: list[Any], encoding: str = "utf8") -> dict[str, Any]:
        """Give the options that read every row as text, and put those of other widths aside."""
        names = [str(j) for j in range(self.width)]

        def put_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        return {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=1 << 23, encoding=encoding
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, ignore_empty_lines=False,
                invalid_row_handler=put_aside,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string())
            ),
        }  # fmt: skip

    def data_cells(
        self, table: pa.Table, ragged: list[Any], first_row: int, options: ReadOptions
    ) -> tuple[list[Any], Any]:
        """Give the trimmed columns and the row numbers of rows that hold data.

        A ragged row goes back in its place if only empty cells at its end made it so.
        """
        odd = np.array([row.number for row in ragged], dtype=np.int64)
        numbers = np.setdiff1d(first_row + np.arange(len(table) + len(odd)), odd)
        named = max(j + 1 for j, name in enumerate(self.header) if name)
        mended = {}
        for row in ragged:
            cells = next(iter(layout.head_rows(row.text, self.delimiter)), [])
            if row.number <= self.n_above or not any(cells):
                continue
            if len(cells) < named or any(cells[self.width :]):
                raise InputError(
                    f"Row {row.number} has {len(cells)} cells, and the others have {self.width}: "
                    f"{row.text[:80]!r}. Correct or delete it, or put quotes around any cell that "
                    f"holds {self.delimiter!r}."
                )
            mended[row.number] = (cells + [""] * self.width)[: self.width]
        if mended:
            extra = pa.table(
                list(map(pa.array, zip(*mended.values(), strict=True))), table.column_names
            )
            numbers = np.append(numbers, list(mended))
            table, numbers = (
                pa.concat_tables([table, extra]).take(numbers.argsort()),
                np.sort(numbers),
            )
        columns = [_trimmed(column.combine_chunks()) for column in table.columns]
        filled = np.zeros(len(numbers), np.bool_)
        for column in columns:
            filled |= pc.binary_length(column).to_numpy() > 0
        keep = (filled | options.keep_empty_rows) & (numbers > self.n_above)
        columns, numbers = [column.filter(keep) for column in columns], numbers[keep]
        last = columns[0][-1].as_py() if len(numbers) else ""
        if (
            last.casefold().rstrip(":") in _TOTALS
            and columns[0].index(last).as_py() == len(numbers) - 1
        ):
            raise InputError(f"Row {numbers[-1]} is labelled {last!r}. Delete the totals.")
        return columns, numbers

    def names(self, columns: list[Any], options: ReadOptions) -> list[str | None]:
        used = [bool(pc.any(pc.not_equal(column, "")).as_py()) for column in columns]
        if any(self.header[self.width :]):
            raise InputError(
                f"The header has {len(self.header)} cells, and the rows have {self.width}. "
                "Correct it, or name the separator with --delimiter."
            )
        return layout.name_columns(self.header[: self.width], used, options)


def _trimmed(column: Any) -> Any:
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, '"')).as_py():  # a space before a quote hides it from Arrow
        column = pc.replace_substring_regex(column, r'^"\s*([^"]*?)\s*"$', r"\1")
    return column


def _text_sheet(text: str, options: ReadOptions, delimiter: str | None) -> Sheet:
    found = TextLayout.of(text[:4_000_000], delimiter)
    ragged: list[Any] = []
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader((text.rstrip("\r\n") + "\n").encode()), **found.arrow_options(ragged)
        )
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"The file is not a table of text ({error}). Check its quotes.") from error
    columns, numbers = found.data_cells(table, ragged, 1, options)
    if len(numbers) == 0:
        raise InputError("The file has a header and no rows of data.")
    names = found.names(columns, options)
    named = {name: column for name, column in zip(names, columns, strict=True) if name}
    return Sheet(named, pd.Index(numbers), options, semicolons=found.delimiter == ";")
