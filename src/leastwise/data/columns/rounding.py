"""Round what a model keeps of its columns, so that it holds no row's exact value."""

import math

import numpy as np

from leastwise.core.types import Vector

_FINEST = 300  # decimal places


def _digits(width: float, parts: float) -> int | None:
    """Give the decimal places at which a width has at least so many steps."""
    if not 0 < width < math.inf:
        return None
    digits = -math.floor(math.log10(width / parts))
    return digits if abs(digits) < _FINEST else None


def near(value: float, width: float, parts: float) -> float:
    """Round a value to a step of which `width` has `parts` or more."""
    digits = _digits(width, parts)
    return float(value) if digits is None else round(float(value), digits)


def by_spacing(knots: Vector) -> list[float]:
    """Round rising values, each by a small share of the way to its nearer neighbour."""
    steps = np.diff(knots)
    spacings = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    return [near(knot, spacing, 20) for knot, spacing in zip(knots, spacings, strict=True)]


def outwards(low: float, high: float, parts: float = 20) -> tuple[float, float]:
    """Widen a range to round ends, each by a step of which it has `parts` or more."""
    digits = _digits(high - low, parts)
    low = float(low)
    high = float(high)
    if digits is None:
        return low, high
    lower = round(low, digits)
    upper = round(high, digits)
    step = 10.0**-digits
    lower = lower if lower <= low else round(lower - step, digits)
    upper = upper if upper >= high else round(upper + step, digits)
    if lower <= 0 < low and 2 * low < high:  # a positive column stays so, as its logarithm needs
        lower = outwards(low, 2 * low, 2)[0]
    return lower, upper


def typical(median: float, is_repeated: bool, low: float, high: float) -> float:
    """Round a median, unless several rows have it: it may be a level, and shows no one row."""
    rounded = near(median, high - low, 1000)
    return rounded if low < rounded < high and not is_repeated else float(median)


def roundest(low: float, high: float) -> float:
    """Give the number with the fewest digits that is over `low`, and not over `high`."""
    if low < 0 <= high:
        return 0.0
    for digits in range(-int(np.log10(max(abs(low), abs(high)))) - 1, 300):
        step = 10.0**-digits
        for candidate in (round(high, digits), round(round(high, digits) - step, digits)):
            if low < candidate <= high:
                return float(candidate)
    return float(high)
