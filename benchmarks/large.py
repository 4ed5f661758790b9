"""Least squares on Parquet files of up to 20 million rows by 50 columns (8 GB of disk)."""

import pickle
import subprocess
import sys
import tempfile
import time

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import leastwise as lw

P, GROUP = 50, 250_000
FIT = """
import sys, time, leastwise as lw
fit = lw.fit_stream
start = time.perf_counter()
model = fit("y ~ .", sys.argv[1])
seconds = time.perf_counter() - start
assert abs(model.coef_ - 1).max() < 0.01
print(seconds, [line for line in open("/proc/self/status") if "VmHWM" in line][0].split()[1])
"""


def write(path, n):
    """Write rows whose true coefficients are all 1."""
    rng, names = np.random.default_rng(0), [*(f"x{j}" for j in range(P)), "y"]
    schema = pa.schema([(name, pa.float64()) for name in names])
    with parquet.ParquetWriter(path, schema, use_dictionary=False) as writer:
        for _ in range(n // GROUP):
            X = rng.random((P, GROUP))
            writer.write_table(pa.table([*X, X.sum(axis=0) + rng.normal(size=GROUP) / 4], names))


def read_seconds(path):
    """Time PyArrow on all cores, decoding the file a row group at a time."""
    start, file = time.perf_counter(), parquet.ParquetFile(path)
    for group in range(file.num_row_groups):
        file.read_row_group(group)
    return time.perf_counter() - start


def stream():
    for n in (2_000_000, 20_000_000):
        with tempfile.TemporaryDirectory() as folder:
            write(path := f"{folder}/a.parquet", n)
            reading = min(read_seconds(path) for _ in range(2))
            runs = [
                subprocess.check_output([sys.executable, "-c", FIT, path]).split() for _ in range(2)
            ]
        seconds, kilobytes = np.array(runs, dtype=float).min(axis=0)
        yield f"{n:,} rows: seconds to read", reading, None
        yield f"{n:,} rows: seconds to fit", seconds, 1.5 * reading
        yield f"{n:,} rows: MB of the whole process", kilobytes / 1000, 1000


def cluster():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    from leastwise.data.streams.batches import Batch
    from leastwise.data.streams.tables import TableStream
    from leastwise.preparing.spec import ModelSpec
    from leastwise.preparing.streaming.stream_plan import make_plan
    from leastwise.preparing.streaming.sufficient_stats import SufficientStats

    with tempfile.TemporaryDirectory() as folder:
        write(path := f"{folder}/a.parquet", 8_000_000)
        frame = dd.read_parquet(path, split_row_groups=True)
        for workers in (1, 2):
            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            with LocalCluster(n_workers=workers, **options) as local, Client(local):
                lw.fit_stream("y ~ .", frame.partitions[:4])
                start = time.perf_counter()
                model = lw.fit_stream("y ~ .", frame)
                seconds = time.perf_counter() - start
            assert abs(model.coef_ - 1).max() < 0.01
            yield (
                f"8,000,000 rows in {frame.npartitions} partitions: seconds on {workers} workers",
                seconds,
                None,
            )
        head, question = frame.head(1000), ModelSpec("y ~ .", task="regression")
        plan = make_plan(TableStream.of_frames([head]), question)
        yield (
            "kB sent for each partition",
            len(pickle.dumps(SufficientStats.of(plan, Batch(head, "")))) / 1000,
            None,
        )
