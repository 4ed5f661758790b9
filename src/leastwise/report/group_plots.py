"""The effects of a model's groups, from the lowest to the highest."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from leastwise.core.errors import InputError, listing
from leastwise.inference.estimates import quantile
from leastwise.report import canvas
from leastwise.report.canvas import BLUE, GREY
from leastwise.results.group_effects import GroupEffects, RandomEffects
from leastwise.results.result import FitResult

MOST_NAMED, _MOST_DRAWN = 40, 400


def drawable(result: FitResult) -> dict[tuple[str, str], tuple[GroupEffects, int]]:
    """Give each column of effects, by the names of its groups and of its slope."""
    return {
        (each.groups.name, slope): (each, k)
        for each in result.groups
        for k, slope in enumerate(each.slopes.names if each.slopes else ["Intercept"])
    }


def plot_groups(result: FitResult, columns: Any, ax: Axes | None) -> Axes:
    """`columns` names the groups, and perhaps the slope."""
    offered = drawable(result)
    wanted = () if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)
    key = next((each for each in offered if each[: len(wanted)] == wanted), None)
    if key is None:
        raise InputError(
            "columns must name a group, or a group and a slope: "
            f"{listing(map(', '.join, offered))}."
        )
    effects, k = offered[key]
    values = effects.effects[:, k]
    margins = np.zeros(len(values))
    if isinstance(effects, RandomEffects):
        margins = quantile(np.inf, 0.95) * np.sqrt(effects.conditional[:, k, k])
    order = values.argsort(kind="stable")[np.isneginf(values).sum() :]
    meaning = "effect" if key[1] == "Intercept" else f"extra slope of {key[1]}"
    meaning += f" on the {result.family.link} scale" * (result.family.link != "identity")
    meaning += ", with its 95% interval" * bool(margins.any())
    if are_named := len(order) <= MOST_NAMED:
        ax = canvas.start(ax, meaning, key[0])
        order = order[::-1]
        places: Any = np.arange(len(order))
        canvas.name_rows(ax, list(effects.groups.only(order).labels))
    else:
        ax = canvas.start(ax, meaning, f"rank among {len(order):,} of {key[0]}")
        places = np.unique(np.linspace(0, len(order) - 1, _MOST_DRAWN).astype(np.intp))
        order, places = order[places], places + 1
    ax.axvline(effects.typical, color="black", linewidth=0.8)
    values, margins = values[order], margins[order]
    colour, width = (BLUE, 1.5) if are_named else (GREY, 0.5)
    ax.hlines(places, values - margins, values + margins, colour, linewidth=width)
    ax.plot(values, places, "o", color=BLUE, markersize=5 if are_named else 2)
    return ax
