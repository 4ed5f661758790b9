"""The logistic fit that a stepwise search moves about."""

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.path import CoefPath
from leastwise.core.types import Indices, Vector
from leastwise.solvers.choice import compiled_limit
from leastwise.solvers.likelihood.newton import Maximum, maximise
from leastwise.solvers.loss import RowLoss
from leastwise.solvers.newton_path.small_path import quick_minimum
from leastwise.solvers.selection.space import Rules, Space
from leastwise.solvers.selection.span import Span

_MAX_COPY = 4_000_000  # entries


class LogisticModel:
    """A `Model` whose loss is the deviance. A move to a separated fit cannot be made."""

    is_exact = False

    def __init__(self, likelihood: RowLoss, space: Space, rules: Rules) -> None:
        self._likelihood = likelihood
        self._space = space
        self._rules = rules
        self._terms: list[int] = []
        self._theta = np.vstack([likelihood.null, np.zeros((space.n_columns, likelihood.n_scores))])
        self._path: list[np.ndarray] = []
        self.skipped = set[int]()
        self._separating = set[int]()  # a term that separates goes on doing so as the model grows
        self._most_compiled = compiled_limit(likelihood) / likelihood.n_scores - 1
        small = self._most_compiled >= 0 and space.n_columns * len(likelihood.y) <= _MAX_COPY
        self._design = likelihood.matrix.with_ones(likelihood.matrix.columns) if small else None

    def _independent(self, terms: list[int], span: Span) -> Indices:
        """Add terms to a span, and give all its columns."""
        for term in terms:
            for j in self._rules.columns(term):
                span.add(j)
        return span.active.copy()

    def _fit(self, columns: Indices) -> Maximum:
        return maximise(self._likelihood, columns, self._theta[np.append(0, 1 + columns)], 200)

    def _loss(self, columns: Indices) -> tuple[float, bool]:
        """Give the least mean loss on some columns, and whether there is one."""
        if self._design is not None and len(columns) <= self._most_compiled:
            rows = np.append(0, 1 + columns)
            loss = quick_minimum(self._likelihood, self._design, rows, self._theta[rows])
            if loss is not None:
                return loss, True
        fit = self._fit(columns)
        return fit.loss, fit.converged

    def _try(self, terms: Indices, adding: bool) -> tuple[Vector, Indices]:
        losses = np.full(len(terms), np.inf)
        ranks = np.zeros(len(terms), np.intp)
        for at, term in enumerate(terms.tolist()):
            if adding:
                columns = self._independent([term], self._span.copy())
            else:
                others = [t for t in self._terms if t != term]
                columns = self._independent(others, Span.of(self._space))
            ranks[at] = len(columns) * self._likelihood.n_scores
            if adding and (term in self._separating or ranks[at] == self.rank):
                continue
            loss, converged = self._loss(columns)
            if adding and not converged:
                self._separating.add(term)
                self.skipped.add(term)
            else:
                losses[at] = 2 * self._space.total_weight * loss
        return losses, ranks

    def try_adding(self, terms: Indices) -> tuple[Vector, Indices]:
        return self._try(terms, True)

    def try_dropping(self, terms: Indices) -> tuple[Vector, Indices]:
        return self._try(terms, False)

    def move(self, terms: list[int], adding: bool) -> None:
        terms = self._terms + terms if adding else [t for t in self._terms if t not in terms]
        self._span = Span.of(self._space)
        working_set = self._independent(terms, self._span)
        self._separating = self._separating if adding else set()
        fit = self._fit(working_set)
        if not fit.converged:
            raise InputError(
                "The model that the search starts from separates the classes, so its deviance says "
                "nothing. Search forward with fewer kept terms, or use LogisticLasso."
            )
        self._terms = terms
        self._theta = np.zeros_like(self._theta)
        self._theta[np.append(0, 1 + working_set)] = fit.theta
        self.loss = 2 * self._space.total_weight * fit.loss
        self.rank = len(working_set) * self._likelihood.n_scores

    def record(self) -> None:
        self._path.append(self._theta)

    def path(self) -> CoefPath:
        return self._likelihood.original_units(
            np.arange(self._space.n_columns), np.array(self._path)
        )
