"""The names of a design's columns, and their grouping into terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from leastwise.core.types import Array, Indices


@dataclass(frozen=True)
class Term:
    """A predictor as people think of it: a number, a whole factor, or an interaction."""

    name: str
    columns: tuple[str, ...]
    variables: frozenset[str] = frozenset()
    """What a formula multiplied to make it. A term contains those whose factors are a subset."""


class Terms:
    """Terms in the order of their columns. An array's columns are called x0, x1 and so on."""

    def __init__(self, terms: Sequence[Term] | int) -> None:
        # Plain arrays can have millions of columns, so their names are made when asked for.
        self._terms = None if isinstance(terms, int) else tuple(terms)
        self.sizes: Indices = (
            np.ones(terms, np.intp)
            if isinstance(terms, int)
            else np.array([len(term.columns) for term in terms], np.intp)
        )

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def owners(self) -> Indices:
        """The position of each column's term."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def names(self) -> list[str]:
        if self._terms is None:
            return [f"x{j}" for j in range(len(self))]
        return [term.name for term in self._terms]

    @property
    def column_names(self) -> list[str]:
        if self._terms is None:
            return self.names
        return [column for term in self._terms for column in term.columns]

    @property
    def named(self) -> Sequence[Term]:
        """The terms, unless they are only the columns of an array."""
        return self._terms or ()

    def only(self, kept: Array) -> "Terms":
        """Give the terms that a mask keeps."""
        if self._terms is None:
            return Terms(int(kept.sum()))
        return Terms([term for term, keep in zip(self._terms, kept, strict=True) if keep])

    def margins(self) -> list[list[int]]:
        """Give, for each term, the terms that it contains: a and b for a:b."""
        if self._terms is None:
            return [[] for _ in range(len(self))]
        place = {term.variables: t for t, term in enumerate(self._terms)}
        return [
            [
                place[part]
                for size in range(1, len(term.variables))
                for part in map(frozenset, combinations(sorted(term.variables), size))
                if part in place
            ]
            for term in self._terms
        ]

    def used_by(self, coef: Array) -> list[str]:
        """Name the terms that have a non-zero coefficient."""
        used = np.bincount(self.owners, np.atleast_2d(coef).any(axis=0)).nonzero()[0].tolist()
        return [f"x{t}" if self._terms is None else self._terms[t].name for t in used]
