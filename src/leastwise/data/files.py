"""Finding files, and reading a whole table from one, from standard input or from an example."""

import csv
import glob
import gzip
import io
import os
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import parquet

from leastwise.core.errors import InputError, listing, warn
from leastwise.data import examples
from leastwise.data.frames import require_columns
from leastwise.data.layout import ReadOptions
from leastwise.data.sheet import Sheet, typed_sheet
from leastwise.data.text import text_sheet, undecodable

PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".gz")


_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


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
    table = open_sheet(str(path), options)
    require_columns(list(table.columns), factor)
    return table.frame().reset_index(drop=True)


def open_sheet(source: str, options: ReadOptions) -> Sheet:
    if source.startswith("example:"):
        return typed_sheet(pa.table(examples.load(source)), options)
    suffix = Path(source).suffix.lower()
    try:
        raw = sys.stdin.buffer.read() if source == "-" else Path(source).expanduser().read_bytes()
        if suffix in PARQUET:
            return typed_sheet(parquet.read_table(pa.BufferReader(raw)), options)
        if suffix in _SPREADSHEETS:
            return text_sheet(_spreadsheet_text(raw, options.sheet), options, ",")
        text = (gzip.decompress(raw) if suffix == ".gz" else raw).decode(
            options.encoding or "utf-8"
        )
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {source}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except (UnicodeError, LookupError) as error:
        raise undecodable(source, error) from error
    return text_sheet(text.removeprefix("\ufeff"), options, options.delimiter)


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


def find_files(source: str | os.PathLike[str]) -> list[str]:
    """Give the files that a name, a folder or a pattern stands for, in the order of their names."""
    path = Path(source).expanduser()
    found = [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))
    if path.is_dir():
        found = sorted(
            each
            for each in path.rglob("*")
            if each.suffix.lower() in (*PARQUET, *_TEXT)
            and not any(part[0] in "._" for part in each.relative_to(path).parts)
        )
        if any("=" in part for each in found for part in each.relative_to(path).parts[:-1]):
            warn(
                f"The name=value folders of {source} are not read as columns. A Dask frame has "
                "them."
            )
    files = [str(each.absolute()) for each in found if each.is_file()]
    if not files or any(each.lower().endswith(_SPREADSHEETS) for each in files):
        raise InputError(
            f"There is no CSV or Parquet file at {source}. Only those can be streamed."
        )
    return files


def exceeds_memory(path: str) -> bool:
    """Say whether reading a file whole would need more memory than there is."""
    with suppress(OSError, ValueError, AttributeError, pa.ArrowException):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        needed = os.path.getsize(path) * (30 if path.lower().endswith(".gz") else 8)
        if path.lower().endswith(PARQUET):
            about = parquet.read_metadata(path)
            needed = 5 * 8 * about.num_rows * about.num_columns
        return needed > memory
    return False
