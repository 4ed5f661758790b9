"""Tune a method inside every outer training set, and fit each distinct set of rows only once.

With ten folds, the outer training sets are those on which the model of all rows was tuned, and
each set that lacks two folds serves both. All take the candidates of the model of all rows. The
choice among those is made from each outer training set's own folds.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from leastwise.comparing.nested_folds import NestedFolds
from leastwise.core.path import CoefPath, models_at
from leastwise.core.types import Vector
from leastwise.tuning.curve import CrossValidation, curve_of, fold_losses
from leastwise.tuning.folds import Fold

Split = tuple[tuple[int, ...], int]


class SharedTuning:
    """One method's fits to the inner training sets, which are made as they are wanted."""

    def __init__(
        self,
        tuning: CrossValidation,
        nested: NestedFolds,
        fold: Callable[[Sequence[int], int], Fold],
    ) -> None:
        self._tuning, self._nested, self._fold = tuning, nested, fold
        trains = (tuple(train) for train, _ in nested.inner(range(len(nested.folds))))
        self._paths = dict(zip(trains, tuning.paths, strict=True))
        self._inner = {
            k: [(tuple(train), test) for train, test in nested.inner(nested.training(k))]
            for k in nested.tested
        }
        self._tests = defaultdict[tuple[int, ...], list[int]](list)
        """The folds that each inner training set is scored on."""
        for train, test in dict.fromkeys(chain(*self._inner.values())):
            self._tests[train].append(test)
        self._losses = dict[Split, Vector]()

    def _score(self, train: tuple[int, ...]) -> None:
        folds = [self._fold(train, test) for test in self._tests[train]]
        path = self._paths.get(train) or self._tuning.fit(folds[0].train)
        for test, each in zip(self._tests[train], folds, strict=True):
            self._losses[train, test] = fold_losses(each, path, self._tuning.loss)

    def _model(self, k: int) -> CoefPath:
        splits = self._inner[k]
        folds = [self._fold(*each) for each in splits]
        chosen = curve_of([self._losses[each] for each in splits], folds).choose()
        path = self._paths[tuple(self._nested.training(k))]
        return models_at(path, np.array([min(chosen, len(path) - 1)]))

    def models(self, outer: Sequence[int]) -> list[CoefPath]:
        """Give the tuned model of some outer training sets."""
        splits = [split for k in outer for split in self._inner[k]]
        wanted = dict.fromkeys(train for train, test in splits if (train, test) not in self._losses)
        self._fold(*splits[0]).train.each(self._score, list(wanted))
        return list(map(self._model, outer))
