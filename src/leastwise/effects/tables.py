"""What each input variable does to the average prediction: its effect, and its curve."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Indices
from leastwise.data.columns import dates, frames
from leastwise.data.formulas.date_parts import YEAR
from leastwise.effects.averaging import Average, Averager
from leastwise.effects.errors import tabulate
from leastwise.effects.slopes import neighbours

_FEW_VALUES, _GRID = 20, 50


def effects(rows: Averager, level: float) -> pd.DataFrame:
    found = [each for name in rows.names for each in _effects_of(rows, name)]
    if not found:
        raise InputError("The model has no input variable, so it has no effects.")
    names, averages = zip(*found, strict=True)
    index = pd.Index(names, name="variable")
    if (outputs := rows.result.outputs) is not None:
        index = pd.MultiIndex.from_product([outputs, index])
    return tabulate(rows.result, level, list(averages)).set_axis(index)


def _effects_of(rows: Averager, name: str) -> Iterator[tuple[str, Average]]:
    levels, share = rows.levels(name), rows.share
    none: Indices = np.empty(0, np.intp)
    nothing = Average(np.zeros(rows.predictions(rows.scores[:1]).shape[1]), None, none)
    if levels is None:
        yield name, _mean_slope(rows, name) if rows.is_read(name) else nothing
        for indicator in rows.indicators(name):
            if name in rows.used and (pair := rows.marking(indicator)):
                (before, weights), after = pair
                found = rows.average(after, (before, -weights))
                is_dropped = rows.has_dropped(indicator)
                yield indicator.name, found._replace(gradients=None) if is_dropped else found
            else:
                yield indicator.name, nothing
        return
    for level in levels[1:]:
        changes = ({name: level}, share), ({name: levels[0]}, -share)
        yield f"{name}[T.{level}]", rows.average(*changes) if name in rows.used else nothing


def _mean_slope(rows: Averager, name: str) -> Average:
    """Average the slope over the rows that have a value. Of two values, take their contrast.

    The slope of a date is that of its trend, for a year.
    """
    x = rows.numbers(name)
    is_date = rows.is_date(name)
    known = ~np.isnan(x)
    if not rows.share @ known:
        raise InputError(f"Column {name!r} is empty in these rows, so it has no slope there.")
    if not is_date and (pair := rows.two_values(name)):
        share = rows.share * known / (rows.share @ known)
        return rows.average(({name: pair[1]}, share), ({name: pair[0]}, -share))
    if rows.is_straight(name) and not rows.with_errors:
        return Average(rows.straight_slopes(name), None, np.empty(0, np.intp))
    below, above = neighbours(rows, name, x)
    weights = np.where(known, rows.share / (rows.share @ known) / (above - below), 0.0)
    cells = frames.to_quantities(name, rows.column(name))
    above = np.where(known, above, cells)
    below = np.where(known, below, cells)
    weights *= YEAR if is_date else 1.0
    return rows.along_line(name, rows.average(({name: above}, weights), ({name: below}, -weights)))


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
    rows: Averager, level: float, column: Any, by: Any, grid: Sequence[Any] | None = None
) -> pd.DataFrame:
    names = [rows.find(each) for each in ([column] if by is None else [by, column])]
    outputs = rows.result.outputs
    taken = ["estimate", "lower", "upper", *([] if outputs is None else [outputs.name])]
    if len(set(names)) < len(names):
        raise InputError(f"column and by are both {names[0]!r}. Split by another column.")
    grids = [grid_of(rows, name, True) for name in names[:-1]]
    points = list(product(*grids, grid_of(rows, names[-1], False) if grid is None else grid))
    table = tabulate(
        rows.result, level, [rows.average((_changes(rows, names, at), rows.share)) for at in points]
    )
    table = table.reindex(columns=taken[:3]).reset_index(drop=True)
    if rows.result.survival is not None and rows.result.family.link == "log":
        for end in ("lower", "upper"):  # a hazard ratio's error is even on the log scale
            table[end] = table["estimate"] * np.exp(table[end] / table["estimate"] - 1)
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
