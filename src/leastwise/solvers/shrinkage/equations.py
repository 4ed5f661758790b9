"""The penalised equations (H + diag(1 / variances)) coef = right-hand side.

The coefficients are a dense core, followed by the levels of any large factors. A row has one level
of each factor, so a factor's own block of H is diagonal, and it is eliminated. With several such
factors, that elimination preconditions conjugate gradients.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.linalg import lapack

from leastwise.core import blas
from leastwise.core.jit import kernel
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector

IN_FULL = 1e-8  # the error in a solution that is found by iteration, and that nothing will mend
_MOST_STEPS = 200  # of conjugate gradients
_RAISED = np.logspace(-14, 0, 8).tolist()
_CELLS = 1_000_000  # of a coupling, that are worked on at once


@dataclass
class CrossProducts:
    """The matrix H. Those of different rows add up."""

    core: Matrix
    diagonals: list[Vector]
    couplings: list[Array]
    """For each large factor, its levels (rows) by the core. A very large one is in float32."""
    crossings: dict[tuple[int, int], AnyMatrix]
    """For each two large factors, the sparse table of their levels."""

    def __add__(self, other: "CrossProducts") -> "CrossProducts":
        return CrossProducts(
            self.core + other.core,
            list(map(np.add, self.diagonals, other.diagonals)),
            list(map(np.add, self.couplings, other.couplings)),
            {key: table + other.crossings[key] for key, table in self.crossings.items()},
        )

    @cached_property
    def diagonal(self) -> Vector:
        return np.concatenate([self.core.diagonal(), *self.diagonals])

    @cached_property
    def factors(self) -> list[slice]:
        """Where each large factor's levels are among the coefficients."""
        ends = np.cumsum([len(self.core), *map(len, self.diagonals)])
        return [slice(start, stop) for start, stop in pairwise(ends)]

    def times(self, coef: Vector) -> Vector:
        size = len(self.core)
        product = self.diagonal * coef
        product[:size] = self.core @ coef[:size]
        for at, coupling in zip(self.factors, self.couplings, strict=True):
            product[:size] += _times(coupling.T, coef[at])
            product[at] += _times(coupling, coef[:size])
        for (j, k), table in self.crossings.items():
            product[self.factors[j]] += table @ coef[self.factors[k]]
            product[self.factors[k]] += table.T @ coef[self.factors[j]]
        return product


def _times(matrix: Array, vector: Vector) -> Vector:
    """Multiply without a float64 copy of a float32 matrix, and within its range."""
    if matrix.dtype == np.float64:
        return np.asarray(matrix @ vector)
    size = np.abs(vector).max() or 1.0
    return np.asarray(size * (matrix @ (vector / size).astype(matrix.dtype)).astype(np.float64))


class Equations:
    """A coefficient of variance 0 is held at 0, and one of infinite variance is not penalised."""

    def __init__(self, products: CrossProducts, variances: Vector) -> None:
        self.products = products
        self.is_free = variances > 0
        self.penalties = np.divide(1.0, variances, out=np.zeros(len(variances)), where=self.is_free)
        self.free: Indices = np.flatnonzero(self.is_free[: len(products.core)])
        """The free coefficients of the core."""
        self.level_variances = {
            k: self.is_free[at] / (products.diagonals[k] + self.penalties[at] + ~self.is_free[at])
            for k, at in enumerate(products.factors)
            if self.is_free[at].any()
        }
        """For each large factor in use, the variance of each level if all else were known."""
        core = np.empty((len(self.free), len(self.free)))
        _take_square(products.core, self.free, self.penalties, core)
        self._parts = [
            (1, _Inverse(core - np.triu(self._absorbed(k)))) for k in self.level_variances
        ]
        """The covariance is the sum of these, each times its number, so factors add to it."""
        if len(self._parts) != 1:
            self._parts.append((1 - len(self._parts), _Inverse(core)))

    @cached_property
    def covariance(self) -> Matrix:
        """That of the free coefficients of the core, for a dispersion of 1."""
        return np.asarray(sum(count * each.matrix() for count, each in self._parts))

    def among_free(self, at: slice) -> Indices:
        """Give the places in `covariance` of the free coefficients in a run."""
        return np.flatnonzero((self.free >= at.start) & (self.free < at.stop))

    def _absorbed(self, k: int) -> Matrix:
        """Give the part of the core's cross-products that a large factor explains."""
        coupling = self.products.couplings[k]
        roots = np.sqrt(self.level_variances[k]).astype(coupling.dtype)
        step = 1 + _CELLS // coupling.shape[1]

        def of_levels(share: slice) -> Matrix:
            total = np.zeros((len(self.free), len(self.free)))
            for start in range(share.start, share.stop, step):
                at = slice(start, min(start + step, share.stop))
                scaled = coupling[at].take(self.free, axis=1)
                scaled *= roots[at, None]
                total += scaled.T @ scaled
            return total

        work = len(roots) * len(self.free) ** 2 / 2000
        return np.asarray(sum(parallel_map(of_levels, shares(len(roots), work))))

    def _eliminated(self, right: Vector) -> Vector:
        """Solve as if the large factors had nothing to do with one another."""
        products = self.products
        size = len(products.core)
        coef = np.zeros(len(right))
        reduced = right[:size].copy()
        for k, variances in self.level_variances.items():
            at = products.factors[k]
            coef[at] = variances * right[at]
            reduced -= _times(products.couplings[k].T, coef[at])
        coef[self.free] = sum(count * each.times(reduced[self.free]) for count, each in self._parts)
        for k, variances in self.level_variances.items():
            coef[products.factors[k]] -= variances * _times(products.couplings[k], coef[:size])
        return coef

    def times(self, coef: Vector) -> Vector:
        return np.asarray((self.products.times(coef) + self.penalties * coef) * self.is_free)

    def solve(self, right: Vector, tolerance: float = IN_FULL) -> Vector:
        direction = self._eliminated(right)
        if len(self.level_variances) < 2:
            return direction
        coef = np.zeros(len(right))
        residual = right * self.is_free
        first = size = residual @ direction
        for _ in range(_MOST_STEPS):
            if size <= tolerance**2 * first:
                break
            product = self.times(direction)
            length = size / (direction @ product)
            coef += length * direction
            residual -= length * product
            preconditioned = self._eliminated(residual)
            size, before = residual @ preconditioned, size
            direction = preconditioned + size / before * direction
        return coef

    def information(self) -> Vector:
        """Give what the rows alone say of each free coefficient, with the others integrated out.

        A large factor's levels are too many to integrate over, so they have their own weight.
        """
        information = self.products.diagonal.copy()
        variances = sum(count * each.diagonal() for count, each in self._parts)
        information[self.free] = 1 / variances - self.penalties[self.free]
        return np.maximum(information, 1e-14 * self.products.diagonal)


class _Inverse:
    """That of a positive definite matrix, given as its upper half. Most need just the factor."""

    def __init__(self, matrix: Matrix) -> None:
        """If rounding has spoilt the matrix, its diagonal is raised a little."""
        for raised in (0.0, *_RAISED):
            self._factor = matrix.copy()
            if raised:
                np.fill_diagonal(self._factor, (1 + raised) * np.abs(matrix.diagonal()) + 1e-300)
            if blas.factorise(self._factor):
                break

    @cached_property
    def _root(self) -> Matrix:
        root = self._factor.copy()
        blas.invert_factor(root)
        return root

    def times(self, vector: Vector) -> Vector:
        return np.asarray(lapack.dpotrs(self._factor.T, vector, lower=True)[0])

    def diagonal(self) -> Vector:
        return np.asarray(np.einsum("ij,ij->i", self._root, self._root))

    def matrix(self) -> Matrix:
        upper = self._root.copy()
        blas.square_factor(upper)
        inverse: Matrix = upper + upper.T
        np.fill_diagonal(inverse, upper.diagonal())
        return inverse


@kernel
def _take_square(matrix: Matrix, index: Indices, penalties: Vector, out: Matrix) -> None:
    """Take the upper half among some rows and columns, and add their penalties to its diagonal."""
    for a in range(len(index)):
        for b in range(a):
            out[a, b] = 0.0
        for b in range(a, len(index)):
            out[a, b] = matrix[index[a], index[b]]
        out[a, a] += penalties[index[a]]
