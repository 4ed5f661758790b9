"""The exact piecewise-linear paths: least angle, the lasso and infinitesimal stagewise.

On each piece the active gradients stay at ±alpha * limit while alpha falls. The direction is the
least-squares fit to those signs. In the lasso a coefficient at 0 may only move with its sign, and
in stagewise that holds for every coefficient, so there the fit is sign-constrained.
"""

import numpy as np

from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.jit import kernel
from leastwise.core.path import CoefPath, align, with_facts
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.selection.space import Space
from leastwise.solvers.selection.span import Span

_TIE = 1e-10


class _Direction:
    """How fast coefficients grow (`rates`) and gradients fall (`slopes`) as alpha falls."""

    def __init__(self, space: Space, limits: Vector) -> None:
        self.span = Span.of(space)
        self._limits = limits
        self.signs, self.rates, self.slopes, self._u = np.zeros((4, space.n_columns))

    def add(self, column: int, sign: float) -> bool:
        span, k = self.span, self.span.size
        if not span.add(column):
            return False
        u = self._u[k] = (sign * self._limits[column] - self.slopes[column]) * span.S[k, k]
        self.signs[column] = sign
        _bend(u, span.W[k], span.S, span.active, self.slopes, self.rates)
        return True

    def remove(self, columns: Indices) -> None:
        span = self.span
        for column in columns:
            span.remove(column)
        k = span.size
        self.signs[columns] = 0.0
        self.rates[columns] = 0.0
        self._u[:k] = (self.signs * self._limits)[span.active] @ span.S[:k, :k]
        self.slopes = self._u[:k] @ span.W[:k]
        self.rates[span.active] = span.S[:k, :k] @ self._u[:k]

    def admit(self, tied: Indices, signs: Vector, constrained: Mask | None) -> None:
        """Let tied columns join: all of them, or by Lawson and Hanson's constrained method."""
        if constrained is None:
            for column, sign in zip(tied, signs, strict=True):
                self.add(column, sign)
            return
        waiting = dict(zip(tied.tolist(), signs.tolist(), strict=True))
        for _ in range(10 * len(tied) + 10):
            lags = {j: 1 - sign * self.slopes[j] / self._limits[j] for j, sign in waiting.items()}
            most = max(lags.values(), default=0.0)
            if most <= _TIE:
                return
            column = min(j for j, lag in lags.items() if lag >= most - _TIE)
            feasible = self.rates.copy()
            self.add(column, waiting.pop(column))
            while _any_wrong(constrained, self.signs, self.rates):
                wrong = np.flatnonzero(constrained & (self.signs * self.rates < 0))
                shares = feasible[wrong] / (feasible[wrong] - self.rates[wrong])
                feasible += shares.min() * (self.rates - feasible)
                leaving = wrong[shares <= shares.min() + _TIE]
                waiting |= {j: self.signs[j] for j in leaving.tolist() if j != column}
                self.remove(leaving)


def least_angle_path(space: Space, method: str, standardize: bool, max_steps: int) -> CoefPath:
    """Give the model at each knot. Alpha is that of `Lasso` with the same `standardize`."""
    p, usable = space.n_columns, space.noise < 1
    limits = np.ones(p) if standardize else 1 / np.where(usable, space.stats.scale, 1.0)
    direction = _Direction(space, limits)
    coef = np.zeros(p)
    gradient = space.stats.correlations * usable
    alpha = float(np.max(np.abs(gradient) / limits))
    noise = 1e-14 * space.stats.target_norm
    alpha *= np.abs(gradient).max() > noise
    squares, fits, knots = space.total, [], []
    tied = np.empty(p, np.intp)
    everything = np.ones(p, np.bool_)
    while True:
        checkpoint()
        nonzero = (coef != 0).nonzero()[0]
        fits.append((nonzero, coef[nonzero]))
        knots.append((alpha, squares, min(len(nonzero), space.rank)))
        if alpha == 0 or len(fits) > max_steps:
            break
        if method == "lasso" and len(nonzero) < direction.span.size:
            direction.remove(direction.span.active[coef[direction.span.active] == 0])
        count = _find_ties(gradient, limits, alpha, noise, direction.signs, tied)
        constrained = None if method == "lar" else coef == 0 if method == "lasso" else everything
        direction.admit(tied[:count], np.sign(gradient[tied[:count]]), constrained)
        span = direction.span
        floors = span.floors if span.size < space.rank else np.full(p, np.inf)
        alpha, fall = _advance(
            gradient, coef, direction.rates, direction.slopes, direction.signs, limits,
            span.remainders, floors, alpha, noise, method == "lasso",
        )  # fmt: skip
        squares -= fall
    if alpha > 0:
        warn(
            f"The path stopped after max_iter={max_steps} steps, at alpha={alpha:.4g} and not 0. "
            "Raise max_iter.",
            ConvergenceWarning,
        )
    alphas, left, ranks = map(np.array, zip(*knots, strict=True))
    return with_facts(
        space.path(*align([(active, coef[None]) for active, coef in fits])),
        alpha=alphas,
        rss=space.rss(left),
        rank=ranks,
    )


@kernel
def _bend(u: float, row: Vector, S: Matrix, active: Indices, slopes: Vector, rates: Vector) -> None:
    """Add u times the newest basis vector to the direction."""
    for j in range(len(slopes)):
        slopes[j] += u * row[j]
    for i, j in enumerate(active):
        rates[j] += u * S[i, len(active) - 1]


@kernel
def _any_wrong(constrained: Mask, signs: Vector, rates: Vector) -> bool:
    wrong = False
    for j in range(len(signs)):
        wrong |= constrained[j] & (signs[j] * rates[j] < 0.0)
    return wrong


@kernel
def _find_ties(
    gradient: Vector, limits: Vector, alpha: float, noise: float, signs: Vector, tied: Indices
) -> int:
    count = 0
    for j in range(len(gradient)):
        size = abs(gradient[j])
        if signs[j] == 0.0 and size > 0.0 and size >= alpha * limits[j] * (1 - _TIE) - noise:
            tied[count] = j
            count += 1
    return count


@kernel
def _advance(
    gradient: Vector, coef: Vector, rates: Vector, slopes: Vector, signs: Vector, limits: Vector,
    remainders: Vector, floors: Vector, alpha: float, noise: float, stop_at_zero: bool,
) -> tuple[float, float]:  # fmt: skip
    """Move to the next knot. Give its alpha, and the fall in squared error."""
    step, finest = alpha, 0.0
    for j in range(len(coef)):
        if signs[j] == 0.0 and remainders[j] > floors[j]:
            for side in (1.0, -1.0):
                gap = alpha * limits[j] - side * gradient[j]
                closing = limits[j] - side * slopes[j]
                # A gradient that would still be 0 when alpha is 0 never overtakes it.
                real = side * (gradient[j] - alpha * slopes[j]) > noise
                if real and closing > _TIE * limits[j] and gap > alpha * limits[j] * _TIE / 2:
                    step = min(step, gap / closing)
        elif stop_at_zero and coef[j] * rates[j] < 0.0:
            step = min(step, -coef[j] / rates[j])
        finest = max(finest, abs(rates[j]))
    if (alpha - step) * finest <= noise:
        step = alpha
    fall = 0.0
    for j in range(len(coef)):
        move = step * rates[j]
        fall += move * (2 * gradient[j] - step * slopes[j])
        gradient[j] -= step * slopes[j]
        crossed = stop_at_zero and abs(coef[j] + move) <= _TIE * abs(move)
        coef[j] = 0.0 if crossed else coef[j] + move
    return alpha - step, fall
