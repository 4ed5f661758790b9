"""Notices about columns that would mislead an analysis."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.types import Matrix
from leastwise.data import frames
from leastwise.data.formula import Formula
from leastwise.estimators.problem import Problem

_ID_NAME = re.compile(
    r"(?i:(^|[\s_.-])(id|uuid|key|index|idx|row|rownames?|no|nr)\.?$|^id[\s_.-]|^unnamed)|[a-z]I[dD]$"
)
_NEARLY = 0.995  # the share of the target's variance above which one column is suspect


def usable_predictors(frame: pd.DataFrame, names: list[str], whole: bool = True) -> list[str]:
    """Leave out, with a notice, the columns that are identifiers, free text, dates or empty."""
    usable = []
    for name in names:
        column = frame[name].dropna()
        reason = _unusable(name, column) if whole or len(column) else None  # later rows may fill it
        if reason is None:
            usable.append(name)
        else:
            warn(f"Column {name!r} is left out: {reason}")
    return usable


def _unusable(name: str, column: "pd.Series[float]") -> str | None:
    n = len(column)
    if n == 0:
        return "it is empty. --drop removes it without this notice."
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if frames.is_number(column.dtype):
        counts = _ID_NAME.search(name) and n >= 10 and column.is_unique and (column % 1 == 0).all()
        return "it looks like an identifier. To use it, name it in --formula." if counts else None
    if frames.holds_dates(column):
        return "it holds dates. Turn them into numbers, or pass --factor to use them as labels."
    n_levels = column.nunique() if pd.api.types.infer_dtype(column) == "string" else 0
    if n_levels >= 10 and n_levels > 0.5 * n:
        frames.refuse_disguised_numbers(name, column)
        return (
            f"with {n_levels:,} different values in {n:,} rows, it looks like an identifier or "
            "free text. To use them as levels, pass --factor."
        )
    return None


def notice_redundancy(frame: pd.DataFrame, problem: Problem) -> None:
    """Point out constant columns, duplicates, and columns that nearly are the target."""
    names = problem.encoder.sources
    target = problem.rows.all_y[:, None]
    target = 1.0 * (target == np.arange(problem.n_classes)) if problem.n_classes else target
    constant, target = [], target - target.mean(axis=0)
    seen: dict[tuple[bool, int], str] = {}
    for name in names:
        column = frame[name]
        if (column == column.iloc[0]).all():
            constant.append(name)
            continue
        numeric = frames.is_number(column.dtype)
        values = (
            column.to_numpy(np.float64, na_value=np.nan) if numeric else pd.factorize(column)[0]
        )
        few = problem.n_classes > 2 and column.nunique() == problem.n_classes  # classes as numbers
        twin = seen.setdefault((numeric, hash(values.tobytes())), name)
        if twin != name:
            warn(f"Column {name!r} is a duplicate of {twin!r}. Leave one out with --drop.")
        elif (
            len(frame) >= 10
            and len(names) > 1
            and _explained(pd.factorize(column)[0] if few else values, numeric and not few, target)
            > _NEARLY
        ):
            warn(
                f"Column {name!r} alone nearly gives the target. If it is derived from the target, "
                "or would not be known when predicting, leave it out with --drop."
            )
    if constant:
        warn(f"Constant, and so of no use: {listing(constant)}. --drop leaves a column out.")


def _explained(values: np.ndarray, numeric: bool, target: Matrix) -> float:
    """Give the share of the target's variance that one column explains."""
    if numeric:
        centred = np.nan_to_num(values - np.nanmean(values))
        squares = np.sum((centred @ target) ** 2) / (centred @ centred or 1.0)
    else:
        sums = np.array([np.bincount(values + 1, each) for each in target.T])
        squares = np.sum(sums**2 / np.maximum(np.bincount(values + 1), 1))
    return float(squares / (np.sum(target**2) or 1.0))


def gap_counts(counts: "pd.Series[int]") -> str:
    """Name the columns that have gaps, the worst first, with their counts."""
    counts = counts[counts > 0].sort_values(ascending=False, kind="stable")
    rest = f" and {len(counts) - 12:,} more columns" if len(counts) > 12 else ""
    return ", ".join(f"{name!r} ({count:,})" for name, count in counts[:12].items()) + rest


def complete_rows(frame: pd.DataFrame, names: Iterable[str], formula: Formula) -> pd.DataFrame:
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
            "out with --drop, or fill the gaps with --missing impute."
        )
    warn(
        f"Left out {n_lost:,} of {n_rows:,} rows that have a missing value, in "
        f"{gap_counts(counts)}."
    )
    costly = counts[counts > 0.1 * n_rows].index.difference(formula.response.sources, sort=False)
    if len(costly):
        warn(
            f"Gaps in {listing(costly)} each cost over a tenth of the rows. To keep those rows, "
            "leave the column out with --drop, or fill its gaps with --missing impute."
        )
