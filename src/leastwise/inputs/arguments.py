"""Checks on arguments. Each gives the value in the form that solvers take."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.families import GENERALIZED, GeneralizedFamily
from leastwise.core.limits import check_matrix_size, check_memory
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.solvers.penalties.elastic_net import NetSettings
from leastwise.solvers.penalties.groups import GroupSettings

MAX_ITER = 10_000


def number(
    name: str, value: Any, low: float = 0.0, high: float = np.inf, *, exclusive: bool = False
) -> float:
    """Check a finite number from `low` to `high`."""
    inside = isinstance(value, Real) and low <= float(value) <= high and np.isfinite(float(value))
    if not inside or (exclusive and value in (low, high)):
        limits = f"above {low:g}" if exclusive else f"of {low:g} or more"
        if high < np.inf:
            limits = f"{'strictly ' * exclusive}between {low:g} and {high:g}"
        raise InputError(f"{name} must be a number {limits}, not {value!r}.")
    return float(value)


def integer(name: str, value: Any, low: int = 0) -> int:
    if not isinstance(value, Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number of {low} or more, not {value!r}.")
    return int(value)


def choice(name: str, value: Any, options: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {listing(options, 30)}, not {value!r}.")
    return value


def generalized_family(name: Any, link: Any = None, power: Any = 1.5) -> GeneralizedFamily:
    """Check the arguments that name a generalised linear model."""
    kind = GENERALIZED[choice("family", name, list(GENERALIZED))]
    if link is not None and len(kind.links) == 1 and link not in kind.links:
        raise InputError(f"The {name} family has the log link, not link={link!r}. Leave link out.")
    link = kind.links[0] if link is None else choice("link", link, kind.links)
    return kind.of(link, number("power", power, 1.0, 2.0) if name == "tweedie" else None)


def numbers(name: str, values: Any, high: float = np.inf) -> Vector:
    """Check one or more numbers from 0 to `high`, and give them as a vector."""
    flat = np.ravel(values)
    if flat.size == 0:
        raise InputError(f"{name} is empty. Give at least one value.")
    if flat.dtype.kind not in "fiu" or not (np.isfinite(flat) & (flat >= 0) & (flat <= high)).all():
        for value in flat.tolist():
            number(name, value, 0.0, high)
    return flat.astype(np.float64)


def by_name(values: Any) -> Any:
    """Turn a series whose index holds names into a dict, so that its order does not matter."""
    named = isinstance(values, pd.Series) and all(isinstance(key, str) for key in values.index)
    return values.to_dict() if named else values


def per_column(name: str, values: Any, terms: Terms, default: float) -> Vector:
    """Spread one value, one for each column or term, or a dict by name, over the columns."""
    n_columns = int(terms.sizes.sum())
    if values is None:
        return np.full(n_columns, default)
    values = by_name(values)
    if isinstance(values, Mapping):
        columns = np.array(terms.column_names)
        owners = np.array(terms.names)[terms.owners]
        spread = np.full(n_columns, default)
        for key, value in values.items():
            named = (columns == key) | (owners == key)
            if not named.any():
                raise InputError(f"{name} names {key!r}, but the terms are {listing(terms.names)}.")
            spread[named] = value
        return spread
    vector = np.array([default if v is None else v for v in np.ravel(values)], dtype=np.float64)
    if np.ndim(values) == 0 or len(vector) == n_columns:
        return np.broadcast_to(vector, n_columns).copy()
    if len(vector) != len(terms):
        raise InputError(
            f"{name} has {len(vector)} values, but there are {n_columns} columns in {len(terms)} "
            "terms. Give one value for each, or a dict by name."
        )
    return vector[terms.owners]


def penalty_factors(values: Any, terms: Terms) -> Vector:
    penalty_weights = per_column("penalty_factor", values, terms, 1.0)
    bad = ~(np.isfinite(penalty_weights) & (penalty_weights >= 0))
    if bad.any():
        raise InputError(
            f"The penalty_factor of column {terms.column_names[bad.argmax()]!r} is "
            f"{penalty_weights[bad.argmax()]:g}. It must be finite and 0 or more."
        )
    return penalty_weights


def net_settings(
    terms: Terms,
    l1_ratio: Any = 1.0,
    *,
    selection: Any = "cyclic",
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: Any,
    max_iter: Any,
    **_others: Any,
) -> NetSettings:
    """Check the arguments that every elastic-net method shares."""
    choice("selection", selection, ("cyclic", "random"))
    if bounds is not None and (not isinstance(bounds, Collection) or len(bounds) != 2):
        raise InputError(f"bounds must be a pair (lower, upper), not {bounds!r}.")
    low, high = (None, None) if bounds is None else bounds
    lower = per_column("The lower bound", low, terms, -np.inf)
    upper = per_column("The upper bound", high, terms, np.inf)
    bad = ~((lower <= 0) & (upper >= 0))
    if bad.any():
        j = bad.argmax()
        raise InputError(
            f"The bounds of column {terms.column_names[j]!r} are ({lower[j]:g}, {upper[j]:g}). "
            "Bounds must contain 0: widen them."
        )
    return NetSettings(
        number("l1_ratio", l1_ratio, 0.0, 1.0),
        bool(standardize),
        penalty_factors(penalty_factor, terms),
        np.zeros(len(lower)) if positive else lower,
        upper,
        number("tol", tol),
        integer("max_iter", max_iter, 1),
    )


def alpha_grid(alphas: Any, eps: Any, alpha_max: float, rows: DataSource) -> Vector:
    """Give the alphas in falling order. A count stands for equal ratios down to eps * alpha_max."""
    if alphas is not None and not isinstance(alphas, Integral):
        return np.sort(numbers("alphas", alphas))[::-1].copy()
    count = integer("alphas", 100 if alphas is None else alphas, 1)
    in_use = min(rows.n_columns, 2 * len(rows))
    check_memory(count * (in_use + 100), f"A path of alphas={count:,}", "Ask for fewer alphas.")
    ratio = number("eps", eps, 0.0, 1.0, exclusive=True)
    top = alpha_max or 1.0  # at 0 no column can enter, and any grid gives the same models
    return top * ratio ** np.linspace(0, 1, count)


def _in_column_order(groups: Any, terms: Terms) -> Any:
    """Give a label for each column, where a dict or a series names the columns or the terms."""
    named = by_name(groups)
    if not isinstance(named, Mapping):
        return groups
    pairs = list(zip(terms.column_names, np.array(terms.names)[terms.owners], strict=True))
    lacking = [column for column, term in pairs if column not in named and term not in named]
    if len(lacking) == len(pairs) and not isinstance(groups, Mapping):
        return groups  # its index names something else
    if lacking:
        raise InputError(f"groups has no label for {listing(lacking)}. Name every column or term.")
    return [named[column if column in named else term] for column, term in pairs]


def group_settings(
    terms: Terms, *, groups: Any, penalty_factor: Any, standardize: bool, orthonormalize: bool,
    tol: Any, max_iter: Any, **_others: Any,
) -> GroupSettings:  # fmt: skip
    """Check the arguments of a group penalty. Groups are in the sorted order of their labels."""
    labels = terms.owners
    names = None
    penalty_factor = by_name(penalty_factor)
    if groups is not None:
        given = np.asarray(_in_column_order(groups, terms))
        if given.ndim != 1 or len(given) not in (len(labels), len(terms)) or pd.isna(given).any():
            raise InputError(
                f"groups needs a label for each of the {len(labels)} columns (n_features="
                f"{len(terms)}), and its shape is {given.shape}."
            )
        labels, names = pd.factorize(
            given if len(given) == len(labels) else given[labels], sort=True
        )
    if isinstance(penalty_factor, Mapping) and names is not None:
        if not set(penalty_factor) <= set(names.tolist()):
            raise InputError(f"penalty_factor must name groups, which are {names.tolist()}.")
        penalty_factor = [penalty_factor.get(name, 1.0) for name in names.tolist()]
    elif isinstance(penalty_factor, Mapping):
        penalty_factor = penalty_factors(penalty_factor, terms)[terms.sizes.cumsum() - 1]
    count = int(labels.max()) + 1
    sizes = np.bincount(labels)
    if orthonormalize:
        owner = terms.names[terms.owners[np.argmax(labels == sizes.argmax())]]
        check_matrix_size(sizes.max(), f"Orthonormalising the group of {owner!r}")
    penalty_weights = numbers("penalty_factor", 1.0 if penalty_factor is None else penalty_factor)
    if len(penalty_weights) not in (1, count):
        raise InputError(
            f"penalty_factor has {len(penalty_weights)} values. Give one for each of the {count} "
            "groups."
        )
    limits = number("tol", tol), integer("max_iter", max_iter, 1)
    return GroupSettings(
        labels, np.broadcast_to(penalty_weights, count), standardize, orthonormalize, *limits
    )


def net_or_group_settings(terms: Terms, **given: Any) -> NetSettings | GroupSettings:
    """Check a group penalty's arguments if any is set, and else the elastic net's."""
    if given["groups"] is None and not given["orthonormalize"]:
        return net_settings(terms, **given)
    if given["l1_ratio"] != 1 or given["bounds"] is not None or given["positive"]:
        raise InputError("A group penalty takes no l1_ratio, bounds or positive. Leave them out.")
    return group_settings(terms, **given)
