"""The check loss, whose minimum is a quantile."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.core.errors import in_words
from leastwise.core.families.base import Family
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


def check_losses(residuals: Array, quantile: float) -> Array:
    return np.asarray(residuals * (quantile - (residuals < 0)))


@dataclass(frozen=True)
class CheckLoss(Family):
    """A model has a score for each of the rising `quantiles`. Held-out rows judge only one."""

    quantiles: tuple[float, ...] = (0.5,)
    name, link = "quantile", "identity"

    @property
    def settings(self) -> dict[str, Any]:
        return {"quantiles": self.quantiles}

    @property
    def detail(self) -> str:
        """Name what is predicted."""
        if self.quantiles == (0.5,):
            return "median"
        names = [f"{each:g}" for each in self.quantiles]
        return f"{in_words(names)} quantile{'s' * bool(names[1:])}"

    def score_without_offset(self, rows: DataSource) -> Vector:
        batch = rows.batch
        y = batch.y - batch.offset
        return np.quantile(y, self.quantiles, weights=batch.weights, method="inverted_cdf")

    def null_intercepts(self, rows: DataSource) -> Vector:
        return self.score_without_offset(rows)

    def inverse_link(self, scores: Array) -> Array:
        return scores

    def mean_slopes(self, scores: Matrix) -> Array:
        return np.broadcast_to(np.eye(scores.shape[1]), (*scores.shape, scores.shape[1]))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        (quantile,) = self.quantiles
        return check_losses(y[:, None] - scores, quantile)
