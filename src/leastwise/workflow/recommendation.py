"""From every method's held-out scores to one recommended model."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.types import Vector
from leastwise.estimators.access import terms_in_use
from leastwise.estimators.base import LinearModel
from leastwise.tuning.curve import Curve

BASELINE = "baseline"


@dataclass(frozen=True)
class Entry:
    """A method's model on all rows, and its scores on each outer fold."""

    name: str
    model: LinearModel
    scores: dict[str, Vector]
    weights: Vector

    def curve(self, score: str = "loss") -> Curve:
        scored = ~np.isnan(self.scores[score])  # a fold of one class has no AUC
        scored |= ~scored.any()
        return Curve(self.scores[score][None, scored], self.weights[scored])

    @property
    def separated(self) -> bool:
        """Whether the classes were separated on all rows, or in any training set."""
        return bool(
            getattr(self.model, "separated_", False) or np.any(self.scores.get("separated", 0))
        )

    @property
    def loss(self) -> float:
        return float(self.curve().mean[0])

    @property
    def n_terms(self) -> int:
        return len(terms_in_use(self.model))
