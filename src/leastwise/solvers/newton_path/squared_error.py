"""Half the mean squared error, as a `Source`. The target is centred, so the intercept stays 0."""

import numpy as np

from leastwise.core.columns import Block, Columns, Gram
from leastwise.core.dense_columns import DenseBlock
from leastwise.core.types import Array, Indices, Matrix
from leastwise.solvers.source import Evaluation


class SquaredError:
    centred, anchored, n_scores, is_quadratic, pass_cost = False, False, 1, True, 1.0

    def __init__(self, form: Gram | Columns) -> None:
        self._form, self.standard, self.null = form, form.standard, np.zeros(1)
        self._held: tuple[Indices, Block] | None = None

    def _block(self, form: Columns, members: Indices) -> Block:
        if self._held is None or not np.array_equal(self._held[0], members):
            self._held = None  # free the old block first
            self._held = members, form.holding(members)
        return self._held[1]

    def evaluate(self, members: Indices, thetas: Array, everywhere: bool = False) -> Evaluation:
        form, coefs, standard = self._form, np.ascontiguousarray(thetas[:, 1:, 0]), self.standard
        if isinstance(form, Gram):
            gradients = standard.correlations - coefs @ form.matrix[members]
            own = gradients[:, members]
            fitted = np.sum(coefs * (standard.correlations[members] + own), axis=1)
            squares, gradients = (
                np.maximum(standard.target_norm**2 - fitted, 0.0),
                gradients if everywhere else own,
            )
        else:
            block = self._block(form, members)
            residuals = form.target - block.combine(coefs)
            squares = np.sum(residuals**2, axis=1)
            gradients = (
                form.correlate(residuals)
                if everywhere
                else np.array([block.correlate(r) for r in residuals])
            )
        padded = np.pad(gradients, ((0, 0), (1, 0)))[:, :, None]
        return Evaluation(squares / 2, padded, squares, np.ones((len(coefs), 1, 1)))

    def hessian(self, members: Indices, theta: Matrix) -> Matrix:
        hessian = np.pad(self.gram(members), (1, 0))
        hessian[0, 0] = 1.0
        return hessian

    def gram(self, members: Indices) -> Matrix:
        return self._form.gram(members)

    def root(self, members: Indices) -> Matrix | None:
        form = self._form
        if isinstance(form, Gram) or 2 * len(members) < len(form.target):
            return None
        block = self._block(form, members)
        return block.columns if isinstance(block, DenseBlock) else None
