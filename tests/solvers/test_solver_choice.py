"""Every solver that `choose_solver` can pick is forced on one problem, and all must agree."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, regression

import leastwise as lw
from leastwise.solvers import penalized
from leastwise.solvers.choice import choose_solver
from leastwise.solvers.lasso.descent import DescentSolver
from leastwise.solvers.lasso.dual import DualSolver
from leastwise.solvers.lasso.gram import GramSolver
from leastwise.solvers.newton_path import matrix_free, proximal_newton
from leastwise.solvers.newton_path.block_hessians import RotatedColumns
from leastwise.solvers.newton_path.row_space import RowSpace
from leastwise.solvers.newton_path.small_path import SmallPath

X, y = regression(40, 210)
X = X * (np.random.default_rng(0).random(X.shape) < 0.3)
NET = lw.ElasticNet(0.2, tol=1e-12)
LOGISTIC = lw.LogisticLasso(0.03, l1_ratio=0.5, tol=1e-12)
RIDGE = lw.LogisticLasso(0.1, l1_ratio=0, tol=1e-12)
GROUPS = lw.GroupLasso(0.2, groups=np.arange(210) // 3, tol=1e-12)
PYTHON = {"compiled_limit": 0, "sweeps_all_first": False, "row_space": False}
NEVER = np.inf

FORCED = {
    "gram": (NET, {"dual_from": NEVER}, GramSolver, "_run"),
    "descent": (NET, {"dual_from": NEVER, "gram_limit": 0}, DescentSolver, "_solve"),
    "dual": (NET, {"dual_from": 0}, DualSolver, "solve"),
    "all-swept": (NET, {"dual_from": NEVER, "sweeps_all_first": True}, DescentSolver, "_solve"),
    "compiled": (LOGISTIC, PYTHON | {"compiled_limit": NEVER}, SmallPath, "follow"),
    "hessian": (LOGISTIC, PYTHON | {"passes_from": NEVER}, proximal_newton, "minimiser"),
    "gradients": (
        LOGISTIC,
        PYTHON | {"hessian_limit": 0, "sweeps": False},
        matrix_free,
        "_conjugate_gradients",
    ),
    "sweeps": (LOGISTIC, PYTHON | {"hessian_limit": 0}, matrix_free, "descend"),
    "sweeps-at-once": (LOGISTIC, {"sweeps_all_first": True}, matrix_free, "descend"),
    "ridge-hessian": (RIDGE, PYTHON, proximal_newton, "minimiser"),
    "row-space": (RIDGE, {"row_space": True}, RowSpace, "solve"),
    "group-hessian": (GROUPS, PYTHON | {"rotated_from": NEVER}, proximal_newton, "minimiser"),
    "rotated": (GROUPS, PYTHON | {"rotated_from": 0}, RotatedColumns, "curvature"),
    "group-gradients": (GROUPS, PYTHON | {"hessian_limit": 0}, matrix_free, "_conjugate_gradients"),
}


@pytest.mark.needs_jit
@pytest.mark.parametrize("name", FORCED)
def test_a_forced_solver_runs_and_gives_the_same_fit(name, monkeypatch):
    model, changes, owner, method = FORCED[name]
    target = y > np.median(y) if model in (LOGISTIC, RIDGE) else y
    expected = model.fit(X, target).coef_
    calls, original = [], getattr(owner, method)

    def counted(*arguments, **named):
        calls.append(method)
        return original(*arguments, **named)

    def forced(loss, penalty):
        return replace(choose_solver(loss, penalty), **{"sweeps_all_first": False} | changes)

    monkeypatch.setattr(owner, method, counted)
    monkeypatch.setattr(penalized, "choose_solver", forced)
    assert_close(model.fit(X if name == "dual" else sp.csc_array(X), target).coef_, expected, 1e-7)
    assert calls
