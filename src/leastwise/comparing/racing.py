"""Stop scoring a method once it is clearly behind. The lasso and the baseline always go on."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.outcomes import row_losses
from leastwise.comparing.recommendation import BASELINE, Entry, recommend
from leastwise.fitting.methods import LASSOS
from leastwise.inputs.problem import Problem

_SURE = 2.5  # standard errors, over the rows or over their groups
_BEHIND = 0.05  # of the other's loss. A nearer method might be named as a simpler alternative
_LEAST_UNITS = 30

Judge = Callable[[Entry, Entry], bool]
"""Says whether one method is clearly behind another."""


def n_first_folds(n_folds: int) -> int:
    """Give the number of folds on which every method is scored."""
    return max(round(n_folds / 3), 1)


def judge(problem: Problem, nested: NestedFolds, first: list[int]) -> Judge:
    """Judge by the rows of the `first` folds."""
    rows = problem.rows.batch.subset(np.concatenate([nested.folds[k] for k in first]))
    y, shares = rows.y, rows.weights / rows.total_weight
    units = nested.units(rows.index)

    def is_behind(entry: Entry, other: Entry) -> bool:
        predictions = (np.asarray(each.predictions)[: len(y)] for each in (entry, other))
        mine, theirs = (row_losses(problem.family, y, each) for each in predictions)
        gap = shares @ (mine - theirs)
        with np.errstate(over="ignore", invalid="ignore"):
            error = np.linalg.norm(np.bincount(units, shares * (mine - theirs - gap)))
        return bool(
            units.max() >= _LEAST_UNITS and gap > max(_SURE * error, _BEHIND * shares @ theirs)
        )

    return is_behind


def clearly_behind(entries: list[Entry], is_behind: Judge) -> set[str]:
    leader = min(entries, key=lambda entry: (entry.separated, entry.loss))
    always = {BASELINE, *LASSOS.values()}
    return {each.name for each in entries if each.name not in always and is_behind(each, leader)}


def _best(entries: list[Entry], behind: Collection[str]) -> Entry:
    return recommend([entry for entry in entries if entry.name not in behind]).best


def back_in_the_race(entries: list[Entry], behind: Collection[str], is_behind: Judge) -> list[str]:
    """Name the stopped methods that are not clearly behind the one that would be recommended."""
    if not behind or entries[0].name != BASELINE:
        return []
    best = _best(entries, behind)
    return [each.name for each in entries if each.name in behind and not is_behind(each, best)]


def with_estimated_losses(entries: list[Entry], behind: Collection[str]) -> list[Entry]:
    """Some folds are harder than others, so a stopped method keeps its ratio to the best one."""
    if not behind:
        return entries
    best = _best(entries, behind)

    def estimated(entry: Entry) -> Entry:
        on_its_folds = entry.loss - entry.minus(best).mean
        return replace(entry, loss_factor=best.loss / on_its_folds if on_its_folds > 0 else 1.0)

    return [estimated(entry) if entry.name in behind else entry for entry in entries]
