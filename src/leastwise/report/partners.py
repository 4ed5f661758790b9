"""The columns that a variable cannot be read without: its partner in a pair, and its twins."""

from collections.abc import Callable
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Array, Vector
from leastwise.data.columns import frames
from leastwise.effects.averaging import Averager

_MOST_PARTNERS, _MOST_TWINS = 3, 3
_NEAR, _FEW_ROWS = 0.12, 2  # a combination occurs if so many rows are so near it in both ranks
_SAME = 0.99  # from this share on, an additive model may give either column the other's shape
_ALIKE = 0.8  # the share of a variable's variance that a twin must explain
_TOLD_APART = 9.0  # the squared z of what a variable adds to another, from which it is its own


class Pair(NamedTuple):
    """How much the change between two values of a variable depends on its partner."""

    partner: str
    values: tuple[Any, Any]
    held_at: tuple[Any, Any]
    output: int
    outcomes: Array
    """A row for each value of the partner, and a column for each of the variable."""
    occurs: bool
    """Whether some rows are near each of the four combinations."""

    @property
    def size(self) -> float:
        return float(np.abs(np.diff(np.diff(self.outcomes), axis=0)).item())


def strongest_pair(
    rows: Averager, name: str, grid: Callable[[str], list[Any]], outcome: Callable[[Array], Array]
) -> Pair | None:
    """Find where a variable's effect depends most on another column that shares a term with it."""
    found = []
    for partner in rows.partners(name)[:_MOST_PARTNERS]:
        values, other = grid(name), grid(partner)
        table = np.array(
            [
                [rows.share @ outcome(rows.changed({name: a, partner: b})[0]) for a in values]
                for b in other
            ]
        )
        together = _near(rows, partner, other).T @ _near(rows, name, values) >= _FEW_ROWS
        places = product(*(combinations(range(len(each)), 2) for each in (values, other)))
        found += [
            Pair(
                partner,
                (values[i], values[j]),
                (other[k], other[m]),
                output,
                table[[k, m]][:, [i, j], output],
                bool(together[np.ix_([k, m], [i, j])].all()),
            )
            for (i, j), (k, m) in places
            for output in range(table.shape[-1])
        ]
    return max(found, key=lambda pair: (pair.occurs, pair.size), default=None)


def _near(rows: Averager, name: str, values: list[Any]) -> Array:
    """Mark, in a column for each value, the rows that have that level or nearly that rank."""
    if rows.levels(name) is not None:
        labels = rows.labels(name).to_numpy()
        return np.asarray(labels[:, None] == np.array(values, object), np.float64)
    x = rows.numbers(name)
    known = np.sort(x[~np.isnan(x)])
    ranks, wanted = (known.searchsorted(each) / len(known) for each in (x, values))
    return np.asarray(1.0 * (np.abs(ranks[:, None] - wanted) <= _NEAR) * ~np.isnan(x)[:, None])


def find_twins(rows: Averager, name: str, moves: Array, information: float) -> list[str]:
    """Name the columns, used or not, that would explain nearly all that a variable does.

    `moves` are the changes in the scores when it is shuffled. `information` is what all the
    training rows say of a unit of variance in the scores.
    """
    variance = float(np.sum(rows.share @ moves**2)) / 2
    shares = _shares_explained(rows, name)
    adds_little = information * variance * (1 - shares) < _TOLD_APART
    adds_little |= (shares > _SAME) & (rows.result.basis is not None)
    twins = shares[(shares > _ALIKE) & adds_little]
    return list(twins.sort_values(ascending=False, kind="stable").index[:_MOST_TWINS])


def _shares_explained(rows: Averager, name: str) -> "pd.Series[float]":
    """Give the share of a column's variance that each other column explains."""
    frame = rows.inputs()
    numeric = [k for k, dtype in frame.dtypes.items() if dtype.kind in "fiubM"]
    dates = {str(k): rows.numbers(str(k)) for k in numeric if frame[k].dtype.kind == "M"}
    numbers = frames.with_columns(frame[numeric], dates).astype(np.float64)
    factors = {str(k): pd.factorize(frame[k])[0] + 1 for k in frame.columns.difference(numeric)}
    if name in factors:
        marks = 1.0 * (factors[name][:, None] == np.unique(factors[name])[:50])
    else:
        marks = numbers[[name]].fillna(numbers[name].mean()).to_numpy()
    marks = marks - marks.mean(axis=0)
    total = np.sum(marks**2) or np.inf
    others = np.nan_to_num((numbers - numbers.mean()).to_numpy())
    squares = np.sum((marks.T @ others) ** 2, axis=0) / np.maximum(
        np.sum(others**2, axis=0), 1e-300
    )
    shares = dict(zip(numeric, squares / total, strict=True))
    for other, codes in factors.items():
        counts = np.bincount(codes)
        if 5 * len(counts) < len(codes):
            sums = np.array([np.bincount(codes, each) for each in marks.T])
            shares[other] = np.sum(sums**2 / np.maximum(counts, 1)) / total
    return pd.Series(shares, dtype=float).drop(name, errors="ignore")


def information_of(rows: Averager) -> float:
    """Give the training rows' information on the scores, from the residuals of a sample."""
    result = rows.result
    predictions = rows.predictions(rows.scores)
    try:
        if result.survival is not None:  # each event is worth about one unit
            return float(result.survival.n_events)
        y: Any = result.roles.target(rows.frame)
        labels = result.family.labels
        if labels is not None:
            y = frames.class_codes(y, labels)[:, None] == np.arange(len(labels) == 2, len(labels))
    except InputError:
        return np.inf
    squares: Vector = (
        rows.share @ (np.reshape(np.asarray(y, float), (len(predictions), -1)) - predictions) ** 2
    )
    slopes = np.sum(result.family.mean_slopes(rows.scores) ** 2, axis=(1, 2))
    return float(result.n_rows * (rows.share @ slopes) / max(squares.sum(), 1e-300))
