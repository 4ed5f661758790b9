"""Parameters at several alphas, what is known of them, and guesses at other alphas."""

from typing import NamedTuple

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector

_FARTHEST = 12.0  # how many times the spacing of two solutions a line through them is followed


class Points(NamedTuple):
    """Each field has a row for each alpha. Losses and gradients are as in an `Evaluation`."""

    alphas: Vector
    xs: Matrix
    gradients: Matrix
    losses: Vector
    objectives: Vector
    dual_costs: Vector
    curvatures: Array
    curvature_squares: Vector

    def take(self, lanes: Indices | Mask | slice) -> "Points":
        return Points(*(field[lanes] for field in self))


def put(record: tuple[Array, ...], lanes: Indices | Mask, others: tuple[Array, ...]) -> None:
    """Overwrite some rows of every field."""
    for field, values in zip(record, others, strict=True):
        field[lanes] = values


class WarmStart(NamedTuple):
    """Solutions to go on from, the latest last."""

    alphas: Vector
    xs: Array
    gradients: Array
    losses: Vector

    def then(self, later: "WarmStart") -> "WarmStart":
        """Give later solutions, after one of these if they are too few to draw a line through."""
        others = np.flatnonzero(self.alphas != later.alphas[0])[-1:]
        if later.alphas.min() < later.alphas.max() or len(others) == 0:
            return later
        return WarmStart(
            *(np.concatenate([a[others], b]) for a, b in zip(self, later, strict=True))
        )

    def guess(self, alphas: Vector) -> tuple[Matrix, Indices]:
        """Give weights that mix these solutions into one at each alpha, and which is nearest.

        The weights follow the line through the nearest two that are not too close together.
        """
        known = self.alphas[::-1]
        offsets = alphas[:, None] - known
        lanes = np.arange(len(alphas))
        nearest = np.abs(offsets).argmin(axis=1)
        distances = offsets[lanes, nearest]
        spacings = known - known[nearest, None]
        usable = _FARTHEST * np.abs(spacings) > np.abs(distances)[:, None]
        second = np.where(usable, np.abs(offsets), np.inf).argmin(axis=1)
        along = distances / np.where(usable, spacings, np.inf)[lanes, second]
        weights = np.zeros(offsets.shape)
        weights[lanes, nearest] = 1 - along
        weights[lanes, second] += along
        return weights[:, ::-1], len(known) - 1 - nearest
