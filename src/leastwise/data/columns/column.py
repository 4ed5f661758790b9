"""What was decided about a column in training. A model keeps it, and replays it on new rows."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import pandas as pd

RARE_LEVEL = "(rare)"
_ATTRIBUTE = "leastwise"


@dataclass(frozen=True)
class Column:
    """How a column's cells are read, how its values are recoded, and what training saw of it."""

    kind: Literal["number", "duration", "date", "labels"] = "number"
    na: tuple[str, ...] = ()
    """The values that were declared to be missing."""
    unit: str | None = None
    """The sign or unit on its numbers, which is "" if they are bare. None is unknown."""
    decimal: str | None = None
    """The decimal mark, if its numbers had commas."""
    day_first: bool | None = None
    zone: str | None = None
    value_labels: Mapping[str, str] = field(default_factory=dict)
    """The level that each code of a Stata, SPSS or SAS file stands for."""
    case: str | None = None
    """Whether to "fold" or to "keep" levels that differ only in case, if that was said."""

    levels: tuple[str, ...] = ()
    is_pooled: bool = False
    """Whether its rare levels are one level. They are then not among `levels`."""
    rare: tuple[int, ...] | None = None
    """The checksums of the rare levels, which are often names. None takes any other for rare."""
    codes: tuple[float, ...] = ()
    """Values that are not quantities, such as -999. Each has an effect of its own."""

    typical: float | None = None
    low: float | None = None
    high: float | None = None
    two_values: tuple[float, ...] = ()
    """Its values, if it has just two."""
    had_gaps: bool = False
    is_category: bool = False
    """Whether the frame declared it a category, as another library's pipeline may ask."""

    def record(self) -> dict[str, Any]:
        """Give the fields that differ from their defaults, as JSON can hold them."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value != getattr(_PLAIN, name)}

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> "Column":
        values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
        return cls(**values)


_PLAIN = Column()


def checksum(level: str) -> int:
    return zlib.crc32(level.encode(errors="replace"))


def with_cell_formats(frame: pd.DataFrame, columns: Mapping[str, Column]) -> pd.DataFrame:
    """Note in a frame's `attrs` how its file wrote each column, for a model to keep."""
    records = {name: record for name, column in columns.items() if (record := column.record())}
    if records:  # as one text, since pandas copies `attrs` at every step
        frame.attrs[_ATTRIBUTE] = json.dumps(records)
    return frame


def cell_formats_of(frame: pd.DataFrame) -> dict[str, Column]:
    """Give what `with_cell_formats` noted."""
    records = json.loads(frame.attrs.get(_ATTRIBUTE, "{}"))
    return {name: Column.of_record(record) for name, record in records.items()}
