"""Array aliases, and the one constant of floating-point arithmetic that everything uses."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

AnyMatrix: TypeAlias = Any
"""A checked matrix: a float32 or float64 array in any layout, or a float64 `csc_array`."""

Table: TypeAlias = Any
"""Unchecked predictors: an array, a sparse matrix, or a pandas, polars or Arrow frame."""

EPSILON = float(np.finfo(np.float64).eps)


def reciprocal(values: Vector) -> Vector:
    """Give 1 / values, and 0 where a value is 0."""
    inverse: Vector = np.divide(1.0, values, out=np.zeros(values.shape), where=values != 0)
    return inverse
