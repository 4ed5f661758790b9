"""Data frames of any library as pandas frames, and their columns as numbers or levels."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from leastwise.core.errors import InputError, listing
from leastwise.core.options import option
from leastwise.core.types import Array, Indices, Mask, Table, Vector
from leastwise.data.columns import arrow, dates, rounding


class UnknownLevelError(InputError):
    """A factor has a level that training did not see."""


GAP_LEVEL = "(missing)"
_SUBJECTS = {"subject", "patient", "participant", "person", "customer", "client", "user", "name"}
_LABEL_NAME = re.compile(
    r"(^| )(id|zip|zip ?code|post(al)? ?code|licen[cs]e|permit|phone|sku)( number| no)?$|^id "
)


def as_frame(data: Table) -> pd.DataFrame | None:
    """Give a pandas frame with distinct text names and no Arrow dtype, or None for a non-frame."""
    if not isinstance(data, pd.DataFrame):
        frame = nw.from_native(data, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            return None
        # These categories come in order of appearance, which should not pick the reference level.
        unordered = [name for name, dtype in frame.schema.items() if dtype == nw.Categorical]
        table = frame.to_arrow()
        unnamed, named, _ = arrow.stored_index(table.schema)
        index = [name for name in (*unnamed, *named) if name in table.column_names]
        data = arrow.to_frame(table, unordered)
        data = data.set_index(index) if index else data
    backed = [j for j, dtype in enumerate(data.dtypes) if isinstance(dtype, pd.ArrowDtype)]
    data = data.copy(deep=False) if backed else data
    for j in backed:
        data.isetitem(j, arrow.as_pandas(pa.array(data.iloc[:, j].array), True).array)
    names = [str(name) for name in data.columns]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(f"Several columns are called {listing(repeated)}. Rename them apart.")
    renamed: pd.DataFrame = data if names == list(data.columns) else data.set_axis(names, axis=1)
    return renamed


def require_frame(data: Table) -> pd.DataFrame:
    """Give `data` as a frame, for work that finds columns by name."""
    frame = as_frame(pd.DataFrame(data) if isinstance(data, dict) else data)
    if frame is None:
        raise InputError(
            "Columns are found by name here, so pass a pandas, polars or Arrow frame, not "
            f"{type(data).__name__}."
        )
    return frame


def require_columns(available: pd.DataFrame | list[str], names: Iterable[str]) -> None:
    """Refuse a table that lacks any of the named columns."""
    present = dict.fromkeys(available.columns if isinstance(available, pd.DataFrame) else available)
    missing = [name for name in names if name not in present]
    if missing:
        folded = {name.casefold(): name for name in present}
        close = get_close_matches(str(missing[0]).casefold(), folded, n=1)
        hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
        raise InputError(
            f"The data has no column {listing(missing)}.{hint} Its columns are "
            f"{listing(present, 20)}."
        )


def find_column(names: list[str], wanted: object) -> str:
    """Give the column that a typed name means, in any letter case if only one fits."""
    typed = " ".join(str(wanted).split()).casefold()
    fitting = [name for name in names if " ".join(name.split()).casefold() == typed]
    name = fitting[0] if len(fitting) == 1 else str(wanted)
    require_columns(names, [name])
    return name


def is_number(dtype: Any) -> bool:
    return bool(types.is_numeric_dtype(dtype) and not types.is_complex_dtype(dtype))


def holds_levels(name: str, column: "pd.Series[Any]") -> bool:
    """Say whether a column is a factor or numbers, and refuse one that is neither."""
    kind = "floating" if is_number(column.dtype) else types.infer_dtype(column)
    if kind in ("string", "categorical"):
        return True
    if kind in ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"):
        return False
    remedy = "Convert it to numbers or to text, or drop it."
    if kind.startswith(("date", "time", "period")):
        remedy = "Fit by name, with lw.fit or lw.compare, which read dates and durations."
    raise InputError(f"Column {name!r} holds {kind} values, not numbers or levels. {remedy}")


def is_factor(name: str, column: "pd.Series[Any]") -> bool:
    """Say whether a column that may hold dates is a factor."""
    return column.dtype.kind != "M" and holds_levels(name, column)


def is_named_like_a_label(name: str) -> bool:
    """Say whether a column's name shows that its digits are no quantity, as host_id does."""
    return bool(_LABEL_NAME.search(dates.words_of(name)))


def is_named_like_a_subject(name: str) -> bool:
    words = dates.words_of(name).split()
    return is_named_like_a_label(name) or bool({*words[-1:]} & _SUBJECTS)


def find_code(text: "pd.Series[Any]") -> str | None:
    """Give a sample code, if a column of mostly digits is an identifier and not a quantity.

    Its numbers are then whole and long, and its other cells are several different codes, such as
    "PC 17599" or "85123A". Cells such as "12 kg" and "about 300" are not codes.
    """
    distinct = pd.Series(text.dropna().unique(), dtype=object)
    whole = distinct.str.fullmatch(r"\d+")
    others = distinct[~whole]
    codes = others[others.str.fullmatch(r"[A-Z][^a-z]*\d.*|[A-Z]\S*\d+|\d{4,}-?[A-Z]\d*")]
    mixed = len(codes) >= 3 and 2 * len(codes) > len(others) and whole.sum() >= 3
    return str(codes.iloc[0]) if mixed and distinct[whole].str.len().median() >= 3 else None


def refuse_disguised_numbers(name: str, column: "pd.Series[Any]") -> None:
    """Refuse text that is mostly numbers, with stray cells among them or a unit after each."""
    values = column.dropna()
    distinct = pd.Series(values.unique())
    stray = values[values.isin(distinct[pd.to_numeric(distinct, errors="coerce").isna()])]
    measured = len(distinct) > 20 and distinct.str.fullmatch(r"[-+]?[\d.,]+ ?[^\d\s-]{0,5}").all()
    if len(values) and not len(stray) and (pd.to_numeric(distinct) % 1).any():
        raise InputError(
            f"Column {name!r} holds numbers as text, such as {values.iloc[0]!r}. Convert it to "
            f"numbers or, if the values are labels, use {option('factor')}."
        )
    if len(stray) and (2 * len(stray) <= len(values) or measured):
        raise InputError(
            f"Column {name!r} looks like numbers, but row {stray.index[0]} has {stray.iloc[0]!r}. "
            f"Correct the cells or, if the values are labels, use {option('factor')}."
        )


def to_numbers(name: str, column: "pd.Series[Any]") -> Vector:
    """Give a numeric column as float64, with NaN for its gaps."""
    if holds_levels(name, column):
        numbers = pd.to_numeric(column.astype(object), errors="coerce")
        text = column[numbers.isna() & column.notna()]
        if len(text):
            raise InputError(
                f"Column {name!r} must hold numbers, but row {text.index[0]} holds "
                f"{text.iloc[0]!r}. Correct that cell."
            )
        column = numbers
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def to_quantities(name: str, column: "pd.Series[Any]") -> Vector:
    """Give numbers as they are, and dates as days since 1970."""
    return dates.to_days(column) if column.dtype.kind == "M" else to_numbers(name, column)


def is_among(numbers: Vector, values: Sequence[float]) -> Mask:
    """Mark the numbers that are one of some values, or were until stored in single precision."""
    with np.errstate(over="ignore"):
        return np.isin(numbers, [*values, *np.array(values, np.float32).tolist()])


def without_declared(
    column: "pd.Series[Any]", na: Sequence[str], scale: float = 1.0
) -> "pd.Series[Any]":
    """Make gaps of the values that were declared missing. -999 is also -999.0, and the reverse."""
    if not na or column.dtype.kind in "bm":
        return column
    declared = pd.Series(na, dtype=object)
    if column.dtype.kind == "M":
        days = pd.to_datetime(declared, errors="coerce", format="ISO8601").dropna()
        return column.mask(column.isin(days))
    values = pd.to_numeric(declared.str.replace(",", "."), errors="coerce").dropna() / (1 / scale)
    if is_number(column.dtype):
        gaps = is_among(column.to_numpy(np.float64, na_value=np.nan), values.tolist())
    else:
        codes, levels = pd.factorize(column)
        words = pd.Series([label(level).strip().lower() for level in levels], dtype=object)
        found = words.isin(declared.str.lower()) | pd.to_numeric(words, errors="coerce").isin(
            values
        )
        gaps = np.append(found, False)[codes]
    return column.mask(gaps) if gaps.any() else column


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Give a frame with some columns replaced, and the others shared."""
    frame = frame.copy(deep=False) if columns else frame
    for name, values in columns.items():
        frame[name] = values.array if isinstance(values, pd.Series) else values
    return frame


def label(value: object) -> str:
    """Name a level. 2, 2.0 and "2" are one level, since files do not tell them apart."""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else str(value)  # type: ignore[call-overload]


def find_levels(column: "pd.Series[Any]") -> list[str]:
    """Give the levels in use: in a categorical column's own order, or else sorted."""
    return list(dict.fromkeys(map(label, pd.factorize(column, sort=True)[1])))


def to_codes(
    name: str, column: "pd.Series[Any]", levels: list[str], strict: bool = True
) -> Indices:
    """Give each row's position in `levels`. Unless `strict`, any other level gets -1."""
    codes, values = pd.factorize(column)
    if (codes < 0).any():
        raise InputError(
            f"There is a missing value (NaN) in column {name!r}, at row "
            f"{column.index[int(codes.argmin())]}. Drop those rows, or fill the values in."
        )
    numeric = is_number(values.dtype) and values.dtype.kind != "b"
    positions = number_positions(name, values, levels) if numeric else _positions(values, levels)
    if strict and (positions < 0).any():
        raise UnknownLevelError(
            f"Column {name!r} has the level {listing(values[positions < 0])} (first at row "
            f"{column.index[int(positions[codes].argmin())]}), which training did not see. It saw "
            f"{listing(levels)}. Recode those rows, or fit again with them."
        )
    return positions[codes].astype(np.intp)


def _positions(values: Any, levels: list[str]) -> Array:
    return pd.Index(levels).get_indexer(pd.Index([label(value) for value in values]))


def number_positions(name: str, values: Any, levels: list[str]) -> Array:
    """Find numbers among levels that may be spelt otherwise: 1 is "01", if no other level is 1."""
    positions = _positions(values, levels)
    respelt: dict[str, list[int]] = {}
    for k, level in enumerate(levels):
        if re.fullmatch(r"[+-]?(0\d+(\.\d*)?|\d*\.\d*0|\d+\.|\.\d+)|\+\d+(\.\d+)?", level):
            respelt.setdefault(label(float(level) if "." in level else int(level)), []).append(k)
    for at, value in enumerate(values if respelt else ()):
        found = respelt.get(label(value), []) + [positions[at]] * int(positions[at] >= 0)
        if len(found) > 1:
            raise InputError(
                f"Column {name!r} has the number {label(value)}, which could be any of the levels "
                f"{listing(levels[k] for k in found)}. Give the column as text."
            )
        positions[at] = found[0] if found else -1
    return positions


def class_codes(values: Any, classes: Iterable[object], name: str = "y") -> Indices:
    """Give the position of each label among the classes."""
    return to_codes(name, pd.Series(np.ravel(values)), [label(each) for each in classes])


def as_class_labels(values: Array) -> Array:
    """Give whole numbers as integers, since a file does not tell 1.0 from 1."""
    whole = values.dtype.kind == "f" and np.isfinite(values).all() and not (values % 1).any()
    return values.astype(np.int64) if whole else values


def gap_level(column: "pd.Series[Any]") -> str:
    """Name the level of a factor's gaps, unlike any that it has."""
    level = GAP_LEVEL
    while (column == level).any():
        level = f"({level})"
    return level


def typical_value(name: str, column: "pd.Series[Any]") -> Any:
    """Give what fills a column's gaps: the median of numbers, or the commonest level."""
    if is_factor(name, column):
        codes, levels = pd.factorize(column)  # a tie goes to the first seen, whatever its name
        return label(levels[int(np.bincount(codes[codes >= 0]).argmax())])
    # The lower median is a value that the column takes, in case a formula uses it as a factor.
    values = to_quantities(name, column)
    median, low, high = np.nanquantile(values, [0.5, 0, 1], method="lower")
    return rounding.typical(median, np.sum(values == median) > 1, low, high)


def filled(frame: pd.DataFrame, fills: dict[str, Any]) -> pd.DataFrame:
    """Give the frame with its gaps filled."""
    gappy = (name for name in fills if frame[name].hasnans)
    return with_columns(frame, {name: _filled(name, frame[name], fills[name]) for name in gappy})


def _filled(name: str, column: "pd.Series[Any]", fill: Any) -> Any:
    if isinstance(fill, str):
        ordered = isinstance(column.dtype, pd.CategoricalDtype)
        codes, values = pd.factorize(column)
        names = np.array([*map(label, values), fill], object)
        levels = map(label, column.cat.categories) if ordered else find_levels(column)
        return pd.Categorical(names[codes], list(dict.fromkeys([*levels, fill])))
    if column.dtype.kind == "M":
        return column.fillna(dates.timestamp(fill))
    if column.dtype.kind in "iu" and fill % 1 == 0:
        return column.fillna(int(fill))  # as floats, long integers would merge
    return pd.Series(to_numbers(name, column), column.index).fillna(fill)


def refuse_false_factor(name: str, text: "pd.Series[Any]") -> None:
    """Refuse text that is really dates or numbers."""
    if dates.holds_dates(text):
        raise InputError(
            f"Column {name!r} holds dates. Fit by name, with lw.fit or lw.compare, which read "
            f"them. For labels, use {option('factor')}."
        )
    refuse_disguised_numbers(name, text)
