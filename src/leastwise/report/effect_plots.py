"""The average prediction along a column, or by level."""

from itertools import cycle
from typing import Any

import matplotlib.dates
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from leastwise.core.errors import InputError
from leastwise.core.types import Table
from leastwise.data.columns.frames import is_number, label
from leastwise.effects.averaging import Averager
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import canvas
from leastwise.report.canvas import COLOURS
from leastwise.report.document import number, shorten

_MOST_LEVELS = 40


def plot_effect(model: LinearModel, X: Table, columns: Any, ax: Axes | None, offset: Any) -> Axes:
    if X is None:
        raise InputError('This plot needs rows to average over: plot("effect", X, columns="name").')
    if columns is None:
        rows = Averager(result_of(model), X, offset)
        columns = sorted(rows.names, key=lambda name: name not in rows.used)[:1]
    names = np.array(columns, dtype=object).ravel().tolist()
    if not 1 <= len(names) <= 2:
        raise InputError("columns must name the column to draw along, and at most one to split by.")
    return draw_curve(model, model.effect_curve(X, *names, offset=offset), ax)


def draw_curve(
    model: LinearModel, curve: pd.DataFrame, ax: Axes | None, reference: bool = True
) -> Axes:
    """Draw what `effect_curve` gives. With `reference`, the first level is named as that."""
    result = result_of(model)
    (name, *splits) = curve.columns[:-3]
    what = f"predicted {result.roles.response_name}"
    if (classes := result.classes) is not None:
        what = f"chance of {label(classes[1]) if len(classes) == 2 else 'each class'}"
    is_date = curve[name].dtype.kind == "M"
    levels = None if is_date or is_number(curve[name].dtype) else list(curve[name].unique())
    shown = None if levels is None else levels[:_MOST_LEVELS]
    note = (
        ""
        if levels is None or shown == levels
        else f"The first {_MOST_LEVELS} of {len(levels):,} levels"
    )
    ax = canvas.start(ax, *((name, what) if shown is None else (what, name)), note)
    groups = list(curve.groupby(splits, sort=False)) if splits else [((), curve)]
    marks = {}
    for k, ((key, line), colour) in enumerate(zip(groups, cycle(COLOURS))):
        if shown is None:
            ax.fill_between(
                line[name], line["lower"], line["upper"], color=colour, alpha=0.15, linewidth=0
            )
            mark = ax.plot(
                line[name],
                line["estimate"],
                "o-" if len(line) < 13 else "-",
                color=colour,
                markersize=4,
            )
        else:
            line = line[: len(shown)]
            places = np.arange(len(shown)) + 0.6 * (k + 0.5) / len(groups) - 0.3
            ax.hlines(places, line["lower"], line["upper"], colour, linewidth=1.2)
            mark = ax.plot(line["estimate"], places, "o", color=colour, markersize=5)
        marks[
            " / ".join(
                number(part, 3) if isinstance(part, float) and part % 1 else label(part)
                for part in key
            )
        ] = mark[0]
    if shown is not None:
        canvas.name_rows(
            ax, [shorten(shown[0], 20) + " (reference)" if reference else shown[0], *shown[1:]]
        )
    if is_date:
        calendar: Any = matplotlib.dates
        ax.xaxis.set_major_locator(ticks := calendar.AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(calendar.ConciseDateFormatter(ticks))
    if classes is not None:
        (ax.yaxis if shown is None else ax.xaxis).set_major_formatter(PercentFormatter(1))
    if splits:
        canvas.legend(ax, dict(list(marks.items())[: len(COLOURS)]), " / ".join(splits))
    return ax
