"""The strongest parts of a row's prediction, in words and as a picture."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Array, Indices, Matrix, Table
from leastwise.data.columns import frames
from leastwise.effects.explanations import Inputs, Parts, parts_of
from leastwise.report import naming
from leastwise.report.document import percent, rounded, shorten
from leastwise.results.result import FitResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 12
_NOTHING = 1e-12  # of a row's largest part


def _of_likeliest(parts: Parts, n_rows: int, has_classes: bool) -> tuple[Indices, Array, Matrix]:
    """Give the score that explains each row, its base and its parts.

    Of several classes that is the likeliest, measured against the mean of them all.
    """
    values = np.stack([*parts.values.values(), np.zeros((n_rows, len(parts.base))) + parts.base], 1)
    chosen = np.zeros(n_rows, np.intp)
    if has_classes and len(parts.base) > 1:
        values = values - values.mean(axis=2, keepdims=True)
        chosen = np.nan_to_num(values.sum(axis=1)).argmax(axis=1)
    values = values[np.arange(n_rows), :, chosen]
    return chosen, values[:, -1], values[:, :-1]


def _cell(name: str, value: Any) -> str:
    if pd.isna(value) or not str(value).strip():
        return f"a gap in {shorten(name)}"
    is_long = isinstance(value, float) and value % 1
    return f"{shorten(name)} = {f'{value:.6g}' if is_long else shorten(frames.label(value))}"


def _cells(inputs: Inputs, cell: Callable[[str], Any]) -> str:
    return " with ".join(_cell(name, cell(name)) for name in inputs)


def reasons(
    result: FitResult, parts: Parts, n_rows: int, count: int, cell: Callable[[int, str], Any]
) -> dict[str, Array]:
    """Give a column for each of the strongest parts. `cell` gives a row's own value."""
    chosen, _, values = _of_likeliest(parts, n_rows, result.classes is not None)
    inputs, base = list(parts.values), naming.log_base(result)
    scales = [naming.scale_name(result, k) for k in range(len(parts.base))]
    texts = np.full((count, n_rows), "", object)
    for row in np.flatnonzero(~np.isnan(values).any(axis=1)):
        sizes = np.abs(values[row])
        for place, k in enumerate(np.argsort(-sizes, kind="stable")[:count]):
            if sizes[k] <= _NOTHING * sizes.max():
                break
            verb = "raises" if values[row, k] > 0 else "lowers"
            who = _cells(inputs[k], lambda name, row=row: cell(row, name))  # type: ignore[misc]
            texts[place, row] = f"{who} {verb} {scales[chosen[row]]} by {rounded(sizes[k])}"
            if base is not None:
                share = abs(np.expm1(min(base * values[row, k], 500)))
                texts[place, row] += f", and so {naming.predicted_name(result)} by {percent(share)}"
    return {f"reason_{place + 1}": each for place, each in enumerate(texts)}


def scale_in_words(result: FitResult) -> str:
    scale = naming.scale_name(result)
    if result.classes is not None and len(result.coef) > 1:
        scale = "the score of the predicted class, against the mean of the classes' scores"
    return f"Each reason is measured from the average training row. They add up on {scale}."


def plot_reasons(result: FitResult, row: Table, ax: "Axes | None", offset: Any) -> "Axes":
    from leastwise.report import canvas

    if isinstance(row, pd.Series | dict):
        row = pd.DataFrame([dict(row)])
    frame = None if row is None or isinstance(row, np.ndarray) else frames.as_frame(row)
    if frame is None and row is not None:
        row = np.atleast_2d(row.toarray() if hasattr(row, "toarray") else row)
        frame = pd.DataFrame(row, columns=result.named().encoder.sources[: row.shape[1]])
    if frame is None or len(frame) != 1 or len(result.target_names) > 1:
        raise InputError(
            'This plot is for one row, and one target: plot("explain", data.iloc[[0]]).'
        )
    frame = (
        frame
        if result.encoder.variables
        else frame.set_axis(result.named().encoder.sources, axis=1)
    )
    parts = parts_of(result.needed() if result.roles.response else result, row, None, offset)
    (chosen,), (base,), (values,) = _of_likeliest(parts, 1, result.classes is not None)
    labels = [
        _cells(each, lambda name: frame[name].iloc[0] if name in frame else None)
        for each in parts.values
    ]
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    steps = [(labels[k], values[k]) for k in order[:_MOST_BARS]]
    steps += [(f"{len(order) - _MOST_BARS:,} others", values[order[_MOST_BARS:]].sum())] * (
        len(order) > _MOST_BARS
    )
    steps += [] if parts.offset is None else [("the offset", parts.offset[0])]
    sizes = np.array([size for _, size in steps])
    ends = base + np.append(0.0, sizes.cumsum())
    ax = canvas.start(
        ax, naming.scale_name(result, chosen).removeprefix("the "), "", _outcome(result, ends[-1])
    )
    colours = [canvas.ORANGE if size > 0 else canvas.BLUE for size in sizes]
    bars = ax.barh(1 + np.arange(len(sizes)), sizes, 0.7, left=ends[:-1], color=colours)
    ax.bar_label(
        bars,
        [f"{'+' * bool(size > 0)}{rounded(size, 2)}" for size in sizes],
        padding=2,
        fontsize="small",
    )
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, canvas.GREY, linewidth=0.8)
    ax.plot(ends[[0, -1]], [0, len(ends)], "o", color="black", markersize=5)
    ax.use_sticky_edges = False
    ax.margins(x=0.16)
    canvas.name_rows(ax, ["the average row", *(name for name, _ in steps), "this row"], 44)
    return ax


def _outcome(result: FitResult, score: float) -> str:
    labels = result.predicted_labels
    if labels is not None and len(labels) > 2:
        return "Why this class is the likeliest"
    mean = np.ravel(result.family.inverse_link(np.array([score])))[-1]
    if labels is not None:
        return f"Why the chance is {percent(mean)}"
    return f"Why the prediction is {rounded(mean)}"
