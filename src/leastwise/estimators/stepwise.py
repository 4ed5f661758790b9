"""Stepwise selection."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.estimators.arguments import choice
from leastwise.estimators.base import Problem, Regressor
from leastwise.estimators.searching import CRITERIA, Scope, Searching, by_size, make_rules, signed
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.stepwise import LeastSquaresModel, Model, Move, Plan, walk
from leastwise.tuning.curve import Loss
from leastwise.tuning.scoring import squared_error


class Walking(Searching):
    """A greedy search over terms. Subclasses supply the model whose loss it lowers."""

    direction: str
    start: str | None
    stop: str
    size: int | None
    max_size: int | None
    keep: Any
    _criteria: tuple[str, ...] = CRITERIA
    _loss_name = "rss"

    def _model(self, rows: Rows, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        raise NotImplementedError

    def _review(self, problem: Problem, model: Any) -> None:
        """Say what the user should know about the finished search."""

    def _loss(self) -> Loss:
        return squared_error

    def _fit(self, problem: Problem) -> None:
        direction = choice("direction", self.direction, ("forward", "backward", "both"))
        natural = "full" if direction == "backward" else "null"
        full = (
            choice(
                "start",
                self.start or natural,
                ("null", "full") if direction == "both" else (natural,),
            )
            == "full"
        )
        first = choice("stop", self.stop, ("best", "first")) == "first" or direction == "both"
        folds, rules = self._begin(problem, self._criteria), make_rules(problem.terms, self.keep)
        if direction == "both" and (folds or self.size is not None):
            raise InputError(
                'direction="both" stops where its criterion says, so it takes neither size nor '
                'criterion="cv". Search forward or backward.'
            )
        first = first and folds is None and self.size is None

        def search(
            rows: Rows, max_size: int | None = None
        ) -> tuple[ModelPath, list[Move], Scope, Criterion]:
            if full and rows.n_columns >= rows.total_weight:
                raise InputError(
                    "A search from the full model cannot start, "
                    f"because {rows.n_columns:,} columns "
                    f"fit {rows.total_weight:g} rows "
                    f"(n_samples={len(rows)}) exactly. Search forward."
                )
            model, scope, criterion = self._model(rows, rules, full)
            plan = Plan(
                direction,
                full,
                first,
                scope.max_size if max_size is None else max_size,
                self.size or 0,
            )
            moves = walk(model, rules, criterion, plan)
            if max_size is None:
                self._review(problem, model)
            _, _, sizes, ranks, losses, values = map(np.array, zip(*moves, strict=True))
            facts = {"size": sizes, "rank": ranks + criterion.n_intercepts, self._loss_name: losses}
            path = model.path().noting(**facts, **{criterion.name: signed(criterion.name, values)})
            return path if direction == "both" else by_size(path, sizes), moves, scope, criterion

        path, moves, scope, criterion = search(folds.whole if folds else problem.rows)
        if direction == "both":
            chosen = len(path) - 1
        elif first or self.size is not None:
            chosen = moves[-1].size
        elif folds:
            allowed = path.take(np.arange(min(scope.max_size + 1, len(path))))
            chosen = self._by_folds(
                allowed, folds, lambda rows: search(rows, scope.max_size)[0], self._loss()
            )
        else:
            chosen = criterion.first_best(
                signed(criterion.name, path.facts[criterion.name][: scope.max_size + 1])
            )
        size = int(path.facts["size"][chosen])
        scope.notice_size(size, self.size)
        self._keep(path, chosen)
        self.path_, self.criterion_ = replace(path, terms=problem.terms), scope.name
        names = problem.terms.names
        self.moves_ = pd.DataFrame(
            {
                "move": ["start", *("-+"[move.adding] + names[move.term] for move in moves[1:])],
                "size": [move.size for move in moves],
                self._loss_name: [move.loss for move in moves],
                criterion.name: [signed(criterion.name, move.value) for move in moves],
            }
        )


class Stepwise(Walking, Regressor):
    """Add or drop, one at a time, the term that most improves a criterion of the least-squares fit.

    It is greedy, so it can miss the best subset: `BestSubset` cannot. Ordinary p-values do not
    hold for the chosen model.

    Parameters
    ----------
    direction : "forward", "backward" or "both".
    start : "null" or "full". Only "both" has the choice, and its default is "null".
    stop : "best" walks the whole path and takes its best model. "first" stops when no move
        helps, as "both" always does.
    criterion, size, max_size, keep, cv : as in `BestSubset`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, criterion_
    moves_ : a row for the start and for each move.
    path_ : `coef(k)` is the model with k terms or, for "both", the model after k moves.
    """

    def __init__(
        self,
        direction: str = "forward",
        *,
        start: str | None = None,
        stop: str = "best",
        criterion: str = "auto",
        size: int | None = None,
        max_size: int | None = None,
        keep: Any = None,
        cv: Any = 5,
        fit_intercept: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.direction = direction
        self.start = start
        self.stop = stop
        self.criterion = criterion
        self.size = size
        self.max_size = max_size
        self.keep = keep
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _model(self, rows: Rows, rules: Rules, full: bool) -> tuple[Model, Scope, Criterion]:
        factorised = full or (self.criterion == "cp" and rows.n_columns < rows.total_weight)
        space = Space(rows, self.fit_intercept, factorised)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        return LeastSquaresModel(space, rules), scope, scope.criterion(space, rules.n_terms)
