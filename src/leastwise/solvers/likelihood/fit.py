"""Maximum likelihood on any design: find the independent columns, then maximise."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from leastwise.core.families import Family, Graded
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.factorization import MAX_INFLATION, Factorization, Location, factorize
from leastwise.solvers.least_squares import shortest
from leastwise.solvers.likelihood.newton import Maximum, cholesky, maximise, maximise_firth
from leastwise.solvers.loss import Loss
from leastwise.solvers.losses import make_loss


@dataclass(frozen=True)
class LikelihoodFit:
    """A row of `coef` for each score. `maximum.upper` factorises the expected information."""

    coef: Matrix
    intercept: Vector
    maximum: Maximum
    factorization: Factorization
    likelihood: Loss
    working_set: Indices
    to_original: Matrix
    """It takes a column of `maximum.theta` to the intercepts and the kept columns' coefficients."""
    diverging: Matrix | None
    """Where only some rows are separated, the directions (columns) along which the likelihood rises
    for ever, in the coordinates that `maximum.upper` makes uncorrelated.
    """


def maximum_likelihood(
    rows: DataSource,
    family: Family,
    fit_intercept: bool,
    max_iter: int,
    standardize: bool,
    firth: bool = False,
    start: Matrix | None = None,
) -> LikelihoodFit:
    factorization = factorize(rows, fit_intercept)
    whiten = None
    working_set = factorization.kept
    basis = np.eye(len(factorization.kept))
    centre = factorization.mean[working_set]
    if np.sum(factorization.inverse**2) > MAX_INFLATION:  # a Hessian would lose the columns' digits
        whiten = partial(_whitened, factorization.location, factorization.whitening)
        working_set, basis = np.arange(len(working_set)), factorization.whitening[working_set]
    likelihood = make_loss(rows, family, fit_intercept, whiten=whiten)
    k = likelihood.n_intercepts
    if firth:
        maximum = maximise_firth(likelihood.rows(), working_set, max_iter, rows.total_weight)
    else:
        R = None if whiten or isinstance(family, Graded) else factorization.R
        exact = family.is_canonical and family.has_intercept and not rows.has_offset
        maximum = maximise(likelihood, working_set, start, max_iter, R, exact)
    diverging = None
    skip = family.n_scores * (not fit_intercept)
    if not family.is_canonical:
        information = likelihood.information(working_set, maximum.theta)
        maximum = replace(maximum, upper=cholesky(information[skip:, skip:]))
    if maximum.separation is not None and not maximum.separation.complete:
        root = np.eye(len(working_set)) if whiten else factorization.inverse
        maximum, diverging = _in_the_limit(likelihood, working_set, maximum, root)
    unit = likelihood.unit
    maximum = replace(
        maximum, loss=maximum.loss * unit, gap=maximum.gap * unit, upper=maximum.upper * unit**0.5
    )
    to_original = np.eye(k + len(working_set))
    to_original[k:, k:] = basis * likelihood.stats.inverse_scale()[working_set]
    to_original[:k, k:] = -centre @ to_original[k:, k:]
    parameters = to_original @ maximum.theta
    basic = np.zeros((family.n_scores, factorization.n_columns))
    basic[:, factorization.kept] = parameters[k:].T
    coef = shortest(factorization, basic, standardize)
    intercept = parameters[:k].ravel() + (basic - coef) @ factorization.mean
    return LikelihoodFit(
        coef, intercept, maximum, factorization, likelihood, working_set, to_original, diverging
    )


def _in_the_limit(
    likelihood: Loss, working_set: Indices, maximum: Maximum, inverse: Matrix
) -> tuple[Maximum, Matrix | None]:
    """Take the information where the separated rows have no weight, and find where it has none.

    `inverse` makes the columns orthonormal, so that correlated ones do not pass for separated.
    """
    assert maximum.separation is not None
    m = likelihood.n_scores
    skip = m * (not likelihood.fit_intercept)
    steps = 8 if likelihood.family.is_canonical else 16
    far = maximum.theta + steps * maximum.separation.direction
    upper = cholesky(likelihood.information(working_set, far)[skip:, skip:])
    whitening = block_diag(np.eye(likelihood.n_intercepts), inverse)
    U, d, _ = np.linalg.svd(upper @ np.kron(whitening, np.eye(m))[skip:, skip:])
    flat = d**2 < 1e-9
    return (replace(maximum, upper=upper), U[:, flat]) if flat.any() else (maximum, None)


def _whitened(location: Location, whitening: Matrix, rows: Rows) -> Rows:
    X = np.concatenate(rows.map_blocks(lambda X, _: location.multiply(X, whitening)))
    return rows.with_design(X)
