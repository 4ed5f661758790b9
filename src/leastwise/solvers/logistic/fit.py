"""Unpenalised logistic regression on any design: find the independent columns, then maximise."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.factor import MAX_INFLATION, Factor, factorize
from leastwise.solvers.least_squares import shortest
from leastwise.solvers.logistic.likelihood import Likelihood
from leastwise.solvers.logistic.newton import Maximum, maximise, maximise_firth
from leastwise.solvers.logistic.passing import likelihood


@dataclass(frozen=True)
class LogisticFit:
    """A row of `coef` for each class but the first, which is the reference."""

    coef: Matrix
    intercept: Vector
    maximum: Maximum
    factor: Factor
    source: Likelihood
    members: Indices
    to_original: Matrix
    """It takes a column of `maximum.theta` to the intercept and the kept columns' coefficients."""


def fit_logistic(
    rows: Rows, n_classes: int, centred: bool, firth: bool, max_iter: int, standardize: bool
) -> LogisticFit:
    factor = factorize(rows, centred)
    members, basis = factor.kept, np.eye(len(factor.kept))
    centre = factor.mean[members]
    if np.sum(factor.inverse**2) > MAX_INFLATION and rows.in_memory:  # a Hessian would lose them
        whitening = factor.whitening
        whitened = np.concatenate(
            rows.map_blocks(lambda X, _: factor.location.multiply(X, whitening))
        )
        rows = Rows(whitened, rows.y, rows.weights)
        members, basis = np.arange(len(members)), whitening[members]
    source = likelihood(rows, n_classes, centred, anchored=True)
    maximum = (
        maximise_firth(source, members, max_iter)
        if firth
        else maximise(source, members, None, max_iter, factor.R if members is factor.kept else None)
    )
    to_original = np.eye(1 + len(members))
    to_original[1:, 1:] = basis * source.standard.inverse_scale()[members]
    to_original[0, 1:] = -centre @ to_original[1:, 1:]
    parameters = to_original @ maximum.theta
    basic = np.zeros((n_classes - 1, factor.n_columns))
    basic[:, factor.kept] = parameters[1:].T
    coef = shortest(factor, basic, standardize)
    intercept = parameters[0] + (basic - coef) @ factor.mean
    return LogisticFit(coef, intercept, maximum, factor, source, members, to_original)
