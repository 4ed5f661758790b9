"""Name an option in a message as the caller would type it: as a flag, or as an argument."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

FLAGS = None
accepted: ContextVar[frozenset[str] | None] = ContextVar("options", default=frozenset())
"""The arguments of the function that the user called, or `FLAGS` on the command line."""

_FLAG_NAMES = {"cv": "folds"}
_WITHOUT = {  # what to do in Python, where the function called has no such argument
    "drop": '"- name" in a formula', "factor": 'astype("category")', "task": "another estimator",
    "formula": "a formula", "use": "lw.compare({})", "outliers": "lw.compare({})",
    "missing": "lw.fit({})", "positive_class": "lw.fit({})",
    "firth": "{}", "family": "{}", "cov_type": "{}",
    "weight_type": "{}", "lags": "{}", "quantile": "{}", "event": "lw.compare({})",
}  # fmt: skip


@contextmanager
def spelling(options: frozenset[str] | None) -> Iterator[None]:
    token = accepted.set(FLAGS if accepted.get() is FLAGS else options)
    try:
        yield
    finally:
        accepted.reset(token)


def names_its_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let the messages from a public function advise its own arguments."""
    options = frozenset(inspect.signature(function).parameters)

    @wraps(function)
    def run(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        with spelling(options):
            return function(*positional, **named)

    return run


given_flags: ContextVar[frozenset[str]] = ContextVar("flags", default=frozenset())
"""The flags that were typed, which no message should then advise."""


def either(python: str, command_line: str) -> str:
    return command_line if accepted.get() is FLAGS else python


def option(name: str, value: Any = None) -> str:
    """Spell an option, with its value if one is given."""
    options = accepted.get()
    if options is None:
        flag = "--" + _FLAG_NAMES.get(name, name).replace("_", "-")
        if value is None or value is True:
            return flag
        return f"{flag} {value!r}" if " " in str(value) else f"{flag} {value}"
    argument = f"{name}=" + (
        "" if value is None else f'"{value}"' if isinstance(value, str) else str(value)
    )
    return argument if name in options else _WITHOUT.get(name, "lw.read_table({})").format(argument)
