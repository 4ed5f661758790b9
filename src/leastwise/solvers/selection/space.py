"""The standard columns in the form that searches need, and the subsets that they may choose."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.columns import Block, Standard, reciprocal
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.factor import MAX_INFLATION, Factor, factorize, rounding_noise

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

    def __init__(self, rows: Rows, centred: bool, factorised: bool = False) -> None:
        self.total_weight, self.centred = rows.total_weight, centred
        self.factor: Factor | None = None
        self._block: Block | None = None
        self._gram: Matrix | None = None
        if rows.is_tall or factorised:
            self.factor = factor = factorize(rows, centred)
            self.T = factor.coordinates
            self.target = factor.projected[:, 0].copy()
            self.standard = Standard(
                factor.mean, factor.scale, self.target @ self.T, float(factor.target_mean[0]),
                float(factor.location.scale[-1]),
            )  # fmt: skip
            self.rank = len(factor.kept)
            self.inflation = float(np.sum(factor.inverse**2))
        else:
            columns = rows.columns(centred)
            self.standard = columns.standard
            self._block = columns.holding(np.arange(rows.n_columns))
            self.rank = min(len(rows) - centred, rows.n_columns)
            self.inflation = 0.0
        self.noise = rounding_noise(self.standard.mean, self.standard.scale, rows.rounding)
        self.total = self.standard.target_norm**2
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
            everything = np.arange(self.n_columns)
            self._gram = self._block.cross(everything).T if self._block else self.T.T @ self.T
        return self._gram

    def gram_with_target(self) -> Matrix:
        """Give the Gram matrix of the columns and then the target, in a new array."""
        products = np.full((self.n_columns + 1,) * 2, self.total)
        products[:-1, :-1] = self.gram()
        products[-1, :-1] = products[:-1, -1] = self.standard.correlations
        return products

    def gram_rows(self, columns: Indices) -> Matrix:
        return self._block.cross(columns) if self._block else self.gram()[columns]

    def gram_row(self, column: int) -> Vector:
        if self._block is None:
            row: Vector = self.gram()[column]
            return row
        return self._block.correlate(self._block.column(column))

    def path(self, support: Indices, coefs: Matrix) -> ModelPath:
        """Give standard coefficients as models in the original units."""
        values = coefs * reciprocal(self.standard.scale[support])
        intercepts = self.standard.target_mean - values @ self.standard.mean[support]
        return ModelPath(self.n_columns, support, values, intercepts)

    def rss(self, squares: Vector) -> Vector:
        """Give residual sums of squares, with every exact fit at one same small value."""
        return self.total_weight * np.maximum(squares, self.floor)
