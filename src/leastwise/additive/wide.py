"""Of very many numbers, the ones that seem strongest alone."""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.core.matrix import standardized
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Mask, Matrix, Vector, reciprocal
from leastwise.inputs.problem import Problem

MOST_CURVES, _MOST_LINES = 100, 1200
"""The most numbers that can bend, and that can enter at all."""


def strongest(
    problem: Problem, starts: Indices, is_number: Mask, favoured: list[int]
) -> tuple[list[int], Indices]:
    """Give the numbers that may bend, and the others that may enter, if not all can do both."""
    numbers = np.flatnonzero(is_number)
    if len(numbers) <= MOST_CURVES:
        return numbers.tolist(), numbers[:0]
    rows = problem.rows
    if rows.in_memory:
        stats = standardized(rows.batch, True).stats
        means, scales = stats.mean, stats.scale
    else:
        moments = rows.moments()
        means, scales = moments.mean, np.sqrt(moments.scatter.diagonal() / moments.weight)
    columns = starts[numbers]
    residuals = _Residuals(problem.n_classes, _target_means(problem))
    sums = rows.map_reduce(lambda batch: _slopes(batch, residuals))[:, columns]
    strengths = np.sum((sums * reciprocal(scales[columns])) ** 2, axis=0)
    strengths[np.isin(numbers, favoured)] = np.inf
    kept = np.sort(np.argsort(-strengths, kind="stable")[:_MOST_LINES])
    columns = columns[kept]
    bends = rows.map_reduce(partial(_bends, columns, means[columns], residuals))
    # The distance of a normal number from its mean has a standard deviation of 0.6.
    bends = np.sum((bends * reciprocal(0.6 * scales[columns])) ** 2, axis=0)
    order = np.argsort(-np.maximum(strengths[kept], bends), kind="stable")
    numbers = numbers[kept][order]
    return np.sort(numbers[:MOST_CURVES]).tolist(), np.sort(numbers[MOST_CURVES:])


def _target_means(problem: Problem) -> Vector:
    rows = problem.rows
    if problem.n_classes:
        return rows.class_weights(problem.n_classes) / rows.total_weight
    return rows.target_moments().mean


class _Residuals(NamedTuple):
    """The weighted target less its mean, with a row for each class."""

    n_classes: int
    means: Vector

    def __call__(self, rows: Rows) -> Matrix:
        y = rows.y == np.arange(self.n_classes)[:, None] if self.n_classes else rows.y
        return np.asarray((y - self.means[:, None]) * rows.weights)


def _slopes(rows: Rows, residuals: _Residuals) -> Matrix:
    return rows.design.take_rows(rows.index).rmatvec(residuals(rows))


def _bends(columns: Indices, means: Vector, residuals: _Residuals, rows: Rows) -> Matrix:
    design = rows.design.take_columns(columns)
    values = residuals(rows)
    step = 1 + 1_000_000 // len(columns)
    pieces = (slice(at, at + step) for at in range(0, len(rows), step))
    return np.asarray(
        sum(
            values[:, at] @ abs(design.take_rows(rows.index[at]).to_array() - means)
            for at in pieces
        )
    )
