"""A set of weighted rows: the whole data, a training set or a held-out fold."""

import operator
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from leastwise.core.columns import Columns, Gram
from leastwise.core.dense_columns import DenseColumns
from leastwise.core.dense_moments import dense_moments, take_rows
from leastwise.core.limits import check_factor_size
from leastwise.core.moments import Moments
from leastwise.core.path import ModelPath
from leastwise.core.sparse import SparseColumns, sparse_moments
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import EPSILON, Array, Design, Indices, Matrix, Vector

Result = TypeVar("Result")


class Rows:
    """Rows `index` of a design that is shared, never copied. Rows of weight 0 are left out.

    A union of subsets merges their moments. That is how all the training sets of a
    cross-validation come from one pass. `rounding` is the relative rounding of each column as
    it was stored.
    """

    in_memory = True

    def __init__(
        self,
        X: Design,
        y: Array,
        weights: Vector | None = None,
        rounding: Vector | float = EPSILON,
    ) -> None:
        self.X, self.all_y, self.all_weights, self.rounding = X, y, weights, rounding
        self.parts: Sequence[Rows] = ()
        self._index = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        self._moments: Moments | None = None
        self._by_class: list[Moments] | None = None
        self.clusters: Array | None = None
        """A label for each row of the design, where errors correlate within labels."""
        self.check: Callable[[], None] | None = None
        """Raises an error that names a bad cell of X, if X has not been checked for one yet."""

    def __len__(self) -> int:
        return sum(map(len, self.parts)) if self.parts else len(self._index)

    @property
    def index(self) -> Indices:
        if not self.parts:
            return self._index
        member = np.zeros(len(self.all_y), np.bool_)
        for part in self.parts:
            member[part.index] = True
        return np.flatnonzero(member)

    @property
    def n_columns(self) -> int:
        return int(self.X.shape[1])

    @property
    def y(self) -> Array:
        return self.all_y[self.index]

    @property
    def weights(self) -> Vector:
        return np.ones(len(self)) if self.all_weights is None else self.all_weights[self.index]

    @property
    def total_weight(self) -> float:
        if self.parts:
            return sum(part.total_weight for part in self.parts)
        return float(len(self) if self.all_weights is None else self.weights.sum())

    @property
    def fractional(self) -> bool:
        """Whether some weight is not a whole number."""
        return self.all_weights is not None and bool((self.all_weights % 1).any())

    @property
    def log_weight(self) -> float:
        return float(np.log(self.weights).sum())

    @property
    def rereadable(self) -> bool:
        return True

    def class_weights(self, n_classes: int) -> Vector:
        return np.bincount(self.y.astype(np.intp), self.weights, n_classes).astype(np.float64)

    def total(self, task: Callable[["Rows"], Any], merge: Any = operator.add) -> Any:
        """Merge `task` over pieces of these rows. In memory there is one piece, and no pass."""
        return task(self)

    def each(self, task: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        """Run several jobs on these rows side by side."""
        return parallel_map(task, items)

    def recoded(self, order: Indices, n_classes: int) -> "Rows":
        """Give the rows with class `order[k]` renumbered as k."""
        if np.array_equal(order, np.arange(n_classes)):
            return self
        codes = np.zeros(n_classes)
        renumbered = self.subset(self.index)
        codes[order] = np.arange(len(order))
        renumbered.all_y = codes[self.all_y.astype(np.intp)]
        return renumbered

    @property
    def is_sparse(self) -> bool:
        return bool(sp.issparse(self.X))

    @property
    def is_tall(self) -> bool:
        """Whether the moments are a cheaper way to the answer than work on single columns."""
        p = self.n_columns
        return p <= 200 or (p <= min(len(self.all_y) // 2, 4000) and not self.is_sparse)

    @property
    def is_wide(self) -> bool:
        """Whether the products of the rows are a cheaper way to a full factor than the moments."""
        return self.n_columns > len(self) and not self.is_tall

    def subset(self, index: Indices) -> "Rows":
        """Give other rows of the same design, by their positions in it."""
        rows = copy(self)
        rows.parts, rows._moments, rows._by_class = (), None, None
        rows._index = index if self.all_weights is None else index[self.all_weights[index] > 0]
        return rows

    def union(self, parts: Sequence["Rows"]) -> "Rows":
        """Give the rows of disjoint subsets, sharing their moments."""
        if len(parts) == 1:
            return parts[0]
        rows = self.subset(np.empty(0, np.intp))
        rows.parts = parts
        return rows

    def targets(self) -> Iterator["Rows"]:
        """Give these rows once for each column of y, with one pass over X for all of them."""
        if self.all_y.ndim == 1:
            yield self
            return
        p = self.n_columns
        for k, y in enumerate(self.all_y.T):
            single = self.subset(self.index)
            single.all_y = y
            if self.is_tall:
                single._moments = self.moments().select(np.append(np.arange(p), p + k))
            yield single

    def moments(self) -> Moments:
        """Give the moments of the columns followed by the targets."""
        if self._moments is not None:
            return self._moments
        if self.parts:  # not kept: a merge is cheap, and there are many training sets
            return Moments.merge([part.moments() for part in self.parts if len(part)])
        check_factor_size(self.n_columns)
        Y = self.y.reshape(len(self), -1)
        if self.is_sparse:
            self._moments = sparse_moments(self.design(), Y, self.weights)
        else:
            with np.errstate(all="ignore"):
                moments = dense_moments(self.X, self.index, Y, self.weights)
                size = (moments.scatter.diagonal() / moments.weight + moments.mean**2).max()
            if self.check is not None and not size < 1e200:
                self.check()
            self._moments = moments
        return self._moments

    def class_moments(self, n_classes: int) -> list[Moments]:
        """Give the moments of each class, where the target holds class numbers."""
        if self.parts:
            by_part = [part.class_moments(n_classes) for part in self.parts]
            return [Moments.merge(each) for each in zip(*by_part, strict=True)]
        if self._by_class is None:
            index, y = self.index, self.y
            classes = [self.subset(index[y == k]) for k in range(n_classes)]
            self._by_class = [
                each.moments() if len(each) else Moments.empty(self.n_columns + 1)
                for each in classes
            ]
        return self._by_class

    def columns(self, centred: bool, screened: bool = False) -> Columns:
        """Give the standard columns, for work on a few of them at a time, and for `screen`."""
        if self.check is not None and self.is_tall:
            self.check()
        if self.is_sparse:
            return SparseColumns(self.design(), self.y, self.weights, centred)
        return DenseColumns(self.X, self.index, self.y, self.weights, centred, screened)

    def standard_form(self, centred: bool) -> Gram | Columns:
        """Give the standard columns in the form that suits the shape."""
        return Gram(self.moments(), centred) if self.is_tall else self.columns(centred, True)

    def design(self) -> Design:
        """Give these rows of X. Unless they are consecutive, this is a copy."""
        if not self.is_sparse:
            return take_rows(self.X, self.index)
        whole = np.array_equal(self.index, np.arange(self.X.shape[0]))
        return self.X if whole else self.X[self.index]

    def predictions(self, path: ModelPath) -> Matrix:
        """Give each model's predictions, one model a column."""
        values = path.values.reshape(path.intercepts.size, len(path.support)).T
        if self.is_sparse:
            products: Matrix = self.X[:, path.support][self.index] @ values
        else:
            products = np.concatenate(self.map_blocks(lambda X, _: X[:, path.support] @ values))
        return products.reshape(len(self), *path.intercepts.shape) + path.intercepts

    def reduce_blocks(
        self, absorb: Callable[[Result | None, Design, slice], Result], least_rows: int = 256
    ) -> list[Result]:
        """Fold cache-sized blocks of X into a few totals, one for each run of blocks.

        `absorb` takes the total so far, a block, and the block's place among these rows.
        """
        index, n, p = self.index, len(self), self.n_columns
        X = self.design().tocsr() if self.is_sparse else self.X
        blocks = spans(n, -(-n // max(least_rows, 256, 400_000 // max(p, 1))))

        def run(share: slice) -> Result:
            total = None
            for at in blocks[share]:
                total = absorb(total, X[at] if self.is_sparse else take_rows(X, index[at]), at)
            return cast(Result, total)

        return parallel_map(run, shares(len(blocks), n * p if p < 1000 else min(n * p, 500_000)))

    def map_blocks(self, task: Callable[[Design, slice], Result]) -> list[Result]:
        """Apply `task` to each cache-sized block of X and its place among these rows."""

        def absorb(results: list[Result] | None, X: Design, at: slice) -> list[Result]:
            return [*(results or []), task(X, at)]

        return [result for run in self.reduce_blocks(absorb) for result in run]

    def mean_squared_errors(self, path: ModelPath) -> Vector:
        """Give each model's weighted mean squared error on these rows."""
        if self._moments is None:
            errors = (self.predictions(path) - self.y[:, None]) ** 2
            return self.weights @ errors / self.total_weight
        return self._moments.errors_of(path)
