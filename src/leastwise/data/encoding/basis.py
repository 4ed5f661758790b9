"""Curves and interactions as columns: pieces of a design's columns, and products of two pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Mask, Matrix, Vector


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

    @classmethod
    def joined(cls, parts: Sequence["Pieces"]) -> "Pieces":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def at(self, places: Any) -> "Pieces":
        return Pieces._make(each[places] for each in self)

    def values(self, design: AnyMatrix) -> Matrix:
        chosen = design[:, self.columns]
        values: Matrix = np.asarray(chosen.toarray() if sp.issparse(chosen) else chosen, np.float64)
        np.clip(values, self.lows, self.highs, out=values)
        values -= self.centres
        return values


@dataclass(frozen=True, eq=False)
class Basis:
    """A column is a piece of `first`. The last few are each multiplied by a piece of `second`."""

    first: Pieces
    second: Pieces
    terms: Terms

    @property
    def n_plain(self) -> int:
        """Count the columns that are not products."""
        return len(self.first.columns) - len(self.second.columns)

    def reads(self, used: Any) -> Indices:
        """Give the columns of the design that some of its own columns are made from."""
        return np.union1d(self.first.columns[used], self.second.columns[used[self.n_plain :]])

    def only(self, terms: Mask, columns: Indices) -> "Basis":
        """Give some of its terms, for a design that has only some rising `columns`."""
        kept = terms[self.terms.owners]
        parts = self.first.at(kept), self.second.at(kept[self.n_plain :])
        first, second = (p._replace(columns=columns.searchsorted(p.columns)) for p in parts)
        return Basis(first, second, self.terms.only(terms))

    def values(self, design: AnyMatrix, places: Indices) -> Matrix:
        """Give the columns at some rising places."""
        values = self.first.at(places).values(design)
        paired = places[places >= self.n_plain]
        values[:, len(places) - len(paired) :] *= self.second.at(paired - self.n_plain).values(
            design
        )
        return values

    def times(self, design: AnyMatrix, coef: Array) -> Array:
        """Multiply its columns by coefficients, which may have a row for each of several scores."""
        places = np.flatnonzero(np.atleast_2d(coef).any(axis=0))
        design = design.tocsr() if sp.issparse(design) else design
        step = 1 + 1_000_000 // (1 + len(places))
        weights = np.ascontiguousarray(coef[..., places].T)
        starts = range(0, design.shape[0], step)
        return np.concatenate(
            [self.values(design[at : at + step], places) @ weights for at in starts]
        )
