"""Proximal gradient descent and the power method, as functions for study and teaching."""

from typing import Any

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, warn
from leastwise.core.families import Gaussian
from leastwise.core.matrix import standardized
from leastwise.core.types import Table
from leastwise.data.encoding import Encoder
from leastwise.estimators.arguments import integer, net_settings, number
from leastwise.estimators.problem import prepare
from leastwise.solvers.loss import RowLoss
from leastwise.solvers.proximal import ProximalResult, descend, largest_eigenvalue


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
    """Minimise the objective of `ElasticNet` by ISTA or, with `accelerate`, by FISTA.

    After k steps ISTA is within |b*|² / (2 k step) of the minimum, and FISTA within
    2 |b*|² / (step (k + 1)²). Both are far slower than `ElasticNet`. The result has `coef`,
    `intercept`, `objective` (its history), `step`, `dual_gap`, `n_iter` and `converged`.
    """
    problem = prepare(X, y, Gaussian(), fit_intercept, sample_weight=sample_weight)
    settings = net_settings(problem.terms, l1_ratio, tol=tol, max_iter=max_iter)
    rows = problem.rows.batch
    loss = RowLoss(problem.rows, problem.family, rows, standardized(rows, fit_intercept))
    return descend(loss, number("alpha", alpha), settings, accelerate)


def power_method(
    matrix: Table, *, tol: float = 1e-10, max_iter: int = 100_000, random_state: Any = 0
) -> float:
    """Give the eigenvalue of largest size of a symmetric matrix, such as `X.T @ X / n`.

    It stops when |Av - λv| ≤ tol |λ| for its unit vector v, and warns if it cannot get there.
    """
    A = Encoder.learn(matrix, intercept=False)[1]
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
