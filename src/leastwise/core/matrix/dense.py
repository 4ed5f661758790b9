"""The standard columns of a dense design."""

from functools import partial

import numpy as np

from leastwise.core.blas import add_cross_products
from leastwise.core.dense_moments import read_only
from leastwise.core.matrix import dense_kernels as kernels
from leastwise.core.matrix import sweeps
from leastwise.core.matrix.base import ColumnStats, StandardizedMatrix, Sweep
from leastwise.core.rows import Rows
from leastwise.core.simd import aligned_zeros, padded
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Array, Indices, Matrix, Vector, reciprocal

HARMLESS_OFFSET = 30.0  # standard deviations: beyond this, columns are centred in a copy
_BLOCK_ROWS = 2048
_HALVES = 500_000  # the work that `shares` cuts in two


class DenseMatrix(StandardizedMatrix):
    """Columns are the rows of `_A`. That is a column-major X itself, where its offsets are
    harmless. Otherwise it is a standardised copy or, if `screened`, of each column when it is first
    used.

    If `screened`, there is also a float32 image. It is half the size of X, twice as fast to
    multiply and the same for every layout. No answer has its error.
    """

    def __init__(
        self, rows: Rows, fit_intercept: bool, screened: bool, stats: ColumnStats | None
    ) -> None:
        super().__init__(rows, fit_intercept)
        X = rows.design.to_matrix()
        n = len(rows)
        p = rows.n_columns
        self._rows, self.pass_cost = rows, n
        self._has_every_row = np.array_equal(rows.index, np.arange(len(X)))
        self._image = np.empty((p, padded(n)), np.float32) if screened else None
        self._A: Matrix = np.empty((0, n))
        self._place = self.columns.copy()
        self._shift = np.zeros(p)
        in_place = X.flags.f_contiguous and X.dtype == np.float64 and self._has_every_row
        if stats is not None or not (in_place or screened):
            self._A = np.empty((p, n))
            rows.map_blocks(lambda block, at: np.copyto(self._A[:, at], block.T))
        if stats is not None:
            self._A -= stats.mean[:, None]
            self.stats = stats
            self._inverse = stats.inverse_scale()
            return
        self._summarise()
        self._inverse = np.sign(self.stats.scale)
        inverse = self.stats.inverse_scale()
        if in_place and (np.abs(self.stats.mean) * inverse <= HARMLESS_OFFSET).all():
            self._A = X.T
            self._shift = self.stats.mean
            self._inverse = inverse
        elif len(self._A) < p:
            self._place[:] = -1

    def _summarise(self) -> None:
        """Find the means and scales. Fill the image, or standardise a copy, on the way."""
        n, p = len(self.share), len(self.columns)
        summary = np.empty((p, 3))

        def read(share: slice) -> None:
            length = share.stop - share.start
            for tile in spans(length, min(-(-length * n // 60_000), -(-length // 8))):
                at = slice(share.start + tile.start, share.start + tile.stop)
                raw = self._A[at] if len(self._A) else self._raw(at)
                out = self._A[at] if self._image is None else self._image[at]
                self._standardise(raw, summary[at], out, self._image is not None)

        parallel_map(read, shares(p, 2.0 * n * p))
        if not np.abs(summary[:, :2]).max(initial=0.0) < 1e100:
            self._rows.check()
        self._describe(*summary.T.copy())

    def _raw(self, columns: slice | Indices) -> Matrix:
        raw = self._rows.design.to_matrix().T[columns]
        raw = raw if self._has_every_row else raw.take(self._rows.index, axis=1)
        return np.ascontiguousarray(raw, dtype=np.float64)

    def _standardise(self, raw: Matrix, summary: Matrix, out: Array, weighted: bool) -> None:
        heaviest = self._heaviest if self.fit_intercept else -1
        kernels.standardise(
            read_only(raw), self.share, self.root, self.target, heaviest, summary, out, weighted
        )

    def take(self, columns: Indices) -> Matrix:
        out = np.empty((len(columns), len(self.share)))
        self._standardise(self._raw(columns), np.empty((len(columns), 3)), out, False)
        out[self.stats.scale[columns] == 0] = 0.0
        return out

    def sweeper(self, columns: Indices) -> Sweep:
        return partial(sweeps.of_dense, self.take(columns) * self.root, np.arange(len(columns)))

    def _places(self, columns: Indices) -> Indices:
        new = columns[self._place[columns] < 0]
        n = len(self.share)
        if len(new):
            self._place[new] = len(self._A) + np.arange(len(new))
            # This grows without a second copy. It is safe, since no view of `_A` outlives a call.
            self._A.resize((len(self._A) + len(new), n), refcheck=False)

            def fill(part: slice) -> None:
                self._A[self._place[new[part]]] = self.take(new[part])

            parallel_map(fill, spans(len(new), len(new) * n // 100_000))
        return self._place[columns]

    def _blocks(self) -> list[slice]:
        count = -(-len(self.share) // _BLOCK_ROWS)
        return spans(len(self.share), count if count < 16 else -(-count // 16) * 16)  # equal shares

    def _halves(self, n_columns: int, vectors: Matrix) -> list[slice]:
        """Cut the columns in two for the threads, if those have no blocks of rows to share."""
        work = n_columns * vectors.shape[1] * (2 + len(vectors)) / 10
        return spans(n_columns, 1 + (work > _HALVES and len(self.share) <= _BLOCK_ROWS))

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        A = read_only(self._A)
        parts = self._halves(len(places), out)
        if len(parts) == 1:
            return kernels.add_scores(A, at.start, places, coefs, out)
        outs = [out, np.zeros_like(out)]
        parallel_map(
            lambda i: kernels.add_scores(A, at.start, places[parts[i]], coefs[parts[i]], outs[i]),
            range(2),
        )
        out += outs[1]
        return None

    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        A = read_only(self._A)
        parallel_map(
            lambda part: kernels.multiply(A, at.start, places[part], vectors, out, part.start),
            self._halves(len(places), vectors),
        )

    def _weighed(self, columns: Indices, root: Vector, start: int = 0) -> Matrix:
        """Give `root`, and then its product with each centred column, which must be stored."""
        block = np.empty((1 + len(columns), len(root)))
        kernels.weigh(
            read_only(self._A), start, self._place[columns], self._shift[columns], root, block
        )
        return block

    def with_ones(self, columns: Indices) -> Matrix:
        self._places(columns)
        block = self._weighed(columns, np.ones(len(self.share)))
        block[1:] *= self._inverse[columns, None]
        return block

    def sandwich(self, columns: Indices, weights: Vector) -> Matrix:
        size = 1 + len(self._places(columns))
        root = np.sqrt(weights)
        work = len(root) * size**2 / 40
        blocks = spans(len(root), max(-(-len(root) // 1024), 1 + (work > 2 * _HALVES)))

        def add_up(part: slice) -> Matrix:
            lower = np.zeros((size, size))
            for at in blocks[part]:
                add_cross_products(self._weighed(columns, root[at], at.start).T, lower)
            return lower

        first, *others = parallel_map(add_up, shares(len(blocks), min(work, _HALVES)))
        for other in others:
            first += other
        kernels.scale_and_mirror(first, np.append(1.0, self._inverse[columns]))
        return first

    def cross(self, some: Indices, others: Indices) -> Matrix:
        self._places(np.union1d(some, others))
        chosen = self._weighed(some, self.root)[1:]
        chosen *= self._inverse[some, None]
        out = np.empty((len(others), len(some)))

        def fill(tile: slice) -> None:
            np.matmul(self._weighed(others[tile], self.root)[1:], chosen.T, out=out[tile])
            out[tile] *= self._inverse[others[tile], None]

        parallel_map(
            fill,
            spans(len(others), 2 * (len(others) * len(self.root) // 200_000 + (out.size > 20_000))),
        )
        return out.T

    def row_products(self, multipliers: Vector) -> Matrix:
        n, p = len(self.share), len(self.columns)
        tiles = spans(p, p * n // 250_000)

        def add_up(shard: slice) -> Matrix:
            lower = np.zeros((n, n))
            for tile in tiles[shard]:
                block = self.take(self.columns[tile]) * multipliers[tile, None]
                add_cross_products(block, lower)
            return lower

        lower: Matrix = np.sum(parallel_map(add_up, spans(len(tiles), 2)), axis=0)
        kernels.scale_and_mirror(lower, self.root)
        return lower

    def screen(self, vectors: Matrix, unwanted: Indices) -> tuple[Matrix, Vector]:
        if (image := self._image) is None:
            return super().screen(vectors, unwanted)
        (k, n), (p, width) = vectors.shape, image.shape
        units = aligned_zeros((-(-k // 4) * 4, width), np.float32)
        vectors = vectors / self.root
        norms = np.zeros(len(units))
        norms[:k] = np.linalg.norm(vectors, axis=1)
        units[:k, :n] = vectors * reciprocal(norms[:k])[:, None]
        out = np.empty((len(units), p))
        wanted = np.delete(self.columns, unwanted)
        out[:, unwanted] = 0.0
        parallel_map(
            lambda part: kernels.screen(image, units, norms, wanted[part], out),
            shares(len(wanted), n * len(wanted) / 12),
        )
        return out[:k], (n + 4) * float(np.finfo(np.float32).eps) / 2 * norms[:k]
