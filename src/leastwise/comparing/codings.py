"""The designs on which `compare` scores its methods. None depends on the names of levels.

Levels are put in the order in which they first appear. Methods that move whole terms use contrasts
in that order, and penalised methods use a column for every level. Both are scored on the second
design, where a level that the training rows lack gets the mean effect of the others.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial

import numpy as np

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.core.path import CoefPath, mapped
from leastwise.core.source import DataSource
from leastwise.core.types import Indices
from leastwise.data.encoding import recoding
from leastwise.inputs.problem import Problem
from leastwise.preparing.dataset import Dataset
from leastwise.tuning.folds import Fold, Folds

_MAX_REMEMBERED = 1200  # folds times columns: up to here, all their matrices take under 30 MB


def _remembering(rows: DataSource) -> DataSource:
    if rows.in_memory:
        rows.memo = {}
    return rows


def _as_written(
    dataset: Dataset,
    folds: list[Indices],
    train: Indices | None,
    is_unpooled: bool,
    is_in_order: bool,
) -> Problem:
    """If `is_in_order`, the reference levels of any interactions are the first to appear."""
    dataset = dataset.unpooled() if is_unpooled else dataset
    is_in_order = is_in_order and any(len(term) > 1 for term in dataset.formula.terms)
    if train is None and not is_in_order:
        return dataset.problem
    encoder = dataset.encoder(train)
    if is_in_order:
        tables = dataset.level_weights(encoder, folds)
        encoder = recoding.with_levels(encoder, {v: list(t.index) for v, t in tables.items()})
    return dataset.encoded(encoder)


class Codings:
    """Both designs of every row, with transforms and fills learnt from the rows `train`, or all."""

    def __init__(self, dataset: Dataset, nested: NestedFolds, train: Indices | None = None) -> None:
        self._nested = nested
        self._folds: dict[tuple[tuple[int, ...], int, bool], Fold] = {}
        self._unions: dict[tuple[tuple[int, ...], int], DataSource] = {}
        encoder = dataset.problem.encoder if train is None else dataset.encoder(train)
        self._as_written = cache(partial(_as_written, dataset, nested.folds, train))
        tables = dataset.level_weights(encoder, nested.folds)
        self._level_weights = {v: table.to_numpy() for v, table in tables.items()}
        ordered = recoding.with_levels(encoder, {v: list(t.index) for v, t in tables.items()})
        wide = recoding.with_every_level(ordered, compact=dataset.formula.intercept)
        self.is_original = train is None and not tables
        """Whether both designs are simply that of the formula."""
        self._contrasts = self._wide = self._in_folds(
            dataset.problem if self.is_original else dataset.encoded(ordered)
        )
        self._embedding = None
        if tables and wide.products != ordered.products:
            self._wide = self._in_folds(dataset.encoded(wide))
            self._embedding = recoding.embedding(ordered, wide)

    def _in_folds(self, problem: Problem) -> tuple[Problem, list[DataSource]]:
        """Cut a problem into folds, and make the pass that every training set shares."""
        folds = [problem.rows.part(index) for index in self._nested.folds]
        Folds(problem.rows, [], folds).prepare()
        return replace(problem, unit_free=True), folds

    def training(self, used: Sequence[int], every_level: bool, tuned: bool = True) -> Problem:
        """Give the problem on some folds and, if it may be `tuned`, the folds that tune on them."""
        problem, folds = self._wide if every_level else self._contrasts
        inner = [self.fold(*split, every_level) for split in self._nested.inner(used) if tuned]
        whole = self._union(used, every_level)
        if whole.memo is None:  # these rows are about to serve many methods, and are then let go
            whole = _remembering(copy(whole))
        return problem.within(Folds(whole, inner, [folds[c] for c in used]))

    def as_written(
        self, used: Sequence[int], n_folds: int, shrinks_levels: bool
    ) -> tuple[Problem, DataSource]:
        """Give the problem on some folds in the formula's own coding, and every row in that coding.

        The problem has `n_folds` folds of its own. For a model that `shrinks_levels`, few are
        pooled, and what a training set gives does not depend on their names.
        """
        problem = self._as_written(
            shrinks_levels, shrinks_levels and len(used) < len(self._nested.folds)
        )
        part = problem.rows.part
        splits = self._nested.coarse(used, n_folds) if n_folds else []
        inner = [Fold(part(train), part(test)) for train, test in splits]
        return problem.within(Folds(part(self._nested.rows(used)), inner)), problem.rows

    def _union(self, some: Sequence[int], every_level: bool) -> DataSource:
        problem, folds = self._wide if every_level else self._contrasts
        key = tuple(some), id(problem)
        if key not in self._unions:
            rows = problem.rows.union([folds[c] for c in some])
            small = len(folds) * rows.n_columns <= _MAX_REMEMBERED
            self._unions[key] = _remembering(rows) if small else rows
        return self._unions[key]

    def fold(self, train: Sequence[int], test: int, every_level: bool) -> Fold:
        """Give the fold that trains on some folds, and holds out another."""
        key = tuple(train), test, every_level
        if key not in self._folds:
            self._folds[key] = Fold(
                self._union(train, every_level),
                (self._wide if every_level else self._contrasts)[1][test],
                self._completion(list(train), test) if every_level else None,
            )
        return self._folds[key]

    def test_rows(self, tested: int) -> DataSource:
        return self._wide[1][tested]

    def for_test(self, tested: int) -> Callable[[CoefPath, bool], CoefPath]:
        """Give the function that readies a fit, under either coding, for an outer test fold."""
        complete = self.fold(self._nested.training(tested), tested, True).complete

        def ready(path: CoefPath, every_level: bool) -> CoefPath:
            if not every_level and self._embedding is not None:
                path = mapped(path, self._embedding)
            return path if complete is None else complete(path)

        return ready

    def _completion(self, train: list[int], test: int) -> Callable[[CoefPath], CoefPath] | None:
        unseen = {}
        for v, weights in self._level_weights.items():
            seen = weights[:, train].sum(axis=1)
            absent = (seen == 0) & (weights[:, test] > 0)
            if np.any(absent):
                unseen[v] = absent, seen / seen.sum()
        if not unseen:
            return None
        return partial(mapped, matrix=recoding.typical_levels(self._wide[0].encoder, unseen))
