"""Minimise x'Hx / 2 - c'x + alpha Σ w_g |x_g|₂, one group at a time and then by Newton's method.

Each group is turned to the eigenbasis of its block of H, where its exact minimum needs only a
scalar equation. H is held whole, or as A A' if that is smaller.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack

from leastwise.core.columns import reciprocal
from leastwise.core.threads import parallel_map
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.logistic.newton import cholesky
from leastwise.solvers.newton_path.block_sweeps import FLAT, descend


def group_norms(x: Vector, starts: Indices) -> Vector:
    return np.sqrt(np.add.reduceat(x * x, starts[:-1]))


def block_diagonal(blocks: Sequence[Matrix]) -> Any:
    """Give a sparse block-diagonal matrix, far faster than SciPy does for many blocks."""
    counts = np.array([len(block) for block in blocks])
    lengths, firsts = counts.repeat(counts), (counts.cumsum() - counts).repeat(counts)
    ends = np.append(0, lengths.cumsum())
    columns = np.arange(ends[-1]) + (firsts - ends[:-1]).repeat(lengths)
    values = np.concatenate([block.ravel() for block in blocks])
    return sp.csr_array((values, columns, ends), shape=(len(lengths),) * 2)


def violations(x: Vector, gradient: Vector, starts: Indices, kinks: Vector) -> Vector:
    """Give how far each group is from its optimality condition."""
    lengths = group_norms(x, starts)
    off = group_norms(gradient - x * (kinks * reciprocal(lengths)).repeat(np.diff(starts)), starts)
    return np.asarray(off - kinks * (lengths == 0))


class BlockSolver:
    """`hessian`, or `root` without the intercept's row, is by the parameters `image @ x`.

    A root is kept in float32, which halves the cost of a sweep. Its error is relative to a step,
    so the next step, from an exact gradient, removes it.
    """

    def __init__(
        self, hessian: Matrix | None, root: Matrix | None, image: Any, starts: Indices,
        weights: Vector, tol: float, null: float,
    ) -> None:  # fmt: skip
        self._starts, self._weights, self._whole = starts, weights, root is None
        self._tol, self._null = tol, null
        counts, self._values, spans = np.diff(starts), np.empty(starts[-1]), list(pairwise(starts))
        if hessian is not None:
            blocks = [hessian[a:b, a:b] for a, b in spans]
        elif root is not None:
            blocks = [
                np.ones((1, 1)),
                *(root[a - 1 : b - 1] @ root[a - 1 : b - 1].T for a, b in spans[1:]),
            ]
        diagonal = image @ block_diagonal(blocks) @ image
        vectors: dict[int, Matrix] = {}
        for count in np.unique(counts):
            groups = np.flatnonzero(counts == count)
            at = starts[groups, None] + np.arange(count)
            entries = diagonal[at.repeat(count, axis=1).ravel(), np.tile(at, count).ravel()]
            self._values[at], bases = np.linalg.eigh(entries.reshape(-1, count, count))
            vectors |= dict(zip(groups.tolist(), bases.transpose(0, 2, 1), strict=True))
        self._turn = block_diagonal([vectors[g] for g in range(len(counts))])
        self._back, both = self._turn.T.tocsr(), self._turn @ image
        if root is None:
            self._M = np.ascontiguousarray(both @ (both @ hessian).T)
        else:
            self._M, both = np.empty((starts[-1], root.shape[1]), np.float32), both[:, 1:]

            def fill(top: int) -> None:
                self._M[top : top + 256] = both[top : top + 256] @ root

            parallel_map(fill, range(0, starts[-1], 256))
        floor = 1e-13 * np.maximum.reduceat(self._values, starts[:-1]).repeat(counts)
        self._values = np.where(self._values > floor, self._values, 0.0) + FLAT

    def minimise_about(self, x: Vector, gradient: Vector, alpha: float) -> Vector:
        """Minimise the model whose gradient at x is given."""
        M, new, pull = self._M, self._turn @ x, self._turn @ gradient
        # Invariant: image == M' (new - its start), from which the gradient at `new` follows.
        image, kinks = np.zeros(M.shape[1], M.dtype), alpha * self._weights
        # Conditions off by a share of the kinks leave a gap of that share of the penalty.
        share = min(self._null / float(kinks @ group_norms(new, self._starts) + 1e-300) / 3, 10.0)
        worst = violations(new, pull, self._starts, kinks).max()
        wanted = np.clip(
            self._tol * share * kinks, (1e-9 if self._whole else 1e-5) * worst, worst / 10
        )
        for _ in range(20):
            active = int(np.count_nonzero(new))
            budget = 6 + (active // 10 if self._whole else active)
            if descend(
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
        rows, starts = self._M[at].astype(np.float64), np.append(0, counts.cumsum())
        H = rows[:, at] if self._whole else rows @ rows.T
        slope = pull[at] - (image[at] if self._whole else rows @ image)
        unit, bend = (
            x[at] / lengths[groups].repeat(counts),
            (kinks[groups] / lengths[groups]).repeat(counts),
        )
        owner = groups.repeat(counts)
        curved = H - (owner[:, None] == owner) * np.outer(bend * unit, unit)
        curved[np.diag_indices(len(at))] += (
            bend + 1e-13 * H.diagonal() + (self._values[at] <= FLAT) * (bend == 0)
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
