"""A triangular factor of the standard columns, and their rank.

A column is dependent when what remains of it, after projection on the others, is within the
rounding error of the stored values that went into it. That depends on each column's dtype and
uncentred size, and not on its units.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy import linalg
from scipy.linalg import lapack

from leastwise.core.errors import warn
from leastwise.core.limits import check_matrix_size
from leastwise.core.matrix.base import ARITHMETIC, rounding_noise
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import EPSILON, AnyMatrix, Indices, Matrix, Vector, reciprocal

MAX_INFLATION = 1e6  # of the summed variance inflation: up to here Cholesky keeps ten digits


@dataclass(frozen=True)
class Location:
    """The centres and scales of the columns, followed by those of the targets.

    A centre is `mean + low`, in two parts so that it is exact beside a large offset.
    """

    mean: Vector
    low: Vector
    scale: Vector

    def multiply(self, X: AnyMatrix, matrix: Matrix) -> Matrix:
        """Give the centred rows of X times a matrix."""
        mean = self.mean[: X.shape[1]]
        low = self.low[: X.shape[1]]
        product: Matrix = X @ matrix - mean @ matrix if sp.issparse(X) else (X - mean) @ matrix
        product -= low @ matrix
        return product


@dataclass(frozen=True)
class Factorization:
    """Z[:, kept] = QR and Z[:, dependent] = Z[:, kept] @ mix, for the standard columns Z."""

    total_weight: float
    fit_intercept: bool
    location: Location
    kept: Indices
    R: Matrix
    inverse: Matrix
    dependent: Indices
    mix: Matrix
    projected: Matrix
    """Q' times each centred target (column)."""
    unexplained: Vector
    """Each target's mean squared residual."""

    @property
    def n_columns(self) -> int:
        return len(self.kept) + len(self.dependent)

    @property
    def mean(self) -> Vector:
        return self.location.mean[: self.n_columns]

    @property
    def target_mean(self) -> Vector:
        return self.location.mean[self.n_columns :]

    @property
    def scale(self) -> Vector:
        return self.location.scale[: self.n_columns]

    @property
    def whitening(self) -> Matrix:
        """The matrix that takes centred rows to uncorrelated columns of mean square 1."""
        matrix = np.zeros((self.n_columns, len(self.kept)))
        matrix[self.kept] = self.inverse / self.scale[self.kept, None]
        return matrix

    @property
    def coordinates(self) -> Matrix:
        """Q'Z: a short matrix with the same Gram matrix as the standard columns."""
        matrix = np.empty((len(self.kept), self.n_columns))
        matrix[:, self.kept] = self.R
        matrix[:, self.dependent] = self.R @ self.mix
        return matrix

    @property
    def correlations(self) -> Vector:
        """Of each column with the first target."""
        norm = self.location.scale[self.n_columns]
        return np.asarray(self.projected[:, 0] @ self.coordinates / (norm or 1.0))

    @property
    def unidentified(self) -> Indices:
        """The columns that take part in some linear dependence."""
        return np.sort(np.concatenate([self.kept[self.mix.any(axis=1)], self.dependent]))

    @property
    def original_mix(self) -> Matrix:
        """`mix` for the centred columns in their own units."""
        return self.mix * self.scale[self.dependent] / self.scale[self.kept, None]


def factorize(rows: DataSource, fit_intercept: bool) -> Factorization:
    """Factorise by Cholesky where that is proved accurate, and else by pivoted QR of the rows."""
    return rows.recall(("factor", fit_intercept), partial(_factorize, rows, fit_intercept))


def _factorize(rows: DataSource, fit_intercept: bool) -> Factorization:
    if rows.is_wide:
        return _by_qr(rows, fit_intercept, _locate_wide(rows.batch, fit_intercept))
    moments = rows.moments()
    products = moments.products(fit_intercept)
    mean = moments.mean * fit_intercept
    low = ((moments.origin - moments.mean) + moments.remainder) * fit_intercept
    location = Location(mean, low, np.sqrt(products.diagonal()))
    return _by_cholesky(rows, fit_intercept, location, products) or _by_qr(
        rows, fit_intercept, location
    )


def _locate_wide(rows: Rows, fit_intercept: bool) -> Location:
    check_matrix_size(len(rows))
    joined = _joined(rows.matrix(), rows.y)
    share = rows.weights / rows.total_weight
    origin = joined[share.argmax()] * fit_intercept
    joined -= origin
    remainder = share @ joined * fit_intercept
    joined -= remainder
    mean = origin + remainder
    scale = np.sqrt(np.einsum("i,ij,ij->j", share, joined, joined))
    return Location(mean, (origin - mean) + remainder, scale)


def _joined(X: AnyMatrix, y: Matrix) -> Matrix:
    return np.column_stack([X.toarray() if sp.issparse(X) else X, y])


def _noise(rows: DataSource, location: Location) -> Vector:
    p = rows.n_columns
    return rounding_noise(location.mean[:p], location.scale[:p], rows.rounding)


def invert_upper(R: Matrix) -> Matrix:
    """Invert an upper triangular matrix."""
    inverse: Matrix = lapack.dtrtri(R)[0] if len(R) else R
    return inverse


def _by_cholesky(
    rows: DataSource, fit_intercept: bool, location: Location, products: Matrix
) -> Factorization | None:
    p = rows.n_columns
    noise = _noise(rows, location)
    inverse_scale = reciprocal(location.scale[:p]) * (noise < 1)
    gram = products[:p, :p] * inverse_scale * inverse_scale[:, None]
    np.fill_diagonal(gram, noise < 1)  # exact ties, so that the earlier of two twins is kept
    least = 0.1 / MAX_INFLATION
    if not rows.rereadable:  # only the moments are left, so they are trusted to their limit
        least = max(100 * p * EPSILON, 4 * np.sum(noise[noise < 1] ** 2))
    upper, pivots, rank, _ = lapack.dpstrf(gram.T, tol=least, overwrite_a=True)
    kept, dependent = np.split(pivots.astype(np.intp) - 1, [rank])
    R = np.triu(upper[:rank, :rank])
    inverse = invert_upper(R)
    inflation = np.sum(inverse**2)
    if inflation > MAX_INFLATION or (noise[kept] @ np.abs(inverse) >= 1).any():
        if rows.rereadable:
            return None
        warn(
            "The columns are nearly dependent, and one pass keeps only about "
            f"{max(16 - np.log10(inflation), 0):.0f} digits. Pass files or a list of frames for "
            "all."
        )
    mix = inverse @ upper[:rank, rank:]
    error = noise * (noise < 1) + ARITHMETIC * np.sqrt(inflation)
    doubtful = np.flatnonzero(noise[dependent] < 1)
    if len(doubtful) and rows.rereadable:
        nulls = np.zeros((p, len(doubtful)))
        nulls[kept] = -mix[:, doubtful]
        nulls[dependent[doubtful], np.arange(len(doubtful))] = 1.0
        remainders = _lengths_on_rows(rows, location, nulls * inverse_scale[:, None])
        if (remainders > error @ np.abs(nulls)).any():
            return None
    projected = inverse.T @ (products[kept, p:] * inverse_scale[kept, None])
    unexplained = np.maximum(products.diagonal()[p:] - np.sum(projected**2, axis=0), 0.0)
    mix = _without_noise(mix, R, inverse, error[dependent] + error[kept] @ np.abs(mix))
    return Factorization(
        rows.total_weight, fit_intercept, location, kept, R, inverse, dependent, mix, projected,
        unexplained,
    )  # fmt: skip


def _lengths_on_rows(rows: DataSource, location: Location, combinations: Matrix) -> Vector:
    """Give each combination's root mean square. The moments cannot tell a small one from none."""

    def squares(piece: Rows) -> Vector:
        weights = piece.weights
        sums = piece.map_blocks(lambda X, at: weights[at] @ location.multiply(X, combinations) ** 2)
        return np.asarray(np.sum(sums, axis=0))

    return np.asarray(np.sqrt(rows.map_reduce(squares) / rows.total_weight))


def _by_qr(rows: DataSource, fit_intercept: bool, location: Location) -> Factorization:
    p = rows.n_columns
    noise = _noise(rows, location)
    T = rows.map_reduce(
        partial(_triangle, location=location), lambda a, b: _reduced(np.vstack([a, b]))
    )
    T = T / np.sqrt(rows.total_weight)
    live = np.flatnonzero(noise < 1)
    # In units of its own noise, a remainder of about 1 is nothing.
    Q, upper, pivots = linalg.qr(
        T[:, live] / (location.scale * np.append(noise, np.ones(T.shape[1] - p)))[live],
        mode="economic", pivoting=True, check_finite=False,
    )  # fmt: skip
    order = live[pivots]
    rank = min(np.count_nonzero(np.abs(upper.diagonal()) > 1), len(rows) - fit_intercept)
    growth = np.abs(invert_upper(upper[:rank, :rank])).sum(axis=0)
    rank = int(np.append(growth >= 1, True).argmax())
    upper = upper[:rank] * noise[order]
    kept = order[:rank]
    dependent = np.concatenate([order[rank:], np.flatnonzero(noise >= 1)])
    R = upper[:, :rank].copy()
    mix = np.zeros((rank, len(dependent)))
    inverse = invert_upper(R)
    mix[:, : len(live) - rank] = inverse @ upper[:, rank:]
    projected = Q[:, :rank].T @ T[:, p:]
    unexplained = np.sum((T[:, p:] - Q[:, :rank] @ projected) ** 2, axis=0)
    mix = _without_noise(mix, R, inverse, noise[dependent] + noise[kept] @ np.abs(mix))
    return Factorization(
        rows.total_weight, fit_intercept, location, kept, R, inverse, dependent, mix, projected,
        unexplained,
    )  # fmt: skip


def _triangle(rows: Rows, location: Location) -> Matrix:
    """Reduce the centred, weighted rows of [X, y] to a triangle, a block at a time."""
    y, root = rows.y, np.sqrt(rows.weights)

    def absorb(T: Matrix | None, X: AnyMatrix, at: slice) -> Matrix:
        block = (_joined(X, y[at]) - location.mean - location.low) * root[at, None]
        return _reduced(block if T is None else np.vstack([T, block]))

    return _reduced(np.vstack(rows.reduce_blocks(absorb, 2 * rows.n_columns)))


def _reduced(block: Matrix) -> Matrix:
    return np.asarray(np.linalg.qr(block, mode="r")) if len(block) > block.shape[1] else block


def _without_noise(mix: Matrix, R: Matrix, inverse: Matrix, errors: Vector) -> Matrix:
    """Zero the entries of `mix` that are only rounding, so that it names the true culprits."""
    noise = np.where(np.abs(mix) <= np.outer(np.linalg.norm(inverse, axis=1), errors), mix, 0.0)
    harmless = np.linalg.norm(R @ noise, axis=0) <= 4 * errors
    cleaned: Matrix = mix - noise * harmless
    return cleaned
