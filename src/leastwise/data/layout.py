"""Where the table is in a sheet of cells: its separator, header row and column names."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.data import spaces

HEAD_ROWS = 200


@dataclass(frozen=True)
class ReadOptions:
    """The answers to what a file can leave ambiguous. Each is also a flag of the command line."""

    encoding: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    na: tuple[str, ...] = ()
    factor: tuple[str, ...] = ()
    case: str | None = None
    rename_duplicates: bool = False
    keep_empty_rows: bool = False
    """So that predictions line up with the rows of a file."""


def head_rows(text: str, delimiter: str) -> list[list[str]]:
    """Split the first rows of a text into cells."""
    if len(text) > csv.field_size_limit():  # a setting of the process, which is only ever raised
        csv.field_size_limit(min(len(text), 2**31 - 1))
    try:
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        return [[cell.strip() for cell in row] for row in islice(reader, HEAD_ROWS)]
    except csv.Error as error:
        raise InputError(f"The file is not a table of text ({error}). Check its quotes.") from error


def find_delimiter(text: str) -> str:
    """Give the separator that splits most rows into one same number of cells."""
    if text[:4].lower() == "sep=" and text[5:6] in ("\r", "\n"):
        return text[4]

    @cache
    def agreement(delimiter: str) -> int:
        """Count rows by their lines, so that a quote which swallows some does not hide them."""
        widths = Counter(len(row) for row in head_rows(text, delimiter) if len(row) > 1)
        by_line = Counter(line.count(delimiter) for line in lines if delimiter in line)
        swallowed = 2 * widths.total() < by_line.total()
        return max((by_line if swallowed else widths).values(), default=0)

    lines = [line for line in re.split(r"\r\n?|\n", text, maxsplit=HEAD_ROWS)[:HEAD_ROWS] if line]
    # Decimal commas split rows evenly too, so a comma wins only if it is strictly better.
    best = max((each for each in "\t;|," if each in text), key=agreement, default=",")
    best = best if 2 * agreement(best) >= min(len(lines), 40) else ","
    by_spaces = spaces.rows_in_step(lines)
    if 2 * by_spaces <= len(lines):
        return best
    hidden = sum(any(map(spaces.holds_several_numbers, line.split("\t"))) for line in lines)
    tabs_are_partial = best == "\t" and by_spaces == agreement(best) and 2 * hidden >= len(lines)
    return spaces.SPACES if by_spaces > agreement(best) or tabs_are_partial else best


def find_header(rows: list[list[str]]) -> int:
    """Give the position of the header: the first row that is not empty, a title or a comment."""
    filled = [sum(map(bool, row)) for row in rows]
    if not any(filled):
        raise InputError("The file is empty. Give a table with a header row and rows of data.")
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


def name_columns(header: list[str], used: list[bool], options: ReadOptions) -> list[str | None]:
    """Name each column. An empty unnamed one, or an unnamed first one (an index), gets None."""
    names = [" ".join(name.split()) for name in header]
    if len(names) == len(used) - 1 and used[-1]:  # R leaves out the header's cell for row names
        names.insert(0, "")
    names = (names + [""] * len(used))[: max(len(used), len(names))]
    if all(is_number(name) for name in names if name):
        raise InputError(
            f"The first row holds numbers ({listing(filter(None, names), 4)}), not column names. "
            "Add a header row."
        )
    unnamed = [j for j, name in enumerate(names) if name in ("", "Unnamed: 0") and used[j]]
    if unnamed and unnamed[0] == used.index(True):
        warn("The first column has no name, so it is taken for row labels and left out.")
        names[unnamed.pop(0)] = ""
    if unnamed:
        raise InputError(
            f"Column {unnamed[0] + 1} holds data but has no name. Add one to the header."
        )
    return list(without_duplicates(names, options))


def without_duplicates(names: list[str], options: ReadOptions) -> list[str | None]:
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    if repeated and not options.rename_duplicates:
        raise InputError(
            f"The header has the duplicate name {listing(repeated)}. Rename the columns, or pass "
            f"{option('rename_duplicates', True)} to number them."
        )
    distinct: list[str | None] = []
    taken, seen = set(names), set()
    for name in names:
        new, number = name, 1
        while name and name in seen and new in taken:
            number += 1
            new = f"{name}_{number}"
        taken.add(new)
        seen.add(name)
        distinct.append(new or None)
    return distinct


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return any(character.isdigit() for character in text)
