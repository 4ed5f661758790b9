"""A question about a streamed table, answered with the same `Problem` as any other."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Vector
from leastwise.data import frames, recoding
from leastwise.data.batches import Batch
from leastwise.data.cluster import ClusterSource, is_dask_frame
from leastwise.data.encoding import Encoder
from leastwise.data.files import find_files
from leastwise.data.formula import Formula
from leastwise.data.layout import ReadOptions
from leastwise.data.sheet import Sheet
from leastwise.data.sources import Source
from leastwise.estimators.problem import Problem, read_classes, with_classes
from leastwise.workflow.gaps import notice_gaps
from leastwise.workflow.question import Question, choose_task
from leastwise.workflow.streaming.passes import Passes
from leastwise.workflow.streaming.plan import (
    Plan,
    find_task,
    labels_of,
    make_plan,
)
from leastwise.workflow.streaming.rows import StreamedRows
from leastwise.workflow.streaming.tally import Tally, column_keys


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


@dataclass(frozen=True)
class StreamedDataset:
    """The result of the first pass. `places` numbers the folds that have rows."""

    plan: Plan
    tally: Tally
    places: dict[Any, int]
    passes: Passes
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
        plan = make_plan(source, question)
        asked = replace(plan.question, task=question.task or find_task(source, plan))
        plan = replace(
            plan,
            formula=replace(plan.formula, intercept=plan.formula.intercept and intercept),
            question=replace(asked, task=choose_task(asked, plan.formula.response, None)),
            n_cells=n_cells,
            seed=int(np.random.default_rng(seed or 0).integers(2**63)),
            n_in_time=source.count() if time_ordered else None,
        )
        positions = n_cells > 1 and question.cv_groups is None
        tally = source.reduce(partial(Tally.of, plan), partial(Tally.merge, plan=plan), positions)
        notice_gaps(tally.gaps, tally.n_seen - tally.counts.total(), tally.n_seen, plan.formula)
        if not tally.moments:
            raise InputError("Every weight is zero. Give at least one row a positive weight.")
        return cls(plan, tally, _places(tally, n_cells), Passes(source, positions))

    @property
    def question(self) -> Question:
        return self.plan.question

    @property
    def formula(self) -> Formula:
        return self.plan.formula

    @property
    def n_cells(self) -> int:
        return max(self.places.values()) + 1

    def encoder(self, train: Indices | None = None) -> Encoder:
        return self.tally.encoder(self.plan)

    @cached_property
    def _whole(self) -> Problem:
        return self.encoded(self.encoder())

    def problem(self) -> Problem:
        return self._whole

    def encoded(self, encoder: Encoder) -> Problem:
        """Give every row, under any encoding of the formula's variables."""
        plan, tally, places, question = self.plan, self.tally, self.places, self.question
        classes = _classes(tally)
        counts = np.bincount(list(places.values()), [tally.counts[cell] for cell in places])
        rows = StreamedRows(
            _moments_by_cell(tally, encoder, places, classes),
            counts.astype(np.intp),
            tally,
            self.passes,
            partial(_read, plan, encoder, places, classes),
            question.weights is not None,
            encoder.rounding(None),
        )
        roles = question.roles(plan.formula.response, "," in plan.marks)
        clustered = question.clusters is not None
        problem = Problem(rows, encoder, encoder.terms(), clustered=clustered, roles=roles)
        return problem if classes is None else with_classes(problem, classes)

    def level_weights(self, encoder: Encoder, cells: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        """Do as `Dataset.level_weights` does."""
        found: dict[int, dict[str, Vector]] = {}
        for (v, level, cell), weight in self.tally.level_weights.items():
            sums = found.setdefault(v, {}).setdefault(level, np.zeros(len(cells)))
            sums[self.places[cell]] += weight
        return {v: pd.DataFrame(sums).T for v, sums in found.items() if len(sums) > 1}

    def sample(self) -> None:
        """No rows are kept to draw."""


def _places(tally: Tally, n_cells: int) -> dict[Any, int]:
    """Number the folds that have rows, or deal a few groups to folds in turn."""
    found = sorted(tally.counts)
    if isinstance(found[0], str) and len(found) < n_cells:
        raise InputError(
            f"Cannot make {n_cells} folds from {len(found)} groups. Ask for fewer folds."
        )
    return {cell: k % n_cells for k, cell in enumerate(found)}


def _classes(tally: Tally) -> Array | None:
    if not tally.classes:
        return None
    values = frames.as_class_labels(pd.Series(list(tally.classes.values())).to_numpy())
    return read_classes(values, "the target", len(values))[0]


def _moments_by_cell(
    tally: Tally, encoder: Encoder, places: dict[Any, int], classes: Array | None
) -> list[list[Moments]]:
    """Give the moments of the design, for each cell and within it each class."""
    wide = recoding.with_every_level(encoder)
    keys, combination = column_keys(wide), None
    if wide.products != encoder.products:  # the target is the last column
        combination = sp.block_diag([recoding.embedding(encoder, wide), [[1.0]]], format="csc")
    width = len(keys) + 1 if combination is None else combination.shape[1]
    names: list[Any] = [0] if classes is None else [frames.label(each) for each in classes]
    by_cell = [[Moments.empty(width) for _ in names] for _ in set(places.values())]
    for (cell, name), moments in tally.aligned(keys).items():
        by_class, k = by_cell[places[cell]], names.index(name)
        moments = moments if combination is None else moments.combined(combination)
        by_class[k] = Moments.merge([by_class[k], moments])
    return by_cell


def _read(
    plan: Plan, encoder: Encoder, places: dict[Any, int], classes: Array | None, batch: Batch
) -> tuple[Rows, Array] | None:
    """Give a batch's rows and their cells, in a later pass."""
    frame, positions, *_ = plan.usable(batch)
    if len(frame) == 0:
        return None
    y, cells = plan.response(frame), plan.cells(frame, positions)
    if classes is not None:
        y = 1.0 * frames.class_codes(y, classes, plan.formula.response.name)
    if cells.dtype == object and not isinstance(next(iter(places)), str):
        cells = plan.deal(cells)
    rows = Rows(encoder.transform(frame), y, plan.weights(frame))
    if plan.question.clusters is not None:
        rows.clusters = labels_of(frame[plan.question.clusters])
    return rows, pd.Series(cells).map(places).to_numpy(np.intp)
