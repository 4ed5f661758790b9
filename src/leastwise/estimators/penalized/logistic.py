"""Logistic regression with an elastic-net or a group penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.penalized.base import Penalized, PenalizedCV
from leastwise.inputs.arguments import MAX_ITER, group_settings, net_settings


@documented
@dataclass(eq=False, repr=False)
class LogisticLasso(Penalized, Classifier):
    """Fit logistic regression with the lasso, elastic-net or ridge penalty.

    It minimises the mean negative log-likelihood, plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is `coef_` and v is `penalty_factor`. With more than two classes there is no
    reference class: each has a row of `coef_`, and the intercepts sum to 0. On n rows,
    scikit-learn's C is 1 / (n * alpha). To choose alpha, use `LogisticLassoCV`.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:wine")
    >>> y = X.pop("cultivar")
    >>> lw.LogisticLasso(0.3, standardize=True).fit(X, y).selected_
    ['alcohol', 'od280/od315_of_diluted_wines', 'proline']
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


@documented
@dataclass(eq=False, repr=False)
class LogisticLassoCV(PenalizedCV, Classifier):
    """Fit penalised logistic regression, with its penalty chosen by cross-validation.

    At each alpha it minimises the mean negative log-likelihood, plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is `coef_` and v is `penalty_factor`. It warns if the best alpha is at an end of
    the grid and the held-out loss is still falling there.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:wine")
    >>> y = X.pop("cultivar")
    >>> model = lw.LogisticLassoCV(alphas=20, standardize=True).fit(X, y)
    >>> model.predict(X[:2]).tolist()
    ['class_0', 'class_0']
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
    random_state: Any = 0
    progress: bool = False

    _penalty = net_settings


@documented
@dataclass(eq=False, repr=False)
class LogisticGroupLasso(Penalized, Classifier):
    """Fit logistic regression in which groups of columns enter or leave whole.

    It minimises the mean negative log-likelihood, plus::

        alpha * Σ v_g * sqrt(p_g) * |b_g|

    Group g has p_g columns, coefficients b_g of Euclidean length `|b_g|`, and the
    `penalty_factor` v_g. With more than two classes a group spans them all, and p_g still
    counts its columns. To choose alpha, use `LogisticGroupLassoCV`.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:wine")
    >>> y = X.pop("cultivar")
    >>> lw.LogisticGroupLasso(0.4, standardize=True).fit(X, y).selected_
    ['alcohol', 'flavanoids', 'color_intensity', 'od280/od315_of_diluted_wines', 'proline']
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


@documented
@dataclass(eq=False, repr=False)
class LogisticGroupLassoCV(PenalizedCV, Classifier):
    """Fit the logistic group lasso, with its penalty chosen by cross-validation.

    At each alpha it minimises the mean negative log-likelihood, plus::

        alpha * Σ v_g * sqrt(p_g) * |b_g|

    Group g has p_g columns, coefficients b_g of Euclidean length `|b_g|`, and the
    `penalty_factor` v_g. With more than two classes a group spans them all. It warns if the
    best alpha is at an end of the grid and the held-out loss is still falling there.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:wine")
    >>> y = X.pop("cultivar")
    >>> model = lw.LogisticGroupLassoCV(alphas=20, standardize=True).fit(X, y)
    >>> model.predict(X[:2]).tolist()
    ['class_0', 'class_0']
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
    random_state: Any = 0
    progress: bool = False

    _penalty = group_settings
