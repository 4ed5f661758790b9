"""Minimise a penalised quadratic model by coordinate descent on sparse columns.

The columns are used as they are stored, uncentred. The intercept moves with each coefficient, by
its column's mean under the curvature's weights, so that sweeps converge as on centred columns.
"""

import numpy as np

from leastwise.core.anderson import extrapolated
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.matrix.sparse import SparseMatrix
from leastwise.core.threads import checkpoint
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.penalties.base import Blocks

_MEMORY = 5  # sweeps that an Anderson extrapolation combines
_MAX_SWEEPS = 300
GRADIENT, L1, L2, LOWER, UPPER, DIAGONAL, MEAN, UNIT = range(8)
"""The rows of what is known of each entry."""


def descend(
    matrix: SparseMatrix, working_set: Indices, blocks: Blocks, alpha: float, x: Vector,
    gradient: Vector, slopes: Vector, curvatures: Matrix, share: float,
) -> Vector:  # fmt: skip
    """Give the step that leaves a `share` of the worst slope, in the entries in use or with one."""
    m = len(curvatures)
    moving = (x != 0) | (slopes != 0)
    moving[:m] = blocks.upper[:m] > 0
    if moving[
        :m
    ].any():  # no class is spared an intercept: sweeps would have to move all the others
        moving[:m] = True
    scores, rows = np.nonzero(moving.reshape(-1, m).T)
    at, is_column = rows * m + scores, rows > 0
    columns = np.append(-1, working_set)[rows]
    offsets = matrix.offset[columns] * is_column
    l1, l2, units = blocks.weights[:, at] * np.array(
        [alpha * is_column, alpha * is_column, is_column]
    )
    lower, upper = (
        np.where(is_column, bound[at], sign * np.inf)
        for bound, sign in ((blocks.lower, -1), (blocks.upper, 1))
    )
    units += blocks.weights[2, scores] * ~is_column
    known = np.array(
        [gradient[at] + offsets * gradient[scores], l1, l2, lower, upper, 0 * l1, 0 * l1, units]
    )
    wanted = share * np.max(np.abs(slopes[at]) / units)
    firsts = scores.searchsorted(np.arange(m + 1))
    start = x[at]
    coef = start.copy()
    changes = np.zeros(curvatures.shape)

    def model(coef: Vector, changes: Matrix) -> float:
        weighted = curvatures * changes
        square = np.vdot(weighted, changes) - (np.sum(weighted.sum(axis=0) ** 2) if m > 1 else 0.0)
        penalty = l1 @ (np.abs(coef) - np.abs(start)) + l2 @ (coef**2 - start**2) / 2
        return float(square / 2 - known[GRADIENT] @ (coef - start) + penalty)

    # An iterate is the coefficients followed by their changes in the scores.
    history = [np.append(coef, changes)]
    for sweep in range(_MAX_SWEEPS):
        checkpoint()
        wake = sweep % 3 == 0
        worst = _sweep(
            *matrix.storage, matrix.root, curvatures, firsts, columns, known, wake, coef, changes
        )
        if worst <= wanted and sweep:
            break
        history.append(np.append(coef, changes))
        if len(history) > _MEMORY:
            mixed, flat = np.split(extrapolated(history, known[DIAGONAL]), [len(coef)])
            image = flat.reshape(changes.shape)
            guess = np.clip(np.where((mixed * coef > 0) | (l1 == 0), mixed, 0.0), lower, upper)
            _add_columns(*matrix.storage, scores, columns, guess - mixed, image)
            if model(guess, image) < model(coef, changes):
                coef, changes = guess, image
            history = [np.append(coef, changes)]
    step = np.zeros(len(x))
    step[at] = coef - start
    step[:m] += np.bincount(scores, offsets * step[at], m)
    step[:m] -= step[0] * (blocks.upper[0] == 0)
    return step


@allocating_kernel
def _add_columns(
    starts: Indices, rows: Array, values: Vector, scores: Indices, columns: Indices, coef: Vector,
    changes: Matrix,
) -> None:  # fmt: skip
    for e in range(len(coef)):
        if coef[e] != 0.0 and columns[e] >= 0:
            for at in range(starts[columns[e]], starts[columns[e] + 1]):
                changes[scores[e], rows[at]] += coef[e] * values[at]


@subroutine
def _move(e: int, seen: float, known: Matrix, coef: Vector) -> float:
    """Minimise over one entry, of whose gradient the changes have used up `seen`."""
    target = known[GRADIENT, e] - seen + known[DIAGONAL, e] * coef[e]
    size = max(abs(target) - known[L1, e], 0.0) / (known[DIAGONAL, e] + known[L2, e])
    new = min(max(np.copysign(size, target), known[LOWER, e]), known[UPPER, e])
    step, coef[e] = new - coef[e], new
    return float(step)


@allocating_kernel
def _sweep(
    starts: Indices, rows: Array, values: Vector, root: Vector, curvatures: Matrix, firsts: Indices,
    columns: Indices, known: Matrix, wake: bool, coef: Vector, changes: Matrix,
) -> float:  # fmt: skip
    """Minimise over each entry in turn, score by score, and give the worst slope that was met.

    `changes` holds the change in each row's scores, times its root weight.
    """
    (m, n), worst = curvatures.shape, 0.0
    mean = np.zeros(n)
    state = np.empty((n, 2))
    initial = np.empty(n)
    for k in range(m if m > 1 else 0):
        for i in range(n):
            mean[i] += curvatures[k, i] * changes[k, i]
    for k in range(m):
        for i in range(n):  # a row's product with the Hessian, and its second derivative
            p = curvatures[k, i]
            state[i, 0] = initial[i] = p * (changes[k, i] - mean[i])
            state[i, 1] = max(p * (1.0 - p * (m > 1)), 1e-10)
        lag = weight = 0.0  # the intercept's move, which `state` lacks, and its second derivative
        for e in range(firsts[k], firsts[k + 1]):
            seen = 0.0
            if columns[e] < 0:
                for i in range(n):
                    seen = seen + root[i] * state[i, 0]
                    weight = weight + root[i] ** 2 * state[i, 1]
                known[DIAGONAL, e] = weight
                step = lag = (known[GRADIENT, e] - seen) / weight
            elif wake or coef[e] != 0.0:
                start = np.uint64(starts[columns[e]])
                stop = np.uint64(starts[columns[e] + 1])
                if known[DIAGONAL, e] == 0.0:
                    curve = total = 0.0
                    for at in range(start, stop):
                        curve += values[at] ** 2 * state[rows[at], 1]
                        total += values[at] * root[rows[at]] * state[rows[at], 1]
                    known[MEAN, e] = total / weight if weight else 0.0
                    known[DIAGONAL, e] = max(curve - known[MEAN, e] * total, 1e-10 * curve, 1e-100)
                for at in range(start, stop):
                    seen += values[at] * state[rows[at], 0]
                step = _move(e, seen + lag * weight * known[MEAN, e], known, coef)
                lag -= step * known[MEAN, e]
                for at in range(start, stop if step != 0.0 else start):
                    place = rows[at]
                    state[place, 0] += step * values[at] * state[place, 1]
            else:
                continue
            worst = max(worst, abs(step) * (known[DIAGONAL, e] + known[L2, e]) / known[UNIT, e])
        if weight:
            coef[firsts[k]] += lag
        for i in range(n):
            change = (state[i, 0] - initial[i]) / state[i, 1] + lag * root[i]
            changes[k, i] += change
            mean[i] += curvatures[k, i] * change * (m > 1)
    return worst
