"""The model with no predictors, which every other has to beat."""

import numpy as np

from leastwise.estimators.base import Problem, Regressor, Selecting
from leastwise.estimators.classifier import Classifier, class_weights


class Baseline(Selecting, Regressor):
    """Predict the mean."""

    def _fit(self, problem: Problem) -> None:
        y = problem.rows.y
        self.coef_ = np.zeros(problem.rows.n_columns)
        self.intercept_ = float(y[0] + np.average(y - y[0], weights=problem.rows.weights))


class ClassBaseline(Selecting, Classifier):
    """Predict each class's share of the rows."""

    def _fit(self, problem: Problem) -> None:
        logs = np.log(class_weights(problem.rows, problem.n_classes))
        self.intercept_ = np.diff(logs) if len(logs) == 2 else logs - logs.mean()
        self.coef_ = np.zeros((len(self.intercept_), problem.rows.n_columns))
