"""The one entry to every penalised problem, for fits, paths and cross-validation."""

from typing import cast

import numpy as np

from leastwise.core.errors import warn
from leastwise.core.families.base import Family
from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.solvers.choice import MAX_HESSIAN, LassoChoice, choose_solver
from leastwise.solvers.lasso.working_set import LassoSolver
from leastwise.solvers.likelihood.newton import maximise
from leastwise.solvers.loss import Loss
from leastwise.solvers.losses import make_loss
from leastwise.solvers.newton_path.working_set import NewtonSolver
from leastwise.solvers.path_driver import PathSolver
from leastwise.solvers.penalties.base import Penalty
from leastwise.solvers.penalties.elastic_net import NetPenalty, NetSettings
from leastwise.solvers.penalties.groups import GroupSettings

Settings = NetSettings | GroupSettings


def make_solver(
    rows: DataSource, family: Family, fit_intercept: bool, settings: Settings
) -> PathSolver:
    """Give the solver for a family's loss and a penalty."""
    return solver_of(make_loss(rows, family, fit_intercept, screened=True), settings)


def solver_of(loss: Loss, settings: Settings) -> PathSolver:
    penalty = settings.penalty(loss)
    choice = choose_solver(loss, penalty)
    if isinstance(choice, LassoChoice):
        inner = LassoSolver(loss, cast(NetPenalty, penalty), choice, settings.max_iter)
        return PathSolver(inner, penalty, settings.max_iter)
    _notice_free_separation(loss, penalty)
    newton = NewtonSolver(loss, penalty, choice, settings.max_iter)
    return PathSolver(newton, penalty, settings.max_iter, loss.unit)


def _notice_free_separation(loss: Loss, penalty: Penalty) -> None:
    free = penalty.unpenalised
    if penalty.is_bounded:
        bounds = cast(NetPenalty, penalty).weights
        free = free & np.isinf(bounds.lower) & np.isinf(bounds.upper)
    working_set = penalty.columns_of(free)
    working_set = working_set[loss.stats.scale[working_set] > 0]
    checkable = not loss.family.is_quadratic and 0 < len(working_set) * loss.n_scores <= MAX_HESSIAN
    if checkable and maximise(loss, working_set, None, 100).separation:
        what = "fit some rows perfectly" if loss.family.classes is None else "separate the classes"
        warn(
            f"The columns whose penalty_factor is 0 {what}, so there is no minimum "
            "and their coefficients are arbitrarily large. Give them a small positive factor."
        )


def solve_at_norm(solver: PathSolver, max_norm: float) -> CoefPath:
    """Give the one model that fits best with a norm of at most `max_norm`.

    The norm falls as alpha grows. If the unpenalised fit is within the bound, alpha is 0.
    """
    from scipy.optimize import brentq

    def excess(alpha: float) -> float:
        return solver.penalty.norm(solver.solve(np.array([alpha])).coef(0)) - max_norm

    alpha = top = solver.alpha_max
    if max_norm > 0 and top > 0:
        high = top
        for low in [*(top * 0.5 ** np.arange(1, 50)), 0.0]:
            if excess(low) >= 0:
                alpha = brentq(excess, low, high, xtol=1e-14 * high)
                break
            alpha = high = low
    return solver.solve(np.array([alpha]))
