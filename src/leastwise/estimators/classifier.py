"""What all classifiers share: reading labels, stratified folds, and probabilities."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Table, Vector
from leastwise.data.arrays import as_column
from leastwise.data.frames import label
from leastwise.estimators.base import LinearModel, Problem, prepare
from leastwise.tuning.class_scores import log_chances

MAX_CLASSES = 200


def read_classes(y: Any, name: str, n_rows: int) -> tuple[Array, Vector]:
    """Give the sorted classes, and each row's position among them."""
    values = as_column(y, name, n_rows)
    if pd.isna(values).any():
        raise InputError(
            f"{name} is missing (NaN) at row {pd.isna(values).argmax()}. Drop such rows."
        )
    if values.dtype.kind == "O":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(
            f"{name} has an infinite value (inf) at row {np.isinf(values).argmax()}. Correct it."
        )
    try:
        classes, codes = np.unique(values, return_inverse=True)
    except TypeError as error:
        raise InputError(f"Unknown label type: {name} mixes text and numbers. Use one.") from error
    if values.dtype.kind == "c" or (
        values.dtype.kind == "f" and len(classes) > 2 and (classes % 1).any()
    ):
        raise InputError(f"Unknown label type: {name} is continuous. Use a regression method.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{name} has {len(classes):,} classes, and the limit is {MAX_CLASSES}. Merge rare "
            "classes or, if it is a quantity, use a regression method."
        )
    return classes, codes.astype(np.float64)


def with_classes(problem: Problem, classes: Array, positive: Any = None) -> Problem:
    """Attach the classes that have weight. Of two, the `positive` one goes last."""
    rows = problem.rows
    order = np.flatnonzero(rows.class_weights(len(classes)))
    if len(order) < 2:
        raise InputError(
            f"The target has only one class, {label(classes[order[0]])!r}. A classifier needs "
            "rows of at least two classes."
        )
    if positive is not None:
        names = [label(each).casefold() for each in classes[order]]
        if len(order) > 2 or label(positive).casefold() not in names:
            raise InputError(
                f"--positive-class must be one of exactly two classes. They are "
                f"{listing(map(label, classes[order]))}, and it is {positive!r}."
            )
        order = order if names[1] == label(positive).casefold() else order[::-1]
    return replace(problem, rows=rows.recoded(order, len(classes)), classes=classes[order])


def on_present_classes(
    rows: Rows, classes: Array, fit: Callable[[Rows, int], ModelPath]
) -> ModelPath:
    """Fit a fold's path. A class that it lacks gets one small chance from every model."""
    present = np.flatnonzero(rows.class_weights(len(classes)))
    if len(present) == len(classes):
        return fit(rows, len(classes))
    warn(
        f"A training fold has no row of class {listing(map(label, np.delete(classes, present)))}, "
        "so tuning cannot judge that class. Add rows of it, or merge it with another."
    )
    path = ModelPath(rows.n_columns, np.empty(0, np.intp), np.empty((1, 1, 0)), np.zeros((1, 1)))
    if len(present) > 1:
        path = fit(rows.recoded(present, len(classes)), len(present))
    values = np.zeros((len(path), len(classes), len(path.support)))
    intercepts = np.full((len(path), len(classes)), -np.log(2 * rows.total_weight + 2))
    if len(present) == 2:
        values[:, present], intercepts[:, present] = (
            np.stack([-each, each], 1) / 2 for each in (path.values, path.intercepts)
        )
    else:
        values[:, present], intercepts[:, present] = path.values, path.intercepts
    if len(classes) == 2:
        values, intercepts = values[:, 1] - values[:, 0], intercepts[:, 1] - intercepts[:, 0]
    return replace(path, values=values, intercepts=intercepts)


def prepare_classes(
    X: Table, y: Any, sample_weight: Any, intercept: bool, **labels: Any
) -> Problem:
    """Check and encode the data of a classification."""
    found = []

    def read(values: Any, n_rows: int) -> Vector:
        classes, codes = read_classes(values, "y", n_rows)
        found.append(classes)
        return codes

    return with_classes(prepare(X, y, sample_weight, intercept, read, **labels), found[0])


class Classifier(ClassifierMixin, LinearModel):
    """A linear model of log-odds. With two classes, its one score favours `classes_[1]`."""

    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame. Weights count as repeated rows."""
        return self._learn(X, y, sample_weight)

    def _prepare(self, X: Table, y: Any, sample_weight: Any, **labels: Any) -> Problem:
        return prepare_classes(X, y, sample_weight, self._centred, **labels)

    def _solve(self, problem: Problem) -> Self:
        assert problem.classes is not None
        self.classes_ = problem.classes
        return super()._solve(problem)

    def _keep(self, path: ModelPath, i: int) -> None:
        self.coef_, self.intercept_ = np.atleast_2d(path.coef(i)), np.atleast_1d(path.intercept(i))

    def _row_labels(self) -> pd.Index | None:
        return pd.Index(self.classes_, name="class") if len(self.classes_) > 2 else None

    def decision_function(self, X: Table) -> Array:
        """Give the log-odds of `classes_[1]` or, with more classes, a score for each."""
        scores = self._scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Table) -> Array:
        """Give the log of `predict_proba`, without underflow."""
        return log_chances(self.decision_function(X), len(self.classes_) == 2)

    def predict_proba(self, X: Table) -> Array:
        """Give each class's probability, in the order of `classes_`."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def predict(self, X: Table) -> Array:
        """Give the likeliest class."""
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]
        )
