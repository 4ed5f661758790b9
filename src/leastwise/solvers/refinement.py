"""Residuals and their products with the columns, in twice the precision of float64.

A number is held as a pair, high + low. Nothing here may be compiled with fast-math.
"""

import numpy as np
import scipy.sparse as sp

from leastwise.core.jit import exact_kernel
from leastwise.core.rows import Rows
from leastwise.core.types import AnyMatrix, Matrix, Vector


def exact_gradient(rows: Rows, target: int, coef: Vector, intercept: float, mean: Vector) -> Vector:
    """Give Σ w r (x - mean), Σ w r and Σ w r², where r is the residual of a row."""
    weights = rows.weights
    y = rows.y.reshape(len(rows), -1)[:, target].copy()

    def absorb(sums: Matrix | None, X: AnyMatrix, at: slice) -> Matrix:
        sums = np.zeros((2, len(coef) + 2)) if sums is None else sums
        dense = X.toarray() if sp.issparse(X) else X
        block = np.array(dense, dtype=np.float64, order="C")
        _accumulate(block, y[at], weights[at], coef, intercept, sums)
        return sums

    return _combine(np.array(rows.reduce_blocks(absorb)), np.append(mean, [0.0, 0.0]))


@exact_kernel
def _add(high: float, low: float, value: float) -> tuple[float, float]:
    total = high + value
    part = total - high
    return total, low + ((high - (total - part)) + (value - part))


@exact_kernel
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """Add a * b, whose rounding error is found by splitting each factor in halves (Dekker)."""
    product = a * b
    a_big = 134217729.0 * a
    b_big = 134217729.0 * b
    a1 = a_big - (a_big - a)
    b1 = b_big - (b_big - b)
    a2, b2 = a - a1, b - b1
    return _add(high, low + (((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2), product)


@exact_kernel
def _accumulate(
    X: Matrix, y: Vector, weights: Vector, coef: Vector, intercept: float, sums: Matrix
) -> None:
    p = len(coef)
    highs = sums[0]
    lows = sums[1]
    for i in range(len(y)):
        high, low = _add(y[i], 0.0, -intercept)
        for j in range(p):
            high, low = _add_product(high, low, -X[i, j], coef[j])
        residual, tail = _add(high, 0.0, low)
        high, low = _add_product(0.0, weights[i] * tail, weights[i], residual)
        for j in range(p):
            highs[j], lows[j] = _add_product(highs[j], lows[j] + low * X[i, j], high, X[i, j])
        highs[p], lows[p] = _add(highs[p], lows[p] + low, high)
        highs[p + 1], lows[p + 1] = _add(highs[p + 1], lows[p + 1], high * residual)


@exact_kernel
def _combine(shards: Matrix, mean: Vector) -> Vector:
    totals = mean.copy()
    for j in range(len(mean)):
        high = low = 0.0
        for s in range(len(shards)):
            high, low = _add(high, low + shards[s, 1, j], shards[s, 0, j])
            high, low = _add_product(
                high, low - mean[j] * shards[s, 1, -2], -mean[j], shards[s, 0, -2]
            )
        totals[j] = high + low
    return totals
