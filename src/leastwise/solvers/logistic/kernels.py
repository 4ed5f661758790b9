"""Compiled passes for the multinomial loss. A design is held one column to a row."""

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.types import Array, Indices, Matrix, Vector


@kernel
def softmax(
    scores: Matrix, codes: Indices, share: Vector, anchored: bool, totals: Matrix, curvatures: Array
) -> None:
    """Overwrite scores with weighted residuals, and add up each model's loss, spread and Hessian.

    Each model has m consecutive rows of `scores`. If `anchored`, class 0 scores 0 and has no row.
    """
    m = curvatures.shape[1]
    chances = np.empty(m)
    for model in range(len(totals)):
        own = scores[model * m :]
        for i in range(len(codes)):
            true = codes[i] - anchored
            mine = own[true, i] if true >= 0 else 0.0
            top = 0.0 if anchored else -np.inf
            for k in range(m):
                top = max(top, own[k, i])
            # Summing the wrong classes apart keeps the digits of a probability near 1.
            right = 1.0 if mine == top else np.exp(mine - top)
            wrong = (1.0 if top == 0.0 else np.exp(-top)) if anchored and true >= 0 else 0.0
            for k in range(m):
                chances[k] = (
                    right if k == true else 1.0 if own[k, i] == top else np.exp(own[k, i] - top)
                )
                wrong += chances[k] * (k != true)
            inverse = 1.0 / (right + wrong)
            totals[model, 0] += share[i] * (
                np.log1p(wrong) if mine == top else top - mine - np.log(inverse)
            )
            totals[model, 1] += 2 * share[i] * wrong / max(right, 1e-100)
            for k in range(m):
                weighted = share[i] * chances[k] * inverse
                own[k, i] = share[i] * wrong * inverse if k == true else -weighted
                for other in range(m):
                    curvatures[model, k, other] += weighted * (
                        (k == other) - chances[other] * inverse
                    )


@kernel
def add_scores(A: Matrix, start: int, used: Indices, coefs: Matrix, scores: Matrix) -> None:
    """Add the combinations of the `used` columns, whose number is a multiple of 4."""
    for at in range(0, len(used), 4):
        a, b = A[used[at], start:], A[used[at + 1], start:]
        c, d = A[used[at + 2], start:], A[used[at + 3], start:]
        for v in range(coefs.shape[1]):
            wa, wb, wc, wd, out = (
                coefs[at, v],
                coefs[at + 1, v],
                coefs[at + 2, v],
                coefs[at + 3, v],
                scores[v],
            )
            for i in range(len(out)):
                out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]


@kernel
def multiply(A: Matrix, start: int, wanted: Indices, residuals: Matrix, out: Matrix) -> None:
    """Add to `out` the products of the wanted columns with each row of `residuals`."""
    n, half, count = residuals.shape[1], (len(wanted) + 1) // 2, len(residuals)
    for at in range(half):
        twin = min(at + half, len(wanted) - 1)
        x, y, real = A[wanted[at], start:], A[wanted[twin], start:], at + half < len(wanted)
        for v in range(0, count - 3, 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for i in range(n):
                r0, r1, r2, r3 = (
                    residuals[v, i],
                    residuals[v + 1, i],
                    residuals[v + 2, i],
                    residuals[v + 3, i],
                )
                a0, a1, a2, a3 = a0 + x[i] * r0, a1 + x[i] * r1, a2 + x[i] * r2, a3 + x[i] * r3
                b0, b1, b2, b3 = b0 + y[i] * r0, b1 + y[i] * r1, b2 + y[i] * r2, b3 + y[i] * r3
            for k, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
                out[at, v + k] += a
                out[twin, v + k] += b * real
        for v in range(count - count % 4, count):
            a0 = b0 = 0.0
            for i in range(n):
                a0, b0 = a0 + x[i] * residuals[v, i], b0 + y[i] * residuals[v, i]
            out[at, v] += a0
            out[twin, v] += b0 * real


@kernel
def weigh(A: Matrix, start: int, members: Indices, mean: Vector, root: Vector, out: Matrix) -> None:
    """Write the weighted column of ones, and then the weighted, centred members."""
    for i in range(len(root)):
        out[0, i] = root[i]
    for at, j in enumerate(members):
        column, centre = A[j, start:], mean[j]
        for i in range(len(root)):
            out[at + 1, i] = (column[i] - centre) * root[i]


@kernel
def logit(scores: Matrix, codes: Indices, share: Vector, totals: Matrix, curvatures: Array) -> None:
    """Do as `softmax` does for two classes, the first anchored, in half the time."""
    for model in range(len(scores)):
        own, loss, spread, curvature = scores[model], 0.0, 0.0, 0.0
        for i in range(len(codes)):
            sign = 2.0 * codes[i] - 1.0
            margin, odds = sign * own[i], np.exp(-abs(own[i]))
            likelier = 1.0 / (1.0 + odds)
            log = np.log(1.0 + odds) if odds > 1e-3 else np.log1p(odds)
            loss += share[i] * (log - min(margin, 0.0))
            spread += share[i] * (odds if margin > 0.0 else 1.0 / max(odds, 1e-100))
            curvature += share[i] * odds * likelier * likelier
            own[i] = sign * share[i] * likelier * (odds if margin > 0.0 else 1.0)
        totals[model, 0] += loss
        totals[model, 1] += 2 * spread
        curvatures[model, 0, 0] += curvature
