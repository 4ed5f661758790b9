"""What a sample of a stream settles: its terms, its task, and how a batch becomes rows."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, collecting, listing
from leastwise.core.rows import Rows
from leastwise.core.types import AnyMatrix, Array, Indices
from leastwise.data.columns import dates, frames
from leastwise.data.columns.replay import read_columns, recoded
from leastwise.data.formulas.offset import notice_scale, read_offset
from leastwise.data.formulas.variables import sources_of
from leastwise.data.readers.sheet import Sheet, sum_rows, take_rows
from leastwise.data.readers.sums import notice_sums
from leastwise.data.streams.batches import Batch, reading, require_names
from leastwise.data.streams.tables import TableStream
from leastwise.inputs.targets import check_target
from leastwise.preparing.memory import MemoryDataset
from leastwise.preparing.plan import Plan
from leastwise.preparing.settling import Extent, may_hold_sums, settle
from leastwise.preparing.spec import ModelSpec, choose_task, read_target, read_weights
from leastwise.preparing.streaming.survey import Survey, as_one_table, sample_size
from leastwise.preparing.subjects import notice_subjects

_POSITION = "(position)"


class Tally(NamedTuple):
    """What became of the rows of some batches."""

    n_rows: int
    n_unusable: int
    """The rows without a target, a weight or the like."""
    n_lost: int
    """The other rows that were left out for a gap."""
    gaps: "pd.Series[int]"
    sums: list[str]

    def plus(self, other: "Tally") -> "Tally":
        pairs: Any = zip(self, other, strict=True)
        return Tally._make(first + second for first, second in pairs)


class Usable(NamedTuple):
    """A batch's usable rows of positive weight, as read, and their positions."""

    frame: pd.DataFrame
    positions: Array
    tally: Tally


@dataclass(frozen=True, kw_only=True)
class StreamPlan(Plan):
    """A plan, with how a batch becomes rows, and which fold each row is in."""

    names: list[str]
    extent: Extent
    """How much of the stream it was settled from."""
    targets: pd.DataFrame
    """Some different values of the target's columns."""
    text: tuple[str, ...] = ()
    """The columns that hold words, and so have their levels sorted as text."""
    fills: Mapping[str, Any] = field(default_factory=dict)
    gap_levels: Mapping[str, str] = field(default_factory=dict)
    """These replace the `fills` of the factors that prove to have gaps."""
    skipped: tuple[int, ...] = ()
    """The positions of the rows of sums, and of the rows that are set aside."""
    n_folds: int = 1
    seed: int = 0
    n_in_time: int | None = None
    """The number of rows, if folds are consecutive."""

    def usable(self, batch: Batch) -> Usable:
        require_names(batch, self.names)
        table = batch.table
        positions = batch.position + np.arange(len(batch))
        if isinstance(table, Sheet):
            table = table.given(marks=self.decimal_marks, expected=self.formula.columns)
        skipped = np.isin(positions, self.skipped)
        sums = []
        if self.extent == "start" and isinstance(table, Sheet) and table.is_text:
            skipped = sum_rows(table)
            sums = list(map(str, table.index[skipped]))
        if skipped.any():
            table = take_rows(table, np.flatnonzero(~skipped))
            positions = positions[~skipped]
        # Predictors come first, so that the design can be a view of the frame.
        used = list(dict.fromkeys([*sources_of(self.formula.variables), *self.essential]))
        frame = read_columns(replace(batch, table=table).frame(used), self.formula.columns)
        tally = Tally(len(frame), 0, 0, pd.Series(0, frame.columns), sums)
        if (empty := frame.isna().to_numpy()).any():
            unusable = empty[:, frame.columns.isin(self.essential)].any(axis=1)
            lost = empty.any(axis=1) if self.spec.missing == "drop" else unusable
            counts = int(unusable.sum()), int(lost.sum() - unusable.sum())
            tally = Tally(len(frame), *counts, pd.Series(empty.sum(axis=0), frame.columns), sums)
            frame = frame.iloc[np.flatnonzero(~lost)]
            positions = positions[~lost]
        if self.spec.weights is not None and len(frame):
            positive = read_weights(self.spec.weights, frame) > 0
            frame = frame[positive]
            positions = positions[positive]
        return Usable(frame, positions, tally)

    def folds(self, frame: pd.DataFrame, positions: Array) -> Array:
        """Give each row's fold or, with `cv_groups`, its group's label."""
        if self.spec.cv_groups is not None:
            return labels_of(frame[self.spec.cv_groups])
        if self.n_in_time is not None:  # as in memory, the first folds take the spare rows
            size, spare = divmod(self.n_in_time, self.n_folds)
            ends = np.cumsum(size + (np.arange(self.n_folds - 1) < spare))
            return np.searchsorted(ends, positions, side="right")
        return self.deal(positions) if self.n_folds > 1 else np.zeros(len(frame), np.intp)

    def deal(self, keys: Array) -> Indices:
        """Send positions or labels to folds, as if at random, by a hash."""
        mixed = pd.util.hash_array(keys) + np.uint64(self.seed)
        return (pd.util.hash_array(mixed) % np.uint64(self.n_folds)).astype(np.intp)

    def response(self, frame: pd.DataFrame) -> Array:
        """Give the target as numbers or, for classes, as labels."""
        unlearnt = replace(self.formula.response, levels=[])  # so C() leaves the column as it is
        if self.spec.task == "regression":
            return np.asarray(read_target(unlearnt, frame, "regression", learn=False)[0])
        return np.ravel(unlearnt.evaluate(frame))

    def rows(self, design: AnyMatrix, y: Array, frame: pd.DataFrame) -> Rows:
        """Join a batch's design and target with its weights and its offset."""
        family, variable = self.spec.family, self.formula.offset
        offset = None if variable is None else read_offset(variable, frame)
        if family is not None:
            check_target(family, y, f"The target {self.formula.response.name!r}", frame.index)
        if offset is not None and self.is_quadratic:
            y, offset = y - offset, None
        weights = None if self.spec.weights is None else read_weights(self.spec.weights, frame)
        return Rows(design, y, weights, offset=offset)

    @property
    def is_quadratic(self) -> bool:
        family = self.spec.family
        return self.spec.task == "regression" if family is None else family.is_quadratic


def labels_of(column: "pd.Series[Any]") -> Array:
    codes, values = pd.factorize(column)
    return np.array([frames.label(value) for value in values], dtype=object)[codes]


def make_plan(source: TableStream, spec: ModelSpec, intercept: bool = True) -> StreamPlan:
    """Settle the terms from a sample of all the rows or, if that is enough, from the first."""
    found = source.head(partial(_first_look, spec, intercept))
    if isinstance(found, StreamPlan):
        return found
    if not source.rereadable:
        return source.head(partial(_plan_of_start, spec, intercept), sample_size(len(found)))
    finish = partial(_plan_of_survey, spec, intercept)
    plan: StreamPlan = source.reduce(partial(Survey.of, found), Survey.merge, finish=finish)
    return plan


def _first_look(spec: ModelSpec, intercept: bool, batches: list[Batch]) -> StreamPlan | list[str]:
    """Give the plan if the first rows settle it, or else the names of the columns."""
    if _needs_sample(spec, batches[0]):
        return batches[0].names
    return _plan_of_start(spec, intercept, batches)


def _needs_sample(spec: ModelSpec, first: Batch) -> bool:
    """Refuse what cannot stream. A single fit by formula needs a sample only for gaps or dates."""
    with collecting():
        spec = spec.resolved(first.names)
        formula = spec.formula(first.table)
        if formula.structure:
            raise InputError(
                f"A model with {formula.structure.name} goes over all its rows many times, and "
                "keeps a number for each, so it does not stream. Fit it in memory."
            )
        if spec.clusters[1:]:
            raise InputError(
                "Clustering in several ways keeps a sum for each combination of clusters, which "
                "may be each row, so it does not stream. Cluster in one way, or fit in memory."
            )
        if learnt := [v.name for v in (formula.response, *formula.variables) if v.learns]:
            raise InputError(
                f"{listing(learnt)} would learn from all the rows at once, so it does not stream. "
                "Compute it beforehand; poly(x, 3, raw=True) and log(x) do stream."
            )
        if spec.is_by_target(first.table) or spec.is_comparison or spec.missing != "drop":
            return True
        with reading(first.where):
            start = take_rows(first.table, np.arange(min(len(first), 2000)))
            frame = replace(first, table=start).frame(sources_of(formula.variables))
    return any(
        dates.holds_dates(frame[name]) or dates.holds_numbered_days(name, frame[name])
        for name in frame.columns
    )


def _plan_of_start(spec: ModelSpec, intercept: bool, batches: list[Batch]) -> StreamPlan:
    for batch in batches:
        with reading(batch.where):
            require_names(batch, batches[0].names)
    table = as_one_table(batches)
    if isinstance(table, Sheet) and table.is_text:
        table = take_rows(table, np.flatnonzero(~sum_rows(table)))
    return _plan(spec, intercept, table, "start", None)


def _plan_of_survey(spec: ModelSpec, intercept: bool, survey: Survey) -> StreamPlan:
    (batches, positions) = survey.batches()
    sums = dict(survey.sums)
    table = as_one_table(batches)
    if survey.is_whole and may_hold_sums(table, spec) and (found := sum_rows(table)).any():
        sums |= zip(positions[found].tolist(), map(str, table.index[found]), strict=True)
        table = take_rows(table, np.flatnonzero(~found))
        positions = positions[~found]
    notice_sums([sums[position] for position in sorted(sums)])
    plan = _plan(spec, intercept, table, "whole" if survey.is_whole else "sample", positions)
    return replace(plan, skipped=(*plan.skipped, *sums))


def _plan(
    spec: ModelSpec, intercept: bool, table: Sheet | pd.DataFrame, extent: Extent,
    positions: Indices | None,
) -> StreamPlan:  # fmt: skip
    plan, frame = settle(table, spec, intercept, extent, is_streamed=True)
    if plan.subjects is not None:  # a stream gives them no effects
        notice_subjects(plan.subjects, frame)
        plan = replace(
            plan, spec=replace(plan.spec, cv_groups=plan.subjects.identifier), subjects=None
        )
    spec, formula = plan.spec, plan.formula
    known = frame.dropna(subset=formula.essential)
    if formula.offset and spec.family and len(known):
        with suppress(InputError):  # the first pass names the file too
            y = read_target(replace(formula.response), known, "regression")[0]
            notice_scale(formula.offset, read_offset(formula.offset, known), y, spec.family.link)
    if positions is not None:
        plan = _with_wild_rows_settled(plan, frame.assign(**{_POSITION: positions}))
    rows = recoded(known if len(known) else frame, formula.columns)
    factors = [name for name in sources_of(formula.variables) if frames.is_factor(name, rows[name])]
    return StreamPlan(
        **vars(plan),
        names=list(table.columns),
        extent=extent,
        targets=known[formula.response.sources].drop_duplicates()[:21],
        text=tuple(k for k in formula.sources if pd.api.types.infer_dtype(frame[k]) == "string"),
        fills=formula.fills(rows, None, spec.missing),
        gap_levels={k: frames.gap_level(rows[k]) for k in factors if spec.missing == "keep"},
        skipped=() if plan.aside is None else tuple(plan.aside.rows[_POSITION].tolist()),
    )


def _with_wild_rows_settled(plan: Plan, frame: pd.DataFrame) -> Plan:
    """Find the wild rows of a sample, as if it were the table."""
    try:
        with collecting():  # the first pass says what became of all the rows, or refuses them
            sample = MemoryDataset.by_plan(plan, frame)
            _ = sample.problem
    except InputError:
        return plan
    return replace(sample.with_wild_rows_settled().plan, spec=plan.spec)


def _some_targets(plan: StreamPlan, batch: Batch) -> pd.DataFrame | None:
    """Give enough different values of the target's columns to tell classes from a quantity."""
    frame = plan.usable(batch).frame[plan.formula.response.sources]
    return frame.drop_duplicates()[:21] if len(frame) else None


def _fewest(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).drop_duplicates()[:21]


def find_task(source: TableStream, plan: StreamPlan) -> str:
    """Say whether a stream's target is classes. A target of few values takes a pass to be sure."""
    if plan.spec.family is not None:
        return plan.spec.family.task
    targets: pd.DataFrame | None = plan.targets
    if plan.extent == "whole" or len(plan.targets) > 20:
        return choose_task(plan.spec, plan.formula.response, targets)
    if source.rereadable:
        targets = source.reduce(partial(_some_targets, plan), _fewest, bool(plan.skipped))
    elif len(plan.targets) <= 2 and plan.formula.response.name not in plan.text:
        raise InputError("The first rows do not show whether the target is classes. Give the task.")
    return choose_task(plan.spec, plan.formula.response, targets)
