"""Proximal gradient descent and the power method, as functions for study and teaching."""

from typing import Any

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, InputError, warn
from leastwise.core.families import Gaussian
from leastwise.core.matrix import standardized
from leastwise.core.types import Table
from leastwise.data.encoding.encoder import Encoder
from leastwise.inputs.arguments import integer, net_settings, number
from leastwise.inputs.problem import prepare
from leastwise.solvers.loss import RowLoss
from leastwise.solvers.proximal import ProximalResult, descend, largest_eigenvalue


@documented
def proximal_gradient(
    X: Table,
    y: Any,
    alpha: float,
    *,
    l1_ratio: float = 1.0,
    accelerate: bool = False,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    tol: float = 1e-6,
    max_iter: int = 100_000,
) -> ProximalResult:
    """Fit the lasso or the elastic net by the textbook's proximal gradient method.

    It minimises::

        RSS / (2 * n) + alpha * Σ (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    RSS is the weighted sum of squared residuals, n is the total weight, and b is the
    coefficients. If the minimiser has length r, then after k steps ISTA is within r² / (2 *
    k * step) of the minimum, and FISTA is within 2 * r² / (step * (k + 1)²). Both are for
    study, and are far slower than `ElasticNet`.

    Parameters
    ----------
    accelerate : bool
        Whether to use FISTA, which has momentum, in place of ISTA.

    Returns
    -------
    ProximalResult
        The fit, with the objective after each step.

    Examples
    --------
    >>> import leastwise as lw
    >>> result = lw.proximal_gradient([[-1.0], [1.0]], [-3.0, 3.0], alpha=1.0)
    >>> result.coef.round(3), result.converged
    (array([2.]), True)
    """
    problem = prepare(X, y, Gaussian(), fit_intercept, sample_weight=sample_weight)
    settings = net_settings(problem.terms, l1_ratio, tol=tol, max_iter=max_iter)
    rows = problem.rows.batch
    loss = RowLoss(problem.rows, problem.family, rows, standardized(rows, fit_intercept))
    return descend(loss, number("alpha", alpha), settings, accelerate)


@documented
def power_method(
    matrix: Table, *, tol: float = 1e-10, max_iter: int = 100_000, random_state: Any = 0
) -> float:
    """Find the eigenvalue of largest size of a symmetric matrix, by repeated multiplication.

    For X'X / n, its reciprocal is the step that `proximal_gradient` takes.

    Parameters
    ----------
    matrix : array or sparse matrix of shape (p, p)
        A symmetric matrix A.
    tol : float
        Stop when, for a unit vector v, the length of Av - λv is at most `tol` times the
        size of λ.
    max_iter : int
        The largest number of multiplications. It warns if that is not enough.
    random_state : int
        The seed of the first vector.

    Returns
    -------
    float
        The eigenvalue λ.

    Examples
    --------
    >>> import leastwise as lw
    >>> round(lw.power_method([[2.0, 1.0], [1.0, 2.0]]), 6)
    3.0
    """
    A = Encoder.learn(matrix, intercept=False)[1].to_matrix()
    if A.shape[0] != A.shape[1] or abs(A - A.T).max() > 1e-6 * abs(A).max():
        raise InputError("The matrix must be square and symmetric. For a design X, pass X.T @ X.")
    start = np.random.default_rng(random_state).normal(size=A.shape[0])
    limits = number("tol", tol), integer("max_iter", max_iter, 1)
    value, error = largest_eigenvalue(lambda vector: A @ vector, start, *limits)
    if error > tol * abs(value):
        warn(
            f"The power method stopped at max_iter={max_iter} with an error of {error:.3g}, and "
            f"{tol * abs(value):.3g} was wanted. Two eigenvalues are nearly equal in size: raise "
            "max_iter or tol.",
            ConvergenceWarning,
        )
    return value
