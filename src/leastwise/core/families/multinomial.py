"""The likelihood of three or more classes. The target holds their numbers."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax, softmax

from leastwise.core.families import class_kernels
from leastwise.core.families.base import Family
from leastwise.core.families.binomial import TwoClasses
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Matrix, Vector


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """With `reference`, the first class scores 0 and has no row."""

    classes: Array = field(default_factory=lambda: np.empty(0))
    reference: bool = False
    task = "classification"
    target_range = (0.0, 1.0)

    name, link = "multinomial", "softmax"

    @property
    def has_reference_class(self) -> bool:  # type: ignore[override]
        return self.reference

    @property
    def n_scores(self) -> int:
        return len(self.classes) - self.has_reference_class

    def score_without_offset(self, rows: DataSource) -> Vector:
        logs = np.log(rows.class_weights(len(self.classes)) + 1e-300)
        return np.asarray(logs - logs[0])[self.has_reference_class :]

    def log_probabilities(self, scores: Array) -> Array:
        return np.asarray(log_softmax(scores, -1))

    def inverse_link(self, scores: Array) -> Array:
        return np.asarray(np.exp(self.log_probabilities(scores)))

    def mean_slopes(self, scores: Matrix) -> Array:
        p = self.inverse_link(scores)
        return np.asarray(p[:, :, None] * (np.eye(len(self.classes)) - p[:, None]))

    def deviance(self, y: Vector, scores: Array) -> Matrix:
        return np.asarray(
            -2 * self.log_probabilities(scores)[np.arange(len(y)), :, y.astype(np.intp)]
        )

    def row_kernel(self) -> tuple[Callable[..., None], float]:
        return class_kernels.softmax, float(self.has_reference_class)

    def by_class(self, scores: Matrix) -> Matrix:
        """Give one model's scores with a row for every class."""
        return (
            np.vstack([np.zeros(scores.shape[1]), scores]) if self.has_reference_class else scores
        )

    def hessian(self, y: Vector, scores: Matrix, sandwiches: Callable[[Matrix], Array]) -> Matrix:
        """Sum over pairs of classes, each a weighted Gram matrix. No term is ever subtracted."""
        m, skip = self.n_scores, self.has_reference_class
        probabilities = softmax(self.by_class(scores), axis=0)
        hessian = np.empty(0)
        for a in range(-skip, m - 1):
            later = np.arange(a + 1, m)
            products = sandwiches(probabilities[a + skip] * probabilities[a + skip + 1 :])
            size = products.shape[1]
            hessian = hessian if hessian.size else np.zeros((size, m, size, m))
            hessian[:, later, :, later] += products
            if a >= 0:
                hessian[:, a, :, a] += products.sum(axis=0)
                hessian[:, a, :, later] = hessian[:, later, :, a] = -products
        return hessian.reshape(len(hessian) * m, -1)

    def margins(self, y: Vector, scores: Matrix) -> Matrix:
        """Give how far each row's own class scores above each of the others."""
        scores = self.by_class(scores)
        codes = y.astype(np.intp)
        rows = np.arange(len(y))
        others = (codes + np.arange(1, len(scores))[:, None]) % len(scores)
        return np.asarray(scores[codes, rows] - scores[others, rows])


def family_of_classes(classes: Array, reference: bool = False) -> Family:
    """Of two classes, the first is always the reference."""
    return TwoClasses(classes=classes) if len(classes) == 2 else Multinomial(classes, reference)
