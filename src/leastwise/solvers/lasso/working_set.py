"""The inner solver for squared error and the elastic net, and the relaxed lasso."""

from dataclasses import replace

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.path import CoefPath, models_at
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.choice import LassoChoice
from leastwise.solvers.lasso.descent import DescentSolver
from leastwise.solvers.lasso.dual import DualSolver
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.loss import Loss
from leastwise.solvers.path_driver import BATCH, NONE, Solutions, top_gradient
from leastwise.solvers.penalties.elastic_net import NetPenalty

_QUICK_SWEEPS = 300


class LassoSolver:
    """An `InnerSolver`. It is exact on the working set's Gram matrix, until that is too large."""

    least_growth = 200
    margin = 0.2
    _is_warm = False

    def __init__(self, loss: Loss, penalty: NetPenalty, choice: LassoChoice, max_iter: int) -> None:
        self._choice = choice
        self._max_iter = max_iter
        self._loss = loss
        self._penalty = penalty
        self._stats = loss.stats
        p = len(loss.stats.scale)
        free = np.flatnonzero(penalty.unpenalised)
        self.null = loss.stats.target_norm**2 / 2
        self.gradient = loss.stats.correlations[:, None]
        if len(free):
            theta = np.append(
                0.0, self._gram_solver(loss.gram(free), free).solve(np.zeros(1)).coefs
            )
            self.gradient = top_gradient(loss, penalty, theta[:, None])[0][1:]
        self._working_set = NONE
        self.held = np.zeros(p, np.bool_)
        self._gram = np.empty((0, 0))
        if loss.whole_gram is not None:
            self._working_set = np.arange(p)
            self.held = ~self.held
            self._gram = loss.whole_gram
        self._on_gram = self._gram_solver(self._gram, self._working_set)
        self._on_residual: DescentSolver | None = None
        if loss.on_rows is not None:
            self._matrix = loss.on_rows.matrix
            self._admit(np.flatnonzero(penalty.always | choice.holds_all))

    @property
    def _inner(self) -> GramSolver | DescentSolver:
        return self._on_residual or self._on_gram

    def _gram_solver(self, gram: Matrix, columns: Indices) -> GramSolver:
        stats, penalty = self._stats, self._penalty
        of_columns = stats.correlations[columns], penalty.weights.take(columns)
        return GramSolver(gram, *of_columns, stats.target_norm, penalty.tol, self._max_iter)

    @property
    def needs_stops(self) -> bool:
        return len(self._working_set) < len(self.held)

    @property
    def batch_size(self) -> int:
        if self.needs_stops:
            return BATCH // (2 if len(self._working_set) > 1500 else 1)
        # Only to show progress, or to change form on the way.
        return (
            10
            if len(self._working_set) >= 1500 or 0 < self._choice.dual_from < np.inf
            else 1_000_000
        )

    def start(self, coef: Vector) -> None:
        """Go on from other coefficients, in the original units."""
        self._is_warm = True
        self._admit(np.flatnonzero((coef != 0) & ~self.held))
        self._inner.start((coef * self._stats.scale)[self._working_set])

    def idle(self) -> Indices:
        return self._working_set[self._inner.idle()]

    def update(self, joining: Indices, spare: Indices) -> None:
        p = len(self.held)
        if (
            p <= self._choice.gram_limit
            and len(self._working_set) + len(joining) - len(spare) > p / 2
        ):
            joining, spare = np.flatnonzero(~self.held), NONE  # then nothing is left to check
        order = self._working_set.argsort()
        self._admit(
            joining, order[self._working_set.searchsorted(spare[: len(joining)], sorter=order)]
        )

    def _admit(self, columns: Indices, vacant: Indices = NONE) -> None:
        """Put columns into the working set, in the vacant slots first."""
        if len(columns) == 0:
            return
        known = len(self._working_set)
        size = known + len(columns) - len(vacant)
        slots = np.concatenate([vacant, np.arange(known, size)])
        self.held[self._working_set[vacant]] = False
        self.held[columns] = True
        self._working_set = np.resize(self._working_set, size)
        self._working_set[slots] = columns
        penalty = self._penalty
        self._leave_gram_if_large()
        if self._on_residual is not None:
            self._on_residual.update(self._working_set, penalty.weights.take(self._working_set))
            return
        if size == len(self.held) and not known:
            self._gram = self._matrix.gram(self._working_set)
        elif size > len(self._gram):
            old = self._gram
            capacity = int(min(size * 4 // 3 + 64, self._choice.gram_limit, len(self.held)))
            self._gram = np.empty((capacity, capacity))
            self._gram[:known, :known] = old[:known, :known]
        if known or size < len(self.held):
            _place(self._matrix.cross(columns, self._working_set).T, slots, self._gram)
        correlations = self._stats.correlations[self._working_set]
        self._on_gram.update(self._gram, correlations, penalty.weights.take(self._working_set))

    def _leave_gram_if_large(self) -> DescentSolver | None:
        """Give the solver on the residual, if that takes over now."""
        if self._on_residual is not None:
            return None
        choice = self._choice
        penalty = self._penalty
        coef = self._on_gram.coef
        in_use = max(np.count_nonzero(coef), np.count_nonzero(penalty.always))
        if in_use < choice.dual_from and len(self._working_set) <= choice.gram_limit:
            return None
        kind = DualSolver if choice.dual_from < np.inf else DescentSolver
        self._gram = np.empty((0, 0))
        self._on_gram = self._gram_solver(self._gram, NONE)
        self._on_residual = kind(self._matrix, coef, penalty.tol, self._max_iter)
        return self._on_residual

    def solve(self, alphas: Vector) -> Solutions:
        if successor := self._leave_gram_if_large():
            successor.update(self._working_set, self._penalty.weights.take(self._working_set))
        self._residuals = None
        if self._on_residual is not None:
            self._last, self._residuals = self._on_residual.solve(alphas)
        else:
            self._last = self._on_gram.solve(alphas)
        return self._last._replace(places=self._working_set)

    def at_once(self, alpha: float) -> Solutions | None:
        if not self._choice.sweeps_all_first or self._is_warm:
            return None
        penalty = self._penalty
        columns = np.flatnonzero(penalty.movable)
        sweeps = min(self._max_iter, _QUICK_SWEEPS)
        solver = DescentSolver(self._matrix, np.zeros(0), penalty.tol, sweeps)
        solver.update(columns, penalty.weights.take(columns))
        found = solver.solve(np.array([alpha]))[0]
        return found._replace(places=columns) if found.converged[0] else None

    def full_gradient(self) -> tuple[Array, Vector]:
        matrix, coefs = self._matrix, self._last.coefs
        if self._residuals is None:
            weighted = (matrix.target - matrix.matvec(self._working_set, coefs)) * matrix.share
        else:
            weighted = self._residuals * matrix.root
        gradients, errors = matrix.screen(weighted, self._working_set[coefs[-1] != 0])
        return gradients[:, :, None], errors

    def models(self, places: Indices, coefs: Matrix) -> CoefPath:
        stats, settings = self._stats, self._penalty.settings
        values = np.clip(
            coefs / stats.scale[places], settings.lower[places], settings.upper[places]
        )
        intercepts = stats.target_mean - values @ stats.mean[places]
        return CoefPath(len(stats.scale), places, values, intercepts)

    def relaxed(self, path: CoefPath, blends: Vector, max_size: int) -> CoefPath:
        """Follow each model by its blends: blend * itself + (1 - blend) * its unpenalised refit.

        A model with more than `max_size` columns has no unique refit, and stays as it is.
        """
        coefs = path.values * self._stats.scale[path.support]
        refits = coefs.copy()
        small = np.count_nonzero(coefs, axis=1) <= max_size
        used = np.flatnonzero(coefs[small].any(axis=0))
        if len(used):
            solver = self._gram_solver(self._loss.gram(path.support[used]), path.support[used])
            refits[np.ix_(small, used)] = solver.refit(coefs[np.ix_(small, used)])
        mixed = blends[:, None] * coefs[:, None] + (1 - blends[:, None]) * refits[:, None]
        facts = models_at(path, np.arange(len(path)).repeat(len(blends))).facts
        facts["blend"] = np.tile(blends, len(path))
        facts["dual_gap"] = np.where(facts["blend"] == 1, facts["dual_gap"], np.nan)
        return replace(
            self.models(path.support, mixed.reshape(len(facts["blend"]), -1)), facts=facts
        )


@kernel
def _place(products: Matrix, slots: Indices, gram: Matrix) -> None:
    """Set the columns `slots` of the Gram matrix to `products`, and its rows to match."""
    for j in range(len(products)):
        for s, slot in enumerate(slots):
            gram[j, slot] = products[j, s]
    for s, slot in enumerate(slots):
        for j in range(len(products)):
            gram[slot, j] = products[j, s]
