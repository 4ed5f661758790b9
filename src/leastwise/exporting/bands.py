"""Cut a number into the few bands within which its points vary least."""

import numpy as np

from leastwise.core.types import Indices, Vector
from leastwise.data.columns.rounding import roundest

_CLOSE_ENOUGH = 0.75  # points, as a root mean square. Rounding alone costs 0.29


def cuts_for(x: Vector, heights: Vector, most: int) -> list[float]:
    """Give round numbers at which to cut some rising values, by dynamic programming."""
    starts = np.flatnonzero(np.append(True, x[1:] > x[:-1]))
    ends = np.append(starts, len(x))
    heights = np.nan_to_num(heights - np.nanmean(heights))
    sums, squares = (np.append(0.0, each.cumsum())[ends] for each in (heights, heights**2))
    counts = ends - ends[:, None]
    within = squares - squares[:, None] - (sums - sums[:, None]) ** 2 / np.maximum(counts, 1)
    within[counts <= 0] = np.inf
    best, choices = within[0], list[Indices]()
    while best[-1] > _CLOSE_ENOUGH**2 * len(x) and len(choices) + 1 < min(most, len(starts)):
        totals = best[:, None] + within
        choices.append(totals.argmin(axis=0))
        best = totals.min(axis=0)
    cuts, at = [], len(starts)
    for choice in reversed(choices):
        at = choice[at]
        cuts.append(roundest(x[starts[at] - 1], x[starts[at]]))
    return cuts[::-1]
