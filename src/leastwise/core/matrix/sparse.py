"""The standard columns and the moments of a sparse design, which is never made dense."""

from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from leastwise.core.jit import kernel
from leastwise.core.matrix import sweeps
from leastwise.core.matrix.base import ARITHMETIC, ColumnStats, StandardizedMatrix, Sweep
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.simd import aligned_zeros, load, multiply_add, repeat, store
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector, reciprocal

_LANES = 4  # vectors that share one reading of a column


class SparseMatrix(StandardizedMatrix):
    """The entries are stored scaled, and times their row's `root`. Centring is left to the sums.

    That is harmless while a column is zero on half the weight or more. Any other column may hide
    a large offset, so it is stored in full and shifted by one of its own values, its `origin`.
    """

    has_short_columns = True

    def __init__(
        self, rows: Rows, fit_intercept: bool, screened: bool, stats: ColumnStats | None
    ) -> None:
        super().__init__(rows, fit_intercept)
        self.origin, self.remainder, self.raw_scale = np.zeros((3, rows.n_columns))
        X = self._shift_crowded_columns(rows.matrix()) if fit_intercept else rows.matrix()
        # Unsigned row numbers need no check for negative indices.
        self.storage = X.indptr.astype(np.intp), X.indices.astype(np.uint32), X.data.copy()
        self.pass_cost = 8 * X.nnz / max(X.shape[1], 1) + 1
        if stats is None:
            _standardise(*self.storage, self.root, fit_intercept, self.remainder, self.raw_scale)
        else:
            self.remainder = stats.mean - self.origin
            self.raw_scale = stats.scale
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

    def _shift_crowded_columns(self, X: AnyMatrix) -> AnyMatrix:
        most = np.sort(self.share)[::-1].cumsum().searchsorted(0.5)
        candidates = np.flatnonzero(np.diff(X.indptr) > most)
        crowded = candidates[(X[:, candidates] != 0).T @ self.share > 0.5]
        if len(crowded) == 0:
            return X
        self.origin[crowded] = X[:, crowded][[self._heaviest]].toarray()[0]
        return X - sp.csc_array(np.ones((X.shape[0], 1))) @ sp.csc_array(self.origin[None])

    def take(self, columns: Indices) -> Matrix:
        stored = self._stored[:, columns].T.toarray() / self.root
        return np.asarray((stored - self.offset[columns, None]) * self._inverse[columns, None])

    @property
    def by_column(self) -> "SparseMatrix":
        return self

    def sweeper(self, columns: Indices) -> Sweep:
        return partial(sweeps.of_sparse, *self.storage, self.offset, self.root, columns)

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        if len(out) > 2 and 3 * np.count_nonzero(coefs) > coefs.size:

            def add_pack(first: int) -> None:
                count = min(_LANES, len(out) - first)
                pack = np.zeros((len(places), _LANES))
                pack[:, :count] = coefs[:, first : first + count]
                weighted = aligned_zeros((len(self.root), _LANES), np.float64)
                _combine_pack(*self.storage, places, pack, weighted)
                out[first : first + count] += weighted.T[:count] / self.root

            parallel_map(add_pack, range(0, len(out), _LANES))
            return

        def add(k: int) -> None:
            weighted = np.zeros(len(self.root))
            _combine(*self.storage, places, coefs[:, k].copy(), weighted)
            out[k] += weighted / self.root

        parallel_map(add, range(len(out)))

    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        out += self._multiply(places, self.storage[0][1:], vectors)

    def _multiply(self, columns: Indices, stops: Indices, vectors: Matrix) -> Matrix:
        count = len(vectors)
        multiply = _multiply if len(vectors) > 1 else _multiply_one
        width = 1 if count == 1 else _LANES
        lanes = aligned_zeros((-(-count // width), len(self.root) * width), np.float64)
        lanes = lanes.reshape(len(lanes), -1, width)
        for k, vector in enumerate(vectors):
            np.divide(vector, self.root, out=lanes[k // width, :, k % width])
        out = np.empty((len(columns), len(lanes) * width))
        # Threads get runs of columns with about equal numbers of entries.
        ends = np.append(0, np.maximum(stops - self.storage[0][:-1], 0)[columns].cumsum())
        firsts = [part.start for part in shares(ends[-1], 2.0 * len(lanes) * ends[-1])]
        parallel_map(
            lambda cut: multiply(*self.storage, stops, columns, lanes, *cut, out),
            list(pairwise([0, *ends.searchsorted(firsts[1:]).tolist(), len(columns)])),
        )
        return np.ascontiguousarray(out.T[:count])

    def screen(self, vectors: Matrix, unwanted: Indices) -> tuple[Matrix, Vector]:
        stops = self.storage[0][1:].copy()
        stops[unwanted] = 0
        products = self._multiply(self.columns, stops, vectors)
        sums = vectors.sum(axis=1)
        if (np.abs(sums) > ARITHMETIC * np.abs(vectors).sum(axis=1)).any():  # residuals seldom are
            products -= np.outer(sums, self.offset)
        return products, np.zeros(len(vectors))

    def _add_cross(self, by_row: AnyMatrix, others: Indices, out: Matrix) -> None:
        starts = by_row.indptr.astype(np.intp)
        rows = by_row.indices.astype(np.uint32)
        parallel_map(
            lambda part: _cross(*self.storage, others[part], starts, rows, by_row.data, out[part]),
            shares(len(others), 5.0 * np.diff(self.storage[0])[others].sum()),
        )

    def cross(self, some: Indices, others: Indices) -> Matrix:
        out = np.outer(-self.offset[others], self.offset[some])
        self._add_cross(self._stored[:, some].tocsr(), others, out)
        return out.T

    def sandwich(self, columns: Indices, weights: Vector) -> Matrix:
        by_row = self._stored[:, columns].tocsr()
        shift = self.offset[columns]
        by_row.data *= (weights / self.share).repeat(np.diff(by_row.indptr))
        sums = self.root @ by_row
        first = np.append(weights.sum(), sums - weights.sum() * shift)
        inner = np.column_stack([-sums, -shift]) @ np.array([shift, first[1:]])
        self._add_cross(by_row, columns, inner)
        products = np.empty((len(first), len(first)))
        products[0] = first
        products[:, 0] = first
        products[1:, 1:] = inner
        constant = 1 + np.flatnonzero(self._inverse[columns] == 0)
        products[constant], products[:, constant] = 0.0, 0.0
        return products

    def times_row_products(self, squares: Vector, vector: Vector) -> Vector:
        """Multiply by `row_products` of the multipliers with these squares, in one pass."""
        (starts, *entries) = self.storage
        total = float(self.root @ vector)

        def run(part: slice) -> Vector:
            out = np.zeros(len(vector))
            of_part = (self.offset[part], squares[part])
            lag = _there_and_back(
                starts[part.start :], entries[0], entries[1], *of_part, vector, total, out
            )
            return np.asarray(out - lag * self.root)

        parts = shares(len(squares), min(5.0 * starts[-1], 500_000))
        return np.asarray(np.add.reduce(parallel_map(run, parts)))

    def row_products(self, multipliers: Vector) -> Matrix:
        scaled = self._stored @ sp.diags_array(multipliers * self._inverse)
        products: Matrix = (scaled @ scaled.T).toarray()
        if self.fit_intercept:
            products -= np.outer(self.root, self.root @ products)
            products -= np.outer(products @ self.root, self.root)
        return products


def sparse_moments(X: AnyMatrix, Y: Matrix, weights: Vector) -> Moments:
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
    first: int, last: int, out: Matrix,
) -> None:  # fmt: skip
    """A row of `out` is a column's products. Each pack of vectors is a matrix in `lanes`."""
    for k in range(len(lanes)):
        vectors = lanes[k]
        for j in range(first, last):
            at = starts[columns[j]]
            stop = stops[columns[j]]
            a = b = repeat(vectors, 0.0)
            while at + 1 < stop:
                i = int(rows[np.uint64(at)])
                value = values[np.uint64(at)]
                a = multiply_add(load(vectors, i, 0), repeat(vectors, value), a)
                i = int(rows[np.uint64(at + 1)])
                value = values[np.uint64(at + 1)]
                b = multiply_add(load(vectors, i, 0), repeat(vectors, value), b)
                at += 2
            if at < stop:
                a = multiply_add(load(vectors, int(rows[at]), 0), repeat(vectors, values[at]), a)
            store(out, j, _LANES * k, multiply_add(b, repeat(vectors, 1.0), a))


@kernel
def _multiply_one(
    starts: Indices, rows: Array, values: Vector, stops: Indices, columns: Indices, lanes: Array,
    first: int, last: int, out: Array,
) -> None:  # fmt: skip
    one = np.uint64(1)
    for j in range(first, last):
        at = np.uint64(starts[columns[j]])
        stop = np.uint64(stops[columns[j]])
        a = b = 0.0
        while at + one < stop:  # two sums, so that neither waits for its last addition
            a += values[at] * lanes[0, rows[at], 0]
            b += values[at + one] * lanes[0, rows[at + one], 0]
            at += one + one
        out[j, 0] = a + b + (values[at] * lanes[0, rows[at], 0] if at < stop else 0.0)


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


@kernel
def _combine_pack(
    starts: Indices, rows: Array, values: Vector, columns: Indices, coefs: Matrix, out: Matrix
) -> None:
    for a, j in enumerate(columns):
        weights = load(coefs, a, 0)
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i = int(rows[at])
            store(out, i, 0, multiply_add(weights, repeat(out, values[at]), load(out, i, 0)))


@kernel
def _there_and_back(
    starts: Indices, rows: Array, values: Vector, offset: Vector, squares: Vector, vector: Vector,
    total: float, out: Vector,
) -> float:  # fmt: skip
    """Add each stored column times its product with a vector. Give what centring takes off."""
    lag = 0.0
    for j in range(len(squares)):
        product = -offset[j] * total
        entries = range(np.uint64(starts[j]), np.uint64(starts[j + 1]))
        for at in entries:
            product += values[at] * vector[rows[at]]
        product *= squares[j]
        lag += product * offset[j]
        for at in entries:
            out[rows[at]] += product * values[at]
    return lag
