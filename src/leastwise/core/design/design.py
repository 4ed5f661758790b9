"""The columns of a model, as blocks side by side."""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from leastwise.core.dense_moments import dense_moments
from leastwise.core.design.blocks import Block, Dense, Sparse
from leastwise.core.moments import Moments
from leastwise.core.types import AnyMatrix, Indices, Matrix, Vector

Kind = TypeVar("Kind", bound=Block)


class Design:
    """At most one block of each kind. `places` has the rising positions of each one's columns."""

    def __init__(self, blocks: Sequence[Block], places: Sequence[Indices]) -> None:
        self.blocks = blocks
        self.places = places
        self.shape = blocks[0].shape[0], sum(map(len, places))

    @classmethod
    def of(cls, X: "AnyMatrix | Design") -> "Design":
        """Give an array or a sparse matrix as one block, with no copy."""
        if isinstance(X, Design):
            return X
        return cls([Sparse(X) if sp.issparse(X) else Dense(X)], [np.arange(X.shape[1])])

    def block(self, kind: type[Kind]) -> tuple[Kind, Indices] | None:
        """Give its block of some kind, with the positions of that block's columns."""
        pairs = zip(self.blocks, self.places, strict=True)
        return next(((block, at) for block, at in pairs if isinstance(block, kind)), None)

    @cached_property
    def is_dense(self) -> bool:
        return len(self.blocks) == 1 and isinstance(self.blocks[0], Dense)

    def take_rows(self, index: Indices) -> "Design":
        if len(index) == self.shape[0] and np.array_equal(index, np.arange(len(index))):
            return self
        return Design([block.take_rows(index) for block in self.blocks], self.places)

    def take_columns(self, columns: Indices) -> "Design":
        """Give some different columns, in the order named."""
        if len(self.blocks) == 1:
            return Design([self.blocks[0].take_columns(columns)], [np.arange(len(columns))])
        blocks, places = [], []
        for block, at in zip(self.blocks, self.places, strict=True):
            within = np.full(self.shape[1], -1)
            within[at] = np.arange(len(at))
            places.append(np.flatnonzero(within[columns] >= 0))
            blocks.append(block.take_columns(within[columns[places[-1]]]))
        return Design(blocks, places)

    def matvec(self, coefs: Matrix) -> Matrix:
        """Give the combination of the columns that each row of `coefs` makes."""
        scores = self.blocks[0].matvec(coefs[:, self.places[0]])
        for block, at in zip(self.blocks[1:], self.places[1:], strict=True):
            scores += block.matvec(coefs[:, at])
        return scores

    def rmatvec(self, vectors: Matrix) -> Matrix:
        """Give the products of each row of `vectors` with the columns."""
        products = np.empty((len(vectors), self.shape[1]))
        for block, at in zip(self.blocks, self.places, strict=True):
            products[:, at] = block.rmatvec(vectors)
        return products

    def collapse(self, owners: Indices, multipliers: Vector, count: int) -> Matrix:
        """Give `count` sums of columns, each times its multiplier. A column's owner may be -1."""
        out = np.zeros((count, self.shape[0]))
        for block, at in zip(self.blocks, self.places, strict=True):
            is_run = len(at) and at[-1] - at[0] == len(at) - 1
            within = slice(at[0], at[-1] + 1) if is_run else at
            block.collapse(owners[within], multipliers[within], out)
        return out

    def sandwich(self, weights: Vector, other: "Design") -> Matrix:
        """Give the weighted products of its columns (rows) with those of another design."""
        products = np.empty((self.shape[1], other.shape[1]))
        for block, rows in zip(self.blocks, self.places, strict=True):
            for other_block, columns in zip(other.blocks, other.places, strict=True):
                products[np.ix_(rows, columns)] = block.sandwich(weights, other_block)
        return products

    def moments(self, Y: Matrix, weights: Vector) -> Moments:
        """Give the moments of the columns followed by Y. Only dense columns may have offsets."""
        n, p = self.shape
        dense, at = self.block(Dense) or (Dense(np.empty((n, 0))), np.empty(0, np.intp))
        of_dense = dense_moments(dense.values, np.arange(n), Y, weights)
        rest = np.setdiff1d(np.arange(p), at)
        if not len(rest):
            return of_dense
        at = np.append(at, p + np.arange(Y.shape[1]))
        others = self.take_columns(rest)
        centred = np.column_stack([dense.values, Y]) - of_dense.origin - of_dense.remainder
        means = others.rmatvec(weights[None])[0] / of_dense.weight
        among = others.sandwich(weights, others) - np.outer(of_dense.weight * means, means)
        varies = among.diagonal() > 1e-12 * of_dense.weight * means**2

        origin, remainder = np.zeros((2, len(at) + len(rest)))
        origin[at] = of_dense.origin
        remainder[at] = of_dense.remainder
        remainder[rest] = means
        scatter = np.empty((len(origin), len(origin)))
        scatter[np.ix_(at, at)] = of_dense.scatter
        scatter[np.ix_(rest, rest)] = among * varies * varies[:, None]
        scatter[np.ix_(at, rest)] = others.rmatvec(centred.T * weights) * varies
        scatter[np.ix_(rest, at)] = scatter[np.ix_(at, rest)].T
        return Moments(of_dense.weight, origin, remainder, scatter)

    def to_matrix(self) -> AnyMatrix:
        """Give a lone block's own matrix, or else a sparse one that spells out every column."""
        if len(self.blocks) == 1:
            return self.blocks[0].to_matrix()
        joined = sp.hstack([sp.csc_array(block.to_matrix()) for block in self.blocks], format="csc")
        return joined[:, np.concatenate(self.places).argsort()]

    def to_array(self) -> Matrix:
        matrix = self.to_matrix()
        return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)
