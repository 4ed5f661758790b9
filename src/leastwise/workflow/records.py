"""Fitted state as JSON values, and back. Only the kinds listed here can be built from a file."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.path import ModelPath
from leastwise.core.terms import Term, Terms
from leastwise.data.encoding import Encoder
from leastwise.data.expressions import Expression
from leastwise.data.roles import Roles
from leastwise.data.variables import GapIndicator, Variable
from leastwise.inference.counts import SampleSize
from leastwise.inference.estimates import Estimates
from leastwise.solvers.selection.criteria import Criterion

# These names and the records' fields are part of the file format. An optional field is left out
# where it is empty.
_RECORDS: dict[str, Any] = {
    "column": Variable, "expression": Expression, "encoder": Encoder, "roles": Roles, "term": Term,
    "path": ModelPath, "sample-size": SampleSize, "estimates": Estimates, "criterion": Criterion,
    "gap-indicator": GapIndicator,
}  # fmt: skip
_KINDS = {record: kind for kind, record in _RECORDS.items()}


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
        kind, flat = value.dtype.kind, value.ravel().tolist()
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
    if isinstance(value, Terms):
        return {"kind": "terms", "terms": encode(value.definition)}
    if type(value) not in _KINDS:
        raise TypeError(f"{type(value).__name__} cannot be written to a model file")
    names = [
        each.name
        for each in fields(value)
        if not each.metadata.get("optional") or _is_set(getattr(value, each.name))
    ]
    return {"kind": _KINDS[type(value)], **{name: encode(getattr(value, name)) for name in names}}


def _is_set(value: Any) -> bool:
    return isinstance(value, np.ndarray) or bool(value)


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) if isinstance(item, list | dict) else item for item in value]
    if not isinstance(value, dict):
        return value
    parts = {name: decode(part) for name, part in value.items()}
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
        case "terms":
            return Terms(parts["terms"])
        case kind:
            return _RECORDS[kind](**parts)
