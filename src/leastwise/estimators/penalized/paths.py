"""The whole penalised path, as a function."""

from dataclasses import replace
from typing import Any

from leastwise.core.errors import InputError
from leastwise.core.families import FAMILIES
from leastwise.core.path import ModelPath
from leastwise.core.progress import Progress
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.estimators.arguments import (
    MAX_ITER,
    alpha_grid,
    choice,
    group_settings,
    net_settings,
)
from leastwise.estimators.problem import prepare
from leastwise.solvers.penalized import make_solver


def penalized_path(
    X: Table,
    y: Any,
    *,
    family: str = "gaussian",
    alphas: Any = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    groups: Any = None,
    orthonormalize: bool = False,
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

    The families "binomial" and "multinomial" take that of `LogisticLasso`. With `groups`, a label
    for each column, the penalty is that of `GroupLasso`.

    `alphas` is a count, spaced by equal ratios from the least alpha that keeps no column down to
    `eps` times that, or the values themselves. Every one is solved and has its duality gap.
    """
    choice("family", family, list(FAMILIES))
    grouped = groups is not None or orthonormalize
    if grouped and (l1_ratio != 1 or bounds is not None or positive):
        raise InputError("A group penalty takes no l1_ratio, bounds or positive. Leave them out.")
    with using(n_jobs):
        problem = prepare(X, y, FAMILIES[family], fit_intercept, sample_weight=sample_weight)
        if problem.family.name != family:
            raise InputError(
                f'y has {problem.n_classes} classes, so set family="{problem.family.name}".'
            )
        check: Any = group_settings if grouped else net_settings
        settings = check(
            problem.terms, l1_ratio=l1_ratio, groups=groups, orthonormalize=orthonormalize,
            standardize=standardize, penalty_factor=penalty_factor, bounds=bounds,
            positive=positive, tol=tol, max_iter=max_iter,
        )  # fmt: skip
        net = make_solver(problem.rows, problem.family, fit_intercept, settings)
        grid = alpha_grid(alphas, eps, net.alpha_max, problem.rows)
        with Progress("Solving the path", len(grid), progress) as counter:
            path = net.solve(grid, counter.advance)
        return replace(path, terms=problem.terms, inputs=(problem.encoder, problem.family))
