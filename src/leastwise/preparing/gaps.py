"""Missing values: leave their rows out, fill them, or keep them as information.

The value or the level that replaces a gap is learnt with the encoder, by `Formula.fills`.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from leastwise.core.errors import InputError, Weight, listing, warn
from leastwise.core.options import option
from leastwise.data.columns import dates, frames
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.variables import GapIndicator, sources_of

CHOICES = ("drop", "impute", "keep")


class NotGiven(str):
    """A default that can be told from the same word when a caller passes it."""


DROP_IF_FEW, KEEP = NotGiven("drop"), NotGiven("keep")


def gap_counts(counts: "pd.Series[int]") -> str:
    """Name the columns that have gaps, the worst first, with their counts."""
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    rest = f" and {len(counts) - 12:,} more columns" if len(counts) > 12 else ""
    return ", ".join(f"{name!r} ({count:,})" for name, count in counts[:12].items()) + rest


def complete_rows(
    frame: pd.DataFrame, names: Iterable[str], essential: list[str], missing: str
) -> tuple[pd.DataFrame, int]:
    """Leave out the rows that have a gap in some columns. Count those lost to the inessential."""
    gaps = frame[list(dict.fromkeys(names))].isna()
    lost = gaps.any(axis=1).to_numpy()
    n_unusable = int(gaps[list(dict.fromkeys(essential))].any(axis=1).sum())
    n_lost = int(lost.sum()) - n_unusable
    notice_gaps(gaps.sum(), essential, len(frame), n_unusable, n_lost, missing)
    return frame[~lost] if lost.any() else frame, n_lost


def notice_gaps(
    counts: "pd.Series[int]", essential: list[str], n_rows: int, n_unusable: int, n_lost: int,
    missing: str,
) -> None:  # fmt: skip
    """Say how many rows lack an `essential` column, or are lost for other gaps. Refuse too many."""
    if not n_unusable + n_lost:
        return
    in_predictors = counts[~counts.index.isin(essential)]
    if n_unusable == n_rows:
        raise InputError(
            f"Every row has a missing value: in {gap_counts(counts[counts.index.isin(essential)])}."
        )
    left = n_rows - n_unusable - n_lost
    unasked = isinstance(missing, NotGiven)
    if not left or (unasked and n_lost > left):
        insist = f" {option('missing', 'drop')} fits the {left:,} that are complete." * bool(left)
        subject = f"{n_lost:,} of {left + n_lost:,} rows have" if left else "Every row has"
        raise InputError(
            f"{subject} a missing value: in {gap_counts(in_predictors)}. Keep those rows with "
            f"{option('missing', 'keep')} or {option('missing', 'impute')}, or leave the emptiest "
            f"columns out with {option('drop')}.{insist}"
        )
    offer = f" {option('missing', 'keep')} uses the rows whose gaps are in predictors."
    costly = in_predictors.index[in_predictors > 0.1 * n_rows]
    cost = f" Gaps in {listing(costly)}{' each' * (len(costly) > 1)} cost over a tenth of the rows."
    warn(
        f"Left out {n_rows - left:,} of {n_rows:,} rows that have a missing value, in "
        f"{gap_counts(counts)}.{cost * bool(len(costly))}{offer * bool(n_lost and unasked)}",
        weight=Weight.OF_ROWS,
    )


def with_indicators(formula: Formula) -> Formula:
    """Add a term that marks the gaps of each column of numbers or dates that has any."""
    columns = ((name, formula.columns.get(name)) for name in sources_of(formula.variables))
    return formula.with_terms(
        [GapIndicator.of(k) for k, c in columns if c and c.had_gaps and c.kind != "labels"]
    )


def notice_fills(
    counts: "pd.Series[int]", fills: Mapping[str, Any], formula: Formula, missing: str
) -> None:
    """Say, by column, how many gaps were filled and with what."""
    counts = counts[counts.index.isin(list(fills)) & (counts > 0)]
    if not len(counts):
        return
    if missing == "keep":
        warn(f"Gaps are kept, and get an effect of their own, in {gap_counts(counts)}.")
        return

    def described(name: str) -> str:
        fill = fills[name]
        column = formula.columns.get(name)
        spelt = repr(fill) if isinstance(fill, str) else f"{fill:g}"
        if column is not None and column.kind == "date":
            spelt = frames.label(dates.timestamp(fill))
        return f"{name!r} ({counts[name]:,} with {spelt})"

    names = counts.sort_values(ascending=False, kind="stable").index
    warn(
        f"Filled {counts.sum():,} gaps with the median or the commonest level: "
        f"{', '.join(map(described, names))}. Tests and intervals treat the filled values as "
        "observed."
    )
