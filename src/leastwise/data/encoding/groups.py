"""Groups of rows that are too many, or not meant, to have a column each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.types import Array, Indices, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import sorted_codes

_DECIMALS = 9  # of a fingerprint


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of some columns' values that training saw."""

    columns: tuple[str, ...]
    values: list[Array]
    """For each column, its number or its text in each group."""
    mixture: Vector | None = None
    """If there is one, the only values are the fingerprints that it makes of the columns."""

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, columns: tuple[str, ...], mixture: Vector | None = None
    ) -> tuple["Groups", Indices]:
        """Give the groups in sorted order, and each row's."""
        (codes, first), *others = map(_factorised, _keys(frame, columns, mixture))
        values = [first]
        for more, labels in others:
            codes, pairs = pd.factorize(codes * len(labels) + more, sort=True)
            values = [*(each[pairs // len(labels)] for each in values), labels[pairs % len(labels)]]
        return cls(columns, values, mixture), codes

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def labels(self) -> "pd.Index[Any]":
        if len(self.values) == 1:
            return pd.Index(self.values[0])
        return pd.Index(
            [":".join(map(frames.label, each)) for each in zip(*self.values, strict=True)]
        )

    def only(self, kept: Array) -> "Groups":
        return Groups(self.columns, [each[kept] for each in self.values], self.mixture)

    def find(self, frame: pd.DataFrame) -> Indices:
        """Give each row's group, or -1 if it is new or has a gap."""
        known, wanted = [], []
        for mine, keys in zip(self.values, _keys(frame, self.columns, self.mixture), strict=True):
            codes, theirs = _factorised(keys)
            if (mine.dtype == object) != (theirs.dtype == object):
                mine, theirs = _as_text(mine), _as_text(theirs)
            places, distinct = pd.factorize(mine)
            known.append(places)
            wanted.append(np.append(pd.Index(distinct).get_indexer(pd.Index(theirs)), -1)[codes])
        if len(known) == 1:
            return wanted[0]
        return np.asarray(
            pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(wanted))
        )


def _keys(
    frame: pd.DataFrame, columns: tuple[str, ...], mixture: Vector | None
) -> "list[pd.Series[Any]]":
    if mixture is None:
        return [frame[name] for name in columns]
    total = np.zeros(len(frame))
    for name, weight in zip(columns, mixture, strict=True):
        total += np.nan_to_num(weight * frames.to_numbers(name, frame[name]), nan=1.0)
    return [pd.Series(total.round(_DECIMALS))]


def _as_text(values: Any) -> Array:
    return np.array([frames.label(each) for each in values], object)


def _factorised(column: "pd.Series[Any]") -> tuple[Indices, Array]:
    """Give codes, which are -1 for a gap, and the values as plain numbers or as text."""
    codes, values = sorted_codes(column)
    if frames.is_number(values.dtype) and values.dtype.kind != "b":
        return codes, values.to_numpy(np.float64 if values.dtype.kind == "f" else np.int64)
    if values.inferred_type == "string":
        return codes, values.to_numpy(object)
    places, labels = pd.factorize(_as_text(values))
    return np.append(places, -1)[codes], labels
