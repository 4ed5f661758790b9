"""FISTA with backtracking and restarts, for working sets too large for a Hessian."""

import numpy as np

from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.newton_path.points import Points, put
from leastwise.solvers.newton_path.problem import Subproblem
from leastwise.solvers.penalties.base import Certificates


def accelerate(
    problem: Subproblem, alphas: Vector, starts: Matrix, max_iter: int
) -> tuple[Points, Certificates, Indices]:
    """Solve each alpha in turn, the later ones from the solution before."""
    points = problem.evaluate(alphas, starts)
    iterations = np.zeros(len(alphas), np.intp)
    x = starts[:1]
    for lane in np.arange(len(alphas))[:, None]:
        point, iterations[lane] = _descend(problem, problem.evaluate(alphas[lane], x), max_iter)
        put(points, lane, point)
        x = point.xs
    return points, problem.certify(points), iterations


def _descend(problem: Subproblem, point: Points, max_iter: int) -> tuple[Points, int]:
    alphas, ahead = point.alphas, point
    momentum, curvature = 1.0, 0.25
    for n_iter in range(max_iter):
        checkpoint()
        if n_iter % 10 == 0 and problem.certify(point).converged[0]:
            return point, n_iter
        curvature *= 0.9
        while True:
            x = problem.local.shrink(ahead.xs + ahead.gradients / curvature, alphas[0] / curvature)
            trial, step = problem.evaluate(alphas, x), x - ahead.xs
            if np.vdot(ahead.gradients - trial.gradients, step) <= curvature * np.vdot(step, step):
                break
            curvature *= 2
        if np.vdot(step, x - point.xs) < 0:
            momentum = 1.0
        following = (1 + np.sqrt(1 + 4 * momentum**2)) / 2
        ahead = problem.evaluate(alphas, x + (momentum - 1) / following * (x - point.xs))
        point, momentum = trial, following
    return point, max_iter
