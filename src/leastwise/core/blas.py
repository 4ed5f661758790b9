"""The one BLAS call that neither NumPy nor SciPy offers in place and without the GIL."""

import ctypes

from numba.extending import get_cython_function_address

from leastwise.core.types import Matrix

_dsyrk = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10)(
    get_cython_function_address("scipy.linalg.cython_blas", "dsyrk")
)


def add_cross_products(block: Matrix, total: Matrix) -> None:
    """Add `block.T @ block` to the lower triangle of `total`. Both must be contiguous."""
    n_rows, n_columns = block.shape
    by_column = block.flags.f_contiguous
    one = ctypes.byref(ctypes.c_double(1.0))
    rows, columns = ctypes.byref(ctypes.c_int(n_rows)), ctypes.byref(ctypes.c_int(n_columns))
    transpose, stride = (b"T", rows) if by_column else (b"N", columns)
    source, target = block.ctypes.data, total.ctypes.data
    _dsyrk(b"U", transpose, columns, rows, one, source, stride, one, target, columns)
