"""The compiled loss of the probit and cloglog links.

The kernel is as `Family.row_kernel` describes.
"""

import math

import numpy as np

from leastwise.core.jit import passable_kernel, subroutine
from leastwise.core.types import Matrix, Vector

_LOG_ROOT_TAU = np.log(2 * np.pi) / 2


@subroutine
def _normal_tail(score: float) -> tuple[float, float, float]:
    """Give minus the log of the normal distribution function, minus its slope, its curvature."""
    if score < -30.0:  # the function underflows, and its asymptotic series is exact
        small = 1 / score**2
        rest = small * (1 - 3 * small * (1 - 5 * small * (1 - 7 * small * (1 - 9 * small))))
        slope = -score / (1 - rest)
        return score**2 / 2 + _LOG_ROOT_TAU + np.log(slope), slope, slope**2 * rest
    tail = math.erfc(abs(score) / np.sqrt(2.0)) / 2
    loss = -np.log(tail) if score < 0.0 else -np.log1p(-tail)
    slope = np.exp(loss - score**2 / 2 - _LOG_ROOT_TAU)
    return loss, slope, slope * (slope + score)


@passable_kernel
def proportions(
    scores: Matrix, y: Vector, share: Vector, probit: float, totals: Matrix, curvatures: Matrix
) -> None:
    """A row's loss mixes those of a success and of a failure. `probit` is 1 or 0."""
    for model in range(len(scores)):
        for i in range(len(y)):
            score = scores[model, i]
            if probit:
                won, up, won_curvature = _normal_tail(score) if y[i] > 0.0 else (0.0, 0.0, 0.0)
                lost, down, lost_curvature = _normal_tail(-score) if y[i] < 1.0 else (0.0, 0.0, 0.0)
            else:
                lost = down = lost_curvature = rate = np.exp(min(score, 100.0))
                if rate < 1e-5:
                    won = rate / 2 - rate**2 / 24 - score
                    up = 1 - rate / 2 + rate**2 / 12
                    won_curvature = rate / 2 - rate**2 / 6
                else:
                    miss, hit = np.exp(-rate), -np.expm1(-rate)
                    won = -np.log(hit) if hit < 0.5 else -np.log1p(-miss)
                    up = rate * miss / hit
                    won_curvature = up * (up + rate - 1)
            gradient = y[i] * up - (1 - y[i]) * down
            curvature = y[i] * won_curvature + (1 - y[i]) * lost_curvature
            totals[model, 0] += share[i] * (y[i] * won + (1 - y[i]) * lost)
            totals[model, 1] += share[i] * 2 * gradient * (gradient / (curvature + 1e-150))
            totals[model, 2] += share[i] * curvature
            totals[model, 3] += share[i] * curvature * curvature
            scores[model, i] = share[i] * gradient
            if len(curvatures):
                curvatures[0, i] = curvature
