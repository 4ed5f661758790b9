"""The one BLAS call that neither NumPy nor SciPy offers in place and without the GIL."""

import ctypes
import sys

from numba.extending import get_cython_function_address

from leastwise.core.types import Matrix

_dsyrk = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(
    get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
)

# SciPy's BLAS may take integers of 32 bits or of 64. Where the low bytes come first, a small one of
# 64 bits is read rightly as either.
_Integer = ctypes.c_int64 if sys.byteorder == "little" else ctypes.c_int


def add_cross_products(block: Matrix, total: Matrix) -> None:
    """Add `block.T @ block` to the lower triangle of `total`. Both must be contiguous."""
    n_rows, n_columns = block.shape
    by_column = block.flags.f_contiguous
    one = ctypes.byref(ctypes.c_double(1.0))
    rows, columns = ctypes.byref(_Integer(n_rows)), ctypes.byref(_Integer(n_columns))
    transpose, stride = (b"T", rows) if by_column else (b"N", columns)
    source, target = block.ctypes.data, total.ctypes.data
    _dsyrk(b"U", transpose, columns, rows, one, source, stride, one, target, columns)
