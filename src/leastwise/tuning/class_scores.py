"""How well scores predict classes: the error rate and the AUC."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.core.families import Family
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices, Vector

_BINS = 8192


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


def class_scores(
    family: Family, rows: DataSource, path: CoefPath, names: Sequence[str]
) -> list[Vector]:
    """Give each model's "error" or "auc", in one pass. Over several batches the AUC is binned."""
    exact, weight = rows.in_memory, rows.total_weight

    def sums(batch: Rows) -> list[Any]:
        data = (
            family.log_probabilities(batch.predictions(path)),
            batch.y.astype(np.intp),
            batch.weights,
        )
        ranking = auc if exact else _histograms
        return [
            error_rate(*data) * batch.total_weight / weight if name == "error" else ranking(*data)
            for name in names
        ]

    scores = rows.map_reduce(sums, lambda a, b: list(map(operator.add, a, b)))
    if "auc" in names and not exact:
        outside, inside = np.moveaxis(scores[names.index("auc")], 2, 0)
        with np.errstate(invalid="ignore"):
            areas = _area(inside, outside)
            scores[names.index("auc")] = np.nansum(areas, axis=1) / np.sum(~np.isnan(areas), axis=1)
    return list(scores)
