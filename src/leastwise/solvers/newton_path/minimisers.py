"""The exact minimum of a quadratic model plus a penalty, which is one proximal Newton step."""

from collections.abc import Callable
from functools import singledispatch

import numpy as np

from leastwise.core.types import Matrix, Vector
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.newton_path.block_descent import BlockSolver
from leastwise.solvers.newton_path.block_hessians import Curvature, rotated_hessian
from leastwise.solvers.penalties.base import LocalPenalty
from leastwise.solvers.penalties.elastic_net import LocalNet
from leastwise.solvers.penalties.groups import LocalGroups
from leastwise.solvers.penalties.net_certificate import NetWeights

Minimiser = Callable[[Vector, Matrix, Matrix], Matrix]
"""From alphas, xs and their gradients to the minima of the penalised quadratic models."""


@singledispatch
def minimiser(penalty: LocalPenalty, hessian: Matrix) -> Minimiser:
    """Give the minimiser for a Hessian by the standard parameters, which it may overwrite."""
    raise NotImplementedError


@minimiser.register
def _by_active_set(penalty: LocalNet, hessian: Matrix) -> Minimiser:
    l1, l2, lower, upper, slack = penalty.weights
    scale = np.sqrt(np.maximum(hessian.diagonal(), 1e-14 * hessian.diagonal().max() + 1e-200))
    hessian *= 1 / scale
    hessian *= 1 / scale[:, None]
    np.fill_diagonal(hessian, 1 + 1e-10)
    scaled = NetWeights(l1 / scale, l2 / scale**2, lower * scale, upper * scale, slack / scale)
    solver = GramSolver(hessian, np.zeros(len(scale)), scaled, 0.0, penalty.tol / 4, 200)

    def minimise(alphas: Vector, xs: Matrix, gradients: Matrix) -> Matrix:
        new = solver.minimise_about(alphas, xs * scale, gradients / scale)
        inside = np.where(new >= scaled.upper, upper, new / scale)
        return np.where(new <= scaled.lower, lower, inside)

    return minimise


@minimiser.register
def _on_hessian_blocks(penalty: LocalGroups, hessian: Matrix) -> Minimiser:
    by_x = penalty.expand(penalty.expand(hessian).T)
    return by_block_descent(penalty, rotated_hessian(by_x, penalty.starts))


def by_block_descent(penalty: LocalGroups, curvature: Curvature) -> Minimiser:
    solver = BlockSolver(curvature, penalty.starts, penalty.weights, penalty.tol, penalty.null)
    return solver.minimise_about
