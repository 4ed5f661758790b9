"""Set up a penalised problem for any loss and penalty, for estimators and for `penalized_path`."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.path import ModelPath
from leastwise.core.rows import Rows
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.arguments import (
    alpha_grid,
    by_name,
    choice,
    net_settings,
    number,
    numbers,
    penalty_factors,
    whole,
)
from leastwise.estimators.base import Problem, Selecting
from leastwise.estimators.classifier import on_present_classes
from leastwise.estimators.tuned import TunedPenalty
from leastwise.solvers.constrained import PenalisedProblem, solve_at_norm
from leastwise.solvers.lasso.engine import NetProblem, NetSettings
from leastwise.solvers.logistic.passing import likelihood
from leastwise.solvers.newton_path.driver import NewtonPath
from leastwise.solvers.newton_path.elastic_net import NetPenalty
from leastwise.solvers.newton_path.groups import GroupPenalty, GroupSettings
from leastwise.solvers.newton_path.squared_error import squared_error
from leastwise.solvers.source import LossSource
from leastwise.tuning.class_scores import class_loss
from leastwise.tuning.curve import cross_validate
from leastwise.tuning.scoring import regression_loss


class PathProblem(PenalisedProblem, Protocol):
    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> ModelPath: ...


def group_settings(
    terms: Terms, *, groups: Any, penalty_factor: Any, standardize: bool, orthonormalize: bool,
    tol: Any, max_iter: Any, **_others: Any,
) -> GroupSettings:  # fmt: skip
    """Check the arguments of a group penalty. Groups are in the sorted order of their labels."""
    labels, names, penalty_factor = terms.owners, None, by_name(penalty_factor)
    if groups is not None:
        given = np.asarray(groups)
        if given.ndim != 1 or len(given) not in (len(labels), len(terms)) or pd.isna(given).any():
            raise InputError(
                f"groups needs a label for each of the {len(labels)} columns (n_features="
                f"{len(terms)}), and its shape is {given.shape}."
            )
        labels, names = pd.factorize(
            given if len(given) == len(labels) else given[labels], sort=True
        )
    if isinstance(penalty_factor, Mapping) and names is not None:
        if not set(penalty_factor) <= set(names.tolist()):
            raise InputError(f"penalty_factor must name groups, which are {names.tolist()}.")
        penalty_factor = [penalty_factor.get(name, 1.0) for name in names.tolist()]
    elif isinstance(penalty_factor, Mapping):
        penalty_factor = penalty_factors(penalty_factor, terms)[terms.sizes.cumsum() - 1]
    count = int(labels.max()) + 1
    factors = numbers("penalty_factor", 1.0 if penalty_factor is None else penalty_factor)
    if len(factors) not in (1, count):
        raise InputError(
            f"penalty_factor has {len(factors)} values. Give one for each of the {count} groups."
        )
    limits = number("tol", tol), whole("max_iter", max_iter, 1)
    return GroupSettings(
        labels, np.broadcast_to(factors, count), standardize, orthonormalize, *limits
    )


def pose(
    rows: Rows, n_classes: int, centred: bool, settings: NetSettings | GroupSettings
) -> PathProblem:
    """Give the solver for squared error (no classes) or the likelihood, with either penalty."""
    source: LossSource
    if n_classes:
        source = likelihood(rows, n_classes, centred, n_classes == 2, screened=True)
    elif isinstance(settings, NetSettings):
        return NetProblem(rows.standard_form(centred), settings)
    else:
        source = squared_error(rows, centred)
    if isinstance(settings, NetSettings):
        return NewtonPath(source, NetPenalty(source, settings))
    return NewtonPath(source, GroupPenalty(source, settings))


class Penalized(Selecting):
    """A model with a group penalty or, if it has no `groups`, an elastic-net one."""

    def _settings(self, problem: Problem) -> NetSettings | GroupSettings:
        arguments = self._arguments()
        return (group_settings if "groups" in arguments else net_settings)(
            problem.terms, **arguments
        )

    def _fit(self, problem: Problem) -> None:
        solver = pose(problem.rows, problem.n_classes, self._centred, self._settings(problem))
        if getattr(self, "max_norm", None) is None:
            path = solver.solve(np.array([number("alpha", self.alpha)]))
        else:
            path = solve_at_norm(solver, number("max_norm", self.max_norm))
        self._keep(path, 0)
        self.alpha_, self.dual_gap_ = float(path.alphas[0]), float(path.dual_gaps[0])
        self.n_iter_ = max(int(path.facts["n_iter"][0]), 1)


class PenalizedCV(TunedPenalty, Penalized):
    """The same, with alpha chosen on held-out rows."""

    def _fit(self, problem: Problem) -> None:
        settings, classes = self._settings(problem), problem.classes
        loss = (
            regression_loss(self.scoring) if classes is None else class_loss(self.scoring, classes)
        )
        rule, folds = choice("rule", self.rule, ("min", "1se")), self._split(problem)
        solver = pose(folds.whole, problem.n_classes, self._centred, settings)
        grid = alpha_grid(self.alphas, self.eps, lambda: solver.alpha_max)
        path = solver.solve(grid)

        def fit(rows: Rows, n_classes: int = 0) -> ModelPath:
            return pose(rows, n_classes, self._centred, settings).solve(grid)

        by_fold = fit if classes is None else lambda rows: on_present_classes(rows, classes, fit)
        self._keep(
            path,
            self._adopt(problem, path, cross_validate(by_fold, folds, loss, self.progress), rule),
        )
