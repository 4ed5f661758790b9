"""Rows that hold the sums of other rows, and so are not data."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow.compute as pc

from leastwise.core.errors import Weight, in_words, warn
from leastwise.core.types import Indices, Mask, Matrix, Vector

LABEL_COLUMNS = 5  # the first so many are searched for the word "total"
_MOST_COLUMNS = 40
_LEAST_ADDENDS = 5
_ROUNDING, _ROUGHLY = 5e-4, 0.01
_LONGEST_BLOCK = 2000  # of rows under a subtotal that is not called one
_TOTAL = r"((grand|sub)[ -]?)?totals?:?|sum:?"


def find_sums(numbers: Iterable[Vector | None], texts: Sequence[Any], n_rows: int) -> Mask:
    """Mark the rows of sums, and any footnotes under them.

    `numbers` has each column's numbers, or None. `texts` are Arrow columns that may label a sum.
    """
    found = np.zeros(n_rows, np.bool_)
    columns = list(islice((each for each in numbers if each is not None), _MOST_COLUMNS))
    if not columns or n_rows < 3:
        return found
    values = np.array(columns).T
    has_number = np.isfinite(values).any(axis=1)
    rows = np.flatnonzero(has_number)
    values = np.where(np.isfinite(values), values, 0.0)[rows]
    for text in texts if len(rows) >= 3 else ():
        found[rows] |= _called_totals(text.take(rows), values)
    for search in (_subtotals, _grand_total):
        left = np.flatnonzero(~found[rows])
        if len(left) > _LEAST_ADDENDS and len(columns) > 1:
            found[rows[left[search(values if len(left) == len(rows) else values[left])]]] = True
    if len(rows) and found[rows[-1]]:
        found[rows[-1] :] = True
    return found


def notice_sums(labels: Sequence[Any]) -> None:
    if len(labels):
        rest = [f"{len(labels) - 5:,} more"] * (len(labels) > 5)
        rows = in_words([*map(str, labels[:5]), *rest])
        subject = f"Row {rows} holds sums, and is" if len(labels) == 1 else ""
        subject = subject or f"Rows {rows} hold sums or the notes under them, and are"
        warn(f"{subject} left out.", weight=Weight.OF_ROWS)


def _matching(text: Any, pattern: str) -> Mask:
    found = pc.match_substring_regex(text, f"^(?:{pattern})$", ignore_case=True)
    return np.array(found.fill_null(False).to_numpy(zero_copy_only=False))


def _near(values: Any, sums: Any, tolerance: float) -> Any:
    return (values != 0) & (np.abs(values - sums) <= tolerance * np.abs(values))


def _called_totals(text: Any, values: Matrix) -> Mask:
    """Mark the rows called a total, unless that is only a level, such as a kind of loss."""
    called = _matching(text, rf"{_TOTAL}|(sub[ -]?)?total\W.*|.*\Wtotal:?")
    at = np.flatnonzero(called)
    if not len(at):
        return called
    if len(at) == 1 and at[0] in (0, len(values) - 1) and _matching(text.take(at), _TOTAL)[0]:
        return called
    running = np.where(called[:, None], 0.0, values).cumsum(axis=0)
    blocks = np.diff(running[[*at, -1]], axis=0, prepend=0.0)
    lengths = np.diff([-1, *at, len(values)])[:, None] - 1
    blocks = np.where(lengths > 1, blocks, 0.0)
    is_grand = _near(values[at], running[-1], _ROUGHLY)
    shares = (
        (is_grand | _near(values[at], sums, _ROUGHLY)).mean(axis=0)
        for sums in (blocks[:-1], blocks[1:])
    )
    return called & any(share.max() > 0.5 for share in shares)


def _are_sums(values: Matrix, sums: Matrix, n_addends: Any) -> Mask:
    """Mark each row that is the sum of enough rows, in more columns than chance would give."""
    matching = _near(values, sums, _ROUNDING) & (n_addends >= _LEAST_ADDENDS)
    return np.asarray(matching.sum(axis=1) >= max(2, values.shape[1] // 5))


def _subtotals(values: Matrix) -> Indices:
    """Give the rows that each sum the block above them, or else below, if there are several."""
    for order in (np.arange(len(values)), np.arange(len(values))[::-1]):
        found, start = [], 0
        while start < len(values):
            block = values[order[start : start + _LONGEST_BLOCK]]
            sums = block.cumsum(axis=0) - block
            counts = (block != 0).cumsum(axis=0) - 1
            ends = np.flatnonzero(_are_sums(block, sums, counts))
            if not len(ends):
                break
            found.append(order[start + ends[0]])
            start += int(ends[0]) + 1
        if len(found) > 1:
            return np.array(found)
    return np.empty(0, np.intp)


def _grand_total(values: Matrix) -> Indices:
    largest = np.unique(np.abs(values).argmax(axis=0))
    others = values.sum(axis=0) - values[largest]
    counts = np.count_nonzero(values, axis=0) - 1
    return np.asarray(largest[_are_sums(values[largest], others, counts)][:1])
