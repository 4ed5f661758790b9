"""The Hessian of a group problem, with each group rotated to the eigenbasis of its own block."""

from typing import NamedTuple

import numpy as np

from leastwise.core.matrix.base import StandardizedMatrix
from leastwise.core.simd import aligned_zeros, padded
from leastwise.core.threads import parallel_map, spans
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.penalties.block_matrices import BlockDiagonal, by_size, eigenbases
from leastwise.solvers.penalties.groups import GroupPenalty


class Curvature(NamedTuple):
    """The Hessian by `rotation @ x` is `M[rows]` if `whole`, and otherwise `M[rows] @ M[rows].T`.

    The rows of M are padded with zeros.
    """

    M: Array
    rows: Indices
    whole: bool
    rotation: BlockDiagonal
    values: Vector
    """Its diagonal."""


def rotated_hessian(hessian: Matrix, starts: Indices) -> Curvature:
    values, stacks = np.empty(len(hessian)), []
    for at in by_size(starts[:-1], np.diff(starts)):
        values[at], bases = eigenbases(hessian[at[:, :, None], at[:, None]])
        if at.shape[1] > 1:
            stacks.append((at, bases))
    rotation = BlockDiagonal(stacks)
    M = aligned_zeros((len(hessian), padded(len(hessian))), np.float64)
    M[:, : len(hessian)] = rotation @ (rotation @ hessian).T
    return Curvature(M, np.arange(len(hessian)), True, rotation, values)


class RotatedColumns:
    """A root of squared error's Hessian, which grows as groups are first used.

    It is kept in float32, which halves the cost of a sweep. Its error is relative to a step, so
    the next step, from an exact gradient, removes it. Position 0 is the intercept, which is fixed,
    and position j is column `order[j - 1]`, scaled and then mixed with the others of its group.
    """

    def __init__(self, columns: StandardizedMatrix, penalty: GroupPenalty) -> None:
        self._columns = columns
        self._order = penalty.order
        self._scale = scale = penalty.image.scale[:, 0]
        self._mixing = penalty.image.mixing
        self._starts = penalty.starts[:-1]
        self._counts = np.diff(penalty.starts)
        self._M = np.zeros((1, padded(len(columns.target))), np.float32)
        self._rows = np.zeros(len(scale), np.intp)
        self._values = np.zeros(len(scale))
        self._count = 1
        self._stacks: dict[int, tuple[Indices, Array]] = {}

    def curvature(self, groups: Mask) -> Curvature:
        new = np.flatnonzero(groups & (self._rows[self._starts] == 0))[1:]
        for at in by_size(self._starts[new], self._counts[new]):
            self._add(at)
        kept = groups.repeat(self._counts)
        rotation = BlockDiagonal(list(self._stacks.values())).within(kept)
        return Curvature(self._M, self._rows[kept], False, rotation, self._values[kept])

    def _add(self, at: Indices) -> None:
        """Turn and store groups of one size."""
        known = self._count
        size = at.shape[1]
        n = len(self._columns.target)
        self._rows[at] = known + np.arange(at.size).reshape(at.shape)
        self._count += at.size
        if self._count > len(self._M):
            old = self._M
            capacity = min(self._count * 3 // 2, len(self._rows))
            self._M = aligned_zeros((capacity, padded(n)), np.float32)
            self._M[:known] = old[:known]
        stored = self._M[known : self._count].reshape(len(at), size, -1)[:, :, :n]
        images = self._scale[at][:, None] * np.eye(size)
        for places, blocks in self._mixing.stacks:
            if places.shape[1] == size:
                images = blocks[places[:, 0].searchsorted(at[:, 0])] @ images

        def fill(part: slice) -> Array:
            columns = self._columns.take(self._order[at[part].ravel() - 1]).reshape(-1, size, n)
            columns *= self._columns.root
            columns = images[part] @ columns
            self._values[at[part]], bases = eigenbases(columns @ columns.transpose(0, 2, 1))
            stored[part] = bases @ columns
            return bases

        bases = np.concatenate(parallel_map(fill, spans(len(at), at.size * n // 60_000)))
        if size > 1:
            before = self._stacks.get(size, (at[:0], bases[:0]))
            self._stacks[size] = np.concatenate([before[0], at]), np.concatenate([before[1], bases])
