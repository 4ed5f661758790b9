"""The part of a row's score that comes from its groups, and has no column in the design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.options import either
from leastwise.core.types import Array, Indices, Matrix
from leastwise.data.columns import frames
from leastwise.data.columns.column import Column
from leastwise.data.columns.replay import read_with_strays
from leastwise.data.encoding.groups import Groups
from leastwise.inputs.structured import Slopes, StructuredRows


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """An absorbed effect, a random term, or the subjects that `compare` found."""

    kind: Literal["absorbed", "random", "subject"]
    groups: Groups
    effects: Matrix
    """A row for each group. It has a column for each slope or, with no slopes, for each score."""
    typical: float = 0.0
    """The effect of a new group."""
    slopes: Slopes | None = None

    @property
    def sources(self) -> list[str]:
        return [*self.groups.columns, *(self.slopes.encoder.sources if self.slopes else ())]

    def read(self, frame: pd.DataFrame, columns: Mapping[str, Column]) -> pd.DataFrame:
        """Give its columns as training read them. A table need not name its subjects."""
        if self.kind == "subject":
            frame = frame.reindex(columns=self.sources)
        frames.require_columns(frame, self.sources)
        return read_with_strays(frame[list(dict.fromkeys(self.sources))], columns)[0]

    def values(self, frame: pd.DataFrame, places: Indices) -> Matrix:
        """Give what it adds to the scores of rows in some groups. The group -1 is a new one."""
        effects = np.vstack([self.effects, np.full(self.effects.shape[1], self.typical)])[places]
        if self.slopes is None:
            return effects
        return np.asarray(np.sum(effects * self.slopes.of(frame), axis=1, keepdims=True))

    def scores(self, frame: pd.DataFrame, unknown_levels: str | None) -> Matrix:
        """By default, only an absorbed effect refuses a new group. A new subject is never odd."""
        places = self.groups.find(frame)
        values = self.values(frame, places)
        how = unknown_levels or ("error" if self.kind == "absorbed" else "typical")
        if how == "typical" or self.kind == "subject" or places.min() >= 0:
            return values
        if how == "blank":
            return np.where(places[:, None] < 0, np.nan, values)
        new = frame[list(self.groups.columns)][places < 0].drop_duplicates()
        names: Any = (":".join(map(frames.label, row)) for row in new.itertuples(index=False))
        blank, typical = (
            either(f'unknown_levels="{each}"', f"--unknown-levels {each}")
            for each in ("blank", "typical")
        )
        raise InputError(
            f"{self.groups.name!r} has the level {listing(names)} (first at row {new.index[0]}), "
            f"which training did not see. Pass {blank} to leave such rows empty, or {typical} to "
            "give them the mean effect."
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class RandomEffects(GroupEffects):
    slopes: Slopes = field()
    root: Matrix
    """Times its transpose, it is the covariance of a new group's effects."""
    conditional: Array
    """Each group's covariance, were the fixed coefficients known."""
    shifts: Array
    """How far each group's effects fall, for each of the coordinates of the `Estimates`."""


def fitted_by_group(fitted: Sequence[GroupEffects], rows: StructuredRows) -> Any:
    """Give what the groups add to the scores of the rows that were fitted."""
    parts = [
        *((each.codes, 1.0) for each in rows.absorbed),
        *((each.grouped.codes, each.values) for each in rows.random),
    ]
    return sum(
        np.sum(each.effects[codes] * slopes, axis=1)
        for each, (codes, slopes) in zip(fitted, parts, strict=True)
    )
