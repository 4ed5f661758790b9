"""Work on several cores: our own threads or BLAS threads, never both at once."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count, pairwise
from typing import TypeVar

import joblib
import numba

from leastwise.core.blas_threads import serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

POOL_NAME = "leastwise"
# joblib's count honours a container's CPU quota. Numba's is lowered inside joblib's workers.
_CORES: int = min(numba.config.NUMBA_NUM_THREADS, joblib.cpu_count())
_allowed = ContextVar("threads", default=_CORES)
_stop_signals: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop", default=())


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_CORES - 1, 1), POOL_NAME)


if hasattr(os, "register_at_fork"):  # a forked child inherits no thread
    os.register_at_fork(after_in_child=_pool.cache_clear)


def checkpoint() -> None:
    """End this thread's work if it has been called off. Every long loop passes through here.

    Python delivers Ctrl-C to the main thread alone, and this is how the others learn of it.
    """
    for signal in _stop_signals.get():
        if signal.is_set():
            raise CancelledError


@contextmanager
def stoppable() -> Iterator[threading.Event]:
    """Call off the threads that were given this block's context, if it ends with an error."""
    signal = threading.Event()
    token = _stop_signals.set((*_stop_signals.get(), signal))
    try:
        yield signal
    except BaseException:
        signal.set()
        raise
    finally:
        _stop_signals.reset(token)


@contextmanager
def using(n_jobs: int | None) -> Iterator[None]:
    """Work on `n_jobs` threads inside the block: None or -1 is every core, -2 all but one."""
    wanted = _CORES if n_jobs is None else n_jobs if n_jobs > 0 else _CORES + 1 + n_jobs
    token = _allowed.set(max(1, min(wanted, _allowed.get())))
    try:
        with serial_blas():
            yield
    finally:
        _allowed.reset(token)


def available() -> int:
    """Give the number of threads that `parallel_map` would use here."""
    return _allowed.get()


def parallel_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Apply `task` to each item, on the calling thread and the pool. Nested calls run serially."""
    n_helpers = min(_allowed.get(), len(items)) - 1
    results: dict[int, Result] = {}
    tickets, errors = count(), []

    def work() -> None:
        while (i := next(tickets)) < len(items):
            checkpoint()
            results[i] = task(items[i])

    def work_beside_others() -> None:
        _allowed.set(1)
        try:
            with serial_blas():
                work()
        except BaseException as error:
            errors.append(error)
            stop.set()

    if n_helpers < 1:
        work()
        return list(results.values())
    with stoppable() as stop:
        helpers = [_pool().submit(copy_context().run, work_beside_others) for _ in range(n_helpers)]
        copy_context().run(work_beside_others)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    if errors:  # the others are only this one's consequence
        raise next((each for each in errors if isinstance(each, KeyboardInterrupt)), errors[0])
    return [results[i] for i in range(len(items))]


def spans(length: int, pieces: int) -> list[slice]:
    """Cut `range(length)` into at most `pieces` nearly equal slices, none of them empty."""
    pieces = max(1, min(pieces, length))
    return [slice(a, b) for a, b in pairwise(length * i // pieces for i in range(pieces + 1))]


def shares(length: int, work: float) -> list[slice]:
    """Cut a job of about `work` nanoseconds into pieces that repay handing them to a thread.

    The cuts never depend on the number of threads, so neither does the rounding of any result.
    """
    count = 1 << min(max(int(work / 250_000).bit_length() - 1, 0), 3)
    return spans(length, count if work < 2e7 else 16)  # so that no thread waits long for the last
