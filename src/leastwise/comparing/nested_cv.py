"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.comparing.codings import Codings
from leastwise.comparing.planning import Budget
from leastwise.comparing.recommendation import BASELINE, Entry
from leastwise.comparing.shared_tuning import tuned_models
from leastwise.core.errors import ConvergenceWarning, InputError, Weight, collecting, warn
from leastwise.core.families.base import Family
from leastwise.core.path import CoefPath, dense_path
from leastwise.core.progress import Progress
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.threads import using
from leastwise.core.types import Array, Matrix, Vector
from leastwise.estimators.base import LinearModel
from leastwise.estimators.baseline import Baseline, ClassBaseline
from leastwise.fitting.fit import adapted, folds_needed, require_passes
from leastwise.fitting.methods import Method
from leastwise.inputs.problem import Problem
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.spec import ModelSpec
from leastwise.solvers.selection.sampling import SamplingWarning
from leastwise.tuning.class_scores import class_scores
from leastwise.tuning.curve import CrossValidation
from leastwise.tuning.scoring import mean_deviance

# The counted work of a search, in nominal seconds: on all rows, and on each training set.
_EFFORT, FOLD_EFFORT = 0.3, 0.03
_OWN_FOLDS = 5, 3  # of a method that shares no fits: on all rows, and on each training set


class Outcome(NamedTuple):
    """One fit of a method: on all rows its model, and on a training set its held-out scores."""

    model: LinearModel | None
    scores: dict[str, float]
    notices: list[Warning]
    predictions: Array | None = None
    """The linear scores of the held-out rows, unless they are streamed."""
    fit: tuple[DataSource, CoefPath] | None = None
    """If they are, those rows and the model that predicts them."""


def nested_cv(
    dataset: Dataset, scored: Dataset, budget: Budget, methods: dict[str, Method], progress: bool
) -> list[Entry]:
    """Fit the baseline and every method to each outer training set, and to all rows.

    The folds cut the rows of `scored`. That is `dataset`, unless its counts were dealt to folds.
    """
    run = _Run(dataset, scored, budget, methods, progress)
    nested = budget.nested
    names = list(methods)
    run.fit([None, *nested.tested])
    if len(run.failed) == len(names) > 0 or BASELINE in run.failed:
        raise next(iter(run.failed.values()))
    for name in (name for name in names if name in run.failed):
        warn(f"{name} is left out: {run.failed[name]}", weight=Weight.OF_METHODS)
    outcomes = {
        name: [run.outcomes[name, k] for k in (None, *nested.tested)]
        for name in run.methods
        if name not in run.failed
    }
    _notice_unproved_folds(outcomes)
    weights = np.array([run.codings.test_rows(c).total_weight for c in nested.tested])
    return [_entry(name, each, weights) for name, each in outcomes.items()]


class _Run:
    """`outcomes` are by method and by the fold that is tested, or None for all rows."""

    def __init__(
        self,
        dataset: Dataset,
        scored: Dataset,
        budget: Budget,
        methods: dict[str, Method],
        progress: bool,
    ) -> None:
        self._scored = scored
        self._budget = budget
        self._nested = budget.nested
        self._intercept = dataset.formula.intercept
        self._original = original = replace(dataset.problem, cv_groups=None, unit_free=True)
        self._groups = dataset.problem.cv_groups
        subjects = dataset.plan.subjects
        self._group_name = dataset.spec.cv_groups or (subjects and subjects.identifier) or "subject"
        self.methods = {BASELINE: baseline_of(original)} | {
            n: m.suited_to(original) for n, m in methods.items()
        }
        self.sharing = [n for n, m in methods.items() if m.shares_folds and not budget.varies]
        self._costs = {name: budget.cost(method) for name, method in self.methods.items()}
        self.counter = Progress("Comparing", sum(self._costs.values()), progress)
        self.codings = Codings(scored, self._nested)
        every = range(len(self._nested.folds))
        self._whole = {each: self.codings.training(every, each) for each in (False, True)}
        if not self.codings.is_original:  # tests and intervals need the formula's own coding
            self._whole[False] = original
        self.failed: dict[str, InputError] = {}
        self.outcomes: dict[tuple[str, int | None], Outcome] = {}

    def fit(self, folds: list[int | None]) -> None:
        others = [method for name, method in self.methods.items() if name not in self.sharing]
        with self.counter:
            for name in self.sharing:
                with using(self._budget.threads([self.methods[name]])):
                    self.attempt(self.on_shared_folds, name)
            with using(self._budget.threads(others)):
                self._original.rows.each(self.on_fold, folds)

    def attempt(self, task: Callable[[str], None], name: str) -> None:
        try:
            if name not in self.failed:
                task(name)
        except InputError as error:
            self.failed.setdefault(name, error)

    def _fit(self, name: str, problem: Problem, effort: float) -> tuple[LinearModel, list[Warning]]:
        intercept = self._intercept or name == BASELINE
        problem = replace(problem, effort=effort, only_scored=effort < _EFFORT)
        return fit_method(self.methods[name], problem, intercept)

    def _fit_whole(self, name: str, problem: Problem) -> CrossValidation | None:
        """Fit to all rows. Give any fits to its folds, which the model does not keep."""
        settings = self.methods[name].tuned().get_params()
        is_classical = settings.get("cov_type") == "classical" and not settings.get("firth")
        if self._groups is not None and is_classical:
            problem = _clustered(problem, self._groups, self._group_name)
        model, notices = self._fit(name, problem, _EFFORT)
        if is_classical:  # a clone of it is given no groups
            model.set_params(cov_type="classical")
        tuning = model._result.tuning
        if tuning is not None:
            model = model._with_result(replace(model._result, tuning=replace(tuning, runs=None)))
        self.outcomes[name, None] = Outcome(model._restate(self._original), {}, notices)
        return tuning.runs if tuning else None

    def on_shared_folds(self, name: str) -> None:
        """Tune and score one method on every training set."""
        method = self.methods[name]
        problem = self._whole[method.every_level]
        cost = method.cost(self._budget.size)
        assert problem.folds is not None
        runs = self._fit_whole(name, problem.within(replace(problem.folds, keeps_paths=True)))
        assert runs is not None
        self.counter.advance(cost * (1 + len(problem.folds.folds)))
        fold = partial(self.codings.fold, every_level=method.every_level)
        with collecting() as notices:
            paths = tuned_models(runs, self._nested, fold, lambda: self.counter.advance(cost))
        for k, path in zip(self._nested.tested, paths, strict=True):
            self.outcomes[name, k] = _scored(
                self.codings, k, problem.family, path, method.every_level, notices
            )

    def on_fold(self, k: int | None) -> None:
        """Fit each of the other methods to one training set."""
        codings = self.codings
        problems = self._whole
        nested = self._nested
        used = range(len(nested.folds)) if k is None else nested.training(k)
        family = self._original.family
        if k is not None:
            if varies := self._budget.varies:
                codings = Codings(self._scored, nested, nested.rows(used))
            problems = {each: codings.training(used, each, varies) for each in (False, True)}

        def run(name: str) -> None:
            method = self.methods[name]
            problem = problems[method.every_level]
            if method.own_folds:
                unfitted = method.tuned()
                n_folds = (method.as_given and folds_needed(unfitted)) or _OWN_FOLDS[k is not None]
                problem, rows = codings.as_written(used, n_folds, unfitted._shrinks_levels)
            if k is None:
                self._fit_whole(name, problem)
                return
            model, notices = self._fit(name, problem, FOLD_EFFORT)
            if method.own_folds:
                outcome = _scored_as_written(rows.part(nested.folds[k]), model, family, notices)
            else:
                outcome = _scored(codings, k, family, _as_path(model), method.every_level, notices)
            if model._result.certificate.separated:
                outcome.scores["separated"] = True
            self.outcomes[name, k] = outcome

        for name in self.methods:
            if name not in self.sharing:
                self.attempt(run, name)
                self.counter.advance(self._costs[name] / (1 + len(nested.tested)))


def baseline_of(problem: Problem) -> Method:
    return Method(ClassBaseline if problem.n_classes else Baseline, lambda _: 1e-3)


def _clustered(problem: Problem, groups: Array, name: str) -> Problem:
    rows = problem.rows.batch
    rows = rows.subset(rows.index)
    rows.clusters = groups
    return replace(problem, rows=MemorySource(rows), cluster_names=(name,))


def fit_method(
    method: Method, problem: Problem, intercept: bool
) -> tuple[LinearModel, list[Warning]]:
    model = adapted(method.tuned(), ModelSpec("", clusters=problem.cluster_names), intercept)
    if not problem.rows.in_memory:
        require_passes(model, problem.rows.rereadable)
    with collecting() as notices:
        method.fit(model, problem)
    return model, notices


def _as_path(model: LinearModel) -> CoefPath:
    coef = np.atleast_2d(model._result.coef)
    intercept = np.ravel(model._result.intercept)
    return (
        dense_path(coef, intercept) if len(coef) == 1 else dense_path(coef[None], intercept[None])
    )


def _scored(
    codings: Codings, tested: int, family: Family, path: CoefPath, every_level: bool,
    notices: list[Warning],
) -> Outcome:  # fmt: skip
    test = codings.test_rows(tested)
    path = codings.for_test(tested)(path, every_level)
    if test.in_memory:
        return _of_predictions(test, test.batch.predictions(path)[:, 0], family, notices)
    return Outcome(None, _scores(family, test, path), notices, fit=(test, path))


def _scored_as_written(
    test: DataSource, model: LinearModel, family: Family, notices: list[Warning]
) -> Outcome:
    result = model._result

    def scores_of(batch: Rows) -> Matrix:
        scores = result.scores(batch.matrix()).reshape(len(batch), -1)
        return result.family.inverse_link(scores) if family.is_quadratic else scores

    if not test.in_memory:
        fit = test.with_columns(scores_of), _identity(family.n_scores)
        return Outcome(None, _scores(family, *fit), notices, fit=fit)
    scores = scores_of(test.batch) + test.batch.offset[:, None]
    return _of_predictions(test, scores[:, 0] if family.n_scores == 1 else scores, family, notices)


def _identity(n_scores: int) -> CoefPath:
    """Give the model whose scores are its columns."""
    if n_scores == 1:
        return dense_path(np.ones((1, 1)), np.zeros(1))
    return dense_path(np.eye(n_scores)[None], np.zeros((1, n_scores)))


def _of_predictions(
    test: DataSource, scores: Array, family: Family, notices: list[Warning]
) -> Outcome:
    """Judge the linear scores that a model gives to rows in memory."""
    batch, m = test.batch, family.n_scores
    if family.classes is None:
        loss = batch.weights @ family.deviance(batch.y, scores[:, None])[:, 0] / batch.total_weight
        return Outcome(None, {"loss": float(loss), "separated": False}, notices, scores)
    rows = MemorySource(Rows(scores.reshape(len(test), m), batch.y, batch.weights))
    return Outcome(None, _scores(family, rows, _identity(m)), notices, scores)


def _scores(family: Family, test: DataSource, path: CoefPath) -> dict[str, float]:
    deviance = float(mean_deviance(family, test, path, exact=True)[0])
    if family.classes is None:
        return {"loss": deviance, "separated": False}
    (error,), (auc,) = class_scores(family, test, path, ["error", "auc"])
    return {"loss": deviance / 2, "accuracy": 1 - error, "auc": auc, "separated": False}


def _notice_unproved_folds(outcomes: dict[str, list[Outcome]]) -> None:
    """Name each method's first fit to a training set that was left unproved."""
    for name, (final, *folds) in outcomes.items():
        # A training set's chains are brief by design. Their error counts against the method.
        unproved = [
            notice for fold in folds for notice in fold.notices
            if isinstance(notice, ConvergenceWarning) and not isinstance(notice, SamplingWarning)
        ]  # fmt: skip
        if unproved and not any(isinstance(each, ConvergenceWarning) for each in final.notices):
            warn(f"{name}, in a fold: {unproved[0]}", ConvergenceWarning)


def pass_on_notices(entries: list[Entry], wanted: Collection[str]) -> None:
    """Say once what the `wanted` methods' fits to all rows said, and which fits are unproved."""
    speakers: dict[tuple[str, type[Warning]], list[str]] = {}
    for entry in entries:
        for notice in entry.notices:
            if entry.name in wanted or isinstance(notice, ConvergenceWarning):
                speakers.setdefault((str(notice), type(notice)), []).append(entry.name)
    for (message, kind), names in speakers.items():
        warn(f"{', '.join(dict.fromkeys(names))}: {message}", kind, Weight.OF_METHODS)


def _entry(name: str, outcomes: list[Outcome], weights: Vector) -> Entry:
    final, *folds = outcomes
    assert final.model is not None
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    held_out = [fold.predictions for fold in folds if fold.predictions is not None]
    return Entry(
        name,
        final.model,
        scores,
        weights,
        np.concatenate(held_out) if held_out else None,
        [fold.fit for fold in folds if fold.fit],
        final.notices,
    )
