"""The result of `compare`: held-out scores, the verdict, and the refitted models."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leastwise.core.types import Vector
from leastwise.estimators.base import LinearModel
from leastwise.tuning.curve import Curve
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.nesting import Nesting

if TYPE_CHECKING:
    from leastwise.report.document import Document

BASELINE = "baseline"


@dataclass(frozen=True)
class Entry:
    """A method's model on all rows, and its scores on each outer fold."""

    name: str
    model: LinearModel
    scores: dict[str, Vector]
    weights: Vector

    def curve(self, score: str = "loss") -> Curve:
        return Curve(self.scores[score][None], self.weights)

    @property
    def loss(self) -> float:
        return float(self.curve().mean[0])

    @property
    def n_terms(self) -> int:
        return len(self.model._terms.used_by(self.model.coef_))


class Comparison:
    """How well each method predicts rows that it has not seen.

    Attributes
    ----------
    leader_ : the name of the method with the least held-out loss.
    contenders_ : the names of those within two paired standard errors of the leader.
    best_name_, best_ : the contender with the fewest terms, and its model, refitted on all rows.
    models_ : every method's refitted model, by name.
    n_rows_, notices_
    """

    def __init__(
        self,
        dataset: Dataset,
        nesting: Nesting,
        entries: list[Entry],
        notices: list[str],
        seed: Any,
    ) -> None:
        self._entries, self._question, self._seed = entries, dataset.question, seed
        self._target, self._n_left_out = dataset.formula.response.name, dataset.n_left_out
        self._n_folds, self._time_ordered = len(nesting.tested), nesting.time_ordered
        self.n_rows_, self.notices_ = sum(map(len, nesting.cells)), notices
        self.models_: dict[str, Any] = {entry.name: entry.model for entry in entries}
        leader = min(entries, key=lambda entry: entry.loss)
        gaps = np.array([entry.scores["loss"] - leader.scores["loss"] for entry in entries])
        self._behind = Curve(gaps, leader.weights)
        rounding = 1e-12 * entries[0].loss
        close = self._behind.mean <= 2 * self._behind.std_error + rounding
        contenders = [entry for entry, near in zip(entries, close, strict=True) if near]
        fewest = [e for e in contenders if e.n_terms == min(each.n_terms for each in contenders)]
        # An empty model is the baseline, whichever method arrived at it.
        best = next(
            entry for entry in fewest
            if entry.name == BASELINE or entry.loss <= min(e.loss for e in fewest) + rounding
        )  # fmt: skip
        self.leader_, self.contenders_ = leader.name, [entry.name for entry in contenders]
        self.best_name_, self.best_ = best.name, self.models_[best.name]

    def table(self) -> pd.DataFrame:
        """Give a row for each method, the least loss first.

        `loss` is the held-out mean squared error, and `r2` is 1 - loss / the baseline's loss.
        `behind` is the loss above the leader's, and `paired_error` its standard error over folds.
        """
        entries, loss = self._entries, np.array([entry.loss for entry in self._entries])
        columns = {
            "loss": loss,
            "std_error": [entry.curve().std_error[0] for entry in entries],
            "r2": 1 - loss / (loss[0] or np.nan),
            "n_terms": [entry.n_terms for entry in entries],
            "behind": self._behind.mean,
            "paired_error": self._behind.std_error,
        }
        index = pd.Index([entry.name for entry in entries], name="method")
        return pd.DataFrame(columns, index=index).sort_values("loss", kind="stable")

    def coefficients(self) -> pd.DataFrame:
        """Give the refitted coefficients in the original units, a column for each method."""
        return pd.DataFrame({name: model._coefficients() for name, model in self.models_.items()})

    def summary(self) -> "Document":
        """Give the verdict, the scores and the coefficients, for people to read."""
        from leastwise.report.verdict import describe_comparison

        return describe_comparison(self)

    def __repr__(self) -> str:
        return str(self.summary())
