"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.solvers.selection.sampling import SamplingWarning
from leastwise.core.families.base import Family
from leastwise.tuning.curve import Tuning
from leastwise.workflow.comparing.shared_tuning import tuned_models
from leastwise.workflow.costs import Size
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

# The counted work of a search, in nominal seconds: on all rows, and on each training set.
_EFFORT, _FOLD_EFFORT = 0.3, 0.03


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
    whole = {each: shared.training(range(len(nested.folds)), each) for each in (False, True)}
    if not shared.is_original:  # tests and intervals need the formula's own coding
        whole[False] = original
    failed: dict[str, InputError] = {}
    found: dict[tuple[str, int | None], Trial] = {}
    sharing = [name for name, method in methods.items() if method.shares_folds and not varies]

    def fit(name: str, problem: Problem, effort: float) -> tuple[LinearModel, list[Warning]]:
        intercept = dataset.formula.intercept or name == BASELINE
        return _fit(methods[name], replace(problem, effort=effort), intercept)

    def run_shared(name: str) -> None:
        every_level, tunings = methods[name].every_level, list[Tuning]()
        problem, step = whole[every_level], partial(counter.advance, costs[name])
        assert problem.folds is not None
        watched = problem.within(replace(problem.folds, witness=tunings.append))
        model, notices = fit(name, watched, _EFFORT)
        found[name, None] = Trial(model._restate(original), {}, notices)
        counter.advance(costs[name] * (1 + len(problem.folds.folds)))
        with collecting() as notices:
            paths = tuned_models(
                tunings[-1], nested, partial(shared.fold, every_level=every_level), step
            )
        for k, path in zip(nested.tested, paths, strict=True):
            found[name, k] = Trial(None, _score(shared, k, original.family, path, every_level), notices)

    def run_fold(k: int | None) -> None:
        codings, problems = shared, whole
        if k is not None:
            used = nested.training(k)
            if varies:
                train = np.sort(np.concatenate([nested.folds[c] for c in used]))
                codings = Codings(scored, nested, train)
            problems = {each: codings.training(used, each, varies) for each in (False, True)}

        def run(name: str) -> None:
            every_level = methods[name].every_level
            model, notices = fit(name, problems[every_level], _EFFORT if k is None else _FOLD_EFFORT)
            if k is None:
                found[name, k] = Trial(model._restate(original), {}, notices)
            else:
                scores = _score(codings, k, original.family, _as_path(model), every_level)
                scores["separated"] = model._result.details.get("separated", False)
                found[name, k] = Trial(None, scores, notices)
            counter.advance(totals[name] / (1 + len(nested.tested)))

        for name in methods:
            if name not in sharing:
                attempt(run, name)

    def attempt(run: Callable[[str], None], name: str) -> None:
        try:
            if name not in failed:
                run(name)
        except InputError as error:
            failed.setdefault(name, error)

    size = Size.of(original, nested, varies)
    costs = {name: method.cost(size) for name, method in methods.items()}
    totals = {name: method.seconds(size) for name, method in methods.items()}
    with Progress("Comparing", sum(totals.values()), progress) as counter:
        for name in sharing:
            attempt(run_shared, name)
        original.rows.each(run_fold, [None, *nested.tested])
    if len(failed) == len(names) > 0 or BASELINE in failed:
        raise next(iter(failed.values()))
    for name in (name for name in names if name in failed):
        warn(f"{name} is left out: {failed[name]}")
    trials = {
        name: [found[name, k] for k in (None, *nested.tested)]
        for name in methods
        if name not in failed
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


def _as_path(model: LinearModel) -> ModelPath:
    coef, intercept = np.atleast_2d(model.coef_), np.ravel(model.intercept_)
    return dense_path(coef, intercept) if len(coef) == 1 else dense_path(coef[None], intercept[None])


def _score(
    codings: Codings, tested: int, family: Family, path: ModelPath, every_level: bool
) -> dict[str, float]:
    test, path = codings.test_rows(tested), codings.for_test(tested)(path, every_level)
    deviance = float(mean_deviance(family, test, path, exact=True)[0])
    if family.classes is None:
        return {"loss": deviance}
    (error,), (auc,) = class_scores(family, test, path, ["error", "auc"])
    return {"loss": deviance / 2, "accuracy": 1 - error, "auc": auc}


def _pass_on_notices(trials: dict[str, list[Trial]]) -> None:
    """Say once what the fits to all rows said, and name the first fit of a fold left unproved."""
    speakers: dict[tuple[str, type[Warning]], list[str]] = {}
    for name, (final, *folds) in trials.items():
        for notice in final.notices:
            speakers.setdefault((str(notice), type(notice)), []).append(name)
        # A training set's chains are brief by design. Their error counts against the method.
        unproved = [
            notice for fold in folds for notice in fold.notices
            if isinstance(notice, ConvergenceWarning) and not isinstance(notice, SamplingWarning)
        ]  # fmt: skip
        if unproved and not any(isinstance(each, ConvergenceWarning) for each in final.notices):
            warn(f"{name}, in a fold: {unproved[0]}", ConvergenceWarning)
    for (message, kind), names in speakers.items():
        warn(f"{', '.join(dict.fromkeys(names))}: {message}", kind)


def _entry(name: str, trials: list[Trial], weights: Vector) -> Entry:
    final, *folds = trials
    assert final.model is not None
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    return Entry(name, final.model, scores, weights)
