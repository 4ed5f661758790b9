"""How a text file is cut into cells: the options of reading, and the separator."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import islice

from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.data.readers import spaces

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
    header: int | str | None = None
    day_first: bool | None = None
    keep_empty_rows: bool = False
    """So that predictions line up with the rows of a file."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ",") or self.case not in (None, "keep", "fold"):
            raise InputError(
                f"""{option("decimal")} takes "." or ",", and {option("case")} "keep" or "fold"."""
            )
        if not re.fullmatch(r"None|none|[1-9]\d*", str(self.header)):
            raise InputError(
                f"""{option("header")} takes the number of the header's row, from 1, or "none"."""
            )
        if self.day_first not in (None, True, False):
            raise InputError(f"day_first must be True or False, not {self.day_first!r}.")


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


def is_number(text: str) -> bool:
    try:
        float(text.replace(",", "."))
    except ValueError:
        return False
    return any(character.isdigit() for character in text)
