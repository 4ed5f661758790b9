"""Score every method on the same held-out rows, with all tuning inside each training set."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.core.errors import ConvergenceWarning, InputError, collecting, warn
from leastwise.core.path import dense_path
from leastwise.core.progress import Progress
from leastwise.core.rows import Rows
from leastwise.estimators.access import (
    fit_problem,
)
from leastwise.estimators.base import LinearModel
from leastwise.estimators.baseline import Baseline, ClassBaseline
from leastwise.estimators.problem import Problem
from leastwise.tuning.class_scores import class_scores
from leastwise.workflow.comparison import BASELINE, Entry
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.fitting import for_formula
from leastwise.workflow.methods import METHODS
from leastwise.workflow.nesting import Nesting
from leastwise.workflow.streaming.fitting import refuse_unstreamable


class Trial(NamedTuple):
    """One fit of a method: on all rows its model, and on a training set its held-out scores."""

    model: LinearModel | None
    scores: dict[str, float]
    notices: list[Warning]


def run_contest(
    dataset: Dataset, nesting: Nesting, names: list[str], progress: bool
) -> list[Entry]:
    """Fit the baseline and every method to each outer training set, and to all rows."""
    names = [BASELINE, *names]
    everything = range(len(nesting.cells))
    shared_problem = dataset.problem()
    varies = dataset.varies_by_fold
    shared_cells = _cells(shared_problem, nesting, everything)
    failed: dict[str, InputError] = {}

    def run_fold(tested: int | None) -> dict[str, Trial]:
        problem, cells = shared_problem, shared_cells
        used = everything if tested is None else nesting.training(tested)
        if varies and tested is not None:
            problem = dataset.problem(np.sort(np.concatenate([nesting.cells[c] for c in used])))
            cells = _cells(problem, nesting, used)
        training = problem.within(nesting.folds([cells[c] for c in used]))
        test, trials = None if tested is None else cells[tested], {}
        for name in names:
            try:
                if name not in failed:
                    trials[name] = _try(name, training, test, dataset.formula.intercept)
            except InputError as error:
                failed.setdefault(name, error)
            counter.advance()
        return trials

    with Progress("Comparing", len(names) * (len(nesting.tested) + 1), progress) as counter:
        final, *folds = shared_problem.rows.each(run_fold, [None, *nesting.tested])
    if len(failed) == len(names) - 1 > 0 or BASELINE in failed:
        raise next(iter(failed.values()))
    weights = [shared_cells[c].total_weight for c in nesting.tested]
    entries = []
    for name in names:
        if name in failed:
            warn(f"{name} is left out: {failed[name]}")
        else:
            entries.append(_entry(name, final[name], [fold[name] for fold in folds], weights))
    return entries


def _cells(problem: Problem, nesting: Nesting, used: Sequence[int]) -> list[Rows]:
    """Give the rows of every cell, after the pass that those in use share."""
    cells = [problem.rows.subset(index) for index in nesting.cells]
    nesting.folds([cells[c] for c in used]).prepare()
    return cells


def _try(name: str, problem: Problem, test: Rows | None, intercept: bool) -> Trial:
    if name == BASELINE:
        model = ClassBaseline() if problem.n_classes else Baseline()
    else:
        model = for_formula(METHODS[name].tuned(), intercept)
    if not problem.rows.in_memory:
        refuse_unstreamable(model, rereadable=True)
    with collecting() as notices:
        fit_problem(model, problem)
    return Trial(model, {}, notices) if test is None else Trial(None, _score(model, test), notices)


def _score(model: LinearModel, test: Rows) -> dict[str, float]:
    coef, intercept = np.atleast_2d(model.coef_), np.ravel(model.intercept_)
    path = (
        dense_path(coef, intercept) if len(coef) == 1 else dense_path(coef[None], intercept[None])
    )
    if not hasattr(model, "classes_"):
        # Use rows if they are at hand: a quadratic form loses the digits of a near-exact fit.
        rows = test.subset(test.index) if test.in_memory else test
        return {"loss": float(rows.mean_squared_errors(path)[0])}
    found = class_scores(test, path, ["loss", "error", "auc"])
    return {
        "loss": float(found["loss"][0]),
        "accuracy": 1 - float(found["error"][0]),
        "auc": float(found["auc"][0]),
        "separated": getattr(model, "separated_", False),
    }


def _entry(name: str, final: Trial, folds: list[Trial], weights: list[float]) -> Entry:
    """Gather a method's trials. Pass on its notices, and the first fit of a fold left unproved."""
    assert final.model is not None
    for notice in final.notices:
        warn(f"{name}: {notice}", type(notice))
    unproved = [n for fold in folds for n in fold.notices if isinstance(n, ConvergenceWarning)]
    if unproved:
        warn(f"{name}, in a fold: {unproved[0]}", ConvergenceWarning)
    scores = {key: np.array([fold.scores[key] for fold in folds]) for key in folds[0].scores}
    return Entry(name, final.model, scores, np.array(weights))
