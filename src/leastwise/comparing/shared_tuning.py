"""Tune a method inside every outer training set, and fit each distinct set of rows only once.

With ten folds, the outer training sets are those on which the model of all rows was tuned, and
each set that lacks two folds serves both. All take the candidates of the model of all rows. The
choice among those is made from each outer training set's own folds.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.core.path import CoefPath, models_at
from leastwise.core.types import Vector
from leastwise.tuning.curve import CrossValidation, Curve, curve_of, fold_losses
from leastwise.tuning.folds import Fold

_RISE = 0.02  # of the least loss
Split = tuple[tuple[int, ...], int]


def turning_point(losses: Vector, n_candidates: int) -> int | None:
    """Count the candidates up to where a tenth of them in a row are well above the least loss."""
    run = max(n_candidates // 10, 3)
    least = np.fmin.accumulate(losses)
    above = (losses > least + _RISE * np.abs(least)).cumsum()
    ends = np.flatnonzero(above[run:] - above[:-run] == run)
    return int(ends[0]) + run + 1 if len(ends) else None


def tuned_models(
    tuning: CrossValidation, nested: NestedFolds, fold: Callable[[Sequence[int], int], Fold],
    advance: Callable[[], None],
) -> list[CoefPath]:  # fmt: skip
    """Give the tuned model of each outer training set. `advance` follows each new fit."""
    trains = (tuple(train) for train, _ in nested.inner(range(len(nested.folds))))
    paths = dict(zip(trains, tuning.paths, strict=True))
    inner = {
        k: [(tuple(train), test) for train, test in nested.inner(nested.training(k))]
        for k in nested.tested
    }
    total = len(tuning.curve.losses)
    losses = dict[Split, Vector]()

    def score(outer: Sequence[int], count: int) -> None:
        tests = defaultdict(list)
        for train, test in dict.fromkeys(split for k in outer for split in inner[k]):
            tests[train].append(test)

        def run(train: tuple[int, ...]) -> None:
            folds = [fold(train, test) for test in tests[train]]
            path = paths.get(train)
            if path is None:
                short = tuning.fit_first if count < total else None
                path = short(folds[0].train, count) if short else tuning.fit(folds[0].train)
                advance()
            for test, each in zip(tests[train], folds, strict=True):
                losses[train, test] = fold_losses(each, path, tuning.loss)[:count]

        fold(*inner[outer[0]][0]).train.each(run, list(tests))

    def choose(k: int, count: int) -> int | None:
        curve = curve_of([losses[split] for split in inner[k]], [fold(*s) for s in inner[k]])
        stop = tuning.fit_first and turning_point(curve.mean, total)
        if not stop and count < total:
            return None
        return Curve(curve.losses[:stop], curve.weights).choose()

    # The curve of all rows only forecasts how far to go. A set that has not turned by then goes on.
    turn = tuning.fit_first and turning_point(tuning.curve.mean, total)
    count = min(turn + total // 7, total) if turn else total
    score(nested.tested, count)
    chosen = {k: choose(k, count) for k in nested.tested}
    if unturned := [k for k in chosen if chosen[k] is None]:
        score(unturned, total)
        chosen |= {k: choose(k, total) for k in unturned}
    outer = [paths[tuple(nested.training(k))] for k in chosen]
    return [
        models_at(path, np.array([min(at or 0, len(path) - 1)]))
        for path, at in zip(outer, chosen.values(), strict=True)
    ]
