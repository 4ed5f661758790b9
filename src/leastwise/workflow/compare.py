"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, collecting, warn
from leastwise.core.progress import Progress
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, using
from leastwise.core.types import Table
from leastwise.estimators.base import LinearModel, Problem
from leastwise.estimators.baseline import Baseline, ClassBaseline
from leastwise.tuning import class_scores
from leastwise.workflow import screening
from leastwise.workflow.comparison import BASELINE, Comparison, Entry
from leastwise.workflow.dataset import Dataset, Question
from leastwise.workflow.methods import METHODS, find_method
from leastwise.workflow.nesting import Nesting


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
            dataset = Dataset.of(data, question)
            problem = dataset.problem()
            names = _choose_methods(methods, problem, dataset.question.task)
            nesting = Nesting.of(problem, cv, time_ordered, random_state)
            screening.notice_redundancy(dataset.frame, problem)
            entries = _run(dataset, nesting, names, progress)
    finally:
        for notice in notices:
            warn(str(notice), type(notice))
    options = {
        "methods": methods,
        "cv": cv,
        "random_state": random_state,
        "time_ordered": time_ordered,
    }
    return Comparison(dataset, entries, [str(notice) for notice in notices], options)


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

        final, *folds = parallel_map(run_fold, [None, *nesting.tested])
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
    with collecting() as notices:
        return model._solve(problem), notices


def _score(model: LinearModel, test: Rows) -> dict[str, float]:
    scores = np.concatenate(test.map_blocks(lambda X, _: X @ model.coef_.T)) + model.intercept_
    if scores.ndim == 1:
        return {"loss": float(np.average((scores - test.y) ** 2, weights=test.weights))}
    binary = scores.shape[1] == 1
    data = (
        class_scores.log_chances(scores[:, 0] if binary else scores, binary),
        test.y.astype(np.intp),
        test.weights,
    )
    return {
        "loss": class_scores.log_loss(*data),
        "accuracy": 1 - class_scores.error_rate(*data),
        "auc": class_scores.auc(*data),
        "separated": getattr(model, "separated_", False),
    }
