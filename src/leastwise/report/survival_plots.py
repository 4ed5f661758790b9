"""Survival curves: those that a model predicts, and those that held-out rows had."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from leastwise.comparing.held_out import HeldOut
from leastwise.core.errors import collecting
from leastwise.core.families import Hazards
from leastwise.core.types import Table, Vector
from leastwise.data.formulas.surv import Surv
from leastwise.estimators.base import LinearModel, result_of
from leastwise.estimators.survival import survival_of
from leastwise.report import canvas
from leastwise.report.canvas import COLOURS
from leastwise.results.result import FitResult

_THIRDS = "lowest", "middle", "highest"


def _draw(
    result: FitResult, curves: dict[str, tuple[Vector, Vector]], ax: Axes | None, key: str
) -> Axes:
    """Each curve is 1 until its first time, and ends at its last."""
    response = result.roles.response
    time = response.parts[-2].name if isinstance(response, Surv) else "time"
    note = f"The first {len(COLOURS)} of {len(curves):,}" * (len(curves) > len(COLOURS))
    ax = canvas.start(ax, time, "chance of no event yet", note)
    start = min(0.0, *(times[0] for times, _ in curves.values()))
    marks = {
        name: ax.step([start, *times], [1.0, *chances], where="post", color=colour)[0]
        for (name, (times, chances)), colour in zip(curves.items(), COLOURS, strict=False)
    }
    ax.set_ylim(0, 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    if len(marks) > 1:
        canvas.legend(ax, marks, key)
    return ax


def plot_survival(model: LinearModel, X: Table, ax: Axes | None, offset: Any = None) -> Axes:
    """Draw the curve of each row of X or, without X, of the average row in each stratum."""
    result = result_of(model)
    baseline = survival_of(result).baseline
    if X is None:
        curves = {
            str(name): (each["time"].to_numpy(), np.exp(-each["cumulative_hazard"].to_numpy()))
            for name, each in baseline.groupby("stratum", sort=False)
        }
        return _draw(result, curves, ax, "stratum")
    end = baseline.groupby("stratum")["time"].max().min()
    times = np.unique(baseline["time"][baseline["time"].between(0, end)])
    places = np.linspace(0, len(times) - 1, 500), times.searchsorted(np.linspace(0, end, 500))
    times = times[np.unique(np.concatenate(places).astype(np.intp).clip(max=len(times) - 1))]
    with collecting():
        table = model.predict_survival(X, times, offset=offset)
    curves = {
        str(name): (times, row) for name, row in zip(table.index, table.to_numpy(), strict=True)
    }
    return _draw(result, curves, ax, "row")


def plot_thirds(result: FitResult, family: Hazards, rows: HeldOut, ax: Axes) -> None:
    """Draw the Kaplan-Meier curve of each third of the held-out rows, by their predicted hazard."""
    edges = np.quantile(rows.means, [1 / 3, 2 / 3], weights=rows.weights, method="inverted_cdf")
    thirds = edges.searchsorted(rows.means)
    curves = {}
    for k in np.unique(thirds):
        follow_up = family.of_rows(rows.y[thirds == k])
        times, chances = follow_up.kaplan_meier()
        ends = np.append(times, follow_up.time.max()), np.append(1.0, chances)
        curves[_THIRDS[k]] = ends[0], np.append(chances, ends[1][-1])
    _draw(result, curves, ax, "predicted hazard")
