"""A family's mean loss on some data, with its gradient and its Hessian.

Parameters are a matrix with a row for the intercept and then one for each of the `working_set`, in
standard units, and a column for each score. A Hessian follows that matrix row by row.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from leastwise.core.families.base import Family
from leastwise.core.matrix import standardized
from leastwise.core.matrix.base import ColumnStats, StandardizedMatrix, rounding_noise
from leastwise.core.moments import Moments
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices, Matrix, Vector, reciprocal

_CHEAP_HESSIAN = 400  # parameters: up to here, a Hessian costs less than another pass would


class Evaluation(NamedTuple):
    """Each field has a first axis over the parameter matrices given. See `Family.evaluate`."""

    losses: Vector
    gradients: Array
    """They point downhill."""
    dual_costs: Vector
    curvatures: Array
    """The Hessian of the intercepts."""
    curvature_squares: Vector


class NullModel(NamedTuple):
    """The intercepts of the model with no column, and what `Family.scale` gives."""

    intercepts: Vector
    unit: float = 1.0
    magnitude: float = 0.0


class Loss(ABC):
    """The mean loss, in a `unit` that keeps the curvature near 1 whatever the target's scale.

    Under squared error the target is centred, so the intercept stays at 0.
    """

    stats: ColumnStats
    pass_cost = 1.0
    n_intercepts = 1
    """The rows of the parameters that come before those of the working set."""
    whole_gram: Matrix | None = None
    """The Gram matrix of every standard column, where that is all that the loss needs."""

    def __init__(self, rows: DataSource | NullModel, family: Family, fit_intercept: bool) -> None:
        self.family, self.n_scores = family, family.n_scores
        self.fit_intercept = fit_intercept and not family.is_quadratic
        if isinstance(rows, DataSource):
            null = family.null_intercepts(rows) if self.fit_intercept else np.zeros(self.n_scores)
            rows = NullModel(null, *family.scale(rows))
        self.null_model = rows
        self.null, self.unit, self.magnitude = rows

    @property
    def on_rows(self) -> "RowLoss | None":
        """The loss with its rows and its matrix, if it holds them."""
        return None

    def rows(self) -> "RowLoss":
        """Give `on_rows`, for a solver that was chosen because there are such."""
        assert self.on_rows is not None
        return self.on_rows

    @abstractmethod
    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation: ...

    @abstractmethod
    def full_gradient(self, working_set: Indices, thetas: Array) -> tuple[Array, Vector]:
        """Give the gradients by every column but the working set, and bounds on their error."""

    @abstractmethod
    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        """Give the Hessian by the intercepts and the working set, or only those `among` them."""

    @abstractmethod
    def gram(self, working_set: Indices) -> Matrix:
        """Give the Gram matrix of standard columns."""

    def over_batches(self, task: Callable[["RowLoss"], Any], merge: Any = operator.add) -> Any:
        """Merge the results of `task` on the loss of each batch of rows."""
        raise NotImplementedError

    def information(self, working_set: Indices, theta: Matrix) -> Matrix:
        """Give the Hessian that the model expects, whose inverse is the covariance."""

        def of_batch(batch: RowLoss) -> Matrix:
            weights = batch.family.information(batch.scores(working_set, theta[None])[0])
            return batch.matrix.sandwich(working_set, batch.share * weights)

        if self.family.is_canonical:
            return self.hessian(working_set, theta)
        return np.asarray(self.over_batches(of_batch))

    def largest_curvature(self, working_set: Indices, theta: Matrix) -> float:
        def of_batch(batch: RowLoss) -> float:
            scores = batch.scores(working_set, theta[None])
            batch.family.evaluate(
                batch.y, batch.share, scores, curvatures := np.empty(scores.shape)
            )
            return float(curvatures.max() / batch.unit)

        return float(self.over_batches(of_batch, max))

    def free_intercepts(self) -> Array:
        """Say which intercepts move. With no reference class, the first stays at 0."""
        return self.fit_intercept & (
            (np.arange(self.n_scores) > 0) | self.family.has_reference_class
        )

    def original_units(self, working_set: Indices, thetas: Array) -> CoefPath:
        """Give parameter matrices as models. A reference class among several gets a row of 0."""
        stats = self.stats
        values = thetas[:, 1:].transpose(0, 2, 1) * stats.inverse_scale()[working_set]
        intercepts = thetas[:, 0] - values @ stats.mean[working_set]
        intercepts += stats.target_mean * self.family.is_quadratic
        if self.n_scores == 1:
            values = values[:, 0]
            intercepts = intercepts[:, 0]
        elif self.family.has_reference_class:
            values = np.pad(values, ((0, 0), (1, 0), (0, 0)))
            intercepts = np.pad(intercepts, ((0, 0), (1, 0)))
        else:
            intercepts -= intercepts.mean(axis=1, keepdims=True)
        return CoefPath(len(stats.scale), working_set, values, intercepts)


class RowLoss(Loss):
    """The loss of one batch."""

    def __init__(
        self, rows: DataSource | NullModel, family: Family, batch: Rows, matrix: StandardizedMatrix,
        part: float = 1.0,
    ) -> None:  # fmt: skip
        """`part` is the batch's share of the weight of all the rows."""
        super().__init__(rows, family, matrix.fit_intercept)
        self.matrix = matrix
        self.stats = matrix.stats
        self.pass_cost = matrix.pass_cost
        self.batch = batch
        self.y = matrix.target if family.is_quadratic else batch.y
        self.share = matrix.share if part == self.unit else matrix.share * (part / self.unit)
        self.offset = np.empty(0) if batch.all_offset is None else batch.offset
        self._constant = float(self.share @ family.constants(self.y)) if self.magnitude else 0.0

    @property
    def on_rows(self) -> "RowLoss | None":
        return self

    def over_batches(self, task: Callable[["RowLoss"], Any], merge: Any = operator.add) -> Any:
        return task(self)

    def products(self, working_set: Indices, thetas: Array) -> Matrix:
        """Give each model's scores without the offset in turn, a column for each row of data."""
        flat = thetas.transpose(0, 2, 1).reshape(-1, 1 + len(working_set))
        return self.matrix.matvec(working_set, flat[:, 1:], flat[:, 0])

    def scores(self, working_set: Indices, thetas: Array) -> Matrix:
        scores = self.products(working_set, thetas)
        if len(self.offset):
            scores += self.offset
        return scores

    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation:
        flat = thetas.transpose(0, 2, 1).reshape(-1, 1 + len(working_set))
        m = self.n_scores
        by_block = {}

        def to_residuals(at: slice, scores: Matrix) -> None:
            if len(self.offset):
                scores += self.offset[at]
            by_block[at.start] = self.family.evaluate(self.y[at], self.share[at], scores)

        sums, products = self.matrix.round_trip(working_set, flat[:, 1:], flat[:, 0], to_residuals)
        gradients = np.empty(thetas.shape)
        gradients[:, 0] = sums.reshape(-1, m) * self.fit_intercept
        gradients[:, 1:] = products.reshape(len(thetas), m, len(working_set)).transpose(0, 2, 1)
        totals = np.add.reduce([by_block[start] for start in sorted(by_block)])
        losses = np.maximum(totals[:, 0] + self._constant, 0.0)
        curvatures = totals[:, 2:-1].reshape(-1, m, m)
        return Evaluation(losses, gradients, totals[:, 1], curvatures, totals[:, -1] / self.unit)

    def full_gradient(self, working_set: Indices, thetas: Array) -> tuple[Array, Vector]:
        residuals = self.scores(working_set, thetas)
        shape = (len(thetas), self.n_scores, -1)
        self.family.evaluate(self.y, self.share, residuals)
        gradients, errors = self.matrix.screen(residuals, working_set)
        return gradients.reshape(shape).transpose(0, 2, 1), errors.reshape(shape[:2]).max(axis=1)

    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        columns = working_set if among is None else among
        return self.family.hessian(
            self.y,
            self.scores(working_set, theta[None]),
            lambda weights: self.matrix.sandwiches(columns, self.share * weights),
        )

    def gram(self, working_set: Indices) -> Matrix:
        return self.matrix.gram(working_set)


def _standard_gram(
    moments: Moments, fit_intercept: bool, rounding: Vector | float
) -> tuple[ColumnStats, Matrix]:
    products = moments.products(fit_intercept)
    mean = moments.mean * fit_intercept
    scale = np.sqrt(products.diagonal())
    scale[:-1] *= rounding_noise(mean[:-1], scale[:-1], rounding) < 1
    inverse = reciprocal(scale[:-1])
    gram = products[:-1, :-1] * inverse
    gram *= inverse[:, None]
    return ColumnStats(
        mean[:-1], scale[:-1], products[-1, :-1] * inverse, mean[-1], scale[-1]
    ), gram


class MomentsLoss(Loss):
    """Squared error, from the Gram matrix of every column."""

    whole_gram: Matrix

    def __init__(self, rows: DataSource, family: Family, fit_intercept: bool) -> None:
        super().__init__(rows, family, fit_intercept)
        self.stats, self.whole_gram = rows.recall(
            ("gram", fit_intercept),
            lambda: _standard_gram(rows.moments(), fit_intercept, rows.rounding),
        )

    def gram(self, working_set: Indices) -> Matrix:
        return self.whole_gram.take(working_set, axis=0).take(working_set, axis=1)

    def full_gradient(self, working_set: Indices, thetas: Array) -> tuple[Array, Vector]:
        gradients = self.stats.correlations - thetas[:, 1:, 0] @ self.whole_gram[working_set]
        return gradients[:, :, None], np.zeros(len(thetas))

    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation:
        gradients = np.zeros(thetas.shape)
        gradients[:, 1:] = self.full_gradient(working_set, thetas)[0][:, working_set]
        explained = thetas[:, 1:, 0] * (self.stats.correlations[working_set] + gradients[:, 1:, 0])
        squares = np.maximum(self.stats.target_norm**2 - explained.sum(axis=1), 0)
        ones = np.ones(len(thetas))
        return Evaluation(squares / 2, gradients, squares, ones[:, None, None].copy(), ones)

    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        gram = self.gram(working_set if among is None else among)
        hessian = np.eye(1 + len(gram))
        hessian[1:, 1:] = gram
        return hessian


class StreamedLoss(Loss):
    """The sum of each batch's loss. An evaluation also gathers the Hessian of its middle model."""

    pass_cost = 1e9

    def __init__(
        self,
        rows: DataSource,
        family: Family,
        fit_intercept: bool,
        whiten: Callable[[Rows], Rows] | None,
    ) -> None:
        super().__init__(rows, family, fit_intercept)
        self._rows, self._whiten = rows, whiten
        self.stats, self._gram = _standard_gram(rows.moments(), fit_intercept, rows.rounding)
        if whiten is not None:  # its columns have mean 0 and are orthonormal
            self._gram = np.eye(whiten(Rows(self.stats.mean[None], np.zeros(1))).n_columns)
            zeros = np.zeros(len(self._gram))
            self.stats = ColumnStats(zeros, zeros + 1, zeros, 0.0, 1.0)
        self._last: tuple[Indices, Matrix, Matrix] | None = None

    def over_batches(self, task: Callable[[RowLoss], Any], merge: Any = operator.add) -> Any:
        stats = self.stats
        weight = self._rows.total_weight
        whiten = self._whiten
        family = self.family
        fit_intercept = self.fit_intercept
        null = self.null_model

        def on_batch(rows: Rows) -> Any:
            rows = rows if whiten is None else whiten(rows)
            matrix = standardized(rows, fit_intercept, False, stats)
            return task(RowLoss(null, family, rows, matrix, rows.total_weight / weight))

        return self._rows.map_reduce(on_batch, merge)

    def _total(self, task: Callable[[RowLoss], list[Any]]) -> list[Any]:
        return list(self.over_batches(task, lambda first, second: list(map(np.add, first, second))))

    def evaluate(self, working_set: Indices, thetas: Array) -> Evaluation:
        middle = thetas[len(thetas) // 2].copy()
        if middle.size > _CHEAP_HESSIAN:
            return Evaluation(*self._total(lambda batch: [*batch.evaluate(working_set, thetas)]))
        *sums, hessian = self._total(
            lambda batch: [*batch.evaluate(working_set, thetas), batch.hessian(working_set, middle)]
        )
        self._last = working_set, middle, hessian
        return Evaluation(*sums)

    def full_gradient(self, working_set: Indices, thetas: Array) -> tuple[Array, Vector]:
        gradients, errors = self._total(lambda batch: [*batch.full_gradient(working_set, thetas)])
        return gradients, errors

    def hessian(self, working_set: Indices, theta: Matrix, among: Indices | None = None) -> Matrix:
        if self._last is not None and among is None:
            known_members, known_theta, hessian = self._last
            if np.array_equal(known_members, working_set) and np.array_equal(known_theta, theta):
                return hessian.copy()
        return np.asarray(self._total(lambda batch: [batch.hessian(working_set, theta, among)])[0])

    def gram(self, working_set: Indices) -> Matrix:
        return self._gram[np.ix_(working_set, working_set)]
