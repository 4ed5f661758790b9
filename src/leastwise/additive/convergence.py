"""Solve an additive model's penalised equations to the tolerance, with the variances held."""

from collections.abc import Callable
from functools import partial

import numpy as np

from leastwise.additive import monotone
from leastwise.additive.fitting import Fit, solve
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.shrinkage.constraints import Projection

_MEMORY = 30  # of the last steps, which correct a Hessian that is old or only diagonal by class


def converge(fit: Fit) -> None:
    settings = fit.settings
    layout = fit.layout
    fit.variances = monotone.with_lines(layout, settings.signs, fit.variances)
    fit.factorise()
    is_free = np.array([each.is_free for each in fit.equations])
    penalties = np.array([each.penalties for each in fit.equations])
    project: Callable[[Vector], Vector] | None = None
    start = fit.coef * is_free
    if involved := monotone.coefficients(layout, settings.signs):
        tightest = partial(monotone.tightest, layout, settings.signs)
        project = Projection(fit.equations[0], np.array(involved), tightest)
        start = project(start[0])[None]
    if not np.array_equal(start, fit.coef):
        fit.coef = start
        fit.slopes = fit.slopes_at(start)
    history: list[tuple[Matrix, Matrix]] = []
    for done in range(settings.max_iter + 1):
        gradient = (fit.slopes.gradient - penalties * fit.coef) * is_free
        step = _corrected(fit, gradient, history)
        if project is not None:
            step = project(fit.coef[0] + step[0])[None] - fit.coef
            size = step[0] @ fit.equations[0].times(step[0])
        else:
            size = np.sum(gradient * step)
        fit.residual = float(np.sqrt(max(size, 0.0) / (fit.null.pearson or 1.0)))
        if fit.residual <= settings.tol or done == settings.max_iter:
            return
        before = fit.slopes.loss + np.sum(penalties * fit.coef**2) / 2
        for length in 0.5 ** np.arange(30):
            coef = fit.coef + length * step
            found = fit.slopes_at(coef)
            after = found.loss + np.sum(penalties * coef**2) / 2
            if after <= before - length * size / 10 + fit.rounding():
                break
        change = gradient - (found.gradient - penalties * coef) * is_free
        if np.sum(change * step) <= 0:  # only rounding is left
            return
        if project is None:
            history = [*history[1 - _MEMORY :], (length * step, change)]
        fit.coef = coef
        fit.slopes = found
        fit.n_iter += 1


def _corrected(fit: Fit, gradient: Matrix, history: list[tuple[Matrix, Matrix]]) -> Matrix:
    """Give the step of L-BFGS, which starts from the factorised equations."""
    if not history:
        return solve(fit.equations, gradient)
    step, change = history[-1]
    curvature = np.sum(step * change)
    along = np.sum(step * gradient) / curvature
    rest = _corrected(fit, gradient - along * change, history[:-1])
    return np.asarray(rest + step * (along - np.sum(change * rest) / curvature))
