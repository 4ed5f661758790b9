"""Fit any estimator that streams."""

from typing import Any, cast

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.threads import using
from leastwise.data.sources import Source
from leastwise.estimators.access import (
    fit_problem,
    has_intercept,
)
from leastwise.estimators.base import CrossValidating, LinearModel
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.lda import LDA
from leastwise.estimators.linear import LinearRegression
from leastwise.estimators.logistic_stepwise import LogisticStepwise
from leastwise.estimators.ridge import RidgeCV
from leastwise.estimators.stagewise import Stagewise
from leastwise.tuning.folds import leave_each_out
from leastwise.workflow.fitting import Solve, adapted, task_of
from leastwise.workflow.question import Question
from leastwise.workflow.streaming.dataset import StreamedDataset, as_source


def fit_stream(
    formula: str,
    source: Any,
    estimator: Any = None,
    *,
    weights: str | None = None,
    clusters: str | None = None,
    cv_groups: str | None = None,
    progress: bool = False,
) -> Any:
    """Do as `fit` does, on a file, folder or pattern, an iterable of frames, or a Dask frame.

    The answer is exact, and memory does not grow with the rows. Squared error and LDA take one
    pass. Robust errors and leave-one-out take a second, and logistic fits one for each Newton
    step. `cv` must be a number: a row's fold follows from its position and `random_state`, or
    from its group, and folds are not stratified.
    """
    found = as_source(source) or Source.of_frames([source])
    found.progress = progress
    question = Question(formula, weights, cv_groups, clusters, task=task_of(estimator))
    return fit_source(found, question, LinearRegression() if estimator is None else estimator)


def refuse_unstreamable(model: Any, rereadable: bool) -> None:
    name = type(model).__name__
    if isinstance(model, LogisticStepwise) or getattr(model, "firth", False):
        raise InputError(
            f"{'firth' if name == 'Logistic' else name} does not stream. Fit it in memory, or use "
            "LogisticLasso."
        )
    again = isinstance(model, Classifier) and not isinstance(model, LDA)
    again |= getattr(model, "cov_type", "classical") != "classical"
    if (again or (isinstance(model, RidgeCV) and model.cv is None)) and not rereadable:
        raise InputError(
            f"{name} with these settings needs several passes, and this source can be read only "
            "once. Pass files or a list of frames."
        )


def fit_source(
    source: Source, question: Question, estimator: Any, solve: Solve = fit_problem
) -> LinearModel:
    model: Any = adapted(estimator, question, True)
    refuse_unstreamable(model, source.rereadable)
    tunes = isinstance(model, CrossValidating) and getattr(model, "criterion", "cv") == "cv"
    cv = model.cv if tunes and getattr(model, "size", None) is None else None
    if tunes and model.cv is None and not isinstance(model, RidgeCV | Stagewise):
        cv = 5
    if not (cv is None or cv == "gcv" or (isinstance(cv, int | np.integer) and cv > 1)):
        raise InputError(
            "A streamed fit takes cv as a number of folds, 2 or more, with cv_groups if needed."
        )
    n_folds = 1 if cv in (None, "gcv") else cast(int, cv)
    if question.cv_groups is not None and n_folds == 1:
        raise InputError("cv_groups needs an estimator that is tuned on folds.")
    with using(model.get_params().get("n_jobs")):
        seed = getattr(model, "random_state", None)
        dataset = StreamedDataset.of(
            source, question, n_folds, seed, intercept=has_intercept(model)
        )
        model = adapted(model, question, dataset.formula.intercept)
        problem = dataset.problem()
        if n_folds > 1:
            if dataset.n_cells < 2:
                raise InputError(f"There are too few rows for {n_folds} folds.")
            cells = [problem.rows.subset(np.array([cell])) for cell in range(dataset.n_cells)]
            problem = problem.within(leave_each_out(problem.rows, cells))
        return solve(model, problem)
