"""Counts and amounts, whose variance is a power of their mean: Poisson, Tweedie and gamma."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaincinv, gammaln, xlogy

from leastwise.core.families import log_link_kernels as kernels
from leastwise.core.families.base import Fault
from leastwise.core.families.generalized import (
    LARGEST_SCORE,
    GeneralizedFamily,
    count_quantiles,
    is_whole,
)
from leastwise.core.options import option
from leastwise.core.types import Array, Matrix, Vector


@dataclass(frozen=True)
class Poisson(GeneralizedFamily):
    counts_events = fixes_variance = True

    @property
    def name(self) -> str:
        return "poisson"

    def variance(self, means: Array) -> Array:
        return means

    def faults(self, y: Vector) -> list[Fault]:
        return [Fault(y < 0, "A count cannot be negative. Correct it, or use least squares.")]

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return kernels.poisson, 0.0

    def constants(self, y: Vector) -> Vector:
        return np.asarray(xlogy(y, y) - y)

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        y, logs = y[:, None], np.log(np.where(y > 0, y, 1.0))[:, None]
        excess = np.minimum(scores, LARGEST_SCORE) - logs
        with np.errstate(invalid="ignore"):  # a level with no events has the score minus infinity
            return np.asarray(2 * np.where(y > 0, y * (np.expm1(excess) - excess), np.exp(excess)))

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        if not is_whole(y):
            return np.nan
        return float(weights @ (y * scores - self.inverse_link(scores) - gammaln(y + 1)))

    def quantiles(
        self, level: float, means: Vector, errors: Vector, weights: Vector, dispersion: float
    ) -> Vector:
        variances = dispersion * weights * self.variance(means) + (weights * errors) ** 2
        return count_quantiles(level, weights * means, variances) / weights


@dataclass(frozen=True)
class QuasiPoisson(Poisson):
    fixes_variance = False
    estimates_dispersion = True

    @property
    def name(self) -> str:
        return "quasi-poisson"

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        return np.nan


@dataclass(frozen=True)
class Gamma(GeneralizedFamily):
    estimates_dispersion, is_canonical = True, False

    @property
    def name(self) -> str:
        return "gamma"

    def variance(self, means: Array) -> Array:
        return means**2

    def faults(self, y: Vector) -> list[Fault]:
        zeros = f"For amounts that can be zero, use {option('family', 'tweedie')}."
        return [
            Fault(y < 0, "A gamma target must be positive. Correct it, or use least squares."),
            Fault(y == 0, f"A gamma target must be positive. {zeros}"),
        ]

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return kernels.gamma, 0.0

    def constants(self, y: Vector) -> Vector:
        return np.asarray(-1 - np.log(y))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        excess = np.minimum(np.log(y)[:, None] - scores, LARGEST_SCORE)
        return np.asarray(2 * (np.expm1(excess) - excess))

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        return float(-weights @ np.log(y))

    def log_likelihood(self, total: float, deviance: float, weight: float) -> float:
        """Take the dispersion to be the mean deviance, as R does."""
        if deviance <= 0:
            return np.inf
        shape = weight / deviance
        return float(total + weight * (shape * np.log(shape) - shape - gammaln(shape) - 0.5))

    def quantiles(
        self, level: float, means: Vector, errors: Vector, weights: Vector, dispersion: float
    ) -> Vector:
        return _gamma_quantiles(level, means, dispersion * means**2 / weights + errors**2)


@dataclass(frozen=True)
class Tweedie(GeneralizedFamily):
    """A Poisson number of gamma amounts, for a `power` strictly between 1 and 2."""

    power: float = 1.5
    estimates_dispersion, is_canonical = True, False

    @classmethod
    def of(cls, link: str, power: Any) -> GeneralizedFamily:
        return QuasiPoisson() if power == 1 else Gamma() if power == 2 else cls(power)

    @property
    def name(self) -> str:
        return "tweedie"

    @property
    def detail(self) -> str:
        return f"power {self.power:g}"

    @property
    def arguments(self) -> dict[str, Any]:
        return super().arguments | {"power": self.power}

    def variance(self, means: Array) -> Array:
        return np.asarray(means**self.power)

    def faults(self, y: Vector) -> list[Fault]:
        remedy = "A Tweedie target cannot be negative. Correct it, or use least squares."
        return [Fault(y < 0, remedy)]

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return kernels.tweedie, self.power

    def constants(self, y: Vector) -> Vector:
        return np.asarray(y ** (2 - self.power) / ((1 - self.power) * (2 - self.power)))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        up = 2 - self.power
        down = self.power - 1
        base = np.where(y > 0, y, 1.0)[:, None]
        excess = np.clip(scores - np.log(base), -LARGEST_SCORE, LARGEST_SCORE)
        positive = base**up * (np.expm1(up * excess) / up + np.expm1(-down * excess) / down)
        return np.asarray(2 * np.where(y[:, None] > 0, positive, np.exp(up * excess) / up))

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        return np.nan

    def quantiles(
        self, level: float, means: Vector, errors: Vector, weights: Vector, dispersion: float
    ) -> Vector:
        """The chance of 0 is exact. The rest is taken to be a gamma with the right moments."""
        up = 2 - self.power
        spread = dispersion / weights + 1e-300
        positive = -np.expm1(-(means**up) / (up * spread))
        squares = (spread * self.variance(means) + errors**2 + means**2) / positive
        levels = np.maximum(1 - (1 - level) / positive, 0.0)
        centres = means / positive
        return _gamma_quantiles(levels, centres, squares - centres**2)


def _gamma_quantiles(level: Any, means: Vector, variances: Vector) -> Vector:
    shapes = 1 / np.maximum(variances / means**2, 1e-30)
    return np.asarray(gammaincinv(shapes, level) * means / shapes)
