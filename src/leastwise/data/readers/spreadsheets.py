"""One sheet of a workbook. What the format has typed is never read again from text."""

import datetime
import io
import warnings
import zipfile
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.core.types import Vector
from leastwise.data.readers.layout import HEAD_ROWS, ReadOptions
from leastwise.data.readers.sheet import Sheet
from leastwise.data.readers.text import TextLayout, no_rows

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")


_DAY_ZERO = datetime.datetime(1899, 12, 30)
_EARLIEST_DATE = 1930  # a date before it, among numbers, is a number with a date's format
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"


def spreadsheet(raw: bytes, options: ReadOptions) -> Sheet:
    return sheet_of_cells(_read(raw, options.sheet), options)


def sheet_of_cells(rows: list[list[Any]], options: ReadOptions) -> Sheet:
    """Give the sheet of rows of equal length, whose cells are text, numbers, dates or durations."""
    cells = list(map(_of_one_kind, zip(*rows, strict=True)))
    texts = [list(map(_text, column)) for column in cells]
    head = zip(*([cell.strip() for cell in column[:HEAD_ROWS]] for column in texts), strict=True)
    found = TextLayout.of_rows(list(map(list, head)), "\0", options)
    columns = [pa.array(column, pa.string()) for column in texts]
    columns, numbers = found.rows_of_data(columns, 1 + np.arange(len(rows)), options)
    if len(numbers) == 0:
        raise no_rows()
    names = found.names(columns, options)
    named = zip(names.names, cells, strict=True)
    typed = {name: _numbers(column)[numbers - 1] for name, column in named if name}
    return replace(found.sheet(names, columns, numbers, options), typed=typed)


def _read(raw: bytes, name: str | None) -> list[list[Any]]:
    from python_calamine import CalamineError, CalamineWorkbook, MergedCellsNotSupported

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(raw))
        name = _choose(book.sheets_metadata, name)
        try:
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except MergedCellsNotSupported:  # in an ods file
            sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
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
    for (top, left), (bottom, _) in merged:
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
    """Find cells such as #DIV/0!, by row and column. The fast reader gives them as empty."""
    if raw.startswith(_XLS_SIGNATURE):
        return _errors_in_xls(raw, name)
    if not zipfile.is_zipfile(io.BytesIO(raw)):
        return []
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        if "content.xml" in archive.namelist():
            return _errors_in_ods(archive.read("content.xml"), name)
        parts = (part for part in archive.namelist() if part.startswith("xl/worksheets/"))
        has_errors = any(b' t="e"' in archive.read(part) for part in parts)
    return _errors_in_xlsx(raw, name) if has_errors else []


def _errors_in_xls(raw: bytes, name: str) -> list[tuple[int, int, str]]:
    import xlrd

    book = xlrd.open_workbook(file_contents=raw, on_demand=True, logfile=io.StringIO())
    sheet = book.sheet_by_name(name)
    return [
        (i, j, xlrd.error_text_from_code[sheet.cell_value(i, j)])
        for i in range(sheet.nrows)
        for j, kind in enumerate(sheet.row_types(i))
        if kind == xlrd.XL_CELL_ERROR
    ]


def _errors_in_ods(content: bytes, name: str) -> list[tuple[int, int, str]]:
    if b'value-type="error"' not in content:
        return []
    space = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
    tables = ElementTree.fromstring(content).iter(f"{space}table")
    table = next(each for each in tables if each.get(f"{space}name") == name)
    found, i = [], 0
    for row in table.iter(f"{space}table-row"):
        j = 0
        for cell in row:
            if "error" in cell.attrib.values():
                found.append((i, j, "".join(cell.itertext())))
            j += int(cell.get(f"{space}number-columns-repeated", 1))
        i += int(row.get(f"{space}number-rows-repeated", 1))
    return found


def _errors_in_xlsx(raw: bytes, name: str) -> list[tuple[int, int, str]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of styles and extensions that it would drop
        sheet = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)[name]
        sheet.reset_dimensions()
        cells = (cell for row in sheet.iter_rows() for cell in row if cell.data_type == "e")
        return [(cell.row - 1, cell.column - 1, cell.value) for cell in cells]


def _text(cell: object) -> str:
    if isinstance(cell, datetime.timedelta):
        return f"-{-cell}" if cell.days < 0 else str(cell)
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _numbers(cells: list[Any]) -> Vector:
    """Give the numbers that a float holds exactly. Any other cell is a gap."""
    exact = (type(c) is float or (type(c) is int and abs(c) < 2**53) for c in cells)
    return np.array([c if fits else np.nan for c, fits in zip(cells, exact, strict=True)], float)


def _of_one_kind(cells: tuple[Any, ...]) -> list[Any]:
    """Give a column's numbers and times all as whichever most of them are.

    A spreadsheet holds a time as a number of days, and only its format tells the two apart.
    """
    n_numbers = sum(type(cell) in (int, float) for cell in cells)
    if not n_numbers or all(type(cell) in (int, float, str) for cell in cells):
        return list(cells)
    day = datetime.timedelta(1)
    times = list(map(_duration, cells))
    if n_numbers >= len(times) - times.count(None):
        return [c if time is None else time / day for c, time in zip(cells, times, strict=True)]
    return [c * day if type(c) in (int, float) and abs(c) < 1e8 else c for c in cells]


def _duration(cell: object) -> datetime.timedelta | None:
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(_DAY_ZERO, cell) - _DAY_ZERO
    if isinstance(cell, datetime.date) and cell.year < _EARLIEST_DATE:
        moment = datetime.datetime.fromisoformat(cell.isoformat())
        # Spreadsheets count a 29th of February in 1900.
        return moment - _DAY_ZERO - datetime.timedelta(moment < datetime.datetime(1900, 3, 1))
    return cell if isinstance(cell, datetime.timedelta) else None
