"""The held-out loss that a `scoring` argument stands for."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from leastwise.core.errors import InputError
from leastwise.core.families import Family, Gaussian, Hazards
from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.path import CoefPath
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.types import AnyMatrix, Array, Vector
from leastwise.tuning.class_scores import class_scores
from leastwise.tuning.curve import Loss


def mean_deviance(family: Family, rows: DataSource, path: CoefPath, exact: bool = False) -> Vector:
    """Give each model's. Squared error comes from moments where those are at hand, unless it must
    be `exact` and the rows are too: a quadratic form loses the digits of a near-exact fit.
    """
    by_moments = family.is_quadratic and not (exact and rows.in_memory)
    if by_moments and (moments := rows.known_moments()):
        return moments.errors_of(path)
    with np.errstate(invalid="ignore"):  # a size that a search did not reach has NaN
        total = rows.map_reduce(
            lambda batch: batch.weights @ family.deviance(batch.y, batch.predictions(path))
        )
    return np.asarray(total / rows.total_weight)


def concordances(family: Hazards, y: Vector, scores: Array) -> list[float]:
    """Give each model's (column). Rows with no pair to order say nothing either way."""
    sets = RiskSets(family.of_rows(y))
    return [float(np.nan_to_num(sets.concordance(each), nan=0.5)) for each in scores.T]


def held_out_loss(scoring: Any, family: Family) -> Loss:
    """Give the mean deviance, the error rate, 1 - AUC or C, or minus a scorer's score."""
    name = scoring if isinstance(scoring, str) else ""
    classes = family.classes is not None
    if scoring is None or name == ("neg_mean_squared_error" if family.is_quadratic else "deviance"):
        return partial(mean_deviance, family)
    if isinstance(family, Hazards):
        if name != "concordance":
            raise InputError('A survival model takes scoring="deviance" or "concordance".')
        return lambda rows, path: (
            1 - np.array(concordances(family, rows.batch.y, rows.batch.predictions(path)))
        )
    if classes and name == "neg_log_loss":
        return lambda rows, path: mean_deviance(family, rows, path) / 2
    if classes and name in ("error", "accuracy"):
        return lambda rows, path: class_scores(family, rows, path, ["error"])[0]
    if classes and name in ("auc", "roc_auc"):
        return lambda rows, path: 1 - class_scores(family, rows, path, ["auc"])[0]
    return _scorer_loss(scoring, family)


class _Regression(RegressorMixin, BaseEstimator):
    """One model of a path, in the form that scikit-learn's scorers expect."""

    def __init__(self, coef: Array, intercept: Any, family: Family, offset: Any) -> None:
        self.coef_ = coef
        self.intercept_ = intercept
        self._family = family
        self._offset = offset

    def predict(self, X: AnyMatrix) -> Array:
        return self._family.inverse_link(X @ self.coef_ + self.intercept_ + self._offset)


class _Classification(ClassifierMixin, BaseEstimator):
    def __init__(self, coef: Array, intercept: Any, family: Family, offset: Any) -> None:
        self.coef_ = coef
        self.intercept_ = intercept
        self._family = family
        self._offset = offset
        self._order = np.argsort(np.asarray(family.classes), kind="stable")
        self.classes_: Any = np.asarray(family.classes)[self._order]

    def decision_function(self, X: AnyMatrix) -> Array:
        scores = np.asarray(X @ self.coef_.T + self.intercept_ + self._offset)
        return scores[:, self._order] if len(self._order) > 2 else scores * (1 - 2 * self._order[0])

    def predict_proba(self, X: AnyMatrix) -> Array:
        return self._family.inverse_link(self.decision_function(X))

    def predict(self, X: AnyMatrix) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])


def _scorer_loss(scoring: Any, family: Family) -> Loss:
    from sklearn.metrics import get_scorer, get_scorer_names

    if not callable(scoring) and scoring not in get_scorer_names():
        raise InputError(
            f"scoring={scoring!r} is not known. Give a name from "
            "sklearn.metrics.get_scorer_names(), or a function of (model, X, y)."
        )
    scorer = get_scorer(scoring)

    classes = family.classes
    predictor = _Regression if classes is None else _Classification

    def loss(source: DataSource, path: CoefPath) -> Vector:
        rows = source.batch
        X = rows.matrix()
        y = rows.y if classes is None else classes[rows.y.astype(np.intp)]
        weights = {} if rows.all_weights is None else {"sample_weight": rows.weights}
        known = family, rows.offset if source.has_offset else 0.0
        models = (predictor(path.coef(i), path.intercept(i), *known) for i in range(len(path)))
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
    identity = CoefPath(1, np.zeros(1, np.intp), np.ones((1, 1)), np.zeros(1))
    return float(held_out_loss(scoring, Gaussian())(MemorySource(made), identity)[0])
