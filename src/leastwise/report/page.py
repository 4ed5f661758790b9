"""The report: one HTML page that needs no other file and no network."""

import base64
import io
import warnings
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

import leastwise
from leastwise.core.errors import InputError, collecting
from leastwise.report import canvas, plots, verdict
from leastwise.report.document import Grid, plain
from leastwise.report.shape_plots import plot_shapes
from leastwise.workflow.comparing.comparison import Comparison, stability_of, study_of

_CAPTIONS = {
    "cv": "How {} was tuned",
    "subsets": "The fit of {} at each number of terms",
    "path": "The coefficients of {} along its path",
    "inclusion": "The posterior probability of each term, by {}",
    "coefficients": "The coefficients of {}, in the original units",
    "residuals": (
        "Residuals of {}, on the rows fitted. A pattern means that the model misses something"
    ),
    "qq": "Residuals of {} against the normal distribution",
    "roc": "ROC curve of {} on the rows fitted, which flatters it",
    "calibration": "Calibration of {} on the rows fitted",
    "boundary": "The classes as {} sees them",
}


def _picture(caption: str, draw: Callable[[Any], Any], n_rows: int = 0) -> dict[str, str]:
    figure = Figure((5.2, max(3.4, 0.9 + 0.19 * n_rows)), layout="constrained")
    out = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the letters
        draw(figure.subplots())
        figure.savefig(out, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return {"caption": caption, "data": base64.b64encode(out.getvalue()).decode()}


def _model_pictures(comparison: Comparison) -> list[dict[str, str]]:
    name = comparison.best_name_
    models = comparison.models_
    data = study_of(comparison).dataset.sample()
    own = [
        "coefficients",
        *(["residuals", "qq"] if comparison.classes_ is None else ["roc", "calibration"]),
    ]
    wanted = [
        (name, kind) for kind in ("cv", "subsets", "path", *own) if comparison.best_.coef_.any()
    ]
    lasso = "lasso" if comparison.classes_ is None else "logistic-lasso"
    wanted += [(lasso, "cv"), (lasso, "path"), ("best-subset", "subsets"), ("bayes", "inclusion")]
    wanted += [("lda", "boundary")] * (
        comparison.classes_ is not None and len(comparison.classes_) > 2
    )
    pictures, best = [], comparison.best_
    for term, shape, *_ in best._result.state.get("shapes", [])[:12]:
        if shape != "as written":
            pictures.append(_picture(f"The {shape} of {term}", partial(plot_shapes, best, [term])))
    for method, kind in dict.fromkeys(wanted):
        model = None if data is None and kind in plots.WITH_DATA else models.get(method)
        if (
            model is None
            or kind not in plots.kinds(model)
            or (kind == "boundary" and model.scalings_.shape[1] < 2)
        ):
            continue
        n_rows = {
            "coefficients": int((model.coef_ != 0).sum()),
            "inclusion": len(model._result.terms),
        }.get(kind, 0)
        draw = partial(plots.plot_model, model, kind, data, None, None)
        pictures.append(
            _picture(_CAPTIONS[kind].format(method), draw, min(n_rows, canvas.MAX_BARS))
        )
    return pictures


def render(comparison: Comparison, command: str | None, progress: bool) -> str:
    variables: list[Any] = []
    with collecting() as notices:
        try:
            method, stable = stability_of(comparison, progress)
            shown = min(len(stable.table()), canvas.MAX_BARS)
            variables = [*verdict.describe_stability(stable, method).blocks]
            variables.insert(1, _picture(f"How often {method} keeps each term", stable.plot, shown))
        except InputError as error:
            variables = [f"How surely each variable matters was not measured: {error}"]
        pictures = _model_pictures(comparison)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"plain": plain, "table": lambda grid: Markup(grid.html())}
    environment.tests["grid"] = lambda block: isinstance(block, Grid)
    return environment.from_string(
        files(__package__).joinpath("page.html").read_text("utf-8")
    ).render(
        title=verdict.headline(comparison),
        verdict=verdict.verdict(comparison),
        comparison=[
            verdict.scores(comparison),
            _picture("Lower is better", comparison.plot, len(verdict.distinct_scores(comparison))),
        ],
        variables=[*variables, verdict.coefficients(comparison, 60)],
        pictures=pictures,
        notices=list(dict.fromkeys([*comparison.notices_, *map(str, notices)])),
        command=command or study_of(comparison).python_call(),
        version=leastwise.__version__,
    )
