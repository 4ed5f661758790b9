"""The least check loss of a dense matrix, by Mehrotra's predictor and corrector on its dual.

The dual is to maximise y'd, where Z'd = 0 and each d lies between (q - 1) w and q w. A row's d is
held as its distances from the two bounds, so that neither is lost to rounding.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, lstsq

from leastwise.core.threads import checkpoint
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.likelihood.newton import cholesky

EXACT = 1e-11  # of a typical residual: from here the rows on the fit can be told from the others
_BLOCK = 40_000  # entries, which stay in the cache


class Solution(NamedTuple):
    coef: Vector
    signs: Vector
    """Each row's d over its weight: q above the fit, q - 1 below it, and between those on it."""
    n_iter: int


def typical_size(values: Vector) -> float:
    """Give the median size of the values that are not 0."""
    sizes = np.abs(values[:: 1 + len(values) // 2000])
    sizes = sizes[sizes > 0] if sizes.any() else np.abs(values[values != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


def minimise(
    Z: Matrix, y: Vector, weights: Vector, quantile: float, max_iter: int, tol: float = EXACT
) -> Solution:
    """Z's columns should be about orthonormal, and y the residuals of a fair guess."""
    coef, residuals = np.zeros(Z.shape[1]), y
    wanted = (1 - quantile) * weights @ Z
    spread, weight = typical_size(y), float(np.median(weights))
    # Start on the central path, which puts a far row at its bound, however wild it is.
    level = weight * spread
    half = np.abs(y) * weights / (2 * level)
    near = weights / (1 + half + np.hypot(1, half))
    low, high = np.where(y > 0, weights - near, near), np.where(y > 0, near, weights - near)
    under, over = level / low, level / high
    n_iter = 0
    while n_iter < max_iter:
        checkpoint()
        level = float(low @ under + high @ over) / (2 * len(y))
        missing = wanted - low @ Z
        is_feasible = np.abs(missing).max(initial=0.0) <= tol * weights.sum()
        if is_feasible and level <= tol * weight * max(typical_size(residuals), 1e-4 * spread):
            break
        n_iter += 1
        pulls = under / low, over / high
        ease = 1 / (pulls[0] + pulls[1])
        upper = cholesky(_weighted_products(Z, ease))
        aims = [np.zeros(1), np.zeros(1)]
        for is_final in (False, True):
            right = residuals + (aims[0] - aims[1])
            step = lapack.dpotrs(upper, (ease * right) @ Z - missing)[0] if len(coef) else coef
            moved = Z @ step
            shift = ease * (right - moved)
            changes = aims[0] - under - pulls[0] * shift, aims[1] - over + pulls[1] * shift
            dual = _longest((low, shift), (high, -shift))
            primal = _longest((under, changes[0]), (over, changes[1]))
            low_next, high_next = low + dual * shift, high - dual * shift
            under_next, over_next = under + primal * changes[0], over + primal * changes[1]
            if not is_final:
                reached = (low_next @ under_next + high_next @ over_next) / (2 * len(y))
                aim = level * (reached / level) ** 3
                second = dual * primal * shift
                aims = [(aim - second * changes[0]) / low, (aim + second * changes[1]) / high]
        low, high, under, over = low_next, high_next, under_next, over_next
        coef, residuals = coef + primal * step, residuals - primal * moved
    signs = np.where(low < high, quantile - 1 + low / weights, quantile - high / weights)
    found = Solution(coef, signs, n_iter)
    return _polished(found, Z, y, weights, quantile) if tol <= EXACT else found


def _weighted_products(Z: Matrix, weights: Vector) -> Matrix:
    """Give the upper triangle of Z' diag(weights) Z."""
    total = np.zeros((Z.shape[1],) * 2, order="F")
    roots, size = np.sqrt(weights)[:, None], max(_BLOCK // max(Z.shape[1], 1), 500)
    for start in range(0, len(Z) * bool(total.size), size):
        block = Z[start : start + size] * roots[start : start + size]
        total = blas.dsyrk(1.0, block.T, 1.0, total, overwrite_c=True)
    return total


def _longest(*moves: tuple[Vector, Vector]) -> float:
    """Give the step, up to 1, that takes positive values nearly to the first 0."""
    fastest = max(-float((change / values).min()) for values, change in moves)
    return min(1.0, 0.9995 / fastest) if fastest > 0 else 1.0


def _polished(found: Solution, Z: Matrix, y: Vector, weights: Vector, quantile: float) -> Solution:
    """Put exactly on the fit the rows that are nearly on it, and the others' d at their bounds."""
    residuals = y - Z @ found.coef
    slack = np.minimum(quantile - found.signs, found.signs - quantile + 1)
    is_on = slack * typical_size(y) > np.abs(residuals)
    if not (is_on.any() and Z.size):
        return found
    on = Z[is_on]
    step = lstsq(on, residuals[is_on], 1e-10, lapack_driver="gelsy")[0]
    after = residuals - Z @ step
    signs = np.where(is_on, found.signs, quantile - (after < 0))
    excess = lstsq(on.T, (weights * signs) @ Z, 1e-10, lapack_driver="gelsy")[0]
    signs[is_on] = np.clip(signs[is_on] - excess / weights[is_on], quantile - 1, quantile)
    gaps = [
        duality_gap(each, d, weights, quantile, (weights * d) @ Z)
        for each, d in ((residuals, found.signs), (after, signs))
    ]
    return Solution(found.coef + step, signs, found.n_iter) if gaps[1] <= gaps[0] else found


def duality_gap(
    residuals: Vector, signs: Vector, weights: Vector, quantile: float, violation: Vector
) -> float:
    """Give the mean loss less the dual's. What rounding leaves of Z'd is charged for too."""
    gap = weights @ (residuals * (quantile - (residuals < 0) - signs))
    return float((gap + np.linalg.norm(violation) * typical_size(residuals)) / weights.sum())
