"""Cox's partial likelihood, in which a row's loss depends on the rows at risk beside it."""

from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.families.base import Family
from leastwise.core.families.risk_sets import FollowUp, RiskSets
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Hazards(Family):
    """The target holds each row's place in `follow_up`, which a fitted model does not keep.

    The mean is the hazard, over that of the average training row.
    """

    follow_up: FollowUp | None = None
    repeats: bool = False
    """Whether the weights count rows."""
    target_range = (0.0, np.inf)
    has_intercept = False

    name, link, kind = "cox", "log", "survival"

    def of_rows(self, y: Vector) -> FollowUp:
        assert self.follow_up is not None
        return self.follow_up.take(y.astype(np.intp))

    def risk_sets(self, rows: Rows) -> RiskSets:
        """Give those of some rows that are to be fitted."""
        follow_up = replace(self.of_rows(rows.y), weights=rows.weights)
        if not follow_up.event.any():
            raise InputError(
                f"None of the {len(rows):,} rows to be fitted has an event. Check how the event is "
                "coded, or add rows."
            )
        return RiskSets(follow_up, self.repeats)

    def score_without_offset(self, rows: DataSource) -> Vector:
        return np.zeros(1)

    def null_intercepts(self, rows: DataSource) -> Vector:
        return np.zeros(1)

    def scale(self, rows: DataSource) -> tuple[float, float]:
        return 1.0, 1.0

    def inverse_link(self, scores: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(scores))

    def mean_slopes(self, scores: Matrix) -> Array:
        return self.inverse_link(scores)[:, :, None]

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        """Share out the deviance of these rows among themselves.

        A row is charged too for the events that it should have had, less its own. That adds up to
        nothing, and makes the shares vary as independent rows would.
        """
        sets = RiskSets(self.of_rows(y), self.repeats)
        if not len(sets.times):
            return np.zeros(scores.shape)
        risks = sets.risks(scores.T)
        shares = sets.expected(risks) / sets.weights
        shares[:, sets.event] += risks.surprises - 1
        return np.asarray(2 * shares.T)

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        return RiskSets(self.of_rows(y)).margins(scores[0])


class LogHazards(Hazards):
    """The same model with its score as its mean. An average change is then a log hazard ratio."""

    target_range = (-np.inf, np.inf)
    link = "identity"

    def inverse_link(self, scores: Array) -> Array:
        return scores

    def mean_slopes(self, scores: Matrix) -> Array:
        return np.ones((len(scores), 1, 1))
