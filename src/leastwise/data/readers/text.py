"""Delimited text as a sheet of trimmed cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.data.readers import headers, layout, quotes, spaces
from leastwise.data.readers.cells import Context
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.readers.sheet import Sheet


def undecodable(source: str, error: object) -> InputError:
    return InputError(
        f"Cannot decode {source} as text: {error}. Name its encoding with {option('encoding')}, "
        "such as cp1252 or utf-16, or save it as UTF-8."
    )


@dataclass(frozen=True)
class TextLayout:
    """What the first rows of a text file say about the rest."""

    delimiter: str
    header: list[str]
    n_above: int
    """The rows above the data, the header included."""
    width: int
    by_spaces: bool = False
    """Whether runs of spaces separate the cells. The text is then read with tabs in their place."""

    @classmethod
    def of(cls, head: str, options: ReadOptions) -> "TextLayout":
        delimiter = options.delimiter
        if "\0" in head:
            raise undecodable("the file", "it holds zero bytes")
        delimiter = (
            "\t" if delimiter in ("tab", "\\t") else delimiter or layout.find_delimiter(head)
        )
        by_spaces = delimiter == spaces.SPACES
        if by_spaces:
            head, delimiter = spaces.with_tabs(head), "\t"
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
            raise InputError(
                f'{option("delimiter")} takes one character, "tab" or "spaces", not {delimiter!r}.'
            )
        return cls.of_rows(layout.head_rows(head, delimiter), delimiter, options, by_spaces)

    @classmethod
    def of_rows(
        cls, rows: list[list[str]], delimiter: str, options: ReadOptions, by_spaces: bool = False
    ) -> "TextLayout":
        header, n_above = headers.find_header(rows, options.header)
        if sum(delimiter in line for cell in header for line in cell.splitlines()[1:]) > 1:
            raise quotes.stray_quote(n_above)
        # A row with a cell of several lines may have been cut short by a stray quote.
        widths = [len(row) for row in rows[n_above:] if any(row) and "\n" not in "".join(row)]
        width = max(sorted(set(widths)), key=widths.count, default=len(header))
        return cls(delimiter, header, n_above, width, by_spaces)

    def arrow_options(
        self, ragged: list[Any], block_size: int, encoding: str = "utf8"
    ) -> dict[str, Any]:
        """Give the options that read every row as text, and put those of other widths aside."""
        names = [str(j) for j in range(self.width)]

        def put_aside(row: Any) -> str:
            ragged.append(row)
            return "skip"

        return {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=block_size, encoding=encoding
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
            if len(cells) < named or any(cells[self.width :]) or self.by_spaces:
                if len(row.text.strip().splitlines()) > 1:
                    raise quotes.stray_quote(row.number)
                raise InputError(
                    f"Row {row.number} has {len(cells)} cells, and the others have {self.width}: "
                    f"{row.text[:80]!r}. Correct or delete it, or put quotes around any cell that "
                    f"holds {'a space' if self.by_spaces else repr(self.delimiter)}."
                )
            mended[row.number] = (cells + [""] * self.width)[: self.width]
        if mended:
            extra = pa.table(
                list(map(pa.array, zip(*mended.values(), strict=True))), table.column_names
            )
            numbers = np.append(numbers, list(mended))
            table = pa.concat_tables([table, extra]).take(numbers.argsort())
            numbers = np.sort(numbers)
        columns = [column.combine_chunks() for column in table.columns]
        quotes.refuse_swallowed_rows(columns, numbers, self.delimiter)
        return self.rows_of_data(columns, numbers, options)

    def rows_of_data(
        self, columns: list[Any], numbers: Any, options: ReadOptions
    ) -> tuple[list[Any], Any]:
        """Trim the cells, and leave out the header, what is above it, and empty rows."""
        columns = list(map(_trimmed, columns))
        filled = np.zeros(len(numbers), np.bool_)
        for column in columns:
            filled |= pc.binary_length(column).to_numpy() > 0
        keep = (filled | options.keep_empty_rows) & (numbers > self.n_above)
        return [column.filter(keep) for column in columns], numbers[keep]

    def names(self, columns: list[Any], options: ReadOptions) -> headers.Names:
        used = [bool(pc.any(pc.not_equal(column, "")).as_py()) for column in columns]
        if any(self.header[self.width :]):
            raise InputError(
                f"The header has {len(self.header)} cells, and the rows have {self.width}. Correct "
                f"it, or name the separator with {option('delimiter')}."
            )
        return headers.name_columns(self.header[: self.width], used, options)

    def sheet(
        self, names: headers.Names, columns: list[Any], numbers: Any, options: ReadOptions
    ) -> Sheet:
        named = {name: column for name, column in zip(names.names, columns, strict=True) if name}
        context = Context(expects_commas=self.delimiter == ";")
        return Sheet(named, pd.Index(numbers), options, context=context, faults=names.faults)


def no_rows() -> InputError:
    return InputError("The file has a header and no rows of data.")


def _trimmed(column: Any) -> Any:
    column = pc.utf8_trim_whitespace(column)
    if pc.any(pc.starts_with(column, '"')).as_py():  # a space before a quote hides it from Arrow
        column = pc.replace_substring_regex(column, r'^"\s*([^"]*?)\s*"$', r"\1")
    return column


def text_sheet(text: str, options: ReadOptions) -> Sheet:
    found = TextLayout.of(text[:4_000_000], options)
    text = spaces.with_tabs(text) if found.by_spaces else text
    data = (text.rstrip("\r\n") + "\n").encode()
    ragged: list[Any] = []
    try:
        # In blocks this large, no cell is too long.
        reading = found.arrow_options(ragged, min(len(data) + 1, 1 << 30))
        table = pyarrow.csv.read_csv(pa.BufferReader(data), **reading)
    except (pa.ArrowException, UnicodeError) as error:
        raise InputError(f"The file is not a table of text ({error}). Check its quotes.") from error
    columns, numbers = found.data_cells(table, ragged, 1, options)
    if len(numbers) == 0:
        raise no_rows()
    return found.sheet(found.names(columns, options), columns, numbers, options)
