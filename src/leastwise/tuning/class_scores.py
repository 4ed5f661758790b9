"""How well scores predict classes: log loss, error rate and AUC."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Design, Indices, Vector
from leastwise.tuning.curve import Loss
from leastwise.tuning.scoring import scorer_loss

_BINS = 8192


def log_chances(scores: Array, binary: bool) -> Array:
    """Give log probabilities, with classes on the last axis. Binary scores have no such axis."""
    logs: Array = log_softmax(
        np.stack([np.zeros_like(scores), scores], -1) if binary else scores, -1
    )
    return logs


def log_loss(logs: Array, codes: Indices, weights: Vector) -> Any:
    return -weights @ logs[np.arange(len(codes)), ..., codes] / weights.sum()


def error_rate(logs: Array, codes: Indices, weights: Vector) -> Any:
    return (codes != logs.argmax(axis=-1).T) @ weights / weights.sum()


def _area(inside: Array, outside: Array) -> Any:
    """Give the AUC from the weights, inside and outside a class, at each of rising scores."""
    won = np.sum(inside * (outside.cumsum(-1) - outside / 2), -1)
    return won / (inside.sum(-1) * outside.sum(-1))


def auc(logs: Array, codes: Indices, weights: Vector) -> Any:
    """Give the area under the ROC curve, averaged over each class against the rest."""
    if logs.ndim == 3:
        return np.array([auc(logs[:, i], codes, weights) for i in range(logs.shape[1])])
    if logs.shape[1] == 2:
        logs = logs - logs[:, ::-1]
    areas = []
    for k in np.unique(codes):
        ranks = np.unique(logs[:, k], return_inverse=True)[1]
        inside, outside = (np.bincount(ranks, weights * part) for part in (codes == k, codes != k))
        if outside.any():
            areas.append(_area(inside, outside))
    return np.mean(areas) if areas else np.nan


def _histograms(logs: Array, codes: Indices, weights: Vector) -> Array:
    """Bin each class's log-odds, for rows outside and inside it. Bins give nearly the exact AUC."""
    odds = logs - np.log(-np.expm1(np.minimum(logs, -1e-16)))
    bins = (np.clip(np.arcsinh(odds) / 9 + 0.5, 0, 1) * (_BINS - 1)).astype(np.intp)
    slots = np.arange(logs[0].size).reshape(logs.shape[1:]) * 2 + (
        codes[:, None, None] == np.arange(logs.shape[2])
    )
    counts = np.bincount(
        (slots * _BINS + bins).ravel(), weights.repeat(logs[0].size), logs[0].size * 2 * _BINS
    )
    return counts.reshape(*logs.shape[1:], 2, _BINS)


def class_scores(rows: Rows, path: ModelPath, names: Sequence[str]) -> dict[str, Vector]:
    """Give each model's "loss" (the log loss), "error" or "auc", in one pass."""
    exact, weight = rows.in_memory, rows.total_weight

    def sums(piece: Rows) -> list[Any]:
        data = (
            log_chances(piece.predictions(path), path.values.ndim == 2),
            piece.y.astype(np.intp),
            piece.weights,
        )
        share = piece.total_weight / weight
        terms: dict[str, Callable[[], Any]] = {
            "loss": lambda: log_loss(*data) * share,
            "error": lambda: error_rate(*data) * share,
            "auc": lambda: auc(*data) if exact else _histograms(*data),
        }
        return [terms[name]() for name in names]

    totals = rows.total(sums, lambda a, b: list(map(operator.add, a, b)))
    scores = dict(zip(names, totals, strict=True))
    if "auc" in scores and not exact:
        outside, inside = np.moveaxis(scores["auc"], 2, 0)
        with np.errstate(invalid="ignore"):
            areas = _area(inside, outside)
            scores["auc"] = np.nansum(areas, axis=1) / np.sum(~np.isnan(areas), axis=1)
    return scores


# For each name of a scoring: the score, and the constant and factor that make it a loss.
_LOSSES = {
    "deviance": ("loss", 0, 2), "neg_log_loss": ("loss", 0, 1), "error": ("error", 0, 1),
    "accuracy": ("error", 0, 1), "auc": ("auc", 1, -1), "roc_auc": ("auc", 1, -1),
}  # fmt: skip


class _Predictor(ClassifierMixin, BaseEstimator):
    """One model of a path, in the form that scikit-learn's scorers expect."""

    def __init__(self, coef: Array, intercept: Any, classes: Array) -> None:
        self.coef_, self.intercept_, self.classes_ = coef, intercept, classes

    def decision_function(self, X: Design) -> Array:
        return np.asarray(X @ self.coef_.T + self.intercept_)

    def predict_proba(self, X: Design) -> Array:
        return np.asarray(np.exp(log_chances(self.decision_function(X), self.coef_.ndim == 1)))

    def predict(self, X: Design) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def class_loss(scoring: Any, classes: Array) -> Loss:
    """Give the deviance per row, the error rate, 1 - AUC, or minus a scorer's score."""
    scoring = "deviance" if scoring is None else scoring
    if not isinstance(scoring, str) or scoring not in _LOSSES:
        return scorer_loss(scoring, lambda *model: _Predictor(*model, classes), classes)  # type: ignore[call-arg]

    def loss(rows: Rows, path: ModelPath) -> Vector:
        name, constant, factor = _LOSSES[scoring]
        values = constant + factor * class_scores(rows, path, [name])[name]
        return np.where(
            np.isnan(path.intercepts).reshape(len(path), -1).any(axis=1), np.nan, values
        )

    return loss
