"""A batch of weighted rows in memory."""

from collections.abc import Callable
from copy import copy
from typing import TypeVar, cast

import numpy as np

from leastwise.core.dense_moments import take_rows
from leastwise.core.design import Design
from leastwise.core.path import CoefPath
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import EPSILON, AnyMatrix, Array, Indices, Matrix, Vector

Result = TypeVar("Result")


def _nothing() -> None:
    """Stand for a check that has been made already."""


class Rows:
    """Rows `index` of a design that is shared, never copied. Rows of weight 0 are left out.

    `rounding` is the relative rounding of each column as it was stored. `clusters` labels each row
    of the design, where errors correlate within labels. `offset` is a known part of each row's
    score.
    """

    def __init__(
        self, X: AnyMatrix | Design, y: Array, weights: Vector | None = None,
        rounding: Vector | float = EPSILON, clusters: Array | None = None,
        offset: Vector | None = None,
    ) -> None:  # fmt: skip
        self.design = Design.of(X)
        self.all_y = y
        self.all_weights = weights
        self.rounding = rounding
        self.clusters = clusters
        self.all_offset = offset
        self.index: Indices = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        self.check: Callable[[], object] = _nothing
        """Names a bad entry of X, if there is one. Whoever sums a large X calls it on overflow."""

    def __len__(self) -> int:
        return len(self.index)

    @property
    def n_columns(self) -> int:
        return self.design.shape[1]

    @property
    def is_sparse(self) -> bool:
        """Whether most entries are 0, and are not stored."""
        return not self.design.is_dense

    @property
    def y(self) -> Array:
        return self.all_y[self.index]

    @property
    def weights(self) -> Vector:
        return np.ones(len(self)) if self.all_weights is None else self.all_weights[self.index]

    @property
    def offset(self) -> Vector:
        return np.zeros(len(self)) if self.all_offset is None else self.all_offset[self.index]

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.all_weights is None else self.weights.sum())

    def subset(self, index: Indices) -> "Rows":
        """Give other rows of the same design, by their positions in it."""
        rows = copy(self)
        rows.index = index if self.all_weights is None else index[self.all_weights[index] > 0]
        return rows

    def with_design(self, X: AnyMatrix | Design, rounding: Vector | float = EPSILON) -> "Rows":
        """Give these rows alone, with other columns. X has a row for each."""
        weights = None if self.all_weights is None else self.weights
        offset = None if self.all_offset is None else self.offset
        return Rows(X, self.y, weights, rounding, offset=offset)

    def scaled(self, factor: float) -> "Rows":
        rows = copy(self)
        assert self.all_weights is not None
        rows.all_weights = factor * self.all_weights
        return rows

    def leading(self, n_columns: int) -> "Rows":
        rows = copy(self)
        rows.design = self.design.take_columns(np.arange(n_columns))
        rows.rounding = np.broadcast_to(self.rounding, self.n_columns)[:n_columns]
        return rows

    def with_target(self, y: Array) -> "Rows":
        rows = copy(self)
        rows.all_y = y
        return rows

    def recoded(self, order: Indices, n_classes: int) -> "Rows":
        """Give the rows with class `order[k]` renumbered as k."""
        codes = np.zeros(n_classes)
        codes[order] = np.arange(len(order))
        return self.with_target(codes[self.all_y.astype(np.intp)])

    def matrix(self) -> AnyMatrix:
        """Give these rows as a plain matrix, which may be a copy."""
        return self.design.take_rows(self.index).to_matrix()

    def predictions(self, path: CoefPath) -> Matrix:
        """Give each model's scores, with the offset, one model a column."""
        values = path.values.reshape(path.intercepts.size, len(path.support)).T
        if self.is_sparse:
            used = self.design.take_columns(path.support).take_rows(self.index)
            products = np.ascontiguousarray(used.matvec(values.T).T)
        else:
            products = np.concatenate(self.map_blocks(lambda X, _: X[:, path.support] @ values))
        if self.all_offset is not None:
            products += self.offset[:, None]
        return products.reshape(len(self), *path.intercepts.shape) + path.intercepts

    def reduce_blocks(
        self, absorb: Callable[[Result | None, AnyMatrix, slice], Result], least_rows: int = 256
    ) -> list[Result]:
        """Fold cache-sized blocks of X into a few totals, one for each run of blocks.

        `absorb` takes the total so far, a block, and the block's place among these rows.
        """
        index = self.index
        n = len(self)
        p = self.n_columns
        X = self.matrix().tocsr() if self.is_sparse else self.design.to_matrix()
        blocks = spans(n, -(-n // max(least_rows, 256, 400_000 // max(p, 1))))

        def run(share: slice) -> Result:
            total = None
            for at in blocks[share]:
                total = absorb(total, X[at] if self.is_sparse else take_rows(X, index[at]), at)
            return cast(Result, total)

        return parallel_map(run, shares(len(blocks), n * p if p < 1000 else min(n * p, 500_000)))

    def map_blocks(self, task: Callable[[AnyMatrix, slice], Result]) -> list[Result]:
        """Apply `task` to each cache-sized block of X and its place among these rows."""

        def absorb(results: list[Result] | None, X: AnyMatrix, at: slice) -> list[Result]:
            return [*(results or []), task(X, at)]

        return [result for run in self.reduce_blocks(absorb) for result in run]
