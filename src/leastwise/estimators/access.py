"""What the layers above may ask of an estimator. As functions, none of it becomes public."""

from typing import Any, NamedTuple

import pandas as pd

from leastwise.core.terms import Terms
from leastwise.core.types import Table
from leastwise.data.encoding import Encoder
from leastwise.data.recoding import Restatement
from leastwise.data.roles import Roles
from leastwise.estimators.base import LinearModel
from leastwise.estimators.linear import LinearRegression
from leastwise.estimators.logistic import Logistic
from leastwise.estimators.problem import Problem


class Context(NamedTuple):
    """What a fitted model knows of the data that it was fitted to."""

    encoder: Encoder
    terms: Terms
    roles: Roles
    n_rows: int
    target_names: list[str]
    """Empty, unless y had a second axis."""


def context_of(model: LinearModel) -> Context:
    return Context(model._encoder, model._terms, model._roles, model._n_rows, model._target_names)


def problem_for(model: LinearModel, X: Table, y: Any) -> Problem:
    """Check and encode data, as `fit` would."""
    return model._prepare(X, y, None)


def fit_problem(model: LinearModel, problem: Problem) -> Any:
    """Fit to data that has passed the input step, and give the model."""
    return model._solve(problem)


def restate(model: LinearModel, problem: Problem) -> None:
    """Make a fit to the same data in another form, or another coding, into a fit of `problem`."""
    if model._terms.column_names != problem.terms.column_names:
        model._restate(Restatement(model._encoder, problem.encoder, model._centred), problem)
    model._describe(problem)


def has_intercept(model: LinearModel) -> bool:
    return model._centred


def named_coefficients(model: LinearModel) -> "pd.Series[float]":
    """Give the intercept and the coefficients, by column and, if there are several, by class."""
    return model._coefficients()


def terms_in_use(model: LinearModel) -> list[str]:
    """Name the terms that a prediction needs. An average over models needs them all."""
    return model._terms.used_by(model.coef_)


def columns_in_use(model: LinearModel) -> set[str]:
    """Name the columns of a frame that have some part in a prediction."""
    encoder, used = model._encoder, set(terms_in_use(model))
    terms = zip(model._terms.names, encoder.by_term(), strict=True)
    places = {v for name, products in terms if name in used for v, _ in products[-1]}
    return {name for v in places for name in encoder.variables[v].sources}


def has_interval_for_new_rows(model: LinearModel) -> bool:
    """With precision weights, a new row's interval would depend on its own weight."""
    if not isinstance(model, LinearRegression):
        return False
    return not (model._weighted and model.weight_type == "precision")


def separation_notice(model: Logistic) -> str:
    return model._caution or ""
