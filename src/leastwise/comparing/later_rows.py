"""Predict later rows from earlier ones, where a table has a date.

The recommended method is fitted again to the rows before each of a few dates. Its errors after
them say how it does on later rows, whether to extend its trend, and how wide their intervals are.
"""

import re
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.comparing.nested_cv import FOLD_EFFORT, fit_method
from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.planning import Budget
from leastwise.comparing.recommendation import Entry, LaterRows
from leastwise.comparing.subject_effects import SubjectRows, compared_scores, mean_loss
from leastwise.core.errors import InputError
from leastwise.core.processes import process_map
from leastwise.core.threads import parallel_map
from leastwise.core.types import Array, Indices, Vector
from leastwise.data.columns import dates
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.offset import read_offset
from leastwise.fitting.methods import Method
from leastwise.inference.conformal import LaterErrors, residual_quantiles, widened
from leastwise.inputs.problem import Problem
from leastwise.preparing.columns import quantities
from leastwise.preparing.memory import MemoryDataset
from leastwise.results.result import FitResult
from leastwise.tuning.folds import Fold, Folds

_ORIGINS = np.array([0.5, 0.6, 0.7, 0.8, 0.9])  # the shares of the rows that come before each
_MANY_ROWS = 2000  # with more, the last three origins are enough
_MOST_PREDICTED = 20_000
_LEAST_ROWS, _INNER_FOLDS = 20, 3
_DRIFTS_PER_BLOCK = 1.5  # the degrees of freedom in the mean square of one random walk


class _Forecast(NamedTuple):
    """The rows of two blocks after one origin."""

    places: Indices
    days_ahead: Vector
    is_next: Array
    """Whether a row is in the first of those blocks."""
    scores: Array
    """With the trend extended, and with it held where it was."""


def date_of(dataset: MemoryDataset) -> str | None:
    """Name the date of the rows themselves. Of several, that is the latest."""
    columns = dataset.formula.columns
    names = [
        name
        for name in dict.fromkeys(
            v.column for v in dataset.formula.variables if isinstance(v, DatePart)
        )
        if not re.search(r"\b(birth\w*|born|dob)\b", dates.words_of(name))
    ]
    days = quantities(dataset.frame, names, columns)
    usable = [
        (np.median(each[~np.isnan(each)]), name)
        for name, each in zip(names, days.T, strict=True)
        if np.isnan(each).mean() < 0.5
    ]
    return max(usable)[1] if usable else None


def with_later_rows(dataset: MemoryDataset, budget: Budget, method: Method, entry: Entry) -> Entry:
    name = date_of(dataset)
    if name is None:
        return entry
    dataset = dataset.unpooled() if method.tuned()._shrinks_levels else dataset
    problem = dataset.problem
    days = quantities(dataset.frame, [name], dataset.formula.columns)[:, 0]
    index = problem.rows.batch.index
    index = index[~np.isnan(days[index])]
    shares = _ORIGINS[-3:] if len(index) > _MANY_ROWS else _ORIGINS
    edges = np.unique([*np.quantile(days[index], shares, method="lower"), days[index].max()])
    run = partial(_forecast, dataset, budget.nested, method, entry, name, days, index)
    spans = [edges[np.minimum([k, k + 1, k + 2], len(edges) - 1)] for k in range(len(edges) - 1)]
    side_by_side = process_map if budget.forks([method]) else parallel_map
    forecasts = [each for each in side_by_side(run, spans) if each is not None]
    if len(forecasts) < 2:
        return entry
    places, ahead, is_next = map(
        np.concatenate, zip(*(each[:3] for each in forecasts), strict=True)
    )
    rows = problem.rows.batch.subset(places)
    family = problem.family
    both = np.concatenate([each.scores for each in forecasts], axis=1)
    losses = [
        mean_loss(family, rows.y[is_next], rows.weights[is_next], each[is_next]) for each in both
    ]
    result = entry.model._result
    holds_trend = losses[1] < losses[0]
    last_day = float(edges[-1])
    if holds_trend:
        result = result.with_trend_held(name, last_day)
    y, means = rows.y, family.inverse_link(both[int(holds_trend)])
    if family.is_quadratic and dataset.formula.offset is not None:
        offset = read_offset(dataset.formula.offset, dataset.frame)[places]
        y, means = y + offset, means + offset
    if result.residual_quantiles is not None and result.spread is not None:
        usual = entry.loss if entry.known is None else entry.known.loss
        drift = np.clip(1 - usual / (min(losses) or np.inf), 0.0, 1.0)
        df = _DRIFTS_PER_BLOCK * len(forecasts) / max(drift**2, 1e-6)
        sizes = np.abs(
            result.spread.scores((y - means) / result.family.deviations(means), means, rows.weights)
        )
        result = replace(result, later_errors=_growing_errors(name, last_day, sizes, ahead, df))
    horizon = float(np.median(np.diff(edges)))
    later = LaterRows(
        name,
        min(losses),
        y[is_next],
        means[is_next],
        rows.weights[is_next],
        horizon,
        losses[0] if holds_trend else None,
    )
    return replace(entry, model=entry.model._with_result(result), later=later)


def _growing_errors(
    name: str, last_day: float, sizes: Vector, ahead: Vector, df: float
) -> LaterErrors:
    """Let the variance grow as that of a random walk or of a wrong trend, whichever fits."""
    squares = np.minimum(sizes, np.quantile(sizes, 0.99)) ** 2 + 1e-300

    def criterion(errors: LaterErrors) -> float:
        variances = errors.factors(ahead) ** 2
        return float(np.log(np.mean(squares / variances)) + np.log(variances).mean())

    growths = np.append(0.0, np.geomspace(0.1, 1000, 25) / ahead.max())
    trials = (
        LaterErrors(name, last_day, float(growth), power, np.empty(0))
        for power in (1.0, 2.0)
        for growth in growths
    )
    best = min(trials, key=criterion)
    quantiles = residual_quantiles(sizes / best.factors(ahead), np.ones(len(sizes)), len(sizes))
    return best._replace(quantiles=widened(quantiles, df))


def _earlier_problem(problem: Problem, nested: NestedFolds, earlier: Indices) -> Problem:
    """Give some rows, to be tuned on what the comparison's folds have of them."""
    is_earlier = np.zeros(len(problem.rows.batch.all_y), np.bool_)
    is_earlier[earlier] = True
    splits = (
        [each[is_earlier[each]] for each in split]
        for split in nested.coarse(range(len(nested.folds)), _INNER_FOLDS)
    )
    part = problem.rows.part
    folds = [Fold(part(train), part(test)) for train, test in splits if len(train) and len(test)]
    if not folds or (
        problem.n_classes and not part(earlier).class_weights(problem.n_classes).all()
    ):
        raise InputError("These rows are too few to fit.")
    return replace(problem.within(Folds(part(earlier), folds)), unit_free=True)


def _forecast(
    dataset: MemoryDataset, nested: NestedFolds, method: Method, entry: Entry, name: str,
    days: Vector, index: Indices, span: Vector,
) -> _Forecast | None:  # fmt: skip
    origin, middle, end = span
    earlier = index[days[index] <= origin]
    later = index[(days[index] > origin) & (days[index] <= end)]
    later = later[:: 1 + len(later) // _MOST_PREDICTED]
    if len(earlier) < _LEAST_ROWS:
        return None
    batch = dataset.problem.rows.batch
    try:
        problem = _earlier_problem(dataset.problem, nested, earlier)
        model, _ = fit_method(
            method,
            replace(problem, effort=FOLD_EFFORT, only_scored=True),
            entry.model._fit_intercept,
        )
    except InputError:
        return None

    def scores_of(result: FitResult, places: Indices) -> Array:
        scores = result.scores(result.encoder.transform(dataset.frame.iloc[places]))
        return np.asarray(scores.reshape(len(places), -1) + batch.subset(places).offset[:, None])

    result = model._result
    by_subject: Array = np.zeros(1)
    if entry.known is not None and dataset.plan.subjects is not None:
        codes = dataset.plan.subjects.codes(dataset.frame)
        history = SubjectRows.of(result, batch.subset(earlier), scores_of(result, earlier), codes)
        start = np.zeros((codes.max() + 1, history.scores.shape[1]))
        by_subject = history.effects(entry.known.penalty, start)[codes[later]]
    both = (scores_of(each, later) for each in (result, result.with_trend_held(name, origin)))
    scores = np.array([compared_scores(result, each + by_subject) for each in both])
    return _Forecast(later, days[later] - origin, days[later] <= middle, scores)
