"""Our own times on other seeds, shapes and layouts, to show any cliff between solvers."""

from dataclasses import replace

import numpy as np
import resources
import workloads
from paths import our_path
from race import timed

import leastwise as lw


def path(X, y, shape):
    return our_path(X, y, shape, eps=shape.eps)


# Each job starts from a workload cut down, where need be, so that ten times it fits in memory.
JOBS = {
    "lasso, tall": (path, "tall", {"n": 20_000, "p": 200}),
    "lasso, square": (path, "tall", {"n": 1000, "p": 500}),
    "lasso, wide": (path, "wide", {"n": 200, "p": 4000}),
    "lasso, sparse": (path, "sparse", {"n": 4000, "p": 10_000, "eps": 0.01}),
    "group lasso": (path, "groups", {"n": 200, "p": 1000, "signals": 30}),
    "logistic lasso": (path, "binary-wide", {"n": 200, "p": 2000}),
    "least squares": (lambda X, y, _: lw.LinearRegression().fit(X, y), "million", {"n": 100_000}),
    "ridge": (
        lambda X, y, _: lw.RidgeCV(100).fit(X, y),
        "tall",
        {"n": 10_000, "p": 100, "signals": 20},
    ),
    "forward": (lambda X, y, _: lw.Stepwise().fit(X, y), "steps", {"p": 100, "signals": 20}),
    "logistic": (
        lambda X, y, _: lw.Logistic().fit(X, y),
        "binary-tall",
        {"n": 20_000, "p": 60, "signals": 20},
    ),
    "LDA": (lambda X, y, _: lw.LDA().fit(X, y), "binary-tall", {"p": 100, "signals": 20}),
}


def measure(job, shape, seed=0, convert=None):
    """Give the best of two times, and the call."""
    X, y = workloads.make(shape, seed)
    X = X if convert is None or shape.design == "sparse" else convert(X)
    return min(timed(lambda: job(X, y, shape)).seconds for _ in range(2)), lambda: job(X, y, shape)


def neighbours():
    """Give each variation's time as a multiple of the base time."""
    for name, (job, workload, changes) in JOBS.items():
        shape = replace(workloads.SHAPES[workload], **changes)
        base = measure(job, shape)[0]
        others = {f"seed {seed}": measure(job, shape, seed) for seed in (1, 2)}
        for side in ("n", "p"):
            for factor in (0.5, 2):
                resized = replace(shape, **{side: int(getattr(shape, side) * factor)})
                others[f"{side} x {factor}"] = measure(job, resized)
        others["by row"] = measure(job, shape, convert=np.ascontiguousarray)
        others["float32"] = measure(job, shape, convert=lambda X: X.astype(np.float32))
        ratios = ", ".join(
            f"{label} {seconds / base:.2g}" for label, (seconds, _) in others.items()
        )
        yield f"{name} ({ratios}); base seconds", base, None


def growth():
    """Give the factors by which time and memory grow with ten times the rows, or the columns."""
    for name, (job, workload, changes) in JOBS.items():
        shape = replace(workloads.SHAPES[workload], **changes)
        shapes = shape, replace(shape, n=10 * shape.n), replace(shape, p=10 * shape.p)
        runs = (measure(job, each) for each in shapes)
        base, rows, columns = (
            np.array([seconds, resources.peak_megabytes(run)]) for seconds, run in runs
        )
        factors = "rows: time {:.3g}, memory {:.2g}; columns: time {:.3g}, memory {:.2g}"
        yield (
            f"{name} ({factors.format(*rows / base, *columns / base)}); base seconds",
            base[0],
            None,
        )
