"""The solver for wide and sparse designs: solve on a few columns, then check all the others.

A column outside the working set is 0. If its gradient is within its penalty it adds nothing to
the duality gap, so the gap on the working set is then the gap of the whole problem.
"""

from collections.abc import Iterator

import numpy as np

from leastwise.core.columns import Columns
from leastwise.core.dense_columns import DenseColumns
from leastwise.core.jit import kernel
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.lasso.descent import DescentSolver
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.lasso.penalty import Penalty, Solutions
from leastwise.solvers.schedule import BATCH, count_passing, next_batch, strongest

_MARGIN = 0.2  # how far the forecast looks past the batch, as a share of the batch's length
_NONE: Indices = np.empty(0, np.intp)


class WorkingSetSolver:
    """Solve any alphas, each from the solution before it.

    `gradient` belongs to the model of the unpenalised columns alone.
    """

    def __init__(
        self, columns: Columns, penalty: Penalty, gradient: Vector, tol: float, max_iter: int
    ) -> None:
        self._columns, self._penalty, self._tol, self._max_iter = columns, penalty, tol, max_iter
        self._block, self._members = columns.block(), _NONE
        self._pinned = penalty.lower == penalty.upper
        self._signed = penalty.is_signed()
        self._gram: Matrix = np.empty((0, 0))
        self._gram_limit = 1500  # sweeps are cheap on sparse columns, and crawl on dense ones
        if isinstance(columns, DenseColumns):
            self._gram_limit = min(max(3 * len(columns.target), 2500), 5000)
        self._inner: GramSolver | DescentSolver = GramSolver(
            self._gram, np.empty(0), penalty.take(_NONE), columns.standard.target_norm, tol,
            max_iter,
        )  # fmt: skip
        l1 = np.where(penalty.l1 > 0, penalty.l1, np.inf)
        self._top = float(np.max(penalty.pull(gradient) / l1))
        # Every column's gradient at the last alpha solved, and its rate of change.
        self._alpha = self._top
        self._gradient = gradient
        self._slope = np.zeros(len(gradient))
        self._admit(np.flatnonzero((penalty.l1 == 0) & (penalty.lower < penalty.upper)))

    def start(self, coef: Vector) -> None:
        """Go on from other coefficients."""
        self._admit(np.setdiff1d(np.flatnonzero(coef), self._members))
        self._inner.start(coef[self._members])
        self._alpha = 0.0

    def solve(self, alphas: Vector) -> Iterator[Solutions]:
        """Give the solutions, a few alphas at a time."""
        done = spent = 0
        while done < len(alphas):
            size = BATCH // (2 if len(self._members) > 1500 else 1)
            batch, asked = next_batch(alphas[done : done + size], self._alpha, self._least_stop())
            pieces = self._solve_batch(batch)
            if not asked:
                spent += int(pieces[0].iterations[0])
                continue
            pieces[0].iterations[0] += spent  # the stops on the way count too
            yield from pieces
            done, spent = done + len(batch), 0

    def _least_stop(self) -> float:
        """Give the alpha below which a stop on the way down can keep no column out."""
        if len(self._members) == len(self._gradient) or not self._penalty.l1.any():
            return np.inf
        return float(1e-9 * self._columns.standard.target_norm / self._penalty.l1.max())

    def _solve_batch(self, alphas: Vector) -> list[Solutions]:
        pieces: list[Solutions] = []
        self._forecast(alphas.min())
        while len(alphas):
            if isinstance(self._inner, GramSolver) and len(self._members) == len(self._gradient):
                self._alpha = 0.0  # no later alpha is out of reach
                return [*pieces, self._inner.solve(alphas)._replace(columns=self._members)]
            if isinstance(self._inner, DescentSolver):
                solutions, residuals = self._inner.solve(alphas)
            else:
                solutions = self._inner.solve(alphas)
                residuals = self._columns.target - self._block.combine(solutions.coefs)
            gradients = self._columns.screen(residuals, self._members[solutions.coefs[-1] != 0])
            doubts = self._columns.screen_error * np.linalg.norm(residuals, axis=1)
            exempt = self._pinned.copy()
            excess = np.zeros(len(self._pinned))
            exempt[self._members] = True
            pulls = self._penalty.pull(gradients) if self._signed else gradients
            passed = count_passing(pulls, doubts, alphas, self._penalty.l1, exempt, excess)
            if passed:
                pieces.append(solutions.head(passed)._replace(columns=self._members.copy()))
                self._remember(alphas[:passed], gradients[:passed])
            self._admit(self._strongest(excess))
            alphas = alphas[passed:]
        return pieces

    def _remember(self, alphas: Vector, gradients: Matrix) -> None:
        alpha, gradient = self._alpha, self._gradient
        if len(alphas) > 1:
            back = max(len(alphas) - 3, 0)
            alpha = min(alphas[back], self._top)
            gradient = gradients[back]
        self._alpha = min(alphas[-1], self._top)
        self._gradient = gradients[-1]
        if alpha > self._alpha:
            self._slope = (gradient - self._gradient) / (alpha - self._alpha)

    def _forecast(self, alpha: float) -> None:
        """Swap idle columns for those whose gradient is heading for its limit by `alpha`."""
        fall = self._alpha - alpha
        if fall <= 0:
            return
        expected = self._penalty.pull(self._gradient - fall * self._slope)
        excess = expected - max(alpha - _MARGIN * fall, 0.0) * self._penalty.l1
        idle = self._inner.idle()
        idle = idle[excess[self._members[idle]] < 0]
        idle = idle[np.argsort(excess[self._members[idle]])]
        excess[self._members] = 0.0
        joining, p = self._strongest(excess), len(self._gradient)
        if p <= self._gram_limit and len(self._members) + len(joining) - len(idle) > p / 2:
            self._admit(np.delete(np.arange(p), self._members))  # then nothing is left to check
        else:
            self._admit(joining, idle)

    def _strongest(self, excess: Vector) -> Indices:
        return strongest(excess, len(self._members), 200)

    def _admit(self, columns: Indices, vacant: Indices = _NONE) -> None:
        """Put columns into the working set, in the vacant slots first."""
        if len(columns) == 0:
            return
        known = len(self._members)
        size = known + max(len(columns) - len(vacant), 0)
        slots = np.concatenate([vacant[: len(columns)], np.arange(known, size)])
        self._members = np.resize(self._members, size)
        self._members[slots] = columns
        self._block.assign(slots, columns)
        correlations = self._columns.standard.correlations[self._members]
        penalty = self._penalty.take(self._members)
        if isinstance(self._inner, GramSolver) and size > self._gram_limit:
            self._gram = np.empty((0, 0))
            self._inner = DescentSolver(
                self._columns, self._block, self._inner.coef, self._tol, self._max_iter
            )
        if isinstance(self._inner, DescentSolver):
            self._inner.update(correlations, penalty)
            return
        if size > len(self._gram):
            old = self._gram
            capacity = min(size * 4 // 3 + 64, self._gram_limit, len(self._gradient))
            self._gram = np.empty((capacity, capacity))
            self._gram[:known, :known] = old[:known, :known]
        _place(self._block.cross(slots).T, slots, self._gram)
        self._inner.update(self._gram, correlations, penalty)


@kernel
def _place(products: Matrix, slots: Indices, gram: Matrix) -> None:
    """Set the columns `slots` of the Gram matrix to `products`, and its rows to match."""
    for j in range(len(products)):
        for s, slot in enumerate(slots):
            gram[j, slot] = products[j, s]
    for s, slot in enumerate(slots):
        for j in range(len(products)):
            gram[slot, j] = products[j, s]
