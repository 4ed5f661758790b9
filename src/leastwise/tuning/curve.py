"""Held-out loss along a path, and the choice of a model from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.path import CoefPath
from leastwise.core.progress import Progress
from leastwise.core.source import DataSource
from leastwise.core.types import Matrix, Vector
from leastwise.tuning.folds import Fold, Folds

Loss = Callable[[DataSource, CoefPath], Vector]

_TIE = 1e-12


@dataclass(frozen=True)
class Curve:
    """The loss of each model (row) on each fold (column), and the weight that each fold holds out.

    Models run from the simplest to the fullest, so a tie goes to the earlier.
    """

    losses: Matrix
    weights: Vector

    @property
    def mean(self) -> Vector:
        return np.asarray(self.losses @ (self.weights / self.weights.sum()))

    @property
    def std_error(self) -> Vector:
        squares = (self.losses - self.mean[:, None]) ** 2 @ self.weights
        return np.asarray(np.sqrt(squares / self.weights.sum() / max(len(self.weights) - 1, 1)))

    @classmethod
    def of_summary(cls, mean: Vector, std_error: Vector) -> "Curve":
        """Give a curve with this mean and standard error, where folds are too many to keep."""
        return cls(mean[:, None] + np.outer(std_error, [-1, 1]), np.ones(2))

    def choose(self, rule: str = "min") -> int:
        """Give the first model at the minimum or, by "1se", within a standard error of it."""
        best = _first_minimum(self.mean)
        if rule == "min":
            return best
        return int((self.mean <= self.mean[best] + self.std_error[best]).argmax())


def _first_minimum(values: Vector) -> int:
    """Give the first position whose value is the least, to within rounding."""
    if np.isnan(values).all():
        raise InputError("No model has a score. Use larger folds, or another scoring.")
    least = np.nanmin(values)
    margin = _TIE * abs(least) if np.isfinite(least) else 0.0
    return int((values <= least + margin).argmax())


class CrossValidation(NamedTuple):
    """How a model was tuned: each fold's path, and the means to fit the same candidates again."""

    curve: Curve
    paths: list[CoefPath]
    """Empty, unless the folds keep them."""
    loss: Loss
    fit: Callable[[DataSource], CoefPath]
    fit_first: Callable[[DataSource, int], CoefPath] | None
    """Fits at least the first so many candidates, where that saves time."""


def cross_validate(
    fit: Callable[[DataSource], CoefPath], folds: Folds, loss: Loss, progress: bool = False,
    fit_first: Callable[[DataSource, int], CoefPath] | None = None,
) -> CrossValidation:  # fmt: skip
    """Fit a path to each training set, and score it on the rows held out."""
    folds.prepare()
    with Progress("Cross-validating", len(folds.folds), progress) as counter:

        def score(fold: Fold) -> tuple[Vector, Any]:
            path = fit(fold.train)
            losses = fold_losses(fold, path, loss)
            counter.advance()
            return losses, path if folds.keeps_paths else None

        scores, paths = zip(*folds.whole.each(score, folds.folds), strict=True)
    kept = list(paths) if folds.keeps_paths else []
    return CrossValidation(curve_of(scores, folds.folds), kept, loss, fit, fit_first)


def fold_losses(fold: Fold, path: CoefPath, loss: Loss) -> Vector:
    return loss(fold.test, path if fold.complete is None else fold.complete(path))


def curve_of(scores: Sequence[Vector], folds: Sequence[Fold]) -> Curve:
    """A path that ends early, as a search does at an exact fit, repeats its last model."""
    longest = np.arange(max(map(len, scores)))
    losses = np.column_stack([score.take(longest, mode="clip") for score in scores])
    weights = np.array([fold.test.total_weight for fold in folds])
    scored = ~np.isnan(losses).all(axis=0) | np.isnan(losses).all()  # one class alone has no AUC
    return Curve(losses[:, scored], weights[scored])
