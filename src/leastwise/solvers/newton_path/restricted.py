"""Proximal Newton steps on a working set, with a Hessian that is kept while it still serves."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.threads import parallel_map
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.newton_path.penalties import Local, Minimiser
from leastwise.solvers.source import Source

MAX_HESSIAN = 4000
"""With more parameters than this in play, steps use the gradient alone."""


@dataclass
class Point:
    """Parameters at one alpha, and what is known of them."""

    alpha: float
    x: Vector
    loss: float
    objective: float
    gradient: Vector
    spread: float
    curvature: Matrix
    gap: float = np.inf
    doubt: float = 0.0
    converged: bool = False
    n_iter: int = 0


class Restricted:
    """The problem on some columns. `null` is the objective of the intercept-only model."""

    def __init__(
        self, source: Source, local: Local, members: Indices, null: float, max_iter: int
    ) -> None:
        self._source, self.local, self.members = source, local, members
        self._null, self._max_iter = null, max_iter
        self._minimise: Minimiser | None = None
        m, d = source.n_scores, 1 + len(members)
        self._size, self._root = m * d, source.root(members)
        passes, inner = source.pass_cost * self._size, 20.0 * self._size**2 + 1e6
        self.together = (
            2 if self._root is not None else 4 if passes > inner and (m == 1 or passes > 1e9) else 1
        )
        """How many alphas to solve side by side, to share passes over the rows, or the cores."""
        self._worth = (passes * self._size / 8 + self._size**3 / 4 + 4 * inner) / (
            2 * passes + inner
        )
        self._wasted = 0.0  # steps that a fresh Hessian would have saved

    def thetas(self, xs: Matrix) -> Matrix:
        return self.local.expand(xs).reshape(len(xs), -1, self._source.n_scores)

    def _points(self, alphas: list[float], xs: list[Vector]) -> list[Point]:
        found = self._source.evaluate(self.members, self.thetas(np.array(xs)))
        gradients = self.local.pull_back(found.gradients.reshape(len(xs), -1))
        return [
            Point(alpha, x, loss, loss + alpha * self.local.value(x), gradient, spread, curvature)
            for alpha, x, loss, gradient, spread, curvature in zip(
                alphas, xs, found.losses, gradients, found.spreads, found.curvatures, strict=True
            )
        ]

    def _certify(self, point: Point) -> bool:
        """Bound the gap. The dual point takes a Newton step in the unpenalised parameters, so that
        their gradient is exactly 0. That moves no other gradient by more than its decrement.
        """
        free, m = np.flatnonzero(self.local.unpenalised(point.x)), self._source.n_scores
        if len(free) == 1 and free[0] < m:
            point.doubt = abs(point.gradient[free[0]]) / np.sqrt(
                point.curvature[free[0], free[0]] + 1e-300
            )
        elif len(free):
            hessian = point.curvature
            if free[-1] >= m:
                hessian = self._source.hessian(self.members, self.thetas(point.x[None])[0])
                hessian = self.local.pull_back(self.local.pull_back(hessian).T)
            step = np.linalg.lstsq(hessian[np.ix_(free, free)], point.gradient[free], rcond=1e-14)[
                0
            ]
            point.doubt = float(np.sqrt(abs(step @ point.gradient[free])))
        point.gap, point.converged = self.local.certify(
            point.alpha, point.x, point.gradient, point.doubt, point.loss, point.spread, self._null
        )
        return point.converged

    def solve(self, alphas: list[float], starts: list[Vector]) -> list[Point]:
        points = self._points(alphas, starts)
        if self._size > MAX_HESSIAN and self._root is None:
            return [self._accelerate(point) for point in points]
        unsolved = [i for i, point in enumerate(points) if not self._certify(point)]
        previous, stalls = np.inf, 0
        while unsolved and stalls < 5 and points[unsolved[0]].n_iter < self._max_iter:
            fresh, now = self._minimise is None, [points[i] for i in unsolved]
            if self._minimise is None:
                theta = self.thetas(now[-1].x[None])[0]
                hessian = (
                    None if self._root is not None else self._source.hessian(self.members, theta)
                )
                self._minimise, self._wasted = (
                    self.local.minimiser(hessian, self._root, self._null),
                    0.0,
                )
            steps = self._steps(self._minimise, now)
            trials = self._points(
                [p.alpha for p in now], [p.x + s for p, s in zip(now, steps, strict=True)]
            )
            failed = False
            for i, point, step, trial in zip(unsolved, now, steps, trials, strict=True):
                for _ in range(50):
                    if trial.objective <= point.objective + 1e-13 * self._null:
                        break
                    step, failed = step / 2, True
                    trial = self._points([point.alpha], [point.x + step])[0]
                trial.n_iter, points[i] = point.n_iter + 1, trial
            length = max(float(np.abs(step).max()) for step in steps)
            gained = any(
                points[i].objective < p.objective - 1e-15 * self._null
                for i, p in zip(unsolved, now, strict=True)
            )
            stalls = 0 if gained or length < 0.9 * previous else stalls + 1
            unsolved = [i for i in unsolved if not self._certify(points[i])]
            ratio, previous = length / max(previous, 1e-300), length
            self._wasted += 0 if fresh else min(1.0, 6 * ratio)
            if not self._source.is_quadratic and (failed or stalls or self._wasted > self._worth):
                self._minimise = None
        return points

    def _steps(self, minimise: Minimiser, points: list[Point]) -> list[Vector]:
        def step(point: Point) -> Vector:
            return minimise(point.x, point.gradient, point.alpha) - point.x

        # Only the minimiser on a root keeps no state between calls.
        return list(map(step, points)) if self._root is None else parallel_map(step, points)

    def _accelerate(self, point: Point) -> Point:
        """Run FISTA with backtracking and restarts."""
        alpha, ahead, momentum, curvature = point.alpha, point, 1.0, 0.25
        for n_iter in range(self._max_iter + 1):
            point.n_iter = n_iter
            if (n_iter % 10 == 0 or n_iter == self._max_iter) and (
                self._certify(point) or n_iter == self._max_iter
            ):
                break
            curvature *= 0.9
            while True:
                x = self.local.shrink(ahead.x + ahead.gradient / curvature, alpha / curvature)
                trial, step = self._points([alpha], [x])[0], x - ahead.x
                if (ahead.gradient - trial.gradient) @ step <= curvature * (step @ step):
                    break
                curvature *= 2
            momentum = 1.0 if step @ (x - point.x) < 0 else momentum
            following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
            ahead = self._points([alpha], [x + (momentum - 1) / following * (x - point.x)])[0]
            point, momentum = trial, following
        return point
