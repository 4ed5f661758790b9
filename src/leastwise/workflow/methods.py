"""The methods of `compare` and of the command line. A new one needs only an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from leastwise.core.errors import InputError, listing
from leastwise.core.rows import MAX_FACTOR_SIZE
from leastwise.estimators.base import LinearModel, Problem
from leastwise.estimators.lasso import ElasticNet, Lasso
from leastwise.estimators.lasso_cv import ElasticNetCV, LassoCV
from leastwise.estimators.linear import LinearRegression
from leastwise.estimators.ridge import Ridge, RidgeCV


@dataclass(frozen=True)
class Method:
    tuned: Callable[[], LinearModel]
    """Make the estimator, which chooses its own penalty or size."""
    at_alpha: Callable[[float], LinearModel] | None = None
    obstacle: Callable[[Problem], str | None] = lambda _: None
    """Say why `compare` should not run it on this data unasked, if it should not."""


def _factor_too_slow(problem: Problem, limit: int) -> str | None:
    side = min(len(problem.rows), problem.rows.n_columns)
    if side > min(limit, MAX_FACTOR_SIZE):
        return f"it would factorise a {side:,} by {side:,} matrix in every fold"
    return None


METHODS = {
    "ols": Method(LinearRegression, obstacle=partial(_factor_too_slow, limit=5000)),
    "ridge": Method(
        partial(RidgeCV, alphas=100, cv=5, standardize=True),
        partial(Ridge, standardize=True),
        partial(_factor_too_slow, limit=2000),
    ),
    "lasso": Method(partial(LassoCV, standardize=True), partial(Lasso, standardize=True)),
    "elastic-net": Method(
        partial(ElasticNetCV, standardize=True), partial(ElasticNet, standardize=True)
    ),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS, 30)}.")
    return METHODS[name]
