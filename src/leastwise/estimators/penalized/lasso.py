"""The lasso and the elastic net at one penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.path import CoefPath
from leastwise.estimators.penalized.base import Penalized, solve_within
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.arguments import MAX_ITER, net_settings
from leastwise.inputs.problem import Problem
from leastwise.solvers.lasso.working_set import LassoSolver
from leastwise.solvers.path_driver import PathSolver


@documented
@dataclass(eq=False, repr=False)
class ElasticNet(Penalized, Regressor):
    """Fit least squares with a mixture of the lasso and ridge penalties.

    It minimises::

        RSS / (2 * n) + alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    RSS is the weighted sum of squared residuals, n is the total weight, b is `coef_`, and v
    is `penalty_factor`. The coefficients are shrunk, so they have no standard errors. To
    choose alpha, use `ElasticNetCV`.

    Parameters
    ----------
    random_state (unused)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.ElasticNet(20, l1_ratio=0.9, standardize=True).fit(X, y).selected_
    ['bmi', 'bp', 's3', 's4', 's5', 's6']
    """

    _several_targets = True

    alpha: float = 1.0
    _: KW_ONLY
    l1_ratio: float = 0.5
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = 0
    selection: str = "cyclic"

    _penalty = net_settings

    def _solve_target(self, solver: PathSolver, problem: Problem, target: int) -> CoefPath:
        starts = np.atleast_2d(self.coef_ if self.warm_start and self._fitted else [])
        if starts.shape == (max(sum(problem.rows.target_shape), 1), problem.rows.n_columns):
            assert isinstance(solver.inner, LassoSolver)
            solver.inner.start(starts[target])
            solver.alpha = 0.0  # there is no way down to follow
        return solve_within(solver, self.alpha, self._max_norm)

    @property
    def _max_norm(self) -> float | None:
        return None


@documented
@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Fit least squares with the lasso penalty, which sets some coefficients to 0.

    It minimises::

        RSS / (2 * n) + alpha * Σ v_j * |b_j|

    RSS is the weighted sum of squared residuals, n is the total weight, b is `coef_`, and v
    is `penalty_factor`. Of several nearly equal columns the lasso keeps one, while
    `ElasticNet` shares among them. The coefficients are shrunk, so they have no standard
    errors. To choose alpha, use `LassoCV`.

    Parameters
    ----------
    random_state (unused)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.Lasso(10, standardize=True).fit(X, y).selected_
    ['bmi', 'bp', 's3', 's5']
    """

    _: KW_ONLY
    max_norm: float | None = None
    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]

    @property
    def _max_norm(self) -> float | None:
        return self.max_norm
