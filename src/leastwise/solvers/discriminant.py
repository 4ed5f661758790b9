"""Linear discriminant analysis, on the scale of the pooled within-class correlation matrix R."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from leastwise.core.limits import check_matrix_size
from leastwise.core.matrix import standardized
from leastwise.core.matrix.base import rounding_noise
from leastwise.core.moments import Moments
from leastwise.core.source import DataSource
from leastwise.core.types import Indices, Matrix, Vector, reciprocal


@dataclass(frozen=True)
class Pooled:
    """Class means, as `centre + offsets`, the within-class deviations, and R's spectrum."""

    centre: Vector
    offsets: Matrix
    scale: Vector
    values: Vector
    project: Callable[[Matrix], Matrix]
    """From vectors (rows) to their parts along the eigenvectors."""
    expand: Callable[[Matrix], Matrix]


@dataclass(frozen=True)
class Discriminant:
    """Coordinates are `(x - centre) @ scaling`, and have unit variance within classes."""

    means: Matrix
    centre: Vector
    scaling: Matrix
    centroids: Matrix
    strengths: Vector
    shrinkage: float
    rank: int
    flat: Indices
    """The columns that do not vary within classes."""


def discriminate(
    rows: DataSource, counts: Vector, priors: Vector, shrinkage: float | None
) -> Discriminant:
    """Use the covariance (1 - shrinkage) R + shrinkage I, on its range. None chooses by OAS."""
    df = counts.sum() - len(counts)
    wide = rows.is_wide
    pooled = (_from_rows if wide else _from_moments)(rows, counts, df)
    values = pooled.values
    inverse = reciprocal(pooled.scale)
    p = int(np.count_nonzero(pooled.scale)) or 1
    if shrinkage is None:
        squares = values @ values
        spread = (df + 1 - 2 / p) * (squares - p)
        shrinkage = min(((1 - 2 / p) * squares + p**2) / spread, 1.0) if spread > 0 else 1.0
    shift = priors @ pooled.offsets
    means = (pooled.offsets - shift) * inverse
    parts = pooled.project(means)
    solved = pooled.expand(parts / ((1 - shrinkage) * values + shrinkage))
    if shrinkage > 0 and len(values) < p:
        solved += (means - pooled.expand(parts)) / shrinkage
    root = np.sqrt(priors)
    strengths, vectors = linalg.eigh(root[:, None] * (solved @ means.T) * root)
    order = np.argsort(-strengths)[: len(counts) - 1]
    order = order[strengths[order] > 1e-13 * strengths.max()]
    directions = (solved.T * root) @ vectors[:, order] / np.sqrt(strengths[order])
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(len(order))])
    return Discriminant(
        pooled.centre + pooled.offsets, pooled.centre + shift, directions * inverse[:, None],
        means @ directions, strengths[order], float(shrinkage), len(values),
        np.flatnonzero(pooled.scale == 0),
    )  # fmt: skip


def _within_scale(rows: DataSource, centre: Vector, variances: Vector) -> tuple[Vector, float]:
    """Give the deviations, 0 where they are only rounding, and the least eigenvalue to trust."""
    scale = np.sqrt(variances)
    noise = rounding_noise(centre, scale, rows.rounding)
    return scale * (noise < 1), max(float(np.sum(noise[noise < 1] ** 2)), 1e-14 * len(scale))


def _from_moments(rows: DataSource, counts: Vector, df: float) -> Pooled:
    classes: list[Moments] = rows.class_moments(len(counts))
    origin = classes[0].origin[:-1]
    offsets = np.array([(each.origin[:-1] - origin) + each.remainder[:-1] for each in classes])
    covariance = np.sum([each.scatter[:-1, :-1] for each in classes], axis=0) / df
    scale, floor = _within_scale(rows, origin, covariance.diagonal())
    values, vectors = linalg.eigh(
        covariance * reciprocal(scale) * reciprocal(scale)[:, None], driver="evd"
    )
    V = vectors[:, values > floor]
    return Pooled(
        origin, offsets, scale, values[values > floor], lambda x: x @ V, lambda x: x @ V.T
    )


def _from_rows(rows: DataSource, counts: Vector, df: float) -> Pooled:
    check_matrix_size(len(rows))
    matrix = standardized(rows.batch, fit_intercept=True)
    shares = counts / counts.sum()
    stats = matrix.stats
    everything = matrix.columns
    root = matrix.root
    classes = (rows.batch.y == np.arange(len(counts))[:, None]) * root / np.sqrt(shares)[:, None]
    between = matrix.rmatvec(everything, classes * root)
    within = 1 - np.sum(between**2, axis=0)
    variances = np.where(within > 1e-12, within, 0.0) * stats.scale**2 * counts.sum() / df
    scale, floor = _within_scale(rows, stats.mean, variances)
    stretch = stats.scale * reciprocal(scale) * np.sqrt(counts.sum() / df)
    K = matrix.row_products(stretch)
    K -= classes.T @ (classes @ K)
    K -= K @ classes.T @ classes
    values, vectors = linalg.eigh(K, driver="evd")
    keep = values > max(floor, 1e-13 * np.sum(stretch**2))
    U = vectors[:, keep] / np.sqrt(values[keep]) * root[:, None]
    return Pooled(
        stats.mean, between / np.sqrt(shares)[:, None] * stats.scale, scale, values[keep],
        lambda x: matrix.matvec(everything, x * stretch) @ U,
        lambda x: matrix.rmatvec(everything, x @ U.T) * stretch,
    )  # fmt: skip
