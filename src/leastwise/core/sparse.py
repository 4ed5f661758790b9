"""Moments and standard columns of a sparse design, which is never made dense."""

from itertools import pairwise

import numpy as np
import scipy.sparse as sp

from leastwise.core.columns import Block, Columns, reciprocal
from leastwise.core.jit import kernel
from leastwise.core.moments import Moments
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import Array, Design, Indices, Matrix, Vector

_LANES = 4  # vectors that share one reading of a column


class SparseColumns(Columns):
    """Standard column j is the stored sparse column minus `offset[j] * root`.

    That subtraction is harmless while a column is zero on half the weight or more. Any other
    column may hide a large offset, so it is stored in full and shifted by one of its own values.
    """

    screen_error = 0.0

    def __init__(self, X: Design, y: Vector, weights: Vector, centred: bool) -> None:
        super().__init__(y, weights, centred)
        self.origin = np.zeros(X.shape[1])
        if centred:
            X = self._shift_crowded_columns(X)
        self.starts: Indices = X.indptr.astype(np.intp)
        self.rows: Array = X.indices.astype(np.uint32)  # unsigned: no check for negative indices
        self.values: Vector = X.data.copy()
        self.remainder, scale = np.zeros(X.shape[1]), np.zeros(X.shape[1])
        _standardise(*self.storage, self.root, centred, self.remainder, scale)
        self.stored = sp.csc_array((self.values, X.indices, X.indptr), X.shape)
        self.offset: Vector = self.remainder * reciprocal(scale)
        self._describe(self.origin + self.remainder, scale, self.screen(self.target[None])[0])

    @property
    def storage(self) -> tuple[Indices, Array, Vector]:
        return self.starts, self.rows, self.values

    def _shift_crowded_columns(self, X: Design) -> Design:
        most = np.sort(self.share)[::-1].cumsum().searchsorted(0.5)
        candidates = np.flatnonzero(np.diff(X.indptr) > most)
        crowded = candidates[(X[:, candidates] != 0).T @ self.share > 0.5]
        if len(crowded) == 0:
            return X
        self.origin[crowded] = X[:, crowded][[self.heaviest]].toarray()[0]
        return X - sp.csc_array(np.ones((X.shape[0], 1))) @ sp.csc_array(self.origin[None])

    def screen(self, residuals: Matrix, unwanted: Indices | None = None) -> Matrix:
        p = len(self.starts) - 1
        lanes = np.zeros((-(-len(residuals) // _LANES), residuals.shape[1], _LANES))
        for k, residual in enumerate(residuals):
            lanes[k // _LANES, :, k % _LANES] = residual
        out = np.empty((len(lanes) * _LANES, p))
        stops = self.starts[1:].copy()
        if unwanted is not None:
            stops[unwanted] = 0
        parallel_map(
            lambda part: _multiply(*self.storage, stops, lanes, part.start, part.stop, out),
            self._shares(2.0 * len(lanes)),
        )
        return out[: len(residuals)]

    def _shares(self, cost: float) -> list[slice]:
        """Cut the columns into runs with about equal numbers of entries, each of this cost."""
        firsts = [part.start for part in shares(len(self.values), cost * len(self.values))]
        cuts = [0, *self.starts.searchsorted(firsts[1:]).tolist(), len(self.starts) - 1]
        return [slice(a, b) for a, b in pairwise(cuts)]

    def correlate(self, residuals: Matrix) -> Matrix:
        return self.screen(residuals) - np.outer(residuals @ self.root, self.offset)

    def row_products(self, multipliers: Vector) -> Matrix:
        scaled = self.stored @ sp.diags_array(multipliers)
        products: Matrix = (scaled @ scaled.T).toarray()
        if self.centred:
            products -= np.outer(self.root, self.root @ products)
            products -= np.outer(products @ self.root, self.root)
        return products

    def block(self) -> "SparseBlock":
        return SparseBlock(self)

    def cross(self, some: Indices, others: Indices) -> Matrix:
        """Give the products of `some` standard columns (rows) with `others`."""
        by_row = self.stored[:, some].tocsr()
        starts, rows = by_row.indptr.astype(np.intp), by_row.indices.astype(np.uint32)
        out = np.outer(-self.offset[others], self.offset[some])
        parallel_map(
            lambda part: _cross(*self.storage, others[part], starts, rows, by_row.data, out[part]),
            shares(len(others), 5.0 * np.diff(self.starts)[others].sum()),
        )
        return out.T


class SparseBlock(Block):
    def __init__(self, source: SparseColumns) -> None:
        self.source = source
        self.members: Indices = np.empty(0, np.intp)

    def assign(self, slots: Indices, columns: Indices) -> None:
        size = max(len(self.members), int(slots.max(initial=-1)) + 1)
        self.members = np.resize(self.members, size)
        self.members[slots] = columns

    def cross(self, slots: Indices) -> Matrix:
        return self.source.cross(self.members[slots], self.members)

    def column(self, slot: int) -> Vector:
        column: Vector = self.source.holding(self.members[[slot]]).combine(np.ones((1, 1)))[0]
        return column

    def combine(self, coefs: Matrix) -> Matrix:
        out = np.outer(-coefs @ self.source.offset[self.members], self.source.root)
        parallel_map(
            lambda k: _combine(*self.source.storage, self.members, coefs[k].copy(), out[k]),
            range(len(coefs)),
        )
        return out

    def correlate(self, residual: Vector) -> Vector:
        out = self.source.offset[self.members] * -(self.source.root @ residual)
        _correlate(*self.source.storage, self.members, residual, out)
        return out


def sparse_moments(X: Design, Y: Matrix, weights: Vector) -> Moments:
    """Sum the moments of `[X, Y]`, at the cost of the non-zero products alone."""
    joined = sp.hstack([X, sp.csc_array(Y)], format="csc")
    columns = SparseColumns(joined, np.zeros(len(Y)), weights, centred=True)
    everything = np.arange(joined.shape[1])
    scale = columns.standard.scale
    scatter = columns.cross(everything, everything).T
    scatter *= scale * weights.sum()
    scatter *= scale[:, None]
    return Moments(float(weights.sum()), columns.origin, columns.remainder, scatter)


@kernel
def _standardise(
    starts: Indices, rows: Array, values: Vector, root: Vector, centred: bool, mean: Vector,
    scale: Vector,
) -> None:  # fmt: skip
    for j in range(len(mean)):
        total = square = 0.0
        for at in range(starts[j], starts[j + 1]):
            values[at] *= root[rows[at]]
            total += values[at] * root[rows[at]]
            square += values[at] * values[at]
        mean[j] = total if centred else 0.0
        scale[j] = np.sqrt(max(square - mean[j] * mean[j], 0.0))
        inverse = 1.0 / scale[j] if scale[j] > 0.0 else 0.0
        for at in range(starts[j], starts[j + 1]):
            values[at] *= inverse


@kernel
def _multiply(
    starts: Indices,
    rows: Array,
    values: Vector,
    stops: Indices,
    lanes: Array,
    start: int,
    stop: int,
    out: Array,
) -> None:
    for k in range(len(lanes)):
        vectors, products = lanes[k], out[_LANES * k :]
        for j in range(start, stop):
            a = b = c = d = 0.0
            for at in range(np.uint64(starts[j]), np.uint64(max(stops[j], starts[j]))):
                i, value = rows[at], values[at]
                a, b = a + value * vectors[i, 0], b + value * vectors[i, 1]
                c, d = c + value * vectors[i, 2], d + value * vectors[i, 3]
            products[0, j], products[1, j], products[2, j], products[3, j] = a, b, c, d


@kernel
def _cross(
    starts: Indices, rows: Array, values: Vector, members: Indices, row_starts: Indices,
    row_columns: Array, row_values: Vector, out: Matrix,
) -> None:  # fmt: skip
    for a, j in enumerate(members):
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            i, value = rows[at], values[at]
            for other in range(np.uint64(row_starts[i]), np.uint64(row_starts[i + 1])):
                out[a, row_columns[other]] += value * row_values[other]


@kernel
def _combine(
    starts: Indices, rows: Array, values: Vector, members: Indices, coef: Vector, out: Vector
) -> None:
    for a, j in enumerate(members):
        weight = coef[a]
        if weight != 0.0:
            for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
                out[rows[at]] += weight * values[at]


@kernel
def _correlate(
    starts: Indices, rows: Array, values: Vector, members: Indices, residual: Vector, out: Vector
) -> None:
    for a, j in enumerate(members):
        total = 0.0
        for at in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            total += values[at] * residual[rows[at]]
        out[a] += total
