"""The inputs of a design: a column of numbers, a factor, or the indicator of a column's gaps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError
from leastwise.core.types import EPSILON, AnyMatrix, Array
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import check_finite

MAX_LEVELS = 100_000
_TRUTH = ("False", "True")


@dataclass
class Variable:
    """A column of a frame, as numbers or as a factor."""

    name: str
    levels: list[str] | None = None
    width: int = 1
    precision: float = EPSILON
    sums_to_zero: bool = field(default=False, kw_only=True)
    """Whether a factor's coefficients are departures from their mean, not from a reference."""
    is_logical: bool = field(default=False, kw_only=True)
    """Whether it is true or false, and is coded as a factor with those two levels, as in R."""

    @property
    def is_factor(self) -> bool:
        """Whether it has levels to contrast. A single level is only a constant column."""
        return self.levels is not None and len(self.levels) > 1

    @property
    def sources(self) -> list[str]:
        """The columns that it reads."""
        return [self.name]

    @property
    def learns(self) -> bool:
        """Whether its values, and not only its levels, depend on the training rows."""
        return False

    @property
    def leading_levels(self) -> list[str] | None:
        """The levels that C() puts first. It is None where the values are not wrapped in C()."""
        return None

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any] | Array":
        return frame[self.name]

    def is_true_or_false(self, frame: pd.DataFrame) -> bool:
        plain = type(self) is Variable
        return plain and pd.api.types.infer_dtype(frame[self.name]) == "boolean"

    def check_gaps(self, frame: pd.DataFrame) -> None:
        """Refuse to leave out rows with gaps, if R would keep some of them."""

    def check_levels(self) -> None:
        """Refuse the levels that were found, if its text says otherwise."""

    def learn(self, frame: pd.DataFrame) -> None:
        values = self.evaluate(frame)
        if self.is_logical:
            self.levels = list(_TRUTH)
        elif not isinstance(values, pd.Series):
            self.width = values.shape[1]
        elif frames.holds_levels(self.name, values):
            if not isinstance(values.dtype, pd.CategoricalDtype):
                frames.refuse_false_factor(self.name, values)
            self.levels = frames.find_levels(values)
            if len(self.levels) > MAX_LEVELS:
                raise InputError(
                    f"Column {self.name!r} has {len(self.levels):,} levels, and the limit is "
                    f"{MAX_LEVELS:,}. Drop it, or merge its rare levels."
                )
        elif str(values.dtype).lower() in ("float32", "float[pyarrow]"):
            self.precision = float(np.finfo(np.float32).eps)

    def learn_levels(self, frame: pd.DataFrame) -> None:
        """Take a factor's levels from other rows, and keep whatever else was learnt."""
        self.levels = None
        Variable.learn(self, frame)

    def unlearnt(self) -> "Variable":
        """Give it as it was before it saw any rows."""
        return type(self)(self.name, sums_to_zero=self.sums_to_zero, is_logical=self.is_logical)

    def read(self, frame: pd.DataFrame, strict: bool = True) -> Array:
        """Give a code for each row of a factor, or else a matrix of finite numbers.

        Unless `strict`, a level that it lacks has the code -1.
        """
        values = self.evaluate(frame)
        if self.is_logical:
            truths = frames.to_numbers(self.name, pd.Series(values))
            codes = np.where(np.isnan(truths), -1, truths != 0)
            values = pd.Series(pd.Categorical.from_codes(codes, pd.Index(_TRUTH)), frame.index)
        if self.levels is not None:
            return frames.to_codes(self.name, pd.Series(values), self.levels, strict)
        if isinstance(values, pd.Series):
            values = frames.to_numbers(self.name, values)[:, None]
        check_finite(values, lambda row, _: f"column {self.name!r}, at row {frame.index[row]}")
        return values

    def labels(self, full: bool) -> list[str]:
        """Name its columns. Unless `full`, a factor's first level is the reference and has none."""
        if self.levels is None:
            several = [f"{self.name}[{k + 1}]" for k in range(self.width)]
            return several if self.width > 1 else [self.name]
        if full or len(self.levels) == 1:
            return [f"{self.name}[{level}]" for level in self.levels]
        if self.is_logical and self.levels == list(_TRUTH):
            return [self.name]
        if self.sums_to_zero:
            return [f"{self.name}[S.{level}]" for level in self.levels[:-1]]
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]

    def size(self, full: bool) -> int:
        """Count its columns."""
        return self.width if self.levels is None else len(self.levels) - self.is_factor * (not full)

    def contrasts(self, full: bool) -> AnyMatrix:
        """Give a factor's columns, with a row for each level. For numbers, give the identity."""
        identity = sp.eye_array(self.size(True), format="csc")
        if full or not self.is_factor:
            return identity
        if not self.sums_to_zero:
            return identity[:, 1:]
        size = self.size(full)
        return sp.vstack([sp.eye_array(size), sp.csc_array(-np.ones((1, size)))], format="csc")


class Indicator(Variable):
    """A column that marks some cells of another. It reads them before they are replaced."""


@dataclass
class GapIndicator(Indicator):
    """A column that is 1 where another has a gap."""

    @classmethod
    def of(cls, column: str) -> "GapIndicator":
        return cls(f"missing({column})")

    @property
    def sources(self) -> list[str]:
        return [self.name.removeprefix("missing(").removesuffix(")")]

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        return frame[self.sources[0]].isna()


@dataclass
class CodeIndicator(Indicator):
    """A column that is 1 where another has a code for missing, such as -999."""

    column: str = ""
    code: float = 0.0

    @property
    def sources(self) -> list[str]:
        return [self.column]

    def unlearnt(self) -> "CodeIndicator":
        return self

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        values = frames.to_quantities(self.column, frame[self.column])
        return pd.Series(frames.is_among(values, [self.code]), frame.index)


def sources_of(variables: Sequence[Variable]) -> list[str]:
    """Name the columns that some variables read, once each."""
    return list(dict.fromkeys(name for variable in variables for name in variable.sources))
