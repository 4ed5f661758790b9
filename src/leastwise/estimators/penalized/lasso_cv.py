"""The lasso and the elastic net, tuned by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.penalized.base import PenalizedCV
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.arguments import MAX_ITER, net_settings, numbers
from leastwise.solvers.penalized import Settings

_BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)


@documented
@dataclass(eq=False, repr=False)
class ElasticNetCV(PenalizedCV, Regressor):
    """Fit the elastic net, with its penalty chosen by cross-validation.

    At each alpha it minimises::

        RSS / (2 * n) + alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    RSS is the weighted sum of squared residuals, n is the total weight, b is `coef_`, and v
    is `penalty_factor`. It warns if the best alpha is at an end of the grid and the
    held-out loss is still falling there.

    Parameters
    ----------
    l1_ratio : float or array-like
        The lasso's share of the penalty, from 0 to 1. Of several values, the one with the
        smallest held-out loss is chosen. `mse_path_` then gains a first axis for them, and
        so does `alphas_` if `alphas` is a number.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_
    mse_path_, l1_ratio_, blend_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.ElasticNetCV(l1_ratio=[0.5, 0.9], standardize=True).fit(X, y).l1_ratio_
    0.9
    """

    _: KW_ONLY
    l1_ratio: Any = 0.5
    alphas: Any = 100
    eps: float = 0.001
    cv: Any = 5
    scoring: Any = None
    rule: str = "min"
    relax: Any = False
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = 0
    selection: str = "cyclic"
    progress: bool = False

    def _variants(self, terms: Terms) -> list[tuple[dict[str, float], Settings]]:
        mixes = [{"l1_ratio": ratio} for ratio in numbers("l1_ratio", self.l1_ratio, 1.0).tolist()]
        return [(mix, net_settings(terms, **self.__dict__ | mix)) for mix in mixes]

    def _blends(self) -> Vector:
        if isinstance(self.relax, bool | np.bool_):
            return np.array(_BLENDS if self.relax else [1.0])
        return np.unique(numbers("relax", self.relax, 1.0))[::-1]


@documented
@dataclass(eq=False, repr=False)
class LassoCV(ElasticNetCV):
    """Fit the lasso, with its penalty chosen by cross-validation.

    At each alpha it minimises::

        RSS / (2 * n) + alpha * Σ v_j * |b_j|

    RSS is the weighted sum of squared residuals, n is the total weight, b is `coef_`, and v
    is `penalty_factor`. It warns if the best alpha is at an end of the grid and the
    held-out loss is still falling there. To learn how surely each term matters, use
    `stability`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_
    mse_path_, l1_ratio_, blend_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> model = lw.LassoCV(standardize=True, rule="1se").fit(X, y)
    >>> model.selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    >>> round(model.alpha_, 1)
    5.2
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
