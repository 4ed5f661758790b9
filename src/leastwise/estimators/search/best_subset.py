"""Exact best-subset selection."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.path import CoefPath, with_facts
from leastwise.core.source import DataSource
from leastwise.core.types import Vector
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import (
    Scope,
    SearchBase,
    by_size,
    choose_by_folds,
    listed_models,
    make_rules,
    signed,
)
from leastwise.inputs.arguments import choice, number
from leastwise.inputs.problem import Problem
from leastwise.results import sections
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Certificate,
    Hyperparameters,
)
from leastwise.solvers.selection.best_subset import Goal, Search, Subset
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import Space


@documented
@dataclass(eq=False, repr=False)
class BestSubset(SearchBase, Regressor):
    """Find the subset of terms with the smallest RSS at each size, with proof, and choose a size.

    RSS is the weighted sum of squared residuals. A factor moves whole, and an interaction
    enters only with its main effects. The time grows exponentially with the number of
    terms, so for many terms use `Stepwise` or `LassoCV`. Ordinary p-values do not hold for
    the chosen model; use `stability`.

    Parameters
    ----------
    n_best : int
        The number of subsets of each size to list in `subsets_`.
    sizes : {"all", "best"}
        Whether to prove the best subset of every size, or only the winner, which is faster.
    time_limit : float or None
        The seconds allowed for each search. After that it keeps the best subset found, and
        warns.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, criterion_, cv_results_
    proved_ : bool
        Whether the chosen subset is proved to be the best.
    path_ : ModelPath
        Model k is the best found with k terms. For each size, its table has the `rss`, the
        criterion, a `lower_bound` on the RSS, and whether the subset is `proved` best.
    subsets_ : pandas.DataFrame
        A row for each listed subset, with its `size`, `terms`, `rss` and criterion.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> model = lw.BestSubset().fit(X, y)
    >>> model.selected_, model.proved_
    (['sex', 'bmi', 'bp', 's3', 's5'], True)
    """

    criterion: str = "auto"
    _: KW_ONLY
    size: int | None = None
    max_size: int | None = None
    keep: Any = None
    n_best: int = 1
    sizes: str = "all"
    time_limit: float | None = 60
    cv: Any = 5
    fit_intercept: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    def _fit(self, problem: Problem) -> FitResult:
        rows, folds = self._begin(problem)
        rules = make_rules(problem.terms, self.keep)
        space = Space(rows, self.fit_intercept, factorised=True)
        scope = Scope.of(rows, rules, space.rank, self.criterion, self.size, self.max_size)
        criterion = scope.criterion(space, rules.n_terms)
        fixed = self.size is not None
        proved = range(int(rules.keep.sum()), scope.max_size + 1)
        if choice("sizes", self.sizes, ("all", "best")) == "best" and not folds:
            proved = proved[-1:] if fixed else range(0)
        seconds = np.inf if self.time_limit is None else number("time_limit", self.time_limit)
        goal = Goal(
            scope.max_size,
            proved,
            None if folds or fixed else criterion,
            listed_models(self.n_best, rules.n_terms, (scope.max_size + 2) * (rows.n_columns + 30)),
            *((seconds,) if problem.effort is None else (np.inf, problem.effort)),
        )

        def fit(train: DataSource) -> CoefPath:
            fold_space = Space(train, self.fit_intercept, factorised=True)
            search = Search(fold_space, rules, replace(goal, n_best=1))
            return _curve(fold_space, search, self._finish(search, goal, False))

        search = Search(space, rules, goal)
        bounds = self._finish(search, goal, self.progress)
        path = _curve(space, search, bounds)
        values = criterion(
            path.facts["rss"], path.facts["rank"] - space.fit_intercept, path.facts["size"]
        )
        path = with_facts(path, **{criterion.name: signed(criterion.name, values)})
        tuning = None
        if goal.criterion:
            winner = search.overall[0]
            is_proved = search.is_complete
        else:
            size = len(path) - 1
            if folds:
                size, tuning = choose_by_folds(problem, path, folds, fit, self.progress)
            winner = search.by_size[size][0]
            is_proved = bool(path.facts["proved"][size])
        scope.notice_size(len(winner.terms), self.size)
        best = space.path(np.arange(space.n_columns), winner.coef[None])
        listed = [subset for each in search.by_size[: len(path)] for subset in each]
        found = [
            (each.terms, space.total_weight * each.squares, each.rank)
            for each in (listed if len(proved) else search.overall)
        ]
        return FitResult.of(
            problem, best.coef(0), best.intercept(0), path=path,
            certificate=Certificate(proved=is_proved), tuning=tuning,
            hyperparameters=Hyperparameters(criterion=scope.name),
            search=sections.Search(subsets=subset_columns(found, criterion)),
        )  # fmt: skip

    def _finish(self, search: Search, goal: Goal, progress: bool) -> Vector:
        """Run a search, and give a lower bound on the squares of each size."""
        bounds = search.run(progress)
        if not search.is_complete:
            gap = np.max(1 - bounds[search.unsettled] / search.found[search.unsettled])
            limit = "the limit on its work"
            remedy = "To search for longer, fit it on its own."
            if goal.effort == np.inf:
                limit = f"time_limit={self.time_limit:g} s"
                remedy = (
                    "path_.table() has each size's bound. Raise time_limit, lower max_size or set "
                    'sizes="best".'
                )
            warn(
                f"The search stopped at {limit}, so its subsets are the best found and are not "
                f"all proved best. An RSS may be up to {gap:.1%} lower. {remedy}",
                ConvergenceWarning,
            )
        return bounds

    @property
    def subsets_(self) -> pd.DataFrame:
        """The `n_best` subsets of each size or, for `sizes="best"`, by the criterion."""
        search, names = self._result.search, self._result.terms.names
        columns = (search and search.subsets) or {}
        terms = [tuple(names[t] for t in subset) for subset in columns["terms"]]
        return pd.DataFrame(columns | {"terms": terms})


def subset_columns(found: list[tuple[Any, float, int]], criterion: Criterion) -> dict[str, Any]:
    """Tabulate subsets, each given by the positions of its terms, its RSS and its rank."""
    subsets, rss, ranks = zip(*found, strict=True)
    sizes = np.array([len(each) for each in subsets])
    values = signed(criterion.name, criterion(np.array(rss), np.array(ranks), sizes))
    return {"size": sizes, "terms": list(subsets), "rss": np.array(rss), criterion.name: values}


def _curve(space: Space, search: Search, bounds: Vector) -> CoefPath:
    """Give the best subset found of each size."""
    winners: list[Subset] = [best[0] for best in search.by_size[: search.last_size + 1] if best]
    sizes = [len(each.terms) for each in winners]
    squares = np.array([each.squares for each in winners])
    path = with_facts(
        space.path(np.arange(space.n_columns), np.array([each.coef for each in winners])),
        rank=np.array([each.rank for each in winners]) + space.fit_intercept,
        rss=space.total_weight * squares,
        lower_bound=space.total_weight * bounds[sizes],
        proved=bounds[sizes] >= squares,
    )
    return by_size(path, sizes)
