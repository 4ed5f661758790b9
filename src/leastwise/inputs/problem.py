"""The input step: from what a user passes to a checked `Problem`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.design import Design
from leastwise.core.errors import InputError, listing
from leastwise.core.families import Graded, Hazards, family_of_classes
from leastwise.core.families.base import Family
from leastwise.core.families.binomial import Binomial
from leastwise.core.families.risk_sets import FollowUp
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.terms import Terms
from leastwise.core.types import Array, Indices, Table, Vector
from leastwise.data.columns.arrays import as_column, as_labels, as_weights
from leastwise.data.columns.frames import as_frame, label, require_columns
from leastwise.data.encoding.encoder import Encoder, LevelShares
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.offset import GIVEN, notice_scale
from leastwise.data.formulas.transforms import reordered
from leastwise.data.formulas.variables import Variable
from leastwise.inference.weights import rows_form_a_table
from leastwise.inputs.follow_up import small_strata
from leastwise.inputs.structured import StructuredRows
from leastwise.inputs.targets import check_target, declared_order, read_target, without_empty_trials
from leastwise.tuning.folds import Folds, make_folds, split

_MOST_WAYS = 4  # of clustering at once


@dataclass(frozen=True)
class Problem:
    """Checked data, ready for a solver."""

    rows: DataSource
    encoder: Encoder
    terms: Terms
    family: Family
    roles: Roles = field(default_factory=Roles)
    cv_groups: Array | None = None
    cluster_names: tuple[str, ...] = ()
    folds: Folds | None = None
    """Folds that replace the estimator's own `cv`, as in a stream or a larger comparison."""
    target_names: Sequence[str] = ()
    unit_free: bool = False
    """Whether, of equally good fits, the shortest in standard units is wanted."""
    effort: float | None = None
    """The counted work that a search may do, in nominal seconds, in place of its own limit."""
    level_shares: Callable[[], LevelShares] = dict
    """Gives each level's share of the weight, when that is wanted."""
    inputs: Table = None
    """The table that the rows were encoded from, if it is at hand."""
    only_scored: bool = False
    """Whether the fit will predict some held-out rows and then be let go."""

    structured: StructuredRows | None = None
    cluster_labels: pd.DataFrame | None = None
    """The clusters as they were given, of which the rows have only codes."""
    is_graded: bool = False
    """Whether the classes are known to rise, in the order that they have here."""
    counts_a_table: bool | None = None
    """Whether the weights are the counts of a table, if more than the design has shown it."""

    def is_table(self) -> bool:
        if self.counts_a_table is not None or not self.rows.is_weighted:
            return bool(self.counts_a_table)
        return rows_form_a_table(self.rows.batch)

    @property
    def n_classes(self) -> int:
        return 0 if self.family.classes is None else len(self.family.classes)

    @property
    def strata(self) -> Array | None:
        """What folds share out evenly: each row's class, or whether it had its event."""
        if isinstance(self.family, Hazards):
            return self.family.of_rows(self.rows.batch.all_y).event.astype(np.intp)
        return None if self.family.classes is None else self.rows.batch.all_y.astype(np.intp)

    def split(self, cv: Any, random_state: Any) -> Folds:
        """Give the folds for tuning, with the pass that they share already made."""
        folds = self.folds or make_folds(self.rows, self.splits(cv, random_state))
        folds.prepare()
        return folds

    def splits(self, cv: Any, random_state: Any) -> list[tuple[Indices, Indices]]:
        """Give the training and held-out positions of the folds for tuning."""
        if self.folds is not None:
            return [(fold.train.batch.index, fold.test.batch.index) for fold in self.folds.folds]
        return split(self.rows.batch, cv, self.cv_groups, random_state, self.strata)

    def within(self, folds: Folds) -> "Problem":
        """Give the problem on the rows of `folds`, to be tuned on them."""
        return replace(self, rows=folds.whole, folds=folds)


@dataclass
class _Shares:
    """The shares of the levels, counted once and only if they are asked for."""

    encoder: Encoder
    X: Table
    weights: Vector | None
    found: LevelShares | None = None

    def __call__(self) -> LevelShares:
        if self.found is None:
            self.found = self.encoder.level_shares(self.X, self.weights)
        return self.found


def prepare(
    X: Table, y: Any, family: Family, intercept: bool, several: bool = False, **by_row: Any
) -> Problem:
    """Check and encode X and y, which may have `several` columns."""
    _refuse_other_order(X, y=y, **by_row)
    encoder, design = Encoder.learn(X, intercept, checked=False)
    if family.has_trials and by_row.get("sample_weight") is not None:
        y = without_empty_trials(y, as_weights(by_row["sample_weight"], design.shape[0]))
    target, classes = read_target(y, "y", design.shape[0], family, several)
    problem = encoded_problem(
        encoder, X, design, target, classes, family, Roles(), encoder.rounding(X),
        grades=declared_order(y), **by_row,
    )  # fmt: skip
    target = problem.rows.batch.all_y
    if not encoder.variables:
        rows = problem.rows.batch
        rows.check = lambda: encoder.design(design.to_matrix())
        # Tall rows are about to be summed, and a bad entry shows in their sums at no cost.
        if (
            rows.is_sparse
            or not problem.rows.is_tall
            or len(rows) < len(target)
            or prod(design.shape) < 1_000_000
        ):
            rows.check()
    if target.ndim == 1:
        return problem
    frame = as_frame(y)
    return replace(
        problem,
        target_names=[f"y{k}" for k in range(target.shape[1])]
        if frame is None
        else list(frame.columns),
    )


def encoded_problem(
    encoder: Encoder, X: Table, design: Design, y: Any, classes: Array | None, family: Family,
    roles: Roles, rounding: Any = None, sample_weight: Any = None, offset: Any = None,
    cv_groups: Any = None, clusters: Any = None, grades: Sequence[str] = (),
) -> Problem:  # fmt: skip
    """Join the design of X and its checked target with weights, an offset and labels."""
    n = design.shape[0]
    rounding = encoder.rounding(design) if rounding is None else rounding
    groups = None if cv_groups is None else as_labels(cv_groups, "cv_groups", n)
    labels = None if clusters is None else _cluster_frame(clusters, n)
    codes = None
    if labels is not None:
        codes = np.column_stack([as_labels(labels[name], "clusters", n) for name in labels])
        codes = codes if codes.shape[1] > 1 else codes[:, 0]
    weights = as_weights(sample_weight, n)
    if isinstance(y, FollowUp):
        family = Hazards(y if weights is None else replace(y, weights=weights))
        groups = small_strata(y) if groups is None else groups
        y = np.arange(n, dtype=np.float64)
    elif classes is None:
        name = "y" if roles.response is None else f"The target {roles.response.name!r}"
        check_target(family, y, name, X.index if isinstance(X, pd.DataFrame) else None)
    roles = roles if offset is None else replace(roles, offset=Variable(GIVEN))
    if roles.offset is not None:
        offset = roles.offsets(X, offset, n)
        if family.has_intercept:
            notice_scale(roles.offset, offset, y, family.link)
    if family.is_quadratic and offset is not None:
        y, offset = (y.T - offset).T, None
    rows = Rows(design, y, weights, rounding, codes, offset)
    terms = encoder.terms()
    structured = None
    if roles.structure:
        structured = StructuredRows.of(roles.structure, X, rows.index, terms)
    problem = Problem(
        MemorySource(rows), encoder, terms, family, roles, groups,
        () if labels is None else tuple(labels.columns), structured=structured,
        level_shares=_Shares(encoder, X, rows.all_weights), cluster_labels=labels, inputs=X,
    )  # fmt: skip
    return with_classes(problem, classes, grades)


def side_values(frame: pd.DataFrame, jobs: Mapping[str, list[str]]) -> dict[str, Any]:
    """Give the columns that have other jobs, as the arguments of `fit`."""
    require_columns(frame, chain(*jobs.values()))
    return {job: frame[names if job == "clusters" else names[0]] for job, names in jobs.items()}


def _cluster_frame(clusters: Any, n_rows: int) -> pd.DataFrame:
    """Give a column for each way of clustering."""
    if (
        isinstance(clusters, list | tuple)
        and len(clusters) != n_rows
        and all(np.ndim(each) for each in clusters)
    ):
        clusters = np.column_stack(
            [as_column(each, "clusters", n_rows).astype(object) for each in clusters]
        )
    frame = (
        clusters.to_frame(clusters.name or "clusters")
        if isinstance(clusters, pd.Series)
        else clusters
    )
    if (frame := as_frame(frame)) is None:
        frame = pd.DataFrame(as_column(clusters, "clusters", n_rows, True)).infer_objects()
        frame.columns = pd.Index(
            [f"clusters[{k}]" for k in frame.columns] if frame.shape[1] > 1 else ["clusters"]
        )
    if frame.shape[1] > _MOST_WAYS:
        raise InputError(
            f"There are {frame.shape[1]} columns of clusters, and the limit is {_MOST_WAYS}."
        )
    return frame


def _refuse_other_order(X: Table, **by_row: Any) -> None:
    """Refuse values whose index has the labels of X's rows in another order."""
    for name, values in by_row.items() if isinstance(X, pd.DataFrame) else ():
        if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(X.index):
            continue
        if len(values) == len(X) and values.index.isin(X.index).all():
            raise InputError(
                f"X and {name} have the same row labels in different orders. To match them by "
                f"label, pass {name}.loc[X.index]. To match them by position, pass "
                f"{name}.to_numpy()."
            )


def with_classes(problem: Problem, classes: Array | None, grades: Sequence[str] = ()) -> Problem:
    """Attach the classes that have weight: a formula's reference first, and the positive last.

    Where an ordinal model may be fitted, they follow the `grades` of an ordered categorical.
    """
    if classes is None:
        return problem
    rows = problem.rows
    response = problem.roles.response
    positive = problem.roles.positive_class
    order = np.flatnonzero(rows.class_weights(len(classes)))
    if len(order) < 2:
        raise InputError(
            f"The target has only one class, {label(classes[order[0]])!r}. A classifier needs rows "
            "of at least two classes."
        )
    first = [] if response is None else response.leading_levels or []
    names = [label(each) for each in classes[order]]
    rising = [name for name in grades if name in names] if first[1:] == [] else first
    rising = names if not rising and classes.dtype.kind in "fiub" else rising
    is_wanted = problem.roles.answers_every_row and len(names) > 2 and not first
    if isinstance(problem.family, Graded) or is_wanted:
        first = rising
    modelled = reordered(names, first)
    order = order[[names.index(name) for name in modelled]]
    problem = replace(problem, is_graded=[name for name in rising if name in names] == modelled)
    if positive is not None:
        names = [label(each).casefold() for each in classes[order]]
        if first and names[0] == positive.casefold():
            raise InputError(
                f"{positive!r} is both the reference and the positive class. Choose one."
            )
        if len(order) > 2 or positive.casefold() not in names:
            raise InputError(
                f"{option('positive_class')} must be one of exactly two classes. They are "
                f"{listing(map(label, classes[order]))}, and it is {positive!r}."
            )
        order = order if names[1] == positive.casefold() else order[::-1]
    family = family_of_classes(classes[order])
    takes_offset = isinstance(problem.family, Graded)
    if len(order) > 2 and (rows.has_offset > takes_offset or problem.family.has_trials):
        raise InputError(
            f"{'An offset' if rows.has_offset else 'The binomial family'} needs a target of two "
            f"classes, and these are {listing(map(label, classes[order]))}. Merge some, or leave "
            "it out."
        )
    if problem.family.has_trials:
        failure, success = map(label, classes[order])
        family = Binomial(problem.family.link, (failure, success))
    return replace(problem, rows=rows.recoded(order, len(classes)), family=family)
