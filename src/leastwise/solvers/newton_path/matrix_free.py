"""Newton's method with no Hessian matrix, for working sets too large for one.

Each step minimises the penalised quadratic model through passes over the columns: by coordinate
descent for the lasso on sparse ones, and otherwise by conjugate gradients on the blocks in use.
"""

from collections.abc import Callable

import numpy as np

from leastwise.core.threads import checkpoint
from leastwise.core.types import Mask, Matrix, Vector, reciprocal
from leastwise.solvers.newton_path.problem import Subproblem
from leastwise.solvers.newton_path.sparse_descent import descend
from leastwise.solvers.penalties.base import Certificates
from leastwise.solvers.penalties.block_matrices import group_norms
from leastwise.solvers.points import Points

_MAX_PRODUCTS = 400  # in one run of conjugate gradients


class MatrixFree:
    def __init__(self, problem: Subproblem, sweeps: bool) -> None:
        self._problem = problem
        self._loss = problem.loss.rows()
        self._blocks = problem.local.as_blocks()
        self._counts = np.diff(self._blocks.starts)
        self._sweeps = sweeps and self._blocks.is_kinked
        matrix = self._loss.matrix
        matrix.store(problem.working_set)

    def solve(self, point: Points, max_steps: int) -> tuple[Points, Certificates, int]:
        """Go on from one point until it is proved, or steps stop helping."""
        problem = self._problem
        loss = self._loss
        stalls = 0
        for steps in range(max_steps + 1):
            checkpoint()
            certificates = problem.certify(point)
            if certificates.converged[0] or steps == max_steps or stalls == 3:
                break
            scores = loss.scores(problem.working_set, problem.thetas(point.xs))
            curvatures = np.empty(scores.shape)
            loss.family.evaluate(loss.y, loss.share, scores, curvatures)
            alpha = point.alphas[0]
            x = point.xs[0]
            gradient = point.gradients[0]
            slopes = problem.local.slopes(point.alphas, point.xs, point.gradients)[0]
            # A step should bring the gap within its limit, but one far from there is not exact.
            needed = np.sqrt(problem.local.tol * problem.null / max(certificates.gaps[0], 1e-300))
            if self._sweeps:
                share = float(np.clip(needed**2 / 4, 0.01, 0.2))
                step = descend(
                    loss.matrix.by_column, problem.working_set, self._blocks, alpha, x, gradient,
                    slopes, curvatures / loss.unit, share,
                )  # fmt: skip
            else:
                share = float(np.clip(needed**2 / 4, 0.02, 0.2))
                step = self._newton_step(alpha, x, slopes, curvatures, share)
            for halvings in range(40):
                trial = problem.evaluate(
                    point.alphas, self.feasible(x, step / 2**halvings, not self._sweeps)[None]
                )
                if trial.objectives[0] <= point.objectives[0] + 1e-14 * problem.magnitude:
                    break
            else:
                break
            before = np.abs(slopes).max()
            after = np.abs(problem.local.slopes(trial.alphas, trial.xs, trial.gradients)).max()
            gained = trial.objectives[0] < point.objectives[0] - 1e-15 * problem.magnitude
            point = trial
            stalls = 0 if gained or after < 0.9 * before else stalls + 1
        return point, certificates, steps

    def _reversed(self, before: Vector, after: Vector) -> Mask:
        """Say which entries are in a block that has passed through its kink at 0."""
        along = before * after
        if len(along) == len(self._counts):
            return np.asarray((along < 0) & (self._blocks.weights[0] > 0))
        along = np.add.reduceat(along, self._blocks.starts[:-1])
        return np.asarray(((along < 0) & (self._blocks.weights[0] > 0)).repeat(self._counts))

    def feasible(self, x: Vector, step: Vector, stop_at_zero: bool = True) -> Vector:
        moved = np.where(stop_at_zero and self._reversed(x, x + step), 0.0, x + step)
        return np.asarray(np.clip(moved, self._blocks.lower, self._blocks.upper))

    def _product(self, curvatures: Matrix, vector: Vector) -> Vector:
        """Multiply by the loss's Hessian."""
        problem, loss = self._problem, self._loss
        theta = problem.thetas(vector[None])[0]

        def weigh(at: slice, scores: Matrix) -> None:
            if len(scores) > 1:
                scores -= np.einsum("ki,ki->i", scores, curvatures[:, at])
            scores *= curvatures[:, at]
            scores *= loss.share[at]

        sums, products = loss.matrix.round_trip(problem.working_set, theta[1:].T, theta[0], weigh)
        return np.asarray(problem.local.expand(np.append(sums, products.T)[None])[0])

    def _newton_step(
        self, alpha: float, x: Vector, slopes: Vector, curvatures: Matrix, share: float
    ) -> Vector:
        """Solve on the blocks that are in use or have a slope. Hold those that reverse at 0."""
        blocks = self._blocks
        counts = self._counts
        m = len(curvatures)
        starts, (l1, l2, _) = blocks[:2]
        mean_curvature = (
            np.mean((curvatures * (1 - curvatures * (m > 1))) @ self._loss.share) + 1e-12
        )
        # Standard columns have one length, so this is about the diagonal of the loss's Hessian.
        diagonal = np.full(len(x), mean_curvature) * self._problem.local.squared_lengths() + 1e-200
        lengths = group_norms(x, starts)
        slope_norms = group_norms(slopes, starts)
        entering = (lengths == 0) & (slope_norms > 0)
        most = max(int(np.count_nonzero(lengths)) // 2, 50)
        if np.count_nonzero(entering & (l1 > 0)) > most:  # many would only leave again
            sizes = slope_norms * reciprocal(l1) * entering
            entering &= (l1 == 0) | (sizes >= np.partition(sizes, -most)[-most])
        bounded = (slopes == 0) & ((x <= blocks.lower) | (x >= blocks.upper))
        free = ((lengths > 0) | entering).repeat(counts) & ~bounded
        # A group enters along its slope, so one curvature must serve all its entries.
        typical = (np.add.reduceat(diagonal, starts[:-1]) / counts).repeat(counts)
        anchor = np.where(entering.repeat(counts), slopes / typical, x)
        inverse = reciprocal(group_norms(anchor, starts))
        bend = (alpha * (l1 * (counts > 1) * inverse)).repeat(counts) * free
        ridge = alpha * l2.repeat(counts) + bend
        unit = anchor * inverse.repeat(counts)

        def multiply(vector: Vector) -> Vector:
            product = self._product(curvatures, vector) + ridge * vector
            if counts.max() > 1:
                product -= bend * unit * np.add.reduceat(unit * vector, starts[:-1]).repeat(counts)
            return np.asarray(product)

        if free[1:m].any():  # the first intercept moves too, and then all are shifted back
            free[0], slopes = (
                True,
                np.append(-slopes[1:m].sum(), slopes[1:]) if not free[0] else slopes,
            )
        scaling = diagonal + ridge
        if len(x) > 2 * curvatures.size and l2[m:].all():  # most eigenvalues are then the ridge
            scaling[m:] = ridge[m:] * np.mean(scaling[m:] / ridge[m:])
        first = step = _conjugate_gradients(multiply, slopes, free / scaling, share)
        for _ in range(4):
            wrong = self._reversed(anchor, x + step) & free
            if not wrong.any():
                break
            free &= ~wrong
            step = np.where(wrong, -x, step)
            left = slopes - multiply(step)
            step += _conjugate_gradients(multiply, left, free / scaling, 0.2)
        step = step if step @ slopes > 0 else first
        step[:m] -= step[0] * (blocks.upper[0] == 0)
        return np.where(self._reversed(anchor, step) & entering.repeat(counts), 0.0, step)


def _conjugate_gradients(
    multiply: Callable[[Vector], Vector], target: Vector, inverse_diagonal: Vector, share: float
) -> Vector:
    """Solve until the residual is a `share` of the target. Entries with no diagonal stay at 0."""
    solution = np.zeros(len(target))
    residual = target.copy()
    direction = residual * inverse_diagonal
    square = first = residual @ direction
    for _ in range(_MAX_PRODUCTS):
        checkpoint()
        if square <= share**2 * first:
            break
        product = multiply(direction)
        curvature = direction @ product
        if not curvature > 1e-14 * square:
            return solution if solution.any() else direction
        solution += square / curvature * direction
        residual -= square / curvature * product
        scaled = residual * inverse_diagonal
        before, square = square, residual @ scaled
        direction = scaled + square / before * direction
    return solution
