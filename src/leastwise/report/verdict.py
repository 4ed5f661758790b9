"""A comparison in plain words, and then in tables."""

from dataclasses import replace

import numpy as np
import pandas as pd

from leastwise.comparing.comparison import (
    Comparison,
    entry_of,
    recommendation_of,
    study_of,
)
from leastwise.comparing.held_out import loss_with_rows_set_aside
from leastwise.comparing.recommendation import (
    BASELINE,
    OVERWHELMING,
    Entry,
    Recommendation,
)
from leastwise.core.errors import in_words
from leastwise.core.options import either, given_flags
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.estimators.base import LinearModel, result_of
from leastwise.preparing.leaks import left_out_in_words
from leastwise.report import grouped, naming, quality
from leastwise.report.advice import without_advice
from leastwise.report.dependent_rows import known_and_later
from leastwise.report.document import Document, Grid, Points, percent, rounded, shorten
from leastwise.report.findings import Findings
from leastwise.report.summary import counted, logged, loss_name, modelled, scale_of, shapes
from leastwise.results.class_order import as_findings_tell_it

_HEADINGS = {
    "loss": "MSE",
    "std_error": "± SE",
    "r2": "R²",
    "n_terms": "terms",
    "paired_error": "± paired SE",
}
_MOST_VARIABLES, _MOST_NAMED = 4, 10
_EXACT = 1e-6  # of the baseline's loss


def describe_comparison(comparison: Comparison) -> Document:
    """Give the report's first four parts in brief, and then the details."""
    name = comparison.best_name_
    best = comparison.best_
    answer, sample = verdict(comparison), study_of(comparison).datasets[name].sample()
    more = either(
        "to_html() says", "The report says" if "report" in given_flags.get() else "--report says"
    )
    details = [
        *alternatives(comparison),
        f"{more} how surely each variable matters.",
    ]
    blocks: list[str | Grid | Points] = [
        Points("The answer", without_advice(answer)),
        what_matters(best, sample),
        Points("How good it is", [quality.in_brief(comparison, name)]),
        the_data(best, comparison, len(comparison.notices_)),
        Points("Details", details),
        scores(comparison),
        *([shapes(best)] if result_of(best).basis else []),
        *coefficients(comparison, 40),
    ]
    return Document(f"Predicting {naming.target_name(result_of(best))}", blocks)


def the_data(model: LinearModel, comparison: Comparison | None, count: int) -> Points:
    notes = f" See the {counted(count, 'note')} {either('in notices_', 'above')}." * bool(count)
    return Points("The data", [rows_used(model, comparison) + notes])


def what_matters(model: LinearModel, sample: pd.DataFrame | None) -> Points:
    if sample is None or not result_of(model).columns_in_use:
        return Points("What matters", [no_findings(model)])
    found = Findings(as_findings_tell_it(result_of(model)), sample, _MOST_VARIABLES)
    items = [
        f"{in_words(list(map(shorten, found.members(name))))}: {found.sentence(name)}"
        for name in found.importance.index
    ]
    title = "What matters most, with the other columns held as they are"
    if result_of(model).check_losses and result_of(model).outputs is not None:
        items.append("Each is told for the quantile that it moves most. The tables have them all.")
    return Points(title, [*items, *entanglement(found)])


def no_findings(model: LinearModel) -> str:
    if result_of(model).columns_in_use:
        return "The rows were streamed, so effects were not worked out. See the coefficients."
    return "The model uses no variable."


def entanglement(found: Findings) -> list[str]:
    offset = (
        "These variables move together and offset one another, so no single effect should be read "
        "on its own."
    )
    tied = f"The formula ties {in_words(found.tied)} to other columns, so no effect is given there."
    return [*[offset] * found.entangled, *[tied] * bool(found.tied)]


def rows_used(model: LinearModel, comparison: Comparison | None) -> str:
    rows = result_of(model).n_rows
    columns = len({*result_of(model).encoder.sources, *result_of(model).roles.structure.sources})
    used = f"{counted(rows, 'row')} and {counted(columns, 'column')} were used"
    if comparison is None:
        return f"{used}."
    nested = study_of(comparison).nested
    order = " in time order" * nested.time_ordered + " of whole groups" * (
        nested.groups is not None
    )
    return f"{used}, in {len(nested.tested)} held-out folds{order}."


def verdict(comparison: Comparison) -> list[str]:
    """Say what can be achieved, by which model, why that one, and what to beware of."""
    found = recommendation_of(comparison)
    best = found.best
    return [
        *left_out(comparison),
        *quality.answer(comparison, best.name),
        *known_and_later(comparison, best.name),
        *_set_aside(comparison),
        _choice(found, comparison),
        *cautions(comparison, best.name, best.model),
    ]


def of_one_method(name: str, model: LinearModel, comparison: Comparison | None) -> list[str]:
    """Say the same of a method that was named. A `comparison` has its held-out predictions."""
    kept = counted(len(result_of(model).terms_in_use), "term")
    choice = f"The model is {name}, with {kept}. It was not compared with other methods."
    if comparison is None:
        return [choice, *grouped.in_brief(result_of(model))]
    return [
        *left_out(comparison),
        *quality.answer(comparison, name),
        *known_and_later(comparison, name),
        choice,
        *cautions(comparison, name, model),
    ]


def left_out(comparison: Comparison) -> list[str]:
    leaks = list(study_of(comparison).dataset.plan.left_out)
    return [left_out_in_words(leaks)] if leaks else []


def _set_aside(comparison: Comparison) -> list[str]:
    """Name the rows that were set aside, and give the error with them too."""
    dataset = study_of(comparison).dataset
    best = recommendation_of(comparison).best
    if dataset.plan.aside is None:
        return []
    loss = loss_with_rows_set_aside(dataset, best)
    family = dataset.problem.family
    count = len(dataset.plan.aside.rows)
    measure = loss_name(family)
    figures = np.array([best.loss, loss])
    if family.is_quadratic:
        logged = logarithm_of(dataset.formula.response) is not None
        measure = f"typical error{' on the log scale' * logged}"
        figures = np.sqrt(figures)
    ours, with_them = (
        rounded(each) if np.isfinite(each) else "past all measure" for each in figures
    )
    return [
        f"That leaves aside {counted(count, 'row')} with a wild value that the others cannot "
        f"explain: {dataset.plan.aside.description}. With {'it' if count == 1 else 'them'}, the "
        f"{measure} is {with_them}{f', not {ours}' * (ours != with_them)}."
    ]


def cautions(comparison: Comparison, name: str, model: LinearModel) -> list[str]:
    dataset = study_of(comparison).dataset
    n_rows = comparison.n_rows_
    used = result_of(model).columns_in_use
    lost = dataset.n_lost
    found = [
        f"Beware: this model uses {in_words(list(map(repr, leak.names)))}, which {leak.reason}."
        for leak in dataset.plan.suspects
        if used & set(leak.names)
    ]
    few = f"Beware: this rests on only {n_rows:,} of {n_rows + lost:,} rows, as the rest have gaps."
    entry = entry_of(comparison, name)
    if entry.separated:
        found.append(
            "Beware: some rows are fitted perfectly, so some coefficients are arbitrarily large. A "
            "penalised method would keep them finite."
        )
    if not found and entry.loss < _EXACT * entry_of(comparison, BASELINE).loss:
        found.append(
            "Beware: the model predicts almost exactly, so the target may be computed from its "
            "columns."
        )
    return [*[few] * (3 * lost > n_rows), *found[:3]]


def alternatives(comparison: Comparison) -> list[str]:
    """Say what else is the same, simpler, curved or not to be trusted."""
    found = recommendation_of(comparison)
    best = found.best
    twins = found.answers[found.best.name]
    sentences = [_margin(found, comparison)]
    if 0 < best.n_terms <= _MOST_NAMED:
        sentences.append(f"The recommended model has {_terms(best)}.")
    if twins and best.name != BASELINE:
        sentences.append(f"{in_words(twins)} arrive{'s' * (len(twins) == 1)} at the same model.")
    if found.simpler is not None:
        sentences.append(
            f"A simpler alternative is {found.simpler.name}, which has "
            f"{_cost(found.simpler, best)} and {_terms(found.simpler)}."
        )
    sentences += _curves(found)
    result = result_of(comparison.best_)
    table = comparison.table()
    sentences += [*logged(result), *scale_of(result)]
    family = study_of(comparison).dataset.problem.family
    if family.is_quadratic:
        scale = "Models are compared by mean squared error (MSE). Its root is the typical error."
        return [*sentences, scale]
    separated = [k for k in table.index if entry_of(comparison, k).separated and k != best.name]
    classes = comparison.classes_ is not None
    fault = "separated the classes" if classes else "had no maximum on some rows"
    warning = f"{in_words(separated)} {fault}, so it is not recommended."
    sentences += [warning] * bool(separated) + ([modelled(comparison.best_)] if classes else [])
    if (cut := comparison.threshold_) is not None:
        chance = f"on the chance of {naming.class_name(result, 1)}"
        how = either(
            f"threshold_ is {cut:.12g}", f"`leastwise predict --threshold {cut:.12g}` applies it"
        )
        sentences.append(f"The suggested threshold can be given {chance}: {how}.")
    return [*sentences, f"Models are compared by {loss_name(family)}."]


def _terms(entry: Entry) -> str:
    kept = result_of(entry.model).terms_in_use
    names = f": {in_words(list(map(shorten, kept)))}" if len(kept) <= _MOST_NAMED else ""
    return f"{counted(len(kept), 'term')}{names}"


def _bends(entry: Entry) -> str:
    """Name an additive model's strongest curves and interactions."""
    parts = []
    for shape, noun in (("curve", "curve"), ("pair", "interaction"), ("labels", "set")):
        if names := [name for name, kind in entry.shapes.items() if kind == shape]:
            rest = [f"{len(names) - 3} more"] * (len(names) > 3)
            what = (
                "effects of single values" if shape == "labels" else noun + "s" * (len(names) > 1)
            )
            parts.append(f"{what} ({in_words([*names[:3], *rest])})")
    is_product = (
        result_of(entry.model).family.is_quadratic and result_of(entry.model).family.link == "log"
    )
    return in_words(parts or ["effects that multiply" if is_product else "shrunken effects"])


def _curves(found: Recommendation) -> list[str]:
    """Say what came of curves, where they are not recommended."""
    additive = found.additive
    if additive is None or additive is found.best:
        return []
    if not additive.shapes:
        return ["Curves and interactions were looked for, and none was found to help."]
    return [
        f"Curves and interactions do not clearly help: {additive.name} has "
        f"{_cost(additive, found.best)}."
    ]


def _cost(entry: Entry, other: Entry) -> str:
    """Give an entry's held-out error beside another's, with the margin that chance leaves."""
    mean, margin = entry.minus(other)
    if entry.loss > 10 * other.loss:
        return "over ten times the held-out error"
    if abs(mean) + margin <= 1e-9 * other.loss:
        return "the same held-out error"
    if other.loss > OVERWHELMING * entry.loss and margin > -mean:
        return f"{percent(-mean / other.loss)} less held-out error"
    if entry.loss > OVERWHELMING * other.loss and margin > mean:
        return f"{rounded(entry.loss / other.loss, 2)} times the held-out error"
    return (
        f"{percent(abs(mean) / other.loss)} {'more' if mean > 0 else 'less'} held-out error "
        f"(give or take {percent(margin / other.loss)})"
    )


def _set_against(found: Recommendation, comparison: Comparison) -> list[Entry]:
    """Give the models that have less error than the nearest rival, and are not recommended."""
    entries = (entry_of(comparison, name) for name in comparison.models_)
    return [
        entry for entry in entries
        if entry is not found.best and found.rival and entry.loss < found.rival.loss
        and not entry.is_stopped and (entry.separated or entry is found.additive)
    ]  # fmt: skip


def _choice(found: Recommendation, comparison: Comparison) -> str:
    """Say in one plain sentence which model, and why."""
    best, rival = found.best, found.rival
    if found.reason == "no gain" or rival is None:
        return "Recommended: the baseline, as this data does not show that any column helps."
    why = "no other model clearly predicts better"
    if found.reason == "curves":
        sure = "predicts" if rival.is_clearly_worse(best) else "probably predicts"
        why = f"it {sure} better than straight lines do"
    elif found.reason == "better":
        why = f"it clearly predicts better than the usual choice, {rival.name}"
    elif found.reason == "smaller":
        why = f"it predicts as well as {rival.name} with {rival.n_terms - best.n_terms:,} fewer"
    elif others := _set_against(found, comparison):
        is_beaten = any(best.is_clearly_worse(each) for each in others)
        why = "no other model gains enough to replace it" if is_beaten else why
    elif rival.is_clearly_worse(best):
        why = "it predicts best"
    return f"Recommended: {best.name}, with {counted(best.n_terms, 'term')}, as {why}."


def _margin(found: Recommendation, comparison: Comparison) -> str:
    """Say how close the call was."""
    best, rival = found.best, found.rival
    if rival is None:
        return "No method is clearly better than the baseline."
    if found.reason == "no gain":
        return (
            f"No method is clearly better than the baseline: the best, {rival.name}, has "
            f"{_cost(rival, best)}."
        )
    if found.reason == "unbeaten":
        after = in_words([each.name for each in _set_against(found, comparison)])
        lead = f"After {after}, the" if after else "The"
        return f"{lead} best of the others, {rival.name}, has {_cost(rival, best)}."
    bends = f"With its {_bends(best)}, " * (found.reason == "curves")
    return f"{bends}{best.name} has {_cost(best, rival)} than {rival.name}."


def scores(comparison: Comparison) -> Grid:
    """Give a row for each different model."""
    answers = recommendation_of(comparison).answers
    table = distinct_scores(comparison).copy()
    marks = {
        **dict.fromkeys(comparison.contenders_, "contender"),
        comparison.best_name_: "recommended",
    }
    if "separated" in table:
        classes = comparison.classes_ is not None
        separated = table.index[table.pop("separated")].drop(comparison.best_name_, errors="ignore")
        marks |= dict.fromkeys(separated, "separated" if classes else "no maximum")
        loss = "log loss" if classes else "deviance"
        table = table.rename(columns={"loss": loss, "auc": "AUC", "r2": "explained"})
    significant = {
        "loss": 4,
        "deviance": 4,
        "log loss": 3,
        "std_error": 2,
        "behind": 2,
        "paired_error": 2,
    }
    are_stopped = table["n_folds"] < table["n_folds"].max()
    marks |= {
        name: f"behind after {counted(count, 'fold')}"
        for name, count in table.pop("n_folds")[are_stopped].items()
    }
    for name in table.columns.drop("n_terms"):
        digits = significant.get(name)
        table[name] = [rounded(each, digits) if digits else f"{each:.3f}" for each in table[name]]
    table = table.assign(verdict=[marks.get(name, "") for name in table.index])
    same = "; ".join(" = ".join([name, *answers[name]]) for name in table.index if answers[name])
    grid = Grid.of("Held-out scores", table.rename(columns=_HEADINGS))
    return replace(grid, footnote=f"One row stands for each model: {same}." if same else "")


def distinct_scores(comparison: Comparison) -> pd.DataFrame:
    table = comparison.table()
    return table[table.index.isin(recommendation_of(comparison).answers)]


def coefficients(comparison: Comparison, limit: int) -> list[Grid]:
    """Give the coefficients of the straight-line models, if there are any."""
    results = {k: result_of(comparison.models_[k]) for k in recommendation_of(comparison).answers}
    shape = result_of(comparison.best_).coef.shape[:-1]  # an ordinal model has only one score
    by_method = {
        name: result.coefficients()
        for name, result in results.items()
        if name != BASELINE
        and result.basis is None
        and result.predictor is None
        and result.coef.shape[:-1] == shape
    }
    if not by_method:
        return []
    table = (
        pd.DataFrame(by_method).reindex(pd.concat(by_method.values()).index.unique()).fillna(0.0)
    )
    if len(table) > limit:  # show first what the recommended model uses, then what most models do
        votes = (table != 0).sum(axis=1) + 100 * (table.get(comparison.best_name_, 0) != 0)
        table = table.iloc[np.argsort(-votes.to_numpy(), kind="stable")]
    shown = table[:limit].map(lambda value: rounded(value) if value else ".").reindex(table.index)
    title = "Coefficients on all rows, in the original units (a dot is a column left out)"
    return [Grid.of(title, shown, limit, either("see coefficients().", "see --json."))]
