"""The group lasso."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.path import ModelPath
from leastwise.estimators.arguments import MAX_ITER, group_settings
from leastwise.estimators.base import Regressor
from leastwise.estimators.penalized.base import Penalized, PenalizedCV, solve_within
from leastwise.estimators.problem import Problem
from leastwise.solvers.path_driver import PathSolver


@dataclass(eq=False, repr=False)
class GroupLasso(Penalized, Regressor):
    """Minimise RSS / 2n + alpha Σ v_g sqrt(p_g) |b_g|₂, so that groups enter or leave whole.

    Group g has p_g columns and the coefficients b_g. Within a group that enters, no coefficient
    is 0; for that, use `Lasso`.

    Parameters
    ----------
    groups : a label for each column. By default, each term is a group.
    orthonormalize : penalise the root mean square of each group's centred fit in place of
        |b_g|₂. The result then does not depend on how a factor or a curve is coded.
    penalty_factor : v_g, in the sorted order of the labels, or a dict by label or term.
    max_norm : in place of alpha, minimise RSS subject to Σ v_g sqrt(p_g) |b_g|₂ ≤ `max_norm`.

    The other arguments that it takes, and its attributes, mean what they do in `ElasticNet`.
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

    def _solve_target(self, solver: PathSolver, problem: Problem, target: int) -> ModelPath:
        return solve_within(solver, self.alpha, self.max_norm)


@dataclass(eq=False, repr=False)
class GroupLassoCV(PenalizedCV, Regressor):
    """Minimise the objective of `GroupLasso`, at the alpha that predicts held-out rows best.

    The tuning arguments and attributes are those of `ElasticNetCV`.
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
