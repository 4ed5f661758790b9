"""The compiled losses of families with a log link. Each is as `Family.row_kernel` describes."""

import numpy as np

from leastwise.core.jit import passable_kernel, subroutine
from leastwise.core.types import Array, Matrix, Vector

# The C library's exp takes one value at a time. This series vectorises, and is as exact.
_EXP = 1 / np.cumprod(np.arange(14.0).clip(1))[::-1]
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LIMIT, _MIDDLE = 300.0, 440
_DOUBLINGS = 2.0 ** np.arange(-_MIDDLE, _MIDDLE + 1)


@subroutine
def _exponentials(factor: float, values: Vector, out: Vector, doublings: Array) -> None:
    """Write exp(factor * value), which is exp(rest) doubled so many times."""
    for i in range(len(out)):
        power = factor * values[i] if factor * values[i] < _LIMIT else _LIMIT
        power = power if power > -_LIMIT else -_LIMIT
        count = np.rint(power / _LOG2_HIGH)
        doublings[i] = count
        out[i] = power - count * _LOG2_HIGH
    for i in range(len(out)):
        rest = out[i] - doublings[i] * _LOG2_LOW
        series = 0.0
        for k in range(len(_EXP)):
            series = series * rest + _EXP[k]
        out[i] = series
    for i in range(len(out)):
        out[i] *= _DOUBLINGS[np.uint32(doublings[i] + _MIDDLE)]


@subroutine
def _finish(
    loss: float,
    gradients: Vector,
    residuals: Vector,
    share: Vector,
    totals: Vector,
    curvatures: Matrix,
) -> None:
    """Sum one model's gradients and `own` curvatures, and weight the gradients."""
    dual_cost = curvature = squares = 0.0
    for i in range(len(share)):
        weighted = share[i] * gradients[i]
        dual_cost += weighted * (gradients[i] / residuals[i])
        curvature += share[i] * residuals[i]
        squares += share[i] * residuals[i] * residuals[i]
        gradients[i] = weighted
    for i in range(len(share) if len(curvatures) else 0):
        curvatures[0, i] = residuals[i]
    totals[0] += loss
    totals[1] += 2 * dual_cost
    totals[2] += curvature
    totals[3] += squares


@passable_kernel
def poisson(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    means = np.empty(len(y))
    doublings = np.empty(len(y), np.int32)
    for model in range(len(scores)):
        row, loss = scores[model], 0.0
        _exponentials(1.0, row, means, doublings)
        for i in range(len(y)):
            loss += share[i] * (means[i] - y[i] * row[i])
            row[i] = y[i] - means[i]
        _finish(loss, row, means, share, totals[model], curvatures)


@passable_kernel
def gamma(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    ratios = np.empty(len(y))
    doublings = np.empty(len(y), np.int32)
    for model in range(len(scores)):
        row, loss = scores[model], 0.0
        _exponentials(-1.0, row, ratios, doublings)
        for i in range(len(y)):
            ratios[i] *= y[i]
            loss += share[i] * (ratios[i] + row[i])
            row[i] = ratios[i] - 1.0
        _finish(loss, row, ratios, share, totals[model], curvatures)


@passable_kernel
def tweedie(
    scores: Matrix, y: Vector, share: Vector, power: float, totals: Matrix, curvatures: Matrix
) -> None:
    rising = np.empty(len(y))
    falling = np.empty(len(y))
    doublings = np.empty(len(y), np.int32)
    up, down = 2.0 - power, power - 1.0
    for model in range(len(scores)):
        row = scores[model]
        first = 0.0
        second = 0.0
        _exponentials(up, row, rising, doublings)
        _exponentials(-down, row, falling, doublings)
        for i in range(len(y)):
            observed = y[i] * falling[i]
            first = first + share[i] * rising[i]
            second = second + share[i] * observed
            row[i] = observed - rising[i]
            rising[i] = up * rising[i] + down * observed
        _finish(first / up + second / down, row, rising, share, totals[model], curvatures)


@passable_kernel
def negative_binomial(
    scores: Matrix, y: Vector, share: Vector, theta: float, totals: Matrix, curvatures: Matrix
) -> None:
    means = np.empty(len(y))
    doublings = np.empty(len(y), np.int32)
    shift = np.log(theta)
    for model in range(len(scores)):
        row, loss = scores[model], 0.0
        _exponentials(1.0, row, means, doublings)
        for i in range(len(y)):
            odds = row[i] - shift
            common = np.log1p(min(means[i] / theta, theta / means[i]))
            loss += share[i] * ((y[i] + theta) * common + max(theta * odds, -y[i] * odds))
            failure = theta / (theta + means[i])
            row[i] = (y[i] - means[i]) * failure
            means[i] = (y[i] + theta) * failure * (means[i] / (theta + means[i]))
        _finish(loss, row, means, share, totals[model], curvatures)
