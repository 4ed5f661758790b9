"""The files that a folder or a pattern stands for, and the columns that their folders name."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from leastwise.core.errors import InputError, listing, warn
from leastwise.data.readers import spreadsheets, statistical

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2"}
_STREAMED = (".csv", ".tsv", ".txt", *COMPRESSIONS, *PARQUET)
_WHOLE_ONLY = (*spreadsheets.SUFFIXES, *statistical.SUFFIXES, *JSON_LINES, ".json", ".zip")
_TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}

Partition = dict[str, Any]
"""The value that a file's name=value folders give to each of some columns, as an Arrow scalar."""


def streams(path: Path) -> bool:
    """Say whether a file can be read a batch at a time."""
    inner = path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path
    return inner.suffix.lower() not in _WHOLE_ONLY


def find_files(source: str | os.PathLike[str]) -> list[str]:
    """Give the files that a name, a folder or a pattern stands for, with part 2 before part 10."""
    path = Path(source).expanduser()
    found = [path]
    if not path.is_file():
        found = _tables_in(path) if path.is_dir() else _matching(path)
        _refuse_table_formats(found)
    if not found or not all(map(streams, found)):
        raise InputError(
            f"There is no CSV or Parquet file at {source}. Only those can be streamed."
        )
    return [str(each.absolute()) for each in sorted(found, key=_natural_order)]


def _natural_order(path: Path) -> list[list[Any]]:
    pieces = (re.split("([0-9]+)", part) for part in path.parts)
    return [[int(text) if k % 2 else text for k, text in enumerate(each)] for each in pieces]


def _matching(pattern: Path) -> list[Path]:
    return [each for each in map(Path, glob.glob(str(pattern), recursive=True)) if each.is_file()]


def _tables_in(folder: Path) -> list[Path]:
    """Give the CSV and Parquet files that are not hidden, and name the other files."""
    files = sorted(
        each
        for each in folder.rglob("*")
        if each.is_file() and not any(part[0] in "._" for part in each.relative_to(folder).parts)
    )
    tables = {each for each in files if each.suffix.lower() in _STREAMED and streams(each)}
    if 0 < len(tables) < len(files):
        skipped = (each.relative_to(folder) for each in files if each not in tables)
        warn(
            f"Skipped {listing(skipped)} in {folder}: only files that end in "
            f"{', '.join(_STREAMED)} are read. Convert any that hold rows."
        )
    return list(tables)


def _refuse_table_formats(files: list[Path]) -> None:
    """Refuse the files of a table whose log says which of them are current."""
    tables = {each.absolute().parent for each in files if each.suffix.lower() in PARQUET}
    for folder in sorted({parent for each in tables for parent in (each, *each.parents)}):
        for name, sign in _TABLE_FORMATS.items():
            if next(folder.glob(sign), None):
                raise InputError(
                    f"{folder} is a table of the {name} format, whose files also hold rows that "
                    "were deleted or replaced. Export its current rows to Parquet, and read those."
                )


def partitions(paths: list[str]) -> list[Partition]:
    """Give the columns that the name=value folders of each file stand for.

    Folders that all the files share say nothing, and may be any part of a path.
    """
    folders = [Path(path).parent for path in paths]
    if len(set(folders)) < 2 or not any("=" in str(folder) for folder in folders):
        return [{} for _ in paths]
    from pyarrow import dataset

    base = os.path.commonpath(folders)
    parts = [folder.relative_to(base).parts for folder in folders]
    names = dict.fromkeys(part.split("=")[0] for each in parts for part in each if "=" in part)
    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    keys = [dataset.get_partition_keys(hive.parse("/".join([*each, ""]))) for each in parts]
    columns = {name: _typed([each.get(name) for each in keys]) for name in names}
    return [{name: values[k] for name, values in columns.items()} for k in range(len(paths))]


def _typed(values: list[str | None]) -> Any:
    text = pa.array(values, pa.string())
    for kind, pattern in ((pa.int64(), r"0|-?[1-9]\d{0,17}"), (pa.float64(), r"-?\d+\.\d+")):
        if all(value is None or re.fullmatch(pattern, value) for value in values):
            return text.cast(kind)
    return text
