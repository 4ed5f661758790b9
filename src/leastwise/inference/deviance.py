"""The sums that describe a generalised linear fit, and the check of its assumed variance."""

from typing import Any, NamedTuple

import numpy as np

from leastwise.core.errors import warn
from leastwise.core.families import GeneralizedFamily
from leastwise.core.families.generalized import is_whole
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.threads import parallel_map, spans
from leastwise.core.types import Vector
from leastwise.solvers.likelihood.fit import LikelihoodFit
from leastwise.solvers.loss import RowLoss

_BLOCK_ROWS = 30_000  # whose temporary arrays stay in the cache
_MATTERS = 1.2  # times the assumed variance: errors are then a tenth too small
_SURE = 3.1  # the normal quantile of a chance of 0.001


class Totals(NamedTuple):
    deviance: float
    pearson: float
    likelihood: float
    excess: float
    """The score for extra variance, of which `excess_variance` is the variance."""
    excess_variance: float
    units: float
    """The observations in that test. Whole weights on whole targets count repeats there."""
    fractions: float
    """It is positive if some target is not a whole number of events."""
    null_deviance: float


def _sums(family: GeneralizedFamily, y: Vector, weights: Vector, scores: Vector) -> Vector:
    """Give all the totals but the last."""
    whole = is_whole(y)

    def of_rows(y: Vector, weights: Vector, scores: Vector) -> list[Any]:
        squares = family.pearson(y, scores) ** 2
        counts, precisions = (weights, 1.0) if whole else (np.ones(len(y)), weights)
        sizes = precisions * family.variance(family.inverse_link(scores))
        return [
            weights @ family.deviance(y, scores[:, None])[:, 0], weights @ squares,
            family.likelihood_sum(y, scores, weights),
            counts @ (sizes * (precisions * squares - 1)), counts @ (sizes * (2 * sizes + 1)),
            counts.sum(), not (whole or is_whole(weights * y, 0.005 * weights)),
        ]  # fmt: skip

    blocks = spans(len(y), -(-len(y) // _BLOCK_ROWS))
    return np.asarray(
        np.sum(parallel_map(lambda at: of_rows(y[at], weights[at], scores[at]), blocks), axis=0)
    )


def totals_of(fit: LikelihoodFit, family: GeneralizedFamily) -> Totals:
    """Add them up in one pass."""
    working_set, theta = fit.working_set, fit.maximum.theta

    def of_batch(loss: RowLoss) -> Vector:
        scores = loss.scores(working_set, theta[None])[0]
        null = loss.evaluate(working_set[:0], loss.null[None, None]).losses[0] * loss.unit
        return np.append(_sums(family, loss.y, loss.batch.weights, scores), null)

    totals = Totals(*fit.likelihood.over_batches(of_batch).tolist())
    return totals._replace(null_deviance=2 * fit.factorization.total_weight * totals.null_deviance)


def totals_at(rows: Rows, family: GeneralizedFamily, scores: Vector) -> Totals:
    """Give those of rows in memory, whose scores are known."""
    y, weights = rows.y, rows.weights
    null = family.null_intercepts(MemorySource(rows))[0] + rows.offset
    null_deviance = weights @ family.deviance(y, null[:, None])[:, 0]
    return Totals(*np.append(_sums(family, y, weights, scores), null_deviance).tolist())


def overdispersion(family: GeneralizedFamily, totals: Totals, rank: int) -> float | None:
    """Give the data's variance over the one that the family fixes, if it is surely larger."""
    if not family.fixes_variance:
        return None
    ratio = totals.pearson / max(totals.units - rank, 1)
    sure = ratio > _MATTERS and totals.excess > _SURE * np.sqrt(totals.excess_variance)
    return ratio if sure else None


def notice_variance(
    family: GeneralizedFamily, totals: Totals, ratio: float | None, is_absorbed: bool = False
) -> str | None:
    """Warn if classical errors rest on a variance that the data does not have. Give the words.

    `ratio` is the result of `overdispersion`.
    """
    if not family.fixes_variance:
        return None
    binomial = family.has_trials
    robust = option("cov_type", "HC3")
    others = f"{option('family', 'quasi-poisson')} or {option('family', 'negative-binomial')}"
    if is_absorbed:
        robust = option("cov_type", "HC1")
        others = f"{option('family', 'quasi-poisson')}, {robust} or clusters"
    message = None
    if ratio is not None:
        message = (
            f"The target is overdispersed: it varies {ratio:,.3g} times as much as the "
            f"{family.name} family assumes, so the standard errors are too small, by a factor of "
            f"about {np.sqrt(ratio):,.2g}. Use {robust if binomial else others}."
        )
    elif totals.fractions and binomial:
        message = (
            "The proportions times their weights are not whole numbers of successes, so the "
            "standard errors do not hold. Give the trials as the weights or, if there were no "
            f"trials, use {robust}."
        )
    elif totals.fractions:
        message = (
            "The target is not a whole number of events, so Poisson's standard errors depend on "
            f"its units. Use {option('family', 'quasi-poisson')}, or model the counts with an "
            "offset."
        )
    if message is not None:
        warn(message)
    return message
