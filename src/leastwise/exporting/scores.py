"""A model's linear predictor in SQL: its terms, its offset and the effects of its groups."""

from functools import cache, reduce

import numpy as np
import scipy.sparse as sp
from sqlglot import exp

from leastwise.core.types import Vector
from leastwise.data.columns import frames
from leastwise.data.encoding.basis import Labels, Main, Pair, Part, Pieces
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.products import Product
from leastwise.exporting import calendar
from leastwise.exporting.query import (
    Sql,
    apply,
    call,
    case,
    clipped,
    interpolated,
    minus,
    refusal,
    times,
    total,
)  # fmt: skip
from leastwise.exporting.variables import Factor, Side, Variables, contracted
from leastwise.results.group_effects import GroupEffects
from leastwise.results.result import FitResult

_MOST_GROUPS = 20_000
_SAME_FINGERPRINT = 5.01e-10


class Scores:
    def __init__(self, variables: Variables, result: FitResult) -> None:
        self._variables = variables
        self._query = variables.query
        self._result = result
        encoder = result.encoder
        sizes = np.array([encoder.size(each) for each in encoder.products], np.intp)
        self._owners = np.arange(len(sizes)).repeat(sizes)
        self._starts = sizes.cumsum() - sizes
        self._piece = cache(self._named_piece)
        self.places = cache(self._places)

    def linear(self, coef: Vector, encoder: Encoder | None = None) -> list[Sql]:
        """Give what each product of a design adds, under some coefficients."""
        encoder = encoder or self._result.encoder
        ends = np.cumsum([encoder.size(each) for each in encoder.products], dtype=np.intp)
        runs = zip(encoder.products, np.split(coef, ends), strict=False)
        return [self._product(encoder, product, each) for product, each in runs if each.any()]

    def _product(self, encoder: Encoder, product: Product, coef: Vector) -> Sql:
        chosen = [(encoder.variables[v], is_full) for v, is_full in product]
        sizes = [variable.size(is_full) for variable, is_full in chosen]
        return contracted(
            [self._variables.side(*each) for each in chosen], coef.reshape(sizes[::-1]).T
        )

    def score(self, k: int) -> Sql:
        result = self._result
        coef = np.atleast_2d(result.coef)[k]
        if result.basis is None:
            terms = self.linear(coef)
        else:
            parts = zip(result.basis.parts, result.basis.places, strict=True)
            terms = [self._part(part, coef[at]) for part, at in parts if coef[at].any()]
        if result.roles.offset is not None:
            terms += self._variables.columns(result.roles.offset)
        terms += [self._of_groups(each, k) for each in result.groups]
        intercept = np.broadcast_to(result.intercept, len(np.atleast_2d(result.coef)))[k]
        return self._query.number("score", total([float(intercept), *terms]))

    def _side_of(self, column: int) -> tuple[Side, int]:
        """Give the side that has a column of the design, and the place of its first."""
        encoder = self._result.encoder
        ((v, is_full),) = encoder.products[self._owners[column]]
        return self._variables.side(encoder.variables[v], is_full), self._starts[
            self._owners[column]
        ]

    def _number(self, column: int) -> Sql:
        coef = 1.0 * (np.arange(len(self._owners)) == column)
        return self._query.number("column", self.linear(coef)[0])

    def _named_piece(self, column: int, low: float, high: float, centre: float) -> Sql:
        return self._query.number("piece", minus(clipped(self._number(column), low, high), centre))

    def _pieces(self, pieces: Pieces) -> Side:
        side, start = self._side_of(pieces.columns[0])
        if not isinstance(side, Factor):
            return [
                self._piece(*each) for each in zip(*(each.tolist() for each in pieces), strict=True)
            ]
        rows = sp.csr_array(side.rows)[:, pieces.columns - start].toarray()
        return side._replace(rows=rows.clip(pieces.lows, pieces.highs) - pieces.centres)

    def _part(self, part: Part, coef: Vector) -> Sql:
        if isinstance(part, Labels):
            return self._labels(part, coef)
        if isinstance(part, Pair):
            (first, rows), (second, columns) = part.distinct
            grid = np.zeros((len(first.columns), len(second.columns)))
            grid[rows, columns] = coef
            return contracted([self._pieces(first), self._pieces(second)], grid)
        return self._main(part, coef)

    def _main(self, part: Main, coef: Vector) -> Sql:
        pieces = part.pieces
        if np.isinf([pieces.lows, pieces.highs]).all():
            terms = self.linear(
                np.bincount(pieces.columns, coef, len(self._owners)).astype(np.float64)
            )
            return total([-float(coef @ pieces.centres), *terms])
        if part.curve is None:
            return contracted([self._pieces(pieces)], coef)
        knots, at_knots = part.curve
        return interpolated(self._number(pieces.columns[0]), knots, at_knots @ coef)

    def _labels(self, part: Labels, coef: Vector) -> Sql:
        encoder = self._result.encoder
        variable = encoder.variables[encoder.products[self._owners[part.column]][0][0]]
        key = self._number(part.column)
        if part.part:
            key = calendar.label(self._query, part.part, self._variables.days(variable))
        branches = zip(part.values[coef != 0], coef[coef != 0], strict=True)
        return case(branches, 0.0, self._query.number("label", key))

    def _places(self, effects: GroupEffects) -> Sql:
        """Give the place of each row's group, or -1 for a new one."""
        groups, cells = effects.groups, self._variables.cells
        if len(groups) > _MOST_GROUPS:
            raise refusal(
                f"The {len(groups):,} groups of {groups.name!r}, being over {_MOST_GROUPS:,},"
            )
        if groups.mixture is not None:
            shares = zip(groups.mixture.tolist(), groups.columns, strict=True)
            parts = (
                call("COALESCE", times(each, cells.quantity(name)), 1.0) for each, name in shares
            )
            key = self._query.number(groups.name, total(parts))
            distances = (call("ABS", minus(key, each)) for each in groups.values[0].tolist())
            matches = [apply(exp.LT, each, _SAME_FINGERPRINT) for each in distances]
        else:
            by_column = []
            for name, values in zip(groups.columns, groups.values, strict=True):
                labels = list(map(frames.label, values.tolist()))
                key = cells.label(name, list(dict.fromkeys(labels)))
                by_column.append([apply(exp.EQ, key, each) for each in labels])
            matches = [
                reduce(lambda a, b: apply(exp.And, a, b), each)
                for each in zip(*by_column, strict=True)
            ]
        return self._query.number(
            groups.name, case(zip(matches, range(len(groups)), strict=True), -1.0)
        )

    def _of_groups(self, effects: GroupEffects, k: int) -> Sql:
        def column(j: int) -> Sql:
            return case(enumerate(effects.effects[:, j]), effects.typical, self.places(effects))

        if (slopes := effects.slopes) is None:
            return column(k)
        units = np.eye(len(slopes.names) - slopes.has_intercept)
        values = [1.0] * slopes.has_intercept + [
            total(self.linear(each, slopes.encoder)) for each in units
        ]
        return total(times(column(j), value) for j, value in enumerate(values))
