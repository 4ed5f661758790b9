"""Fit a family's loss and a penalty, at one alpha or tuned by cross-validation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from leastwise.core.families.base import Family
from leastwise.core.path import CoefPath, join, models_at
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.base import LinearModel
from leastwise.estimators.tuned import Tuned, choose_alpha, cv_table, kept
from leastwise.inputs.arguments import alpha_grid, choice, number
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult, by_target
from leastwise.results.sections import (
    Certificate,
    Hyperparameters,
)
from leastwise.solvers.lasso.working_set import LassoSolver
from leastwise.solvers.losses import make_loss
from leastwise.solvers.path_driver import PathSolver
from leastwise.solvers.penalized import Settings, make_solver, solve_at_norm, solver_of
from leastwise.tuning.absent_classes import on_present_classes
from leastwise.tuning.curve import CrossValidation, Curve, cross_validate, until_overfitting
from leastwise.tuning.scoring import held_out_loss

_MAX_REFIT = 4000
_FEW_PARAMETERS = 25  # with more, a comparison ends a path where it has begun to overfit


class Penalized(LinearModel):
    _penalty: ClassVar[Callable[..., Settings]]
    """From the terms and the model's arguments to the checked settings of its penalty."""
    _selects = True

    def _solve_target(self, solver: PathSolver, problem: Problem, target: int) -> CoefPath:
        return solver.solve(np.array([number("alpha", self.alpha)]))

    def _fit(self, problem: Problem) -> FitResult:
        settings = type(self)._penalty(problem.terms, **self.__dict__)
        solvers = (
            make_solver(rows, problem.family, self._fit_intercept, settings)
            for rows in problem.rows.targets()
        )
        fits = join([self._solve_target(solver, problem, k) for k, solver in enumerate(solvers)])
        n_iter = np.maximum(by_target(fits, "n_iter"), 1).tolist()
        return FitResult.of_targets(
            problem,
            fits,
            certificate=Certificate(by_target(fits, "dual_gap"), n_iter),
            hyperparameters=Hyperparameters(by_target(fits, "alpha")),
        )


def solve_within(solver: PathSolver, alpha: Any, max_norm: Any) -> CoefPath:
    """Solve at alpha or, if there is one, at a bound on the penalty."""
    alphas = np.array([number("alpha", alpha)])
    return (
        solver.solve(alphas)
        if max_norm is None
        else solve_at_norm(solver, number("max_norm", max_norm))
    )


class PenalizedCV(Tuned):
    """The candidates run over variants of the penalty, then alphas, then blends."""

    _penalty: ClassVar[Callable[..., Settings]]
    _selects = True

    def _variants(self, terms: Terms) -> list[tuple[dict[str, float], Settings]]:
        """Give each penalty to try, after what sets it apart."""
        return [({}, type(self)._penalty(terms, **self.__dict__))]

    def _blends(self) -> Vector | None:
        """Give the shares of the fit in its blends with an unpenalised refit, if it has any."""
        return None

    def _fit(self, problem: Problem) -> FitResult:
        labels, variants = zip(*self._variants(problem.terms), strict=True)
        rule = choice("rule", self.rule, ("min", "1se"))
        blends = self._blends()
        loss = held_out_loss(self.scoring, problem.family)
        folds = self._folds(problem)
        assert folds is not None

        def solvers(rows: DataSource, family: Family) -> list[PathSolver]:
            shared = make_loss(rows, family, self._fit_intercept, screened=True)
            return [solver_of(shared, settings) for settings in variants]

        def solve(solver: PathSolver, grid: Vector, rows: DataSource) -> CoefPath:
            path = solver.solve(grid)
            if blends is None or (blends == 1).all():
                return path
            assert isinstance(solver.inner, LassoSolver)
            return solver.inner.relaxed(
                path, blends, min(len(rows) - self._fit_intercept, _MAX_REFIT)
            )

        def fit(rows: DataSource) -> CoefPath:
            def on_classes(rows: DataSource, family: Family) -> CoefPath:
                pairs = zip(solvers(rows, family), grids, strict=True)
                return join([solve(solver, grid, rows) for solver, grid in pairs])

            return on_present_classes(rows, problem.family, on_classes)

        def follower(train: DataSource) -> Callable[[Vector], CoefPath]:
            started: list[PathSolver] = []

            def go_on(alphas: Vector, rows: DataSource, family: Family) -> CoefPath:
                started[:] = started or solvers(rows, family)
                return solve(started[0], alphas, rows)

            return lambda alphas: on_present_classes(train, problem.family, partial(go_on, alphas))

        whole = solvers(folds.whole, problem.family)
        grids = [alpha_grid(self.alphas, self.eps, each.alpha_max, folds.whole) for each in whole]
        runs = None
        is_dear = folds.whole.n_columns * problem.family.n_scores > _FEW_PARAMETERS
        if folds.keeps_paths and is_dear and len(grids) == 1 and not np.ndim(self.alphas):
            trains = (fold.train for fold in folds.folds)
            count, curve, paths = until_overfitting(
                list(map(follower, trains)), grids[0], folds, loss
            )
            grids = [grids[0][:count]]
            runs = CrossValidation(curve, paths, loss, fit)
        candidates = join([solve(whole.pop(0), grid, folds.whole) for grid in grids])
        runs = runs or cross_validate(fit, folds, loss, self.progress)
        curve = runs.curve
        places = np.arange(len(candidates)).reshape(len(variants), len(grids[0]), -1)
        best = curve.choose() // places[0].size
        mine = places[best].ravel()
        of_variant = Curve(curve.losses[mine], curve.weights)
        chosen, tuning = choose_alpha(
            models_at(candidates, mine),
            of_variant,
            rule,
            np.ndim(self.alphas) == 0,
            problem.n_classes > 0,
        )
        step, blend = divmod(chosen, places.shape[2])
        shown = places[:, :, blend]  # of the blends, the path and its losses show the chosen one
        path = models_at(candidates, shown[best])
        tuning = replace(tuning, alphas=grids[best], runs=kept(runs))
        if problem.family.is_quadratic:
            tuning = replace(
                tuning, mse_path=curve.losses[shown if len(variants) > 1 else shown[0]]
            )
        if len(variants) > 1:
            table = cv_table(candidates, curve)
            for name in labels[0]:
                table.insert(0, name, np.repeat([each[name] for each in labels], len(mine)))
            alphas = grids[0] if np.ndim(self.alphas) else np.array(grids)
            tuning = replace(tuning, cv_results=table, alphas=alphas)
        n_iter = max(int(path.facts["n_iter"][step]), 1)
        return FitResult.on_path(
            problem,
            path,
            step,
            certificate=Certificate(float(path.dual_gaps[step]), n_iter),
            hyperparameters=Hyperparameters(
                alpha=float(path.alphas[step]),
                l1_ratio=labels[best].get("l1_ratio"),
                blend=None if blends is None else float(blends[blend]),
            ),
            tuning=tuning,
        )
