"""An offset: a known part of each row's score, such as the logarithm of its exposure."""

from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Vector
from leastwise.data import frames
from leastwise.data.arrays import as_numbers
from leastwise.data.variables import Variable

GIVEN = "(offset)"
"""The name of an offset that came as numbers, and so must come again with new rows."""

_WIDEST = 20.0  # on the log scale, a ratio of half a billion


def read_offset(variable: Variable, frame: pd.DataFrame) -> Vector:
    frames.require_columns(frame, variable.sources)
    values = variable.evaluate(frame)
    if not isinstance(values, pd.Series):
        raise InputError(f"The offset {variable.name!r} has several columns. Use one.")
    numbers: Vector = frames.to_numbers(variable.name, values)
    if not (finite := np.isfinite(numbers)).all():
        row = int(finite.argmin())
        cells = " and ".join(f"{name!r} is {frame[name].iloc[row]}" for name in variable.sources)
        raise InputError(
            f"The offset {variable.name} is not a finite number in {np.sum(~finite):,} of "
            f"{len(numbers):,} rows: at row {frame.index[row]}, {cells}. An exposure must be above "
            "0. Correct those rows, or leave them out."
        )
    return numbers


def as_offset(values: Any, n_rows: int) -> Vector:
    """Give an offset for each row, from as many numbers or from one."""
    try:
        return as_numbers(
            np.full(n_rows, values) if np.isscalar(values) else values, "offset", n_rows
        )
    except InputError as error:
        zero = " The logarithm of an exposure of 0 is infinite." * ("infinite" in str(error))
        raise InputError(f"{error}{zero}") from None


def notice_unlogged(variable: Variable, offset: Vector, link: str) -> None:
    """Warn of an offset that is plainly an exposure, and not its logarithm."""
    if link == "log" and offset.min() >= 0 and np.ptp(offset) > _WIDEST:
        logged = "its logarithm" if variable.name == GIVEN else f"log({variable.name})"
        warn(
            f"The offset runs from {offset.min():.3g} to {offset.max():.3g}, and is added to the "
            f"logarithm of the mean. If it is an exposure, give {logged}."
        )
