"""Work on several cores where threads would only wait for Python's lock, or for Numba's.

Copies of this process are forked, so no data is sent to them, and only results come back.
"""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, Generic, NamedTuple, NoReturn, Self, TypeVar, cast

from leastwise.core import jit
from leastwise.core.errors import collecting, keep
from leastwise.core.threads import POOL_NAME, available, using

Item = TypeVar("Item")
Result = TypeVar("Result")

_wanted: list[jit.Loaded] = []
"""The kernels that copies have had to load. This process loads them once, for any later copies."""


def can_fork() -> bool:
    """Only Linux forks safely, and only if no other thread may hold a lock."""
    others = (each for each in threading.enumerate() if not each.name.startswith(POOL_NAME))
    is_alone = list(others) == [threading.main_thread()] and not multiprocessing.parent_process()
    return sys.platform == "linux" and is_alone and available() > 1


class Job(NamedTuple, Generic[Item]):
    item: Item
    home: Hashable = None
    """Jobs that name the same home run in the same process, which keeps what they leave there."""
    n_threads: int = 1


class _PutOff(BaseException):
    """Another process is compiling a kernel that this job needs."""


class Crew(Generic[Item, Result]):
    """Processes that apply one task to items, until the end of a `with` block.

    Each kernel is compiled by just one of them. Meanwhile the others turn to jobs without it.
    """

    def __init__(self, task: Callable[[Item], Result]) -> None:
        self._task = task
        self._processes: dict[Connection, int] = {}
        self._homes: dict[Hashable, Connection] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe, process in self._processes.items():
            pipe.close()
            with suppress(ChildProcessError, ProcessLookupError):  # the program may reap its own
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)

    def run(self, jobs: Sequence[Job[Item]], take: Callable[[Item, Result], None]) -> None:
        """Start the jobs in order, and `take` each result as it comes."""
        while _wanted and not self._processes:
            jit.load(_wanted.pop())
        while len(self._processes) < min(available(), len(jobs)):
            self._fork()
        queue = list(range(len(jobs)))
        running: dict[Connection, int] = {}
        put_off: dict[int, str] = {}
        compilers: dict[str, Connection] = {}
        notices: dict[int, list[Warning]] = {}
        while queue or running:
            for pipe in (each for each in self._processes if each not in running):
                is_free = (k for k in queue if put_off.get(k) not in compilers)
                mine = (k for k in is_free if self._homes.get(jobs[k].home, pipe) is pipe)
                if (k := next(mine, None)) is not None:
                    queue.remove(k)
                    running[pipe] = k
                    pipe.send(jobs[k])
            pipe = cast(Connection, wait(list(running))[0])
            kind, message = _received(pipe)
            k = running[pipe]
            compilers = {module: each for module, each in compilers.items() if each is not pipe}
            if kind == "compile":
                may = compilers.setdefault(message, pipe) is pipe
                put_off |= {} if may else {k: message}
                pipe.send(may)
                continue
            del running[pipe]
            if kind == "put off":
                queue = sorted([k, *queue])
                continue
            result, notices[k], loaded = message
            _wanted.extend(loaded)
            if jobs[k].home is not None:
                self._homes[jobs[k].home] = pipe
            take(jobs[k].item, result)
        for k in sorted(notices):
            keep(notices[k])

    def _fork(self) -> None:
        ours, theirs = Pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process = os.fork()  # Python counts idle threads too, such as those of BLAS
        if not process:
            self._serve(theirs, [ours, *self._processes])
        theirs.close()
        self._processes[ours] = process

    def _serve(self, pipe: Connection, others: list[Connection]) -> NoReturn:
        """Do jobs until the pipe closes. Nothing of the program that was copied may run on."""
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the first process ends the others
            for each in others:
                each.close()
            gc.freeze()  # or a collection would copy every page of objects
            while True:
                pipe.send(self._answer(pipe, pipe.recv()))
        finally:
            os._exit(0)

    def _answer(self, pipe: Connection, job: Job[Item]) -> tuple[str, Any]:
        asking = threading.Lock()

        def ask(module: str) -> None:
            with asking:
                pipe.send(("compile", module))
                if not pipe.recv():
                    raise _PutOff

        try:
            with using(job.n_threads), collecting() as notices, jit.watching(ask) as loaded:
                return "done", (self._task(job.item), notices, loaded)
        except _PutOff:
            return "put off", None
        except Exception as error:
            cause = ChildProcessError("".join(traceback.format_exception(error)))
            return "error", (error, cause)


def process_map(task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: dict[int, Result] = {}
    with Crew[int, Result](lambda k: task(items[k])) as crew:
        crew.run([Job(k) for k in range(len(items))], results.__setitem__)
    return [results[k] for k in range(len(items))]


def _received(pipe: Connection) -> tuple[str, Any]:
    try:
        kind, message = pipe.recv()
    except (EOFError, ConnectionError):
        raise ChildProcessError(
            "A helping process ended early, perhaps for lack of memory. Set NUMBA_NUM_THREADS=1 "
            "to do without them."
        ) from None
    if kind == "error":
        raise message[0] from message[1]
    return kind, message
