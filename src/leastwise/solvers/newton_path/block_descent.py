"""Minimise x'Hx / 2 - c'x + alpha Σ w_g |x_g|₂, one group at a time and then by Newton's method.

Each group is turned to the eigenbasis of its block of H, where its exact minimum needs only a
scalar equation. H is held whole, or as A A' if that is smaller.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from leastwise.core.jit import kernel, subroutine
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.logistic.newton import cholesky

_FLAT = 1e-200  # the curvature recorded where the loss has none
_MEMORY = 6  # sweeps that an Anderson extrapolation combines


def group_norms(x: Vector, starts: Indices) -> Vector:
    return np.sqrt(np.add.reduceat(x * x, starts[:-1]))


def block_diagonal(blocks: Sequence[Matrix]) -> Matrix:
    """Give a sparse block-diagonal matrix, far faster than SciPy does for many blocks."""
    counts = np.array([len(block) for block in blocks])
    lengths, firsts = counts.repeat(counts), (counts.cumsum() - counts).repeat(counts)
    ends = np.append(0, lengths.cumsum())
    columns = np.arange(ends[-1]) + (firsts - ends[:-1]).repeat(lengths)
    values = np.concatenate([block.ravel() for block in blocks])
    matrix: Matrix = sp.csr_array((values, columns, ends), shape=(len(lengths),) * 2)
    return matrix


class BlockSolver:
    """`hessian`, or `root` without the intercept's row, is by the parameters `image @ x`."""

    def __init__(
        self, hessian: Matrix | None, root: Matrix | None, image: Matrix, starts: Indices,
        weights: Vector, tol: float,
    ) -> None:  # fmt: skip
        self._starts, self._weights, self._tol, self._whole = starts, weights, tol, root is None
        counts, self._values = np.diff(starts), np.empty(starts[-1])
        M = image[:, 1:] @ root if root is not None else image @ (image @ hessian).T
        vectors: dict[int, Matrix] = {}
        for count in np.unique(counts):
            groups = np.flatnonzero(counts == count)
            at = starts[groups, None] + np.arange(count)
            blocks = (
                M[at[:, :, None], at[:, None]]
                if self._whole
                else np.array([M[a] @ M[a].T for a in at])
            )
            self._values[at], bases = np.linalg.eigh(blocks)
            vectors |= dict(zip(groups.tolist(), bases.transpose(0, 2, 1), strict=True))
        self._turn = block_diagonal([vectors[g] for g in range(len(counts))])
        self._back = self._turn.T.tocsr()  # type: ignore[attr-defined]
        if self._whole:
            M = self._turn @ (self._turn @ M).T
        else:
            for g, basis in vectors.items():
                M[starts[g] : starts[g + 1]] = basis @ M[starts[g] : starts[g + 1]]
        self._M = np.ascontiguousarray(M)
        floor = 1e-13 * np.maximum.reduceat(self._values, starts[:-1]).repeat(counts)
        self._values = np.where(self._values > floor, self._values, 0.0) + _FLAT

    def minimise_about(self, x: Vector, gradient: Vector, alpha: float) -> Vector:
        """Minimise the model whose gradient at x is given."""
        M, centre, pull = self._M, self._turn @ x, self._turn @ gradient
        new, image, kinks = centre.copy(), np.zeros(M.shape[1]), alpha * self._weights
        # Invariant: image == M' (new - centre), from which the gradient at `new` follows.
        wanted = self._tol * (kinks + alpha * 1e-2) if alpha else np.zeros(len(kinks))
        for _ in range(20):
            active = np.count_nonzero(new)
            budget = 6 + (active // 10 if self._whole else active)
            if _descend(
                M, self._whole, self._values, self._starts, kinks, wanted, pull, new, image, budget
            ):
                break
            if np.count_nonzero(new) <= 2500:
                self._newton(kinks, pull, new, image)
        solution: Vector = self._back @ new
        return solution

    def _newton(self, kinks: Vector, pull: Vector, x: Vector, image: Vector) -> None:
        """Take one Newton step on the groups that are not 0, if some part of it helps."""
        counts, lengths = np.diff(self._starts), group_norms(x, self._starts)
        groups = np.flatnonzero(lengths > 0)
        at, counts = np.flatnonzero((lengths > 0).repeat(counts)), counts[groups]
        if len(at) == 0:
            return
        rows, starts = self._M[at], np.append(0, counts.cumsum())
        H = rows[:, at] if self._whole else rows @ rows.T
        slope = pull[at] - (image[at] if self._whole else rows @ image)
        unit, bend = (
            x[at] / lengths[groups].repeat(counts),
            (kinks[groups] / lengths[groups]).repeat(counts),
        )
        owner = groups.repeat(counts)
        curved = H - (owner[:, None] == owner) * np.outer(bend * unit, unit)
        curved[np.diag_indices(len(at))] += (
            bend + 1e-13 * H.diagonal() + (self._values[at] <= _FLAT) * (bend == 0)
        )
        step = lapack.dpotrs(cholesky(curved), slope - kinks[owner] * unit)[0]
        for _ in range(20):
            # The change of length is written so that it keeps its digits when it is tiny.
            squares = np.add.reduceat(step * (2 * x[at] + step), starts[:-1])
            growth = squares / (group_norms(x[at] + step, starts) + lengths[groups])
            if step @ (H @ step / 2 - slope) + kinks[groups] @ growth < 0:
                x[at] += step
                image += step @ rows
                return
            step /= 2


@subroutine
def _sweep(
    M: Matrix, whole: bool, values: Vector, starts: Indices, kinks: Vector, wanted: Vector,
    pull: Vector, x: Vector, image: Vector, wake: bool, work: Vector,
) -> bool:  # fmt: skip
    """Minimise over each group in turn. Say whether every step was within what is `wanted`."""
    settled = True
    for g in range(len(kinks)):
        length = square = moved = 0.0
        for j in range(starts[g], starts[g + 1]):
            length += x[j] * x[j]
        if length == 0.0 and not wake:
            continue
        for j in range(starts[g], starts[g + 1]):
            seen, row = image[j] if whole else 0.0, M[j]
            for i in range(0 if whole else len(image)):
                seen += row[i] * image[i]
            work[j] = pull[j] - seen + values[j] * x[j]
            square += work[j] * work[j]
        kink, length = kinks[g], np.sqrt(length)
        for _ in range(
            50 if square > kink * kink > 0.0 else 0
        ):  # Σ (work / (value length + kink))² = 1
            total = slope = 0.0
            for j in range(starts[g], starts[g + 1]):
                inverse = 1.0 / (values[j] * length + kink)
                total += (work[j] * inverse) ** 2
                slope += (work[j] * inverse) ** 2 * values[j] * inverse
            change = (np.sqrt(total) - 1) * total / slope
            length = max(length + change, 0.0)
            if abs(change) <= 1e-9 * length:
                break
        for j in range(starts[g], starts[g + 1]):
            new = 0.0
            if square > kink * kink:
                new = (
                    work[j] * length / (values[j] * length + kink)
                    if kink > 0.0
                    else work[j] / values[j]
                )
            step, row = new - x[j] if kink > 0.0 or values[j] > _FLAT else 0.0, M[j]
            if step != 0.0:
                x[j] = new
                moved += (step * values[j]) ** 2
                for i in range(len(image)):
                    image[i] += step * row[i]
        settled &= moved <= max(wanted[g] ** 2, 1e-30 * square)
    return settled


@kernel
def _descend(
    M: Matrix, whole: bool, values: Vector, starts: Indices, kinks: Vector, wanted: Vector,
    pull: Vector, x: Vector, image: Vector, budget: int,
) -> bool:  # fmt: skip
    """Sweep, with Anderson extrapolation, until settled or out of budget."""
    d, wake = len(x), True
    xs, images = np.empty((_MEMORY + 2, d)), np.empty((_MEMORY + 2, len(image)))
    work, system, mix = np.empty(d), np.empty((_MEMORY, _MEMORY)), np.empty(_MEMORY)
    for sweep in range(budget):
        slot = sweep % (_MEMORY + 1)
        settled = _sweep(M, whole, values, starts, kinks, wanted, pull, x, image, wake, work)
        if settled and wake:
            return True
        wake = settled or slot == _MEMORY
        for j in range(d):
            xs[slot, j] = x[j]
        for i in range(len(image)):
            images[slot, i] = image[i]
        if slot < _MEMORY:
            continue
        for a in range(_MEMORY):
            mix[a] = 1.0
            for b in range(_MEMORY):
                total = 0.0
                for j in range(d):
                    total += (xs[a + 1, j] - xs[a, j]) * (xs[b + 1, j] - xs[b, j]) * values[j]
                system[a, b] = total * (1 + 1e-12 * (a == b))
        for a in range(_MEMORY):  # Gauss-Jordan: the matrix is positive definite
            for b in range(_MEMORY):
                ratio = system[b, a] / system[a, a] * (a != b)
                mix[b] -= ratio * mix[a]
                for c in range(_MEMORY):
                    system[b, c] -= ratio * system[a, c]
        total, move, shift = 0.0, xs[-1], images[-1]
        for a in range(_MEMORY):
            total += mix[a] / system[a, a]
        move[:], shift[:] = 0.0, 0.0
        for a in range(_MEMORY):
            weight = mix[a] / system[a, a] / total
            for j in range(d):
                move[j] += weight * (xs[a + 1, j] - x[j])
            for i in range(len(image)):
                shift[i] += weight * (images[a + 1, i] - image[i])
        change = 0.0
        for i in range(len(image)):
            change += (move[i] if whole else shift[i]) * (image[i] + shift[i] / 2)
        for g in range(len(kinks)):
            before = growth = 0.0
            for j in range(starts[g], starts[g + 1]):
                before, growth = before + x[j] * x[j], growth + move[j] * (2 * x[j] + move[j])
                change -= pull[j] * move[j]
            change += (
                kinks[g] * growth / (np.sqrt(before) + np.sqrt(max(before + growth, 0.0)) + 1e-300)
            )
        if change < 0.0:
            for j in range(d):
                x[j] += move[j]
            for i in range(len(image)):
                image[i] += shift[i]
    return False
