"""Ridge at given alphas, where a `Spectrum` would cost far more than the answer needs.

A holds the standard columns, scaled so that the penalty is alpha |t|², and times the rows' root
weights. The system is A'A + shift or A A' + shift, whichever is smaller, with shift = alpha /
weight.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.families import Gaussian
from leastwise.core.limits import MAX_MATRIX_SIDE, check_matrix_size
from leastwise.core.matrix import standardized
from leastwise.core.matrix.base import ColumnStats
from leastwise.core.matrix.sparse import SparseMatrix
from leastwise.core.path import CoefPath, dense_path
from leastwise.core.source import DataSource
from leastwise.core.threads import checkpoint
from leastwise.core.types import Matrix, Vector, reciprocal
from leastwise.solvers.factorization import MAX_INFLATION
from leastwise.solvers.loss import MomentsLoss

_FEW = 50  # rows or columns: up to here a spectrum is as quick as anything
_MANY = 300  # from here on, sparse rows are solved by iteration


@dataclass(frozen=True)
class RidgeSettings:
    fit_intercept: bool
    standardize: bool
    penalty_weights: Vector
    tol: float = 1e-6
    max_iter: int | None = None

    def stretch(self, scale: Vector) -> Vector:
        """Give each standard coefficient over the coefficient t that the penalty sees."""
        units = scale > 0 if self.standardize else scale
        return np.asarray(reciprocal(np.sqrt(self.penalty_weights)) * units)

    def suits_iteration(self, rows: DataSource) -> bool:
        sparse = rows.in_memory and rows.batch.is_sparse
        return (
            sparse and min(len(rows), rows.n_columns) > _MANY and bool(self.penalty_weights.all())
        )


def _models(stats: ColumnStats, coefs: Matrix, **facts: Vector) -> CoefPath:
    values = coefs * stats.inverse_scale()
    return dense_path(values, stats.target_mean - values @ stats.mean, **facts)


def by_cholesky(rows: DataSource, settings: RidgeSettings, alpha: float) -> CoefPath | None:
    """Give the one model, unless the problem is tiny or a Cholesky factor would lose digits."""
    weights, total = settings.penalty_weights, rows.total_weight
    if min(len(rows), rows.n_columns) <= _FEW or not alpha or not weights.all():
        return None
    check_matrix_size(len(rows) if rows.is_wide else rows.n_columns)
    if rows.is_wide:
        matrix = standardized(rows.batch, settings.fit_intercept)
        stats = matrix.stats
        stretch = settings.stretch(matrix.stats.scale)
        system = matrix.row_products(stretch)
        target = matrix.target * matrix.root
    else:
        loss = MomentsLoss(rows, Gaussian(), settings.fit_intercept)
        stats = loss.stats
        stretch = settings.stretch(loss.stats.scale)
        system = loss.whole_gram * stretch * stretch[:, None]
        target = stats.correlations * stretch
    shift = alpha / total
    centred = rows.is_wide and settings.fit_intercept
    lift = system.diagonal().mean() * centred  # fills the direction that centring has emptied
    if centred:
        system += lift * np.outer(matrix.root, matrix.root)
    system[np.diag_indices(len(system))] += shift
    upper, failed = lapack.dpotrf(system.T)
    if failed:
        return None
    solution = lapack.dpotrs(upper, target)[0]
    inverse = lapack.dtrtri(upper, overwrite_c=True)[0]
    variances = np.einsum("ij,ij->i", inverse, inverse)
    if not variances @ system.diagonal() <= MAX_INFLATION:
        return None
    error = target - system @ solution
    if rows.is_wide:
        coefs = matrix.rmatvec(matrix.columns, (solution * matrix.root)[None]) * stretch**2
    else:
        coefs = (solution * stretch)[None]
    df = len(system) - shift * variances.sum() - lift / (lift + shift)
    gap = total * (error @ error) / (1.0 if rows.is_wide else shift)
    return _models(
        stats, coefs, alpha=np.array([alpha]), df=np.array([df]), dual_gap=np.array([gap])
    )


class IterativeRidge:
    """Conjugate gradients on a sparse design. Every alpha comes from the same passes over it."""

    def __init__(self, rows: DataSource, settings: RidgeSettings) -> None:
        self._matrix = matrix = SparseMatrix(rows.batch, settings.fit_intercept, False, None)
        self._settings, self._total = settings, rows.total_weight
        self._stretch = settings.stretch(matrix.stats.scale)
        self._wide = rows.n_columns >= len(rows)
        self._squares = self._stretch**2
        self._y = matrix.target * matrix.root
        self._target = self._y if self._wide else matrix.stats.correlations * self._stretch

    def _forward(self, t: Matrix) -> Matrix:
        return self._matrix.matvec(self._matrix.columns, t * self._stretch) * self._matrix.root

    def _back(self, u: Matrix) -> Matrix:
        return self._matrix.rmatvec(self._matrix.columns, u * self._matrix.root) * self._stretch

    def _multiply(self, vector: Vector) -> Vector:
        if self._wide:
            return self._matrix.times_row_products(self._squares, vector)
        return np.asarray(self._back(self._forward(vector[None]))[0])

    def _signs(self) -> Vector:
        return np.random.default_rng(0).choice([-1.0, 1.0], len(self._target))

    def eigenvalues(self) -> Vector:
        """Give about the largest eigenvalue of X'X, and the mean of those that may be above 0."""
        vector = self._signs()
        for _ in range(20):
            vector = self._multiply(vector / (np.linalg.norm(vector) or 1.0))
        mean = np.sum(self._stretch**2) / len(vector)
        return (
            self._total * np.array([max(np.linalg.norm(vector), mean), mean])
            if mean
            else np.ones(2)
        )

    def path(self, alphas: Vector, with_df: bool = True) -> CoefPath | None:
        """Give the models at falling alphas, or None if a spectrum would prove them sooner.

        Their degrees of freedom are Hutchinson's estimate, from one vector of random signs.
        """
        settings = self._settings
        shifts = alphas / self._total
        side = len(self._target)
        has_fallback = side <= MAX_MATRIX_SIDE
        cost = self._matrix.pass_cost * len(self._stretch) + 1e6
        steps = int(100 + 2 * side**3 / cost) if has_fallback else settings.max_iter or 10 * side
        # The gap is the residual's square, or that over the shift.
        costs = np.ones(len(shifts)) if self._wide else 1 / shifts
        null = self._y @ self._y
        tol = min(max(settings.tol, 1e-13), 1e-6)
        wanted = np.minimum(tol**2 * (self._target @ self._target), tol * null / costs / 2)
        signs = self._signs() * with_df
        solutions, probes = (
            _shifted_gradients(self._multiply, shifts, *job, steps)
            for job in ((self._target, wanted), (signs, np.full(len(shifts), np.sqrt(side) / 4)))
        )
        t = self._back(solutions) if self._wide else solutions
        residuals = self._y - self._forward(t)
        errors = (residuals if self._wide else self._back(residuals)) - shifts[:, None] * solutions
        gaps = costs * np.einsum("ij,ij->i", errors, errors)
        if not (gaps <= tol * null).all():
            if has_fallback:
                return None
            warn(
                f"Ridge did not converge in {steps:,} steps: at alpha={alphas[gaps.argmax()]:.4g} "
                f"the duality gap is {self._total * gaps.max():.3g}, and the rule is a gap under "
                f"{self._total * tol * null:.3g}. Raise alpha or max_iter.",
                ConvergenceWarning,
            )
        return _models(
            self._matrix.stats,
            t * self._stretch,
            alpha=alphas,
            df=np.maximum(side - shifts * (probes @ signs), 0.0),
            rss=self._total * np.einsum("ij,ij->i", residuals, residuals),
            dual_gap=self._total * gaps,
        )


def _shifted_gradients(
    multiply: Callable[[Vector], Vector], shifts: Vector, target: Vector, wanted: Vector, steps: int
) -> Matrix:
    """Solve (M + shift) x = target for falling shifts, to the squared residuals `wanted`.

    The residuals of all the shifts are multiples `ratios` of the last one's (Jegerlehner, 1996).
    """
    solutions = np.zeros((len(shifts), len(target)))
    directions = np.tile(target, (len(shifts), 1))
    residual = target.copy()
    square = float(target @ target)
    extra = shifts - shifts[-1]
    ratios = np.ones(len(shifts))
    earlier = np.ones(len(shifts))
    last_step = 1.0
    turn = 0.0
    for _ in range(steps):
        checkpoint()
        if not (unfinished := ratios**2 * square > wanted).any():
            break
        on = slice(unfinished.argmax(), None)
        product = multiply(directions[-1]) + shifts[-1] * directions[-1]
        step = float(square / (directions[-1] @ product))
        change = 1 / (
            1 + step * extra[on] + step * turn / last_step * (1 - ratios[on] / earlier[on])
        )
        solutions[on] += (step * change)[:, None] * directions[on]
        residual -= step * product
        before = square
        square = float(residual @ residual)
        last_step = step
        turn = square / before
        earlier[on] = ratios[on]
        ratios[on] = ratios[on] * change
        directions[on] *= (turn * change**2)[:, None]
        directions[on] += ratios[on, None] * residual
    return solutions
