"""Dates, times and durations, from the ways in which people write them."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.core.errors import InputError
from leastwise.core.options import either
from leastwise.core.types import Array, Vector

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
DAY = np.timedelta64(86_400_000_000, "us")
_EPOCH = np.datetime64("1970-01-01", "us")
_SERIAL_EPOCH = 25_569  # what a spreadsheet calls 1970-01-01
_SERIAL_RANGE = 10_000, 60_000  # from 1927 to 2064
_CENTURY_TURNS = 50  # a year of two digits is in the 2000s below this, and else in the 1900s
_CONTRARY = 0.2  # the share of the dates that must be impossible in an order, to overrule it

_NAME = (
    r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR, _FULL_YEAR = r"(?P<year>\d{4}|\d\d)", r"(?P<year>(?:1[6-9]|2[01])\d\d)"
_TIME = (
    r"(?:(?:t|:|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)? ?(?:z|utc|[a-z]{2,3}t)? ?(?:[+-]\d\d(?::?\d\d)?)?)?"
)
_FORMS = (
    rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_TIME}",
    rf"{_WEEKDAY}(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/]{_YEAR}{_TIME}",
    rf"(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?(?P<year>\d{{4}}){_TIME}",
    rf"(?P<first>\d\d)\.(?P<next>\d\d)\.(?P<year>\d\d){_TIME}",  # 1.2.10 is a version
    rf"{_WEEKDAY}{_DAY}[ /-]?{_NAME}[ ,/-]*{_YEAR}{_TIME}",
    rf"{_WEEKDAY}{_NAME}[ /-]{_DAY}[ ,/-]+{_YEAR}{_TIME}",
    rf"{_FULL_YEAR}[ /-]?{_NAME}(?:[ /-](?P<day>\d\d?))?",
    rf"{_NAME}(?:[ ,/]+|-)?{_FULL_YEAR}",
    rf"{_NAME}-(?P<year>\d\d)",
    rf"{_FULL_YEAR}(?:[-/]|[ -]?m)(?P<month>\d\d?)",
    rf"(?P<month>\d\d?)[-/]{_FULL_YEAR}",
    rf"{_FULL_YEAR}[ /-]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[ /-]?{_FULL_YEAR}",
    rf"{_FULL_YEAR}[ -]?w(?P<week>[0-5]?\d)",
)
DATE = "|".join(re.sub(r"\?P<\w+>", "?:", form) for form in _FORMS)
_DURATION = (
    r"^(?P<sign>-)?(?:(?P<days>\d+) days?,? )?(?P<hour>\d+):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[ap])m)?$"
)
_DATE_NAME = re.compile(r"(^| )(\w*(?<!up)(?<!candi)(?<!man)dates?|datetime|day|dt|dob|datum)( |$)")
_TIME_NAME = re.compile(
    r"(^| )(year|yr|quarter|qtr|month|mnth|week|wk|day|date|hour|minute|second|time|timestamp"
    r"|period|wave|t)s?( |$)"
)
_NO_DATE = ("", "-", "--", "none", "missing", "nat", "0000-00-00", "0000-00-00 00:00:00")


class AmbiguousOrderError(InputError):
    """No date of a column shows whether the day or the month comes first."""


def words_of(name: str) -> str:
    """Give a column's name as words in lower case: OrderDate and order_date are alike."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


def is_named_like_a_date(name: str) -> bool:
    return bool(_DATE_NAME.search(words_of(name)))


def is_named_like_a_time(name: str) -> bool:
    return bool(_TIME_NAME.search(words_of(name))) or is_named_like_a_date(name)


def to_days(dates: "pd.Series[Any]") -> Vector:
    """Give the days since 1970, with NaN for a gap."""
    return np.asarray((dates.to_numpy("datetime64[us]") - _EPOCH) / DAY)


def from_days(days: Any) -> Array:
    """Give dates, to the millisecond: a float of days holds no more."""
    return np.asarray(_EPOCH + np.round(np.asarray(days) * 86_400_000).astype("timedelta64[ms]"))


def timestamp(days: float) -> pd.Timestamp:
    return pd.Timestamp(np.datetime64(from_days(days).item()))


def _distinct(column: "pd.Series[Any]") -> tuple[Array, Any]:
    """Give each row's position among the different texts, which is -1 for a gap, and those."""
    codes, values = pd.factorize(column)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(pa.array(list(map(str, values)), pa.string())))
    blank = pc.is_in(text, pa.array(_NO_DATE)).to_numpy(zero_copy_only=False)
    return np.where(np.append(blank, True)[codes], -1, codes), text


def _share_matching(column: "pd.Series[Any]", pattern: str) -> float:
    """Give the share of a column's cells that match, from a few hundred of them."""
    filled = column.dropna()
    codes, text = _distinct(filled.iloc[:: 1 + len(filled) // 300])
    if not pc.any(pc.match_substring_regex(text, r"\d")).as_py():  # the pattern is slow to compile
        return 0.0
    matches = pc.match_substring_regex(text, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)
    return float(matches[codes[codes >= 0]].mean()) if (codes >= 0).any() else 0.0


def holds_dates(column: "pd.Series[Any]") -> bool:
    """Say whether a column holds dates or periods, typed or mostly as text."""
    kind = pd.api.types.infer_dtype(column)
    if kind != "string":
        return kind.startswith(("date", "period"))
    # 2019-20 is a school year or a season, and then so is 2009-10.
    return _share_matching(column, DATE) > 0.5 and not _share_matching(
        column, r"\d{4}[-/](00|1[3-9]|[2-9]\d)"
    )


def holds_durations(column: "pd.Series[Any]") -> bool:
    """Say whether a column holds durations or times of day, typed or mostly as text."""
    kind = pd.api.types.infer_dtype(column)
    return _share_matching(column, _DURATION) > 0.9 if kind == "string" else kind[:4] == "time"


def holds_numbered_days(name: str, column: "pd.Series[Any]") -> bool:
    """Say whether numbers, named like a date, are a spreadsheet's days or are like 20240131."""
    if column.dtype.kind not in "fiu" or not is_named_like_a_date(name):
        return False
    numbers = column.dropna().to_numpy(np.float64)
    serial = (numbers >= _SERIAL_RANGE[0]) & (numbers <= _SERIAL_RANGE[1])
    return bool(len(numbers) and (serial.all() or not np.isnat(_from_digits(numbers)).any()))


def _from_digits(numbers: Vector) -> Array:
    year = np.where((numbers >= 16e6) & (numbers < 22e6), numbers // 10_000, np.nan)
    return _calendar_dates(year, numbers // 100 % 100, numbers % 100)


def _from_numbers(numbers: Vector) -> Array:
    serial = (numbers >= _SERIAL_RANGE[0]) & (numbers <= _SERIAL_RANGE[1])
    days = from_days(np.where(serial, numbers - _SERIAL_EPOCH, np.nan))
    return np.where(serial, days, _from_digits(np.where(np.isfinite(numbers), numbers, np.nan)))


def _calendar_dates(year: Vector, month: Vector, day: Vector) -> Array:
    """Give each date, or NaT where the calendar has no such day."""
    months = np.where((month >= 1) & (month <= 12), 12 * (year - 1970) + month - 1, np.nan)
    start = np.datetime64("1970-01") + months.astype("timedelta64[M]")
    dates = start.astype("datetime64[us]") + (day - 1).astype("timedelta64[D]")
    return np.where(dates.astype("datetime64[M]") == start, dates, np.datetime64("NaT", "us"))


def _fields(text: Any, patterns: tuple[str, ...]) -> dict[str, Vector]:
    """Give the number in each named group of the first pattern that a text fits, or NaN."""
    fields: dict[str, Vector] = {}
    left = np.arange(len(text))
    for pattern in patterns:
        found = pc.extract_regex(text.take(left), f"^(?:{pattern})$")
        fits = found.is_valid().to_numpy(zero_copy_only=False)
        found = found.filter(fits)
        for group in found.type if fits.any() else ():
            values = fields.setdefault(group.name, np.full(len(text), np.nan))
            values[left[fits]] = _group_numbers(group.name, found.field(group.name))
        left = left[~fits]
    return fields


def _group_numbers(group: str, text: Any) -> Vector:
    words = {"name": [month.lower() for month in MONTHS], "half": ["a", "p"], "sign": ["-"]}
    if group in words:
        return np.asarray(1 + pc.index_in(text, pa.array(words[group])).to_numpy(False))
    written = pc.if_else(pc.equal(text, ""), None, text)
    numbers: Vector = pc.cast(written, pa.float64()).to_numpy(zero_copy_only=False)
    if group != "year":
        return numbers
    short = pc.utf8_length(text).to_numpy() == 2
    return np.asarray(numbers + short * np.where(numbers < _CENTURY_TURNS, 2000, 1900))


def _seconds(fields: dict[str, Vector]) -> Any:
    hour, minute, second, half = (
        np.nan_to_num(fields.get(part, 0.0)) for part in ("hour", "minute", "second", "half")
    )
    return 3600 * np.where(half > 0, hour % 12 + 12 * (half - 1), hour) + 60 * minute + second


def _day_comes_first(first: Vector, second: Vector, expected: bool | None) -> bool | None:
    """Choose the order of day and month. It is None if nothing shows it."""
    shown = {True: np.sum(first > 12), False: np.sum(second > 12)}
    order = bool(shown[True] >= shown[False]) if any(shown.values()) else None
    if expected is None or order is None:
        return expected if order is None else order
    return order if shown[order] > _CONTRARY * np.sum(~np.isnan(first)) else expected


def _from_text(name: str, text: Any, day_first: bool | None) -> tuple[Array, bool | None]:
    fields = _fields(text, (*_FORMS, r"(?P<number>\d+(?:\.\d+)?)"))
    none = np.full(len(text), np.nan)
    first = fields.get("first", none)
    second = fields.get("next", none)
    day_first = _day_comes_first(first, second, day_first)
    if day_first is None and (doubtful := np.abs(first - second) > 0).any():
        how = either(
            "Read the table with lw.read_table(day_first=True), or day_first=False,",
            "Pass --day-first or --month-first",
        )
        raise AmbiguousOrderError(
            f"Column {name!r} has dates such as {text[int(doubtful.argmax())].as_py()!r}, and none "
            f"shows whether the day or the month comes first. {how} to say which."
        )
    day, month = (first, second) if day_first else (second, first)
    months = [month, *(fields.get(k, none) for k in ("month", "name"))]
    month = np.fmax.reduce([*months, 3 * fields.get("quarter", none) - 2])
    day = np.fmax(day, fields.get("day", none))
    dates = _calendar_dates(
        fields.get("year", none), np.nan_to_num(month, nan=1.0), np.nan_to_num(day, nan=1.0)
    )
    days = to_days(pd.Series(dates))
    if "week" in fields:  # the first week of a year is the one that has its fourth day
        monday = days + 3 - (days + 6) % 7 + 7 * (fields["week"] - 1)
        days = np.where(np.isnan(monday), days, monday)
    dates = from_days(days + _seconds(fields) / 86_400)
    return np.where(np.isnat(dates), _from_numbers(fields.get("number", none)), dates), day_first


def read_dates(
    name: str, column: "pd.Series[Any]", day_first: bool | None = None, zone: str | None = None
) -> tuple["pd.Series[Any]", "pd.Series[bool]", bool | None]:
    """Give a column as dates, the rows that hold something else, and the order that was used.

    A time is kept as the clock showed it. Only one whose type has a zone is moved to `zone`.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = (column.dt.tz_convert(zone) if zone else column).dt.tz_localize(None)
    present = column.notna().to_numpy()
    if column.dtype.kind == "M":
        dates = column.to_numpy("datetime64[us]")
    elif column.dtype.kind in "fiu":
        dates = _from_numbers(column.to_numpy(np.float64, na_value=np.nan))
    else:
        codes, text = _distinct(column)
        dates, day_first = _from_text(name, text, day_first)
        dates = np.append(dates, np.datetime64("NaT"))[codes]
        present = codes >= 0
    strays = pd.Series(present & np.isnat(dates), column.index)
    return pd.Series(dates, column.index, name=column.name), strays, day_first


def read_durations(column: "pd.Series[Any]") -> tuple["pd.Series[float]", "pd.Series[bool]"]:
    """Give durations or times of day in seconds, and the rows that hold something else."""
    if pd.api.types.infer_dtype(column).startswith("timedelta"):
        seconds = pd.to_timedelta(column) / datetime.timedelta(seconds=1)
        return seconds, pd.Series(False, column.index)
    codes, text = _distinct(column)
    fields = _fields(text, (_DURATION,))
    hour, days, sign = (fields.get(k, np.full(len(text), np.nan)) for k in ("hour", "days", "sign"))
    values = np.where(np.isnan(hour), np.nan, _seconds(fields) + 86_400 * np.nan_to_num(days))
    values = np.append(np.where(sign > 0, -values, values), np.nan)[codes]
    strays = pd.Series((codes >= 0) & np.isnan(values), column.index)
    return pd.Series(values, column.index, name=column.name), strays
