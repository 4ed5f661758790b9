"""The model with no predictors, which every other has to beat."""

import numpy as np

from leastwise.estimators.base import LinearModel, Passes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.survival import SurvivalModel
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult


class _NullModel(LinearModel):
    _selects = True
    _fit_intercept = True
    n_jobs = None
    _passes: Passes = "one"

    def _fit(self, problem: Problem) -> FitResult:
        scores = problem.family.null_intercepts(problem.rows)
        coef = np.zeros(problem.rows.n_columns)
        if len(scores) == 1:
            return FitResult.of(problem, coef, float(scores[0]))
        return FitResult.of(problem, np.tile(coef, (len(scores), 1)), scores - scores.mean())


class Baseline(_NullModel, Regressor):
    """Predict the mean."""


class ClassBaseline(_NullModel, Classifier):
    """Predict each class's share of the rows."""


class SurvivalBaseline(_NullModel, SurvivalModel):
    """Give every row of a stratum the same hazard."""
