"""Tables that are read a batch at a time: files, iterables of frames, and Dask frames."""

import codecs
import glob
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import parquet

from leastwise.core.errors import InputError, collecting, listing, warn
from leastwise.core.progress import Progress
from leastwise.core.threads import parallel_map
from leastwise.data.files import Sheet, TextLayout, typed_sheet, undecodable
from leastwise.data.frames import require_frame
from leastwise.data.layout import ReadOptions

Result = TypeVar("Result")
BATCH_CELLS = 4_500_000
_PARQUET, _TEXT = (".parquet", ".pq"), (".csv", ".tsv", ".txt", ".gz")


@dataclass(frozen=True)
class Batch:
    table: Sheet | pd.DataFrame
    where: str
    progress: float = 0.0
    """The bytes of the file that it stands for."""
    position: int = 0
    """Of its first row, in the whole table."""

    def __len__(self) -> int:
        return len(self.table.index)

    @property
    def names(self) -> list[str]:
        return list(self.table.columns)

    def frame(self, names: list[str]) -> pd.DataFrame:
        return self.table.frame(names) if isinstance(self.table, Sheet) else self.table[names]


Part = Callable[[], Iterable[Batch]]


@contextmanager
def reading(where: str) -> Iterator[None]:
    """Name the place in any error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {where}: {error}") from error
    except (OSError, pa.ArrowException, UnicodeError, LookupError) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error) or "encoding" in str(error):
            raise undecodable(where, error) from error
        raise InputError(f"Cannot read {where}: {error}") from error


def _parquet_batches(
    path: str, groups: list[int], first_row: int, options: ReadOptions
) -> Iterator[Batch]:
    with reading(path), parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        size, row_bytes = (
            max(BATCH_CELLS // len(file.schema_arrow), 1),
            os.path.getsize(path) / max(file.metadata.num_rows, 1),
        )
        n_rows = max(sum(file.metadata.row_group(group).num_rows for group in groups), 1)
        size = -(-n_rows // -(-n_rows // size))  # batches of equal length
        for batch in file.iter_batches(size, groups, use_threads=False):
            yield Batch(
                typed_sheet(pa.table(batch), options, first_row), path, len(batch) * row_bytes
            )
            first_row += len(batch)


def _text_batches(path: str, options: ReadOptions) -> Iterator[Batch]:
    encoding = options.encoding or "utf-8"
    with reading(path):
        with pa.input_stream(path) as stream:
            head = codecs.getincrementaldecoder(encoding)().decode(stream.read(4_000_000))
        layout = TextLayout.of(head.removeprefix("\ufeff"), options.delimiter, rows_needed=False)
        ragged: list[Any] = []
        first_row, names, done = 1, None, 0
        with pa.OSFile(path) as raw:
            stream = pa.CompressedInputStream(raw, "gzip") if path.endswith(".gz") else raw
            reader = pyarrow.csv.open_csv(stream, **layout.arrow_options(ragged, encoding))
            for batch in chain(reader, [reader.schema.empty_table()]):
                # The reader runs ahead, so only some of the ragged rows lie within this batch.
                ragged.sort(key=lambda row: row.number)
                mine: list[Any] = []
                while ragged and (
                    not len(batch) or ragged[0].number <= first_row + len(batch) + len(mine)
                ):
                    mine.append(ragged.pop(0))
                columns, numbers = layout.data_cells(pa.table(batch), mine, first_row, options)
                first_row += len(batch) + len(mine)
                if len(numbers):
                    names = names or layout.names(columns, options)
                    named = {
                        name: column for name, column in zip(names, columns, strict=True) if name
                    }
                    sheet = Sheet(
                        named, pd.Index(numbers), options, semicolons=layout.delimiter == ";"
                    )
                    read, done = done, raw.tell()
                    yield Batch(sheet, path, done - read)


def frame_batches(frames: Iterable[Any], where: str = "the frames") -> Iterator[Batch]:
    for number, each in enumerate(frames, 1):
        each = pa.table(each) if isinstance(each, pa.RecordBatch) else each
        yield Batch(require_frame(each), f"batch {number} of {where}")


def find_files(source: str | os.PathLike[str]) -> list[str]:
    """Give the files that a name, a folder or a pattern stands for, in the order of their names."""
    path = Path(source).expanduser()
    found = [path] if path.is_file() else sorted(map(Path, glob.glob(str(path), recursive=True)))
    if path.is_dir():
        found = sorted(
            each
            for each in path.rglob("*")
            if each.suffix.lower() in (*_PARQUET, *_TEXT)
            and not any(part[0] in "._" for part in each.relative_to(path).parts)
        )
        if any("=" in part for each in found for part in each.relative_to(path).parts[:-1]):
            warn(
                f"The name=value folders of {source} are not read as "
                "columns. A Dask frame has them."
            )
    files = [str(each.absolute()) for each in found if each.is_file()]
    if not files or any(each.endswith((".xlsx", ".xls", ".ods")) for each in files):
        raise InputError(
            f"There is no CSV or Parquet file at {source}. Only those can be streamed."
        )
    return files


def exceeds_memory(path: str) -> bool:
    """Say whether reading a file whole would need more memory than there is."""
    with suppress(OSError, ValueError, AttributeError, pa.ArrowException):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with suppress(OSError, ValueError):
            memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        needed = os.path.getsize(path) * (30 if path.endswith(".gz") else 8)
        if path.endswith(_PARQUET):
            about = parquet.read_metadata(path)
            needed = 5 * 8 * about.num_rows * about.num_columns
        return needed > memory
    return False


class Source:
    """A table in parts. `reduce` makes one pass, and memory holds only a few batches."""

    def __init__(
        self, parts: Sequence[Part], lengths: list[int] | None = None, size: float = 0.0,
        rereadable: bool = True,
    ) -> None:  # fmt: skip
        self._parts, self._lengths, self._size, self.rereadable = parts, lengths, size, rereadable
        self.progress, self.n_passes = False, 0

    @classmethod
    def of_files(cls, paths: list[str], options: ReadOptions) -> "Source":
        parts: list[Part] = []
        lengths = []
        for path in paths:
            if not path.lower().endswith(_PARQUET):
                parts.append(partial(_text_batches, path, options))
                continue
            with reading(path):
                about, first_row = parquet.read_metadata(path), 1
            for group in range(about.num_row_groups):
                parts.append(partial(_parquet_batches, path, [group], first_row, options))
                lengths.append(about.row_group(group).num_rows)
                first_row += lengths[-1]
        return cls(
            parts, lengths if len(lengths) == len(parts) else None, sum(map(os.path.getsize, paths))
        )

    @classmethod
    def of_frames(cls, frames: Iterable[Any]) -> "Source":
        starts: list[pd.DataFrame] = []

        def part() -> Iterator[Batch]:
            batches = filter(len, frame_batches(frames))
            first = next(batches, None)
            start = pd.DataFrame() if first is None else first.frame(first.names)[:1].copy()
            if not starts:
                starts.append(start)
            if not start.equals(starts[0]):
                raise InputError(
                    "The source did not start again at its first row, so it can be read only "
                    "once. Say so by passing iter(source), or pass a list of frames."
                )
            return chain([first] if first is not None else [], batches)

        return cls([part], rereadable=not isinstance(frames, Iterator))

    def head(self, look: Callable[[list[Batch]], Result]) -> Result:
        """Look at the first batches, which is not a pass."""
        batches, seen = chain.from_iterable(part() for part in self._parts), []
        for batch in batches:
            seen += [batch] * bool(len(batch))
            if sum(map(len, seen)) >= 2000:
                break
        if not self.rereadable:
            self._parts = [lambda: chain(seen, batches)]
        if not seen:
            raise InputError("The data has no rows.")
        return look(seen)

    def count(self) -> int:
        return sum(self._lengths) if self._lengths is not None else self.reduce(len, operator.add)

    def batches(self) -> Iterator[Batch]:
        return (batch for part in self._parts for batch in part() if len(batch))

    def reduce(
        self, task: Callable[[Batch], Any], merge: Callable[[Any, Any], Any], positions: bool = True
    ) -> Any:
        """Merge the results of `task` over all batches. A result of None counts for nothing."""
        if self.n_passes and not self.rereadable:
            raise InputError(
                "This needs another pass over the data, and the source can be read only once. "
                "Pass files or a list of frames."
            )
        self.n_passes += 1
        lock, rows, total = threading.Lock(), 0, None
        with Progress(f"Pass {self.n_passes}", self._size, self.progress) as counter:

            def seen(batch: Batch) -> None:
                nonlocal rows
                with lock:
                    rows += len(batch)
                    counter.advance(batch.progress, f"{rows:,} rows")

            if self._lengths is None:
                return reduce_part(self.batches, 0, task, merge, seen)
            starts = np.cumsum([0, *self._lengths]).tolist()
            for wave in range(0, len(self._parts), 8):
                ks = range(wave, min(wave + 8, len(self._parts)))
                results = parallel_map(
                    lambda k: reduce_part(self._parts[k], starts[k], task, merge, seen), ks
                )
                total = reduce(partial(merged, merge), results, total)
        return total


def merged(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    return second if first is None else first if second is None else merge(first, second)


def reduce_part(
    part: Part, position: int, task: Callable[[Batch], Any], merge: Callable[[Any, Any], Any],
    seen: Callable[[Batch], None] | None = None,
) -> Any:  # fmt: skip
    total = None
    for batch in filter(len, part()):
        try:
            with collecting():  # what is worth saying was said of the first batches
                total = merged(merge, total, task(replace(batch, position=position)))
        except InputError as error:
            raise InputError(f"In {batch.where}: {error}") from error
        position += len(batch)
        if seen is not None:
            seen(batch)
    return total


def require_names(batch: Batch, names: list[str]) -> None:
    odd = set(batch.names) ^ set(names)
    if odd:
        raise InputError(
            f"The header has other columns than the first rows had: {listing(sorted(odd))}. Give "
            "every file the same columns."
        )
