"""A comparison in plain words and two tables."""

import numpy as np
import pandas as pd

from leastwise.report.document import Document, Grid
from leastwise.report.summary import counted
from leastwise.workflow.comparison import BASELINE, Comparison

_HEADINGS = {
    "loss": "MSE",
    "std_error": "± SE",
    "r2": "R²",
    "n_terms": "terms",
    "paired_error": "± paired SE",
}


def describe_comparison(comparison: Comparison) -> Document:
    blocks = [*verdict(comparison), scores(comparison), coefficients(comparison, 40)]
    return Document(headline(comparison), list(blocks))


def headline(comparison: Comparison) -> str:
    order = " in time order" if comparison._time_ordered else ""
    return (
        f"Predicting {comparison._target}: {counted(comparison.n_rows_, 'row')}, "
        f"{counted(len(comparison.best_._terms), 'term')}, {comparison._n_folds} held-out folds{order}"
    )


def in_words(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def verdict(comparison: Comparison) -> list[str]:
    best, leader = comparison.best_name_, comparison.leader_
    others = [name for name in comparison.contenders_ if name != leader]
    kept = comparison.best_._terms.used_by(comparison.best_.coef_)
    if best == BASELINE:
        return [
            "Recommended: the baseline, which uses no predictor. No method predicts clearly "
            "better, so this data does not show that any of these columns helps."
        ]
    names = (
        in_words(kept) if len(kept) <= 12 else f"{', '.join(kept[:10])} and {len(kept) - 10:,} more"
    )
    reason = f"{leader} has the least held-out loss, and no other method is within two standard errors of it."
    if others:
        reason = (
            f"{leader} has the least held-out loss, but {in_words(others)} "
            f"{'are' if len(others) > 1 else 'is'} within two standard errors of it. "
            f"Of these, none has fewer terms than {best}."
        )
    return [f"Recommended: {best}, with {counted(len(kept), 'term')}: {names}.", reason]


def scores(comparison: Comparison) -> Grid:
    table = comparison.table()
    marks = {
        **dict.fromkeys(comparison.contenders_, "contender"),
        comparison.best_name_: "recommended",
    }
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
