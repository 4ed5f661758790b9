"""A loss and a penalty on a working set."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.loss import Loss
from leastwise.solvers.newton_path.small_path import SmallPath
from leastwise.solvers.penalties.base import Certificates, LocalPenalty
from leastwise.solvers.penalties.net_certificate import ROUNDING
from leastwise.solvers.points import Points


@dataclass(frozen=True)
class Subproblem:
    """`null` is the objective of the intercept-only model."""

    loss: Loss
    local: LocalPenalty
    working_set: Indices
    null: float

    @property
    def magnitude(self) -> float:
        """The size of which an objective's rounding error is a share."""
        return self.null + self.loss.magnitude

    def thetas(self, xs: Matrix) -> Array:
        return self.local.expand(xs).reshape(len(xs), -1, self.loss.n_scores)

    def evaluate(self, alphas: Vector, xs: Matrix) -> Points:
        losses, gradients, *sums = self.loss.evaluate(self.working_set, self.thetas(xs))
        gradients = self.local.expand(np.ascontiguousarray(gradients).reshape(len(xs), -1))
        objectives = losses + alphas * self.local.values(xs)
        return Points(alphas.copy(), xs, gradients, losses, objectives, *sums)

    def hessian(self, x: Vector, among: Indices | None = None) -> Matrix:
        """Give the Hessian by the standard parameters."""
        return self.loss.hessian(self.working_set, self.thetas(x[None])[0], among)

    def small_path(self, x: Vector) -> SmallPath | None:
        """Give a compiled path that starts from x, unless there are bounds."""
        loss, local = self.loss, self.local
        if (blocks := local.as_blocks()).is_bounded:
            return None
        path = SmallPath(blocks, x, local.tol, self.null)
        if loss.family.is_quadratic:
            hessian = local.expand(local.expand(self.hessian(x)).T)
            return path.on_quadratic(loss, hessian, self.evaluate(np.ones(1), x[None]).gradients[0])
        A = local.design(loss.rows().matrix.with_ones(self.working_set))
        return path.on_rows(loss.rows(), A, np.arange(len(A)))

    def certify(self, points: Points) -> Certificates:
        """Bound the gaps. The dual point takes a Newton step in the unpenalised parameters, so that
        their gradient is exactly 0. That moves no other gradient by more than its decrement, times
        the root of the rows' curvature where that is over 1.
        """
        free = self.local.unpenalised(points.alphas, points.xs)
        m = self.loss.n_scores
        if not free[:, m:].any():
            at = np.flatnonzero(free[0])
            gradient_errors = _decrements(
                points.curvatures[:, at[:, None], at], points.gradients[:, at]
            )
            typical = points.curvature_squares / (points.curvatures[:, 0, 0] + 1e-200)
            return self.local.certify(points, gradient_errors * np.sqrt(np.maximum(typical, 1.0)))
        gradients = self.local.contract(points.gradients)
        lanes = zip(points.xs, gradients, free, strict=True)
        gradient_errors = np.array([self._decrement(*lane) for lane in lanes])
        certificates = self.local.certify(points, gradient_errors)
        # Beside nearly dependent columns, even a gradient of pure rounding has a large decrement.
        rounding = ROUNDING * (np.sqrt(2 * self.null) + np.abs(self.local.expand(points.xs)).sum(1))
        level = np.abs(gradients * free).max(axis=1) <= rounding
        for lane in np.flatnonzero(level & ~certificates.converged & (free.shape[1] <= 1500)):
            point = points.take(np.array([lane]))
            gap = self._gap_after_step(point, gradients[lane], free[lane])
            certificates.gaps[lane] = gap = gap + 4 * gradient_errors[lane] ** 2
            # That step belongs to the dual point. The conditions are those of the point itself.
            optimal = self.local.certify(point, np.zeros(1)).converged[0]
            certificates.converged[lane] = optimal and gap <= self.local.tol * self.null
        return certificates

    def _gap_after_step(self, point: Points, gradient: Vector, free: Mask) -> float:
        """Work out how the dual point's step moves each gradient, in place of bounding that."""
        hessian = self.hessian(point.xs[0])
        step = np.linalg.lstsq(hessian[np.ix_(free, free)], gradient[free], rcond=1e-14)[0]
        moved = self.local.expand((gradient - hessian[:, free] @ step)[None] * ~free)
        return float(self.local.certify(point._replace(gradients=moved), np.zeros(1)).gaps[0])

    def _decrement(self, x: Vector, gradient: Vector, free: Mask) -> float:
        by_row = free.reshape(-1, self.loss.n_scores)
        rows = np.append(True, by_row[1:].any(axis=1))
        hessian = self.hessian(x, self.working_set[rows[1:]])
        at = by_row[rows].ravel()
        decrement = float(_decrements(hessian[np.ix_(at, at)][None], gradient[None, free])[0])
        if not self.loss.magnitude:  # squares and classes have no curvature over 1
            return decrement
        largest = self.loss.largest_curvature(self.working_set, self.thetas(x[None])[0])
        return decrement * float(np.sqrt(max(largest, 1.0)))


def _decrements(hessians: Array, gradients: Matrix) -> Vector:
    """Give sqrt(g' H⁻¹ g) for each pair, on the range of H."""
    if gradients.shape[1] > 1:
        values, vectors = np.linalg.eigh(hessians)
        gradients = (gradients[:, None] @ vectors)[:, 0] * (values > 1e-14 * values[:, -1:])
    else:
        values = hessians.reshape(gradients.shape)
    squares: Vector = np.sum(gradients**2 / (np.abs(values) + 1e-200), axis=1)
    return np.sqrt(squares)
