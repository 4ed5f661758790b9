"""Two numbers that move together, and whose effects largely cancel. They are one finding."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.types import Vector
from leastwise.effects.averaging import Averager

TOGETHER = 0.8  # the correlation of two variables' parts in the scores


class Offsetting(NamedTuple):
    first: str
    second: str
    correlation: float
    usual: Vector
    """What the first is, on average, in rows with each row's value of the second."""
    excess: Vector
    """How far the first is above that."""
    slope: float
    centres: Vector

    @property
    def name(self) -> str:
        return f"{self.first} and {self.second}"

    def along(self, second: float) -> dict[str, Any]:
        """Give values for both that go together."""
        return {
            self.first: self.centres[0] + self.slope * (second - self.centres[1]),
            self.second: second,
        }

    def apart(self, excess: float) -> dict[str, Any]:
        return {self.first: self.usual + excess}


def find_offsetting(rows: Averager, moves: pd.DataFrame) -> list[Offsetting]:
    """`moves` has the change in the scores when each variable is shuffled, all in one way."""
    numbers = [
        k
        for k in rows.names
        if k in moves and rows.levels(k) is None and not (rows.is_date(k) or rows.two_values(k))
    ]
    correlations: Any = moves[numbers].corr()
    pairs = sorted(combinations(numbers, 2), key=lambda pair: correlations.loc[pair])
    found: list[Offsetting] = []
    for first, second in (pair for pair in pairs if correlations.loc[pair] < -TOGETHER):
        x = pd.DataFrame({k: rows.numbers(k) for k in (first, second)})
        correlation = float(x.corr().to_numpy()[0, 1])
        is_new = not any({first, second} & {*each[:2]} for each in found)
        if is_new and TOGETHER < abs(correlation) < 1 - 1e-9:
            (variance, covariance), centres = (
                x.dropna().cov().to_numpy()[1, ::-1],
                x.dropna().mean().to_numpy(),
            )
            slope = float(covariance / variance)
            usual = centres[0] + slope * np.nan_to_num(x[second].to_numpy() - centres[1])
            found.append(
                Offsetting(
                    first, second, correlation, usual, x[first].to_numpy() - usual, slope, centres
                )
            )
    return found
