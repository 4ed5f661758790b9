"""What the families of generalised linear models share: a mean, a link and a variance."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np

from leastwise.core.families.base import Family
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector

LARGEST_SCORE = 300.0
"""Beyond this, the square of an exponential would overflow. No fit comes near it."""


class GeneralizedFamily(Family):
    """The target's variance is a dispersion times `variance` of its mean. The link is the log.

    Each family's curvature falls no faster than its gradient does on the way to a row's best
    score. So twice the squared gradient over the curvature is a dual cost for them all.
    """

    estimates_dispersion: ClassVar[bool] = False
    """Whether errors are scaled by Pearson's statistic, and so are judged by t and F."""
    links: ClassVar[tuple[str, ...]] = ("log",)
    target_range = 0.0, np.inf

    @classmethod
    def of(cls, link: str, power: Any) -> "GeneralizedFamily":
        """Give the family with one of its `links` and, if it has one, a power."""
        return cls()

    @property
    def link(self) -> str:
        return "log"

    @property
    def kind(self) -> str:
        return "glm"

    @property
    def arguments(self) -> dict[str, Any]:
        return {"family": self.name, "link": self.link}

    @abstractmethod
    def variance(self, means: Array) -> Array: ...

    @abstractmethod
    def likelihood_sum(self, y: Vector, scores: Vector, weights: Vector) -> float:
        """Give what some rows add to `log_likelihood`, or NaN if they have no likelihood."""

    def log_likelihood(self, total: float, deviance: float, weight: float) -> float:
        """Give it from every row's `likelihood_sum`, deviance and weight."""
        return total

    @abstractmethod
    def quantiles(
        self, level: float, means: Vector, errors: Vector, weights: Vector, dispersion: float
    ) -> Vector:
        """Give a quantile of new targets, whose means are known to some standard `errors`."""

    def score_of(self, means: Array) -> Array:
        return np.asarray(np.log(np.maximum(means, 1e-100)))

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(np.minimum(scores, LARGEST_SCORE)))

    def mean_slopes(self, scores: Matrix) -> Array:
        return self.inverse_link(scores)[:, :, None]

    def deviations(self, means: Array) -> Array:
        return np.asarray(np.sqrt(self.variance(means)) + 1e-150)

    def pearson(self, y: Vector, scores: Vector) -> Vector:
        """Give each residual over the root of its variance function."""
        means = self.inverse_link(scores)
        return np.asarray((y - means) / self.deviations(means))

    def information(self, scores: Vector) -> Vector:
        """Give the curvature that each row is expected to have."""
        slopes = self.mean_slopes(scores[:, None])[:, 0, 0]
        return np.asarray((slopes / self.deviations(self.inverse_link(scores))) ** 2)

    def score_without_offset(self, rows: DataSource) -> Vector:
        return self.score_of(rows.target_moments().mean)

    def scale(self, rows: DataSource) -> tuple[float, float]:
        mean = rows.target_moments().mean
        if mean[0] <= 0:
            return 1.0, 1.0
        unit = float(2 ** np.round(np.log2(self.information(np.log(mean))[0])))
        return unit, 1 + abs(float(self.constants(mean)[0])) / unit

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        return np.select([y == end for end in self.target_range], [-scores, scores], -abs(scores))


def is_whole(values: Vector, slack: Any = 0.0) -> bool:
    return bool((np.abs(values - np.rint(values)) <= slack + 1e-7 * (1 + np.abs(values))).all())


def count_quantiles(level: float, means: Vector, variances: Vector) -> Vector:
    """Give those of the negative binomial with these moments, or at the least of the Poisson."""
    from scipy.stats import nbinom

    excess = np.maximum(variances / means - 1, 1e-7)
    return np.asarray(nbinom.ppf(level, means / excess, 1 / (1 + excess)))
