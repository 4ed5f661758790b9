"""The held-out loss that a `scoring` argument stands for."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from leastwise.core.errors import InputError
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.types import Design, Vector
from leastwise.tuning.curve import Loss


class _Predictor(RegressorMixin, BaseEstimator):
    """One model of a path, in the form that scikit-learn's scorers expect."""

    def __init__(self, coef: Vector, intercept: float) -> None:
        self.coef_, self.intercept_ = coef, intercept

    def predict(self, X: Design) -> Vector:
        predictions: Vector = X @ self.coef_ + self.intercept_
        return predictions


def squared_error(rows: Rows, path: ModelPath) -> Vector:
    return rows.mean_squared_errors(path)


def regression_loss(scoring: Any) -> Loss:
    """Give mean squared error or, for a scikit-learn scorer or its name, minus its score."""
    if scoring is None or scoring == "neg_mean_squared_error":
        return squared_error
    return scorer_loss(scoring, _Predictor)


def scorer_loss(scoring: Any, predictor: Any, classes: Any = None) -> Loss:
    """Give minus a scorer's score of `predictor(coef, intercept)`."""
    from sklearn.metrics import get_scorer, get_scorer_names

    if not callable(scoring) and scoring not in get_scorer_names():
        raise InputError(
            f"scoring={scoring!r} is not known. Give a name from "
            "sklearn.metrics.get_scorer_names(), or a function of (model, X, y)."
        )
    scorer = get_scorer(scoring)

    def loss(rows: Rows, path: ModelPath) -> Vector:
        X = rows.design()
        y = rows.y if classes is None else classes[rows.y.astype(np.intp)]
        weights = {} if rows.all_weights is None else {"sample_weight": rows.weights}
        models = (predictor(path.coef(i), path.intercept(i)) for i in range(len(path)))
        try:
            return -np.array([scorer(model, X, y, **weights) for model in models])
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
            raise InputError(
                f"scoring={scoring!r} takes no sample_weight, so it cannot score weighted rows. "
                "Choose a scorer that does, or fit without weights."
            ) from error

    return loss


def prediction_loss(scoring: Any, rows: Rows, predictions: Vector) -> float:
    """Give minus a scorer's score of predictions that are already made."""
    made = Rows(predictions[:, None], rows.y, None if rows.all_weights is None else rows.weights)
    identity = ModelPath(1, np.zeros(1, np.intp), np.ones((1, 1)), np.zeros(1))
    return float(regression_loss(scoring)(made, identity)[0])
