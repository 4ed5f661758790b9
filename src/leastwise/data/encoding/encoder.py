"""The one input step: learn how a table becomes a design matrix, and replay that on new rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.design import Design
from leastwise.core.errors import InputError
from leastwise.core.terms import Term, Terms
from leastwise.core.types import EPSILON, AnyMatrix, Indices, Table, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_design, check_finite
from leastwise.data.columns.column import Column
from leastwise.data.columns.replay import read_columns, recoded
from leastwise.data.encoding.products import Product, multiplied_out
from leastwise.data.formulas.checks import refuse_what_r_leaves_out
from leastwise.data.formulas.variables import Indicator, Variable, sources_of

MAX_COLUMNS = 1_000_000
MAX_ENTRIES = 2_000_000_000  # stored numbers in a design that is built from a frame: 16 GB

LevelShares = dict[str, dict[str, float]]
Mixtures = Callable[[Variable], Vector]
"""Gives a weight for each of a factor's levels."""


@dataclass
class Encoder:
    """Terms, each a product of variables. With no variables, an array passes through as it is."""

    n_features: int
    variables: list[Variable] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    """The runs of columns in the design. Most terms are one product."""
    fills: dict[str, Any] = field(default_factory=dict)
    """What replaces a missing value in each column, where that was asked for."""
    margins: list[int] = field(default_factory=list)
    """The products that stand in for an absent margin, as part of the term that follows them."""
    columns: dict[str, Column] = field(default_factory=dict)
    """What was decided about each input, in a fit by name."""

    @classmethod
    def learn(cls, X: Table, intercept: bool, checked: bool = True) -> tuple["Encoder", Design]:
        """Learn the encoding in which each column is a term, and apply it.

        Unless `checked`, an array may still hold cells that `transform` would refuse.
        """
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        if frame is None:
            matrix = as_design(X)
            encoder = cls(matrix.shape[1])
            return encoder, encoder.design(matrix) if checked else Design.of(matrix)
        variables = [Variable(name) for name in frame.columns]
        for variable, dtype in zip(variables, frame.dtypes, strict=True):
            if dtype != np.float64:
                variable.learn(frame)
        encoder = cls.of_terms(variables, [[v] for v in range(len(variables))], intercept)
        return encoder, encoder.design(frame)

    @classmethod
    def of_terms(
        cls, variables: list[Variable], terms: Sequence[Sequence[int]], intercept: bool
    ) -> "Encoder":
        """Code each term so that it adds just what the terms before it do not span."""
        spanned: set[frozenset[int]] = {frozenset()} if intercept else set()
        encoder = cls(len(sources_of(variables)), variables)
        for term in terms:
            *margins, whole = _new_products(variables, term, spanned)
            encoder.add_term(margins, whole)
        if any(variables[v].is_factor for term in terms if len(term) > 1 for v in term):
            refuse_what_r_leaves_out(variables, terms, intercept, spanned)
        return encoder

    def add_term(self, margins: list[Product], whole: Product) -> None:
        self.margins += range(len(self.products), len(self.products) + len(margins))
        self.products += [*margins, whole]

    def by_term(self) -> list[list[Product]]:
        """Give each term's products. The last has all the term's variables."""
        margins, terms = set(self.margins), []
        pending: list[Product] = []
        for place, each in enumerate(self.products):
            pending.append(each)
            if place not in margins:
                terms.append(pending)
                pending = []
        return terms

    @property
    def sources(self) -> list[str]:
        """The columns that a frame must have."""
        return sources_of(self.variables)

    def terms(self) -> Terms:
        if not self.variables:
            return Terms(self.n_features)
        terms = []
        for products in self.by_term():
            names = [self.variables[v].name for v, _ in products[-1]]
            columns = tuple(name for each in products for name in self._labels(each))
            terms.append(Term(":".join(names), columns, frozenset(names)))
        return Terms(terms)

    def _labels(self, factors: Product) -> list[str]:
        labels = [self.variables[v].labels(full) for v, full in reversed(factors)]
        return [":".join(reversed(parts)) for parts in product(*labels)]

    def rounding(self, X: Table) -> Vector | float:
        """Give the relative rounding of each design column, as the data stored it."""
        if not self.variables:
            single = getattr(X, "dtype", None) == np.float32
            return float(np.finfo(np.float32).eps) if single else EPSILON
        by_term = [sum(self.variables[v].precision for v, _ in term) for term in self.products]
        return np.repeat(by_term, [self.size(term) for term in self.products])

    def size(self, factors: Product) -> int:
        """Count the columns of a product."""
        return prod(self.variables[v].size(full) for v, full in factors)

    def term_sources(self) -> list[list[str]]:
        """Give the columns that each term reads."""
        return [sources_of([self.variables[v] for v, _ in each[-1]]) for each in self.by_term()]

    def only(self, terms: Indices) -> "Encoder":
        """Give the encoder of some of its terms, which reads no other column."""
        by_term = self.by_term()
        chosen = [by_term[t] for t in terms]
        places = {v: k for k, v in enumerate(sorted({v for each in chosen for v, _ in each[-1]}))}
        variables = [self.variables[v] for v in places]
        sources = sources_of(variables)
        fills = {name: self.fills[name] for name in sources if name in self.fills}
        columns = {name: self.columns[name] for name in sources if name in self.columns}
        encoder = Encoder(len(sources), variables, fills=fills, columns=columns)
        for products in chosen:
            *margins, whole = ([(places[v], full) for v, full in each] for each in products)
            encoder.add_term(margins, whole)
        return encoder

    def prepared(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Give a frame as the variables read it, from one whose cells have been read."""
        return frames.filled(recoded(frame, self.columns), self.fills)

    def level_shares(self, X: Table, weights: Vector | None) -> LevelShares:
        """Give the share of the weight that each level of each factor has in some rows."""
        if not (factors := [v for v in self.variables if v.levels is not None]):
            return {}
        frame = self.prepared(read_columns(frames.require_frame(X), self.columns))
        shares = {}
        for variable in factors:
            sums = np.bincount(variable.read(frame), weights, variable.size(True))
            shares[variable.name] = dict(
                zip(variable.levels or [], (sums / sums.sum()).tolist(), strict=True)
            )
        return shares

    def transform(
        self, X: Table, owner: str = "the model", unknown: Mixtures | None = None
    ) -> AnyMatrix:
        """Give the design as a plain matrix."""
        return self.design(X, owner, unknown).to_matrix()

    def design(self, X: Table, owner: str = "the model", unknown: Mixtures | None = None) -> Design:
        """Give the design in blocks. Frames are matched by name, and arrays by position.

        A level that training did not see is refused, or is the mixture that `unknown` gives.
        """
        frame = None if isinstance(X, np.ndarray) else frames.as_frame(X)
        if frame is None and self._is_plain:
            return self._checked(X, owner)
        frame = frames.require_frame(X) if frame is None else frame
        if not self.n_features:  # the formula has only an intercept
            return Design.of(np.zeros((len(frame), 0)))
        if not self.variables:
            variables = [Variable(name) for name in frame.columns]
            by_position = self.of_terms(variables, [[v] for v in range(len(variables))], True)
            return self._checked(by_position.transform(frame), owner)
        given = read_columns(self._inputs(frame), self.columns)
        frame = self.prepared(given)
        dtypes = set(frame.dtypes)
        if not (self._is_plain and all(dtype.kind in "fiub" for dtype in dtypes)):
            return self._expand(frame, given, unknown)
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
        """Give the columns that it reads, as a view where that can be."""
        if len(frame) == 0:
            raise InputError("The data has no rows.")
        sources = self.sources
        frames.require_columns(frame, sources)
        leading = sources == list(frame.columns[: len(sources)])
        return frame.iloc[:, : len(sources)] if leading else frame[sources]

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
        return Design.of(design)

    def _expand(
        self, frame: pd.DataFrame, unfilled: pd.DataFrame, unknown: Mixtures | None
    ) -> Design:
        """Multiply out the terms. Factors stay codes where their columns would be mostly zeros."""
        sizes = [self.size(term) for term in self.products]
        widths = [v.size(False) if v.sums_to_zero else v.width for v in self.variables]
        per_row = sum(prod(widths[v] for v, _ in term) for term in self.products)
        n, p = len(frame), sum(sizes)
        sparse = p > max(200, 8 * per_row)
        if p > MAX_COLUMNS or n * (per_row if sparse else p) > MAX_ENTRIES:
            widest = ":".join(self.variables[v].name for v, _ in self.products[np.argmax(sizes)])
            raise InputError(
                f"The design would have {n:,} rows by {p:,} columns, {max(sizes):,} of them from "
                f"{widest!r}. The limits are {MAX_COLUMNS:,} columns and {MAX_ENTRIES:,} stored "
                "numbers. Drop terms, or merge rare levels."
            )
        read = [
            v.read(unfilled if isinstance(v, Indicator) else frame, strict=unknown is None)
            for v in self.variables
        ]
        new = [v for v, cells in enumerate(read) if unknown and cells.ndim == 1 and cells.min() < 0]
        multiply = partial(multiplied_out, self.variables, self.products, sizes, sparse)
        if unknown is None or not new:
            return multiply(read)
        odd = np.any([read[v] < 0 for v in new], axis=0)
        mixed = [cells[odd] for cells in read]
        for v in new:
            mixture = unknown(self.variables[v])
            known = mixed[v][:, None] == np.arange(len(mixture))
            mixed[v] = np.where(mixed[v][:, None] < 0, mixture, known)
        parts = [
            multiply(each).to_matrix()
            for each in ([cells[~odd] for cells in read], mixed)
            if len(each[0])
        ]
        order = odd.argsort(kind="stable").argsort()
        if not sparse:
            return Design.of(np.vstack(parts)[order])
        return Design.of(as_design(sp.vstack(list(map(sp.csr_array, parts)))[order]))


def _new_products(
    variables: list[Variable], term: Sequence[int], spanned: set[frozenset[int]]
) -> list[Product]:
    """Give the products that a term adds to those `spanned`, and mark them as spanned.

    A term spans the contrasts of every subset of its factors, each times its numbers. Two such
    subsets that differ by one factor join into a product with a column for every level of it.
    """
    factors = [v for v in term if variables[v].is_factor]
    numbers = frozenset(term) - set(factors)
    if factors and prod(variables[v].size(True) for v in term) > 2 * MAX_COLUMNS:
        raise InputError(
            f"{':'.join(variables[v].name for v in term)!r} has too many combinations of levels. "
            f"The limit is {MAX_COLUMNS:,} columns. Drop the term, or merge rare levels."
        )
    subsets = (
        numbers.union(some) for k in range(len(factors) + 1) for some in combinations(factors, k)
    )
    # From the variables of each new product to those of them that have every level.
    new: dict[frozenset[int], frozenset[int]] = {
        s: frozenset() for s in subsets if s not in spanned
    }
    spanned.update(new)
    for v in reversed(factors):
        for subset in [each for each in new if v in each]:
            if new.get(subset - {v}) == new[subset]:
                new[subset] = new.pop(subset - {v}) | {v}
    return [[(v, v in full) for v in term if v in subset] for subset, full in new.items()]
