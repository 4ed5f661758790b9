"""What Newton's methods need from the data: a mean loss, its gradient and its Hessian.

Parameters are a matrix with a row for the intercept and then one for each of the `members`, in
standard units, and a column for each score. A Hessian follows that matrix row by row.
"""

from typing import NamedTuple, Protocol

import numpy as np

from leastwise.core.columns import Standard
from leastwise.core.path import ModelPath
from leastwise.core.types import Array, Indices, Matrix, Vector


class Evaluation(NamedTuple):
    """Each field has a first axis over the parameter matrices that were given."""

    losses: Vector
    gradients: Array
    """They point downhill."""
    dual_costs: Vector
    """Scaling the residuals by s costs the dual at most (1 - s)² dual_cost / 2."""
    curvatures: Array
    """The Hessian of the intercepts."""


class Separation(NamedTuple):
    """A direction in which no row's likelihood falls, and that of a `share` of them rises."""

    direction: Matrix
    share: float
    complete: bool


class LossSource(Protocol):
    standard: Standard
    centred: bool
    anchored: bool
    n_scores: int
    null: Vector
    """The intercepts of the model with no column."""
    is_quadratic: bool
    pass_cost: float
    """Multiplications for one column and one score."""

    def evaluate(self, members: Indices, thetas: Array) -> Evaluation: ...

    def survey(self, members: Indices, thetas: Array) -> tuple[Array, Vector]:
        """Give the gradients by every column, and for each model a bound on their error.

        Those of the members may be left at 0.
        """

    def hessian(self, members: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        """Give the Hessian by the intercepts and the members, or only those `among` them."""

    def gram(self, members: Indices) -> Matrix:
        """Give the Gram matrix of standard columns."""


def original_units(source: LossSource, members: Indices, thetas: Array) -> ModelPath:
    """Give parameter matrices as models. An anchored class among several gets a row of zeros."""
    standard = source.standard
    values = thetas[:, 1:].transpose(0, 2, 1) * standard.inverse_scale()[members]
    intercepts = thetas[:, 0] + standard.target_mean - values @ standard.mean[members]
    if source.n_scores == 1:
        values, intercepts = values[:, 0], intercepts[:, 0]
    elif source.anchored:
        values = np.pad(values, ((0, 0), (1, 0), (0, 0)))
        intercepts = np.pad(intercepts, ((0, 0), (1, 0)))
    else:
        intercepts -= intercepts.mean(axis=1, keepdims=True)
    return ModelPath(len(standard.scale), members, values, intercepts)
