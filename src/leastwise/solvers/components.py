"""Principal-components regression and partial least squares, for every number of components.

Both work on the singular value decomposition A = U diag(d) V' of the columns, with q = U'y. There
the first keeps the leading coordinates, and the second solves diag(d) t = q on a Krylov space.
"""

from collections.abc import Callable

import numpy as np

from leastwise.core.path import CoefPath
from leastwise.core.threads import checkpoint
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.spectrum import Spectrum

Components = Callable[[Vector, Vector, int], Matrix]
"""From d, q and the most components wanted to t, with a row for 0 components, for 1, and so on."""


def principal_components(d: Vector, q: Vector, most: int) -> Matrix:
    return np.tri(min(most, len(d)) + 1, len(d), -1) * (q / d)


def partial_least_squares(d: Vector, q: Vector, most: int) -> Matrix:
    """Take each direction from the residual's gradient, with scores orthogonal to earlier ones.

    It ends early where it has reached the least-squares fit, to within rounding.
    """
    most = min(most, len(d))
    scores = np.empty((most, len(d)))
    fits = np.zeros((most + 1, len(d)))
    residual = q.copy()
    directions = np.empty(scores.shape)
    for k in range(most):
        checkpoint()
        if np.linalg.norm(residual) <= 1e-14 * np.linalg.norm(q):
            return fits[: k + 1]
        if (direction := _orthonormal(d / d[0] * residual, directions[:k])) is None:
            return fits[: k + 1]
        if (score := _orthonormal(d / d[0] * direction, scores[:k])) is None:
            return fits[: k + 1]
        directions[k], scores[k] = direction, score
        residual -= (residual @ score) * score
        fits[k + 1] = fits[k] + (q @ score) * score / d
    return fits


def _orthonormal(vector: Vector, basis: Matrix) -> Vector | None:
    """Give the direction that a vector adds to orthonormal rows, or None if it adds none."""
    length = np.linalg.norm(vector)
    for _ in range(2):  # the second pass removes the rounding error of the first
        vector = vector - basis @ vector @ basis
    left = np.linalg.norm(vector)
    return vector / left if left > 1e-14 * length else None


def component_path(spectrum: Spectrum, components: Components, most: int) -> CoefPath:
    coordinates = components(spectrum.d, spectrum.q, most)
    left = np.sum((spectrum.q - spectrum.d * coordinates) ** 2, axis=1)
    rss = spectrum.total_weight * (spectrum.unexplained + left)
    return spectrum.models(coordinates, n_components=np.arange(len(rss)), rss=rss)
