"""Outer folds that score a method, each with the inner folds that tune it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.errors import InputError, listing
from leastwise.core.rows import Rows
from leastwise.core.types import Indices
from leastwise.data.frames import label
from leastwise.estimators.problem import Problem
from leastwise.tuning.folds import Fold, Folds, leave_each_out, split


@dataclass(frozen=True)
class Nesting:
    """A partition of the rows into cells, from which every training set is a union."""

    cells: list[Indices]
    time_ordered: bool

    @classmethod
    def of(cls, problem: Problem, cv: Any, time_ordered: bool, random_state: Any) -> "Nesting":
        rows = problem.rows
        index, wanted = rows.index, cv + 2 * time_ordered
        if len(index) < wanted:
            raise InputError(
                f"{cv} folds need at least {wanted} rows, and only {len(index)} can be used. Add "
                "rows, or ask for fewer folds (--folds, 3 or more)."
            )
        if time_ordered:  # the first outer fold needs two earlier cells, to tune on
            return cls(np.array_split(index, wanted), True).with_every_class(problem)
        groups = None if problem.cv_groups is None else problem.cv_groups[index]
        stand_in = Rows(np.empty((len(index), 0)), rows.y)
        pairs = split(
            stand_in,
            cv,
            groups,
            random_state,
            None if problem.strata is None else problem.strata[index],
        )
        return cls([index[test] for _, test in pairs if len(test)], False).with_every_class(problem)

    def with_every_class(self, problem: Problem) -> "Nesting":
        """Refuse folds in which a method would be scored on a class that it never saw."""
        if problem.classes is not None:
            counts = np.array(
                [problem.rows.subset(cell).class_weights(problem.n_classes) for cell in self.cells]
            )
            for k in self.tested:
                absent = counts[self.training(k)].sum(axis=0) == 0
                if absent.any():
                    raise InputError(
                        f"Class {listing(map(label, problem.classes[absent]))} has too few rows: "
                        "some training set would have none. Add rows of it, merge it, or remove it."
                    )
        return self

    @property
    def tested(self) -> range:
        """The cells that are held out."""
        return range(2 * self.time_ordered, len(self.cells))

    def training(self, k: int) -> list[int]:
        """Give the cells on which a method is trained before it is tested on cell k."""
        return [c for c in range(k if self.time_ordered else len(self.cells)) if c != k]

    def folds(self, cells: Sequence[Rows]) -> Folds:
        """Give the folds that tune on some cells."""
        if not self.time_ordered:
            return leave_each_out(cells[0], cells)
        union: Callable[[Sequence[Rows]], Rows] = cells[0].union
        folds = [Fold(union(cells[:k]), cells[k]) for k in range(1, len(cells))]
        return Folds(union(cells), folds, cells)
