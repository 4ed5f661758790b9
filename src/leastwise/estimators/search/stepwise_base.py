"""The greedy search that the stepwise estimators share."""

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.limits import check_matrix_size, check_memory
from leastwise.core.path import CoefPath, models_at, with_facts
from leastwise.core.source import DataSource
from leastwise.estimators.search.base import (
    Scope,
    SearchBase,
    by_size,
    choose_by_folds,
    make_rules,
    signed,
)
from leastwise.inputs.arguments import choice
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Hyperparameters,
    Search,
)
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules
from leastwise.solvers.selection.stepwise import Model, Move, Route, walk


class Walk(NamedTuple):
    path: CoefPath
    moves: list[Move]
    model: Model
    scope: Scope
    criterion: Criterion


class StepwiseBase(SearchBase):
    """A greedy search over terms. Subclasses supply the model whose loss it lowers."""

    _loss_name: ClassVar[str] = "rss"

    def _model(self, problem: Problem, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        raise NotImplementedError

    def _review(self, problem: Problem, model: Any) -> None:
        """Say what the user should know about the finished search."""

    def _route(self, by_folds: bool) -> Route:
        """Check the arguments that say how to walk. The largest size is filled in later."""
        direction = choice("direction", self.direction, ("forward", "backward", "both"))
        natural = "full" if direction == "backward" else "null"
        starts = ("null", "full") if direction == "both" else (natural,)
        start = choice("start", self.start or natural, starts)
        stop = choice("stop", self.stop, ("best", "first"))
        size_is_set = by_folds or self.size is not None
        if direction == "both" and size_is_set:
            raise InputError(
                'direction="both" stops where its criterion says, so it takes neither size nor '
                'criterion="cv". Search forward or backward.'
            )
        first = direction == "both" or (stop == "first" and not size_is_set)
        return Route(direction, start == "full", first, 0, self.size or 0)

    def _walk(
        self, problem: Problem, rules: Rules, route: Route, max_size: int | None = None
    ) -> Walk:
        rows = problem.rows
        if route.from_full and rows.n_columns >= rows.total_weight:
            raise InputError(
                f"A search from the full model cannot start, because {rows.n_columns:,} columns "
                f"fit {rows.total_weight:g} rows (n_samples={len(rows)}) exactly. Search forward."
            )
        model, scope, criterion = self._model(problem, rules, route.from_full)
        route = replace(route, max_size=scope.max_size if max_size is None else max_size)
        moves = walk(model, rules, criterion, route)
        _, _, sizes, ranks, losses, values = map(np.array, zip(*moves, strict=True))
        facts = {"size": sizes, "rank": ranks + criterion.n_intercepts, self._loss_name: losses}
        path = with_facts(model.path(), **facts, **{criterion.name: signed(criterion.name, values)})
        path = path if route.direction == "both" else by_size(path, sizes)
        return Walk(path, moves, model, scope, criterion)

    def _fit(self, problem: Problem) -> FitResult:
        rows, folds = self._begin(problem)
        rules = make_rules(problem.terms, self.keep)
        sizes = problem.terms.sizes
        widest = f"The term {problem.terms.names[sizes.argmax()]!r}"
        check_matrix_size(sizes.max(), widest)
        check_memory(sizes.max() * sizes.sum(), widest, "Merge its rare levels, or use the lasso.")
        route = self._route(folds is not None)
        path, moves, model, scope, criterion = self._walk(replace(problem, rows=rows), rules, route)
        self._review(problem, model)
        tuning = None
        if route.direction == "both":
            chosen = len(path) - 1
        elif route.stop_at_first or self.size is not None:
            chosen = moves[-1].size
        elif folds:

            def fit(train: DataSource) -> CoefPath:
                return self._walk(replace(problem, rows=train), rules, route, scope.max_size).path

            allowed = models_at(path, np.arange(min(scope.max_size + 1, len(path))))
            chosen, tuning = choose_by_folds(problem, allowed, folds, fit, self.progress)
        else:
            values = signed(scope.ranking, path.facts[scope.ranking][: scope.max_size + 1])
            chosen = criterion.first_best(values)
        scope.notice_size(int(path.facts["size"][chosen]), self.size)
        table = self._table(moves, problem.terms.names, scope.ranking)
        return FitResult.on_path(
            problem, path, chosen, hyperparameters=Hyperparameters(criterion=scope.name),
            search=Search(moves=table), tuning=tuning,
        )  # fmt: skip

    def _table(self, moves: list[Move], names: list[str], criterion: str) -> pd.DataFrame:
        columns = {
            "move": ["start", *("-+"[move.adding] + names[move.term] for move in moves[1:])],
            "size": [move.size for move in moves],
            self._loss_name: [move.loss for move in moves],
            criterion: [signed(criterion, move.value) for move in moves],
        }
        return pd.DataFrame(columns)
