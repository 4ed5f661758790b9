"""Which columns of a frame played which part in a fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.types import Vector
from leastwise.data.columns.frames import as_frame, require_columns, require_frame
from leastwise.data.columns.replay import Columns, read_columns
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.expressions import Expression
from leastwise.data.formulas.offset import GIVEN, as_offset, read_offset
from leastwise.data.formulas.structure import Structure
from leastwise.data.formulas.surv import Surv
from leastwise.data.formulas.variables import Variable


@dataclass(frozen=True)
class Roles:
    """Empty for a fit to X and y. A fit by name knows its response and how it was asked for."""

    response: Variable | None = None
    weights: str | None = None
    decimal_comma: bool = False
    """Whether its file had decimal commas. Then 1.200 in another file is in doubt."""
    formula: str | None = None
    missing: str | None = None
    clusters: tuple[str, ...] = ()
    cv_groups: str | None = None
    positive_class: str | None = None
    offset: Variable | None = None
    answers_every_row: bool = False
    """Whether a new level or a new gap gets the typical effect unasked, as from `compare`."""

    structure: Structure = field(default_factory=Structure)
    columns: Columns = field(default_factory=dict)
    """How the columns of the response, of the offset and of the groups are read."""

    @property
    def labels(self) -> dict[str, list[str]]:
        return side_columns(self.weights, self.cv_groups, self.clusters)

    @property
    def response_name(self) -> str:
        return "y" if self.response is None else self.response.name

    @property
    def offset_sources(self) -> list[str]:
        return [] if self.offset is None else self.offset.sources

    def offsets(self, data: Any, given: Any, n_rows: int, no_exposure: bool = False) -> Vector:
        """Give each row's offset: the one `given`, or else as computed from a frame, or else 0."""
        if self.offset is None and given is not None:
            raise InputError("The model was fitted without an offset, so it takes none.")
        if self.offset is None or given is not None:
            return np.zeros(n_rows) if given is None else as_offset(given, n_rows)
        frame = None if isinstance(data, np.ndarray) else as_frame(data)
        if frame is None or (self.offset.name == GIVEN and GIVEN not in frame.columns):
            raise InputError(
                "The model was fitted with an offset, so it needs one for these rows. Pass "
                "offset=, with a value for each row. With a log link, offset=0 gives a rate."
            )
        read_as = {name: self.columns[name] for name in self.offset_sources if name in self.columns}
        return read_offset(self.offset, read_columns(frame, read_as), no_exposure)

    def target(self, data: Any, y: Any = None) -> Any:
        """Give y, or else the response as computed from a frame."""
        if y is not None or self.response is None:
            return y
        frame = require_frame(data)
        require_columns(frame, self.response.sources)
        return self.response.evaluate(read_columns(frame, self.columns))

    def follow_up(self, data: Any, y: Any) -> Any:
        """Give the times, the events and the strata: a frame's own if it has them, or else y."""
        frame = None if isinstance(data, np.ndarray) else as_frame(data)
        response = self.response
        if frame is None or not isinstance(response, Surv):
            return y
        if y is None or set(response.sources) <= set(frame.columns):
            return self.target(frame)
        if response.strata and "strata" not in getattr(y, "columns", ()):
            require_columns(frame, response.strata)
            strata = response.stratum(read_columns(frame, self.columns))
            return pd.DataFrame(y).assign(strata=strata.to_numpy())
        return y

    def as_response(self, data: Any, y: Any) -> Any:
        """Give y on the scale of the response, such as log(price), whichever of the two it is on.

        It is None if neither the frame nor the training range shows which that is.
        """
        response = self.response
        frame = None if isinstance(data, np.ndarray) else as_frame(data)
        if not isinstance(response, Expression) or response.leading_levels is not None:
            return y
        name, given = response.sources[0], np.ravel(y)
        if frame is not None and set(response.sources) <= set(frame.columns):
            computed = np.ravel(self.target(frame))
            if _same(computed, given) or any(
                _same(frame[k].to_numpy(), given) for k in response.sources
            ):
                return computed
        column = self.columns.get(name)
        if len(response.sources) > 1:
            return y
        if (
            column is None
            or column.low is None
            or column.high is None
            or given.dtype.kind not in "fiub"
        ):
            return None
        raw = np.linspace(column.low, column.high, 1000)
        made = np.ravel(response.evaluate(pd.DataFrame({name: raw})))
        is_raw, is_made = (
            np.mean((given >= np.nanmin(each)) & (given <= np.nanmax(each))) for each in (raw, made)
        )
        if abs(is_raw - is_made) < 0.2:
            return None
        return y if is_made > is_raw else np.ravel(response.evaluate(pd.DataFrame({name: given})))

    def complete_rows(self, encoder: Encoder, data: Any, *others: Any) -> tuple[Any, ...]:
        """Take from a frame, and from values for its rows, the rows that no gap kept out."""
        frame = None if self.response is None else as_frame(data)
        if frame is None or self.response is None:
            return data, *others
        unfilled = [name for name in encoder.sources if name not in encoder.fills]
        jobs = [*chain(*self.labels.values()), *self.offset_sources, *self.structure.sources]
        needed = frame.columns.isin([*unfilled, *self.response.sources, *jobs])
        kept = frame.loc[:, needed].notna().all(axis=1).to_numpy()
        if kept.all():
            return data, *others
        fitting = (np.ndim(each) > 0 and len(each) == len(kept) for each in others)
        return frame[kept], *(
            np.asarray(each)[kept] if fits else each
            for each, fits in zip(others, fitting, strict=True)
        )


def side_columns(
    weights: str | None, cv_groups: str | None, clusters: Sequence[str]
) -> dict[str, list[str]]:
    """Give the columns that have other jobs, by the argument of `fit` that they stand for."""
    single = {"sample_weight": weights, "cv_groups": cv_groups}
    jobs = {job: [name] for job, name in single.items() if name is not None}
    return jobs | ({"clusters": list(clusters)} if clusters else {})


def _same(first: Any, second: Any) -> bool:
    if first.shape == second.shape and {first.dtype.kind, second.dtype.kind} <= set("fiub"):
        return bool(np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True))
    return bool(np.array_equal(first, second))
