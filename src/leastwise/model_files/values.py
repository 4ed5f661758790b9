"""Arrays, tables and other values that JSON lacks, as objects with a "kind", and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd


def encode(value: Any) -> Any:
    """Give plain JSON, in which each object has a "kind". Raise TypeError for anything else."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not np.isfinite(value):
        return {"kind": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple | range):
        return {"kind": "tuple", "items": encode(list(value))}
    if isinstance(value, frozenset):
        return {"kind": "set", "items": encode(sorted(value))}
    if isinstance(value, dict):
        return {
            "kind": "dict",
            "items": [[encode(key), encode(item)] for key, item in value.items()],
        }
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind
        flat = value.ravel().tolist()
        plain = kind in "biu" or (kind == "f" and np.isfinite(value).all())
        dtype = {"b": "bool", "i": "int64", "u": "int64", "f": "float64", "U": "str"}.get(
            kind, "object"
        )
        return {
            "kind": "array",
            "dtype": dtype,
            "shape": list(value.shape),
            "values": flat if plain else encode(flat),
        }
    if isinstance(value, pd.Series):
        return {
            "kind": "series",
            "index": encode(list(value.index)),
            "name": value.index.name,
            "values": encode(value.to_numpy()),
        }
    if isinstance(value, pd.DataFrame):
        return {
            "kind": "table",
            "columns": encode({name: value[name].to_numpy() for name in value}),
        }
    raise TypeError(f"{type(value).__name__} cannot be written to a model file")


def decode(value: Any, other: Callable[[str, dict[str, Any]], Any] | None = None) -> Any:
    """Build only the kinds that `encode` gives, and leave any `other` to a function."""
    if isinstance(value, list):
        return [decode(item, other) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    parts = {name: decode(part, other) for name, part in value.items()}
    match parts.pop("kind"):
        case "float":
            return float(parts["value"])
        case "tuple":
            return tuple(parts["items"])
        case "set":
            return frozenset(parts["items"])
        case "dict":
            return dict(parts["items"])
        case "array" if parts["dtype"] == "object":
            return np.fromiter(parts["values"], object).reshape(parts["shape"])
        case "array" if parts["dtype"] in ("bool", "int64", "float64", "str"):
            return np.array(parts["values"], parts["dtype"]).reshape(parts["shape"])
        case "series":
            return pd.Series(parts["values"], pd.Index(parts["index"], name=parts["name"]))
        case "table":
            return pd.DataFrame(parts["columns"])
        case kind if other is not None:
            return other(kind, parts)
    raise ValueError(f"it has a value of the unknown kind {value['kind']!r}")
