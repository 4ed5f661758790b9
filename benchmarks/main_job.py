"""The whole of `compare`: beside one CatBoost fit, on awkward shapes, and on one core and two."""

import threading
import time
import warnings
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import psutil
import workloads
from additive import for_peers, geometric_mean, has_classes, peers
from race import timed
from real_tables import compare, test_loss, warm_up

import leastwise as lw
from leastwise.core.progress import Progress

SHAPES = {
    "500 by 20, 20 classes": (500, 20, 20, 0),
    "200 by 20,000": (200, 20_000, 0, 0),
    "50,000 by 10, 5,000 levels": (50_000, 10, 0, 5000),
    "50,000 by 10, 5,000 levels, 2 classes": (50_000, 10, 2, 5000),
    "300,000 by 30": (300_000, 30, 0, 0),
}
_TEST_ROWS = 1000
_PATIENCE = 2  # CatBoost is stopped at so many times our time, or after a minute if that is later


def simulated(n, p, classes, levels, seed=0):
    """Give training and test rows. With `levels`, the first column is a factor."""
    rng = np.random.default_rng(seed)
    X = workloads.design(workloads.Shape(n + _TEST_ROWS, p, "chain", 0.5, 0), rng)
    used = rng.choice(p, min(p // 2, 10), replace=False)
    features = X[:, used].copy()
    features[:, 0] = np.abs(features[:, 0])
    frame = pd.DataFrame(X).add_prefix("x")
    signal = features @ rng.normal(0, 0.6, (len(used), max(classes, 1)))
    if levels:
        codes = rng.integers(0, levels, len(X))
        frame["x0"] = pd.Series(codes).map("town {}".format)
        signal += rng.normal(0, 0.7, (levels, signal.shape[1]))[codes]
    y = signal[:, 0] + rng.normal(size=len(X))
    if classes:
        y = pd.Series((signal + rng.gumbel(size=signal.shape)).argmax(axis=1)).map("c{}".format)
    frame["y"] = y
    return frame[:n], frame[n:]


def with_peak(run):
    """Also give the most gigabytes that this process and its helpers hold, each page once."""
    done, peaks = threading.Event(), [0]

    def watch(process):
        while not done.wait(0.2):
            total = 0
            for each in [process, *process.children()]:
                try:
                    total += each.memory_full_info().pss
                except psutil.Error:
                    continue
            peaks.append(total)

    # Any other thread would stop `compare` from using processes, so this has the pool's name.
    threading.Thread(target=watch, args=[psutil.Process()], name="leastwise memory").start()
    try:
        return run(), max(peaks) / 1e9
    finally:
        done.set()


def race_catboost(name, train, test, target):
    """Give our time and test loss over those of one default fit."""
    ours = timed(partial(compare, train, target))
    if ours.seconds < 10:
        ours.seconds = min(ours.seconds, timed(partial(compare, train, target)).seconds)
    model = ours.answer.best_
    terms = frozenset(model._result.encoder.terms().names)
    columns = dict.fromkeys(model.feature_names_in_, terms)
    X, new = (for_peers(each, columns) for each in (train, test))
    new[target] = test[target]
    peer = peers(has_classes(train[target]), X).get("CatBoost")
    if peer is None:
        print(f"    {name}: {ours.seconds:.2f} s; CatBoost not run")
        return np.nan, np.nan
    limit = max(_PATIENCE * ours.seconds, 60)
    deadline = time.perf_counter() + limit
    stopper = SimpleNamespace(after_iteration=lambda _: time.perf_counter() < deadline)
    theirs = timed(partial(peer.fit, X, train[target], callbacks=[stopper])).seconds
    if theirs > limit:
        print(
            f"    {name}: {ours.seconds:.2f} s, CatBoost stopped after {theirs:.0f} s", flush=True
        )
        return ours.seconds / theirs, np.nan
    loss = test_loss(model, test, target) / test_loss(peer, new, target)
    print(
        f"    {name}: {ours.seconds:.2f} s, CatBoost {theirs:.2f} s; {loss:.2f} of its loss, by "
        f"{ours.answer.best_name_}",
        flush=True,
    )
    return ours.seconds / theirs, loss


def on_raw_tables():
    import raw_tables

    warm_up()
    tables = raw_tables.RAW_TABLES
    found = [race_catboost(each.name, *raw_tables.split(each), each.target) for each in tables]
    times, losses = np.transpose(found)
    yield "our time over CatBoost's, geometric mean", geometric_mean(times), 1 / 2
    yield "the same, on the worst table", max(times), 2
    yield "our loss over CatBoost's, geometric mean", geometric_mean(losses), 1


def on_shapes():
    warm_up()
    for name, shape in SHAPES.items():  # first, since CatBoost leaves gigabytes in the process
        yield f"{name}: gigabytes", with_peak(partial(compare, simulated(*shape)[0], "y"))[1], 3
    for name, shape in SHAPES.items():
        train, test = simulated(*shape)
        yield f"{name}: our time over CatBoost's", race_catboost(name, train, test, "y")[0], 1


def on_two_cores():
    for name, target in (("diabetes", "progression"), ("wine", "cultivar")):
        data = lw.read_table(f"example:{name}")
        runs = [partial(lw.compare, data, target, n_jobs=count) for count in (1, 2)]
        with warnings.catch_warnings(action="ignore"):  # in turns, since a machine's speed drifts
            one, two = np.min([[timed(run).seconds for run in runs] for _ in range(5)], axis=0)
        print(f"    {name}: {one:.2f} s on one core, and {two:.2f} s on two")
        yield f"{name}: the time on two cores over that on one", two / one, 1 / 1.6


def draw_shape(rng):
    while True:
        n, p = np.exp(rng.uniform(np.log([60, 4]), np.log([60_000, 3000]))).astype(int).tolist()
        if 5000 <= n * p <= 1_500_000:
            classes = min(int(rng.choice([0, 0, 0, 2, 2, 2, 5, 20])), n // 40)
            return (
                n,
                p,
                classes * (classes > 1),
                min(int(rng.choice([0, 0, 30, 300, 3000])), n // 8),
            )


def sweep(seed=0, count=24):
    """Look for cliffs in `compare`, and hold each reading of the time left against the truth."""
    warm_up()
    seconds, readings, errors = [], [], []

    def advance(self, *steps):
        usual(self, *steps)
        if self._label == "Comparing":
            readings.append((time.perf_counter(), self.seconds_left()))

    usual = Progress.advance
    with mock.patch.object(Progress, "advance", advance):
        for k in range(count):
            shape = draw_shape(np.random.default_rng([seed, k]))
            readings.clear()
            run = timed(partial(compare, simulated(*shape, seed)[0], "y"))
            seconds.append(run.seconds)
            end = readings[-1][0]
            ratios = [left / (end - at) for at, left in readings if end - at > 1]
            errors += ratios
            spread = (
                f", time left {min(ratios):.1f} to {max(ratios):.1f} of the truth" if ratios else ""
            )
            print(f"    {shape}: {run.seconds:.1f} s{spread}", flush=True)
    yield "seconds on the slowest shape", max(seconds), None
    yield (
        "share of readings of the time left that are off by over 2",
        np.mean(np.abs(np.log2(errors)) > 1),
        0.1,
    )
