"""The functions of a formula that make factors, or that learn from the training rows."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.types import Array
from leastwise.data.columns import frames

MAX_DEGREE = 100
CURVES = ("poly", "bs", "cr", "ns")

State = dict[str, Any]
"""What one call learnt. It is empty until the call has seen the training rows."""


def leading_levels(reference: Any = None, levels: Any = None, ref: Any = None) -> list[str]:
    """Give the levels that the options of C() put first."""
    named = [reference, ref, *(levels or [])]
    return list(dict.fromkeys(frames.label(level) for level in named if level is not None))


def reordered(levels: list[str], first: list[str]) -> list[str]:
    if not set(first) <= set(levels):
        raise InputError(
            f"C() names the levels {listing(first)}, but the data has {listing(levels)}."
        )
    return list(dict.fromkeys(first + levels))


def categorical(column: "pd.Series[Any]", first: list[str]) -> "pd.Series[Any]":
    labels = column.astype(object).map(frames.label, na_action="ignore")
    levels = reordered(frames.find_levels(column), first)
    return pd.Series(pd.Categorical(labels, levels), column.index)


def cut(
    x: Array, state: State, breaks: Any, labels: Any = None, right: bool = True,
    include_lowest: bool = False,
) -> Any:  # fmt: skip
    """Give each value's interval. A number of breaks makes equal ones, open at both ends."""
    counted = np.ndim(breaks) == 0
    if counted and "breaks" not in state:
        if not isinstance(breaks, Integral) or not 2 <= int(breaks) <= MAX_DEGREE:
            raise ValueError(f"the number of intervals must be from 2 to {MAX_DEGREE}, the limit.")
        state["breaks"] = np.linspace(np.nanmin(x), np.nanmax(x), int(breaks) + 1).tolist()
    edges = np.sort(np.array(state["breaks"] if counted else breaks, dtype=np.float64))
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise ValueError("the breaks must be two or more different numbers.")
    codes = edges.searchsorted(x, "left" if right else "right") - 1
    closed = counted | (include_lowest & (x == edges[0 if right else -1]))
    codes = np.where(closed, codes.clip(0, len(edges) - 2), codes)
    outside = ((codes < 0) | (codes > len(edges) - 2)) & ~np.isnan(x)
    if outside.any():
        raise ValueError(
            f"{x[outside][0]:g} is in no interval. Widen the breaks, with Inf if needed."
        )
    digits = next(d for d in range(3, 18) if len({f"{e:.{d}g}" for e in edges}) == len(edges))
    ends = pairwise(f"{edge:.{digits}g}" for edge in edges)
    names = labels or [f"({a},{b}]" if right else f"[{a},{b})" for a, b in ends]
    if len(names) != len(edges) - 1:
        raise ValueError(f"there are {len(edges) - 1} intervals, so give that many labels.")
    return pd.Categorical.from_codes(
        np.where(np.isnan(x), -1, codes), pd.Index(map(str, names)), ordered=True
    )


def check_curve_size(name: str, options: list[Any], keywords: dict[str, Any]) -> None:
    """Refuse a degree, df or number of knots that is past the limit, or below 1."""
    positions = ("degree",) if name == "poly" else ("df", "knots", "degree")[: 2 + (name == "bs")]
    given = dict(zip(positions, options, strict=False)) | keywords
    for key in given.keys() & {"df", "degree", "knots"}:
        size = np.size(given[key]) if key == "knots" else given[key]
        least = int(key == "df" or name == "poly")
        if size is not None and not (isinstance(size, int | float) and least <= size <= MAX_DEGREE):
            what = "the number of knots" if key == "knots" else key
            raise ValueError(f"{what} must be from {least} to {MAX_DEGREE}, which is the limit.")


def learnt(
    name: str, x: Array, options: list[Any], keywords: dict[str, Any], state: State
) -> Array:
    """Apply one of formulaic's transforms."""
    from formulaic.transforms import TRANSFORMS

    if not np.isfinite(x).all():
        return np.where(np.isfinite(x), 0.0, x)  # so that the error names the row at fault
    if name == "poly" and not state and not keywords.get("raw"):
        degree = options[0] if options else keywords.get("degree", 1)
        if len(np.unique(x)) <= degree:
            raise ValueError("the degree must be below the number of distinct values. Lower it.")
    if name == "ns" and (options or [keywords.get("df", 1)]) == [1] and "knots" not in keywords:
        return np.asarray(x - state.setdefault("origin", float(x.min())))
    if name == "ns":  # R's columns span the natural splines that are 0 at the first knot
        knots = _natural_knots(x, state, *options, **keywords)
        at_first = np.eye(1, 2 + np.size(knots))
        name = "cr"
        options = []
        keywords = {"knots": knots, "constraints": at_first}
    if name == "bs" and not state:
        options, keywords = [], _b_spline_knots(x, *options, **keywords)
    # New rows may lie outside the training range, and a spline must not repeat the intercept.
    defaults = {"bs": {"extrapolation": "extend"}, "cr": {"constraints": "center"}}.get(name, {})
    result = TRANSFORMS[name](x, *options, **{**defaults, **keywords}, _state=state)
    result = getattr(result, "__wrapped__", result)
    return (
        np.column_stack(list(result.values())) if isinstance(result, dict) else np.asarray(result)
    )


def _b_spline_knots(x: Array, df: int | None = None, knots: Any = None, degree: int = 3) -> State:
    """Give the arguments of a B-spline, with its inner knots in order."""
    if df is not None and df < degree:
        raise ValueError(f"df must be at least the degree, {degree}.")
    if knots is None:
        knots = np.quantile(x, np.linspace(0, 1, (df or degree) - degree + 2))[1:-1]
    inner = np.sort(np.ravel(knots))
    if ((inner <= x.min()) | (inner >= x.max())).any():
        raise ValueError("a knot is not inside the range of its values. Lower df, or give knots.")
    return {"knots": inner.tolist(), "degree": degree}


def _natural_knots(x: Array, state: State, df: int = 1, knots: Any = None) -> Any:
    """Give R's inner knots: quantiles of the rows, where cr() takes those of distinct values."""
    if knots is not None or state:
        return None if state else np.sort(np.ravel(knots))
    inner = np.unique(np.quantile(x, np.linspace(0, 1, df + 1)))[1:-1]
    if len(inner) < df - 1:
        raise ValueError(f"its values have too many ties for df={df}. Lower df, or give knots.")
    return inner
