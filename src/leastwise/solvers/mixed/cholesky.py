"""The exact factor of A'WA + I, where each row of A has the same few entries.

Columns are eliminated one by one for as long as they stay sparse, which nested groups always do.
What is left of crossed groups is one dense matrix. The inverse is found only where the factor has
an entry (Takahashi's equations), and that covers every two columns that share a row.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from leastwise.core import blas
from leastwise.core.errors import InputError
from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.limits import MAX_MATRIX_SIDE
from leastwise.core.types import Array, Indices, Matrix, Vector

_DENSE = 6  # a column with entries in more than one of so many rows is quicker in the dense part


class Pattern:
    """Where the entries are. `columns` has those of each row of A, rising.

    The values of a lower triangle are kept in one array. Each sparse column has a run of it that
    begins with the diagonal, and then comes the dense part, column after column.
    """

    def __init__(self, columns: Indices, size: int) -> None:
        self.columns = columns
        self.size = size
        lower = sp.tril((ones := self.matrix(np.ones(columns.shape))).T @ ones, format="csc")
        self.starts, self.rows = _fill_in(
            lower.indptr.astype(np.intp), lower.indices.astype(np.intp)
        )
        self.n_sparse = len(self.starts) - 1
        self.n_dense = size - self.n_sparse
        if self.n_dense > MAX_MATRIX_SIDE:
            raise InputError(
                f"The crossed groups leave a {self.n_dense:,} by {self.n_dense:,} matrix, and the "
                f"limit is {MAX_MATRIX_SIDE:,} a side. Drop a random term, or absorb the effects, "
                'as in "y ~ x | a + b".'
            )
        self._keys = np.arange(self.n_sparse).repeat(np.diff(self.starts)) * size + self.rows
        first, second = np.triu_indices(columns.shape[1])
        self.pairs = np.ascontiguousarray(self.places(columns[:, first], columns[:, second]))

    def matrix(self, entries: Matrix) -> sp.csr_array:
        starts = np.arange(len(entries) + 1) * entries.shape[1]
        return sp.csr_array(
            (entries.ravel(), self.columns.ravel(), starts), (len(entries), self.size)
        )

    def places(self, first: Indices, second: Indices) -> Indices:
        column, row = np.minimum(first, second), np.maximum(first, second)
        dense = len(self.rows) + (column - self.n_sparse) * self.n_dense + row - self.n_sparse
        sparse = self._keys.searchsorted(column * self.size + row)
        return np.asarray(np.where(column < self.n_sparse, sparse, dense))

    def dense_part(self, values: Vector) -> Matrix:
        return values[len(self.rows) :].reshape(self.n_dense, self.n_dense).T


@dataclass(frozen=True)
class Cholesky:
    """The sparse columns are those of LDL', and the dense part is an ordinary Cholesky factor."""

    pattern: Pattern
    values: Vector
    log_determinant: float

    @classmethod
    def of(cls, pattern: Pattern, entries: Matrix, weights: Vector) -> "Cholesky":
        values = np.zeros(len(pattern.rows) + pattern.n_dense**2)
        dense = pattern.dense_part(values)
        values[pattern.starts[:-1]] = 1.0
        np.fill_diagonal(dense, 1.0)
        _add_products(pattern.pairs, entries, weights, values)
        _eliminate(pattern.starts, pattern.rows, pattern.n_dense, values)
        failed = not blas.factorise(dense.T)
        pivots = np.append(values[pattern.starts[:-1]], dense.diagonal() ** 2)
        is_sound = not failed and (pivots > 0).all()
        return cls(pattern, values, float(np.log(pivots).sum()) if is_sound else np.inf)

    def solve(self, right: Array) -> Array:
        pattern = self.pattern
        solution = np.array(right if right.ndim == 2 else right[:, None], order="C")
        _forwards(pattern.starts, pattern.rows, self.values, solution)
        if pattern.n_dense and solution.size:
            rest = solution[pattern.n_sparse :]
            rest[:] = lapack.dpotrs(pattern.dense_part(self.values), rest, lower=True)[0]
        _backwards(pattern.starts, pattern.rows, self.values, solution)
        return solution.reshape(right.shape)

    def inverse(self) -> Vector:
        """Give the inverse at the places of the pattern."""
        pattern = self.pattern
        inverse = self.values.copy()
        blas.invert_factor(pattern.dense_part(inverse).T)
        blas.square_factor(pattern.dense_part(inverse).T)
        _invert(pattern.starts, pattern.rows, pattern.n_dense, self.values, inverse)
        return inverse

    def inverse_times_rows(self, inverse: Vector, entries: Matrix) -> Matrix:
        """Give the inverse times each row of A, in that row's own columns."""
        products = np.zeros(entries.shape)
        _times_rows(self.pattern.pairs, entries, inverse, products)
        return products


@allocating_kernel
def _fill_in(given_starts: Indices, given_rows: Indices) -> tuple[Indices, Indices]:
    """A column has its own entries, and those of each column whose first entry is in it."""
    size = len(given_starts) - 1
    starts = np.zeros(size + 1, np.intp)
    rows = np.empty(len(given_rows) + size, np.intp)
    children = np.full(size, -1, np.intp)
    siblings = np.full(size, -1, np.intp)
    seen_in = np.full(size, -1, np.intp)
    for j in range(size):
        if starts[j] + size > len(rows):
            rows = np.concatenate((rows, rows))
        end = starts[j]
        for at in range(given_starts[j], given_starts[j + 1]):
            seen_in[given_rows[at]] = j
            rows[end] = given_rows[at]
            end += 1
        child = children[j]
        while child >= 0:
            for at in range(starts[child] + 1, starts[child + 1]):
                if seen_in[rows[at]] != j:
                    seen_in[rows[at]] = j
                    rows[end] = rows[at]
                    end += 1
            child = siblings[child]
        if _DENSE * (end - starts[j] - 1) > size - j:
            return starts[: j + 1], rows[: starts[j]]
        rows[starts[j] : end].sort()
        starts[j + 1] = end
        if end > starts[j] + 1:
            parent = rows[starts[j] + 1]
            siblings[j] = children[parent]
            children[parent] = j
    return starts, rows[: starts[size]]


@kernel
def _add_products(pairs: Indices, entries: Matrix, weights: Vector, values: Vector) -> None:
    for i in range(len(entries)):
        pair = 0
        for a in range(entries.shape[1]):
            for b in range(a, entries.shape[1]):
                values[pairs[i, pair]] += weights[i] * entries[i, a] * entries[i, b]
                pair += 1


@kernel
def _times_rows(pairs: Indices, entries: Matrix, values: Vector, products: Matrix) -> None:
    for i in range(len(entries)):
        pair = 0
        for a in range(entries.shape[1]):
            for b in range(a, entries.shape[1]):
                products[i, a] += values[pairs[i, pair]] * entries[i, b]
                if b > a:
                    products[i, b] += values[pairs[i, pair]] * entries[i, a]
                pair += 1


@kernel
def _eliminate(starts: Indices, rows: Indices, n_dense: int, values: Vector) -> None:
    n_sparse = len(starts) - 1
    for j in range(n_sparse):
        for a in range(starts[j] + 1, starts[j + 1]):
            multiplier = values[a] / values[starts[j]]
            is_dense = rows[a] >= n_sparse
            origin = len(rows) + (rows[a] - n_sparse) * n_dense - n_sparse
            at = 0 if is_dense else starts[rows[a]]
            for b in range(a, starts[j + 1]):
                if is_dense:
                    at = origin + rows[b]
                else:
                    while rows[at] != rows[b]:
                        at += 1
                values[at] -= multiplier * values[b]
            values[a] = multiplier


@kernel
def _invert(starts: Indices, rows: Indices, n_dense: int, values: Vector, inverse: Vector) -> None:
    n_sparse = len(starts) - 1
    for j in range(n_sparse - 1, -1, -1):
        for a in range(starts[j] + 1, starts[j + 1]):
            inverse[a] = 0.0
        diagonal = 1 / values[starts[j]]
        for a in range(starts[j] + 1, starts[j + 1]):
            is_dense = rows[a] >= n_sparse
            origin = len(rows) + (rows[a] - n_sparse) * n_dense - n_sparse
            at = 0 if is_dense else starts[rows[a]]
            for b in range(a, starts[j + 1]):
                if is_dense:
                    at = origin + rows[b]
                else:
                    while rows[at] != rows[b]:
                        at += 1
                inverse[a] -= inverse[at] * values[b]
                if b > a:
                    inverse[b] -= inverse[at] * values[a]
            diagonal -= values[a] * inverse[a]
        inverse[starts[j]] = diagonal


@kernel
def _forwards(starts: Indices, rows: Indices, values: Vector, solution: Matrix) -> None:
    for j in range(len(starts) - 1):
        for at in range(starts[j] + 1, starts[j + 1]):
            for k in range(solution.shape[1]):
                solution[rows[at], k] -= values[at] * solution[j, k]
        for k in range(solution.shape[1]):
            solution[j, k] /= values[starts[j]]


@kernel
def _backwards(starts: Indices, rows: Indices, values: Vector, solution: Matrix) -> None:
    for j in range(len(starts) - 2, -1, -1):
        for at in range(starts[j] + 1, starts[j + 1]):
            for k in range(solution.shape[1]):
                solution[j, k] -= values[at] * solution[rows[at], k]
