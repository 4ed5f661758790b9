"""Columns that give the target away are left out. Those that only nearly do are pointed out."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import Weight, in_words, listing, warn
from leastwise.core.options import option
from leastwise.core.types import Array, Matrix, Vector
from leastwise.data.columns import dates, frames
from leastwise.data.columns.replay import Columns
from leastwise.preparing import dependence
from leastwise.preparing.columns import numeric_names, quantities
from leastwise.preparing.identities import find_identity

_NEARLY = 0.995  # the share of the target's variance above which one column is suspect
_MOST_ROWS, _LEAST_ROWS = 5000, 10
_RELATED = 12.0  # the chi-square of a column's ranks over the target, under which it is no leak
_MOST_IDENTITIES = 4
_ROW_NUMBER = "numbers the rows"


class Leak(NamedTuple):
    """Some columns, and what is wrong with them, in words that can follow their names."""

    names: list[str]
    reason: str
    is_certain: bool = True

    def __str__(self) -> str:
        rest = [f"{len(self.names) - 8:,} more"] * (len(self.names) > 8)
        return f"{in_words([*map(repr, self.names[:8]), *rest])} {self.reason}"


_SECOND_TIME = "as the time to another event does (drop that event's column too)"


def find_leaks(
    frame: pd.DataFrame, columns: Columns, y: Array, classes: bool, is_duration: bool = False
) -> list[Leak]:
    """Hold some columns against a target without gaps, which is numbers or the codes of classes.

    A target may rise with the clock and not be given away by it, unless it `is_duration`.
    """
    if len(frame) < _LEAST_ROWS or not np.isfinite(y).all() or not np.ptp(y):
        return []
    found = _by_gaps(frame[list(columns)].notna(), y, classes)
    if len(frame) > _MOST_ROWS:
        some = _sample(y, classes)
        frame, y = frame.iloc[some], y[some]
    names = numeric_names(frame, columns)
    values = quantities(frame, names, columns)
    values[np.isinf(values)] = np.nan
    target = dependence.Target(y, classes)
    is_time = np.array([columns[name].kind == "date" for name in names], np.bool_)
    for j in np.flatnonzero((values == np.rint(values)).all(axis=0) & ~is_time):
        if _numbers_the_rows(values[:, j], frame.index):
            is_time[j] = _is_a_time(names[j], values[:, j])
            found |= {} if is_time[j] else {names[j]: Leak([names[j]], _ROW_NUMBER)}
    related = target.rank_statistics(values) > min(_RELATED, len(y) / 2)
    for j in np.flatnonzero(related & ~is_time):
        if names[j] not in found and (
            leak := _by_number(names[j], values[:, j], target, is_duration)
        ):
            found[names[j]] = leak
    for name, column in columns.items():
        if column.kind == "labels" and name not in found:
            leak = _by_factor(name, pd.factorize(frame[name])[0], target)
            found |= {name: leak} if leak else {}
    certain = {name for name, leak in found.items() if leak.is_certain}
    free = [j for j, name in enumerate(names) if name not in certain]
    parts = [] if classes else _identities([names[j] for j in free], values[:, free], y)
    in_parts = {name for leak in parts for name in leak.names}
    return [*parts, *(leak for name, leak in found.items() if name not in in_parts)]


def _sample(y: Array, classes: bool) -> Array:
    """Give rows in their order: some at random, and some of every class."""
    order = np.random.default_rng(0).permutation(len(y))
    early = classes and pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy() < 100
    return np.sort(order[early | (np.arange(len(y)) < _MOST_ROWS)])


def _by_gaps(filled: pd.DataFrame, y: Array, classes: bool) -> dict[str, Leak]:
    found = {}
    for name in filled.columns[filled.any() & ~filled.all()]:
        marks = filled[name].to_numpy()
        if classes and dependence.is_within_one_class(marks, y):
            found[name] = Leak([name], "is filled for one class only")
        elif dependence.determines(y, marks) if classes else _is_filled_by_band(marks, y):
            found[name] = Leak([name], "is filled only for certain values of the target")
    return found


def _is_filled_by_band(marks: Array, y: Array) -> bool:
    """A few gaps at one end are an odd kind of row, such as the electric cars among the others."""
    return min(marks.sum(), (~marks).sum()) >= 20 and dependence.is_cut(marks, y)


def _is_zero_but_for_one_class(x: Vector, y: Array) -> bool:
    """Say whether an amount, such as what was spent, is had by most of one class and no other."""
    marks = x != 0
    if marks.all() or len(np.unique(x)) < 20 or not dependence.is_within_one_class(marks, y):
        return False
    return bool(2 * marks.sum() > np.sum(y == np.bincount(y[marks]).argmax()))


def _numbers_the_rows(values: Vector, index: pd.Index) -> bool:
    """Say whether whole numbers step with the rows, or are too close together never to repeat."""
    if not pd.Index(values).is_unique:
        return False
    n = len(values)
    span = np.ptp(values) + 1
    steps = np.abs(np.diff(values))
    rows = np.diff(index.to_numpy()) if index.dtype.kind in "iu" else 1  # a sample skips rows
    in_step = np.mean((steps == 1) | (steps == rows)) > 0.5
    return bool(in_step or span == n or n * n / (2 * span) > dependence.UNLIKELY)


def _is_a_time(name: str, values: Vector) -> bool:
    years = values.min() >= 1500 and values.max() <= 2100
    return bool(years or dates.is_named_like_a_time(name) or "age" in dates.words_of(name).split())


def _by_number(
    name: str, values: Vector, target: dependence.Target, is_duration: bool
) -> Leak | None:
    known = ~np.isnan(values)
    x, y = values[known], target.values[known]
    if len(x) < _LEAST_ROWS:
        return None
    is_clock = dates.is_named_like_a_time(name) and not (target.has_few_values or is_duration)
    if target.has_few_values and dependence.determines(y, x):
        return Leak([name], "is a function of the target")
    if is_duration and not target.classes and (share := _share_equal(x, y)):
        return Leak([name], f"equals the time in {share:.0%} of the rows, {_SECOND_TIME}")
    if not target.classes and not is_clock and dependence.is_function(x, y):
        return Leak([name], "is a function of the target")
    if target.has_few_values and dependence.is_cut(y, x):
        return Leak([name], "gives the target exactly, by the band that it falls in")
    if not target.classes and dependence.is_cut(x, y):
        return Leak([name], "cuts the target into bands")
    if target.classes and _is_zero_but_for_one_class(x, y):
        return Leak([name], "is 0 except in one class")
    if target.classes and dependence.in_bands(y, x):
        return Leak([name], "alone separates the classes, each in a range of its own", False)
    if not target.classes and pd.Series(x).rank().corr(pd.Series(y).rank()) ** 2 > _NEARLY:
        return Leak([name], "alone nearly gives the target", False)
    return None


def _share_equal(x: Vector, y: Vector) -> float:
    """Give the share of the rows in which two columns agree, if that is far beyond chance."""
    chances = (pd.Series(each).value_counts(normalize=True) for each in (x, y))
    share, chance = float(np.mean(x == y)), next(chances).mul(next(chances)).sum()
    return share * (share > chance + 0.2 and share > 3 * chance)


def _by_factor(name: str, codes: Array, target: dependence.Target) -> Leak | None:
    x = codes[codes >= 0]
    y = target.values[codes >= 0]
    if len(x) < _LEAST_ROWS:
        return None
    if target.has_few_values and dependence.determines(y, x):
        return Leak([name], "is a function of the target")
    if target.has_few_values and dependence.determines(x, y):
        return Leak([name], "gives the target exactly")
    if not target.classes and dependence.is_cut(x, y):
        return Leak([name], "cuts the target into bands")
    if 2 * x.max() < len(x) and target.explained_by(codes) > _NEARLY:
        return Leak([name], "alone nearly gives the target", False)
    return None


def _identities(names: list[str], values: Matrix, y: Vector) -> list[Leak]:
    found: list[Leak] = []
    while len(found) < _MOST_IDENTITIES and (identity := find_identity(values, y)):
        parts, how = identity
        found.append(Leak([names[j] for j in parts], f"{how} the target"))
        values = np.delete(values, parts, axis=1)
        names = [name for j, name in enumerate(names) if j not in parts]
    return found


def leave_out(
    leaks: list[Leak], predictors: Collection[str], wanted: Collection[str]
) -> tuple[list[Leak], list[Leak]]:
    """Give the leaks that are left out, with a notice, and those that stay.

    The columns that are `wanted` stay, and so do leaks without which no predictor would be left.
    """
    left, gone, kept = set(predictors), [], []
    for leak in sorted(leaks, key=lambda leak: leak.reason != _ROW_NUMBER):
        names = [name for name in leak.names if name not in wanted]
        if names and leak.is_certain and left - set(names):
            left -= set(names)
            stay = [name for name in leak.names if name in wanted]
            with_others = f"{'s' * (len(names) == 1)}, with {listing(stay)}, " if stay else " "
            verb, _, rest = leak.reason.partition(" ")
            gone.append(Leak(names, f"{verb}{with_others}{rest}"))
        elif names:
            kept.append(leak)
    if gone:
        warn(left_out_in_words(gone), weight=Weight.DECISIVE)
    return gone, kept


def left_out_in_words(leaks: list[Leak]) -> str:
    count = sum(len(leak.names) for leak in leaks)
    rest = [f"{len(leaks) - 6:,} more are like them"] * (len(leaks) > 6)
    numbering = {leak.reason == _ROW_NUMBER for leak in leaks}
    faults = ["give the target away"] * (False in numbering)
    faults += ["say nothing about new rows"] * (True in numbering)
    return (
        f"Left out, since {'it' if count == 1 else 'they'} would {' or '.join(faults)}: "
        f"{'; '.join([*map(str, leaks[:6]), *rest])}. {option('use')} keeps such a column."
    )


def notice_suspects(leaks: list[Leak]) -> None:
    for leak in leaks:
        warn(
            f"Column{'s' * (len(leak.names) > 1)} {leak}. Leave out with {option('drop')} what is "
            "derived from the target, or would not be known when predicting.",
            weight=Weight.DECISIVE,
        )


def notice_redundant(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """Point out constant columns and duplicates. Give the other columns."""
    constant = []
    twins = {}
    seen = dict[tuple[bool, int], str]()
    numeric = [name for name, dtype in frame[names].dtypes.items() if frames.is_number(dtype)]
    numbers = frame[numeric].to_numpy(np.float64, na_value=np.nan)
    by_name = dict(zip(numeric, numbers.T, strict=True))
    for name in names:
        values = by_name[name] if name in by_name else pd.factorize(frame[name])[0]
        if (values == values[0]).all():
            constant.append(name)
        elif (twin := seen.setdefault((name in by_name, hash(values.tobytes())), name)) != name:
            twins[name] = twin
    said = [f"{name!r} is a duplicate of {twin!r}" for name, twin in list(twins.items())[:5]]
    said += [f"{len(twins) - 5:,} more are duplicates"] * (len(twins) > 5)
    said += [f"{listing(constant)} {'are' if constant[1:] else 'is'} constant"] * bool(constant)
    if said:
        warn(f"Some columns add nothing: {'; '.join(said)}.", weight=Weight.OF_METHODS)
    return [name for name in names if name not in constant]
