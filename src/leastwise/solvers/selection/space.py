"""The standard columns in the form that searches need, and the subsets that they may choose."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.matrix import standardized
from leastwise.core.matrix.base import ColumnStats, StandardizedMatrix, rounding_noise
from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.core.types import Indices, Mask, Matrix, Vector, reciprocal
from leastwise.solvers.factorization import MAX_INFLATION, Factorization, factorize

EXACT = 1e-13
"""A fit that leaves this share of the target's variance is exact, to rounding."""
TIE = 1e-11
"""Residual sums of squares that differ by this share are equal, to rounding."""
GRAM_FLOOR = 1e-10
"""The least squared remainder of a column that cross-products can tell from 0."""


@dataclass(frozen=True)
class Rules:
    """Term t has the columns `starts[t]:starts[t + 1]`, and needs the terms `needs[t]`."""

    starts: Indices
    keep: Mask
    needs: dict[int, list[int]]

    @property
    def n_terms(self) -> int:
        return len(self.keep)

    def columns(self, term: int) -> range:
        return range(self.starts[term], self.starts[term + 1])

    def addable(self, chosen: Mask) -> Mask:
        allowed = ~chosen
        for term, needed in self.needs.items():
            allowed[term] &= chosen[needed].all()
        return allowed

    def droppable(self, chosen: Mask) -> Mask:
        allowed = chosen & ~self.keep
        for term, needed in self.needs.items():
            allowed[needed] &= ~chosen[term]
        return allowed

    def pairs(self) -> Indices:
        """Give a row (term, a term that it needs) for each need."""
        pairs = [(term, other) for term, needed in self.needs.items() for other in needed]
        return np.array(pairs, dtype=np.intp).reshape(-1, 2)


class Space:
    """Standard columns, known by a short matrix with their Gram matrix, or else one at a time.

    Sums of squares here are per unit of weight. `noise` is each column's rounding error.
    """

    def __init__(self, rows: DataSource, fit_intercept: bool, factorised: bool = False) -> None:
        self.total_weight = rows.total_weight
        self.fit_intercept = fit_intercept
        self.factorization: Factorization | None = None
        self._matrix: StandardizedMatrix | None = None
        self._gram: Matrix | None = None
        if rows.is_tall or factorised:
            self.factorization = factorization = factorize(rows, fit_intercept)
            self.T = factorization.coordinates
            self.target = factorization.projected[:, 0].copy()
            self.stats = ColumnStats(
                factorization.mean,
                factorization.scale,
                self.target @ self.T,
                float(factorization.target_mean[0]),
                float(factorization.location.scale[-1]),
            )
            self.rank = len(factorization.kept)
            self.inflation = float(np.sum(factorization.inverse**2))
        else:
            self._matrix = standardized(rows.batch, fit_intercept)
            self.stats = self._matrix.stats
            self.rank = min(len(rows) - fit_intercept, rows.n_columns)
            self.inflation = 0.0
        self.noise = rounding_noise(self.stats.mean, self.stats.scale, rows.rounding)
        self.total = self.stats.target_norm**2
        self.floor = max(EXACT * self.total, 1e-300)

    @property
    def n_columns(self) -> int:
        return len(self.noise)

    @property
    def is_delicate(self) -> bool:
        """Whether cross-products would lose digits that the short matrix keeps."""
        return self.inflation > MAX_INFLATION

    def gram(self) -> Matrix:
        if self._gram is None:
            self._gram = (
                self._matrix.gram(self._matrix.columns) if self._matrix else self.T.T @ self.T
            )
        return self._gram

    def gram_with_target(self) -> Matrix:
        """Give the Gram matrix of the columns and then the target, in a new array."""
        products = np.full((self.n_columns + 1,) * 2, self.total)
        products[:-1, :-1] = self.gram()
        products[-1, :-1] = products[:-1, -1] = self.stats.correlations
        return products

    def gram_of(self, start: int, stop: int) -> Matrix:
        if self._matrix:
            return self._matrix.gram(np.arange(start, stop))
        return self.gram()[start:stop, start:stop]

    def gram_row(self, column: int) -> Vector:
        return self._matrix.gram_row(column) if self._matrix else np.asarray(self.gram()[column])

    def path(self, support: Indices, coefs: Matrix) -> CoefPath:
        """Give standard coefficients as models in the original units."""
        values = coefs * reciprocal(self.stats.scale[support])
        intercepts = self.stats.target_mean - values @ self.stats.mean[support]
        return CoefPath(self.n_columns, support, values, intercepts)

    def rss(self, squares: Vector) -> Vector:
        """Give residual sums of squares, with every exact fit at one same small value."""
        return self.total_weight * np.maximum(squares, self.floor)
