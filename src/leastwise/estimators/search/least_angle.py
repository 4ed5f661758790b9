"""Least angle regression, and the lasso and stagewise paths that modify it."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from leastwise.core.path import ModelPath, models_at, with_facts
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.arguments import choice, integer, number
from leastwise.estimators.base import Regressor
from leastwise.estimators.problem import Problem
from leastwise.estimators.result import FitResult
from leastwise.estimators.search.base import Scope, SearchBase, choose_by_folds, make_rules, signed
from leastwise.solvers.selection.least_angle import least_angle_path
from leastwise.solvers.selection.space import Space


@dataclass(eq=False, repr=False)
class LeastAngle(SearchBase, Regressor):
    """Follow the exact path on which the active columns stay equally correlated with the residual.

    It moves columns, not terms, and skips dependent ones. `coef_` is the knot that `criterion`
    prefers, counting a degree of freedom for each non-zero coefficient.

    Parameters
    ----------
    method : "lar"; "lasso", where a coefficient that reaches 0 leaves; or "stagewise", the limit
        of `Stagewise` as its step shrinks.
    criterion, max_size, cv : as in `BestSubset`. The whole path is computed whatever the size.
    standardize : measure correlations on columns of unit variance.
    max_iter : the most knots.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, criterion_, alpha_, n_iter_
    path_ : the model at each knot. Its `alphas` are those of `Lasso` with the same `standardize`.
    """

    method: str = "lar"
    _: KW_ONLY
    criterion: str = "auto"
    max_size: int | None = None
    standardize: bool = True
    cv: Any = 5
    fit_intercept: bool = True
    max_iter: int = 100000
    n_jobs: int | None = None
    random_state: Any = None
    progress: bool = False

    _wanted_size = None

    def _fit(self, problem: Problem) -> FitResult:
        method = choice("method", self.method, ("lar", "lasso", "stagewise"))
        rows, folds = self._begin(problem)
        steps = integer("max_iter", self.max_iter, 1)
        p = rows.n_columns
        space = Space(rows, self.fit_intercept, self.criterion == "cp" and p < rows.total_weight)
        scope = Scope.of(
            rows, make_rules(Terms(p), None), space.rank, self.criterion, None, self.max_size
        )
        criterion = scope.criterion(space, p)
        path = least_angle_path(space, method, self.standardize, steps)
        ranks = path.facts["rank"]
        values = criterion(path.facts["rss"], ranks, ranks)
        path = with_facts(
            path,
            rank=ranks + space.fit_intercept,
            **{criterion.name: signed(criterion.name, values)},
        )
        allowed = np.arange(np.append(ranks > scope.max_size, True).argmax())

        def fit(train: DataSource) -> ModelPath:
            own = least_angle_path(
                Space(train, self.fit_intercept), method, self.standardize, steps
            )
            return _between_knots(own, path.alphas[allowed])

        details: dict[str, Any] = {}
        if folds:
            chosen, details = choose_by_folds(
                problem, models_at(path, allowed), folds, fit, self.progress
            )
        else:
            chosen = criterion.first_best(values[allowed])
        scope.notice_size(ranks[chosen], None)
        details |= {
            "criterion": scope.name,
            "alpha": float(path.alphas[chosen]),
            "n_iter": len(path),
        }
        return FitResult.on_path(problem, path, chosen, **details)

    def coef_at(self, alpha: float) -> Vector:
        """Give the coefficients at any alpha. Between knots the path is a straight line."""
        check_is_fitted(self)
        return _between_knots(self.path_, np.array([number("alpha", alpha)])).coef(0)


def _between_knots(path: ModelPath, alphas: Vector) -> ModelPath:
    places = np.interp(-alphas, -path.alphas, np.arange(len(path)))
    before = np.floor(places).astype(int)
    after = np.ceil(places).astype(int)
    share = places % 1
    path.coef(before[0]), path.coef(after[0])  # a model file may not have kept these knots
    values = (1 - share[:, None]) * path.values[before] + share[:, None] * path.values[after]
    intercepts = (1 - share) * path.intercepts[before] + share * path.intercepts[after]
    return replace(path, values=values, intercepts=intercepts, facts={"alpha": alphas})
