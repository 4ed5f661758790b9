"""The standard columns of a large row-major design, which is read where it lies."""

import numpy as np

from leastwise.core.dense_moments import read_only
from leastwise.core.jit import kernel
from leastwise.core.matrix.base import StandardizedMatrix
from leastwise.core.matrix.dense import HARMLESS_OFFSET, DenseMatrix
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Indices, Matrix, Vector

# With fewer entries, a copy by columns is made. A path repays a larger one than a single fit does.
_LARGE, _LARGE_FOR_PATHS = 2_000_000, 25_000_000
_BLOCK = 200_000  # entries, which stay in the cache


class RowMajorMatrix(DenseMatrix):
    """Each pass takes a block of rows at a time. Large offsets are taken off a copy of it."""

    @staticmethod
    def suits(rows: Rows, for_path: bool) -> bool:
        X = rows.design.to_matrix()
        least = _LARGE_FOR_PATHS if for_path else _LARGE
        is_whole = X.size >= least and np.array_equal(rows.index, np.arange(len(X)))
        return bool(is_whole and X.flags.c_contiguous and len(X) >= 2 * X.shape[1] > 2)

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        StandardizedMatrix.__init__(self, rows, fit_intercept)
        self._rows, self.pass_cost = rows, len(rows)
        self._X = rows.design.to_matrix()
        self._has_every_row, self._image = True, None
        self._origin: Vector | None = None
        mean = self._X[self._heaviest] * np.float64(fit_intercept)
        with np.errstate(all="ignore"):
            mean += self._sums(mean)[0] * fit_intercept
            _, squares, products = self._sums(mean)
        if not np.abs([mean**2, squares]).max() < 1e200:
            rows.check()
        self._describe(mean, np.sqrt(squares), products / np.sqrt(squares + 1e-300))
        self._inverse = self.stats.inverse_scale()
        self._shift = mean
        if (np.abs(mean) * self._inverse > HARMLESS_OFFSET).any():
            self._origin, self._shift = mean, np.zeros(len(mean))

    def _block(self, at: slice) -> Matrix:
        block = self._X[at] if self._origin is None else self._X[at] - self._origin
        return read_only(np.asarray(block, np.float64))

    def _sums(self, origin: Vector) -> Matrix:
        """Give the columns' means, mean squares and mean products with the target, about a row."""
        blocks = self._blocks()

        def add_up(part: slice) -> Matrix:
            sums = np.zeros((3, len(self.columns)))
            for at in blocks[part]:
                _add_sums(self._block(at), origin, self.share[at], self.target[at], sums)
            return sums

        return np.asarray(sum(parallel_map(add_up, shares(len(blocks), self._X.size))))

    def _places(self, columns: Indices) -> Indices:
        return columns

    def _blocks(self) -> list[slice]:
        return spans(len(self._X), -(-self._X.size // _BLOCK))

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        every = np.zeros((len(out), len(self.columns)))
        every[:, places] = coefs.T
        if len(out) == 1:
            _add_row_products(self._block(at), every[0], out[0])
        else:
            out += (self._block(at) @ every.T).T

    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        out += (vectors @ self._block(at))[:, places]

    def _weighed(self, columns: Indices, root: Vector, start: int = 0) -> Matrix:
        block = np.empty((len(root), 1 + len(columns)))
        for at in spans(len(root), -(-len(root) * len(self.columns) // _BLOCK)):
            raw = self._block(slice(start + at.start, start + at.stop))
            _weigh(raw, columns, self._shift, root[at], block[at])
        return block.T

    def with_ones(self, columns: Indices) -> Matrix:
        return np.ascontiguousarray(super().with_ones(columns))


@kernel
def _add_sums(X: Matrix, origin: Vector, share: Vector, target: Vector, sums: Matrix) -> None:
    means, squares, products = sums[0], sums[1], sums[2]
    for i in range(len(X)):
        for j in range(len(origin)):
            centred = X[i, j] - origin[j]
            means[j] += share[i] * centred
            squares[j] += share[i] * centred * centred
            products[j] += share[i] * target[i] * centred


@kernel
def _add_row_products(X: Matrix, coef: Vector, out: Vector) -> None:
    for i in range(len(X)):
        total = 0.0
        for j in range(len(coef)):
            total += X[i, j] * coef[j]
        out[i] += total


@kernel
def _weigh(X: Matrix, columns: Indices, shift: Vector, root: Vector, out: Matrix) -> None:
    for i in range(len(X)):
        out[i, 0] = root[i]
        for a in range(len(columns)):
            j = np.uintp(columns[a])
            out[i, a + 1] = root[i] * (X[i, j] - shift[j])
