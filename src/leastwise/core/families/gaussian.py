"""Squared error."""

import numpy as np

from leastwise.core.families.base import Family
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


class Gaussian(Family):
    name, link, is_quadratic = "gaussian", "identity", True

    def null_intercepts(self, rows: DataSource) -> Vector:
        return rows.target_moments().mean

    def inverse_link(self, scores: Array) -> Array:
        return scores

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        return np.asarray((scores - y[:, None]) ** 2)

    def evaluate(self, y: Vector, weights: Vector, scores: Matrix) -> Matrix:
        errors = y - scores
        squares = np.einsum("ij,ij->i", errors, np.multiply(errors, weights, out=scores))
        return np.column_stack([squares / 2, squares, np.full(len(squares), weights.sum())])
