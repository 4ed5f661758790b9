"""The compiled loss of classes, row by row.

Both kernels overwrite scores with weighted residuals. To each model's row of `totals` they add
its loss, its dual_cost and, flattened, the Hessian of its intercepts.
"""

import numpy as np

from leastwise.core.jit import allocating_kernel
from leastwise.core.types import Matrix, Vector


@allocating_kernel
def softmax(
    scores: Matrix, codes: Vector, share: Vector, has_reference_class: bool, totals: Matrix
) -> None:
    """Each model has m consecutive rows. If `has_reference_class`, class 0 scores 0 and
    has no row.
    """
    m = len(scores) // len(totals)
    probabilities = np.empty(m)
    for model in range(len(totals)):
        own = scores[model * m :]
        for i in range(len(codes)):
            true = int(codes[i]) - has_reference_class
            mine = own[true, i] if true >= 0 else 0.0
            top = 0.0 if has_reference_class else -np.inf
            for k in range(m):
                top = max(top, own[k, i])
            # Summing the wrong classes apart keeps the digits of a probability near 1.
            right = 1.0 if mine == top else np.exp(mine - top)
            wrong = 0.0
            if has_reference_class and true >= 0:
                wrong = 1.0 if top == 0.0 else np.exp(-top)
            for k in range(m):
                if k == true:
                    probabilities[k] = right
                else:
                    probabilities[k] = 1.0 if own[k, i] == top else np.exp(own[k, i] - top)
                    wrong += probabilities[k]
            inverse = 1.0 / (right + wrong)
            loss = np.log1p(wrong) if mine == top else top - mine - np.log(inverse)
            totals[model, 0] += share[i] * loss
            totals[model, 1] += 2 * share[i] * wrong / max(right, 1e-100)
            for k in range(m):
                weighted = share[i] * probabilities[k] * inverse
                own[k, i] = share[i] * wrong * inverse if k == true else -weighted
                for other in range(m):
                    curvature = (k == other) - probabilities[other] * inverse
                    totals[model, 2 + k * m + other] += weighted * curvature


# The C library's exp and log take one value at a time. These series vectorise, and are as exact.
_EXP = 1 / np.cumprod(np.arange(14.0).clip(1))[::-1]
_ATANH = 1 / np.arange(33.0, 0, -2)
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_HALVINGS = 0.5 ** np.arange(1024)


@allocating_kernel
def logit(scores: Matrix, codes: Vector, share: Vector, totals: Matrix) -> None:
    """Do as `softmax` does for two classes, the first the reference, in a fraction of the time."""
    n = len(codes)
    odds, signs, halvings = np.empty(n), np.empty(n), np.empty(n, np.int32)
    for i in range(n):
        signs[i] = 2.0 * codes[i] - 1.0
    for model in range(len(scores)):
        own = scores[model]
        for i in range(n):  # exp(-size) is exp(rest) halved so many times
            size = abs(own[i]) if abs(own[i]) < 700.0 else 700.0
            count = np.rint(size / _LOG2_HIGH)
            halvings[i], odds[i] = count, count * _LOG2_HIGH - size
        for i in range(n):
            rest, series = odds[i] + halvings[i] * _LOG2_LOW, 0.0
            for k in range(len(_EXP)):
                series = series * rest + _EXP[k]
            odds[i] = series
        for i in range(n):
            odds[i] *= _HALVINGS[np.uint32(halvings[i])]
        loss = dual_cost = curvature = 0.0
        for i in range(n):  # log(1 + odds) is 2 atanh(ratio)
            margin, against = signs[i] * own[i], odds[i]
            likelier, ratio, series = 1.0 / (1.0 + against), against / (2.0 + against), 0.0
            for k in range(len(_ATANH)):
                series = series * (ratio * ratio) + _ATANH[k]
            loss += share[i] * (2.0 * ratio * series - (0.0 if margin > 0.0 else margin))
            dual_cost += share[i] * (against if margin > 0.0 else 1.0 / (against + 1e-100))
            curvature += share[i] * against * likelier * likelier
            own[i] = signs[i] * share[i] * likelier * (against if margin > 0.0 else 1.0)
        totals[model, 0] += loss
        totals[model, 1] += 2 * dual_cost
        totals[model, 2] += curvature
