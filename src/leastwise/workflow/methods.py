"""The methods of `compare` and of the command line. A new one needs only an entry here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

import leastwise as lw
from leastwise.core.errors import InputError, collecting, listing, warn
from leastwise.core.options import option
from leastwise.estimators.base import LinearModel
from leastwise.estimators.problem import Problem
from leastwise.tuning.grid_edge import GridEdgeWarning

_EXTENSION = 1e-3  # a grid that ends too soon is continued to this share of its last alpha
_ROWS_PER_COLUMN = 20  # with fewer, a covariance matrix gains from shrinkage


@dataclass(frozen=True)
class Method:
    """An estimator with its settings. `compare` runs it unasked only on data within its limits."""

    tuned: Callable[[], LinearModel]
    """Make the estimator, which chooses its own penalty or size."""
    at_alpha: Callable[[float], LinearModel] | None = None
    max_side: float = float("inf")
    """On the lesser of rows and coefficients: the side of the matrix factorised in each fold."""
    max_terms: float = float("inf")
    max_entries: float = float("inf")
    max_coefficients: float = float("inf")
    needs_groups: bool = False
    every_level: bool = False
    """Whether its fit depends on the reference level, unless every level has a column."""
    settings: Callable[[Problem], dict[str, Any]] | None = None
    """Give the arguments that follow from the training rows."""
    shrinks_if_crowded: bool = False
    """Whether it takes `shrinkage="auto"` where there are few rows to a column."""

    def suited_to(self, problem: Problem) -> "Method":
        """Give the method as it runs on some data, and on all the training sets of that data."""
        crowded = problem.rows.total_weight < _ROWS_PER_COLUMN * problem.rows.n_columns
        if not (crowded and self.shrinks_if_crowded):
            return self
        return replace(self, settings=lambda _: {"shrinkage": "auto"}, every_level=True)

    def fit(self, model: LinearModel, problem: Problem) -> LinearModel:
        """Fit its tuned estimator, on a longer grid of alphas if the usual one ends too soon."""
        if self.settings is not None:
            model.set_params(**self.settings(problem))
        with collecting() as notices:
            model._solve(problem)
        if any(isinstance(notice, GridEdgeWarning) for notice in notices):
            steps = round((model.alphas - 1) * np.log(_EXTENSION) / np.log(model.eps))
            model.set_params(alphas=model.alphas + steps, eps=model.eps * _EXTENSION)
            model._solve(problem)
        else:
            for notice in notices:
                warn(str(notice), type(notice))
        return model

    def cost(self, size): return 1
    def seconds(self, size): return 56

    @property
    def shares_folds(self) -> bool:
        """Whether it chooses among fixed candidates by folds, so that training sets can share."""
        return self.tuned()._splitter is not None

    @property
    def task(self) -> str:
        return self.tuned()._family.task

    def suits(self, problem: Problem) -> bool:
        right_task = self.task == problem.family.task
        return right_task and (not self.needs_groups or problem.terms.sizes.max() > 1)

    def obstacle(self, problem: Problem) -> str | None:
        """Say why it would not finish in reasonable time, if so."""
        n = len(problem.rows)
        p = problem.rows.n_columns * max(problem.n_classes - 1, 1)
        n_terms = len(problem.terms)
        if n_terms > self.max_terms:
            return f"{n_terms:,} terms are too many for it to finish in reasonable time"
        if min(n, p) > self.max_side or n * p > self.max_entries or p > self.max_coefficients:
            return (
                f"{n:,} rows by {p:,} coefficients are too many for it to finish in reasonable time"
            )
        return None


def _even_mix(problem: Problem) -> dict[str, Any]:
    """Give the `l1_ratio` that would be 0.5 if the target had a standard deviation of 1.

    The lasso's part of the penalty grows with the target's units, and ridge's with their square.
    """
    deviation = float(np.sqrt(problem.rows.target_moments().products(True)[0, 0])) or 1.0
    return {"l1_ratio": deviation / (1 + deviation)}


def _relaxed_lasso(alpha: float) -> LinearModel:
    return lw.LassoCV(alphas=[alpha], relax=True, **_SCALED)


_SCALED: dict[str, Any] = {"standardize": True}
_WHITENED: dict[str, Any] = {"orthonormalize": True}
_COARSE: dict[str, Any] = {"alphas": 30}  # for paths on which each alpha costs several Newton steps
_Penalised = partial(Method, every_level=True)

METHODS = {
    "ols": Method(lw.LinearRegression, max_side=5000),
    "ridge": _Penalised(
        partial(lw.RidgeCV, alphas=100, cv=5, **_SCALED), partial(lw.Ridge, **_SCALED), 2000
    ),
    "lasso": _Penalised(partial(lw.LassoCV, **_SCALED), partial(lw.Lasso, **_SCALED)),
    "relaxed-lasso": _Penalised(partial(lw.LassoCV, relax=True, **_SCALED), _relaxed_lasso, 2000),
    "elastic-net": _Penalised(
        partial(lw.ElasticNetCV, **_SCALED), partial(lw.ElasticNet, **_SCALED), settings=_even_mix
    ),
    "group-lasso": _Penalised(
        partial(lw.GroupLassoCV, **_COARSE, **_WHITENED),
        partial(lw.GroupLasso, **_WHITENED),
        1000,
        needs_groups=True,
    ),
    "best-subset": Method(
        partial(lw.BestSubset, sizes="best", time_limit=10), max_side=120, max_terms=50
    ),
    "forward": Method(lw.Stepwise, max_side=2000),
    "backward": Method(partial(lw.Stepwise, "backward"), max_side=500),
    "stepwise": Method(partial(lw.Stepwise, "both"), max_side=2000),
    "stagewise": _Penalised(lw.Stagewise, max_terms=1000, max_side=2000),
    "lars": _Penalised(lw.LeastAngle, max_side=2000),
    "bayes": Method(lw.BayesianSelection, max_side=60, max_terms=50),
    "lda": Method(lw.LDA, max_side=5000, shrinks_if_crowded=True),
    "logistic": Method(lw.Logistic, max_side=1000),
    "logistic-ridge": _Penalised(
        partial(lw.LogisticLassoCV, l1_ratio=0, eps=1e-6, **_COARSE, **_SCALED),
        partial(lw.LogisticLasso, l1_ratio=0, **_SCALED),
        max_coefficients=500,
    ),
    "logistic-lasso": _Penalised(
        partial(lw.LogisticLassoCV, **_COARSE, **_SCALED), partial(lw.LogisticLasso, **_SCALED)
    ),
    "logistic-group-lasso": _Penalised(
        partial(lw.LogisticGroupLassoCV, **_COARSE, **_WHITENED),
        partial(lw.LogisticGroupLasso, **_WHITENED),
        1000,
        needs_groups=True,
    ),
    "logistic-stepwise": Method(
        lw.LogisticStepwise, max_terms=60, max_side=200, max_entries=500_000
    ),
}


def find_method(name: str, task: str | None = None) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS, 30)}.")
    if task not in (None, METHODS[name].task):
        raise InputError(
            f"{name} is for {METHODS[name].task}, and this is {task}. Choose another, or set "
            f"{option('task')}."
        )
    return METHODS[name]
