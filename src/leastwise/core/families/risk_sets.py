"""Who is at risk at each time of an event, and sums over them, with Efron's handling of ties.

A slot is one time at which a stratum has events. Slots run through each stratum in time order, so
a row is at risk for a stretch of them. Of the d events in a slot, Efron's j-th sees the rows that
outlive the slot, and the share u = 1 - j / d of those that do not.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from leastwise.core.jit import kernel
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector

_TINY = 1e-280


def _count_up_to(rising: Array, values: Array) -> Indices:
    """Times repeat, so each different one is searched for only once."""
    codes, different = pd.factorize(values)
    return np.asarray(rising.searchsorted(different, "right")[codes])


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Each row is watched from just after its `entry` until its `time`."""

    entry: Vector
    time: Vector
    event: Mask
    stratum: Indices
    strata: tuple[str, ...]
    """The name of each stratum."""
    weights: Vector

    def __len__(self) -> int:
        return len(self.time)

    def kaplan_meier(self) -> tuple[Vector, Vector]:
        """Give each time of an event, and the share that has had none by then, in all strata."""
        times = np.unique(self.time[self.event])
        places = _count_up_to(times, self.time[self.event]) - 1
        entered, left = (
            np.bincount(_count_up_to(times, each), self.weights, len(times) + 1)
            for each in (self.entry, self.time)
        )
        events = np.bincount(places, self.weights[self.event])
        return times, np.cumprod(1 - events / np.cumsum(entered - left)[:-1]).clip(0.0, 1.0)

    def take(self, index: Indices) -> "FollowUp":
        by_row = "entry", "time", "event", "stratum", "weights"
        return replace(self, **{name: vars(self)[name][index] for name in by_row})


class Risks(NamedTuple):
    """Each field has a row for each model. A slot has its own unit, so that nothing overflows."""

    values: Matrix
    """Each row's weight times exp(score), in the unit of its last slot."""
    tops: Matrix
    """The logarithm of each slot's unit."""
    steps: Matrix
    """Each slot's unit over that of the slot before. It is 0 at the start of a block."""
    fades: Matrix
    """The unit of each row's last slot over that of the slot before its first, or else 0."""
    totals: Matrix
    """Of the values in each slot. An event sees the share v of this."""
    surprises: Matrix
    """How far each event's log partial likelihood is below the most that it could be."""
    ratios: Matrix
    """The mean of v / u over each slot's events."""
    inverses: Array
    """Those of 1 / v and of u / v."""
    squares: Array
    """Those of 1 / v², u / v² and u² / v²."""


class RiskSets:
    def __init__(self, follow_up: FollowUp, repeats: bool = False) -> None:
        """With `repeats`, an event of weight 3 is three tied events. Otherwise it is one."""
        self.repeats = repeats
        self.follow_up, self.weights, self.event = follow_up, follow_up.weights, follow_up.event
        times = np.unique(follow_up.time[self.event])
        base = follow_up.stratum * (len(times) + 1)
        ends = [base + _count_up_to(times, each) for each in (follow_up.entry, follow_up.time)]
        keys = np.unique(ends[1][self.event])
        self.start, self.stop = (_count_up_to(keys, each) for each in ends)
        """A row is at risk from slot `start` to just before `stop`. Its event is in the last."""
        self.strata, places = np.divmod(keys, len(times) + 1)
        self.times = times[places - 1]
        self.slots: Indices = self.stop[self.event] - 1
        n_slots = len(keys)
        self.event_weights = np.bincount(self.slots, self.weights[self.event], n_slots)
        self._counts = np.bincount(self.slots, minlength=n_slots)
        if repeats:
            self._counts = np.maximum(self.event_weights.round(), 1).astype(np.intp)
        self.is_at_risk: Mask = self.start < self.stop
        spans = [
            np.bincount(each[self.is_at_risk], minlength=n_slots + 1)
            for each in (self.start + 1, self.stop)
        ]
        self._is_first: Mask = np.cumsum(spans[0] - spans[1])[:n_slots] == 0
        self.n_blocks = int(self._is_first.sum())
        self.blocks: Indices = (
            np.append(self._is_first.cumsum() - 1, 0)[self.start] * self.is_at_risk
        )
        """Rows of different blocks are never at risk together, even by way of other rows."""

    def risks(self, scores: Matrix) -> Risks:
        """Work out each slot's sums, for each model (row)."""
        values, fades = np.zeros((2, *scores.shape))
        tops = np.full((len(scores), len(self.times)), -np.inf)
        steps = np.zeros(tops.shape)
        scores = np.ascontiguousarray(scores)
        _scale(scores, self.start, self.stop, self._is_first, tops, values, steps, fades)
        values = self.weights * np.exp(values) * self.is_at_risk
        others, dying = self.by_slot(values, steps, fades)
        dying = np.maximum(dying, _TINY)
        totals = np.maximum(others, 0.0) + dying
        means = np.zeros((7, *totals.shape))
        _efron(dying / totals, self._counts, means)
        levels = means[0] + np.log(totals / self.event_weights) + tops
        surprises = levels[:, self.slots] - scores[:, self.event]
        return Risks(values, tops, steps, fades, totals, surprises, means[1], means[2:4], means[4:])

    def by_slot(self, values: Matrix, steps: Matrix, fades: Matrix) -> Array:
        """Sum each row of values over those who outlive each slot, and over those who do not."""
        sums = np.zeros((2, len(values), len(self.times)))
        _by_slot(
            np.ascontiguousarray(values), self.start, self.stop, self.event, steps, fades, sums
        )
        return sums

    def by_row(self, outlived: Matrix, last: Matrix, risks: Risks) -> Matrix:
        """Sum some values over the slots that each row outlives. Add others at its event."""
        sums = np.empty((len(outlived), len(self.event)))
        outlived, last = np.array(outlived, order="C"), np.ascontiguousarray(last)
        _by_row(outlived, last, self.start, self.stop, self.event, risks.steps, risks.fades, sums)
        return np.asarray(sums * risks.values)

    def expected(self, risks: Risks, factors: Vector | float = 1.0) -> Matrix:
        """Give the weight of events that each row should have had, with a factor for each slot."""
        outlived, last = risks.inverses * (factors * self.event_weights / risks.totals)
        return self.by_row(outlived, last, risks)

    def hazards(self, scores: Vector) -> Vector:
        """Give each slot's step in the cumulative hazard of a row whose score is 0."""
        risks = self.risks(scores[None])
        logs = np.log(risks.inverses[0] * self.event_weights / risks.totals) - risks.tops
        return np.asarray(np.exp(np.minimum(logs[0], 600)))

    def saturated(self) -> float:
        """Give the most that the log partial likelihood could be. Ties keep it under 0."""
        d = self._counts
        return float(self.event_weights @ (np.log(d / self.event_weights) - gammaln(d + 1) / d))

    def concordance(self, scores: Vector) -> float:
        """Give the share of the pairs of an event and a row that outlives it, that scores order."""
        ranks = np.unique(scores.round(10), return_inverse=True)[1]
        outlives = np.flatnonzero(self.start < self.stop - self.event)
        events = np.flatnonzero(self.event)
        # Going back through the slots, rows leave, then others join, and then events are counted.
        rows = np.concatenate([outlives, outlives, events])
        kinds = np.repeat([0, 1, 2], [len(outlives), len(outlives), len(events)])
        slots = [self.start[outlives] - 1, (self.stop - self.event)[outlives] - 1, self.slots]
        order = np.argsort(kinds - 3 * np.concatenate(slots))
        rows = rows[order]
        sums = np.zeros(2)
        _count_pairs(kinds[order], ranks[rows], self.weights[rows], np.zeros(ranks.max() + 2), sums)
        return float(sums[0] / sums[1]) if sums[1] > 0 else np.nan

    def deviance(self, scores: Vector) -> float:
        return float(2 * self.risks(scores[None]).surprises[0] @ self.weights[self.event])

    def margins(self, scores: Vector) -> Matrix:
        """Give how far each row scores below the lowest event of its slots, and the highest."""
        found = []
        for sign in (1.0, -1.0):
            least = np.full(len(self.times), np.inf)
            np.minimum.at(least, self.slots, sign * scores[self.event])
            within, width = sign * scores, 1
            while len(least):  # each stretch is two overlapping ones whose length is a power of 2
                fits = (self.stop - self.start) // width == 1
                within[fits] = np.minimum(least[self.start[fits]], least[self.stop[fits] - width])
                least, width = np.minimum(least[:-width], least[width:]), 2 * width
            found.append(sign * within - scores)
        return np.array(found)


@kernel
def _scale(
    scores: Matrix, start: Indices, stop: Indices, is_first: Mask, tops: Matrix, logs: Matrix,
    steps: Matrix, fades: Matrix,
) -> None:  # fmt: skip
    """A slot's top is the highest score among the rows of its block that last until it."""
    for m in range(len(scores)):
        for i in range(len(start)):
            if start[i] < stop[i]:
                tops[m, stop[i] - 1] = max(tops[m, stop[i] - 1], scores[m, i])
        for k in range(len(is_first) - 1, 0, -1):
            if not is_first[k]:
                tops[m, k - 1] = max(tops[m, k - 1], tops[m, k])
                steps[m, k] = np.exp(tops[m, k] - tops[m, k - 1])
        for i in range(len(start)):
            if start[i] < stop[i]:
                logs[m, i] = scores[m, i] - tops[m, stop[i] - 1]
                if not is_first[start[i]]:
                    fades[m, i] = np.exp(tops[m, stop[i] - 1] - tops[m, start[i] - 1])


@kernel
def _by_slot(
    values: Matrix, start: Indices, stop: Indices, event: Mask, steps: Matrix, fades: Matrix,
    sums: Array,
) -> None:  # fmt: skip
    for m in range(len(values)):
        model = m % len(steps)
        for i in range(len(start)):
            if start[i] < stop[i]:
                sums[1 * event[i], m, stop[i] - 1] += values[m, i]
                if fades[model, i] > 0.0:
                    sums[0, m, start[i] - 1] -= values[m, i] * fades[model, i]
        for k in range(steps.shape[1] - 1, 0, -1):
            sums[0, m, k - 1] += (sums[0, m, k] + sums[1, m, k]) * steps[model, k]


@kernel
def _by_row(
    outlived: Matrix, last: Matrix, start: Indices, stop: Indices, event: Mask, steps: Matrix,
    fades: Matrix, sums: Matrix,
) -> None:  # fmt: skip
    for m in range(len(outlived)):
        model = m % len(steps)
        for k in range(1, steps.shape[1]):
            outlived[m, k] += outlived[m, k - 1] * steps[model, k]
        for i in range(len(start)):
            k, total = stop[i] - 1, 0.0
            if event[i]:
                total = last[m, k] + (outlived[m, k - 1] * steps[model, k] if k else 0.0)
            elif start[i] <= k:
                total = outlived[m, k]
            if fades[model, i] > 0.0:
                total -= outlived[m, start[i] - 1] * fades[model, i]
            sums[m, i] = total


@kernel
def _efron(dying: Matrix, counts: Indices, means: Array) -> None:
    for m in range(len(dying)):
        for k in range(len(counts)):
            step = 1.0 / counts[k]
            logs = ratios = inverse = tied = square = mixed = tied_square = 0.0
            for j in range(counts[k]):
                u = 1.0 - j * step
                over_v = 1.0 / (1.0 - j * step * dying[m, k])
                logs -= np.log(u * over_v)
                ratios += 1.0 / (u * over_v)
                inverse += over_v
                tied += u * over_v
                square += over_v**2
                mixed += u * over_v**2
                tied_square += (u * over_v) ** 2
            for place, total in enumerate(
                (logs, ratios, inverse, tied, square, mixed, tied_square)
            ):
                means[place, m, k] = step * total


@kernel
def _count_pairs(
    kinds: Indices, ranks: Indices, weights: Vector, tree: Vector, sums: Vector
) -> None:
    """Keep the weight at risk, by the rank of its score, in a Fenwick tree."""
    at_risk = 0.0
    for i in range(len(kinds)):
        if kinds[i] < 2:
            change = weights[i] if kinds[i] else -weights[i]
            at_risk += change
            node = ranks[i] + 1
            while node < len(tree):
                tree[node] += change
                node += node & -node
            continue
        for equal in range(2):
            node = ranks[i] + equal
            while node > 0:
                sums[0] += weights[i] * tree[node] / 2
                node -= node & -node
        sums[1] += weights[i] * at_risk
