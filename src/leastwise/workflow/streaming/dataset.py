"""A question about a streamed table, answered with the same `Problem` as any other."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.types import Array
from leastwise.data import frames
from leastwise.data.cluster import ClusterSource, is_dask_frame
from leastwise.data.encoding import Encoder, Variable
from leastwise.data.files import Sheet
from leastwise.data.formula import Formula
from leastwise.data.layout import ReadOptions
from leastwise.data.roles import Roles
from leastwise.data.sources import Batch, Source, find_files, reading, require_names
from leastwise.estimators.base import Problem
from leastwise.estimators.classifier import read_classes, with_classes
from leastwise.workflow import screening
from leastwise.workflow.dataset import Question, choose_task, notice_gaps, read_target
from leastwise.workflow.streaming.passes import Passes
from leastwise.workflow.streaming.rows import StreamedRows
from leastwise.workflow.streaming.tally import Plan, Tally, column_keys, labels_of


def as_source(data: Any) -> Source | None:
    """Give a source for files, a Dask frame or an iterable of frames; None for one whole table."""
    if isinstance(data, Source):
        return data
    if is_dask_frame(data):
        return ClusterSource.of_frame(data)
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(each, str | os.PathLike) for each in data)
    ):
        return Source.of_files([path for each in data for path in find_files(each)], ReadOptions())
    if isinstance(data, str | os.PathLike):
        return Source.of_files(find_files(data), ReadOptions())
    whole = isinstance(data, Sheet | dict | np.ndarray) or frames.as_frame(data) is not None
    return None if whole or not isinstance(data, Iterable) else Source.of_frames(data)


def _plan(question: Question, batches: list[Batch]) -> Plan:
    """Settle the terms from the first rows."""
    names = batches[0].names
    question = question.resolved(names)
    formula = question.formula(names)
    learnt = [
        variable.name for variable in (formula.response, *formula.variables) if variable.learns
    ]
    if learnt or question.missing != "drop":
        raise InputError(
            f"{listing(learnt) or '--missing impute'} would learn from all the rows at once, so it "
            "does not stream. Compute it beforehand; poly(x, 3, raw=True) and log(x) do stream."
        )
    pieces = []
    for batch in batches:
        with reading(batch.where):
            require_names(batch, names)
            pieces.append(batch.frame(formula.sources))
    factors = [name for name, dtype in pieces[0].dtypes.items() if dtype == "category"]
    head = pd.concat(pieces).astype(dict.fromkeys(factors, "category"))
    if question.target_or_formula in names:
        usable = screening.usable_predictors(head, [v.name for v in formula.variables], whole=False)
        formula = Formula.of_columns(formula.response.name, usable)
    text = [name for name in formula.sources if pd.api.types.infer_dtype(head[name]) == "string"]
    for name in set(text) - {formula.response.name}:
        if any(type(v) is Variable and v.name == name for v in formula.variables):
            frames.refuse_false_factor(name, head[name])
    table = batches[0].table
    strict = isinstance(table, Sheet) and table.is_text and table.options.case != "keep"
    return Plan(names, question, formula, tuple(text), strict)


def _some_targets(plan: Plan, batch: Batch) -> pd.DataFrame | None:
    """Give enough different values of the target's columns to tell classes from a quantity."""
    frame = plan.usable(batch)[0][plan.formula.response.sources]
    return frame.drop_duplicates()[:21] if len(frame) else None


def _fewest(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([first, second]).drop_duplicates()[:21]


def find_task(source: Source, question: Question) -> str:
    """Say whether a stream's target is classes. A target of few values takes a pass to be sure."""
    plan = source.head(partial(_plan, question))
    targets = source.head(lambda batches: _some_targets(plan, batches[0]))
    if source.rereadable and (targets is None or len(targets) <= 20):
        targets = source.reduce(partial(_some_targets, plan), _fewest, positions=False)
    elif targets is None or (len(targets) <= 2 and plan.formula.response.name not in plan.text):
        raise InputError("The first rows do not show whether the target is classes. Give the task.")
    return choose_task(plan.question, plan.formula.response, targets)


@dataclass(frozen=True)
class StreamedDataset:
    """The result of the first pass. `cells` numbers the folds that have rows."""

    question: Question
    formula: Formula
    whole: Problem
    n_cells: int
    varies_by_fold = False

    @classmethod
    def of(
        cls,
        source: Source,
        question: Question,
        n_cells: int,
        seed: Any,
        time_ordered: bool = False,
        intercept: bool = True,
    ) -> "StreamedDataset":
        plan = source.head(partial(_plan, question))
        plan = replace(
            plan, formula=replace(plan.formula, intercept=plan.formula.intercept and intercept)
        )
        task = choose_task(
            replace(question, task=question.task or find_task(source, question)),
            plan.formula.response,
            None,
        )
        plan = replace(
            plan, question=replace(plan.question, task=task), n_cells=n_cells,
            seed=int(np.random.default_rng(seed or 0).integers(2**63)),
            n_in_time=source.count() if time_ordered else None,
        )  # fmt: skip
        positions = n_cells > 1 and question.cv_groups is None
        tally = source.reduce(partial(Tally.of, plan), partial(Tally.merge, plan=plan), positions)
        notice_gaps(tally.gaps, tally.n_seen - tally.counts.total(), tally.n_seen, plan.formula)
        if not tally.moments:
            raise InputError("Every weight is zero. Give at least one row a positive weight.")
        problem, n_cells = _problem(source, plan, tally, positions)
        return cls(plan.question, plan.formula, problem, n_cells)

    def problem(self, train: None = None) -> Problem:
        return self.whole

    def sample(self) -> None:
        """No rows are kept to draw."""


def _problem(source: Source, plan: Plan, tally: Tally, positions: bool) -> tuple[Problem, int]:
    encoder, question = tally.encoder(plan), plan.question
    found = sorted(tally.counts)
    places = {cell: k % plan.n_cells for k, cell in enumerate(found)}
    if isinstance(found[0], str) and len(found) < plan.n_cells:
        raise InputError(
            f"Cannot make {plan.n_cells} folds from {len(found)} groups. Ask for fewer folds."
        )
    n_cells, classes, names = max(places.values()) + 1, None, [0]
    if tally.classes:
        values = pd.Series(list(tally.classes.values())).to_numpy()
        whole = values.dtype.kind == "f" and not (values % 1).any()
        classes = read_classes(
            values.astype(np.int64) if whole else values, "the target", len(values)
        )[0]
        names = [frames.label(each) for each in classes]  # type: ignore[misc]
    keys = column_keys(encoder)
    by_cell = [[Moments.empty(len(keys) + 1) for _ in names] for _ in range(n_cells)]
    for (cell, name), each in tally.aligned(keys).items():
        known = by_cell[places[cell]]
        known[names.index(name)] = Moments.merge([known[names.index(name)], each])
    counts = np.bincount(
        [places[cell] for cell in found], [tally.counts[cell] for cell in found]
    ).astype(np.intp)
    passes = Passes(
        source, partial(_read, plan, encoder, places, names if tally.classes else None), positions
    )
    rows = StreamedRows(
        by_cell, counts, tally, passes, question.weights is not None, encoder.precision(None)
    )
    clusters = None if question.clusters is None else np.empty(0)
    problem = Problem(
        rows,
        encoder,
        encoder.terms(),
        clusters=clusters,
        roles=Roles(plan.formula.response, question.weights),
    )
    return problem if classes is None else with_classes(
        problem, classes, question.positive_class
    ), n_cells


def _read(
    plan: Plan, encoder: Encoder, places: dict[Any, int], classes: Any, batch: Batch
) -> tuple[Rows, Array] | None:
    frame, positions, _ = plan.usable(batch)
    if len(frame) == 0:
        return None
    response, cells = replace(plan.formula.response, levels=[]), plan.cells(frame, positions)
    if classes is None:
        y = read_target(response, frame, "regression", learn=False)[0]
    else:
        y = 1.0 * frames.to_codes(
            response.name, pd.Series(np.ravel(response.evaluate(frame))), classes
        )
    if cells.dtype == object and not isinstance(next(iter(places)), str):
        cells = plan.scatter(cells)
    rows = Rows(encoder.transform(frame), y, plan.weights(frame))
    rows.clusters = (
        None if plan.question.clusters is None else labels_of(frame[plan.question.clusters])
    )
    return rows, pd.Series(cells).map(places).to_numpy(np.intp)
