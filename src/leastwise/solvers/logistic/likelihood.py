"""The mean negative log-likelihood of classes, for rows in memory."""

from itertools import combinations

import numpy as np

from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.logistic import kernels
from leastwise.solvers.operators.dense import operator_of
from leastwise.solvers.source import Evaluation, Separation


class Likelihood:
    """A `LossSource`. The target of `rows` holds class numbers. If `anchored`, class 0 scores 0."""

    is_quadratic = False

    def __init__(
        self, rows: Rows, n_classes: int, centred: bool, anchored: bool, screened: bool = False
    ) -> None:
        self.operator = operator_of(rows, centred, screened)
        self.standard, self.pass_cost = self.operator.standard, self.operator.pass_cost
        self.codes = rows.y.astype(np.intp)
        self.share = self.operator.share
        self.total_weight, self.centred, self.anchored = rows.total_weight, centred, anchored
        self.n_scores = n_classes - anchored
        logs = np.log(np.bincount(self.codes, self.share, n_classes) + 1e-300) * centred
        self.null: Vector = (logs - logs[0])[anchored:]

    def _row_loss(self, at: slice, scores: Matrix) -> Matrix:
        totals = np.zeros((len(scores) // self.n_scores, 2 + self.n_scores**2))
        if self.n_scores == 1:
            kernels.logit(scores, self.codes[at], self.share[at], totals)
        else:
            kernels.softmax(scores, self.codes[at], self.share[at], self.anchored, totals)
        return totals

    def evaluate(self, members: Indices, thetas: Array) -> Evaluation:
        gradients, totals = self.operator.gradients(members, thetas, self._row_loss, members)
        curvatures = totals[:, 2:].reshape(-1, self.n_scores, self.n_scores)
        return Evaluation(totals[:, 0], gradients, totals[:, 1], curvatures)

    def survey(self, members: Indices, thetas: Array) -> tuple[Array, Vector]:
        return self.operator.survey(members, thetas, self._row_loss)

    def scores(self, members: Indices, theta: Matrix) -> Matrix:
        """Give every class's score (row) for each row of data."""
        scores = self.operator.scores(members, theta[None])
        return np.vstack([np.zeros(len(self.codes)), scores]) if self.anchored else scores

    def chances(self, members: Indices, theta: Matrix) -> Matrix:
        scores = self.scores(members, theta)
        chances: Matrix = np.exp(scores - scores.max(axis=0))
        chances /= chances.sum(axis=0)
        return chances

    def hessian(self, members: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        """Sum over pairs of classes, each a weighted Gram matrix. No term is ever subtracted."""
        among, m = members if among is None else among, self.n_scores
        if m == 1:
            odds = np.exp(-np.abs(self.operator.scores(members, theta[None])[0]))
            return self.operator.products(among, self.share * odds / (1 + odds) ** 2)
        chances, size = self.chances(members, theta), 1 + len(among)
        hessian = np.zeros((size, m, size, m))
        for a, b in combinations(range(-self.anchored, m), 2):
            weights = self.share * chances[a + self.anchored] * chances[b + self.anchored]
            products = self.operator.products(among, weights)
            hessian[:, b, :, b] += products
            if a >= 0:
                hessian[:, a, :, a] += products
                hessian[:, a, :, b] = hessian[:, b, :, a] = -products
        return hessian.reshape(size * m, -1)

    def gram(self, members: Indices) -> Matrix:
        return self.operator.products(members, self.share)[1:, 1:]

    def _margins(self, members: Indices, theta: Matrix) -> Matrix:
        """Give how far each row's own class scores above each class."""
        scores = self.scores(members, theta)
        margins: Matrix = scores[self.codes, np.arange(len(self.codes))] - scores
        return margins

    def margin_summary(self, members: Indices, theta: Matrix, step: Matrix) -> Vector:
        """Count theta's wrong rows. Give the step's extreme margins, and its positive share."""
        beaten = (self._margins(members, theta) > 0).sum(axis=0)
        wrong = np.sum(beaten < self.anchored + self.n_scores - 1)
        margins = self._margins(members, step)
        rising = self.share @ (margins.max(axis=0) > 1e-3)
        return np.array([wrong, margins.min(), margins.max(), rising])

    def separation(self, members: Indices, theta: Matrix, step: Matrix) -> Separation | None:
        return proved_separation(self.margin_summary(members, theta, step)[None], theta, step)


def proved_separation(summaries: Matrix, theta: Matrix, step: Matrix) -> Separation | None:
    """Give the separation that the parameters or their next step prove, from batches' margins."""
    wrong, least, greatest, share = summaries.T
    if not wrong.any():
        return Separation(theta, 1.0, True)
    if greatest.max() < 0.5 or least.min() < -1e-6 * greatest.max():
        return None
    return Separation(step, float(share.sum()), False)
