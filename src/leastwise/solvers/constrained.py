"""The constrained form of a penalised problem: find the alpha whose solution has a given norm."""

from typing import Protocol

import numpy as np

from leastwise.core.path import ModelPath
from leastwise.core.types import Vector


class PenalisedProblem(Protocol):
    """What every penalised solver offers."""

    @property
    def alpha_max(self) -> float: ...

    def norm(self, coef: Vector) -> float: ...

    def solve(self, alphas: Vector) -> ModelPath: ...


def solve_at_norm(problem: PenalisedProblem, max_norm: float) -> ModelPath:
    """Give the one model that fits best with a norm of at most `max_norm`.

    The norm falls as alpha grows. If the unpenalised fit is within the bound, alpha is 0.
    """
    from scipy.optimize import brentq

    def excess(alpha: float) -> float:
        return problem.norm(problem.solve(np.array([alpha])).coef(0)) - max_norm

    alpha = top = problem.alpha_max
    if max_norm > 0 and top > 0:
        high = top
        for low in [*(top * 0.5 ** np.arange(1, 50)), 0.0]:
            if excess(low) >= 0:
                alpha = brentq(excess, low, high, xtol=1e-14 * high)
                break
            alpha = high = low
    return problem.solve(np.array([alpha]))
