"""Notice a best alpha that is only the best because the grid ends there."""

import numpy as np

from leastwise.core.types import Vector

_MATTERS = 0.01  # of the least loss
_VISIBLE = 1e-4, 1e-2
"""Of the curve's range: the loss of a nearly exact fit, or of separated classes, falls for ever."""


def describe_short_grid(
    alphas: Vector, losses: Vector, top_is_limit: bool, classes: bool
) -> str | None:
    """Say so, if going past an end of the falling `alphas` would lower the loss enough to matter.

    If `top_is_limit`, no larger alpha changes the model.
    """
    scored = np.isfinite(losses)
    alphas, losses = alphas[scored], losses[scored]
    if len(alphas) < 2:
        return None
    best = int(losses.argmin())
    if best == len(alphas) - 1 and alphas[-1] > 0:
        inward = slice(None, None, -1)
        end = "smallest"
        remedy = "Lower eps, or give smaller alphas."
    elif best == 0 and not top_is_limit:
        inward = slice(int(np.count_nonzero(alphas)))
        end = "largest"
        remedy = "Give larger alphas."
    else:
        return None
    decades = np.abs(np.log10(alphas[inward] / alphas[best]))
    gain = _further_gain(decades, losses[inward])
    if gain > max(_MATTERS * abs(losses[best]), _VISIBLE[classes] * np.ptp(losses)):
        return (
            f"The best alpha, {alphas[best]:.3g}, is at the edge of the grid: it is the {end} "
            f"tried, and the held-out loss is still falling there. {remedy}"
        )
    return None


def _further_gain(decades: Vector, losses: Vector) -> float:
    """Estimate the fall in loss over the next decade, from losses at rising distances inward.

    The slope over the last stretch is continued. Where it is flatter than over the stretch before,
    it is taken to go on flattening at that rate.
    """
    stretch = min(max(0.3, decades[decades > 0].min(initial=np.inf)), decades[-1])
    if stretch == 0:
        return 0.0
    edge, near, far = np.interp([0, stretch, 2 * stretch], decades, losses)
    last, before = near - edge, far - near
    if last >= before or last <= 0:
        return float(last / stretch)
    ratio = last / before
    return float(last * ratio * (1 - ratio ** (1 / stretch)) / (1 - ratio))
