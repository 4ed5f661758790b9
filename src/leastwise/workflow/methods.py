"""The methods of `compare` and of the command line. A new one needs only an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import leastwise as lw
from leastwise.core.errors import InputError, listing
from leastwise.estimators.base import LinearModel
from leastwise.estimators.problem import Problem
from leastwise.workflow.fitting import task_of


@dataclass(frozen=True)
class Method:
    """`compare` runs a method unasked only on data within its limits."""

    tuned: Callable[[], LinearModel]
    """Make the estimator, which chooses its own penalty or size."""
    at_alpha: Callable[[float], LinearModel] | None = None
    max_side: float = float("inf")
    """On the lesser of rows and coefficients: the side of the matrix factorised in each fold."""
    max_terms: float = float("inf")
    max_cells: float = float("inf")
    needs_groups: bool = False

    @property
    def task(self) -> str:
        return task_of(self.tuned())

    def suits(self, problem: Problem) -> bool:
        right_task = (self.task == "classification") == bool(problem.n_classes)
        return right_task and (not self.needs_groups or problem.terms.sizes.max() > 1)

    def obstacle(self, problem: Problem) -> str | None:
        """Say why it would not finish in reasonable time, if so."""
        n = len(problem.rows)
        p = problem.rows.n_columns * max(problem.n_classes - 1, 1)
        n_terms = len(problem.terms)
        if n_terms > self.max_terms:
            return f"{n_terms:,} terms are too many for it to finish in reasonable time"
        if min(n, p) > self.max_side or n * p > self.max_cells:
            return (
                f"{n:,} rows by {p:,} coefficients are too many for it to finish in reasonable time"
            )
        return None


_SCALED: dict[str, Any] = {"standardize": True}
_WHITENED: dict[str, Any] = {"orthonormalize": True}
_COARSE: dict[str, Any] = {"alphas": 30}  # for paths on which each alpha costs several Newton steps

METHODS = {
    "ols": Method(lw.LinearRegression, max_side=5000),
    "ridge": Method(
        partial(lw.RidgeCV, alphas=100, cv=5, **_SCALED), partial(lw.Ridge, **_SCALED), 2000
    ),
    "lasso": Method(partial(lw.LassoCV, **_SCALED), partial(lw.Lasso, **_SCALED)),
    "elastic-net": Method(partial(lw.ElasticNetCV, **_SCALED), partial(lw.ElasticNet, **_SCALED)),
    "group-lasso": Method(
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
    "stagewise": Method(lw.Stagewise, max_terms=1000, max_side=2000),
    "lars": Method(lw.LeastAngle, max_side=2000),
    "bayes": Method(lw.BayesianSelection, max_side=60, max_terms=50),
    "lda": Method(lw.LDA, max_side=5000),
    "logistic": Method(lw.Logistic, max_side=1000),
    "logistic-lasso": Method(
        partial(lw.LogisticLassoCV, **_COARSE, **_SCALED), partial(lw.LogisticLasso, **_SCALED)
    ),
    "logistic-group-lasso": Method(
        partial(lw.LogisticGroupLassoCV, **_COARSE, **_WHITENED),
        partial(lw.LogisticGroupLasso, **_WHITENED),
        1000,
        needs_groups=True,
    ),
    "logistic-stepwise": Method(lw.LogisticStepwise, max_terms=60, max_side=200, max_cells=500_000),
}


def find_method(name: str, task: str | None = None) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS, 30)}.")
    if task not in (None, METHODS[name].task):
        raise InputError(
            f"{name} is for {METHODS[name].task}, and this is {task}. Choose another, or set "
            "--task."
        )
    return METHODS[name]
