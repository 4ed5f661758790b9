"""Exact best subsets. The trees propose subsets, and each is refitted by QR before it counts."""

import time
from dataclasses import dataclass
from itertools import pairwise
from math import comb
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from leastwise.core.progress import Progress
from leastwise.core.threads import available, parallel_map
from leastwise.core.types import EPSILON, Mask, Vector
from leastwise.solvers.selection.add_tree import AddTree, refit
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.drop_tree import DropTree
from leastwise.solvers.selection.seeding import seeds
from leastwise.solvers.selection.space import TIE, Rules, Space

_MAX_DROP_COLUMNS = 300  # its stack holds the cube of this many numbers
_SLICE = 0.08  # nominal seconds between returns to Python


class Subset(NamedTuple):
    terms: tuple[int, ...]
    squares: float
    rank: int
    value: float
    coef: Vector


@dataclass(frozen=True)
class Goal:
    """Find the `n_best` subsets of each size in `proved`, and by `criterion` if there is one."""

    max_size: int
    proved: range
    criterion: Criterion | None
    n_best: int
    time_limit: float
    effort: float = np.inf
    """A limit on counted work, in nominal seconds. Neither the clock nor the threads affect it."""


class Search:
    """The best subsets seen so far, and the limit that a subset of each size must get under."""

    def __init__(self, space: Space, rules: Rules, goal: Goal) -> None:
        self._space = space
        self._rules = rules
        self._goal = goal
        self.by_size: list[list[Subset]] = [[] for _ in range(goal.max_size + 1)]
        self.overall: list[Subset] = []
        self._seen: set[bytes] = set()
        self._floor = space.floor
        self.limits = np.full(rules.n_terms + 1, -np.inf)
        self._plain = rules.n_terms == space.n_columns
        self._margin = 0.0
        self.unsettled = np.ones(goal.max_size + 1, np.bool_)

    def offer(self, subsets: Mask) -> None:
        fresh = {subset.tobytes(): subset for subset in subsets}
        fresh = {key: subset for key, subset in fresh.items() if key not in self._seen}
        if fresh:
            self._seen = {*(self._seen if len(self._seen) < 100_000 else ()), *fresh}
            self._record(np.array(list(fresh.values())))
            self._set_limits()

    def _record(self, subsets: Mask) -> None:
        criterion, n_best = self._goal.criterion, self._goal.n_best
        squares, ranks, coefs = refit(self._space, self._rules, subsets)
        squares = np.maximum(squares, self._floor)
        sizes = subsets.sum(axis=1)
        values = (
            criterion(self._space.total_weight * squares, ranks, sizes) if criterion else squares
        )
        members = subsets.nonzero()[1].tolist()
        ends = sizes.cumsum().tolist()
        terms = (tuple(members[a:b]) for a, b in pairwise([0, *ends]))
        found = list(map(Subset, terms, squares.tolist(), ranks.tolist(), values.tolist(), coefs))
        for subset in found:
            _insert(
                self.by_size[len(subset.terms)], subset, "squares", TIE * subset.squares, n_best
            )
        if criterion:
            bar = np.sort(values)[:n_best][-1] + criterion.rounding
            for at in np.flatnonzero(values <= bar):
                _insert(self.overall, found[at], "value", criterion.rounding, n_best)

    def _set_limits(self) -> None:
        goal, space = self._goal, self._space
        sizes = np.arange(goal.max_size + 1)
        limits = np.full(goal.max_size + 1, -np.inf)
        for size in goal.proved:
            best = self.by_size[size]
            limits[size] = best[-1].squares if len(best) == goal.n_best else np.inf
        if goal.criterion:
            needed = np.full(len(sizes), np.inf)
            if len(self.overall) == goal.n_best and space.total > 0:
                n_kept = int(self._rules.keep.sum())
                ranks = sizes - n_kept + self.by_size[n_kept][0].rank  # the least possible
                needed = (
                    goal.criterion.rss_to_reach(self.overall[-1].value, ranks, sizes)
                    / space.total_weight
                )
            limits = np.maximum(limits, needed)
        limits = limits * (1 + TIE) + self._margin
        limits[self.last_size + 1 :] = -np.inf
        self.limits[: len(limits)] = limits

    @property
    def last_size(self) -> int:
        """The largest size of interest. The search ends at an exact fit."""
        exact = (
            k for k, best in enumerate(self.by_size) if best and best[0].squares <= self._floor
        )
        return next(exact, self._goal.max_size)

    def _discounts(self) -> Vector:
        """Give how much lower a limit is for each degree of freedom that factors add to a size.

        Only a criterion in log RSS has such ratios, and only where it alone sets the limits.
        """
        criterion = self._goal.criterion
        extra = np.arange(self._space.n_columns + 2)
        if self._goal.proved or criterion is None or criterion.name not in ("aic", "bic", "ebic"):
            return np.ones(len(extra))
        n_kept = int(self._rules.keep.sum())
        extra = np.maximum(extra - max(self.by_size[n_kept][0].rank - n_kept, 0), 0)
        ratios = criterion.rss_to_reach(0.0, extra, 0 * extra)
        return np.asarray(ratios / ratios[0])

    def _trees(self) -> list[AddTree] | list[DropTree]:
        space = self._space
        rules = self._rules
        max_size = self._goal.max_size
        factorization = self._space.factorization
        p = space.n_columns
        n_shards = available() if rules.n_terms > 24 and self._goal.effort == np.inf else 1
        well_posed = self._plain and space.rank == p and not space.is_delicate and not rules.needs
        few = 2 * max_size < p and comb(p, max_size) < 3_000_000
        if factorization is None or not well_posed or few or p > _MAX_DROP_COLUMNS:
            self._margin = 1e-3 * self._floor
            self.offer(rules.keep[None])
            settings = space, rules, max_size, self._discounts()
            return [AddTree(*settings, k, n_shards) for k in range(n_shards)]
        self._margin = 10 * EPSILON * space.inflation * space.total
        root = np.empty((p, p))
        root[factorization.kept] = factorization.inverse
        products = space.gram_with_target()
        self.offer(seeds(products, rules.keep, max_size))
        inverse = root @ root.T
        coef = root @ space.target
        squares = float(factorization.unexplained[0])
        tree = DropTree(products, inverse, coef, squares, rules.keep)
        return tree.shards(n_shards if p > 44 else 1)  # fewer columns take a few milliseconds

    def run(self, progress: bool) -> Vector:
        """Search until done or out of time. Give a lower bound on the squares of each size."""
        goal, start = self._goal, time.monotonic()
        trees = self._trees()
        # Where only each size's winner matters, a tree can lower a limit as soon as it beats it.
        tighten = goal.n_best == 1 and (self._plain or goal.criterion is None)
        margin = self._margin + TIE * self._space.total
        elapsed = 0.0
        with Progress("Searching, as a share of time_limit", goal.time_limit, progress) as counter:
            while trees := [tree for tree in trees if not tree.finished]:  # type: ignore[assignment]
                if elapsed > goal.time_limit or trees[0].effort >= goal.effort:
                    break
                effort = min(_SLICE, goal.effort - trees[0].effort)
                found = parallel_map(
                    methodcaller("advance", self.limits, tighten, margin, effort), trees
                )
                self.offer(np.concatenate(found))
                counter.advance(time.monotonic() - start - elapsed)
                elapsed = time.monotonic() - start
        n_sizes = goal.max_size + 1
        unseen = np.min(
            [np.full(n_sizes, np.inf), *(tree.lower_bounds(n_sizes) for tree in trees)], axis=0
        )
        self.unsettled = unseen < self.limits[:n_sizes]
        # Whatever was pruned lies above the limit for its size.
        deepest = self._discounts()[self._space.n_columns - self._rules.n_terms]
        pruned = np.maximum(self.limits[:n_sizes], 0.0) * deepest
        return np.asarray(np.minimum(np.minimum(unseen, pruned), self.found))

    @property
    def found(self) -> Vector:
        """The least squares seen at each size."""
        return np.array([best[0].squares if best else np.inf for best in self.by_size])

    @property
    def is_complete(self) -> bool:
        return not self.unsettled.any()


def _insert(best: list[Subset], subset: Subset, key: str, rounding: float, length: int) -> None:
    """Keep a short list in order. A tie goes to the smaller subset, then to the earlier terms."""
    if not best:
        best.append(subset)
        return
    at, value = len(best), getattr(subset, key)
    if len(best) == length and value > getattr(best[-1], key) + rounding:
        return
    if any(other.terms == subset.terms for other in best):
        return
    while at:
        other = best[at - 1]
        tied = value == getattr(other, key) or abs(value - getattr(other, key)) <= rounding
        earlier = (len(subset.terms), subset.terms) < (len(other.terms), other.terms)
        if not (earlier if tied else value < getattr(other, key)):
            break
        at -= 1
    best.insert(at, subset)
    del best[length:]
