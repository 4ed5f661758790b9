"""How well scores predict classes: log loss, error rate and AUC."""

from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Design, Indices, Vector
from leastwise.tuning.curve import Loss
from leastwise.tuning.scoring import scorer_loss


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
            areas.append(inside @ (outside.cumsum() - outside / 2) / inside.sum() / outside.sum())
    return np.mean(areas) if areas else np.nan


_LOSSES = {
    "deviance": lambda *data: 2 * log_loss(*data),
    "neg_log_loss": log_loss,
    "error": error_rate,
    "accuracy": error_rate,
    "auc": lambda *data: 1 - auc(*data),
    "roc_auc": lambda *data: 1 - auc(*data),
}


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
        logs = log_chances(rows.predictions(path), len(classes) == 2)
        values = _LOSSES[scoring](logs, rows.y.astype(np.intp), rows.weights)
        return np.where(
            np.isnan(path.intercepts).reshape(len(path), -1).any(axis=1), np.nan, values
        )

    return loss
