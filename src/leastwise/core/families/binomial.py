"""Proportions of successes, and so two classes. A row's weight is its number of trials."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from leastwise.core.families import class_kernels
from leastwise.core.families.base import Fault
from leastwise.core.families.generalized import GeneralizedFamily, is_whole
from leastwise.core.families.proportion_kernels import proportions
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector

_FARTHEST = 30.0  # of a cloglog score: the chance of failure is then exp(-1e13)


@dataclass(frozen=True)
class Binomial(GeneralizedFamily):
    link_name: str = "logit"
    outcomes: tuple[str, str] | None = None
    target_range = 0.0, 1.0
    links = "logit", "probit", "cloglog"
    has_trials = counts_events = fixes_variance = True

    @classmethod
    def of(cls, link: str, power: Any) -> "Binomial":
        return cls(link)

    @property
    def detail(self) -> str:
        return f"the chance of {self.outcomes[1]!r}" if self.outcomes else ""

    @property
    def name(self) -> str:
        return "binomial"

    @property
    def link(self) -> str:
        return self.link_name

    @property
    def is_canonical(self) -> bool:  # type: ignore[override]
        return self.link == "logit"

    @property
    def separated_step(self) -> float:  # type: ignore[override]
        return 1.0 if self.link == "logit" else 0.02

    def _logs(self, scores: Array) -> tuple[Array, Array, Array]:
        """Give the logarithms of the chances of success and of failure, and of the slope."""
        if self.link == "logit":
            success = special.log_expit(scores)
            failure = special.log_expit(-scores)
            return success, failure, success + failure
        if self.link == "probit":
            slope = -(scores**2 + np.log(2 * np.pi)) / 2
            return special.log_ndtr(scores), special.log_ndtr(-scores), slope
        rate = np.exp(np.clip(scores, -_FARTHEST, _FARTHEST))
        return np.log(-np.expm1(-rate)) + np.minimum(scores + _FARTHEST, 0), -rate, scores - rate

    def score_of(self, means: Array) -> Array:
        means = np.clip(means, 1e-100, 1 - 1e-16)
        if self.link == "cloglog":
            return np.asarray(np.log(-np.log1p(-means)))
        return np.asarray((special.logit if self.link == "logit" else special.ndtri)(means))

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(self._logs(scores)[0]))

    def mean_slopes(self, scores: Matrix) -> Array:
        return np.asarray(np.exp(self._logs(scores)[2]))[:, :, None]

    def variance(self, means: Array) -> Array:
        return np.asarray(means * (1 - means))

    def information(self, scores: Vector) -> Vector:
        success, failure, slope = self._logs(scores)
        return np.asarray(np.exp(2 * slope - success - failure))

    def pearson(self, y: Vector, scores: Vector) -> Vector:
        success, failure, _ = self._logs(scores)
        root_odds = np.exp(np.clip(success - failure, -300, 300) / 2)
        return np.asarray(y / root_odds - (1 - y) * root_odds)

    def faults(self, y: Vector) -> list[Fault]:
        remedy = (
            "A binomial target is a proportion, from 0 to 1. Divide the successes by the trials, "
            "or a percentage by 100, and give the trials as the weights."
        )
        return [Fault((y < 0) | (y > 1), remedy)]

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        kernel = class_kernels.logit if self.link == "logit" else proportions
        return kernel, float(self.link == "probit")

    def scale(self, rows: DataSource) -> tuple[float, float]:
        return 1.0, 1.0

    def constants(self, y: Vector) -> Vector:
        return np.asarray(special.xlogy(y, y) + special.xlogy(1 - y, 1 - y))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        won = y[:, None]
        if self.link == "logit":  # one logarithm serves both outcomes
            losses = np.log1p(np.exp(-np.abs(scores))) + scores * ((scores > 0) - won)
        else:
            success, failure, _ = self._logs(scores)
            losses = -won * success - (1 - won) * failure
        return np.asarray(2 * np.maximum(losses + self.constants(y)[:, None], 0.0))

    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        """A proportion may have been rounded to two places."""
        if not (is_whole(weights) and is_whole(weights * y, 0.005 * weights)):
            return np.nan
        (success, failure, _) = self._logs(scores)
        won = np.rint(weights * y)
        ways = -special.betaln(won + 1, weights - won + 1) - np.log(weights + 1)
        return float(np.sum(ways + won * success + (weights - won) * failure))

    def quantiles(
        self, level: float, means: Vector, errors: Vector, weights: Vector, dispersion: float
    ) -> Vector:
        from scipy.stats import betabinom

        trials = np.maximum(np.rint(weights), 1)
        # The mean's error and any overdispersion both make the trials correlate.
        extra = (dispersion - 1) / np.maximum(trials - 1, 1)
        known = np.clip(
            1 / (errors**2 / (self.variance(means) + 1e-300) + extra + 1e-9) - 1, 1e-3, 1e9
        )
        means = np.clip(means, 1e-12, 1 - 1e-12)
        return np.asarray(betabinom.ppf(level, trials, known * means, known * (1 - means)) / trials)


@dataclass(frozen=True, eq=False)
class TwoClasses(Binomial):
    """The logit binomial as a classifier sees it: a target of 0 or 1, with a mean for each."""

    classes: Array = field(default_factory=lambda: np.arange(2))
    task = "classification"
    has_trials = counts_events = False

    @property
    def kind(self) -> str:
        return self.task

    @property
    def arguments(self) -> dict[str, Any]:
        return {}

    def score_without_offset(self, rows: DataSource) -> Vector:
        return np.diff(np.log(rows.class_weights(2) + 1e-300))

    def scale(self, rows: DataSource) -> tuple[float, float]:
        return 1.0, 0.0

    def log_probabilities(self, scores: Array) -> Array:
        return np.asarray(special.log_expit(np.stack([-scores, scores], -1)))

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(self.log_probabilities(scores)))
