"""The likelihood of rows in memory, for a dense design and for a sparse one."""

import numpy as np
import scipy.sparse as sp

from leastwise.core.blas import add_cross_products
from leastwise.core.columns import Standard, reciprocal
from leastwise.core.dense_moments import read_only
from leastwise.core.jit import kernel
from leastwise.core.rows import Rows
from leastwise.core.sparse import SparseColumns
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.logistic import kernels
from leastwise.solvers.logistic.likelihood import Likelihood

_HARMLESS_OFFSET = 30.0  # standard deviations: beyond this, columns are centred in a copy


def in_memory(rows: Rows, n_classes: int, centred: bool, anchored: bool) -> Likelihood:
    kind = SparseLikelihood if rows.is_sparse else DenseLikelihood
    return kind(rows, n_classes, centred, anchored)


class DenseLikelihood(Likelihood):
    """It reads a float64, column-major X with modest offsets in place, and copies any other."""

    def __init__(self, rows: Rows, n_classes: int, centred: bool, anchored: bool) -> None:
        super().__init__(rows, n_classes, centred, anchored)
        design = rows.design()
        A = read_only(np.ascontiguousarray(design.T, dtype=np.float64))
        origin = A[:, self.share.argmax()] * centred
        remainder, scale = np.empty((2, len(A)))
        parallel_map(
            lambda part: _summarise(
                A[part], origin[part], self.share, centred, remainder[part], scale[part]
            ),
            shares(len(A), A.size),
        )
        if rows.check is not None and not scale.max() + np.abs(origin).max() < 1e100:
            rows.check()
        self._shift, self.pass_cost = origin + remainder, len(rows)
        self._describe(self._shift, scale, rows.precision)
        self._inverse = self.standard.inverse_scale()
        if (np.abs(self._shift) * self._inverse > _HARMLESS_OFFSET).any():
            A, self._shift = read_only(A - origin[:, None]), remainder
        self._A = A

    def restate(self, standard: Standard) -> None:
        self._shift = standard.mean - (self.standard.mean - self._shift)
        self._inverse = standard.inverse_scale()

    def _blocks(self) -> list[slice]:
        return spans(len(self.codes), -(-len(self.codes) // 2048))

    def _scores(self, at: slice, used: Indices, coefs: Matrix, out: Matrix) -> None:
        kernels.add_scores(self._A, at.start, used, coefs, out)

    def _multiply(self, at: slice, wanted: Indices, residuals: Matrix, out: Matrix) -> None:
        parallel_map(
            lambda part: kernels.multiply(self._A, at.start, wanted[part], residuals, out[part]),
            shares(len(wanted), len(wanted) * residuals.shape[1] / 4),
        )

    def _products(self, members: Indices, weights: Vector) -> Matrix:
        size, root = 1 + len(members), np.sqrt(weights)
        blocks = spans(len(root), max(-(-len(root) // 1024), 1 + (len(root) * size**2 > 4e7)))

        def add_up(part: slice) -> Matrix:
            lower = np.zeros((size, size))
            for at in blocks[part]:
                block = np.empty((size, at.stop - at.start))
                kernels.weigh(self._A, at.start, members, self._shift, root[at], block)
                add_cross_products(block.T, lower)
            return lower

        first, *others = parallel_map(
            add_up, shares(len(blocks), min(len(root) * size**2 / 40, 500_000))
        )
        for other in others:
            first += other
        _finish(first, np.append(1.0, self._inverse[members]))
        return first


class SparseLikelihood(Likelihood):
    def __init__(self, rows: Rows, n_classes: int, centred: bool, anchored: bool) -> None:
        super().__init__(rows, n_classes, centred, anchored)
        columns = SparseColumns(rows.design(), rows.y, rows.weights, centred)
        self._X = sp.csc_array(sp.diags_array(reciprocal(columns.root)) @ columns.stored)
        self._describe(columns.standard.mean, columns.standard.scale, rows.precision)
        self._shift, self._inverse = columns.offset, np.sign(self.standard.scale)
        self.pass_cost, self._raw = 8 * self._X.nnz / self._X.shape[1] + 1, rows.design

    def restate(self, standard: Standard) -> None:
        self._X, self._shift, self._inverse = self._raw(), standard.mean, standard.inverse_scale()

    def _blocks(self) -> list[slice]:
        return [slice(0, len(self.codes))]

    def _scores(self, at: slice, used: Indices, coefs: Matrix, out: Matrix) -> None:
        out += (self._X[:, used] @ coefs).T

    def _multiply(self, at: slice, wanted: Indices, residuals: Matrix, out: Matrix) -> None:
        out += self._X[:, wanted].T @ residuals.T

    def _products(self, members: Indices, weights: Vector) -> Matrix:
        X, shift, total = self._X[:, members], self._shift[members], weights.sum()
        products, sums = np.empty((1 + len(members),) * 2), X.T @ weights
        products[0] = products[:, 0] = np.append(total, sums - total * shift)
        products[1:, 1:] = (X.T @ (sp.diags_array(weights) @ X)).toarray()
        products[1:, 1:] -= np.outer(sums, shift) + np.outer(shift, products[0, 1:])
        _finish(products, np.append(1.0, self._inverse[members]))
        return products


@kernel
def _summarise(
    A: Matrix, origin: Vector, share: Vector, centred: bool, remainder: Vector, scale: Vector
) -> None:
    for j in range(len(A)):
        first = second = 0.0
        for i in range(len(share) * centred):
            first += share[i] * (A[j, i] - origin[j])
        mean = origin[j] + first
        for i in range(len(share)):
            second += share[i] * (A[j, i] - mean) ** 2
        remainder[j], scale[j] = (
            first,
            np.sqrt(max(second - ((mean - origin[j]) - first) ** 2, 0.0)),
        )


@kernel
def _finish(lower: Matrix, factors: Vector) -> None:
    """Scale a lower triangle on both sides, and mirror it."""
    for top in range(0, len(lower), 16):
        for j in range(min(top + 16, len(lower))):
            for i in range(max(top, j), min(top + 16, len(lower))):
                lower[i, j] = lower[j, i] = lower[i, j] * factors[i] * factors[j]
