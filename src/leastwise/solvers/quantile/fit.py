"""Portnoy and Koenker's preprocessing: only the rows near a first guess are solved for.

The rest are merged into one row above the fit and one below. The dual of that small problem is
feasible for the whole, so the gap over all the rows proves the answer. Beyond the band of near
rows, the memory is a few numbers a row.
"""

from typing import NamedTuple

import numpy as np

from leastwise.core.families.check_loss import check_losses
from leastwise.core.limits import check_memory
from leastwise.core.source import DataSource
from leastwise.core.types import EPSILON, Indices, Mask, Matrix, Vector
from leastwise.solvers.factorization import factorize
from leastwise.solvers.least_squares import shortest
from leastwise.solvers.quantile.interior_point import (
    Solution,
    duality_gap,
    minimise,
    typical_size,
)

_ROUGH = 1e-3  # the tolerance of a first guess
_PROVED = 1e-9  # of a typical residual


class QuantileFit(NamedTuple):
    coordinates: Vector
    """The coefficients of the constant, if there is one, and of the whitened columns."""
    residuals: Vector
    signs: Vector
    loss: float
    gap: float
    n_iter: int
    converged: bool


class QuantileSolver:
    """It fits any quantile of some rows. Their columns are whitened only as they are read."""

    def __init__(self, source: DataSource, fit_intercept: bool, max_iter: int) -> None:
        self.factorization = factorize(source, fit_intercept)
        self._rows = rows = source.batch
        self._skip, self._max_iter = int(fit_intercept), max_iter
        self._whitening = self.factorization.whitening
        self.rank = self._skip + self._whitening.shape[1]
        self._y, self._weights = rows.y - rows.offset, rows.weights / rows.weights.mean()
        self.rounding = 64 * EPSILON * self.rank**0.5 * typical_size(self._y)
        """That of a residual."""
        self._lengths: Vector | None = None

    def fit(self, quantile: float, near: tuple[float, QuantileFit] | None = None) -> QuantileFit:
        """`near` is another quantile with its fit, which is the first guess if it is close."""
        n = len(self._y)
        size = int(max(0.7 * (self.rank * n) ** (2 / 3) / max(self.rank, 1) ** (1 / 6), 1000))
        guess, residuals, n_iter = np.zeros(self.rank), self._y, 0
        if near is not None and abs(near[0] - quantile) < 0.05:
            guess, residuals = near[1].coordinates, near[1].residuals
            size = size // 2
        elif 3 * size < n:
            guess, _, n_iter = self._of_sample(quantile, size)
            residuals = self.residuals(guess)
        guess, residuals = self._centred(guess, residuals, quantile)
        is_near = self._nearest(residuals, size)
        while True:
            found = self._in_band(guess, residuals, np.flatnonzero(is_near), quantile)
            n_iter += found.n_iter
            is_wrong = ~is_near & ((found.residuals < 0) != (residuals < 0))
            if found.converged or is_near.all():
                return found._replace(n_iter=n_iter)
            if 0 < is_wrong.sum() < size / 10:
                guess, residuals = found.coordinates, found.residuals
                is_near |= is_wrong
            else:
                size *= 2
                is_near |= self._nearest(residuals, size)

    def _centred(self, guess: Vector, residuals: Vector, quantile: float) -> tuple[Vector, Vector]:
        if not self._skip:
            return guess, residuals
        weights = None if self._rows.all_weights is None else self._weights
        shift = np.quantile(residuals, quantile, weights=weights, method="inverted_cdf")
        return guess + shift * np.eye(1, self.rank)[0], residuals - shift

    def _row_lengths(self) -> Vector:
        """Give the length of each whitened row, with which the error of its fitted value grows."""
        if self._lengths is None:
            centred = self.factorization.location.multiply
            blocks = self._rows.map_blocks(
                lambda X, _: np.einsum("ij,ij->i", Z := centred(X, self._whitening), Z)
            )
            self._lengths = np.sqrt(np.concatenate(blocks) + self._skip) + EPSILON
        return self._lengths

    def _nearest(self, residuals: Vector, size: int) -> Mask:
        if 3 * size >= len(residuals):
            return np.ones(len(residuals), np.bool_)
        distances = np.abs(residuals) / self._row_lengths()
        return np.asarray(distances <= np.partition(distances, size)[size])

    def _of_sample(self, quantile: float, size: int) -> Solution:
        """Fit a sample that favours rows of high leverage, so that it misses no rare level."""
        shares = self._weights * (self._row_lengths() ** 2 + self.rank)
        chances = np.minimum(size * shares / shares.sum(), 1.0)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        guess, y = self._centred(np.zeros(self.rank), self._y, quantile)
        weights = (self._weights / chances)[drawn]
        found = minimise(self._whitened(drawn), y[drawn], weights, quantile, self._max_iter, _ROUGH)
        return found._replace(coef=guess + found.coef)

    def _whitened(self, places: Indices, spare: int = 0) -> Matrix:
        """Give some rows, and room for more."""
        check_memory(len(places) * self.rank, "Quantile regression", "Use fewer columns.")
        Z = np.ones((len(places) + spare, self.rank))
        centred = self.factorization.location.multiply

        def fill(X: Matrix, at: slice) -> None:
            Z[: len(places)][at, self._skip :] = centred(X, self._whitening)

        self._rows.subset(self._rows.index[places]).map_blocks(fill)
        return Z

    def _in_band(
        self, guess: Vector, residuals: Vector, band: Indices, quantile: float
    ) -> QuantileFit:
        sides = np.array([residuals >= 0, residuals < 0]) * self._weights
        sides[:, band] = 0.0
        sides = sides[sides.any(axis=1)]
        totals = sides.sum(axis=1)
        Z = self._whitened(band, len(sides))
        Z[len(band) :] = self._sums(sides) / totals[:, None]
        y = np.append(residuals[band], sides @ residuals / totals)
        weights = np.append(self._weights[band], totals)
        step, reduced, n_iter = minimise(Z, y, weights, quantile, self._max_iter)
        signs = reduced[len(band) :] @ (sides > 0)
        signs[band] = reduced[: len(band)]
        residuals = self.residuals(guess + step)
        gap = duality_gap(residuals, signs, self._weights, quantile, (weights * reduced) @ Z)
        loss = float(self._weights @ check_losses(residuals, quantile)) / len(residuals)
        is_proved = gap <= _PROVED * typical_size(residuals) + self.rounding
        return QuantileFit(guess + step, residuals, signs, loss, gap, n_iter, is_proved)

    def _sums(self, weights: Matrix) -> Matrix:
        """Sum the whitened rows under each row of some weights."""
        if not len(weights):
            return np.empty((0, self.rank))
        location = self.factorization.location
        p = self._rows.n_columns
        if self._rows.is_sparse:
            sums = weights @ self._rows.matrix() - np.outer(weights.sum(axis=1), location.mean[:p])
        else:
            blocks = self._rows.map_blocks(lambda X, at: weights[:, at] @ (X - location.mean[:p]))
            sums = np.sum(blocks, axis=0)
        sums -= np.outer(weights.sum(axis=1), location.low[:p])
        return np.column_stack([*[weights.sum(axis=1)] * self._skip, sums @ self._whitening])

    def residuals(self, coordinates: Vector) -> Vector:
        slopes = self._whitening @ coordinates[self._skip :]
        centred = self.factorization.location.multiply
        scores = np.concatenate(self._rows.map_blocks(lambda X, _: centred(X, slopes)))
        return np.asarray(self._y - coordinates[: self._skip].sum() - scores)

    def in_original_units(self, fit: QuantileFit, standardize: bool) -> tuple[Vector, float]:
        """Give the coefficients and the intercept. Of equal fits, it is the shortest."""
        basic = self._whitening @ fit.coordinates[self._skip :]
        basic[np.abs(basic) * self.factorization.scale < self.rounding / 16] = 0.0
        coef = shortest(self.factorization, basic[None], standardize)[0]
        return coef, float(fit.coordinates[: self._skip].sum() - coef @ self.factorization.mean)
