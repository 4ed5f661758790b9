"""A comparison in plain words and two tables."""

import numpy as np
import pandas as pd

from leastwise.estimators.access import (
    context_of,
    terms_in_use,
)
from leastwise.report.document import Document, Grid
from leastwise.report.summary import counted, modelled, p_value
from leastwise.workflow.comparison import Comparison, study_of
from leastwise.workflow.recommendation import BASELINE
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
        coefficients(comparison, 40),
    ]
    return Document(headline(comparison), blocks)


def headline(comparison: Comparison) -> str:
    order = " in time order" if study_of(comparison).time_ordered else ""
    context = context_of(comparison.best_)
    n_folds = len(study_of(comparison).nesting.tested)
    assert context.roles.response is not None
    return (
        f"Predicting {context.roles.response.name}: {counted(comparison.n_rows_, 'row')}, "
        f"{counted(len(context.terms), 'term')}, {n_folds} held-out folds{order}"
    )


def in_words(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def verdict(comparison: Comparison) -> list[str]:
    sentences = _recommendation(comparison)
    table = comparison.table()
    if comparison.classes_ is None:
        return sentences
    separated = list(table.index[table["separated"]])
    warning = (
        f"{in_words(separated)} separated the classes, so it cannot be trusted and is never "
        "recommended."
    )
    return [*sentences, modelled(comparison.best_), *[warning] * bool(separated)]


def _recommendation(comparison: Comparison) -> list[str]:
    best, leader = comparison.best_name_, comparison.leader_
    others = [name for name in comparison.contenders_ if name != leader]
    kept = terms_in_use(comparison.best_)
    if best == BASELINE:
        return [
            "Recommended: the baseline, which uses no predictor. No method predicts clearly "
            "better, so this data does not show that any of these columns helps."
        ]
    names = (
        in_words(kept) if len(kept) <= 12 else f"{', '.join(kept[:10])} and {len(kept) - 10:,} more"
    )
    reason = (
        f"{leader} has the least held-out loss, and no other method is within two standard errors "
        "of it."
    )
    if others:
        reason = (
            f"{leader} has the least held-out loss, but {in_words(others)} "
            f"{'are' if len(others) > 1 else 'is'} within two standard errors of it. Of these, "
            f"none has fewer terms than {best}."
        )
    return [f"Recommended: {best}, with {counted(len(kept), 'term')}: {names}.", reason]


def scores(comparison: Comparison) -> Grid:
    table = comparison.table()
    marks = {
        **dict.fromkeys(comparison.contenders_, "contender"),
        comparison.best_name_: "recommended",
    }
    if comparison.classes_ is not None:
        marks |= dict.fromkeys(table.index[table.pop("separated")], "separated")
        table = table.rename(columns={"loss": "log loss", "auc": "AUC"})
    table = table.assign(verdict=[marks.get(name, "") for name in table.index])
    return Grid.of("Held-out scores", table.rename(columns=_HEADINGS))


def coefficients(comparison: Comparison, limit: int) -> Grid:
    table = comparison.coefficients().drop(columns=BASELINE)
    if len(table) > limit:  # show first what the recommended model uses, then what most models do
        votes = (table != 0).sum(axis=1) + 100 * (
            comparison.coefficients()[comparison.best_name_] != 0
        )
        table = table.iloc[np.argsort(-votes.to_numpy(), kind="stable")]
    shown = pd.DataFrame(
        np.where(table == 0, ".", table.astype(object)), table.index, table.columns
    )
    title = "Coefficients on all rows, in the original units (a dot is a column left out)"
    return Grid.of(title, shown, limit, "see coefficients(), or --json.")


def describe_stability(stability: Stability, method: str = "the estimator") -> Document:
    table = stability.table().sort_values(["p_value", "frequency"], ascending=[True, False])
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
