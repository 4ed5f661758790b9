"""A model's variables in SQL, with what `predict` puts in place of a gap or a new level."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.core.types import AnyMatrix, Array
from leastwise.data.encoding.review import NO_LEVEL, columns_of
from leastwise.data.formulas.date_parts import LEVELS, DatePart
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.variables import CodeIndicator, GapIndicator, Variable
from leastwise.exporting import calendar
from leastwise.exporting.cells import Cells
from leastwise.exporting.expressions import Translator
from leastwise.exporting.query import Query, Sql, among, call, case, clipped, is_null, times, total
from leastwise.results.result import FitResult

_TRUTHS = {"True": 1.0, "False": 0.0}


class Factor(NamedTuple):
    """Columns that a level decides. `rows` has one for each of `labels`, and one for any other."""

    key: Sql
    labels: Sequence[Sql]
    rows: AnyMatrix


Side = Factor | list[Sql]
"""The columns of one variable in a product."""


def contracted(sides: Sequence[Side], coef: Array) -> Sql:
    """Sum the products of some sides' columns, each times its coefficient. Each has an axis."""
    if not sides or not coef.any():
        return float(coef.flat[0])
    first, *rest = sides
    if not isinstance(first, Factor):
        used = (k for k in range(len(coef)) if coef[k].any())
        return total(times(contracted(rest, coef[k]), first[k]) for k in used)
    *by_level, other = (first.rows @ coef.reshape(len(coef), -1)).reshape(-1, *coef.shape[1:])
    branches = (
        (label, contracted(rest, each))
        for label, each in zip(first.labels, by_level, strict=True)
        if not np.array_equal(each, other)
    )
    return case(branches, contracted(rest, np.asarray(other)), first.key)


class Variables:
    def __init__(self, query: Query, result: FitResult) -> None:
        self.query = query
        self._result = result
        self.cells = Cells(
            query, {**result.roles.columns, **columns_of(result.encoder, result.roles)}
        )
        self.read = cache(self._read)
        self._replaced: dict[str, Sql] = {}
        self._columns: dict[str, list[Sql]] = {}
        if result.roles.offset is not None:
            self._keep_in_domain(result.roles.offset)
        for variable in result.encoder.variables:
            self._keep_in_domain(variable)

    def _read(self, name: str) -> Sql:
        """Give a column's text or its numbers, with its gaps and its codes for missing filled."""
        column, encoder = self.cells.column(name), self._result.encoder
        fill = encoder.fills.get(name)
        if column.kind == "labels":
            is_known = column.had_gaps or name not in encoder.columns
            is_filled = fill is not None and (is_known or self._result.roles.missing == "impute")
            return self.cells.label(name, column.levels, str(fill) if is_filled else NO_LEVEL)
        value = self.cells.quantity(name)
        if column.codes:
            value = case([(among(value, column.codes), column.typical or 0.0)], value)
        fill = column.typical if fill is None or name in self._result.roles.offset_sources else fill
        return self.query.number(name, value if fill is None else call("COALESCE", value, fill))

    def _value(self, name: str) -> Sql:
        return self._replaced[name] if name in self._replaced else self.read(name)

    def _translated(self, expression: Expression) -> list[Sql]:
        is_offset = expression is self._result.roles.offset
        return Translator(self.query, expression, self._value, is_offset).columns()

    def _keep_in_domain(self, variable: Variable) -> None:
        """Give the typical value to the inputs of a transform, in the rows where it has none."""
        if not isinstance(variable, Expression) or variable.levels is not None or variable.learns:
            return
        if not any(mark in variable.name for mark in ("log", "sqrt", "/", "%", "**")):
            return
        is_undefined = is_null(self.query.let(variable.name, self._translated(variable)[0]))
        for name in variable.sources:
            if (column := self.cells.column(name)).kind != "labels":
                value = case([(is_undefined, column.typical)], self._value(name))
                self._replaced[name] = self.query.number(name, value)

    def columns(self, variable: Variable) -> list[Sql]:
        """Give a variable's columns or, for a factor, the one that tells its levels."""
        if variable.name not in self._columns:
            name = self.query.number if variable.levels is None else self.query.let
            found = self._computed(variable)
            self._columns[variable.name] = [name(variable.name, each) for each in found]
        return self._columns[variable.name]

    def _computed(self, variable: Variable) -> list[Sql]:
        if isinstance(variable, Expression):
            return self._translated(variable)
        (name,) = variable.sources
        if isinstance(variable, GapIndicator):
            return [case([(is_null(self.cells.quantity(name)), 1.0)], 0.0)]
        if isinstance(variable, CodeIndicator):
            return [case([(among(self.cells.quantity(name), [variable.code]), 1.0)], 0.0)]
        value = self._value(name)
        if not isinstance(variable, DatePart):
            return [value]
        if variable.part == "trend":
            last = np.inf if variable.last_day is None else variable.last_day
            return [calendar.trend(clipped(value, -np.inf, last))]
        if variable.part == "season":
            return calendar.season(self.query, value)
        return [calendar.position(self.query, variable.part, value)]

    def days(self, variable: Variable) -> Sql:
        return self._value(variable.sources[0])

    def side(self, variable: Variable, is_full: bool) -> Side:
        if variable.levels is None:
            return self.columns(variable)
        (key,) = self.columns(variable)
        contrasts = variable.contrasts(is_full)
        other = self._result.mixture(self._result.usual_unknown, variable) @ contrasts
        return Factor(
            key, self._labels(variable), sp.vstack([contrasts, other[None]], format="csr")
        )

    def _labels(self, variable: Variable) -> list[Sql]:
        levels = variable.levels or []
        if isinstance(variable, DatePart):
            return [float(LEVELS[variable.part].index(each)) for each in levels]
        is_column = not isinstance(variable, Expression) or variable.is_recoding
        is_text = self.cells.column(variable.sources[0]).kind == "labels" and is_column
        if not variable.is_logical and (is_text or "cut(" in variable.name):
            return list(levels)
        return [_TRUTHS[each] if each in _TRUTHS else _as_number(each) for each in levels]


def _as_number(level: str) -> float:
    """A level of C() is a number, or else a date."""
    try:
        return float(level)
    except ValueError:
        return float(
            (np.datetime64(level.replace(" ", "T")) - np.datetime64(0, "D"))
            / np.timedelta64(1, "D")
        )
