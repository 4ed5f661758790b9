"""The elastic net on every score's coefficients. A block is a column."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.loss import Loss
from leastwise.solvers.penalties.base import Blocks, Certificates, wholly_unpenalised
from leastwise.solvers.penalties.net_certificate import NetWeights, certify_losses
from leastwise.solvers.points import Points

_RIDGE_GRID_RATIO = 0.001  # no alpha makes a ridge fit 0, so its grid starts as this l1_ratio's


@dataclass(frozen=True)
class NetSettings:
    """Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2), within bounds in the original units."""

    l1_ratio: float
    standardize: bool
    penalty_weights: Vector
    lower: Vector
    upper: Vector
    tol: float
    max_iter: int

    def penalty(self, loss: Loss) -> "NetPenalty":
        return NetPenalty(loss, self)


class NetPenalty:
    """A `Penalty`. It pins constant columns at 0."""

    is_separable: ClassVar[bool] = True

    def __init__(self, loss: Loss, settings: NetSettings) -> None:
        self._loss = loss
        self.settings = settings
        scale = loss.stats.scale
        self.tol = settings.tol
        # From standard coefficients to those that the penalty sees.
        units = np.sign(scale) if settings.standardize else loss.stats.inverse_scale()
        self.weights = weights = NetWeights(
            l1=settings.l1_ratio * settings.penalty_weights * units,
            l2=(1 - settings.l1_ratio) * settings.penalty_weights * units**2,
            lower=np.where(scale > 0, settings.lower, 0.0) * scale,
            upper=np.where(scale > 0, settings.upper, 0.0) * scale,
            slack=100 * self.tol * units,
        )
        self.limits = weights.l1
        self.grid_limits = (
            (settings.l1_ratio or _RIDGE_GRID_RATIO) * settings.penalty_weights * units
        )
        self.movable = weights.lower < weights.upper
        self.always = self.movable & (weights.l1 == 0)
        self.unpenalised = self.always & (weights.l2 == 0)
        self.curvatures = weights.l2
        has_bound = np.isfinite(weights.lower) | np.isfinite(weights.upper)
        self.is_bounded = bool(has_bound[self.movable].any())
        self._signed = weights.is_signed()

    def norm(self, coef: Vector) -> float:
        return float(self.limits @ np.abs(coef * self._loss.stats.scale))

    def gradient_sizes(self, gradients: Array) -> Matrix:
        by_score = gradients.transpose(2, 0, 1)
        sizes = self.weights.feasible_size(by_score) if self._signed else by_score
        return np.ascontiguousarray(sizes[0] if len(sizes) == 1 else np.abs(sizes).max(axis=0))

    def columns_of(self, blocks: Mask) -> Indices:
        return np.flatnonzero(blocks)

    def blocks(self, working_set: Indices) -> Indices:
        return working_set

    def local(self, blocks: Mask, null: float) -> "LocalNet":
        room = np.where(self._loss.free_intercepts(), np.inf, 0.0)
        zeros = np.zeros(len(room))
        slack = min(self.weights.slack.max(), 100 * self.tol)
        intercepts = zeros, zeros, -room, room, zeros + slack
        pairs = zip(intercepts, self.weights.take(self.columns_of(blocks)), strict=True)
        fields = (np.concatenate([head, tail.repeat(len(head))]) for head, tail in pairs)
        return LocalNet(NetWeights(*fields), self.tol, null)


class LocalNet:
    """A `LocalPenalty` whose x is the standard parameters themselves."""

    def __init__(self, penalty: NetWeights, tol: float, null: float) -> None:
        self.weights = penalty
        self.tol = tol
        self._null = null
        self._plain = (penalty.l1 == 0) & (penalty.l2 == 0)

    def expand(self, xs: Matrix) -> Matrix:
        return xs

    def contract(self, thetas: Matrix) -> Matrix:
        return thetas

    def design(self, standard: Matrix) -> Matrix:
        return standard

    def squared_lengths(self) -> float:
        return 1.0

    def as_blocks(self) -> Blocks:
        l1, l2, lower, upper, slack = self.weights
        units = slack / (100 * self.tol) if self.tol else np.ones(len(l1))
        return Blocks.of(np.arange(len(l1) + 1), l1, l2, units, lower, upper)

    def values(self, xs: Matrix) -> Vector:
        return np.abs(xs) @ self.weights.l1 + (xs * xs) @ self.weights.l2 / 2

    def slopes(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        return self.weights.slopes(alphas, xs, gradients)

    def unpenalised(self, alphas: Vector, xs: Matrix) -> Mask:
        inside = (xs > self.weights.lower) & (xs < self.weights.upper)
        return np.asarray(inside & (self._plain | wholly_unpenalised(alphas, xs)))

    def certify(self, points: Points, gradient_errors: Vector) -> Certificates:
        alphas = points.alphas
        xs = points.xs
        gradients = points.gradients
        solved = self.unpenalised(alphas, xs)
        worst = np.where(solved, 0.0, gradients + np.copysign(gradient_errors[:, None], gradients))
        extra = gradient_errors * (2 * np.sum(np.abs(xs) * ~solved, axis=1) + 4 * gradient_errors)
        wanted = self.tol * self._null - extra * (gradient_errors > 1e-14)
        gaps, converged = certify_losses(
            self.weights,
            alphas,
            xs,
            worst,
            points.dual_costs.copy(),
            points.losses.copy(),
            1.0,
            wanted,
        )
        level = np.abs(gradients) * solved <= alphas[:, None] * self.weights.slack + 1e-14
        return Certificates(gaps + extra, converged & level.all(axis=1), gradient_errors)
