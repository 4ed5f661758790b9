"""Passes on a Dask cluster. Parts reduce on the workers, and only merged results come back."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from leastwise.core.errors import InputError, collecting, pass_on, warn
from leastwise.core.exports import __version__
from leastwise.core.options import accepted, spelling
from leastwise.core.threads import using
from leastwise.data.streams.batches import Batch, Part, frame_batches
from leastwise.data.streams.tables import Result, TableStream, merged, reduce_part

_PATIENCE = 20  # seconds


def is_dask_frame(data: Any) -> bool:
    return type(data).__module__.startswith("dask") and hasattr(data, "to_delayed")


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Make a scheduler the place where Dask computes."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(
            '--scheduler needs Dask. Install it with: pip install "leastwise[dask]"'
        ) from error
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        _await_workers(client, address)
        _check_versions(client)
        yield


def _await_workers(client: Any, address: str) -> None:
    if client.nthreads():
        return
    warn(f"The scheduler at {address} has no worker. Waiting {_PATIENCE} s for one.")
    try:  # a waiting task is what makes an adaptive cluster start a worker
        client.submit(int, pure=False).result(timeout=_PATIENCE)
    except TimeoutError as error:
        raise InputError(
            f"The scheduler at {address} has no worker. Start one with: dask worker {address}"
        ) from error


def _check_versions(client: Any) -> None:
    def version() -> str:  # a local function is sent whole, so the worker need not have it
        try:
            return str(import_module("leastwise").__version__)
        except ImportError:
            return "none"

    for worker, found in client.run(version).items():
        if found != __version__:
            raise InputError(
                f"The worker {worker} has version {found} of leastwise, and this is version "
                f"{__version__}. Install the same one on every machine."
            )


def _partition(number: int, frame: Any) -> Part:
    return partial(frame_batches, [frame], f"partition {number}")


def _on_worker(part: Part, position: int, task: Any, merge: Any, options: Any = frozenset()) -> Any:
    with using(1), spelling(options):  # the worker's other threads have parts of their own
        return reduce_part(part, position, task, merge)


def _look(part: Part, look: Any, options: Any) -> Any:
    with collecting() as notices, spelling(options):
        seen = next(filter(len, part()), None)
        return None if seen is None else (look([seen]), notices)


def _finish(finish: Any, options: Any, total: Any) -> Any:
    with using(1), spelling(options):
        return finish(total)


class ClusterStream(TableStream):
    @classmethod
    def of_frame(cls, frame: Any) -> "ClusterStream":
        import dask

        return cls(
            [dask.delayed(_partition)(k, each) for k, each in enumerate(frame.to_delayed(), 1)]
        )

    @classmethod
    def of_source(cls, source: TableStream) -> "ClusterStream":
        """Let the workers read the files, which they must see under the same names."""
        return cls(source.parts, source.lengths, stamps=source.stamps)

    def head(self, look: Callable[[list[Batch]], Result], n_rows: int = 2000) -> Result:
        import dask

        for part in self.parts:
            if found := dask.delayed(_look)(part, partial(look), accepted.get()).compute():
                pass_on(found[1])
                return found[0]  # type: ignore[no-any-return]
        raise InputError("The data has no rows.")

    def count(self) -> int:
        import dask

        if self.lengths is None:
            counts = [dask.delayed(_on_worker)(part, 0, len, operator.add) for part in self.parts]
            self.lengths = [count or 0 for count in dask.compute(*counts)]
        return sum(self.lengths)

    def _pass(self, task: Callable[[Batch], Any], merge: Any, positions: bool, finish: Any) -> Any:
        import dask

        if positions:
            self.count()
        starts = np.cumsum([0, *(self.lengths or [0] * len(self.parts))]).tolist()
        shared = dask.delayed(
            partial(_on_worker, task=task, merge=merge, options=accepted.get()), pure=False
        )
        level = [shared(part, start) for part, start in zip(self.parts, starts, strict=False)]
        join = dask.delayed(partial(merged, merge), pure=False)
        while len(level) > 1:
            level = [*map(join, level[::2], level[1::2]), *level[len(level) // 2 * 2 :]]
        last = dask.delayed(partial(_finish, finish, accepted.get()), pure=False)
        return last(level[0]).compute()
