"""One sheet of a workbook. What the format has typed is never read again from text."""

import datetime
import io
import warnings
import zipfile
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.core.types import Array
from leastwise.data.layout import HEAD_ROWS, ReadOptions
from leastwise.data.sheet import Sheet
from leastwise.data.text import TextLayout, no_rows

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


def spreadsheet(raw: bytes, options: ReadOptions) -> Sheet:
    rows = _read(raw, options.sheet)
    texts = [[_text(cell) for cell in row] for row in rows]
    found = TextLayout.of_rows([[cell.strip() for cell in row] for row in texts[:HEAD_ROWS]], "\0")
    columns = [pa.array(column, pa.string()) for column in zip(*texts, strict=True)]
    columns, numbers = found.rows_of_data(columns, 1 + np.arange(len(rows)), options)
    if len(numbers) == 0:
        raise no_rows()
    names = found.names(columns, options)
    cells = zip(*(rows[number - 1] for number in numbers), strict=True)
    typed = {name: _typed(column) for name, column in zip(names, cells, strict=True) if name}
    return replace(found.sheet(names, columns, numbers, options), typed=typed)


def _read(raw: bytes, name: str | None) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        name = _choose(book.sheets_metadata, name)
        sheet = book.get_sheet_by_name(name)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(
            f"The file is not a readable spreadsheet ({error}). Save it again."
        ) from error
    for i, j, text in _error_cells(raw, name):
        rows += [[] for _ in range(i + 1 - len(rows))]
        rows[i] += [""] * (j + 1 - len(rows[i]))
        rows[i][j] = text
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    # A label that is merged downwards belongs to each row. One merged across is a title.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1] if left < width else ():
            row[left] = rows[top][left]
    return rows


def _choose(sheets: list[Any], wanted: str | None) -> str:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    tables = [sheet for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in tables]
    shown: list[str] = [sheet.name for sheet in tables if sheet.visible == SheetVisibleEnum.Visible]
    if wanted in names:
        return str(wanted)
    if wanted is not None or not shown:
        lacking = "no visible sheet of cells" if wanted is None else f"no sheet {wanted!r}"
        raise InputError(f"There is {lacking}. Give {option('sheet')} one of {listing(names)}.")
    if len(shown) > 1:
        warn(
            f"Reading the first of the sheets {listing(shown)}. {option('sheet')} chooses another."
        )
    return shown[0]


def _error_cells(raw: bytes, name: str) -> list[tuple[int, int, str]]:
    """Find cells such as #DIV/0! in an xlsx file. The fast reader gives them as empty."""
    if not zipfile.is_zipfile(io.BytesIO(raw)):
        return []
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        parts = (part for part in archive.namelist() if part.startswith("xl/worksheets/"))
        if not any(b' t="e"' in archive.read(part) for part in parts):
            return []
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it would drop
        sheet = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)[name]
        sheet.reset_dimensions()
        cells = (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "e")
        return [(cell.row - 1, cell.column - 1, cell.value) for cell in cells]


def _text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _typed(cells: tuple[Any, ...]) -> Array:
    """Give a column's durations or, if it has none, its numbers. Any other cell is a gap."""
    if not any(isinstance(cell, datetime.time | datetime.timedelta) for cell in cells):
        return np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], float)
    start = datetime.datetime.min

    def duration(cell: object) -> object:
        if isinstance(cell, datetime.time):
            return datetime.datetime.combine(start, cell) - start
        return cell if isinstance(cell, datetime.timedelta) else None

    return np.array(list(map(duration, cells)), "timedelta64[us]")
