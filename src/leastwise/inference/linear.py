"""The covariance of a least-squares fit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.core.path import dense_path, models_at
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Vector
from leastwise.inference.estimates import Estimates, geometry
from leastwise.inference.sandwich import Sandwich, Scores, with_sandwich
from leastwise.solvers.least_squares import LeastSquares


class Errors(NamedTuple):
    """The kind of standard errors that is wanted."""

    sandwich: Sandwich
    repeats: bool
    """Whether the weights count observations."""
    counts: Vector | None = None
    """Those counts, if the weights have another factor too."""


def variances(rss: Vector, df: float) -> Vector:
    return rss / df if df > 0 else np.full(len(rss), np.nan)


def linear_estimates(
    fit: LeastSquares, rows: DataSource, fit_intercept: bool, df: float, errors: Errors
) -> list[Estimates]:
    """Give those of each target."""
    skip = int(not fit_intercept)
    values = np.column_stack([fit.intercept, fit.coef])[:, skip:]
    if fit.factorization is None or len(fit.factorization.dependent) * rows.n_columns > 25_000_000:
        return [Estimates.untestable(v, fit.null_sample[None, skip:], df) for v in values]
    shape = geometry(fit.factorization)
    kind = errors.sandwich.kind
    deviations = np.sqrt(variances(fit.rss, df if kind else 0)).tolist()
    classical = [Estimates(v, *shape, s, df) for v, s in zip(values, deviations, strict=True)]
    if kind in (None, "classical") or df <= 0 or not len(shape.kept):
        return classical
    path = dense_path(fit.coef, fit.intercept)

    def scores(piece: Rows, k: int) -> Scores:
        fitted = piece.predictions(models_at(path, np.array([k])))
        residuals = piece.y.reshape(len(piece), -1)[:, [k]] - fitted
        if errors.counts is None:
            return Scores.of(residuals, np.ones(len(piece)), piece.weights, errors.repeats)
        counts = errors.counts[piece.index]
        information = piece.weights / counts
        return Scores.of(residuals * information[:, None], information, counts, True)

    return [
        with_sandwich(
            each, rows, [shape.loading], shape.loading, partial(scores, k=k), errors.sandwich
        )
        for k, each in enumerate(classical)
    ]
