"""Which row of a sheet names the columns, and where the data begins."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.data.readers.cells import MISSING
from leastwise.data.readers.layout import HEAD_ROWS, ReadOptions, is_number

_LABEL_ROWS = 2  # under the header, at most
_LEAST_ROWS = 3  # of numbers, that show what a column holds


class Header(NamedTuple):
    cells: list[str]
    n_above: int
    """The rows above the data."""


class Names(NamedTuple):
    """The name of each column, or None for one that is left out."""

    names: list[str | None]
    faults: dict[str, str]
    """Why some columns cannot be used. Nothing stops until one of them is."""


def find_header(rows: list[list[str]], asked: int | str | None) -> Header:
    """Give the header of a sheet's first rows. `asked` is its row, or "none", if that was said."""
    if not any(map(any, rows)):
        raise InputError("The file is empty. Give a table with a header row and rows of data.")
    at = _first_full_row(rows) if asked in (None, "none") else int(asked or 1) - 1
    if at >= len(rows) or not any(rows[at]):
        raise InputError(
            f"{option('header')} names row {at + 1}, which is empty or past the first {HEAD_ROWS}."
        )
    below = [row for row in rows[at + 1 :] if any(row)]
    if asked == "none":
        return Header([f"column_{j + 1}" for j in range(len(rows[at]))], at)
    if asked is None and _is_a_record(rows[at], below):
        raise InputError(
            f"Row {at + 1} looks like data ({listing(filter(None, rows[at]), 4)}), not like column "
            f"names. Add a header row, or pass {option('header', 'none')} to number the columns. "
            f"If those are their names, pass {option('header', at + 1)}."
        )
    first = at + 1
    while first <= at + _LABEL_ROWS and _holds_labels(rows[first:]):
        first += 1
        warn(f"Row {first} holds labels or units, not data, and is skipped.")
    return Header(rows[at], first)


def _first_full_row(rows: list[list[str]]) -> int:
    """Give the position of the first row that is not empty, a title or a comment."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = Counter(count for count in reversed(filled) if count).most_common(1)[0][0]
    width = Counter(len(row) for row in reversed(rows) if any(row)).most_common(1)[0][0]
    used = [i for i, count in enumerate(filled) if count]
    numeric = [any(map(is_number, row)) for row in rows]
    for i, following in zip(used, [*used[1:], used[-1]], strict=True):
        row, count = rows[i], filled[i]
        unnamed_index = count == usual - 1 and len(row) == width and not row[0]
        comment = row[0].startswith("#") and len(row) != width
        # A title can have several cells, but then a fuller row of words follows it.
        outdone = filled[following] > count and not numeric[following] and any(numeric[following:])
        if (
            (unnamed_index or 2 * count > usual)
            and len(row) >= usual - 1
            and not (comment or outdone)
        ):
            return i
    return filled.index(usual)


def _is_filled(cell: str) -> bool:
    return cell.lower() not in MISSING


def _cells_below(row: list[str], below: list[list[str]]) -> list[tuple[str, list[str]]]:
    """Pair each cell of a row with the filled cells under it."""
    alike = [other for other in below if len(other) == len(row)]
    return [
        (cell, [other[j] for other in alike if _is_filled(other[j])]) for j, cell in enumerate(row)
    ]


def _are_numbers(cells: list[str]) -> bool:
    return len(cells) >= _LEAST_ROWS and sum(map(is_number, cells)) >= 0.9 * len(cells)


def _is_a_record(row: list[str], below: list[list[str]]) -> bool:
    """Say whether a row is like those below it. Names such as 2019 and 2020 are not."""
    if all(map(is_number, filter(None, row))):
        return True
    if not any(map(is_number, row)):
        cells = _cells_below(row, below) if len(row) < 500 else []
        return len(cells) > 1 and all(others.count(cell) > 1 for cell, others in cells)
    cells = [(cell, others) for cell, others in _cells_below(row, below) if _is_filled(cell)]
    numeric = [(cell, others) for cell, others in cells if _are_numbers(others)]
    if not numeric or not all(is_number(cell) for cell, _ in numeric):
        return False
    recurs = any(others.count(cell) > 1 for cell, others in cells if not is_number(cell))
    return recurs or (
        2 * sum(_lies_among(cell, others) for cell, others in numeric) > len(numeric)
        and not _count_upwards([cell for cell, _ in numeric])
    )


def _value(cell: str) -> float:
    return float(cell.replace(",", "."))


def _lies_among(cell: str, others: list[str]) -> bool:
    values = [_value(other) for other in others if is_number(other)]
    reach = (max(values) - min(values)) / 2
    return min(values) - reach <= _value(cell) <= max(values) + reach


def _count_upwards(cells: list[str]) -> bool:
    steps = {_value(b) - _value(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and (steps == {1} or (len(cells) > 2 and min(steps) > 0))


def _holds_labels(rows: list[list[str]]) -> bool:
    """Say whether the first of some rows has words, and no number, over the columns of numbers."""
    if not rows or sum(map(is_number, rows[0])):
        return False
    below = [row for row in rows[1:] if any(map(is_number, row))]
    numeric = [
        (cell, others) for cell, others in _cells_below(rows[0], below) if _are_numbers(others)
    ]
    words = [
        cell
        for cell, others in numeric
        if _is_filled(cell) and cell not in others and not cell[0].isdigit() and cell[0] not in "#-"
    ]
    alone = len(words) == sum(bool(cell.strip("-\u2013")) for cell in rows[0]) and len(rows[0]) > 1
    return len(words) > 1 or (len(words) == 1 and (alone or words[0][0] in "(["))


def name_columns(header: list[str], used: list[bool], options: ReadOptions) -> Names:
    """Name each column. An empty unnamed one, or an unnamed first one (an index), gets None."""
    names = [" ".join(name.split()) for name in header]
    if len(names) == len(used) - 1 and used[-1]:  # R leaves out the header's cell for row names
        names.insert(0, "")
    names = (names + [""] * len(used))[: max(len(used), len(names))]
    unnamed = [j for j, name in enumerate(names) if name in ("", "Unnamed: 0") and used[j]]
    if unnamed and unnamed[0] == used.index(True):
        warn("The first column has no name, so it is taken for row labels and left out.")
        names[unnamed.pop(0)] = ""
    faults = {}
    for j in unnamed:
        names[j] = f"column_{j + 1}"
        faults[names[j]] = f"Column {j + 1} holds data but has no name. Add one to the header."
    distinct = without_duplicates(names, options)
    return Names(distinct.names, faults | distinct.faults)


def without_duplicates(names: list[str], options: ReadOptions) -> Names:
    """Number the columns that share a name, if that was asked for. If not, they are at fault."""
    distinct: list[str | None] = []
    taken, seen, faults = set(names), set(), {}
    for name in names:
        new, number = name, 1
        if name and name in seen and not options.rename_duplicates:
            new = ""
            faults[name] = (
                f"The header has the duplicate name {name!r}. Rename the columns, or pass "
                f"{option('rename_duplicates', True)} to number them."
            )
        while new and name in seen and new in taken:
            number += 1
            new = f"{name}_{number}"
        taken.add(new)
        seen.add(name)
        distinct.append(new or None)
    return Names(distinct, faults)
