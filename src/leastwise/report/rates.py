"""How well a model of counts or rates sorts held-out rows: tenths, lift and Gini."""

from typing import NamedTuple

import numpy as np

from leastwise.comparing.held_out import HeldOut
from leastwise.core.types import Vector
from leastwise.report import naming
from leastwise.report.document import Grid, number, percent, rounded, told_apart
from leastwise.results.result import FitResult


def is_of_rates(result: FitResult) -> bool:
    family = result.family
    is_amount = family.name == "gamma" and naming.exposure_name(result) is None
    return family.kind == "glm" and family.link == "log" and not is_amount


class Tenths(NamedTuple):
    """Equal parts of the exposure, from the lowest predicted rate up. A row may lie in two."""

    exposure: float
    actual: Vector
    expected: Vector
    """Both are rates."""
    gini: float

    @classmethod
    def of(cls, rows: HeldOut) -> "Tenths":
        _, places = np.unique(rows.means / rows.exposures, return_inverse=True)
        exposure, actual, expected = (
            np.append(0.0, np.bincount(places, rows.weights * each).cumsum())
            for each in (rows.exposures, rows.y, rows.means)
        )
        ends = np.linspace(0, exposure[-1], 11)
        area = np.trapezoid(actual / (actual[-1] or 1.0), exposure / exposure[-1])
        rates = (np.diff(np.interp(ends, exposure, each)) / ends[1] for each in (actual, expected))
        return cls(float(ends[1]), *rates, float(1 - 2 * area))  # type: ignore[call-arg]


def answer(result: FitResult, rows: HeldOut, opening: str) -> str:
    tenths, what = Tenths.of(rows), naming.rate_name(result)
    mean, low, high = told_apart([tenths.actual.mean(), *tenths.actual[[0, -1]]])
    if not result.terms_in_use:
        return f"The mean of {what} is {mean}, and the model gives every row that."
    part = "of the rows" if naming.exposure_name(result) is None else "of the exposure"
    return (
        f"{opening}, {what} was {high} in the tenth {part} that the model ranks highest, and {low} "
        f"in the lowest. Over all it was {mean}."
    )


def in_brief(rows: HeldOut) -> str:
    tenths = Tenths.of(rows)
    lift = tenths.actual[-1] / (tenths.actual.mean() or np.nan)
    return (
        f"Its highest tenth has {rounded(lift)} times the mean (the lift), and its Gini index is "
        f"{tenths.gini:.2f}, where chance gives 0. In all, the actual total is "
        f"{percent(tenths.actual.sum() / tenths.expected.sum())} of the expected one."
    )


def by_tenths(result: FitResult, rows: HeldOut) -> Grid:
    tenths = Tenths.of(rows)
    header = ["tenth", "actual", "expected", "actual / expected", "lift"]
    lines = [
        [
            str(k + 1) + {0: " (lowest)", 9: " (highest)"}.get(k, ""),
            rounded(actual), rounded(expected),
            f"{actual / expected:.2f}", f"{actual / (tenths.actual.mean() or np.nan):.2f}",
        ]
        for k, (actual, expected) in enumerate(zip(tenths.actual, tenths.expected, strict=True))
    ]  # fmt: skip
    name = naming.exposure_name(result)
    size = f"{number(tenths.exposure)} {'rows' if name is None else f'of {name}'}"
    note = f"Each tenth has {size}. Its lift is its actual figure over that of all rows."
    return Grid(
        f"Actual against expected {naming.rate_name(result)}, by predicted tenths",
        header,
        lines,
        note,
    )
