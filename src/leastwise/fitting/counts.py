"""Notice when least squares is asked to predict counts, and predicts fewer than none."""

from collections.abc import Iterable

import numpy as np

from leastwise.core.errors import warn
from leastwise.core.options import option
from leastwise.core.rows import Rows
from leastwise.core.types import Vector
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult

_FEW = 100  # whole numbers that are nearly all larger are amounts, such as prices
_MATTERS = 0.03  # the share of the rows from which predictions below 0 are worth a notice


def notice_counts(problem: Problem, fits: Iterable[FitResult]) -> None:
    """Warn if the target is whole numbers from 0 up, and one of some fits often goes below 0."""
    rows, roles = problem.rows, problem.roles
    if not (problem.family.is_quadratic and rows.in_memory) or roles.offset or not roles.response:
        return
    batch, y = rows.batch, rows.batch.y
    if y.min() < 0 or y.max() <= 1 or (y % 1).any() or np.quantile(y, 0.1) > _FEW:
        return
    for fit in fits:
        count = int(np.sum(_fitted(fit, batch) < -1e-6 * y.mean()))
        if count > _MATTERS * len(y):
            amounts = f" or, for amounts, {option('family', 'gamma')}" * bool(y.min())
            warn(
                f"The target {roles.response.name!r} looks like counts, and a linear fit predicts "
                f"below zero for {count:,} of {len(y):,} rows. To keep predictions positive, use "
                f"{option('family', 'poisson')}{amounts}."
            )
            return


def _fitted(fit: FitResult, rows: Rows) -> Vector:
    return np.concatenate(rows.map_blocks(lambda X, _: fit.family.inverse_link(fit.scores(X))))
