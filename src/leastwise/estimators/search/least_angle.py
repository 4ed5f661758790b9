"""Least angle regression, and the lasso and stagewise paths that modify it."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from leastwise.core.docstrings import documented
from leastwise.core.path import CoefPath, models_at, with_facts
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import Scope, SearchBase, choose_by_folds, make_rules, signed
from leastwise.inputs.arguments import choice, integer, number
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Certificate,
    Hyperparameters,
)
from leastwise.solvers.selection.least_angle import least_angle_path
from leastwise.solvers.selection.space import Space


@documented
@dataclass(eq=False, repr=False)
class LeastAngle(SearchBase, Regressor):
    """Follow the exact path of least angle regression, and choose a model on it.

    Along the path, the active columns stay equally correlated with the residual. It moves
    single columns, and not whole terms, and it skips dependent ones. `coef_` is the knot
    that `criterion` prefers, counting a degree of freedom for each coefficient that is not
    0. The whole path is computed whatever `max_size` is.

    Parameters
    ----------
    method : {"lar", "lasso", "stagewise"}
        Under "lasso", a coefficient that reaches 0 leaves the model. "stagewise" is the
        limit of forward stagewise regression as its step shrinks.
    standardize : bool
        Whether to measure correlations on columns scaled to variance 1.
    max_iter : int
        The largest number of knots.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, criterion_, alpha_, n_iter_, cv_results_
    path_ : ModelPath
        The model at each knot. Its `alphas` are on the scale of the lasso's.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.LeastAngle("lasso").fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's1', 's3', 's5', 's6']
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
    random_state: Any = 0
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

        def fit(train: DataSource) -> CoefPath:
            fold_path = least_angle_path(
                Space(train, self.fit_intercept), method, self.standardize, steps
            )
            return _between_knots(fold_path, path.alphas[allowed])

        tuning = None
        if folds:
            chosen, tuning = choose_by_folds(
                problem, models_at(path, allowed), folds, fit, self.progress
            )
        else:
            chosen = criterion.first_best(values[allowed])
        scope.notice_size(ranks[chosen], None)
        return FitResult.on_path(
            problem, path, chosen, certificate=Certificate(n_iter=len(path)), tuning=tuning,
            hyperparameters=Hyperparameters(float(path.alphas[chosen]), criterion=scope.name),
        )  # fmt: skip

    @documented
    def coef_at(self, alpha: float) -> Vector:
        """Give the coefficients at any alpha.

        Between knots the path is a straight line, so the answer is exact.

        Returns
        -------
        ndarray
            A coefficient for each column.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> lw.LeastAngle("lasso").fit(X[["bmi", "bp"]], y).coef_at(20.0).round(2)
        array([5.27, 0.35])
        """
        check_is_fitted(self)
        return _between_knots(self.path_, np.array([number("alpha", alpha)])).coef(0)


def _between_knots(path: CoefPath, alphas: Vector) -> CoefPath:
    places = np.interp(-alphas, -path.alphas, np.arange(len(path)))
    before = np.floor(places).astype(int)
    after = np.ceil(places).astype(int)
    share = places % 1
    path.coef(before[0]), path.coef(after[0])  # a model file may not have kept these knots
    values = (1 - share[:, None]) * path.values[before] + share[:, None] * path.values[after]
    intercepts = (1 - share) * path.intercepts[before] + share * path.intercepts[after]
    return replace(path, values=values, intercepts=intercepts, facts={"alpha": alphas})
