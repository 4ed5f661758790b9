"""Minus twice the log-likelihood of a mixed model, with its exact gradient.

The scores are X @ fixed + A @ modes. Each row of A is its slopes times the root of their
covariance.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.core.families import GeneralizedFamily
from leastwise.core.threads import checkpoint
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.factorization import invert_upper
from leastwise.solvers.mixed.cholesky import Cholesky
from leastwise.solvers.mixed.layout import Layout

_MOST_STEPS, _SETTLED = 100, 1e-10  # of Newton's method for the modes


class Joint(NamedTuple):
    """The penalised equations of the fixed and the random coefficients together."""

    factor: Cholesky
    inverse: Vector
    shifts: Matrix
    """How far the modes fall for each unit of each fixed coefficient."""
    remainder: Matrix
    """What the random terms leave of X."""
    covariance: Matrix
    """Of the fixed coefficients, for a dispersion of 1."""
    log_determinant: float
    """Of the inverse of that covariance."""

    @classmethod
    def of(cls, factor: Cholesky, entries: Matrix, X: Matrix, weights: Vector) -> "Joint":
        A = factor.pattern.matrix(entries)
        shifts = factor.solve(A.T @ (X * weights[:, None]))
        remainder = X - A @ shifts
        upper = np.linalg.cholesky((remainder.T * weights) @ remainder + shifts.T @ shifts).T
        root = invert_upper(upper)
        log_determinant = 2 * float(np.log(upper.diagonal()).sum())
        return cls(factor, factor.inverse(), shifts, remainder, root @ root.T, log_determinant)

    def leverages(self, entries: Matrix) -> Vector:
        """Give those of rows of weight 1."""
        random = np.sum(self.factor.inverse_times_rows(self.inverse, entries) * entries, axis=1)
        return np.asarray(
            random + np.sum(self.remainder @ self.covariance * self.remainder, axis=1)
        )


class Point(NamedTuple):
    value: float
    gradient: Vector
    fixed: Vector
    modes: Vector
    scores: Vector
    """Without the offset."""
    dispersion: float = 1.0
    joint: Joint | None = None


class Criterion(Protocol):
    start: Vector

    def at(self, parameters: Vector) -> Point: ...


@dataclass
class Restricted:
    """The REML criterion of a normal target, with the residual variance profiled out.

    `y` has the residuals of least squares.
    """

    layout: Layout
    X: Matrix
    y: Vector
    weights: Vector
    df: float

    def __post_init__(self) -> None:
        self.start = self.layout.start(self.weights * self.y)

    def at(self, parameters: Vector) -> Point:
        checkpoint()
        layout, weights = self.layout, self.weights
        entries = layout.slopes @ layout.root(parameters)
        A = layout.pattern.matrix(entries)
        factor = Cholesky.of(layout.pattern, entries, weights)
        if factor.log_determinant == np.inf:
            return _impossible(parameters)
        joint = Joint.of(factor, entries, self.X, weights)
        modes = factor.solve(A.T @ (weights * self.y))
        left = self.y - A @ modes
        fixed = joint.covariance @ ((weights * left) @ joint.remainder + modes @ joint.shifts)
        modes -= joint.shifts @ fixed
        residuals = left - joint.remainder @ fixed
        dispersion = max(weights @ residuals**2 + modes @ modes, 1e-300) / self.df
        value = factor.log_determinant + joint.log_determinant
        value += self.df * (1 + np.log(2 * np.pi * dispersion))

        columns = layout.pattern.columns
        by_entry = factor.inverse_times_rows(joint.inverse, entries)
        by_entry -= residuals[:, None] / dispersion * modes[columns]
        spread = joint.shifts @ joint.covariance
        for slot, places in enumerate(columns.T):
            by_entry[:, slot] -= np.einsum("ij,ij->i", spread[places], joint.remainder)
        gradient = layout.gradient(parameters, 2 * weights[:, None] * by_entry)
        return Point(value, gradient, fixed, modes, self.y - residuals, dispersion, joint)


class Laplace:
    """Laplace's approximation for a canonical link. The fixed coefficients are parameters too."""

    def __init__(
        self, layout: Layout, X: Matrix, y: Vector, weights: Vector, offset: Vector,
        family: GeneralizedFamily, fixed: Vector,
    ) -> None:  # fmt: skip
        self._layout, self._X, self._family = layout, X, family
        self._y, self._weights, self._offset = y, weights, offset
        self._modes = np.zeros(layout.pattern.size)
        self._origin = fixed
        of_terms = layout.start(weights * (y - family.inverse_link(X @ fixed + offset)))
        entries = layout.slopes @ layout.root(of_terms)
        information = weights * family.information(X @ fixed + offset)
        joint = Joint.of(Cholesky.of(layout.pattern, entries, information), entries, X, information)
        self.axes = np.linalg.cholesky(joint.covariance / 2)
        """They take the last parameters to the change in the fixed coefficients."""
        self.start = np.append(of_terms, np.zeros(len(fixed)))

    def _penalised(self, scores: Vector, modes: Vector) -> float:
        deviances = self._family.deviance(self._y, scores[:, None])[:, 0]
        return float(self._weights @ deviances + modes @ modes)

    def at(self, parameters: Vector) -> Point:
        layout, family, weights = self._layout, self._family, self._weights
        of_terms, moves = np.split(parameters, [len(layout.units)])
        fixed = self._origin + self.axes @ moves
        entries = layout.slopes @ layout.root(of_terms)
        A = layout.pattern.matrix(entries)
        known = self._X @ fixed + self._offset
        modes = min(self._modes, 0 * self._modes, key=lambda u: self._penalised(known + A @ u, u))
        scores = known + A @ modes
        value = self._penalised(scores, modes)
        for _ in range(_MOST_STEPS):
            checkpoint()
            means = family.inverse_link(scores)
            information = weights * family.variance(means)
            residuals = weights * (self._y - means)
            factor = Cholesky.of(layout.pattern, entries, information)
            if factor.log_determinant == np.inf:
                return _impossible(parameters)
            step = factor.solve(A.T @ residuals - modes)
            change = A @ step
            if np.abs(change).max() <= _SETTLED:
                break
            length = 1.0
            while (
                after := self._penalised(scores + length * change, modes + length * step)
            ) > value * (1 + 1e-10) + 1e-7 and length > 1e-12:
                length /= 2
            modes = modes + length * step
            scores = scores + length * change
            value = after
        else:
            return _impossible(parameters)
        self._modes = modes

        # The determinant depends on the modes too. An adjoint follows them through their equations.
        columns = layout.pattern.columns
        products = factor.inverse_times_rows(factor.inverse(), entries)
        bends = (
            np.sum(products * entries, axis=1) * information * (1 - 2 * means * family.has_trials)
        )
        adjoint = factor.solve(A.T @ bends)
        by_score = bends - 2 * residuals - information * (A @ adjoint)
        by_entry = 2 * information[:, None] * products
        by_entry += by_score[:, None] * modes[columns] + residuals[:, None] * adjoint[columns]
        gradient = np.append(layout.gradient(of_terms, by_entry), by_score @ self._X @ self.axes)
        return Point(value + factor.log_determinant, gradient, fixed, modes, scores - self._offset)


def _impossible(parameters: Vector) -> Point:
    """Stand for a point so far out that rounding spoils its equations."""
    return Point(np.inf, np.zeros(len(parameters)), *np.empty((3, 0)))
