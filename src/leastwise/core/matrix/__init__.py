"""A design whose columns are centred and scaled as they are used."""

from leastwise.core.design import Sparse
from leastwise.core.matrix.base import ColumnStats, StandardizedMatrix
from leastwise.core.matrix.coded import CodedMatrix
from leastwise.core.matrix.dense import DenseMatrix
from leastwise.core.matrix.row_major import RowMajorMatrix
from leastwise.core.matrix.sparse import SparseMatrix
from leastwise.core.rows import Rows


def standardized(
    rows: Rows,
    fit_intercept: bool,
    screened: bool = False,
    stats: ColumnStats | None = None,
    for_path: bool = False,
) -> StandardizedMatrix:
    """Be `screened` if few columns will be used at once. A `stats` replaces the rows' own."""
    if rows.design.is_dense:
        if stats is None and not screened and RowMajorMatrix.suits(rows, for_path):
            return RowMajorMatrix(rows, fit_intercept)
        return DenseMatrix(rows, fit_intercept, screened, stats)
    if stats is None and not rows.design.block(Sparse):
        return CodedMatrix(rows, fit_intercept)
    return SparseMatrix(rows, fit_intercept, screened, stats)
