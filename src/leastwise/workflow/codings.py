"""The designs on which `compare` scores its methods. None depends on the names of levels.

Levels are put in the order in which they first appear. Methods that move whole terms use contrasts
in that order, and penalised methods use a column for every level. Both are scored on the second
design, where a level that the training rows lack gets the mean effect of the others.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.core.path import ModelPath, mapped
from leastwise.core.rows import Rows
from leastwise.core.types import Indices
from leastwise.data import recoding
from leastwise.estimators.problem import Problem
from leastwise.tuning.folds import Fold, Folds
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.nesting import Nesting
from leastwise.workflow.streaming.dataset import StreamedDataset


class Codings:
    """Both designs of every row, with transforms and fills learnt from the rows `train`, or all."""

    def __init__(
        self, dataset: Dataset | StreamedDataset, nesting: Nesting, train: Indices | None = None
    ) -> None:
        self._nesting = nesting
        encoder = dataset.encoder(train)
        tables = dataset.level_weights(encoder, nesting.cells)
        self._level_weights = {v: table.to_numpy() for v, table in tables.items()}
        ordered = recoding.with_levels(encoder, {v: list(t.index) for v, t in tables.items()})
        wide = recoding.with_every_level(ordered, compact=dataset.formula.intercept)
        self.is_original = train is None and not tables
        """Whether both designs are simply that of the formula."""
        self._contrasts = self._wide = self._in_cells(
            dataset.problem() if self.is_original else dataset.encoded(ordered)
        )
        self._embedding = None
        if tables and wide.products != ordered.products:
            self._wide = self._in_cells(dataset.encoded(wide))
            self._embedding = recoding.embedding(ordered, wide)

    def _in_cells(self, problem: Problem) -> tuple[Problem, list[Rows]]:
        """Cut a problem into cells, and make the pass that every training set shares."""
        cells = [problem.rows.subset(index) for index in self._nesting.cells]
        Folds(problem.rows, [], cells).prepare()
        return replace(problem, unit_free=True), cells

    def training(self, used: Sequence[int], every_level: bool) -> Problem:
        """Give the problem on some cells, with the folds that tune on them."""
        problem, cells = self._wide if every_level else self._contrasts

        def union(some: Sequence[int]) -> Rows:
            return problem.rows.union([cells[c] for c in some])

        folds = [
            Fold(union(train), cells[test], self._completion(train, test) if every_level else None)
            for train, test in self._nesting.inner(used)
        ]
        return problem.within(Folds(union(used), folds, [cells[c] for c in used]))

    def test_rows(self, tested: int) -> Rows:
        return self._wide[1][tested]

    def for_test(self, tested: int) -> Callable[[ModelPath, bool], ModelPath]:
        """Give the function that readies a fit, under either coding, for an outer test cell."""
        complete = self._completion(self._nesting.training(tested), tested)

        def ready(path: ModelPath, every_level: bool) -> ModelPath:
            if not every_level and self._embedding is not None:
                path = mapped(path, self._embedding)
            return path if complete is None else complete(path)

        return ready

    def _completion(self, train: list[int], test: int) -> Callable[[ModelPath], ModelPath] | None:
        unseen = {}
        for v, weights in self._level_weights.items():
            seen = weights[:, train].sum(axis=1)
            absent = (seen == 0) & (weights[:, test] > 0)
            if np.any(absent):
                unseen[v] = absent, seen / seen.sum()
        if not unseen:
            return None
        return partial(mapped, matrix=recoding.typical_levels(self._wide[0].encoder, unseen))
