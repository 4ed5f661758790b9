"""Missing values: leave their rows out, fill them, or keep them as information."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.options import option
from leastwise.data import frames
from leastwise.data.formula import Formula
from leastwise.data.variables import GapIndicator, sources_of

CHOICES = ("drop", "impute", "keep")


class NotGiven(str):
    """A default that can be told from the same word when a caller passes it."""


DROP_IF_POSSIBLE = NotGiven("drop")


def gap_counts(counts: "pd.Series[int]") -> str:
    """Name the columns that have gaps, the worst first, with their counts."""
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    rest = f" and {len(counts) - 12:,} more columns" if len(counts) > 12 else ""
    return ", ".join(f"{name!r} ({count:,})" for name, count in counts[:12].items()) + rest


def complete_rows(frame: pd.DataFrame, names: Iterable[str], formula: Formula) -> pd.DataFrame:
    """Leave out, with a notice, the rows that have a gap in any of some columns."""
    if len(frame) == 0:
        raise InputError("The data has no rows.")
    gaps = frame[list(dict.fromkeys(names))].isna()
    lost = gaps.any(axis=1).to_numpy()
    notice_gaps(gaps.sum(), int(lost.sum()), len(frame), formula)
    return frame[~lost] if lost.any() else frame


def notice_gaps(counts: "pd.Series[int]", n_lost: int, n_rows: int, formula: Formula) -> None:
    """Say how many rows are left out, and for which columns' gaps."""
    if not counts.any():
        return
    if n_lost == n_rows:
        raise InputError(
            f"Every row has a missing value: in {gap_counts(counts)}. Leave the emptiest columns "
            f"out with {option('drop')}, or keep their rows with {_ways_to_keep()}."
        )
    in_predictors = counts[counts.index.isin(sources_of(formula.variables))]
    offer = f" {option('missing', 'keep')} uses the rows whose gaps are in predictors." * bool(
        in_predictors.any()
    )
    warn(
        f"Left out {n_lost:,} of {n_rows:,} rows that have a missing value, in "
        f"{gap_counts(counts)}.{offer}"
    )
    costly = in_predictors.index[in_predictors > 0.1 * n_rows]
    if len(costly):
        warn(
            f"Gaps in {listing(costly)}{' each' * (len(costly) > 1)} cost over a tenth of the "
            f"rows. To keep those rows, leave the column out with {option('drop')}, or pass "
            f"{_ways_to_keep()}."
        )


def _ways_to_keep() -> str:
    return f"{option('missing', 'keep')} or {option('missing', 'impute')}"


def with_indicators(formula: Formula, frame: pd.DataFrame) -> Formula:
    """Add a term that marks the gaps of each numeric column that has any."""
    indicators = [
        GapIndicator.of(name)
        for name in sources_of(formula.variables)
        if frame[name].hasnans and not frames.holds_levels(name, frame[name])
    ]
    taken = {variable.name for variable in formula.variables} & {each.name for each in indicators}
    if taken:
        raise InputError(
            f"{option('missing', 'keep')} adds a column {min(taken)!r}. Rename the one you have."
        )
    new_terms = [[len(formula.variables) + k] for k in range(len(indicators))]
    return replace(
        formula, variables=[*formula.variables, *indicators], terms=[*formula.terms, *new_terms]
    )


def notice_fills(frame: pd.DataFrame, fills: Mapping[str, Any], missing: str) -> None:
    """Say, by column, how many gaps were filled and with what."""
    counts = frame[list(fills)].isna().sum()
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    own_level = [name for name in counts.index if fills[name] == frames.GAP_LEVEL]
    filled = counts.drop(own_level)

    def described(name: str) -> str:
        fill = repr(fills[name]) if isinstance(fills[name], str) else f"{fills[name]:g}"
        return f"{name!r} ({filled[name]:,} with {fill})"

    if own_level:
        cells = ", ".join(f"{name!r} ({counts[name]:,})" for name in own_level)
        warn(f"Gaps are kept as a level of their own, {frames.GAP_LEVEL!r}, in {cells}.")
    if len(filled):
        how = (
            "the median, and marked them in an indicator column"
            if missing == "keep"
            else "the median or the commonest level"
        )
        warn(
            f"Filled {filled.sum():,} gaps with {how}: {', '.join(map(described, filled.index))}. "
            "Tests and intervals treat the filled values as observed."
        )
