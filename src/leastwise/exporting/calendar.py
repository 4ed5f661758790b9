"""The parts of a date in SQL, from its days since 1970. They mirror `date_parts`."""

import numpy as np
from sqlglot import exp

from leastwise.data.formulas.date_parts import YEAR
from leastwise.exporting.query import (
    Query,
    Sql,
    apply,
    call,
    case,
    cast,
    interpolated,
    minus,
    over,
    remainder,
    times,
    total,
)  # fmt: skip

_NUDGE = 5e-9  # days: under a millisecond, and over the rounding of a time


def _whole(days: Sql) -> Sql:
    return call("FLOOR", total([days, _NUDGE]))


def _field(query: Query, name: str, days: Sql) -> Sql:
    """Give the "month" or the "day" of the month, from 1."""
    if query.dialect == "sqlite":
        code = "%m" if name == "month" else "%d"
        return cast(call("STRFTIME", code, times(_whole(days), 86_400.0), "unixepoch"), "DOUBLE")
    date = apply(exp.Add, cast("1970-01-01", "DATE"), cast(_whole(days), "INT"))
    return cast(call("DATE_PART", name, date), "DOUBLE")


def trend(days: Sql) -> Sql:
    return total([1970.0, over(days, YEAR)])


def position(query: Query, part: str, days: Sql) -> Sql:
    """Give the place of a weekday, an hour or a month among its levels."""
    if part == "weekday":
        return remainder(total([_whole(days), 3.0]), 7.0)
    if part == "hour":
        return remainder(call("FLOOR", times(total([days, _NUDGE]), 24.0)), 24.0)
    return minus(_field(query, "month", days), 1.0)


def season(query: Query, days: Sql) -> list[Sql]:
    """Give the share that each month after January has in a date."""
    months = query.number("months", remainder(minus(over(days, YEAR / 12), 0.5), 12.0))
    return [
        interpolated(months, k + np.arange(-1.0, 2.0), np.array([0.0, 1.0, 0.0]))
        for k in range(1, 12)
    ]


def label(query: Query, part: str, days: Sql) -> Sql:
    if part == "day":
        return _whole(days)
    month, within = (query.number(name, _field(query, name, days)) for name in ("month", "day"))
    if part == "weekday_of_month":
        is_last = apply(exp.NEQ, _field(query, "month", total([days, 7.0])), month)
        week = case([(is_last, 5.0)], call("FLOOR", over(total([within, 6.0]), 7.0)))
        within = total([times(10.0, week), position(query, "weekday", days)])
    return total([times(100.0, month), within])
