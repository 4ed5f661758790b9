"""Read a table's columns in SQL as `predict` reads them, whatever their types in the database."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import pandas as pd
from sqlglot import exp

from leastwise.data.columns import frames
from leastwise.data.columns.column import Column
from leastwise.data.columns.spellings import known_spellings
from leastwise.data.encoding.review import NO_LEVEL
from leastwise.exporting.query import (
    Query,
    Sql,
    among,
    apply,
    call,
    case,
    cast,
    is_null,
    minus,
    over,
    refusal,
    sql,
    times,
    total,
)  # fmt: skip

_DAY = 86_400.0
_GAPS = "", "NA", "N/A", "NaN", "NULL"  # as a file writes them


class Cells:
    """Each method gives a column's values, with NULL for a gap."""

    def __init__(self, query: Query, columns: Mapping[str, Column]) -> None:
        self._query = query
        self._columns = columns
        self.text = cache(self._text)
        self.quantity = cache(self._quantity)

    def column(self, name: str) -> Column:
        return self._columns.get(name, Column())

    def _text(self, name: str) -> Sql:
        column = self.column(name)
        text = cast(self._query.cell(name), "TEXT")
        text = call("TRIM", text) if all(k == k.strip() for k in column.levels) else text
        gaps = [each for each in (*_GAPS, *column.na) if each not in column.levels]
        gaps += [f"{each}.0" for each in column.na if each.lstrip("-").isdigit()]
        return self._query.let(name, case([(among(text, gaps), None)], text) if gaps else text)

    def _quantity(self, name: str) -> Sql:
        """Give a number, or a date as days since 1970."""
        column = self.column(name)
        if column.kind == "duration":
            raise refusal(f"The durations of {name!r}", "Give them as numbers, and fit again.")
        value = self._days(name) if column.kind == "date" else self._number(name)
        return self._query.number(name, value)

    def _or_stop(self, value: Sql, name: str, what: str) -> Sql:
        """SQLite reads what it can of any text. A faulty JSON path stops it, with a message."""
        message = apply(exp.DPipe, f"{name} must hold {what}, not ", self.text(name))
        return call("COALESCE", value, call("JSON_EXTRACT", "{}", message))

    def _number(self, name: str) -> Sql:
        """Text with no digit is a gap. Any other that is not a number stops the query."""
        column, text = self.column(name), self.text(name)
        bare = call("REPLACE", text, column.unit, "") if column.unit else text
        if column.decimal == ",":
            pointed = call("REPLACE", call("REPLACE", bare, ".", ""), ",", ".")
            bare = case([(apply(exp.Like, text, "%,%"), pointed)], bare)
        else:
            bare = call("REPLACE", bare, ",", "")
        value = cast(bare, "DOUBLE")
        has_digit = exp.RegexpLike(this=text, expression=sql("[0-9]"))
        if self._query.dialect == "sqlite":
            value = self._or_stop(case([(apply(exp.EQ, value, bare), value)]), name, "numbers")
            has_digit = apply(exp.Glob, text, "*[0-9]*")
        if column.unit == "%":
            is_bare = apply(exp.EQ, call("REPLACE", text, "%", ""), text)
            value = times(value, case([(is_bare, 1.0)], 0.01))
        branches = [(has_digit, value)]
        if column.low is None or column.two_values == (0.0, 1.0):
            words = ("true", 1.0), ("false", 0.0)
            branches += [(apply(exp.EQ, call("LOWER", text), word), each) for word, each in words]
        return case(branches)

    def _days(self, name: str) -> Sql:
        """A time is read as the clock showed it, in the zone of training if it had one."""
        zone, text = self.column(name).zone, self.text(name)
        if self._query.dialect == "sqlite":
            if zone not in (None, "UTC"):
                raise refusal(f"For SQLite, the time zone of {name!r}", "Use another dialect.")
            clock = text if zone else _without_offset(text)
            whole, exact, seconds = (
                cast(call("STRFTIME", each, clock), "DOUBLE") for each in ("%s", "%f", "%S")
            )
            found = case(
                [(apply(exp.Glob, text, "????-??-??*"), total([whole, minus(exact, seconds)]))]
            )
            read = self._or_stop(found, name, "dates as YYYY-MM-DD")
            return case([(is_null(text), None)], over(read, _DAY))
        moment = cast(
            text if zone else _without_offset(text), "TIMESTAMPTZ" if zone else "TIMESTAMP"
        )
        moment = exp.Paren(this=exp.AtTimeZone(this=moment, zone=sql(zone))) if zone else moment
        return over(cast(call("DATE_PART", "epoch", moment), "DOUBLE"), _DAY)

    def label(self, name: str, levels: Sequence[str], gap: str = NO_LEVEL) -> Sql:
        """Give text, with the usual spelling of any of `levels`."""
        column, text = self.column(name), self.text(name)
        are_truths = {each.lower() for each in levels if each[:1] != "("} <= {"true", "false"}
        folds = are_truths or len(known_spellings(levels, levels, column.case)) == len(levels)
        folds = folds and name in self._columns and any(k.lower() != k.upper() for k in levels)
        spellings = {level: _spellings(level, column) for level in levels}
        counts = Counter(each for found in spellings.values() for each in found)

        def folded(word: str) -> Sql:
            return word if not folds else word.lower() if word.isascii() else call("LOWER", word)

        branches = [(is_null(text), gap)]
        for level, found in spellings.items():
            others = [each for each in found if counts[each] == 1 and each not in spellings]
            if folds or others:
                key = call("LOWER", text) if folds else text
                branches.append((among(key, map(folded, [level, *others])), level))
        return self._query.let(name, case(branches, text))


def _without_offset(text: Sql) -> Sql:
    """Cut "+01:00" from the end of a time."""
    end = apply(exp.Sub, call("LENGTH", text), exp.Literal.number(6))
    has_one = apply(exp.Or, *(apply(exp.Like, text, f"%:__%{sign}__:__") for sign in "+-"))
    return case([(has_one, call("SUBSTR", text, exp.Literal.number(1), end))], text)


def _spellings(level: str, column: Column) -> list[str]:
    """Give the other texts that a database may make of a level."""
    found = [code for code, label in column.value_labels.items() if label == level]
    found += {"true": ["true", "1"], "false": ["false", "0"]}.get(level.lower(), [])
    with suppress(ValueError):
        if pd.notna(number := pd.to_numeric(level or "x")):
            found.append(frames.label(number))
    found += [f"{each}.0" for each in found if each.lstrip("-").isdigit()]
    if len(level) == 10 and level[4::3] == "--":
        found.append(f"{level} 00:00:00")
    return list(dict.fromkeys(found))
