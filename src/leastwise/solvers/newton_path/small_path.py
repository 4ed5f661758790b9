"""Follow the path of a small problem in one compiled call, where Python would cost most of the
time.

It proves nothing. Its answers are the first guesses of `ProximalNewton`, which certifies them.
"""

from typing import Any

import numpy as np

from leastwise.core.families.base import ROW_KERNEL
from leastwise.core.jit import pointer
from leastwise.core.threads import checkpoint
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.loss import Loss, RowLoss
from leastwise.solvers.newton_path import small_kernels as kernels
from leastwise.solvers.penalties.base import Blocks


class SmallPath:
    """It goes on from its last solution, at first `x`."""

    def __init__(self, blocks: Blocks, x: Vector, tol: float, null: float) -> None:
        self._blocks = blocks
        self._limits = (tol, null)
        self._x = x.copy()
        self.state = np.array([0.0, np.inf, 0.0])

    def on_rows(self, loss: RowLoss, A: Matrix, columns: Indices) -> "SmallPath":
        """Take the loss of the rows `columns` of A, of which the first is the intercept's."""
        (kernel, parameter) = loss.family.row_kernel()
        d = len(self._x)
        n = len(loss.y)
        self._data: tuple[Any, float, Matrix, Indices, Vector, Vector, Vector]
        rows = loss.y, loss.share, loss.offset
        self._data = pointer(kernel, ROW_KERNEL), parameter, A, columns, *rows
        self._H = np.empty((d, d))
        self._gradient = np.zeros(d)
        # In nanoseconds, a step and a Hessian.
        self._cost = n * (d / 3 + 8 * loss.n_scores) + d**3 / 50 + 4 * d**2
        worth = n * d * (d / 35 + 1) / self._cost
        self._worth = worth if worth > 0.5 else 0.0
        return self

    def on_quadratic(self, loss: Loss, hessian: Matrix, gradient: Vector) -> "SmallPath":
        """Take the quadratic loss that has this gradient at x."""
        (kernel, parameter) = loss.family.row_kernel()
        d = len(self._x)
        none = np.empty(0)
        rows = none, none, none
        self._data = pointer(kernel, ROW_KERNEL), parameter, none[None], np.arange(d), *rows
        self._H = np.ascontiguousarray(hessian)
        self._gradient = gradient.copy()
        self._cost = d**3 / 50 + 4 * d**2
        self._worth = 0.0
        return self

    def follow(self, alphas: Vector, max_steps: int) -> tuple[Matrix, Indices]:
        """Give a solution at each alpha, and the steps taken."""
        xs = np.empty((len(alphas), len(self._x)))
        steps = np.zeros(len(alphas), np.intp)
        # A lone fit takes a step more, so that it hardly depends on how its rows were stored.
        limits = self._limits[0] * (1e-4 if len(alphas) == 1 else 1.0), self._limits[1]
        count = 1 + int(1e7 / self._cost)  # back in Python a few times a second, for Ctrl-C
        for at in range(0, len(alphas), count):
            checkpoint()
            kernels.follow(
                *self._data,
                self._blocks.starts,
                self._blocks.weights,
                alphas[at : at + count].copy(),
                *limits,
                max_steps,
                self._worth,
                self._H,
                self._x,
                self._gradient,
                self.state,
                xs[at:],
                steps[at:],
            )
        return xs, steps


def quick_minimum(loss: RowLoss, A: Matrix, columns: Indices, theta: Matrix) -> float | None:
    """Give the least unpenalised loss on some rows of A, if a few Newton steps plainly reach it.

    Where classes are separated, the steps stay long.
    """
    zeros = np.zeros(theta.size)
    room = np.full(theta.size, np.inf)
    room[: loss.n_scores][~loss.free_intercepts()] = 0.0
    blocks = Blocks.of(np.arange(theta.size + 1), zeros, zeros, zeros, -room, room)
    path = SmallPath(blocks, theta.ravel(), 1e-10, 1.0)
    steps = path.on_rows(loss, A, columns).follow(np.ones(1), 15)[1][0]
    value, _, last_step = path.state
    return float(value) if 0 < steps < 15 and last_step < 1e-4 else None
