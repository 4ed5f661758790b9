"""The errors and warnings that leastwise raises."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from pathlib import Path
from types import FrameType

import sklearn.exceptions

_PACKAGE = str(Path(__file__).parent.parent)


class InputError(ValueError):
    """The data or an argument cannot be used.

    The message names the cause and the remedy. This is a kind of `ValueError`.

    Examples
    --------
    >>> import leastwise as lw
    >>> try:
    ...     lw.Lasso(-1).fit([[1], [2]], [1, 2])
    ... except lw.InputError as error:
    ...     print(error)
    alpha must be a number of 0 or more, not -1.
    """


class DataWarning(UserWarning):
    """Something about the data changes how the answer should be read.

    Rows that were left out, dependent columns and separated classes are examples.

    Examples
    --------
    >>> import warnings
    >>> import leastwise as lw
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = lw.LinearRegression().fit([[1, 1], [2, 2], [3, 3]], [1, 2, 4])
    >>> caught[0].category is lw.DataWarning
    True
    """


class ConvergenceWarning(sklearn.exceptions.ConvergenceWarning):
    """A fit or a search stopped before it could prove its answer.

    The message gives the gap that was reached. This is a kind of scikit-learn's warning of
    the same name.

    Examples
    --------
    >>> import warnings
    >>> import leastwise as lw
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = lw.GLM(max_iter=1).fit([[1], [2], [3]], [1, 2, 9])
    >>> caught[0].category is lw.ConvergenceWarning
    True
    """


class Weight(IntEnum):
    """How much a notice bears on the answer. The weightiest are said first."""

    OF_METHODS = 0
    OF_COLUMNS = 1
    OF_ROWS = 2
    DECISIVE = 3
    OF_THE_QUESTION = 4


_collected: ContextVar[list[Warning] | None] = ContextVar("warnings", default=None)


@contextmanager
def collecting() -> Iterator[list[Warning]]:
    """Gather our warnings in place of showing them. Unlike `catch_warnings`, it is thread-safe."""
    collected: list[Warning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def warn(
    message: str, category: type[Warning] = DataWarning, weight: Weight = Weight.OF_COLUMNS
) -> None:
    """Warn, pointing at the nearest line outside this package."""
    collected = _collected.get()
    if collected is not None:
        collected.append(category(message))
        vars(collected[-1])["weight"] = weight
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_of_one(message: str, lead: str, item: str, weight: Weight = Weight.OF_COLUMNS) -> None:
    """Warn. If several collected notices have one `lead`, it is said once, before their items."""
    warn(message, weight=weight)
    if collected := _collected.get():
        vars(collected[-1]).update(lead=lead, item=item)


def _merged(notices: Iterable[Warning]) -> Iterator[Warning]:
    groups: dict[str, list[Warning]] = {}
    for notice in {str(notice): notice for notice in notices}.values():
        groups.setdefault(vars(notice).get("lead", str(notice)), []).append(notice)
    for lead, (first, *others) in groups.items():
        items = "; ".join(vars(each).get("item", "") for each in (first, *others))
        merged = type(first)(lead.format(items)) if others else first
        vars(merged).update(vars(first) if merged is first else {"weight": vars(first)["weight"]})
        yield merged


def pass_on(notices: Iterable[Warning]) -> list[str]:
    """Give each different one of some collected notices, the weightiest first."""
    distinct = _merged(notices)
    ordered = sorted(distinct, key=lambda notice: -vars(notice)["weight"])
    for notice in ordered:
        warn(str(notice), type(notice), vars(notice)["weight"])
    return list(map(str, ordered))


def keep(notices: Iterable[Warning]) -> None:
    """Take notices that were collected elsewhere as they are, or else give them."""
    if (collected := _collected.get()) is None:
        pass_on(notices)
    else:
        collected.extend(notices)


def in_words(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest
