"""The least-squares fit of a changing set of columns, by updating an orthonormal basis of it."""

from copy import copy
from typing import Self

import numpy as np

from leastwise.core.jit import allocating_kernel
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.selection.space import GRAM_FLOOR, Space


class Span:
    """With Q the basis of the `active` columns, W = Q'Z, Q = Z[:, active] @ S, and q = Q'y.

    `remainders` and `gradient` belong to what Q leaves of each column: its squared length, and
    its product with the residual. This class updates them from cross-products.
    """

    def __init__(self, space: Space) -> None:
        self.space, self.size, p = space, 0, space.n_columns
        capacity = min(space.rank, 64 if space.factorization is None else p)
        self.W, self.S = np.empty((capacity, p)), np.zeros((capacity, capacity))
        self.q = np.zeros(p)
        self._coef = np.zeros(p)
        self._active = np.zeros(p, np.intp)
        self.floors = np.maximum(4 * space.noise**2, GRAM_FLOOR)
        self.remainders = np.ones(p)
        self.gradient = space.stats.correlations.copy()
        self.squares, self._triangular = space.total, True

    @staticmethod
    def of(space: Space) -> "Span":
        return ExplicitSpan(space) if space.is_delicate else Span(space)

    def copy(self) -> Self:
        twin = copy(self)
        vars(twin).update({k: v.copy() for k, v in vars(self).items() if isinstance(v, np.ndarray)})
        return twin

    @property
    def active(self) -> Indices:
        return self._active[: self.size]

    @property
    def coef(self) -> Vector:
        return self._coef[: self.size]

    def add(self, column: int) -> bool:
        """Add a column, unless it depends on the active ones."""
        k = self.size
        if self.remainders[column] <= self.floors[column] or k == self.space.rank:
            return False
        if k == len(self.W):
            extra = min(k, self.space.rank - k)
            self.W = np.pad(self.W, ((0, extra), (0, 0)))
            self.S = np.pad(self.S, (0, extra))
        self._active[k], self.size = column, k + 1
        self._extend(k, column)
        return True

    def _extend(self, k: int, column: int) -> None:
        row = self.space.gram_row(column)
        _extend(
            row,
            k,
            column,
            self.W,
            self.S,
            self.q,
            self._coef,
            self.remainders,
            self.gradient,
            self._triangular,
        )
        self.squares -= self.q[k] ** 2

    def remove(self, column: int) -> None:
        """Reflect the basis so that only its last vector needs this column, and drop that."""
        k, at = self.size, int((self.active == column).argmax())
        mirror = self.S[at, :k] / np.linalg.norm(self.S[at, :k])
        mirror[-1] += np.copysign(1.0, mirror[-1])
        mirror /= np.sqrt(abs(mirror[-1]))
        for matrix in self._rotating():
            matrix -= np.outer(mirror, mirror @ matrix)
        self.size = last = k - 1
        self._triangular = False
        self.S[at], self._active[at] = self.S[last], self._active[last]
        self.S[last], self.S[:, last] = 0.0, 0.0
        self._coef[:last] = self.S[:last, :last] @ self.q[:last]
        self._release(last)

    def _rotating(self) -> list[Matrix]:
        k = self.size
        return [self.W[:k], self.S[:k, :k].T, self.q[:k, None]]

    def _release(self, last: int) -> None:
        self.remainders += self.W[last] ** 2
        self.gradient += self.q[last] * self.W[last]
        self.squares += self.q[last] ** 2

    def gains(self) -> Vector:
        """Give the fall in squares from adding each column alone, or -inf if it is dependent."""
        usable = self.remainders > (self.floors if self.size < self.space.rank else np.inf)
        gains = np.full(len(usable), -np.inf)
        return np.divide(self.gradient**2, self.remainders, out=gains, where=usable)  # type: ignore[no-any-return]

    def joint_gain(self, columns: Indices) -> tuple[float, int]:
        """Give the fall in squares, and the rise in rank, from adding several columns."""
        W = self.W[: self.size, columns]
        left = self.space.gram_of(columns) - W.T @ W
        scale = self.floors[columns] ** -0.5
        values, vectors = np.linalg.eigh(left * scale * scale[:, None])
        parts = (self.gradient[columns] * scale) @ vectors[:, values > 1]
        return float(parts**2 @ (1 / values[values > 1])), len(parts)

    def costs(self) -> Vector:
        """Give the rise in squares from removing each active column alone."""
        S = self.S[: self.size, : self.size]
        costs: Vector = self.coef**2 / np.einsum("ij,ij->i", S, S)
        return costs

    def joint_cost(self, places: Indices) -> float:
        """Give the rise in squares from removing the columns at several places in `active`."""
        directions = np.linalg.qr(self.S[places, : self.size].T)[0]
        return float(np.sum((self.q[: self.size] @ directions) ** 2))


class ExplicitSpan(Span):
    """A span that holds what is left of each column, for nearly dependent ones."""

    def __init__(self, space: Space) -> None:
        super().__init__(space)
        self._left = np.column_stack([space.T, space.target])
        self._Q = np.empty((space.rank, space.rank))
        self._unexplained = (
            float(space.factorization.unexplained[0]) if space.factorization else 0.0
        )
        self._measure()

    def _measure(self) -> None:
        k = self.size
        left = self._left[:, :-1]
        residual = self._left[:, -1]
        self.remainders = np.einsum("ij,ij->j", left, left)
        self.gradient = residual @ left
        self.squares = self._unexplained + residual @ residual
        inherited = self.space.noise[self.active] @ np.abs(self.S[:k, :k] @ self.W[:k])
        self.floors = (self.space.noise + inherited) ** 2

    def _extend(self, k: int, column: int) -> None:
        vector = self._left[:, column] - (self._Q[:k] @ self._left[:, column]) @ self._Q[:k]
        self._Q[k] = vector / np.linalg.norm(vector)
        row = self._Q[k] @ self._left
        self._left -= np.outer(self._Q[k], row)
        self.W[k], self.q[k] = row[:-1], row[-1]
        self.S[: k + 1, k] = np.append(-self.S[:k, :k] @ self.W[:k, column], 1.0) / row[column]
        self._coef[: k + 1] = self.S[: k + 1, : k + 1] @ self.q[: k + 1]
        self._measure()

    def _rotating(self) -> list[Matrix]:
        return [*super()._rotating(), self._Q[: self.size]]

    def _release(self, last: int) -> None:
        self._left += np.outer(self._Q[last], np.append(self.W[last], self.q[last]))
        self._measure()

    def joint_gain(self, columns: Indices) -> tuple[float, int]:
        U, d, _ = np.linalg.svd(self._left[:, columns] / np.sqrt(self.floors[columns]), False)
        parts = self._left[:, -1] @ U[:, d > np.sqrt(len(columns))]
        return float(parts @ parts), len(parts)


@allocating_kernel
def _extend(
    row: Vector, k: int, column: int, W: Matrix, S: Matrix, q: Vector, coef: Vector,
    remainders: Vector, gradient: Vector, triangular: bool,
) -> None:  # fmt: skip
    """Append the basis vector that `column` adds, given its row of the Gram matrix."""
    new, overlap = W[k], np.empty(k)
    for j in range(len(row)):
        new[j] = row[j]
    for i in range(k):
        overlap[i] = W[i, column]
    for i in range(0, k - 3, 4):
        a = overlap[i]
        b = overlap[i + 1]
        c = overlap[i + 2]
        d = overlap[i + 3]
        for j in range(len(row)):
            new[j] -= a * W[i, j] + b * W[i + 1, j] + c * W[i + 2, j] + d * W[i + 3, j]
    for i in range(k - k % 4, k):
        for j in range(len(row)):
            new[j] -= overlap[i] * W[i, j]
    inverse = 1.0 / np.sqrt(remainders[column])
    step = q[k] = gradient[column] * inverse
    for j in range(len(row)):
        new[j] *= inverse
        remainders[j] -= new[j] * new[j]
        gradient[j] -= step * new[j]
    for i in range(k):
        total = 0.0
        for j in range(np.uint64(i * triangular), np.uint64(k)):
            total += S[i, j] * overlap[j]
        S[i, k] = -total * inverse
        coef[i] += step * S[i, k]
    S[k, k] = inverse
    coef[k] = step * inverse
    remainders[column] = 0.0
