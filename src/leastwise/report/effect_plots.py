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
from leastwise.data.columns import dates
from leastwise.data.columns.frames import is_number, label
from leastwise.effects.averaging import Averager
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import canvas, naming
from leastwise.report.canvas import COLOURS, GREY
from leastwise.report.document import number, percent, shorten
from leastwise.report.findings import Curve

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


def shared_scale(curves: list[Curve]) -> tuple[float, float]:
    """Give limits that hold every curve, and as much of their bands as leaves the curves room."""
    ends = pd.concat(
        [
            each[["estimate", "lower", "upper"]]
            for curve in curves
            for each in (curve.table, *curve.marked.values())
        ]
    )
    low, high = ends["estimate"].min(), ends["estimate"].max()
    width = (high - low) or abs(high) or 1.0
    low, high = (
        max(np.fmin(ends["lower"].min(), low), low - width / 2),
        min(np.fmax(ends["upper"].max(), high), high + width / 2),
    )
    return float(low - 0.06 * width), float(high + 0.06 * width)


def draw_finding(model: LinearModel, curve: Curve, scale: tuple[float, float], ax: Axes) -> None:
    """Draw a curve on a given scale, with where the rows lie, and what a gap does."""
    along = curve.table.iloc[:, 0]
    what = f"predicted {naming.rate_name(result_of(model))}"
    draw_curve(model, curve.table, ax, curve.starts_at_reference, what)
    is_date = along.dtype.kind == "M"
    if not (is_date or is_number(along.dtype)):
        ax.set_xlim(scale)
        ax.locator_params("x", nbins=4)
        if curve.values is not None:
            shares = pd.Series(curve.shares).groupby(curve.values.to_numpy()).sum()
            beside = ax.secondary_yaxis("right")
            levels = along.unique()
            beside.set_yticks(
                range(len(levels)),
                [percent(shares.get(k, 0.0)) for k in levels],
                color="#555",
                fontsize="small",
            )
            beside.set_ylabel(
                "share of the exposure"
                if naming.exposure_name(result_of(model))
                else "share of the rows",
                color="#555",
                fontsize="small",
            )
            beside.tick_params(length=0)
            beside.spines["right"].set_visible(False)
        return
    ax.set_ylim(scale)
    if naming.is_percentage(result_of(model), str(along.name)):
        ax.xaxis.set_major_formatter(PercentFormatter(1))
    places = dates.to_days(along) if is_date else along.to_numpy(np.float64)
    low, high = float(places.min()), float(places.max())
    if curve.values is not None and high > low:
        x, step = curve.values.to_numpy(np.float64), (high - low) / 24
        step = max(np.ceil(step), 1.0) if not np.nansum(x % 1) and high - low > 1 else step
        edges = np.arange(low - step / 2, high + step, step)
        heights = np.histogram(x[~np.isnan(x)], edges, weights=curve.shares[~np.isnan(x)])[0]
        look: dict[str, Any] = {"color": GREY, "alpha": 0.3, "transform": ax.get_xaxis_transform()}
        ax.bar(
            edges[:-1] + step / 2, 0.18 * heights / (heights.max() or 1.0), step, zorder=0, **look
        )
    if curve.marked:
        ticks = [each for each in ax.get_xticks() if low - (high - low) / 20 <= each <= high]
        ax.set_xticks(ticks)
    for k, (name, table) in enumerate(curve.marked.items()):
        at = high + (k + 1) * 0.14 * ((high - low) or 1.0)
        for (_, row), colour in zip(table.iterrows(), cycle(COLOURS)):
            ax.vlines(at, row["lower"], row["upper"], colour, linewidth=1.2)
            ax.plot(at, row["estimate"], "D", color=colour, markersize=5)
        ax.annotate(
            name,
            (at, 0),
            (0, -7),
            ax.get_xaxis_transform(),
            "offset points",
            ha="center",
            va="top",
            parse_math=False,
        )


def draw_curve(
    model: LinearModel,
    curve: pd.DataFrame,
    ax: Axes | None,
    reference: bool = True,
    what: str | None = None,
) -> Axes:
    """Draw what `effect_curve` gives. With `reference`, the first level is named as that."""
    result = result_of(model)
    (name, *splits) = curve.columns[:-3]
    plain = result.roles.response_name if result.logarithm else naming.predicted_name(result)
    what = "hazard, over the average row's" if result.survival else what or f"predicted {plain}"
    if (classes := result.classes) is not None:
        what = f"chance of {naming.class_name(result, 1) if len(classes) == 2 else 'each class'}"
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
