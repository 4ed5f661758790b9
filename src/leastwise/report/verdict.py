"""A comparison in plain words and two tables."""

import shlex
from dataclasses import replace

import numpy as np
import pandas as pd

from leastwise.core.options import either
from leastwise.report.document import Document, Grid
from leastwise.report.summary import counted, modelled, p_value, shapes
from leastwise.workflow.comparing.comparison import (
    Comparison,
    log_model_of,
    recommendation_of,
    study_of,
)
from leastwise.workflow.comparing.recommendation import BASELINE, Entry, Recommendation
from leastwise.workflow.stability import Stability

_HEADINGS = {
    "loss": "MSE",
    "std_error": "± SE",
    "r2": "R²",
    "n_terms": "terms",
    "paired_error": "± paired SE",
}
_CAVEAT = (
    "Each p-value comes from rows that took no part in selecting the term, and allows for testing "
    "every term. They are valid provided that the selection keeps the true terms, the rows are "
    "independent, and the model is otherwise right."
)


def describe_comparison(comparison: Comparison) -> Document:
    blocks: list[str | Grid] = [
        *verdict(comparison),
        scores(comparison),
        *([shapes(comparison.best_)] if comparison.best_._result.basis else []),
        coefficients(comparison, 40),
    ]
    return Document(headline(comparison), blocks)


def headline(comparison: Comparison) -> str:
    nested, result = study_of(comparison).nested, comparison.models_[BASELINE]._result
    order = " in time order" * nested.time_ordered + " of whole groups" * nested.grouped
    assert result.roles.response is not None
    return (
        f"Predicting {result.roles.response.name}: {counted(comparison.n_rows_, 'row')}, "
        f"{counted(len(result.terms), 'term')}, {len(nested.tested)} held-out folds{order}"
    )


def in_words(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def verdict(comparison: Comparison) -> list[str]:
    """Say which model to use, why, what would be simpler, and what to beware of."""
    found = recommendation_of(comparison)
    best, twins = found.best, found.answers[found.best.name]
    sentences = [f"Recommended: {best.name}, with {_terms(best)}.", _why(found)]
    if best.name == BASELINE:
        sentences[0] = "Recommended: the baseline, which uses no predictor."
    elif twins:
        sentences[0] += f" {in_words(twins)} arrive{'s' * (len(twins) == 1)} at the same model."
    if found.simpler is not None:
        sentences.append(
            f"A simpler alternative is {found.simpler.name}, which has "
            f"{_cost(found.simpler, best)} and {_terms(found.simpler)}."
        )
    sentences += [*_curves(found), *_logarithm(comparison)]
    used = best.model._result.columns_in_use
    sentences += [
        f"Beware: this model uses {name!r}, which {reason}."
        for name, reason in study_of(comparison).suspects.items()
        if name in used
    ][:3]
    if comparison.classes_ is None:
        return sentences
    table = comparison.table()
    separated = list(table.index[table["separated"]])
    warning = (
        f"{in_words(separated)} separated the classes, so it cannot be trusted and is never "
        "recommended."
    )
    return [*sentences, modelled(comparison.best_), *[warning] * bool(separated)]


def _terms(entry: Entry) -> str:
    kept = entry.model._result.terms_in_use
    names = (
        in_words(kept) if len(kept) <= 12 else f"{', '.join(kept[:10])} and {len(kept) - 10:,} more"
    )
    return f"{counted(len(kept), 'term')}: {names}"


def _bends(entry: Entry) -> str:
    """Name an additive model's strongest curves and interactions."""
    parts = []
    for shape, noun in (("curve", "curves"), ("pair", "interactions")):
        if names := [name for name, own in entry.shapes.items() if own == shape]:
            rest = [f"{len(names) - 3} more"] * (len(names) > 3)
            parts.append(f"{noun} ({in_words([*names[:3], *rest])})")
    return " and ".join(parts)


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


def _logarithm(comparison: Comparison) -> list[str]:
    if (found := log_model_of(comparison)) is None:
        return []
    best, (entry, formula) = recommendation_of(comparison).best, found
    how = either(f"use the formula {formula!r}", f"run again with --formula {shlex.quote(formula)}")
    return [
        f"The target is skewed, and its logarithm is easier to predict: fitted to that, "
        f"{entry.name} has {_cost(entry, best)} in the original units. To model it, {how}."
    ]


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.0995 else f"{share:.1%}" if share >= 5e-4 else "under 0.1%"


def _cost(entry: Entry, other: Entry) -> str:
    """Give an entry's held-out error beside another's, with the margin that chance leaves."""
    mean, margin = entry.minus(other)
    if entry.loss > 10 * other.loss:
        return "over ten times the held-out error"
    if abs(mean) + margin <= 1e-9 * other.loss:
        return "the same held-out error"
    return (
        f"{_percent(abs(mean) / other.loss)} {'more' if mean > 0 else 'less'} held-out error "
        f"(give or take {_percent(margin / other.loss)})"
    )


def _why(found: Recommendation) -> str:
    """Say in one sentence why this model, and how close the call was."""
    best, rival = found.best, found.rival
    if found.reason == "no gain":
        closest = "" if rival is None else f": the best, {rival.name}, has {_cost(rival, best)}"
        return (
            "This data does not show that any column helps, as no method is clearly "
            f"better{closest}."
        )
    assert rival is not None
    if found.reason == "curves":
        return (
            f"Its {_bends(best)} give it {_cost(best, rival)} than the best straight-line model, "
            f"{rival.name}, which has {_terms(rival)}."
        )
    if found.reason == "better":
        return (
            f"It is clearly better than the usual choice, {rival.name}, with {_cost(best, rival)}."
        )
    if found.reason == "smaller":
        return (
            f"It needs {counted(rival.n_terms - best.n_terms, 'term')} fewer than {rival.name} and "
            f"predicts as well, with {_cost(best, rival)}."
        )
    mean, margin = rival.minus(best)
    call = (
        "It predicts best" if mean > margin else "The call is close, but no model clearly beats it"
    )
    return f"{call}: the best of the others, {rival.name}, has {_cost(rival, best)}."


def scores(comparison: Comparison) -> Grid:
    """Give a row for each different model."""
    answers = recommendation_of(comparison).answers
    table = distinct_scores(comparison)
    marks = {
        **dict.fromkeys(comparison.contenders_, "contender"),
        comparison.best_name_: "recommended",
    }
    if comparison.classes_ is not None:
        marks |= dict.fromkeys(table.index[table.pop("separated")], "separated")
        table = table.rename(columns={"loss": "log loss", "auc": "AUC"})
    table = table.assign(verdict=[marks.get(name, "") for name in table.index])
    same = "; ".join(" = ".join([name, *answers[name]]) for name in table.index if answers[name])
    grid = Grid.of("Held-out scores", table.rename(columns=_HEADINGS))
    return replace(grid, footnote=f"One row stands for each model: {same}." if same else "")


def distinct_scores(comparison: Comparison) -> pd.DataFrame:
    table = comparison.table()
    return table[table.index.isin(recommendation_of(comparison).answers)]


def coefficients(comparison: Comparison, limit: int) -> Grid:
    every = comparison.coefficients()
    found = recommendation_of(comparison)
    hidden = BASELINE if len(found.answers) > 1 else None, found.additive and found.additive.name
    table = every[[name for name in found.answers if name not in hidden]]
    table = table.loc[comparison.models_[BASELINE]._result.coefficients().index]
    every = every.loc[table.index]
    if len(table) > limit:  # show first what the recommended model uses, then what most models do
        votes = (table != 0).sum(axis=1) + 100 * (every[comparison.best_name_] != 0)
        table = table.iloc[np.argsort(-votes.to_numpy(), kind="stable")]
    shown = pd.DataFrame(
        np.where(table == 0, ".", table.astype(object)), table.index, table.columns
    )
    title = "Coefficients on all rows, in the original units (a dot is a column left out)"
    return Grid.of(title, shown, limit, either("see coefficients().", "see --json."))


def describe_stability(stability: Stability, method: str = "the estimator") -> Document:
    table = stability.table().sort_values(["frequency", "p_value"], ascending=[False, True])
    sure = list(table.index[table["p_value"] < 0.05])
    names = in_words(sure) if len(sure) <= 12 else counted(len(sure), "term")
    finding = (
        f"The evidence is clear, at the 5% level, for {names}."
        if sure
        else "No term has clear evidence, at the 5% level."
    )
    if table["p_value"].isna().any():
        finding = "" if not sure else finding
        finding += (
            " A dash marks a term that could not be tested: the classes are separated, or the rows "
            "too few."
        )
    shown = table.assign(p_value=table["p_value"].map(p_value)).rename(
        columns={"p_value": "p-value"}
    )
    method_note = (
        f"In each of {stability.n_splits_} splits, {method} chose terms on half the rows. "
        f"{finding.strip()}"
    )
    return Document(
        "Stability of the selection",
        [method_note, Grid.of("", shown, 40, "see lw.stability."), _CAVEAT],
    )
