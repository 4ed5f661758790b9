"""Read and recode a frame's columns as training did."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from leastwise.data.columns import dates, frames
from leastwise.data.columns.column import RARE_LEVEL, Column, cell_formats_of, checksum
from leastwise.data.columns.spellings import known_spellings
from leastwise.data.columns.written_numbers import stray_cells
from leastwise.data.readers.cells import numbers_in

Columns = Mapping[str, Column]


def read_columns(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Give numbers, dates and the levels' usual spellings. To read them again changes nothing."""
    frame, strays = read_with_strays(frame, columns)
    for name, cells in strays.items():
        what = {"date": "dates", "duration": "durations"}.get(columns[name].kind, "numbers")
        raise stray_cells(name, what, cells.dropna())
    return frame


def read_with_strays(
    frame: pd.DataFrame, columns: Columns
) -> tuple[pd.DataFrame, dict[str, "pd.Series[Any]"]]:
    """Make a gap of each cell that cannot be read. Also give those cells, with gaps between."""
    writing = cell_formats_of(frame)
    read = {}
    strays = {}
    for name, dtype in zip(frame.columns, frame.dtypes, strict=True) if columns else ():
        column = columns.get(name)
        if column is None or (column.kind == "number" and dtype.kind in "fiub" and not column.na):
            continue
        values = _by_code(frame[name], writing.get(name), column)
        values = frames.without_declared(values, column.na, 0.01 if column.unit == "%" else 1.0)
        order = writing[name].day_first if name in writing else None
        read[name], odd = _read(name, values, column, order)
        if odd is not None and odd.any():
            strays[name] = values.astype(object).where(odd.to_numpy())
    if not read:
        return frame, strays
    frame = frames.with_columns(frame, read)
    frame.attrs = {}
    return frame, strays


def _read(
    name: str, values: "pd.Series[Any]", column: Column, day_first: bool | None
) -> tuple["pd.Series[Any]", "pd.Series[bool] | None"]:
    if column.kind == "labels":
        return _respelt(values, column), None
    if column.kind == "date":
        order = column.day_first if day_first is None else day_first
        return dates.read_dates(name, values, order, column.zone)[:2]
    if values.dtype.kind in "fiub":
        return values, None
    if column.kind == "duration":
        return dates.read_durations(values)
    if pd.api.types.infer_dtype(values) not in ("string", "categorical", "mixed", "mixed-integer"):
        return values, None
    found = numbers_in(name, values, column)
    if found is None:  # it is true and false
        return values.astype(object).map(frames.label).str.lower().map(_TRUTH), None
    numbers = pd.to_numeric(found[0], errors="coerce")
    odd = found[0].map(lambda cell: isinstance(cell, str)).astype(bool)
    return frames.without_declared(numbers.mask(odd), column.na), odd


_TRUTH = {"true": True, "false": False}


def _by_code(values: "pd.Series[Any]", writing: Column | None, column: Column) -> "pd.Series[Any]":
    """Give labelled codes the labels that they had in training, whatever they have here."""
    labels = column.value_labels
    if writing is not None and writing.value_labels and (labels or column.kind == "number"):
        codes = {level: code for code, level in writing.value_labels.items()}
        return _relabelled(values, lambda level: labels.get(code := codes.get(level, level), code))
    if not labels:
        return values
    known = set() if frames.is_number(values.dtype) else set(column.levels)
    return _relabelled(values, lambda level: level if level in known else labels.get(level, level))


def _relabelled(values: "pd.Series[Any]", rename: Callable[[str], str]) -> "pd.Series[Any]":
    """Rename each level. They keep their order, and any that merge take the first one's place."""
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    codes, levels = (
        (values.cat.codes.to_numpy(), values.cat.categories) if ordered else pd.factorize(values)
    )
    names = np.array([rename(frames.label(level)) for level in levels.tolist()], object)
    places, new = pd.factorize(names, sort=not ordered)
    relabelled = pd.Categorical.from_codes(np.append(places, -1)[codes], pd.Index(new))
    return pd.Series(relabelled, values.index, name=values.name)


def _respelt(values: "pd.Series[Any]", column: Column) -> "pd.Series[Any]":
    """Match levels that differ in case, or are whole numbers that lost a 0 or gained a ".0"."""
    unknown = set(map(frames.label, values.dropna().unique().tolist())) - set(column.levels)
    if not unknown:
        return values
    usual = known_spellings(unknown, column.levels, column.case)
    whole = [value for value in unknown if re.fullmatch(r"-?([1-9]\d*|0)(\.0)?", value)]
    numbers = pd.Index([int(value.removesuffix(".0")) for value in whole], dtype=object)
    places = frames.number_positions(str(values.name), numbers, list(column.levels))
    usual |= {value: column.levels[k] for value, k in zip(whole, places, strict=True) if k >= 0}
    return _relabelled(values, lambda level: usual.get(level, level)) if usual else values


def recoded(frame: pd.DataFrame, columns: Columns) -> pd.DataFrame:
    """Pool rare levels, and put the typical value in place of each code for missing."""
    changed = {}
    for name, column in columns.items():
        if (column.is_pooled or column.codes) and name in frame.columns:
            values = frame[name]
            changed[name] = (
                _pooled(values, column) if column.is_pooled else _decoded(values, column)
            )
    return frames.with_columns(frame, changed)


def _decoded(values: "pd.Series[Any]", column: Column) -> "pd.Series[Any]":
    numbers = frames.to_quantities(str(values.name), values)
    numbers = np.where(frames.is_among(numbers, column.codes), column.typical or 0.0, numbers)
    return pd.Series(dates.from_days(numbers) if column.kind == "date" else numbers, values.index)


def _pooled(values: "pd.Series[Any]", column: Column) -> "pd.Series[Any]":
    common = set(column.levels)
    rare = set(column.rare or ())

    def pool(level: str) -> str:
        is_rare = level not in common and (column.rare is None or checksum(level) in rare)
        return RARE_LEVEL if is_rare else level

    pooled = _relabelled(values, pool)
    return pooled.cat.reorder_categories(sorted(pooled.cat.categories, key=RARE_LEVEL.__eq__))
