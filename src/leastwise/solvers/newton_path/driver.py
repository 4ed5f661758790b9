"""Follow a penalised path: solve on a working set of blocks, then check all the other blocks."""

from collections.abc import Callable

import numpy as np

from leastwise.core.columns import reciprocal
from leastwise.core.path import ModelPath, align
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.engine import certificate_facts
from leastwise.solvers.lasso.penalty import Solutions
from leastwise.solvers.lasso.working_set import BATCH, MARGIN, REACH
from leastwise.solvers.newton_path.penalties import WholePenalty
from leastwise.solvers.newton_path.restricted import Point, Restricted
from leastwise.solvers.source import Source, original_units


class NewtonPath:
    """Minimise loss + alpha * penalty for any alphas, each from the solutions before it."""

    def __init__(self, source: Source, penalty: WholePenalty) -> None:
        self._source, self._penalty = source, penalty
        theta = np.vstack([source.null, np.zeros((len(source.standard.scale), source.n_scores))])
        self._null = float(source.evaluate(np.empty(0, np.intp), theta[None, :1]).losses[0])
        self._history: list[tuple[float, Matrix]] = [(np.inf, theta)]
        self._restrict(penalty.unpenalised)
        points = self._iterate([0.0] if penalty.unpenalised.any() else [np.finfo(float).tiny])
        self._gradient = self._gradients(points)[0]
        self._slope, self.alpha_max = (
            np.zeros_like(self._gradient),
            penalty.alpha_max(self._gradient),
        )
        self._top = float(np.max(penalty.sizes(self._gradient) * reciprocal(penalty.limits)))
        self._alpha, self._history = self._top, [(self._top, self._history[-1][1])]

    def norm(self, coef: Vector) -> float:
        """Give the penalty of a model with one score, at alpha = 1."""
        local = self._penalty.local(np.ones(len(self._blocks), np.bool_))
        members = self._penalty.members(np.ones(len(self._blocks), np.bool_))
        return local.value(
            local.contract(np.append(0.0, (coef * self._source.standard.scale)[members])[None])[0]
        )

    def _restrict(self, blocks: Mask) -> None:
        self._blocks, members = blocks, self._penalty.members(blocks)
        self._inner: Restricted = None  # type: ignore[assignment]  # free the old Hessian first
        self._inner = Restricted(
            self._source, self._penalty.local(blocks), members, self._null, self._penalty.max_iter
        )
        self._rows: Indices = np.append(0, 1 + members)

    def _iterate(self, alphas: list[float]) -> list[Point]:
        inner, points = self._inner, []
        for start in range(0, len(alphas), inner.together):
            some = alphas[start : start + inner.together]
            points += inner.solve(some, [self._guess(alpha) for alpha in some])
            for point in points[start:]:
                theta = np.zeros_like(self._history[-1][1])
                theta[self._rows] = inner.thetas(point.x[None])[0]
                self._history = [*self._history[-2:], (point.alpha, theta)]
        return points

    def _guess(self, alpha: float) -> Vector:
        """Extend the curve through the last solutions, in log alpha."""
        local, (near, theta) = self._inner.local, self._history[-1]
        x = local.contract(theta[self._rows].reshape(1, -1))[0]
        far, before = self._history[max(len(self._history) - 2, 0)]
        if not 0 < alpha < near < far < np.inf or np.log(near / alpha) > 5 * np.log(far / near):
            return np.asarray(x)
        slope = (x - local.contract(before[self._rows].reshape(1, -1))[0]) / np.log(far / near)
        oldest, first = self._history[0]
        if far < oldest < np.inf:  # bend the line, where all three solutions use the parameter
            earlier = local.contract(first[self._rows].reshape(1, -1))[0]
            bend = (slope - (x - earlier) / np.log(oldest / near)) / np.log(oldest / far)
            slope = slope + bend * np.log(far / alpha) * (earlier != 0)
        return local.restrain(x + slope * np.log(near / alpha), x)

    def _gradients(self, points: list[Point]) -> Array:
        thetas = self._inner.thetas(np.array([point.x for point in points]))
        return self._source.evaluate(self._inner.members, thetas, everywhere=True).gradients[:, 1:]

    def _forecast(self, alpha: float) -> None:
        """Hold the blocks in use, and those whose gradient is heading for its limit."""
        penalty, fall = self._penalty, max(self._alpha - alpha, 0.0)
        expected = penalty.sizes(self._gradient - fall * self._slope)
        excess = expected - max(alpha - MARGIN * fall, 0.0) * penalty.limits
        blocks = penalty.always.copy()
        blocks[penalty.blocks(np.flatnonzero(self._history[-1][1][1:].any(axis=1)))] = True
        self._hold(blocks, excess)

    def _hold(self, blocks: Mask, excess: Vector) -> None:
        candidates = np.flatnonzero((excess > 0) & ~blocks)
        quota, blocks = max(2 * int(blocks.sum()), 50), blocks.copy()
        blocks[candidates[np.argsort(-excess[candidates], kind="stable")[:quota]]] = True
        p, m = len(self._gradient), self._source.n_scores
        if p * m <= 120 or (p * m <= 1500 and len(self._penalty.members(blocks)) > p / 2):
            blocks[:] = True  # then the Hessian can outlive the batch
        if (blocks & ~self._blocks).any():
            self._restrict(blocks)

    def _solve_batch(self, alphas: list[float]) -> list[Solutions]:
        if not self._blocks.all():
            self._forecast(min(alphas))
        pieces, m = [], self._source.n_scores
        while alphas:
            points = self._iterate(alphas)
            passed, excess = len(points), np.zeros(len(self._blocks))
            if not self._blocks.all():
                gradients = self._gradients(points)
                for a, (point, gradient) in enumerate(zip(points, gradients, strict=True)):
                    sizes = self._penalty.sizes(
                        gradient + np.copysign(point.doubt, gradient) * (gradient != 0)
                    )
                    over = np.where(self._blocks, 0.0, sizes - point.alpha * self._penalty.limits)
                    passed, excess = (
                        min(passed, a) if over.max() > 0 else passed,
                        np.maximum(excess, over),
                    )
                self._remember(alphas[:passed], gradients[:passed])
            thetas = self._inner.thetas(np.array([point.x for point in points]))
            facts = np.array([(point.gap, point.converged, point.n_iter) for point in points])
            columns = (m * self._rows[:, None] + np.arange(m)).ravel()
            found = Solutions(
                columns,
                thetas.reshape(len(points), -1),
                facts[:, 0],
                facts[:, 1] > 0,
                facts[:, 2].astype(np.intp),
            )
            pieces.append(found.head(passed))
            if passed < len(points):
                theta = np.zeros_like(self._history[-1][1])
                theta[self._rows] = thetas[passed]
                self._history = [(alphas[passed], theta)]
                self._hold(self._blocks, excess)
            else:
                self._alpha = min(alphas[-1], self._top)
            alphas = alphas[passed:]
        return pieces

    def _remember(self, alphas: list[float], gradients: Array) -> None:
        known = [
            (self._alpha, self._gradient),
            *zip(np.minimum(alphas, self._top), gradients, strict=True),
        ]
        (far, before), (self._alpha, self._gradient) = known[max(len(known) - 3, 0)], known[-1]
        if far > self._alpha:
            self._slope = (before - self._gradient) / (far - self._alpha)

    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> ModelPath:
        """Solve every alpha, and warn of any that misses the stopping rule."""
        pieces, done, m = [], 0, self._source.n_scores
        while done < len(alphas):
            floor, batch = REACH * self._alpha, alphas[done : done + BATCH]
            if batch[0] < floor and floor > 1e-6 * self._top:
                self._solve_batch([floor])
                continue
            batch = batch[: max(1, int((batch >= floor).sum()))]
            pieces += self._solve_batch(batch.tolist())
            done += len(batch)
            if advance is not None:
                advance(len(batch))
        penalty = self._penalty
        facts = certificate_facts(alphas, pieces, penalty.tol * self._null, penalty.max_iter)
        used, values = align([(piece.columns, piece.coefs) for piece in pieces])
        rows = np.union1d(0, used // m)
        thetas = np.zeros((len(alphas), len(rows), m))
        thetas[:, rows.searchsorted(used // m), used % m] = values
        return original_units(self._source, rows[1:] - 1, thetas).noting(**facts)
