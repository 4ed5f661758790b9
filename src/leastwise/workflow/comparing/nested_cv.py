"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, collecting, warn
from leastwise.core.path import ModelPath, dense_path
from leastwise.core.progress import Progress
from leastwise.core.source import DataSource
from leastwise.core.types import Vector
from leastwise.estimators.base import LinearModel
from leastwise.estimators.baseline import Baseline, ClassBaseline
from leastwise.estimators.problem import Problem
from leastwise.tuning.class_scores import class_scores
from leastwise.tuning.scoring import mean_deviance
from leastwise.workflow.comparing.codings import Codings
from leastwise.workflow.comparing.nested_folds import NestedFolds
from leastwise.workflow.comparing.recommendation import BASELINE, Entry
from leastwise.workflow.datasets.base import Dataset
from leastwise.workflow.datasets.spec import ModelSpec
from leastwise.workflow.fitting import adapted, require_passes
from leastwise.workflow.methods import METHODS, Method

Outcome = tuple[LinearModel | None, dict[str, float]]


class Trial(NamedTuple):
    """One fit of a method: on all rows its model, and on a training set its held-out scores."""

    model: LinearModel | None
    scores: dict[str, float]
    notices: list[Warning]


def nested_cv(
    dataset: Dataset, scored: Dataset, nested: NestedFolds,
    names: list[str], progress: bool,
) -> list[Entry]:  # fmt: skip
    """Fit the baseline and every method to each outer training set, and to all rows.

    `nested` cuts the rows of `scored`. That is `dataset`, unless its counts were dealt to folds.
    """
    original = replace(dataset.problem, cv_groups=None, unit_free=True)
    baseline = Method(ClassBaseline if original.n_classes else Baseline)
    methods = {BASELINE: baseline} | {name: METHODS[name].suited_to(original) for name in names}
    shared, varies = Codings(scored, nested), scored.varies_by_fold
    failed: dict[str, InputError] = {}

    def run_fold(tested: int | None) -> dict[str, Trial]:
        used = range(len(nested.folds)) if tested is None else nested.training(tested)
        codings = shared
        if varies and tested is not None:
            train = np.sort(np.concatenate([nested.folds[c] for c in used]))
            codings = Codings(scored, nested, train)
        problems = {each: codings.training(used, each) for each in (False, True)}
        if tested is None:
            finish = partial(_keep, original)
            if not codings.is_original:  # tests and intervals need the formula's own coding
                problems[False] = original
        else:
            finish = partial(_score, codings.test_rows(tested), codings.for_test(tested))
        trials = {}
        for name, method in methods.items():
            try:
                if name not in failed:
                    intercept = dataset.formula.intercept or name == BASELINE
                    model, notices = _fit(method, problems[method.every_level], intercept)
                    trials[name] = Trial(*finish(model, method.every_level), notices)
            except InputError as error:
                failed.setdefault(name, error)
            counter.advance()
        return trials

    with Progress("Comparing", len(methods) * (len(nested.tested) + 1), progress) as counter:
        final, *folds = original.rows.each(run_fold, [None, *nested.tested])
    if len(failed) == len(names) > 0 or BASELINE in failed:
        raise next(iter(failed.values()))
    for name in (name for name in names if name in failed):
        warn(f"{name} is left out: {failed[name]}")
    trials = {
        name: [each[name] for each in (final, *folds)] for name in methods if name not in failed
    }
    _pass_on_notices(trials)
    weights = np.array([shared.test_rows(c).total_weight for c in nested.tested])
    return [_entry(name, each, weights) for name, each in trials.items()]


def _fit(method: Method, problem: Problem, intercept: bool) -> tuple[LinearModel, list[Warning]]:
    model = adapted(method.tuned(), ModelSpec(""), intercept)
    if not problem.rows.in_memory:
        require_passes(model, rereadable=True)
    with collecting() as notices:
        method.fit(model, problem)
    return model, notices


def _keep(original: Problem, model: LinearModel, every_level: bool) -> Outcome:
    return model._restate(original), {}


def _score(
    test: DataSource,
    ready: Callable[[ModelPath, bool], ModelPath],
    model: LinearModel,
    every_level: bool,
) -> Outcome:
    coef, intercept = np.atleast_2d(model.coef_), np.ravel(model.intercept_)
    path = (
        dense_path(coef, intercept) if len(coef) == 1 else dense_path(coef[None], intercept[None])
    )
    path = ready(path, every_level)
    family = model._result.family
    deviance = float(mean_deviance(family, test, path, exact=True)[0])
    if family.classes is None:
        return None, {"loss": deviance}
    (error,), (auc,) = class_scores(family, test, path, ["error", "auc"])
    separated = model._result.details.get("separated", False)
    return None, {"loss": deviance / 2, "accuracy": 1 - error, "auc": auc, "separated": separated}


def _pass_on_notices(trials: dict[str, list[Trial]]) -> None:
    """Say once what the fits to all rows said, and name the first fit of a fold left unproved."""
    speakers: dict[tuple[str, type[Warning]], list[str]] = {}
    for name, (final, *folds) in trials.items():
        for notice in final.notices:
            speakers.setdefault((str(notice), type(notice)), []).append(name)
        unproved = [n for fold in folds for n in fold.notices if isinstance(n, ConvergenceWarning)]
        if unproved:
            warn(f"{name}, in a fold: {unproved[0]}", ConvergenceWarning)
    for (message, kind), names in speakers.items():
        warn(f"{', '.join(dict.fromkeys(names))}: {message}", kind)


def _entry(name: str, trials: list[Trial], weights: Vector) -> Entry:
    final, *folds = trials
    assert final.model is not None
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    return Entry(name, final.model, scores, weights)
