"""Block-diagonal matrices with many small blocks, and vectors that are cut into groups."""

from dataclasses import dataclass

import numpy as np

from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal


def group_norms(xs: Array, starts: Indices) -> Array:
    """Give the length of each group, along the last axis. `starts` ends with that axis's size."""
    if len(starts) > xs.shape[-1]:
        return np.abs(xs)
    return np.sqrt(np.add.reduceat(xs * xs, starts[:-1], axis=-1))


def group_slopes(l1_thresholds: Matrix, xs: Matrix, gradients: Matrix, starts: Indices) -> Matrix:
    """Give the steepest way down of loss + Σ kink_g |x_g|₂, for each row."""
    counts = np.diff(starts)
    lengths = group_norms(xs, starts)
    slopes = gradients - xs * (l1_thresholds * reciprocal(lengths)).repeat(counts, axis=1)
    beyond = np.maximum(1 - l1_thresholds * reciprocal(group_norms(gradients, starts)), 0.0)
    return np.asarray(slopes * np.where(lengths > 0, 1.0, beyond).repeat(counts, axis=1))


def by_size(starts: Indices, counts: Indices) -> list[Indices]:
    """Give the positions of groups' members: an array for each size, with a row for each group."""
    return [starts[counts == count, None] + np.arange(count) for count in np.unique(counts)]


@dataclass(frozen=True)
class BlockDiagonal:
    """Stacks of equal blocks, each with its positions. Elsewhere the matrix is the identity."""

    stacks: list[tuple[Indices, Array]]

    def __matmul__(self, matrix: Matrix) -> Matrix:
        product = matrix.copy()
        for at, blocks in self.stacks:
            product[at] = blocks @ matrix[at]
        return product

    def transposed(self) -> "BlockDiagonal":
        return BlockDiagonal([(at, blocks.transpose(0, 2, 1)) for at, blocks in self.stacks])

    def within(self, kept: Mask) -> "BlockDiagonal":
        """Give the matrix on some positions, which cut no block."""
        renumbered, stacks = kept.cumsum() - 1, []
        for at, blocks in self.stacks:
            inside = kept[at[:, 0]]
            stacks.append((renumbered[at[inside]], blocks[inside]))
        return BlockDiagonal(stacks)


def eigenbases(blocks: Array) -> tuple[Vector, Array]:
    """Give each block's eigenvalues, those lost in rounding as 0, and its eigenvectors as rows."""
    # With the largest column first, LAPACK keeps the digits of columns that are far smaller.
    lengths = np.sqrt(np.abs(np.einsum("gjj->gj", blocks)))
    order = np.argsort(-lengths, axis=1)
    each = np.arange(len(blocks))[:, None]
    values, vectors = np.linalg.eigh(blocks[each[:, None], order[:, :, None], order[:, None]])
    bases = vectors[each, order.argsort(axis=1)].transpose(0, 2, 1).copy()
    return values * (values > 1e-13 * (np.abs(bases) @ lengths[:, :, None])[:, :, 0] ** 2), bases
