"""The likelihood of rows that are not in memory: the sum of each batch's own."""

from typing import Any

import numpy as np

from leastwise.core.columns import Gram, Standard
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Matrix
from leastwise.solvers.factor import rounding_noise
from leastwise.solvers.logistic.designs import in_memory
from leastwise.solvers.logistic.likelihood import Likelihood, proved_separation
from leastwise.solvers.source import Evaluation, Separation


def likelihood(rows: Rows, n_classes: int, centred: bool, anchored: bool) -> Any:
    """Give the likelihood of any rows."""
    return (in_memory if rows.in_memory else PassingLikelihood)(rows, n_classes, centred, anchored)


def _add(first: list[Any], second: list[Any]) -> list[Any]:
    return [a + b for a, b in zip(first, second, strict=True)]


class PassingLikelihood:
    """Each evaluation is one pass, which also gathers the Hessian at its last parameters."""

    is_quadratic, pass_cost = False, 1e9

    def __init__(self, rows: Rows, n_classes: int, centred: bool, anchored: bool) -> None:
        self._rows, self._form, self.weight = rows, Gram(rows.moments(), centred), rows.total_weight
        self.centred, self.anchored, self.n_scores = centred, anchored, n_classes - anchored
        logs = np.log(rows.class_weights(n_classes)) * centred
        self.null = (logs - logs[0])[anchored:]
        mean, scale = self._form.standard.mean, self._form.standard.scale
        self.standard = Standard(
            mean, scale * (rounding_noise(mean, scale, rows.precision) < 1), np.zeros(0), 0.0, 1.0
        )
        self._last: tuple[Indices, Matrix, Matrix] | None = None

    def _total(self, task: Any, merge: Any = _add) -> Any:
        standard, weight = self.standard, self.weight
        shape = self.n_scores + self.anchored, self.centred, self.anchored

        def on_batch(rows: Rows) -> Any:
            batch = in_memory(rows, *shape)
            batch.restate(standard)
            batch.share = rows.weights / weight
            return task(batch)

        return self._rows.total(on_batch, merge)

    def _pass(self, members: Indices, thetas: Array, everywhere: bool, curved: bool) -> Evaluation:
        def task(batch: Likelihood) -> list[Any]:
            hessian = batch.hessian(members, thetas[-1]) if curved else 0.0
            return [*batch.evaluate(members, thetas, everywhere), hessian]

        *sums, hessian = self._total(task)
        self._last = (members, thetas[-1].copy(), hessian) if curved else self._last
        return Evaluation(*sums)

    def evaluate(self, members: Indices, thetas: Array, everywhere: bool = False) -> Evaluation:
        return self._pass(members, thetas, everywhere, not everywhere and thetas[0].size <= 400)

    def hessian(self, members: Indices, theta: Matrix) -> Matrix:
        last = self._last
        if last is None or not (
            np.array_equal(last[0], members) and np.array_equal(last[1], theta)
        ):
            self._pass(members, theta[None], False, True)
        assert self._last is not None
        return self._last[2].copy()

    def separation(self, members: Indices, theta: Matrix, step: Matrix) -> Separation | None:
        found = self._total(
            lambda batch: batch.margin_summary(members, theta, step)[None],
            lambda a, b: np.vstack([a, b]),
        )
        return proved_separation(found, theta, step)

    def gram(self, members: Indices) -> Matrix:
        return self._form.gram(members)

    def root(self, members: Indices) -> None:
        return None
