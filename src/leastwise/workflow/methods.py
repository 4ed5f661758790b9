"""The methods of `compare` and of the command line. A new one needs only an entry here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from leastwise.core.errors import InputError, listing
from leastwise.core.rows import MAX_FACTOR_SIZE
from leastwise.estimators.base import LinearModel, Problem
from leastwise.estimators.bayes import BayesianSelection
from leastwise.estimators.lasso import ElasticNet, Lasso
from leastwise.estimators.lasso_cv import ElasticNetCV, LassoCV
from leastwise.estimators.least_angle import LeastAngle
from leastwise.estimators.linear import LinearRegression
from leastwise.estimators.ridge import Ridge, RidgeCV
from leastwise.estimators.stagewise import Stagewise
from leastwise.estimators.stepwise import Stepwise
from leastwise.estimators.subset import BestSubset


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


def _too_many_terms(problem: Problem, limit: int) -> str | None:
    if len(problem.terms) > limit:
        return f"with over {limit:,} terms it may not finish in reasonable time"
    return _factor_too_slow(problem, 300) if limit < 100 else None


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
    "best-subset": Method(
        partial(BestSubset, sizes="best"), obstacle=partial(_too_many_terms, limit=40)
    ),
    "forward": Method(Stepwise, obstacle=partial(_factor_too_slow, limit=2000)),
    "backward": Method(
        partial(Stepwise, "backward"), obstacle=partial(_factor_too_slow, limit=500)
    ),
    "stepwise": Method(partial(Stepwise, "both"), obstacle=partial(_factor_too_slow, limit=2000)),
    "stagewise": Method(Stagewise, obstacle=partial(_too_many_terms, limit=2000)),
    "lars": Method(LeastAngle, obstacle=partial(_factor_too_slow, limit=2000)),
    "bayes": Method(BayesianSelection, obstacle=partial(_too_many_terms, limit=22)),
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS, 30)}.")
    return METHODS[name]
