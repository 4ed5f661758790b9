"""The covariance of a logistic fit, and the account of its separation."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from leastwise.core.errors import listing
from leastwise.core.path import dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Vector
from leastwise.inference.estimates import Estimates, geometry
from leastwise.inference.sandwich import Scores, robust_cov_sqrt, without_nested
from leastwise.solvers.factorization import invert_upper
from leastwise.solvers.logistic.fit import LogisticFit
from leastwise.solvers.loss import RowLoss


def log_odds_estimates(fit: LogisticFit) -> Estimates:
    """Give the parameters class by class, with the inverse information as their covariance."""
    (_, kept, skip, nulls), m = geometry(fit.factorization), len(fit.coef)
    width = skip + fit.factorization.n_columns
    inverse = invert_upper(fit.maximum.upper)
    places = (kept[:, None] + width * np.arange(m)).ravel()
    loading = np.zeros((m * width, len(inverse)))
    by_column = inverse.reshape(len(kept), m * len(inverse)) / np.sqrt(
        fit.factorization.total_weight
    )
    loading[places] = (fit.to_original[1 - skip :, 1 - skip :] @ by_column).reshape(inverse.shape)
    values = np.column_stack([fit.intercept, fit.coef])[:, 1 - skip :].ravel()
    return Estimates(
        values, loading, places, skip * m, np.kron(np.eye(m), nulls).astype(np.float64), 1.0, np.inf
    )


def robust_log_odds(
    estimates: Estimates, fit: LogisticFit, rows: DataSource, cov_type: str
) -> Estimates:
    models = dense_path(fit.coef, fit.intercept)

    def scores(piece: Rows) -> Scores:
        probabilities = softmax(np.pad(piece.predictions(models), ((0, 0), (1, 0))), axis=1)
        residuals = (piece.y[:, None] == np.arange(probabilities.shape[1])) - probabilities
        return Scores(residuals[:, 1:], piece.weights, probabilities[:, 0] * probabilities[:, 1])

    loadings = np.split(estimates.loading, len(models))
    cov_sqrt, n_clusters = robust_cov_sqrt(rows, loadings, scores, cov_type, rows.total_weight)
    found = replace(estimates, cov_sqrt=cov_sqrt)
    return without_nested(found, rows, geometry(fit.factorization).loading) if n_clusters else found


def explain_separation(fit: LogisticFit, columns: list[str], classes: list[str]) -> str:
    """Name a column that separates a class alone, or else the columns that do so together."""
    separation, factorization = fit.maximum.separation, fit.factorization
    assert separation is not None
    kind = "Complete" if separation.complete else "Quasi-complete"
    sizes = (
        np.abs(fit.to_original[1:] @ separation.direction).max(axis=1)
        * factorization.scale[factorization.kept]
    )
    order = np.argsort(-sizes, kind="stable")
    involved = factorization.kept[order[sizes[order] > 1e-3 * sizes.max()]]
    if fit.working_set is factorization.kept and isinstance(fit.likelihood, RowLoss):
        for j in involved[:100]:
            values = fit.likelihood.matrix.take(np.array([j]))[0]
            stats = fit.likelihood.stats
            if found := _rule(values, fit.likelihood.y, stats.mean[j], stats.scale[j], classes):
                return f"{kind} separation: column {columns[j]!r} alone {found}."
    return (
        f"{kind} separation: a combination of {listing(columns[j] for j in involved)} predicts "
        f"{separation.share:.0%} of the rows perfectly."
    )


def _rule(values: Vector, y: Vector, mean: float, scale: float, classes: list[str]) -> str | None:
    """Say which class the rows past some value of a standard column all have, or never have."""
    for has in (True, False):
        for sign, side in ((1, "above"), (-1, "below")):
            for k, name in enumerate(classes):
                past, others = sign * values[(y == k) == has], sign * values[(y == k) != has]
                if past.min() >= others.max() and past.max() > others.max():
                    edge = mean + scale * sign * others.max()
                    where = f"row where it is {side} {edge * (abs(edge) > 1e-12 * scale) + 0.0:.6g}"
                    if has:
                        return f"sets class {name!r} apart: every {where} has that class"
                    return f"rules out class {name!r}: no {where} has that class"
    return None
