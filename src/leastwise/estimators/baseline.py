"""The model with no predictors, which every other has to beat."""

import numpy as np

from leastwise.estimators.base import Regressor, Selecting
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.problem import Problem


class Baseline(Selecting, Regressor):
    """Predict the mean."""

    def _fit(self, problem: Problem) -> None:
        rows = problem.rows
        origin = rows.y[0] if rows.in_memory else rows.moments().mean[-1]
        self.coef_ = np.zeros(problem.rows.n_columns)
        self.intercept_ = float(
            origin + (np.average(rows.y - origin, weights=rows.weights) if rows.in_memory else 0)
        )


class ClassBaseline(Selecting, Classifier):
    """Predict each class's share of the rows."""

    def _fit(self, problem: Problem) -> None:
        logs = np.log(problem.rows.class_weights(problem.n_classes))
        self.intercept_ = np.diff(logs) if len(logs) == 2 else logs - logs.mean()
        self.coef_ = np.zeros((len(self.intercept_), problem.rows.n_columns))
