"""The look that all plots share. Users' text goes through here, so it is never read as markup."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leastwise.report.document import shorten

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#8c8c8c"
COLOURS = [
    BLUE,
    ORANGE,
    "#1b9e77",
    "#7570b3",
    "#e7298a",
    "#66a61e",
    "#a6761d",
    "#17becf",
    "#b2182b",
    "#444444",
]
MAX_BARS, MAX_POINTS = 25, 4000


def start(ax: Axes | None, x: str = "", y: str = "", title: str = "") -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_xlabel(shorten(x, 70), parse_math=False)
    ax.set_ylabel(textwrap.fill(shorten(y, 50), 28), parse_math=False)
    ax.set_title(shorten(title, 70), parse_math=False, loc="left", fontsize="medium")
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend(ax: Axes, entries: dict[str, Any], title: str = "") -> None:
    beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    box = ax.legend(
        list(entries.values()),
        [f" {shorten(name, 34)}" for name in entries],
        fontsize="small",
        **(beside if len(entries) > 3 else {}),
    )
    box.set_title(shorten(title, 34))
    box.get_title().set_fontsize("small")
    for text in [box.get_title(), *box.get_texts()]:
        text.set_parse_math(False)


def name_rows(ax: Axes, labels: Sequence[Any], limit: int = 32) -> None:
    """Label rows from the top down."""
    names = [
        shorten(" / ".join(map(str, each)) if isinstance(each, tuple) else each, limit)
        for each in labels
    ]
    ax.set_yticks(
        np.arange(len(names)),
        names,
        parse_math=False,
        fontsize="small" if len(names) > 12 else None,
    )
    ax.set_ylim(len(names) - 0.4, -0.6)


def top_note(shown: int, total: int) -> str:
    return f"The top {shown} of {total:,}" if total > shown else ""


def share_bars(
    shares: "pd.Series[float]", meaning: str, ax: Axes | None, errors: Any = None
) -> Axes:
    top = shares.sort_values(ascending=False, kind="stable")[:MAX_BARS]
    ax = start(ax, meaning, title=top_note(len(top), len(shares)))
    margins = None if errors is None or not errors.any() else 2 * errors[top.index]
    ax.barh(
        np.arange(len(top)), top, 0.7, xerr=margins, color=[BLUE if v > 0.5 else GREY for v in top]
    )
    ax.axvline(0.5, color="black", linewidth=0.8, linestyle=":")
    ax.set_xlim(0, 1)
    name_rows(ax, list(top.index))
    return ax


def thinned(n: int) -> Any:
    """Give the positions of few enough points to draw."""
    return (
        np.arange(n)
        if n <= MAX_POINTS
        else np.sort(np.random.default_rng(0).choice(n, MAX_POINTS, replace=False))
    )


def points(ax: Axes, x: Any, y: Any, colour: str = BLUE) -> Any:
    x, y = np.asarray(x), np.asarray(y)
    at = thinned(len(x))
    return ax.scatter(
        x[at],
        y[at],
        14 if len(x) < 600 else 5,
        colour,
        alpha=0.55,
        linewidths=0,
        rasterized=len(x) > 600,
    )
