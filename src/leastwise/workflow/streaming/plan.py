"""What the first rows of a stream settle: its terms, its task, and how a batch becomes rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Design, Indices
from leastwise.data import frames
from leastwise.data.batches import Batch, reading, require_names
from leastwise.data.formula import Formula
from leastwise.data.offset import notice_scale, read_offset
from leastwise.data.sheet import Sheet
from leastwise.data.streams import TableStream
from leastwise.data.variables import Variable, sources_of
from leastwise.estimators.targets import check_target
from leastwise.workflow.datasets.base import choose_columns
from leastwise.workflow.datasets.spec import ModelSpec, choose_task, read_target, read_weights


class Usable(NamedTuple):
    """A batch's complete rows of positive weight and their positions, and facts of its columns."""

    frame: pd.DataFrame
    positions: Array
    gaps: "pd.Series[int]"
    signs: dict[str, str]


@dataclass(frozen=True)
class Plan:
    """How a batch becomes rows, and which fold of the cross-validation each row is in."""

    names: list[str]
    spec: ModelSpec
    formula: Formula
    text: tuple[str, ...] = ()
    """The columns of a text file that hold labels, even in a batch where they look like numbers."""
    refuses_case_clashes: bool = False
    marks: frozenset[str] = frozenset()
    """The decimal marks of the first rows."""
    n_folds: int = 1
    seed: int = 0
    n_in_time: int | None = None
    """The number of rows, if folds are consecutive."""

    def usable(self, batch: Batch) -> Usable:
        require_names(batch, self.names)
        if isinstance(batch.table, Sheet) and batch.table.is_text:
            options = replace(batch.table.options, factor=(*batch.table.options.factor, *self.text))
            batch = replace(batch, table=replace(batch.table, options=options, marks=self.marks))
        # Predictors come first, so that the design can be a view of the frame.
        used = [*sources_of(self.formula.variables), *self.formula.essential]
        frame, signs = batch.frame_and_signs(
            list(dict.fromkeys([*used, *self.spec.labels.values()]))
        )
        gaps = frame.isna().to_numpy()
        positions = batch.position + np.arange(len(frame))
        counts = pd.Series(0, frame.columns)
        if gaps.any():
            lost = gaps.any(axis=1)
            counts = pd.Series(gaps.sum(axis=0), frame.columns)
            frame = frame.iloc[np.flatnonzero(~lost)]
            positions = positions[~lost]
        if self.spec.weights is not None and len(frame):
            positive = read_weights(self.spec.weights, frame) > 0
            frame, positions = frame[positive], positions[positive]
        return Usable(frame, positions, counts, signs)

    def folds(self, frame: pd.DataFrame, positions: Array) -> Array:
        """Give each row's fold or, with `cv_groups`, its group's label."""
        if self.spec.cv_groups is not None:
            return labels_of(frame[self.spec.cv_groups])
        if self.n_in_time is not None:
            return np.asarray(positions * self.n_folds // self.n_in_time)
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

    def rows(self, design: Design, y: Array, frame: pd.DataFrame) -> Rows:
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


def make_plan(source: TableStream, spec: ModelSpec, intercept: bool = True) -> Plan:
    """Settle the terms from the first rows."""
    return source.head(partial(_plan, spec, intercept))


def _plan(spec: ModelSpec, intercept: bool, batches: list[Batch]) -> Plan:
    names = batches[0].names

    def read(columns: list[str]) -> pd.DataFrame:
        pieces = []
        for batch in batches:
            with reading(batch.where):
                require_names(batch, names)
                pieces.append(batch.frame(columns))
        factors = [name for name, dtype in pieces[0].dtypes.items() if dtype == "category"]
        return pd.concat(pieces).astype(dict.fromkeys(factors, "category"))

    spec, formula, head = choose_columns(spec, batches[0].table, read, intercept, False)
    learnt = [
        variable.name for variable in (formula.response, *formula.variables) if variable.learns
    ]
    if learnt or spec.missing != "drop":
        raise InputError(
            f"{listing(learnt) or option('missing', spec.missing)} would learn from all the "
            "rows at once, so it does not stream. Compute it beforehand; poly(x, 3, raw=True) and "
            "log(x) do stream."
        )
    text = [name for name in formula.sources if pd.api.types.infer_dtype(head[name]) == "string"]
    for name in set(text) - {formula.response.name}:
        if any(type(v) is Variable and v.name == name for v in formula.variables):
            frames.refuse_false_factor(name, head[name])
    if formula.offset and spec.family and len(known := head.dropna(subset=formula.essential)):
        with suppress(InputError):  # the first pass names the file too
            y = read_target(replace(formula.response), known, "regression")[0]
            notice_scale(formula.offset, read_offset(formula.offset, known), y, spec.family.link)
    table = batches[0].table
    strict = isinstance(table, Sheet) and table.is_text and table.options.case != "keep"
    marks = table.decimal_marks() if isinstance(table, Sheet) else frozenset()
    return Plan(names, spec, formula, tuple(text), strict, marks)


def _some_targets(plan: Plan, batch: Batch) -> pd.DataFrame | None:
    """Give enough different values of the target's columns to tell classes from a quantity."""
    frame = plan.usable(batch).frame[plan.formula.response.sources]
    return frame.drop_duplicates()[:21] if len(frame) else None


def _fewest(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).drop_duplicates()[:21]


def find_task(source: TableStream, plan: Plan) -> str:
    """Say whether a stream's target is classes. A target of few values takes a pass to be sure."""
    if plan.spec.family is not None:
        return plan.spec.family.task
    targets = source.head(lambda batches: _some_targets(plan, batches[0]))
    if source.rereadable and (targets is None or len(targets) <= 20):
        targets = source.reduce(partial(_some_targets, plan), _fewest, positions=False)
    elif targets is None or (len(targets) <= 2 and plan.formula.response.name not in plan.text):
        raise InputError("The first rows do not show whether the target is classes. Give the task.")
    return choose_task(plan.spec, plan.formula.response, targets)
