"""The likelihood of rows that are not in memory: the sum of each batch's own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from leastwise.core.columns import Gram
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.logistic.likelihood import Likelihood, proved_separation
from leastwise.solvers.operators.base import described
from leastwise.solvers.source import Evaluation, Separation

_CHEAP_HESSIAN = 400  # parameters: up to here, a Hessian costs less than another pass would


def likelihood(
    rows: Rows, n_classes: int, centred: bool, anchored: bool, screened: bool = False
) -> Any:
    """Give the likelihood of any rows."""
    if rows.in_memory:
        return Likelihood(rows, n_classes, centred, anchored, screened)
    return PassingLikelihood(rows, n_classes, centred, anchored)


def _add(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]


class PassingLikelihood:
    """Each evaluation is one pass, which also gathers the Hessian at its middle parameters."""

    is_quadratic, pass_cost = False, 1e9

    def __init__(self, rows: Rows, n_classes: int, centred: bool, anchored: bool) -> None:
        self._rows = rows
        self._form = Gram(rows.moments(), centred)
        self.total_weight = rows.total_weight
        self.centred = centred
        self.anchored = anchored
        self.n_scores = n_classes - anchored
        logs = np.log(rows.class_weights(n_classes)) * centred
        self.null = (logs - logs[0])[anchored:]
        mean, scale = self._form.standard.mean, self._form.standard.scale
        self.standard = described(mean, scale, rows.rounding)
        self._last: tuple[Indices, Matrix, Matrix] | None = None

    def _total(self, task: Callable[[Likelihood], Any], merge: Any = _add) -> Any:
        standard, weight = self.standard, self.total_weight
        shape = self.n_scores + self.anchored, self.centred, self.anchored

        def on_batch(rows: Rows) -> Any:
            batch = Likelihood(rows, *shape)
            batch.operator.restate(standard)
            batch.share = rows.weights / weight
            return task(batch)

        return self._rows.total(on_batch, merge)

    def evaluate(self, members: Indices, thetas: Array) -> Evaluation:
        middle = thetas[len(thetas) // 2].copy()
        if middle.size > _CHEAP_HESSIAN:
            return Evaluation(*self._total(lambda batch: [*batch.evaluate(members, thetas)]))
        *sums, hessian = self._total(
            lambda batch: [*batch.evaluate(members, thetas), batch.hessian(members, middle)]
        )
        self._last = members, middle, hessian
        return Evaluation(*sums)

    def survey(self, members: Indices, thetas: Array) -> tuple[Array, Vector]:
        gradients, errors = self._total(lambda batch: [*batch.survey(members, thetas)])
        return gradients, errors

    def hessian(self, members: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        if self._last is not None and among is None:
            known_members, known_theta, hessian = self._last
            if np.array_equal(known_members, members) and np.array_equal(known_theta, theta):
                return hessian.copy()
        return np.asarray(self._total(lambda batch: [batch.hessian(members, theta, among)])[0])

    def separation(self, members: Indices, theta: Matrix, step: Matrix) -> Separation | None:
        found = self._total(
            lambda batch: batch.margin_summary(members, theta, step)[None],
            lambda a, b: np.vstack([a, b]),
        )
        return proved_separation(found, theta, step)

    def gram(self, members: Indices) -> Matrix:
        return self._form.gram(members)
