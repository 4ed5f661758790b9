"""The whole penalised path, as a function."""

from dataclasses import replace
from typing import Any

from leastwise.core.path import ModelPath
from leastwise.core.progress import Progress
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.estimators.arguments import alpha_grid, choice, net_settings
from leastwise.estimators.base import prepare
from leastwise.estimators.lasso import MAX_ITER
from leastwise.solvers.lasso.engine import NetProblem


def penalized_path(
    X: Table,
    y: Any,
    *,
    family: str = "gaussian",
    alphas: Any = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    standardize: bool = False,
    penalty_factor: Any = None,
    bounds: Any = None,
    positive: bool = False,
    tol: float = 1e-6,
    max_iter: int = MAX_ITER,
    n_jobs: int | None = None,
    progress: bool = False,
) -> ModelPath:
    """Minimise the objective of `ElasticNet` at each alpha, from the largest to the smallest.

    `alphas` is a count, spaced by equal ratios from the least alpha that keeps no column down to
    `eps` times that, or the values themselves. Every one is solved and has its duality gap.
    """
    choice("family", family, ("gaussian",))
    with using(n_jobs):
        problem = prepare(X, y, sample_weight, fit_intercept)
        settings = net_settings(
            problem.terms, l1_ratio, standardize=standardize, penalty_factor=penalty_factor,
            bounds=bounds, positive=positive, tol=tol, max_iter=max_iter,
        )  # fmt: skip
        net = NetProblem(problem.rows.standard_form(fit_intercept), settings)
        grid = alpha_grid(alphas, eps, lambda: net.alpha_max)
        with Progress("Solving the path", len(grid), progress) as counter:
            return replace(net.solve(grid, counter.advance), terms=problem.terms)
