"""Memory beyond the input, and the time that a new process takes to answer."""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import scipy.sparse as sp
import workloads

ROOT, RELEASE = Path(__file__).parents[1], "4313ca0"
LASSO = (
    "import numpy as np, leastwise as lw; X = np.random.default_rng(0).normal(size=(100, 5)); "
    "lw.Lasso(0.1).fit(X, X[:, 0])"
)
AT_ONCE = "; import os; os._exit(0)"  # skips the interpreter's teardown


def peak_megabytes(run):
    """Give the most that a call allocates at once, less what its result keeps."""
    tracemalloc.start()
    result = run()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return (peak - kept) / 1e6


def memory_limit(workload, X):
    size = (X.data.nbytes + X.indices.nbytes if sp.issparse(X) else X.nbytes) / 1e6
    return size / 4 if workload in ("tall", "million") else max(size, 100)


@contextmanager
def last_release():
    """Give a folder from which the package of the last release can be imported."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        yield f"{folder}/src"


def seconds(*arguments, cache=None, repeats=5, source=None):
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    environment |= {"PYTHONPATH": source} if source else {}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, *arguments], env=environment, check=True, capture_output=True
        )
        times.append(time.perf_counter() - start)
    return min(times)


def start_up():
    """Give each start-up measure's name, seconds and limit."""
    yield "leastwise --help", seconds("-m", "leastwise", "--help"), 0.3
    with tempfile.TemporaryDirectory() as cache:
        yield "first lasso, nothing compiled", seconds("-c", LASSO, cache=cache, repeats=1), 10
        for until, ending, limit in (("the answer", AT_ONCE, 0.5), ("the process ends", "", None)):
            scripts = [script + ending for script in (LASSO, "import sklearn.linear_model")]
            pairs = [[seconds("-c", s, cache=cache, repeats=1) for s in scripts] for _ in range(7)]
            ours, theirs = map(min, zip(*pairs, strict=True))
            yield (
                f"a lasso, beyond importing sklearn.linear_model, until {until}",
                ours - theirs,
                limit,
            )
    with last_release() as old:
        seconds("-c", "import leastwise.cli.commands", repeats=1, source=old)  # for its bytecode
        for name in ("diabetes", "wine"):
            times = []
            for source in (None, old):
                with tempfile.TemporaryDirectory() as cache:
                    compare = "-m", "leastwise", "compare", f"example:{name}"
                    times.append(seconds(*compare, cache=cache, repeats=1, source=source))
            yield f"first compare of {name}, nothing compiled", times[0], None
            yield f"the same, over that of commit {RELEASE}", times[0] / times[1], 0.4


def comparisons():
    """Time the whole compare command, warm, with all its methods."""
    for n, p, limit in ((263, 19, 8), (100_000, 50, 20)):
        X, y = workloads.make(workloads.Shape(n, p, "chain", 0.7, p // 3))
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(
                f"{folder}/a.csv", index=False, float_format="%.6g"
            )
            command = "-m", "leastwise", "compare", f"{folder}/a.csv", "--target", "y"
            yield f"compare, {n:,} rows by {p} columns", seconds(*command, repeats=2), limit
