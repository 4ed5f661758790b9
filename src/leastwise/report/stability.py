"""The stability of a selection, in words and a table."""

from leastwise.core.errors import in_words
from leastwise.report.document import Document, Grid, p_value, percent, rounded
from leastwise.report.summary import counted
from leastwise.resampling.stability import Stability, false_selections

_STABLE = 0.75  # the frequency at which the bound is put into words
_CAVEAT = (
    "Each p-value comes from rows that took no part in selecting the term, and allows for testing "
    "every term. They are valid provided that the selection keeps the true terms, the rows (or "
    "their named groups) are independent, and the model is otherwise right. The bound on false "
    "selections holds if the useless terms are all equally likely to be kept."
)


def _named(names: list[str]) -> str:
    return in_words(names) if len(names) <= 12 else counted(len(names), "term")


def describe_stability(stability: Stability, method: str = "the estimator") -> Document:
    table = stability.table().sort_values(["frequency", "p_value"], ascending=[False, True])
    sure = list(table.index[table["p_value"] < 0.05])
    often = table[table["frequency"] >= _STABLE]
    sentences = [f"In each of {stability.n_splits_} splits, {method} chose terms on half the rows."]
    if sure:
        sentences.append(f"The evidence is clear, at the 5% level, for {_named(sure)}.")
    elif table["p_value"].notna().all():
        sentences.append("No term has clear evidence, at the 5% level.")
    if table["p_value"].isna().any():
        sentences.append("A dash for a p-value marks a term that too few rows were left to test.")
    bound = false_selections(table["frequency"], _STABLE)
    found = f"Kept in at least {_STABLE:.0%} of the splits: {_named(list(often.index)) or 'none'}."
    limit = (
        f"The expected number of false selections at that frequency is at most {rounded(bound, 2)}"
    )
    limit += "." if bound < max(len(often), 1) else ", which says little: so many terms are kept."
    shown = table.assign(
        frequency=table["frequency"].map(percent),
        p_value=table["p_value"].map(p_value),
        false_selections=table["false_selections"].map(lambda value: rounded(value, 2)),
    ).rename(columns={"p_value": "p-value", "false_selections": "false selections, at most"})
    grid = Grid.of("", shown, 25, "see lw.stability.")
    return Document(
        "Stability of the selection", [" ".join(sentences), f"{found} {limit}", grid, _CAVEAT]
    )
