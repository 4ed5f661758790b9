"""Which columns of a frame played which part in a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.encoding import Encoder
from leastwise.data.frames import as_frame, require_columns, require_frame
from leastwise.data.variables import Variable


@dataclass(frozen=True)
class Roles:
    """Empty for a fit to X and y. A fit by name knows its response and how it was asked for."""

    response: Variable | None = None
    weights: str | None = None
    decimal_comma: bool = False
    """Whether its file had decimal commas. Then 1.200 in another file is in doubt."""
    formula: str | None = None
    missing: str | None = None
    clusters: str | None = None
    cv_groups: str | None = None
    positive_class: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        """The columns that have other jobs, by the argument of `fit` that they stand for."""
        jobs = {
            "sample_weight": self.weights,
            "clusters": self.clusters,
            "cv_groups": self.cv_groups,
        }
        return {job: name for job, name in jobs.items() if name is not None}

    def target(self, data: Any, y: Any = None) -> Any:
        """Give y, or else the response as computed from a frame."""
        if y is not None or self.response is None:
            return y
        frame = require_frame(data)
        require_columns(frame, self.response.sources)
        return self.response.evaluate(frame)

    def complete_rows(self, encoder: Encoder, data: Any, *others: Any) -> tuple[Any, ...]:
        """Take from a frame, and from values for its rows, the rows that no gap kept out."""
        frame = None if self.response is None else as_frame(data)
        if frame is None or self.response is None:
            return data, *others
        unfilled = [name for name in encoder.sources if name not in encoder.fills]
        needed = frame.columns.isin([*unfilled, *self.response.sources, *self.labels.values()])
        kept = frame.loc[:, needed].notna().all(axis=1).to_numpy()
        if kept.all():
            return data, *others
        fitting = (np.ndim(each) > 0 and len(each) == len(kept) for each in others)
        return frame[kept], *(
            np.asarray(each)[kept] if fits else each
            for each, fits in zip(others, fitting, strict=True)
        )
