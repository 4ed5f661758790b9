"""The covariance of a quantile fit, which rests on the density of the target at that quantile."""

from dataclasses import replace

import numpy as np
from scipy import special
from scipy.linalg import orth

from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import AnyMatrix, Matrix, Vector
from leastwise.inference.estimates import Estimates, with_intercept
from leastwise.inference.sandwich import Sandwich, Scores, with_sandwich
from leastwise.solvers.quantile.fit import QuantileFit, QuantileSolver
from leastwise.solvers.quantile.interior_point import typical_size


def bandwidth(quantile: float, n: float) -> float:
    """Give Hall and Sheather's, for 95% intervals. It is halved until it stays within 0 to 1."""
    z = special.ndtri(quantile)
    squared_density = np.exp(-z * z) / (2 * np.pi)
    width = (special.ndtri(0.975) ** 2 * 1.5 * squared_density / (2 * z * z + 1) / n) ** (1 / 3)
    while width >= min(quantile, 1 - quantile):
        width /= 2
    return float(width)


def densities(solver: QuantileSolver, quantile: float, fit: QuantileFit, n: float) -> Vector:
    """Give each row's from the distance between two nearby fits (Hendricks and Koenker).

    It is 0 where they meet or cross.
    """
    width = bandwidth(quantile, n)
    below, above = (solver.fit(quantile + each, (quantile, fit)) for each in (-width, width))
    distances = below.residuals - above.residuals
    is_apart = distances > 1e-8 * typical_size(fit.residuals) + solver.rounding
    return np.where(is_apart, 2 * width / np.where(is_apart, distances, 1.0), 0.0)


def with_covariance(
    estimates: Estimates, source: DataSource, quantile: float, signs: Vector, density: Vector,
    sandwich: Sandwich, repeats: bool,
) -> Estimates:  # fmt: skip
    """Put the variance of the signs between two inverses of the density's cross-products.

    "classical" takes each sign's variance to be that of the true model, q (1 - q).
    """
    rows, loading = source.batch, estimates.loading
    if sandwich.kind == "classical":
        signs = np.full(len(rows), np.sqrt(quantile * (1 - quantile)))
        sandwich = sandwich._replace(kind="HC0")
        is_plain = repeats or not source.is_weighted
    else:
        is_plain = False
    if is_plain:
        estimates = replace(estimates, cov_sqrt=signs[0])
    else:
        scores = Scores.of(signs[:, None], np.ones(len(rows)), rows.weights, repeats)
        estimates = with_sandwich(estimates, source, [loading], loading, lambda _: scores, sandwich)
    values, vectors = np.linalg.eigh(_products(rows, loading, rows.weights * density))
    is_known = values > 1e-10 * values[-1]
    inverse = vectors[:, is_known] / values[is_known] @ vectors[:, is_known].T
    blind = vectors[:, ~is_known]
    if estimates.blind is not None:
        blind = np.hstack([blind, orth(inverse @ estimates.blind)])
    cov_sqrt = np.dot(inverse, estimates.cov_sqrt)
    return replace(estimates, cov_sqrt=cov_sqrt, blind=orth(blind, 1e-3) if blind.size else None)


def _products(rows: Rows, loading: Matrix, weights: Vector) -> Matrix:
    fit_intercept, roots = len(loading) > rows.n_columns, np.sqrt(weights)[:, None]

    def of_block(X: AnyMatrix, at: slice) -> Matrix:
        scaled = with_intercept(X, fit_intercept) @ loading * roots[at]
        return np.asarray(scaled.T @ scaled)

    totals = rows.reduce_blocks(
        lambda total, X, at: of_block(X, at) + (0 if total is None else total)
    )
    return np.asarray(np.sum(totals, axis=0))
