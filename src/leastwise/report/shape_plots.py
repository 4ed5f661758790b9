"""The lines, curves, levels and pairs of an additive model, each over the spread of its data."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from leastwise.additive.survey import lone_variables
from leastwise.core.errors import InputError, listing
from leastwise.core.types import Matrix
from leastwise.data.columns.dates import MONTHS
from leastwise.data.encoding.basis import Labels
from leastwise.data.formulas.date_parts import DatePart
from leastwise.estimators.base import LinearModel, result_of
from leastwise.inference.estimates import quantile
from leastwise.report import canvas, naming
from leastwise.report.canvas import BLUE, COLOURS, GREY
from leastwise.report.document import number, shorten
from leastwise.results.result import FitResult

_MOST_PANELS, _MOST_LEVELS = 24, 15
_MOST_BANDS = 3  # in one panel of a pair: more would hide the lines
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
    cells: Any
    places: Any
    start = int(terms.sizes[:t].sum())
    variable = lone_variables(result.encoder)[t]
    if isinstance(variable, DatePart) and variable.part == "season":
        cells = np.eye(12)[:, 1:]
        places = np.arange(12)
        labels = [month[:3] for month in MONTHS]
    elif edges is None:
        assert variable is not None
        full = terms.sizes[t] == variable.size(True)
        count = len(shares) if isinstance(variable, DatePart) else _MOST_LEVELS
        at = np.argsort(-shares, kind="stable")[:count]
        at = np.sort(at[shares[at] > 0])
        cells = variable.contrasts(full).tocsr()[at]
        places = np.arange(len(at))
        shares = shares[at]
        labels = [(variable.levels or [])[k] for k in at]
    elif shares is None:
        places = edges
        cells = edges[:, None]
        shares = np.full(2, 0.5)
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
    t = result.terms.names.index(name)
    coef = np.atleast_2d(result.coef)[:, result.basis.places[t]]
    effects = result.basis.parts[t].times(design.tocsc(), coef)
    return np.asarray(effects - effects.mean(axis=1, keepdims=True) * (effects.shape[1] > 1))


def _margins(result: FitResult, name: str, design: Any, mixtures: Matrix) -> Matrix:
    """Give half the width of each score's 95% band, for some mixtures (columns) of the rows."""
    assert result.basis is not None
    m = len(np.atleast_2d(result.coef))
    if result.posteriors is None:
        return np.zeros((mixtures.shape[1], m))
    t = result.terms.names.index(name)
    sums = sp.coo_array(result.basis.parts[t].transposed_times(design.tocsc(), mixtures).T)
    places = sums.row, 1 + result.basis.places[t].start + sums.col
    gradient = sp.csr_array((sums.data, places), (sums.shape[0], 1 + result.coef.shape[-1]))
    contrasts = np.eye(m) - (m > 1) / m
    errors = [result.posteriors.std_errors([gradient * c for c in row]) for row in contrasts]
    return float(quantile(result.posteriors.residual_df, 0.95)) * np.column_stack(errors)


def _meaning(result: FitResult, score: int | None = None) -> str:
    if result.classes is None:
        is_plain = result.family.link == "identity" or naming.log_base(result) is not None
        return f"effect on {naming.target_name(result) if is_plain else naming.scale_name(result)}"
    if len(result.classes) > 2 and score is None:
        return "effect on each class's score"
    return naming.scale_name(result, score or 0).removeprefix("the ")


def _in_percent(result: FitResult, axis: Any) -> None:
    """Mark effects that multiply by how much they change the target."""
    if (base := naming.log_base(result)) is not None:
        axis.set_major_formatter(
            FuncFormatter(
                lambda value, _: (
                    f"{float(f'{100 * np.expm1(base * value):.2g}'):+,g}%"
                    if abs(value) > 1e-12
                    else "0"
                )
            )
        )


def _ticks(axis: Any, along: _Input, **style: Any) -> None:
    if along.labels is not None:
        names = [shorten(each, 18) for each in along.labels]
        axis.set_ticks(along.places, names, parse_math=False, fontsize="small", **style)


def _level_ticks(ax: Axes, along: _Input) -> None:
    if along.labels is None:
        ax.locator_params("x", nbins=4)
    crowded = sum(map(len, along.labels or [])) > 16
    _ticks(ax.xaxis, along, **({"rotation": 45, "ha": "right"} if crowded else {}))


def _draw_main(result: FitResult, name: str, along: _Input, ax: Axes) -> None:
    effects = _effects(result, name, along.design)
    x = along.places
    shares = along.shares / along.shares.sum()
    effects -= shares @ effects
    margins = _margins(result, name, along.design, np.eye(len(x)) - shares[:, None])
    for each, margin, colour in zip(effects.T, margins.T, COLOURS, strict=False):
        if along.labels:
            ax.vlines(x, each - margin, each + margin, colour, linewidth=1.2)
        else:
            ax.fill_between(x, each - margin, each + margin, color=colour, alpha=0.18, linewidth=0)
    canvas.start(
        ax, name, _meaning(result), "Its commonest levels" * bool(along.shares.sum() < 0.999)
    )
    names = [""] if result.classes is None else map(str, result.classes)
    marks = {
        k: ax.plot(x, each, "o" if along.labels else "-", color=colour)[0]
        for k, each, colour in zip(names, effects.T, COLOURS, strict=False)
    }
    ax.axhline(0, color="black", linewidth=0.6)
    _in_percent(result, ax.yaxis)
    heights = 0.25 * along.shares / along.shares.max()
    beneath = ax.get_xaxis_transform()
    look: dict[str, Any] = {"color": GREY, "alpha": 0.3, "transform": beneath, "linewidth": 0}
    if along.labels:
        ax.bar(x, heights, 0.7, **look)
    elif np.ptp(along.shares):
        ax.fill_between(x, heights, step="post", **look)
    _level_ticks(ax, along)
    if len(marks) > 1:
        canvas.legend(ax, marks)


def _draw_pair(result: FitResult, name: str, first: _Input, second: _Input, ax: Axes) -> None:
    if first.labels and not second.labels:
        first, second = second, first
    a, b = np.divmod(np.arange(len(first.places) * len(second.places)), len(second.places))
    design = first.design[a] + second.design[b]
    effects = _effects(result, name, design)
    score = int(effects.std(axis=0).argmax())
    grid = effects[:, score].reshape(len(first.places), -1).T
    if second.labels and not first.labels and len(second.labels) <= len(COLOURS):
        canvas.start(ax, first.name, _meaning(result, score), _ADDED)
        lines = zip(second.labels, grid, COLOURS, strict=False)
        marks = {k: ax.plot(first.places, each, color=colour)[0] for k, each, colour in lines}
        margins = _margins(result, name, design, np.eye(len(a)))[:, score].reshape(grid.T.shape).T
        banded = grid if len(grid) <= _MOST_BANDS else grid[:0]
        _level_ticks(ax, first)
        for each, margin, colour in zip(banded, margins, COLOURS, strict=False):
            band = each - margin, each + margin
            ax.fill_between(first.places, *band, color=colour, alpha=0.12, linewidth=0)
        canvas.legend(ax, marks, second.name)
        _in_percent(result, ax.yaxis)
        return
    canvas.start(ax, first.name, second.name, _ADDED)
    most = np.abs(grid).max()
    mesh = ax.pcolormesh(
        first.places, second.places, grid, cmap="RdBu_r", vmin=-most, vmax=most, rasterized=True
    )
    bar = ax.figure.colorbar(mesh, ax=ax)
    bar.set_label(shorten(_meaning(result, score)), parse_math=False)
    _in_percent(result, bar.ax.yaxis)
    _level_ticks(ax, first)
    _ticks(ax.yaxis, second)


def _draw_labels(result: FitResult, name: str, ax: Axes) -> None:
    """Draw each label's effect as a point. They are too many for bands."""
    assert result.basis is not None
    t = result.terms.names.index(name)
    part = result.basis.parts[t]
    assert isinstance(part, Labels)
    effects = np.atleast_2d(result.coef)[:, result.basis.places[t]]
    score = int(effects.std(axis=1).argmax())
    canvas.start(ax, name, _meaning(result, score))
    x: Any = part.values.astype("M8[D]") if part.part == "day" else part.values
    if part.part not in ("", "day"):
        months, within = np.divmod(part.values, 100)
        x = months - 0.5 + within / (32 if part.part == "day_of_year" else 60)
        ax.set_xticks(np.arange(1, 13), [month[0] for month in MONTHS])
    ax.plot(x, effects[score], ".", color=BLUE, markersize=3, rasterized=True)
    ax.axhline(0, color="black", linewidth=0.6)
    _in_percent(result, ax.yaxis)
    if part.part == "day":
        ax.tick_params("x", labelrotation=45)


def plot_shapes(model: LinearModel, columns: Any, ax: Axes | None) -> Axes:
    """Draw a panel for each term in use, or for `columns`, and give the first panel."""
    result = result_of(model).bendable()
    shapes = {shape.name: shape for shape in result.shapes if shape.kind != "as written"}
    names = list(shapes) if columns is None else np.array(columns, dtype=object).ravel().tolist()
    if not set(names) <= set(shapes):
        raise InputError(f"columns must be among the terms in use, {listing(shapes, 20)}.")
    if not names:
        return canvas.start(ax, title="The model has no line, curve, level or pair")
    shown = names[: _MOST_PANELS if ax is None else 1]
    axes = [] if ax is None else [ax]
    if ax is None:
        from matplotlib import pyplot

        across = min(len(shown), 3 + (len(shown) > 9))
        down = -(-len(shown) // across)
        figure = pyplot.figure(figsize=(3.9 * across, 3.1 * down), layout="constrained")
        axes = [figure.add_subplot(down, across, k + 1) for k in range(len(shown))]
        figure.suptitle(canvas.top_note(len(shown), len(names)), color=BLUE)
    for name, panel in zip(shown, axes, strict=True):
        if shapes[name].kind == "labels":
            _draw_labels(result, name, panel)
        else:
            draw: Any = _draw_pair if shapes[name].kind == "pair" else _draw_main
            draw(result, name, *(_input(result, t) for t in shapes[name].inputs), panel)
    mains = [panel for name, panel in zip(shown, axes, strict=True) if shapes[name].kind != "pair"]
    limits = np.array([panel.get_ylim() for panel in mains])
    for panel in mains:
        panel.set_ylim(limits.min(), limits.max())
    return axes[0]
