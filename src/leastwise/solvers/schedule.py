"""How a path on a working set is cut into batches, how they are checked, and how the set grows."""

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.types import Indices, Mask, Matrix, Vector

BATCH = 8
"""Alphas that share a pass over X."""
_REACH = 0.55  # the least ratio of a batch's last alpha to the last one solved


def next_batch(alphas: Vector, last: float, least_stop: float) -> tuple[Vector, bool]:
    """Give the leading alphas that are within reach of the `last` one solved, and True.

    If none is, give a stop on the way down, and False: that keeps the working set small. No stop
    is made at or below `least_stop`.
    """
    floor = _REACH * last
    if alphas[0] < floor and floor > least_stop:
        return np.array([floor]), False
    return alphas[: max(1, int((alphas >= floor).sum()))], True


def strongest(excess: Vector, held: int, least: int = 50) -> Indices:
    """Give those with an excess, but few enough that a large working set at most triples."""
    candidates = np.flatnonzero(excess > 0)
    ranked = candidates[np.argsort(-excess[candidates], kind="stable")]
    return np.sort(ranked[: max(2 * held, least)])


@kernel
def count_passing(
    pulls: Matrix, margins: Vector, alphas: Vector, limits: Vector, exempt: Mask, excess: Vector
) -> int:
    """Count the leading alphas at which no |pull|, plus its margin of error, is over its limit.

    Raise `excess` to the most by which each is over.
    """
    passed = len(alphas)
    for a in range(len(alphas)):
        alpha, margin, n_over = alphas[a], margins[a], 0
        for j in range(len(limits)):
            over = 0.0 if exempt[j] else abs(pulls[a, j]) + margin - alpha * limits[j]
            n_over += over > 0.0
            excess[j] = max(excess[j], over)
        if n_over:
            passed = min(passed, a)
    return passed
