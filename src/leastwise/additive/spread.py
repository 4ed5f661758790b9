"""Noise that grows or shrinks with the prediction, by more than the family says."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.additive.fitting import Fit
from leastwise.additive.passes import Chunk, Point, cross_products
from leastwise.core.types import Matrix, Vector

_RATES = np.linspace(-1.5, 1.5, 25)  # of the variance's logarithm, by the standardised score
_FURTHEST = 3.0  # standard deviations of the score, past which the noise is taken to be level
_CLEAR = 4.0  # the fall in deviance that shows a rate not to be 0


class _Tilted(Point):
    """Its curvatures are times exp(rate * standardised score)."""

    def __init__(self, fit: Fit, deviation: float, rate: float = 0.0) -> None:
        super().__init__(fit.layout, fit.family, fit.coef)
        self._centre = fit.coef[0, fit.layout.intercept]
        self._deviation = deviation
        self._rate = rate

    def standardised(self, chunk: Chunk) -> Vector:
        scores = (self.scores(chunk)[0] - chunk.offset - self._centre) / self._deviation
        return np.asarray(np.clip(scores, -_FURTHEST, _FURTHEST))

    def curvatures(self, chunk: Chunk, score: int) -> Vector:
        tilt = np.exp(self._rate * self.standardised(chunk))
        return np.asarray(super().curvatures(chunk, score) * tilt)


def gradient_covariance(fit: Fit, deviation: float) -> Matrix | None:
    """Give the core's, if it clearly differs from the Hessian. The scores have `deviation`."""
    if fit.family_sets_variance or fit.equations[0].level_variances or not deviation > 0:
        return None
    sums = fit.passes.total(partial(_sums, _Tilted(fit, deviation), fit.settings.are_repeats))
    deviances = fit.settings.n * np.log(sums[1:] + 1e-300) + _RATES * sums[0]
    if deviances[len(_RATES) // 2] - deviances.min() < _CLEAR:
        return None
    tilted = _Tilted(fit, deviation, _RATES[deviances.argmin()])
    products: Matrix = fit.passes.total(partial(cross_products, tilted, 0)).core
    one = fit.layout.intercept
    return np.asarray(products * fit.products[0].core[one, one] / products[one, one])


def _sums(point: _Tilted, are_repeats: bool, chunks: Sequence[Chunk]) -> Vector:
    """Give the sum of the standardised scores, and Pearson's statistic under each rate."""
    sums = np.zeros(1 + len(_RATES))
    for chunk in chunks:
        _, (gradients,), (curvatures,) = point.derivatives(chunk)
        scores = point.standardised(chunk)
        sums[0] += scores @ chunk.weights if are_repeats else scores.sum()
        sums[1:] += np.exp(-_RATES[:, None] * scores) @ (gradients**2 / curvatures)
    return sums
