"""Leave out the columns that cannot be predictors: identifiers, free text, dates or empty ones."""

import re
from typing import Any

import pandas as pd

from leastwise.core.errors import warn
from leastwise.core.options import option
from leastwise.data import frames

_ID_NAME = re.compile(
    r"(?i:(^|[\s_.-])(id|uuid|key|index|idx|row|rownames?|no|nr)\.?$|^id[\s_.-]|^unnamed)|[a-z]I[dD]$"
)


def usable_predictors(frame: pd.DataFrame, names: list[str], whole: bool = True) -> list[str]:
    """Give the columns that can be used, with a notice for each of the others."""
    usable = []
    for name in names:
        column = frame[name].dropna()
        reason = _unusable(name, column) if whole or len(column) else None  # later rows may fill it
        if reason is None:
            usable.append(name)
        else:
            warn(f"Column {name!r} is left out: {reason}")
    return usable


def _unusable(name: str, column: "pd.Series[Any]") -> str | None:
    n = len(column)
    if n == 0:
        return f"it is empty. {option('drop')} removes it without this notice."
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if frames.is_number(column.dtype):
        counts = _ID_NAME.search(name) and n >= 10 and column.is_unique and (column % 1 == 0).all()
        return (
            f"it looks like an identifier. To use it, name it in {option('formula')}."
            if counts
            else None
        )
    if frames.holds_dates(column):
        return (
            "it holds dates or durations. Turn them into numbers, or make them labels with "
            f"{option('factor')}."
        )
    kind = pd.api.types.infer_dtype(column)
    code = frames.find_code(column.astype(str)) if kind in ("string", "mixed-integer") else None
    if code is not None:
        return (
            f"it mixes whole numbers with codes such as {code!r}, so it looks like an identifier. "
            f"To make its values levels, use {option('factor')}."
        )
    n_levels = column.nunique() if kind == "string" else 0
    if n_levels >= 10 and n_levels > 0.5 * n:
        frames.refuse_disguised_numbers(name, column)
        return (
            f"with {n_levels:,} different values in {n:,} rows, it looks like an identifier or "
            f"free text. To make them levels, use {option('factor')}."
        )
    return None
