"""A design whose columns are centred and scaled as they are used."""

from leastwise.core.matrix.base import ColumnStats, StandardizedMatrix
from leastwise.core.matrix.dense import DenseMatrix
from leastwise.core.matrix.sparse import SparseMatrix
from leastwise.core.rows import Rows


def standardized(
    rows: Rows, fit_intercept: bool, screened: bool = False, stats: ColumnStats | None = None
) -> StandardizedMatrix:
    """Be `screened` if few columns will be used at once. A `stats` replaces the rows' own."""
    return (SparseMatrix if rows.is_sparse else DenseMatrix)(rows, fit_intercept, screened, stats)
