"""The lasso and the elastic net at one penalty."""

from typing import Any

import numpy as np

from leastwise.estimators.arguments import MAX_ITER
from leastwise.estimators.base import Regressor
from leastwise.estimators.penalized import Penalized
from leastwise.estimators.problem import Problem
from leastwise.solvers.lasso.engine import NetProblem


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

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection

    def _warm_up(self, solver: NetProblem, problem: Problem, target: int) -> None:
        starts = np.atleast_2d(getattr(self, "coef_", []))
        rows = problem.rows
        if self.warm_start and starts.shape == (rows.all_y[0].size, rows.n_columns):
            solver.start(starts[target])


class Lasso(ElasticNet):
    """Minimise RSS / 2n + alpha Σ v_j |b_j|, or RSS subject to Σ v_j |b_j| ≤ `max_norm`.

    With `max_norm`, `alpha` is not used and `alpha_` is the penalty that gives the same fit.
    The symbols and the other arguments are those of `ElasticNet`. Of several nearly equal columns
    the lasso keeps one, and the elastic net shares among them.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        max_norm: float | None = None,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.max_norm = max_norm
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
