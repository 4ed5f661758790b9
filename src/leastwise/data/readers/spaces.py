"""Tables whose cells are separated by runs of spaces and tabs, as R and older programs write."""

import io
import re
from collections import Counter
from typing import Any

SPACES = "spaces"
"""The name of this separator in `--delimiter`."""

_CELL = re.compile(r'"(?:[^"\\]|\\.|"")*"(?![^ \t])|[^ \t]+')
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?\d{1,3}( \d{3})+([.,]\d*)?")


def _cells(line: str) -> list[str]:
    """Split a line. R writes a quote inside quotes with a backslash, where CSV doubles it."""
    return (
        [cell.replace('\\"', '""') for cell in _CELL.findall(line)] if '"' in line else line.split()
    )


def with_tabs(text: str) -> str:
    """Give the text with one tab between cells."""
    return "\n".join("\t".join(_cells(line)) for line in re.split(r"\r\n?|\n", text))


def rows_in_step(lines: list[str]) -> int:
    """Count the lines that split into one same number of cells, if they look like a table."""
    rows = [_cells(line) for line in lines]
    width, count = max(Counter(map(len, rows)).items(), key=lambda pair: pair[::-1], default=(0, 0))
    with_numbers = sum(any(map(_NUMBER.fullmatch, row)) for row in rows)
    # "weight" over "12 kg" is one column, although R too leaves a cell out of its header.
    one_name = width == 2 and len(rows[0]) == 1 and not rows[0][0].startswith('"')
    return count if width > 1 and not one_name and 2 * with_numbers >= count else 0


def holds_several_numbers(cell: str) -> bool:
    parts = cell.split()
    several = len(parts) > 1 and all(map(_NUMBER.fullmatch, parts))
    return several and not _THOUSANDS.fullmatch(cell.strip())


class TabbedStream(io.RawIOBase):
    """A stream of such a table, read as UTF-8 with one tab between cells."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding)
        self._ready = b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        while size < 0 or len(self._ready) < size:
            lines = self._text.readlines(1 << 20)
            if not lines:
                break
            self._ready += with_tabs("".join(lines).removeprefix("\ufeff")).encode()
        size = len(self._ready) if size < 0 else size
        taken = self._ready[:size]
        self._ready = self._ready[size:]
        return taken
