"""What solvers, tuning and prediction need to know of a target's distribution."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numba
import numpy as np

from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector

_MATRIX, _VECTOR = numba.float64[:, ::1], numba.float64[::1]
ROW_KERNEL = numba.void(_MATRIX, _VECTOR, _VECTOR, numba.float64, _MATRIX, _MATRIX)
_UNWANTED = np.empty((0, 0))


class Family(ABC):
    """A row's loss is half its deviance, as a function of its `n_scores` linear scores."""

    task: ClassVar[str] = "regression"
    is_quadratic: ClassVar[bool] = False
    """Whether the loss is squared error, so that the rows matter only through their moments."""
    classes: Array | None = None
    """For classes, the labels that the target's numbers stand for."""
    has_reference_class = True
    """False if every class has a score, so that a constant added to all changes nothing."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def link(self) -> str: ...

    @property
    def n_scores(self) -> int:
        return 1

    @abstractmethod
    def null_intercepts(self, rows: DataSource) -> Vector:
        """Give the scores of the best model with no column."""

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

    @abstractmethod
    def row_kernel(self) -> tuple[Callable[..., None], float]:
        """Give a `passable_kernel` of the type `ROW_KERNEL`, and the number that it takes.

        Its arguments are scores, y, weights, that number, totals and curvatures. It overwrites each
        model's `n_scores` rows of scores with minus the weighted gradient. To each model's row of
        totals it adds the weighted sums of its loss, its dual cost and, flattened, the Hessian of
        its intercepts. Scaling the gradient by s must cost the dual objective at most (1 - s)²
        times half the dual cost. Unless curvatures is empty, it gets each row's second derivative
        or, with several scores, the p of which that is diag(p) - pp'.
        """

    def evaluate(
        self, y: Vector, weights: Vector, scores: Matrix, curvatures: Matrix = _UNWANTED
    ) -> Matrix:
        """Run the row kernel, and give its totals."""
        totals = np.zeros((len(scores) // self.n_scores, 2 + self.n_scores**2))
        kernel, parameter = self.row_kernel()
        kernel(scores, y, weights, parameter, totals, curvatures)
        return totals

    def hessian(self, y: Vector, scores: Matrix, sandwich: Callable[[Vector], Matrix]) -> Matrix:
        """Give one model's Hessian, from `sandwich` of each row's second derivative."""
        curvatures = np.empty(scores.shape)
        self.evaluate(y, np.ones(len(y)), scores, curvatures)
        return sandwich(curvatures[0])

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        """Give values for each row (column), all positive if scaling the scores up fits
        it better.
        """
        return -np.abs(scores)
