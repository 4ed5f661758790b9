"""Tables that are read a batch at a time: files, iterables of frames, and Dask frames."""

import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import accumulate, chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from pyarrow import parquet

from leastwise.core.errors import InputError, collecting, pass_on
from leastwise.core.progress import Progress
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.data.readers.folders import PARQUET, partitions
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.streams.batches import (
    Batch,
    Part,
    frame_batches,
    parquet_batches,
    reading,
    text_batches,
    with_partition,
)

Result = TypeVar("Result")
Stamp = tuple[int, int, int] | None


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def _counted(task: Callable[[Batch], Any], batch: Batch) -> tuple[int, Any]:
    return len(batch), task(batch)


def _merge_counted(merge: Any, first: tuple[int, Any], second: tuple[int, Any]) -> tuple[int, Any]:
    return first[0] + second[0], merged(merge, first[1], second[1])


def _finished(finish: Any, counted: tuple[int, Any] | None) -> tuple[int, Any, list[Warning]]:
    n_rows, total = counted or (0, None)
    with collecting() as notices:
        return n_rows, total if finish is None else finish(total), notices


class TableStream:
    """A table in parts. `reduce` makes one pass, and memory holds only a few batches."""

    def __init__(
        self, parts: Sequence[Part], lengths: list[int] | None = None, size: float = 0.0,
        rereadable: bool = True, stamps: dict[str, Stamp] | None = None,
    ) -> None:  # fmt: skip
        self.stamps = stamps or {}
        """How each of its files stood when it was opened."""
        self._n_rows: int | None = None
        self.parts = parts
        self.lengths = lengths
        self._size = size
        self.rereadable = rereadable
        self.progress, self.n_passes = False, 0

    @classmethod
    def of_files(cls, paths: list[str], options: ReadOptions) -> "TableStream":
        parts: list[Part] = []
        lengths: list[int] = []
        stamps = {path: _stamp(path) for path in paths}
        for path, partition in zip(paths, partitions(paths), strict=True):
            pieces: list[Part] = [partial(text_batches, path, options)]
            if path.lower().endswith(PARQUET):
                with reading(path):
                    about = parquet.read_metadata(path)
                sizes = [about.row_group(k).num_rows for k in range(about.num_row_groups)]
                starts = enumerate(accumulate(sizes[:-1], initial=1) if sizes else ())
                pieces = [partial(parquet_batches, path, k, at, options) for k, at in starts]
                lengths += sizes
            parts += [partial(with_partition, p, partition) if partition else p for p in pieces]
        size = sum(map(os.path.getsize, paths))
        return cls(parts, lengths if len(lengths) == len(parts) else None, size, stamps=stamps)

    @classmethod
    def of_frames(cls, frames: Iterable[Any]) -> "TableStream":
        starts: list[pd.DataFrame] = []

        def part() -> Iterator[Batch]:
            batches = filter(len, frame_batches(frames))
            first = next(batches, None)
            start = pd.DataFrame() if first is None else first.frame(first.names)[:1].copy()
            if not starts:
                starts.append(start)
            if not start.equals(starts[0]):
                raise InputError(
                    "The source did not start again at its first row, so it can be read only once. "
                    "Say so by passing iter(source), or pass a list of frames."
                )
            return chain([first] if first is not None else [], batches)

        return cls([part], rereadable=not isinstance(frames, Iterator))

    def head(self, look: Callable[[list[Batch]], Result], n_rows: int = 2000) -> Result:
        """Look at the first batches, up to one that reaches `n_rows`, which is not a pass."""
        batches = chain.from_iterable(part() for part in self.parts)
        seen = []
        for batch in batches:
            seen += [batch] * bool(len(batch))
            if sum(map(len, seen)) >= n_rows:
                break
        if not self.rereadable:
            self.parts = [lambda: chain(seen, batches)]
        if not seen:
            raise InputError("The data has no rows.")
        return look(seen)

    def count(self) -> int:
        return sum(self.lengths) if self.lengths is not None else self.reduce(len, operator.add)

    def batches(self) -> Iterator[Batch]:
        return (batch for part in self.parts for batch in part() if len(batch))

    def reduce(
        self, task: Callable[[Batch], Any], merge: Callable[[Any, Any], Any],
        positions: bool = True, finish: Callable[[Any], Any] | None = None,
    ) -> Any:  # fmt: skip
        """Merge the results of `task` over all batches. A result of None counts for nothing.

        `finish` makes the answer from the total, on the machine that holds that.
        """
        if self.n_passes and not self.rereadable:
            raise InputError(
                "This needs another pass over the data, and the source can be read only once. Pass "
                "files or a list of frames."
            )
        self.n_passes += 1
        try:
            found = self._pass(
                partial(_counted, task),
                partial(_merge_counted, merge),
                positions,
                partial(_finished, finish),
            )
        finally:  # a change may also be the cause of an error
            self._refuse_changed_files()
        n_rows, total, notices = found
        pass_on(notices)
        if self._n_rows not in (None, n_rows):
            raise InputError(
                f"The data changed between passes, from {self._n_rows:,} rows to {n_rows:,}. Fit "
                "a copy that nothing writes to."
            )
        self._n_rows = n_rows
        return total

    def _refuse_changed_files(self) -> None:
        for path, stamp in self.stamps.items():
            if _stamp(path) != stamp:
                raise InputError(
                    f"{path} changed while it was being read, so its passes would not agree. Fit "
                    "a copy that nothing writes to."
                )

    def _pass(self, task: Callable[[Batch], Any], merge: Any, positions: bool, finish: Any) -> Any:
        lock = threading.Lock()
        rows = 0
        total = None
        with Progress(f"Pass {self.n_passes}", self._size, self.progress) as counter:

            def seen(batch: Batch) -> None:
                nonlocal rows
                with lock:
                    rows += len(batch)
                    counter.advance(batch.progress, f"{rows:,} rows")

            if self.lengths is None:
                return finish(reduce_part(self.batches, 0, task, merge, seen))
            starts = np.cumsum([0, *self.lengths]).tolist()
            for wave in range(0, len(self.parts), 8):
                ks = range(wave, min(wave + 8, len(self.parts)))
                results = parallel_map(
                    lambda k: reduce_part(self.parts[k], starts[k], task, merge, seen), ks
                )
                total = reduce(partial(merged, merge), results, total)
        return finish(total)


def merged(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)


def reduce_part(
    part: Part, position: int, task: Callable[[Batch], Any], merge: Callable[[Any, Any], Any],
    seen: Callable[[Batch], None] | None = None,
) -> Any:  # fmt: skip
    total = None
    for batch in filter(len, part()):
        checkpoint()
        try:
            with collecting():  # what is worth saying was said of the first batches
                total = merged(merge, total, task(replace(batch, position=position)))
        except InputError as error:
            raise InputError(f"In {batch.where}: {error}") from error
        position += len(batch)
        if seen is not None:
            seen(batch)
    return total
