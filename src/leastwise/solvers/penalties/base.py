"""What a path asks of a penalty, on every column and on a working set.

On a working set, x is the flat parameter matrix in coordinates of the penalty's choosing.
Methods take several at once, a row for each alpha.
"""

from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.points import Points


class Certificates(NamedTuple):
    gaps: Vector
    converged: Mask
    gradient_errors: Vector
    """How far any column's gradient at the dual point may be from the one computed."""


class Blocks(NamedTuple):
    """The penalty Σ (l1_b |x_b|₂ + l2_b |x_b|₂² / 2), with x_b from `starts[b]` to the next."""

    starts: Indices
    weights: Matrix
    """Its rows are l1, l2, and the unit in which a block's optimality condition is judged."""
    lower: Vector
    upper: Vector
    """Bounds on each entry, which only blocks of one entry may have."""

    @classmethod
    def of(
        cls, starts: Indices, l1: Vector, l2: Vector, units: Vector, lower: Vector, upper: Vector
    ) -> "Blocks":
        """Hold a block at 0 by a huge l1. A free one's slope adds to the errors of all others."""
        movable = (lower < upper)[starts[:-1]]
        penalised = movable & ((l1 > 0) | (l2 > 0))
        units = np.where(l1 > 0, np.minimum(l1, units), units)
        units = np.where(penalised, units, units[penalised].min(initial=1.0) / 10)
        return cls(starts, np.array([np.where(movable, l1, 1e100), l2, units]), lower, upper)

    @property
    def is_kinked(self) -> bool:
        """Whether it can keep at 0 a block that is free to move."""
        return bool(self.weights[0, (self.lower < self.upper)[self.starts[:-1]]].any())

    @property
    def is_bounded(self) -> bool:
        finite = np.isfinite(self.lower) | np.isfinite(self.upper)
        return bool((finite & (self.lower < self.upper)).any())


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

    def design(self, standard: Matrix) -> Matrix:
        """Turn a row of ones and the standard columns into the rows that x multiplies."""

    def squared_lengths(self) -> Vector | float:
        """Give about the mean square of the column that each entry of x multiplies."""

    def as_blocks(self) -> Blocks: ...

    def values(self, xs: Matrix) -> Vector: ...

    def slopes(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        """Give the objective's steepest way down, which is 0 at the solution."""

    def unpenalised(self, alphas: Vector, xs: Matrix) -> Mask:
        """Say which entries have neither a penalty nor a bound holding them."""

    def certify(self, points: Points, gradient_errors: Vector) -> Certificates: ...


class Penalty(Protocol):
    """A penalty on every column. Columns enter a working set by blocks."""

    is_separable: ClassVar[bool]
    """Whether it is a sum over single coefficients."""
    is_bounded: bool
    curvatures: Vector
    """The weight of each block's square, when alpha is 1."""
    limits: Vector
    """The size of gradient at which each block leaves 0, when alpha is 1."""
    grid_limits: Vector
    """The same, for the top of a grid of alphas. It differs only for ridge."""
    movable: Mask
    always: Mask
    """The blocks that no alpha keeps at 0."""
    unpenalised: Mask
    tol: float
    """To which a certificate holds the gap and the optimality conditions."""

    def gradient_sizes(self, gradients: Array) -> Matrix:
        """Give the size of each block's gradient, up to its sign. It errs no more than they do."""

    def columns_of(self, blocks: Mask) -> Indices: ...

    def blocks(self, working_set: Indices) -> Indices: ...

    def norm(self, coef: Vector) -> float:
        """Give the size that `max_norm` bounds, of coefficients in the original units."""

    def local(self, blocks: Mask, null: float) -> LocalPenalty: ...


def wholly_unpenalised(alphas: Vector, xs: Matrix) -> Mask:
    """Say, in a column, which alphas are 0 and have few enough parameters for a Newton step."""
    return np.asarray((alphas[:, None] == 0) & (xs.shape[1] <= 1500))
