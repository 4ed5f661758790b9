"""What a comparison's held-out predictions give: a table of them, and intervals for new rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.recommendation import Entry
from leastwise.core.errors import InputError, collecting
from leastwise.core.families import Family
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices, Vector
from leastwise.data.columns.frames import class_codes
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.offset import read_offset
from leastwise.inference.conformal import Spread, calibrate, residual_quantiles
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.spec import read_weights
from leastwise.results.class_order import event_class

_MOST_ROWS = 50_000  # of a stream, whose held-out errors set its intervals


class HeldOut(NamedTuple):
    """The rows that were held out, with what one method predicted for them."""

    places: Indices
    y: Vector
    weights: Vector
    means: Array
    """For classes, the probability of each."""
    exposures: Vector
    """The exponential of the offset under a log link, and otherwise 1."""
    event: int = 1
    """Of two classes, the one to catch."""


def held_out(scored: Dataset, nested: NestedFolds, entry: Entry) -> HeldOut | None:
    if entry.predictions is None:
        return None
    tested = nested.tested[: len(entry.fold_weights)]
    rows = scored.problem.rows.batch.subset(np.concatenate([nested.folds[k] for k in tested]))
    family = scored.problem.family
    y = rows.y
    offset = entry.model._result.roles.offset
    means = family.inverse_link(entry.predictions)
    if family.is_quadratic and isinstance(scored, MemoryDataset):  # it was taken off the target
        of_model, main = (
            0.0 if each is None else read_offset(each, scored.frame)[rows.index]
            for each in (offset, scored.formula.offset)
        )
        y, means = y + main, means + of_model
    exposures = np.exp(rows.offset * (family.kind == "glm" and family.link == "log"))
    found = HeldOut(rows.index, y, rows.weights, means, exposures)
    if scored.problem.n_classes != 2:
        return found
    share = scored.problem.rows.class_weights(2)[1] / scored.problem.rows.total_weight
    return found._replace(event=event_class(entry.model._result, share))


def loss_with_rows_set_aside(dataset: Dataset, entry: Entry) -> float:
    """Give a method's held-out loss, had the rows that were set aside been scored too."""
    assert dataset.plan.aside is not None
    result = entry.model._result
    frame = dataset.plan.aside.rows
    name = dataset.spec.weights
    y = result.roles.target(frame)
    family = dataset.problem.family
    labels = family.labels
    y = np.asarray(y if labels is None else class_codes(y, labels), np.float64)
    with collecting():
        scores = entry.model._scores(frame, "typical")
    scores = scores.reshape((len(y), 1) if family.n_scores == 1 else (len(y), 1, -1))
    with np.errstate(over="ignore", invalid="ignore"):
        losses = family.deviance(y, scores)[:, 0] / (1 if family.classes is None else 2)
    weights = np.ones(len(y)) if name is None else read_weights(name, frame)
    total = entry.loss * entry.weights.sum() + weights @ np.nan_to_num(losses, nan=np.inf)
    return float(total / (entry.weights.sum() + weights.sum()))


def prediction_frame(
    dataset: Dataset, scored: Dataset, nested: NestedFolds, entries: list[Entry]
) -> pd.DataFrame:
    if not (isinstance(dataset, MemoryDataset) and isinstance(scored, MemoryDataset)):
        raise InputError("A streamed comparison keeps no rows. Pass the data as one frame.")
    used = dataset.problem.rows.batch.index
    classes = dataset.problem.family.classes
    tables = {}
    for entry in entries:
        found = held_out(scored, nested, entry)
        assert found is not None
        places = found.places if scored.origins is None else scored.origins[found.places]
        means = pd.DataFrame(found.means.reshape(len(places), -1))
        if scored.origins is None:
            means = means.set_axis(places)
        else:  # a row of counts was dealt to several folds
            weights = pd.Series(found.weights)
            means = (
                means.mul(weights / weights.groupby(places).transform("sum"), axis=0)
                .groupby(places)
                .sum()
            )
        means = means.reindex(used).set_axis(dataset.frame.index[used])
        several = classes is not None and len(classes) > 2
        tables[entry.name] = (
            means.set_axis(pd.Index(np.asarray(classes)), axis=1) if several else means.iloc[:, -1]
        )
    return pd.concat(tables, axis=1, names=["method", "class"][: 1 + several])


def with_intervals(scored: Dataset, nested: NestedFolds, entry: Entry, is_best: bool) -> Entry:
    """Give a regression the spread of its held-out errors. On a stream, only the best gets it."""
    problem, result = scored.problem, entry.model._result
    has_dates = any(isinstance(each, DatePart) for each in result.encoder.variables)
    may_depend = nested.time_ordered or problem.cv_groups is not None or has_dates
    has_its_own = result.inference is not None and not result.family.is_quadratic
    has_none = result.classes is not None or result.family.name in ("cox", "quantile")
    if has_none or problem.family.name == "quantile" or (has_its_own and not may_depend):
        return entry
    groups = None
    if (found := held_out(scored, nested, entry)) is not None:
        places, y, weights, means = found[:4]
        if nested.time_ordered:
            groups = np.repeat(nested.tested, [len(nested.folds[k]) for k in nested.tested])
            groups = groups[: len(y)]
        elif problem.cv_groups is not None:
            groups = problem.cv_groups[places]
    elif is_best and problem.rows.rereadable:
        stride = 1 + len(problem.rows) // _MOST_ROWS
        pieces = problem.rows.each(partial(_some_rows, problem.family, stride), entry.fits)
        y, weights, means = np.hstack(pieces)
    else:
        return entry
    spread: Spread | None = None
    if found is None and result.roles.offset is not None and result.family.is_quadratic:
        # A stream's rows have the offset taken off, so they say nothing of the predictions.
        quantiles = residual_quantiles(np.abs(y - means), weights, len(y))
    else:
        deviations = result.family.deviations(means)
        spread, quantiles = calibrate(y, means, deviations, weights, problem.is_table(), groups)
    result = replace(result, residual_quantiles=quantiles, spread=spread)
    return replace(entry, model=entry.model._with_result(result))


def _some_rows(family: Family, stride: int, fit: tuple[DataSource, CoefPath]) -> Array:
    """Give the targets, the weights and the predictions of some of a fold's rows."""
    source, path = fit

    def take(rows: Rows) -> Array:
        rows = rows.subset(rows.index[::stride])
        return np.array([rows.y, rows.weights, family.inverse_link(rows.predictions(path)[:, 0])])

    return np.asarray(source.map_reduce(take, partial(np.append, axis=1)))
