"""Outer folds that score a method, each with the inner folds that tune it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.types import Indices
from leastwise.data.columns.frames import label
from leastwise.inputs.problem import Problem
from leastwise.tuning.folds import split

USUAL_FOLDS = 10
_FEW_ROWS, _MANY_ROWS = 300, 5000
_ROWS_A_GROUP, _ROWS_AN_EVENT = 50, 20  # the most that each is worth


def usual_folds(problem: Problem, time_ordered: bool) -> int:
    """Many rows need fewer folds. They count for less in a few groups, or beside a rare class."""
    n = len(problem.rows)
    most = 5 if problem.family.kind == "survival" else USUAL_FOLDS  # a fold is its own risk set
    if problem.cv_groups is not None:
        n_groups = pd.unique(problem.cv_groups[problem.rows.batch.index]).size
        n, most = min(n, _ROWS_A_GROUP * n_groups), min(max(n_groups, 3), most)
    if problem.strata is not None:
        counts = np.bincount(problem.strata)
        n = min(
            n,
            _ROWS_AN_EVENT * int(counts.sum() - (counts.max() if problem.n_classes else counts[0])),
        )
    return min(most, folds_for(n, time_ordered))


def folds_for(n_rows: int, time_ordered: bool) -> int:
    return USUAL_FOLDS if n_rows <= _FEW_ROWS else 5 if n_rows <= _MANY_ROWS or time_ordered else 3


@dataclass(frozen=True)
class NestedFolds:
    """A partition of the rows into folds, from which every training set is a union."""

    folds: list[Indices]
    time_ordered: bool
    groups: Indices | None = None
    """Each row's, where rows that belong together, such as copies, were kept in one fold."""
    n_blocks: int = 1
    """Into which each held-out fold is cut, so that few folds still give a standard error."""

    @classmethod
    def of(cls, problem: Problem, cv: Any, time_ordered: bool, random_state: Any) -> "NestedFolds":
        """If `cv` is None, the rows decide the number of folds."""
        rows = problem.rows.batch
        index = rows.index
        n_blocks = 1
        if cv is None:
            cv = usual_folds(problem, time_ordered)
            n_blocks = -(-USUAL_FOLDS // cv) if len(index) > _FEW_ROWS else 1
        wanted = cv + 2 * time_ordered
        if len(index) < wanted:
            raise InputError(
                f"{cv} folds need at least {wanted} rows, and only {len(index)} can be used. Add "
                f"rows, or ask for fewer folds ({option('cv')}, 3 or more)."
            )
        if time_ordered:  # the first outer fold needs two earlier folds, to tune on
            return cls(np.array_split(index, wanted), True, None, n_blocks).with_every_class(
                problem
            )
        groups = problem.cv_groups
        groups = None if groups is None else pd.factorize(groups[index])[0]  # whatever their names
        stand_in = Rows(np.empty((len(index), 0)), rows.y)
        pairs = split(
            stand_in,
            cv,
            groups,
            random_state,
            None if problem.strata is None else problem.strata[index],
        )
        folds = [index[test] for _, test in pairs if len(test)]
        return cls(folds, False, problem.cv_groups, n_blocks).with_every_class(problem)

    def with_every_class(self, problem: Problem) -> "NestedFolds":
        """Refuse folds in which a method would be scored on a class that it never saw."""
        if problem.family.classes is not None:
            counts = np.array(
                [problem.rows.part(fold).class_weights(problem.n_classes) for fold in self.folds]
            )
            for k in self.tested:
                absent = counts[self.training(k)].sum(axis=0) == 0
                if absent.any():
                    raise InputError(
                        f"Class {listing(map(label, problem.family.classes[absent]))} has too few "
                        "rows: some training set would have none. Add rows of it, merge it, or "
                        "remove it."
                    )
        return self

    def units(self, index: Indices) -> Indices:
        """Number the groups that some rows are in or, with none, the rows."""
        return np.arange(len(index)) if self.groups is None else pd.factorize(self.groups[index])[0]

    def blocks(self, index: Indices) -> Indices:
        """Give the block of each row of a fold."""
        units = self.units(index)
        count = min(self.n_blocks, units.max() + 1)
        return np.asarray(units * count // len(units) if self.time_ordered else units % count)

    @property
    def tested(self) -> range:
        """The folds that are held out."""
        return range(2 * self.time_ordered, len(self.folds))

    def training(self, k: int) -> list[int]:
        """Give the folds on which a method is trained before it is tested on fold k."""
        return [c for c in range(k if self.time_ordered else len(self.folds)) if c != k]

    def coarse(self, used: Sequence[int], count: int) -> list[tuple[Indices, Indices]]:
        """Give the training and held-out rows of at most `count` folds that tune on some folds."""
        runs = np.array_split(used, min(count + self.time_ordered, len(used)))
        merged = NestedFolds([self.rows(run) for run in runs], self.time_ordered)
        return [
            (merged.rows(train), merged.folds[k]) for train, k in merged.inner(range(len(runs)))
        ]

    def rows(self, some: Iterable[int]) -> Indices:
        return np.sort(np.concatenate([self.folds[c] for c in some]))

    def inner(self, used: Sequence[int]) -> list[tuple[list[int], int]]:
        """Give the training folds and the held-out fold of each fold that tunes on some folds."""
        if self.time_ordered:
            return [(list(used[:k]), used[k]) for k in range(1, len(used))]
        return [([c for c in used if c != held_out], held_out) for held_out in used]
