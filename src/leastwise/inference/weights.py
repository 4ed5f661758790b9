"""What weights mean: repeats of a row, precisions, or the people that a sampled row stands for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, warn
from leastwise.core.families import Family
from leastwise.core.families.generalized import is_whole
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Vector

WEIGHT_TYPES = ("auto", "frequency", "precision", "sampling")
_MOST_CELLS = 500_000
_FEW_REPEATS = 5  # the mean of whole weights that a criterion takes for repeats, table or not


@dataclass(frozen=True)
class SampleSize:
    """The number of observations, and whether it came from weights that are not whole."""

    n: float
    fractional: bool

    @classmethod
    def of(cls, rows: DataSource, weight_type: str = "frequency") -> "SampleSize":
        if weight_type != "frequency":
            return cls(len(rows), False)
        return cls(rows.total_weight, rows.weight_summary()[0])

    def check(self, rank: int) -> None:
        """Warn of fractional counts, and refuse those that leave no degrees of freedom."""
        if not self.fractional:
            return
        if self.n <= rank:
            raise InputError(
                f"The weights are read as counts, and they sum to {self.n:.4g}: no more than the "
                f"{rank} coefficients to estimate. Rescale them to sum to the number of rows."
            )
        warn(
            "The weights are not whole numbers, yet they are read as counts, so the sample size is "
            f"their sum, {self.n:.6g}."
        )


def forms_a_table(others: pd.DataFrame, y: Array, weights: Vector) -> bool:
    """Say whether weights count the cells of a table, whose `others` columns are crossed with y.

    A table has each cell once, or equally often if it has lost a column, and most of its patterns
    have several outcomes. In a survey, rows that are alike turn up unevenly.
    """
    if len(y) > _MOST_CELLS or not np.isfinite(weights).all() or (weights % 1).any():
        return False
    patterns: Array = np.zeros(len(y), np.uint64)
    if others.shape[1]:
        patterns = pd.util.hash_pandas_object(others, index=False).to_numpy()
    cells = pd.DataFrame({"pattern": patterns, "y": pd.factorize(y)[0]})
    n_outcomes = cells.groupby("pattern")["y"].transform("nunique").to_numpy()
    if cells.value_counts().nunique() > 1 or 4 * weights @ (n_outcomes > 1) < weights.sum():
        return False
    if cells["pattern"].nunique() == 1:  # the values of one column, each with how often it came
        return y.dtype.kind not in "fiu" or bool(is_whole(1.0 * y) and np.ptp(y) < 3 * len(y))
    return bool(2 * cells["y"].duplicated(keep=False).sum() >= len(y))


def rows_form_a_table(rows: Rows) -> bool:
    """Judge by the design, where the columns that it came from are not known."""
    weights = rows.all_weights
    if weights is None or rows.all_y.ndim > 1 or (weights % 1).any() or len(weights) > _MOST_CELLS:
        return False
    fingerprints = rows.design.matvec(np.random.default_rng(0).normal(size=(2, rows.n_columns))).T
    return forms_a_table(pd.DataFrame(fingerprints).astype(np.float32), rows.all_y, weights)


def assumed_type(rows: DataSource, family: Family, is_table: bool) -> str:
    """Give what "auto" takes the weights for."""
    mean = rows.total_weight / len(rows)
    if not rows.is_weighted or (is_table and family.kind != "glm"):
        return "frequency"
    if abs(np.log(mean) - rows.weight_summary()[1] / len(rows)) < 1e-12:  # they are all equal
        return "frequency" if is_table or mean == 1 else "precision"
    if family.counts_events:
        has_fractions, has_events = rows.map_reduce(_are_trials, _both)
        has_part_trials = family.has_trials and rows.weight_summary()[0]
        if has_fractions and has_events and not has_part_trials:
            return "precision"
    return "frequency" if is_table else "sampling"


def _are_trials(rows: Rows) -> tuple[bool, bool]:
    """Say whether some target is a fraction, and whether all are events over their weights."""
    rounding = np.minimum(0.005 * rows.weights, 0.25)  # any more, and every target would pass
    return not is_whole(rows.y), is_whole(rows.weights * rows.y, rounding)


def _both(first: Any, second: Any) -> tuple[bool, bool]:
    return first[0] or second[0], first[1] and second[1]


def as_observations(rows: DataSource, is_table: bool) -> DataSource:
    """Give the rows with weights that sum to the number of observations, for a criterion."""
    if not rows.is_weighted or is_table:
        return rows
    mean = rows.total_weight / len(rows)
    return rows if mean < _FEW_REPEATS and not rows.weight_summary()[0] else rows.scaled(1 / mean)
