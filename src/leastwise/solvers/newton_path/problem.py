"""A loss and a penalty on a working set, and what the path asks of a penalty.

On a working set, x is the flat parameter matrix in coordinates of the penalty's choosing.
Methods take several at once, a row for each alpha.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.penalty import ROUNDING
from leastwise.solvers.newton_path.points import Points
from leastwise.solvers.source import LossSource

Minimiser = Callable[[Vector, Matrix, Matrix], Matrix]
"""From alphas, xs and their gradients to the minima of the penalised quadratic models."""


class Verdicts(NamedTuple):
    gaps: Vector
    converged: Mask
    doubts: Vector
    """How far any column's gradient at the dual point may be from the one computed."""


class LocalPenalty(Protocol):
    """A penalty on the intercepts and a working set."""

    @property
    def tol(self) -> float: ...

    def expand(self, xs: Matrix) -> Matrix:
        """Turn xs into flat standard parameters. The map is symmetric, so it also turns gradients
        by those parameters into gradients by x.
        """

    def contract(self, thetas: Matrix) -> Matrix:
        """Turn flat standard parameters into xs."""

    def values(self, xs: Matrix) -> Vector: ...

    def slopes(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        """Give the objective's steepest way down, which is 0 at the solution."""

    def unpenalised(self, alphas: Vector, xs: Matrix) -> Mask:
        """Say which entries have neither a penalty nor a bound holding them."""

    def shrink(self, xs: Matrix, amount: float) -> Matrix:
        """Apply the proximal operator of `amount` times the penalty."""

    def minimiser(self, hessian: Matrix) -> Minimiser:
        """Give the minimiser for a Hessian by the standard parameters, which it may overwrite."""

    def ready_minimiser(self) -> Minimiser | None:
        """Give a minimiser that needs no Hessian, where there is one and it is the cheaper."""

    def certify(self, points: Points, doubts: Vector) -> Verdicts: ...


class WholePenalty(Protocol):
    """A penalty on every column. Columns enter a working set by blocks."""

    limits: Vector
    """The size of gradient at which each block leaves 0, when alpha is 1."""
    grid_limits: Vector
    """The same, for the top of a grid of alphas. It differs only for ridge."""
    movable: Mask
    always: Mask
    """The blocks that no alpha keeps at 0."""
    unpenalised: Mask
    tol: float
    max_iter: int

    def pulls(self, gradients: Array) -> Matrix:
        """Give the size of each block's gradient, up to its sign. It errs no more than they do."""

    def members(self, blocks: Mask) -> Indices: ...

    def blocks(self, members: Indices) -> Indices: ...

    def local(self, blocks: Mask, null: float) -> LocalPenalty: ...


def wholly_unpenalised(alphas: Vector, xs: Matrix) -> Mask:
    """Say, in a column, which alphas are 0 and have few enough parameters for a Newton step."""
    return np.asarray((alphas[:, None] == 0) & (xs.shape[1] <= 1500))


def free_intercepts(source: LossSource) -> Mask:
    """Say which intercepts move. With no anchored class, the first stays at 0."""
    free = np.full(source.n_scores, source.centred)
    free[0] &= source.anchored
    return free


@dataclass(frozen=True)
class Subproblem:
    """`null` is the objective of the intercept-only model."""

    source: LossSource
    local: LocalPenalty
    members: Indices
    null: float

    def thetas(self, xs: Matrix) -> Array:
        return self.local.expand(xs).reshape(len(xs), -1, self.source.n_scores)

    def evaluate(self, alphas: Vector, xs: Matrix) -> Points:
        losses, gradients, dual_costs, curvatures = self.source.evaluate(
            self.members, self.thetas(xs)
        )
        gradients = self.local.expand(np.ascontiguousarray(gradients).reshape(len(xs), -1))
        objectives = losses + alphas * self.local.values(xs)
        return Points(alphas.copy(), xs, gradients, losses, objectives, dual_costs, curvatures)

    def hessian(self, x: Vector, among: Indices | None = None) -> Matrix:
        """Give the Hessian by the standard parameters."""
        return self.source.hessian(self.members, self.thetas(x[None])[0], among)

    def certify(self, points: Points) -> Verdicts:
        """Bound the gaps. The dual point takes a Newton step in the unpenalised parameters, so that
        their gradient is exactly 0. That moves no other gradient by more than its decrement.
        """
        free = self.local.unpenalised(points.alphas, points.xs)
        m = self.source.n_scores
        if not free[:, m:].any():
            at = np.flatnonzero(free[0])
            doubts = _decrements(points.curvatures[:, at[:, None], at], points.gradients[:, at])
            return self.local.certify(points, doubts)
        gradients = self.local.contract(points.gradients)
        lanes = zip(points.xs, gradients, free, strict=True)
        doubts = np.array([self._decrement(*lane) for lane in lanes])
        verdicts = self.local.certify(points, doubts)
        # Beside nearly dependent columns, even a gradient of pure rounding has a large decrement.
        rounding = ROUNDING * (np.sqrt(2 * self.null) + np.abs(self.local.expand(points.xs)).sum(1))
        level = np.abs(gradients * free).max(axis=1) <= rounding
        for lane in np.flatnonzero(level & ~verdicts.converged & (free.shape[1] <= 1500)):
            exact = self._certify_after_step(
                points.take(np.array([lane])), gradients[lane], free[lane]
            )
            verdicts.gaps[lane] = exact.gaps[0] + 4 * doubts[lane] ** 2
            verdicts.converged[lane] = (
                exact.converged[0] and 40 * doubts[lane] ** 2 <= self.local.tol * self.null
            )
        return verdicts

    def _certify_after_step(self, point: Points, gradient: Vector, free: Mask) -> Verdicts:
        """Work out how the dual point's step moves each gradient, in place of bounding that."""
        hessian = self.hessian(point.xs[0])
        step = np.linalg.lstsq(hessian[np.ix_(free, free)], gradient[free], rcond=1e-14)[0]
        moved = self.local.expand((gradient - hessian[:, free] @ step)[None] * ~free)
        return self.local.certify(point._replace(gradients=moved), np.zeros(1))

    def _decrement(self, x: Vector, gradient: Vector, free: Mask) -> float:
        by_row = free.reshape(-1, self.source.n_scores)
        rows = np.append(True, by_row[1:].any(axis=1))
        hessian = self.hessian(x, self.members[rows[1:]])
        at = by_row[rows].ravel()
        return float(_decrements(hessian[np.ix_(at, at)][None], gradient[None, free])[0])


def _decrements(hessians: Array, gradients: Matrix) -> Vector:
    """Give sqrt(g' H⁻¹ g) for each pair, on the range of H."""
    if gradients.shape[1] > 1:
        values, vectors = np.linalg.eigh(hessians)
        gradients = (gradients[:, None] @ vectors)[:, 0] * (values > 1e-14 * values[:, -1:])
    else:
        values = hessians.reshape(gradients.shape)
    squares: Vector = np.sum(gradients**2 / (np.abs(values) + 1e-200), axis=1)
    return np.sqrt(squares)
