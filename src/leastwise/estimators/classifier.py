"""What all classifiers share: reading labels, stratified folds, and probabilities."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from leastwise.core.path import ModelPath
from leastwise.core.types import Array, Table
from leastwise.estimators.base import LinearModel
from leastwise.estimators.problem import Problem, prepare_classes
from leastwise.tuning.class_scores import log_chances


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
