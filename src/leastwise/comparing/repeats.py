"""Folds for tables whose rows are not one subject each: tables of counts, and copied rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from leastwise.comparing.nested_folds import USUAL_FOLDS, NestedFolds
from leastwise.core.errors import warn
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Mask
from leastwise.inputs.problem import Problem
from leastwise.preparing.memory import MemoryDataset
from leastwise.tuning.copies import are_copies

_MANY_COPIES = 0.25  # from this share of the rows on, the tests that count them are far off too


def outer_folds(
    dataset: MemoryDataset, cv: int | None, time_ordered: bool, random_state: Any
) -> tuple[MemoryDataset, NestedFolds]:
    """Give the rows on which methods are scored, and their folds."""
    problem = dataset.problem
    rows = problem.rows.batch
    free = problem.cv_groups is None and not time_ordered
    n_folds = cv or USUAL_FOLDS
    patterns = _patterns(dataset)[rows.index]
    if problem.is_table() and free and rows.total_weight >= n_folds and _has_counts(problem):
        return _deal_subjects(dataset, n_folds, random_state)
    notice_whole_rows(
        problem, "they do not form a table of counts" if free else "of the folds chosen"
    )
    nested = NestedFolds.of(problem, cv, time_ordered, random_state)
    copied = _copied_rows(patterns, rows, nested)
    if not copied.any():
        return dataset, nested
    found = f"{copied.sum():,} of {len(rows):,} rows repeat other rows exactly, target included"
    if not free or len(np.unique(patterns)) < n_folds:
        warn(
            f"{found}, and lie in other folds than their copies. That flatters the held-out "
            "scores. Remove the copies, unless they are separate subjects."
        )
        return dataset, nested
    if copied.mean() >= _MANY_COPIES:
        warn(
            f"{found}. Copies are held out together, or they would flatter the held-out scores. "
            "Tests and criteria still count every copy: remove them, unless they are separate "
            "subjects."
        )
    groups = np.zeros(len(rows.all_y), np.intp)
    groups[rows.index] = patterns
    return dataset, NestedFolds.of(replace(problem, cv_groups=groups), cv, False, random_state)


def _has_counts(problem: Problem) -> bool:
    """Outside a table, a generalised linear model's weights are never repeats."""
    rows = problem.rows
    if problem.family.kind == "glm" and not problem.is_table():
        return False
    return rows.total_weight > len(rows) and not rows.weight_summary()[0]


def notice_whole_rows(problem: Problem, because: str) -> None:
    """Say why rows whose weights look like counts are not judged as so many subjects."""
    rows = problem.rows
    if _has_counts(problem) and rows.total_weight >= 2 * len(rows):
        warn(
            f"The weights sum to {rows.total_weight:,.0f}, but each of the {len(rows):,} rows is "
            f"held out whole, because {because}. So the comparison is only as sure as "
            f"{len(rows):,} rows can make it."
        )


def _patterns(dataset: MemoryDataset) -> Indices:
    """Number the different combinations of predictors, in order of appearance."""
    problem = dataset.problem
    predictors = dataset.frame[
        list(dict.fromkeys(problem.encoder.sources + problem.roles.offset_sources))
    ]
    first = predictors.iloc[:, 0]
    if not first.hasnans and first.is_unique:
        return np.arange(len(predictors))
    return pd.factorize(pd.util.hash_pandas_object(predictors, index=False))[0]


def _deal_subjects(
    dataset: MemoryDataset, n_folds: int, random_state: Any
) -> tuple[MemoryDataset, NestedFolds]:
    """Send each subject to a fold at random, and give a row for each part of a count."""
    rows = dataset.problem.rows.batch
    name = str(dataset.spec.weights)
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    counts = rng.multinomial(rows.weights.astype(np.int64), np.full(n_folds, 1 / n_folds))
    row, fold = np.nonzero(counts)
    frame = dataset.frame.iloc[rows.index[row]].assign(**{name: counts[row, fold]})
    # Rows of weight 0 are in no fold, but a level that only they have keeps its column.
    unweighted = dataset.frame.iloc[np.flatnonzero(rows.all_weights == 0)]
    dealt = replace(dataset, frame=pd.concat([frame, unweighted]), origins=rows.index[row])
    warn(
        f"The {len(rows):,} rows and their weights are read as a table of counts. Its "
        f"{rows.total_weight:,.0f} subjects are dealt to the folds one by one."
    )
    folds = [np.flatnonzero(fold == k) for k in np.unique(fold)]
    return dealt, NestedFolds(folds, False).with_every_class(dealt.problem)


def _copied_rows(patterns: Indices, rows: Rows, nested: NestedFolds) -> Mask:
    """Mark the rows with a copy in another fold, if there are enough to flatter a linear model."""
    none = np.zeros(len(rows), np.bool_)
    if not are_copies(patterns, rows.y):
        return none
    folds = np.zeros(len(rows.all_y), np.intp)
    for k, fold in enumerate(nested.folds):
        folds[fold] = k
    table = pd.DataFrame({"pattern": patterns, "target": rows.y, "fold": folds[rows.index]})
    twins = table.groupby(["pattern", "target"])["fold"]
    copied: Mask = twins.transform("nunique").to_numpy() > 1
    # A fit's loss on its own rows is too low by about twice this share, for each copied row.
    optimism = min(rows.n_columns / twins.ngroups, 0.25)
    return copied if copied.mean() * optimism > 0.02 else none
