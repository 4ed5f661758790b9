"""How surely each term matters to a compared model. Only the page needs this, and it refits."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.comparing.nested_cv import FOLD_EFFORT
from leastwise.comparing.study import Study
from leastwise.core.errors import InputError, collecting
from leastwise.core.threads import using
from leastwise.fitting.fit import adapted
from leastwise.fitting.methods import LASSOS, METHODS, find_method
from leastwise.resampling.stability import Stability, split_many

_SPLIT_FOLDS = 3


class Evidence(NamedTuple):
    stability: Stability | None = None
    method: str = ""
    """The method that was refitted."""
    obstacle: str | None = None
    """Why it could not be measured."""
    notices: Sequence[str] = ()


def measure_evidence(study: Study, name: str, has_errors: bool, progress: bool) -> Evidence:
    """A model that `has_errors` has its own standard errors, and needs no more."""
    if has_errors:
        return Evidence()
    try:
        with collecting() as notices:
            method, stability = _stability(study, name, progress)
    except InputError as error:
        return Evidence(obstacle=str(error))
    return Evidence(stability, method, notices=list(map(str, notices)))


def _stability(study: Study, name: str, progress: bool) -> tuple[str, Stability]:
    """Measure how surely each term matters, by a method if it selects, or else by the lasso."""
    dataset = study.datasets[name]
    method = study.contestants.get(name)
    spec, problem = dataset.spec, dataset.problem
    if not problem.rows.in_memory:
        raise InputError("splitting the rows needs them in memory.")
    if spec.weights or study.time_ordered:
        raise InputError("splitting rows at random needs independent rows of equal weight.")
    if method is not None and method.as_given and not method.tuned()._selects:
        raise InputError("that needs a model which selects its terms, as the lasso does.")
    if method is None or not method.tuned()._selects or method is METHODS["bayes"]:
        name = LASSOS[problem.family.kind]
        method = find_method(name, problem.family)
    estimator = adapted(method.tuned(), spec, dataset.formula.intercept)
    estimator.set_params(**method.settings(problem) if method.settings else {})
    if estimator._splitter is not None:
        estimator.set_params(cv=_SPLIT_FOLDS)
    if problem.n_classes and problem.rows.is_wide and method is METHODS["logistic-lasso"]:
        estimator.set_params(alphas=15, eps=0.03)  # a half is separated long before the usual end
    # The splits may cost about as much as half of the comparison did.
    spent = sum(map(study.budget.cost, study.contestants.values()))
    half = replace(study.budget.size, n=study.budget.size.n // 2)
    each = method.cost(half) * (1 + _SPLIT_FOLDS * method.shares_folds)
    n_splits = int(np.clip(max(spent / 2, 1.0) / each, 10, 40))
    with using(study.n_jobs):
        problem = replace(problem, effort=FOLD_EFFORT)
        return name, split_many(estimator, problem, n_splits, study.random_state, progress)
