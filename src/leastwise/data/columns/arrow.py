"""Arrow columns and tables as pandas ones, with no value changed."""

from collections.abc import Collection
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_EXACT = 2**53  # a float holds every whole number up to this


def _plain(column: Any) -> Any:
    """Give a column in a layout that pandas converts."""
    kind = column.type
    if pa.types.is_run_end_encoded(kind):
        return _plain(pc.run_end_decode(column))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_dictionary(kind):
        text = pa.types.is_string_view(kind.value_type)
        values = pa.large_string() if text else kind.value_type
        return column.cast(pa.dictionary(pa.int32(), values, kind.ordered))
    return column


def _has_long_integers_and_gaps(column: Any) -> bool:
    if not (pa.types.is_integer(column.type) and 0 < column.null_count < len(column)):
        return False
    return bool(max(map(abs, pc.min_max(column).as_py().values())) > _EXACT)


def as_pandas(column: Any, sort_levels: bool = False) -> "pd.Series[Any]":
    """Convert one column. With `sort_levels`, levels that have no order of their own are sorted."""
    column = _plain(column)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    mapper = exact.get if _has_long_integers_and_gaps(column) else None
    series: pd.Series[Any] = column.to_pandas(types_mapper=mapper)
    if sort_levels and pa.types.is_dictionary(column.type) and not column.type.ordered:
        return series.cat.reorder_categories(series.cat.categories.sort_values())
    return series


def to_frame(table: pa.Table, sort_levels: Collection[str] = ()) -> pd.DataFrame:
    """Convert a table, and sort the levels of the columns named."""
    table = pa.table(list(map(_plain, table.columns)), table.column_names)
    frame: pd.DataFrame = table.to_pandas(use_threads=False)
    for j, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if name in sort_levels or _has_long_integers_and_gaps(column):
            frame.isetitem(j, as_pandas(column, name in sort_levels).array)
    return frame


def stored_index(schema: pa.Schema) -> tuple[list[str], list[str], list[dict[str, Any]]]:
    """Give the columns that hold a pandas index, unnamed and named, and its named ranges."""
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    unnamed = [
        name for name in schema.names if name.startswith(("__index_level_", "__null_dask_index__"))
    ]
    named = [name for name in schema.names if name in stored and name not in unnamed]
    ranges = [each for each in stored if isinstance(each, dict) and each.get("name") is not None]
    return unnamed, named, [each for each in ranges if str(each["name"]) not in schema.names]
