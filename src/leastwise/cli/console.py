"""Notices, errors and JSON, as the command line writes them."""

import json
import mmap
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numba.core import event

from leastwise.report.document import plain


def tell(kind: str, message: object) -> None:
    print(f"{kind}: {plain(message)}", file=sys.stderr, flush=True)


class _CompileNotice(event.Listener):
    def __init__(self) -> None:
        self._told = mmap.mmap(-1, 1)  # any helping processes see this byte too

    def on_start(self, _: Any) -> None:
        if not self._told[0]:
            self._told[0] = 1
            tell("note", "Compiling for this machine. The result is kept, so later runs are quick.")

    def on_end(self, _: Any) -> None:
        """Nothing more is said when a kernel is ready."""


@contextmanager
def notices_on_stderr() -> Iterator[None]:
    """Print each different warning once, without a source line."""
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            tell("note", message)

    with warnings.catch_warnings(), event.install_listener("numba:compile", _CompileNotice()):
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


def print_json(result: dict[str, Any]) -> None:
    """Print strict JSON, in which a number that is not finite is null."""
    print(json.dumps(_jsonable(result), indent=2, allow_nan=False))


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_jsonable(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not np.isfinite(value) else value
