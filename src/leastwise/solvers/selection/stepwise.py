"""Greedy search that adds or drops one term at a time, for any loss."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.core.path import CoefPath, align
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Mask, Vector
from leastwise.solvers.selection.criteria import Criterion
from leastwise.solvers.selection.space import TIE, Rules, Space
from leastwise.solvers.selection.span import Span


class Model(Protocol):
    """The current fit of a search. A move that cannot be made has an infinite loss."""

    loss: float
    rank: int
    is_exact: bool

    def try_adding(self, terms: Indices) -> tuple[Vector, Indices | int]:
        """Give the loss and the rank after adding each of the terms."""

    def try_dropping(self, terms: Indices) -> tuple[Vector, Indices]:
        """Give the loss and the rank after dropping each of the terms."""

    def move(self, terms: list[int], adding: bool) -> None: ...

    def record(self) -> None:
        """Append the current fit to the path."""

    def path(self) -> CoefPath: ...


class Move(NamedTuple):
    term: int
    """-1 for the start."""
    adding: bool
    size: int
    rank: int
    loss: float
    value: float


@dataclass(frozen=True)
class Route:
    direction: str
    from_full: bool
    stop_at_first: bool
    max_size: int
    min_size: int = 0


def walk(model: Model, rules: Rules, criterion: Criterion, route: Route) -> list[Move]:
    """Make the best move, again and again. A tie drops the later term, or adds the earlier."""
    chosen = np.ones(rules.n_terms, np.bool_) if route.from_full else rules.keep.copy()
    model.move(np.flatnonzero(chosen).tolist(), adding=True)
    size = int(chosen.sum())
    term = -1
    adding = True
    moves = []
    value = float(criterion(model.loss, model.rank, size))
    while True:
        checkpoint()
        model.record()
        moves.append(Move(term, adding, size, model.rank, model.loss, value))
        best, term = np.inf, -1
        if route.direction != "forward" and size > route.min_size:
            terms = rules.droppable(chosen).nonzero()[0][::-1]
            if len(terms):
                at, best = _best(criterion, *model.try_dropping(terms), size - 1)
                term, adding = int(terms[at]), False
        if route.direction != "backward" and size < route.max_size and not model.is_exact:
            terms = rules.addable(chosen).nonzero()[0]
            if len(terms):
                at, rival = _best(criterion, *model.try_adding(terms), size + 1)
                if rival < best - criterion.rounding:
                    best = rival
                    term = int(terms[at])
                    adding = True
        helps = best < value - criterion.rounding if adding else best <= value + criterion.rounding
        if (
            term < 0
            or best == np.inf
            or (route.stop_at_first and not helps and size <= route.max_size)
        ):
            return moves
        model.move([term], adding)
        chosen[term] = adding
        size = size + (1 if adding else -1)
        value = best


def _best(
    criterion: Criterion, losses: Vector, ranks: Indices | int, size: int
) -> tuple[int, float]:
    """Give the place and the value of the best move. At one rank, the loss alone decides."""
    if isinstance(ranks, int):
        at = int((losses <= losses[losses.argmin()] * (1 + TIE)).argmax())
        return at, float(criterion(losses[at], ranks, size))
    values = criterion(losses, ranks, size)
    at = criterion.first_best(values)
    return at, float(values[at])


class LeastSquaresModel:
    """A `Model` whose loss is the RSS."""

    def __init__(self, space: Space, rules: Rules) -> None:
        self._space = space
        self._rules = rules
        self._span = Span.of(space)
        self._several: Mask = np.diff(rules.starts) > 1
        self._any_several = bool(self._several.any())
        self._skipped: list[int] = []  # the dependent columns of chosen terms
        self._fits: list[tuple[Indices, Vector]] = []

    def move(self, terms: list[int], adding: bool) -> None:
        columns = [column for term in terms for column in self._rules.columns(term)]
        span = self._span
        if adding:
            self._skipped += [column for column in columns if not span.add(column)]
        else:
            self._skipped = self._without(span, columns)
        least = self._space.floor
        self.loss = self._space.total_weight * max(span.squares, least)
        self.rank = span.size
        self.is_exact = span.squares <= least

    def _without(self, span: Span, columns: list[int]) -> list[int]:
        """Remove columns, let skipped ones take their place, and give those still skipped."""
        for column in columns:
            if column not in self._skipped:
                span.remove(column)
        return [
            column for column in self._skipped if column not in columns and not span.add(column)
        ]

    def try_adding(self, terms: Indices) -> tuple[Vector, Indices | int]:
        span = self._span
        if not self._any_several:
            return self._space.rss(span.squares - span.gains()[terms]), span.size + 1
        gains = span.gains()[self._rules.starts[terms]]
        ranks = np.full(len(terms), span.size + 1)
        for at in np.flatnonzero(self._several[terms]):
            gain, rise = span.joint_gain(*self._rules.starts[terms[at] : terms[at] + 2].tolist())
            gains[at] = gain if rise else -np.inf
            ranks[at] = span.size + rise
        return self._space.rss(span.squares - gains), ranks

    def try_dropping(self, terms: Indices) -> tuple[Vector, Indices]:
        span = self._span
        places = np.zeros(self._space.n_columns, np.intp)
        places[span.active] = np.arange(span.size)
        squares = span.squares + np.append(span.costs(), 0.0)[places[self._rules.starts[terms]]]
        ranks = np.full(len(terms), span.size - 1)
        entangled = np.zeros(self._rules.n_terms, np.bool_)
        if self._skipped:
            mix = span.S[: span.size, : span.size] @ span.W[: span.size, self._skipped]
            involved = [*span.active[(np.abs(mix) > 1e-9).any(axis=1)], *self._skipped]
            entangled[self._rules.starts.searchsorted(involved, "right") - 1] = True
        for at in np.flatnonzero((entangled | self._several)[terms]):
            columns = list(self._rules.columns(terms[at]))
            if entangled[terms[at]]:
                trial = span.copy()
                self._without(trial, columns)
                squares[at], ranks[at] = trial.squares, trial.size
            else:
                squares[at] = span.squares + span.joint_cost(places[columns])
                ranks[at] = span.size - len(columns)
        return self._space.rss(squares), ranks

    def record(self) -> None:
        self._fits.append((self._span.active.copy(), self._span.coef[None].copy()))

    def path(self) -> CoefPath:
        return self._space.path(*align(self._fits))
