"""What solvers, tuning and prediction need to know of a target's distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numba
import numpy as np
from scipy.special import logsumexp

from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Mask, Matrix, Vector

_MATRIX, _VECTOR = numba.float64[:, ::1], numba.float64[::1]
ROW_KERNEL = numba.void(_MATRIX, _VECTOR, _VECTOR, numba.float64, _MATRIX, _MATRIX)
_UNWANTED = np.empty((0, 0))


class Fault(NamedTuple):
    """Rows whose target a family cannot have, and the words that follow the value."""

    rows: Mask
    remedy: str


class Family(ABC):
    """A row's loss is half its deviance, as a function of its `n_scores` linear scores."""

    task: ClassVar[str] = "regression"
    is_quadratic: ClassVar[bool] = False
    """Whether the loss is squared error, so that the rows matter only through their moments."""
    target_range: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    """The least and the greatest that a mean, or a probability, can be."""
    is_canonical = True
    """Whether a row's curvature does not depend on its target, and so is its `information`."""
    separated_step = 1.0
    """About how far a Newton step moves the score of a row that can be fitted perfectly."""
    classes: Array | None = None
    """For classes, the labels that the target's numbers stand for."""
    outcomes: tuple[str, str] | None = None
    """For proportions, the labels that stand for 0 and 1, if the target was given as two."""
    has_trials: ClassVar[bool] = False
    """Whether the target is a proportion, whose weight is its number of trials."""
    counts_events: ClassVar[bool] = False
    """Whether the target times its weight may be a number of events."""
    fixes_variance: ClassVar[bool] = False
    """Whether the mean alone sets the variance, so that data can be overdispersed."""
    fits_dispersion: ClassVar[bool] = False
    """Whether the loss depends on a `dispersion`, which must be estimated with the mean."""
    dispersion: float | None = None
    has_intercept: ClassVar[bool] = True
    """False if a baseline hazard, or some cutpoints, take its place."""
    has_reference_class = True
    """False if every class has a score, so that a constant added to all changes nothing."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def link(self) -> str: ...

    @property
    def kind(self) -> str:
        """Which methods fit it: those for "regression", "classification", "glm" or "survival"."""
        return self.task

    @property
    def arguments(self) -> dict[str, Any]:
        """What an estimator is given to have this family."""
        return {}

    @property
    def settings(self) -> dict[str, Any]:
        """The fields that a model file keeps, beside any classes."""
        return {}

    @property
    def estimated(self) -> dict[str, Any]:
        """The parameters of its own that a fit estimates, by name."""
        return {}

    @property
    def detail(self) -> str:
        """What completes its name in a summary."""
        return ""

    @property
    def labels(self) -> Any:
        """The labels that the target's numbers stand for, or None if it is a quantity."""
        return self.outcomes if self.classes is None else self.classes

    def faults(self, y: Vector) -> list[Fault]:
        return []

    def score_of(self, means: Array) -> Array:
        """Apply the link to means of the target."""
        return means

    def log_probabilities(self, scores: Array) -> Array:
        """For classes, give log probabilities on a last axis. One score of two has none itself."""
        raise NotImplementedError

    @property
    def n_scores(self) -> int:
        return 1

    @abstractmethod
    def score_without_offset(self, rows: DataSource) -> Vector:
        """Give the scores that fit best when every row must have the same."""

    def null_intercepts(self, rows: DataSource) -> Vector:
        """Give the intercepts of the best model with no column."""
        if not rows.has_offset:
            return self.score_without_offset(rows)
        return rows.recall(("null", self), lambda: np.array([self._intercept_by_newton(rows)]))

    def _intercept_by_newton(self, rows: DataSource) -> float:
        def slopes(batch: Rows) -> Vector:
            scores = (batch.offset + intercept)[None]
            curvature = self.evaluate(batch.y, batch.weights, scores)[0, 2]
            return np.array([scores.sum(), curvature])

        exposure = rows.map_reduce(
            lambda batch: logsumexp(batch.offset, b=batch.weights), np.logaddexp
        )
        intercept = float(self.score_without_offset(rows)[0] - exposure + np.log(rows.total_weight))
        low, high, reach = -np.inf, np.inf, 1.0
        for _ in range(200):
            gradient, curvature = rows.map_reduce(slopes)
            low, high = (intercept, high) if gradient > 0 else (low, intercept)
            step = float(np.clip(gradient / (curvature + 1e-200), -reach, reach))
            reach = 2 * reach
            if abs(step) < 1e-8 or abs(gradient) < 1e-90:
                return intercept + step
            intercept = intercept + step if low < intercept + step < high else (low + high) / 2
        return intercept

    def scale(self, rows: DataSource) -> tuple[float, float]:
        """Give a power of 2 near a row's curvature, by which solvers divide the loss. Give too the
        size, in that unit, of the parts that cancel in the loss.
        """
        return 1.0, 0.0

    def constants(self, y: Vector) -> Vector:
        """Give the part of each row's loss that no score changes, which the kernel leaves out."""
        return np.zeros(len(y))

    def information(self, scores: Vector) -> Vector:
        """Give the curvature that each row is expected to have, unless `is_canonical`."""
        raise NotImplementedError

    def deviations(self, means: Array) -> Array:
        """Give the target's standard deviation at some means, up to a common factor."""
        return np.ones(means.shape)

    @abstractmethod
    def inverse_link(self, scores: Array) -> Array:
        """Give the mean of the target or, for classes, each one's probability."""

    @abstractmethod
    def mean_slopes(self, scores: Matrix) -> Array:
        """Give, for each row of scores, the derivative of each mean by each score.

        Of two classes, the one mean is the probability of the second.
        """

    @abstractmethod
    def deviance(self, y: Vector, scores: Array) -> Matrix:
        """Give the deviance of each row (first axis) under each model (second axis)."""

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        """Give a `passable_kernel` of the type `ROW_KERNEL`, and the number that it takes.

        Its arguments are scores, y, weights, that number, totals and curvatures. It overwrites each
        model's `n_scores` rows of scores with minus the weighted gradient. To each model's row of
        totals it adds the weighted sums of its loss, its dual cost, the flattened Hessian of its
        intercepts and, if they can be over 1, its squared curvatures. Scaling the gradient by s
        must cost the dual objective at most (1 - s)² times half the dual cost. Unless curvatures is
        empty, it gets each row's second derivative or, with several scores, the p of which that is
        diag(p) - pp'. A family that has a solver or a `Loss` of its own has no kernel.
        """
        raise NotImplementedError

    def evaluate(
        self, y: Vector, weights: Vector, scores: Matrix, curvatures: Matrix = _UNWANTED
    ) -> Matrix:
        """Run the row kernel, and give its totals."""
        totals = np.zeros((len(scores) // self.n_scores, 3 + self.n_scores**2))
        kernel, parameter = self.row_kernel()
        kernel(scores, y, weights, parameter, totals, curvatures)
        return totals

    def hessian(self, y: Vector, scores: Matrix, sandwiches: Callable[[Matrix], Array]) -> Matrix:
        """Give one model's Hessian, from the cross-products under each row of some weights."""
        curvatures = np.empty(scores.shape)
        self.evaluate(y, np.ones(len(y)), scores, curvatures)
        return np.asarray(sandwiches(curvatures)[0])

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        """Give values for each row (column), all positive if scaling the scores up fits
        it better.
        """
        return -np.abs(scores)
