"""The compiled losses of the softmax and logit links. See `Family.row_kernel`."""

import numpy as np

from leastwise.core.jit import passable_kernel, subroutine
from leastwise.core.types import Array, Matrix, Vector

# The C library's exp and log take one value at a time. These series vectorise, and are as exact.
_EXP = 1 / np.cumprod(np.arange(14.0).clip(1))[::-1]
_ATANH = 1 / np.arange(33.0, 0, -2)
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_HALVINGS = 0.5 ** np.arange(1024)


@subroutine
def _decay(values: Vector, out: Vector, halvings: Array) -> None:
    """Write exp(-|value|), which is exp(rest) halved so many times."""
    for i in range(len(out)):
        size = abs(values[i]) if abs(values[i]) < 700.0 else 700.0
        count = np.rint(size / _LOG2_HIGH)
        halvings[i] = count
        out[i] = count * _LOG2_HIGH - size
    for i in range(len(out)):
        rest = out[i] + halvings[i] * _LOG2_LOW
        series = 0.0
        for k in range(len(_EXP)):
            series = series * rest + _EXP[k]
        out[i] = series
    for i in range(len(out)):
        out[i] *= _HALVINGS[np.uint32(halvings[i])]


@passable_kernel
def softmax(
    scores: Matrix, codes: Vector, share: Vector, reference: float, totals: Matrix,
    curvatures: Matrix,
) -> None:  # fmt: skip
    """If `reference` is 1, class 0 scores 0 and has no row."""
    m = len(scores) // len(totals)
    n = len(codes)
    skip = int(reference)
    odds = np.empty((m + skip, n))
    halvings = np.empty(n, np.int32)
    top = np.empty(n)
    below = np.empty(n)
    wrong = np.empty(n)
    for model in range(len(totals)):
        by_class = scores[model * m :]
        for i in range(n):
            top[i] = 0.0 if skip else by_class[0, i]
            wrong[i] = 0.0
        for k in range(m):
            for i in range(n):
                top[i] = by_class[k, i] if by_class[k, i] > top[i] else top[i]
        for k in range(m + skip):
            for i in range(n):
                below[i] = top[i] - (by_class[k - skip, i] if k >= skip else 0.0)
            _decay(below, odds[k], halvings)
            for i in range(
                n
            ):  # summing the wrong classes apart keeps the digits of a chance near 1
                wrong[i] += 0.0 if codes[i] == k else odds[k, i]
        loss = dual_cost = 0.0
        for i in range(n):
            true = int(codes[i])
            right = odds[true, i]
            behind = top[i] - (by_class[true - skip, i] if true >= skip else 0.0)
            loss += share[i] * (behind + np.log1p(wrong[i] - (1.0 - right) if behind else wrong[i]))
            dual_cost += share[i] * wrong[i] / max(right, 1e-100)
            top[i] = 1.0 / (right + wrong[i])
        totals[model, 0] += loss
        totals[model, 1] += 2 * dual_cost
        for k in range(m):
            probabilities = odds[k + skip]
            for i in range(n):
                probabilities[i] *= top[i]
                by_class[k, i] = share[i] * (
                    wrong[i] * top[i] if codes[i] == k + skip else -probabilities[i]
                )
            for i in range(n if len(curvatures) else 0):
                curvatures[k, i] = probabilities[i]
            for other in range(k + 1):
                total, same = 0.0, 1.0 * (other == k)
                for i in range(n):
                    total += share[i] * probabilities[i] * (same - odds[other + skip, i])
                totals[model, 2 + k * m + other] += total
                totals[model, 2 + other * m + k] += total * (1.0 - same)


@passable_kernel
def logit(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    """The target is a proportion of successes. For two classes it is 0 or 1."""
    n = len(y)
    odds = np.empty(n)
    halvings = np.empty(n, np.int32)
    for model in range(len(scores)):
        row = scores[model]
        _decay(row, odds, halvings)
        loss = dual_cost = curvature = 0.0
        for i in range(n):  # log(1 + odds) is 2 atanh(ratio)
            against = odds[i]
            unlikely = 1.0 - y[i] if row[i] > 0.0 else y[i]  # the share of the less likely outcome
            likelier = 1.0 / (1.0 + against)
            ratio = against / (2.0 + against)
            series = 0.0
            for k in range(len(_ATANH)):
                series = series * (ratio * ratio) + _ATANH[k]
            loss += share[i] * (2.0 * ratio * series + unlikely * abs(row[i]))
            excess = unlikely - (1.0 - unlikely) * against
            dual_cost += share[i] * excess * (excess / (against + 1e-100))
            odds[i] = against * likelier * likelier
            curvature += share[i] * odds[i]
            row[i] = share[i] * likelier * (-excess if row[i] > 0.0 else excess)
        for i in range(n if len(curvatures) else 0):
            curvatures[0, i] = odds[i]
        totals[model, 0] += loss
        totals[model, 1] += 2 * dual_cost
        totals[model, 2] += curvature
