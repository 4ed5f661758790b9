"""Plots of held-out predictions against what really happened."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, PercentFormatter

from leastwise.comparing.held_out import HeldOut
from leastwise.core.types import Vector
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.report import canvas, naming
from leastwise.report.canvas import BLUE, COLOURS, GREY, ORANGE
from leastwise.report.rates import Tenths
from leastwise.results.result import FitResult


def plot_tenths(result: FitResult, rows: HeldOut, ax: Axes) -> None:
    tenths, places = Tenths.of(rows), np.arange(1, 11)
    canvas.start(ax, "tenth, from the lowest prediction to the highest", naming.rate_name(result))
    marks = {
        "actual": ax.bar(places, tenths.actual, 0.7, color=BLUE, alpha=0.6),
        "expected": ax.plot(places, tenths.expected, "o-", color=ORANGE, markersize=4)[0],
    }
    ax.set_xticks(places)
    canvas.legend(ax, marks)


def plot_against_actual(result: FitResult, rows: HeldOut, ax: Axes) -> None:
    """Where effects multiply, the axes are logarithmic, and are marked in the target's units."""
    target, x, y = naming.target_name(result), rows.means, rows.y
    canvas.start(ax, f"predicted {target}", f"actual {target}")
    if result.family.is_quadratic and (logarithm := logarithm_of(result.roles.response)):
        x, y = (logarithm.undo(each) + logarithm.shift for each in (x, y))
    canvas.points(ax, x, y)
    ends = [min(x.min(), y.min()), max(x.max(), y.max())]
    if naming.log_base(result) is not None and 0 < 10 * ends[0] < ends[1]:
        ax.set(xscale="log", yscale="log")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 3) if ends[1] < 1000 * ends[0] else (1,)))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))
            axis.set_minor_formatter(NullFormatter())
    canvas.legend(ax, {"a perfect prediction": ax.plot(ends, ends, color=ORANGE, linewidth=1)[0]})


def _ranked(rows: HeldOut, classes: list[str]) -> Iterator[tuple[str, str, Vector, Vector, Vector]]:
    """Give each class's name and colour and, from the likeliest rows down, each distinct
    probability with the weight of its rows, and of those that have the class.
    """
    shown = [rows.event] if len(classes) == 2 else range(len(classes))
    for k, colour in zip(shown, COLOURS, strict=False):
        if (rows.y == k).any():
            values, places = np.unique(-rows.means[:, k], return_inverse=True)
            sums = (np.bincount(places, rows.weights * part) for part in (1.0, rows.y == k))
            yield classes[k], colour, -values, *sums  # type: ignore[misc]


def _in_percent(ax: Axes, *which: str) -> None:
    for name in which:
        {"x": ax.xaxis, "y": ax.yaxis}[name].set_major_formatter(PercentFormatter(1))


def plot_calibration(rows: HeldOut, classes: list[str], ax: Axes) -> None:
    """Each point is an equal part of the rows, and its band is Wilson's 95% interval."""
    canvas.start(ax, "predicted chance", "share that really had the class")
    marks = {}
    count = int(np.clip(len(rows.y) // 30, 3, 10))
    top = 0.0
    for name, colour, values, weights, hits in _ranked(rows, classes):
        middles = (weights.cumsum() - weights / 2) / weights.sum()
        bins = np.unique((middles * count).astype(np.intp), return_inverse=True)[1]
        total, said, seen = np.array(
            [np.bincount(bins, each) for each in (weights, weights * values, hits)], np.float64
        )
        said = said / total
        seen = seen / total
        pad = 1.96**2 * weights.sum() / len(rows.y) / total
        centre = (seen + pad / 2) / (1 + pad)
        margin = np.sqrt(np.abs(pad * seen * (1 - seen)) + pad**2 / 4) / (1 + pad)
        ax.fill_between(
            said, centre - margin, centre + margin, color=colour, alpha=0.15, linewidth=0
        )
        marks[name] = ax.plot(said, seen, "o-", color=colour, markersize=4)[0]
        top = max(top, said.max(), (centre + margin).max())
    ax.plot([0, top], [0, top], color=GREY, linestyle=":", linewidth=1)
    _in_percent(ax, "x", "y")
    canvas.legend(ax, marks)


def plot_lift(rows: HeldOut, classes: list[str], ax: Axes) -> None:
    canvas.start(ax, "share of rows taken, the likeliest first", "lift")
    marks, taken = {}, np.linspace(0.04, 1, 97)
    for name, colour, _, weights, hits in _ranked(rows, classes):
        x, y = (np.append(0, each.cumsum()) / each.sum() for each in (weights, hits))
        marks[name] = ax.plot(taken, np.interp(taken, x, y) / taken, color=colour)[0]
    ax.axhline(1, color=GREY, linestyle=":", linewidth=1)
    ax.set_ylim(bottom=0)
    _in_percent(ax, "x")
    canvas.legend(ax, marks)


def plot_precision_recall(rows: HeldOut, classes: list[str], ax: Axes) -> None:
    canvas.start(
        ax, "recall: share of the class that is caught", "precision: share flagged rightly"
    )
    marks = {}
    for name, colour, _, weights, hits in _ranked(rows, classes):
        caught = hits.cumsum()
        flagged = weights.cumsum()
        at = np.unique(caught.searchsorted(np.linspace(0.02, 1, 99) * caught[-1]))
        marks[name] = ax.plot(caught[at] / caught[-1], caught[at] / flagged[at], color=colour)[0]
    ax.set(xlim=(0, 1.02), ylim=(0, 1.02))
    _in_percent(ax, "x", "y")
    canvas.legend(ax, marks)
