"""The elastic net in the original units: the one entry for fits, paths and cross-validation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.core.columns import Columns, Gram, Standard, reciprocal
from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.path import ModelPath, align, models_at, with_facts
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.lasso.penalty import Penalty, Solutions
from leastwise.solvers.lasso.working_set import WorkingSetSolver

RIDGE_GRID_RATIO = 0.001
"""No alpha makes a ridge fit 0, so its grid starts where the grid of this `l1_ratio` would."""


@dataclass(frozen=True)
class NetSettings:
    """All of an elastic-net problem but its rows and alpha. Bounds are in the original units."""

    l1_ratio: float
    standardize: bool
    factors: Vector
    lower: Vector
    upper: Vector
    tol: float
    max_iter: int

    def units(self, standard: Standard) -> Vector:
        """Give the factors from standard coefficients to those that the penalty sees."""
        return np.sign(standard.scale) if self.standardize else standard.inverse_scale()

    def penalty(self, standard: Standard) -> Penalty:
        """Give the penalty on standard columns. It pins constant columns at 0."""
        units, varies = self.units(standard), standard.scale > 0
        return Penalty(
            l1=self.l1_ratio * self.factors * units,
            l2=(1 - self.l1_ratio) * self.factors * units**2,
            lower=np.where(varies, self.lower, 0.0) * standard.scale,
            upper=np.where(varies, self.upper, 0.0) * standard.scale,
            slack=100 * self.tol * units,
        )

    def grid_limits(self, standard: Standard) -> Vector:
        """Give the gradient at which each column leaves 0 at alpha = 1, for the top of a grid."""
        return (self.l1_ratio or RIDGE_GRID_RATIO) * self.factors * self.units(standard)

    def entry_alpha(self, standard: Standard, gradient: Vector) -> float:
        """Give the least alpha at which a model with this gradient keeps penalised columns at 0."""
        pull = self.penalty(standard).pull(gradient)
        return float(np.max(pull * reciprocal(self.grid_limits(standard))))


class NetProblem:
    """Minimise RSS / 2n + alpha Σ v_j (l1_ratio |b_j| + (1 - l1_ratio) b_j² / 2) within bounds.

    Each call of `solve` goes on from the last solution, so falling alphas are quickest.
    """

    def __init__(self, form: Gram | Columns, settings: NetSettings) -> None:
        self._form, self._settings, self.standard = form, settings, form.standard
        self._penalty = settings.penalty(self.standard)
        self._gradient = self.standard.correlations
        free = self._penalty.unpenalised()
        if len(free):
            coef = self._unpenalised_fit(free, np.zeros(len(free)))
            self._gradient = form.gradient(free, coef)
        self._solver: GramSolver | WorkingSetSolver
        if isinstance(form, Gram):
            self._solver = self._gram_solver(form.matrix, slice(None))
        else:
            limits = settings.tol, settings.max_iter
            self._solver = WorkingSetSolver(form, self._penalty, self._gradient, *limits)

    def _gram_solver(self, gram: Matrix, columns: Indices | slice) -> GramSolver:
        correlations = self.standard.correlations[columns]
        norm = self.standard.target_norm
        limits = self._settings.tol, self._settings.max_iter
        return GramSolver(gram, correlations, self._penalty.take(columns), norm, *limits)

    def _unpenalised_fit(self, columns: Indices, start: Vector) -> Vector:
        solver = self._gram_solver(self._form.gram(columns), columns)
        solver.start(start)
        coef: Vector = solver.solve(np.zeros(1)).coefs[0]
        return coef

    @property
    def alpha_max(self) -> float:
        """The least alpha at which every penalised coefficient is 0."""
        return self._settings.entry_alpha(self.standard, self._gradient)

    def start(self, coef: Vector) -> None:
        """Begin the next solve at these coefficients."""
        self._solver.start(coef * self.standard.scale)

    def norm(self, coef: Vector) -> float:
        """Give Σ v_j |b_j|, on the scale that the penalty sees."""
        return float(self._penalty.l1 @ np.abs(coef * self.standard.scale))

    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> ModelPath:
        """Solve every alpha, and warn of any that misses the stopping rule."""
        solver, pieces = self._solver, []
        batches: Iterable[Solutions] = (
            solver.solve(alphas)
            if isinstance(solver, WorkingSetSolver)
            else map(solver.solve, np.array_split(alphas, 1 + len(solver.coef) // 1000 * 9))
        )
        for piece in batches:
            pieces.append(piece)
            if advance is not None:
                advance(len(piece.coefs))
        null = self.standard.target_norm**2 / 2
        facts = certificate_facts(
            alphas, pieces, self._settings.tol * null, self._settings.max_iter
        )
        support, coefs = align([(piece.columns, piece.coefs) for piece in pieces])
        return with_facts(self._path(support, coefs), **facts)

    def _path(self, support: Indices, coefs: Matrix) -> ModelPath:
        standard, settings = self.standard, self._settings
        values = coefs / standard.scale[support]
        values = np.clip(values, settings.lower[support], settings.upper[support])
        intercepts = standard.target_mean - values @ standard.mean[support]
        return ModelPath(len(standard.scale), support, values, intercepts)

    def relaxed(self, path: ModelPath, blends: Vector, max_size: int) -> ModelPath:
        """Follow each model by its blends: blend * itself + (1 - blend) * its unpenalised refit.

        A model with more than `max_size` columns has no unique refit, and stays as it is.
        """
        coefs = path.values * self.standard.scale[path.support]
        refits = coefs.copy()
        for i, coef in enumerate(coefs):
            chosen = np.flatnonzero(coef)
            if i and np.array_equal(coef != 0, coefs[i - 1] != 0) and len(chosen) <= max_size:
                refits[i] = refits[i - 1]
            elif 0 < len(chosen) <= max_size:
                refits[i, chosen] = self._unpenalised_fit(path.support[chosen], coef[chosen])
        mixed = blends[:, None] * coefs[:, None] + (1 - blends[:, None]) * refits[:, None]
        facts = models_at(path, np.arange(len(path)).repeat(len(blends))).facts
        relaxed = self._path(path.support, mixed.reshape(len(path) * len(blends), -1))
        facts["blend"] = np.tile(blends, len(path))
        facts["dual_gap"] = np.where(facts["blend"] == 1, facts["dual_gap"], np.nan)
        return replace(relaxed, facts=facts)


def certificate_facts(
    alphas: Vector, pieces: list[Solutions], wanted: float, max_iter: int
) -> dict[str, Vector]:
    """Gather the certificates of a path, with a warning if any falls short."""
    gaps, converged, iterations = (
        np.concatenate([getattr(piece, name) for piece in pieces])
        for name in ("gaps", "converged", "iterations")
    )
    if not converged.all():
        worst = np.where(converged, -1.0, gaps).argmax()
        warn(
            f"The fit did not converge, with max_iter={max_iter}, at {np.sum(~converged)} of "
            f"{len(alphas)} alphas. At alpha={alphas[worst]:.4g} the duality gap is "
            f"{gaps[worst]:.3g}; the rule is a gap under {wanted:.3g} with every optimality "
            "condition met. Raise max_iter or tol.",
            ConvergenceWarning,
        )
    return {"alpha": alphas, "dual_gap": gaps, "n_iter": iterations}
