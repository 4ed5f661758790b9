"""Fit any estimator to a formula."""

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
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.question import Question


def fit(
    formula: str,
    data: Table,
    estimator: Any = None,
    *,
    weights: str | None = None,
    clusters: str | None = None,
    cv_groups: str | None = None,
) -> Any:
    """Fit a copy of `estimator`, by default least squares, to a formula on a frame.

    A formula reads "y ~ . - id + log(x) + a:b". Rows with a missing value are left out, with a
    warning. The result is the fitted copy, and it predicts from a frame by column name.
    `weights`, `clusters` and `cv_groups` name columns, which "." then leaves out.
    """
    dataset = Dataset.of(
        data, Question(formula, weights, cv_groups, clusters, task=task_of(estimator))
    )
    return fit_dataset(dataset, LinearRegression() if estimator is None else estimator)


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


def fit_dataset(dataset: Dataset, estimator: Any) -> LinearModel:
    model = adapted(estimator, dataset.question, dataset.formula.intercept)
    problem = dataset.with_intercept(has_intercept(model)).problem()
    fitted: LinearModel = fit_problem(model, problem)
    return fitted
