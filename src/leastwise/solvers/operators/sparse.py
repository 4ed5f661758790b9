"""The operator of a sparse design, which is centred only in the sums."""

import numpy as np
import scipy.sparse as sp

from leastwise.core.columns import Standard, reciprocal
from leastwise.core.rows import Rows
from leastwise.core.sparse import SparseColumns
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.operators.base import Operator


class SparseOperator(Operator):
    def __init__(self, rows: Rows, centred: bool) -> None:
        super().__init__(rows, centred)
        columns = SparseColumns(rows.design(), rows.y, rows.weights, centred)
        self._X = sp.csc_array(sp.diags_array(reciprocal(columns.root)) @ columns.stored)
        self._describe(columns.standard.mean, columns.standard.scale)
        self._shift = columns.offset
        self._inverse = np.sign(self.standard.scale)
        self.pass_cost = 8 * self._X.nnz / self._X.shape[1] + 1
        self._rows = rows

    def restate(self, standard: Standard) -> None:
        self._X = self._rows.design()
        self._shift = standard.mean
        self._inverse = standard.inverse_scale()

    def products(self, members: Indices, weights: Vector) -> Matrix:
        X = self._X[:, members]
        shift = self._shift[members]
        total = weights.sum()
        products = np.empty((1 + len(members),) * 2)
        sums = X.T @ weights
        products[0] = products[:, 0] = np.append(total, sums - total * shift)
        products[1:, 1:] = (X.T @ (sp.diags_array(weights) @ X)).toarray()
        products[1:, 1:] -= np.outer(sums, shift) + np.outer(shift, products[0, 1:])
        factors = np.append(1.0, self._inverse[members])
        products *= factors
        products *= factors[:, None]
        return products

    def _blocks(self) -> list[slice]:
        return [slice(0, len(self.share))]

    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        out += (self._X[:, places] @ coefs).T

    def _multiply(self, at: slice, places: Indices, residuals: Matrix, out: Matrix) -> None:
        out += self._X[:, places].T @ residuals.T
