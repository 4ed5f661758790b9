"""Point out columns that would mislead an analysis, by what they hold."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from leastwise.core.errors import listing, warn
from leastwise.core.options import option
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.data import frames
from leastwise.estimators.problem import Problem

_NEARLY = 0.995  # the share of the target's variance above which one column is suspect
_UNLIKELY = 15.0  # a pattern is no accident if its chance is under exp(-this)
_ORDERED_ROWS = 5000  # so many rows show whether two columns rise together


def notice_suspects(frame: pd.DataFrame, problem: Problem) -> dict[str, str]:
    """Point out constant columns, duplicates and likely leaks. Give the last, each with why."""
    names, target = problem.encoder.sources, _Target(problem)
    constant, suspects, drop = [], {}, option("drop")
    seen: dict[tuple[bool, int], str] = {}
    for name in names:
        column = frame[name]
        numeric = frames.is_number(column.dtype)
        values = (
            column.to_numpy(np.float64, na_value=np.nan) if numeric else pd.factorize(column)[0]
        )
        if (values == values[0]).all():
            constant.append(name)
        elif (twin := seen.setdefault((numeric, hash(values.tobytes())), name)) != name:
            warn(f"Column {name!r} is a duplicate of {twin!r}. Leave one out with {drop}.")
        elif len(frame) < 10:
            continue
        elif numeric and _numbers_the_rows(values):
            suspects[name] = "looks like a row number"
            warn(
                f"Column {name!r} {suspects[name]}. If the rows were sorted or numbered by their "
                f"outcome, it gives the target away. Leave it out with {drop}, unless it is a real "
                "quantity such as time."
            )
        elif reason := target.given_by(values, numeric, len(names) == 1):
            suspects[name] = reason
            warn(
                f"Column {name!r} {reason}. If it is derived from the target, or would not be "
                f"known when predicting, leave it out with {drop}."
            )
    if constant:
        warn(f"Constant, and so of no use: {listing(constant)}. Leave a column out with {drop}.")
    return suspects


def _numbers_the_rows(values: Array) -> bool:
    """Say whether whole numbers mostly step by 1, or are too close together never to repeat."""
    if not (values == np.rint(values)).all() or not pd.Index(values).is_unique:
        return False
    n, span = len(values), np.ptp(values) + 1
    steps_by_one = np.mean(np.abs(np.diff(values)) == 1) > 0.5
    return bool(steps_by_one or span == n or n * n / (2 * span) > _UNLIKELY)


class _Target:
    """The target, in the forms that a column is held against."""

    def __init__(self, problem: Problem) -> None:
        self._values, self._n_classes = problem.rows.batch.all_y, problem.n_classes
        columns = self._values[:, None]
        columns = 1.0 * (columns == np.arange(self._n_classes)) if self._n_classes else columns
        self._centred = columns - columns.mean(axis=0)
        self._some = slice(None, None, -(-len(columns) // _ORDERED_ROWS))

    def given_by(self, values: Array, numeric: bool, alone: bool) -> str | None:
        """Say how a column gives the target away, if it does. A factor comes as codes.

        A column that is `alone` in the model, such as a dose, is expected to fit well.
        """
        as_labels = numeric and self._n_classes > 2 and len(pd.unique(values)) == self._n_classes
        codes = pd.factorize(values)[0] if as_labels else values
        if _explained(codes, numeric and not as_labels, self._centred) > _NEARLY:
            return None if alone else "alone nearly gives the target"
        own, target = values[self._some], self._values[self._some]
        present = ~np.isnan(own) if numeric else own >= 0
        own, target = own[present], target[present]
        if len(own) < 10:
            return None
        if self._n_classes:
            cut = numeric and _cuts_into_bands(target, own)
            return "alone separates the classes, each in a range of its own" if cut else None
        if numeric and _rise_together(own, target):
            return None if alone else "is a monotone function of the target, or nearly"
        return "cuts the target into bands" if _cuts_into_bands(own, target) else None


def _explained(values: Array, numeric: bool, target: Matrix) -> float:
    """Give the share of the centred target's variance that one column explains."""
    if numeric:
        centred = np.nan_to_num(values - np.nanmean(values))
        squares = np.sum((centred @ target) ** 2) / (centred @ centred or 1.0)
    else:
        sums = np.array([np.bincount(values + 1, each) for each in target.T])
        squares = np.sum(sums**2 / np.maximum(np.bincount(values + 1), 1))
    return float(squares / (np.sum(target**2) or 1.0))


def _rise_together(values: Vector, target: Vector) -> bool:
    ranks = pd.DataFrame({"values": values, "target": target}).rank().to_numpy()
    return _explained(ranks[:, 0], True, ranks[:, 1:] - ranks[:, 1].mean()) > _NEARLY


def _cuts_into_bands(labels: Any, values: Vector) -> bool:
    """Say whether each label has a range of the values to itself, beyond what chance would give."""
    codes: Indices = pd.factorize(labels)[0]
    counts = np.bincount(codes)
    order = np.argsort(values, kind="stable")
    changes = np.flatnonzero(np.diff(codes[order]))
    if len(changes) >= len(counts) or (np.diff(values[order])[changes] == 0).any():
        return False
    arrangements = gammaln(len(codes) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    return bool(arrangements > _UNLIKELY)
