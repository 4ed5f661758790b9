"""The whole penalised path, as a function."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, warn
from leastwise.core.families import GENERALIZED, Family, Gaussian, Hazards, Multinomial
from leastwise.core.path import with_facts
from leastwise.core.progress import Progress
from leastwise.core.threads import using
from leastwise.core.types import Table
from leastwise.estimators.generalized import require_events, with_dispersion
from leastwise.inputs.arguments import (
    MAX_ITER,
    alpha_grid,
    choice,
    generalized_family,
    net_or_group_settings,
)
from leastwise.inputs.problem import prepare
from leastwise.results.model_path import ModelPath
from leastwise.solvers.penalized import make_solver


@documented
def penalized_path(
    X: Table,
    y: Any,
    *,
    family: str = "gaussian",
    link: str | None = None,
    power: float = 1.5,
    alphas: Any = 100,
    eps: float = 1e-3,
    l1_ratio: float = 1.0,
    groups: Any = None,
    orthonormalize: bool = False,
    sample_weight: Any = None,
    offset: Any = None,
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
    """Solve a penalised model at a whole sequence of alphas, from the largest to the smallest.

    At each alpha it minimises half the mean deviance, which for least squares is RSS / 2n,
    plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is the coefficients and v is `penalty_factor`. Every alpha is solved, and has its
    own duality gap.

    Parameters
    ----------
    family : str
        "gaussian" is least squares. "binomial" and "multinomial" are logistic regression
        for two classes and for more. "poisson", "quasi-poisson", "negative-binomial",
        "gamma" and "tweedie" are generalised linear models. Under "binomial", a target of
        more than two values from 0 to 1 is proportions. "cox" takes the y of `Cox`.
    groups (optional)

    Returns
    -------
    ModelPath
        The model at each alpha.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> path = lw.penalized_path(X, y, alphas=4, standardize=True)
    >>> path.table()["n_nonzero"].tolist()
    [0, 5, 8, 10]
    """
    chosen_family = _family_of(family, link, power, y)
    with using(n_jobs):
        fit_intercept = fit_intercept or not chosen_family.has_intercept  # it centres the columns
        problem = prepare(
            X, y, chosen_family, fit_intercept, sample_weight=sample_weight, offset=offset
        )
        if problem.n_classes and problem.family.name != family:
            raise InputError(
                f'y has {problem.n_classes} classes, so set family="{problem.family.name}".'
            )
        require_events(problem)
        problem = with_dispersion(problem)
        settings = net_or_group_settings(
            problem.terms, l1_ratio=l1_ratio, groups=groups, orthonormalize=orthonormalize,
            standardize=standardize, penalty_factor=penalty_factor, bounds=bounds,
            positive=positive, tol=tol, max_iter=max_iter,
        )  # fmt: skip
        net = make_solver(problem.rows, problem.family, fit_intercept, settings)
        grid = alpha_grid(alphas, eps, net.alpha_max, problem.rows)
        with Progress("Solving the path", len(grid), progress) as counter:
            path = net.solve(grid, counter.advance)
        if problem.family.fits_dispersion:
            path = with_facts(path, dispersion=np.full(len(path), problem.family.dispersion))
        path = replace(path, terms=problem.terms)
        fitted = problem.family if problem.family.has_intercept else chosen_family  # with no rows
        return ModelPath.of(path, problem.encoder, fitted, problem.roles)


def _family_of(name: Any, link: Any, power: Any, y: Any) -> Family:
    """Under "binomial" the target is classes, unless it is proportions or has another link."""
    choice("family", name, ["gaussian", "multinomial", *GENERALIZED, "cox"])
    if name == "binomial" and link in (None, "logit") and y is not None:
        values = pd.to_numeric(pd.unique(np.ravel(y)), errors="coerce")
        fractions = np.nansum(values % 1) > 0
        if fractions and len(values) == 2 and ((values >= 0) & (values <= 1)).all():
            warn("y has two values, so they are classes. If they are proportions, use GLMLasso.")
        if len(values) <= 2 or not fractions:
            return Multinomial()
    if name in GENERALIZED:
        return generalized_family(name, link, power)
    if link is not None:
        raise InputError(f"The {name} family takes no link. Leave it out.")
    return Gaussian() if name == "gaussian" else Hazards() if name == "cox" else Multinomial()
