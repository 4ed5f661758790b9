"""The two values between which each row's slope along a column is measured."""

import numpy as np
import pandas as pd

from leastwise.core.types import Mask, Matrix, Vector
from leastwise.effects.averaging import Averager

_STEP, _WIDE_STEP = 1e-5, 0.25  # in standard deviations
_AGREEMENT = 1e-6  # of two steps, a tenfold apart, on the slope of a transform
_MOST_CUTS = 14


def neighbours(rows: Averager, name: str, x: Vector) -> tuple[Vector, Vector]:
    """Give a value below and above each of x, without leaving its range.

    They are close enough to give the derivative. Where some row has none, as at a step or at the 0
    of a square root, they are the nearest values that x takes a little way to each side.
    """
    low = float(np.nanmin(x))
    high = float(np.nanmax(x))
    deviation = float(np.nanstd(x))
    if high == low:
        deviation = abs(low) or 1.0
        low, high = low - deviation, high + deviation
    least = 8 * np.spacing(np.abs(np.nan_to_num(x)))
    step = np.maximum(_STEP * deviation * (1000 if rows.is_date(name) else 1), least)
    is_smooth = not rows.jumps(name)
    for _ in range(_MOST_CUTS if is_smooth and rows.transforms(name) else 0):
        coarse, fine = (_slopes(rows, name, x, each, low, high) for each in (step, step / 10))
        scale = np.abs(fine) + 1e-3 * np.nanmedian(np.abs(fine), axis=0)
        rough: Mask = (np.abs(coarse - fine) > _AGREEMENT * scale).any(axis=1)
        rough &= step > 1e8 * least  # a shorter step would measure only rounding
        if is_smooth := not rough.any():
            break
        step = np.where(rough, step / 10, step)
    values = np.unique(x[~np.isnan(x)])
    if is_smooth or len(values) < 2:
        return np.maximum(x - step, low), np.minimum(x + step, high)
    reach = _WIDE_STEP * deviation
    places = values.searchsorted(x - reach, "right") - 1, values.searchsorted(x + reach)
    below, above = (np.where(np.isnan(x), np.nan, values.take(at, mode="clip")) for at in places)
    return below, above


def _slopes(rows: Averager, name: str, x: Vector, step: Vector, low: float, high: float) -> Matrix:
    """Give each row's slope in each column of the transforms that read x."""
    below = np.maximum(x - step, low)
    above = np.minimum(x + step, high)
    columns = []
    for transform in rows.transforms(name):
        frame = pd.DataFrame({k: rows.column(k).to_numpy() for k in transform.sources}).ffill()
        first, second = (
            np.reshape(
                np.asarray(transform.evaluate(frame.bfill().assign(**{name: each})), float),
                (len(x), -1),
            )
            for each in (np.nan_to_num(below, nan=high), np.nan_to_num(above, nan=high))
        )
        noise = 1e-15 * np.abs(first) / _AGREEMENT
        columns.append(np.where(np.abs(second - first) > noise, second - first, np.nan))
    return np.asarray(np.hstack(columns) / (above - below)[:, None])
