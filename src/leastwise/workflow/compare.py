"""Open the data, choose the methods that suit it, and compare them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.core.errors import InputError, collecting, warn
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.data.formula import Formula
from leastwise.estimators.arguments import integer
from leastwise.estimators.problem import Problem
from leastwise.workflow.comparison import Comparison, Study
from leastwise.workflow.contest import run_contest
from leastwise.workflow.dataset import Dataset
from leastwise.workflow.gaps import DROP_IF_POSSIBLE
from leastwise.workflow.leaks import notice_suspects
from leastwise.workflow.methods import METHODS, find_method
from leastwise.workflow.nesting import Nesting
from leastwise.workflow.question import Question
from leastwise.workflow.recommendation import BASELINE
from leastwise.workflow.repeats import notice_whole_rows, outer_folds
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
    missing: str = DROP_IF_POSSIBLE,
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
    missing : "drop" leaves out rows with a gap, and "impute" fills gaps from each training set.
        "keep" makes a gap in text a level of its own, and gives one in numbers the median and an
        indicator column. By default rows are dropped, unless too few would be left to run.
    """
    question = Question(
        target_or_formula, weights, cv_groups, None, drop, missing, task, positive_class
    )
    notices: list[Warning] = []
    try:
        with using(n_jobs), collecting() as notices:
            dataset, scored, nesting = _open(
                data, question, cv, time_ordered, random_state, progress
            )
            in_memory = isinstance(dataset, Dataset)
            suspects = notice_suspects(dataset.frame, dataset.problem()) if in_memory else {}
            names = _choose_methods(methods, dataset.problem(), dataset.question.task)
            entries = run_contest(dataset, scored, nesting, names, progress)
    finally:
        notices = list({str(notice): notice for notice in notices}.values())
        for notice in notices:
            warn(str(notice), type(notice))
    study = Study(dataset, methods, cv, random_state, time_ordered, n_jobs, nesting, suspects)
    return Comparison(study, entries, [str(notice) for notice in notices])


def _open(
    data: Any, question: Question, cv: int, time_ordered: bool, random_state: Any, progress: bool
) -> tuple[Any, Any, Nesting]:
    """Give the data, the rows on which methods are scored, and the folds of those rows."""
    cv, source = integer("cv (--folds)", cv, 3), as_source(data)
    if time_ordered and question.cv_groups is not None:
        raise InputError("Folds follow either groups or time. Give only one of the two.")
    if source is None:
        dataset = Dataset.of(data, question, cv + 2 * time_ordered)
        _require_predictor(dataset.formula)
        return dataset, *outer_folds(dataset, cv, time_ordered, random_state)
    source.progress = progress
    streamed = StreamedDataset.of(
        source, question, cv + 2 * time_ordered, random_state, time_ordered
    )
    _require_predictor(streamed.formula)
    if streamed.problem().n_classes and not source.rereadable:
        raise InputError(
            "Classes are scored in further passes, and this source can be read only once."
        )
    if streamed.n_cells < 3 + time_ordered:
        raise InputError(f"There are too few rows for {cv} folds.")
    cells = [np.array([cell]) for cell in range(streamed.n_cells)]
    notice_whole_rows(streamed.problem().rows, "the data is streamed")
    return streamed, streamed, Nesting(cells, time_ordered).with_every_class(streamed.problem())


def _require_predictor(formula: Formula) -> None:
    if not formula.terms:
        raise InputError("A comparison needs a predictor. Add one on the right of ~.")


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
