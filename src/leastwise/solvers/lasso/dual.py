"""The elastic net in its n by n form, for more columns in use than there are rows.

With a ridge on every column, a coefficient is a function of its column's product with the residual
r. Newton's method then solves r = y - Z b(r), whose Jacobian is I + Σ z z' / ridge over the columns
that are free to move.
"""

import numpy as np

from leastwise.core.blas import INTEGER, UPPER_HALF, add_cross_products, dpotrf
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.active_set import L1, L2, LOWER, SLACK, UPPER
from leastwise.solvers.lasso.descent import DescentSolver
from leastwise.solvers.path_driver import Solutions
from leastwise.solvers.penalties.net_certificate import NetWeights, certify


class DualSolver(DescentSolver):
    """Sweeps finish any alpha at which rounding keeps Newton's method from its proof."""

    def update(self, working_set: Indices, penalty: NetWeights) -> None:
        super().update(working_set, penalty)
        matrix = self._matrix
        self._A = matrix.take(working_set) * matrix.root
        self._y = matrix.target * matrix.root
        self._stacked = np.array(penalty)
        self._stacked[L2] += penalty.l2 == 0  # such a column is constant, and its bounds are 0
        self._stacked[SLACK] = np.minimum(
            penalty.slack / 2, np.where(penalty.l1 > 0, self._tol / 4 * penalty.l1, np.inf)
        )
        self._free_now = ((self.coef != 0) | (penalty.l1 == 0)) & (penalty.lower < penalty.upper)
        self._K = np.zeros((len(self._y), len(self._y)))
        if self._free_now.any():
            scaled = self._A[self._free_now] * penalty.l2[self._free_now, None] ** -0.5
            add_cross_products(scaled, self._K)

    def solve(self, alphas: Vector) -> tuple[Solutions, Matrix]:
        A = self._A
        y = self._y
        norm = self._matrix.stats.target_norm
        coefs = np.zeros((len(alphas), len(A)))
        steps = np.zeros(len(alphas), np.intp)
        residual = y - self.coef @ A
        previous = self._alpha if self._alpha > 0 and self.coef.any() else alphas[0]
        count = 1 + int(1e8 / (len(y) ** 3 / 10 + A.size))
        for at in range(0, np.count_nonzero(alphas), count):
            checkpoint()
            some = alphas[at : at + count][alphas[at : at + count] > 0]
            _follow(
                A, y, self._stacked, some, previous, min(self._max_iter, 100 + 10 * count),
                self._tol * norm**2, residual, self._K, self._free_now, coefs[at:], steps[at:],
            )  # fmt: skip
            previous = some[-1]
        residuals = y - coefs @ A
        gaps, converged = certify(
            self.penalty, alphas, coefs, residuals @ A.T, self._correlations, norm, self._tol
        )
        for k, alpha in enumerate(alphas):
            if not converged[k]:
                self.coef = coefs[k] if alpha > 0 and np.isfinite(gaps[k]) else self.coef
                coefs[k], residuals[k], gaps[k], converged[k], sweeps = self._solve(alpha)
                steps[k] += sweeps
            self.coef = coefs[k]
        self._alpha = alphas[-1]
        return Solutions(np.arange(len(A)), coefs, gaps, converged, steps), residuals


@subroutine
def _dot(x: Vector, y: Vector, stop: int) -> float:
    total = 0.0
    for i in range(stop):
        total += x[i] * y[i]
    return total


@subroutine
def _coefs(
    products: Vector, changes: Vector, share: float, alpha: float, penalty: Matrix, coef: Vector
) -> float:
    """Find b at a share of a step, and give its product with the step's `changes`."""
    total = 0.0
    for j in range(len(coef)):
        product = products[j] + share * changes[j]
        size = max(abs(product) - alpha * penalty[L1, j], 0.0) / (alpha * penalty[L2, j])
        coef[j] = min(max(np.copysign(size, product), penalty[LOWER, j]), penalty[UPPER, j])
        total += coef[j] * changes[j]
    return total


@allocating_kernel
def _follow(
    A: Matrix, y: Vector, penalty: Matrix, alphas: Vector, previous: float, max_steps: int,
    wanted: float, r: Vector, K: Matrix, free: Mask, coefs: Matrix, steps: Indices,
) -> None:  # fmt: skip
    """K is Σ z z' / l2 over the `free` columns, in its lower half."""
    m, n = A.shape
    products = np.empty(m)
    changes = np.zeros(m)
    error = np.empty(n)
    step = np.empty(n)
    softest = np.inf
    for j in range(m):
        softest = min(softest, penalty[L2, j])
    L = np.empty((n, n | 1))
    sizes = np.empty(3, INTEGER)
    for a in range(len(alphas)):
        alpha = alphas[a]
        coef = coefs[a]
        share = 0.0
        known = False
        for i in range(n):  # this keeps every coefficient as it was
            r[i] *= alpha / previous
        for j in range(m):
            products[j] = _dot(A[j], r, n)
        previous = alpha
        _coefs(products, changes, share, alpha, penalty, coef)
        while steps[a] < max_steps:
            for i in range(n):
                error[i] = y[i] - r[i]
            least, count = np.inf, 0
            for j in range(m):
                b = coef[j]
                for i in range(n if b != 0.0 else 0):
                    error[i] -= b * A[j, i]
                inside = penalty[LOWER, j] < b < penalty[UPPER, j]
                if free[j] != (inside and (b != 0.0 or penalty[L1, j] == 0.0)):
                    free[j], known = not free[j], False
                    for i in range(n):
                        weight = (1.0 if free[j] else -1.0) * A[j, i] / penalty[L2, j]
                        for t in range(i + 1):
                            K[i, t] += weight * A[j, t]
                if penalty[LOWER, j] < penalty[UPPER, j]:
                    least = min(least, alpha * penalty[SLACK, j])
                    count += 1
            # No column's slope is over the error's length. Each costs its square over the ridge.
            square = _dot(error, error, n)
            if square <= least**2 and square * count <= wanted * alpha * softest:
                break
            steps[a] += 1
            if not known:
                for i in range(n):
                    for t in range(i + 1):
                        L[i, t] = K[i, t] / alpha
                    L[i, i] += 1.0
                sizes[0] = n
                sizes[1] = L.shape[1]
                sizes[2] = 0
                known = True
                dpotrf(
                    UPPER_HALF.ctypes, sizes.ctypes, L.ctypes, sizes[1:].ctypes, sizes[2:].ctypes
                )
                if sizes[2] != 0:
                    break
            for i in range(n):
                step[i] = (error[i] - _dot(L[i], step, i)) / L[i, i]
            for i in range(n - 1, -1, -1):
                last = step[i] = step[i] / L[i, i]
                for t in range(i):
                    step[t] -= last * L[i, t]
            for j in range(m):
                changes[j] = _dot(A[j], step, n)
            # Go to where the dual's slope along the step, which only rises, is about 0.
            level = _dot(r, step, n) - _dot(y, step, n)
            length = _dot(step, step, n)
            start = -_dot(error, step, n)
            share = 1.0
            low = 0.0
            high = 1.0
            for _ in range(40):
                slope = (
                    level + share * length + _coefs(products, changes, share, alpha, penalty, coef)
                )
                if slope <= -0.01 * start and (share == 1.0 or slope >= 0.2 * start):
                    break
                low, high = (share, high) if slope < 0.0 else (low, share)
                share = (low + high) / 2
            for i in range(n):
                r[i] += share * step[i]
            for j in range(m):
                products[j] += share * changes[j]
            if -start <= 1e-28 * _dot(y, y, n):
                break
