"""The first pass: moments of every cell and class, although levels are not yet known.

A batch gives each of its own levels an indicator. Tallies merge by matching columns, an absent
one being 0. Every column of the final design is one of these, so in the end it is picked out.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.moments import Moments
from leastwise.core.rows import MAX_FACTOR_SIZE, Rows, check_factor_size
from leastwise.core.types import Array, Indices
from leastwise.data import frames
from leastwise.data.encoding import Encoder, Variable
from leastwise.data.expressions import Expression
from leastwise.data.files import Sheet
from leastwise.data.formula import Formula
from leastwise.data.sources import Batch, require_names
from leastwise.estimators.classifier import MAX_CLASSES
from leastwise.workflow.dataset import Question, read_target, read_weights

_FEW_GROUPS = 32  # up to this many, groups are dealt evenly to folds and not by chance


@dataclass(frozen=True)
class Plan:
    """How a batch becomes rows, and which cell of the cross-validation each row is in."""

    names: list[str]
    question: Question
    formula: Formula
    text: tuple[str, ...] = ()
    """The columns of a text file that hold labels, even in a batch where they look like numbers."""
    refuses_case_clashes: bool = False
    n_cells: int = 1
    seed: int = 0
    n_in_time: int | None = None
    """The number of rows, if cells are consecutive."""

    def usable(self, batch: Batch) -> tuple[pd.DataFrame, Array, "pd.Series[int]"]:
        """Give the complete rows of positive weight, their positions, and each column's gaps."""
        require_names(batch, self.names)
        if isinstance(batch.table, Sheet) and batch.table.is_text:
            options = replace(batch.table.options, factor=(*batch.table.options.factor, *self.text))
            batch = replace(batch, table=replace(batch.table, options=options))
        # Predictors come first, so that the design can be a view of the frame.
        used = [*Encoder(0, self.formula.variables).sources, *self.formula.response.sources]
        frame = batch.frame(list(dict.fromkeys([*used, *self.question.labels.values()])))
        gaps, positions = frame.isna().to_numpy(), batch.position + np.arange(len(frame))
        counts = pd.Series(0, frame.columns)
        if gaps.any():
            lost, counts = gaps.any(axis=1), pd.Series(gaps.sum(axis=0), frame.columns)
            frame, positions = frame.iloc[np.flatnonzero(~lost)], positions[~lost]
        if self.question.weights is not None and len(frame):
            positive = read_weights(self.question.weights, frame) > 0
            frame, positions = frame[positive], positions[positive]
        return frame, positions, counts

    def cells(self, frame: pd.DataFrame, positions: Array) -> Array:
        """Give each row's fold or, with `cv_groups`, its group's label."""
        if self.question.cv_groups is not None:
            return labels_of(frame[self.question.cv_groups])
        if self.n_in_time is not None:
            return np.asarray(positions * self.n_cells // self.n_in_time)
        return self.scatter(positions) if self.n_cells > 1 else np.zeros(len(frame), np.intp)

    def scatter(self, keys: Array) -> Indices:
        """Send positions or labels to folds, as if at random, by a hash."""
        mixed = pd.util.hash_array(keys) + np.uint64(self.seed)
        return (pd.util.hash_array(mixed) % np.uint64(self.n_cells)).astype(np.intp)

    def weights(self, frame: pd.DataFrame) -> Array | None:
        return None if self.question.weights is None else read_weights(self.question.weights, frame)


def labels_of(column: "pd.Series[Any]") -> Array:
    codes, values = pd.factorize(column)
    return np.array([frames.label(value) for value in values], dtype=object)[codes]


def column_keys(encoder: Encoder) -> list[tuple[Any, ...]]:
    """Identify each design column by its term and its levels, whatever the coding."""
    keys = []
    for t, term in enumerate(encoder.products):
        parts = []
        for v, full in reversed(term):
            levels = encoder.variables[v].levels
            size = len(encoder.variables[v].labels(full))
            parts.append(range(size) if levels is None else levels[len(levels) - size :])
        keys += [(t, *combination) for combination in product(*parts)]
    return keys


@dataclass
class Tally:
    variables: list[Variable]
    declared: list[list[str] | str]
    """How each variable's levels are ordered: a list of categories, "number" or "text"."""
    keys: list[tuple[Any, ...]]
    moments: dict[tuple[Any, Any], Moments]
    """By cell and class."""
    counts: Counter[Any]
    gaps: "pd.Series[int]"
    n_seen: int
    fractional: bool = False
    log_weight: float = 0.0
    classes: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, plan: Plan, batch: Batch) -> "Tally":
        frame, positions, gaps = plan.usable(batch)
        tally = cls([], [], [], {}, Counter(), gaps, len(batch))
        if len(frame) == 0:
            return tally
        plain = set(frame.columns[frame.dtypes == np.float64])
        for template in plan.formula.variables:
            if type(template) is Variable and template.name in plain:  # there is nothing to learn
                tally.variables.append(template)
                tally.declared.append("number")
            else:
                tally._learn(template, frame, template.name in plan.text)
        terms = [[(v, True) for v in term] for term in plan.formula.terms]
        encoder = Encoder(len(Encoder(0, tally.variables).sources), tally.variables, terms)
        tally.keys, weights = column_keys(encoder), plan.weights(frame)
        _check_size(len(tally.keys), plan.n_cells)
        groups = {"cell": plan.cells(frame, positions), "class": np.zeros(len(frame), np.intp)}
        if plan.question.task == "regression":
            y = read_target(
                replace(plan.formula.response, levels=[]), frame, "regression", learn=False
            )[0]
        else:
            values = pd.Series(np.ravel(replace(plan.formula.response, levels=[]).evaluate(frame)))
            y, groups["class"] = np.zeros(len(frame)), labels_of(values)
            tally.classes = {frames.label(value): value for value in values.unique().tolist()}
        if plan.question.cv_groups is not None and len(set(groups["cell"])) > max(
            _FEW_GROUPS, plan.n_cells
        ):
            groups["cell"] = plan.scatter(groups["cell"])
        tally._check_classes()
        rows = Rows(encoder.transform(frame), y, weights)
        single = plan.n_cells == 1 and not tally.classes
        for key, index in (
            {(0, 0): rows.index}
            if single
            else pd.DataFrame(groups).groupby(["cell", "class"]).indices
        ).items():
            tally.moments[key] = rows.subset(np.asarray(index)).moments()  # type: ignore[index]
            tally.counts[key[0]] += len(index)  # type: ignore[index]
        if weights is not None:
            tally.fractional, tally.log_weight = rows.fractional, rows.log_weight
        return tally

    def _learn(self, template: Variable, frame: pd.DataFrame, is_text: bool) -> None:
        # With levels already set, C() hands back the column as it is.
        variable, order = replace(template, levels=[]), "number"
        values = variable.evaluate(frame)
        wrapped = isinstance(template, Expression) and template.name.startswith("C(")
        if isinstance(values, pd.Series) and (
            wrapped or frames.holds_levels(template.name, values)
        ):
            variable.levels, order = (
                frames.find_levels(values),
                "number" if frames.is_number(values.dtype) else "text",
            )
            if isinstance(values.dtype, pd.CategoricalDtype) and not is_text:
                self.variables.append(variable)
                self.declared.append([frames.label(each) for each in values.dtype.categories])
                return
        else:
            variable = replace(template)
            variable.learn(frame)
        self.variables.append(variable)
        self.declared.append(order)

    def _check_classes(self) -> None:
        if len(self.classes) > MAX_CLASSES:
            raise InputError(
                f"The target has over {MAX_CLASSES} classes, which is "
                "the limit. Use a regression method."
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

    def merge(self, other: "Tally", plan: Plan) -> "Tally":
        totals: dict[str, Any] = {
            "gaps": self.gaps + other.gaps,
            "n_seen": self.n_seen + other.n_seen,
        }
        if not self.moments or not other.moments:
            return replace(self if self.moments else other, **totals)
        keys = list(dict.fromkeys(self.keys + other.keys))
        _check_size(len(keys), plan.n_cells * max(len(self.classes | other.classes), 1))
        cells = {*self.counts, *other.counts}
        groups = [cell for cell in cells if isinstance(cell, str)]
        target = {cell: cell for cell in cells}
        if groups and (len(groups) < len(cells) or len(groups) > max(_FEW_GROUPS, plan.n_cells)):
            target |= dict(
                zip(groups, plan.scatter(np.array(groups, dtype=object)).tolist(), strict=True)
            )
        moments: dict[tuple[Any, Any], Moments] = {}
        counts: Counter[Any] = Counter()
        for part in (self, other):
            for (cell, name), each in part.aligned(keys).items():
                key = target[cell], name
                moments[key] = Moments.merge([moments[key], each]) if key in moments else each
            for cell, count in part.counts.items():
                counts[target[cell]] += count
        joined = Tally(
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
            **totals,
        )
        joined._check_classes()
        return joined

    def encoder(self, plan: Plan) -> Encoder:
        """Give the encoder that reading all the rows at once would have learnt."""
        variables = []
        for variable, declared in zip(self.variables, self.declared, strict=True):
            if variable.levels is not None:
                key: Any = (
                    declared.index
                    if isinstance(declared, list)
                    else _as_number
                    if declared == "number"
                    else str
                )
                levels = sorted(variable.levels, key=key)
                if plan.refuses_case_clashes and variable.name in plan.text:
                    _refuse_case_clashes(variable.name, levels)
                variable = replace(
                    variable,
                    levels=variable.reordered(levels)
                    if isinstance(variable, Expression)
                    else levels,
                )
            variables.append(variable)
        return Encoder.of_terms(variables, plan.formula.terms, plan.formula.intercept)


def _as_number(label: str) -> tuple[float, str]:
    """Sort numbers by their value, and after them any text."""
    try:
        return float(label), label
    except ValueError:
        return np.inf, label


def _refuse_case_clashes(name: str, levels: list[str]) -> None:
    spellings = Counter(level.casefold() for level in levels)
    clashing = [level for level in levels if spellings[level.casefold()] > 1]
    if clashing:
        raise InputError(
            f"Column {name!r} has {listing(clashing)} in different batches, and they differ only "
            "in letter case. Correct them, or pass --case keep to keep them apart."
        )


def _check_size(n_columns: int, n_matrices: int) -> None:
    check_factor_size(n_columns)
    if n_matrices * n_columns**2 > MAX_FACTOR_SIZE**2:
        raise InputError(
            f"Streaming {n_columns:,} columns would hold {n_matrices} matrices of that side, one "
            "for each fold and class, which is past the limit. "
            "Merge rare levels, or use fewer folds."
        )


def _joined(first: Variable, second: Variable) -> Variable:
    if first.levels is None or second.levels is None:
        if first.levels != second.levels:
            raise InputError(
                f"Column {first.name!r} holds numbers in some rows, and text such as "
                f"{(first.levels or second.levels or [''])[0]!r} in "
                "others. Correct it, or pass --factor."
            )
        return replace(first, precision=max(first.precision, second.precision))
    return replace(first, levels=list(dict.fromkeys(first.levels + second.levels)))
