"""Half the mean squared error, as a `LossSource`. The target is centred: the intercept stays 0."""

from dataclasses import replace

import numpy as np

from leastwise.core.columns import Gram, centred_target
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.operators.dense import ScreenedOperator, operator_of
from leastwise.solvers.source import Evaluation


def squared_error(rows: Rows, centred: bool) -> "ErrorOfMoments | ErrorOfRows":
    """Give the source that suits the shape."""
    return (ErrorOfMoments if rows.is_tall else ErrorOfRows)(rows, centred)


class _SquaredError:
    centred = False
    anchored = False
    n_scores = 1
    is_quadratic = True
    pass_cost = 1.0
    null = np.zeros(1)

    def gram(self, members: Indices) -> Matrix:
        raise NotImplementedError

    def hessian(self, members: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        gram = self.gram(members if among is None else among)
        hessian = np.eye(1 + len(gram))
        hessian[1:, 1:] = gram
        return hessian

    @staticmethod
    def _evaluation(mean_squares: Vector, gradients: Array) -> Evaluation:
        gradients[:, 0] = 0.0
        return Evaluation(
            mean_squares / 2, gradients, mean_squares, np.ones((len(gradients), 1, 1))
        )


class ErrorOfMoments(_SquaredError):
    def __init__(self, rows: Rows, centred: bool) -> None:
        self._form = Gram(rows.moments(), centred)
        self.standard = self._form.standard

    def gram(self, members: Indices) -> Matrix:
        return self._form.gram(members)

    def survey(self, members: Indices, thetas: Array) -> tuple[Array, Vector]:
        return self._form.gradient(members, thetas[:, 1:, 0])[:, :, None], np.zeros(len(thetas))

    def evaluate(self, members: Indices, thetas: Array) -> Evaluation:
        gradients = np.empty(thetas.shape)
        gradients[:, 1:] = self.survey(members, thetas)[0][:, members]
        pulls = self.standard.correlations[members] + gradients[:, 1:, 0]
        explained = np.sum(thetas[:, 1:, 0] * pulls, axis=1)
        return self._evaluation(np.maximum(self.standard.target_norm**2 - explained, 0), gradients)


class ErrorOfRows(_SquaredError):
    def __init__(self, rows: Rows, centred: bool) -> None:
        self._operator = operator = operator_of(rows, centred, screened=True)
        self._target, mean = centred_target(rows.y, operator.share, centred)
        self.standard = replace(operator.standard, target_mean=mean)
        self.dense_columns = operator.columns if isinstance(operator, ScreenedOperator) else None
        """The columns whose Gram matrix is the Hessian, if they are dense."""

    def _row_loss(self, at: slice, scores: Matrix) -> Matrix:
        errors = self._target[at] - scores
        np.multiply(errors, self._operator.share[at], out=scores)
        return np.asarray(np.einsum("ij,ij->i", errors, scores))

    def gram(self, members: Indices) -> Matrix:
        return self._operator.products(members, self._operator.share)[1:, 1:]

    def survey(self, members: Indices, thetas: Array) -> tuple[Array, Vector]:
        return self._operator.survey(members, thetas, self._row_loss)

    def evaluate(self, members: Indices, thetas: Array) -> Evaluation:
        gradients, squares = self._operator.gradients(members, thetas, self._row_loss, members)
        return self._evaluation(squares, gradients)
