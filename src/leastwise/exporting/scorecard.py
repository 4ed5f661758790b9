"""A model of two classes as whole points for each band of a number, and for each level."""

from dataclasses import replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from leastwise.core.errors import InputError, collecting, listing
from leastwise.core.options import either, option
from leastwise.core.types import Array, Indices, Table, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.column import RARE_LEVEL, Column
from leastwise.data.columns.replay import read_with_strays
from leastwise.data.encoding.review import NO_LEVEL, columns_of
from leastwise.effects.explanations import Inputs, inputs_by_term, parts_of_design
from leastwise.exporting.bands import cuts_for
from leastwise.inputs.arguments import number
from leastwise.results.class_order import event_class
from leastwise.results.result import FitResult
from leastwise.results.training import MOST_BANDED

MISSING, OTHER = "(missing)", "(other)"
_ROWS = 2000  # that stand for training, where no rows are given
_VALUES = 200  # of a number, on which its bands are chosen
_MOST_BANDS, _MOST_IN_A_PAIR = 10, 5
_MOST_LINES = 20_000


class Band(NamedTuple):
    """From `low` up to, but not including, `high`. Anything else has one value, and no ends."""

    label: str
    values: Array
    low: float = np.nan
    high: float = np.nan


class _Card:
    def __init__(self, result: FitResult, data: Table, points_per_unit: float) -> None:
        roles = replace(result.roles, answers_every_row=True)
        self._result = result = replace(result, roles=roles, groups=())
        self._factor = points_per_unit
        self._columns = columns_of(result.encoder, roles)
        self._by_term = inputs_by_term(result)
        self.parts = sorted(dict.fromkeys(self._by_term), key=len)
        self.rows = self._like_training() if data is None else self._read(data)

    def _column(self, name: str) -> Column:
        return self._columns.get(name, Column())

    def _read(self, data: Table) -> pd.DataFrame:
        frame = frames.as_frame(data)
        frame = pd.DataFrame(np.asarray(data)).add_prefix("x") if frame is None else frame
        names = self._result.encoder.sources
        frames.require_columns(frame, names)
        return read_with_strays(frame[names], self._columns)[0].reset_index(drop=True)

    def _like_training(self) -> pd.DataFrame:
        """Give rows whose columns are each spread as in training, and are unrelated."""
        result, rng = self._result, np.random.default_rng(0)
        columns: dict[str, Any] = {}
        for name in result.encoder.sources:
            column = self._column(name)
            if column.kind == "labels":
                shares = (result.level_shares or {}).get(name) or dict.fromkeys(column.levels, 1.0)
                chances = np.array(list(shares.values()))
                columns[name] = rng.choice(
                    np.array(list(shares), object), _ROWS, p=chances / chances.sum()
                )
            elif name in result.percentiles:
                columns[name] = rng.permutation(np.resize(result.percentiles[name], _ROWS))
            else:
                raise InputError(
                    f"The model does not know how {name!r} was spread in training, so its bands "
                    f"need rows. Pass some: {either('scorecard(data)', '--data FILE')}."
                )
        return pd.DataFrame(columns)

    def exact(self, inputs: Inputs, frame: pd.DataFrame) -> Vector:
        """Give a part's points, before any banding. A row with no answer has NaN."""
        part = self._result.only(np.flatnonzero([each == inputs for each in self._by_term]))[0]
        points = np.full(len(frame), np.nan)
        review = part.review(frame[list(inputs)], part.usual_unknown)
        if review.answered.any():
            design = part.encoded(review.frame, "the model", part.usual_unknown)
            points[review.answered] = parts_of_design(part, design).values[inputs][:, 0]
        return np.asarray(self._factor * points)

    def bands(self, name: str, in_pair: bool) -> list[Band]:
        column = self._column(name)
        if column.kind == "labels":
            levels = [each for each in column.levels if each != RARE_LEVEL]
            values = [*levels, None, NO_LEVEL]
            return [
                Band(k, np.array([v], object))
                for k, v in zip([*levels, MISSING, OTHER], values, strict=True)
            ]
        x = frames.to_numbers(name, self.rows[name])
        x = np.sort(x[np.isfinite(x) & ~frames.is_among(x, column.codes)])
        if not len(x):
            raise InputError(f"Column {name!r} has no value in these rows. Pass rows that have it.")
        x = (
            x[((np.arange(_VALUES) + 0.5) * len(x) / _VALUES).astype(np.intp)]
            if len(x) > _VALUES
            else x
        )
        heights = (
            x.searchsorted(x).astype(np.float64)
            if in_pair
            else self.exact((name,), pd.DataFrame({name: x}))
        )
        ends = [-np.inf, *cuts_for(x, heights, _MOST_IN_A_PAIR if in_pair else _MOST_BANDS), np.inf]
        found = [
            Band(_between(a, b, column.unit == "%"), x[(x >= a) & (x < b)], a, b)
            for a, b in pairwise(ends)
        ]
        found += [Band(frames.label(code), np.array([code])) for code in column.codes]
        return [*found, Band(MISSING, np.array([np.nan]))]

    def points(self, inputs: Inputs, sides: list[list[Band]]) -> Array:
        """Give the mean points of each band, or of each two. The first side runs slowest."""
        values = [
            [band.values[:: 1 + len(band.values) // 20 * (len(sides) > 1)] for band in side]
            for side in sides
        ]
        owners = [np.arange(len(side)).repeat(list(map(len, side))) for side in values]
        places = np.indices(list(map(len, owners))).reshape(len(sides), -1)
        frame = pd.DataFrame(
            {
                k: np.concatenate(side)[at]
                for k, side, at in zip(inputs, values, places, strict=True)
            }
        )
        cells = np.ravel_multi_index(
            [each[at] for each, at in zip(owners, places, strict=True)], list(map(len, sides))
        )
        return np.bincount(cells, self.exact(inputs, frame)) / np.bincount(cells)

    def places(self, name: str, bands: list[Band]) -> Indices:
        """Give each row's band."""
        values, labels = self.rows[name], pd.Index([band.label for band in bands])
        if self._column(name).kind == "labels":
            named = values.astype(object).map(frames.label, na_action="ignore")
            found = labels[:-2].get_indexer(pd.Index(named))
            is_gap = values.isna() | (named == frames.GAP_LEVEL)
            return np.where(found >= 0, found, np.where(is_gap, len(bands) - 2, len(bands) - 1))
        x = frames.to_numbers(name, values)
        places = np.searchsorted(
            [band.high for band in bands if not np.isnan(band.high)], x, "right"
        )
        for k, band in enumerate(bands[:-1]):
            places[np.isnan(band.low) & (x == band.values[0])] = k
        return np.where(np.isfinite(x), places, len(bands) - 1)


def _between(low: float, high: float, in_percent: bool) -> str:
    first, last = (
        f"{100 * each:,.12g}%" if in_percent else f"{each:,.12g}" for each in (low, high)
    )
    if np.isinf(low):
        return "any value" if np.isinf(high) else f"under {last}"
    return f"{first} or more" if np.isinf(high) else f"{first} to under {last}"


def _refuse_unsuitable(result: FitResult) -> None:
    labels = result.predicted_labels
    if labels is None or len(labels) != 2 or result.family.link != "logit" or result.predictor:
        raise InputError(
            "A scorecard is for a model of the log-odds of two classes, and this is not one."
        )
    if result.roles.offset is not None:
        raise InputError("A scorecard has no place for an offset. Fit the model without it.")
    columns = result.encoder.columns
    if dated := [name for name, each in columns.items() if each.kind in ("date", "duration")]:
        raise InputError(
            f"A scorecard cannot band the dates or durations of {listing(dated)}. Turn them into "
            f"numbers, such as an age, or leave them out with {either('drop=', '--drop')}."
        )
    if wide := [":".join(each) for each in inputs_by_term(result) if len(each) > 2]:
        raise InputError(
            f"A scorecard takes inputs and pairs, and not {listing(wide)}. Drop such terms."
        )
    if (count := len(result.encoder.sources)) > MOST_BANDED:
        raise InputError(
            f"A scorecard has {MOST_BANDED} inputs at most, and this model {count:,}. Use the "
            "lasso."
        )


def scorecard(
    result: FitResult, data: Table, points: Any, odds: Any, doubling: Any
) -> pd.DataFrame:
    result = replace(result, inference=None).named().needed()
    _refuse_unsuitable(result)
    points = number(option("points").rstrip("="), points, -np.inf)
    odds = number(option("odds").rstrip("="), odds, exclusive=True)
    doubling = number(option("points_to_double").rstrip("="), doubling, exclusive=True)
    base = float(
        np.sum(result.intercept) + np.sum(0 if result.term_means is None else result.term_means)
    )
    event = event_class(result, result.positive_share or float(expit(base)))
    factor = (1 - 2 * event) * doubling / np.log(2)
    base = points - doubling * np.log2(odds) + factor * base
    with collecting():  # a gap and a new level are asked for on purpose
        card = _Card(result, data, factor)
        shifts = np.full(len(card.rows), round(base) - base)
        lines: list[dict[str, Any]] = [
            {"input": "base", "band": "every row", "points": round(base)}
        ]
        for inputs in card.parts:
            sides = [card.bands(name, len(inputs) > 1) for name in inputs]
            if len(lines) + np.prod(list(map(len, sides))) > _MOST_LINES:
                raise InputError(
                    f"With {':'.join(inputs)!r}, the scorecard would pass its limit of "
                    f"{_MOST_LINES:,} lines. Merge rare levels."
                )
            whole = card.points(inputs, sides).round()
            places = [card.places(*each) for each in zip(inputs, sides, strict=True)]
            shifts += whole[np.ravel_multi_index(places, list(map(len, sides)))] - card.exact(
                inputs, card.rows
            )
            cells = zip(product(*sides), whole, strict=True)
            lines += [_line(inputs, bands, each) for bands, each in cells if not np.isnan(each)]
    table = pd.DataFrame(lines).drop_duplicates(ignore_index=True)
    table = table[[*table.columns.drop("points"), "points"]]
    typical, largest = np.sqrt(np.nanmean(shifts**2)), np.nanmax(np.abs(shifts))
    against = (
        f"{result.roles.response_name} = {frames.label(np.asarray(result.predicted_labels)[event])}"
    )
    rows = "rows like those of training" if data is None else f"these {len(shifts):,} rows"
    note = (
        f"A row's score is the sum of its points. {points:g} points are odds of {odds:g} to 1 "
        f"against {against}, and each {doubling:g} more double those odds. In {rows}, banding and "
        f"rounding move a score by about {typical:.1f} points, and by {largest:.0f} at most."
    )
    table.attrs = {"note": note, "typical_shift": float(typical), "largest_shift": float(largest)}
    return table


def _line(inputs: Inputs, bands: tuple[Band, ...], points: float) -> dict[str, Any]:
    line: dict[str, Any] = {"points": int(points)}
    for prefix, name, band in zip(("", "with_"), inputs, bands, strict=False):
        fields = {"input": name, "band": band.label, "low": band.low, "high": band.high}
        line |= {prefix + key: value for key, value in fields.items()}
    return line
