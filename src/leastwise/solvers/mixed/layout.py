"""Random terms as one sparse design, and the free numbers of their covariances.

A term's effects are a lower triangle times independent standard normals, so that a variance of 0
is an ordinary point. Each term's slopes are first made uncorrelated over the rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from leastwise.core.types import Indices, Matrix, Vector, reciprocal
from leastwise.solvers.factorization import invert_upper
from leastwise.solvers.mixed.cholesky import Pattern


class RandomDesign(NamedTuple):
    codes: Indices
    """Each row's group. Every group has a row."""
    slopes: Matrix
    """The columns whose coefficients vary by group. They are not dependent."""


class Layout:
    """The terms with the most groups come first, and within them the groups of fewest rows."""

    def __init__(self, terms: Sequence[RandomDesign], information: Vector) -> None:
        n = len(information)
        counts = [np.bincount(term.codes) for term in terms]
        widths = [term.slopes.shape[1] for term in terms]
        self.slots = [slice(0)] * len(terms)
        """Each term's entries in a row."""
        self.places: list[Indices] = [np.empty(0, np.intp)] * len(terms)
        """Each term's coefficients, with a row for each group."""
        self.slopes = np.empty((n, sum(widths)))
        self.whitening = np.zeros((sum(widths), sum(widths)))
        columns = np.empty(self.slopes.shape, np.intp)
        is_free = np.zeros(self.whitening.shape, np.bool_)
        n_groups = np.empty(sum(widths))
        slot = size = 0
        for t in sorted(range(len(terms)), key=lambda t: -len(counts[t])):
            codes, slopes = terms[t]
            at = self.slots[t] = slice(slot, slot + widths[t])
            ranks = counts[t].argsort(kind="stable").argsort()
            self.places[t] = size + widths[t] * ranks[:, None] + np.arange(widths[t])
            columns[:, at] = self.places[t][codes]
            scaled = slopes * np.sqrt(information / len(counts[t]))[:, None]
            self.whitening[at, at] = invert_upper(np.asarray(np.linalg.qr(scaled, mode="r")))
            self.slopes[:, at] = slopes @ self.whitening[at, at]
            is_free[at, at] = np.tri(widths[t], dtype=np.bool_)
            n_groups[at] = len(counts[t])
            slot += widths[t]
            size += self.places[t].size
        self.pattern = Pattern(columns, size)
        self.free = np.nonzero(is_free)
        # On this scale, the criterion's second derivatives are near 1 whatever the data.
        self.units = 1 / np.sqrt(4 * n_groups[self.free[0]])
        self._information = information

    def start(self, residuals: Vector) -> Vector:
        """Guess each variance, as if it were alone, from the groups' weighted residuals."""
        dispersion = np.mean(residuals**2 * reciprocal(self._information)) or 1.0
        guesses = np.zeros(self.whitening.shape)
        for slot, (places, slopes) in enumerate(
            zip(self.pattern.columns.T, self.slopes.T, strict=True)
        ):
            sums, sizes = (
                np.bincount(places, slopes * each)
                for each in (residuals, self._information * slopes)
            )
            guesses[slot, slot] = np.sqrt(
                max((sums @ sums / dispersion - sizes.sum()) / (sizes @ sizes), 0.5)
            )
        return np.asarray(np.arcsinh(guesses[self.free]) / self.units)

    def root(self, parameters: Vector) -> Matrix:
        """Give the triangles of all the terms, along the diagonal of one matrix."""
        root = np.zeros(self.whitening.shape)
        root[self.free] = np.sinh(np.clip(self.units * parameters, -18, 18))
        return root

    def gradient(self, parameters: Vector, by_entry: Matrix) -> Vector:
        """Turn the derivatives by each row's entries into those by the parameters."""
        slopes = self.units * np.cosh(np.clip(self.units * parameters, -18, 18))
        return np.asarray((self.slopes.T @ by_entry)[self.free] * slopes)
