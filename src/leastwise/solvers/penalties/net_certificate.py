"""The elastic-net penalty on standard columns, and the certificate of a solution."""

from typing import NamedTuple

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.types import EPSILON, Indices, Mask, Matrix, Vector

ROUNDING = 16 * EPSILON
"""The error of a computed gradient, relative to |target|₂ + |b|₁."""


class NetWeights(NamedTuple):
    """alpha * Σ (l1_j |b_j| + l2_j b_j² / 2), with lower_j ≤ b_j ≤ upper_j."""

    l1: Vector
    l2: Vector
    lower: Vector
    upper: Vector
    slack: Vector
    """How far an optimality condition may be off, for each unit of alpha."""

    def take(self, columns: Indices | slice) -> "NetWeights":
        return NetWeights(*(values[columns] for values in self))

    def is_signed(self) -> bool:
        """Whether a bound keeps some coefficient to one side of 0."""
        return bool(((self.lower == 0) != (self.upper == 0)).any())

    def feasible_size(self, gradient: Vector) -> Vector:
        """Give the size of each gradient in the directions in which 0 may move."""
        correlation: Vector = np.maximum(gradient * (self.upper > 0), -gradient * (self.lower < 0))
        return correlation

    def slopes(self, alphas: Vector, coefs: Matrix, gradients: Matrix) -> Matrix:
        """Give the objective's steepest way down from each row of `coefs`."""
        l1_thresholds = np.outer(alphas, self.l1)
        sizes = gradients - np.outer(alphas, self.l2) * coefs
        slopes = sizes - np.where(
            coefs == 0, sizes.clip(-l1_thresholds, l1_thresholds), np.copysign(l1_thresholds, coefs)
        )
        return np.asarray(slopes * np.where(slopes > 0, coefs < self.upper, coefs > self.lower))

    def unpenalised(self) -> Indices:
        return np.flatnonzero((self.l1 == 0) & (self.l2 == 0) & (self.lower < self.upper))


def certify(
    penalty: NetWeights,
    alphas: Vector,
    coefs: Matrix,
    gradients: Matrix,
    correlations: Vector,
    target_norm: float,
    tol: float,
) -> tuple[Vector, Mask]:
    """Give each solution's duality gap, and whether it meets the stopping rule.

    A gradient here is Z'(y - Zb), so it points downhill.
    """
    squares = np.maximum(target_norm**2 - np.einsum("ij,ij->i", coefs, correlations + gradients), 0)
    wanted = np.full(len(alphas), tol * target_norm**2 / 2)
    return certify_losses(penalty, alphas, coefs, gradients, squares, squares, target_norm, wanted)


def certify_losses(
    penalty: NetWeights, alphas: Vector, coefs: Matrix, gradients: Matrix, dual_costs: Vector,
    losses: Vector, target_norm: float, wanted: Vector,
) -> tuple[Vector, Mask]:  # fmt: skip
    """Do so for any loss whose part of the gap is under (1 - s)² dual_cost / 2 and (1 - s) loss."""
    gaps = np.empty(len(alphas))
    converged = np.empty(len(alphas), np.bool_)
    _certify(
        *penalty, alphas, coefs, gradients, dual_costs, losses, target_norm, wanted, gaps, converged
    )
    return gaps, converged


@kernel
def _certify(
    l1: Vector, l2: Vector, lower: Vector, upper: Vector, slack: Vector, alphas: Vector,
    coefs: Matrix, gradients: Matrix, dual_costs: Vector, losses: Vector, target_norm: float,
    wanted: Vector, gaps: Vector, converged: Mask,
) -> None:  # fmt: skip
    """With h the penalty and the dual point s * residual, the gap is

    (1 - s)² |residual|² / 2 + Σ h_j(b_j) + h_j*(s g_j) - s g_j b_j.

    s is the largest factor up to 1 that keeps every conjugate h_j* finite. So an unpenalised
    column that is not solved to rounding error forces s = 0, and the bound stays true.
    """
    for a in range(len(alphas)):
        alpha, size = alphas[a], 0.0
        for j in range(len(l1)):
            size += abs(coefs[a, j])
        noise = ROUNDING * (target_norm + size)
        s, optimal = 1.0, True
        for j in range(len(l1)):
            b = coefs[a, j]
            g = gradients[a, j]
            l1_threshold = alpha * l1[j]
            room = upper[j] if g > 0.0 else -lower[j]
            if alpha * l2[j] == 0.0 and room == np.inf and abs(g) > l1_threshold + noise:
                s = min(s, l1_threshold / abs(g))
            g -= alpha * l2[j] * b
            allowed = max(alpha * slack[j], noise)
            if b < upper[j] and g - (l1_threshold if b >= 0.0 else -l1_threshold) > allowed:
                optimal = False
            if b > lower[j] and -g - (l1_threshold if b <= 0.0 else -l1_threshold) > allowed:
                optimal = False
        gap = (1.0 - s) * min((1.0 - s) * dual_costs[a] / 2, losses[a])
        for j in range(len(l1)):
            b = coefs[a, j]
            g = s * gradients[a, j]
            l1_threshold = alpha * l1[j]
            curve = alpha * l2[j]
            term = l1_threshold * abs(b) + curve * b * b / 2 - g * b
            excess = abs(g) - l1_threshold
            if excess > noise or (excess > 0.0 and curve > ROUNDING):
                best = upper[j] if g > 0.0 else -lower[j]
                if curve > 0.0:
                    best = min(best, excess / curve)
                if best < np.inf:
                    term += best * (excess - curve * best / 2)
            gap += max(term, 0.0)
        gaps[a] = gap
        converged[a] = optimal and gap <= wanted[a] + 2 * noise * size
