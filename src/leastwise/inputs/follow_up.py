"""Read the times and the events of a survival model."""

from typing import Any, cast

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.families import Hazards
from leastwise.core.families.risk_sets import FollowUp
from leastwise.core.types import Indices, Mask
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_numbers
from leastwise.data.formulas.surv import event_label

NO_STRATUM = ""
_SMALL = 30  # rows
_SHAPE = (
    "A survival model needs each row's time and event: y with those two columns, or three with "
    'the entry first, or a formula such as "Surv(time, event) ~ x".'
)


def read_follow_up(y: Any, n_rows: int) -> FollowUp:
    table = _as_table(y)
    strata = table.pop("strata") if "strata" in table else None
    if table.shape[1] not in (2, 3):
        raise InputError(_SHAPE)
    if len(table) != n_rows:
        raise InputError(f"X has {n_rows:,} rows, and y has {len(table):,}. They must match.")
    *names, event = (str(name).strip() for name in table.columns)
    *entries, time = (
        as_numbers(table.iloc[:, k], f"The time {name!r}", n_rows) for k, name in enumerate(names)
    )
    entry = entries[0] if entries else np.full(n_rows, -np.inf)
    events = table.iloc[:, -1].infer_objects()
    events = events.astype(np.int8) if events.dtype == bool else events
    codes, values = pd.factorize(events)

    def refuse(rows: Mask, fault: str) -> None:
        if rows.any():
            others = f", and in {rows.sum() - 1:,} more" * bool(rows.sum() > 1)
            raise InputError(
                fault.replace("{}", f"at row {table.index[int(rows.argmax())]}{others}")
            )

    refuse(codes < 0, "The event is missing {}. Drop such rows.")
    happened = event_label(event, pd.Series(values))
    refuse((time < 0) & (not entries), "The time is negative {}. Correct it, or drop such rows.")
    refuse(time <= entry, "The time is not after the entry {}. Correct it, or drop such rows.")
    stratum, labels = np.zeros(n_rows, np.intp), [NO_STRATUM]
    if strata is not None:
        stratum, labels = stratum_names(strata)
        refuse(stratum < 0, "The stratum is missing {}. Drop such rows.")
    is_event = np.array([frames.label(each) == happened for each in values])[codes]
    return FollowUp(entry, time, is_event, stratum, tuple(labels), np.ones(n_rows))


def _as_table(y: Any) -> pd.DataFrame:
    """A record array, as scikit-survival has it, puts its event first."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        table = pd.DataFrame(y)
        return table[sorted(table.columns, key=lambda name: table[name].dtype == bool)]
    if (frame := None if isinstance(y, np.ndarray) else frames.as_frame(y)) is not None:
        return frame.copy(deep=False)
    if np.ndim(y) != 2 or np.shape(y)[1] not in (2, 3):
        raise InputError(_SHAPE)
    return pd.DataFrame(y, columns=["entry", "time", "event"][-np.shape(y)[1] :])


def stratum_names(values: Any) -> tuple[Indices, list[str]]:
    """Give each row's place among the names, or -1 for a gap."""
    codes, found = pd.factorize(np.asarray(values), sort=True)
    return codes, list(map(frames.label, found))


def small_strata(follow_up: FollowUp) -> Indices | None:
    """Give each row's stratum, if those are so small that folds must not cut them."""
    count = len(follow_up.strata)
    return follow_up.stratum if count >= 10 and len(follow_up) < _SMALL * count else None


def eventless_levels(problem: Any) -> str:
    """Name the levels in which no row has an event, if there are any."""
    frame = frames.as_frame(problem.inputs) if problem.encoder.variables else None
    rows = problem.rows.batch
    if frame is None or len(frame) != len(rows.all_y) or problem.only_scored:
        return ""
    frame = problem.encoder.prepared(frame)
    event = cast(Hazards, problem.family).of_rows(rows.y).event
    sentences = []
    for variable in (each for each in problem.encoder.variables if each.is_factor):
        codes = variable.read(frame, False)[rows.index]
        found = [variable.levels[k] for k in np.setdiff1d(codes, codes[event]) if k >= 0]
        if found:
            sentences.append(
                f"Wherever {variable.name!r} is {listing(found)}, there are no events."
            )
    return " ".join(sentences)
