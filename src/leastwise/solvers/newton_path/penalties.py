"""The two penalties, as the path driver sees them: on all columns, and on a working set.

On a working set, x is the flat parameter matrix in coordinates of the penalty's choosing.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from leastwise.core.columns import reciprocal
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.engine import RIDGE_GRID_RATIO, NetSettings
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.lasso.penalty import Penalty, certify_losses
from leastwise.solvers.source import Source

Minimiser = Callable[[Vector, Vector, float], Vector]
"""From x, its gradient and alpha to the minimum of the penalised quadratic model about x."""


class Local(Protocol):
    """A penalty on the intercepts and a working set."""

    def expand(self, xs: Matrix) -> Matrix:
        """Turn each x (row) into flat standard parameters."""

    def contract(self, thetas: Matrix) -> Matrix:
        """Turn flat standard parameters into x."""

    def pull_back(self, gradients: Matrix) -> Matrix:
        """Turn gradients by the standard parameters into gradients by x."""

    def value(self, x: Vector) -> float: ...

    def unpenalised(self, x: Vector) -> Mask:
        """Say which entries have neither a penalty nor a bound holding them."""

    def shrink(self, x: Vector, amount: float) -> Vector:
        """Apply the proximal operator of `amount` times the penalty."""

    def restrain(self, guess: Vector, x: Vector) -> Vector:
        """Keep an extrapolation from x feasible, and at 0 where x is."""

    def minimiser(self, hessian: Matrix | None, root: Matrix | None, null: float) -> Minimiser: ...

    def certify(
        self, alpha: float, x: Vector, gradient: Vector, doubt: float, loss: float, spread: float,
        null: float,
    ) -> tuple[float, bool]:  # fmt: skip
        """Give the gap and the verdict, when no column's gradient is off by more than `doubt`."""


class WholePenalty(Protocol):
    """Columns enter a working set by blocks. `limits` are the blocks' gradients at alpha = 1."""

    limits: Vector
    always: Mask
    """The blocks that no alpha keeps at 0."""
    tol: float
    max_iter: int

    def sizes(self, gradient: Matrix) -> Vector:
        """Give the size of each block's gradient."""

    def members(self, blocks: Mask) -> Indices: ...

    def blocks(self, members: Indices) -> Indices: ...

    def local(self, blocks: Mask) -> Local: ...

    def alpha_max(self, gradient: Matrix) -> float: ...

    @property
    def unpenalised(self) -> Mask: ...


class NetPenalty:
    """The elastic net on every score's coefficients. A block is a column."""

    def __init__(self, source: Source, settings: NetSettings) -> None:
        self._source, self._settings = source, settings
        self._penalty = penalty = settings.penalty(source.standard)
        self.limits, self.always = penalty.l1, (penalty.l1 == 0) & (penalty.lower < penalty.upper)
        self.tol, self.max_iter = settings.tol, settings.max_iter
        self._signed = not (penalty.lower.all() and penalty.upper.all())

    @property
    def unpenalised(self) -> Mask:
        return np.asarray(self.always & (self._penalty.l2 == 0))

    def sizes(self, gradient: Matrix) -> Vector:
        pulls = self._penalty.pull(gradient.T) if self._signed else np.abs(gradient.T)
        sizes: Vector = pulls[0] if len(pulls) == 1 else pulls.max(axis=0)
        return sizes

    def members(self, blocks: Mask) -> Indices:
        return np.flatnonzero(blocks)

    def blocks(self, members: Indices) -> Indices:
        return members

    def alpha_max(self, gradient: Matrix) -> float:
        weights = self._settings.factors * self._settings.units(self._source.standard)
        largest = np.max(self.sizes(gradient) * reciprocal(weights))
        return float(largest) / (self._settings.l1_ratio or RIDGE_GRID_RATIO)

    def local(self, blocks: Mask) -> "LocalNet":
        m = self._source.n_scores
        room = np.where(free_intercepts(self._source), np.inf, 0.0)
        slack = np.full(
            m, 100 * self.tol * min(self._settings.units(self._source.standard).max(), 1.0)
        )
        heads = np.zeros(m), np.zeros(m), -room, room, slack
        tails = self._penalty.take(self.members(blocks))
        parts = (np.append(head, tail.repeat(m)) for head, tail in zip(heads, tails, strict=True))
        return LocalNet(Penalty(*parts), self.tol)


def free_intercepts(source: Source) -> Mask:
    """Say which intercepts move. With no anchored class, the first stays at 0."""
    free = np.full(source.n_scores, source.centred)
    free[0] &= source.anchored
    return free


class LocalNet:
    def __init__(self, penalty: Penalty, tol: float) -> None:
        self._penalty, self._tol = penalty, tol
        self._plain = (penalty.l1 == 0) & (penalty.l2 == 0)

    def expand(self, xs: Matrix) -> Matrix:
        return xs

    contract = pull_back = expand

    def value(self, x: Vector) -> float:
        return float(self._penalty.l1 @ np.abs(x) + self._penalty.l2 @ (x * x) / 2)

    def unpenalised(self, x: Vector) -> Mask:
        return np.asarray(self._plain & (x > self._penalty.lower) & (x < self._penalty.upper))

    def shrink(self, x: Vector, amount: float) -> Vector:
        l1, l2, lower, upper, _ = self._penalty
        return np.clip(
            (x - np.clip(x, -amount * l1, amount * l1)) / (1 + amount * l2), lower, upper
        )

    def restrain(self, guess: Vector, x: Vector) -> Vector:
        guess = np.where((guess * x > 0) | (self._penalty.l1 == 0), guess, 0.0)
        return np.clip(guess, self._penalty.lower, self._penalty.upper)

    def minimiser(self, hessian: Matrix | None, root: Matrix | None, null: float) -> Minimiser:
        assert hessian is not None
        l1, l2, lower, upper, slack = self._penalty
        scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-14 * hessian.diagonal().max() + 1e-200))
        hessian /= scale
        hessian /= scale[:, None]
        np.fill_diagonal(hessian, 1 + 1e-10)
        scaled = Penalty(l1 / scale, l2 / scale**2, lower * scale, upper * scale, slack / scale)
        solver = GramSolver(hessian, np.zeros(len(scale)), scaled, 0.0, self._tol / 4, 200)

        def minimise(x: Vector, gradient: Vector, alpha: float) -> Vector:
            new = solver.minimise_about(x * scale, gradient / scale, alpha)
            return np.where(
                new <= scaled.lower, lower, np.where(new >= scaled.upper, upper, new / scale)
            )

        return minimise

    def certify(
        self, alpha: float, x: Vector, gradient: Vector, doubt: float, loss: float, spread: float,
        null: float,
    ) -> tuple[float, bool]:  # fmt: skip
        solved = self.unpenalised(x)
        worst = np.where(solved, 0.0, gradient + np.copysign(doubt, gradient))
        extra = doubt * (2 * np.abs(x[~solved]).sum() + 4 * doubt)
        gaps, converged = certify_losses(
            self._penalty, np.array([alpha]), x[None], worst[None], np.array([spread]),
            np.array([loss]), 1.0, self._tol * null - extra * (doubt > 1e-14),
        )  # fmt: skip
        level = np.abs(gradient[solved]) <= alpha * self._penalty.slack[solved] + 1e-14
        return float(gaps[0] + extra), bool(converged[0] and level.all())
