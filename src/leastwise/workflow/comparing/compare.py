"""Open the data, choose the methods that suit it, and compare them."""

from collections.abc import Sequence
from typing import Any

from leastwise.core.errors import InputError, collecting, warn
from leastwise.core.options import either, names_its_arguments
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.data.formula import Formula
from leastwise.estimators.arguments import integer
from leastwise.workflow.comparing.comparison import Comparison, Study
from leastwise.workflow.comparing.nested_cv import nested_cv
from leastwise.workflow.comparing.nested_folds import NestedFolds
from leastwise.workflow.comparing.planning import Budget, choose_methods
from leastwise.workflow.comparing.repeats import notice_whole_rows, outer_folds
from leastwise.workflow.costs import Size
from leastwise.workflow.datasets.base import Dataset
from leastwise.workflow.datasets.gaps import DROP_IF_POSSIBLE
from leastwise.workflow.datasets.memory import MemoryDataset
from leastwise.workflow.datasets.spec import ModelSpec
from leastwise.workflow.streaming.dataset import StreamedDataset, as_stream


@names_its_arguments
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
    spec = ModelSpec(
        target_or_formula, weights, cv_groups, None, drop, missing, task, positive_class
    )
    notices: list[Warning] = []
    try:
        with using(n_jobs), collecting() as notices:
            dataset, scored, nested = _open(data, spec, cv, time_ordered, random_state, progress)
            suspects = dataset.suspects()
            budget = Budget(Size.of(dataset.problem), nested, scored.varies_by_fold)
            names = choose_methods(methods, dataset.problem, budget)
            entries = nested_cv(dataset, scored, budget, names, progress)
    finally:
        notices = list({str(notice): notice for notice in notices}.values())
        for notice in notices:
            warn(str(notice), type(notice))
    study = Study(
        dataset, scored, methods, cv, random_state, time_ordered, n_jobs, budget, suspects
    )
    return Comparison(study, entries, [str(notice) for notice in notices])


def _open(
    data: Any, spec: ModelSpec, cv: int, time_ordered: bool, random_state: Any, progress: bool
) -> tuple[Dataset, Dataset, NestedFolds]:
    """Give the data, the rows on which methods are scored, and the folds of those rows."""
    cv, source = integer(either("cv", "--folds"), cv, 3), as_stream(data)
    if time_ordered and spec.cv_groups is not None:
        raise InputError("Folds follow either groups or time. Give only one of the two.")
    if source is None:
        dataset = MemoryDataset.of(data, spec, cv + 2 * time_ordered)
        _require_predictor(dataset.formula)
        return dataset, *outer_folds(dataset, cv, time_ordered, random_state)
    source.progress = progress
    streamed = StreamedDataset.of(source, spec, cv + 2 * time_ordered, random_state, time_ordered)
    _require_predictor(streamed.formula)
    if not streamed.family.is_quadratic and not source.rereadable:
        raise InputError(
            "Classes are scored in further passes, and this source can be read only once."
        )
    if len(streamed.folds) < 3 + time_ordered:
        raise InputError(f"There are too few rows for {cv} folds.")
    notice_whole_rows(streamed.problem.rows, "the data is streamed")
    return (
        streamed,
        streamed,
        NestedFolds(streamed.folds, time_ordered).with_every_class(streamed.problem),
    )


def _require_predictor(formula: Formula) -> None:
    if not formula.terms:
        raise InputError("A comparison needs a predictor. Add one on the right of ~.")
