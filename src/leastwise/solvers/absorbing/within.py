"""Columns within the levels of absorbed factors, and Poisson regression on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from leastwise.core.jit import kernel
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.types import Mask, Matrix, Vector, reciprocal
from leastwise.solvers.absorbing.projection import TOLERANCE, Absorber, Projection
from leastwise.solvers.least_squares import least_squares

_MARGIN = 100.0  # times the tolerance of a projection: what is left of a column may be only error
_LOOSEST = 1e-4  # the tolerance while Newton's steps are long
_SETTLED = 1e-5  # after a step that moves no score further, the next would move them by its square
_VANISHED = 1e-8  # of the least positive target


def within_rounding(
    columns: Sequence[Vector], residuals: Matrix, weights: Vector, rounding: Vector,
    tolerance: float = TOLERANCE,
) -> Vector:  # fmt: skip
    """Give the relative error of what is left of each column. At 1, it is absorbed and set to 0."""
    found = np.ones(len(columns))
    for j, column in enumerate(columns):
        mean, spread, left = _sizes(column, residuals[j], weights)
        noise = _MARGIN * TOLERANCE * spread + (rounding[j] + 1e-12) * np.hypot(mean, spread)
        if noise < left < 2 * spread:
            found[j] = max(noise / left, _MARGIN * tolerance)
        else:
            residuals[j] = 0.0
    return found


@kernel
def _sizes(column: Vector, residuals: Vector, weights: Vector) -> tuple[float, float, float]:
    """Give a column's mean and deviation, and the root mean square of its residuals."""
    total = mean = spread = left = 0.0
    for i in range(len(column)):
        total += weights[i]
        mean += weights[i] * column[i]
    mean /= total
    for i in range(len(column)):
        spread += weights[i] * (column[i] - mean) ** 2
        left += weights[i] * residuals[i] ** 2
    return mean, np.sqrt(spread / total), np.sqrt(left / total)


class PoissonFit(NamedTuple):
    coef: Vector
    effects: Vector
    means: Vector
    has_vanished: Mask
    """The rows of target 0 whose means are as good as 0, and so bear on nothing."""
    projection: Projection
    """Of the columns, by the information of the rows that have not vanished."""
    deviance: float
    n_iter: int
    last_step: float
    """The most by which it moved a score."""

    @property
    def converged(self) -> bool:
        return self.last_step <= _SETTLED


def fit_poisson(
    absorber: Absorber, columns: Matrix, y: Vector, weights: Vector, offset: Vector,
    rounding: Vector, max_iter: int,
) -> PoissonFit:  # fmt: skip
    """Maximise the likelihood by Newton's method. `columns` has a row for each."""
    weighted_y = weights * y
    means = (y + weighted_y.sum() / weights.sum()) / 2
    scores = np.log(means)
    least = _VANISHED * y[y > 0].min()
    coef = np.zeros(len(columns))
    effects = np.zeros(sum(absorber.sizes))
    start = None
    loss = moved = np.inf
    n_iter = 0
    while moved > _SETTLED and n_iter < max_iter:
        n_iter += 1
        information = weights * means
        working = scores - offset + (y / means - 1)
        tolerance = float(np.clip(_LOOSEST * moved**2, TOLERANCE, _LOOSEST))
        found = absorber.project([*columns, working], information, tolerance, start)
        start = found.effects
        within = found.residuals[:-1]
        left = found.residuals[-1] - coef @ within  # before any column is set to 0
        noise = within_rounding(list(columns), within, information, rounding, tolerance)
        rows = MemorySource(Rows(within.T, left, information, noise))
        change = least_squares(rows, False).coef[0] if len(coef) else coef
        step = working - (left - change @ within) + offset - scores
        new_effects = start[-1] - (coef + change) @ start[:-1]
        length = 1.0
        while True:
            new_scores = scores + length * step
            means = np.exp(new_scores.clip(-300, 300))
            new_loss = weights @ means - weighted_y @ new_scores
            if new_loss <= loss + 1e-12 * (abs(loss) + weighted_y.sum()) or length < 1e-6:
                break
            length /= 2
        scores, loss = new_scores, new_loss
        coef = coef + length * change
        effects += length * (new_effects - effects)
        has_vanished = (means < least) & (y == 0)
        moved = float(np.abs(step).max(where=~has_vanished, initial=0.0))
        moved = max(moved, 2 * _SETTLED * (tolerance > _SETTLED))
    information = weights * means * ~has_vanished
    assert start is not None
    last = absorber.project(
        [*columns, scores - offset][: max(len(coef), 1)],
        information,
        start=start[: max(len(coef), 1)],
    )
    deviance = 2 * weights @ (xlogy(y, y * reciprocal(means)) - y + means)
    return PoissonFit(coef, effects, means, has_vanished, last, float(deviance), n_iter, moved)
