"""Leave out the rows that their own levels fit exactly, and give those levels' effects later."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.types import Array, Indices, Mask, Vector


@dataclass(frozen=True)
class Pruned:
    """A singleton is the one row of a level. Its removal can make another."""

    codes: Array
    """For each factor (row), numbered on from one factor to the next."""
    edges: Indices
    """Where each factor's levels begin, and where the last end."""
    kept: Indices
    """The rows that are left, sorted by the factor that is first in `order`."""
    order: Indices
    """The factors, from the one with the most levels left."""
    is_fitted: Mask
    """The levels that have rows left."""
    is_eventless: Mask
    """The levels whose targets are all 0."""
    singletons: Array
    """The row and the level of each (row), in the order of their removal."""

    @classmethod
    def of(
        cls, factors: Sequence[Indices], are_single: Mask | None, events: Vector | None
    ) -> "Pruned":
        """Only rows that `are_single` observations can be singletons. `events` are counts."""
        edges = np.cumsum([0, *(each.max() + 1 for each in factors)])
        codes = np.empty((len(factors), len(factors[0])), np.uint32)
        for k, each in enumerate(factors):
            np.add(each, edges[k], codes[k], casting="unsafe")
        is_kept = np.ones(codes.shape[1], np.bool_)
        is_eventless = np.zeros(edges[-1], np.bool_)
        are_single = is_kept.copy() if are_single is None else are_single
        has_events = is_kept.copy() if events is None else events > 0
        counts, singletons = _prune(codes, are_single, has_events, is_kept, is_eventless)
        is_fitted = counts > 0
        order = np.argsort(-np.add.reduceat(1 * is_fitted, edges[:-1]), kind="stable")
        kept = np.empty(is_kept.sum(), np.intp)
        first = slice(*edges[order[0] : order[0] + 2])
        _sort_rows(factors[order[0]], is_kept, counts[first].cumsum() - counts[first], kept)
        return cls(codes, edges, kept, order, is_fitted, is_eventless, singletons)

    def levels_of(self, factor: int) -> slice:
        return slice(self.edges[factor], self.edges[factor + 1])

    def factors(self) -> list[Indices]:
        """Give the codes of the rows that are left, in `order`, with no level unused."""
        renumbered = self.is_fitted.cumsum() - 1
        for k in self.order:
            renumbered[self.levels_of(k)] -= self.is_fitted[: self.edges[k]].sum()
        found = np.empty((len(self.order), len(self.kept)), np.uint32)
        for codes, k in zip(found, self.order, strict=True):
            _take_renumbered(self.codes[k], self.kept, renumbered, codes)
        return list(found)

    def all_effects(
        self, fitted: Vector, weights: Vector, remainders: Vector
    ) -> tuple[Vector, Vector]:
        """Give the effect of every level, and the mean effect of each factor over the rows left.

        The first factor carries the constant, and the others have a mean of 0. `remainders` is what
        the levels of each singleton must add up to.
        """
        effects = np.zeros(len(self.is_fitted))
        places = [
            self.edges[k] + np.flatnonzero(self.is_fitted[self.levels_of(k)]) for k in self.order
        ]
        effects[np.concatenate(places)] = fitted
        means = np.array([_mean_effect(each, self.kept, weights, effects) for each in self.codes])
        effects -= self.is_fitted * means.repeat(np.diff(self.edges))
        typical = np.append(means.sum(), 0 * means[1:])
        effects[self.levels_of(0)] += typical[0]
        _fit_singletons(self.codes, self.singletons, remainders, effects)
        effects[self.is_eventless] = -np.inf
        return effects, typical


@allocating_kernel
def _prune(
    codes: Array, are_single: Mask, has_events: Mask, is_kept: Mask, is_eventless: Mask
) -> tuple[Indices, Array]:
    """Give each level's count of rows, and the singletons."""
    n_factors, n = codes.shape
    counts = np.zeros(len(is_eventless), np.intp)
    events = np.zeros(len(is_eventless), np.intp)
    row_sums = np.zeros(len(is_eventless), np.intp)  # where one row is left, this names it
    for f in range(n_factors):
        for i in range(n):
            counts[codes[f, i]] += 1
            events[codes[f, i]] += has_events[i]
            row_sums[codes[f, i]] += i
    singletons = np.empty((len(counts), 2), np.intp)
    n_singletons = 0
    waiting = np.empty(len(counts), np.intp)
    while True:
        has_eventless = False
        for level in range(len(counts)):
            if counts[level] > 0 and events[level] == 0:
                is_eventless[level] = has_eventless = True
        for i in range(n if has_eventless else 0):
            for f in range(n_factors):
                if is_kept[i] and is_eventless[codes[f, i]]:
                    is_kept[i] = False
                    for g in range(n_factors):
                        counts[codes[g, i]] -= 1
                        row_sums[codes[g, i]] -= i
        n_waiting = 0
        for level in range(len(counts)):
            if counts[level] == 1:
                waiting[n_waiting] = level
                n_waiting += 1
        before = n_singletons
        while n_waiting:
            n_waiting -= 1
            level = waiting[n_waiting]
            i = row_sums[level]
            if counts[level] != 1 or not are_single[i] or not has_events[i]:
                continue
            is_kept[i] = False
            singletons[n_singletons, 0] = i
            singletons[n_singletons, 1] = level
            n_singletons += 1
            for f in range(n_factors):
                counts[codes[f, i]] -= 1
                events[codes[f, i]] -= 1
                row_sums[codes[f, i]] -= i
                if counts[codes[f, i]] == 1:
                    waiting[n_waiting] = codes[f, i]
                    n_waiting += 1
        if n_singletons == before:
            return counts, singletons[:n_singletons]


@kernel
def _take_renumbered(codes: Array, kept: Indices, renumbered: Indices, out: Array) -> None:
    for i in range(len(kept)):
        out[i] = renumbered[codes[kept[i]]]


@kernel
def _mean_effect(codes: Array, kept: Indices, weights: Vector, effects: Vector) -> float:
    total = weight = 0.0
    for i in range(len(kept)):
        total += weights[i] * effects[codes[kept[i]]]
        weight += weights[i]
    return total / weight


@kernel
def _sort_rows(codes: Indices, is_kept: Mask, starts: Indices, kept: Indices) -> None:
    for i in range(len(codes)):
        if is_kept[i]:
            kept[starts[codes[i]]] = i
            starts[codes[i]] += 1


@kernel
def _fit_singletons(codes: Array, singletons: Array, remainders: Vector, effects: Vector) -> None:
    """The last to be removed comes first, since the earlier ones may rest on it."""
    for k in range(len(singletons) - 1, -1, -1):
        left = remainders[k]
        for f in range(len(codes)):
            left -= effects[codes[f, singletons[k, 0]]]
        effects[singletons[k, 1]] += left
