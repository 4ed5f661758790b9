"""Read a whole table from a file, from standard input or from an example."""

import bz2
import gzip
import io
import json
import os
import sys
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePath
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like
from pyarrow import parquet

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.limits import check_memory, total_memory
from leastwise.core.options import names_its_arguments
from leastwise.data.columns import dates
from leastwise.data.columns.frames import require_columns
from leastwise.data.readers import examples, folders, spreadsheets, statistical
from leastwise.data.readers.folders import COMPRESSIONS, JSON_LINES, PARQUET
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.readers.sheet import Sheet, joined, typed_sheet, without_sums
from leastwise.data.readers.text import no_rows, text_sheet, undecodable
from leastwise.data.streams.batches import reading, require_names
from leastwise.data.streams.tables import TableStream


@names_its_arguments
@documented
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
    header: int | str | None = None,
    day_first: bool | None = None,
) -> pd.DataFrame:
    """Read a table as people save it.

    It reads delimited text, JSON, Parquet, spreadsheets, the files of Stata, SPSS and SAS,
    and gzip, bz2 and zip. What is ambiguous raises an error, which names the argument that
    settles it. Rows of sums are left out.

    Parameters
    ----------
    path : str or path-like
        The file, or a folder of CSV or Parquet files. "-" is standard input.
        "example:diabetes", "example:iris", "example:wine" and
        "example:breast-cancer" are data sets that scikit-learn ships.
    encoding : str
        The encoding of a text file that is not UTF-8.
    sheet : str
        The name of a spreadsheet's sheet. The default is the first that is not hidden.
    delimiter : str
        What separates the cells: a character, "tab" or "spaces". By default it is found
        from the file.
    decimal : {".", ","}
        The decimal mark. By default it is found from the file.
    na : sequence of str
        More values that mean missing. A number matches however it is written.
    factor : sequence of str
        Columns whose values are labels, even if they look like numbers or dates.
    case : {"fold", "keep"}
        Whether to merge levels that differ only in letter case, or keep them apart. By
        default words are merged, and short codes such as Aa and aa are an error.
    rename_duplicates : bool
        Whether to number the columns that share a name, which are otherwise an error.
    header : int or "none"
        The row that names the columns, as numbered in the file, from 1. With "none" they are
        called column_1, column_2 and so on. By default the header is found from the file.
    day_first : bool
        Whether 01/02/2024 is in February. By default it is found from the column's other
        dates. If none shows it, the column stays text, and no model takes it.

    Returns
    -------
    pandas.DataFrame
        The table.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> data.shape
    (442, 11)
    """
    na, factor = (tuple(map(str, v if is_list_like(v) else [v])) for v in (na, factor))
    options = ReadOptions(
        encoding, sheet, delimiter, decimal, na, factor, case, rename_duplicates, header, day_first
    )
    is_folder = Path(path).expanduser().is_dir()
    table = _whole_folder(path, options) if is_folder else open_sheet(str(path), options)
    require_columns(list(table.columns), factor)
    table = without_sums(table)
    frame: pd.DataFrame = table.frame() if isinstance(table, Sheet) else table
    _notice_ambiguous_dates(frame, day_first)
    return frame.reset_index(drop=True)


def _notice_ambiguous_dates(frame: pd.DataFrame, day_first: bool | None) -> None:
    for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "category"]):
        try:
            if dates.holds_dates(frame[name]):
                dates.read_dates(str(name), frame[name], day_first)
        except dates.AmbiguousOrderError as error:
            warn(f"{error} Until then it stays text.")


def _whole_folder(folder: str | PathLike[str], options: ReadOptions) -> Sheet | pd.DataFrame:
    batches = list(TableStream.of_files(folders.find_files(folder), options).batches())
    if not batches:
        raise no_rows()
    for batch in batches:
        with reading(batch.where):
            require_names(batch, batches[0].names)
    return joined([batch.table for batch in batches])


def open_sheet(source: str, options: ReadOptions) -> Sheet:
    if source.startswith("example:"):
        return typed_sheet(pa.table(examples.load(source)), options)
    path = Path(source).expanduser()
    try:
        if path.suffix.lower() in statistical.SUFFIXES:
            frame, labels = statistical.read_file(path, options.encoding)
            table = pa.Table.from_pandas(frame, preserve_index=False)
            return replace(typed_sheet(table, options), value_labels=labels)
        raw = sys.stdin.buffer.read() if source == "-" else path.read_bytes()
        return _sheet_of_bytes(*_unpacked(raw, path), options)
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {source}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except (UnicodeError, LookupError) as error:
        raise undecodable(source, error) from error


def _unpacked(raw: bytes, path: PurePath) -> tuple[bytes, str]:
    """Give the bytes of a table that may be compressed, and the suffix of its format."""
    suffix = path.suffix.lower()
    if suffix in COMPRESSIONS:
        file = (gzip if suffix == ".gz" else bz2).open(io.BytesIO(raw))
        return file.read(), PurePath(path.stem).suffix.lower()
    if suffix != ".zip":
        return raw, suffix
    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        members = [
            each
            for each in archive.infolist()
            if not each.is_dir() and not each.filename.startswith("__MACOSX")
        ]
        if len(members) != 1:
            raise InputError(
                f"{path} holds {len(members)} files, not one table: "
                f"{listing(each.filename for each in members)}. Unpack it, and name one."
            )
        check_memory(members[0].file_size / 2, f"Unpacking {path}", "Unpack it, and stream it.")
        try:
            return archive.read(members[0]), PurePath(members[0].filename).suffix.lower()
        except RuntimeError as error:  # it has a password, or a compression that Python lacks
            raise InputError(f"Cannot read {path}: {error}. Unpack it first.") from error


def _sheet_of_bytes(raw: bytes, suffix: str, options: ReadOptions) -> Sheet:
    if suffix in statistical.SUFFIXES:
        raise InputError(f"A compressed {suffix} file cannot be read. Unpack it first.")
    if suffix in PARQUET:
        return typed_sheet(parquet.read_table(pa.BufferReader(raw)), options)
    if suffix in spreadsheets.SUFFIXES:
        return spreadsheets.spreadsheet(raw, options)
    text = raw.decode(options.encoding or "utf-8").removeprefix("\ufeff")
    if suffix in (".json", *JSON_LINES):
        return _json_sheet(text, suffix in JSON_LINES, options)
    return text_sheet(text, options)


def _json_sheet(text: str, by_line: bool, options: ReadOptions) -> Sheet:
    """Read records, or an object of columns. Rows are numbered by record, from 1."""
    try:
        lines = filter(str.strip, text.split("\n"))
        content: Any = list(map(json.loads, lines)) if by_line else json.loads(text)
        table = pd.DataFrame(content, dtype=object)
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"The file is not a table in JSON ({error}). Give a list of records in a .json file, "
            "or one record on each line of a .jsonl file."
        ) from error
    if table.empty or isinstance(table.columns, pd.RangeIndex):
        raise InputError("The JSON has no records with named fields. Give a list of objects.")
    rows = [list(map(str, table.columns)), *table.fillna("").to_numpy().tolist()]
    sheet = spreadsheets.sheet_of_cells(rows, replace(options, header=1))
    return replace(sheet, index=sheet.index - 1)


def exceeds_memory(path: str, limit: int | None = None) -> bool:
    """Say whether a file that can be streamed would, if whole, need over `limit` or all memory."""
    suffix = Path(path).suffix.lower()
    with suppress(OSError, pa.ArrowException):
        needed = os.path.getsize(path) * (30 if suffix in COMPRESSIONS else 8)
        if suffix in PARQUET:
            about = parquet.read_metadata(path)
            needed = 5 * 8 * about.num_rows * about.num_columns
        return needed > (limit or total_memory()) and folders.streams(Path(path))
    return False
