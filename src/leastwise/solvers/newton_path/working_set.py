"""The inner solver for any loss and any penalty: proximal Newton steps on a working set."""

from typing import cast

import numpy as np

from leastwise.core.path import CoefPath
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector, reciprocal
from leastwise.solvers.choice import NewtonChoice, choose_solver
from leastwise.solvers.loss import Loss
from leastwise.solvers.newton_path.block_hessians import RotatedColumns
from leastwise.solvers.newton_path.matrix_free import MatrixFree
from leastwise.solvers.newton_path.minimisers import Minimiser, by_block_descent
from leastwise.solvers.newton_path.problem import Subproblem
from leastwise.solvers.newton_path.proximal_newton import ProximalNewton, Shortcut
from leastwise.solvers.newton_path.row_space import RowSpace
from leastwise.solvers.path_driver import BATCH, Solutions, top_gradient
from leastwise.solvers.penalties.base import Penalty
from leastwise.solvers.penalties.elastic_net import NetPenalty
from leastwise.solvers.penalties.groups import GroupPenalty, LocalGroups
from leastwise.solvers.points import WarmStart

_RIDGE_TOP = 1e300  # the alpha at which a penalty with no kink is taken to keep everything at 0


class NewtonSolver:
    """An `InnerSolver`. `_warm` has the parameters and gradients of every column."""

    least_growth, needs_stops = 50, True

    def __init__(self, loss: Loss, penalty: Penalty, choice: NewtonChoice, max_iter: int) -> None:
        self._choice = choice
        self._max_iter = max_iter
        self._rotated: RotatedColumns | None = None
        self._loss = loss
        self._penalty = penalty
        self.batch_size = BATCH
        thetas, gradients = np.zeros((2, 1, 1 + len(loss.stats.scale), loss.n_scores))
        thetas[0, 0] = loss.null
        rows = np.append(0, 1 + penalty.columns_of(penalty.unpenalised))
        null = loss.evaluate(rows[1:] - 1, thetas[:, rows])
        self.null = float(null.losses[0])
        gradients[:, rows] = null.gradients
        if penalty.unpenalised.any():
            self._warm = WarmStart(np.zeros(1), thetas, gradients, null.losses)
            self._restrict(penalty.unpenalised)
            self.solve(np.zeros(1))
            thetas[:, rows] = self._thetas
        gradients[0], value = top_gradient(loss, penalty, thetas[0, rows])
        self.gradient = gradients[0, 1:]
        sizes = np.abs(penalty.gradient_sizes(gradients[:, 1:])[0]) * penalty.movable
        self._top = float(np.max(sizes * reciprocal(penalty.limits))) or _RIDGE_TOP
        self._warm = WarmStart(np.array([self._top]), thetas, gradients, np.array([value]))
        reduced = None
        if choice.row_space:
            reduced = RowSpace(loss.rows(), cast(NetPenalty, penalty), self._of_smaller).solve
        self._restrict(penalty.always | choice.holds_all, reduced)
        if self._inner.has_shortcut and (self.held | ~penalty.movable).all():
            self.batch_size, self.needs_stops = 100, False

    def _of_smaller(self, loss: Loss, penalty: Penalty) -> "NewtonSolver":
        choice = cast(NewtonChoice, choose_solver(loss, penalty))
        return NewtonSolver(loss, penalty, choice, self._max_iter)

    def _on_rotated_columns(self, local: LocalGroups) -> Minimiser:
        if self._rotated is None:
            groups = cast(GroupPenalty, self._penalty)
            self._rotated = RotatedColumns(self._loss.rows().matrix, groups)
        return by_block_descent(local, self._rotated.curvature(local.groups))

    def _restrict(self, blocks: Mask, reduced: Shortcut | None = None) -> None:
        working_set = self._penalty.columns_of(blocks)
        local = self._penalty.local(blocks, self.null)
        self.held = blocks
        self._rows = np.append(0, 1 + working_set)
        alphas, thetas, gradients, losses = self._warm
        xs = local.contract(thetas[:, self._rows].reshape(len(alphas), -1))
        gradients = local.expand(gradients[:, self._rows].reshape(len(alphas), -1))
        problem = Subproblem(self._loss, local, working_set, self.null)
        choice, minimise = self._choice, None
        if xs.shape[1] >= max(choice.rotated_from, choice.compiled_limit + 1):
            minimise = self._on_rotated_columns(cast(LocalGroups, local))
        warm = WarmStart(alphas, xs, gradients, losses)
        self._inner = ProximalNewton(problem, warm, choice, self._max_iter, reduced, minimise)

    def _in_use(self) -> Mask:
        blocks = self._penalty.always.copy()
        blocks[self._penalty.blocks(np.nonzero(self._warm.xs[-2:, 1:].any(axis=0))[0])] = True
        return blocks

    @property
    def margin(self) -> float:
        """Spare blocks cost little while there are few, and a missed one costs another Hessian."""
        return 0.3 if self._in_use().sum() * self._loss.n_scores < self._choice.few else 0.07

    def idle(self) -> Indices:
        return np.flatnonzero(self.held & ~self._in_use())

    def update(self, joining: Indices, spare: Indices) -> None:
        blocks = self.held.copy()
        p = len(self._loss.stats.scale)
        blocks[joining] = True
        blocks[spare] = False
        size = p * self._loss.n_scores
        has_half = len(self._penalty.columns_of(blocks)) > p / 2
        if size <= (self._choice.affordable if has_half else self._choice.few):
            blocks[:] = True  # then the Hessian can outlive the batch, and nothing is left to check
        if (blocks & ~self.held & self._penalty.movable).any():
            self._restrict(blocks)

    def solve(self, alphas: Vector) -> Solutions:
        self._points, certificates, iterations = self._inner.solve(alphas)
        self._thetas = self._inner.problem.thetas(self._points.xs)
        self._gradient_errors = certificates.gradient_errors
        m = self._loss.n_scores
        flat = self._thetas.reshape(len(alphas), -1)
        places = (m * self._rows[:, None] + np.arange(m)).ravel()
        return Solutions(places, flat, certificates.gaps, certificates.converged, iterations)

    def at_once(self, alpha: float) -> Solutions | None:
        if not self._choice.sweeps_all_first:
            return None
        loss, penalty = self._loss, self._penalty
        columns = np.flatnonzero(penalty.movable)
        rows = np.append(0, 1 + columns)
        local = penalty.local(penalty.movable, self.null)
        problem = Subproblem(loss, local, columns, self.null)
        start = problem.evaluate(np.array([alpha]), self._warm.xs[-1, rows].reshape(1, -1))
        point, certificates, steps = MatrixFree(problem, True).solve(start, min(self._max_iter, 25))
        places = (loss.n_scores * rows[:, None] + np.arange(loss.n_scores)).ravel()
        found = Solutions(places, point.xs, *certificates[:2], np.array([steps]))
        return found if found.converged[0] else None

    def full_gradient(self) -> tuple[Array, Vector]:
        points = self._points
        thetas = self._thetas
        problem = self._inner.problem
        whole = np.zeros((2, len(thetas), *self._warm.xs.shape[1:]))
        whole[1][:, 1:], errors = self._loss.full_gradient(problem.working_set, thetas)
        whole[0][:, self._rows] = thetas
        whole[1][:, self._rows] = problem.local.contract(points.gradients).reshape(thetas.shape)
        alphas = np.minimum(points.alphas, self._top)
        self._warm = self._warm.then(WarmStart(alphas, whole[0], whole[1], points.losses))
        return whole[1][:, 1:], self._gradient_errors + errors

    def models(self, places: Indices, coefs: Matrix) -> CoefPath:
        m = self._loss.n_scores
        rows = np.union1d(0, places // m)
        thetas = np.zeros((len(coefs), len(rows), m))
        thetas[:, rows.searchsorted(places // m), places % m] = coefs
        path = self._loss.original_units(rows[1:] - 1, thetas)
        if self._penalty.is_bounded:  # a change of units may round past a bound
            settings = cast(NetPenalty, self._penalty).settings
            used = path.support
            path.values.clip(settings.lower[used], settings.upper[used], out=path.values)
        return path
