"""The first pass: moments of every fold and class, although levels are not yet known.

A batch gives each of its own levels an indicator. Statistics merge by matching columns, an absent
one being 0. Every column of the final design is a combination of these, and is made at the end.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.limits import MAX_MATRIX_SIDE, check_matrix_size
from leastwise.core.moments import Moments
from leastwise.core.options import option
from leastwise.core.source import MemorySource, moments_of
from leastwise.core.types import Array, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.column import RARE_LEVEL
from leastwise.data.columns.replay import recoded
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.transforms import reordered
from leastwise.data.formulas.variables import Variable, sources_of
from leastwise.data.streams.batches import Batch
from leastwise.inputs.targets import MAX_CLASSES
from leastwise.preparing.streaming.stream_plan import StreamPlan, Tally, labels_of

_FEW_GROUPS = 32  # up to this many, groups are dealt evenly to folds and not by chance


def column_keys(encoder: Encoder) -> list[tuple[Any, ...]]:
    """Identify each column, where every level has one, by its term and its levels."""
    keys = []
    for t, term in enumerate(encoder.products):
        variables = [encoder.variables[v] for v, _ in reversed(term)]
        parts = [range(each.width) if each.levels is None else each.levels for each in variables]
        keys += [(t, *combination) for combination in product(*parts)]
    return keys


@dataclass
class SufficientStats:
    variables: list[Variable]
    declared: list[list[str] | str]
    """How each variable's levels are ordered: a list of categories, "number" or "text"."""
    keys: list[tuple[Any, ...]]
    moments: dict[tuple[Any, Any], Moments]
    """By fold and class."""
    counts: Counter[Any]
    tally: Tally
    fractional: bool = False
    log_weight: float = 0.0
    classes: dict[str, Any] = field(default_factory=dict)
    level_weights: dict[tuple[int, str, Any], float] = field(default_factory=dict)
    """By variable, level and fold, in order of appearance."""

    @classmethod
    def of(cls, plan: StreamPlan, batch: Batch) -> "SufficientStats":
        frame, positions, tally = plan.usable(batch)
        stats = cls([], [], [], {}, Counter(), tally)
        if len(frame) == 0:
            return stats
        fills = {**plan.fills, **plan.gap_levels}
        prepared = frames.filled(recoded(frame, plan.formula.columns), fills)
        encoder = stats._learn_columns(plan, prepared)
        encoder = replace(encoder, fills=fills, columns=dict(plan.formula.columns))
        y, labels = plan.response(frame), None
        if plan.spec.task == "classification":
            values = pd.Series(y)
            y = np.zeros(len(frame))
            labels = labels_of(values)
            stats.classes = {frames.label(value): value for value in values.unique().tolist()}
            stats._check_classes()
        rows = plan.rows(encoder.transform(frame), y, frame)
        folds = plan.folds(frame, positions)
        if folds.dtype == object and len(set(folds)) > max(_FEW_GROUPS, plan.n_folds):
            folds = plan.deal(folds)
        stats._weigh_levels(prepared, folds, rows.weights)
        for (fold, label), index in _grouped(plan, folds, labels).items():
            stats.moments[fold, label] = moments_of(rows.subset(index))
            stats.counts[fold] += len(index)
        if rows.all_weights is not None:
            stats.fractional, stats.log_weight = MemorySource(rows).weight_summary()
        return stats

    def _weigh_levels(self, frame: pd.DataFrame, folds: Array, weights: Vector) -> None:
        for v, variable in enumerate(self.variables):
            if variable.levels is not None:
                sums = pd.Series(weights).groupby([variable.read(frame), folds], sort=False).sum()
                for (code, fold), weight in zip(sums.index, sums, strict=True):
                    self.level_weights[v, variable.levels[code], fold] = weight

    def _learn_columns(self, plan: StreamPlan, frame: pd.DataFrame) -> Encoder:
        """Give the encoder in which every level of this batch has an indicator."""
        plain = set(frame.columns[frame.dtypes == np.float64])
        for template in plan.formula.variables:
            column = plan.formula.columns.get(template.name) if type(template) is Variable else None
            is_labels = column is not None and column.kind == "labels"
            is_number = type(template) is Variable and template.name in plain
            if is_number and not (is_labels or template.is_logical):  # there is nothing to learn
                self.variables.append(template)
                self.declared.append("number")
            else:
                self._learn(template, frame, is_labels, template.name in plan.text)
        terms = [[(v, True) for v in term] for term in plan.formula.terms]
        encoder = Encoder(len(sources_of(self.variables)), self.variables, terms)
        self.keys = column_keys(encoder)
        _check_size(len(self.keys), plan.n_folds)
        return encoder

    def _learn(
        self, template: Variable, frame: pd.DataFrame, is_labels: bool, is_text: bool
    ) -> None:
        if template.is_logical:
            variable = replace(template)
            variable.learn(frame)
            self.variables.append(variable)
            self.declared.append("text")
            return
        # With levels already set, C() hands back the column as it is.
        variable = replace(template, levels=[])
        order = "number"
        values = variable.evaluate(frame)
        wrapped = is_labels or template.leading_levels is not None
        if isinstance(values, pd.Series) and (
            wrapped or frames.holds_levels(template.name, values)
        ):
            variable.levels = frames.find_levels(values)
            order = "number" if frames.is_number(values.dtype) else "text"
            if isinstance(values.dtype, pd.CategoricalDtype) and not is_text:
                self.variables.append(variable)
                categories = map(frames.label, values.dtype.categories)
                self.declared.append([each for each in categories if not _lateness(each)])
                return
        else:
            variable = replace(template)
            variable.learn(frame)
        self.variables.append(variable)
        self.declared.append(order)

    def _check_classes(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"The target has over {MAX_CLASSES} classes, which is the limit. Use a regression "
                "method."
            )

    def aligned(self, keys: list[tuple[Any, ...]]) -> dict[tuple[Any, Any], Moments]:
        """Give the moments of other columns. One that was never seen is 0."""
        if keys == self.keys:
            return dict(self.moments)
        place = {key: j for j, key in enumerate(self.keys)}
        columns = np.array([*(place.get(key, len(place) + 1) for key in keys), len(place)])
        return {
            key: Moments(
                each.weight,
                *(np.pad(a, (0, 1)) for a in (each.origin, each.remainder, each.scatter)),
            ).select(columns)
            for key, each in self.moments.items()
        }

    def merge(self, other: "SufficientStats", plan: StreamPlan) -> "SufficientStats":
        tally = self.tally.plus(other.tally)
        if not self.moments or not other.moments:
            return replace(self if self.moments else other, tally=tally)
        keys = list(dict.fromkeys(self.keys + other.keys))
        _check_size(len(keys), plan.n_folds * max(len(self.classes | other.classes), 1))
        folds = {*self.counts, *other.counts}
        groups = [fold for fold in folds if isinstance(fold, str)]
        target = {fold: fold for fold in folds}
        if groups and (len(groups) < len(folds) or len(groups) > max(_FEW_GROUPS, plan.n_folds)):
            target |= dict(
                zip(groups, plan.deal(np.array(groups, dtype=object)).tolist(), strict=True)
            )
        moments: dict[tuple[Any, Any], Moments] = {}
        counts: Counter[Any] = Counter()
        level_weights: dict[tuple[int, str, Any], float] = defaultdict(float)
        for part in (self, other):
            for (v, level, fold), weight in part.level_weights.items():
                level_weights[v, level, target[fold]] += weight
            for (fold, name), each in part.aligned(keys).items():
                key = target[fold], name
                moments[key] = Moments.merge([moments[key], each]) if key in moments else each
            for fold, count in part.counts.items():
                counts[target[fold]] += count
        joined = SufficientStats(
            list(map(_joined, self.variables, other.variables)),
            [
                a if a == b or isinstance(a, str) else "number"
                for a, b in zip(self.declared, other.declared, strict=True)
            ],
            keys,
            moments,
            counts,
            fractional=self.fractional or other.fractional,
            log_weight=self.log_weight + other.log_weight,
            classes=other.classes | self.classes,
            level_weights=level_weights,
            tally=tally,
        )
        joined._check_classes()
        return joined

    def encoder(self, plan: StreamPlan) -> Encoder:
        """Give the encoder that reading all the rows at once would have learnt."""
        variables = []
        for variable, declared in zip(self.variables, self.declared, strict=True):
            if variable.levels is not None:
                levels = [level for level in variable.levels if not _lateness(level)]
                if isinstance(declared, list):
                    levels.sort(key=declared.index)
                else:
                    levels.sort(key=_as_number if declared == "number" else None)
                levels += sorted(filter(_lateness, variable.levels), key=_lateness)
                levels = reordered(levels, variable.leading_levels or [])
                variable = replace(variable, levels=levels)
                variable.check_levels()
            variables.append(variable)
        encoder = Encoder.of_terms(variables, plan.formula.terms, plan.formula.intercept)
        gappy = set(self.tally.gaps.index[self.tally.gaps > 0])
        fills = {**plan.fills, **{k: level for k, level in plan.gap_levels.items() if k in gappy}}
        seen = {
            v.name: v.levels
            for v in variables
            if type(v) is Variable and v.levels and not v.is_logical
        }
        columns = {}
        for name in encoder.sources:
            if (column := plan.formula.columns.get(name)) is not None:
                added = (RARE_LEVEL, fills.get(name) if name in plan.gap_levels else None)
                levels = [
                    k for k in seen.get(name, column.levels) if k not in added or k in column.levels
                ]
                columns[name] = replace(column, levels=tuple(levels), had_gaps=name in gappy)
        return replace(encoder, fills=fills, columns=columns)


def _lateness(level: str) -> int:
    """The level for rare ones comes after the others, and the level for gaps last."""
    return 1 if level == RARE_LEVEL else 2 * (frames.GAP_LEVEL in level)


def _grouped(plan: StreamPlan, folds: Array, labels: Array | None) -> dict[Any, Any]:
    """Give the positions of the rows of each fold and class."""
    if plan.n_folds == 1 and labels is None:
        return {(0, 0): np.arange(len(folds))}
    keys = pd.DataFrame({"fold": folds, "class": 0 if labels is None else labels})
    return dict(keys.groupby(["fold", "class"]).indices)


def _as_number(label: str) -> tuple[float, str]:
    """Sort numbers by their value, and after them any text."""
    try:
        return float(label), label
    except ValueError:
        return np.inf, label


def _check_size(n_columns: int, n_matrices: int) -> None:
    check_matrix_size(n_columns)
    if n_matrices * n_columns**2 > MAX_MATRIX_SIDE**2:
        raise InputError(
            f"Streaming {n_columns:,} columns would hold {n_matrices} matrices of that side, one "
            "for each fold and class, which is past the limit. Merge rare levels, or use fewer "
            "folds."
        )


def _joined(first: Variable, second: Variable) -> Variable:
    if first.levels is None or second.levels is None:
        if first.levels != second.levels:
            raise InputError(
                f"Column {first.name!r} holds numbers in some rows, and text such as "
                f"{(first.levels or second.levels or [''])[0]!r} in others. Correct it, or use "
                f"{option('factor')}."
            )
        return replace(first, precision=max(first.precision, second.precision))
    return replace(first, levels=list(dict.fromkeys(first.levels + second.levels)))
