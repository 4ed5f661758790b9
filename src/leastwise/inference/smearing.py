"""Duan's factor, which takes a model of a logarithm back to the mean of the target itself."""

from collections.abc import Callable

import numpy as np

from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Matrix, Vector

_EDGES = np.linspace(-20, 20, 4001)
_MOST_WILD = 0.01  # of the weight
RARELY = 0.05
"""The number of honest rows that an exponential tail would put beyond its end."""


def exponential_end(upper: float, top: float, n_rows: float, expected: float = RARELY) -> float:
    """Continue a tail from its 75th and 95th percentiles, to where it leaves `expected` rows."""
    return float(top + (top - upper) * np.log(0.05 * n_rows / expected) / np.log(5))


def smearing_factor(rows: DataSource, residuals: Callable[[Rows], Vector]) -> float:
    """Give the mean antilogarithm of the residuals, in one pass. A few wild ones do not count."""

    def sums(batch: Rows) -> Matrix:
        found = residuals(batch)
        bins = _EDGES.searchsorted(found)
        with np.errstate(over="ignore"):
            values = batch.weights, batch.weights * np.exp(found)
        return np.array([np.bincount(bins, each, len(_EDGES) + 1) for each in values])

    weights, totals = rows.map_reduce(sums)
    shares = weights.cumsum() / weights.sum()
    tops = np.append(_EDGES, np.inf)
    upper, top, last = tops[shares.searchsorted([0.75, 0.95, 1 - _MOST_WILD])]
    kept = tops <= max(exponential_end(upper - 0.01, top, max(len(rows), 100)), last)
    return float(totals[kept].sum() / weights[kept].sum())
