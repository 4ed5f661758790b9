"""Counts whose variance is mean + dispersion * mean²."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, digamma, polygamma, xlogy

from leastwise.core.families import log_link_kernels as kernels
from leastwise.core.families.base import Fault
from leastwise.core.families.generalized import is_whole
from leastwise.core.families.power import Poisson
from leastwise.core.types import Array, Matrix, Vector


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """It is the Poisson while its dispersion is 0, or is None because it is yet to be estimated."""

    dispersion: float | None = None
    is_canonical = fixes_variance = False
    fits_dispersion = True

    @property
    def name(self) -> str:
        return "negative-binomial"

    @property
    def theta(self) -> float:
        return 1 / self.dispersion if self.dispersion else np.inf

    @property
    def estimated(self) -> dict[str, Any]:
        return {"dispersion": self.dispersion, "theta": self.theta}

    @property
    def detail(self) -> str:
        return f"variance = mean + {self.dispersion:.4g} mean²"

    def faults(self, y: Vector) -> list[Fault]:
        remedy = (
            "The negative binomial is for whole counts. To model a rate, give the count as the "
            "target, and the logarithm of its exposure as an offset."
        )
        return [*super().faults(y), Fault(np.abs(y - np.rint(y)) > 1e-6 * (1 + y), remedy)]

    def variance(self, means: Array) -> Array:
        return np.asarray(means + means * (means / self.theta))

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return (kernels.negative_binomial, self.theta) if self.dispersion else super().row_kernel()

    def constants(self, y: Vector) -> Vector:
        if not self.dispersion:
            return super().constants(y)
        return np.asarray(xlogy(y, y / (y + self.theta)) - self.theta * np.log1p(y / self.theta))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        if not self.dispersion:
            return super().deviance(y, scores)
        odds = scores - np.log(self.theta)
        theta = self.theta
        losses = y[:, None] * np.logaddexp(0, -odds) + theta * np.logaddexp(0, odds)
        return np.asarray(2 * np.maximum(losses + self.constants(y)[:, None], 0.0))

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        if not self.dispersion or not is_whole(y):
            return super().likelihood_sum(y, scores, weights)
        odds = scores - np.log(self.theta)
        theta = self.theta
        losses = y * np.logaddexp(0, -odds) + theta * np.logaddexp(0, odds)
        return float(-weights @ (losses + betaln(theta, y + 1) + np.log(theta + y)))

    def theta_slopes(self, y: Vector, means: Vector, weights: Vector) -> Vector:
        """Give the first two derivatives of the log-likelihood by the logarithm of theta."""
        theta = self.theta
        (values, places) = np.unique(y, return_inverse=True)
        counts = np.bincount(places, weights)
        total = theta + means
        first = counts @ (digamma(values + theta) - digamma(theta))
        first += weights @ ((means - y) / total - np.log1p(means / theta))
        second = counts @ (polygamma(1, values + theta) - polygamma(1, theta))
        second += weights @ ((means / theta - (means - y) / total) / total)
        return np.array([theta * first, theta * first + theta**2 * second])
