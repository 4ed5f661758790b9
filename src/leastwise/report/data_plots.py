"""Plots of a model against rows of data."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy.special import ndtri

from leastwise.core.errors import InputError
from leastwise.core.families import GeneralizedFamily
from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.types import Array, Indices, Matrix, Table
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_design
from leastwise.estimators.base import LinearModel, result_of
from leastwise.inference.influence import class_residuals, hazard_residuals, mean_residuals
from leastwise.inputs.follow_up import read_follow_up
from leastwise.inputs.targets import known_target
from leastwise.report import canvas
from leastwise.report.canvas import BLUE, COLOURS, GREY, ORANGE
from leastwise.results.result import FitResult


def _classes(model: LinearModel) -> Array:
    """Give them as they were modelled, with the positive one last."""
    return np.asarray(result_of(model).classes)


def _log_probabilities(model: LinearModel, X: Table, offset: Any) -> Array:
    result = result_of(model)
    return result.log_probabilities(result.scores_of(X, None, offset))


def _residuals(model: LinearModel, X: Table, y: Any, offset: Any) -> tuple[Any, Any]:
    """Give the fitted values and the residuals, which beyond least squares are the deviance's."""
    result = result_of(model)
    if result.classes is not None:
        if len(_classes(model)) > 2:
            raise InputError("Residual plots need a numeric target or two classes.")
        logs = _log_probabilities(model, X, offset)
        found = class_residuals(logs, frames.class_codes(y, _classes(model)))
        return found["fitted"], found["deviance"]
    scores = np.ravel(result.scores_of(X, "error", offset))
    if result.survival is not None:
        sets = RiskSets(read_follow_up(result.roles.follow_up(X, y), len(scores)))
        return scores, hazard_residuals(sets, scores)["deviance"]
    if result.family.kind == "regression":
        means = result.family.inverse_link(scores)
        return means, np.ravel(y) - means
    frame = frames.as_frame(X)
    weights = np.ones(len(scores))
    if frame is not None and result.roles.weights in frame.columns:
        weights = frame[result.roles.weights].to_numpy(np.float64)
    target = known_target(result.family, y, len(scores))
    found = mean_residuals(cast(GeneralizedFamily, result.family), target, scores, weights)
    return found["fitted"], found["deviance"]


def _typical_offset(model: LinearModel, X: Table, offset: Any) -> float | None:
    roles = result_of(model).roles
    if roles.offset is None:
        return None
    return float(np.median(roles.offsets(X, offset, np.shape(X)[0])))


def plot_residuals(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    kind = result_of(model).family.kind
    fitted = "log hazard ratio" if kind == "survival" else "fitted value"
    ax = canvas.start(ax, fitted, "residual" if kind == "regression" else "deviance residual")
    canvas.points(ax, *_residuals(model, X, y, offset))
    ax.axhline(0, color="black", linewidth=0.8)
    return ax


def plot_qq(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    residuals = np.sort(_residuals(model, X, y, offset)[1])
    at = np.unique(np.linspace(0, len(residuals) - 1, 1000).astype(int))
    ax = canvas.start(ax, "normal quantile", "residual")
    normal = ndtri((at + 0.5) / len(residuals))
    canvas.points(ax, normal, residuals[at])
    ax.plot(normal, residuals.mean() + residuals.std() * normal, color=ORANGE, linewidth=1)
    return ax


def plot_influence(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    table = model.diagnostics(X, y, offset=offset)
    if "leverage" not in table:
        raise InputError("Leverage needs a numeric target or two classes.")
    ax = canvas.start(
        ax, "leverage", "standardised residual", "The rows of largest Cook's distance are named"
    )
    canvas.points(ax, table["leverage"], table["standardized"])
    for name, row in table.nlargest(3, "cooks_distance").iterrows():
        ax.plot(row["leverage"], row["standardized"], "o", color=ORANGE, markersize=4)
        ax.annotate(
            f" {name}", (row["leverage"], row["standardized"]), fontsize="small", parse_math=False
        )
    ax.axhline(0, color="black", linewidth=0.8)
    return ax


def _inputs(
    model: LinearModel, X: Table, columns: Any, count: int
) -> tuple[pd.DataFrame, list[str]]:
    """Give X as a frame of the model's inputs, and the numeric columns to draw against."""
    frame = frames.as_frame(X)
    encoder = result_of(model).encoder
    if frame is None or not encoder.variables:
        design = as_design(X)
        dense = design.toarray() if sp.issparse(design) else design
        frame = pd.DataFrame(dense, columns=encoder.sources or encoder.terms().names)
    frame = frame[encoder.sources or list(frame.columns)]
    factors = {s for v in encoder.variables if v.levels is not None for s in v.sources}
    numeric = [name for name in frame.columns if name not in factors]
    wanted = (
        numeric[:count] if columns is None else np.array(columns, dtype=object).ravel().tolist()
    )
    names = [frame.columns[each] if isinstance(each, int) else each for each in wanted]
    if len(names) != count or not set(names) <= set(numeric):
        raise InputError(f"columns must name {count} of the numeric columns, {numeric[:20]}.")
    return frame, names


def _typical(frame: pd.DataFrame, varied: dict[str, Any]) -> pd.DataFrame:
    held = {name: frames.typical_value(name, frame[name]) for name in frame.columns}
    return pd.DataFrame(held | varied)


def _held_note(frame: pd.DataFrame, count: int) -> str:
    return "Other columns are held at typical values" if frame.shape[1] > count else ""


def plot_fit(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    frame, (name,) = _inputs(model, X, columns, 1)
    x = np.linspace(frame[name].min(), frame[name].max(), 200)
    classes = result_of(model).classes
    if classes is not None and len(classes) > 2:
        raise InputError('With more than two classes, draw "boundary".')
    target = result_of(model).roles.response_name
    ax = canvas.start(
        ax,
        name,
        target if classes is None else f"probability of {classes[1]}",
        _held_note(frame, 1),
    )
    grid = _typical(frame, {name: x})
    family = result_of(model).family
    typical = {"offset": _typical_offset(model, X, offset)}
    marks: dict[str, Any] = {}
    if classes is None:  # each row moves to where it would be at the typical values
        moved = np.ravel(model.predict(_typical(frame, {name: frame[name].to_numpy()}), **typical))
        fitted = np.ravel(model.predict(X, offset=offset))
        y = known_target(family, np.ravel(y), len(fitted))
        y = y * moved / fitted if family.link == "log" else y - fitted + moved
    canvas.points(
        ax, frame[name], y if classes is None else frames.class_codes(y, _classes(model)), GREY
    )
    if result_of(model).inference:
        bands = model.predict_interval(grid, **typical)
        outer = f"for the {family.detail}" if family.name == "quantile" else "for a new row"
        for prefix, alpha, words in (("", 0.13, outer), ("mean_", 0.35, "for the mean")):
            if f"{prefix}lower" in bands and (
                prefix or family.name != "binomial" or classes is not None
            ):
                ends = bands[f"{prefix}lower"], bands[f"{prefix}upper"]
                marks[f"95% {words if classes is None else 'interval'}"] = ax.fill_between(
                    x, *ends, color=BLUE, alpha=alpha, linewidth=0
                )
    line = (
        model.predict(grid, **typical)
        if classes is None
        else np.exp(_log_probabilities(model, grid, typical.get("offset"))[:, 1])
    )
    marks["fit"] = ax.plot(x, line, color=BLUE)[0]
    canvas.legend(ax, marks)
    return ax


class _Plane(NamedTuple):
    """Two axes, the rows' places on them, and the class that the model gives to any place."""

    names: list[str]
    note: str
    places: Matrix
    classify: Callable[[Matrix], Indices]


def has_discriminant_plane(result: FitResult) -> bool:
    return result.discriminant is not None and result.discriminant.scalings.shape[1] > 1


def _discriminant_plane(model: LinearModel, X: Table) -> _Plane:
    centroids = ((model.means_ - model.priors_ @ model.means_) @ model.scalings_)[:, :2]
    constants = np.log(model.priors_) - np.sum(centroids**2, axis=1) / 2
    return _Plane(
        ["LD1", "LD2"],
        "In the first two discriminant coordinates",
        np.asarray(model.transform(X))[:, :2],
        lambda places: (places @ centroids.T + constants).argmax(axis=1),
    )


def _column_plane(model: LinearModel, X: Table, columns: Any, offset: Any) -> _Plane:
    frame, names = _inputs(model, X, columns, 2)

    def classify(places: Matrix) -> Indices:
        rows = _typical(frame, dict(zip(names, places.T, strict=True)))
        return np.asarray(_log_probabilities(model, rows, offset).argmax(axis=1))

    return _Plane(names, _held_note(frame, 2), frame[names].to_numpy(float), classify)


def plot_boundary(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    discriminant = columns is None and has_discriminant_plane(result_of(model))
    plane = (
        _discriminant_plane(model, X)
        if discriminant
        else _column_plane(model, X, columns, _typical_offset(model, X, offset))
    )
    ax = canvas.start(ax, plane.names[0], plane.names[1], plane.note)
    (x1, x2) = plane.places.T
    n_classes = len(_classes(model))
    codes = frames.class_codes(y, _classes(model))
    a, b = np.meshgrid(
        *(np.linspace(x.min() - np.ptp(x) / 20, x.max() + np.ptp(x) / 20, 220) for x in (x1, x2))
    )
    colours = [COLOURS[k % len(COLOURS)] for k in range(n_classes)]
    ax.imshow(
        plane.classify(np.column_stack([a.ravel(), b.ravel()])).reshape(a.shape),
        ListedColormap(colours),
        alpha=0.15,
        aspect="auto",
        origin="lower",
        extent=(a.min(), a.max(), b.min(), b.max()),
        vmin=-0.5,
        vmax=n_classes - 0.5,
    )
    dots = {
        str(name): canvas.points(ax, x1[codes == k], x2[codes == k], colours[k])
        for k, name in enumerate(_classes(model))
    }
    canvas.legend(ax, dict(list(dots.items())[:12]))
    return ax


def _curves(model: LinearModel, X: Table, y: Any, offset: Any, ax: Axes, curve: Any) -> Axes:
    probabilities = np.exp(_log_probabilities(model, X, offset))
    codes = frames.class_codes(y, _classes(model))
    lines = {}
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":", linewidth=1)
    shown = [1] if probabilities.shape[1] == 2 else range(min(probabilities.shape[1], len(COLOURS)))
    for k, colour in zip(shown, COLOURS, strict=False):
        if 0 < np.sum(codes == k) < len(codes):
            x, height, note, marker = curve(codes == k, probabilities[:, k])
            lines[f"{_classes(model)[k]}{note}"] = ax.plot(
                x, height, color=colour, marker=marker, markersize=4
            )[0]
    canvas.legend(ax, lines)
    return ax


def plot_roc(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    from sklearn.metrics import auc, roc_curve

    def curve(truth: Any, probabilities: Any) -> tuple[Any, Any, str, None]:
        false, true, _ = roc_curve(truth, probabilities)
        return false, true, f" (AUC {auc(false, true):.3f})", None

    return _curves(
        model, X, y, offset, canvas.start(ax, "false positive rate", "true positive rate"), curve
    )


def plot_calibration(
    model: LinearModel, X: Table, y: Any, columns: Any, ax: Axes | None, offset: Any
) -> Axes:
    from sklearn.calibration import calibration_curve

    def curve(truth: Any, probabilities: Any) -> tuple[Any, Any, str, str]:
        seen, said = calibration_curve(
            truth, probabilities, n_bins=int(np.clip(len(truth) // 30, 3, 10)), strategy="quantile"
        )
        return said, seen, "", "o"

    return _curves(
        model, X, y, offset, canvas.start(ax, "predicted probability", "observed share"), curve
    )
