"""Curves, labels and interactions as columns that are made from those of a design."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Mask, Matrix, Vector
from leastwise.data.formulas.date_parts import calendar_labels

_STEP = 20_000  # rows whose pieces are spelt out at once


class Pieces(NamedTuple):
    """Piece k is clip(design[:, columns[k]], lows[k], highs[k]) - centres[k]."""

    columns: Indices
    lows: Vector
    highs: Vector
    centres: Vector

    @classmethod
    def whole(cls, columns: Indices) -> "Pieces":
        """Give columns as they are."""
        ends = np.full(len(columns), np.inf)
        return cls(columns, -ends, ends, np.zeros(len(columns)))

    @classmethod
    def between(cls, column: int, knots: Vector) -> "Pieces":
        """Give the piece of one column between each knot and the next."""
        count = len(knots) - 1
        return cls(np.full(count, column), knots[:-1], knots[1:], np.zeros(count))

    def at(self, places: Any) -> "Pieces":
        return Pieces._make(each[places] for each in self)

    def values(self, design: AnyMatrix) -> Matrix:
        chosen = design[:, self.columns]
        values: Matrix = np.asarray(chosen.toarray() if sp.issparse(chosen) else chosen, np.float64)
        np.clip(values, self.lows, self.highs, out=values)
        values -= self.centres
        return values


def _column(design: AnyMatrix, j: int) -> Vector:
    return Pieces.whole(np.array([j])).values(design)[:, 0]


@dataclass(frozen=True, eq=False)
class Main:
    """The pieces of one input: a line, a curve, or some columns as they are."""

    pieces: Pieces

    @property
    def reads(self) -> Indices:
        return self.pieces.columns

    def renumbered(self, columns: Indices) -> "Main":
        return Main(self.pieces._replace(columns=columns.searchsorted(self.reads)))

    @cached_property
    def curve(self) -> tuple[Vector, Matrix] | None:
        """For a curve, its knots, and each piece (column) at each of them."""
        pieces = self.pieces
        if len(self.reads) < 3 or np.ptp(self.reads):
            return None
        knots = np.union1d(pieces.lows, pieces.highs)
        return knots, np.clip(knots[:, None], pieces.lows, pieces.highs) - pieces.centres

    def _matrix(self, design: AnyMatrix) -> AnyMatrix:
        if np.isinf(self.pieces.lows).all() and not self.pieces.centres.any():
            return design[:, self.reads]  # the levels of a factor stay sparse
        return self.pieces.values(design)

    def times(self, design: AnyMatrix, coef: Matrix) -> Matrix:
        if self.curve is None:
            return np.asarray(self._matrix(design) @ coef.T)
        knots, at_knots = self.curve
        x = _column(design, self.reads[0])
        return np.column_stack([np.interp(x, knots, each) for each in coef @ at_knots.T])

    def transposed_times(self, design: AnyMatrix, values: Matrix) -> Matrix:
        if self.curve is None:
            return np.asarray(self._matrix(design).T @ values)
        knots, at_knots = self.curve
        places = np.interp(_column(design, self.reads[0]), knots, np.arange(len(knots)))
        below = np.minimum(np.nan_to_num(places).astype(np.intp), len(knots) - 2)
        sums = [
            np.bincount(below, each * (below + 1 - places), len(knots))
            + np.bincount(below + 1, each * (places - below), len(knots))
            for each in values.T
        ]
        return np.asarray(at_knots.T @ np.column_stack(sums))


@dataclass(frozen=True, eq=False)
class Pair:
    """Column k is piece k of `first` times piece k of `second`."""

    first: Pieces
    second: Pieces

    @property
    def reads(self) -> Indices:
        return np.union1d(self.first.columns, self.second.columns)

    def renumbered(self, columns: Indices) -> "Pair":
        sides = self.first, self.second
        return Pair(*(side._replace(columns=columns.searchsorted(side.columns)) for side in sides))

    @cached_property
    def distinct(self) -> list[tuple[Pieces, Indices]]:
        """For each side, its different pieces, and which of them each column has."""
        found = []
        for side in (self.first, self.second):
            keys = np.rec.fromarrays(list(side))
            _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
            found.append((side.at(firsts), places))
        return found

    def transposed_times(self, design: AnyMatrix, values: Matrix) -> Matrix:
        (first, rows), (second, columns) = self.distinct
        left = first.values(design).T
        right = second.values(design)
        return np.column_stack([(left * each @ right)[rows, columns] for each in values.T])

    def times(self, design: AnyMatrix, coef: Matrix) -> Matrix:
        (first, rows), (second, columns) = self.distinct
        grids = np.zeros((len(coef), len(first.columns), len(second.columns)))
        grids[:, rows, columns] = coef
        return np.asarray(
            np.einsum("kib,ib->ik", first.values(design) @ grids, second.values(design))
        )


@dataclass(frozen=True, eq=False)
class Labels:
    """Column k marks the rows in which a column, or a `part` of its date, has `values[k]`."""

    column: int
    part: str
    values: Vector

    @property
    def reads(self) -> Indices:
        return np.array([self.column])

    def renumbered(self, columns: Indices) -> "Labels":
        return replace(self, column=int(columns.searchsorted(self.column)))

    def _matrix(self, design: AnyMatrix) -> AnyMatrix:
        labels = calendar_labels(self.part, _column(design, self.column))
        places = np.minimum(self.values.searchsorted(labels), len(self.values) - 1)
        marks = np.where(np.isnan(labels), np.nan, self.values[places] == labels)
        shape = len(labels), len(self.values)
        return sp.csr_array((marks, places, np.arange(len(labels) + 1)), shape)

    def times(self, design: AnyMatrix, coef: Matrix) -> Matrix:
        return np.asarray(self._matrix(design) @ coef.T)

    def transposed_times(self, design: AnyMatrix, values: Matrix) -> Matrix:
        return np.asarray(self._matrix(design).T @ values)


Part = Main | Pair | Labels


@dataclass(frozen=True, eq=False)
class Basis:
    """Each term's columns are made by its part."""

    parts: Sequence[Part]
    terms: Terms

    def held(self, columns: Indices, high: float) -> "Basis":
        """Give the basis whose lines, curves and pairs follow some columns no higher."""

        def cut(pieces: Pieces) -> Pieces:
            limits = np.where(np.isin(pieces.columns, columns), high, np.inf)
            return pieces._replace(
                lows=np.minimum(pieces.lows, limits), highs=np.minimum(pieces.highs, limits)
            )

        def of_part(part: Part) -> Part:
            if isinstance(part, Pair):
                return Pair(cut(part.first), cut(part.second))
            return Main(cut(part.pieces)) if isinstance(part, Main) else part

        return replace(self, parts=list(map(of_part, self.parts)))

    @cached_property
    def places(self) -> list[slice]:
        """Where each term's coefficients are."""
        starts = np.cumsum([0, *self.terms.sizes]).tolist()
        return list(map(slice, starts, starts[1:]))

    def reads(self, terms: Mask) -> Indices:
        """Give the columns of the design that some terms are made from."""
        columns = (self.parts[t].reads for t in np.flatnonzero(terms).tolist())
        return np.unique(np.concatenate([np.empty(0, np.intp), *columns]))

    def only(self, terms: Mask, columns: Indices) -> "Basis":
        """Give some of its terms, for a design that has only some rising `columns`."""
        parts = [self.parts[t].renumbered(columns) for t in np.flatnonzero(terms).tolist()]
        return Basis(parts, self.terms.only(terms))

    def with_knots(self, knots: Mapping[int, Vector]) -> tuple["Basis", Indices]:
        """Cut some lines into pieces. Give too the coefficient that each new one comes from."""
        parts = list(self.parts)
        terms = list(self.terms.named)
        repeats = np.ones(self.terms.sizes.sum(), np.intp)
        for t, at in knots.items():
            parts[t] = Main(Pieces.between(parts[t].reads[0], at))
            terms[t] = replace(terms[t], columns=terms[t].columns * (len(at) - 1))
            repeats[self.places[t]] = len(at) - 1
        return Basis(parts, Terms(terms)), np.arange(len(repeats)).repeat(repeats)

    def times(self, design: AnyMatrix, coef: Array) -> Array:
        """Multiply its columns by coefficients, which may have a row for each of several scores."""
        by_score = np.atleast_2d(coef)
        used = np.unique(self.terms.owners[by_score.any(axis=0)]).tolist()
        scores = np.zeros((design.shape[0], len(by_score)))
        for at, some in _runs(design):
            for t in used:
                scores[at] += self.parts[t].times(some, by_score[:, self.places[t]])
        return scores if coef.ndim > 1 else scores[:, 0]

    def transposed_times(self, design: AnyMatrix, values: Matrix) -> Matrix:
        """Give the sum over the rows of each of its columns (row) times each column of `values`."""
        sums = np.zeros((self.terms.sizes.sum(), values.shape[1]))
        for at, some in _runs(design):
            for part, place in zip(self.parts, self.places, strict=True):
                sums[place] += part.transposed_times(some, values[at])
        return sums


def _runs(design: AnyMatrix) -> Iterator[tuple[slice, AnyMatrix]]:
    is_sparse = sp.issparse(design)
    design = design.tocsr() if is_sparse and design.shape[0] > _STEP else design
    for start in range(0, design.shape[0], _STEP):
        at = slice(start, start + _STEP)
        some = design[at] if design.shape[0] > _STEP else design
        yield at, some.tocsc() if is_sparse else some
