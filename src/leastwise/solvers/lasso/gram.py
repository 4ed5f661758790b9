"""The exact solver for columns whose Gram matrix is at hand."""

import numpy as np

from leastwise.core.blas import INTEGER
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.lasso import active_set
from leastwise.solvers.path_driver import Solutions
from leastwise.solvers.penalties.net_certificate import ROUNDING, NetWeights, certify


class GramSolver:
    """Solve any alphas, each from the solution and the factor that the one before it left.

    `gram` may be larger than the problem, whose columns are its leading ones.
    """

    def __init__(
        self,
        gram: Matrix,
        correlations: Vector,
        penalty: NetWeights,
        target_norm: float,
        tol: float,
        max_iter: int,
    ) -> None:
        self._target_norm = target_norm
        self._tol = tol
        self._max_iter = max_iter
        self._R, self._size = np.empty((0, 0)), 0
        self._order = np.empty(0, np.intp)
        self._side = np.empty(0)
        self.coef: Vector = np.empty(0)
        self._ridge = np.empty(0)
        self._alpha: float | None = None
        self.update(gram, correlations, penalty)

    def update(self, gram: Matrix, correlations: Vector, penalty: NetWeights) -> None:
        """Take a problem with more columns, or with others in place of those at 0."""
        self._gram = gram
        self._correlations = correlations
        self.penalty = penalty
        # Conditions met to a quarter of tol, relative to each penalty, imply the gap wanted.
        slack = np.minimum(penalty.slack, self._tol / 4 * penalty.l1)
        self._stacked = np.array(penalty._replace(slack=slack))
        self._has_ridge = bool(penalty.l2.any())
        m, known = len(correlations), len(self.coef)
        self.coef = _padded(self.coef, m)
        self._side = _padded(self._side, m)
        self._ridge = _padded(self._ridge, m)
        self._order = np.concatenate([self._order, np.zeros(m - known, np.intp)])
        if m > len(self._R):
            old, k = self._R, max(self._size, 0)
            self._R = np.empty((len(gram), len(gram) | 1))  # an odd stride avoids cache conflicts
            self._R[:k, :k] = old[:k, :k]

    def start(self, coef: Vector) -> None:
        """Go on from other coefficients."""
        self.coef = np.clip(coef, self.penalty.lower, self.penalty.upper)
        self._size = -1

    def idle(self) -> Indices:
        """Give the columns that `update` may replace."""
        return np.flatnonzero((self.coef == 0) & (self._side == 0))

    def minimise_about(self, alphas: Vector, centres: Matrix, gradients: Matrix) -> Matrix:
        """Solve the problems whose gradients at `centres` are given, in place of correlations."""
        targets = gradients + centres @ self._gram
        if self._alpha is None:
            self.start(centres[0])
        # Neighbouring alphas have nearly the same factor, so begin at the end nearer the last one.
        turn = (
            -1
            if self._alpha is not None
            and abs(self._alpha - alphas[-1]) < abs(self._alpha - alphas[0])
            else 1
        )
        coefs = self._run(alphas[::turn].copy(), targets[::turn].copy())[0]
        self._alpha = alphas[::turn][-1]
        return coefs[::turn]

    def solve(self, alphas: Vector) -> Solutions:
        coefs, gradients, iterations = self._run(alphas, self._correlations[None])
        gaps, converged = certify(
            self.penalty, alphas, coefs, gradients, self._correlations, self._target_norm, self._tol
        )
        return Solutions(np.arange(len(self.coef)), coefs, gaps, converged, iterations)

    def refit(self, coefs: Matrix) -> Matrix:
        """Give the unpenalised fit of the columns that each row of `coefs` uses."""
        m = len(self.coef)
        penalty = np.zeros(self._stacked.shape)
        refits = coefs.copy()
        work = np.zeros((active_set.BLOCK + 4, m + 4))
        scratch = np.empty(m + 4, np.intp)
        count = 1 + 10_000_000 // (m * m + 1)
        for at in range(0, len(refits), count):
            checkpoint()
            self._size = active_set.refit(
                self._gram,
                self._correlations[None],
                penalty,
                self.penalty.lower,
                self.penalty.upper,
                self._target_norm,
                ROUNDING / 2,
                np.zeros(1),
                self._max_iter,
                self._has_ridge,
                self.coef,
                self._R,
                self._order,
                self._side,
                self._size,
                self._ridge,
                work,
                scratch,
                np.empty(3, INTEGER),
                refits[at : at + count],
                np.empty((1, m)),
                np.zeros(count, np.intp),
            )
        return refits

    def _run(self, alphas: Vector, correlations: Matrix) -> tuple[Matrix, Matrix, Indices]:
        """`correlations` has a row for each alpha, or one for them all."""
        m, penalty = len(self.coef), self._stacked
        coefs, gradients = np.empty((2, len(alphas), m))
        iterations = np.zeros(len(alphas), np.intp)
        work = np.zeros((active_set.BLOCK + 4, m + 4))
        scratch = np.empty(m + 4, np.intp)
        rounds = 4 + 100_000_000 // (m * m + 1)  # back in Python a few times a second, for Ctrl-C
        done = 0
        while done < len(alphas):
            checkpoint()
            solved, self._size = active_set.solve(
                self._gram, correlations[min(done, len(correlations) - 1) :], penalty,
                self._target_norm, ROUNDING / 2, alphas[done:], self._max_iter, rounds, self.coef,
                self._R, self._order, self._side, self._size, self._ridge, work, scratch,
                np.empty(3, INTEGER), coefs[done:], gradients[done:], iterations[done:],
            )  # fmt: skip
            done += solved
        return coefs, gradients, iterations


def _padded(values: Vector, length: int) -> Vector:
    return np.concatenate([values, np.zeros(length - len(values))])
