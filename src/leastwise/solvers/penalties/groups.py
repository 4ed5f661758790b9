"""The group penalty, alpha Σ w_g |x_g|₂, where x_g is a linear image of group g's coefficients.

Rows of a parameter matrix are put in the order of their groups, after the intercepts' row, which
is a group of its own.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal
from leastwise.solvers.loss import Loss
from leastwise.solvers.penalties.base import Blocks, Certificates, wholly_unpenalised
from leastwise.solvers.penalties.block_matrices import (
    BlockDiagonal,
    by_size,
    group_norms,
    group_slopes,
)
from leastwise.solvers.penalties.net_certificate import ROUNDING
from leastwise.solvers.points import Points


@dataclass(frozen=True)
class GroupSettings:
    """`labels` numbers each column's group from 0, and `penalty_weights` has a value for each
    group.
    """

    labels: Indices
    penalty_weights: Vector
    standardize: bool
    orthonormalize: bool
    tol: float
    max_iter: int

    def penalty(self, loss: Loss) -> "GroupPenalty":
        return GroupPenalty(loss, self)


@dataclass(frozen=True)
class Image:
    """A symmetric map of parameter matrices: scale each entry, and mix the rows of each group."""

    scale: Matrix
    mixing: BlockDiagonal

    def __call__(self, flat: Matrix) -> Matrix:
        scaled = flat * self.scale.ravel()
        if not self.mixing.stacks:
            return scaled
        mixed = self.mixing @ scaled.T.reshape(len(self.scale), -1)
        return np.ascontiguousarray(mixed.reshape(-1, len(flat)).T)

    def within(self, rows: Mask) -> "Image":
        return Image(self.scale[rows], self.mixing.within(rows))


class GroupPenalty:
    """A `Penalty` whose blocks are the groups. Standard parameters are `image(x)`."""

    is_separable: ClassVar[bool] = False
    is_bounded = False

    def __init__(self, loss: Loss, settings: GroupSettings) -> None:
        self.tol = settings.tol
        self.curvatures = np.zeros(len(settings.penalty_weights))
        self._labels, self._scale = settings.labels, loss.stats.scale
        self.order = np.argsort(settings.labels, kind="stable")
        self._counts = counts = np.append(1, np.bincount(settings.labels))
        self.starts = np.append(0, counts.cumsum())
        self._m = loss.n_scores
        self._weights = np.append(0.0, settings.penalty_weights) * np.sqrt(counts)

        scale = loss.stats.scale[self.order]
        if settings.standardize or settings.orthonormalize:
            scale = np.sign(scale)
        scale = np.vstack([loss.free_intercepts(), np.outer(scale, np.ones(self._m))])
        whiten, colour = self._roots(loss) if settings.orthonormalize else ([], [])
        self.image = Image(scale, BlockDiagonal(whiten))
        self._inverse = Image(reciprocal(scale), BlockDiagonal(colour))

        # The most that an error of 1 in every standard gradient can do to a group's gradient.
        sizes = BlockDiagonal([(at, np.abs(blocks)) for at, blocks in whiten]) @ scale
        self._reach = group_norms(sizes.ravel(), self._m * self.starts)
        self.limits = self.grid_limits = (self._weights * reciprocal(self._reach))[1:]
        self.movable = self._reach[1:] > 0
        self.always = self.unpenalised = settings.penalty_weights == 0

    def _roots(self, loss: Loss) -> tuple[list[tuple[Indices, Array]], ...]:
        """Give the inverse square root of each group's Gram matrix on its range, and the root."""
        inverses = []
        roots = []
        several = self._counts > 1
        for at in by_size(self.starts[:-1][several], self._counts[several]):
            values, vectors = np.linalg.eigh([loss.gram(self.order[rows - 1]) for rows in at])
            lengths = np.sqrt(values * (values > 1e-12))[:, None]
            inverses.append((at, vectors * reciprocal(lengths) @ vectors.transpose(0, 2, 1)))
            roots.append((at, vectors * lengths @ vectors.transpose(0, 2, 1)))
        return inverses, roots

    def gradient_sizes(self, gradients: Array) -> Matrix:
        rows = gradients[:, np.append(0, self.order)].reshape(len(gradients), -1)
        norms = group_norms(self.image(rows), self._m * self.starts)
        return np.asarray(norms[:, 1:] * reciprocal(self._reach[1:]))

    def norm(self, coef: Vector) -> float:
        x = self._inverse(np.append(0.0, (coef * self._scale)[self.order])[None])
        return float(group_norms(x, self.starts)[0] @ self._weights)

    def columns_of(self, blocks: Mask) -> Indices:
        return self.order[blocks.repeat(self._counts[1:])]

    def blocks(self, working_set: Indices) -> Indices:
        return self._labels[working_set]

    def local(self, blocks: Mask, null: float) -> "LocalGroups":
        groups = np.append(True, blocks)
        rows = groups.repeat(self._counts)
        return LocalGroups(
            image=self.image.within(rows),
            inverse=self._inverse.within(rows),
            starts=self._m * np.append(0, self._counts[groups].cumsum()),
            weights=self._weights[groups],
            reach=self._reach[groups],
            groups=groups,
            tol=self.tol,
            null=null,
        )


@dataclass(frozen=True)
class LocalGroups:
    """A `LocalPenalty` on the `groups` of a `GroupPenalty`."""

    image: Image
    inverse: Image
    starts: Indices
    weights: Vector
    reach: Vector
    groups: Mask
    tol: float
    null: float

    def expand(self, xs: Matrix) -> Matrix:
        return self.image(xs)

    def contract(self, thetas: Matrix) -> Matrix:
        return self.inverse(thetas)

    def design(self, standard: Matrix) -> Matrix:
        return self.image.mixing @ (standard * self.image.scale[:, -1:])

    def squared_lengths(self) -> Vector:
        return self.image.scale.ravel() ** 2

    def as_blocks(self) -> Blocks:
        m = self.starts[1]  # each intercept is a block of its own
        l1 = np.append(np.zeros(m), self.weights[1:])
        movable = np.append(self.image.scale[0], self.reach[1:]) > 0
        starts = np.append(np.arange(m), self.starts[1:])
        room = np.where(movable, np.inf, 0.0).repeat(np.diff(starts))
        return Blocks.of(starts, l1, np.zeros(len(l1)), np.ones(len(l1)), -room, room)

    def values(self, xs: Matrix) -> Vector:
        return np.asarray(group_norms(xs, self.starts) @ self.weights)

    def slopes(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        return group_slopes(np.outer(alphas, self.weights), xs, gradients, self.starts)

    def unpenalised(self, alphas: Vector, xs: Matrix) -> Mask:
        free = (self.weights == 0).repeat(np.diff(self.starts)) | wholly_unpenalised(alphas, xs)
        return np.asarray(free & (self.image.scale.ravel() != 0))

    def certify(self, points: Points, gradient_errors: Vector) -> Certificates:
        """The dual point is s * residual, for the largest s that keeps every group in its limit."""
        xs = points.xs
        gradients = points.gradients
        starts = self.starts
        l1_thresholds = np.outer(points.alphas, self.weights)
        penalised = (self.weights > 0) & ~wholly_unpenalised(points.alphas, xs)
        lengths = group_norms(xs, starts)
        leeway = np.outer(gradient_errors, self.reach)
        sizes = np.add.reduceat(np.abs(self.image(xs)), starts[:-1], axis=1)
        rounding = ROUNDING * (np.sqrt(2 * self.null) + sizes.sum(axis=1))
        noise = np.outer(rounding, self.reach)

        norms = (group_norms(gradients, starts) + leeway) * penalised
        s = np.where(norms > l1_thresholds + noise, l1_thresholds * reciprocal(norms), 1.0).min(
            axis=1
        )
        along = (
            np.add.reduceat(gradients * xs, starts[:-1], axis=1) - gradient_errors[:, None] * sizes
        )
        slack = np.maximum(l1_thresholds * lengths - s[:, None] * along, 0.0) * penalised
        gaps = slack.sum(axis=1) + 4 * gradient_errors**2
        gaps += (1 - s) * np.minimum((1 - s) * points.dual_costs / 2, points.losses)

        off = group_norms(group_slopes(l1_thresholds, xs, gradients, starts), starts)
        optimal = (off <= np.maximum(100 * self.tol * points.alphas[:, None], noise)).all(axis=1)
        closed = gaps <= self.tol * self.null + 2 * rounding * sizes.sum(axis=1)
        return Certificates(gaps, optimal & closed, gradient_errors)
