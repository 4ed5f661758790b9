"""The distinct values of a column, which merge to the same result however the rows are batched."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.types import Vector

_MOST_WHOLE, _MOST_OTHERS = 2**18, 2**12  # values: whole numbers may be labels, and so stay exact


@dataclass(frozen=True)
class Histogram:
    """Where the values are too many, they lose their last bits until they are few enough."""

    values: Vector
    weights: Vector
    low: float
    high: float
    is_whole: bool
    lost_bits: int = 0

    @classmethod
    def of(cls, values: Vector, weights: Vector) -> "Histogram":
        if not len(values):
            return cls(values, weights, np.inf, -np.inf, True)
        order = slice(None) if weights.min() == weights.max() else values.argsort()
        values = np.sort(values) + 0.0  # so that no zero has a sign
        is_whole = bool((np.rint(values) == values).all())
        return cls(values, weights[order], values[0], values[-1], is_whole)._tidied()

    def __add__(self, other: "Histogram") -> "Histogram":
        values = np.append(self.values, other.values)
        order = values.argsort(kind="stable")
        return Histogram(
            values[order],
            np.append(self.weights, other.weights)[order],
            min(self.low, other.low),
            max(self.high, other.high),
            self.is_whole and other.is_whole,
            max(self.lost_bits, other.lost_bits),
        )._tidied()

    def _tidied(self) -> "Histogram":
        """Join the sorted values that are equal, or that must be made so."""
        if not len(self.values):
            return self
        bits = self.values.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        most = _MOST_WHOLE if self.is_whole else _MOST_OTHERS
        lost = self.lost_bits
        if np.count_nonzero(changes >> lost) >= most:
            lost = int(np.partition(changes, -most)[-most]).bit_length()
        starts = np.flatnonzero(np.append(True, changes >> lost))
        values = (bits[starts] >> lost << lost).view(np.float64)
        weights = np.add.reduceat(self.weights, starts)
        return Histogram(values, weights, self.low, self.high, self.is_whole, lost)
