"""Bayesian model averaging under Zellner's g-prior: what both of its methods share.

With a flat prior on the intercept and on log sigma, a model of rank k that leaves the share u of
the variance has the marginal likelihood (1 + g)^(-k/2) (1 + g u)^(-(n-1)/2), up to a constant.
A model with a term that adds nothing to the terms before it has prior probability 0.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.core.types import Mask, Matrix, Vector
from leastwise.solvers.selection.space import GRAM_FLOOR, Space


@dataclass(frozen=True)
class Prior:
    """A model's log prior is the sum of `by_term` over its terms, plus `by_size`."""

    g: float
    by_term: Vector
    by_size: Vector
    banned: Mask


@dataclass(frozen=True)
class Posterior:
    """Moments of the standard coefficients for a target of length 1, and the likeliest models."""

    inclusion: Vector
    mean: Vector
    square: Vector
    models: list[tuple[tuple[int, ...], float]]
    errors: Vector
    """The Monte Carlo standard error of each inclusion probability."""


def augmented_gram(space: Space) -> tuple[Matrix, Vector]:
    """Give the Gram matrix of the columns and the unit target, and each column's least pivot."""
    A = space.gram_with_target()
    A[-1, :-1] = A[:-1, -1] = A[-1, :-1] / (space.stats.target_norm or 1.0)
    A[-1, -1] = 1.0
    return A, np.maximum(4 * space.noise**2, GRAM_FLOOR)
