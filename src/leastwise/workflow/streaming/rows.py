"""Rows that are known by their moments, and otherwise only through passes."""

import operator
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NoReturn

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.moments import Moments
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Vector
from leastwise.workflow.streaming.passes import Passes, Reader
from leastwise.workflow.streaming.tally import Tally


class StreamedRows(Rows):
    """Some cells of a streamed table. Where `Rows` takes positions of rows, this takes cells."""

    in_memory = False

    def __init__(
        self, by_cell: list[list[Moments]], counts: Indices, tally: Tally, passes: Passes,
        read: Reader, weighted: bool, rounding: Vector | float,
    ) -> None:  # fmt: skip
        width = len(by_cell[0][0].origin) - 1
        super().__init__(
            np.empty((0, width)), np.zeros(1), np.ones(1) if weighted else None, rounding
        )
        self._by_cell, self._counts, self._tally, self._passes = by_cell, counts, tally, passes
        self._read = read
        self._cells = np.ones(len(counts), np.bool_)
        self._order = np.arange(len(by_cell[0]))

    def __len__(self) -> int:
        return int(self._counts[self._cells].sum())

    @property
    def index(self) -> NoReturn:
        raise InputError("This needs all the rows in memory, so it does not stream.")

    @property
    def rereadable(self) -> bool:
        return self._passes.source.rereadable

    @property
    def is_tall(self) -> bool:
        return True

    @property
    def fractional(self) -> bool:
        return self._tally.fractional

    @property
    def log_weight(self) -> float:
        return self._tally.log_weight

    @property
    def total_weight(self) -> float:
        return float(self.class_weights(len(self._order)).sum())

    def class_weights(self, n_classes: int) -> Vector:
        return np.array(
            [sum(self._by_cell[c][k].weight for c in self._cells.nonzero()[0]) for k in self._order]
        )

    def subset(self, index: Indices) -> "StreamedRows":
        rows = copy(self)
        rows._cells = np.isin(np.arange(len(self._cells)), index)
        return rows

    def union(self, parts: Sequence[Any]) -> "StreamedRows":
        return self.subset(np.any([part._cells for part in parts], axis=0).nonzero()[0])

    def recoded(self, order: Indices, n_classes: int) -> "StreamedRows":
        rows = copy(self)
        rows._order = self._order[order]
        return rows

    def class_moments(self, n_classes: int) -> list[Moments]:
        return [
            Moments.merge([self._by_cell[c][k] for c in self._cells.nonzero()[0]])
            for k in self._order
        ]

    def moments(self) -> Moments:
        return Moments.merge(self.class_moments(len(self._order)))

    def mean_squared_errors(self, path: ModelPath) -> Vector:
        return self.moments().errors_of(path)

    def total(self, task: Callable[[Rows], Any], merge: Any = operator.add) -> Any:
        order, n_classes = self._order, len(self._by_cell[0])
        renumbered = task if n_classes == 1 else lambda rows: task(rows.recoded(order, n_classes))
        return self._passes.total(self._read, self._cells, renumbered, merge)

    def each(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self._passes.together(task, items)
