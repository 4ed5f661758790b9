"""Hold new rows against what training saw, so that each can be answered and what is odd be said."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.types import Array, Mask
from leastwise.data.columns import dates, frames
from leastwise.data.columns.column import Column
from leastwise.data.columns.replay import read_with_strays
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.variables import Variable

NO_LEVEL = "(no level)"
"""What a new gap in a factor becomes. It is unknown to the model, and so has the typical effect."""
_FEW_LEVELS = 12  # a factor with more may name subjects, of which a new file has new ones
_LEAST_ROWS = 20

Kind = Literal["gap", "stray", "level", "far", "undefined"]
_WORDS = {
    "gap": "is missing", "stray": "cannot be read", "level": "has a new level",
    "far": "is far outside its training range", "undefined": "is outside the formula's domain",
}  # fmt: skip


class Oddity(NamedTuple):
    column: str
    kind: Kind
    rows: Mask
    is_off: bool
    """Whether so many of these would show that the file is the wrong one."""
    cells: Array | None = None


def _brief(cell: Any) -> str:
    text = frames.label(cell)
    return text if len(text) <= 40 else f"{text[:37]}..."


def columns_of(encoder: Encoder, roles: Roles) -> dict[str, Column]:
    """Give the record of each input. A model that kept none knows its numbers from its factors."""
    found = {name: Column() for name in roles.offset_sources}
    for variable in encoder.variables:
        is_plain = type(variable) is Variable
        if (
            variable.levels is not None
            and not variable.is_logical
            and (is_plain or (isinstance(variable, Expression) and variable.is_recoding))
        ):
            found[variable.sources[0]] = Column("labels", levels=tuple(variable.levels))
        elif is_plain:
            found.setdefault(variable.name, Column())
    known = {name: roles.columns[name] for name in roles.offset_sources if name in roles.columns}
    return found | known | encoder.columns


class Review:
    """`frame` has the rows that can be answered, with a typical value in each cell that needs one.

    `gap_levels` has what replaces a new gap in each factor.
    """

    def __init__(
        self, frame: pd.DataFrame, encoder: Encoder, roles: Roles, gap_levels: Mapping[str, str]
    ) -> None:
        frames.require_columns(frame, encoder.sources)
        offsets = [name for name in roles.offset_sources if name in frame.columns]
        self._encoder = encoder
        self._columns = columns_of(encoder, roles)
        self.oddities: list[Oddity] = []
        self.answered: Mask = np.ones(len(frame), np.bool_)
        self.frame, strays = read_with_strays(
            frame[list(dict.fromkeys([*encoder.sources, *offsets]))], self._columns
        )
        self._check_numbers(strays)
        self._fill_gaps(strays, gap_levels, offsets, roles.missing == "impute")
        if roles.offset is not None and len(offsets) == len(roles.offset_sources):
            self._check_domain(roles.offset, True)
        for variable in encoder.variables:
            self._check_domain(variable, False)
        if not self.answered.all():
            self.frame = self.frame[self.answered]
        if len(self.frame) and any(variable.levels is not None for variable in encoder.variables):
            self._check_levels()

    def _column(self, name: str) -> Column:
        return self._columns.get(name, Column())

    def _check_numbers(self, strays: dict[str, "pd.Series[Any]"]) -> None:
        names = [str(name) for name, dtype in self.frame.dtypes.items() if dtype.kind in "fiuM"]
        days = {k: dates.to_days(self.frame[k]) for k in names if self._column(k).kind == "date"}
        values = frames.with_columns(self.frame[names], days).to_numpy(np.float64, na_value=np.nan)
        ends = [(column.low, column.high) for column in map(self._column, names)]
        low, high = np.array(ends, np.float64).reshape(-1, 2).T
        width = np.where(high > low, high - low, np.nan)
        far = (values < low - width) | (values > high + width)
        infinite = np.isinf(values)
        for j in np.flatnonzero((far | infinite).any(axis=0)):
            name = names[j]
            column = self._column(names[j])
            cells = self.frame[names[j]]
            if infinite[:, j].any():
                infinities = cells.astype(object).where(infinite[:, j])
                strays[name] = (
                    infinities.mask(infinities.isna(), strays[name])
                    if name in strays
                    else infinities
                )
                self.frame = frames.with_columns(self.frame, {name: cells.mask(infinite[:, j])})
            rows = far[:, j] & ~infinite[:, j] & ~frames.is_among(values[:, j], column.codes)
            is_time = column.kind == "date" or dates.is_named_like_a_time(name)
            is_later = is_time and (values[rows, j] > high[j]).all()
            self.add(Oddity(name, "far", rows, not is_later, cells.to_numpy(object)))

    def add(self, oddity: Oddity) -> None:
        self.oddities += [oddity] * bool(oddity.rows.any())

    def _fill_gaps(
        self, strays: dict[str, "pd.Series[Any]"], gap_levels: Mapping[str, str],
        offsets: list[str], imputes: bool,
    ) -> None:  # fmt: skip
        for name in self.frame.columns[self.frame.isna().any()]:
            column = self._column(name)
            gaps = self.frame[name].isna().to_numpy()
            is_filled = name in self._encoder.fills and name not in offsets
            stray = strays[name].notna().to_numpy() if name in strays else gaps & False
            if name in strays:
                self.add(Oddity(name, "stray", stray, True, strays[name].to_numpy()))
            if is_filled and (column.had_gaps or name not in self._encoder.columns):
                continue
            self.add(Oddity(name, "gap", gaps & ~stray, not column.had_gaps))
            if column.kind == "labels" and not (is_filled and imputes):
                self._replace(name, gaps, gap_levels.get(name))
            elif not is_filled:
                self._replace(name, gaps, column.typical)

    def _replace(self, name: str, rows: Mask, value: Any) -> None:
        if value is None:
            self.answered &= ~rows
        else:
            emptied = frames.with_columns(self.frame, {name: self.frame[name].mask(rows)})
            self.frame = frames.filled(emptied, {name: value})

    def _check_domain(self, variable: Variable, is_offset: bool) -> None:
        """Replace the inputs of a transform that has no value, such as the logarithm of -1."""
        if not isinstance(variable, Expression) or variable.levels is not None or variable.learns:
            return
        fills = {k: v for k, v in self._encoder.fills.items() if k in variable.sources}
        values = np.asarray(variable.evaluate(frames.filled(self.frame, fills)), np.float64)
        defined = np.isfinite(values) | (is_offset & (values < 0))  # an exposure may be 0
        rows = self.answered & ~defined.reshape(len(values), -1).all(axis=1)
        for name in variable.sources if rows.any() else ():
            self.add(Oddity(name, "undefined", rows, True, self.frame[name].to_numpy(object)))
            self._replace(name, rows, self._column(name).typical)

    def _check_levels(self) -> None:
        prepared = self._encoder.prepared(self.frame)
        for variable in (each for each in self._encoder.variables if each.levels is not None):
            rows = self.answered.copy()
            cells = np.full(len(self.answered), None)
            cells[self.answered] = np.asarray(variable.evaluate(prepared), object)
            rows[self.answered] = variable.read(prepared, strict=False) < 0
            name = variable.sources[0]
            column = self._column(variable.sources[0])
            may_be_new = (
                column.is_pooled or column.kind == "date" or variable.size(True) > _FEW_LEVELS
                or frames.is_named_like_a_subject(name) or dates.is_named_like_a_time(name)
            )  # fmt: skip
            self.add(Oddity(name, "level", rows & (cells != NO_LEVEL), not may_be_new, cells))

    def notes(self) -> Array:
        """Say of each row what was unusual in it."""
        notes = np.full(len(self.answered), "", object)
        for oddity in self.oddities:
            words = f"{oddity.column} {_WORDS[oddity.kind]}"
            for row in np.flatnonzero(oddity.rows):
                cell = "" if oddity.cells is None else f" ({_brief(oddity.cells[row])})"
                notes[row] += f"{'; ' * bool(notes[row])}{words}{cell}"
        return notes


@dataclass
class OddityCount:
    """The oddities of any number of batches."""

    n_rows: int = 0
    n_odd: int = 0
    n_empty: int = 0
    """The rows that got no answer."""
    counts: Counter[tuple[str, Kind]] = field(default_factory=Counter)
    off: Counter[str] = field(default_factory=Counter)
    examples: dict[tuple[str, Kind], str] = field(default_factory=dict)

    def add(self, review: Review, excused: str | None = None) -> "OddityCount":
        """Count a batch. Oddities of the `excused` kind were provided for, and are never off."""
        self.n_rows += len(review.answered)
        self.n_odd += int(np.any([each.rows for each in review.oddities], axis=0).sum())
        off: dict[str, Any] = {}
        for column, kind, rows, is_off, cells in review.oddities:
            self.counts[column, kind] += int(rows.sum())
            off[column] = off.get(column, False) | (rows & (is_off and kind != excused))
            if cells is not None:
                self.examples.setdefault((column, kind), _brief(cells[rows.argmax()]))
        self.off.update({column: int(rows.sum()) for column, rows in off.items()})
        return self

    def _described(self, key: tuple[str, Kind]) -> str:
        example = f", such as {self.examples[key]!r}," if key in self.examples else ""
        return f"{key[0]!r} {_WORDS[key[1]]}{example} in {self.counts[key]:,}"

    def refuse_wrong_file(self) -> None:
        for column, count in self.off.most_common(1):
            if self.n_rows >= _LEAST_ROWS and 2 * count > self.n_rows:
                key = max((k for k in self.counts if k[0] == column), key=self.counts.__getitem__)
                anyway = " --unknown-levels typical scores such rows anyway." * (key[1] == "level")
                raise InputError(
                    f"Column {self._described(key)} of {self.n_rows:,} rows, so these are not rows "
                    "like those that the model learnt from. Check that it is the right file, and "
                    f"that the column has the same units and codes.{anyway}"
                )

    def notice(self, outcome: str) -> None:
        if self.n_odd:
            keys = [key for key, _ in self.counts.most_common(6)]
            rest = ["there is more"] * (len(self.counts) > len(keys))
            found = "; ".join([*map(self._described, keys), *rest])
            verb = "is" if self.n_odd == 1 else "are"
            warn(f"{self.n_odd:,} of {self.n_rows:,} rows {verb} unusual: {found}. {outcome}")
