"""Standard columns of a dense design."""

import numpy as np

from leastwise.core.blas import add_cross_products
from leastwise.core.columns import Block, Columns, reciprocal
from leastwise.core.dense_moments import read_only
from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.simd import aligned_zeros, padded
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Array, Indices, Matrix, Vector


class DenseColumns(Columns):
    """Standard columns of `X[index]`.

    If `screened`, there is a float32 image of them. It is half the size of X, twice as fast to
    multiply and the same for every layout. Blocks read X itself, so no answer has its error.
    """

    def __init__(
        self, X: Array, index: Indices, y: Vector, weights: Vector, centred: bool, screened: bool
    ) -> None:
        super().__init__(y, weights, centred)
        n, p = len(index), X.shape[1]
        self._X = X
        self._index = index
        self._has_every_row = np.array_equal(index, np.arange(len(X)))
        self._image = np.empty((p * screened, padded(n)), np.float32)
        self.screen_error = (n + 4) * float(np.finfo(np.float32).eps) / 2
        summary = np.empty((p, 3))

        def read(share: slice) -> None:
            length = share.stop - share.start
            for tile in spans(length, min(-(-length * n // 60_000), -(-length // 8))):
                columns = slice(share.start + tile.start, share.start + tile.stop)
                out = self._image[columns] if screened else np.empty((tile.stop - tile.start, n))
                self._standardise(columns, summary[columns], out)

        parallel_map(read, shares(p, 2.0 * n * p))
        self._describe(*summary.T.copy())

    def _standardise(self, columns: slice | Indices, summary: Matrix, out: Array) -> None:
        raw = self._X.T[columns]
        raw = raw if self._has_every_row else raw.take(self._index, axis=1)
        raw = read_only(np.ascontiguousarray(raw, dtype=np.float64))
        heaviest = self.heaviest if self.centred else -1
        _standardise(raw, self.share, self.root, self.target, heaviest, summary, out)

    def take(self, columns: Indices) -> Matrix:
        """Give some standard columns in float64, one a row."""
        out = np.empty((len(columns), len(self.target)))
        self._standardise(columns, np.empty((len(columns), 3)), out)
        return out

    def screen(self, residuals: Matrix, unwanted: Indices | None = None) -> Matrix:
        (k, n), (p, width) = residuals.shape, self._image.shape
        units = aligned_zeros((-(-k // 4) * 4, width), np.float32)
        norms = np.zeros(len(units))
        norms[:k] = np.linalg.norm(residuals, axis=1)
        units[:k, :n] = residuals * reciprocal(norms[:k])[:, None]
        out = np.empty((len(units), p))
        wanted = np.arange(p)
        if unwanted is not None:
            wanted, out[:, unwanted] = np.delete(wanted, unwanted), 0.0
        parallel_map(
            lambda part: _multiply(self._image, units, norms, wanted[part], out),
            shares(len(wanted), n * len(wanted) / 12),
        )
        return out[:k]

    def _tiles(self) -> list[Indices]:
        columns = np.arange(len(self.standard.scale))
        return [
            columns[tile]
            for tile in spans(len(columns), len(columns) * len(self.target) // 250_000)
        ]

    def correlate(self, residuals: Matrix) -> Matrix:
        return np.hstack(parallel_map(lambda tile: residuals @ self.take(tile).T, self._tiles()))

    def row_products(self, multipliers: Vector) -> Matrix:
        tiles, n = self._tiles(), len(self.target)

        def add_up(shard: slice) -> Matrix:
            lower = np.zeros((n, n))
            for tile in tiles[shard]:
                add_cross_products(self.take(tile) * multipliers[tile, None], lower)
            return lower

        lower: Matrix = np.sum(parallel_map(add_up, spans(len(tiles), 2)), axis=0)
        return lower + np.tril(lower, -1).T

    def block(self) -> "DenseBlock":
        return DenseBlock(self)


class DenseBlock(Block):
    def __init__(self, source: DenseColumns) -> None:
        self._source = source
        self._store = np.empty((0, len(source.target)))
        self.columns: Matrix = self._store
        """One column a row."""

    def assign(self, slots: Indices, columns: Indices) -> None:
        size = max(len(self.columns), int(slots.max(initial=-1)) + 1)
        if size > len(self._store):
            capacity = (
                min(size * 4 // 3 + 64, len(self._source.standard.scale))
                if len(self._store)
                else size
            )
            self._store = np.empty((capacity, self._store.shape[1]))
            self._store[: len(self.columns)] = self.columns
        self.columns = self._store[:size]

        def fill(part: slice) -> None:
            self.columns[slots[part]] = self._source.take(columns[part])

        parallel_map(fill, spans(len(slots), len(slots) * self._store.shape[1] // 100_000))

    def cross(self, slots: Indices) -> Matrix:
        chosen = self.columns[slots]
        out = np.empty((len(self.columns), len(slots)))
        parallel_map(
            lambda part: np.matmul(self.columns[part], chosen.T, out=out[part]),
            shares(len(out), min(out.size * chosen.shape[1] / 20, 500_000)),
        )
        return out.T

    def column(self, slot: int) -> Vector:
        column: Vector = self.columns[slot]
        return column

    def combine(self, coefs: Matrix) -> Matrix:
        if len(coefs) <= 2:  # for so few, BLAS would spend its time repacking the columns
            return np.array(parallel_map(lambda coef: coef @ self.columns, list(coefs))).reshape(
                len(coefs), self.columns.shape[1]
            )
        out = np.empty((len(coefs), self.columns.shape[1]))
        parallel_map(
            lambda part: np.matmul(coefs, self.columns[:, part], out=out[:, part]),
            shares(out.shape[1], min(self.columns.size, 500_000)),
        )
        return out

    def correlate(self, residual: Vector) -> Vector:
        parts = shares(len(self.columns), self.columns.size / 4)
        return np.concatenate(parallel_map(lambda part: self.columns[part] @ residual, parts))


@allocating_kernel
def _standardise(
    raw: Matrix, share: Vector, root: Vector, target: Vector, heaviest: int, summary: Matrix,
    out: Array,
) -> None:  # fmt: skip
    """Standardise each row of `raw` into `out`, and note its mean, scale and correlation."""
    n = raw.shape[1]
    shifted = np.empty(n)
    for j in range(len(raw)):
        origin = remainder = square = product = 0.0

        if heaviest >= 0:
            origin = raw[j, heaviest]
        for i in range(n):
            shifted[i] = raw[j, i] - origin
        if heaviest >= 0:
            for i in range(n):
                remainder += share[i] * shifted[i]
        for i in range(n):
            shifted[i] = (shifted[i] - remainder) * root[i]
            square += shifted[i] * shifted[i]
            product += shifted[i] * target[i]
        inverse = 1.0 / np.sqrt(square) if square > 0.0 else 0.0
        for i in range(n):
            out[j, i] = shifted[i] * inverse
        for i in range(n, out.shape[1]):
            out[j, i] = 0.0
        summary[j, 0] = origin + remainder
        summary[j, 1] = np.sqrt(square)
        summary[j, 2] = product * inverse


@kernel
def _multiply(image: Array, units: Array, norms: Vector, wanted: Indices, out: Matrix) -> None:
    """Set `out[:, wanted]` to `norms * units @ image[wanted].T`, for a multiple of 4 units.

    BLAS would spend most of its time repacking the image. Three columns by four units keep
    twelve sums in registers and read the image once, in three long runs that prefetch well.
    """
    third, last = (len(wanted) + 2) // 3, len(wanted) - 1
    for at in range(third):
        a, b, c = wanted[at], wanted[min(at + third, last)], wanted[min(at + 2 * third, last)]
        for k in range(0, len(units), 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = np.float32(0.0)
            for i in range(image.shape[1]):
                x, y, z = image[a, i], image[b, i], image[c, i]
                u = units[k, i]
                a0, b0, c0 = a0 + x * u, b0 + y * u, c0 + z * u
                u = units[k + 1, i]
                a1, b1, c1 = a1 + x * u, b1 + y * u, c1 + z * u
                u = units[k + 2, i]
                a2, b2, c2 = a2 + x * u, b2 + y * u, c2 + z * u
                u = units[k + 3, i]
                a3, b3, c3 = a3 + x * u, b3 + y * u, c3 + z * u
            norm = norms[k]
            out[k, a], out[k, b], out[k, c] = a0 * norm, b0 * norm, c0 * norm
            norm = norms[k + 1]
            out[k + 1, a], out[k + 1, b], out[k + 1, c] = a1 * norm, b1 * norm, c1 * norm
            norm = norms[k + 2]
            out[k + 2, a], out[k + 2, b], out[k + 2, c] = a2 * norm, b2 * norm, c2 * norm
            norm = norms[k + 3]
            out[k + 3, a], out[k + 3, b], out[k + 3, c] = a3 * norm, b3 * norm, c3 * norm
