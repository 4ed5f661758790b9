"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from leastwise.comparing import racing
from leastwise.comparing.codings import Codings
from leastwise.comparing.outcomes import Outcome, as_path, entry_of, of_model, of_path
from leastwise.comparing.planning import Budget
from leastwise.comparing.recommendation import BASELINE, Entry
from leastwise.comparing.shared_tuning import SharedTuning
from leastwise.core.errors import ConvergenceWarning, InputError, Weight, collecting, warn
from leastwise.core.processes import Crew, Job
from leastwise.core.progress import Progress
from leastwise.core.source import MemorySource
from leastwise.core.threads import available, using
from leastwise.core.types import Array
from leastwise.estimators.base import LinearModel
from leastwise.estimators.baseline import Baseline, ClassBaseline, SurvivalBaseline
from leastwise.fitting.fit import adapted, folds_needed, require_passes
from leastwise.fitting.methods import Method
from leastwise.inputs.problem import Problem
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.spec import ModelSpec
from leastwise.solvers.selection.sampling import SamplingWarning
from leastwise.tuning.curve import CrossValidation

# The counted work of a search, in nominal seconds: on all rows, and on each training set.
_EFFORT, FOLD_EFFORT = 0.3, 0.03
_OWN_FOLDS = 5, 3  # of a method that shares no fits: on all rows, and on each training set


def nested_cv(
    dataset: Dataset, scored: Dataset, budget: Budget, methods: dict[str, Method], progress: bool,
    races: bool,
) -> list[Entry]:  # fmt: skip
    """Fit the baseline and every method to each outer training set, and to all rows.

    The folds cut the rows of `scored`. That is `dataset`, unless its counts were dealt to folds.
    If it `races`, a method that is clearly behind after the first folds is scored on no more.
    """
    run = _Run(dataset, scored, budget, methods, progress)
    tested = list(budget.nested.tested)
    first = tested[: racing.n_first_folds(len(tested))] if races else tested
    rest = tested[len(first) :]
    behind = set[str]()
    with run.counter, run.crew:
        run.fit(list(run.methods), [None, *first])
        entries = run.entries()
        if rest and entries:
            is_behind = racing.judge(scored.problem, budget.nested, first)
            behind = racing.clearly_behind(entries, is_behind)
            run.counter.total -= sum(run.cost(name, rest) for name in behind)
            going = [name for name in run.methods if name not in behind]
            while going:
                run.fit(going, [*rest])
                entries = run.entries()
                going = racing.back_in_the_race(entries, behind, is_behind)
                behind -= set(going)
                run.counter.total += sum(run.cost(name, rest) for name in going)
    if len(run.failed) == len(methods) > 0 or BASELINE in run.failed:
        raise next(iter(run.failed.values()))
    for name in (name for name in methods if name in run.failed):
        warn(f"{name} is left out: {run.failed[name]}", weight=Weight.OF_METHODS)
    _notice_unproved_folds({entry.name: run.outcomes_of(entry.name) for entry in entries})
    return racing.with_estimated_losses(entries, behind)


class _Work(NamedTuple):
    """Some methods, and the folds on which to test them. None stands for the fit to all rows."""

    names: list[str]
    folds: list[int | None]


_Done = dict[tuple[str, int | None], Outcome | InputError]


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
        total = sum(map(budget.cost, self.methods.values()))
        self.counter = Progress("Comparing", total, progress, 1 / available())
        self._tuners: dict[str, SharedTuning] = {}
        self.codings = Codings(scored, self._nested)
        every = range(len(self._nested.folds))
        self._whole = {each: self.codings.training(every, each) for each in (False, True)}
        if not self.codings.is_original:  # tests and intervals need the formula's own coding
            self._whole[False] = original
        self._forks = budget.forks(list(methods.values()))
        self.crew = Crew(self.attempt)
        self.failed: dict[str, InputError] = {}
        self.outcomes: dict[tuple[str, int | None], Outcome] = {}

    def cost(self, name: str, folds: Sequence[int | None]) -> float:
        return self._budget.cost_on(self.methods[name], folds)

    def outcomes_of(self, name: str) -> list[Outcome]:
        keys = ((name, k) for k in (None, *self._nested.tested))
        return [self.outcomes[key] for key in keys if key in self.outcomes]

    def entries(self) -> list[Entry]:
        known = self.codings, self._nested, self._original.family
        return [
            entry_of(name, self.outcomes_of(name), *known)
            for name in self.methods
            if name not in self.failed
        ]

    def _works(self, names: list[str], folds: list[int | None]) -> list[_Work]:
        """Cut the work into jobs: those of all rows first, and then the dearest first."""
        sharing = [name for name in names if name in self.sharing]
        others = [name for name in names if name not in sharing]
        works = [_Work([name], folds) for name in sharing]
        for k in folds:
            # Methods that run together on one training set share its factors, or its passes.
            is_split = self._original.rows.in_memory and not (self._budget.varies and k is not None)
            apart = [n for n in others if is_split and (k is None or self.methods[n].own_folds)]
            groups = [*([name] for name in apart), [name for name in others if name not in apart]]
            works += [_Work(some, [k]) for some in groups if some]
        return sorted(works, key=lambda work: (None not in work.folds, -self._cost_of(work)))

    def _cost_of(self, work: _Work) -> float:
        return sum(self.cost(name, work.folds) for name in work.names)

    def fit(self, names: list[str], folds: list[int | None]) -> None:
        """Share out the work. Folds that would hold up the rest are themselves shared out."""
        rows = self._original.rows
        works = self._works([name for name in names if name not in self.failed], folds)
        fair_share = sum(map(self._cost_of, works)) / available() * rows.in_memory

        def is_long(work: _Work) -> bool:
            return work.names[0] in self.sharing and self._cost_of(work) >= fair_share

        if self._forks:
            homes = [work.names[0] if work.names[0] in self.sharing else None for work in works]
            threads = [available() if is_long(work) else 1 for work in works]
            self.crew.run(list(map(Job, works, homes, threads)), self._take)
            return
        with using(self._budget.threads([self.methods[name] for name in names])):
            for work in filter(is_long, works):
                self._take(work, self.attempt(work))
            short = [work for work in works if not is_long(work)]
            rows.each(lambda work: self._take(work, self.attempt(work)), short)

    def _take(self, work: _Work, done: _Done) -> None:
        for (name, k), outcome in done.items():
            if isinstance(outcome, InputError):
                self.failed.setdefault(name, outcome)
            else:
                self.outcomes[name, k] = outcome
        self.counter.advance(self._cost_of(work))

    def attempt(self, work: _Work) -> _Done:
        """This may run in another process, so it gives back all that it finds."""
        is_shared = work.names[0] in self.sharing
        run = (
            partial(self._on_shared_folds, work.folds)
            if is_shared
            else self._on_fold(work.folds[0])
        )
        done: _Done = {}
        for name in (name for name in work.names if name not in self.failed):
            try:
                done |= {(name, k): each for k, each in zip(work.folds, run(name), strict=True)}
            except InputError as error:
                done[name, None] = error
        return done

    def _fit(self, name: str, problem: Problem, effort: float) -> tuple[LinearModel, list[Warning]]:
        intercept = self._intercept or name == BASELINE
        problem = replace(problem, effort=effort, only_scored=effort < _EFFORT)
        return fit_method(self.methods[name], problem, intercept)

    def _fit_whole(self, name: str, problem: Problem) -> tuple[Outcome, CrossValidation | None]:
        """Fit to all rows. Also give any fits to its folds, which the model does not keep."""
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
        return Outcome(model._restate(self._original), {}, notices), tuning.runs if tuning else None

    def _on_shared_folds(self, folds: list[int | None], name: str) -> list[Outcome]:
        """Tune and score one method on some training sets, after all rows if it is new."""
        method = self.methods[name]
        problem = self._whole[method.every_level]
        outcomes = []
        if None in folds:
            assert problem.folds is not None
            keeping = problem.within(replace(problem.folds, keeps_paths=True))
            whole, runs = self._fit_whole(name, keeping)
            assert runs is not None
            fold = partial(self.codings.fold, every_level=method.every_level)
            self._tuners[name] = SharedTuning(runs, self._nested, fold)
            outcomes.append(whole)
        tested = [k for k in folds if k is not None]
        with collecting() as notices:
            paths = self._tuners[name].models(tested)
        return outcomes + [
            of_path(self.codings, k, problem.family, path, method.every_level, notices)
            for k, path in zip(tested, paths, strict=True)
        ]

    def _on_fold(self, k: int | None) -> Callable[[str], list[Outcome]]:
        """Give the function that fits any of the other methods to one training set."""
        codings = self.codings
        nested = self._nested
        used = range(len(nested.folds)) if k is None else nested.training(k)
        family = self._original.family
        varies = self._budget.varies
        if k is not None and varies:
            codings = Codings(self._scored, nested, nested.rows(used))

        @cache
        def problem_of(every_level: bool) -> Problem:
            if k is None:
                return self._whole[every_level]
            return codings.training(used, every_level, varies)

        def run(name: str) -> list[Outcome]:
            method = self.methods[name]
            if method.own_folds:
                unfitted = method.tuned()
                n_folds = (method.as_given and folds_needed(unfitted)) or _OWN_FOLDS[k is not None]
                n_folds *= not unfitted._shrinks_levels  # it needs none
                problem, rows = codings.as_written(used, n_folds, unfitted._shrinks_levels)
            else:
                problem = problem_of(method.every_level)
            if k is None:
                return [self._fit_whole(name, problem)[0]]
            model, notices = self._fit(name, problem, FOLD_EFFORT)
            if method.own_folds:
                outcome = of_model(rows.part(nested.folds[k]), model, family, notices)
            else:
                outcome = of_path(codings, k, family, as_path(model), method.every_level, notices)
            if model._result.certificate.separated:
                outcome.scores["separated"] = True
            return [outcome]

        return run


def baseline_of(problem: Problem) -> Method:
    kinds = {"classification": ClassBaseline, "survival": SurvivalBaseline}
    return Method(kinds.get(problem.family.kind, Baseline), lambda _: 1e-3)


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
