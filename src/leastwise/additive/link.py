"""Whether a target is better added up or multiplied together, by leave-one-out errors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from leastwise.additive.fitting import Fit
from leastwise.additive.passes import Chunk, CoreColumns, Point
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.shrinkage.equations import Equations

_NOT_MUCH_WORSE = 1.1
_SKEWED = 0.5  # the least skewness at which the logarithm is tried
_MOST_ROWS = 20_000  # whose errors are measured


def is_positive(rows: DataSource) -> bool:
    return bool(rows.map_reduce(lambda batch: batch.y.min(initial=np.inf), min) > 0)


def is_skewed(rows: DataSource) -> bool:
    moments = rows.target_moments()
    deviation = float(np.sqrt(moments.products(True)[0, 0])) or 1.0

    def cubes(batch: Rows) -> float:
        return float(batch.weights @ ((batch.y - moments.mean[0]) / deviation) ** 3)

    return bool(rows.map_reduce(cubes) > _SKEWED * rows.total_weight)


def better(added: Fit, multiplied: Fit) -> Fit:
    """Give the fit that predicts each row better from the others.

    Each squared error is divided by the row's mean, or a few large rows would decide alone. But a
    product can overshoot wildly, so its plain squared error must not be much the larger either.
    """
    stride = 1 + added.settings.n_rows // _MOST_ROWS
    models = [(fit.point, fit.equations[0]) for fit in (added, multiplied)]
    task = partial(_errors, models, added.settings.are_repeats, stride)
    (plain, scaled) = added.passes.total(task)
    is_better = scaled[1] < scaled[0] and plain[1] < _NOT_MUCH_WORSE * plain[0]
    return multiplied if is_better else added


def _errors(
    models: list[tuple[Point, Equations]], are_repeats: bool, stride: int, chunks: Sequence[Chunk]
) -> Matrix:
    sums = np.zeros((2, len(models)))
    for whole in chunks:
        chunk = whole.some(slice(None, None, stride))
        means = np.array([_left_out(*model, chunk, are_repeats) for model in models])
        scales = np.exp(models[-1][0].scores(chunk)[0])
        sums += np.array([chunk.weights, chunk.weights / scales]) @ (means - chunk.y).T ** 2
    return sums


def _left_out(point: Point, equations: Equations, chunk: Chunk, are_repeats: bool) -> Vector:
    """Give each row's mean under a fit without it, by one Newton step."""
    _, (gradients,), (curvatures,) = point.derivatives(chunk)
    variances = _variances(point, equations, chunk, CoreColumns(point.layout)(chunk, True))
    variances /= chunk.weights if are_repeats else 1.0
    shifts = gradients * variances / np.maximum(1 - curvatures * variances, 1e-3)
    shifts = shifts if point.family.is_quadratic else np.maximum(shifts, -50.0)
    return point.family.inverse_link(point.scores(chunk)[0] - shifts)


def _variances(point: Point, equations: Equations, chunk: Chunk, core: Matrix) -> Vector:
    """Give the variance of each row's score, for a dispersion of 1."""
    variances = np.zeros(len(core))
    for k, by_level in equations.level_variances.items():
        levels = np.minimum(chunk.nodes[point.layout.large[k]], len(by_level) - 1)
        variances = np.maximum(variances, by_level[levels])
        if len(equations.level_variances) == 1:
            core = core - by_level[levels, None] * equations.products.couplings[k][levels]
    core = core[:, equations.free]
    return np.asarray(variances + np.einsum("ij,ij->i", core @ equations.covariance, core))
