"""Prediction intervals from the sizes of held-out residuals."""

import numpy as np

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Matrix, Vector

_LEVELS = np.union1d(np.arange(1, 100) / 100, [0.975, 0.995, 0.999])


def residual_quantiles(sizes: Vector, weights: Vector, n_rows: int) -> Matrix:
    """Give some levels and, below each, the size that a new residual stays within that often.

    It is the quantile that split conformal prediction takes, and infinite if the rows are too few.
    """
    order = sizes.argsort()
    ranks = weights[order].cumsum() * n_rows / weights.sum()
    at = ranks.searchsorted(_LEVELS * (n_rows + 1) * (1 - 1e-12))
    return np.array([_LEVELS, np.append(sizes[order], np.inf)[at]])


def half_width(quantiles: Matrix, level: float) -> float:
    """Give the size at the lowest stored level that is high enough."""
    if not 0 < level <= quantiles[0, -1]:
        raise InputError(f"level must be above 0 and at most 0.999, such as 0.95, not {level}.")
    width = float(quantiles[1, quantiles[0].searchsorted(level - 1e-12)])
    if width == np.inf:
        warn(f"Too few rows were held out to bound a {level:.1%} interval. Compare on more rows.")
    return width
