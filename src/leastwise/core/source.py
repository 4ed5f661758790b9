"""The data as solvers see it: moments, passes over batches, and folds. Memory is one batch."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar, cast

import numpy as np

from leastwise.core.dense_moments import dense_moments
from leastwise.core.design import Sparse
from leastwise.core.errors import InputError
from leastwise.core.limits import check_matrix_size
from leastwise.core.matrix.sparse import sparse_moments
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map
from leastwise.core.types import Indices, Matrix, Vector

Result = TypeVar("Result")


class DataSource(ABC):
    """Weighted rows, of which there may be too many to hold. A union of parts shares their moments,
    which is how all the training sets of a cross-validation come from one pass.
    """

    n_columns: int
    rounding: Vector | float
    is_weighted: bool
    target_shape: tuple[int, ...] = ()
    has_offset = False
    """Never under squared error, where an offset is taken off the target."""
    in_memory = False
    rereadable = True
    is_tall = True
    """Whether the moments are a cheaper way to the answer than work on single columns."""
    memo: dict[Hashable, Any] | None = None
    """Set it to a dict where several methods will be fitted to these same rows."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def total_weight(self) -> float: ...

    @abstractmethod
    def weight_summary(self) -> tuple[bool, float]:
        """Say whether some weight is not a whole number, and give the sum of their logarithms."""

    @abstractmethod
    def class_weights(self, n_classes: int) -> Vector: ...

    @abstractmethod
    def moments(self) -> Moments:
        """Give the moments of the columns followed by the targets."""

    @abstractmethod
    def class_moments(self, n_classes: int) -> list[Moments]:
        """Give the moments of each class, where the target holds class numbers."""

    @abstractmethod
    def map_reduce(self, task: Callable[[Rows], Any], merge: Any = operator.add) -> Any:
        """Merge the results of `task` over the batches, in one pass."""

    @abstractmethod
    def part(self, index: Indices) -> Self:
        """Give some of the data: rows by position or, of a stream, whole folds by number."""

    @abstractmethod
    def union(self, parts: Sequence[Self]) -> Self:
        """Give the rows of disjoint parts."""

    @abstractmethod
    def recoded(self, order: Indices, n_classes: int) -> Self:
        """Give the data with class `order[k]` renumbered as k."""

    @abstractmethod
    def scaled(self, factor: float) -> Self:
        """Give the data with every weight multiplied."""

    @abstractmethod
    def leading(self, n_columns: int) -> Self:
        """Give the data with only its first columns."""

    def with_columns(self, make: Callable[[Rows], Matrix]) -> Self:
        """Give the data with other columns, which are made from each batch as it passes."""
        raise NotImplementedError

    def recall(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Compute something of these rows that other fits may want too. No caller may change it."""
        if self.memo is None:
            return compute()
        if key not in self.memo:
            self.memo[key] = compute()
        return cast(Result, self.memo[key])

    def known_moments(self) -> Moments | None:
        """Give the moments if they need no work."""
        return self.moments()

    def target_moments(self) -> Moments:
        return self.moments().select(np.array([self.n_columns]))

    def targets(self) -> Iterator[Self]:
        """Give the data once for each column of y."""
        yield self

    def each(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Run several jobs on this data side by side."""
        return parallel_map(task, items)

    @property
    def batch(self) -> Rows:
        """Every row at once."""
        raise InputError("This needs all the rows in memory, so it does not stream.")

    @property
    def is_wide(self) -> bool:
        """Whether the products of the rows are a cheaper way to a full factor than the moments."""
        return self.n_columns > len(self) and not self.is_tall


class MemorySource(DataSource):
    in_memory = True

    def __init__(self, rows: Rows, parts: Sequence["MemorySource"] = ()) -> None:
        """With `parts`, `rows` are any rows of their design."""
        self._rows = rows
        self._parts = parts
        p = rows.n_columns
        self.n_columns = p
        self.rounding = rows.rounding
        self.target_shape = rows.all_y.shape[1:]
        self.is_weighted = rows.all_weights is not None
        self.has_offset = rows.all_offset is not None
        self.is_tall = p <= 200 or (p <= min(len(rows.all_y) // 2, 4000) and not rows.is_sparse)
        self._length = sum(map(len, parts)) if parts else len(rows)
        self._moments: Moments | None = None
        self._of_target: Moments | None = None
        self._by_class: list[Moments] | None = None

    def __len__(self) -> int:
        return self._length

    @property
    def batch(self) -> Rows:
        if not self._parts:
            return self._rows
        member = np.zeros(len(self._rows.all_y), np.bool_)
        for part in self._parts:
            member[part.batch.index] = True
        return self._rows.subset(np.flatnonzero(member))

    @cached_property
    def total_weight(self) -> float:
        return sum(part.total_weight for part in self._parts) or self._rows.total_weight

    def weight_summary(self) -> tuple[bool, float]:
        weights = self.batch.weights if self.is_weighted else np.ones(1)
        return bool((weights % 1).any()), float(np.log(weights).sum())

    def class_weights(self, n_classes: int) -> Vector:
        rows = self.batch
        return np.bincount(rows.y.astype(np.intp), rows.weights, n_classes).astype(np.float64)

    def known_moments(self) -> Moments | None:
        return self._moments

    def moments(self) -> Moments:
        if self._parts:
            parts = [part for part in self._parts if len(part)]
            return self.recall("moments", lambda: Moments.merge([part.moments() for part in parts]))
        self._moments = self._moments or moments_of(self._rows)
        return self._moments

    def class_moments(self, n_classes: int) -> list[Moments]:
        if self._parts:
            by_part = [part.class_moments(n_classes) for part in self._parts]
            return [Moments.merge(each) for each in zip(*by_part, strict=True)]
        if self._by_class is None:
            rows, y = self._rows, self._rows.y
            self._by_class = [moments_of(rows.subset(rows.index[y == k])) for k in range(n_classes)]
        return self._by_class

    def target_moments(self) -> Moments:
        if self._of_target is None:
            rows = self.batch
            self._of_target = moments_of(Rows(np.empty((len(rows), 0)), rows.y, rows.weights))
        return self._of_target

    def map_reduce(self, task: Callable[[Rows], Any], merge: Any = operator.add) -> Any:
        return task(self.batch)

    def part(self, index: Indices) -> Self:
        return type(self)(self._rows.subset(index))

    def union(self, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else type(self)(self._rows.subset(_NONE), parts)

    def recoded(self, order: Indices, n_classes: int) -> Self:
        same = np.array_equal(order, np.arange(n_classes))
        return self if same else type(self)(self.batch.recoded(order, n_classes))

    def scaled(self, factor: float) -> Self:
        return type(self)(self.batch.scaled(factor))

    def leading(self, n_columns: int) -> Self:
        return type(self)(self.batch.leading(n_columns))

    def targets(self) -> Iterator[Self]:
        if not self.target_shape:
            yield self
        for k in range(sum(self.target_shape)):  # one pass over X serves them all
            single = type(self)(self.batch.with_target(self._rows.all_y[:, k]))
            p = self.n_columns
            if self.is_tall:
                single._moments = self.moments().select(np.append(np.arange(p), p + k))
            yield single


_NONE: Indices = np.empty(0, np.intp)


def moments_of(rows: Rows) -> Moments:
    check_matrix_size(rows.n_columns)
    if not len(rows):
        return Moments.empty(rows.n_columns + 1)
    Y = rows.y.reshape(len(rows), -1)
    if rows.design.block(Sparse):  # any of its columns may have a large offset
        return sparse_moments(rows.matrix(), Y, rows.weights)
    if rows.is_sparse:
        return rows.design.take_rows(rows.index).moments(Y, rows.weights)
    with np.errstate(all="ignore"):
        moments = dense_moments(rows.design.to_matrix(), rows.index, Y, rows.weights)
        if not (moments.scatter.diagonal() / moments.weight + moments.mean**2).max() < 1e200:
            rows.check()
    return moments
