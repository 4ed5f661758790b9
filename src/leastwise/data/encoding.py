"""The one input step: learn how a table becomes a design matrix, and replay that on new rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError
from leastwise.core.terms import Term, Terms
from leastwise.core.types import EPSILON, Array, Design, Table, Vector
from leastwise.data import frames
from leastwise.data.arrays import as_design, check_finite

MAX_LEVELS = 100_000
MAX_COLUMNS = 1_000_000
MAX_CELLS = 2_000_000_000  # stored numbers in a design that is built from a frame: 16 GB


@dataclass
class Variable:
    """A column of a frame, as numbers or as a factor."""

    name: str
    levels: list[str] | None = None
    width: int = 1
    precision: float = EPSILON

    @property
    def sources(self) -> list[str]:
        """The columns that it reads."""
        return [self.name]

    @property
    def learns(self) -> bool:
        """Whether its values, and not only its levels, depend on the training rows."""
        return False

    def evaluate(self, frame: pd.DataFrame) -> "pd.Series[Any] | Array":
        return frame[self.name]

    def learn(self, frame: pd.DataFrame) -> None:
        values = self.evaluate(frame)
        if not isinstance(values, pd.Series):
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

    def read(self, frame: pd.DataFrame) -> Array:
        """Give a code for each row of a factor, or else a matrix of finite numbers."""
        values = self.evaluate(frame)
        if self.levels is not None:
            return frames.to_codes(self.name, pd.Series(values), self.levels)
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
        return [f"{self.name}[T.{level}]" for level in self.levels[1:]]


def sources_of(variables: Sequence[Variable]) -> list[str]:
    """Name the columns that some variables read, once each."""
    return list(dict.fromkeys(name for variable in variables for name in variable.sources))


@dataclass
class Encoder:
    """Terms, each a product of variables. With no variables, an array passes through as it is."""

    n_features: int
    variables: list[Variable] = field(default_factory=list)
    products: list[list[tuple[int, bool]]] = field(default_factory=list)
    """For each term: its variables by position, and whether each keeps its reference level."""
    fills: dict[str, Any] = field(default_factory=dict)
    """What replaces a missing value in each column, where that was asked for."""

    @classmethod
    def learn(cls, X: Table, intercept: bool, checked: bool = True) -> tuple["Encoder", Design]:
        """Learn the encoding in which each column is a term, and apply it.

        Unless `checked`, an array may still hold cells that `transform` would refuse.
        """
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        if frame is None:
            design = as_design(X)
            encoder = cls(design.shape[1])
            return encoder, encoder.transform(design) if checked else design
        variables = [Variable(name) for name in frame.columns]
        for variable, dtype in zip(variables, frame.dtypes, strict=True):
            if dtype != np.float64:
                variable.learn(frame)
        encoder = cls.of_terms(variables, [[v] for v in range(len(variables))], intercept)
        return encoder, encoder.transform(frame)

    @classmethod
    def of_terms(
        cls, variables: list[Variable], terms: Sequence[Sequence[int]], intercept: bool
    ) -> "Encoder":
        """Code a factor by contrasts if the term without it is in the model, else in full."""
        present = {frozenset(term) for term in (*terms, *[()] * intercept)}
        products = []
        for term in terms:
            products.append([(v, frozenset(term) - {v} not in present) for v in term])
            if len(term) == 1 and variables[term[0]].levels is not None:
                present.add(frozenset())  # its indicators sum to an intercept
        return cls(len(sources_of(variables)), variables, products)

    @property
    def sources(self) -> list[str]:
        """The columns that a frame must have."""
        return sources_of(self.variables)

    def terms(self) -> Terms:
        if not self.variables:
            return Terms(self.n_features)
        terms = []
        for factors in self.products:
            names = [self.variables[v].name for v, _ in factors]
            labels = [self.variables[v].labels(full) for v, full in reversed(factors)]
            columns = tuple(":".join(reversed(parts)) for parts in product(*labels))
            terms.append(Term(":".join(names), columns, frozenset(names)))
        return Terms(terms)

    def rounding(self, X: Table) -> Vector | float:
        """Give the relative rounding of each design column, as the data stored it."""
        if not self.variables:
            single = getattr(X, "dtype", None) == np.float32
            return float(np.finfo(np.float32).eps) if single else EPSILON
        by_term = [sum(self.variables[v].precision for v, _ in term) for term in self.products]
        return np.repeat(by_term, [self._size(term) for term in self.products])

    def _size(self, term: list[tuple[int, bool]]) -> int:
        return prod(len(self.variables[v].labels(full)) for v, full in term)

    def transform(self, X: Table, owner: str = "the model") -> Design:
        """Give the design matrix. Frames are matched by name, and arrays by position."""
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        if frame is None and self._is_plain:
            return self._checked(X, owner)
        frame = frames.require_frame(X) if frame is None else frame
        if not self.variables:
            variables = [Variable(name) for name in frame.columns]
            by_position = self.of_terms(variables, [[v] for v in range(len(variables))], True)
            return self._checked(by_position.transform(frame), owner)
        frame = self._inputs(frame)
        dtypes = set(frame.dtypes)
        if not (self._is_plain and all(dtype.kind in "fiub" for dtype in dtypes)):
            return self._expand(frame)
        dtype = np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
        if all(isinstance(each, np.dtype) for each in dtypes):  # `na_value` would force a copy
            return self._checked(frame.to_numpy(dtype), owner, frame.index)
        return self._checked(frame.to_numpy(dtype, na_value=np.nan), owner, frame.index)

    @property
    def _is_plain(self) -> bool:
        """Whether each term is a numeric column as it stands."""
        numeric = all(type(v) is Variable and v.levels is None for v in self.variables)
        return numeric and all(len(term) == 1 for term in self.products)

    def _inputs(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give the columns that it reads, with their gaps filled; as a view where that can be."""
        if len(frame) == 0:
            raise InputError("The data has no rows.")
        sources = self.sources
        frames.require_columns(frame, sources)
        leading = sources == list(frame.columns[: len(sources)])
        return frames.filled(
            frame.iloc[:, : len(sources)] if leading else frame[sources], self.fills
        )

    def _checked(self, X: Table, owner: str, row_labels: "pd.Index[Any] | None" = None) -> Design:
        design = as_design(X)
        if design.shape[1] != self.n_features:
            raise InputError(
                f"X has {design.shape[1]} features, but {owner} is expecting {self.n_features} "
                "features as input. Pass the columns that it was fitted on."
            )

        def describe(row: int, column: int) -> str:
            name = repr(self.sources[column]) if self.variables else column
            return f"column {name}, at row {row if row_labels is None else row_labels[row]}"

        check_finite(design, describe)
        return design

    def _expand(self, frame: pd.DataFrame) -> Design:
        """Multiply out the terms, as a sparse matrix if factors make it mostly zeros."""
        sizes = [self._size(term) for term in self.products]
        per_row = sum(prod(self.variables[v].width for v, _ in term) for term in self.products)
        n, p = len(frame), sum(sizes)
        sparse = p > max(200, 8 * per_row)
        if p > MAX_COLUMNS or n * (per_row if sparse else p) > MAX_CELLS:
            widest = ":".join(self.variables[v].name for v, _ in self.products[np.argmax(sizes)])
            raise InputError(
                f"The design would have {n:,} rows by {p:,} columns, {max(sizes):,} of them from "
                f"{widest!r}. The limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} stored "
                "numbers. Drop terms, or merge rare levels."
            )
        read = [variable.read(frame) for variable in self.variables]
        dense = np.zeros((0 if sparse else n, p), order="F")
        pieces = []
        start = 0
        for term, size in zip(self.products, sizes, strict=True):
            values, columns = self._entries(term, read)
            if sparse:
                rows, at = np.nonzero(values)
                pieces.append(
                    sp.csc_array((values[rows, at], (rows, columns[rows, at])), (n, size))
                )
            elif values.shape[1] == size and all(read[v].ndim == 2 for v, _ in term):
                dense[:, start : start + size] = values
            else:
                np.put_along_axis(dense[:, start : start + size], columns, values, axis=1)
            start += size
        return as_design(sp.hstack(pieces, format="csc")) if sparse else dense

    def _entries(self, term: list[tuple[int, bool]], read: list[Array]) -> tuple[Array, Array]:
        """Give each row's values in a term, and their columns. The first variable runs fastest."""
        n = len(read[0])
        values = np.ones((n, 1))
        columns = np.zeros((n, 1), np.intp)
        stride = 1
        for v, full in term:
            levels = self.variables[v].levels
            size = len(self.variables[v].labels(full))
            if levels is None:
                values = (read[v][:, :, None] * values[:, None]).reshape(n, -1)
                columns = (stride * np.arange(size)[:, None] + columns[:, None]).reshape(n, -1)
            else:
                codes = read[v][:, None] - (len(levels) - size)
                values = values * (codes >= 0)
                columns = columns + stride * np.maximum(codes, 0)
            stride *= size
        return values, columns
