"""Finding files, and reading a whole table from one, from standard input or from an example."""

import glob
import gzip
import os
import sys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.limits import total_memory
from leastwise.core.options import names_its_arguments
from leastwise.data import examples, spreadsheets, statistical
from leastwise.data.frames import require_columns
from leastwise.data.layout import ReadOptions
from leastwise.data.sheet import Sheet, typed_sheet
from leastwise.data.text import text_sheet, undecodable

PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".gz")
_WHOLE_ONLY = (*spreadsheets.SUFFIXES, *statistical.SUFFIXES)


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
) -> pd.DataFrame:
    """Read a table as people save it.

    It reads delimited text, gzip, Parquet, spreadsheets, and the files of Stata, SPSS and
    SAS. What is ambiguous raises an error, which names the argument that settles it.

    Parameters
    ----------
    path : str or path-like
        The file. "-" is standard input. "example:diabetes", "example:iris", "example:wine"
        and "example:breast-cancer" are data sets that scikit-learn ships.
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
        More spellings of a missing value.
    factor : sequence of str
        Columns whose values are labels, even if they look like numbers or dates.
    case : {"fold", "keep"}
        Whether to merge levels that differ only in letter case, or keep them apart. By
        default such levels are an error.
    rename_duplicates : bool
        Whether to number the columns that share a name, which are otherwise an error.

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
        if suffix in statistical.SUFFIXES:
            frame = statistical.labelled_frame(Path(source).expanduser())
            return typed_sheet(pa.Table.from_pandas(frame, preserve_index=False), options)
        raw = sys.stdin.buffer.read() if source == "-" else Path(source).expanduser().read_bytes()
        if suffix in PARQUET:
            return typed_sheet(parquet.read_table(pa.BufferReader(raw)), options)
        if suffix in spreadsheets.SUFFIXES:
            return spreadsheets.spreadsheet(raw, options)
        text = (gzip.decompress(raw) if suffix == ".gz" else raw).decode(
            options.encoding or "utf-8"
        )
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {source}: {getattr(error, 'strerror', None) or error}."
        ) from error
    except (UnicodeError, LookupError) as error:
        raise undecodable(source, error) from error
    return text_sheet(text.removeprefix("\ufeff"), options)


def find_files(source: str | os.PathLike[str]) -> list[str]:
    """Give the files that a name, a folder or a pattern stands for, in the order of their names."""
    path = Path(source).expanduser()
    if path.is_dir():
        found = _tables_in(path)
    else:
        found = (
            [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))
        )
    found = [each for each in found if each.is_file()]
    if not found or any(each.suffix.lower() in _WHOLE_ONLY for each in found):
        raise InputError(
            f"There is no CSV or Parquet file at {source}. Only those can be streamed."
        )
    if any("=" in part and part not in path.parts for each in found for part in each.parts[:-1]):
        warn(f"The name=value folders of {source} are not read as columns. A Dask frame has them.")
    return [str(each.absolute()) for each in found]


def _tables_in(folder: Path) -> list[Path]:
    """Give the CSV and Parquet files that are not hidden, and name the other files."""
    files = sorted(
        each
        for each in folder.rglob("*")
        if each.is_file() and not any(part[0] in "._" for part in each.relative_to(folder).parts)
    )
    skipped = [each for each in files if each.suffix.lower() not in (*PARQUET, *_TEXT)]
    if 0 < len(skipped) < len(files):
        warn(
            f"Skipped {listing(each.relative_to(folder) for each in skipped)} in {folder}: only "
            f"files that end in {', '.join((*_TEXT, *PARQUET))} are read. Convert any that "
            "hold rows."
        )
    return [each for each in files if each.suffix.lower() in (*PARQUET, *_TEXT)]


def exceeds_memory(path: str, limit: int | None = None) -> bool:
    """Say whether a file that can be streamed would, if whole, need over `limit` or all memory."""
    name = path.lower()
    with suppress(OSError, pa.ArrowException):
        needed = os.path.getsize(path) * (30 if name.endswith(".gz") else 8)
        if name.endswith(PARQUET):
            about = parquet.read_metadata(path)
            needed = 5 * 8 * about.num_rows * about.num_columns
        return needed > (limit or total_memory()) and not name.endswith(_WHOLE_ONLY)
    return False
