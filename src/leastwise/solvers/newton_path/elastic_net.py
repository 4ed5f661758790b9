"""The elastic net on every score's coefficients, as the path sees it. A block is a column."""

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.engine import NetSettings
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.lasso.penalty import Penalty, certify_losses
from leastwise.solvers.newton_path.points import Points
from leastwise.solvers.newton_path.problem import (
    Minimiser,
    Verdicts,
    free_intercepts,
    wholly_unpenalised,
)
from leastwise.solvers.source import LossSource


class NetPenalty:
    """A `WholePenalty`."""

    def __init__(self, source: LossSource, settings: NetSettings) -> None:
        self._penalty = penalty = settings.penalty(source.standard)
        self.tol, self.max_iter = settings.tol, settings.max_iter
        self.limits = penalty.l1
        self.grid_limits = settings.grid_limits(source.standard)
        self.movable = penalty.lower < penalty.upper
        self.always = self.movable & (penalty.l1 == 0)
        self.unpenalised = self.always & (penalty.l2 == 0)
        self._signed = penalty.is_signed()
        room = np.where(free_intercepts(source), np.inf, 0.0)
        zeros = np.zeros(source.n_scores)
        slack = 100 * self.tol * min(settings.units(source.standard).max(), 1.0)
        self._intercepts = Penalty(zeros, zeros, -room, room, zeros + slack)

    def pulls(self, gradients: Array) -> Matrix:
        by_score = gradients.transpose(2, 0, 1)
        pulls = self._penalty.pull(by_score) if self._signed else by_score
        return np.ascontiguousarray(pulls[0] if len(pulls) == 1 else np.abs(pulls).max(axis=0))

    def members(self, blocks: Mask) -> Indices:
        return np.flatnonzero(blocks)

    def blocks(self, members: Indices) -> Indices:
        return members

    def local(self, blocks: Mask, null: float) -> "LocalNet":
        pairs = zip(self._intercepts, self._penalty.take(self.members(blocks)), strict=True)
        fields = (np.concatenate([head, tail.repeat(len(head))]) for head, tail in pairs)
        return LocalNet(Penalty(*fields), self.tol, null)


class LocalNet:
    """A `LocalPenalty` whose x is the standard parameters themselves."""

    def __init__(self, penalty: Penalty, tol: float, null: float) -> None:
        self._penalty, self.tol, self._null = penalty, tol, null
        self._plain = (penalty.l1 == 0) & (penalty.l2 == 0)

    def expand(self, xs: Matrix) -> Matrix:
        return xs

    def contract(self, thetas: Matrix) -> Matrix:
        return thetas

    def values(self, xs: Matrix) -> Vector:
        return np.abs(xs) @ self._penalty.l1 + (xs * xs) @ self._penalty.l2 / 2

    def slopes(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        return self._penalty.slopes(alphas, xs, gradients)

    def unpenalised(self, alphas: Vector, xs: Matrix) -> Mask:
        inside = (xs > self._penalty.lower) & (xs < self._penalty.upper)
        return np.asarray(inside & (self._plain | wholly_unpenalised(alphas, xs)))

    def shrink(self, xs: Matrix, amount: float) -> Matrix:
        l1, l2, lower, upper, _ = self._penalty
        shrunk = (xs - np.clip(xs, -amount * l1, amount * l1)) / (1 + amount * l2)
        return np.clip(shrunk, lower, upper)

    def ready_minimiser(self) -> None:
        return None

    def minimiser(self, hessian: Matrix) -> Minimiser:
        l1, l2, lower, upper, slack = self._penalty
        scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-14 * hessian.diagonal().max() + 1e-200))
        hessian *= 1 / scale
        hessian *= 1 / scale[:, None]
        np.fill_diagonal(hessian, 1 + 1e-10)
        scaled = Penalty(l1 / scale, l2 / scale**2, lower * scale, upper * scale, slack / scale)
        solver = GramSolver(hessian, np.zeros(len(scale)), scaled, 0.0, self.tol / 4, 200)

        def minimise(alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
            new = solver.minimise_about(alphas, xs * scale, gradients / scale)
            inside = np.where(new >= scaled.upper, upper, new / scale)
            return np.where(new <= scaled.lower, lower, inside)

        return minimise

    def certify(self, points: Points, doubts: Vector) -> Verdicts:
        alphas, xs, gradients = points.alphas, points.xs, points.gradients
        solved = self.unpenalised(alphas, xs)
        worst = np.where(solved, 0.0, gradients + np.copysign(doubts[:, None], gradients))
        extra = doubts * (2 * np.sum(np.abs(xs) * ~solved, axis=1) + 4 * doubts)
        wanted = self.tol * self._null - extra * (doubts > 1e-14)
        gaps, converged = certify_losses(
            self._penalty,
            alphas,
            xs,
            worst,
            points.dual_costs.copy(),
            points.losses.copy(),
            1.0,
            wanted,
        )
        level = np.abs(gradients) * solved <= alphas[:, None] * self._penalty.slack + 1e-14
        return Verdicts(gaps + extra, converged & level.all(axis=1), doubts)
