"""Logistic regression with an elastic-net or a group penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.estimators.arguments import MAX_ITER, group_settings, net_settings
from leastwise.estimators.base import Classifier
from leastwise.estimators.penalized.base import Penalized, PenalizedCV


@dataclass(eq=False, repr=False)
class LogisticLasso(Penalized, Classifier):
    """Minimise the mean negative log-likelihood + the penalty of `ElasticNet`.

    `l1_ratio=0` is ridge. With more than two classes there is no reference class: each has a row
    of `coef_`, and the intercepts sum to 0. scikit-learn's C is 1 / (n alpha). The other arguments
    and attributes are those of `ElasticNet`.
    """

    alpha: float = 0.01
    _: KW_ONLY
    l1_ratio: float = 1.0
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None

    _penalty = net_settings


@dataclass(eq=False, repr=False)
class LogisticLassoCV(PenalizedCV, Classifier):
    """Minimise the objective of `LogisticLasso`, at the alpha that predicts held-out rows best.

    The tuning arguments and attributes are those of `ElasticNetCV`. Folds are stratified, and
    `scoring` is "deviance" (per row, the default), "error", "auc", or a scikit-learn scorer.
    """

    _: KW_ONLY
    l1_ratio: float = 1.0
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

    _penalty = net_settings


@dataclass(eq=False, repr=False)
class LogisticGroupLasso(Penalized, Classifier):
    """Minimise the mean negative log-likelihood + the penalty of `GroupLasso`.

    With more than two classes a group spans them all, and p_g still counts its columns.
    """

    alpha: float = 0.01
    _: KW_ONLY
    groups: Any = None
    orthonormalize: bool = False
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None

    _penalty = group_settings


@dataclass(eq=False, repr=False)
class LogisticGroupLassoCV(PenalizedCV, Classifier):
    """Minimise the objective of `LogisticGroupLasso`, at the best alpha on held-out rows.

    The tuning arguments and attributes are those of `ElasticNetCV`. Folds are stratified, and
    `scoring` is "deviance" (per row, the default), "error", "auc", or a scikit-learn scorer.
    """

    _: KW_ONLY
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
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = None
    progress: bool = False

    _penalty = group_settings
