"""Two-stage least squares, and the strength of its first stage."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError, listing
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource
from leastwise.core.types import Array, Mask, Matrix, Vector
from leastwise.inference.estimates import test_result
from leastwise.inference.linear import Errors, linear_estimates
from leastwise.solvers.least_squares import LeastSquares, least_squares

_LEAST_ROUNDING = 1e-11  # of a column that is itself a fit or a residual


def two_stages(
    rows: Rows, instruments: Rows, is_endogenous: Mask, names: list[str], fit_intercept: bool,
    errors: Errors, n_absorbed: int,
) -> tuple[MemorySource, LeastSquares, pd.DataFrame]:  # fmt: skip
    """Give rows whose least squares fit has the right residuals, that fit, and the first stages.

    `names` are those of the endogenous columns.
    """
    if not names:
        raise InputError("The effects absorb every instrumented column. Leave out those effects.")
    X, Z = rows.design.to_array(), instruments.design.to_array()
    rounding = np.maximum(np.broadcast_to(rows.rounding, rows.n_columns), _LEAST_ROUNDING)

    def fit(
        columns: Matrix, y: Array, noise: Any, intercept: bool
    ) -> tuple[MemorySource, LeastSquares, Array]:
        source = MemorySource(Rows(columns, y, rows.all_weights, noise, rows.clusters))
        found = least_squares(source, intercept)
        return source, found, y - (columns @ found.coef.T + found.intercept).reshape(y.shape)

    # All that follows is within the exogenous columns, as Frisch, Waugh and Lovell allow.
    given = np.hstack([X[:, is_endogenous], Z])
    _, exogenous, within = fit(X[:, ~is_endogenous], given, rounding[~is_endogenous], fit_intercept)
    D, excluded = np.hsplit(within, [len(names)])
    noise = np.maximum(instruments.rounding, _LEAST_ROUNDING) * np.linalg.norm(Z, axis=0)
    noise = noise / np.maximum(np.linalg.norm(excluded, axis=0), noise + 1e-300)
    _, first, unexplained = fit(excluded, D, noise, False)
    fitted = X.copy()
    fitted[:, is_endogenous] -= unexplained
    _, second, _ = fit(fitted, rows.all_y, rounding, fit_intercept)
    if second.rank < exogenous.rank + len(names):
        raise InputError(
            f"The instruments do not identify {listing(names)}: they add {first.rank} to the rank "
            f"of the other columns, and must move each of these {len(names)} in a way of its own. "
            "Add instruments that are not absorbed or redundant, or instrument fewer columns."
        )
    n_before = exogenous.rank + fit_intercept
    df = errors.sandwich.n - n_absorbed - n_before - first.rank
    sandwich = errors.sandwich._replace(n_absorbed=errors.sandwich.n_absorbed + n_before)

    def strength(target: Vector, n_others: int) -> dict[str, float]:
        source, found, _ = fit(excluded, target, noise, False)
        (estimates,) = linear_estimates(
            found, source, False, df, errors._replace(sandwich=sandwich)
        )
        test = estimates.overall_test()
        return test_result(test["statistic"] * test["df"], first.rank - n_others, estimates.df)

    def beside_others(j: int) -> Vector:
        """Give what a two-stage fit on the other instrumented columns leaves of one."""
        others = np.arange(len(names)) != j
        coef = fit((D - unexplained)[:, others], D[:, j], _LEAST_ROUNDING, False)[1].coef[0]
        return np.asarray(D[:, j] - D[:, others] @ coef)

    table = pd.DataFrame([strength(column, 0) for column in D.T]).rename(
        columns={"statistic": "f_statistic"}
    )
    table["partial_r2"] = 1 - first.rss / first.total_squares
    table["conditional_f"] = table["f_statistic"]
    if names[1:]:
        table["conditional_f"] = [
            strength(beside_others(j), len(names) - 1)["statistic"] for j in range(len(names))
        ]
    # This target leaves the residuals of the columns themselves, and has the same coefficients.
    source, last, _ = fit(
        fitted, rows.all_y - unexplained @ second.coef[0, is_endogenous], rounding, fit_intercept
    )
    return (
        source,
        replace(last, coef=second.coef, intercept=second.intercept),
        table.assign(column=names),
    )
