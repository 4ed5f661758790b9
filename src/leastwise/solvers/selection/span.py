"""The least-squares fit of a changing set of columns, by updating an orthonormal basis of it."""

from copy import copy
from typing import Self

import numpy as np

from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.selection.space import GRAM_FLOOR, Space


class Span:
    """With Q the basis of the `active` columns, W = Q'Z, Q = Z[:, active] @ S, and q = Q'y.

    `remainders` and `gradient` belong to what Q leaves of each column: its squared length, and
    its product with the residual. This class updates them from cross-products.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.size = 0
        p = space.n_columns
        capacity = min(space.rank, 64 if space.factorization is None else p)
        self.W = np.empty((capacity, p))
        self.S = np.zeros((capacity, capacity))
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
        k = self.size
        at = int((self.active == column).argmax())
        mirror = np.empty(k)
        _reflect(at, mirror, self.W, self.S, self.q)
        self._reflected(mirror)
        self.size = last = k - 1
        self._triangular = False
        self.S[at] = self.S[last]
        self._active[at] = self._active[last]
        self.S[last], self.S[:, last] = 0.0, 0.0
        self._coef[:last] = self.S[:last, :last] @ self.q[:last]
        self._release(last)

    def _reflected(self, mirror: Vector) -> None:
        """Do to anything else what has been done to the basis."""

    def _release(self, last: int) -> None:
        self.remainders += self.W[last] ** 2
        self.gradient += self.q[last] * self.W[last]
        self.squares += self.q[last] ** 2

    def gains(self) -> Vector:
        """Give the fall in squares from adding each column alone, or -inf if it is dependent."""
        usable = self.remainders > (self.floors if self.size < self.space.rank else np.inf)
        gains = np.full(len(usable), -np.inf)
        return np.divide(self.gradient**2, self.remainders, out=gains, where=usable)  # type: ignore[no-any-return]

    def joint_gain(self, start: int, stop: int) -> tuple[float, int]:
        """Give the fall in squares, and the rise in rank, from adding a run of columns."""
        W = self.W[: self.size, start:stop]
        left = self.space.gram_of(start, stop) - W.T @ W
        return _explained(left, self.gradient[start:stop].copy(), self.floors[start:stop])

    def costs(self) -> Vector:
        """Give the rise in squares from removing each active column alone."""
        S = self.S[: self.size, : self.size]
        costs: Vector = self.coef**2 / np.einsum("ij,ij->i", S, S)
        return costs

    def joint_cost(self, places: Indices) -> float:
        """Give the rise in squares from removing the columns at several places in `active`."""
        return _projected(self.S[places, : self.size], self.q)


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

    def _reflected(self, mirror: Vector) -> None:
        self._Q[: self.size] -= np.outer(mirror, mirror @ self._Q[: self.size])

    def _release(self, last: int) -> None:
        self._left += np.outer(self._Q[last], np.append(self.W[last], self.q[last]))
        self._measure()

    def joint_gain(self, start: int, stop: int) -> tuple[float, int]:
        columns = np.arange(start, stop)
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


@allocating_kernel
def _reflect(at: int, mirror: Vector, W: Matrix, S: Matrix, q: Vector) -> None:
    """Find the reflection that leaves row `at` of S on the last axis, and apply it."""
    k = len(mirror)
    square = 0.0
    along = 0.0
    mix = np.zeros(W.shape[1])
    for i in range(k):
        square += S[at, i] ** 2
    last = S[at, k - 1] / np.sqrt(square)
    for i in range(k):
        mirror[i] = S[at, i] / np.sqrt(square) + np.copysign(1.0, last) * (i == k - 1)
        mirror[i] /= np.sqrt(1 + abs(last))
        along += mirror[i] * q[i]
        weight = mirror[i]
        for j in range(len(mix)):
            mix[j] += weight * W[i, j]
    for i in range(k):
        weight, total = mirror[i], 0.0
        q[i] -= weight * along
        for j in range(len(mix)):
            W[i, j] -= weight * mix[j]
        for j in range(k):
            total += S[i, j] * mirror[j]
        for j in range(k):
            S[i, j] -= total * mirror[j]


@kernel
def _explained(left: Matrix, gradient: Vector, floors: Vector) -> tuple[float, int]:
    """Eliminate in turn each column that is above its floor, as `Span.add` would."""
    gain, rank = 0.0, 0
    for j in range(len(left)):
        if left[j, j] > floors[j]:
            gain = gain + gradient[j] ** 2 / left[j, j]
            rank = rank + 1
            for i in range(j + 1, len(left)):
                ratio = left[j, i] / left[j, j]
                gradient[i] -= ratio * gradient[j]
                for t in range(np.uint64(i), np.uint64(len(left))):
                    left[i, t] -= ratio * left[j, t]
    return gain, rank


@kernel
def _projected(rows: Matrix, q: Vector) -> float:
    """Give the squared length of q in the span of the rows, by Gram-Schmidt done twice."""
    total = 0.0
    for a in range(len(rows)):
        for earlier in range(2 * a):
            other, overlap = rows[earlier % a], 0.0
            for j in range(len(other)):
                overlap += rows[a, j] * other[j]
            for j in range(len(other)):
                rows[a, j] -= overlap * other[j]
        square = along = 0.0
        for j in range(rows.shape[1]):
            square = square + rows[a, j] ** 2
            along = along + rows[a, j] * q[j]
        for j in range(rows.shape[1]):
            rows[a, j] /= np.sqrt(square)
        total += along * along / square
    return total
