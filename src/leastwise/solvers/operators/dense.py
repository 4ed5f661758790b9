"""The operators of a dense design. Both read a column-major X in place, where that is exact."""

import numpy as np

from leastwise.core.blas import add_cross_products
from leastwise.core.columns import Standard
from leastwise.core.dense_columns import DenseColumns
from leastwise.core.dense_moments import read_only
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.operators import kernels
from leastwise.solvers.operators.base import Operator, RowLoss
from leastwise.solvers.operators.sparse import SparseOperator

_HARMLESS_OFFSET = 30.0  # standard deviations: beyond this, columns are centred in a copy
_BLOCK_ROWS = 2048
_HALVES = 500_000  # the work that `shares` cuts in two


def operator_of(rows: Rows, centred: bool, screened: bool = False) -> Operator:
    """Give the operator for rows in memory. Be `screened` if few columns will be used at once."""
    if rows.is_sparse:
        return SparseOperator(rows, centred)
    return (ScreenedOperator if screened and not rows.is_tall else DenseOperator)(rows, centred)


def _is_in_place(rows: Rows) -> bool:
    X = rows.X
    return (
        X.flags.f_contiguous
        and X.dtype == np.float64
        and np.array_equal(rows.index, np.arange(len(X)))
    )


def _by_column(rows: Rows) -> Matrix:
    """Give the columns as the rows of a matrix: X itself, or a copy made a block at a time."""
    if _is_in_place(rows):
        return read_only(rows.X.T)
    A = np.empty((rows.n_columns, len(rows)))
    rows.map_blocks(lambda X, at: np.copyto(A[:, at], X.T))
    return A


class DenseOperator(Operator):
    """Every column is stored, one to a row of `_A`."""

    _A: Matrix

    def __init__(self, rows: Rows, centred: bool) -> None:
        super().__init__(rows, centred)
        self.pass_cost = len(rows)
        self._store(rows)

    def _store(self, rows: Rows) -> None:
        A = _by_column(rows)
        origin = A[:, self.share.argmax()] * self._centred
        remainder, scale = np.empty((2, len(A)))

        def summarise(part: slice) -> None:
            kernels.summarise(
                read_only(A[part]),
                origin[part],
                self.share,
                self._centred,
                remainder[part],
                scale[part],
            )

        parallel_map(summarise, shares(len(A), A.size))
        if rows.check is not None and not scale.max() + np.abs(origin).max() < 1e100:
            rows.check()
        self._describe(origin + remainder, scale)
        self._inverse = self.standard.inverse_scale()
        if self._has_large_offset():
            self._A = np.subtract(A, origin[:, None], out=A if A.flags.writeable else None)
            self._shift = remainder
        else:
            self._A, self._shift = A, self.standard.mean

    def _has_large_offset(self) -> bool:
        offsets = np.abs(self.standard.mean) * self.standard.inverse_scale()
        return bool((offsets > _HARMLESS_OFFSET).any())

    def restate(self, standard: Standard) -> None:
        self._shift = standard.mean - (self.standard.mean - self._shift)
        self._inverse = standard.inverse_scale()

    def _blocks(self) -> list[slice]:
        count = -(-len(self.share) // _BLOCK_ROWS)
        return spans(len(self.share), count if count < 16 else -(-count // 16) * 16)  # equal shares

    def _halves(self, n_columns: int, vectors: Matrix) -> bool:
        """Whether to cut the columns in two for the threads, which have no blocks to share."""
        work = n_columns * vectors.shape[1] * (2 + len(vectors)) / 10
        return work > _HALVES and len(self.share) <= _BLOCK_ROWS

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        A = read_only(self._A)
        if not self._halves(len(places), out):
            kernels.add_scores(A, at.start, places, coefs, out)
            return
        parts = spans(len(places), 2)
        outs = [out, np.zeros_like(out)]
        parallel_map(
            lambda i: kernels.add_scores(A, at.start, places[parts[i]], coefs[parts[i]], outs[i]),
            range(2),
        )
        out += outs[1]

    def _multiply(self, at: slice, places: Indices, residuals: Matrix, out: Matrix) -> None:
        A = read_only(self._A)
        if not self._halves(len(places), residuals):
            kernels.multiply(A, at.start, places, residuals, out)
            return
        parallel_map(
            lambda part: kernels.multiply(A, at.start, places[part], residuals, out[part]),
            spans(len(places), 2),
        )

    def _weighed(self, at: slice, places: Indices, shift: Vector, root: Vector) -> Matrix:
        block = np.empty((1 + len(places), at.stop - at.start))
        kernels.weigh(read_only(self._A), at.start, places, shift, root[at], block)
        return block

    def products(self, members: Indices, weights: Vector) -> Matrix:
        size, root = 1 + len(members), np.sqrt(weights)
        places, shift = self._places(members), self._shift[members]
        work = len(root) * size**2 / 40
        blocks = spans(len(root), max(-(-len(root) // 1024), 1 + (work > 2 * _HALVES)))

        def add_up(part: slice) -> Matrix:
            lower = np.zeros((size, size))
            for at in blocks[part]:
                add_cross_products(self._weighed(at, places, shift, root).T, lower)
            return lower

        first, *others = parallel_map(add_up, shares(len(blocks), min(work, _HALVES)))
        for other in others:
            first += other
        kernels.scale_and_mirror(first, np.append(1.0, self._inverse[members]))
        return first


class ScreenedOperator(DenseOperator):
    """It surveys a float32 image. Unless X is read in place, a column is stored when first used."""

    def _store(self, rows: Rows) -> None:
        self.columns = DenseColumns(rows.X, rows.index, rows.y, rows.weights, self._centred, True)
        self._describe(self.columns.standard.mean, self.columns.standard.scale)
        X, p = rows.X, rows.n_columns
        if _is_in_place(rows) and not self._has_large_offset():
            self._A, self._place = X.T, np.arange(p)
            self._shift = self.standard.mean
            self._inverse = self.standard.inverse_scale()
        else:
            self._A = np.empty((0, len(rows)))
            self._place = np.full(p, -1)
            self._shift = np.zeros(p)
            self._inverse = np.sign(self.standard.scale)

    def _places(self, columns: Indices) -> Indices:
        new, n = columns[self._place[columns] < 0], len(self.share)
        if len(new):
            self._place[new] = len(self._A) + np.arange(len(new))
            # This grows without a second copy. It is safe, since no view of `_A` outlives a call.
            self._A.resize((len(self._A) + len(new), n), refcheck=False)

            def fill(part: slice) -> None:
                self._A[self._place[new[part]]] = self.columns.take(new[part]) / self.columns.root

            parallel_map(fill, spans(len(new), len(new) * n // 100_000))
        return self._place[columns]

    def survey(self, members: Indices, thetas: Array, loss: RowLoss) -> tuple[Array, Vector]:
        n_models, _, n_scores = thetas.shape
        residuals = self.scores(members, thetas)
        loss(slice(0, len(self.share)), residuals)
        residuals /= self.columns.root
        lengths = np.linalg.norm(residuals, axis=1).reshape(n_models, n_scores).max(axis=1)
        gradients = self.columns.screen(residuals, members).reshape(n_models, n_scores, -1)
        return gradients.transpose(0, 2, 1), self.columns.screen_error * lengths
