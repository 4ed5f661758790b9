"""What solvers ask of a design, whatever its storage.

The standard column z_j is (x_j - mean_j) / scale_j, with a weighted mean square of 1. A constant
column has scale 0 and z_j = 0. Without an intercept the means are 0. Several vectors are always the
rows of a matrix.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import EPSILON, Array, Indices, Matrix, Vector, reciprocal

if TYPE_CHECKING:
    from leastwise.core.matrix.sparse import SparseMatrix

_SMALL_SANDWICH = 1_000_000  # multiplications
ARITHMETIC = 16 * EPSILON
"""What computing adds to the error of a standard column."""

Sweep = Callable[[Matrix, Vector, Vector, bool], None]
"""It takes a penalty, coefficients, their residual and whether to wake. See `sweeps`."""


@dataclass
class ColumnStats:
    """What is known of each standard column without touching the rows again."""

    mean: Vector
    scale: Vector
    correlations: Vector
    """The weighted mean product of each standard column with the centred target."""
    target_mean: float
    target_norm: float

    def inverse_scale(self) -> Vector:
        """Give the multipliers from standard coefficients to original ones: 0 for a constant."""
        return reciprocal(self.scale)


def rounding_noise(mean: Vector, scale: Vector, rounding: Vector | float) -> Vector:
    """Give the rounding error of each standard column. At 1 or more, the column is constant."""
    noise = rounding * np.hypot(mean, scale) * reciprocal(scale) + ARITHMETIC
    return np.where(scale > 0, np.minimum(noise, 1.0), 1.0)


class StandardizedMatrix(ABC):
    """A standard column is (stored column - `_shift`) * `_inverse`."""

    stats: ColumnStats
    pass_cost: float
    """Multiplications for one column and one vector."""
    has_short_columns: ClassVar[bool] = False
    """Whether a typical column touches few rows, so that moving one coefficient is cheap."""
    _shift: Vector
    _inverse: Vector

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.fit_intercept = fit_intercept
        self._rounding = rows.rounding
        self.columns: Indices = np.arange(rows.n_columns)
        self.share: Vector = rows.weights / rows.total_weight
        self.root: Vector = np.sqrt(self.share)
        self._heaviest = int(self.share.argmax())
        # Taking off a value of y first keeps every digit beside a large offset.
        y = rows.y
        origin = y[self._heaviest] * fit_intercept
        remainder = self.share @ (y - origin) * fit_intercept
        self.target: Vector = y - origin - remainder
        self._target_mean = float(origin + remainder)

    def _describe(self, mean: Vector, scale: Vector, correlations: Vector) -> None:
        """Record the columns. One that varies only by its rounding counts as constant."""
        varies = rounding_noise(mean, scale, self._rounding) < 1
        norm = float(np.linalg.norm(self.root * self.target))
        self.stats = ColumnStats(
            mean, scale * varies, correlations * varies, self._target_mean, norm
        )

    @abstractmethod
    def take(self, columns: Indices) -> Matrix:
        """Give some standard columns, one a row."""

    def with_ones(self, columns: Indices) -> Matrix:
        """Give a row of ones, and then some standard columns."""
        return np.vstack([np.ones(len(self.share)), self.take(columns)])

    @abstractmethod
    def sandwich(self, columns: Indices, weights: Vector) -> Matrix:
        """Give the weighted cross-products of a column of ones and some standard columns."""

    def sandwiches(self, columns: Indices, weights: Matrix) -> Array:
        """Give a `sandwich` for each row of weights. Small ones come from one product."""
        if len(weights) == 1:
            return self.sandwich(columns, weights[0])[None]
        if weights.shape[1] * (1 + len(columns)) ** 2 > _SMALL_SANDWICH:
            return np.array([self.sandwich(columns, each) for each in weights])
        A = self.with_ones(columns)
        return np.asarray((weights[:, None] * A).reshape(-1, A.shape[1]) @ A.T).reshape(
            len(weights), len(A), -1
        )

    @abstractmethod
    def cross(self, some: Indices, others: Indices) -> Matrix:
        """Give the weighted mean products of `some` standard columns (rows) with `others`."""

    @abstractmethod
    def row_products(self, multipliers: Vector) -> Matrix:
        """Give A A', where the columns of A are multiplier * root * z."""

    @abstractmethod
    def sweeper(self, columns: Indices) -> Sweep:
        """Give one sweep of coordinate descent over some columns."""

    @property
    def by_column(self) -> "SparseMatrix":
        """The same matrix with a list of rows for each column, if it `has_short_columns`."""
        raise NotImplementedError

    def _blocks(self) -> list[slice]:
        """Cut the rows into runs that are worked on at once."""
        return [slice(0, len(self.share))]

    @abstractmethod
    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        """Add combinations of stored columns, on some rows. `coefs` has a row for each column."""

    @abstractmethod
    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        """Add the products of vectors on some rows with stored columns."""

    def _places(self, columns: Indices) -> Indices:
        """Say where columns are stored."""
        return columns

    def store(self, columns: Indices) -> None:
        """Make columns ready, as must be done before several threads use them."""
        self._places(columns)

    def _scorer(
        self, columns: Indices, coefs: Matrix, constants: Vector | float
    ) -> Callable[[slice], Matrix]:
        in_use = np.flatnonzero(coefs.any(axis=0))
        used = columns[in_use]
        stored = coefs.T.take(in_use, axis=0)
        stored = np.ascontiguousarray(stored * self._inverse[used, None])
        first = (constants - self._shift[used] @ stored)[:, None]
        places = self._places(used)

        def score(at: slice) -> Matrix:
            scores = np.empty((len(coefs), at.stop - at.start))
            scores[:] = first
            self._add_scores(at, places, stored, scores)
            return scores

        return score

    def matvec(self, columns: Indices, coefs: Matrix, constants: Vector | float = 0.0) -> Matrix:
        """Give a combination of some standard columns, plus a constant, for each row of `coefs`."""
        scores = parallel_map(self._scorer(columns, coefs, constants), self._blocks())
        return scores[0] if len(scores) == 1 else np.hstack(scores)

    def rmatvec(self, columns: Indices, vectors: Matrix) -> Matrix:
        """Give each vector's products with some standard columns."""
        return self._products(
            columns, len(vectors), lambda at: np.ascontiguousarray(vectors[:, at])
        )[1]

    def round_trip(
        self,
        columns: Indices,
        coefs: Matrix,
        constants: Vector,
        change: Callable[[slice, Matrix], None],
    ) -> tuple[Vector, Matrix]:
        """Do `matvec`, let `change` overwrite its result, and give that one's sums and `rmatvec`.

        This is one pass: a block of rows is still in the cache when it is needed again.
        """
        score = self._scorer(columns, coefs, constants)

        def vectors(at: slice) -> Matrix:
            change(at, scores := score(at))
            return scores

        return self._products(columns, len(coefs), vectors)

    def _products(
        self, columns: Indices, count: int, vectors_at: Callable[[slice], Matrix]
    ) -> tuple[Vector, Matrix]:
        places = self._places(columns)
        blocks = self._blocks()

        def run(part: slice) -> tuple[Vector, Matrix]:
            sums = np.zeros(count)
            products = np.zeros((count, len(columns)))
            for at in blocks[part]:
                vectors = vectors_at(at)
                sums += vectors.sum(axis=1)
                self._add_products(at, places, vectors, products)
            return sums, products

        parts = parallel_map(
            run, shares(len(blocks), len(self.share) * (len(columns) + 20 * count))
        )
        sums, products = (
            parts[0] if len(parts) == 1 else map(np.add.reduce, zip(*parts, strict=True))
        )
        products -= sums[:, None] * self._shift[columns]
        products *= self._inverse[columns]
        return sums, products

    def screen(self, vectors: Matrix, unwanted: Indices) -> tuple[Matrix, Vector]:
        """Give quickly each vector's products with every column, and a bound on their error.

        Those of the `unwanted` columns may be wrong.
        """
        wanted = np.delete(self.columns, unwanted)
        products = np.zeros((len(vectors), len(self.columns)))
        products[:, wanted] = self.rmatvec(wanted, vectors)
        return products, np.zeros(len(vectors))

    def gram(self, columns: Indices) -> Matrix:
        return np.ascontiguousarray(self.sandwich(columns, self.share)[1:, 1:])

    def gram_row(self, column: int) -> Vector:
        return np.asarray(self.rmatvec(self.columns, self.take(np.array([column])) * self.share)[0])
