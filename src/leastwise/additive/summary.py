"""The first pass of an additive model: what values each input takes, and how often."""

from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from leastwise.additive import axes
from leastwise.additive.histograms import Histogram
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.data.formulas.date_parts import (
    CALENDAR,
    calendar_labels,
    month_positions,
)


class Reader(NamedTuple):
    """Input k is the sum of the columns that `owners` gives to it, each times its multiplier.

    So a number is read as it is, and a factor as the number of its level.
    """

    owners: Indices
    multipliers: Vector
    n_inputs: int

    def __call__(self, rows: Rows, at: slice = slice(None)) -> Matrix:
        return rows.design.take_rows(rows.index[at]).collapse(*self)


@dataclass(frozen=True)
class _Ranges:
    weight: float
    means: Vector
    squares: Vector
    lows: Vector
    highs: Vector

    @classmethod
    def of(cls, values: Matrix, weights: Vector) -> "_Ranges":
        means = values @ weights / weights.sum()
        squares = (values - means[:, None]) ** 2 @ weights
        return cls(weights.sum(), means, squares, values.min(axis=1), values.max(axis=1))

    def __add__(self, other: "_Ranges") -> "_Ranges":
        weight = self.weight + other.weight
        shift = other.means - self.means
        return _Ranges(
            weight,
            self.means + shift * other.weight / weight,
            self.squares + other.squares + shift**2 * self.weight * other.weight / weight,
            np.minimum(self.lows, other.lows),
            np.maximum(self.highs, other.highs),
        )

    def columns(self) -> tuple[Vector, Vector, Vector, Vector]:
        return self.means, np.sqrt(self.squares / self.weight), self.lows, self.highs


@dataclass(frozen=True)
class Summary:
    histograms: dict[tuple[int, str], Histogram]
    """By term, and by the part of the calendar that a trend's values stand for."""
    months: dict[int, Vector]
    levels: dict[int, Matrix]
    """Each level's weight, and a sum over its rows that tells it from others."""
    ranges: _Ranges
    fingerprints: Vector
    """Of each input. Those of equal columns are equal."""

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            {key: each + other.histograms[key] for key, each in self.histograms.items()},
            {key: each + other.months[key] for key, each in self.months.items()},
            {key: each + other.levels[key] for key, each in self.levels.items()},
            self.ranges + other.ranges,
            self.fingerprints + other.fingerprints,
        )


@dataclass(frozen=True)
class Summariser:
    reader: Reader
    weight_factor: float
    """It makes the weights count observations."""
    numbers: dict[int, tuple[int, list[int]]]
    """Each one's input, and those that mark its gaps."""
    trends: list[int]
    factors: dict[int, tuple[int, Vector]]
    plain: Indices
    has_classes: bool

    def summarise(self, rows: Rows) -> Summary:
        step = 1 + 1_000_000 // (1 + self.reader.n_inputs)
        pieces = [slice(at, at + step) for at in range(0, len(rows), step)]
        weights = rows.weights * self.weight_factor
        y = rows.y

        def of_share(share: slice) -> Summary:
            summaries = (
                self._of(self.reader(rows, at), y[at], weights[at]) for at in pieces[share]
            )
            return reduce(add, summaries)

        return reduce(add, parallel_map(of_share, shares(len(pieces), 2e6 * len(pieces))))

    def _of(self, inputs: Matrix, y: Vector, weights: Vector) -> Summary:
        histograms = {}
        months = {}
        for t, (source, marks) in self.numbers.items():
            known = ~inputs[marks].any(axis=0) if marks else slice(None)
            values = inputs[source][known]
            for part in ["", *CALENDAR] if t in self.trends else [""]:
                histograms[t, part] = Histogram.of(calendar_labels(part, values), weights[known])
            if t in self.trends:
                nearest = np.rint(month_positions(inputs[source])).astype(np.intp) % 12
                months[t] = np.bincount(nearest, weights, 12).astype(np.float64)
        levels: dict[int, Array] = {}
        if self.has_classes and self.numbers:  # the numbers of classes depend on their names
            y = inputs[next(iter(self.numbers.values()))[0]]
        for t, (source, nodes) in self.factors.items():
            index = axes.level_index(inputs[source], nodes)
            levels[t] = np.array(
                [np.bincount(index, w, len(nodes)) for w in (weights, weights * y)]
            )
        fingerprints = np.sum(inputs * np.random.default_rng(0).normal(size=len(y)), axis=1)
        ranges = _Ranges.of(inputs[self.plain], weights)
        return Summary(histograms, months, levels, ranges, fingerprints)
