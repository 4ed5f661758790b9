"""Tests of whether one column is an exact function of another, beyond what chance would give."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal

UNLIKELY = 15.0  # a pattern is no accident if its chance is under exp(-this)
_FEW_VALUES = 50
_SLIPS = 0.01  # the share of the rows that may break a pattern, as typing errors do


class Target:
    """A target, as numbers or as the codes of its classes."""

    def __init__(self, values: Array, classes: bool) -> None:
        self.values, self.classes = values, classes
        self.has_few_values = classes or len(np.unique(values)) < min(_FEW_VALUES, len(values) / 2)

    def rank_statistics(self, columns: Matrix) -> Vector:
        """Give each column's Kruskal-Wallis statistic, over the target's classes or quarters."""
        groups = self.values
        if not self.has_few_values:
            groups = np.quantile(groups, [0.25, 0.5, 0.75]).searchsorted(groups)
        marks = 1.0 * (groups[:, None] == np.unique(groups))
        ranks = pd.DataFrame(columns).rank()
        centred = np.nan_to_num((ranks - ranks.mean()).to_numpy())
        counts = marks.T @ ~np.isnan(columns)
        between = np.sum((marks.T @ centred) ** 2 * reciprocal(counts), axis=0)
        return np.asarray(counts.sum(axis=0) * between * reciprocal(np.sum(centred**2, axis=0)))

    def explained_by(self, codes: Indices) -> float:
        """Give the share of its variance that a factor explains. A gap has the code -1."""
        columns = self.values[:, None]
        columns = 1.0 * (columns == np.unique(columns)) if self.classes else columns
        centred = columns - columns.mean(axis=0)
        sums = np.array([np.bincount(codes + 1, each) for each in centred.T])
        squares = np.sum(sums**2 / np.maximum(np.bincount(codes + 1), 1))
        return float(squares / (np.sum(centred**2) or 1.0))


def determines(first: Any, second: Any) -> bool:
    """Say whether the rows that share a value of the first also share a value of the second."""
    groups = pd.factorize(first)[0]
    values = pd.factorize(second)[0]
    of_group = np.zeros(groups.max() + 1, np.intp)
    of_group[groups] = values
    if (of_group[groups] != values).any():
        return False
    surprise = -np.log(np.bincount(values) / len(values))
    return bool(surprise[values].sum() - surprise[of_group].sum() > UNLIKELY)


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def is_within_one_class(marked: Mask, classes: Indices) -> bool:
    """Say whether the marked rows all have one class, but for a slip or two."""
    counts = np.bincount(classes[marked])
    n = len(classes)
    m = int(marked.sum())
    size = int(np.sum(classes == counts.argmax()))
    strays = np.arange(m - counts.max() + 1)
    if strays[-1] > _SLIPS * m * min(1.0, 2 * (1 - size / n)):
        return False
    ways = logsumexp(_log_choose(size, m - strays) + _log_choose(n - size, strays))
    return bool(_log_choose(n, m) - ways > UNLIKELY)


def in_bands(labels: Any, values: Vector) -> list[Vector]:
    """Give each label's sorted values, if each label has a range of the values to itself."""
    codes: Indices = pd.factorize(labels)[0]
    counts = np.bincount(codes)
    if not 1 < len(counts) <= min(_FEW_VALUES, len(codes) / 3):
        return []
    order = np.argsort(values, kind="stable")
    changes = np.flatnonzero(np.diff(codes[order]))
    if len(changes) >= len(counts) or (np.diff(values[order])[changes] == 0).any():
        return []
    arrangements = gammaln(len(codes) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
    return np.split(values[order], changes + 1) if arrangements > UNLIKELY else []


def is_cut(labels: Any, values: Vector) -> bool:
    """Say whether labels were cut from some values. Honest groups thin out where they meet."""
    codes = pd.factorize(labels)[0]
    order = np.argsort(values, kind="stable")
    before = codes[order][:-2]
    current = codes[order][1:-1]
    after = codes[order][2:]
    slips = order[1:-1][(before == after) & (current != before)]
    slips = slips if len(slips) <= _SLIPS * len(values) else slips[:0]
    bands = in_bands(np.delete(codes, slips), np.delete(values, slips))
    sharp = [_meet_sharply(*pair) for pair in pairwise(bands)]
    return 2 * sum(sharp) > len(sharp)


def _meet_sharply(lower: Vector, upper: Vector) -> bool:
    if any(len(band) > 2 and band[0] == band[-1] for band in (lower, upper)):
        return True
    k = int(np.clip(min(len(lower), len(upper)) // 4, 1, 25))
    both = np.append(lower, upper)
    gap = upper[0] - lower[-1]
    near = both[(both >= lower[-k]) & (both <= upper[k - 1])]
    spacing = np.ptp(near) / (len(near) - 1)
    usual = max(2 * np.ptp(np.quantile(band, [0.25, 0.75])) / len(band) for band in (lower, upper))
    steps = np.diff(np.unique(both))
    if len(steps) < len(both) / 4 and gap <= 1.01 * steps.min():  # whole numbers, or the like
        return True
    return bool(spacing <= 2 * usual and gap <= 8 * spacing)


def is_function(x: Vector, y: Vector) -> bool:
    """Say whether x is a function of y that turns a few times at most. Either may be rounded."""
    order = np.argsort(y, kind="stable")
    starts = np.flatnonzero(np.append(True, np.diff(y[order]) > 0))
    lows = np.minimum.reduceat(x[order], starts)
    highs = np.maximum.reduceat(x[order], starts)
    count = min(len(starts), len(np.unique(x)))
    slips = min(np.sum(lows[1:] < highs[:-1]), np.sum(highs[1:] > lows[:-1]))
    steps = np.sign(np.diff(lows))
    turns = np.sum(np.diff(steps[steps != 0]) != 0) if (lows == highs).all() else np.inf
    if count < 8 or (slips > 2 * _SLIPS * count and turns > 3):
        return False
    # Two series that both grow with time rise together too, and so do a few points on a line.
    in_order = np.abs(np.sign(np.diff(y)).mean()) > 0.8
    return (count >= _FEW_VALUES and not in_order) or _follows_a_formula(x, y)


def _follows_a_formula(x: Vector, y: Vector) -> bool:
    """Say whether x or its logarithm is a quadratic in y or its logarithm, to three digits."""
    scales = ([each, *([np.log(each)] if each.min() > 0 else [])] for each in (x, y))
    for left, right in product(*scales):
        powers = np.vander((right - right.mean()) / right.std(), 3)
        residuals = left - powers @ np.linalg.lstsq(powers, left)[0]
        if residuals.std() < 1e-3 * left.std():
            return True
    return False
