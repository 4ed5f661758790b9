"""Give a family's loss in the form that suits the family and the data."""

from collections.abc import Callable

from leastwise.core.families import Family, Graded, Hazards
from leastwise.core.matrix import standardized
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.solvers.graded_likelihood import GradedLikelihood
from leastwise.solvers.loss import Loss, MomentsLoss, RowLoss, StreamedLoss
from leastwise.solvers.partial_likelihood import PartialLikelihood


def make_loss(
    rows: DataSource, family: Family, fit_intercept: bool, screened: bool = False,
    whiten: Callable[[Rows], Rows] | None = None,
) -> Loss:  # fmt: skip
    """`whiten` gives a batch other columns."""
    if family.is_quadratic and rows.is_tall:
        return MomentsLoss(rows, family, fit_intercept)
    if not rows.in_memory:
        return StreamedLoss(rows, family, fit_intercept, whiten)
    batch = rows.batch if whiten is None else whiten(rows.batch)
    matrix = standardized(batch, fit_intercept, screened and not rows.is_tall, for_path=screened)
    if isinstance(family, Hazards):
        return PartialLikelihood(rows, family, batch, matrix)
    if isinstance(family, Graded):
        return GradedLikelihood(rows, family, batch, matrix)
    return RowLoss(rows, family, batch, matrix)
