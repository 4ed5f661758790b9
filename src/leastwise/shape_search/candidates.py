"""The columns that an additive model may use, in blocks: the lines, a curve, or a pair.

A block has a few pieces, which a model stores, and a larger dictionary of their combinations,
which the lasso chooses from. A curve's dictionary has a bend to each side of every knot, and a step
between knots. A factor's has every level, so that the choice of reference does not matter.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.core.limits import check_matrix_size
from leastwise.core.matrix import standardized
from leastwise.core.rows import Rows
from leastwise.core.types import AnyMatrix, Indices, Matrix, Vector, reciprocal
from leastwise.data.columns import rounding
from leastwise.data.encoding import recoding
from leastwise.data.encoding.basis import Pieces
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.variables import Variable

_LEAST_ROWS = 8  # on each side of a knot
_SHARED_BY = 5  # rows, for a knot to stay at their value
_MANY_ROWS = 500  # from here on, a curve has knots in its tails and a pair has one more
_MOST_LEVELS = 12  # of a factor in a pair
_MOST_TREND_KNOTS = 80
_CURVE_PENALTY, _PAIR_PENALTY = 1.2, 1.6  # a line's is 1, so that it enters first


class Side(NamedTuple):
    """One term's part in a block: its centred pieces, their values, and their combinations."""

    pieces: Pieces
    values: Matrix
    dictionary: Matrix


@dataclass(frozen=True, eq=False)
class Block:
    """The curve of one term, or the interaction of two. `dictionary` is scaled for one penalty."""

    terms: tuple[int, ...]
    sides: tuple[Side, ...]
    dictionary: Matrix

    @property
    def values(self) -> Matrix:
        return products(*(side.values for side in self.sides))


def products(first: Matrix, second: Matrix | None = None) -> Matrix:
    """Multiply each column of one matrix by each of another. The second's run fastest."""
    if second is None:
        return first
    return (first.T[:, None] * second.T[None]).reshape(-1, len(first)).T


class Candidates:
    """The training rows, and what can be made of each of their terms."""

    def __init__(self, rows: Rows, encoder: Encoder, sizes: Indices, fractional: bool) -> None:
        self.rows = rows
        self.X = rows.matrix()
        self.sizes = sizes
        self.starts = sizes.cumsum() - sizes
        self.share = rows.weights / rows.total_weight
        self.counts = self.share * len(rows) if fractional else rows.weights
        """The number of observations that each row stands for."""
        self.variances = self.counts**2 if fractional else self.counts
        """Of a row's count times its error, for an error of variance 1."""
        self.n = float(self.counts.sum())
        self._matrix = standardized(rows, True)
        self.stats = self._matrix.stats
        self.factors: dict[int, Variable] = {}
        self._trends: set[int] = set()
        self.is_number = np.ones(len(sizes), np.bool_)
        for t, (*margins, whole) in enumerate(encoder.by_term()):
            variable = encoder.variables[whole[0][0]]
            lone = len(whole) == 1 and not margins
            self.is_number[t] = lone and variable.levels is None and variable.width == 1
            if self.is_number[t] and isinstance(variable, DatePart):
                self._trends.add(t)
            if lone and variable.is_factor:
                self.factors[t] = variable
        crossed = (encoder.variables[v] for each in encoder.products if each[1:] for v, _ in each)
        self.crossed = {variable.name for variable in crossed if variable.is_factor}
        """The factors in the interactions that a formula has."""
        self._encoder = encoder
        self._levels: dict[int, tuple[AnyMatrix, Vector]] = {}
        self._curves: dict[int, Side | None] = {}
        self._sides: dict[int, Side | None] = {}

    @cached_property
    def lines(self) -> AnyMatrix:
        """The dictionary of the design's own columns. Each combination has a variance of 1."""
        lines = self._every_cell() if self.crossed else self._every_level()
        # Of two that agree on these rows, the lasso could use either. Random projections find
        # such twins, and only the first stays, so that rounding does not choose.
        probes = np.random.default_rng(0).normal(size=(2, len(self.share))) * self.share
        keys = np.abs(self._matrix.rmatvec(self._matrix.columns, probes) * self.stats.scale @ lines)
        order = keys[0].argsort()
        apart = (np.abs(np.diff(keys[:, order])) > 1e-11).any(axis=0)
        return lines[:, np.sort(np.minimum.reduceat(order, np.flatnonzero(np.append(True, apart))))]

    def _every_level(self) -> AnyMatrix:
        inverse = self.stats.inverse_scale()
        single = np.ones(len(inverse), np.bool_)
        parts = []
        for t in (t for t in self.factors if self.sizes[t] > 1):
            (marks, shares) = self.levels(t)
            single[self.columns(t)] = False
            scales = np.sqrt(np.maximum(shares * (1 - shares), 0)) * (shares < 1 - 1e-12)
            counts = np.diff(marks.indptr)
            parts.append(
                (
                    marks.data * reciprocal(scales).repeat(counts),
                    self.starts[t] + marks.indices,
                    counts,
                )
            )
        parts.append((inverse[single], np.flatnonzero(single), np.ones(single.sum(), np.intp)))
        values, rows, counts = map(np.concatenate, zip(*parts, strict=True))
        return sp.csc_array(
            (values, rows, np.append(0, counts.cumsum())), (len(inverse), len(counts))
        )

    def _every_cell(self) -> AnyMatrix:
        """Give a combination for every cell of the factors that are crossed."""
        wide = recoding.with_every_level(self._encoder, compact=True)
        check_matrix_size(width := sum(map(wide.size, wide.products)))
        marks = recoding.Restatement(wide, self._encoder, True).models(np.eye(width), 0.0)[0]
        marks = sp.csc_array(np.round(marks.T, 12))
        cells = Rows(self.X @ marks, self.rows.all_y, self.rows.all_weights)
        scales = standardized(cells, True).stats.inverse_scale()
        marks.data *= scales.repeat(np.diff(marks.indptr))
        return marks

    def columns(self, t: int) -> Indices:
        return np.arange(self.starts[t], self.starts[t] + self.sizes[t])

    def levels(self, t: int) -> tuple[AnyMatrix, Vector]:
        """Give the combinations of a factor's columns that mark each level, and the levels' shares.

        Each is the level's indicator, less a constant.
        """
        if t not in self._levels:
            self._levels[t] = self._mark_levels(t)
        return self._levels[t]

    def _mark_levels(self, t: int) -> tuple[AnyMatrix, Vector]:
        size = self.sizes[t]
        mean = self.stats.mean[self.columns(t)]
        if self.factors[t].sums_to_zero:
            constants = np.full(size + 1, 1 / (size + 1))
            marks = sp.csc_array(np.eye(size, size + 1) - constants)
        else:  # the reference is minus all the others
            constants = np.eye(1, size + 1)[0]
            rows = np.tile(np.arange(size), 2)
            starts = np.append(0, np.arange(size, 2 * size + 1))
            marks = sp.csc_array((np.repeat([-1.0, 1.0], size), rows, starts))
        shares = mean @ marks + constants
        return marks, np.where(shares > 1e-12, shares, 0.0)

    def column(self, t: int) -> Vector:
        return Pieces.whole(self.columns(t)).values(self.X)[:, 0]

    def ends(self, t: int) -> tuple[float, float]:
        """Give a number's range. It is rounded, as the knots are, to show no row's own value."""
        x = self.column(t)
        ends = np.array([x.min(), x.max()])
        low, high = self._rounded(t, ends, lambda z: rounding.outwards(z[0], z[1], 100))
        return float(min(low, ends[0])), float(max(high, ends[1]))

    def _rounded(self, t: int, values: Vector, rule: Callable[[Vector], Any]) -> Vector:
        """Round values in standard units, so that the fit does not depend on a column's own.

        A value that several rows have shows no one row, and stays as it is.
        """
        x, j = self.column(t), self.starts[t]
        mean = self.stats.mean[j]
        scale = float(np.sqrt(self.share @ (x - self.stats.mean[j]) ** 2))
        is_shared = [self.counts @ (x == value) >= _SHARED_BY for value in values]
        rounded = mean + scale * np.array(rule((values - mean) / (scale or 1.0)))
        return np.where(is_shared, values, rounded)

    def _knots(self, t: int, shares: Vector) -> Vector:
        """Give the least value, those at some shares of the rows, and the greatest."""
        x = self.column(t)
        order = x.argsort()
        values, first = np.unique(x[order], return_index=True)
        counts = np.add.reduceat(self.counts[order], first)
        below, n = counts.cumsum(), self.n
        places = np.clip(shares * n, _LEAST_ROWS, n - 1 - _LEAST_ROWS)
        at = np.unique(below.searchsorted(places + 1e-6))
        if 2 * len(at) < len(shares) + 2:  # one value fills most rows, so spread them on the others
            others = np.where(counts.argmax() == np.arange(len(counts)), 0, counts).cumsum()
            at = np.union1d(at, others.searchsorted(shares * others[-1] + 1e-6))
        at = at[(at > 0) & (at < len(values) - 1)]
        at = at[np.minimum(below[at], n - below[at - 1]) >= _LEAST_ROWS]
        knots = values[[0, *at, -1]]
        low, high = self.ends(t)
        return np.array([low, *self._rounded(t, knots, rounding.by_spacing)[1:-1], high])

    def _side(self, pieces: Pieces, dictionary: Matrix) -> Side:
        # Taking off the lower end first keeps every digit beside a large offset.
        origins = np.where(np.isfinite(pieces.lows), pieces.lows, 0.0)
        values = np.asfortranarray(pieces._replace(centres=origins).values(self.X))
        means = self.share @ values
        values -= means
        return Side(pieces._replace(centres=origins + means), values, dictionary)

    def curve_side(self, t: int) -> Side | None:
        """Give a number's pieces, if it can bend. Right-hand bends come first."""
        if t not in self._curves:
            self._curves[t] = None
            count = int(np.clip(self.n // 25, 3, 10))
            if t in self._trends:  # what happened at one time is shared by many rows
                count = max(count, min(int(self.n // 100), _MOST_TREND_KNOTS))
            tails = [0.02, 0.96, 0.985] * (self.n > _MANY_ROWS)
            count += count <= 5
            if (
                self.is_number[t]
                and self.stats.scale[self.starts[t]]
                and self.n > 2 * _LEAST_ROWS + 2
            ):
                knots = self._knots(t, np.append(np.arange(1, count) / count, tails))
                if (k := len(knots) - 1) > 1:
                    right = np.tril(np.ones((k, k)))[:, 1:]
                    dictionary = np.hstack([right, 1 - right, np.eye(k)[:, 1:-1]])
                    self._curves[t] = self._side(Pieces.between(self.starts[t], knots), dictionary)
        return self._curves[t]

    def pair_side(self, t: int) -> Side | None:
        """Give a term's part in a pair, if it can have one: a line and a few steps, or levels."""
        if t not in self._sides:
            self._sides[t], columns = None, self.columns(t)
            if not self.stats.scale[columns].any():
                return None
            if self.is_number[t]:
                count = 3 + (self.n > _MANY_ROWS)
                knots = self._knots(t, np.arange(1, count) / count)
                k = len(knots) - 1
                dictionary = np.hstack([np.ones((k, 1)), np.eye(k)[:, : k * (k > 1)]])
                self._sides[t] = self._side(Pieces.between(columns[0], knots), dictionary)
            elif t in self.factors and len(columns) <= 20 * _MOST_LEVELS:
                marks, shares = self.levels(t)
                common = np.flatnonzero(shares * self.n >= 2 * _LEAST_ROWS - 1e-6)
                dictionary = marks[:, common].toarray() if len(columns) > 1 else np.ones((1, 1))
                if 0 < dictionary.shape[1] <= _MOST_LEVELS:
                    self._sides[t] = self._side(Pieces.whole(columns), dictionary)
        return self._sides[t]

    def block(self, terms: tuple[int, ...]) -> Block:
        """Give a term's curve or a pair's products.

        A combination that few rows set apart has a small deviation for its range. It is penalised
        by a size between the two, or those few rows could pull the fit far.
        """
        found = [self.curve_side(*terms)] if len(terms) == 1 else map(self.pair_side, terms)
        sides = tuple(side for side in found if side is not None)
        dictionary = sides[0].dictionary
        penalty = _CURVE_PENALTY
        if len(sides) == 2:
            dictionary = np.asarray(np.kron(dictionary, sides[1].dictionary))
            penalty = _PAIR_PENALTY
        columns: Matrix = products(*((side.dictionary.T @ side.values.T).T for side in sides))
        ranges = np.ptp(columns, axis=0)
        deviations = np.sqrt(self.share @ (columns - self.share @ columns) ** 2)
        sizes = penalty * deviations**0.25 * np.maximum(ranges / 4, deviations) ** 0.75
        return Block(terms, sides, dictionary * reciprocal(sizes))
