"""Score tests that each term's coefficients stay the same, over time or from cut to cut."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.terms import Terms
from leastwise.core.types import Matrix, Vector
from leastwise.inference.estimates import test_result
from leastwise.solvers.graded_likelihood import GradedLikelihood
from leastwise.solvers.likelihood.fit import LikelihoodFit
from leastwise.solvers.partial_likelihood import PartialLikelihood

WHOLE = "(all terms)"


def proportional_hazards(fit: LikelihoodFit, terms: Terms) -> pd.DataFrame:
    """Let the coefficients drift with the share that has had its event (Grambsch and Therneau)."""
    loss = cast(PartialLikelihood, fit.likelihood)
    at = fit.working_set, fit.maximum.theta
    clock = _share_gone(loss.sets)
    mixed, last = loss.variances(*at, fit.working_set, np.array([clock, clock**2]))
    upper = fit.maximum.upper[1:, 1:]
    gradient = loss.gradient_in_time(*at, clock)
    return _by_term(fit, terms, gradient, last, mixed, upper.T @ upper)


def _share_gone(sets: RiskSets) -> Vector:
    """Give 1 less the Kaplan-Meier curve of all strata together, just before each slot."""
    follow_up = sets.follow_up
    counts = sets.weights if sets.repeats else np.ones(len(follow_up))
    times, surviving = replace(follow_up, weights=counts).kaplan_meier()
    return np.asarray(1 - np.append(1.0, surviving)[times.searchsorted(sets.times)])


def proportional_odds(fit: LikelihoodFit, terms: Terms) -> pd.DataFrame:
    """Let each cut after the first add slopes of its own."""
    loss = cast(GradedLikelihood, fit.likelihood)
    k, p = loss.n_intercepts, len(fit.working_set)
    gradient, information = loss.with_free_slopes(fit.working_set, fit.maximum.theta)
    intercept, slopes = np.split(np.eye(1 + p), [1], axis=1)
    fitted = np.hstack([np.kron(np.eye(k), intercept), np.tile(slopes, (k, 1))])
    added = np.flatnonzero(np.arange(len(gradient)) % (1 + p))[p:]
    blocks = information[np.ix_(added, added)], fitted.T @ information[:, added]
    return _by_term(fit, terms, gradient[added], *blocks, fitted.T @ information @ fitted)


def _by_term(
    fit: LikelihoodFit, terms: Terms, gradient: Vector, added: Matrix, mixed: Matrix, fitted: Matrix
) -> pd.DataFrame:
    """Take the information of the added parameters, of both kinds, and of the fitted ones."""
    left = added - mixed.T @ np.linalg.solve(fitted, mixed)
    k = fit.likelihood.n_intercepts
    directions = np.linalg.inv(fit.to_original[k:, k:])
    directions /= np.linalg.norm(directions, axis=0)
    owners = terms.owners[fit.factorization.kept]
    found = []
    for chosen in (*(owners == t for t in range(len(terms))), owners >= 0):
        along = block_diag(
            *[np.linalg.qr(directions[:, chosen])[0]] * (len(gradient) // len(owners))
        )
        values, vectors = np.linalg.eigh(along.T @ left @ along)
        kept = values > 1e-10 * added.diagonal().max()
        square = np.sum((gradient @ along @ vectors[:, kept]) ** 2 / values[kept])
        square = square * fit.factorization.total_weight if kept.any() else np.nan
        found.append(test_result(square, int(kept.sum()), np.inf))
    return pd.DataFrame(found).assign(term=[*terms.names, WHOLE])
