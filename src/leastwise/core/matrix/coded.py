"""The standard columns of a design whose factors are codes, beside any dense columns."""

from functools import cached_property

import numpy as np

from leastwise.core.design import Block, Coded, Dense, Design
from leastwise.core.matrix import sweeps
from leastwise.core.matrix.base import StandardizedMatrix, Sweep
from leastwise.core.matrix.dense import DenseMatrix
from leastwise.core.matrix.sparse import SparseMatrix
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Matrix, Vector, reciprocal


class CodedMatrix(StandardizedMatrix):
    """The dense columns are stored standardised. A level is centred and scaled in the sums."""

    has_short_columns = True

    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        super().__init__(rows, fit_intercept)
        self._rows = rows
        design = rows.design.take_rows(rows.index)
        coded = design.block(Coded)
        assert coded is not None
        self._coded, self._levels = coded
        mean, scale = np.zeros((2, rows.n_columns))
        shares, counts = self._coded.rmatvec(np.array([self.share, np.ones(len(rows))]))
        mean[self._levels] = shares * fit_intercept
        variances = np.maximum(shares - mean[self._levels] ** 2, 0.0)
        scale[self._levels] = np.sqrt(variances) * (counts < len(rows) + (not fit_intercept))
        self._shift = mean.copy()
        self._inverse = reciprocal(scale)

        blocks: list[Block] = [self._coded]
        places = [self._levels]
        if (dense := design.block(Dense)) is not None:
            block, at = dense
            rounding = np.broadcast_to(rows.rounding, rows.n_columns)[at]
            numbers = DenseMatrix(
                rows.with_design(block.values, rounding), fit_intercept, False, None
            )
            mean[at] = numbers.stats.mean
            scale[at] = numbers.stats.scale
            self._inverse[at] = np.sign(scale[at])
            blocks.append(Dense(numbers.take(numbers.columns).T))
            places.append(at)
        self._stored = Design(blocks, places)
        per_row = len(self._coded.codes) + rows.n_columns - len(self._levels)
        self.pass_cost = 8 * len(rows) * per_row / max(rows.n_columns, 1) + 1
        correlations = self.rmatvec(self.columns, (self.share * self.target)[None])[0]
        self._describe(mean, scale, correlations)
        self._inverse *= self.stats.scale > 0

    def take(self, columns: Indices) -> Matrix:
        distinct, order = np.unique(columns, return_inverse=True)
        stored = self._stored.take_columns(distinct).to_array().T[order]
        return np.asarray((stored - self._shift[columns, None]) * self._inverse[columns, None])

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        every = np.zeros((len(out), len(self.columns)))
        every[:, places] = coefs.T
        out += self._stored.matvec(every)

    def _add_products(self, at: slice, places: Indices, vectors: Matrix, out: Matrix) -> None:
        out += self._stored.rmatvec(vectors)[:, places]

    def cross(self, some: Indices, others: Indices) -> Matrix:
        first, second = map(self._stored.take_columns, (some, others))
        products = first.sandwich(self.share, second)
        products -= np.outer(self._shift[some], self._shift[others])
        products *= self._inverse[some, None]
        products *= self._inverse[others]
        return products

    def sandwich(self, columns: Indices, weights: Vector) -> Matrix:
        chosen = self._stored.take_columns(columns)
        shift = self._shift[columns]
        sums = chosen.rmatvec(weights[None])[0]
        centred_sums = sums - weights.sum() * shift
        products = np.empty((1 + len(columns), 1 + len(columns)))
        products[0] = products[:, 0] = np.append(weights.sum(), centred_sums)
        products[1:, 1:] = chosen.sandwich(weights, chosen)
        products[1:, 1:] -= np.column_stack([sums, shift]) @ np.array([shift, centred_sums])
        inverse = np.append(1.0, self._inverse[columns])
        products *= inverse
        products *= inverse[:, None]
        return products

    def row_products(self, multipliers: Vector) -> Matrix:
        return self.by_column.row_products(multipliers)

    @cached_property
    def by_column(self) -> SparseMatrix:
        return SparseMatrix(self._rows, self.fit_intercept, False, None)

    def sweeper(self, columns: Indices) -> Sweep:
        codes = self._coded.codes
        n_levels = len(self._levels)
        is_level = np.isin(columns, self._levels)
        numbers = np.flatnonzero(~is_level)
        dense = self.take(columns[numbers]) * self.root
        factor_of = np.zeros(n_levels + 1, np.intp)
        factor_of[codes] = np.arange(len(codes))[:, None]
        slots = np.flatnonzero(is_level)
        levels = self._levels.searchsorted(columns[slots])
        order = np.argsort(factor_of[levels], kind="stable")
        slots, levels = slots[order], levels[order]
        starts = factor_of[levels].searchsorted(np.arange(len(codes) + 1))
        standard = self._shift[columns], self._inverse[columns], self.root

        def sweep(penalty: Matrix, coef: Vector, residual: Vector, wake: bool) -> None:
            sweeps.of_dense(dense, numbers, penalty, coef, residual, wake)
            scratch = np.empty((2, n_levels + 1))
            sweeps.of_codes(
                codes, starts, slots, levels, *standard, scratch, penalty, coef, residual
            )

        return sweep
