"""Factors as their codes. Every product is one pass over those, with no indicator columns."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from leastwise.core.design.blocks import Block, Dense
from leastwise.core.jit import kernel
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Coded(Block):
    """Row i has a 1 in column `codes[f, i]` for each factor f, and no two factors share a column.

    The code `n_columns` stands for a level that has no column, such as the reference.
    """

    codes: Array
    """It is contiguous, of the type uint32."""
    n_columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[1], self.n_columns

    def take_rows(self, index: Indices) -> "Coded":
        return Coded(self.codes.take(index, axis=1), self.n_columns)

    def take_columns(self, columns: Indices) -> "Coded":
        renumbered = np.full(self.n_columns + 1, len(columns), np.uint32)
        renumbered[columns] = np.arange(len(columns))
        codes = renumbered.take(self.codes)
        return Coded(codes[codes.min(axis=1, initial=len(columns)) < len(columns)], len(columns))

    def matvec(self, coefs: Matrix) -> Matrix:
        by_code = np.zeros((len(coefs), self.n_columns + 1))
        by_code[:, :-1] = coefs
        scores = np.zeros((len(coefs), self.codes.shape[1]))
        _add_by_code(self.codes, by_code, scores)
        return scores

    def rmatvec(self, vectors: Matrix) -> Matrix:
        sums = np.zeros((len(vectors), self.n_columns + 1))
        _sum_by_code(self.codes, np.ascontiguousarray(vectors, np.float64), sums)
        return sums[:, :-1]

    def sandwich(self, weights: Vector, other: Block) -> Matrix:
        if isinstance(other, Dense):
            return other.sandwich(weights, self).T
        if not isinstance(other, Coded):
            return super().sandwich(weights, other)
        table = np.zeros((self.n_columns, other.n_columns + 1))
        _cross_tabulate(self.codes, other.codes, np.ascontiguousarray(weights), table)
        return table[:, :-1]

    def collapse(self, owners: Indices, multipliers: Vector, out: Matrix) -> None:
        for codes in self.codes if self.n_columns else ():
            targets = owners.take(codes, mode="clip")
            rows = np.flatnonzero((codes < self.n_columns) & (targets >= 0))
            out[targets[rows], rows] += multipliers.take(codes[rows])

    def to_matrix(self) -> AnyMatrix:
        has_column = self.codes < self.n_columns
        places = np.nonzero(has_column)[1], self.codes[has_column].astype(np.intp)
        return sp.csc_array((np.ones(len(places[0])), places), self.shape)


@kernel
def _add_by_code(codes: Array, by_code: Matrix, scores: Matrix) -> None:
    for k in range(len(scores)):
        for f in range(len(codes)):
            for i in range(codes.shape[1]):
                scores[k, i] += by_code[k, codes[f, i]]


@kernel
def _sum_by_code(codes: Array, vectors: Matrix, sums: Matrix) -> None:
    # With the factors innermost, a run of one level seldom waits for its own last addition.
    for k in range(len(vectors)):
        for i in range(codes.shape[1]):
            for f in range(len(codes)):
                sums[k, codes[f, i]] += vectors[k, i]


@kernel
def _cross_tabulate(first: Array, second: Array, weights: Vector, table: Matrix) -> None:
    for f in range(len(first)):
        for i in range(len(weights)):
            if first[f, i] < len(table):
                for g in range(len(second)):
                    table[first[f, i], second[g, i]] += weights[i]
