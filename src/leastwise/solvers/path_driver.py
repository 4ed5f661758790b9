"""Follow a penalised path. For each batch of alphas: forecast the working set, solve on it, check
every other block, and grow the set if one fails.

A block outside the working set is 0. If its gradient is within its limit it adds nothing to the
duality gap, so the gap on the working set is then the gap of the whole problem.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.jit import kernel
from leastwise.core.path import CoefPath, align, with_facts
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal
from leastwise.solvers.loss import Loss
from leastwise.solvers.penalties.base import Penalty

BATCH = 8
"""Alphas that share a pass over X."""
NONE: Indices = np.empty(0, np.intp)
_LEAST_TOL = 1e-9  # a gap under this share of the null objective may be all rounding
_REACH = 0.55  # the least ratio of a batch's last alpha to the last one solved


class Solutions(NamedTuple):
    """Standard coefficients at some `places`, a row for each alpha, with their certificates."""

    places: Indices
    coefs: Matrix
    gaps: Vector
    converged: Mask
    iterations: Indices


class InnerSolver(Protocol):
    """A solver on a working set of blocks, which goes on from its last solutions."""

    held: Mask
    """Which blocks are in the working set."""
    gradient: Matrix
    """By every column and score, at the model of the unpenalised blocks alone."""
    null: float
    """The objective of the model with no column."""
    least_growth: int

    @property
    def batch_size(self) -> int: ...

    @property
    def margin(self) -> float:
        """How far the forecast looks past a batch, as a share of the batch's length."""

    @property
    def needs_stops(self) -> bool:
        """Whether a long fall in alpha is quicker with stops on the way."""

    def idle(self) -> Indices:
        """Give the blocks that are held and at 0."""

    def update(self, joining: Indices, spare: Indices) -> None:
        """Hold more blocks. It may let go of `spare` ones, the first first."""

    def solve(self, alphas: Vector) -> Solutions: ...

    def at_once(self, alpha: float) -> Solutions | None:
        """Prove a lone alpha on every column, if that is quick. The solver stays as it was."""

    def full_gradient(self) -> tuple[Array, Vector]:
        """Give the last solutions' gradients by every column at 0, and bounds on their error."""

    def models(self, places: Indices, coefs: Matrix) -> CoefPath:
        """Give solutions in the original units."""


def top_gradient(loss: Loss, penalty: Penalty, theta: Matrix) -> tuple[Matrix, float]:
    """Give the gradient by the intercepts and every column, and the loss, of the model of the
    unpenalised blocks. It is exact for those, and for any block that may be the first to enter.
    """
    free = penalty.columns_of(penalty.unpenalised)
    thetas, gradients = np.zeros((2, 1, 1 + len(loss.stats.scale), loss.n_scores))
    thetas[0, np.append(0, 1 + free)] = theta
    gradients[:, 1:], errors = loss.full_gradient(free, theta[None])
    inverse = reciprocal(penalty.grid_limits) * penalty.movable
    sizes = np.abs(penalty.gradient_sizes(gradients[:, 1:])[0])
    first = ((sizes + errors) * inverse >= np.max((sizes - errors) * inverse)) & (inverse > 0)
    rows = np.append(0, 1 + penalty.columns_of(penalty.unpenalised | first))
    exact = loss.evaluate(rows[1:] - 1, thetas[:, rows])
    gradients[:, rows] = exact.gradients
    return gradients[0], float(exact.losses[0])


class PathSolver:
    """Minimise loss + alpha * penalty. Each call goes on from the last, so let the alphas fall."""

    def __init__(
        self, inner: InnerSolver, penalty: Penalty, max_iter: int, unit: float = 1.0
    ) -> None:
        """The inner solver's loss, and so its alphas and gaps, are in some `unit`."""
        self.inner = inner
        self.penalty = penalty
        self._unit = unit
        self._max_iter = max_iter
        sizes = self._sizes(inner.gradient)
        room = 1 + 1e-11 * bool(penalty.unpenalised.any())  # or their rounding lets a column in
        self.alpha_max = unit * room * float(np.max(sizes * reciprocal(penalty.grid_limits)))
        """The top of a grid: the least alpha at which every penalised coefficient is 0."""
        self.alpha = self._top = float(np.max(sizes * reciprocal(penalty.limits)))
        # Every column's gradient at the last alpha solved, and its rate of change.
        self._gradient = inner.gradient
        self._slope = np.zeros(inner.gradient.shape)

    def _sizes(self, gradient: Matrix) -> Vector:
        return np.asarray(
            np.abs(self.penalty.gradient_sizes(gradient[None])[0]) * self.penalty.movable
        )

    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> CoefPath:
        """Solve every alpha, and warn of any that misses the stopping rule."""
        pieces: list[Solutions] = []
        done = spent = 0
        given, alphas = alphas, alphas / self._unit
        lone = len(alphas) == 1 and 0 < alphas[0] < self.alpha == self._top
        if lone and (direct := self.inner.at_once(alphas[0])):
            pieces, done = [direct], 1
        while done < len(alphas):
            batch = alphas[done : done + self.inner.batch_size]
            floor = _REACH * self.alpha * self.inner.needs_stops
            if batch[0] < floor and floor > 1e-6 * self._top:  # a stop keeps the working set small
                spent += self._solve_batch(np.array([floor]))[0].iterations[0]
                continue
            batch = batch[: max(1, int((batch >= floor).sum()))]
            found = self._solve_batch(batch)
            found[0].iterations[0] += spent
            pieces = pieces + found
            done = done + len(batch)
            spent = 0
            if advance is not None:
                advance(len(batch))
        places, coefs = align([(piece.places, piece.coefs) for piece in pieces])
        gaps, converged, n_iter = map(np.concatenate, list(zip(*pieces, strict=True))[2:])
        # The promise of `tol` is checked here, whatever an inner solver allowed for rounding.
        converged &= gaps <= max(self.penalty.tol, _LEAST_TOL) * self.inner.null
        gaps *= self._unit
        if not converged.all():
            worst = np.where(converged, -1.0, gaps).argmax()
            warn(
                f"The fit did not converge, with max_iter={self._max_iter}, at "
                f"{np.sum(~converged)} of {len(alphas)} alphas. At alpha={given[worst]:.4g} the "
                f"duality gap is {gaps[worst]:.3g}; the rule is a gap under "
                f"{self.penalty.tol * self.inner.null * self._unit:.3g} with every optimality "
                "condition met. Raise max_iter or tol.",
                ConvergenceWarning,
            )
        path = self.inner.models(places, coefs)
        return with_facts(path, alpha=given, dual_gap=gaps, n_iter=n_iter)

    def _solve_batch(self, alphas: Vector) -> list[Solutions]:
        inner = self.inner
        penalty = self.penalty
        pieces = []
        if not inner.held.all():
            self._forecast(alphas.min())
        while len(alphas) and not inner.held.all():
            found = inner.solve(alphas)
            excess = np.zeros(len(inner.held))
            gradients, errors = inner.full_gradient()
            exempt = inner.held | ~penalty.movable
            passed = _count_passing(
                penalty.gradient_sizes(gradients), errors, alphas, penalty.limits, exempt, excess
            )
            if passed:
                pieces.append(Solutions(found.places, *(each[:passed] for each in found[1:])))  # type: ignore[arg-type]
                self._remember(alphas[:passed], gradients[:passed])
            if passed < len(alphas):
                inner.update(self._strongest(excess), NONE)
            alphas = alphas[passed:]
        if len(alphas):
            pieces.append(inner.solve(alphas))
            self.alpha = min(alphas[-1], self._top)
        return pieces

    def _remember(self, alphas: Vector, gradients: Array) -> None:
        alpha, gradient = self.alpha, self._gradient
        if len(alphas) > 1:
            back = max(len(alphas) - 3, 0)
            alpha = min(alphas[back], self._top)
            gradient = gradients[back]
        self.alpha = min(alphas[-1], self._top)
        self._gradient = gradients[-1]
        if alpha > self.alpha:
            self._slope = (gradient - self._gradient) / (alpha - self.alpha)

    def _forecast(self, alpha: float) -> None:
        """Swap idle blocks for those whose gradient is heading for its limit by `alpha`."""
        inner = self.inner
        fall = max(self.alpha - alpha, 0.0)
        limits = max(alpha - inner.margin * fall, 0.0) * self.penalty.limits
        excess = self._sizes(self._gradient - fall * self._slope) - limits
        idle = inner.idle()
        idle = idle[excess[idle] < 0]
        idle = idle[np.argsort(excess[idle])]
        excess[inner.held] = 0.0
        inner.update(self._strongest(excess), idle)

    def _strongest(self, excess: Vector) -> Indices:
        """Give those with an excess, but few enough that a large working set at most triples."""
        candidates = np.flatnonzero(excess > 0)
        ranked = candidates[np.argsort(-excess[candidates], kind="stable")]
        return np.sort(
            ranked[: max(2 * np.count_nonzero(self.inner.held), self.inner.least_growth)]
        )


@kernel
def _count_passing(
    sizes: Matrix, margins: Vector, alphas: Vector, limits: Vector, exempt: Mask, excess: Vector
) -> int:
    """Count the leading alphas at which no |size|, plus its margin of error, is over its limit.

    Raise `excess` to the most by which each is over.
    """
    passed = len(alphas)
    for a in range(len(alphas)):
        alpha = alphas[a]
        margin = margins[a]
        n_over = 0
        for j in range(len(limits)):
            over = 0.0 if exempt[j] else abs(sizes[a, j]) + margin - alpha * limits[j]
            n_over += over > 0.0
            excess[j] = max(excess[j], over)
        if n_over:
            passed = min(passed, a)
    return passed
