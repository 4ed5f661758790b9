"""Find each subject's rows: by an identifier, or by columns that repeat together."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import Weight, listing, warn
from leastwise.core.options import either, option
from leastwise.core.types import Indices, Vector
from leastwise.data.columns import dates
from leastwise.data.columns.column import Column
from leastwise.data.encoding.groups import Groups
from leastwise.preparing.columns import in_blocks, quantities
from leastwise.preparing.dependence import determines
from leastwise.preparing.subject_names import (
    REPEATED,
    fewest_subjects,
    is_named_like_a_unit,
    may_identify,
    repeat,
)

_MANY = 20  # subjects that no name shows, and the values of a column that describes them
_MOST_CANDIDATES, _MOST_SCREENED = 10, 20_000  # columns, and rows
_ALIKE = 0.9  # a correlation of ranks, or a ratio of two counts
_MOST_UNNAMED = 50  # columns of whole numbers that are tried as identifiers
_CLEARLY = 5.0  # times as often as chance would have it, or standard errors


class Subjects(NamedTuple):
    columns: Mapping[str, Column]
    """Those that tell subjects apart, each with how it is read."""
    mixture: Vector | None
    """Where there is no identifier, the weights that make the columns into a fingerprint."""
    have_effects: bool = True
    """False if the model is not meant to read the identifier."""

    @property
    def identifier(self) -> str | None:
        return next(iter(self.columns)) if self.mixture is None else None

    def groups(self, frame: pd.DataFrame) -> tuple[Groups, Indices]:
        """Give the subjects, and each row's. A row with no identifier has the subject -1."""
        return Groups.learn(frame, tuple(self.columns), self.mixture)

    def codes(self, frame: pd.DataFrame) -> Indices:
        """Number the subjects. A row with no identifier is one of its own."""
        groups, codes = self.groups(frame)
        return np.where(codes < 0, len(groups) + np.arange(len(codes)), codes)


def _are_labels(values: "pd.Series[Any]", column: Column) -> bool:
    if column.kind != "number":
        return column.kind == "labels"
    return values.dtype.kind in "fiu" and not column.unit and not (values.dropna() % 1).any()


def find_subjects(
    rows: pd.DataFrame,
    columns: Mapping[str, Column],
    free: Sequence[str],
    predictors: Sequence[str],
) -> Subjects | None:
    """An identifier is one of the columns that are `free`. Of several, the finest is taken.

    The last column of `rows` is the target.
    """
    times = [k for k in columns if columns[k].kind == "date" or dates.is_named_like_a_time(k)]
    labels = {
        name: pd.factorize(rows[name])[0]
        for name in free
        if name not in times
        and (may_identify(name) or columns[name].kind == "labels")
        and _are_labels(rows[name], columns[name])
    }
    found = [k for k in labels if _identifies(k, labels[k], columns[k], rows[times[:5]])]
    if not found:
        whole = {k for k, dtype in rows.dtypes.items() if dtype.kind == "i"} - {*times, *labels}
        unnamed = [k for k in free if k in whole]
        labels = {k: pd.factorize(rows[k], sort=True)[0] for k in unnamed[:_MOST_UNNAMED]}
        target = rows.iloc[:, -1]
        found = [
            k for k, codes in labels.items()
            if _identifies(k, codes, columns[k], rows[times[:5]]) and _is_arbitrary(codes, target)
        ]  # fmt: skip
    if found:
        name = max(found, key=lambda name: labels[name].max())
        return Subjects({name: columns[name]}, None)
    names = [k for k in predictors if columns[k].kind == "number" and k not in times]
    together, codes = _repeating_together(rows, names, columns)
    if codes is None or not _are_subjects(rows, codes, times):
        return None
    for name in (name for name in free if name not in times):
        if _names_them(rows[name], columns[name], codes, len(together) > 2):
            return Subjects({name: columns[name]}, None)
    values = quantities(rows, together, columns)
    mixture = np.random.default_rng(0).uniform(1, 2, len(together)) / np.nanmax(abs(values), axis=0)
    return Subjects({name: columns[name] for name in together}, mixture)


def _identifies(name: str, codes: Indices, column: Column, times: pd.DataFrame) -> bool:
    """Where the name leaves doubt, the rows must be laid out as those of a panel are."""
    if fewest := fewest_subjects(name):
        return repeat(codes, fewest)
    if not repeat(codes, 10):
        return False
    count = codes.max() + 1
    is_label = column.kind == "labels"
    if is_named_like_a_unit(name) if is_label else np.count_nonzero(np.diff(codes)) < count:
        return True
    for periods in (pd.factorize(times[time])[0] for time in times):
        is_filled = periods.max() > 0 and 2 * len(codes) >= count * (periods.max() + 1)
        if is_filled and pd.Index(periods * (count + 1) + codes).is_unique:
            return True
    return False


def _is_arbitrary(ranks: Indices, target: "pd.Series[Any]") -> bool:
    """Say whether a number's values differ much in the target, with no regard to their order."""
    y = pd.Series(pd.factorize(target, sort=True)[0]).rank().to_numpy()
    y = y - y.mean()
    counts = np.bincount(ranks)
    means = np.bincount(ranks, y) / counts
    between = counts @ means**2
    df = len(counts) - 1
    if len(counts) < _MANY or between < y.var() * (df + _CLEARLY * np.sqrt(2 * df)):
        return False
    return bool(means[1:] @ means[:-1] < 0.5 * means @ means)


def _repeating_together(
    rows: pd.DataFrame, names: list[str], columns: Mapping[str, Column]
) -> tuple[list[str], Indices | None]:
    """Give the columns of many values that change only from subject to subject, and those."""
    some = rows[:_MOST_SCREENED]
    counts: dict[str, int] = {}
    for block in in_blocks(names, len(some)):
        ordered = np.sort(quantities(some, block, columns), axis=0)
        distinct = 1 + np.sum(ordered[1:] > ordered[:-1], axis=0)
        step = max(len(some) // 5, 1)
        has_mode = (ordered[step:] == ordered[:-step]).any(axis=0) | np.isnan(
            ordered[len(some) // 2]
        )
        has_ties = np.sum(ordered[1:] == ordered[:-1], axis=0) >= REPEATED * len(some) ** 2 / len(
            rows
        )
        kept = (distinct >= _MANY) & has_ties & ~has_mode
        counts |= {
            name: count for name, count, keep in zip(block, distinct, kept, strict=True) if keep
        }
    candidates = sorted(counts, key=lambda name: -counts[name])[:_MOST_CANDIDATES]
    ranks = {
        name: pd.factorize(rows[name], sort=True, use_na_sentinel=False)[0] for name in candidates
    }
    for first, second in combinations(candidates, 2):
        codes = _joined(ranks[first], ranks[second])
        if repeat(codes, _MANY, 2 * REPEATED) and _are_tied(ranks[first], ranks[second], codes):
            together = [first, second]
            for name in (name for name in candidates if name not in together):
                finer = _joined(codes, ranks[name])
                if 2 * _n_pairs(finer) > _n_pairs(codes) and repeat(finer, _MANY, 2 * REPEATED):
                    together, codes = [*together, name], finer
            if _are_several([ranks[name] for name in together], codes):
                return [name for name in names if name in together], codes
    return [], None


def _are_several(ranks: list[Indices], codes: Indices) -> bool:
    """Ask for three columns that differ, or for two of which either alone tells subjects apart."""
    are_alike = np.abs(np.corrcoef(ranks)) > _ALIKE
    differing = [
        each
        for each, is_new in zip(ranks, np.tril(are_alike, -1).sum(axis=1) == 0, strict=True)
        if is_new
    ]
    if len(differing) == 2:
        return all(each.max() >= _ALIKE * codes.max() for each in differing)
    return len(differing) > 2


def _joined(first: Indices, second: Indices) -> Indices:
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0])


def _n_pairs(codes: Indices) -> float:
    counts = np.bincount(codes)
    return float(counts @ (counts - 1.0))


def _are_tied(first: Indices, second: Indices, joined: Indices) -> bool:
    """Say whether equal values of one column go with equal ones of another, and close ones do not.

    That sets subjects apart from a correlation, and from a column that is computed from the other.
    """
    counts = np.bincount(first)
    merged = first // 2
    near = _n_pairs(_joined(merged, second)) - _n_pairs(joined) + 2
    chance = near / (_n_pairs(merged) - _n_pairs(first) + 2)
    if _n_pairs(joined) < _CLEARLY * chance * _n_pairs(first):
        return False
    steps = np.sign(np.diff(np.bincount(first, second) / counts))
    return bool(np.mean(steps[1:] * steps[:-1] < 0) > 0.4)  # by chance, two in three would turn


def _are_subjects(rows: pd.DataFrame, codes: Indices, times: list[str]) -> bool:
    """Whole rows that repeat are copies, and what the rows of one day share is no subject's."""
    is_first = ~pd.util.hash_pandas_object(rows, index=False).duplicated().to_numpy()
    if not repeat(codes[is_first], _MANY, 2 * REPEATED):
        return False
    return not any(determines(rows[time].fillna(rows[time].mode()[0]), codes) for time in times)


def _names_them(values: "pd.Series[Any]", column: Column, codes: Indices, may_run: bool) -> bool:
    """Say whether a column has a label or, if it `may_run`, a running number for each subject."""
    count = codes.max() + 1
    if values.hasnans or values.nunique() != count or not _are_labels(values, column):
        return False
    is_name = column.kind == "labels" or (may_run and values.max() - values.min() < 1.2 * count)
    return bool(is_name and determines(values, codes))


def notice_subjects(subjects: Subjects, rows: pd.DataFrame) -> None:
    count = len(subjects.groups(rows)[0])
    others = f"{either('cv_groups=', '--cv-group')} names other groups"
    if subjects.identifier is None:
        names = listing(subjects.columns, 4)
        found = f"{names} repeat together, as if they described {count:,} subjects"
    else:
        found = f"{subjects.identifier!r} repeats, as if it named {count:,} subjects"
        others += f", and {option('use')} makes it an ordinary predictor"
    warn(f"{found}. The rows of each are held out together. {others}.", weight=Weight.OF_ROWS)
