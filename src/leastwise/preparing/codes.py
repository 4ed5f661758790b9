"""Codes for missing: repeated values, such as -999 or 9999, far from all the others."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, Weight, in_words, warn
from leastwise.core.options import either, option
from leastwise.core.types import Array, Vector
from leastwise.data.columns import dates, frames
from leastwise.data.columns.column import Column
from leastwise.data.columns.replay import Columns
from leastwise.data.formulas.variables import CodeIndicator, Variable
from leastwise.preparing.columns import in_blocks, numeric_names, quantities

_USUAL_CODE = re.compile(r"-?(9+[6-9]|99+0+|888+|777+|9+\.9+)|-[7-9]|-(77|88)")
_MOST_CODES = 3  # at each end of a column
_FAR = 5.0  # times the range of the other values: so far away, any repeated value is a code
_SPIKE = 0.15  # the least such distance of a usual code, which must then outnumber its neighbours


def with_codes(frame: pd.DataFrame, columns: Columns) -> dict[str, Column]:
    """Find each column's codes."""
    found = dict(columns)
    for names in in_blocks(numeric_names(frame, columns), len(frame)):
        values = quantities(frame, names, columns)
        ends = np.fmin.reduce(values), np.fmax.reduce(values)
        repeated = np.maximum(*(np.sum(values == end, axis=0) for end in ends)) > 1
        for j in np.flatnonzero(repeated):
            if codes := _find_codes(values[:, j], in_target=False):
                found[names[j]] = replace(columns[names[j]], codes=codes)
    return found


def notice_codes(frame: pd.DataFrame, columns: Columns) -> None:
    described = []
    for name, column in columns.items():
        if column.codes:
            count = np.sum(frames.is_among(frames.to_quantities(name, frame[name]), column.codes))
            spelt = in_words([_spelt(code, column) for code in column.codes])
            described.append(f"{spelt} in {name!r} ({count:,} rows)")
    if described:
        more = [f"those of {len(described) - 8:,} more columns"] * (len(described) > 8)
        warn(
            "A repeated value far from all the others is a code for missing or a cap, and gets an "
            f"effect of its own: {in_words([*described[:8], *more])}.",
            weight=Weight.OF_ROWS,
        )


def refuse_target_codes(name: str, values: Vector) -> None:
    if codes := _find_codes(values, in_target=True):
        coded = frames.is_among(values, codes)
        spelt = [_spelt(code, Column()) for code in codes]
        others = values[~coded]
        remove = either("make those cells NaN", "pass " + " ".join(f"--na {k}" for k in spelt))
        raise InputError(
            f"The target {name!r} is {' or '.join(spelt)} in {coded.sum():,} of its rows, and "
            f"otherwise from {np.nanmin(others):g} to {np.nanmax(others):g}. If that is a code for "
            f"missing, {remove}. If it is a real value, use {option('use', name)}."
        )


def code_indicators(columns: Mapping[str, Column]) -> list[Variable]:
    return [
        CodeIndicator(f"{name}={_spelt(code, column)}", column=name, code=code)
        for name, column in columns.items()
        for code in column.codes
    ]


def _spelt(code: float, column: Column) -> str:
    if column.kind == "date":
        return str(dates.from_days(code).astype("datetime64[D]"))
    return f"{code:.15g}" if code % 1 == 0 else f"{code:.7g}"


def _find_codes(numbers: Vector, in_target: bool) -> tuple[float, ...]:
    """Give the most values at the two ends that are all codes, beside those between them."""
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < 3:
        return ()
    steps = np.diff(values)
    # A cut is worth trying only below a value under 0, or at a step that is wide for the rest.
    reach = _SPIKE * (steps[_MOST_CODES:-_MOST_CODES].sum() or steps.min())
    sizes = range(1, min(_MOST_CODES, len(steps)) + 1)
    lows = [0, *(k for k in sizes if steps[k - 1] > reach or values[k - 1] < 0 <= values[k])]
    highs = [0, *(k for k in sizes if steps[-k] > reach)]
    for low, high in sorted(product(lows, highs), key=lambda pair: -sum(pair))[:-1]:
        rest = slice(low, len(values) - high)
        ends = [*range(low), *range(len(values) - high, len(values))]
        if len(values) - len(ends) >= 2 and all(
            _is_code(values[k], counts[k], values[rest], counts[rest], in_target) for k in ends
        ):
            return tuple(values[ends].tolist())
    return ()


def _is_usual(value: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(_spelt(value, Column())))


def _is_code(value: float, count: int, others: Vector, counts: Array, in_target: bool) -> bool:
    distance = max(others[0] - value, value - others[-1]) / (others[-1] - others[0])
    is_below_all = value < 0 <= others[0]
    if count < 2:
        return bool(in_target and is_below_all and value <= -99 and _is_usual(value))
    if value in (8, 9):  # beside the numbered answers to a question
        are_answers = others[0] in (0, 1) and (np.diff(others) == 1).all() and distance >= 0.75
        return bool(are_answers and 5 <= count < counts.sum() / 3 and len(others) > 2 * in_target)
    if value == -1 and is_below_all and distance > _SPIKE and len(others) >= 10:
        return True
    if not _is_usual(value):
        return not in_target and len(others) >= 10 and distance > _FAR
    if distance > 1 or is_below_all:
        return True
    neighbours = counts[:3] if value < others[0] else counts[-3:]
    return bool(not in_target and distance > _SPIKE and count > 3 * neighbours.max())
