"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, collecting, warn
from leastwise.core.path import ModelPath
from leastwise.core.progress import Progress
from leastwise.core.rows import Rows
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.estimators.arguments import whole
from leastwise.estimators.base import LinearModel, Problem
from leastwise.estimators.baseline import Baseline, ClassBaseline
from leastwise.estimators.logistic_stepwise import LogisticStepwise
from leastwise.tuning.class_scores import class_scores
from leastwise.workflow import screening
from leastwise.workflow.comparison import BASELINE, Comparison, Entry
from leastwise.workflow.dataset import Dataset, Question
from leastwise.workflow.methods import METHODS, find_method
from leastwise.workflow.nesting import Nesting
from leastwise.workflow.streaming.dataset import StreamedDataset, as_source


def compare(
    data: Table,
    target_or_formula: str,
    *,
    methods: Sequence[str] | None = None,
    cv: int = 10,
    random_state: Any = 0,
    task: str | None = None,
    positive_class: Any = None,
    weights: str | None = None,
    cv_groups: str | None = None,
    time_ordered: bool = False,
    drop: Sequence[str] = (),
    missing: str = "drop",
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Compare methods, and the intercept-only baseline, by nested cross-validation.

    data : a frame, or any source that `fit_stream` takes.
    methods : names as on the command line. By default, all that suit the data.
    cv : the number of outer folds, 3 or more. Each tunes on the folds of its own training set.
    task : "regression" or "classification". By default a text, boolean or two-valued target is
        classes. Of two, `positive_class` is the one whose log-odds are modelled.
    weights, cv_groups : column names. Rows of one group are held out together.
    time_ordered : the rows are in time order, so test only on rows later than those trained on.
    drop : columns to leave out.
    missing : "drop" leaves out rows with a gap. "impute" fills gaps from each training set.
    """
    question = Question(
        target_or_formula, weights, cv_groups, None, drop, missing, task, positive_class
    )
    notices: list[Warning] = []
    try:
        with using(n_jobs), collecting() as notices:
            dataset, nesting = _open(data, question, cv, time_ordered, random_state, progress)
            names = _choose_methods(methods, dataset.problem(), dataset.question.task)
            entries = _run(dataset, nesting, names, progress)
    finally:
        notices = list({str(notice): notice for notice in notices}.values())
        for notice in notices:
            warn(str(notice), type(notice))
    options = {
        "methods": methods,
        "cv": cv,
        "random_state": random_state,
        "time_ordered": time_ordered,
    }
    return Comparison(dataset, entries, [str(notice) for notice in notices], options)


def _open(
    data: Any, question: Question, cv: int, time_ordered: bool, seed: Any, progress: bool
) -> tuple[Any, Nesting]:
    cv, source = whole("cv (--folds)", cv, 3), as_source(data)
    if time_ordered and question.cv_groups is not None:
        raise InputError("Folds follow either groups or time. Give only one of the two.")
    if source is None:
        dataset = Dataset.of(data, question)
        nesting = Nesting.of(dataset.problem(), cv, time_ordered, seed)
        screening.notice_redundancy(dataset.frame, dataset.problem())
        return dataset, nesting
    source.progress = progress
    streamed = StreamedDataset.of(source, question, cv + 2 * time_ordered, seed, time_ordered)
    if streamed.problem().n_classes and not source.rereadable:
        raise InputError(
            "Classes are scored in further passes, and this source can be read only once."
        )
    if streamed.n_cells < 3 + time_ordered:
        raise InputError(f"There are too few rows for {cv} folds.")
    cells = [np.array([cell]) for cell in range(streamed.n_cells)]
    return streamed, Nesting(cells, time_ordered).with_every_class(streamed.problem())


def _choose_methods(methods: Sequence[str] | None, problem: Problem, task: str | None) -> list[str]:
    if methods is not None:
        names = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
        return [name for name in names if name != BASELINE and find_method(name, task)]
    names = []
    for name, method in METHODS.items():
        obstacle = method.obstacle(problem) if method.suits(problem) else ""
        if obstacle is None:
            names.append(name)
        elif obstacle:
            warn(f"{name} is left out: {obstacle}. To run it anyway, name it in --methods.")
    return names


def _run(dataset: Dataset, nesting: Nesting, names: list[str], progress: bool) -> list[Entry]:
    """Fit every method to each outer training set, and then to all rows."""
    names = [BASELINE, *names]
    everything = range(len(nesting.cells))

    def with_cells(problem: Problem, used: Sequence[int]) -> tuple[Problem, list[Rows]]:
        cells = [problem.rows.subset(index) for index in nesting.cells]
        nesting.folds([cells[c] for c in used]).prepare()
        return problem, cells

    shared, varies = with_cells(dataset.problem(), everything), dataset.varies_by_fold
    failed: dict[str, InputError] = {}
    with Progress("Comparing", len(names) * (len(nesting.tested) + 1), progress) as counter:

        def run_fold(k: int | None) -> dict[str, Any]:
            (problem, cells), used = shared, everything if k is None else nesting.training(k)
            if varies and k is not None:
                train = np.sort(np.concatenate([nesting.cells[c] for c in used]))
                problem, cells = with_cells(dataset.problem(train), used)
            training, results = problem.within(nesting.folds([cells[c] for c in used])), {}
            for name in names:
                try:
                    if name not in failed:
                        model, notices = _fit(name, training, dataset.formula.intercept)
                        results[name] = model if k is None else _score(model, cells[k]), notices
                except InputError as error:
                    failed.setdefault(name, error)
                counter.advance()
            return results

        final, *folds = shared[0].rows.each(run_fold, [None, *nesting.tested])
    if len(failed) == len(names) - 1 > 0 or BASELINE in failed:
        raise next(iter(failed.values()))
    weights, entries = np.array([shared[1][k].total_weight for k in nesting.tested]), []
    for name in names:
        if name in failed:
            warn(f"{name} is left out: {failed[name]}")
            continue
        model, notices = final[name]
        unproved = [n for fold in folds for n in fold[name][1] if isinstance(n, ConvergenceWarning)]
        for notice in notices + unproved[:1]:
            warn(f"{name}{', in a fold' * (notice not in notices)}: {notice}", type(notice))
        scores = {
            key: np.array([fold[name][0][key] for fold in folds]) for key in folds[0][name][0]
        }
        entries.append(Entry(name, model, scores, weights))
    return entries


def _fit(name: str, problem: Problem, intercept: bool) -> tuple[LinearModel, list[Warning]]:
    model = (
        (ClassBaseline if problem.n_classes else Baseline)()
        if name == BASELINE
        else METHODS[name].tuned()
    )
    if not intercept and name != BASELINE:
        if "fit_intercept" not in model.get_params():
            raise InputError("it always has an intercept, and the formula has none.")
        model.set_params(fit_intercept=False)
    if not problem.rows.in_memory and isinstance(model, LogisticStepwise):
        raise InputError("it does not stream.")
    with collecting() as notices:
        return model._solve(problem), notices


def _score(model: LinearModel, test: Rows) -> dict[str, float]:
    one = len(np.atleast_2d(model.coef_)) == 1
    values, intercepts = (
        model.coef_.reshape((1, -1) if one else (1, *model.coef_.shape)),
        np.ravel(model.intercept_),
    )
    path = ModelPath(
        test.n_columns, np.arange(test.n_columns), values, intercepts if one else intercepts[None]
    )
    if not hasattr(model, "classes_"):
        # Use rows if they are at hand: a quadratic form loses the digits of a near-exact fit.
        rows = test.subset(test.index) if test.in_memory else test
        return {"loss": float(rows.mean_squared_errors(path)[0])}
    scores = {
        name: float(each[0])
        for name, each in class_scores(test, path, ["loss", "error", "auc"]).items()
    }
    return {
        **scores,
        "accuracy": 1 - scores["error"],
        "separated": getattr(model, "separated_", False),
    }
