"""The user's own formulas and estimators, as methods of a comparison."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from leastwise.comparing.recommendation import BASELINE
from leastwise.core.errors import InputError, warn
from leastwise.core.families import Family
from leastwise.estimators.base import LinearModel
from leastwise.estimators.foreign import ForeignClassifier, ForeignRegressor
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.survival import SurvivalModel
from leastwise.estimators.unpenalized.inferential import Inferential
from leastwise.estimators.unpenalized.ordinal import Ordinal
from leastwise.estimators.unpenalized.quantile import Quantile
from leastwise.fitting import costs
from leastwise.fitting.fit import unfitted
from leastwise.fitting.methods import METHODS, USUAL, Method, find_method
from leastwise.inputs.problem import Problem


class OwnModel(NamedTuple):
    formula: str | None
    estimator: Any
    """An estimator, the name of a method, or None for the usual unpenalised fit."""


def read_models(methods: Mapping[str, Any]) -> dict[str, OwnModel]:
    found = {}
    for name, given in methods.items():
        if not isinstance(name, str) or name == BASELINE:
            raise InputError(f"A model cannot be called {name!r}. Use text other than 'baseline'.")
        is_formula = isinstance(given, str) and "~" in given
        pair = (
            given
            if isinstance(given, tuple | list)
            else (given, None)
            if is_formula
            else (None, given)
        )
        if given is None or len(pair) != 2 or not (pair[0] is None or "~" in str(pair[0])):
            raise InputError(
                f"methods[{name!r}] must be a formula, an estimator, or a pair of the two."
            )
        found[name] = OwnModel(*pair)
    return found


def shared_family(models: Iterable[Any]) -> Family | None:
    """Give the family of some estimators or methods, if all are generalised."""
    found = set()
    for model in models:
        model = METHODS[model].tuned() if isinstance(model, str) and model in METHODS else model
        found.add(model._family if isinstance(model, Generalized) else None)
    if len(found) > 1 and None not in found:
        raise InputError(
            "These models have different families or links, and one deviance must score them all. "
            'Choose it with family=, such as family="poisson".'
        )
    return found.pop() if len(found) == 1 else None


def method_of(name: str, estimator: Any, problem: Problem) -> Method:
    family, task = problem.family, problem.family.task
    if estimator is None or isinstance(estimator, str):
        return find_method(estimator or USUAL[family.kind], family)
    if (family.kind == "survival") != isinstance(estimator, SurvivalModel):
        raise InputError(
            f"methods[{name!r}] is {estimator!r}. A time to an event is compared among Cox models, "
            "and those need one: Surv(time, event)."
        )
    if isinstance(estimator, Quantile) and estimator._family.quantiles[1:]:
        raise InputError(f"methods[{name!r}] has several quantiles. Held-out rows score only one.")
    kinds = {"regression": is_regressor, "classification": is_classifier}
    if family.kind != "survival" and not (
        isinstance(estimator, BaseEstimator) and kinds[task](estimator)
    ):
        raise InputError(
            f"methods[{name!r}] is {estimator!r}, and this is {task}. Give a formula, or a "
            f"scikit-learn {'regressor' if task == 'regression' else 'classifier'}."
        )
    method = Method(partial(unfitted, estimator), costs.lasso, own_folds=True, as_given=True)
    if isinstance(estimator, LinearModel):
        if task == "classification" or estimator._family.link == family.link:
            is_plain = isinstance(estimator, Inferential) and not isinstance(estimator, Ordinal)
            return replace(method, own_folds=not is_plain)
        if problem.roles.offset is not None:
            raise InputError(
                f"methods[{name!r}] has the {estimator._family.link} link, and the offset is on "
                f"the {family.link} scale. Set family= to suit the offset, and compare models of "
                "that link."
            )
        warn(
            f"methods[{name!r}] has the {estimator._family.link} link, and the comparison has the "
            f"{family.link} link. It is scored by its predictions, and has no coefficients here. "
            "To read or save it, fit it with lw.fit."
        )
    if task == "classification" and not hasattr(estimator, "predict_proba"):
        raise InputError(
            f"methods[{name!r}] gives no probabilities, and classes are scored by log loss. Wrap "
            "it in scikit-learn's CalibratedClassifierCV."
        )
    kind = ForeignRegressor if task == "regression" else ForeignClassifier
    return replace(method, tuned=partial(kind, estimator, get_config()))
