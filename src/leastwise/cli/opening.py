"""Open DATA: whole where it fits in memory, and otherwise as a stream."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from leastwise.cli.flags import Flags, read_options, split_names
from leastwise.core.errors import InputError, warn
from leastwise.data.columns.frames import find_column
from leastwise.data.readers.files import exceeds_memory, open_sheet
from leastwise.data.readers.folders import find_files
from leastwise.data.readers.sheet import Sheet
from leastwise.data.streams.cluster import ClusterStream, connected
from leastwise.data.streams.tables import TableStream

_WHOLE_TO_PREDICT = 100_000_000  # bytes of memory


@contextmanager
def opened(flags: Flags) -> Iterator[tuple[Sheet | TableStream, list[str]]]:
    """Give the table and its column names."""
    data = flags.data
    options = read_options(flags)
    scheduler = getattr(flags, "scheduler", None)
    path = Path(data).expanduser()
    several = path.is_dir() or (not path.exists() and bool(set(data) & set("*?[")))
    stream = flags.stream or several or scheduler is not None
    if not stream and exceeds_memory(str(path)):
        warn(f"{data} would not fit in memory, so it is streamed.")
        stream = True
    stream = stream or (hasattr(flags, "model") and exceeds_memory(str(path), _WHOLE_TO_PREDICT))
    if stream and (data == "-" or data.startswith("example:")):
        raise InputError("Only files can be streamed. Leave out --stream, or save the data first.")
    table = TableStream.of_files(find_files(data), options) if stream else open_sheet(data, options)
    names = (
        list(table.columns)
        if isinstance(table, Sheet)
        else table.head(lambda batches: batches[0].names)
    )
    factor = tuple(
        find_column(names, name) for name in split_names(getattr(flags, "factor", None), names)
    )
    options = replace(options, factor=factor)
    if isinstance(table, Sheet):
        yield replace(table, options=options), names
        return
    source = TableStream.of_files(find_files(data), options)
    source.progress = True
    with nullcontext() if scheduler is None else connected(scheduler):
        yield source if scheduler is None else ClusterStream.of_source(source), names


def input_files(flags: Flags) -> list[str]:
    """Give every file that a command may read."""
    if flags.data is None:
        return [flags.model]
    try:
        files = find_files(flags.data)
    except InputError:
        files = [flags.data]
    return [*files, getattr(flags, "model", flags.data)]
