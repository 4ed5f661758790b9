"""Generalised linear models with an elastic-net or a group penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.penalized.base import Penalized, PenalizedCV
from leastwise.inputs.arguments import MAX_ITER, net_or_group_settings


@documented
@dataclass(eq=False, repr=False)
class GLMLasso(Penalized, Generalized):
    """Fit a generalised linear model with the lasso, elastic-net or group penalty.

    It minimises half the mean deviance, plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is `coef_` and v is `penalty_factor`. So alpha is glmnet's lambda. Every family
    has a true duality gap. To choose alpha, use `GLMLassoCV`.

    Parameters
    ----------
    groups (optional)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    dispersion_, theta_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.GLMLasso(0.1, family="gamma", standardize=True).fit(X, y).selected_
    ['bmi', 'bp', 's3', 's5']
    """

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


@documented
@dataclass(eq=False, repr=False)
class GLMLassoCV(PenalizedCV, Generalized):
    """Fit a penalised generalised linear model, with its penalty chosen by cross-validation.

    At each alpha it minimises half the mean deviance, plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is `coef_` and v is `penalty_factor`. It warns if the best alpha is at an end of
    the grid and the held-out loss is still falling there.

    Parameters
    ----------
    groups (optional)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_
    dispersion_, theta_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.GLMLassoCV("gamma", alphas=20, rule="1se", standardize=True).fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    """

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
    random_state: Any = 0
    progress: bool = False

    _penalty = net_or_group_settings
