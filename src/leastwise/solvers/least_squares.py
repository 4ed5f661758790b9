"""Least squares: the solution of least length, as exact as float64 allows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import linalg

from leastwise.core.path import dense_path
from leastwise.core.source import DataSource
from leastwise.core.types import EPSILON, Indices, Matrix, Vector
from leastwise.solvers.factorization import Factorization, factorize
from leastwise.solvers.refinement import exact_gradient
from leastwise.solvers.spectrum import RowSpectrum, row_spectrum

_CHEAP_ENTRIES = 1_000_000  # up to here a pass in extended precision costs next to nothing
_MAX_LOSS = 1e4  # beyond that, it is made if rounding errors would grow by more than this


@dataclass(frozen=True)
class LeastSquares:
    """A row of `coef`, and an entry of the vectors, for each target. `rank` omits the intercept."""

    coef: Matrix
    intercept: Vector
    target_mean: Vector
    rss: Vector
    total_squares: Vector
    rank: int
    factorization: Factorization | None
    """None where there are more columns than rows and no coefficient can be tested."""
    null_sample: Vector
    """A random intercept and coefficients that fit 0 to every row. Unless the coefficients are
    identified, they give almost surely another value to any row that the data does not determine.
    """

    @property
    def unidentified(self) -> Indices:
        """The columns that take part in some linear dependence."""
        if self.factorization is None:
            return np.arange(self.coef.shape[1])
        return self.factorization.unidentified


def least_squares(rows: DataSource, fit_intercept: bool, standardize: bool = False) -> LeastSquares:
    """Minimise RSS and, among the minimisers, |coef|₂, in standard units if `standardize`."""
    if rows.is_wide:
        ones = np.ones(rows.n_columns)
        spectra = [
            row_spectrum(single, fit_intercept, standardize, ones) for single in rows.targets()
        ]
        if all(spectra):
            return _from_spectra(rows, [spectrum for spectrum in spectra if spectrum])
    factorization = factorize(rows, fit_intercept)
    basic = factorization.projected.T @ factorization.whitening.T
    intercept = factorization.target_mean - basic @ factorization.mean
    rss = factorization.total_weight * factorization.unexplained
    total = (
        factorization.total_weight * factorization.location.scale[factorization.n_columns :] ** 2
    )
    cheap = rows.in_memory and len(rows) * rows.n_columns <= _CHEAP_ENTRIES
    inflation = np.sum(factorization.inverse**2, axis=1).max(initial=1.0)
    for k in range(len(total) * rows.rereadable):
        if total[k] > 0 and (cheap or inflation > _MAX_LOSS or total[k] > _MAX_LOSS * rss[k]):
            intercept[k], rss[k] = _refine(rows, k, factorization, basic[k], intercept[k])
    coef = shortest(factorization, basic, standardize)
    intercept += (basic - coef) @ factorization.mean
    null = np.zeros(rows.n_columns)
    if len(factorization.dependent):
        null[factorization.dependent] = _random_coefficients(
            factorization.scale[factorization.dependent]
        )
        null[factorization.kept] = -factorization.original_mix @ null[factorization.dependent]
    return LeastSquares(
        coef,
        intercept,
        factorization.target_mean,
        rss,
        total,
        len(factorization.kept),
        factorization,
        np.append(-null @ factorization.mean, null),
    )


def _random_coefficients(scale: Vector) -> Vector:
    return np.random.default_rng(0).normal(size=len(scale)) / np.where(scale > 0, scale, 1.0)


def _from_spectra(rows: DataSource, spectra: list[RowSpectrum]) -> LeastSquares:
    mean = spectra[0].mean
    null = _random_coefficients(spectra[0].scale)
    null -= spectra[0].shortest_fit(
        rows.batch.predictions(dense_path(null[None], -null[None] @ mean))[:, 0]
    )
    fits = [spectrum.path(np.zeros(1)) for spectrum in spectra]
    return LeastSquares(
        np.array([fit.coef(0) for fit in fits]),
        np.array([fit.intercept(0) for fit in fits]),
        np.array([spectrum.target_mean for spectrum in spectra]),
        np.array([spectrum.total_weight * spectrum.unexplained for spectrum in spectra]),
        np.array([each.total_weight * (each.unexplained + each.q @ each.q) for each in spectra]),
        len(spectra[0].d),
        None,
        np.append(-null @ mean, null),
    )


def _refine(
    rows: DataSource, target: int, factorization: Factorization, coef: Vector, intercept: float
) -> tuple[float, float]:
    """Correct `coef` in place by Newton steps on an exact gradient. Give the intercept and RSS."""
    whitening = factorization.whitening
    weight = factorization.total_weight
    contraction = 100 * EPSILON * np.sum(factorization.inverse**2) + 1e-6
    for _ in range(12):
        sums = rows.map_reduce(
            partial(
                exact_gradient,
                target=target,
                coef=coef,
                intercept=intercept,
                mean=factorization.mean,
            )
        )
        gradient = sums[:-2]
        total = sums[-2]
        rss = sums[-1]
        shift = total / weight * factorization.fit_intercept
        whitened = (gradient / weight - shift * factorization.location.low[: len(coef)]) @ whitening
        step = whitening @ whitened
        coef += step
        intercept += shift - step @ factorization.mean
        rss -= weight * (shift**2 + whitened @ whitened)
        if (min(contraction, 0.5) * np.abs(step) <= EPSILON * np.abs(coef)).all():
            break
    return intercept, max(rss, 0.0)


def shortest(factorization: Factorization, basic: Matrix, standardize: bool) -> Matrix:
    """Turn solutions (rows) that leave out the dependent columns into those of least length."""
    involved = np.flatnonzero(factorization.mix.any(axis=1))
    if len(involved) == 0:
        return basic
    columns = np.concatenate([factorization.kept[involved], factorization.dependent])
    mix = factorization.mix if standardize else factorization.original_mix
    units = np.where(standardize & (factorization.scale > 0), factorization.scale, 1.0)
    constraints = np.vstack([np.eye(len(involved)), mix[involved].T])
    order = np.argsort(-np.abs(constraints).max(axis=1))  # large rows first keeps QR accurate
    Q, R, pivots = linalg.qr(constraints[order], mode="economic", pivoting=True)
    coef = basic.copy()
    solved = factorization.kept[involved[pivots]]
    weights = linalg.solve_triangular(R, (basic * units)[:, solved].T, trans="T")
    coef[:, columns[order]] = (Q @ weights).T / units[columns[order]]
    return coef
