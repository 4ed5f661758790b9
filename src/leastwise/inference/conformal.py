"""Prediction intervals from held-out residuals.

A `Spread` says how the residuals' centre and size follow the prediction and the weight. Each
residual is measured in those units, and a quantile of the results scales the interval, as in
split conformal prediction.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import ndtr, ndtri, stdtrit

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Array, Indices, Matrix, Vector

_LEVELS = np.union1d(np.arange(1, 100) / 100, [0.975, 0.995, 0.999])
_N_KNOTS = 13
_SIZE_PRIOR = np.array([np.inf, 0.4, 0.12, 0.04])  # deviations of the log size's coefficients
_SURE = (
    4.0  # the squared z at which a drift of the centre, or a power of the weight, begins to count
)
_ENOUGH_ROWS = 20_000  # to fit the few numbers of a spread. Every row then sets its quantiles
_SKEW_ROWS = 300  # with so many, half of the skew that is seen is believed


@dataclass(frozen=True)
class Spread:
    """Curves along the prediction, straight between `knots`, in the family's deviations."""

    knots: Vector
    centre: Vector
    below: Vector
    above: Vector
    weight_power: float = 0.0
    """The size is also in proportion to this power of a row's weight."""
    unknown_weight: float = 1.0
    """The weight that gives the right coverage where a row has none."""
    low: float = -np.inf
    high: float = np.inf
    """The least and the greatest that the target can be."""

    @classmethod
    def even(cls) -> "Spread":
        return cls(np.zeros(1), np.zeros(1), np.ones(1), np.ones(1))

    def at(self, means: Array, weights: Vector | None) -> Matrix:
        """Give the centre, and the sizes below and above it, at some predictions."""
        weights = np.full(len(means), np.nan) if weights is None else weights
        factors = np.where(weights > 0, weights, self.unknown_weight) ** self.weight_power
        centre, *sizes = (
            np.interp(means, self.knots, each) for each in (self.centre, self.below, self.above)
        )
        return np.array([centre, *(factors * size for size in sizes)])

    def scores(self, residuals: Vector, means: Vector, weights: Vector | None) -> Vector:
        centre, below, above = self.at(means, weights)
        return np.asarray(np.maximum((centre - residuals) / below, (residuals - centre) / above))


class Calibration(NamedTuple):
    spread: Spread
    quantiles: Matrix


class LaterErrors(NamedTuple):
    """The errors of rows that were predicted from earlier ones, in units of the usual spread."""

    column: str
    last_day: float
    """Of training, counted from 1970."""
    growth: float
    power: float
    quantiles: Matrix

    def factors(self, days_ahead: Vector) -> Vector:
        """Give how the size of an error grows with the days after the last."""
        return np.asarray(np.sqrt(1 + (self.growth * np.fmax(days_ahead, 0.0)) ** self.power))


def _shared(residuals: Vector, groups: Indices | None) -> tuple[float, float]:
    """Give the independent rows that grouped ones are worth, and the df of their variance."""
    n = len(residuals)
    counts = np.ones(n) if groups is None else np.bincount(groups)
    if groups is None or counts.max() < 2 or not 0 < residuals @ residuals < np.inf:
        return n, np.inf
    size = float(counts @ counts / n)
    products = np.sum(np.bincount(groups, residuals) ** 2) / (residuals @ residuals)
    correlation = float(np.clip((products - 1) / (size - 1), 1e-3, 1.0))
    return n / (1 + (size - 1) * correlation), max(n / size - 1, 2.0) / correlation**2


def widened(quantiles: Matrix, df: float) -> Matrix:
    """Allow for a scale that rests on few degrees of freedom, as Student's t does."""
    tails = (1 + quantiles[0]) / 2
    factors = stdtrit(df, tails) / ndtri(tails) if df < np.inf else 1.0
    return np.array([quantiles[0], quantiles[1] * factors])


def calibrate(
    y: Vector, means: Vector, deviations: Vector, weights: Vector, are_counts: bool,
    groups: Indices | None = None,
) -> tuple[Spread, Matrix]:  # fmt: skip
    """Give the spread of held-out residuals, and the quantiles of their scores.

    The residuals of rows in one of some `groups` may be alike.
    """
    residuals, n = (y - means) / deviations, len(y)
    worth, df = _shared(residuals, groups)
    spread = Spread.even()
    if worth >= 20 and np.isfinite(residuals).all() and np.quantile(np.abs(residuals), 0.5) > 0:
        informative = means.std() > 0.15 * (y - means).std()
        some = slice(None) if n <= _ENOUGH_ROWS else means.argsort()[:: 1 + n // _ENOUGH_ROWS]
        sample = residuals[some], means[some], weights[some]
        spread = _fit_spread(*sample, are_counts, informative, worth * len(sample[0]) / n)
    # What was fitted to these same residuals makes their scores a little too small.
    scores = spread.scores(residuals, means, weights) * (1 + 2 / worth * (len(spread.knots) > 1))
    shares = np.ones(n) if spread.weight_power else weights
    quantiles = residual_quantiles(scores, shares, round(weights.sum()) if are_counts else n)
    if spread.weight_power:
        plain = spread.scores(residuals, means, np.ones(n))
        ratio = np.quantile(plain, 0.95) / np.quantile(scores, 0.95)
        spread = replace(spread, unknown_weight=float(ratio ** (1 / spread.weight_power)))
    low, high = _possible_values(y)
    return replace(spread, low=low, high=high), widened(quantiles, df)


def _possible_values(y: Vector) -> tuple[float, float]:
    """A target may have one sign, be a proportion, or pile up at the end of a scale."""
    low, high = float(y.min()), float(y.max())
    piled = [np.sum(y == end) >= max(5, 0.03 * len(y)) for end in (low, high)]
    is_proportion = low >= 0 and 0.5 < high <= 1
    return (
        low if piled[0] else 0.0 if low >= 0 else -np.inf,
        high if piled[1] else 1.0 if is_proportion else 0.0 if high <= 0 else np.inf,
    )


def _fit_spread(
    residuals: Vector, means: Vector, weights: Vector, are_counts: bool, informative: bool,
    n: float,
) -> Spread:  # fmt: skip
    """The rows are worth `n` independent ones."""
    places = np.linspace(-1, 1, _N_KNOTS) * min(float(ndtri(1 - 2 / n)), 3.0)
    knots, first = np.unique(np.quantile(means, ndtr(places)), return_index=True)
    places = np.add.reduceat(places, first) / np.diff([*first, _N_KNOTS]) * informative
    at_knots, at_rows = (
        hermite_e.hermevander(each, 3) for each in (places, np.interp(means, knots, places))
    )
    shares = weights * n / weights.sum() if are_counts else np.full(len(means), n / len(means))
    logs = np.log(weights) * (not are_counts)
    coef, power = _fit_size(np.abs(residuals), at_rows, logs - logs.mean(), shares)
    sizes = np.exp(at_rows @ coef + power * (logs - logs.mean()))
    drift = _fit_drift(residuals / sizes, at_rows, shares)
    centre = np.exp(at_knots @ coef) * (at_knots @ drift) * (not power)
    left = residuals - np.interp(means, knots, centre)
    coef, power = _fit_size(np.abs(left), at_rows, logs - logs.mean(), shares)
    size = np.exp(at_knots @ coef - power * logs.mean())
    scaled = left / (np.interp(means, knots, size) * weights**power)
    down, up = np.quantile(scaled, [0.04, 0.96], weights=shares, method="inverted_cdf")
    skew = float(np.clip((up + down) / ((up - down) or 1.0), -0.8, 0.8)) * n / (n + _SKEW_ROWS)
    if (rise := size[-1] - size[len(size) // 2]) > 0:  # it goes on widening past the last knot
        knots = np.append(knots, knots[-1] + 100 * (knots[-1] - knots[len(size) // 2]))
        centre = np.append(centre, centre[-1])
        size = np.append(size, size[-1] + 100 * rise)
    return Spread(knots, centre, size * (1 - skew), size * (1 + skew), power)


def _fit_size(sizes: Vector, basis: Matrix, logs: Vector, shares: Vector) -> tuple[Vector, float]:
    """Fit the logarithm of the mean size. The power of the weight is 0 unless it is clear."""

    def fit(X: Matrix, prior: Vector) -> tuple[Vector, Matrix]:
        coef = np.zeros(X.shape[1])
        penalty = np.diag(0.6 / prior**2 + 1e-9)
        coef[0] = np.log(shares @ sizes / shares.sum())
        inverse = np.linalg.inv((X.T * shares) @ X + penalty)
        for _ in range(14):  # Fisher scoring for a gamma regression, with wild sizes capped
            ratios = np.minimum(sizes * np.exp(-X @ coef), 8.0)
            coef += inverse @ ((shares * (ratios - 1)) @ X - penalty @ coef) / 2
        return coef, 0.7 * inverse

    if logs.any():
        coef, covariance = fit(np.column_stack([basis, logs]), np.append(_SIZE_PRIOR, 1.0))
        if coef[-1] ** 2 > _SURE * covariance[-1, -1]:
            return coef[:-1], float(coef[-1])
    return fit(basis, _SIZE_PRIOR)[0], 0.0


def _fit_drift(scaled: Vector, basis: Matrix, shares: Vector) -> Vector:
    """Fit how the residuals' centre moves along the prediction, as far as that is clear."""
    inverse = np.linalg.inv((basis.T * shares) @ basis + np.eye(basis.shape[1]))
    coef = inverse @ ((shares * np.clip(scaled, -4, 4)) @ basis)
    squares = coef**2 / (inverse.diagonal() * min(float(scaled.var()), 2.0) + 1e-300)
    return np.asarray(coef * np.maximum(1 - _SURE / (squares + 1e-300), 0.0))


def residual_quantiles(sizes: Vector, weights: Vector, n_rows: int) -> Matrix:
    """Give some levels and, below each, the size that a new residual stays within that often.

    It is the quantile that split conformal prediction takes, and infinite if the rows are too few.
    """
    order = sizes.argsort()
    ranks = weights[order].cumsum() * n_rows / weights.sum()
    at = ranks.searchsorted(_LEVELS * (n_rows + 1) * (1 - 1e-12))
    return np.array([_LEVELS, np.append(sizes[order], np.inf)[at]])


def quantile_at(quantiles: Matrix, level: float) -> float:
    """Give the size at the lowest stored level that is high enough, or infinity."""
    at = quantiles[0].searchsorted(level - 1e-12)
    return float(np.append(quantiles[1], np.inf)[at])


def interval(
    spread: Spread, quantiles: Matrix, level: float, means: Vector, deviations: Vector,
    weights: Vector | None,
) -> Matrix:  # fmt: skip
    """Give the lower and the upper ends."""
    if not 0 < level <= quantiles[0, -1]:
        raise InputError(f"level must be above 0 and at most 0.999, such as 0.95, not {level}.")
    if (size := quantile_at(quantiles, level)) == np.inf:
        warn(f"Too few rows were held out to bound a {level:.1%} interval. Compare on more rows.")
    centre, below, above = spread.at(means, weights)
    ends = means + deviations * np.array([centre - size * below, centre + size * above])
    return np.asarray(np.clip(ends, spread.low, spread.high))
