"""Set up a penalised problem for any loss and penalty, for estimators and for `penalized_path`."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from leastwise.core.errors import warn
from leastwise.core.path import ModelPath, join
from leastwise.core.rows import Rows
from leastwise.core.types import Mask, Vector
from leastwise.estimators.arguments import (
    alpha_grid,
    choice,
    group_settings,
    net_settings,
    number,
)
from leastwise.estimators.base import Selecting, per_target
from leastwise.estimators.problem import Problem
from leastwise.estimators.tuned import TunedPenalty
from leastwise.solvers.constrained import PenalisedProblem, solve_at_norm
from leastwise.solvers.lasso.engine import NetProblem, NetSettings
from leastwise.solvers.logistic.newton import Classes, maximise
from leastwise.solvers.logistic.passing import likelihood
from leastwise.solvers.newton_path.driver import NewtonPath
from leastwise.solvers.newton_path.elastic_net import NetPenalty
from leastwise.solvers.newton_path.groups import GroupPenalty, GroupSettings
from leastwise.solvers.newton_path.restricted import MAX_HESSIAN
from leastwise.solvers.newton_path.squared_error import squared_error
from leastwise.tuning.absent_classes import on_present_classes
from leastwise.tuning.class_scores import class_loss
from leastwise.tuning.curve import cross_validate
from leastwise.tuning.scoring import regression_loss


class PathProblem(PenalisedProblem, Protocol):
    def solve(self, alphas: Vector, advance: Callable[[int], None] | None = None) -> ModelPath: ...


def pose(
    rows: Rows, n_classes: int, centred: bool, settings: NetSettings | GroupSettings
) -> PathProblem:
    """Give the solver for squared error (no classes) or the likelihood, with either penalty."""
    if not n_classes and isinstance(settings, NetSettings):
        return NetProblem(rows.standard_form(centred), settings)
    if not n_classes:
        assert isinstance(settings, GroupSettings)
        error = squared_error(rows, centred)
        return NewtonPath(error, GroupPenalty(error, settings))
    source = likelihood(rows, n_classes, centred, n_classes == 2, screened=True)
    if isinstance(settings, NetSettings):
        unbounded = np.isinf(settings.lower) & np.isinf(settings.upper)
        _notice_separation(source, (settings.factors == 0) & unbounded)
        return NewtonPath(source, NetPenalty(source, settings))
    _notice_separation(source, settings.factors[settings.labels] == 0)
    return NewtonPath(source, GroupPenalty(source, settings))


def _notice_separation(source: Classes, unpenalised: Mask) -> None:
    members = np.flatnonzero(unpenalised & (source.standard.scale > 0))
    if (
        0 < len(members) * source.n_scores <= MAX_HESSIAN
        and maximise(source, members, None, 100).separation
    ):
        warn(
            "The columns whose penalty_factor is 0 separate the classes, so there is no minimum "
            "and their coefficients are arbitrarily large. Give them a small positive factor."
        )


class Penalized(Selecting):
    """A model with a group penalty or, if it has no `groups`, an elastic-net one."""

    def _settings(self, problem: Problem) -> NetSettings | GroupSettings:
        arguments = self._arguments()
        return (group_settings if "groups" in arguments else net_settings)(
            problem.terms, **arguments
        )

    def _warm_up(self, solver: Any, problem: Problem, target: int) -> None:
        """Give the solver a place to start from, if there is one."""

    def _fit(self, problem: Problem) -> None:
        settings = self._settings(problem)
        alpha = number("alpha", self.alpha)
        max_norm, paths = getattr(self, "max_norm", None), []
        for target, rows in enumerate(problem.rows.targets()):
            solver = pose(rows, problem.n_classes, self._centred, settings)
            self._warm_up(solver, problem, target)
            if max_norm is None:
                paths.append(solver.solve(np.array([alpha])))
            else:
                paths.append(solve_at_norm(solver, number("max_norm", max_norm)))
        fits = join(paths)
        self._keep_targets(fits, problem.rows.all_y.ndim)
        self.alpha_, self.dual_gap_ = per_target(fits, "alpha"), per_target(fits, "dual_gap")
        self.n_iter_ = np.maximum(per_target(fits, "n_iter"), 1).tolist()  # a check is one pass


class PenalizedCV(TunedPenalty, Penalized):
    """The same, with alpha chosen on held-out rows."""

    def _fit(self, problem: Problem) -> None:
        settings, classes = self._settings(problem), problem.classes
        loss = (
            regression_loss(self.scoring) if classes is None else class_loss(self.scoring, classes)
        )
        rule = choice("rule", self.rule, ("min", "1se"))
        folds = self._split(problem)
        solver = pose(folds.whole, problem.n_classes, self._centred, settings)
        grid = alpha_grid(self.alphas, self.eps, lambda: solver.alpha_max, folds.whole)
        path = solver.solve(grid)

        def fit(rows: Rows, n_classes: int = 0) -> ModelPath:
            return pose(rows, n_classes, self._centred, settings).solve(grid)

        by_fold = fit if classes is None else lambda rows: on_present_classes(rows, classes, fit)
        self._keep(
            path,
            self._adopt(problem, path, cross_validate(by_fold, folds, loss, self.progress), rule),
        )
