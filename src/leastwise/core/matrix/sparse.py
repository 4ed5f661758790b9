"""The standard columns and the moments of a sparse design, which is never made dense."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from leastwise.core.jit import kernel
from leastwise.core.matrix.base import ARITHMETIC, ColumnStats, StandardizedMatrix
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import Array, Design, Indices, Matrix, Vector, reciprocal

_LANES = 4  # vectors that share one reading of a column


class SparseMatrix(StandardizedMatrix):
    """The entries are stored scaled, and times their row's `root`. Centring is left to the sums.

    That is harmless while a column is zero on half the weight or more. Any other column may hide
    a large offset, so it is stored in full and shifted by one of its own values, its `origin`.
    """

    def __init__(
        self, rows: Rows, fit_intercept: bool, screened: bool, stats: ColumnStats | None
    ) -> None:
        super().__init__(rows, fit_intercept)
        self.origin, self.remainder, self.raw_scale = np.zeros((3, rows.n_columns))
        X = self._shift_crowded_columns(rows.design()) if fit_intercept else rows.design()
        # Unsigned row numbers need no check for negative indices.
        self.storage = X.indptr.astype(np.intp), X.indices.astype(np.uint32), X.data.copy()
        self.pass_cost = 8 * X.nnz / max(X.shape[1], 1) + 1
        if stats is None:
            _standardise(*self.storage, self.root, fit_intercept, self.remainder, self.raw_scale)
        else:
            self.remainder, self.raw_scale = stats.mean - self.origin, stats.scale
            self.storage[2][:] *= self.root[X.indices] * reciprocal(stats.scale).repeat(
                np.diff(X.indptr)
            )
        self._stored = sp.csc_array((self.storage[2], X.indices, X.indptr), X.shape)
        self.offset = self._shift = self.remainder * reciprocal(self.raw_scale)
        self._inverse = np.sign(self.raw_scale)
        correlations = self.rmatvec(self.columns, (self.share * self.target)[None])[0]
        self._describe(self.origin + self.remainder, self.raw_scale, correlations)
        self.stats = stats or self.stats
        self._inverse = np.sign(self.stats.scale)

    def _shift_crowded_columns(self, X: Design) -> Design:
        most = np.sort(self.share)[::-1].cumsum().searchsorted(0.5)
        candidates = np.flatnonzero(np.diff(X.indptr) > most)
        crowded = candidates[(X[:, candidates] != 0).T @ self.share > 0.5]
        if len(crowded) == 0:
            return X
        self.origin[crowded] = X[:, crowded][[self._heaviest]].toarray()[0]
        return X - sp.csc_array(np.ones((X.shape[0], 1))) @ sp.csc_array(self.origin[None])

    def take(self, columns: Indices) -> Matrix:
        return self.matvec(columns, np.eye(len(columns)))

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        def add(k: int) -> None:
            weighted = np.zeros(len(self.root))
            _combine(*self.storage, places, coefs[:, k].copy(), weighted)
            out[k] += weighted / self.root

        parallel_map(add, range(len(out)))

    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        out += self._multiply(places, self.storage[0][1:], vectors)

    def _multiply(self, columns: Indices, stops: Indices, vectors: Matrix) -> Matrix:
        lanes = np.zeros((-(-len(vectors) // _LANES), vectors.shape[1], _LANES))
        for k, vector in enumerate(vectors):
            np.divide(vector, self.root, out=lanes[k // _LANES, :, k % _LANES])
        out = np.empty((len(lanes) * _LANES, len(columns)))
        # Threads get runs of columns with about equal numbers of entries.
        ends = np.append(0, np.maximum(stops - self.storage[0][:-1], 0)[columns].cumsum())
        firsts = [part.start for part in shares(ends[-1], 2.0 * len(lanes) * ends[-1])]
        parallel_map(
            lambda cut: _multiply(*self.storage, stops, columns, lanes, *cut, out),
            list(pairwise([0, *ends.searchsorted(firsts[1:]).tolist(), len(columns)])),
        )
        return out[: len(vectors)]

    def screen(self, vectors: Matrix, unwanted: Indices) -> tuple[Matrix, Vector]:
        stops = self.storage[0][1:].copy()
        stops[unwanted] = 0
        products, sums = self._multiply(self.columns, stops, vectors), vectors.sum(axis=1)
        if (np.abs(sums) > ARITHMETIC * np.abs(vectors).sum(axis=1)).any():  # residuals seldom are
            products -= np.outer(sums, self.offset)
        return products, np.zeros(len(vectors))

    def _add_cross(self, by_row: Design, others: Indices, out: Matrix) -> None:
        starts, rows = by_row.indptr.astype(np.intp), by_row.indices.astype(np.uint32)
        parallel_map(
            lambda part: _cross(*self.storage, others[part], starts, rows, by_row.data, out[part]),
            shares(len(others), 5.0 * np.diff(self.storage[0])[others].sum()),
        )

    def cross(self, some: Indices, others: Indices) -> Matrix:
        out = np.outer(-self.offset[others], self.offset[some])
        self._add_cross(self._stored[:, some].tocsr(), others, out)
        return out.T

    def sandwich(self, columns: Indices, weights: Vector) -> Matrix:
        by_row, shift = self._stored[:, columns].tocsr(), self.offset[columns]
        by_row.data *= (weights / self.share).repeat(np.diff(by_row.indptr))
        sums = self.root @ by_row
        first = np.append(weights.sum(), sums - weights.sum() * shift)
        inner = np.column_stack([-sums, -shift]) @ np.array([shift, first[1:]])
        self._add_cross(by_row, columns, inner)
        products = np.empty((len(first), len(first)))
        products[0], products[:, 0], products[1:, 1:] = first, first, inner
        constant = 1 + np.flatnonzero(self._inverse[columns] == 0)
        products[constant], products[:, constant] = 0.0, 0.0
        return products

    def row_products(self, multipliers: Vector) -> Matrix:
        scaled = self._stored @ sp.diags_array(multipliers * self._inverse)
        products: Matrix = (scaled @ scaled.T).toarray()
        if self.fit_intercept:
            products -= np.outer(self.root, self.root @ products)
            products -= np.outer(products @ self.root, self.root)
        return products


def sparse_moments(X: Design, Y: Matrix, weights: Vector) -> Moments:
    """Sum the moments of `[X, Y]`, at the cost of the non-zero products alone."""
    joined = sp.hstack([X, sp.csc_array(Y)], format="csc")
    matrix = SparseMatrix(Rows(joined, np.zeros(len(Y)), weights), True, False, None)
    scatter = matrix.cross(matrix.columns, matrix.columns).T
    scatter *= matrix.raw_scale * weights.sum()
    scatter *= matrix.raw_scale[:, None]
    return Moments(float(weights.sum()), matrix.origin, matrix.remainder, scatter)


@kernel
def _standardise(
    starts: Indices, rows: Array, values: Vector, root: Vector, fit_intercept: bool, mean: Vector,
    scale: Vector,
) -> None:  # fmt: skip
    for j in range(len(mean)):
        total = square = 0.0
        for at in range(starts[j], starts[j + 1]):
            values[at] *= root[rows[at]]
            total += values[at] * root[rows[at]]
            square += values[at] * values[at]
        mean[j] = total if fit_intercept else 0.0
        scale[j] = np.sqrt(max(square - mean[j] * mean[j], 0.0))
        inverse = 1.0 / scale[j] if scale[j] > 0.0 else 0.0
        for at in range(starts[j], starts[j + 1]):
            values[at] *= inverse


@kernel
def _multiply(
    starts: Indices, rows: Array, values: Vector, stops: Indices, columns: Indices, lanes: Array,
    first: int, last: int, out: Array,
) -> None:  # fmt: skip
    for k in range(len(lanes)):
        vectors, products = lanes[k], out[_LANES * k :]
        for j in range(first, last):
            start, stop = starts[columns[j]], stops[columns[j]]
            a = b = c = d = 0.0
            for at in range(np.uint64(start), np.uint64(max(stop, start))):
                i, value = rows[at], values[at]
                a, b = a + value * vectors[i, 0], b + value * vectors[i, 1]
                c, d = c + value * vectors[i, 2], d + value * vectors[i, 3]
            products[0, j], products[1, j], products[2, j], products[3, j] = a, b, c, d


@kernel
def _cross(
    starts: Indices, rows: Array, values: Vector, columns: Indices, row_starts: Indices,
    row_columns: Array, row_values: Vector, out: Matrix,
) -> None:  # fmt: skip
    for a, j in enumerate(columns):
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i, value = rows[at], values[at]
            for other in range(np.uint64(row_starts[i]), np.uint64(row_starts[i + 1])):
                out[a, row_columns[other]] += value * row_values[other]


@kernel
def _combine(
    starts: Indices, rows: Array, values: Vector, columns: Indices, coef: Vector, out: Vector
) -> None:
    for a, j in enumerate(columns):
        weight = coef[a]
        if weight != 0.0:
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                out[rows[at]] += weight * values[at]
