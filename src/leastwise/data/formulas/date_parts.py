"""A date as predictors: its trend, weekday, season and hour."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.types import Array, Vector
from leastwise.data.columns import dates
from leastwise.data.formulas.variables import Variable

YEAR = 365.2425  # days
LEVELS = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": dates.MONTHS,
    "hour": tuple(f"{hour:02}:00" for hour in range(24)),
}
CALENDAR = "day", "day_of_year", "weekday_of_month"
"""The ways in which an additive model may give single days effects of their own."""
_ROWS_PER_COLUMN = 3
_NEARLY_A_YEAR = 335  # days: the dates of twelve months span this much


@dataclass
class DatePart(Variable):
    """One part of a column of dates.

    The "trend" is the date in years. The "weekday", "month" and "hour" are factors. The "season"
    is a closed curve over the year, which is straight from the middle of each month to the next.
    It has a column for each month but January, whose coefficient is its height above January.
    """

    column: str = ""
    part: str = "trend"
    last_day: float | None = None
    """If there is one, the trend goes no further."""

    @classmethod
    def of(cls, column: str, part: str) -> "DatePart":
        return cls(f"{part}({column})", column=column, part=part)

    @property
    def sources(self) -> list[str]:
        return [self.column]

    @property
    def is_cycle(self) -> bool:
        return self.part != "trend"

    def unlearnt(self) -> "DatePart":
        return replace(self, levels=None, last_day=None)

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any] | Array":
        days = dates.to_days(frame[self.column])
        if self.part == "trend":
            days = days if self.last_day is None else np.minimum(days, self.last_day)
            return pd.Series(1970 + days / YEAR, frame.index)
        if self.part == "season":
            months = month_positions(1970 + days / YEAR)[:, None]
            distances = np.abs((months - np.arange(1, 12) + 6) % 12 - 6)
            return np.asarray(np.maximum(1 - distances, 0.0))
        levels = pd.Index(LEVELS[self.part])
        return pd.Series(pd.Categorical.from_codes(_codes(self.part, days), levels), frame.index)

    def labels(self, full: bool) -> list[str]:
        if self.part == "season":
            return [f"{self.name}[{month}]" for month in dates.MONTHS[1:]]
        return super().labels(full)


def _codes(part: str, days: Vector) -> Any:
    """Give each date's position among the levels of a part, and -1 for a gap."""
    known = np.nan_to_num(days)
    if part == "weekday":
        codes = (np.floor(known) + 3) % 7
    elif part == "hour":
        codes = np.round(known * 86_400_000) // 3_600_000 % 24
    else:
        codes = dates.from_days(known).astype("datetime64[M]").astype(np.intp) % 12
    return np.where(np.isnan(days), -1, codes).astype(np.intp)


def month_positions(trend: Vector) -> Vector:
    """Give the months from the middle of January, which a season repeats every 12."""
    return 12 * (trend - 1970) - 0.5


def calendar_labels(part: str, trend: Vector) -> Vector:
    """Give a whole number for a part of each date. With no part, the values are their own labels.

    The "day" counts from 1970. The "day_of_year" of 4 July is 704. The "weekday_of_month" of the
    first Monday in September is 910, and of the last Friday in May it is 554.
    """
    if not part:
        return trend
    days = np.floor(np.round((trend - 1970) * YEAR, 7))
    if part == "day":
        return days
    known = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    months = known.astype("datetime64[M]")
    day = (known - months).astype(np.int64)
    week = np.where((known + 7).astype("datetime64[M]") > months, 5, day // 7 + 1)
    within = day + 1 if part == "day_of_year" else 10 * week + (days + 3) % 7
    return np.asarray(100 * (months.astype(np.int64) % 12 + 1) + within + 0 * days)


def label_names(part: str, labels: Vector) -> list[str]:
    """Put what `calendar_labels` gives into words."""
    numbers = labels.astype(np.int64)
    if part in ("", "day"):
        return list(map(str, numbers.astype("datetime64[D]") if part else numbers.tolist()))
    weeks = "first", "second", "third", "fourth", "last"
    names = []
    for month, within in zip(numbers // 100 - 1, numbers % 100, strict=True):
        day = str(within)
        if part == "weekday_of_month":
            day = f"{weeks[within // 10 - 1]} {LEVELS['weekday'][within % 10]} of"
        names.append(f"{day} {dates.MONTHS[month]}")
    return names


def date_with(part: str, level: str) -> Any:
    """Give a date at which a part has a level. For the season, that is the middle of a month."""
    k = (dates.MONTHS if part == "season" else LEVELS[part]).index(level)
    days = {"weekday": 4 + k, "hour": k / 24}.get(part, (k + 0.5) * YEAR / 12)
    return dates.from_days(days)[()]


def spanned_parts(days: Vector, more_rows_follow: bool = False) -> list[str]:
    """Give the parts that some dates can show. If more rows follow, they may span any time."""
    distinct = np.unique(days)
    if len(distinct) < 2 and not more_rows_follow:
        return ["trend"]
    span = np.inf if more_rows_follow else float(np.ptp(distinct))
    whole_days = np.unique(np.floor(distinct))
    # The first days of months fall on every weekday, but stand for whole months.
    months = dates.from_days(whole_days).astype("datetime64[M]")
    monthly = len(np.unique(months)) == len(whole_days) > 1
    counts = {part: len(np.unique(_codes(part, distinct))) for part in LEVELS}

    def can_show(part: str) -> bool:
        """A part needs rows for its columns, and dates that tell it from the trend."""
        count = counts[part]
        if more_rows_follow and part != "hour":
            return count > 1 or not monthly
        return count > 1 and len(distinct) > count + 1 and len(days) >= _ROWS_PER_COLUMN * count

    parts = ["trend"]
    if span >= 13 and not monthly and can_show("weekday"):
        parts.append("weekday")
    if span >= _NEARLY_A_YEAR and can_show("month"):
        all_year = counts["month"] == 12 and len(whole_days) >= 48
        parts.append("season" if (all_year or more_rows_follow) and not monthly else "month")
    if span >= 1.5 and can_show("hour"):
        parts.append("hour")
    return parts
