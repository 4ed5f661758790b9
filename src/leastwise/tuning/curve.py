"""Held-out loss along a path, and the choice of a model from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.path import CoefPath, join, models_at
from leastwise.core.progress import Progress
from leastwise.core.source import DataSource
from leastwise.core.types import Matrix, Vector
from leastwise.tuning.folds import Fold, Folds

Loss = Callable[[DataSource, CoefPath], Vector]

_TIE = 1e-12
_RISE = 0.02  # of the least loss
_STAGES = np.array([0.3, 0.45, 0.6, 0.8, 1.0])  # shares of a path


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


def cross_validate(
    fit: Callable[[DataSource], CoefPath], folds: Folds, loss: Loss, progress: bool = False
) -> CrossValidation:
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
    return CrossValidation(curve_of(scores, folds.folds), kept, loss, fit)


def turning_point(losses: Vector, n_alphas: int) -> int | None:
    """Count the alphas up to where a tenth of them in a row are well above the least loss."""
    run = max(n_alphas // 10, 3)
    least = np.fmin.accumulate(losses)
    above = (losses > least + _RISE * np.abs(least)).cumsum()
    ends = np.flatnonzero(above[run:] - above[:-run] == run)
    return int(ends[0]) + run + 1 if len(ends) else None


def until_overfitting(
    followers: Sequence[Callable[[Vector], CoefPath]], grid: Vector, folds: Folds, loss: Loss
) -> tuple[int, Curve, list[CoefPath]]:
    """Follow every fold's path in stages, and count the alphas until the loss has clearly turned.

    The rest would be most of the work. A follower goes on from its last alphas, and may give
    several models for each.
    """
    folds.prepare()
    stages: list[list[tuple[CoefPath, Vector]]] = []

    def go_on(alphas: Vector, k: int) -> tuple[CoefPath, Vector]:
        path = followers[k](alphas)
        return path, fold_losses(folds.folds[k], path, loss)

    ends = np.unique(np.ceil(len(grid) * _STAGES).astype(int))
    for start, count in pairwise([0, *ends.tolist()]):
        stages.append(folds.whole.each(partial(go_on, grid[start:count]), range(len(followers))))
        by_fold = [list(zip(*each, strict=True)) for each in zip(*stages, strict=True)]
        curve = curve_of([np.concatenate(losses) for _, losses in by_fold], folds.folds)
        width = len(curve.losses) // count
        if turn := turning_point(curve.mean.reshape(count, width).min(axis=1), len(grid)):
            count = turn
            break
    kept = np.arange(count * width)
    paths = [models_at(join(paths), kept) for paths, _ in by_fold]
    return count, Curve(curve.losses[kept], curve.weights), paths


def fold_losses(fold: Fold, path: CoefPath, loss: Loss) -> Vector:
    return loss(fold.test, path if fold.complete is None else fold.complete(path))


def curve_of(scores: Sequence[Vector], folds: Sequence[Fold]) -> Curve:
    """A path that ends early, as a search does at an exact fit, repeats its last model."""
    longest = np.arange(max(map(len, scores)))
    losses = np.column_stack([score.take(longest, mode="clip") for score in scores])
    weights = np.array([fold.test.total_weight for fold in folds])
    scored = ~np.isnan(losses).all(axis=0) | np.isnan(losses).all()  # one class alone has no AUC
    return Curve(losses[:, scored], weights[scored])
