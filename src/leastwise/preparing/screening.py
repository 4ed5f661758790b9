"""Identifiers, free text and rare levels: which columns are left out, and which are pooled."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import listing, warn, warn_of_one
from leastwise.core.options import option
from leastwise.data.columns import frames
from leastwise.data.columns.column import RARE_LEVEL, Column, checksum
from leastwise.data.columns.dates import words_of
from leastwise.data.formulas.variables import MAX_LEVELS
from leastwise.preparing.subject_names import fewest_subjects, repeat

_ROW_NAME = re.compile(r"(^| )(id|uuid|key|index|idx|row|rownames?|no|nr)$|^id |^unnamed")
_MANY_LEVELS, _MOST_LEVELS = 100, 1000
_LEAST_COMMON = 0.1  # the share of the rows that common levels must have
_FEW_ROWS = 5  # no level with fewer is common
_LONG_TEXT = 50  # characters
IDENTIFIER = "an identifier or free text"


def holds_identifiers(name: str, values: "pd.Series[Any]") -> bool:
    """Say whether a column that is partly digits is labels, by its name or by its other cells."""
    named = _ROW_NAME.search(words_of(name)) and values.nunique() > 0.5 * values.count()
    is_label = named or frames.is_named_like_a_label(name)
    return bool(is_label or frames.find_code(values.dropna().astype(str)))


def screened(
    frame: pd.DataFrame, columns: Mapping[str, Column], is_whole: bool
) -> tuple[dict[str, Column], dict[str, str]]:
    """Give the columns that can be used, with their rare levels pooled, and why the others cannot.

    Unless the frame `is_whole`, a level that it lacks will count as rare.
    """
    usable, unusable = {}, {}
    counts = frame[list(columns)].count().to_dict()
    dtypes = frame.dtypes.to_dict()
    for name, column in columns.items():
        found: Column | str = column
        if not counts[name]:
            found = "empty"
        elif column.kind == "labels":
            found = _pooled(frame[name], column, is_whole)
        elif column.kind == "number" and dtypes[name].kind in "fiu":
            found = _as_identifier(name, frame, column, is_whole)
        if isinstance(found, str):
            unusable[name] = found
        else:
            usable[name] = found
    _notice_pooled(frame, usable, is_whole)
    return usable, unusable


def _as_identifier(name: str, frame: pd.DataFrame, column: Column, is_whole: bool) -> Column | str:
    """Whole numbers that are named like an identifier are no quantity."""
    is_named = frames.is_named_like_a_label(name) or _ROW_NAME.search(words_of(name))
    fewest = fewest_subjects(name)
    if not (is_named or fewest):
        return column
    values = frame[name].dropna()
    if len(values) < 10 or (values % 1).any():
        return column
    if values.is_unique:
        return IDENTIFIER
    levels = tuple(frames.find_levels(values))
    are_subjects = fewest and repeat(pd.factorize(values)[0], fewest, 0.0)
    if not (frames.is_named_like_a_label(name) or are_subjects) or len(levels) < 3:
        return column
    return _pooled(values, replace(column, kind="labels", unit=None, levels=levels), is_whole)


def _has_many_levels(levels: tuple[str, ...], n_rows: int) -> bool:
    count = len(levels)
    if count > _MANY_LEVELS or (count >= 10 and 2 * count > n_rows):
        return True
    return 5 * count > n_rows and frames.find_code(pd.Series(levels)) is not None


def _pooled(values: "pd.Series[Any]", column: Column, is_whole: bool) -> Column | str:
    n = int(values.count())
    n_levels = len(column.levels)
    if isinstance(values.dtype, pd.CategoricalDtype):  # somebody has said that these are levels
        if n_levels <= _MOST_LEVELS:
            return column
    elif not _has_many_levels(column.levels, n):
        return column
    counts = values.value_counts().rename(frames.label)
    least = np.clip(n / 1000, _FEW_ROWS, 30)
    if len(counts) > _MOST_LEVELS:
        least = max(least, counts.iloc[_MOST_LEVELS] + 1)
    common = counts[counts >= least]
    words = pd.Series(column.levels)
    is_prose = words.str.len().median() > _LONG_TEXT or words.str.match("https?://").all()
    repeated = counts[counts >= _FEW_ROWS] if is_whole else common
    if repeated.sum() < _LEAST_COMMON * n or is_prose:
        return IDENTIFIER
    rare = [level for level in column.levels if level not in common.index]
    if not rare:
        return column
    return replace(
        column,
        levels=tuple(level for level in column.levels if level in common.index),
        is_pooled=True,
        rare=tuple(sorted(map(checksum, rare))) if is_whole else None,
    )


def with_repeated_levels(values: "pd.Series[Any]", column: Column) -> Column:
    """Pool only the levels that have one row. A model file would give that row away."""
    counts = values.value_counts().rename(frames.label)
    least = max(2, counts.iloc[MAX_LEVELS - 1] + 1 if len(counts) > MAX_LEVELS else 0)
    kept = set(counts.index[counts >= least])
    levels = frames.find_levels(values)
    rare = tuple(sorted(checksum(level) for level in levels if level not in kept))
    common = tuple(level for level in levels if level in kept)
    return replace(column, levels=common, is_pooled=bool(rare), rare=rare or None)


def _notice_pooled(frame: pd.DataFrame, columns: Mapping[str, Column], is_whole: bool) -> None:
    pooled = [
        f"{name!r} (all but {len(column.levels):,} of {frame[name].nunique():,})"
        for name, column in columns.items()
        if column.is_pooled
    ]
    if pooled:
        finer = " An additive model pools only the levels that have a single row." * is_whole
        warn(f"Rare levels are pooled into one, {RARE_LEVEL!r}, in {', '.join(pooled)}.{finer}")


def notice_unusable(reasons: Mapping[str, str]) -> None:
    """Say which columns are left out, and why."""
    offer = f" {option('use')} keeps an identifier." * (IDENTIFIER in reasons.values())
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        verb = {"empty": "is", IDENTIFIER: "looks like"}.get(reason, "holds")
        item = f"{listing(names, 20)} {'are' if names[1:] else 'is'} left out, as "
        item += f"{'each' if names[1:] else 'it'} {verb} {reason}"
        warn_of_one(
            f"Column{'s' * (len(names) > 1)} {item}.{offer}", f"Of the columns, {{}}.{offer}", item
        )
