"""Choose the plot of a model, and draw those of coefficients, comparisons, bias and variance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from leastwise.comparing.comparison import Comparison, study_of
from leastwise.comparing.recommendation import BASELINE
from leastwise.core.errors import InputError, listing
from leastwise.core.matrix import standardized
from leastwise.core.rows import Rows
from leastwise.core.types import Table, Vector
from leastwise.estimators.base import LinearModel, result_of
from leastwise.report import canvas, data_plots, path_plots
from leastwise.report.canvas import BLUE, GREY, MAX_BARS, ORANGE
from leastwise.report.effect_plots import plot_effect
from leastwise.report.group_plots import plot_groups
from leastwise.report.reasons import plot_reasons
from leastwise.report.shape_plots import plot_shapes
from leastwise.report.summary import loss_name
from leastwise.report.survival_plots import plot_survival
from leastwise.report.verdict import distinct_scores
from leastwise.results.class_order import about_the_event

_FAR = 1.5  # times the baseline's loss: a method past this would squeeze the others together
WITH_DATA = {
    "residuals": data_plots.plot_residuals, "qq": data_plots.plot_qq, "fit": data_plots.plot_fit,
    "influence": data_plots.plot_influence, "boundary": data_plots.plot_boundary,
    "roc": data_plots.plot_roc, "calibration": data_plots.plot_calibration,
}  # fmt: skip


def kinds(model: LinearModel) -> list[str]:
    """Name the plots that a model has, its usual one first."""
    result = result_of(model)
    classes = result.classes is not None
    path, is_timed = result.path, result.survival is not None
    lacks_leverage = result.has_constant > result.fit_intercept or result.check_losses
    offered = {
        "shapes": result.basis is not None, "cv": result.tuning is not None,
        "subsets": path is not None and "size" in path.facts,
        "inclusion": result.posterior is not None, "path": path is not None,
        "coefficients": True, "boundary": classes, "roc": classes, "calibration": classes,
        "survival": is_timed, "residuals": True, "qq": not is_timed, "fit": not is_timed,
        "influence": result.inference is not None and not (lacks_leverage or result.first_stage),
        "groups": bool(result.groups),
        "effect": bool(result.encoder.n_features),
        "explain": bool(result.encoder.n_features) and result.predictor is None,
    }  # fmt: skip
    return [kind for kind, has in offered.items() if has]


def plot_model(
    model: LinearModel,
    kind: str | None,
    X: Table,
    y: Any,
    columns: Any,
    ax: Axes | None,
    offset: Any = None,
) -> Axes:
    offered = kinds(model)
    kind = kind or ("survival" if X is not None and "survival" in offered else None)
    kind = kind or next(each for each in offered if (each in WITH_DATA) == (X is not None))
    if kind not in offered:
        raise InputError(
            f"{type(model).__name__} has the plots {listing(offered, 20)}, not {kind!r}."
        )
    if kind in WITH_DATA:
        roles = result_of(model).roles
        X, y, offset = roles.complete_rows(result_of(model).encoder, X, y, offset)
        y = None if X is None else roles.target(X, y)
        if len(result_of(model).target_names) > 1:
            raise InputError("This plot needs a model with one target, or one quantile. Fit one.")
        if y is None:
            raise InputError(f'This plot needs rows with one target: plot("{kind}", X, y).')
        return WITH_DATA[kind](model, X, y, columns, ax, offset)
    if kind == "survival":
        return plot_survival(model, X, ax, offset)
    if kind == "effect":
        return plot_effect(model, X, columns, ax, offset)
    if kind == "explain":
        return plot_reasons(about_the_event(result_of(model)), X, ax, offset)
    if kind == "shapes":
        return plot_shapes(model, columns, ax)
    if kind == "groups":
        return plot_groups(result_of(model), columns, ax)
    if kind == "inclusion":
        return canvas.share_bars(
            model.inclusion_probabilities_, "probability of inclusion", ax, model.inclusion_errors_
        )
    if kind in ("cv", "subsets"):
        return (path_plots.plot_cv if kind == "cv" else path_plots.plot_subsets)(model, ax)
    scales = None if X is None or result_of(model).basis else _deviations(model, X)
    if kind == "path" and (path := result_of(model).path) is not None:
        return path_plots.plot_path(path, None, ax, result_of(model).classes, scales)
    return plot_coefficients(model, ax, scales)


def _deviations(model: LinearModel, X: Table) -> Vector:
    result = result_of(model)
    design = result.design(result.roles.complete_rows(result.encoder, X)[0])
    return standardized(Rows(design, np.zeros(design.shape[0])), True).stats.scale


def plot_coefficients(model: LinearModel, ax: Axes | None, scales: Vector | None) -> Axes:
    tested = result_of(model).inference is not None
    table = model.coef_table()
    columns = table.index.get_level_values(-1)
    if scales is not None:
        factors = pd.Series(scales, model.coef_names_).reindex(columns).to_numpy()
        table = table.mul(factors, axis=0)
    table = table[columns.isin(model.coef_names_) & (table["estimate"] != 0)]
    size = table["statistic" if tested and scales is None else "estimate"].abs().to_numpy()
    order = np.argsort(-np.nan_to_num(size), kind="stable")[:MAX_BARS]
    top = table.iloc[np.sort(order) if scales is None else order]
    classes = [] if (found := result_of(model).classes) is None else list(found)
    meaning = f"log-odds of {classes[1]}" if len(classes) == 2 else "coefficient"
    if not result_of(model).family.has_intercept:
        meaning = "log-odds of a higher grade" if classes else "log hazard ratio"
    meaning += " per SD" * (scales is not None) + ", with its 95% interval" * tested
    ax = canvas.start(ax, meaning, title=canvas.top_note(len(top), len(table)))
    ax.axvline(0, color="black", linewidth=0.8)
    if tested:
        ax.hlines(np.arange(len(top)), top["lower"], top["upper"], BLUE, linewidth=1.5)
    ax.plot(top["estimate"], np.arange(len(top)), "o", color=BLUE, markersize=5)
    canvas.name_rows(ax, list(top.index))
    return ax


def plot_comparison(comparison: Comparison, ax: Axes | None) -> Axes:
    table = distinct_scores(comparison)
    loss = loss_name(study_of(comparison).dataset.family)
    ax = canvas.start(ax, f"held-out {loss} ± SE")
    marks: dict[str, Any] = {}
    for place, (name, row) in enumerate(table.iterrows()):
        role = (
            "recommended"
            if name == comparison.best_name_
            else "as good, within error"
            if name in comparison.contenders_
            else "other"
        )
        colour = {"recommended": ORANGE, "other": GREY}.get(role, BLUE)
        marks[role] = ax.errorbar(
            row["loss"], place, xerr=row["std_error"], fmt="o", color=colour, markersize=5
        )
    edge = _FAR * comparison.table()["loss"][BASELINE]
    if (far := np.flatnonzero(table["loss"] > edge)).size and edge:
        ax.set_xlim(0, 1.04 * edge)
        marks["off the scale"] = ax.plot(np.full(len(far), edge), far, ">", color=GREY)[0]
    canvas.name_rows(ax, list(table.index))
    canvas.legend(ax, marks)
    return ax


def plot_bias_variance(table: pd.DataFrame, quantity: str, ax: Axes | None) -> Axes:
    if quantity not in ("coefficients", "predictions"):
        raise InputError(f'quantity is "coefficients" or "predictions", not {quantity!r}.')
    rows = table[table.index.get_level_values(-1) == quantity]
    ax = canvas.start(ax, f"mean squared error of the {quantity}")
    places = np.arange(len(rows))
    bars = {
        "squared bias": ax.barh(places, rows["squared_bias"], 0.7, color=ORANGE),
        "variance": ax.barh(places, rows["variance"], 0.7, left=rows["squared_bias"], color=BLUE),
    }
    canvas.name_rows(ax, list(rows.index.get_level_values(0)))
    canvas.legend(ax, bars)
    return ax
