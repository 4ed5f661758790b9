"""What a block of columns can do, and the blocks that are plain matrices.

Several vectors are always the rows of a matrix.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from leastwise.core.dense_moments import take_rows
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector


class Block(ABC):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @abstractmethod
    def take_rows(self, index: Indices) -> "Block": ...

    @abstractmethod
    def take_columns(self, columns: Indices) -> "Block":
        """Give some different columns, in the order named."""

    @abstractmethod
    def matvec(self, coefs: Matrix) -> Matrix:
        """Give the combination of the columns that each row of `coefs` makes."""

    @abstractmethod
    def rmatvec(self, vectors: Matrix) -> Matrix:
        """Give each vector's products with the columns."""

    @abstractmethod
    def to_matrix(self) -> AnyMatrix: ...

    @abstractmethod
    def collapse(self, owners: Indices, multipliers: Vector, out: Matrix) -> None:
        """Add each column, times its multiplier, to the row of `out` that owns it, if any does."""

    def sandwich(self, weights: Vector, other: "Block") -> Matrix:
        """Give the weighted products of its columns (rows) with those of another block."""
        products = self.to_matrix().T @ (sp.diags_array(weights) @ other.to_matrix())
        return np.asarray(products.toarray() if sp.issparse(products) else products)


@dataclass(frozen=True, eq=False)
class Dense(Block):
    """A float32 or float64 array in any layout."""

    values: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def take_rows(self, index: Indices) -> "Dense":
        return Dense(take_rows(self.values, index))

    def take_columns(self, columns: Indices) -> "Dense":
        return Dense(self.values[:, columns])

    def matvec(self, coefs: Matrix) -> Matrix:
        return np.asarray(coefs @ self.values.T)

    def rmatvec(self, vectors: Matrix) -> Matrix:
        return np.asarray(vectors @ self.values)

    def collapse(self, owners: Indices, multipliers: Vector, out: Matrix) -> None:
        for j in np.flatnonzero(owners >= 0).tolist():
            out[owners[j]] += multipliers[j] * self.values[:, j]

    def to_matrix(self) -> Array:
        return self.values

    def sandwich(self, weights: Vector, other: Block) -> Matrix:
        return other.rmatvec(self.values.T * weights)


@dataclass(frozen=True, eq=False)
class Sparse(Block):
    """A float64 `csc_array`."""

    values: AnyMatrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def take_rows(self, index: Indices) -> "Sparse":
        return Sparse(self.values[index])

    def take_columns(self, columns: Indices) -> "Sparse":
        return Sparse(self.values[:, columns])

    def matvec(self, coefs: Matrix) -> Matrix:
        return np.asarray((self.values @ coefs.T).T)

    def rmatvec(self, vectors: Matrix) -> Matrix:
        return np.asarray((self.values.T @ vectors.T).T)

    def collapse(self, owners: Indices, multipliers: Vector, out: Matrix) -> None:
        used = np.flatnonzero(owners >= 0)
        selector = sp.csr_array((multipliers[used], (owners[used], used)), (len(out), len(owners)))
        out += (selector @ self.values.T).toarray()

    def to_matrix(self) -> AnyMatrix:
        return self.values
