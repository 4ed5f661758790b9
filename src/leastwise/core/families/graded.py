"""Ordered classes under proportional odds: logit P(class ≤ k) = cutpoints[k] - score."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, logit

from leastwise.core.families.base import Family
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


def log_chances(above_lower: Array, above_upper: Array, widths: Array) -> Array:
    """Give the log probability of a grade, from the log-odds of passing each of its two cuts."""
    return np.asarray(log_expit(above_lower) + log_expit(-above_upper) + np.log(-np.expm1(-widths)))


@dataclass(frozen=True, eq=False)
class Graded(Family):
    """The `classes` rise. One score serves them all."""

    classes: Array = field(default_factory=lambda: np.empty(0))
    cutpoints: Vector = field(default_factory=lambda: np.empty(0))
    task = "classification"
    target_range = (0.0, 1.0)
    has_intercept = False

    name, link = "ordinal", "logit"

    @property
    def settings(self) -> dict[str, Any]:
        return {"cutpoints": self.cutpoints}

    def score_without_offset(self, rows: DataSource) -> Vector:
        """Give the log-odds of passing each cut."""
        shares = rows.class_weights(len(self.classes)) / rows.total_weight
        return np.asarray(-logit(shares.cumsum()[:-1]))

    def log_probabilities(self, scores: Array) -> Array:
        cuts = np.concatenate([[-np.inf], self.cutpoints, [np.inf]])
        scores = scores.reshape(len(scores), 1)
        return log_chances(scores - cuts[:-1], scores - cuts[1:], np.diff(cuts))

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(self.log_probabilities(scores)))

    def mean_slopes(self, scores: Matrix) -> Array:
        """Give them by the log-odds of passing each cut. Their sum is the slope by the score."""
        densities = expit(scores - self.cutpoints) * expit(self.cutpoints - scores)
        steps = -np.diff(np.eye(len(self.classes)), axis=1)
        return np.asarray(-densities[:, None] * steps)

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        cuts = np.concatenate([[-np.inf], self.cutpoints, [np.inf]])
        low, high = (cuts[y.astype(np.intp) + k, None] for k in (0, 1))
        return -2 * log_chances(scores - low, scores - high, high - low)

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        """`scores` are the log-odds of passing a row's lower cut, and its upper one."""
        above, below = scores[0], -scores[1]
        is_last = y == len(self.classes) - 1
        return np.array([np.where(y == 0, below, above), np.where(is_last, above, below)])


@dataclass(frozen=True, eq=False)
class AboveCut(Graded):
    """The same model, as two classes: the grades under one cut, and those above it."""

    cut: int = 0

    def log_probabilities(self, scores: Array) -> Array:
        odds = scores.reshape(len(scores), 1) - self.cutpoints[self.cut]
        return np.asarray(log_expit(odds * [-1, 1]))

    def mean_slopes(self, scores: Matrix) -> Array:
        density = self.inverse_link(scores).prod(axis=1)
        return np.asarray(density[:, None, None] * np.eye(len(self.cutpoints))[self.cut])
