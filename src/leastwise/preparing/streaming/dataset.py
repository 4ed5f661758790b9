"""A streamed table, which gives the same `Problem` as any other."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError, listing
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.spellings import clashes, usual_spellings
from leastwise.data.encoding import recoding
from leastwise.data.encoding.encoder import Encoder, LevelShares
from leastwise.data.readers.folders import find_files
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.readers.sheet import Sheet
from leastwise.data.readers.sums import notice_sums
from leastwise.data.streams.batches import Batch
from leastwise.data.streams.cluster import ClusterStream, is_dask_frame
from leastwise.data.streams.tables import TableStream
from leastwise.inputs.problem import Problem, with_classes
from leastwise.inputs.targets import read_classes
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.gaps import notice_fills, notice_gaps
from leastwise.preparing.spec import choose_task
from leastwise.preparing.streaming.passes import SharedPasses
from leastwise.preparing.streaming.source import StreamSource
from leastwise.preparing.streaming.stream_plan import StreamPlan, find_task, labels_of
from leastwise.preparing.streaming.sufficient_stats import SufficientStats, column_keys


def as_stream(data: Any) -> TableStream | None:
    """Give a source for files, a Dask frame or an iterable of frames; None for one whole table."""
    if isinstance(data, TableStream):
        return data
    if is_dask_frame(data):
        return ClusterStream.of_frame(data)
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(each, str | os.PathLike) for each in data)
    ):
        return TableStream.of_files(
            [path for each in data for path in find_files(each)], ReadOptions()
        )
    if isinstance(data, str | os.PathLike):
        return TableStream.of_files(find_files(data), ReadOptions())
    whole = isinstance(data, Sheet | dict | np.ndarray) or frames.as_frame(data) is not None
    return None if whole or not isinstance(data, Iterable) else TableStream.of_frames(data)


@dataclass
class StreamedDataset(Dataset):
    """The result of the first pass. `places` numbers the folds that have rows."""

    plan: StreamPlan
    stats: SufficientStats
    places: dict[Any, int]
    passes: SharedPasses

    def __post_init__(self) -> None:
        self.n_lost = self.stats.tally.n_lost

    @classmethod
    def of(
        cls,
        source: TableStream,
        plan: StreamPlan,
        n_folds: int,
        seed: Any,
        n_in_time: int | None = None,
    ) -> "StreamedDataset":
        """Make the first pass. Given `n_in_time`, the count of rows, the folds are runs of rows."""
        spec = plan.spec
        asked = replace(plan.spec, task=spec.task or find_task(source, plan))
        plan = replace(
            plan,
            spec=replace(asked, task=choose_task(asked, plan.formula.response, None)),
            n_folds=n_folds,
            seed=int(np.random.default_rng(seed or 0).integers(2**63)),
            n_in_time=n_in_time,
        )
        positions = bool(plan.skipped) or (n_folds > 1 and spec.cv_groups is None)
        stats = _first_pass(source, plan, positions)
        if (merged := _with_usual_spellings(plan, stats, source.rereadable)) is not plan:
            plan = merged
            stats = _first_pass(source, merged, positions)
        n_rows, n_unusable, n_lost, gaps, sums = stats.tally
        notice_sums(sums)
        lost = gaps if spec.missing == "drop" else gaps[plan.essential]
        notice_gaps(lost, plan.essential, n_rows, n_unusable, n_lost, spec.missing)
        notice_fills(gaps, plan.fills, plan.formula, spec.missing)
        if not stats.moments:
            raise InputError("Every weight is zero. Give at least one row a positive weight.")
        return cls(plan, stats, _places(stats, n_folds), SharedPasses(source, positions))

    @property
    def folds(self) -> list[Indices]:
        return [np.array([fold]) for fold in range(max(self.places.values()) + 1)]

    def encoder(self, train: Indices | None) -> Encoder:
        return self.stats.encoder(self.plan)

    def encoded(self, encoder: Encoder) -> Problem:
        plan = self.plan
        stats = self.stats
        places = self.places
        spec = self.spec
        classes = _classes(stats)
        counts = np.bincount(list(places.values()), [stats.counts[fold] for fold in places])
        rows = StreamSource(
            _moments_by_fold(stats, encoder, places, classes), counts.astype(np.intp),
            (stats.fractional, stats.log_weight), self.passes,
            partial(_read, plan, encoder, places, classes), spec.weights is not None,
            encoder.rounding(None),
        )  # fmt: skip
        rows.has_offset = plan.formula.offset is not None and not plan.is_quadratic
        roles = plan.roles(plan.formula.response)
        problem = Problem(
            rows, encoder, encoder.terms(), self.family, roles, None, tuple(spec.clusters)
        )
        shares = partial(self._shares, encoder)
        return with_classes(
            replace(problem, level_shares=shares, counts_a_table=plan.is_table), classes
        )

    def _shares(self, encoder: Encoder) -> LevelShares:
        sums: LevelShares = {}
        for (v, level, _), weight in self.stats.level_weights.items():
            by_level = sums.setdefault(encoder.variables[v].name, {})
            by_level[level] = by_level.get(level, 0.0) + float(weight)
        totals = {name: sum(by_level.values()) for name, by_level in sums.items()}
        return {
            name: {k: w / totals[name] for k, w in by_level.items()}
            for name, by_level in sums.items()
        }

    def level_weights(self, encoder: Encoder, folds: Sequence[Indices]) -> dict[int, pd.DataFrame]:
        found: dict[int, dict[str, Vector]] = {}
        for (v, level, fold), weight in self.stats.level_weights.items():
            sums = found.setdefault(v, {}).setdefault(level, np.zeros(len(folds)))
            sums[self.places[fold]] += weight
        return {v: pd.DataFrame(sums).T for v, sums in found.items() if len(sums) > 1}


def _first_pass(source: TableStream, plan: StreamPlan, positions: bool) -> SufficientStats:
    merge = partial(SufficientStats.merge, plan=plan)
    stats: SufficientStats = source.reduce(partial(SufficientStats.of, plan), merge, positions)
    return stats


def _with_usual_spellings(plan: StreamPlan, stats: SufficientStats, rereadable: bool) -> StreamPlan:
    """Give the plan that merges levels which differ only in case, if the sample lacked some."""
    counts: dict[str, dict[str, float]] = {}
    for (v, level, _), weight in stats.level_weights.items():
        by_level = counts.setdefault(stats.variables[v].name, {})
        by_level[level] = by_level.get(level, 0.0) + weight
    columns = {}
    for name in counts.keys() & set(plan.text):
        column = plan.formula.columns.get(name)
        if column is None or clashes(column.levels) or column.is_pooled:  # they were kept apart
            continue
        if usual := usual_spellings(name, counts[name], column.case):
            if not rereadable:
                raise InputError(
                    f"Column {name!r} has {listing(usual)} in different batches, and they differ "
                    "only in letter case or form. Correct them, or pass a list of frames."
                )
            levels = sorted({usual.get(level, level) for level in counts[name]})
            columns[name] = replace(column, levels=tuple(levels))
    formula = replace(plan.formula, columns={**plan.formula.columns, **columns})
    return replace(plan, formula=formula) if columns else plan


def _places(stats: SufficientStats, n_folds: int) -> dict[Any, int]:
    """Number the folds that have rows, or deal a few groups to folds in turn."""
    found = sorted(stats.counts)
    if isinstance(found[0], str) and len(found) < n_folds:
        raise InputError(
            f"Cannot make {n_folds} folds from {len(found)} groups. Ask for fewer folds."
        )
    return {fold: k % n_folds for k, fold in enumerate(found)}


def _classes(stats: SufficientStats) -> Array | None:
    if not stats.classes:
        return None
    values = frames.as_class_labels(pd.Series(list(stats.classes.values())).to_numpy())
    return read_classes(values, "the target", len(values))[0]


def _moments_by_fold(
    stats: SufficientStats, encoder: Encoder, places: dict[Any, int], classes: Array | None
) -> list[list[Moments]]:
    """Give the moments of the design, for each fold and within it each class."""
    wide = recoding.with_every_level(encoder)
    keys, combination = column_keys(wide), None
    if wide.products != encoder.products:  # the target is the last column
        combination = sp.block_diag([recoding.embedding(encoder, wide), [[1.0]]], format="csc")
    width = len(keys) + 1 if combination is None else combination.shape[1]
    names: list[Any] = [0] if classes is None else [frames.label(each) for each in classes]
    by_fold = [[Moments.empty(width) for _ in names] for _ in set(places.values())]
    for (fold, name), moments in stats.aligned(keys).items():
        by_class = by_fold[places[fold]]
        k = names.index(name)
        moments = moments if combination is None else moments.combined(combination)
        by_class[k] = Moments.merge([by_class[k], moments])
    return by_fold


def _read(
    plan: StreamPlan, encoder: Encoder, places: dict[Any, int], classes: Array | None, batch: Batch
) -> tuple[Rows, Array] | None:
    """Give a batch's rows and their folds, in a later pass."""
    frame, positions, *_ = plan.usable(batch)
    if len(frame) == 0:
        return None
    y = plan.response(frame)
    folds = plan.folds(frame, positions)
    if classes is not None:
        y = 1.0 * frames.class_codes(y, classes, plan.formula.response.name)
    if folds.dtype == object and not isinstance(next(iter(places)), str):
        folds = plan.deal(folds)
    rows = plan.rows(encoder.transform(frame), y, frame)
    if plan.spec.clusters:
        rows.clusters = labels_of(frame[plan.spec.clusters[0]])
    return rows, pd.Series(folds).map(places).to_numpy(np.intp)
