"""The BLAS and LAPACK calls that kernels make, or that must work in place and without the GIL."""

import ctypes
import sys
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from numba.extending import get_cython_function_address

from leastwise.core.types import Matrix

# SciPy's BLAS may take integers of 32 bits or of 64. Where the low bytes come first, a small one of
# 64 bits is read rightly as either.
INTEGER = np.int64 if sys.byteorder == "little" else np.intc
_Integer = np.ctypeslib.as_ctypes_type(INTEGER)
UPPER_HALF, LOWER_HALF, TRANSPOSED = (np.frombuffer(key, np.uint8) for key in (b"U", b"L", b"T"))
"""Arguments, as Fortran sees a matrix: its upper half is the lower half of our rows."""


def _routine(library: str, name: str, n_pointers: int) -> tuple[Any, Any]:
    """Give a routine for Python to call, and for kernels. A kernel's cache holds only its name."""
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    direct = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_pointers)(address)
    llvmlite.binding.add_symbol(f"leastwise_{name}", address)
    signature = numba.void(*[numba.types.voidptr] * n_pointers)
    named = numba.types.ExternalFunction(f"leastwise_{name}", signature)
    return direct, direct if numba.config.DISABLE_JIT else named


_dsyrk, dsyrk = _routine("blas", "dsyrk", 10)
_dpotrf, dpotrf = _routine("lapack", "dpotrf", 5)


_dtrtri, _dlauum = (
    _routine("lapack", name, count)[0] for name, count in (("dtrtri", 6), ("dlauum", 5))
)


def _on_square(routine: Any, matrix: Matrix, *options: bytes) -> bool:
    """Run a routine on the upper half of a contiguous matrix. Say whether it succeeded."""
    size, failed = ctypes.byref(_Integer(len(matrix))), _Integer(0)
    if len(matrix):
        routine(b"L", *options, size, matrix.ctypes.data, size, ctypes.byref(failed))
    return not failed.value


def factorise(matrix: Matrix) -> bool:
    """Put R, for which R'R is the matrix, in its upper half. Say whether there is one."""
    return _on_square(_dpotrf, matrix)


def invert_factor(matrix: Matrix) -> None:
    """Invert the triangle in its upper half."""
    _on_square(_dtrtri, matrix, b"N")


def square_factor(matrix: Matrix) -> None:
    """Replace the triangle U in its upper half by that half of UU'."""
    _on_square(_dlauum, matrix)


def add_cross_products(block: Matrix, total: Matrix) -> None:
    """Add `block.T @ block` to the lower triangle of `total`. Both must be contiguous."""
    n_rows, n_columns = block.shape
    by_column = block.flags.f_contiguous
    one = ctypes.byref(ctypes.c_double(1.0))
    rows = ctypes.byref(_Integer(n_rows))
    columns = ctypes.byref(_Integer(n_columns))
    transpose, stride = (b"T", rows) if by_column else (b"N", columns)
    source, target = block.ctypes.data, total.ctypes.data
    _dsyrk(b"U", transpose, columns, rows, one, source, stride, one, target, columns)
