"""Plots of a path, and of the choice made on it."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from leastwise.core.errors import InputError, listing
from leastwise.core.path import CoefPath, models_at
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import canvas
from leastwise.report.canvas import BLUE, GREY, ORANGE
from leastwise.report.document import number, shorten
from leastwise.report.summary import loss_name

_AXES = {
    "alpha": "alpha", "df": "degrees of freedom", "size": "number of terms", "step": "step",
    "n_components": "number of components", "norm": "sum of absolute coefficients",
}  # fmt: skip
_LABELLED, _DRAWN = 10, 200


def _axis(ax: Axes, name: str, values: Any) -> None:
    if name == "alpha":
        if values.min() > 0:
            ax.set_xscale("log")
        ax.invert_xaxis()
    elif name in ("size", "step", "n_components"):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))


def plot_path(
    path: CoefPath, against: str | None, ax: Axes | None, classes: Any = None, scales: Any = None
) -> Axes:
    path = models_at(
        path, np.flatnonzero(~np.isnan(path.values).reshape(len(path), -1).any(axis=1))
    )
    values = (path.values * (1.0 if scales is None else scales[path.support])).reshape(
        len(path), -1
    )
    axes = {name: path.facts[name] for name in _AXES if name in path.facts}
    axes |= {
        "norm": np.abs(values).sum(axis=1),
        "df": axes.get("df", np.count_nonzero(values, axis=1)),
    }
    if "size" in axes and (np.diff(axes["size"]) <= 0).any():
        axes = {"step": np.arange(len(path)), **axes}
    against = against or next(iter(axes))
    if against not in axes:
        raise InputError(f"This path can be drawn against {listing(axes)}, not {against!r}.")
    is_binary = classes is not None and len(classes) == 2
    meaning = f"log-odds of {classes[1]}" if is_binary else "coefficient"
    ax = canvas.start(ax, _AXES[against], meaning + " per SD" * (scales is not None))
    x = axes[against]
    names = np.array(
        path.terms.column_names if path.terms else [f"x{j}" for j in range(path.n_columns)]
    )[path.support]
    if path.values.ndim == 3:
        names = np.array(
            [
                f"{k} / {name}"
                for k in (range(path.values.shape[1]) if classes is None else classes)
                for name in names
            ]
        )
    sizes = np.nan_to_num(np.abs(values)).max(axis=0, initial=0.0)
    order = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _DRAWN)]
    ax.axhline(0, color="black", linewidth=0.6)
    if len(order) > _LABELLED:
        ax.plot(x, values[:, order[_LABELLED:]], color="#cccccc", linewidth=0.7)
    colours = dict(zip(order[:_LABELLED], canvas.COLOURS, strict=False))
    for j, colour in colours.items():
        ax.plot(x, values[:, j], color=colour, linewidth=1.5, marker="o" * (len(path) == 1) or None)
    _axis(ax, against, x)
    _label_ends(ax, x[-1], [(values[-1, j], names[j], colour) for j, colour in colours.items()])
    return ax


def _label_ends(ax: Axes, x: float, ends: list[tuple[float, str, str]]) -> None:
    """Name lines in the right margin, spread out so that no two names touch."""
    ends = sorted(ends)
    low, high = ax.get_ylim()
    heights = [(value - low) / (high - low) for value, _, _ in ends]
    for i in range(1, len(heights)):
        heights[i] = max(heights[i], heights[i - 1] + 0.062)
    for i in reversed(range(len(heights))):
        heights[i] = min(heights[i], heights[i + 1] - 0.062 if i + 1 < len(heights) else 0.98)
    for (value, name, colour), height in zip(ends, heights, strict=True):
        ax.annotate(
            shorten(name, 32), (x, value), (1.03, height), textcoords="axes fraction", color=colour,
            va="center", fontsize="small", parse_math=False,
            arrowprops={"arrowstyle": "-", "color": colour, "linewidth": 0.4, "relpos": (0, 0.5)},
        )  # fmt: skip


def plot_cv(model: LinearModel, ax: Axes | None) -> Axes:
    table = model.cv_results_
    chosen = result_of(model).hyperparameters
    for name, value in (("l1_ratio", chosen.l1_ratio), ("blend", chosen.blend)):
        table = table[table[name] == value] if name in table else table
    against = next(name for name in ("alpha", "size", "step", "n_components") if name in table)
    x, mean, error = (table[name].to_numpy() for name in (against, "mean_loss", "std_error"))
    scoring = model.get_params().get("scoring")
    loss = loss_name(result_of(model).family)
    usual = ["neg_mean_squared_error"] if result_of(model).family.is_quadratic else ["neg_log_loss"]
    if scoring not in (None, "deviance", *usual):
        loss = "loss"
    elif result_of(model).classes is not None:
        half = 1.0 if scoring == "neg_log_loss" else 0.5  # the deviance is twice the log loss
        mean, error = half * mean, half * error
    ax = canvas.start(ax, _AXES[against], f"held-out {loss} ± SE")
    name = {"size": "terms", "n_components": "components"}.get(against, against)
    best = np.nanargmin(mean)
    ax.fill_between(x, mean - error, mean + error, color=BLUE, alpha=0.18, linewidth=0)
    ax.plot(x, mean, color=BLUE, marker="o" * (len(x) < 30) or None, markersize=4)
    simplest = x[(mean <= mean[best] + error[best]).argmax()]
    marks = {
        f"best: {name} = {number(x[best], 3)}": ax.axvline(x[best], color=ORANGE, linewidth=1.2),
        f"within one SE: {name} = {number(simplest, 3)}": ax.axvline(
            simplest, color=GREY, linestyle="--"
        ),
    }
    _axis(ax, against, x)
    canvas.legend(ax, marks)
    return ax


def plot_subsets(model: LinearModel, ax: Axes | None) -> Axes:
    table = model.path_.table()
    name = "rss" if "rss" in table else "deviance"
    ax = canvas.start(ax, _AXES["size"], "residual sum of squares" if name == "rss" else name)
    marks: dict[str, Any] = {}
    search = result_of(model).search
    listed = model.subsets_ if search and search.subsets else table
    if len(listed) > len(table):
        marks["runners-up"] = ax.scatter(listed["size"], listed["rss"], 10, GREY)
    marks["best found"] = ax.plot(table["size"], table[name], color=BLUE, marker="o", markersize=4)[
        0
    ]
    if "proved" in table and not model.proved_:
        marks["lower bound"] = ax.plot(
            table["size"], table["lower_bound"], color=GREY, linestyle=":"
        )[0]
    marks["chosen"] = ax.axvline(len(model.selected_), color=ORANGE, linewidth=1.2)
    _axis(ax, "size", table["size"])
    canvas.legend(ax, marks)
    return ax
