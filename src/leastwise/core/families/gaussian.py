"""Squared error."""

from collections.abc import Callable

import numpy as np

from leastwise.core.families.base import Family
from leastwise.core.jit import passable_kernel
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


class Gaussian(Family):
    name = "gaussian"
    link = "identity"
    is_quadratic = True

    def score_without_offset(self, rows: DataSource) -> Vector:
        return rows.target_moments().mean

    def inverse_link(self, scores: Array) -> Array:
        return scores

    def mean_slopes(self, scores: Matrix) -> Array:
        return np.broadcast_to(np.eye(scores.shape[1]), (*scores.shape, scores.shape[1]))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        return np.asarray((scores - y[:, None]) ** 2)

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return _squares, 0.0


class Multiplicative(Gaussian):
    """Squared error, for predictions whose logarithm is the score. No solver fits it directly."""

    link = "log"

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(scores))

    def score_of(self, means: Array) -> Array:
        return np.asarray(np.log(means))

    def mean_slopes(self, scores: Matrix) -> Array:
        return np.asarray(np.exp(scores)[:, :, None])

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        return super().deviance(y, np.exp(scores))


@passable_kernel
def _squares(
    scores: Matrix, y: Vector, share: Vector, _: float, totals: Matrix, curvatures: Matrix
) -> None:
    for model in range(len(scores)):
        squares = weight = 0.0
        for i in range(len(y)):
            error = y[i] - scores[model, i]
            scores[model, i] = share[i] * error
            squares = squares + share[i] * error * error
            weight = weight + share[i]
        totals[model, 0] += squares / 2
        totals[model, 1] += squares
        totals[model, 2] += weight
    for i in range(curvatures.shape[1]):
        curvatures[0, i] = 1.0
