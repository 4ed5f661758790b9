"""Thresholding, the power method and proximal gradient descent, as the textbooks give them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, InputError, warn
from leastwise.core.types import Array, Vector
from leastwise.solvers.loss import RowLoss
from leastwise.solvers.penalties.elastic_net import NetSettings
from leastwise.solvers.penalties.net_certificate import certify


def _threshold(threshold: ArrayLike) -> Array:
    values = np.asarray(threshold, dtype=np.float64)
    if not (values >= 0).all():
        raise InputError(f"threshold must be 0 or more, not {threshold!r}.")
    return values


@documented
def soft_threshold(values: ArrayLike, threshold: ArrayLike) -> Array:
    """Move values toward 0 by a threshold, and stop at 0.

    This is the lasso on orthonormal columns.

    Returns
    -------
    ndarray
        The sign of each value x, times the larger of 0 and abs(x) - threshold.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.soft_threshold([-3.0, 0.5, 2.0], 1.0)
    array([-2.,  0.,  1.])
    """
    x = np.asarray(values, dtype=np.float64)
    limit = _threshold(threshold)
    shrunk: Array = x - np.clip(x, -limit, limit)
    return shrunk


@documented
def hard_threshold(values: ArrayLike, threshold: ArrayLike) -> Array:
    """Set to 0 the values that are no larger in size than a threshold.

    This is best subset selection on orthonormal columns.

    Returns
    -------
    ndarray
        Each value x where abs(x) is over the threshold, and 0 elsewhere.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.hard_threshold([-3.0, 0.5, 2.0], 1.0)
    array([-3.,  0.,  2.])
    """
    x = np.asarray(values, dtype=np.float64)
    return np.where(np.abs(x) <= _threshold(threshold), 0.0, x)[()]


def largest_eigenvalue(
    multiply: Callable[[Vector], Vector], start: Vector, tol: float, max_iter: int
) -> tuple[float, float]:
    """Give a symmetric operator's dominant eigenvalue, and a bound on its error."""
    vector = start / np.linalg.norm(start)
    value = 0.0
    error = np.inf
    for _ in range(max_iter):
        image = multiply(vector)
        value = float(vector @ image)
        error = float(np.linalg.norm(image - value * vector))
        if error <= tol * abs(value):
            break
        vector = image / np.linalg.norm(image)
    return value, error


@dataclass(frozen=True)
class ProximalResult:
    """The result of `proximal_gradient`.

    Attributes
    ----------
    coef : ndarray
        The coefficients.
    intercept : float
        The intercept.
    objective : ndarray
        The objective after each number of steps, starting from coefficients of 0.
    step : float
        The step size, which is the reciprocal of the largest eigenvalue.
    dual_gap : float
        A proved bound on how far the objective is above its minimum.
    n_iter : int
        The number of steps taken.
    converged : bool
        Whether the gap met the tolerance.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.proximal_gradient([[-1.0], [1.0]], [-3.0, 3.0], alpha=1.0).objective[:2].round(3)
    array([4.5, 2.5])
    """

    coef: Vector
    intercept: float
    objective: Vector
    step: float
    dual_gap: float
    n_iter: int
    converged: bool


def descend(loss: RowLoss, alpha: float, settings: NetSettings, accelerate: bool) -> ProximalResult:
    """Run ISTA, or FISTA, in the original units, with the step 1 / (largest eigenvalue)."""
    matrix = loss.matrix
    stats = loss.stats
    l1_ratio = settings.l1_ratio
    scale = stats.scale
    penalty = settings.penalty(loss).weights

    def fitted(coef: Vector) -> Vector:
        return np.asarray(matrix.matvec(matrix.columns, (scale * coef)[None])[0])

    def correlate(vector: Vector) -> Vector:
        return np.asarray(matrix.rmatvec(matrix.columns, (matrix.share * vector)[None])[0])

    start = np.random.default_rng(0).normal(size=len(scale))
    value, error = largest_eigenvalue(lambda v: scale * correlate(fitted(v)), start, 1e-6, 1000)
    step = 1 / (value + error) if value > 0 else 1.0  # the iteration nears it from below
    coef = previous = previous_gradient = np.zeros(len(scale))
    history, momentum = [], 1.0
    for n_iter in range(settings.max_iter + 1):
        residual = matrix.target - fitted(coef)
        gradient = correlate(residual)
        size = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef @ coef) / 2
        history.append(matrix.share @ residual**2 / 2 + alpha * size)
        gaps, converged = certify(
            penalty, np.array([alpha]), (scale * coef)[None], gradient[None],
            stats.correlations, stats.target_norm, settings.tol,
        )  # fmt: skip
        if converged[0] or n_iter == settings.max_iter:
            break
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2 if accelerate and n_iter else 1.0
        push = (momentum - 1) / following
        momentum = following
        # The gradient is affine in the coefficients, so it extrapolates with them.
        point = coef + push * (coef - previous)
        point += step * scale * (gradient + push * (gradient - previous_gradient))
        previous, previous_gradient = coef, gradient
        coef = soft_threshold(point, step * alpha * l1_ratio) / (1 + step * alpha * (1 - l1_ratio))
    if not converged[0]:
        warn(
            f"Proximal gradient stopped at max_iter={settings.max_iter} with a duality gap of "
            f"{gaps[0]:.3g}; the rule is a gap under {settings.tol * history[0]:.3g} with every "
            "optimality condition met. Raise max_iter, set accelerate=True, or use ElasticNet.",
            ConvergenceWarning,
        )
    intercept = float(stats.target_mean - stats.mean @ coef)
    return ProximalResult(
        coef, intercept, np.array(history), step, float(gaps[0]), n_iter, bool(converged[0])
    )
