"""The blocks of an additive model, and where each one's coefficients are.

They come in this order: the features of the axes, the intercept, the plain columns, the pairs, and
the large factors. All but the last are the core of the equations.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.additive.axes import Axis, Features
from leastwise.additive.survey import Survey
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.shrinkage.variances import N_PROFILES, Blocks


class Block(NamedTuple):
    kind: str
    """It is "intercept", "line", "curve", "levels", "written", "pair" or "labels"."""
    axes: tuple[int, ...] = ()
    term: int = -1
    """For plain columns, the term that they are."""


def side_of(axis: Axis) -> Features:
    assert axis.side is not None
    return axis.side


def pair_profiles(first: Axis, second: Axis) -> Matrix:
    products = side_of(first).profiles[:, :, None] * side_of(second).profiles[:, None]
    return products.reshape(N_PROFILES, -1)


def as_blocks(profiles: list[Matrix], kinds: list[str]) -> Blocks:
    starts = np.cumsum([0, *(each.shape[1] for each in profiles)])
    joined = np.hstack(profiles)
    differ = np.logical_or.reduceat(joined[0] != joined[-1], starts[:-1])
    return Blocks(starts, joined, np.where(differ, N_PROFILES, 1), np.array(kinds))


@dataclass(frozen=True, eq=False)
class Layout:
    survey: Survey
    pairs: tuple[tuple[int, int], ...]
    large: tuple[int, ...]
    """The axes that have a coefficient for each node."""

    @property
    def axes(self) -> list[Axis]:
        return self.survey.axes

    @cached_property
    def small(self) -> list[int]:
        """The axes that have features."""
        return [a for a, axis in enumerate(self.axes) if axis.blocks]

    @cached_property
    def features(self) -> list[Matrix]:
        """All the features of each of those, side by side."""
        by_axis = (self.axes[a].blocks.values() for a in self.small)
        return [np.hstack([features.values for features in each]) for each in by_axis]

    @cached_property
    def _profiles(self) -> dict[Block, Matrix]:
        def equal(size: int, share: float) -> Matrix:
            return np.full((N_PROFILES, size), share)

        found = {
            Block(kind, (a,)): features.profiles
            for a in self.small
            for kind, features in self.axes[a].blocks.items()
        }
        found[Block("intercept")] = equal(1, 0.0)
        for t, size in zip(*np.unique(self.survey.plain.terms, return_counts=True), strict=True):
            kind = "line" if self.survey.is_number[t] else "written"
            found[Block(kind, (), int(t))] = equal(size, 1 / size)
        for a, b in self.pairs:
            found[Block("pair", (a, b))] = pair_profiles(self.axes[a], self.axes[b])
        for a in self.large:
            kind = "levels" if self.axes[a].kind == "levels" else "labels"
            found[Block(kind, (a,))] = equal(len(self.axes[a].nodes), 1.0)
        return found

    @cached_property
    def blocks(self) -> Blocks:
        return as_blocks(list(self._profiles.values()), [block.kind for block in self._profiles])

    @cached_property
    def places(self) -> dict[Block, slice]:
        starts = self.blocks.starts.tolist()
        return dict(zip(self._profiles, map(slice, starts, starts[1:]), strict=False))

    @property
    def size(self) -> int:
        return int(self.blocks.starts[-1])

    @property
    def intercept(self) -> int:
        return int(self.places[Block("intercept")].start)

    @property
    def plain(self) -> slice:
        """Where the intercept and the plain columns are."""
        return slice(self.intercept, self.intercept + 1 + len(self.survey.plain.terms))

    @cached_property
    def core_size(self) -> int:
        return self.size - sum(len(self.axes[a].nodes) for a in self.large)

    def carried(self, before: "Layout", values: Matrix, new: Matrix | float) -> Matrix:
        """Move values for each coefficient from another layout. A new block takes `new` ones."""
        moved = np.array(np.broadcast_to(new, (len(values), self.size)))
        for block, at in self.places.items():
            if block in before.places:
                moved[:, at] = values[:, before.places[block]]
        return moved

    def of_axis(self, a: int) -> slice:
        """Give where the features of a small axis are."""
        first, *others = (self.places[Block(kind, (a,))] for kind in self.axes[a].blocks)
        return slice(first.start, [first, *others][-1].stop)

    @cached_property
    def _parts(self) -> list[tuple[slice, slice, Array | None, Array | None]]:
        """For each table: its coefficients, its cells, and the features of its one or two axes."""
        parts: list[tuple[slice, Array | None, Array | None]] = [
            (self.of_axis(a), features, None)
            for a, features in zip(self.small, self.features, strict=True)
        ]
        for a, b in self.pairs:
            sides = side_of(self.axes[a]).values, side_of(self.axes[b]).values
            parts.append((self.places[Block("pair", (a, b))], *sides))
        ends = list(self.places.values())[len(self.places) - len(self.large) :]
        parts += [(at, None, None) for at in ends]
        starts = [*self.plan[:, 2].tolist(), self.n_cells]
        cells = map(slice, starts, starts[1:])
        return [(at, where, *sides) for (at, *sides), where in zip(parts, cells, strict=True)]  # type: ignore[misc]

    @cached_property
    def _shapes(self) -> Indices:
        """For each table: its axis, its second axis or -1, and the nodes that it has on each."""
        counts = [len(axis.nodes) + 1 for axis in self.axes] + [1]
        axes = [*((a, -1) for a in self.small), *self.pairs, *((a, -1) for a in self.large)]
        return np.array([(a, b, counts[a], counts[b]) for a, b in axes], np.intp).reshape(-1, 4)

    @cached_property
    def plan(self) -> Indices:
        """The tables, as `kernels.look_up` takes them."""
        first, second, heights, widths = self._shapes.T
        sizes = heights * widths
        return np.column_stack([first, second, sizes.cumsum() - sizes, widths])

    @property
    def n_cells(self) -> int:
        return int(self._shapes[:, 2] @ self._shapes[:, 3])

    def tables(self, coef: Vector) -> Vector:
        """Give the values at the nodes that one score's coefficients make."""
        tables = np.zeros(self.n_cells)
        for at, cells, first, second in self._parts:
            if first is None:
                tables[cells][:-1] = coef[at]
            elif second is None:
                tables[cells] = first @ coef[at]
            else:
                tables[cells] = (first @ coef[at].reshape(first.shape[1], -1) @ second.T).ravel()
        return tables

    def gradient(self, tables: Vector) -> Vector:
        """Turn sums at the nodes into sums by coefficient. This is the transpose of `tables`."""
        sums = np.zeros(self.size)
        for at, cells, first, second in self._parts:
            if first is None:
                sums[at] = tables[cells][:-1]
            elif second is None:
                sums[at] = tables[cells] @ first
            else:
                sums[at] = (first.T @ tables[cells].reshape(len(first), -1) @ second).ravel()
        return sums
