"""Coordinate descent on the residual, for working sets too large for a Gram matrix."""

from functools import cache, partial

import numpy as np

from leastwise.core.anderson import extrapolated
from leastwise.core.matrix.base import StandardizedMatrix
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.path_driver import Solutions
from leastwise.solvers.penalties.net_certificate import NetWeights, certify

_MEMORY = 6  # sweeps that an Anderson extrapolation combines


class DescentSolver:
    """Solve by sweeps with Anderson extrapolation. A residual is times each row's root weight."""

    def __init__(self, matrix: StandardizedMatrix, coef: Vector, tol: float, max_iter: int) -> None:
        self._matrix = matrix
        self._tol = tol
        self._max_iter = max_iter
        self.coef = coef
        self._alpha = np.nan
        self._slope = np.zeros(len(coef))

    def update(self, working_set: Indices, penalty: NetWeights) -> None:
        """Take more columns, or others in place of those at 0."""
        self._working_set = working_set
        self.penalty = penalty
        matrix = self._matrix
        self._correlations = matrix.stats.correlations[working_set]
        grown = (0, len(working_set) - len(self.coef))
        self.coef = np.pad(self.coef, grown)
        self._slope = np.pad(self._slope, grown)
        self._free = penalty.unpenalised()
        self._free_gram = matrix.gram(working_set[self._free])
        self._sweeper = cache(partial(matrix.sweeper, working_set))
        matrix.store(working_set)

    def start(self, coef: Vector) -> None:
        """Go on from other coefficients."""
        self.coef = np.clip(coef, self.penalty.lower, self.penalty.upper)
        self._alpha = np.nan

    def idle(self) -> Indices:
        """Give the columns that `update` may replace."""
        return np.flatnonzero(self.coef == 0)

    def solve(self, alphas: Vector) -> tuple[Solutions, Matrix]:
        """Give the solutions and their residuals. Neighbouring alphas run side by side."""
        results = []
        self._sweeper()  # once, before the threads
        for start in range(0, len(alphas), 2):
            results += parallel_map(self._solve, list(alphas[start : start + 2]))
            for alpha, (coef, *_) in zip(alphas[start:], results[start:], strict=False):
                if abs(alpha - self._alpha) > 0:
                    self._slope = (coef - self.coef) / (alpha - self._alpha)
                self._alpha, self.coef = alpha, coef
        coefs, residuals, gaps, converged, sweeps = map(np.array, zip(*results, strict=True))
        return Solutions(np.arange(len(self.coef)), coefs, gaps, converged, sweeps), residuals

    def _solve(self, alpha: float) -> tuple[Vector, Vector, float, bool, int]:
        coef = self.coef.copy()
        change = alpha - self._alpha
        if abs(change) < alpha / 2:  # the path is piecewise linear, so follow its last piece
            coef = self._feasible(coef + change * self._slope, coef)
        residual = self._residual(coef)
        history = [coef.copy()]
        l1, l2, lower, upper, _ = self.penalty
        penalty = np.array([alpha * l1, alpha * l2, lower, upper])
        # A sweep's largest step, as a share of the slack, at which the certificate is worth trying.
        threshold, sweeps, wake = 1.0, 0, True
        while True:
            checkpoint()
            sweeps += 1
            before = coef.copy()
            self._sweeper()(penalty, coef, residual, wake)
            wake = sweeps % 3 == 1  # most sweeps pass over the columns at 0
            step = coef - before
            last = sweeps >= self._max_iter
            small = np.abs(step) <= threshold * alpha * self.penalty.slack
            if small.all() or sweeps % 25 == 0 or last:
                if len(self._free):
                    self._solve_unpenalised(coef, residual)
                if len(self._free) or sweeps >= 25:  # by now the updates have gathered rounding
                    residual = self._residual(coef)
                gap, converged = self._certify(alpha, coef, residual)
                if converged or last:
                    return coef, residual, gap, converged, sweeps
                threshold, wake = threshold / 3, True
            history.append(coef.copy())
            if len(history) > _MEMORY:
                self._extrapolate(alpha, history, coef, residual)
                history = [coef.copy()]

    def _residual(self, coef: Vector) -> Vector:
        return self._matrix.target * self._matrix.root - self._combine(coef)

    def _feasible(self, guess: Vector, coef: Vector) -> Vector:
        """Keep a guess within the bounds, and to the signs of `coef` where 0 is a kink."""
        guess = np.where((guess * coef > 0) | (self.penalty.l1 == 0), guess, 0.0)
        return np.clip(guess, self.penalty.lower, self.penalty.upper)

    def _combine(self, coef: Vector) -> Vector:
        return np.asarray(self._matrix.matvec(self._working_set, coef[None])[0] * self._matrix.root)

    def _correlate(self, residual: Vector) -> Vector:
        return np.asarray(
            self._matrix.rmatvec(self._working_set, (residual * self._matrix.root)[None])[0]
        )

    def _solve_unpenalised(self, coef: Vector, residual: Vector) -> None:
        """Solve for the unpenalised columns exactly, as a useful duality gap requires."""
        free, norm = self._free, self._matrix.stats.target_norm
        correlation = self._correlate(residual)[free] + self._free_gram @ coef[free]
        exact = GramSolver(self._free_gram, correlation, self.penalty.take(free), norm, 0.0, 1000)
        exact.start(coef[free])
        coef[free] = exact.solve(np.zeros(1)).coefs[0]

    def _certify(self, alpha: float, coef: Vector, residual: Vector) -> tuple[float, bool]:
        gradient = self._correlate(residual)
        norm = self._matrix.stats.target_norm
        gaps, converged = certify(
            self.penalty, np.array([alpha]), coef[None], gradient[None], self._correlations, norm,
            self._tol,
        )  # fmt: skip
        return gaps[0], converged[0]

    def _extrapolate(
        self, alpha: float, history: list[Vector], coef: Vector, residual: Vector
    ) -> None:
        """Jump to the mix of recent iterates with the shortest step, if that is an improvement."""
        guess = self._feasible(extrapolated(history, np.ones(len(coef))), coef)
        move = guess - coef
        shift = self._combine(move)
        change = shift @ (shift / 2 - residual) + alpha * (
            self.penalty.l1 @ (np.abs(guess) - np.abs(coef))
            + self.penalty.l2 @ (move * (guess + coef)) / 2
        )
        if change < 0:
            coef[:] = guess
            residual -= shift
