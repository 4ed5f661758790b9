"""What a fit's weights and clusters are taken to mean, and so which standard errors it gets."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.options import either, option
from leastwise.core.source import MemorySource
from leastwise.data.columns.dates import holds_dates, is_named_like_a_time
from leastwise.inference.correlated import as_periods, usual_lags
from leastwise.inference.sandwich import COV_TYPES, Sandwich
from leastwise.inference.weights import WEIGHT_TYPES, SampleSize, assumed_type
from leastwise.inputs.arguments import choice, integer
from leastwise.inputs.problem import Problem
from leastwise.results.sections import Assumptions


class Weighting(NamedTuple):
    problem: Problem
    """Under "sampling", its weights have a mean of 1. Under HAC, its last clusters are periods."""
    kind: str
    cov_type: str | None
    """None where the errors would need a pass that the source cannot give."""
    factor: float
    """By which the weights were multiplied."""
    lags: int | None = None

    @classmethod
    def of(cls, problem: Problem, weight_type: Any, cov_type: Any, lags: Any) -> "Weighting":
        if choice("cov_type", cov_type, COV_TYPES) == "HAC":
            problem, lags = _in_periods(problem, lags)
        elif (cov_type == "cluster") != bool(problem.cluster_names):
            raise InputError('Cluster-robust errors need both cov_type="cluster" and clusters=.')
        elif lags is not None:
            raise InputError(f"{option('lags')} is for {option('cov_type', 'HAC')}. Leave it out.")
        if problem.structured and cov_type in ("HC2", "HC3"):
            raise InputError(
                f"{cov_type} errors need each row's leverage, which a model with "
                f"{problem.roles.structure.name} does not give. Use {option('cov_type', 'HC1')}."
            )
        rows = problem.rows
        kind = choice("weight_type", weight_type, WEIGHT_TYPES)
        if kind == "auto":
            is_moot = problem.only_scored and rows.is_weighted  # nobody will see its tests
            kind = (
                "precision" if is_moot else assumed_type(rows, problem.family, problem.is_table())
            )
        if kind != "sampling":
            return cls(problem, kind, cov_type, 1.0, lags)
        if cov_type == "classical":
            cov_type = "HC1" if problem.n_classes > 2 or problem.structured else "HC3"
        others = f"{option('weight_type', 'frequency')} or {option('weight_type', 'precision')}"
        if not rows.rereadable:
            cov_type = None
            warn(
                "Errors for sampling weights need a second pass, so this fit has no tests. Pass "
                f"files or a list of frames or, if that is what the weights are, {others}."
            )
        elif weight_type == "auto":
            warn(
                "The weights do not look like the counts of a table, so each row is taken for one "
                "observation, with errors that hold for both survey and precision weights. "
                f"{others} says otherwise."
            )
        factor = len(rows) / rows.total_weight
        scaled = replace(problem, rows=rows.scaled(factor)) if rows.is_weighted else problem
        return cls(scaled, kind, cov_type, factor, lags)

    @property
    def repeats(self) -> bool:
        return self.kind == "frequency"

    @property
    def size(self) -> SampleSize:
        return SampleSize.of(self.problem.rows, self.kind)

    @property
    def sandwich(self) -> Sandwich:
        return Sandwich(self.cov_type, self.size.n, self.lags or 0)

    def assumptions(self, caution: str | None = None) -> Assumptions:
        names = list(self.problem.cluster_names) or None
        return Assumptions(
            self.kind, self.cov_type or "classical", self.factor, caution, names, self.lags
        )


def _in_periods(problem: Problem, lags: Any) -> tuple[Problem, int]:
    """Give each row its period, and settle the number of lags."""
    rows = problem.rows.batch
    rows = rows.subset(rows.index)
    labels = problem.cluster_labels
    if labels is None and problem.structured and problem.structured.absorbed:
        labels = _absorbed_periods(problem)
    if labels is not None and labels.shape[1] > 2:
        raise InputError("HAC errors take two clusters at most: the unit, and then the period.")
    if labels is not None:
        _refuse_unit_for_period(problem, labels)
    periods = np.zeros(len(rows.all_y), np.intp)
    periods[rows.index] = np.arange(len(rows))
    if labels is not None:
        in_use = labels.iloc[:, -1] if len(labels) == len(rows) else labels.iloc[rows.index, -1]
        periods[rows.index] = as_periods(str(labels.columns[-1]), in_use)
    units = [] if rows.clusters is None or rows.clusters.ndim == 1 else [rows.clusters[:, 0]]
    rows.clusters = np.column_stack([*units, periods])
    count = int(periods.max()) + 1
    lags = (
        usual_lags(count, count < len(rows))
        if lags is None
        else integer(option("lags").rstrip("="), lags, 0)
    )
    if lags >= count:
        raise InputError(f"There are only {count:,} periods, so {option('lags')} must be fewer.")
    names = () if labels is None else tuple(labels.columns)
    return replace(problem, rows=MemorySource(rows), cluster_names=names), lags


def _refuse_unit_for_period(problem: Problem, labels: pd.DataFrame) -> None:
    *units, period = labels.columns
    absorbed = problem.roles.structure.grouping_columns
    times = [name for name in (*units, *absorbed) if is_named_like_a_time(name)]
    is_time = is_named_like_a_time(period) or holds_dates(labels[period])
    if times and not is_time and (period in absorbed or times[0] in units):
        raise InputError(
            f"With HAC errors the last of the clusters is the period, and that is {period!r}. Put "
            f"{times[0]!r} last or, if {period!r} really is the period, rename it."
        )


def _absorbed_periods(problem: Problem) -> pd.DataFrame:
    """Of two absorbed effects that name each row, one that is named like a time is the period."""
    assert problem.structured is not None
    absorbed = problem.structured.absorbed
    times = [
        each
        for each in absorbed
        if len(each.groups.columns) == 1 and is_named_like_a_time(each.groups.name)
    ]
    for groups, codes in times if len(times) == 1 else ():
        if any(pd.Index(other.codes * len(groups) + codes).is_unique for other in absorbed):
            return pd.DataFrame({groups.name: groups.values[0][codes]})
    raise InputError(
        "HAC errors for a panel need its periods. Name their column, as in "
        f"""{either('clusters="year"', "--cluster year")}, for those of Driscoll and Kraay."""
    )
