"""Hold BLAS to one thread while we work, and leave it as it was found.

MKL and OpenMP builds have a limit for each thread, which that thread sets and restores. Other
builds have one for the process, which the first caller sets and the last restores.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import OpenBLASController, ThreadpoolController

Counts = list[tuple[Any, int]]


@cache
def _libraries(per_thread: bool) -> list[Any]:
    def is_per_thread(library: Any) -> bool:
        return bool(
            library.internal_api == "mkl" or vars(library).get("threading_layer") == "openmp"
        )

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in found if is_per_thread(library) == per_thread]


def _set(counts: Counts) -> Counts:
    """Set each library's number of threads, and give the numbers that they had."""
    before = [(library, library.num_threads) for library, _ in counts]
    for library, count in counts:
        library.set_num_threads(count)
    # threadpoolctl would otherwise ignore every thread but this one, and another may restore.
    OpenBLASController.clear_controlling_thread()
    return before


class _ProcessHold:
    def __init__(self) -> None:
        self._before: Counts = []
        self._holders: list[int] = []
        self.reset()

    def reset(self) -> None:
        """A forked child inherits just the thread that forked, and only its claims."""
        self._lock = threading.Lock()
        self._holders = [each for each in self._holders if each == threading.get_ident()]
        if self._before and not self._holders:
            _set(self._before)
            self._before = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                self._before = _set([(library, 1) for library in _libraries(False)])
            self._holders.append(threading.get_ident())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders.remove(threading.get_ident())
            if not self._holders:
                _set(self._before)
                self._before = []


_hold = _ProcessHold()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_hold.reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread inside the block."""
    serial = [(library, 1) for library in _libraries(True)]
    with _hold:
        before = serial and _set(serial)
        try:
            yield
        finally:
            if before:
                _set(before)
