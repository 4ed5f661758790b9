"""Writing files: whole or not at all, and with users' text kept as text."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from leastwise.core.errors import InputError


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.part")


def check_writable(path: Path) -> None:
    """Raise the OSError that writing a file would, and leave nothing behind."""
    target = path.resolve()
    if path.exists() and not path.is_file() and not path.is_dir():
        return  # opening a pipe would wait for its reader
    if target.exists():
        target.open("a").close()
    draft = _draft_of(target)
    draft.touch(exist_ok=False)
    draft.unlink()


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[TextIO]:
    """Write beside `path`, and move the file into place only if the block succeeds."""
    target = Path(path).expanduser()
    try:
        if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
            with target.open("w", encoding="utf-8", newline="") as file:
                yield file
            return
        target = target.resolve()
        draft = _draft_of(target)
        try:
            with draft.open("x", encoding="utf-8", newline="") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula, and a terminal from obeying it."""
    if not isinstance(cell, str) or re.fullmatch(r"[+-]?\d+(\.\d*)?", cell):
        return cell
    cell = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(table: pd.DataFrame, file: TextIO, header: bool = True) -> None:
    safe = table.copy(deep=False)
    for name in (name for name in table if table[name].dtype.kind == "O"):
        safe[name] = pd.Series(list(map(inert, table[name])), table.index, object)
    safe.rename(columns=inert).to_csv(file, index=False, header=header, lineterminator="\n")
