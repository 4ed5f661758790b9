"""The loss of a Cox model, for Newton's method and for the path driver.

No intercept changes it. So the intercept is given no gradient and a curvature of its own, and
stays at 0, where the average row has a score of 0.
"""

import numpy as np

from leastwise.core.families.hazards import Hazards
from leastwise.core.families.risk_sets import Risks
from leastwise.core.matrix.base import StandardizedMatrix
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.threads import parallel_map, spans
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.loss import Evaluation, RowLoss

_CHUNK = 400_000  # entries of X that are copied at once


class PartialLikelihood(RowLoss):
    def __init__(
        self, rows: DataSource, family: Hazards, batch: Rows, matrix: StandardizedMatrix
    ) -> None:
        super().__init__(rows, family, batch, matrix)
        self.sets = family.risk_sets(batch)
        self._weight = batch.total_weight
        self._events = self.share * self.sets.event

    @property
    def on_rows(self) -> None:
        """The solvers that sweep over rows need each row to have a loss of its own."""
        return None

    def _at(self, working_set: Indices, theta: Matrix) -> Risks:
        return self.sets.risks(self.scores(working_set, theta[None]))

    def residuals(self, risks: Risks) -> Matrix:
        return np.asarray(self._events - self.sets.expected(risks) / self._weight)

    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation:
        """Scaling the gradient mixes each event's chances with the truth. The dual's cost for that
        is a Kullback-Leibler divergence, which is at most the chi-squared one.
        """
        sets = self.sets
        risks = sets.risks(self.scores(working_set, thetas))
        gradients = np.zeros(thetas.shape)
        gradients[:, 1:, 0] = self.matrix.rmatvec(working_set, self.residuals(risks))
        shares = self._events[sets.event]
        losses = risks.surprises @ shares
        truth = sets.weights[sets.event] / sets.event_weights[sets.slots]
        chances = risks.values[:, sets.event] / (risks.totals * risks.ratios)[:, sets.slots]
        costs = 2 * (truth / np.maximum(chances, 1e-100) - 1) @ shares
        curvatures = np.full((len(thetas), 1, 1), shares.sum())
        return Evaluation(losses, gradients, costs, curvatures, curvatures[:, 0, 0].copy())

    def full_gradient(self, working_set: Indices, thetas: Array) -> tuple[Array, Vector]:
        risks = self.sets.risks(self.scores(working_set, thetas))
        gradients, errors = self.matrix.screen(self.residuals(risks), working_set)
        return gradients[:, :, None], errors

    def _means(self, columns: Indices, risks: Risks) -> Array:
        """Give what those who outlive each slot, and the others, add to each column's mean."""
        sums = np.empty((2, len(columns), len(self.sets.times)))

        def fill(at: slice) -> None:
            values = self.matrix.take(columns[at]) * risks.values
            sums[:, at] = self.sets.by_slot(values, risks.steps, risks.fades) / risks.totals

        if len(columns):
            pieces = min(len(columns), 1 + len(columns) * len(self.y) // _CHUNK)
            parallel_map(fill, spans(len(columns), pieces))
        return sums

    def variances(self, columns: Indices, theta: Matrix, among: Indices, factors: Matrix) -> Array:
        """Sum over the events the variance of some columns among those at risk.

        It is done for each row of `factors`, which has a multiplier, 0 or more, for each slot.
        """
        risks = self._at(columns, theta)
        others, dying = self._means(among, risks)
        plain, mixed, last = risks.squares[:, 0]
        others += mixed / plain * dying
        is_tied = (rest := last - mixed**2 / plain) > 1e-14
        means = np.hstack([others * np.sqrt(plain), dying[:, is_tied] * np.sqrt(rest[is_tied])])
        found = []
        for each in factors:
            expected = self.sets.expected(risks, each)[0] / self._weight
            shares = each * self.sets.event_weights / self._weight
            scaled = means * np.sqrt(np.append(shares, shares[is_tied]))
            found.append(self.matrix.sandwich(among, expected)[1:, 1:] - scaled @ scaled.T)
        return np.array(found)

    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        among = working_set if among is None else among
        hessian = np.zeros((1 + len(among),) * 2)
        hessian[0, 0] = self._events.sum()
        ones = np.ones((1, len(self.sets.times)))
        hessian[1:, 1:] = self.variances(working_set, theta, among, ones)[0]
        return hessian

    def largest_curvature(self, working_set: Indices, theta: Matrix) -> float:
        return float((self.sets.expected(self._at(working_set, theta)) / self.sets.weights).max())

    def gradient_in_time(self, working_set: Indices, theta: Matrix, factors: Vector) -> Vector:
        """Give the gradient by the columns times a factor for each slot."""
        sets = self.sets
        residuals = -sets.expected(self._at(working_set, theta), factors) / self._weight
        residuals[0, sets.event] += self._events[sets.event] * factors[sets.slots]
        return np.asarray(self.matrix.rmatvec(working_set, residuals)[0])

    def score_residuals(self, working_set: Indices, theta: Matrix) -> Matrix:
        """Give what a unit of each row's weight adds to the gradient by each column (row)."""
        sets = self.sets
        risks = self._at(working_set, theta)
        others, dying = self._means(working_set, risks)
        plain, mixed, last = risks.squares[:, 0] * sets.event_weights / risks.totals
        found = sets.by_row(plain * others + mixed * dying, mixed * others + last * dying, risks)
        found /= sets.weights
        found += self.matrix.take(working_set) * (self.residuals(risks) / self.share)
        found[:, sets.event] -= (risks.inverses[0] * others + risks.inverses[1] * dying)[
            :, sets.slots
        ]
        return found
