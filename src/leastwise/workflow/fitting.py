"""Fit any estimator to a formula."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from sklearn.base import clone

from leastwise.core.errors import InputError
from leastwise.core.types import Table
from leastwise.estimators.access import (
    fit_problem,
    has_intercept,
)
from leastwise.estimators.base import CrossValidating, LinearModel
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.linear import LinearRegression
from leastwise.estimators.problem import Problem
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.gaps import DROP_IF_POSSIBLE
from leastwise.workflow.question import Question

Solve = Callable[[LinearModel, Problem], LinearModel]
"""Fit an estimator to a problem, and give it back."""


def fit(
    formula: str,
    data: Table,
    estimator: Any = None,
    *,
    weights: str | None = None,
    clusters: str | None = None,
    cv_groups: str | None = None,
    missing: str = DROP_IF_POSSIBLE,
    positive_class: Any = None,
) -> Any:
    """Fit a copy of `estimator`, by default least squares, to a formula on a frame.

    A formula reads "y ~ . - id + log(x) + a:b". The result is the fitted copy, and it predicts
    from a frame by column name.

    weights, clusters, cv_groups : column names, which "." then leaves out.
    missing : "drop", "impute" or "keep", as in `compare`. The model fills new rows in the same way.
    positive_class : of two classes, the one whose log-odds are modelled.
    """
    question = Question(
        formula, weights, cv_groups, clusters, (), missing, task_of(estimator), positive_class
    )
    dataset = Dataset.of(data, question, folds_needed(estimator))
    return fit_dataset(dataset, LinearRegression() if estimator is None else estimator)


def folds_needed(estimator: Any) -> int:
    """Give the number of folds that an estimator tunes on, or 0 if it is not given by a number."""
    tunes = isinstance(estimator, CrossValidating) and getattr(estimator, "criterion", "cv") == "cv"
    return int(estimator.cv) if tunes and isinstance(estimator.cv, Integral) else 0


def task_of(estimator: Any) -> str:
    return "classification" if isinstance(estimator, Classifier) else "regression"


def for_formula(estimator: Any, intercept: bool) -> LinearModel:
    """Copy an estimator, and take its intercept away if the formula has none."""
    if not isinstance(estimator, LinearModel):
        raise InputError(
            f"estimator must be one of leastwise's, such as lw.Lasso(), not {estimator!r}."
        )
    model: LinearModel = clone(estimator)
    name, parameters = type(model).__name__, model.get_params()
    if not intercept and "fit_intercept" not in parameters:
        raise InputError(f"{name} always has an intercept. Remove the - 1 from the formula.")
    if not intercept:
        model.set_params(fit_intercept=False)
    return model


def adapted(estimator: Any, question: Question, intercept: bool) -> LinearModel:
    """Copy an estimator, and set what the formula and the named columns imply."""
    model = for_formula(estimator, intercept)
    name, parameters = type(model).__name__, model.get_params()
    if question.clusters is not None and "cov_type" not in parameters:
        raise InputError(f"{name} has no standard errors, so it takes no clusters.")
    if question.clusters is not None and parameters["cov_type"] == "classical":
        model.set_params(cov_type="cluster")
    if question.cv_groups is not None and not isinstance(model, CrossValidating):
        raise InputError(f"{name} does not cross-validate, so it takes no cv_groups.")
    return model


def fit_dataset(dataset: Dataset, estimator: Any, solve: Solve = fit_problem) -> LinearModel:
    model = adapted(estimator, dataset.question, dataset.formula.intercept)
    return solve(model, dataset.with_intercept(has_intercept(model)).problem())
