"""The standard form of a least-squares problem.

With u = sqrt(weights / total weight), the standard column z_j is u * (x_j - mean_j) / scale_j,
of length 1, and the target is u * (y - its mean). Half the squared length of a residual is then
RSS / 2n. A constant column has scale 0 and z_j = 0. Without an intercept the means are 0.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from leastwise.core.moments import Moments
from leastwise.core.threads import spans
from leastwise.core.types import Indices, Matrix, Vector


@dataclass
class Standard:
    """What is known of each standard column without touching the rows again."""

    mean: Vector
    scale: Vector
    correlations: Vector
    """The product of each standard column with the target."""
    target_mean: float
    target_norm: float

    def inverse_scale(self) -> Vector:
        """Give the factors from standard coefficients to original ones: 0 for a constant."""
        return reciprocal(self.scale)


def reciprocal(values: Vector) -> Vector:
    """Give 1 / values, and 0 where a value is 0."""
    inverse: Vector = np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)
    return inverse


def centred_target(y: Vector, share: Vector, centred: bool) -> tuple[Vector, float]:
    """Give y less its mean, with every digit kept beside a large offset, and the mean."""
    origin = y[share.argmax()] if centred else 0.0
    remainder = share @ (y - origin) if centred else 0.0
    return y - origin - remainder, float(origin + remainder)


class Gram:
    """Standard columns known by their Gram matrix, from moments with one target."""

    def __init__(self, moments: Moments, centred: bool) -> None:
        products = moments.products(centred)
        scale = np.sqrt(products.diagonal()[:-1])
        inverse = reciprocal(scale)
        mean = moments.mean if centred else np.zeros(len(products))
        self.matrix: Matrix = products[:-1, :-1] * inverse
        self.matrix *= inverse[:, None]
        correlations = products[-1, :-1] * inverse
        norm = float(np.sqrt(products[-1, -1]))
        self.standard = Standard(mean[:-1], scale, correlations, float(mean[-1]), norm)

    def gram(self, columns: Indices) -> Matrix:
        """Give the Gram matrix of some columns."""
        return self.matrix[np.ix_(columns, columns)]

    def gradient(self, columns: Indices, coef: Vector) -> Vector:
        """Give every column's product with the residual of a model on some columns."""
        return self.standard.correlations - coef @ self.matrix[columns]


class Block(ABC):
    """Numbered slots that hold a few standard columns, to work on them alone."""

    @abstractmethod
    def assign(self, slots: Indices, columns: Indices) -> None:
        """Put columns into slots. Slots past the end lengthen the block."""

    @abstractmethod
    def cross(self, slots: Indices) -> Matrix:
        """Give the products of the columns in `slots` (rows) with every column of the block."""

    @abstractmethod
    def column(self, slot: int) -> Vector:
        """Give one column."""

    @abstractmethod
    def combine(self, coefs: Matrix) -> Matrix:
        """Give the combination of the columns for each row of `coefs`."""

    @abstractmethod
    def correlate(self, residual: Vector) -> Vector:
        """Give the product of each column with a centred vector."""


class Columns(ABC):
    """Standard columns that are centred and scaled as they are used."""

    standard: Standard
    target: Vector
    screen_error: float
    """A bound on the error of `screen`, for a residual of length 1."""

    def __init__(self, y: Vector, weights: Vector, centred: bool) -> None:
        self.centred = centred
        self.share: Vector = weights / weights.sum()
        self.root: Vector = np.sqrt(self.share)
        self.heaviest = int(weights.argmax())
        deviations, self._target_mean = centred_target(y, self.share, centred)
        self.target = self.root * deviations

    def _describe(self, mean: Vector, scale: Vector, correlations: Vector) -> None:
        norm = float(np.linalg.norm(self.target))
        self.standard = Standard(mean, scale, correlations, self._target_mean, norm)

    @abstractmethod
    def screen(self, residuals: Matrix, unwanted: Indices | None = None) -> Matrix:
        """Give, quickly and roughly, every column's product with each centred residual (row).

        Those of the `unwanted` columns may be left at 0.
        """

    @abstractmethod
    def correlate(self, residuals: Matrix) -> Matrix:
        """Give what `screen` gives, to the precision of float64."""

    @abstractmethod
    def row_products(self, multipliers: Vector) -> Matrix:
        """Give the sum over columns of outer(multiplier * z, multiplier * z)."""

    @abstractmethod
    def block(self) -> Block:
        """Start an empty block."""

    def holding(self, columns: Indices) -> Block:
        """Give a block of some columns."""
        block = self.block()
        block.assign(np.arange(len(columns)), columns)
        return block

    def gram(self, columns: Indices) -> Matrix:
        """Give the Gram matrix of some columns."""
        return self.holding(columns).cross(np.arange(len(columns))).T

    def gradient(self, columns: Indices, coef: Vector) -> Vector:
        """Give every column's product with the residual of a model on some columns."""
        residual = self.target[None].copy()
        for part in spans(len(columns), min(len(columns) * len(self.target) // 2_000_000, 64)):
            residual -= self.holding(columns[part]).combine(coef[None, part])
        gradient: Vector = self.correlate(residual)[0]
        return gradient
