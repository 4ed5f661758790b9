"""Sums of scores whose errors are correlated: within clusters, or over nearby periods.

The small-sample factors are fixest's. The matrix is multiplied by G / (G - 1), for the fewest
clusters of any column or for the number of periods.
"""

import re
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Array, Indices, Matrix
from leastwise.data.columns import dates, frames


def sums_by(codes: Indices, scores: Matrix) -> Matrix:
    return np.array([np.bincount(codes, each) for each in scores.T], np.float64).T


def _cells(labels: Array) -> Indices:
    """Number the combinations of the labels in some columns."""
    codes = labels[:, 0]
    for more in labels.T[1:]:
        codes = pd.factorize(codes * (more.max() + 1) + more)[0]
    return np.asarray(codes)


def multiway_products(scores: Matrix, clusters: Array) -> Matrix:
    """Count once each two rows that share any cluster, by inclusion and exclusion."""
    total = np.zeros((scores.shape[1], scores.shape[1]))
    for size in range(1, clusters.shape[1] + 1):
        for some in combinations(range(clusters.shape[1]), size):
            sums = sums_by(_cells(clusters[:, some]), scores)
            total += (-1) ** (size + 1) * sums.T @ sums
    return total


def lagged_products(scores: Matrix, labels: Array, lags: int) -> Matrix:
    """Weigh products by Bartlett's kernel. `labels` has each row's unit, if any, and its period."""
    keys = labels[:, -1] + (
        labels[:, 0] * (labels[:, -1].max() + lags + 1) if labels.shape[1] > 1 else 0
    )
    keys, codes = np.unique(keys, return_inverse=True)
    sums = sums_by(codes, scores)
    total = sums.T @ sums
    for lag in range(1, lags + 1):
        earlier = keys.searchsorted(keys - lag)
        found = keys[earlier] == keys - lag
        products = sums[found].T @ sums[earlier[found]]
        total += (1 - lag / (lags + 1)) * (products + products.T)
    return np.asarray(total)


def usual_lags(n_periods: int, is_panel: bool) -> int:
    """For a panel it is fixest's rule, and for one series that of Newey and West."""
    return int(n_periods**0.25 if is_panel else 4 * (n_periods / 100) ** (2 / 9))


def as_periods(name: str, values: "pd.Series[Any]") -> Indices:
    """Number the different periods in time order. Text must show its order."""
    is_ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered
    if not is_ordered and values.dtype.kind not in "fiubM":
        values = values.astype(object).infer_objects()
    if not is_ordered and values.dtype.kind not in "fiubM":
        text = [frames.label(each) for each in values.unique()]
        parts = [re.fullmatch(r"(\d{4}\D+|)(\d+)", each) for each in text]
        if dates.holds_dates(values):
            values = dates.read_dates(name, values)[0]
        elif all(parts):
            order = {
                each[0]: 10**9 * int(each[1][:4] or 0) + int(each[2]) for each in parts if each
            }
            values = values.map(frames.label).map(order)
        else:
            raise InputError(
                f"HAC errors need the periods in time order, and {name!r} has labels such as "
                f"{text[0]!r}. Give numbers or dates. Of two columns, the period comes second."
            )
    return pd.factorize(values, sort=True)[0]
