"""The dispersion of the negative binomial, by maximum likelihood."""

from dataclasses import replace

import numpy as np

from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.families import NegativeBinomial
from leastwise.core.path import CoefPath, dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Vector
from leastwise.solvers.likelihood.fit import LikelihoodFit, maximum_likelihood

_LEAST_EXCESS = 1e-5  # of the variance over the Poisson's: below this, rounding hides the maximum
_ROUNDS = 100


def dispersion_at(rows: DataSource, model: CoefPath, start: float | None = None) -> float:
    """Give the likeliest dispersion for one model's means, which is 0 if the Poisson's will do."""
    family = NegativeBinomial()

    def moments(batch: Rows) -> Vector:
        means = family.inverse_link(batch.predictions(model)[:, 0])
        parts = np.array([(batch.y - means) ** 2 - batch.y, means**2, means])
        return np.asarray(parts @ batch.weights)

    def slopes(batch: Rows) -> Vector:
        means = family.inverse_link(batch.predictions(model)[:, 0])
        return family.theta_slopes(batch.y, means, batch.weights)

    excess, squares, total = rows.map_reduce(moments)
    least = _LEAST_EXCESS * total / squares
    # One row with a huge mean can decide the moments, so they only say where to start.
    place = -np.log(start or max(excess / squares, 1e3 * least))
    low, high = -np.inf, -np.log(least)
    for _ in range(200):
        family = NegativeBinomial(float(np.exp(-place)))
        first, second = rows.map_reduce(slopes)
        low, high = (place, high) if first > 0 else (low, place)
        step = float(np.clip(-first / second if second < 0 else 2 * np.sign(first), -2, 2))
        if first > 0 and place > -np.log(least) - 0.1:
            return 0.0
        if abs(step) < 1e-6 or high - low < 1e-9:
            break
        place = place + step if low < place + step < high else (low + high) / 2
    return float(np.exp(-np.clip(place + step, low, high)))


def fit_negative_binomial(
    rows: DataSource, fit_intercept: bool, max_iter: int, standardize: bool
) -> LikelihoodFit:
    """Maximise over the coefficients and the dispersion in turn, from the Poisson fit."""
    family, start = NegativeBinomial(0.0), None
    for _ in range(_ROUNDS):
        fit = maximum_likelihood(rows, family, fit_intercept, max_iter, standardize, start=start)
        before = family.dispersion or 0.0
        found = dispersion_at(rows, dense_path(fit.coef, fit.intercept), before)
        # A small dispersion is known less exactly, and matters only beside the Poisson's variance.
        if abs(found - before) <= 1e-9 * (found + 10 / rows.target_moments().mean[0]):
            return fit
        family = replace(family, dispersion=found)
        start = fit.maximum.theta if fit.maximum.converged else None
    warn(
        f"The dispersion did not settle in {_ROUNDS} rounds: it last moved from {before:.6g} to "
        f"{found:.6g}. Use fewer terms, or the quasi-Poisson family.",
        ConvergenceWarning,
    )
    return fit
