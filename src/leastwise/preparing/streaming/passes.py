"""Passes that several fits share. Each fit runs on a thread, and waits until all want the data."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from leastwise.core.rows import Rows
from leastwise.core.threads import stoppable, using
from leastwise.core.types import Array, Mask
from leastwise.data.streams.batches import Batch
from leastwise.data.streams.tables import TableStream, merged

Reader = Callable[[Batch], tuple[Rows, Array] | None]
"""From a batch to its rows and their folds."""
Request = tuple[Reader, Mask, Callable[[Rows], Any], Callable[[Any, Any], Any]]


class SharedPasses:
    def __init__(self, source: TableStream, positions: bool) -> None:
        self.source, self._positions = source, positions
        self._lock, self._running = threading.Lock(), 1
        self._waiting: list[tuple[Request, Future[Any]]] = []

    def total(self, read: Reader, folds: Mask, task: Callable[[Rows], Any], merge: Any) -> Any:
        """Merge `task` over the rows of some folds, in the next pass."""
        answer: Future[Any] = Future()
        with self._lock:
            self._waiting.append(((read, folds, task, merge), answer))
            self._serve()
        return answer.result()

    def _serve(self) -> None:
        if not self._waiting or len(self._waiting) < self._running:
            return
        (requests, answers) = zip(*self._waiting, strict=True)
        self._waiting = []

        def run(batch: Batch) -> list[Any] | None:
            readings = {read: read(batch) for read in {request[0] for request in requests}}
            results = []
            for read, wanted, task, _ in requests:
                found = readings[read]
                if found is None:
                    return None
                piece = found[0].subset(wanted[found[1]].nonzero()[0])
                results.append(task(piece) if len(piece) else None)
            return results

        def merge(first: list[Any], second: list[Any]) -> list[Any]:
            return list(map(merged, (request[3] for request in requests), first, second))

        try:
            for answer, result in zip(
                answers, self.source.reduce(run, merge, self._positions), strict=True
            ):
                answer.set_result(result)
        except BaseException as error:
            for answer in answers:
                answer.set_exception(error)

    def together(self, task: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """Run a task for each item, so that their passes are shared."""
        results: list[Future[Any]] = [Future() for _ in items]
        left = len(items)

        def run(item: Any, result: Future[Any]) -> None:
            nonlocal left
            try:
                with using(1):
                    result.set_result(task(item))
            except BaseException as error:
                result.set_exception(error)
            with self._lock:
                left -= 1
                self._running -= left > 0  # the last one hands its place back to the caller
                self._serve()

        with self._lock:
            self._running += len(items) - 1
        with stoppable():
            threads = [
                threading.Thread(target=copy_context().run, args=(run, *pair), daemon=True)
                for pair in zip(items, results, strict=True)
            ]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        return [result.result() for result in results]
