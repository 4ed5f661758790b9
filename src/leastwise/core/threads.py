"""Work on several cores: our own threads or BLAS threads, never both at once."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from itertools import count, pairwise
from typing import Any, TypeVar

import numba
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Numba's count honours the CPU affinity, and joblib lowers it inside its workers.
_CORES: int = numba.config.NUMBA_NUM_THREADS
_allowed = ContextVar("threads", default=_CORES)


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Process:
    """The pool, and the hold on BLAS, whose thread count is global to the process."""

    def __init__(self) -> None:
        self.limit: Any = None
        self.reset()

    def reset(self) -> None:
        """Start afresh. A forked child inherits neither threads nor their claims."""
        if self.limit is not None:
            self.limit.restore_original_limits()
        self.pool = ThreadPoolExecutor(max(_CORES - 1, 1), "leastwise")
        self.lock = threading.Lock()
        self.holders, self.limit = 0, None


_process = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_process.reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread until the last caller leaves."""
    with _process.lock:
        if _process.holders == 0:
            _process.limit = _blas().limit(limits=1)
        _process.holders += 1
    try:
        yield
    finally:
        with _process.lock:
            _process.holders -= 1
            if _process.holders == 0:
                _process.limit.restore_original_limits()
                _process.limit = None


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
    if n_helpers < 1:
        return [task(item) for item in items]
    results: dict[int, Result] = {}
    tickets, failed = count(), threading.Event()

    def work() -> None:
        _allowed.set(1)
        try:
            while (i := next(tickets)) < len(items) and not failed.is_set():
                results[i] = task(items[i])
        except BaseException:
            failed.set()
            raise

    with serial_blas():
        helpers = [_process.pool.submit(copy_context().run, work) for _ in range(n_helpers)]
        copy_context().run(work)
        for helper in helpers:
            if not helper.cancel():
                helper.result()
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
