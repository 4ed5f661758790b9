"""Where to cut the held-out probabilities of two classes."""

from typing import Any, NamedTuple

import numpy as np

from leastwise.comparing.held_out import HeldOut
from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.core.types import Vector
from leastwise.data.columns.rounding import roundest
from leastwise.inputs.arguments import number
from leastwise.inputs.problem import Problem
from leastwise.results.class_order import RARE

Costs = tuple[float, float]
"""Of a false alarm, and of a miss."""


class Cut(NamedTuple):
    """What a threshold does to the class of interest, by weight."""

    caught: float
    missed: float
    false_alarms: float
    cleared: float

    @property
    def recall(self) -> float:
        return self.caught / ((self.caught + self.missed) or np.nan)

    @property
    def precision(self) -> float:
        return self.caught / ((self.caught + self.false_alarms) or np.nan)

    @property
    def flagged(self) -> float:
        return (self.caught + self.false_alarms) / sum(self)

    def cost(self, costs: Costs) -> float:
        """Give the mean cost of a row."""
        return (costs[0] * self.false_alarms + costs[1] * self.missed) / sum(self)


def checked_costs(costs: Any, problem: Problem) -> Costs | None:
    if costs is None:
        return None
    name = option("costs").rstrip("=")
    if np.ndim(costs) != 1 or len(costs) != 2:
        raise InputError(f"{name} is the cost of a false alarm and of a miss, as in (1, 5).")
    if problem.n_classes != 2 or not problem.rows.in_memory:
        raise InputError(f"{name} is for a target of two classes, in memory. Leave it out.")
    false_alarm, miss = (number(f"Each of {name}", each, exclusive=True) for each in costs)
    return false_alarm, miss


def shares_of(rows: HeldOut) -> Vector:
    sums = np.bincount(rows.y.astype(np.intp), rows.weights, rows.means.shape[1])
    return np.asarray(sums / sums.sum())


def cut_at(rows: HeldOut, threshold: float) -> Cut:
    said = (rows.means[:, 1] >= threshold) == rows.event
    true = rows.y == rows.event
    cells = said & true, ~said & true, said & ~true, ~said & ~true
    return Cut(*(float(rows.weights @ each) for each in cells))


def suggested_threshold(rows: HeldOut, costs: Costs | None) -> float | None:
    """Give the cheapest cut or, with a rare class, that which flags rows above the average."""
    if costs is not None:
        return _cheapest(rows, costs)
    shares = shares_of(rows)
    if not 0 < shares.min() < RARE:
        return None
    rare = float(f"{shares.min():.2g}")
    return round(rare if shares[1] < RARE else 1 - rare, 12)


def _cheapest(rows: HeldOut, costs: Costs) -> float:
    values, places = np.unique(rows.means[:, 1], return_inverse=True)
    if_first, if_second = (
        np.bincount(places, rows.weights * (rows.y != said) * costs[said != rows.event])
        for said in (0, 1)
    )
    totals = np.append(0.0, if_first.cumsum()) + np.append(if_second[::-1].cumsum()[::-1], 0.0)
    k = int(totals[: len(values) + (values[-1] < 1)].argmin())
    return 0.0 if k == 0 else roundest(values[k - 1], np.append(values, 1.0)[k])
