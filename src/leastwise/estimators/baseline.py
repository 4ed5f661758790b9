"""The model with no predictors, which every other has to beat."""

import numpy as np

from leastwise.estimators.base import Problem, Regressor, Selecting


class Baseline(Selecting, Regressor):
    """Predict the mean."""

    def _fit(self, problem: Problem) -> None:
        y = problem.rows.y
        self.coef_ = np.zeros(problem.rows.n_columns)
        self.intercept_ = float(y[0] + np.average(y - y[0], weights=problem.rows.weights))
