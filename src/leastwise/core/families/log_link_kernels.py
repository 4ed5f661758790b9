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
        doublings[i], out[i] = count, power - count * _LOG2_HIGH
    for i in range(len(out)):
        rest, series = out[i] - doublings[i] * _LOG2_LOW, 0.0
        for k in range(len(_EXP)):
            series = series * rest + _EXP[k]
        out[i] = series
    for i in range(len(out)):
        out[i] *= _DOUBLINGS[np.uint32(doublings[i] + _MIDDLE)]


@subroutine
def _finish(
    loss: float, gradients: Vector, own: Vector, share: Vector, totals: Vector, curvatures: Matrix
) -> None:
    """Sum one model's gradients and `own` curvatures, and weight the gradients."""
    dual_cost = curvature = squares = 0.0
    for i in range(len(share)):
        weighted = share[i] * gradients[i]
        dual_cost += weighted * (gradients[i] / own[i])
        curvature += share[i] * own[i]
        squares += share[i] * own[i] * own[i]
        gradients[i] = weighted
    for i in range(len(share) if len(curvatures) else 0):
        curvatures[0, i] = own[i]
    totals[0] += loss
    totals[1] += 2 * dual_cost
    totals[2] += curvature
    totals[3] += squares


@passable_kernel
def poisson(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    means, doublings = np.empty(len(y)), np.empty(len(y), np.int32)
    for model in range(len(scores)):
        own, loss = scores[model], 0.0
        _exponentials(1.0, own, means, doublings)
        for i in range(len(y)):
            loss += share[i] * (means[i] - y[i] * own[i])
            own[i] = y[i] - means[i]
        _finish(loss, own, means, share, totals[model], curvatures)


@passable_kernel
def gamma(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    ratios, doublings = np.empty(len(y)), np.empty(len(y), np.int32)
    for model in range(len(scores)):
        own, loss = scores[model], 0.0
        _exponentials(-1.0, own, ratios, doublings)
        for i in range(len(y)):
            ratios[i] *= y[i]
            loss += share[i] * (ratios[i] + own[i])
            own[i] = ratios[i] - 1.0
        _finish(loss, own, ratios, share, totals[model], curvatures)


@passable_kernel
def tweedie(
    scores: Matrix, y: Vector, share: Vector, power: float, totals: Matrix, curvatures: Matrix
) -> None:
    rising, falling, doublings = np.empty(len(y)), np.empty(len(y)), np.empty(len(y), np.int32)
    up, down = 2.0 - power, power - 1.0
    for model in range(len(scores)):
        own, first, second = scores[model], 0.0, 0.0
        _exponentials(up, own, rising, doublings)
        _exponentials(-down, own, falling, doublings)
        for i in range(len(y)):
            pull = y[i] * falling[i]
            first, second = first + share[i] * rising[i], second + share[i] * pull
            own[i], rising[i] = pull - rising[i], up * rising[i] + down * pull
        _finish(first / up + second / down, own, rising, share, totals[model], curvatures)


@passable_kernel
def negative_binomial(
    scores: Matrix, y: Vector, share: Vector, theta: float, totals: Matrix, curvatures: Matrix
) -> None:
    means, doublings, shift = np.empty(len(y)), np.empty(len(y), np.int32), np.log(theta)
    for model in range(len(scores)):
        own, loss = scores[model], 0.0
        _exponentials(1.0, own, means, doublings)
        for i in range(len(y)):
            odds = own[i] - shift
            common = np.log1p(min(means[i] / theta, theta / means[i]))
            loss += share[i] * ((y[i] + theta) * common + max(theta * odds, -y[i] * odds))
            failure = theta / (theta + means[i])
            own[i] = (y[i] - means[i]) * failure
            means[i] = (y[i] + theta) * failure * (means[i] / (theta + means[i]))
        _finish(loss, own, means, share, totals[model], curvatures)
