"""The loss of proportional odds. Its parameters are an intercept for each cut, and the slopes.

The log-odds of passing cut k are its intercept plus the score, so an intercept is minus a cutpoint.
"""

import numpy as np
from scipy.special import expit

from leastwise.core.families.graded import Graded, log_chances
from leastwise.core.matrix.base import StandardizedMatrix
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.loss import Evaluation, NullModel, RowLoss


class GradedLikelihood(RowLoss):
    def __init__(
        self, rows: DataSource, family: Graded, batch: Rows, matrix: StandardizedMatrix
    ) -> None:
        offset = batch.offset @ matrix.share
        null = NullModel((family.score_without_offset(rows) - offset)[:, None])
        super().__init__(null, family, batch, matrix)
        self.n_intercepts = len(family.classes) - 1
        self._grades = batch.y.astype(np.intp)
        self._cuts = np.array([self._grades, self._grades + 1])

    def _slope_part(self, working_set: Indices, theta: Matrix) -> Vector:
        slopes = np.ascontiguousarray(theta[self.n_intercepts :].T)
        return np.asarray(self.matrix.matvec(working_set, slopes, np.zeros(1))[0])

    def products(self, working_set: Indices, thetas: Array) -> Matrix:
        """Give one model's log-odds of passing each row's lower cut, and its upper one."""
        (theta,) = thetas
        cuts = np.concatenate([[np.inf], theta[: self.n_intercepts, 0], [-np.inf]])
        return np.asarray(cuts[self._cuts] + self._slope_part(working_set, theta))

    def _widths(self, theta: Matrix) -> Vector:
        return np.concatenate([[np.inf], -np.diff(theta[: self.n_intercepts, 0]), [np.inf]])

    def _by_grade(self, values: Vector) -> Vector:
        return np.bincount(self._grades, self.share * values, self.n_intercepts + 1).astype(float)

    def _pulls(self, odds: Matrix, theta: Matrix) -> Matrix:
        apart = 1 / np.expm1(np.minimum(self._widths(theta), 700))[self._grades]
        return np.array([expit(-odds[0]) + apart, -expit(odds[1]) - apart])

    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation:
        (theta,), unused = thetas, np.zeros(1)
        widths = self._widths(theta)
        if widths.min() <= 0:
            return Evaluation(unused + np.inf, 0 * thetas, unused, unused, unused)
        odds = self.scores(working_set, thetas)
        loss = -self.share @ log_chances(odds[0], odds[1], widths[self._grades])
        lower, upper = self._pulls(odds, theta)
        by_cut = self._by_grade(lower)[1:] + self._by_grade(upper)[:-1]
        by_slope = self.matrix.rmatvec(working_set, (self.share * (lower + upper))[None])[0]
        gradient = np.append(by_cut, by_slope).reshape(thetas.shape)
        return Evaluation(np.array([loss]), gradient, unused, unused, unused)

    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        k = self.n_intercepts
        odds = self.scores(working_set, theta[None])
        lower, upper = expit(odds) * expit(-odds)
        hessian = np.zeros((len(theta),) * 2)
        products = self.matrix.sandwich(working_set, self.share * (lower + upper))
        hessian[k:, k:] = products[1:, 1:]
        for cut in range(k):
            weights = lower * (self._grades == cut + 1) + upper * (self._grades == cut)
            hessian[cut, cut] = self.share @ weights
            hessian[cut, k:] = self.matrix.rmatvec(working_set, (self.share * weights)[None])[0]
        hessian[k:, :k] = hessian[:k, k:].T
        halves = np.minimum(self._widths(theta)[1:-1], 600) / 2
        springs = self._by_grade(np.ones(len(self.y)))[1:-1] / (2 * np.sinh(halves)) ** 2
        steps = np.diff(np.eye(k), axis=0)
        hessian[:k, :k] += steps.T * springs @ steps
        return hessian

    def cut_residuals(self, working_set: Indices, theta: Matrix) -> Matrix:
        """Give the slope of each row's log-likelihood by the log-odds of passing each cut."""
        found = np.zeros((len(self.y), self.n_intercepts + 2))
        pulls = self._pulls(self.scores(working_set, theta[None]), theta)
        found[np.arange(len(self.y)), self._cuts] = pulls
        return found[:, 1:-1]

    def with_free_slopes(self, working_set: Indices, theta: Matrix) -> tuple[Vector, Matrix]:
        """Give the gradient and the expected information, were each cut to have its own slopes.

        The parameters are then each cut's intercept and slopes in turn.
        """
        k, size = self.n_intercepts, 1 + len(working_set)
        residuals = np.ascontiguousarray(self.cut_residuals(working_set, theta).T * self.share)
        gradient = np.column_stack([residuals.sum(1), self.matrix.rmatvec(working_set, residuals)])
        scores = self._slope_part(working_set, theta) + self.batch.offset
        chances = np.maximum(Graded(cutpoints=-theta[:k, 0]).inverse_link(scores).T, 1e-300)
        densities = expit(scores + theta[:k]) * expit(-scores - theta[:k])
        information = np.zeros((k, size, k, size))
        for cut in range(k):
            weights = densities[cut] ** 2 * (1 / chances[cut] + 1 / chances[cut + 1])
            information[cut, :, cut] = self.matrix.sandwich(working_set, self.share * weights)
            if cut:
                weights = densities[cut - 1] * densities[cut] / chances[cut]
                between = -self.matrix.sandwich(working_set, self.share * weights)
                information[cut, :, cut - 1] = information[cut - 1, :, cut] = between
        return gradient.ravel(), information.reshape(k * size, -1)
