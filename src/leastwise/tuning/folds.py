"""Training and held-out sets, built so that they share one pass over the data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.design import Coded
from leastwise.core.errors import InputError
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices

_MAX_PARTS = 40


@dataclass(frozen=True)
class Fold:
    train: DataSource
    test: DataSource
    complete: Callable[[CoefPath], CoefPath] | None = None
    """Gives coefficients to the levels that the test rows have and the training rows lack."""


@dataclass(frozen=True)
class Folds:
    """Folds, and all their rows. Where they can be, each is a union of the same few `parts`."""

    whole: DataSource
    folds: list[Fold]
    parts: Sequence[DataSource] = ()
    keeps_paths: bool = False
    """Whether a fit gives back its path on each fold, for a larger comparison to reuse."""

    def prepare(self) -> None:
        """Make the one pass over tall data, before threads start to share its results."""
        if self.whole.is_tall:
            for part in self.parts:
                part.moments()


def leave_each_out(rows: DataSource, parts: Sequence[DataSource]) -> Folds:
    """Hold out each part in turn, and train on the others."""
    folds = [Fold(rows.union([*parts[:k], *parts[k + 1 :]]), part) for k, part in enumerate(parts)]
    return Folds(rows.union(parts), folds, parts)


def split(
    rows: Rows, cv: Any, groups: Array | None, random_state: Any, strata: Array | None = None
) -> list[tuple[Indices, Indices]]:
    """Give the training and held-out positions that a `cv` argument stands for."""
    from sklearn import model_selection as splitters

    n = len(rows.all_y)
    if isinstance(cv, Integral):
        available, unit = (n, "rows") if groups is None else (len(np.unique(groups)), "groups")
        if not 2 <= int(cv) <= available:
            raise InputError(
                f"Cannot make {cv} folds from {available} {unit} (n_samples={n}). Cross-validation "
                f"needs at least 2 folds, and no more folds than {unit}."
            )
        random_state = 0 if random_state is None else random_state
        kind = splitters.KFold if groups is None else splitters.GroupKFold
        if strata is not None:
            kind = splitters.StratifiedKFold if groups is None else splitters.StratifiedGroupKFold
            if groups is None and np.bincount(strata).min() < int(cv):
                return _deal(strata, int(cv), random_state)
        cv = kind(cv, shuffle=True, random_state=random_state)
    try:
        y = rows.all_y if strata is None else strata
        pairs = splitters.check_cv(cv).split(_splittable(rows), y, groups)
        everything = np.arange(n)
        return [(everything[train], everything[test]) for train, test in pairs]
    except (ValueError, IndexError) as error:
        raise InputError(f"cv cannot split these {n:,} rows: {error}") from error


def _splittable(rows: Rows) -> Any:
    """Give a splitter the matrix where that costs nothing, or else only the number of its rows."""
    design = rows.design
    return np.empty((design.shape[0], 0)) if design.block(Coded) else design.to_matrix()


def _deal(strata: Array, n_folds: int, random_state: Any) -> list[tuple[Indices, Indices]]:
    """Deal the rows of each class round the folds, when some class is too small to fill them."""
    from sklearn.utils import check_random_state

    order = check_random_state(random_state).permutation(len(strata))
    folds = np.empty(len(strata), np.intp)
    strata = pd.factorize(strata)[0]  # in order of appearance, so that their names do not matter
    folds[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(strata)) % n_folds
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(n_folds)]


def make_folds(rows: DataSource, pairs: Sequence[tuple[Indices, Indices]]) -> Folds:
    """Turn positions into folds. A fold that holds out no weight is left out."""
    found = _find_parts(len(rows.batch.all_y), pairs) if rows.is_tall else None
    if found is None:
        whole, parts = rows, []
        folds = [Fold(rows.part(train), rows.part(test)) for train, test in pairs]
    else:
        labels, roles = found
        parts = [rows.part(np.flatnonzero(labels == c)) for c in range(roles.shape[1])]
        used = np.array([len(part) > 0 for part in parts])
        parts = [part for part in parts if len(part)]
        roles = roles[:, used]
        whole = rows.union(parts)

        def union(chosen: Array) -> DataSource:
            return rows.union([parts[c] for c in np.flatnonzero(chosen)])

        folds = [Fold(union(role == 1), union(role == 2)) for role in roles]
    folds = [fold for fold in folds if len(fold.test)]
    if not folds or not all(len(fold.train) for fold in folds):
        raise InputError(
            "Cross-validation needs rows of positive weight both to train on and to hold out. "
            "Check cv and the weights."
        )
    return Folds(whole, folds, parts)


def _find_parts(n: int, pairs: Sequence[tuple[Indices, Indices]]) -> tuple[Indices, Array] | None:
    """Group the rows that every fold treats alike, if that leaves few groups.

    Give each row's part, and each part's role in each fold: 0 unused, 1 training, 2 held out.
    """
    labels = np.zeros(n, np.intp)
    roles = np.zeros((0, 1), np.intp)
    for train, test in pairs:
        role = np.zeros(n, np.intp)
        role[train], role[test] = 1, 2
        labels = 3 * labels + role
        present = np.bincount(labels) > 0
        kinds = np.flatnonzero(present)
        if np.count_nonzero(role) != len(train) + len(test) or len(kinds) > _MAX_PARTS:
            return None  # rows repeat or overlap, or merging would cost more than it saves
        labels = (present.cumsum() - 1)[labels]
        roles = np.vstack([roles[:, kinds // 3], kinds % 3])
    return labels, roles
