"""Follow a penalised path: solve on a working set of blocks, then check all the other blocks."""

from collections.abc import Callable

import numpy as np

from leastwise.core.columns import reciprocal
from leastwise.core.path import ModelPath, align, with_facts
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.engine import certificate_facts
from leastwise.solvers.lasso.penalty import Solutions
from leastwise.solvers.newton_path.points import Known, Points
from leastwise.solvers.newton_path.problem import Subproblem, WholePenalty
from leastwise.solvers.newton_path.restricted import Restricted
from leastwise.solvers.schedule import BATCH, count_passing, next_batch, strongest
from leastwise.solvers.source import LossSource, original_units

_FEW, _AFFORDABLE = 120, 1500  # parameters: all are held at once, or when half of them are
# How far the forecast looks past the batch, as a share of the batch's length. Spare blocks cost
# little while there are few, and a missed one costs another Hessian and another check.
_MARGIN, _WIDE_MARGIN = 0.07, 0.3
_RIDGE_TOP = 1e300  # the alpha at which a penalty with no kink is taken to keep everything at 0


class NewtonPath:
    """Minimise loss + alpha * penalty for any alphas, each from the solutions before it.

    `_known` has standard parameters and gradients for the intercepts and every column.
    """

    def __init__(self, source: LossSource, penalty: WholePenalty) -> None:
        self._source, self._penalty = source, penalty
        thetas = np.zeros((1, 1 + len(source.standard.scale), source.n_scores))
        thetas[0, 0] = source.null
        self._known = self._start(penalty.unpenalised, thetas, np.zeros_like(thetas))
        self._null = float(self._known.losses[0])
        self._restrict(penalty.unpenalised)
        if penalty.unpenalised.any():
            points = self._inner.solve(np.zeros(1)).points
            thetas[:, self._rows] = self._inner.problem.thetas(points.xs)
        self._find_top(thetas)
        self._restrict(penalty.unpenalised)

    def _start(self, blocks: Mask, thetas: Array, gradients: Array) -> Known:
        """Give a first point. Its gradient is made exact on some blocks, which hold all in use."""
        members = self._penalty.members(blocks)
        rows = np.append(0, 1 + members)
        found = self._source.evaluate(members, thetas[:, rows])
        gradients[:, rows] = found.gradients
        return Known(np.zeros(1), thetas, gradients, found.losses)

    def _sizes(self, gradient: Matrix) -> Vector:
        sizes: Vector = np.abs(self._penalty.pulls(gradient[None, 1:])[0]) * self._penalty.movable
        return sizes

    def _find_top(self, thetas: Array) -> None:
        """Find where the path starts, from the model of the unpenalised blocks alone."""
        penalty, gradients = self._penalty, np.zeros_like(thetas)
        members = self._inner.problem.members
        gradients[:, 1:], errors = self._source.survey(members, thetas[:, self._rows])
        sizes = self._sizes(gradients[0])
        inverse = reciprocal(penalty.grid_limits)
        contenders = (sizes + errors) * inverse >= np.max((sizes - errors) * inverse)
        known = self._start(penalty.unpenalised | (contenders & (inverse > 0)), thetas, gradients)
        sizes = self._sizes(known.gradients[0])
        self.alpha_max = float(np.max(sizes * inverse))
        self._alpha = self._top = float(np.max(sizes * reciprocal(penalty.limits)))
        self._known = known._replace(alphas=np.array([self._top or _RIDGE_TOP]))

    def norm(self, coef: Vector) -> float:
        """Give the penalty of a model with one score, at alpha = 1."""
        used = np.zeros_like(self._blocks)
        used[self._penalty.blocks(np.flatnonzero(coef))] = True
        local = self._penalty.local(used, self._null)
        theta = np.append(0.0, (coef * self._source.standard.scale)[self._penalty.members(used)])
        return float(local.values(local.contract(theta[None]))[0])

    def _restrict(self, blocks: Mask) -> None:
        members = self._penalty.members(blocks)
        local = self._penalty.local(blocks, self._null)
        self._blocks = blocks
        self._rows: Indices = np.append(0, 1 + members)
        alphas, thetas, gradients, losses = self._known
        xs = local.contract(thetas[:, self._rows].reshape(len(alphas), -1))
        gradients = local.expand(gradients[:, self._rows].reshape(len(alphas), -1))
        problem = Subproblem(self._source, local, members, self._null)
        known = Known(alphas, xs, gradients, losses)
        self._inner = Restricted(problem, known, self._penalty.max_iter)

    def _forecast(self, alpha: float) -> None:
        """Hold the blocks in use, and those whose gradient is heading for its limit by `alpha`."""
        penalty, known = self._penalty, self._known
        fall = max(self._alpha - alpha, 0.0)
        expected = known.gradients[-1]
        if known.alphas[-1] < known.alphas[0]:
            slope = (known.gradients[0] - expected) / (known.alphas[0] - known.alphas[-1])
            expected = expected - fall * slope
        sizes = self._sizes(expected)
        blocks = penalty.always.copy()
        blocks[penalty.blocks(np.nonzero(known.xs[:, 1:].any(axis=0))[0])] = True
        margin = _WIDE_MARGIN if blocks.sum() < _FEW else _MARGIN
        self._hold(blocks, sizes - max(alpha - margin * fall, 0.0) * penalty.limits)

    def _hold(self, blocks: Mask, excess: Vector) -> None:
        """Work on these blocks, and on the others with the greatest excess."""
        excess = np.where(self._penalty.movable & ~blocks, excess, 0.0)
        blocks = blocks.copy()
        blocks[strongest(excess, int(blocks.sum()))] = True
        p = len(self._source.standard.scale)
        size = p * self._source.n_scores
        if size <= _FEW or (size <= _AFFORDABLE and len(self._penalty.members(blocks)) > p / 2):
            blocks[:] = True  # then the Hessian can outlive the batch, and nothing is left to check
        if (blocks & ~self._blocks).any():
            self._restrict(blocks)

    def _check(self, points: Points, thetas: Array, doubts: Vector) -> int:
        """Count the leading points at which every other block is within its limit.

        If that is not all of them, hold more blocks.
        """
        penalty, problem = self._penalty, self._inner.problem
        surveyed, errors = self._source.survey(problem.members, thetas)
        exempt = self._blocks | ~penalty.movable
        excess = np.zeros(len(self._blocks))
        passed = count_passing(
            penalty.pulls(surveyed), doubts + errors, points.alphas, penalty.limits, exempt, excess
        )

        kept = slice(max(passed - 2, 0), None)
        whole = np.zeros((2, len(thetas[kept]), *self._known.xs.shape[1:]))
        whole[0][:, self._rows] = thetas[kept]
        whole[1][:, 1:] = surveyed[kept]
        exact = problem.local.contract(points.gradients[kept])
        whole[1][:, self._rows] = exact.reshape(thetas[kept].shape)
        alphas = np.minimum(points.alphas[kept], self._top or _RIDGE_TOP)
        self._known = self._known.then(Known(alphas, whole[0], whole[1], points.losses[kept]))
        if passed < len(thetas):
            self._hold(self._blocks, excess)
        return passed

    def _solve_batch(self, alphas: Vector) -> list[Solutions]:
        if not self._blocks.all():
            self._forecast(alphas.min())
        self._alpha = min(alphas[-1], self._top)
        pieces, m = [], self._source.n_scores
        while len(alphas):
            points, verdicts, iterations = self._inner.solve(alphas)
            thetas = self._inner.problem.thetas(points.xs)
            columns = (m * self._rows[:, None] + np.arange(m)).ravel()
            flat = thetas.reshape(len(alphas), -1)
            found = Solutions(columns, flat, verdicts.gaps, verdicts.converged, iterations)
            everything = self._blocks.all()
            passed = len(alphas) if everything else self._check(points, thetas, verdicts.doubts)
            pieces.append(found.head(passed))
            alphas = alphas[passed:]
        return pieces

    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> ModelPath:
        """Solve every alpha, and warn of any that misses the stopping rule."""
        pieces, done, m = [], 0, self._source.n_scores
        while done < len(alphas):
            batch, asked = next_batch(alphas[done : done + BATCH], self._alpha, 1e-6 * self._top)
            found = self._solve_batch(batch)
            if asked:
                pieces += found
                done += len(batch)
                if advance is not None:
                    advance(len(batch))
        penalty = self._penalty
        facts = certificate_facts(alphas, pieces, penalty.tol * self._null, penalty.max_iter)
        used, values = align([(piece.columns, piece.coefs) for piece in pieces])
        rows = np.union1d(0, used // m)
        thetas: Matrix = np.zeros((len(alphas), len(rows), m))
        thetas[:, rows.searchsorted(used // m), used % m] = values
        return with_facts(original_units(self._source, rows[1:] - 1, thetas), **facts)
