"""The report: one HTML page that needs no other file and no network."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from typing import Any

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from leastwise.comparing.comparison import Comparison, held_out_of, study_of
from leastwise.comparing.evidence import Evidence
from leastwise.core.errors import collecting
from leastwise.core.exports import __version__
from leastwise.core.families import Hazards
from leastwise.estimators.base import LinearModel, result_of
from leastwise.fitting.methods import METHODS
from leastwise.report import canvas, held_out_plots, naming, plots, quality, rates, verdict
from leastwise.report.advice import with_advice, without_advice
from leastwise.report.data_plots import has_discriminant_plane
from leastwise.report.document import Grid, number, p_value, percent, plain, rounded, shorten
from leastwise.report.effect_plots import draw_finding, shared_scale
from leastwise.report.findings import Curve, Findings
from leastwise.report.group_plots import MOST_NAMED, drawable, plot_groups
from leastwise.report.shape_plots import plot_shapes
from leastwise.report.stability import describe_stability
from leastwise.report.summary import counted
from leastwise.report.survival_plots import plot_thirds
from leastwise.resampling.stability import Stability
from leastwise.results.class_order import as_findings_tell_it
from leastwise.results.result import FitResult

_MOST_VARIABLES, _MOST_PAIRS = 8, 4
_CAPTIONS = {
    "cv": "How {} was tuned",
    "subsets": "The fit of {} at each number of terms",
    "path": "The coefficients of {} along its path",
    "inclusion": "The posterior probability of each term, by {}",
    "coefficients": "The coefficients of {}, scaled so that they compare",
    "residuals": (
        "Residuals of {}, on the rows fitted. A pattern means that the model misses something"
    ),
    "qq": "Residuals of {} against the normal distribution",
    "boundary": "The classes as {} sees them",
    "survival": "The survival curve of the average row, by {}",
}
_FOR_CLASSES = {
    held_out_plots.plot_calibration: (
        "Calibration, with 95% bands. On the dotted line, the chances can be taken at their word"
    ),
    held_out_plots.plot_lift: "Lift: how many times more of the class you find than at random",
    held_out_plots.plot_precision_recall: (
        "Precision and recall: catching more of a class means more false alarms"
    ),
}
Picture = dict[str, str]


@dataclass(frozen=True)
class Subject:
    """The model that a report is about."""

    name: str
    model: LinearModel
    sample: pd.DataFrame | None
    comparison: Comparison | None
    """It has the held-out predictions of the method `name`, if there could be any."""
    notices: list[str]
    command: str
    evidence: Evidence
    recommended: bool = False

    @classmethod
    def of(
        cls, comparison: Comparison, evidence: Evidence, command: str | None = None
    ) -> "Subject":
        study = study_of(comparison)
        name = comparison.best_name_
        sample = study.datasets[name].sample()
        call = command or study.python_call()
        return cls(
            name, comparison.best_, sample, comparison, comparison.notices_, call, evidence, True
        )


def _picture(
    caption: str, draw: Callable[[Any], Any], n_rows: int = 0, least: float = 3.2
) -> Picture:
    figure = Figure((5.0, max(least, 0.9 + 0.19 * n_rows)), layout="constrained")
    out = io.BytesIO()
    with (
        matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "0"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the letters
        draw(figure.subplots())
        figure.savefig(out, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return {"caption": caption, "data": base64.b64encode(out.getvalue()).decode()}


def _answer(subject: Subject) -> list[str]:
    comparison = subject.comparison
    if comparison is not None and subject.recommended:
        return verdict.verdict(comparison)
    return verdict.of_one_method(subject.name, subject.model, comparison)


def _how_sure(subject: Subject, name: str, twins: list[str], stable: Stability | None) -> str:
    """Give the evidence for a variable and its twins, by the best of the terms that read them."""
    result = result_of(subject.model)
    if result.posteriors is not None:
        return _how_sure_by_tests(result, name, twins)
    terms = result.encoder.terms().names
    table = None if stable is None else stable.table()
    if result.inference is not None or table is None:
        return ""
    relevant = table.reindex(
        [
            terms[t]
            for t, read in enumerate(result.encoder.term_sources())
            if {name, *twins} & {*read}
        ]
    )
    p = relevant["p_value"].min()
    kept = percent(relevant["frequency"].max())
    if twins:
        matters = "that one of them matters" if p < 0.05 else "no sure effect of any one of them"
        return f"Refits on half the rows show {matters}{', but not which' * bool(p < 0.05)}."
    if p < 0.05:
        found = "under 0.001" if p < 0.001 else p_value(p, 1)
        return f"The evidence is clear (p-value {found}); {kept} of refits on half the rows use it."
    return f"It is used by {kept} of refits on half the rows, but the evidence for it is not clear."


def _how_sure_by_tests(result: FitResult, name: str, twins: list[str]) -> str:
    """Judge by an additive model's own tests, allowing for the number of terms that it had."""
    sources = result.encoder.term_sources()
    mine = {t for t, read in enumerate(sources) if {name, *twins} & {*read}}
    p = min((shape.p_value for shape in result.shapes if mine & {*shape.inputs}), default=1.0)
    p *= len(sources)
    if twins:
        return f"The evidence that at least one of them matters is {'not ' * (p >= 0.05)}clear."
    if p < 0.05:
        found = "under 0.001" if p < 0.001 else p_value(p, 1)
        return f"The evidence is clear (p-value {found}, allowing for the number of columns)."
    return "The model uses it, but the evidence for it is not clear."


def _effect_picture(model: LinearModel, curve: Curve, scale: tuple[float, float]) -> Picture:
    along = curve.table.iloc[:, 0]
    n_rows = 0 if along.dtype.kind in "fM" else along.nunique()
    bands = ", with 95% intervals" * bool(curve.table["lower"].notna().any())
    grey = ". Grey bars show where the rows lie" * (not n_rows and curve.values is not None)
    caption = f"The prediction by {shorten(along.name, 70)}{bands}{grey}"
    return _picture(caption, partial(draw_finding, model, curve, scale), n_rows, 2.6)


def _relativities(result: FitResult, curves: list[Curve]) -> list[Grid]:
    """Give each level's rate over that of its sentence's base, or a few over a median's."""
    if not (curves and rates.is_of_rates(result)) or curves[0].table.iloc[:, 0].dtype.kind == "M":
        return []
    curve = curves[0]
    table = curve.table.set_index(curve.table.columns[0])["estimate"]
    base = table.index[0]
    if table.index.dtype.kind == "f" and curve.values is not None:
        table = table.iloc[np.unique(np.linspace(0, len(table) - 1, 7).round().astype(int))]
        base = table.index[np.abs(table.index - curve.values.median()).argmin()]
    rows = [
        [shorten(number(k)), rounded(rate), f"{rate / table[base]:.2f}"]
        for k, rate in table.items()
    ]
    return [Grid("", [shorten(table.index.name), "rate", "relativity"], rows)]


def _what_matters(subject: Subject, stable: Stability | None) -> dict[str, Any]:
    model = subject.model._with_result(as_findings_tell_it(result_of(subject.model)))
    if subject.sample is None or not result_of(model).columns_in_use:
        return {"lead": [verdict.no_findings(model)], "cards": []}
    found = Findings(result_of(model), subject.sample, _MOST_VARIABLES)
    sizes = found.importance
    result = result_of(model)
    base = naming.log_base(result)
    curves = {name: found.curves(name) for name in sizes.index}
    every = [curve for each in curves.values() for curve in each]
    scale = shared_scale(every) if every else (0.0, 1.0)

    def bars(ax: Any) -> None:
        what = naming.scale_name(result) if base is None else naming.rate_name(result)
        if len(np.atleast_2d(result.coef)) > 1:
            what = naming.rate_name(result) if result.classes is None else "the log-odds"
        canvas.start(ax, f"mean change in {what}")
        if base is not None:
            ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.barh(
            range(len(sizes)),
            sizes if base is None else np.expm1(base * sizes),
            0.7,
            color=canvas.BLUE,
        )
        canvas.name_rows(ax, list(sizes.index))

    lead: list[Any] = [
        f"The model uses {counted(found.n_used, 'variable')}. Each picture shows the average "
        "prediction, over up to 1,000 rows, if each had that value with its other columns as they "
        "are. They share one scale. These are associations: the data alone cannot say what "
        "causes what.",
        *verdict.entanglement(found),
        _picture(
            "Importance: how far predictions move when a variable is shuffled",
            bars,
            len(sizes),
            1.2,
        ),
    ]
    cards = []
    for name in sizes.index:
        first, *others = found.members(name)
        sure = _how_sure(subject, first, [*others, *found.twins(name)], stable)
        pictures = (_effect_picture(model, curve, scale) for curve in curves[name])
        text = f"{found.sentence(name)} {sure}".strip()
        cards.append(
            {"title": name, "blocks": [text, *pictures, *_relativities(result, curves[name])]}
        )
    pairs = [shape for shape in result_of(model).shapes if shape.kind == "pair"]
    for name, *_, p in pairs[:_MOST_PAIRS]:
        text = "These two interact: the effect of one depends on the other."
        if p >= 0.05:
            text = "The model lets these two interact, but the evidence for that is not clear."
        picture = _picture(
            "What they add to their separate effects", partial(plot_shapes, model, [name])
        )
        cards.append({"title": name, "blocks": [text, picture]})
    return {"lead": lead, "cards": cards}


def _how_good(subject: Subject) -> dict[str, Any]:
    comparison = subject.comparison
    result = result_of(subject.model)
    if comparison is None:
        return {"lead": ["No rows could be held out, so this was not measured."], "pictures": []}
    lead: list[Any] = [
        "Every figure and picture here comes from held-out predictions: each row was predicted by "
        "a model that was chosen, tuned and fitted without it.",
        quality.in_brief(comparison, subject.name),
    ]
    if (rows := held_out_of(comparison, subject.name)) is None:
        return {
            "lead": [*lead, "The rows were streamed, so there are no pictures."],
            "pictures": [],
        }
    if isinstance(family := study_of(comparison).scored.problem.family, Hazards):
        caption = "What became of the held-out rows, in thirds by their predicted hazard"
        thirds = [_picture(caption, partial(plot_thirds, result, family, rows))]
        return {"lead": lead, "pictures": thirds * bool(result.terms_in_use)}
    if rates.is_of_rates(result):
        picture = _picture(
            "Actual against expected", partial(held_out_plots.plot_tenths, result, rows)
        )
        return {"lead": [*lead, rates.by_tenths(result, rows)], "pictures": [picture]}
    if result.classes is None:
        draw = partial(held_out_plots.plot_against_actual, result, rows)
        return {"lead": lead, "pictures": [_picture("Predicted against actual", draw)]}
    names = [naming.class_name(result, k) for k in range(len(result.classes))]
    pictures = [_picture(text, partial(draw, rows, names)) for draw, text in _FOR_CLASSES.items()]
    table = quality.confusion(result, rows, study_of(comparison).costs)
    return {"lead": [*lead, table], "pictures": pictures}


def _model_pictures(subject: Subject) -> list[Picture]:
    name = subject.name
    data = subject.sample
    result = result_of(subject.model)
    models = {name: subject.model}
    if subject.comparison is not None and subject.recommended:
        models = subject.comparison.models_
    kinds = [
        "cv",
        "subsets",
        "path",
        *["coefficients"] * (result.basis is None and result.predictor is None),
    ]
    if result.classes is None and result.outputs is None:
        kinds += ["survival", "residuals", *["qq"] * (result.check_losses is None)]
    wanted = [(name, kind) for kind in kinds if result.coef.any()]
    wanted += [("lda", "boundary")] * (result.classes is not None and len(result.classes) > 2)
    pictures = []
    for method, kind in dict.fromkeys([*wanted, (name, "inclusion")]):
        model = None if data is None and kind in plots.WITH_DATA else models.get(method)
        if model is None or kind not in plots.kinds(model):
            continue
        if kind == "boundary" and not has_discriminant_plane(result_of(model)):
            continue
        counts = {"coefficients": int((model.coef_ != 0).sum()), "inclusion": len(result.terms)}
        draw = partial(
            plots.plot_model, model, kind, None if kind == "survival" else data, None, None
        )
        caption = (
            "The coefficients of {}" if data is None and kind == "coefficients" else _CAPTIONS[kind]
        )
        pictures.append(
            _picture(caption.format(method), draw, min(counts.get(kind, 0), canvas.MAX_BARS))
        )
    for key, (effects, _) in list(drawable(result).items())[:_MOST_PAIRS]:
        what = "effect" if key[1] == "Intercept" else f"slope of {key[1]}"
        n_rows = len(effects.groups) * (len(effects.groups) <= MOST_NAMED)
        pictures.append(
            _picture(f"The {what} of each {key[0]}", partial(plot_groups, result, key), n_rows)
        )
    return pictures


def _methods(subject: Subject) -> list[Any]:
    comparison = subject.comparison
    if comparison is None or not subject.recommended:
        return []
    return [
        "Each method was tuned and fitted without the rows that scored it. A method is a "
        "contender if it is behind the leader by no more than twice the paired standard error. The "
        "lasso is recommended unless another method is clearly better, or is smaller and surely "
        "costs under 2% more error. The additive model replaces that choice if it has the least "
        "error, and a likely gain of over 1%.",
        *verdict.alternatives(comparison),
        verdict.scores(comparison),
        _picture("Lower is better", comparison.plot, len(verdict.distinct_scores(comparison))),
    ]


def render(subject: Subject) -> str:
    result = result_of(subject.model)
    evidence = subject.evidence
    stable = evidence.stability
    with collecting() as notices:
        sections: dict[str, Any] = {
            "answer": _answer(subject),
            "matters": _what_matters(subject, stable),
            "good": _how_good(subject),
            "methods": _methods(subject),
            "pictures": _model_pictures(subject),
            "model": subject.model.summary(),
        }
    if evidence.obstacle:
        unmeasured = f"How surely each variable matters was not measured: {evidence.obstacle}"
        sections["matters"]["lead"].append(unmeasured)
    said = list(dict.fromkeys([*subject.notices, *evidence.notices, *map(str, notices)]))
    names = [*METHODS, *(study_of(subject.comparison).contestants if subject.comparison else ())]
    starts = tuple(f"{name}{end}" for name in names for end in (":", ",", " is left out", " and "))
    of_methods = [notice for notice in said if notice.startswith(starts)]
    of_data = [notice for notice in said if notice not in of_methods]
    of_methods += with_advice(of_data)
    sections["answer"] = without_advice(sections["answer"])
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"plain": plain, "table": lambda grid: Markup(grid.html())}
    environment.tests["grid"] = lambda block: isinstance(block, Grid)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        **sections,
        title=f"Predicting {naming.target_name(result)}",
        rows=verdict.rows_used(subject.model, subject.comparison),
        stability=[] if stable is None else describe_stability(stable, evidence.method).blocks,
        notices=without_advice(of_data),
        of_methods=of_methods,
        command=subject.command,
        version=__version__,
    )
