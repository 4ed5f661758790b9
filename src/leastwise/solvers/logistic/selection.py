"""The logistic fit that a stepwise search moves about."""

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.path import ModelPath
from leastwise.core.types import Indices, Vector
from leastwise.solvers.logistic.newton import Maximum, maximise
from leastwise.solvers.loss import Loss
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.span import Span


class LogisticModel:
    """A `Model` whose loss is the deviance. A move to a separated fit cannot be made."""

    is_exact = False

    def __init__(self, likelihood: Loss, space: Space, rules: Rules) -> None:
        self._likelihood, self._space, self._rules = likelihood, space, rules
        self._terms: list[int] = []
        self._theta = np.vstack([likelihood.null, np.zeros((space.n_columns, likelihood.n_scores))])
        self._path: list[np.ndarray] = []
        self.skipped = set[int]()

    def _fit(self, terms: list[int]) -> tuple[Indices, Maximum]:
        span = Span.of(self._space)
        columns = [j for term in terms for j in self._rules.columns(term) if span.add(j)]
        working_set = np.array(columns, dtype=np.intp)
        return working_set, maximise(
            self._likelihood, working_set, self._theta[np.append(0, 1 + working_set)], 200
        )

    def _try(self, terms: Indices, adding: bool) -> tuple[Vector, Indices]:
        losses, ranks = np.full(len(terms), np.inf), np.zeros(len(terms), np.intp)
        for at, term in enumerate(terms.tolist()):
            working_set, fit = self._fit(
                [*self._terms, term] if adding else [t for t in self._terms if t != term]
            )
            ranks[at] = len(working_set) * self._likelihood.n_scores
            if adding and not fit.converged:
                self.skipped.add(term)
            elif not adding or ranks[at] > self.rank:
                losses[at] = 2 * self._space.total_weight * fit.loss
        return losses, ranks

    def try_adding(self, terms: Indices) -> tuple[Vector, Indices]:
        return self._try(terms, True)

    def try_dropping(self, terms: Indices) -> tuple[Vector, Indices]:
        return self._try(terms, False)

    def move(self, terms: list[int], adding: bool) -> None:
        terms = self._terms + terms if adding else [t for t in self._terms if t not in terms]
        working_set, fit = self._fit(terms)
        if not fit.converged:
            raise InputError(
                "The model that the search starts from separates the classes, so its deviance says "
                "nothing. Search forward with fewer kept terms, or use LogisticLasso."
            )
        self._terms, self._theta = terms, np.zeros_like(self._theta)
        self._theta[np.append(0, 1 + working_set)] = fit.theta
        self.loss = 2 * self._space.total_weight * fit.loss
        self.rank = len(working_set) * self._likelihood.n_scores

    def record(self) -> None:
        self._path.append(self._theta)

    def path(self) -> ModelPath:
        return self._likelihood.original_units(
            np.arange(self._space.n_columns), np.array(self._path)
        )
