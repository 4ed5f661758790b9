"""A time to an event: how `--event` is read, and how it is noticed where nobody named it."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from leastwise.core.errors import InputError, Weight, warn
from leastwise.core.options import accepted, option
from leastwise.data.columns import frames
from leastwise.data.columns.dates import words_of
from leastwise.data.formulas.expressions import QUOTED
from leastwise.data.formulas.structure import split_at
from leastwise.data.formulas.surv import is_survival, quoted, says_censored

_EVENT = re.compile(
    r"((is|has|had|vital|survival|surv|os|dfs|pfs|rfs|fu|follow up|patient|final) )?"
    r"(status|fustat|event|cens|censor(ed|ing)?|dead|death|died|deceased|failure|failed)"
    r"( (status|event|flag|indicator|observed|occurred))?"
)
_STARTS = {
    "stop": ("start",), "end": ("start", "begin"), "exit": ("entry", "enter"), "time2": ("time1",),
}  # fmt: skip
_TIME = re.compile(
    r"(^| )(\w*time|days?|weeks?|months?|years|yrs|duration|tenure|survival|follow ?up|t?stop)( |$)"
)


def with_event(target_or_formula: str, event: str, names: list[str], busy: Collection[str]) -> str:
    """Make the response a Surv(). The event is a column, or a test such as status == 2.

    The columns that are `busy` have other jobs, and so cannot be the entry.
    """
    is_formula = target_or_formula not in names and "~" in target_or_formula
    time, *rest = split_at(target_or_formula, "~") if is_formula else [target_or_formula]
    if is_survival(time) and time not in names:
        raise InputError(f"{time} has its event already. Leave out {option('event')}.")
    column = time.strip("`") if is_formula else frames.find_column(names, time)
    time = time if is_formula else _spelt(column)
    if (entry := _entry_of(column, [k for k in names if k not in busy])) is not None:
        time = f"{_spelt(entry)}, {time}"
        warn(
            f"Each row is taken to be at risk only from {entry!r} to {column!r}. If all are at "
            f"risk from 0, write the response as Surv({_spelt(column)}, ...) in a formula.",
            weight=Weight.DECISIVE,
        )
    if event in names or not re.search("[=<>]", event):
        event = frames.find_column(names, event)
        event = _spelt(event) + (_uncensored(event) if says_censored(event) else "")
    else:
        event = re.sub(rf"({QUOTED})|(?<![=!<>])=(?!=)", lambda found: found[1] or "==", event)
    return " ~ ".join([f"Surv({time}, {event})", *rest])


def _entry_of(time: str, names: list[str]) -> str | None:
    """Give the column that is named like the start of what another is the end of."""
    wanted = {
        time.casefold().replace(end, start)
        for end, starts in _STARTS.items()
        for start in starts
        if end in time.casefold()
    }
    return next((name for name in names if name.casefold() in wanted), None)


def _spelt(name: str) -> str:
    return f"Q({name!r})" if "`" in name else quoted(name)


def _uncensored(name: str) -> str:
    warn(
        f"{name!r} is taken to be 1 where a row is censored, so its 0 is the event. If 1 is the "
        f"event, pass {option('event', f'{quoted(name)} == 1')}.",
        weight=Weight.DECISIVE,
    )
    return " == 0"


def unnamed_events(
    rows: pd.DataFrame, target: str, names: Sequence[str], kept: Sequence[str]
) -> list[str]:
    """Offer to take a quantity for a follow-up time. Give the columns that must not predict it.

    Whether the event was seen is known only when the time is, so it is no predictor of a time.
    """
    values = rows[target]
    if values.dtype.kind not in "fiu" or not values.min() >= 0 or values.nunique() <= 2:
        return []
    is_time = bool(_TIME.search(words_of(target)))
    most = 4 if is_time else 2  # competing events
    found = [k for k in names if _EVENT.fullmatch(words_of(k)) and 2 <= rows[k].nunique() <= most]
    if not found:
        return []
    left_out = [k for k in found if k not in kept and is_time]
    how = f"pass {option('event', found[0])}"
    if (options := accepted.get()) is not None and "event" not in options:
        test = " == 0" * says_censored(found[0])
        how = f'fit "Surv({quoted(target)}, {quoted(found[0])}{test}) ~ ."'
    outcome = (
        f" Here it is taken for a plain quantity, and {' and '.join(map(repr, left_out))} "
        f"{'are' if left_out[1:] else 'is'} left out, as that is known only when the time is."
    )
    warn(
        f"If {target!r} is the time to an event, and {found[0]!r} says whether the event was seen, "
        f"{how}: a censored time is only a lower bound.{outcome * bool(left_out)}",
        weight=Weight.OF_THE_QUESTION,
    )
    return left_out
