"""An offset: a known part of each row's score, such as the logarithm of its exposure."""

import re
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from leastwise.core.errors import InputError, warn
from leastwise.core.options import either
from leastwise.core.types import Array, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_numbers
from leastwise.data.formulas.variables import Variable

GIVEN = "(offset)"
"""The name of an offset that came as numbers, and so must come again with new rows."""

_WIDEST = 20.0  # on the log scale, a ratio of half a billion
_SURE = 10.0  # a gain in log-likelihood


def read_offset(variable: Variable, frame: pd.DataFrame, no_exposure: bool = False) -> Vector:
    """Compute an offset. With `no_exposure` it may be minus infinity, the logarithm of 0."""
    frames.require_columns(frame, variable.sources)
    values = variable.evaluate(frame)
    if not isinstance(values, pd.Series):
        raise InputError(f"The offset {variable.name!r} has several columns. Use one.")
    numbers: Vector = frames.to_numbers(variable.name, values)
    if not (finite := np.isfinite(numbers) | (no_exposure & (numbers < 0))).all():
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


def notice_scale(variable: Variable, offset: Vector, y: Array, link: str) -> None:
    """Refuse a column of exposures that was not logged. Warn of what only may be such a slip."""
    logged = re.search(r"log|\bln", variable.name, re.IGNORECASE)
    if link == "identity" and variable.name.startswith("log(") and not (y % 1 + (y < 0)).any():
        warn(
            f"The target looks like counts, and {variable.name} like their exposure, but this is "
            f"least squares. For a model of rates, use {either('a GLM', '--family poisson')}."
        )
    if link != "log" or offset.min() < 0:
        return
    unnamed = variable.name == GIVEN
    if np.ptp(offset) > _WIDEST or (not (logged or unnamed) and _logarithm_fits(offset, y)):
        bare = type(variable) is Variable and not (logged or unnamed)
        message = (
            f"The offset runs from {offset.min():.3g} to {offset.max():.3g}, and is added to the "
            "logarithm of the mean. If it is an exposure, give "
            f"{'its logarithm' if unnamed else f'log({variable.name})'}."
        )
        if bare:
            raise InputError(f"{message} If it is a logarithm already, give I({variable.name}).")
        warn(message)


def _logarithm_fits(offset: Vector, y: Vector) -> bool:
    """Say whether the target surely follows the offset better than its exponential."""
    if offset.min() <= 0 or not y.any():
        return False
    gain = y @ (log_softmax(np.log(offset)) - log_softmax(offset)) / y.sum()
    return bool(gain * np.count_nonzero(y) > _SURE)
