"""Tell a cell of several lines from the rows that a stray quote has swallowed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from leastwise.core.errors import InputError
from leastwise.data.readers.layout import is_number

_SAMPLE = 50  # rows or lines


def stray_quote(row: int) -> InputError:
    return InputError(
        f"Row {row} opens a quote that is not closed in its cell, so the rows after it would be "
        'lost. Delete the quote, or write the cell in quotes with its own doubled: "5"" nail".'
    )


def refuse_swallowed_rows(columns: list[Any], numbers: Any, delimiter: str) -> None:
    """Refuse a row whose lines are each like a row: as wide, with numbers in the same places."""
    spanning = np.zeros(len(numbers), np.bool_)
    for column in columns:
        data = column.buffers()[2].to_pybytes() if len(column) else b""
        if b"\n" in data or b"\r" in data:
            spanning |= pc.match_substring_regex(column, r"[\r\n]").to_numpy(zero_copy_only=False)
    if not spanning.any():
        return
    ordinary = list(_rows(columns, np.flatnonzero(~spanning)[-_SAMPLE:]))
    numeric = [
        j
        for j in range(len(columns))
        if 2 * sum(is_number(row[j]) for row in ordinary) > len(ordinary)
    ]

    def is_like_a_row(line: str) -> bool:
        cells = line.split(delimiter)
        if len(cells) != len(columns):  # a quoted cell within it may hold the delimiter
            return len(cells) > len(columns) and 0 < len(numeric) <= sum(map(is_number, cells))
        return 2 * sum(is_number(cells[j]) for j in numeric) >= len(numeric)

    for number, cells in zip(
        numbers[spanning], _rows(columns, np.flatnonzero(spanning)), strict=True
    ):
        lines = [line for line in delimiter.join(cells).splitlines() if line.strip()][:_SAMPLE]
        alike = list(map(is_like_a_row, lines))
        # Where no column is known to hold numbers, prose could pass for a short run of rows.
        has_numbers = any(is_number(cell) for line in lines[1:] for cell in line.split(delimiter))
        enough = 2 if numeric or (has_numbers and len(columns) > 1) else 4
        if sum(alike) >= max(enough, 0.7 * len(lines)):
            raise stray_quote(number)


def _rows(columns: list[Any], positions: Any) -> Iterator[tuple[str, ...]]:
    return zip(*(column.take(positions).to_pylist() for column in columns), strict=True)
