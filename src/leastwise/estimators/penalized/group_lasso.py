"""The group lasso."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.core.path import CoefPath
from leastwise.estimators.penalized.base import Penalized, PenalizedCV, solve_within
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.arguments import MAX_ITER, group_settings
from leastwise.inputs.problem import Problem
from leastwise.solvers.path_driver import PathSolver


@documented
@dataclass(eq=False, repr=False)
class GroupLasso(Penalized, Regressor):
    """Fit least squares with a penalty under which groups of columns enter or leave whole.

    It minimises::

        RSS / (2 * n) + alpha * Σ v_g * sqrt(p_g) * |b_g|

    RSS is the weighted sum of squared residuals, and n is the total weight. Group g has p_g
    columns, coefficients b_g of Euclidean length `|b_g|`, and the `penalty_factor` v_g.
    Within a group that enters, no coefficient is 0; for that, use `Lasso`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> formula = "progression ~ poly(bmi, 2) + poly(age, 2) + s5"
    >>> lw.fit(formula, data, lw.GroupLasso(10, orthonormalize=True)).selected_
    ['poly(bmi, 2)', 's5']
    """

    alpha: float = 1.0
    _: KW_ONLY
    groups: Any = None
    orthonormalize: bool = False
    max_norm: float | None = None
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None

    _penalty = group_settings

    def _solve_target(self, solver: PathSolver, problem: Problem, target: int) -> CoefPath:
        return solve_within(solver, self.alpha, self.max_norm)


@documented
@dataclass(eq=False, repr=False)
class GroupLassoCV(PenalizedCV, Regressor):
    """Fit the group lasso, with its penalty chosen by cross-validation.

    At each alpha it minimises::

        RSS / (2 * n) + alpha * Σ v_g * sqrt(p_g) * |b_g|

    RSS is the weighted sum of squared residuals, and n is the total weight. Group g has p_g
    columns, coefficients b_g of Euclidean length `|b_g|`, and the `penalty_factor` v_g. It
    warns if the best alpha is at an end of the grid and the held-out loss is still falling
    there.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_
    mse_path_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> formula = "progression ~ poly(bmi, 2) + poly(age, 2) + s5"
    >>> lw.fit(formula, data, lw.GroupLassoCV(orthonormalize=True, rule="1se")).selected_
    ['poly(bmi, 2)', 's5']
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
