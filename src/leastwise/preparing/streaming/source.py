"""Rows that are known by their moments, and otherwise only through passes."""

import operator
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.preparing.streaming.passes import Reader, SharedPasses


class StreamSource(DataSource):
    """Some folds of a streamed table. `by_fold` has the moments of each fold and class."""

    def __init__(
        self, by_fold: list[list[Moments]], counts: Indices, weight_summary: tuple[bool, float],
        passes: SharedPasses, read: Reader, is_weighted: bool, rounding: Vector | float,
    ) -> None:  # fmt: skip
        self._by_fold = by_fold
        self._counts = counts
        self._summary = weight_summary
        self._passes = passes
        self._read = read
        self.rereadable = passes.source.rereadable
        self.n_columns = len(by_fold[0][0].origin) - 1
        self._changes: tuple[Callable[[Rows], Rows], ...] = ()
        self.is_weighted, self.rounding = is_weighted, rounding
        self._has_moments = True
        self._folds = np.arange(len(counts))
        self._order = np.arange(len(by_fold[0]))

    def __len__(self) -> int:
        return int(self._counts[self._folds].sum())

    @property
    def total_weight(self) -> float:
        return float(self.class_weights(len(self._order)).sum())

    def weight_summary(self) -> tuple[bool, float]:
        return self._summary

    def class_weights(self, n_classes: int) -> Vector:
        return np.array([sum(self._by_fold[c][k].weight for c in self._folds) for k in self._order])

    def class_moments(self, n_classes: int) -> list[Moments]:
        return [Moments.merge([self._by_fold[c][k] for c in self._folds]) for k in self._order]

    def moments(self) -> Moments:
        return Moments.merge(self.class_moments(len(self._order)))

    def part(self, index: Indices) -> Self:
        rows = copy(self)
        rows._folds = np.unique(index)
        return rows

    def union(self, parts: Sequence[Self]) -> Self:
        return self.part(np.concatenate([part._folds for part in parts]))

    def recoded(self, order: Indices, n_classes: int) -> Self:
        rows = copy(self)
        rows._order = self._order[order]
        return rows

    def scaled(self, factor: float) -> Self:
        rows = self._changed(
            lambda each: replace(each, weight=factor * each.weight, scatter=factor * each.scatter),
            operator.methodcaller("scaled", factor),
        )
        rows._summary = True, self._summary[1] + self._counts.sum() * float(np.log(factor))
        return rows

    def leading(self, n_columns: int) -> Self:
        columns = np.append(np.arange(n_columns), self.n_columns)
        rows = self._changed(
            lambda each: each.select(columns), operator.methodcaller("leading", n_columns)
        )
        rows.rounding = np.broadcast_to(self.rounding, self.n_columns)[:n_columns]
        rows.n_columns = n_columns
        return rows

    def with_columns(self, make: Callable[[Rows], Matrix]) -> Self:
        rows = self._changed(lambda each: each, lambda batch: batch.with_design(make(batch)))
        rows._has_moments = False
        return rows

    def known_moments(self) -> Moments | None:
        return self.moments() if self._has_moments else None

    def _changed(
        self, of_moments: Callable[[Moments], Moments], of_rows: Callable[[Rows], Rows]
    ) -> Self:
        rows = copy(self)
        rows._by_fold = [list(map(of_moments, by_class)) for by_class in self._by_fold]
        rows._changes = (*self._changes, of_rows)
        return rows

    def map_reduce(self, task: Callable[[Rows], Any], merge: Any = operator.add) -> Any:
        order = self._order
        n_classes = len(self._by_fold[0])
        changes = self._changes

        def renumbered(rows: Rows) -> Any:
            for change in changes:
                rows = change(rows)
            return task(rows if n_classes == 1 else rows.recoded(order, n_classes))

        wanted = np.isin(np.arange(len(self._counts)), self._folds)
        return self._passes.total(self._read, wanted, renumbered, merge)

    def each(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._passes.together(task, items)
