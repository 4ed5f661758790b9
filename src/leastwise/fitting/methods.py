"""The methods of `compare` and of the command line. A new one needs an entry, and a cost."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.core.errors import InputError, listing
from leastwise.core.families import GENERALIZED, Family, Gaussian
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.source import moments_of
from leastwise.core.types import reciprocal
from leastwise.estimators.additive import Additive, GLMAdditive, LogisticAdditive
from leastwise.estimators.base import LinearModel
from leastwise.estimators.components import PCR, PLS
from leastwise.estimators.penalized.cox import CoxLasso, CoxLassoCV
from leastwise.estimators.penalized.glm import GLMLasso, GLMLassoCV
from leastwise.estimators.penalized.group_lasso import GroupLasso, GroupLassoCV
from leastwise.estimators.penalized.lasso import ElasticNet, Lasso
from leastwise.estimators.penalized.lasso_cv import ElasticNetCV, LassoCV
from leastwise.estimators.penalized.logistic import (
    LogisticGroupLasso,
    LogisticGroupLassoCV,
    LogisticLasso,
    LogisticLassoCV,
)
from leastwise.estimators.penalized.ridge import Ridge, RidgeCV
from leastwise.estimators.search.bayes import BayesianSelection
from leastwise.estimators.search.best_subset import BestSubset
from leastwise.estimators.search.least_angle import LeastAngle
from leastwise.estimators.search.logistic_stepwise import LogisticStepwise
from leastwise.estimators.search.stagewise import Stagewise
from leastwise.estimators.search.stepwise import Stepwise
from leastwise.estimators.tuned import Tuned
from leastwise.estimators.unpenalized.cox import Cox
from leastwise.estimators.unpenalized.glm import GLM
from leastwise.estimators.unpenalized.lda import LDA
from leastwise.estimators.unpenalized.linear import LinearRegression
from leastwise.estimators.unpenalized.logistic import Logistic
from leastwise.estimators.unpenalized.ordinal import Ordinal
from leastwise.estimators.unpenalized.quantile import Quantile
from leastwise.fitting import costs
from leastwise.fitting.costs import Size
from leastwise.inputs.arguments import choice, generalized_family
from leastwise.inputs.problem import Problem

_MANY_COLUMNS = 20
_ROWS_PER_COLUMN = 20  # with fewer, a covariance matrix gains from shrinkage


@dataclass(frozen=True)
class Method:
    """An estimator with its settings. `compare` runs it unasked only where it is not too dear."""

    tuned: Callable[..., LinearModel]
    """Make the estimator, which chooses its own penalty or size."""
    cost: Callable[[Size], float]
    """Give about the seconds of one fit, or of one fold's path."""
    at_alpha: Callable[..., LinearModel] | None = None
    max_terms: float = float("inf")
    """Among more, a search within `compare`'s limit on its work would find too little."""
    helps: Callable[[Problem], bool] | None = None
    """Say whether it has anything to add on some data. If not, it runs only when it is named."""
    own_folds: bool = False
    """Whether it learns its columns from the target, so that no training sets can share a fit."""
    as_given: bool = False
    """Whether it is the user's own estimator, whose arguments must not be changed."""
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
        if isinstance(model, Tuned) and not self.as_given:
            model._extends_grid = True
        return model._solve(problem)

    @property
    def shares_folds(self) -> bool:
        """Whether it chooses among fixed candidates by folds, so that training sets can share."""
        return self.tuned()._splitter is not None and not self.own_folds

    @property
    def kind(self) -> str:
        return self.tuned()._family.kind

    def suits(self, problem: Problem) -> bool:
        if self.kind != problem.family.kind or (
            problem.rows.has_offset and not self.tuned()._takes_offset
        ):
            return False
        return self.helps is None or self.helps(problem)

    def of_family(self, family: Family | None) -> "Method":
        """Give a method for generalised linear models the family to fit."""
        if family is None or not family.arguments:
            return self
        at_alpha = self.at_alpha and partial(self.at_alpha, **family.arguments)
        return replace(self, tuned=partial(self.tuned, **family.arguments), at_alpha=at_alpha)


def _has_groups(problem: Problem) -> bool:
    return bool(problem.terms.sizes.max() > 1)


def _can_bend(problem: Problem) -> bool:
    """Say whether there is a number that could be a curve, or two terms that could be a pair."""
    return len(problem.terms) > 1 or not problem.encoder.variables[0].is_factor


def _is_graded(problem: Problem) -> bool:
    return problem.is_graded and problem.n_classes > 2 and problem.rows.in_memory


def _many_and_correlated(problem: Problem) -> bool:
    """Say whether a typical column's squared correlations with the others sum to 2 or more.

    What chance gives is taken off, and of very many columns a sample is enough.
    """
    rows, sizes = problem.rows, problem.terms.sizes
    columns = np.flatnonzero(sizes.repeat(sizes) == 1)
    if len(columns) < _MANY_COLUMNS or len(rows) < 3:
        return False
    some = np.sort(np.random.default_rng(0).permutation(columns)[:200])
    if rows.is_tall:
        scatter = rows.moments().select(some).scatter
    else:
        batch = rows.batch
        sample = Rows(batch.design.take_columns(some), batch.all_y, batch.all_weights)
        scatter = moments_of(sample).scatter[:-1, :-1]
    inverse = reciprocal(np.sqrt(scatter.diagonal()))
    squares = (scatter * inverse * inverse[:, None])[np.triu_indices(len(some), 1)] ** 2
    chance = (1 + 5 / np.sqrt(len(squares))) / (len(rows) - 1)
    return bool((squares.mean() - chance) * (len(columns) - 1) >= 2)


def _even_mix(problem: Problem) -> dict[str, Any]:
    """Give the `l1_ratio` that would be 0.5 if the target had a standard deviation of 1.

    The lasso's part of the penalty grows with the target's units, and ridge's with their square.
    """
    deviation = float(np.sqrt(problem.rows.target_moments().products(True)[0, 0])) or 1.0
    return {"l1_ratio": deviation / (1 + deviation)}


def _relaxed_lasso(alpha: float) -> LinearModel:
    return LassoCV(alphas=[alpha], relax=True, **_SCALED)


_SCALED: dict[str, Any] = {"standardize": True}
_WHITENED: dict[str, Any] = {"orthonormalize": True}
_COARSE: dict[str, Any] = {"alphas": 30}  # for paths on which each alpha costs several Newton steps
_Penalised = partial(Method, every_level=True)

METHODS = {
    "ols": Method(LinearRegression, costs.least_squares),
    "ridge": _Penalised(
        partial(RidgeCV, alphas=100, cv=5, **_SCALED), costs.ridge, partial(Ridge, **_SCALED)
    ),
    "lasso": _Penalised(partial(LassoCV, **_SCALED), costs.lasso, partial(Lasso, **_SCALED)),
    "relaxed-lasso": _Penalised(
        partial(LassoCV, relax=True, **_SCALED), costs.refitted_lasso, _relaxed_lasso
    ),
    "elastic-net": _Penalised(
        partial(ElasticNetCV, **_SCALED),
        costs.refitted_lasso,
        partial(ElasticNet, **_SCALED),
        settings=_even_mix,
    ),
    "group-lasso": _Penalised(
        partial(GroupLassoCV, **_COARSE, **_WHITENED),
        costs.group_lasso,
        partial(GroupLasso, **_WHITENED),
        helps=_has_groups,
    ),
    "best-subset": Method(
        partial(BestSubset, sizes="best", time_limit=10), costs.search, max_terms=50
    ),
    "forward": Method(Stepwise, costs.forward),
    "backward": Method(partial(Stepwise, "backward"), costs.backward),
    "stepwise": Method(partial(Stepwise, "both"), costs.least_squares),
    "stagewise": _Penalised(Stagewise, costs.stagewise, max_terms=1000),
    "lars": _Penalised(LeastAngle, costs.least_angle),
    "bayes": Method(BayesianSelection, costs.sampling, max_terms=50),
    "pcr": _Penalised(PCR, costs.components, helps=_many_and_correlated),
    "pls": _Penalised(PLS, costs.components, helps=_many_and_correlated),
    "additive": Method(Additive, costs.additive, helps=_can_bend, own_folds=True),
    "quantile": Method(Quantile, costs.quantile, helps=lambda _: False),
    "lda": Method(LDA, costs.discriminant, shrinks_if_crowded=True),
    "logistic": Method(Logistic, costs.logistic),
    "logistic-ridge": _Penalised(
        partial(LogisticLassoCV, l1_ratio=0, eps=1e-6, **_COARSE, **_SCALED),
        costs.logistic_ridge,
        partial(LogisticLasso, l1_ratio=0, **_SCALED),
    ),
    "logistic-lasso": _Penalised(
        partial(LogisticLassoCV, **_COARSE, **_SCALED),
        costs.logistic_lasso,
        partial(LogisticLasso, **_SCALED),
    ),
    "logistic-group-lasso": _Penalised(
        partial(LogisticGroupLassoCV, **_COARSE, **_WHITENED),
        costs.logistic_group_lasso,
        partial(LogisticGroupLasso, **_WHITENED),
        helps=_has_groups,
    ),
    "logistic-stepwise": Method(LogisticStepwise, costs.logistic_stepwise, max_terms=60),
    "logistic-additive": Method(
        LogisticAdditive, costs.logistic_additive, helps=_can_bend, own_folds=True
    ),
    "ordinal": Method(Ordinal, costs.ordinal, helps=_is_graded, own_folds=True),
    "glm": Method(GLM, costs.logistic),
    "glm-lasso": _Penalised(
        partial(GLMLassoCV, **_COARSE, **_SCALED),
        costs.logistic_lasso,
        partial(GLMLasso, **_SCALED),
    ),
    "glm-additive": Method(GLMAdditive, costs.logistic_additive, helps=_can_bend, own_folds=True),
    "cox": Method(Cox, costs.logistic),
    "cox-lasso": _Penalised(
        partial(CoxLassoCV, **_COARSE, **_SCALED), costs.cox_lasso, partial(CoxLasso, **_SCALED)
    ),
}
USUAL = {"regression": "ols", "classification": "logistic", "glm": "glm", "survival": "cox"}
ADDITIVE = {"regression": "additive", "classification": "logistic-additive", "glm": "glm-additive"}
LASSOS = {
    "regression": "lasso",
    "classification": "logistic-lasso",
    "glm": "glm-lasso",
    "survival": "cox-lasso",
}
"""By the kind of family: the method that is always run."""


def find_method(name: str, family: Family | None = None) -> Method:
    """Give a method, set to fit a family if one is given."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {listing(METHODS, 40)}.")
    method = METHODS[name]
    if family is None or method.kind == family.kind:
        return method.of_family(family)
    if family.kind in ("glm", "survival"):
        names = listing(other for other, each in METHODS.items() if each.kind == family.kind)
        what = f"the {family.name} family" if family.kind == "glm" else "a time to an event"
        raise InputError(f"{name} does not fit {what}. Choose from {names}.")
    if method.kind == "survival":
        raise InputError(f"{name} needs each row's event too. Name it with {option('event')}.")
    if method.kind == "glm":
        raise InputError(f"{name} needs a family, such as {option('family', 'poisson')}.")
    raise InputError(
        f"{name} is for {method.kind}, and this is {family.kind}. Choose another, or set "
        f"{option('task')}."
    )


def family_named(name: Any) -> Family | None:
    """Give the family that `family=` names. Least squares is "gaussian"."""
    if name is None or name == "gaussian":
        return name and Gaussian()
    return generalized_family(
        choice(option("family").rstrip("="), name, [*GENERALIZED, "gaussian"])
    )
