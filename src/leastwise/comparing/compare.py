"""Open the data, choose the methods that suit it, and compare them."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastwise.comparing.comparison import Comparison
from leastwise.comparing.held_out import with_intervals
from leastwise.comparing.later_rows import with_later_rows
from leastwise.comparing.monotone import held_to, with_monotone
from leastwise.comparing.nested_cv import baseline_of, nested_cv, pass_on_notices
from leastwise.comparing.nested_folds import USUAL_FOLDS, NestedFolds, folds_for
from leastwise.comparing.own_models import OwnModel, method_of, read_models, shared_family
from leastwise.comparing.planning import Budget, choose_methods
from leastwise.comparing.recommendation import BASELINE, Entry, recommend
from leastwise.comparing.repeats import notice_whole_rows, outer_folds
from leastwise.comparing.study import Study
from leastwise.comparing.subject_effects import with_subject_effects
from leastwise.comparing.thresholds import checked_costs
from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, collecting, pass_on
from leastwise.core.options import either, names_its_arguments
from leastwise.core.threads import parallel_map, using
from leastwise.core.types import Table
from leastwise.data.formulas.formula import Formula
from leastwise.data.formulas.surv import is_survival
from leastwise.fitting.costs import Size
from leastwise.fitting.counts import notice_counts
from leastwise.fitting.methods import Method, family_named, find_method
from leastwise.inputs.arguments import choice, integer
from leastwise.inputs.problem import Problem
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.gaps import KEEP
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.spec import ModelSpec
from leastwise.preparing.streaming.dataset import StreamedDataset, as_stream
from leastwise.preparing.streaming.stream_plan import make_plan
from leastwise.results.result import FitResult


@names_its_arguments
@documented
def compare(
    data: Table,
    target_or_formula: str,
    *,
    methods: Sequence[str] | Mapping[str, Any] | None = None,
    cv: int | None = None,
    random_state: Any = 0,
    task: str | None = None,
    family: str | None = None,
    event: str | None = None,
    offset: str | None = None,
    positive_class: Any = None,
    weights: str | None = None,
    cv_groups: str | None = None,
    time_ordered: bool = False,
    drop: Sequence[str] = (),
    use: Sequence[str] = (),
    missing: str = KEEP,
    outliers: str = "auto",
    monotone: Mapping[str, int] | None = None,
    costs: tuple[float, float] | None = None,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Comparison:
    """Score methods on held-out rows, and recommend one.

    This is nested cross-validation: all scaling, selection and tuning happen inside each
    training set. The baseline, which has only an intercept, always competes.

    Parameters
    ----------
    data : data frame, str, path-like, iterable of data frames or Dask frame
        The table. Anything but a frame in memory is streamed, so a path must be to CSV or
        Parquet files. Read other files with `read_table` first.
    target_or_formula : str
        The column to predict, or its logarithm, such as "log(price)". Each other column
        then gets the role that suits it. Or a formula, such as "y ~ a + log(b)".
    methods : list of str or dict
        The names of methods, such as "ols" and "lasso". By default all that suit the data
        are run, and one that is clearly behind is scored on fewer folds. A dict compares your own
        models: it maps a name to a formula, an estimator, or a pair of the two. Any scikit-learn
        estimator will do.
    cv : int
        The number of outer folds, which is 3 or more. By default it is 10, or 5 above 300
        rows, or 3 above 5,000.
    random_state : int
        The seed that shuffles the rows into folds.
    task : {"regression", "classification"}
        By default a text, boolean or two-valued target is classes, and any other is a
        quantity.
    family : str
        Compare generalised linear models by their held-out deviance. It is "poisson",
        "quasi-poisson", "negative-binomial", "gamma", "tweedie" or "binomial".
    event : str
        The column that says whether each row's event was seen, or a test such as "status == 2".
        The target is then the time to that event, and Cox models are compared.
    offset (column)
    time_ordered : bool
        Whether the rows are in time order. If so, each model is scored only on rows later
        than those that it was trained on.
    drop : sequence of str
        Columns to leave out.
    missing : {"keep", "impute", "drop"}
        What to do with a gap in a predictor. "keep" makes it a level of its own in text, and
        gives it the median and an indicator column in numbers. "impute" fills it with the
        median or the commonest level, and "drop" leaves its row out.
    outliers : {"auto", "keep"}
        Whether to set aside the rows with a wild value that the other rows cannot explain,
        which are 1% at most.
    monotone : dict
        The numbers in which the prediction must not fall (1) or must not rise (-1), as in
        {"age": 1}. The additive model is held to that, and any other that breaks it is left
        out.
    costs : pair of float
        For two classes, the cost of a false alarm and of a miss. The suggested `threshold_` then
        has the least cost on the held-out rows.

    Returns
    -------
    Comparison
        The held-out scores, the recommended model and the report.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
    >>> result.best_name_
    'ols'
    >>> result.best_.predict(data[:2]).round()
    array([206.,  68.])
    """
    given = read_models(methods) if isinstance(methods, Mapping) else {}
    named = [methods] if isinstance(methods, str) else methods or ()
    models = [each.estimator for each in given.values()] or [m for m in named if m != BASELINE]
    spec = ModelSpec(
        target_or_formula, weights, cv_groups, (), drop, missing, task, positive_class, offset,
        family_named(family) or shared_family(models), use,
        choice("outliers", outliers, ("auto", "keep")), cv_groups is None and not time_ordered,
        event,
    )  # fmt: skip
    return compare_by(
        data,
        spec,
        methods,
        cv,
        random_state,
        time_ordered,
        monotone,
        n_jobs,
        progress,
        family is None,
        costs,
    )


def compare_by(
    data: Table, spec: ModelSpec, methods: Any, cv: int | None, random_state: Any,
    time_ordered: bool = False, monotone: Any = None, n_jobs: int | None = None,
    progress: bool = False, offers_counts: bool = False, costs: Any = None,
) -> Comparison:  # fmt: skip
    """Compare methods on a table, as a specification has it."""
    given = read_models(methods) if isinstance(methods, Mapping) else {}
    notices: list[Warning] = []
    try:
        with using(n_jobs), collecting() as notices:
            dataset, scored, nested = _open(
                data, spec, given, cv, time_ordered, random_state, progress
            )
            _require_events(scored.problem, nested)
            costs = checked_costs(costs, dataset.problem)
            budget = Budget(Size.of(dataset.problem), nested, scored.varies_by_fold)
            chosen = _contestants(methods, given, dataset, budget)
            chosen = with_monotone(chosen, monotone, dataset.problem, methods is None)
            formulas = {name: given[name].formula if given else None for name in chosen}
            races = methods is None and not monotone and dataset.problem.rows.in_memory
            races &= dataset.family.kind != "survival"  # its losses do not pool over folds
            entries, datasets = _run(dataset, scored, budget, chosen, formulas, progress, races)
            entries = held_to(monotone, entries)
            best = recommend(entries).best.name
            entries = parallel_map(
                lambda each: with_intervals(scored, nested, each, each.name == best), entries
            )
            is_by_row = scored is dataset and dataset.family.kind != "survival"
            if is_by_row and isinstance(its_data := datasets[best], MemoryDataset):
                method = chosen.get(best, baseline_of(dataset.problem)).suited_to(its_data.problem)
                at = [each.name for each in entries].index(best)
                entries[at] = with_subject_effects(its_data, nested, entries[at])
                entries[at] = with_later_rows(its_data, budget, method, entries[at])
            found = recommend(entries)
            # Of the methods that nobody named, only the one that is recommended has a say.
            pass_on_notices(entries, [best] if methods is None else chosen)
            if offers_counts:
                notice_counts(dataset.problem, _straight(entries, datasets, dataset))
    finally:
        said = pass_on(notices)
    study = Study(
        dataset, scored, datasets, chosen, spec.target_or_formula, methods, cv, random_state,
        time_ordered, n_jobs, budget, monotone, costs, spec.event is not None,
    )  # fmt: skip
    return Comparison(study, entries, found, said)


def _contestants(
    methods: Any, models: dict[str, OwnModel], dataset: Dataset, budget: Budget
) -> dict[str, Method]:
    """Give the user's `models`, or else the methods that were named or that suit the data."""
    if isinstance(methods, Mapping):
        return {
            name: method_of(name, model.estimator, _by_formula(dataset, model.formula).problem)
            for name, model in models.items()
        }
    names = choose_methods(methods, dataset.problem, budget)
    return {name: find_method(name, dataset.problem.family) for name in names}


def _by_formula(dataset: Dataset, text: str | None) -> Dataset:
    return dataset.by_formula(text) if text and isinstance(dataset, MemoryDataset) else dataset


def _straight(entries: list[Entry], datasets: dict[str, Dataset], main: Dataset) -> list[FitResult]:
    """Give the usual straight-line fits that were made or, if none was, all those to the data."""
    fits = {e.name: e.model._result for e in entries if datasets[e.name] is main}
    return [fits[name] for name in ("ols", "lasso") if name in fits] or list(fits.values())


def _run(
    dataset: Dataset, scored: Dataset, budget: Budget, methods: dict[str, Method],
    formulas: dict[str, str | None], progress: bool, races: bool,
) -> tuple[list[Entry], dict[str, Dataset]]:  # fmt: skip
    """Score the methods that share a formula together. Give each one's entry, and its data."""
    entries = dict[str, Entry]()
    datasets = {BASELINE: dataset}
    for text in dict.fromkeys([None, *formulas.values()]):
        some = {name: each for name, each in methods.items() if formulas[name] == text}
        whole = _by_formula(dataset, text)
        its_budget = budget
        cut = whole if scored is dataset else _by_formula(scored, text)
        if text is not None:
            its_budget = Budget(Size.of(whole.problem), budget.nested, cut.varies_by_fold)
        entries = {
            e.name: e for e in nested_cv(whole, cut, its_budget, some, progress, races)
        } | entries
        datasets |= dict.fromkeys(some, whole)
    return [entries[name] for name in (BASELINE, *methods) if name in entries], datasets


def _open(
    data: Any,
    spec: ModelSpec,
    given: dict[str, OwnModel],
    cv: int | None,
    time_ordered: bool,
    random_state: Any,
    progress: bool,
) -> tuple[Dataset, Dataset, NestedFolds]:
    """Give the data, the rows on which methods are scored, and the folds of those rows."""
    cv = None if cv is None else integer(either("cv", "--folds"), cv, 3)
    source = as_stream(data)
    if time_ordered and spec.cv_groups is not None:
        raise InputError("Folds follow either groups or time. Give only one of the two.")
    if source is None:
        others = [each.formula for each in given.values() if each.formula is not None]
        dataset = MemoryDataset.of(data, spec, True, others, 0 < len(others) == len(given))
        _require_predictor(dataset.formula)
        dataset.settle_family()
        return dataset, *outer_folds(dataset, cv, time_ordered, random_state)
    if any(each.formula or not isinstance(each.estimator, str) for each in given.values()):
        raise InputError("Your own models are compared in memory. Pass the data as one frame.")
    if spec.event is not None or is_survival(spec.target_or_formula):
        raise InputError("A Cox model needs the rows in time order, so it does not stream.")
    source.progress = progress
    plan = make_plan(source, spec)
    n_in_time = source.count() if time_ordered else None
    cv = cv or (USUAL_FOLDS if n_in_time is None else folds_for(n_in_time, time_ordered))
    streamed = StreamedDataset.of(source, plan, cv + 2 * time_ordered, random_state, n_in_time)
    _require_predictor(streamed.formula)
    if not streamed.family.is_quadratic and not source.rereadable:
        raise InputError(
            "This family is scored in further passes, and this source can be read only once."
        )
    if len(streamed.folds) < 3 + time_ordered:
        raise InputError(f"There are too few rows for {cv} folds.")
    notice_whole_rows(streamed.problem, "the data is streamed")
    streamed.settle_family()
    return (
        streamed,
        streamed,
        NestedFolds(streamed.folds, time_ordered).with_every_class(streamed.problem),
    )


def _require_events(problem: Problem, nested: NestedFolds) -> None:
    """Refuse counts or proportions that some training set would have none of."""
    for k in nested.tested if problem.family.kind == "glm" else ():
        mean = problem.rows.part(nested.rows(nested.training(k))).target_moments().mean[0]
        if mean in problem.family.target_range:
            raise InputError(
                f"The target is {'1' if mean else 'zero'} in every row of a training set, so "
                "methods cannot be compared. The other rows are too few, or all in one fold. Add "
                "rows, or fit one model."
            )


def _require_predictor(formula: Formula) -> None:
    if not formula.terms:
        raise InputError("A comparison needs a predictor. Add one on the right of ~.")
