"""What each input variable does to the average prediction: its effect, and its curve."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Indices, Vector
from leastwise.data import dates, frames
from leastwise.data.date_parts import YEAR
from leastwise.estimators.averaging import Average, Averager

Tabulate = Callable[[list[Average]], pd.DataFrame]
"""From averages to a table: a row for each at its first target or class, then at its second."""

_STEP, _WIDE_STEP = 1e-5, 0.25  # in standard deviations
_FEW_VALUES, _GRID = 20, 50


def effects(rows: Averager, tabulate: Tabulate) -> pd.DataFrame:
    found = [each for name in rows.names for each in _effects_of(rows, name)]
    if not found:
        raise InputError("The model has no input variable, so it has no effects.")
    names, averages = zip(*found, strict=True)
    index = pd.Index(names, name="variable")
    if (outputs := _outputs(rows)) is not None:
        index = pd.MultiIndex.from_product([outputs, index])
    return tabulate(list(averages)).set_axis(index)


def _outputs(rows: Averager) -> "pd.Index[Any] | None":
    classes, targets = rows.result.classes, rows.result.target_names
    if classes is not None and len(classes) > 2:
        return pd.Index(classes, name="class")
    return pd.Index(targets, name="target") if len(targets) > 1 else None


def _effects_of(rows: Averager, name: str) -> Iterator[tuple[str, Average]]:
    levels, share = rows.levels(name), rows.share
    none: Indices = np.empty(0, np.intp)
    nothing = Average(np.zeros(rows.scores.shape[1]), None, none)
    if levels is None:
        yield name, _mean_slope(rows, name) if rows.is_read(name) else nothing
        for indicator in rows.indicators(name):
            if name in rows.used and (pair := rows.marking(indicator)):
                (before, weights), after = pair
                yield indicator.name, rows.average(after, (before, -weights))
            else:
                yield indicator.name, nothing
        return
    for level in levels[1:]:
        changes = ({name: level}, share), ({name: levels[0]}, -share)
        yield f"{name}[T.{level}]", rows.average(*changes) if name in rows.used else nothing


def _mean_slope(rows: Averager, name: str) -> Average:
    """Take a central difference in each row that has a value, without leaving their range.

    The slope of a date is that of its trend, for a year.
    """
    if pd.api.types.infer_dtype(rows.column(name)) == "boolean":
        return rows.average(({name: 1.0}, rows.share), ({name: 0.0}, -rows.share))
    x, is_date = rows.numbers(name), rows.is_date(name)
    known = ~np.isnan(x)
    if not rows.share @ known:
        raise InputError(f"Column {name!r} is empty in these rows, so it has no slope there.")
    if rows.is_straight(name) and not rows.with_errors:
        return Average(rows.straight_slopes(name), None, np.empty(0, np.intp))
    low, high, deviation = float(np.nanmin(x)), float(np.nanmax(x)), float(np.nanstd(x))
    if high == low:
        deviation = abs(low) or 1.0
        low, high = low - deviation, high + deviation
    if rows.jumps(name) and len(values := np.unique(x[known])) > 1:
        # Between the values that it takes, a column with steps says nothing.
        reach = _WIDE_STEP * deviation
        places = values.searchsorted(x + reach), values.searchsorted(x - reach, "right") - 1
        above, below = (np.where(known, values.take(at, mode="clip"), np.nan) for at in places)
    else:
        step = np.full(len(x), _STEP * deviation)
        if low * high > 0:  # a logarithm bends most where its column is least
            step *= np.clip(np.abs(x) / deviation, _STEP, 1.0)
        step = np.fmax(step * (1000 if is_date else 1), 8 * np.spacing(np.abs(x)))
        above, below = np.minimum(x + step, high), np.maximum(x - step, low)
    weights = np.where(known, rows.share / (rows.share @ known) / (above - below), 0.0)
    cells = frames.to_quantities(name, rows.column(name))
    above, below = np.where(known, above, cells), np.where(known, below, cells)
    weights *= YEAR if is_date else 1.0
    return rows.average(({name: above}, weights), ({name: below}, -weights))


def grid_of(rows: Averager, name: str, splits: bool) -> Sequence[Any]:
    """Give the values at which a column is drawn or, if it `splits` a curve, held."""
    if (levels := rows.levels(name)) is not None:
        return levels
    x = rows.numbers(name)
    values = np.unique(x[~np.isnan(x)])
    if not len(values):
        raise InputError(f"Column {name!r} is empty in these rows. Pass rows that have it.")
    if len(values) > (5 if splits else _FEW_VALUES):
        quantiles = np.unique(np.nanquantile(x, [0.1, 0.5, 0.9], method="lower"))
        values = quantiles if splits else np.linspace(values[0], values[-1], _GRID)
    return list(values.tolist())


def effect_curve(
    rows: Averager, tabulate: Tabulate, column: Any, by: Any, grid: Sequence[Any] | None = None
) -> pd.DataFrame:
    names = [rows.find(each) for each in ([column] if by is None else [by, column])]
    outputs = _outputs(rows)
    taken = ["estimate", "lower", "upper", *([] if outputs is None else [outputs.name])]
    if len(set(names)) < len(names):
        raise InputError(f"column and by are both {names[0]!r}. Split by another column.")
    grids = [grid_of(rows, name, True) for name in names[:-1]]
    points = list(product(*grids, grid_of(rows, names[-1], False) if grid is None else grid))
    table = tabulate([rows.average((_changes(rows, names, at), rows.share)) for at in points])
    table = table.reindex(columns=taken[:3]).reset_index(drop=True)
    table = table.clip(*rows.result.family.target_range)
    places = pd.DataFrame(points * (len(table) // len(points)), columns=names)[names[::-1]]
    for name in (name for name in names if rows.levels(name) is None and rows.is_date(name)):
        places[name] = dates.from_days(places[name])
    places = places.rename(columns={name: f"{name}_value" for name in taken})
    if outputs is not None:
        places[outputs.name] = outputs.repeat(len(points))
    return pd.concat([places, table], axis=1)


def _changes(rows: Averager, names: list[str], values: Sequence[Any]) -> dict[str, Any]:
    """A date is drawn with its trend and its season. Its shorter cycles would hide those."""
    changes = dict(zip(names, values, strict=True))
    seasons = {k: part.column for k, part in rows.cycles.items() if part.part == "season"}
    return {k: changes[date] for k, date in seasons.items() if date in changes} | changes


def estimates_alone(averages: list[Average]) -> pd.DataFrame:
    values: Vector = np.array([each.values for each in averages]).T.ravel()
    return pd.DataFrame({"estimate": values})
