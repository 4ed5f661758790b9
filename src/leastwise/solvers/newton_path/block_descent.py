"""Minimise x'Hx / 2 - c'x + alpha Σ w_g |x_g|₂, one group at a time and then by Newton's method.

In the eigenbasis of its block of H, a group's exact minimum needs only a scalar equation.
"""

import numpy as np
from scipy.linalg import lapack

from leastwise.core.simd import aligned_zeros
from leastwise.core.threads import checkpoint, parallel_map, spans
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.likelihood.newton import cholesky
from leastwise.solvers.newton_path.block_hessians import Curvature
from leastwise.solvers.newton_path.block_sweeps import FLAT, LANES, descend
from leastwise.solvers.penalties.block_matrices import group_norms, group_slopes

_OVERSHOOT = 1.2  # sweeps on a root are many, and steps this much too long save a tenth of them
_MAX_NEWTON = 2500  # parameters in use


class BlockSolver:
    def __init__(
        self, curvature: Curvature, starts: Indices, weights: Vector, tol: float, null: float
    ) -> None:
        self._M, self._rows, self._whole, self._rotation, values = curvature
        self._values = values / (1.0 if self._whole else _OVERSHOOT) + FLAT
        self._back = self._rotation.transposed()
        self._starts, self._weights = starts, weights
        self._tol, self._null = tol, null

    def minimise_about(self, alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        """Minimise the models whose gradients at xs are given."""
        starts = self._starts
        l1_thresholds = np.outer(alphas, self._weights)
        # Conditions off by a share of the thresholds leave a gap of that share of the penalty.
        penalties = np.sum(l1_thresholds * group_norms(xs, starts), axis=1, keepdims=True)
        shares = self._null / np.maximum(penalties, self._null / 15 + 1e-300)
        worst = np.abs(group_slopes(l1_thresholds, xs, gradients, starts)).max(
            axis=1, keepdims=True
        )
        finest = 1e-9 if self._whole else 1e-6
        wanted = np.clip(self._tol * shares * l1_thresholds, finest * worst, worst / 10)
        rotated = (self._rotation @ xs.T).T
        start_gradients = (self._rotation @ gradients.T).T

        def run(part: slice) -> Matrix:
            lanes = np.arange(part.start, part.start + LANES).clip(max=part.stop - 1)
            count = part.stop - part.start
            fields = (field[lanes] for field in (l1_thresholds, wanted, start_gradients, rotated))
            return self._descend(count, *map(np.ascontiguousarray, fields))[:count]

        parts = spans(len(alphas), -(-len(alphas) // LANES))
        found = (
            parallel_map(run, parts)
            if len(self._rows) * self._M.shape[1] > 20_000
            else list(map(run, parts))
        )
        return np.ascontiguousarray((self._back @ np.concatenate(found).T).T)

    def _descend(
        self, count: int, l1_thresholds: Matrix, wanted: Matrix, start_gradients: Matrix, xs: Matrix
    ) -> Matrix:
        """Solve the first `count` lanes."""
        # Invariant: an image is M' (x - its start), from which the gradient at x follows.
        images = aligned_zeros((LANES, self._M.shape[1]), self._M.dtype)
        settled = np.ones(LANES, np.bool_)
        for _ in range(20):
            in_use = np.count_nonzero(xs, axis=1)
            checkpoint()
            budget = 11 + min(in_use.max() // (50 if self._whole else 15), 80) * 5
            descend(
                self._M,
                self._rows,
                self._whole,
                self._values,
                self._starts,
                l1_thresholds,
                wanted,
                start_gradients,
                xs,
                images,
                count,
                budget,
                settled,
            )
            if settled.all():
                break
            for lane in np.flatnonzero(~settled & (in_use <= _MAX_NEWTON)):
                self._newton(l1_thresholds[lane], start_gradients[lane], xs[lane], images[lane])
        return xs

    def _newton(self, l1_thresholds: Vector, correlation: Vector, x: Vector, image: Array) -> None:
        """Take one Newton step on the groups that are not 0, if some part of it helps."""
        counts = np.diff(self._starts)
        lengths = group_norms(x, self._starts)
        at = np.flatnonzero((lengths > 0).repeat(counts))
        groups = np.flatnonzero(lengths > 0)
        if len(at) == 0:
            return
        counts = counts[groups]
        lengths = lengths[groups]
        l1_thresholds = l1_thresholds[groups]
        rows = self._M[self._rows[at]].astype(np.float64)
        starts = np.append(0, counts.cumsum())
        H = rows[:, at] if self._whole else rows @ rows.T
        slope = correlation[at] - (image[at] if self._whole else rows @ image)
        unit = x[at] / lengths.repeat(counts)
        curvature = (l1_thresholds / lengths).repeat(counts)
        owner = groups.repeat(counts)
        curved = H - (owner[:, None] == owner) * np.outer(curvature * unit, unit)
        flat = (self._values[at] <= FLAT) & (curvature == 0)
        curved[np.diag_indices(len(at))] += curvature + 1e-13 * H.diagonal() + flat
        step = lapack.dpotrs(cholesky(curved), slope - l1_thresholds.repeat(counts) * unit)[0]
        for _ in range(20):
            # The change of length is written so that it keeps its digits when it is tiny.
            squares = np.add.reduceat(step * (2 * x[at] + step), starts[:-1])
            growth = squares / (group_norms(x[at] + step, starts) + lengths)
            if step @ (H @ step / 2 - slope) + l1_thresholds @ growth < 0:
                x[at] += step
                image += step @ rows
                return
            step /= 2
