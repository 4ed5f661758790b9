"""The lasso and the elastic net at one penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.path import ModelPath
from leastwise.estimators.arguments import MAX_ITER, net_settings
from leastwise.estimators.base import Regressor
from leastwise.estimators.penalized.base import Penalized, solve_within
from leastwise.estimators.problem import Problem
from leastwise.solvers.lasso.working_set import LassoSolver
from leastwise.solvers.path_driver import PathSolver


@dataclass(eq=False, repr=False)
class ElasticNet(Penalized, Regressor):
    """Minimise RSS / 2n + alpha Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2).

    RSS is the weighted sum of squared residuals, n the total weight, b is `coef_` and v is
    `penalty_factor`. The intercept is not penalised. The coefficients are shrunk, so they have no
    standard errors. To choose alpha, use `ElasticNetCV`.

    Parameters
    ----------
    standardize : penalise b_j times its column's standard deviation (1/n), so that units do not
        matter. `coef_` stays in the original units.
    penalty_factor : a value for each column or term, or a dict by name. 0 keeps a column.
    bounds : (lower, upper), each None or given as `penalty_factor` is. They must contain 0.
    positive : set every lower bound to 0.
    tol : stop when the duality gap is under `tol` times the objective of the intercept-only
        model, and no optimality condition is off by more than 100 `tol` alpha.
    warm_start : begin at the last fit's coefficients.
    random_state, selection : accepted as in scikit-learn. The solver draws nothing at random.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, alpha_, n_iter_
    dual_gap_ : a proved bound on how far the objective is above its minimum.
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
    random_state: Any = None
    selection: str = "cyclic"

    _penalty = net_settings

    def _solve_target(self, solver: PathSolver, problem: Problem, target: int) -> ModelPath:
        starts = np.atleast_2d(self.coef_ if self.warm_start and self._fitted else [])
        if starts.shape == (max(sum(problem.rows.target_shape), 1), problem.rows.n_columns):
            assert isinstance(solver.inner, LassoSolver)
            solver.inner.start(starts[target])
            solver.alpha = 0.0  # there is no way down to follow
        return solve_within(solver, self.alpha, self._max_norm)

    @property
    def _max_norm(self) -> float | None:
        return None


@dataclass(eq=False, repr=False)
class Lasso(ElasticNet):
    """Minimise RSS / 2n + alpha Σ v_j |b_j|, or RSS subject to Σ v_j |b_j| ≤ `max_norm`.

    With `max_norm`, `alpha` is not used and `alpha_` is the penalty that gives the same fit.
    The symbols and the other arguments are those of `ElasticNet`. Of several nearly equal columns
    the lasso keeps one, and the elastic net shares among them.
    """

    _: KW_ONLY
    max_norm: float | None = None
    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]

    @property
    def _max_norm(self) -> float | None:
        return self.max_norm
