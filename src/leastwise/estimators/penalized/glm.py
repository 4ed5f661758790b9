"""Generalised linear models with an elastic-net or a group penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.estimators.arguments import MAX_ITER, net_or_group_settings
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.penalized.base import Penalized, PenalizedCV


@dataclass(eq=False, repr=False)
class GLMLasso(Penalized, Generalized):
    """Minimise the mean deviance / 2 + the penalty of `ElasticNet` or of `GroupLasso`."""

    alpha: float = 0.01
    _: KW_ONLY
    family: str = "poisson"
    link: str | None = None
    power: float = 1.5
    l1_ratio: float = 1.0
    groups: Any = None
    orthonormalize: bool = False
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None

    _penalty = net_or_group_settings


@dataclass(eq=False, repr=False)
class GLMLassoCV(PenalizedCV, Generalized):
    """Minimise the objective of `GLMLasso`, at the alpha that predicts held-out rows best."""

    family: str = "poisson"
    _: KW_ONLY
    link: str | None = None
    power: float = 1.5
    l1_ratio: float = 1.0
    groups: Any = None
    orthonormalize: bool = False
    alphas: Any = 100
    eps: float = 0.001
    cv: Any = 5
    scoring: Any = None
    rule: str = "min"
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = None
    progress: bool = False

    _penalty = net_or_group_settings
