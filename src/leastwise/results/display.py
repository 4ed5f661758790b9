"""The one place from which `summary()`, `plot()` and `to_html()` reach up into `report`.

Each part of that is imported when it is first wanted, since Matplotlib is slow to load.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from leastwise.comparing.comparison import Comparison
    from leastwise.comparing.evidence import Evidence
    from leastwise.core.path import CoefPath
    from leastwise.estimators.base import LinearModel
    from leastwise.report.document import Document
    from leastwise.resampling.stability import Stability


def model_summary(model: "LinearModel") -> "Document":
    from leastwise.report.summary import summarise

    return summarise(model)


def model_plot(model: "LinearModel", *arguments: Any) -> "Axes":
    from leastwise.report.plots import plot_model

    return plot_model(model, *arguments)


def path_plot(path: "CoefPath", against: str | None, ax: "Axes | None", classes: Any) -> "Axes":
    from leastwise.report.path_plots import plot_path

    return plot_path(path, against, ax, classes)


def comparison_summary(comparison: "Comparison") -> "Document":
    from leastwise.report.verdict import describe_comparison

    return describe_comparison(comparison)


def comparison_plot(comparison: "Comparison", ax: "Axes | None") -> "Axes":
    from leastwise.report.plots import plot_comparison

    return plot_comparison(comparison, ax)


def comparison_page(comparison: "Comparison", evidence: "Evidence") -> str:
    from leastwise.report.page import Subject, render

    return render(Subject.of(comparison, evidence))


def stability_summary(stability: "Stability") -> "Document":
    from leastwise.report.stability import describe_stability

    return describe_stability(stability)


def share_plot(shares: "pd.Series[float]", meaning: str, ax: "Axes | None") -> "Axes":
    from leastwise.report.canvas import share_bars

    return share_bars(shares, meaning, ax)


def bias_variance_plot(table: "pd.DataFrame", quantity: str, ax: "Axes | None") -> "Axes":
    from leastwise.report.plots import plot_bias_variance

    return plot_bias_variance(table, quantity, ax)
