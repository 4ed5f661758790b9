"""Reading Parquet, text and frames a batch at a time."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pyarrow import parquet

from leastwise.core.errors import InputError, listing
from leastwise.data.columns.frames import require_frame
from leastwise.data.readers.folders import COMPRESSIONS, Partition
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.readers.sheet import Sheet, typed_sheet
from leastwise.data.readers.spaces import TabbedStream
from leastwise.data.readers.text import TextLayout, undecodable

BATCH_ENTRIES = 4_500_000
_BLOCK_BYTES = 1 << 23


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


def parquet_batches(path: str, group: int, first_row: int, options: ReadOptions) -> Iterator[Batch]:
    with reading(path), parquet.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        size = max(BATCH_ENTRIES // len(file.schema_arrow), 1)
        row_bytes = os.path.getsize(path) / max(file.metadata.num_rows, 1)
        n_rows = max(file.metadata.row_group(group).num_rows, 1)
        size = -(-n_rows // -(-n_rows // size))  # batches of equal length
        for batch in file.iter_batches(size, [group], use_threads=False):
            yield Batch(
                typed_sheet(pa.table(batch), options, first_row), path, len(batch) * row_bytes
            )
            first_row += len(batch)


def with_partition(part: Part, partition: Partition) -> Iterator[Batch]:
    """Give a file's batches the columns that its folders name, unless it has them itself."""
    for batch in part():
        sheet = batch.table
        assert isinstance(sheet, Sheet)
        added = {name: pa.repeat(value, len(batch)) for name, value in partition.items()}
        if sheet.is_text:
            added = {name: each.cast(pa.string()).fill_null("") for name, each in added.items()}
        added = {name: each for name, each in added.items() if name not in sheet.columns}
        yield replace(batch, table=replace(sheet, columns=sheet.columns | added))


def _decompressed(raw: Any, path: str) -> Any:
    compression = COMPRESSIONS.get(os.path.splitext(path)[1].lower())
    return pa.CompressedInputStream(raw, compression) if compression else raw


def text_batches(path: str, options: ReadOptions) -> Iterator[Batch]:
    encoding = options.encoding or "utf-8"
    with reading(path):
        with pa.OSFile(path) as raw:
            start = _decompressed(raw, path).read(4_000_000)
        head = codecs.getincrementaldecoder(encoding)().decode(start)
        layout = TextLayout.of(head.removeprefix("\ufeff"), options)
        names, done = None, 0
        with pa.OSFile(path) as raw:
            stream = _decompressed(raw, path)
            if layout.by_spaces:
                stream = TabbedStream(stream, encoding)
                encoding = "utf-8"
            for table, ragged, first_row in _blocks(stream, layout, encoding):
                columns, numbers = layout.data_cells(table, ragged, first_row, options)
                if len(numbers):
                    names = names or layout.names(columns, options)
                    sheet = layout.sheet(names, columns, numbers, options)
                    read, done = done, raw.tell()
                    yield Batch(sheet, path, done - read)


def _blocks(stream: Any, layout: TextLayout, encoding: str) -> Iterator[tuple[Any, list[Any], int]]:
    """Give each block's rows of the usual width, its other rows, and the number of its first."""
    ragged: list[Any] = []
    first_row = 1
    try:
        reader = pyarrow.csv.open_csv(
            stream, **layout.arrow_options(ragged, _BLOCK_BYTES, encoding)
        )
        for batch in chain(reader, [reader.schema.empty_table()]):
            # The reader runs ahead, so only some of the ragged rows lie within this batch.
            ragged.sort(key=lambda row: row.number)
            mine: list[Any] = []
            while ragged and (
                not len(batch) or ragged[0].number <= first_row + len(batch) + len(mine)
            ):
                mine.append(ragged.pop(0))
            yield pa.table(batch), mine, first_row
            first_row += len(batch) + len(mine)
    except pa.ArrowInvalid as error:
        if "straddl" not in str(error) and "Empty CSV" not in str(error):
            raise
        raise InputError(
            f"Row {first_row + len(ragged)} is over {_BLOCK_BYTES >> 20} MB long, which is the "
            "limit when streaming. Look there for a quote that is not closed."
        ) from error


def frame_batches(frames: Iterable[Any], where: str = "the frames") -> Iterator[Batch]:
    for number, each in enumerate(frames, 1):
        each = pa.table(each) if isinstance(each, pa.RecordBatch) else each
        yield Batch(require_frame(each), f"batch {number} of {where}")


def require_names(batch: Batch, names: list[str]) -> None:
    odd = set(batch.names) ^ set(names)
    if odd:
        raise InputError(
            f"The header has other columns than the first rows had: {listing(sorted(odd))}. Give "
            "every file the same columns."
        )
