"""Fit any estimator to a formula, on a frame or on a stream."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.base import clone

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.options import names_its_arguments, option
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.data.columns.frames import require_frame
from leastwise.data.formulas.offset import GIVEN, as_offset
from leastwise.data.formulas.structure import Structure, refusal_of
from leastwise.data.formulas.surv import is_survival
from leastwise.data.streams.tables import TableStream
from leastwise.estimators.base import LinearModel
from leastwise.estimators.unpenalized.cox import Cox
from leastwise.estimators.unpenalized.inferential import Inferential
from leastwise.estimators.unpenalized.linear import LinearRegression
from leastwise.estimators.unpenalized.logistic import Logistic
from leastwise.estimators.unpenalized.mixed import FAMILIES, Mixed
from leastwise.inputs.problem import Problem
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.gaps import DROP_IF_FEW
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.spec import ModelSpec
from leastwise.preparing.streaming.dataset import StreamedDataset, as_stream
from leastwise.preparing.streaming.stream_plan import StreamPlan, find_task, make_plan
from leastwise.tuning.folds import leave_each_out

Solve = Callable[[LinearModel, Problem], LinearModel]
"""Fit an estimator to a problem, and give it back."""


@names_its_arguments
@documented
def fit(
    formula: str,
    data: Table,
    estimator: Any = None,
    *,
    weights: str | None = None,
    clusters: str | Sequence[str] | None = None,
    cv_groups: str | None = None,
    missing: str = DROP_IF_FEW,
    positive_class: Any = None,
    offset: Any = None,
    use: Sequence[str] = (),
) -> Any:
    """Fit a model that is given by a formula.

    The model predicts from a frame by column name, and needs only the columns that it uses.
    It applies to new rows the transforms and the fills that it learnt.

    Parameters
    ----------
    data : data frame
        The table, from pandas, polars or Arrow.
    offset : str or array-like
        A column, an expression such as "log(exposure)", or a number for each row. It is
        added to the linear predictor, as `offset(...)` in the formula is.

    Returns
    -------
    estimator
        The fitted copy of `estimator`.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> model = lw.fit("progression ~ log(bmi) + C(sex)", data)
    >>> model.coef_names_
    ['log(bmi)', 'C(sex)[T.2]']
    """
    usual = Cox if is_survival(formula) else LinearRegression
    model = unfitted(usual() if estimator is None else estimator)
    if not isinstance(offset, str | None):
        frame = require_frame(data)
        data = frame.assign(**{GIVEN: as_offset(offset, len(frame))})
        offset = GIVEN
    spec = ModelSpec(
        formula, weights, cv_groups, listed_clusters(clusters), (), missing, model._family.task,
        positive_class, offset, model._family, use,
    )  # fmt: skip
    return fit_table(data, spec, lambda _: model)[0]


@names_its_arguments
@documented
def fit_stream(
    formula: str,
    source: Any,
    estimator: Any = None,
    *,
    weights: str | None = None,
    clusters: str | None = None,
    cv_groups: str | None = None,
    missing: str = DROP_IF_FEW,
    offset: str | None = None,
    use: Sequence[str] = (),
    progress: bool = False,
) -> Any:
    """Fit a model that is given by a formula, reading the data a batch at a time.

    The answer is exact, and memory does not grow with the rows. Least squares and LDA take
    one pass, and robust errors and leave-one-out take a second. Logistic and generalised
    linear models take one for each Newton step. The estimator's `cv` must be a number. A
    row's fold follows from its position and `random_state`, or from its group, and folds
    are not stratified.

    Parameters
    ----------
    source : str, path-like, iterable of data frames or Dask frame
        A CSV or Parquet file, a folder or a pattern of them, or the batches themselves. A
        generator can serve only one pass.
    offset (column)

    Returns
    -------
    estimator
        The fitted copy of `estimator`.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> lw.fit_stream("progression ~ bmi", [data[:200], data[200:]]).coef_.round(2)
    array([10.23])
    """
    usual = Cox if is_survival(formula) else LinearRegression
    model = unfitted(usual() if estimator is None else estimator)
    found = as_stream(source) or TableStream.of_frames([source])
    found.progress = progress
    spec = ModelSpec(
        formula, weights, cv_groups, listed_clusters(clusters), missing=missing,
        task=model._family.task, offset=offset, family=model._family, use=use,
    )  # fmt: skip
    return fit_table(found, spec, lambda _: model)[0]


def listed_clusters(clusters: str | Sequence[str] | None) -> tuple[str, ...]:
    names = (
        (clusters,) if isinstance(clusters, str) else () if clusters is None else tuple(clusters)
    )
    if not all(isinstance(name, str) for name in names):
        raise InputError('clusters names columns of the data, as in clusters=["firm", "year"].')
    return names


def fit_table(
    data: Table, spec: ModelSpec, estimator_for: Callable[[str], LinearModel],
    solve: Solve = lambda model, problem: model._solve(problem),
) -> tuple[LinearModel, Dataset]:  # fmt: skip
    """Plan a table or a stream, and fit it. Unless `spec` has the task, the target decides it."""
    intercept = spec.task is None or estimator_for(spec.task)._fit_intercept
    if not isinstance(data, TableStream):
        dataset = MemoryDataset.of(data, spec, intercept)
        model = estimator_for(str(dataset.spec.task))
        if dataset.formula.structure.random and not isinstance(model, Mixed):
            model = _as_mixed(model, dataset.formula.structure)
            dataset = dataset.of_family(model._family)
        model = adapted(model, spec, dataset.formula.intercept)
        dataset = dataset.unpooled() if model._shrinks_levels else dataset
        return solve(model, dataset.problem), dataset
    if spec.task is not None:
        return _fit_stream(data, spec, estimator_for(spec.task), solve, None)
    plan = make_plan(data, spec)
    task = find_task(data, plan)
    plan = replace(plan, spec=replace(plan.spec, task=task))
    return _fit_stream(data, spec, estimator_for(task), solve, plan)


def _as_mixed(model: LinearModel, structure: Structure) -> Mixed:
    """Give the mixed model that has the family and the settings of an unpenalised one."""
    family = model._family
    name = "binomial" if isinstance(model, Logistic) else family.name
    given = model.get_params()
    is_canonical = family.link in ("identity", "log", "logit", "softmax")
    if not (isinstance(model, Inferential) and name in FAMILIES and is_canonical):
        raise refusal_of(structure, f"{model!r} cannot fit")
    if given["cov_type"] != "classical" or given.get("firth") or given.get("reference") is not None:
        raise InputError(
            "A model with random terms takes no cov_type, firth or reference. Its errors allow for "
            f"its groups, and {option('positive_class')} picks the class to model."
        )
    return Mixed(
        name,
        **{key: given[key] for key in Mixed().get_params() if key in given and key != "family"},
    )


def _fit_stream(
    source: TableStream, spec: ModelSpec, estimator: LinearModel, solve: Solve,
    plan: StreamPlan | None,
) -> tuple[LinearModel, Dataset]:  # fmt: skip
    """Refuse what cannot stream before any pass, unless the `plan` has taken one already."""
    model = adapted(estimator, spec, True)
    require_passes(model, source.rereadable)
    n_folds = folds_needed(model)
    if model._splitter is not None and n_folds < 2:
        raise InputError(
            "A streamed fit takes cv as a number of folds, 2 or more, with cv_groups if needed."
        )
    if spec.cv_groups is not None and not n_folds:
        raise InputError("On a stream, cv_groups needs an estimator that is tuned on folds.")
    with using(model.n_jobs):
        seed = model.random_state if n_folds else None
        plan = plan or make_plan(source, spec, model._fit_intercept)
        dataset = StreamedDataset.of(source, plan, n_folds or 1, seed)
        problem = dataset.problem
        if n_folds:
            if len(dataset.folds) < 2:
                raise InputError(f"There are too few rows for {n_folds} folds.")
            parts = [problem.rows.part(fold) for fold in dataset.folds]
            problem = problem.within(leave_each_out(problem.rows, parts))
        return solve(adapted(model, spec, dataset.formula.intercept), problem), dataset


def require_passes(model: LinearModel, rereadable: bool) -> None:
    """Refuse, before the first pass, a model that a stream cannot serve."""
    if model.get_params().get("cov_type") == "HAC":
        raise InputError("HAC errors need all the periods in order at once, so they do not stream.")
    if model._passes == "memory":
        family = model._family
        other = {"regression": "Lasso", "glm": "GLMLasso"}.get(family.kind, "LogisticLasso")
        instead = f", or use {other}" * (family.name not in ("quantile", "ordinal", "cox"))
        raise InputError(
            f"{model!r} does not stream, because it refits the rows many times. Fit it in "
            f"memory{instead}."
        )
    if model._passes == "several" and not rereadable:
        raise InputError(
            f"{type(model).__name__} with these settings needs several passes, and this source can "
            "be read only once. Pass files or a list of frames."
        )


def folds_needed(model: LinearModel) -> int:
    """Give the number of folds that a model tunes on, or 0 if it is not given by a number."""
    return int(model._splitter) if isinstance(model._splitter, Integral) else 0


def unfitted(estimator: Any) -> LinearModel:
    if not isinstance(estimator, LinearModel):
        raise InputError(
            f"estimator must be one of leastwise's, such as lw.Lasso(), not {estimator!r}."
        )
    model: LinearModel = clone(estimator)
    model._inherited = None
    return model


def adapted(model: LinearModel, spec: ModelSpec, intercept: bool) -> LinearModel:
    """Set in a model what the formula and the named columns imply."""
    name = type(model).__name__
    parameters = model.get_params()
    if not intercept and "fit_intercept" not in parameters:
        what = "an intercept" if model._family.has_intercept else "a baseline, as an intercept"
        raise InputError(f"{name} always has {what}. Remove the - 1 from the formula.")
    if not intercept:
        model.set_params(fit_intercept=False)
    if spec.clusters and not isinstance(model, Inferential):
        raise InputError(f"{name} has no standard errors, so it takes no clusters.")
    if spec.clusters and parameters.get("cov_type") == "classical":
        model.set_params(cov_type="cluster")
    if spec.cv_groups is not None and not model._takes_groups:
        raise InputError(f"{name} does not cross-validate, so it takes no cv_groups.")
    return model
