"""Ridge in its n by n form, for more columns than rows.

With A the columns over the roots of their penalties, the solution lies in the span of A's rows. So
a factor L of A A' gives the same problem on at most n columns.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack, solve_triangular

from leastwise.core.matrix import standardized
from leastwise.core.types import Indices, Matrix, Vector, reciprocal
from leastwise.solvers.loss import Loss, RowLoss
from leastwise.solvers.path_driver import InnerSolver
from leastwise.solvers.penalties.elastic_net import NetPenalty, NetSettings


class RowSpace:
    """Gives the standard parameters of the intercepts and every movable column."""

    def __init__(
        self, loss: RowLoss, penalty: NetPenalty, solver: Callable[[Loss, NetPenalty], InnerSolver]
    ) -> None:
        self._matrix = loss.matrix
        self._columns = np.flatnonzero(penalty.movable)
        self._inverse_l2 = reciprocal(penalty.weights.l2) * penalty.movable
        products = loss.matrix.row_products(np.sqrt(self._inverse_l2))
        upper, pivots, rank, _ = lapack.dpstrf(products)
        self._pivots: Indices = pivots[:rank].astype(np.intp) - 1
        factor = np.triu(upper[:rank])
        self._R = factor[:, :rank]
        X = factor[:, pivots.argsort()] / loss.matrix.root
        rows = loss.batch.with_design(np.asfortranarray(X.T))
        matrix = standardized(rows, loss.fit_intercept)
        self._loss = RowLoss(loss.null_model, loss.family, rows, matrix)
        ones, given = np.ones(rank), penalty.settings
        settings = NetSettings(
            0.0, False, ones, -np.inf * ones, np.inf * ones, given.tol / 2, given.max_iter
        )
        self._solver = solver(self._loss, settings.penalty(self._loss))

    def solve(self, alphas: Vector) -> tuple[Matrix, Indices]:
        found = self._solver.solve(alphas)
        m = self._loss.n_scores
        thetas = np.zeros((len(alphas), (1 + len(self._pivots)) * m))
        thetas[:, found.places] = found.coefs
        thetas = thetas.reshape(len(alphas), -1, m).transpose(0, 2, 1).reshape(len(alphas) * m, -1)
        duals = np.zeros((len(thetas), len(self._matrix.root)))
        duals[:, self._pivots] = solve_triangular(
            self._R, (thetas[:, 1:] * self._loss.stats.inverse_scale()).T, check_finite=False
        ).T
        coefs = self._matrix.rmatvec(self._columns, duals * self._matrix.root)
        whole = np.column_stack([thetas[:, 0], coefs * self._inverse_l2[self._columns]])
        xs = whole.reshape(len(alphas), m, -1).transpose(0, 2, 1).reshape(len(alphas), -1)
        return np.ascontiguousarray(xs), found.iterations
