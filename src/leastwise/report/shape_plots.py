"""The lines, curves, levels and pairs of an additive model, each over the spread of its data."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes

from leastwise.core.errors import InputError, listing
from leastwise.core.types import Matrix
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import canvas
from leastwise.report.canvas import BLUE, COLOURS, GREY
from leastwise.report.document import number, shorten
from leastwise.results.result import FitResult

_MOST_PANELS, _MOST_LEVELS = 24, 15
_ADDED = "What the pair adds"


class _Input(NamedTuple):
    """Values of one input term to draw at: as rows of the design, and as places on an axis."""

    name: str
    design: Any
    places: Any
    labels: list[str] | None
    shares: Any
    """Of the training rows, at each place."""


def _input(result: FitResult, t: int) -> _Input:
    assert result.additive is not None
    terms = result.encoder.terms()
    edges, shares = result.additive.spreads[t]
    labels = None
    start = int(terms.sizes[:t].sum())
    if edges is None:
        ((v, full),) = result.encoder.by_term()[t][0]
        variable = result.encoder.variables[v]
        at = np.argsort(-shares, kind="stable")[:_MOST_LEVELS]
        at = np.sort(at[shares[at] > 0])
        cells = variable.contrasts(full).tocsr()[at]
        places = np.arange(len(at))
        shares = shares[at]
        labels = [(variable.levels or [])[k] for k in at]
    elif not shares[1:-1].any():  # a number with two values
        cells = edges[[0, -1], None]
        places = np.arange(2)
        shares = shares[[0, -1]]
        labels = [number(each) for each in edges[[0, -1]]]
    else:
        places = np.linspace(edges[0], edges[-1], 5 * len(shares) + 1)
        cells = places[:, None]
        shares = np.append(shares.repeat(5), 0.0) / 5
    cells = sp.coo_array(cells)
    design = sp.csr_array(
        (cells.data, (cells.row, start + cells.col)), (len(places), terms.sizes.sum())
    )
    return _Input(terms.names[t], design, places, labels, shares)


def _effects(result: FitResult, name: str, design: Any) -> Matrix:
    """Give one term's part of each score (column) at rows of the design."""
    assert result.basis is not None
    in_term = result.terms.owners == result.terms.names.index(name)
    effects = result.basis.times(design, np.atleast_2d(result.coef) * in_term)
    return np.asarray(effects - effects.mean(axis=1, keepdims=True) * (effects.shape[1] > 1))


def _meaning(result: FitResult, score: int | None = None) -> str:
    if result.classes is None:
        name, link = (
            result.roles.response_name,
            result.family.link,
        )
        return f"effect on {name}" if link == "identity" else f"effect on {link}({name})"
    if len(result.classes) > 2 and score is None:
        return "effect on each class's score"
    return f"log-odds of {result.classes[1 if len(result.classes) == 2 else score or 0]}"


def _ticks(axis: Any, along: _Input, **style: Any) -> None:
    if along.labels is not None:
        names = [shorten(each, 18) for each in along.labels]
        axis.set_ticks(along.places, names, parse_math=False, fontsize="small", **style)


def _level_ticks(ax: Axes, along: _Input) -> None:
    crowded = sum(map(len, along.labels or [])) > 24
    _ticks(ax.xaxis, along, **({"rotation": 45, "ha": "right"} if crowded else {}))


def _draw_main(result: FitResult, name: str, along: _Input, ax: Axes) -> None:
    effects = _effects(result, name, along.design)
    x = along.places
    effects -= along.shares @ effects / along.shares.sum()
    canvas.start(
        ax, name, _meaning(result), "Its commonest levels" * bool(along.shares.sum() < 0.999)
    )
    names = [""] if result.classes is None else map(str, result.classes)
    marks = {
        k: ax.plot(x, each, "o" if along.labels else "-", color=colour)[0]
        for k, each, colour in zip(names, effects.T, COLOURS, strict=False)
    }
    ax.axhline(0, color="black", linewidth=0.6)
    heights = 0.25 * along.shares / along.shares.max()
    beneath = ax.get_xaxis_transform()
    look: dict[str, Any] = {"color": GREY, "alpha": 0.3, "transform": beneath, "linewidth": 0}
    if along.labels:
        ax.bar(x, heights, 0.7, **look)
    else:
        ax.fill_between(x, heights, step="post", **look)
    _level_ticks(ax, along)
    if len(marks) > 1:
        canvas.legend(ax, marks)


def _draw_pair(result: FitResult, name: str, first: _Input, second: _Input, ax: Axes) -> None:
    if first.labels and not second.labels:
        first, second = second, first
    a, b = np.divmod(np.arange(len(first.places) * len(second.places)), len(second.places))
    effects = _effects(result, name, first.design[a] + second.design[b])
    score = int(effects.std(axis=0).argmax())
    grid = effects[:, score].reshape(len(first.places), -1).T
    if second.labels and not first.labels and len(second.labels) <= len(COLOURS):
        canvas.start(ax, first.name, _meaning(result, score), _ADDED)
        lines = zip(second.labels, grid, COLOURS, strict=False)
        marks = {k: ax.plot(first.places, each, color=colour)[0] for k, each, colour in lines}
        canvas.legend(ax, marks, second.name)
        return
    canvas.start(ax, first.name, second.name, _ADDED)
    most = np.abs(grid).max()
    mesh = ax.pcolormesh(
        first.places, second.places, grid, cmap="RdBu_r", vmin=-most, vmax=most, rasterized=True
    )
    ax.figure.colorbar(mesh, ax=ax).set_label(shorten(_meaning(result, score)), parse_math=False)
    _level_ticks(ax, first)
    _ticks(ax.yaxis, second)


def plot_shapes(model: LinearModel, columns: Any, ax: Axes | None) -> Axes:
    """Draw a panel for each term in use, or for `columns`, and give the first panel."""
    result = result_of(model)
    shapes = {shape.name: shape.inputs for shape in result.shapes if shape.kind != "as written"}
    names = list(shapes) if columns is None else np.array(columns, dtype=object).ravel().tolist()
    if not set(names) <= set(shapes):
        raise InputError(f"columns must be among the terms in use, {listing(shapes, 20)}.")
    if not names:
        return canvas.start(ax, title="The model has no line, curve, level or pair")
    shown = names[: _MOST_PANELS if ax is None else 1]
    axes = [ax]
    if ax is None:
        from matplotlib import pyplot

        across = min(len(shown), 3 + (len(shown) > 9))
        down = -(-len(shown) // across)
        figure = pyplot.figure(figsize=(3.9 * across, 3.1 * down), layout="constrained")
        axes = [figure.add_subplot(down, across, k + 1) for k in range(len(shown))]
        figure.suptitle(canvas.top_note(len(shown), len(names)), color=BLUE)
    for name, panel in zip(shown, axes, strict=True):
        draw: Any = _draw_main if len(shapes[name]) == 1 else _draw_pair
        draw(result, name, *(_input(result, t) for t in shapes[name]), panel)
    assert axes[0] is not None
    return axes[0]
