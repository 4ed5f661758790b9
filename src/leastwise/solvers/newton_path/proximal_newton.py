"""Proximal Newton steps on a working set, for several alphas in step with one another.

The alphas share each pass over the rows, and a Hessian that is kept while it still serves. Three
things make up for its being out of date. The first step starts from the known solutions *and
their gradients*, extended along the path, so it needs no pass. Later steps start from the best
point in the span of the last few, as conjugate gradients do. And a step that does not lower the
objective is not taken.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.core.limits import check_matrix_size
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.choice import NewtonChoice
from leastwise.solvers.newton_path.matrix_free import MatrixFree
from leastwise.solvers.newton_path.minimisers import Minimiser, minimiser
from leastwise.solvers.newton_path.problem import Subproblem
from leastwise.solvers.path_driver import BATCH
from leastwise.solvers.penalties.base import Certificates
from leastwise.solvers.points import Points, WarmStart, put

_MEMORY = 2  # earlier points that a step takes into account
_HOPELESS = 500  # Newton steps: a problem that has a minimum takes a few dozen at most


Shortcut = Callable[[Vector], tuple[Matrix, Indices]]
"""From alphas to solutions that are not yet proved, and the steps that each took."""


class Outcome(NamedTuple):
    points: Points
    certificates: Certificates
    iterations: Indices


def _stacked(outcomes: list[Outcome]) -> Outcome:
    points, certificates, iterations = zip(*outcomes, strict=True)
    return Outcome(
        Points(*map(np.concatenate, zip(*points, strict=True))),
        Certificates(*map(np.concatenate, zip(*certificates, strict=True))),
        np.concatenate(iterations),
    )


class _Pace:
    """How fast the steps shrink, and so whether a fresh Hessian would repay its cost."""

    def __init__(self, pass_cost: float, size: int) -> None:
        one_pass = pass_cost * size
        one_round = BATCH * (2 * one_pass + 10.0 * size**2 + 1e5) + 5e6
        self._worth = (one_pass * size / 2 + size**3 / 3 + 2e7) / one_round
        self.wasted = 0.0  # rounds that a fresh Hessian would have saved
        self.restart()

    def restart(self) -> None:
        self._length, self.stalls = np.inf, 0

    def note(self, length: float, gained: bool, fresh: bool) -> None:
        self.stalls = 0 if gained or 0 < length < 0.9 * self._length else self.stalls + 1
        if not fresh:
            self.wasted += min(1.0, 3 * length / max(self._length, 1e-300))
        self._length = length

    @property
    def wants_hessian(self) -> bool:
        return self.wasted > self._worth


class ProximalNewton:
    """Solve a `Subproblem` at any alphas, each from the solutions before it."""

    def __init__(
        self, problem: Subproblem, warm: WarmStart, choice: NewtonChoice, max_iter: int,
        reduced: Shortcut | None = None, minimise: Minimiser | None = None,
    ) -> None:  # fmt: skip
        """`reduced` solves the same problem in a smaller form. `minimise` needs no Hessian."""
        self.problem = problem
        self._warm = warm
        self._max_iter = max_iter
        size = warm.xs.shape[1]
        small = None
        if not reduced and size <= choice.compiled_limit:
            small = problem.small_path(warm.xs[-1])
        self._shortcut = reduced or (small and partial(small.follow, max_steps=min(max_iter, 50)))
        self._minimise = minimise
        self._curvature = 1.0
        self._pace = _Pace(problem.loss.pass_cost, size)
        self._has_room = size <= choice.hessian_limit
        self._free: MatrixFree | None = None
        by_passes = reduced or size >= choice.passes_from or not self._has_room
        if by_passes and not (small or minimise):
            self._free = MatrixFree(problem, choice.sweeps)

    @property
    def has_shortcut(self) -> bool:
        """Whether it takes a whole path as quickly as a part."""
        return self._shortcut is not None

    def solve(self, alphas: Vector) -> Outcome:
        problem, warm = self.problem, self._warm
        if self._shortcut and alphas.all():
            xs, steps = self._shortcut(alphas)
            points = problem.evaluate(alphas, xs)
            outcome = self._mend(Outcome(points, problem.certify(points), np.maximum(steps, 1)))
        elif self._free:
            outcome = self._by_passes(alphas)
        else:
            weights, nearest = warm.guess(alphas)
            safe = warm.xs[nearest]
            xs = self._step(alphas, weights @ warm.xs, weights @ warm.gradients, None)
            points = problem.evaluate(alphas, xs)
            bar = warm.losses[nearest] + alphas * problem.local.values(safe)
            worse = ~self._no_worse(points.objectives, bar)
            if worse.any():
                put(points, worse, problem.evaluate(alphas[worse], safe[worse]))
                self._discard()
            outcome = self._refine(points, np.ones(len(alphas), np.intp))
        points = outcome.points
        self._warm = warm.then(WarmStart(alphas, points.xs, points.gradients, points.losses))
        return outcome

    def _by_passes(self, alphas: Vector) -> Outcome:
        """Solve neighbouring alphas side by side, from the line through the solutions before."""
        problem = self.problem
        warm = self._warm
        found = list[Outcome]()

        def solve(alpha: Vector) -> Outcome:
            weights, nearest = warm.guess(alpha)
            safe = warm.xs[nearest]
            guess = weights @ warm.xs
            assert self._free is not None
            point = problem.evaluate(
                alpha, self._free.feasible(safe[0], (guess - safe)[0] * (safe[0] != 0))[None]
            )
            if point.objectives > warm.losses[nearest] + alpha * problem.local.values(safe):
                point = problem.evaluate(alpha, safe)
            return self._finish_by_passes(point)

        for start in range(0, len(alphas), 2):
            found += parallel_map(solve, list(alphas[start : start + 2, None]))
            last = _stacked(found[start:]).points
            warm = warm.then(WarmStart(last.alphas, last.xs, last.gradients, last.losses))
        outcome = _stacked(found)
        if outcome.certificates.converged.all() or not self._has_room:
            return outcome
        self._free = None  # the problem is too ill-conditioned for passes
        return self._mend(outcome)

    def _mend(self, outcome: Outcome) -> Outcome:
        """Finish each unproved alpha by itself, from its own point or the one before if better."""
        points, certificates, iterations = outcome
        for lane in np.flatnonzero(~certificates.converged)[:, None]:
            before = points.xs[lane - 1] if lane[0] else self._warm.xs[-1:]
            current = points.take(lane)
            other = self.problem.evaluate(points.alphas[lane], before.copy())
            found = Outcome(
                current if current.objectives <= other.objectives else other,
                certificates,
                iterations[lane],
            )
            if self._free:
                found = self._finish_by_passes(found.points)
            if self._has_room and not (self._free and found.certificates.converged[0]):
                self._discard()
                found = self._refine(found.points, found.iterations)
            put(points, lane, found.points)
            put(certificates, lane, found.certificates)
            iterations[lane] = found.iterations
        return outcome

    def _finish_by_passes(self, point: Points) -> Outcome:
        assert self._free is not None
        most = min(self._max_iter, 25 if self._has_room else _HOPELESS)
        point, certificates, steps = self._free.solve(point, most)
        return Outcome(point, certificates, np.array([max(steps, 1)]))

    def _no_worse(self, objectives: Vector, before: Vector) -> Mask:
        return objectives <= before + 1e-13 * self.problem.magnitude

    def _is_uphill(self, now: Points, trials: Points) -> Mask:
        """A quadratic's mean slope gives its change, which keeps its digits where x is huge."""
        if not self.problem.loss.family.is_quadratic:
            return ~self._no_worse(trials.objectives, now.objectives)
        fall = np.sum((now.gradients + trials.gradients) * (trials.xs - now.xs), axis=1) / 2
        return ~self._no_worse(
            trials.objectives - trials.losses - fall, now.objectives - now.losses
        )

    def _discard(self) -> None:
        if not self.problem.loss.family.is_quadratic:
            self._minimise = None

    def _step(
        self, alphas: Vector, xs: Matrix, gradients: Matrix, curvatures: Vector | None
    ) -> Matrix:
        """Minimise the quadratic model about each x. `curvatures` scale the Hessian to each."""
        if self._minimise is None:
            check_matrix_size(xs.shape[1], "A streamed or a Cox fit with so many columns in use")
            hessian = self.problem.hessian(xs[len(xs) // 2])
            m = self.problem.loss.n_scores
            self._curvature = hessian[:m, :m].trace()
            self._pace.wasted = 0.0
            self._minimise = minimiser(self.problem.local, hessian)
        if curvatures is None:
            return self._minimise(alphas, xs, gradients)
        factors = np.clip((self._curvature + 1e-200) / (curvatures + 1e-200), 0.5, 2.0)
        return self._minimise(alphas * factors, xs, gradients * factors[:, None])

    def _refine(self, points: Points, iterations: Indices) -> Outcome:
        problem = self.problem
        certificates = problem.certify(points)
        earlier: list[Array] = []
        self._pace.restart()
        for _ in range(min(self._max_iter, _HOPELESS) - 1):
            checkpoint()
            if self._pace.stalls >= 5 or certificates.converged.all():
                break
            lanes = np.flatnonzero(~certificates.converged)
            now = points.take(lanes)
            fresh = self._minimise is None
            xs, gradients = now.xs, now.gradients
            if not problem.loss.family.is_quadratic:
                slopes = problem.local.slopes(points.alphas, points.xs, points.gradients)
                earlier = [*earlier[-_MEMORY:], np.stack([points.xs, points.gradients, slopes])]
            mixed = len(earlier) > 1 and not fresh  # then the step may not even start downhill
            if mixed:
                xs, gradients = _best_in_span(np.array(earlier)[:, :, lanes])
            xs = self._step(now.alphas, xs, gradients, now.curvatures.trace(axis1=1, axis2=2))
            trials = problem.evaluate(now.alphas, xs)
            failed = self._backtrack(now, trials, 0 if mixed else 50)
            put(points, lanes, trials)
            put(certificates, lanes, problem.certify(trials))
            iterations[lanes] += 1

            gained = (trials.objectives < now.objectives - 1e-15 * problem.magnitude).any()
            self._pace.note(float(np.abs(trials.xs - now.xs).max()), bool(gained), fresh)
            troubled = failed or self._pace.stalls > 0
            earlier = [] if troubled else earlier
            if troubled or self._pace.wants_hessian:
                self._discard()
        return Outcome(points, certificates, iterations)

    def _backtrack(self, now: Points, trials: Points, halvings: int) -> bool:
        """Halve the steps that lead uphill, or else give them up. Say whether there were any."""
        uphill = self._is_uphill(now, trials)
        failed = bool(uphill.any())
        for _ in range(halvings):
            if not uphill.any():
                break
            halfway = (now.xs[uphill] + trials.xs[uphill]) / 2
            put(trials, uphill, self.problem.evaluate(now.alphas[uphill], halfway))
            uphill = self._is_uphill(now, trials)
        if failed:
            put(trials, uphill, now.take(uphill))
        return failed


def _best_in_span(history: Array) -> tuple[Matrix, Matrix]:
    """Mix points, and their gradients, so that the objective's slope along each step is 0.

    The axes are the round, then x, gradient and slope, then the alpha, then the parameter.
    """
    xs, gradients, slopes = history[-1]
    steps, gradient_changes, slope_changes = (history[:-1] - history[-1]).transpose(1, 2, 0, 3)
    curvatures = -steps @ slope_changes.transpose(0, 2, 1)
    diagonal = np.einsum("ijj->ij", curvatures)
    diagonal += 1e-8 * np.abs(diagonal) + 1e-200
    try:
        mix = np.linalg.solve(curvatures, steps @ slopes[:, :, None]).transpose(0, 2, 1)
    except np.linalg.LinAlgError:
        return xs, gradients
    mix = np.where(np.abs(mix).max(axis=2, keepdims=True) < 10, mix, 0.0)
    return xs + (mix @ steps)[:, 0], gradients + (mix @ gradient_changes)[:, 0]
