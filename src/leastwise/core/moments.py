"""Total weight, means and centred cross-products: all that squared error needs from the rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.core.path import CoefPath
from leastwise.core.types import AnyMatrix, Indices, Matrix, Vector


@dataclass(frozen=True)
class Moments:
    """Weighted moments of the predictors, followed by the targets.

    Each mean is `origin + remainder`, where the origin is a value that the column really takes.
    Differences of means then keep their digits at any offset, and a constant column has a
    scatter of exactly zero.
    """

    weight: float
    origin: Vector
    remainder: Vector
    scatter: Matrix
    """The sum over rows of weight * outer(row - mean, row - mean)."""

    @property
    def mean(self) -> Vector:
        return self.origin + self.remainder

    @staticmethod
    def empty(width: int) -> "Moments":
        return Moments(0.0, np.zeros(width), np.zeros(width), np.zeros((width, width)))

    @staticmethod
    def merge(parts: Sequence["Moments"]) -> "Moments":
        """Give the moments of the parts' rows taken together."""
        parts = [part for part in parts if part.weight > 0] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        weights = np.array([part.weight for part in parts])
        origin = parts[int(weights.argmax())].origin
        means = np.array([(part.origin - origin) + part.remainder for part in parts])
        remainder = weights @ means / weights.sum()
        between = (means - remainder) * np.sqrt(weights)[:, None]
        scatter = between.T @ between
        for part in parts:
            scatter += part.scatter
        return Moments(float(weights.sum()), origin, remainder, scatter)

    def select(self, columns: Indices) -> "Moments":
        """Give the moments of some of the columns."""
        scatter = self.scatter.take(columns, axis=0).take(columns, axis=1)
        return Moments(self.weight, self.origin[columns], self.remainder[columns], scatter)

    def combined(self, matrix: AnyMatrix) -> "Moments":
        """Give the moments of the columns times a sparse matrix."""
        scatter = np.ascontiguousarray(matrix.T @ (matrix.T @ self.scatter).T)
        return Moments(self.weight, self.origin @ matrix, self.remainder @ matrix, scatter)

    def products(self, fit_intercept: bool) -> Matrix:
        """Give the mean cross-products, about the means or about zero, in a new array."""
        products = self.scatter / self.weight
        if not fit_intercept:
            products += np.outer(self.mean, self.mean)
        return products

    def errors_of(self, path: CoefPath) -> Vector:
        """Give each model's mean squared error, as a quadratic form."""
        used = np.concatenate([path.support, [len(self.origin) - 1]])
        in_use = (
            self
            if len(used) == len(self.origin) and (used[1:] > used[:-1]).all()
            else self.select(used)
        )
        combinations = np.full((len(path), len(used)), -1.0)
        combinations[:, :-1] = path.values
        bias = (combinations @ in_use.origin + path.intercepts) + combinations @ in_use.remainder
        variance = np.einsum("ij,ij->i", combinations @ in_use.scatter, combinations) / self.weight
        squares: Vector = np.maximum(variance, 0.0) + bias**2
        return squares
