"""Rows with a wild value, which the other rows cannot explain on either the raw or the log scale.

One rule says what is far out, for values and for residuals alike. The tail between the 75th and
the 95th percentile is continued as if it were exponential, which is heavier than a normal or a
gamma tail, and on the log scale as heavy as a power law. What lies beyond its end is far out.
Once a table has shown wild targets, the tail of the logged residuals is continued as a normal one.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from leastwise.core.design import Design
from leastwise.core.errors import in_words
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.variables import Indicator
from leastwise.inference.smearing import RARELY, exponential_end
from leastwise.inputs.problem import Problem

MOST_WILD = 0.01  # of the rows
_LEAST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 30, 5000, 200
_APART = 0.75  # times the width of a column's bulk: a nearer value can do little harm
_SKEWED, _APART_IF_SKEWED = 1.3, 2.5  # the bulk above its median, over the bulk below
_ABSURD = 10.0  # so far away, a predictor bends some model unless the target follows it
_HARDLY_EVER = 1e-4  # the number of honest rows that a normal tail would put beyond its end

TailEnd = Callable[[Vector, int], float]


class WildRow(NamedTuple):
    position: int
    column: str
    """The variable whose value is wild."""
    size: float
    """How far that value is from the column's bulk, in widths of the bulk."""


def _tail_end(values: Vector, n_rows: int, expected: float = RARELY) -> float:
    upper, top = np.quantile(values, [0.75, 0.95])
    return exponential_end(upper, top, n_rows, expected)


def _normal_tail_end(values: Vector, n_rows: int) -> float:
    upper, top = np.quantile(values, [0.75, 0.95])
    steps = np.diff(ndtri([0.75, 0.95, 1 - _HARDLY_EVER / n_rows]))
    return float(top + (top - upper) * steps[1] / steps[0])


def _growing_tail_end(values: Vector, n_rows: int) -> float:
    """Let the tail keep widening as it does up to the 99th percentile, as Student's t does."""
    upper, top, last = np.quantile(values, [0.75, 0.95, 0.99])
    growth = float(np.clip((last - top) / ((top - upper) or np.inf), 1.001, 1.6))
    n_steps = np.log(0.05 * n_rows / RARELY) / np.log(5)
    return float(top + (top - upper) * growth * (growth**n_steps - 1) / (growth - 1))


def _is_compact(values: Vector) -> bool:
    """Say quickly of most columns that they have no value apart from their bulk."""
    some = np.sort(values[:: 1 + len(values) // 1000])
    some = some[np.isfinite(some)]
    if len(some) < _LEAST_ROWS:
        return len(values) < 1000
    trim = 2 + len(some) // 35
    low, high = some[trim], some[-1 - trim]
    reach = max(np.fmax.reduce(values) - high, low - np.fmin.reduce(values))
    return bool(reach <= _APART * (high - low))


def distances(values: Vector, expected: float = 1.0, log_widths: float = 0.0) -> Vector:
    """Give how far each value is from the bulk, in widths of the bulk, or 0 if it is not far out.

    The commonest value, such as the 0 of a column of claims, is no part of the bulk. A skewed
    column is judged on the log scale too, where a far value is some `log_widths` away as well.
    """
    found = np.zeros(len(values))
    if _is_compact(values):
        return found
    some = values[:: 1 + len(values) // (4 * _MOST_ROWS)]
    distinct, counts = np.unique(some[np.isfinite(some)], return_counts=True)
    if len(distinct) < 3:
        return found
    mode = distinct[counts.argmax()] if 5 * counts.max() > counts.sum() else np.nan
    bulk = some[np.isfinite(some) & (some != mode)]
    if len(bulk) < _LEAST_ROWS:
        return found
    trim = max(int(0.02 * len(bulk)), 1 + (len(bulk) > 60))
    low, high = np.sort(bulk)[[trim, -1 - trim]]
    low = np.fmin(low, mode)
    high = np.fmax(high, mode)
    width = (high - low) or np.inf
    n = len(values) * len(bulk) // len(some)
    above = high + _APART * width
    below = low - _APART * width
    middle = np.median(bulk)
    logs = np.log(bulk[bulk > 0])
    if low >= 0 and len(logs) >= _LEAST_ROWS and high - middle > _SKEWED * (middle - low):
        first = np.log(low) if low else np.quantile(logs, 0.02)
        last = np.log(high)
        end = max(_tail_end(logs, n, expected), last + log_widths * (last - first))
        above = max(high + _APART_IF_SKEWED * width, np.exp(min(end, 700)))
    else:
        above = max(above, _tail_end(bulk, n, expected))
        below = min(below, -_tail_end(-bulk, n, expected))
    far = np.isfinite(values) & ((values > above) | (values < below))
    found[far] = np.maximum(values[far] - high, low - values[far]) / width
    return found


def find_wild(problem: Problem) -> list[WildRow]:
    """Give the wild rows of a problem in memory, the wildest first."""
    rows = problem.rows.batch
    if len(rows) < _LEAST_ROWS:
        return []
    X = rows.design.take_rows(rows.index)
    y = rows.y
    names = problem.terms.column_names
    sizes = _far_predictors(problem, X)
    in_target = np.zeros(len(y)) if problem.n_classes else distances(y, len(y))
    in_predictors = np.max([np.zeros(len(y)), *sizes.values()], axis=0)
    far = np.flatnonzero(np.maximum(in_target, in_predictors))
    if not len(far):
        return []
    others = np.delete(np.arange(len(y)), far)
    if len(others) < _LEAST_ROWS:
        return []
    others = np.sort(np.random.default_rng(0).permutation(others)[:_MOST_ROWS])
    features = strongest_columns(
        X, y, others, far, list(sizes), rows.all_offset is not None and rows.offset
    )
    light = np.sqrt(np.minimum(rows.weights / np.median(rows.weights), 1.0))
    judge = _Judge(features, len(others), light[np.append(others, far)], len(y))
    wild = ~judge.explained(y[np.append(others, far)], problem.n_classes, in_predictors[far] == 0)
    # A slip is in one cell. A row that is far out in several predictors is a real giant.
    low, high = np.quantile(features[: len(others)], [0.02, 0.98], axis=0)
    apart = np.maximum(features - high, low - features)[len(others) :] * reciprocal(high - low)
    wild &= (np.sum(apart > _APART, axis=1) < 2) | (in_target[far] > 0)
    for j, size in sizes.items():
        absurd = (size[far] > _ABSURD) & (in_target[far] == 0)
        wild |= absurd & (distances(_column(X, j), RARELY, 1.5)[far] > 0) if absurd.any() else False
    if problem.n_classes:  # a rare class has no row to spare
        wild &= np.bincount(y.astype(np.intp))[y[far].astype(np.intp)] >= 10
    response = problem.roles.response
    found = []
    for at in far[wild]:
        causes = {names[j]: size[at] for j, size in sizes.items()}
        causes[response.name if response else "y"] = in_target[at]
        name = max(causes, key=causes.__getitem__)
        found.append(WildRow(int(rows.index[at]), name, float(causes[name])))
    return sorted(found, key=lambda row: -row.size)


def _column(X: Design, j: int) -> Vector:
    return X.take_columns(np.array([j])).to_array()[:, 0]


def _far_predictors(problem: Problem, X: Design) -> dict[int, Vector]:
    """Give the distances in each column of plain numbers that has a value far out."""
    encoder = problem.encoder
    places = []
    start = 0
    for product in encoder.products:
        variable = encoder.variables[product[0][0]]
        derived = isinstance(variable, Indicator) or variable.levels is not None
        derived |= isinstance(variable, DatePart) and variable.is_cycle
        places += [start] * (len(product) == 1 and variable.width == 1 and not derived)
        start += encoder.size(product)
    return {j: sizes for j in places if (sizes := distances(_column(X, j))).any()}


def strongest_columns(
    X: Design, y: Array, others: Indices, far: Indices, needed: list[int], offset: Any
) -> Matrix:
    """Give the ordinary rows and then the far ones, in the columns that best explain the target."""
    ordinary = X.take_rows(others).to_matrix()
    most = min(_MOST_COLUMNS, len(others) // 4)
    chosen = np.arange(X.shape[1])
    if len(chosen) > most:
        ranks = y[others].argsort().argsort() - (len(others) - 1) / 2
        squares = (ordinary.power(2) if sp.issparse(ordinary) else ordinary**2).mean(axis=0)
        variances = np.maximum(squares - ordinary.mean(axis=0) ** 2, 0)
        strength = np.abs(ranks @ ordinary) * reciprocal(np.sqrt(variances))
        chosen = np.union1d(np.argsort(-strength)[:most], needed[:most]).astype(np.intp)
    rows = np.append(others, far)
    values = X.take_rows(rows).take_columns(chosen).to_array()
    return values if offset is False else np.column_stack([values, offset[rows]])


class _Judge:
    """Ridge fits to the first `n` rows of some features, which judge the rows after those."""

    def __init__(self, features: Matrix, n: int, scales: Vector, n_rows: int) -> None:
        self._features = features
        self._n = n
        self._scales = scales
        self._n_rows = n_rows

    def explained(self, y: Vector, n_classes: int, has_usual_predictors: Mask) -> Mask:
        n, every = self._n, np.ones(len(y), np.bool_)
        if n_classes:
            marks = 1.0 * (y[:, None] == np.arange(n_classes == 2, n_classes))
            return np.asarray(np.all([self._fits(each, every, None) for each in marks.T], axis=0))
        low, middle, high = np.quantile(y[:n], [0.02, 0.5, 0.98])
        has_logs = low >= 0 or (middle > 0 and high - middle > 2 * (middle - low))
        # Without a log scale, a power law has to show on the raw one.
        tail_end = _tail_end if has_logs else _growing_tail_end
        found = self._fits(y, every, has_usual_predictors, tail_end)
        if has_logs and np.sum(y[:n] > 0) >= _LEAST_ROWS:
            logs = np.log(np.where(y > 0, y, 1.0))
            by_logs = (y[n:] > 0) & self._fits(logs, y > 0, has_usual_predictors)
            if (has_usual_predictors & ~found & ~by_logs).any():
                by_logs &= ~has_usual_predictors | self._fits(
                    logs, y > 0, has_usual_predictors, _normal_tail_end
                )
            found |= by_logs
        return found

    def _fits(
        self, y: Vector, usable: Mask, may_bend: Mask | None, tail_end: TailEnd = _tail_end
    ) -> Mask:
        """Mark the far rows that are explained. `may_bend` is None if y marks a class."""
        train = usable & (np.arange(len(y)) < self._n)
        features = self._best_scales(y, train)
        predictions, errors = _ridge(features, y, train)
        if may_bend is None:  # a prediction cannot be too sure of the right class
            predictions = np.where(y > 0, np.minimum(predictions, 1), np.maximum(predictions, 0))
        found = self._within((y - predictions) / errors, train, tail_end)
        if may_bend is None or found.all():
            return found
        bent, wider = _ridge(_with_bends(features, predictions, y, train), y, train)
        errors = np.minimum(wider, 1.5 * errors)  # a curve's own doubt must not excuse anything
        found |= may_bend & self._within((y - bent) / errors, train, tail_end)
        if (alike := may_bend & ~found & usable[self._n :]).sum() > 1:
            # Several far rows may explain one another, as the few rows of one dear level do.
            again = _ridge(features, y, train | np.append(np.zeros(self._n, np.bool_), alike))[0]
            found |= alike & (np.abs(y - again) < np.abs(y - predictions) / 2)[self._n :]
        return found

    def _within(self, residuals: Vector, train: Mask, tail_end: TailEnd) -> Mask:
        residuals = residuals * self._scales
        both = np.abs(residuals[train])
        ends = (tail_end(side * residuals[train], self._n_rows) for side in (-1, 1))
        below, above = (max(end, 2.5 * np.quantile(both, 0.95)) for end in ends)
        return (residuals[self._n :] >= -below) & (residuals[self._n :] <= above)

    def _best_scales(self, y: Vector, train: Mask) -> Matrix:
        """Put each skewed column that is never negative on the scale that suits y better."""
        raw = self._features
        ordinary = self._features[train]
        skewed = (raw.min(axis=0) >= 0) & (ordinary.max(axis=0) > 3 * np.median(ordinary, axis=0))
        least = np.where(ordinary > 0, ordinary, np.inf).min(axis=0)
        shift = np.where(np.isfinite(least), least, 1.0) * (raw.min(axis=0) <= 0)
        logs = np.log(np.where(skewed, raw + shift, 1.0))

        def strength(values: Matrix) -> Vector:
            centred = values[train] - values[train].mean(axis=0)
            return np.asarray(np.abs(y[train] @ centred) * reciprocal(centred.std(axis=0)))

        return np.where(skewed & (strength(logs) > strength(raw)), logs, raw)


def _with_bends(X: Matrix, predictions: Vector, y: Vector, train: Mask) -> Matrix:
    """Add the few squares and cubes, of columns or of the predictions, that explain most more."""
    every = np.column_stack([X, predictions])
    every = (every - every[train].mean(axis=0)) * reciprocal(every[train].std(axis=0))
    powers = np.hstack([every**2, every**3 - 3 * every])
    centred = powers[train] - powers[train].mean(axis=0)
    gains = np.abs((y - predictions)[train] @ centred) * reciprocal(centred.std(axis=0))
    return np.column_stack([X, powers[:, np.argsort(-gains)[: min(8, train.sum() // 15)]]])


def _ridge(X: Matrix, y: Vector, train: Mask) -> tuple[Vector, Vector]:
    """Predict each row from the training rows other than itself. Give the relative errors too."""
    ranges = np.ptp(X[train], axis=0)
    scales = reciprocal(np.where(ranges > 0, np.maximum(X[train].std(axis=0), ranges / 8), 0.0))
    X = (X - X[train].mean(axis=0)) * scales
    centre = y[train].mean()
    inverse = np.linalg.inv(X[train].T @ X[train] + 0.01 * np.eye(X.shape[1]))
    fitted = centre + X @ (inverse @ ((y[train] - centre) @ X[train]))
    leverages = np.sum((X @ inverse) * X, axis=1) + 1 / train.sum()
    kept = np.where(train, np.maximum(1 - leverages, 1e-6), 1.0)
    errors = np.where(train, kept**-0.5, np.sqrt(1 + leverages))
    return y - (y - fitted) / kept, errors


def wild_in_words(rows: Sequence[WildRow], labels: Sequence[Any]) -> str:
    """Name some rows by their labels, each with the column that is wild in it."""
    by_column: dict[str, list[Any]] = {}
    for row, label in sorted(zip(rows[:12], labels, strict=False)):
        by_column.setdefault(row.column, []).append(label)
    parts = [
        f"row{'s' * (len(in_column) > 1)} {in_words(list(map(str, in_column)))} in {name!r}"
        for name, in_column in by_column.items()
    ]
    return "; ".join(parts) + f"; and {len(rows) - 12:,} more" * (len(rows) > 12)
