"""Every ridge fit from one singular value decomposition.

Let A hold the penalised standard columns, scaled so that the penalty is alpha |t|², with the
unpenalised ones projected out. With A = U diag(d) V' and q = U'y, the fit keeps the share
d² / (d² + alpha / weight) of each q.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from leastwise.core.errors import warn
from leastwise.core.limits import check_matrix_size
from leastwise.core.matrix import standardized
from leastwise.core.path import CoefPath, dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import EPSILON, AnyMatrix, Array, Matrix, Vector, reciprocal
from leastwise.solvers.factorization import Factorization, factorize

Visit = Callable[[Matrix, Matrix, slice], Matrix]


class Spectrum(ABC):
    """Minimise RSS + alpha Σ v_j (s_j b_j)² for any alpha, where s is 1 or the column's scale."""

    d: Vector
    q: Vector
    unexplained: float
    _target: Vector

    def __init__(
        self,
        rows: DataSource,
        fit_intercept: bool,
        mean: Vector,
        scale: Vector,
        target_mean: float,
        standardize: bool,
        penalty_weights: Vector,
    ) -> None:
        self._fit_intercept = fit_intercept
        self.total_weight = rows.total_weight
        self.mean = mean
        self.scale = scale
        self.target_mean = target_mean
        self._free = np.flatnonzero((penalty_weights == 0) & (scale > 0))
        # A standard coefficient is `stretch` times the coefficient t that the penalty sees.
        self._stretch = reciprocal(np.sqrt(penalty_weights)) * (scale > 0 if standardize else scale)

    def _project_out(self, free: Matrix) -> Matrix:
        """Take the unpenalised columns, and give an orthonormal basis of their span."""
        U, d, Vt = np.linalg.svd(free, full_matrices=False)
        rank = np.count_nonzero(d > 1e-13 * np.sqrt(len(d)))
        self._free_basis = U[:, :rank]
        self._free_inverse = Vt[:rank].T / d[:rank] @ U[:, :rank].T
        return self._free_basis

    @abstractmethod
    def _standard_coefs(self, coordinates: Matrix) -> Matrix:
        """Give the standard coefficients for each row of t = V @ coordinates."""

    @abstractmethod
    def _visit_rows(self, rows: Rows, visit: Visit) -> list[Matrix]:
        """Call `visit` on blocks of rows, with their rows of U and of the unpenalised basis."""

    @abstractmethod
    def _gradient(self, coef: Vector) -> Vector:
        """Give each standard column's product with the residual of standard coefficients."""

    def _lost(self, alphas: Vector) -> Matrix:
        shrink = np.minimum(alphas[:, None] / self.total_weight, 1e300)
        lost: Matrix = shrink / (self.d**2 + shrink)
        return lost

    def df(self, alphas: Vector) -> Vector:
        """Give the effective degrees of freedom, Σ d² / (d² + alpha), without the intercept."""
        kept = self.d**2 / (self.d**2 + alphas[:, None] / self.total_weight)
        df: Vector = kept.sum(axis=1) + self._free_basis.shape[1]
        return df

    def norm(self, alpha: float) -> float:
        """Give the length of the penalised coefficients, on the scale that the penalty sees."""
        return float(np.linalg.norm(self.d * self.q / (self.d**2 + alpha / self.total_weight)))

    def path(self, alphas: Vector) -> CoefPath:
        coordinates = self.d * self.q / (self.d**2 + alphas[:, None] / self.total_weight)
        rss = self.total_weight * (self.unexplained + self._lost(alphas) ** 2 @ self.q**2)
        return self.models(coordinates, alpha=alphas, df=self.df(alphas), rss=rss)

    def models(self, coordinates: Matrix, **facts: Array) -> CoefPath:
        """Give the model t = V @ coordinates for each row of them, in the original units."""
        values = self._standard_coefs(coordinates) * reciprocal(self.scale)
        return dense_path(values, self.target_mean - values @ self.mean, **facts)

    def gcv(self, alphas: Vector) -> Vector:
        """Give (RSS / n) / (1 - (df + 1) / n)², where the 1 is the intercept."""
        lost = self._lost(alphas)
        spare = self.total_weight - self._fit_intercept - self._free_basis.shape[1] - len(self.d)
        left = (spare + lost.sum(axis=1)) / self.total_weight
        squares = self.unexplained + lost**2 @ self.q**2
        return np.where(left > 0, squares * reciprocal(left**2), np.inf)

    def gaps(self, path: CoefPath) -> Vector:
        """Give each model's duality gap, from its optimality conditions worked out afresh."""
        gaps = np.zeros(len(path))
        for i, alpha in enumerate(path.alphas):
            coef = path.coef(i) * self.scale
            shrink = alpha / self.total_weight
            if 0 < alpha < np.inf:
                slope = self._gradient(coef) * self._stretch - shrink * coef * reciprocal(
                    self._stretch
                )
                gaps[i] = self.total_weight * (slope @ slope) / shrink
        return gaps

    def leave_one_out(
        self, rows: Rows, alphas: Vector, summarise: Callable[[Matrix, Vector], Matrix]
    ) -> list[Matrix]:
        """Summarise, by blocks, each row's weight and its error at each alpha had it been left out.

        Both the residual and 1 - leverage are written as their value at alpha = 0 plus what
        shrinking adds, so nothing cancels as alpha tends to 0.
        """
        lost = self._lost(alphas).T
        share = rows.weights / self.total_weight
        target = rows.y - self.target_mean
        free_q = self._target @ self._free_basis

        def visit(U: Matrix, free: Matrix, at: slice) -> Matrix:
            root = np.sqrt(share[at])
            residual = target[at] - (U @ self.q + free @ free_q) / root
            added = U @ (lost * self.q[:, None]) / root[:, None]
            U = U * U
            slack = 1 - share[at] * self._fit_intercept - U.sum(axis=1) - np.sum(free**2, axis=1)
            inexact = slack > 1e-10
            slack = (slack * inexact)[:, None] + U @ lost
            with np.errstate(divide="ignore", invalid="ignore"):
                return summarise(((residual * inexact)[:, None] + added) / slack, share[at])

        return self._visit_rows(rows, visit)


class ColumnSpectrum(Spectrum):
    """The decomposition of the triangular factor of the columns."""

    def __init__(
        self,
        rows: DataSource,
        factorization: Factorization,
        standardize: bool,
        penalty_weights: Vector,
    ) -> None:
        location = factorization.mean, factorization.scale, float(factorization.target_mean[0])
        super().__init__(rows, factorization.fit_intercept, *location, standardize, penalty_weights)
        self._factorization = factorization
        self._T = factorization.coordinates
        self._target = factorization.projected[:, 0]
        basis = self._project_out(self._T[:, self._free])
        rest = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :] if basis.size else None
        used = np.flatnonzero(self._stretch * self._T.any(axis=0))
        A = self._T[:, used] * self._stretch[used]
        U, self.d, V = _graded_svd(A if rest is None else rest.T @ A, self._stretch[used])
        self._U = U if rest is None else rest @ U
        self._V = np.zeros((len(penalty_weights), len(self.d)))
        self._V[used] = V
        self._sharpen_small_entries()
        self.q = self._target @ self._U
        self.unexplained = float(factorization.unexplained[0])

    def _sharpen_small_entries(self) -> None:
        """A large column's entry for a small d is far below V's rounding error, but A V = U d
        gives it to full precision wherever the column's coefficient is identified.
        """
        factorization = self._factorization
        sure = np.flatnonzero(
            ~factorization.mix.any(axis=1) & (self._stretch[factorization.kept] > 0)
        )
        inverse = factorization.inverse[sure] / self._stretch[factorization.kept[sure], None]
        columns = factorization.kept[sure]
        tiny = np.outer(np.linalg.norm(inverse, axis=1), self.d) < 1e-3
        if tiny.any():
            self._V[columns] = np.where(tiny, inverse @ self._U * self.d, self._V[columns])

    def _standard_coefs(self, coordinates: Matrix) -> Matrix:
        coefs: Matrix = coordinates @ self._V.T * self._stretch
        if len(self._free):
            coefs[:, self._free] = (self._target - coefs @ self._T.T) @ self._free_inverse.T
        return coefs

    def _gradient(self, coef: Vector) -> Vector:
        return (self._target - self._T @ coef) @ self._T

    def _visit_rows(self, rows: Rows, visit: Visit) -> list[Matrix]:
        matrix = self._factorization.whitening @ np.hstack([self._U, self._free_basis])
        root = np.sqrt(rows.weights / self.total_weight)

        def run(X: AnyMatrix, at: slice) -> Matrix:
            block = self._factorization.location.multiply(X, matrix)
            block *= root[at, None]
            return visit(block[:, : len(self.d)], block[:, len(self.d) :], at)

        return rows.map_blocks(run)


def _graded_svd(A: Matrix, sizes: Vector) -> tuple[Matrix, Vector, Matrix]:
    """Decompose a matrix of full row rank. Jacobi's method keeps small columns' digits."""
    if A.size == 0:
        return np.empty((len(A), 0)), np.empty(0), np.empty((A.shape[1], 0))
    if sizes.max() < 1e4 * sizes.min():
        U, d, Vt = np.linalg.svd(A, full_matrices=False)
        return U, d, Vt.T
    d, V, U, work, _, _ = lapack.dgejsv(A.T, joba=2, jobr=0, jobp=1)
    return U, d * (work[0] / work[1]), V


class RowSpectrum(Spectrum):
    """The decomposition of the n by n products of the rows, for more columns than rows."""

    def __init__(
        self, rows: DataSource, fit_intercept: bool, standardize: bool, penalty_weights: Vector
    ) -> None:
        self._matrix = matrix = standardized(rows.batch, fit_intercept)
        stats = matrix.stats
        location = stats.mean, stats.scale, stats.target_mean
        super().__init__(rows, fit_intercept, *location, standardize, penalty_weights)
        self._products = matrix.row_products(self._stretch)
        self._target = target = matrix.target * matrix.root
        free = (matrix.take(self._free) * matrix.root).T
        basis = self._project_out(free)
        K = self._products
        if basis.size:
            K = K - basis @ (basis.T @ K)
            K -= K @ basis @ basis.T
        values, vectors = linalg.eigh(K, driver="evd", check_finite=False)
        largest = max(values[-1], self._products.diagonal().max())
        most = len(K) - fit_intercept - basis.shape[1]
        rank = min(np.count_nonzero(values > len(K) * EPSILON * largest), most)
        self.d = np.sqrt(values[::-1][:rank])
        self._U = vectors[:, ::-1][:, :rank].copy()
        self.q = target @ self._U
        left = target - self._U @ self.q - basis @ (target @ basis)
        self.unexplained = float(left @ left) if rank < most else 0.0
        # Squaring loses small singular values. None was lost if no column explains what is left.
        missed = np.abs(self._correlate(left[None])).max() > 1e-9 * stats.target_norm
        self.accurate = not missed and (rank == 0 or self.d[-1] ** 2 > 1e-8 * largest)

    def shortest_fit(self, values: Vector) -> Vector:
        """Give the least-squares coefficients for other centred values than the target's."""
        coordinates = (self._matrix.root * values) @ self._U / self.d
        return np.asarray(self._standard_coefs(coordinates[None])[0] * reciprocal(self.scale))

    def _standard_coefs(self, coordinates: Matrix) -> Matrix:
        dual = coordinates / self.d @ self._U.T
        coefs: Matrix = self._correlate(dual) * self._stretch**2
        if len(self._free):
            left = self._target - dual @ self._products
            coefs[:, self._free] = left @ self._free_inverse.T
        return coefs

    def _gradient(self, coef: Vector) -> Vector:
        fitted = self._matrix.matvec(self._matrix.columns, coef[None]) * self._matrix.root
        return np.asarray(self._correlate(self._target - fitted)[0])

    def _correlate(self, vectors: Matrix) -> Matrix:
        return self._matrix.rmatvec(self._matrix.columns, vectors * self._matrix.root)

    def _visit_rows(self, rows: Rows, visit: Visit) -> list[Matrix]:
        return [visit(self._U, self._free_basis, slice(None))]


def row_spectrum(
    rows: DataSource, fit_intercept: bool, standardize: bool, penalty_weights: Vector
) -> RowSpectrum | None:
    """Decompose the products of the rows, or give None if a factor would be more accurate."""
    check_matrix_size(len(rows))
    spectrum = RowSpectrum(rows, fit_intercept, standardize, penalty_weights)
    if spectrum.accurate:
        return spectrum
    if rows.batch.is_sparse and rows.n_columns * len(rows) > 25_000_000:
        warn(
            "The rows are nearly dependent or the columns differ hugely in scale, so a fit with "
            "little or no penalty may have under eight correct digits. Rescale the columns, or use "
            "a larger alpha."
        )
        return spectrum
    return None


def decompose(
    rows: DataSource, fit_intercept: bool, standardize: bool, penalty_weights: Vector
) -> Spectrum:
    """Decompose the smaller of the two square matrices, for rows with one target."""
    key = "spectrum", fit_intercept, standardize, penalty_weights.tobytes()
    return rows.recall(key, lambda: _decompose(rows, fit_intercept, standardize, penalty_weights))


def _decompose(
    rows: DataSource, fit_intercept: bool, standardize: bool, penalty_weights: Vector
) -> Spectrum:
    spectrum = (
        row_spectrum(rows, fit_intercept, standardize, penalty_weights) if rows.is_wide else None
    )
    return spectrum or ColumnSpectrum(
        rows, factorize(rows, fit_intercept), standardize, penalty_weights
    )
