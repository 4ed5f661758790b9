"""Checks on arrays of predictors, targets and weights. They copy only what must be converted."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from leastwise.core.errors import InputError, warn
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import AnyMatrix, Array, Table, Vector

LARGEST = 1e140  # past this, sums of squares overflow


def as_design(X: Table) -> AnyMatrix:
    """Give a two-dimensional float array, or a canonical `csc_array`."""
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    ready = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in (np.float64, np.float32)
    if ready:
        return X
    try:
        X = check_array(
            X, accept_sparse=True, dtype=[np.float64, np.float32], ensure_all_finite=False
        )
    except ValueError as error:
        remedy = " Pass a data frame, whose text columns become factors." * ("string" in str(error))
        raise InputError(f"X cannot be used: {error}{remedy}") from error
    if not sp.issparse(X):
        return X
    X = sp.csc_array(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_finite(X: AnyMatrix, describe: Callable[[int, int], str]) -> None:
    """Refuse NaN, infinity and overflowing values. `describe(row, column)` names the place."""
    values = X.data if sp.issparse(X) else X.T if X.flags.f_contiguous else X

    def squares(part: slice) -> float:
        piece = values[part].ravel() if values.flags.c_contiguous else values[part]
        with np.errstate(all="ignore"):
            return float(piece @ piece if piece.ndim == 1 else np.einsum("ij,ij", piece, piece))

    if sum(parallel_map(squares, shares(len(values), values.size / 2))) < LARGEST**2:
        return
    if sp.issparse(X):
        entries = X.tocoo()
        bad = ~(np.abs(entries.data) < LARGEST)
        rows = entries.row[bad]
        columns = entries.col[bad]
        found = entries.data[bad]
    else:
        rows, columns = np.nonzero(~(np.abs(X) < np.float64(LARGEST)))
        found = X[rows, columns]
    if len(found) == 0:  # only the sum overflowed
        return
    what = f"{found[0]:.3g}, which is too large to square,"
    remedy = "Rescale the column."
    if not np.isfinite(found[0]):
        what = "a missing value (NaN)" if np.isnan(found[0]) else "an infinite value (inf)"
        remedy = "Drop those rows, or fill the values in."
    others = f", and {len(found) - 1:,} more cells cannot be used" if len(found) > 1 else ""
    raise InputError(f"There is {what} in {describe(rows[0], columns[0])}{others}. {remedy}")


def as_column(values: Any, name: str, n_rows: int, several: bool = False) -> Array:
    """Give one value for each row of X, or a matrix of them if `several` are allowed."""
    if values is None:
        raise InputError(f"This method requires {name} to be passed, but the target y is None.")
    if np.ma.is_masked(values):
        values = values.astype(np.float64).filled(np.nan)
    array = np.asarray(values.toarray() if sp.issparse(values) else values)
    if array.ndim == 2 and array.shape[1] == 1 and not several:
        warn(
            f"A column-vector {name} was passed when a 1d array was expected. It is read as one.",
            DataConversionWarning,
        )
        array = array[:, 0]
    if array.ndim != 1 and not (several and array.ndim == 2 and array.shape[1]):
        raise InputError(f"{name} should be a 1d array, a value for each row, not {array.shape}.")
    if len(array) != n_rows:
        raise InputError(
            f"X has {n_rows:,} rows but {name} has {len(array):,}. Give one value for each row."
        )
    return array


def as_numbers(values: Any, name: str, n_rows: int, several: bool = False) -> Array:
    """Give a finite float64 value, or row of them, for each row of X."""
    array = as_column(values, name, n_rows, several)
    if array.dtype.kind in "cmM":
        raise InputError(f"Complex data not supported, nor dates: {name} must be real numbers.")
    if array.dtype.kind in "OUS":
        numbers = pd.to_numeric(array.ravel(), errors="coerce")
        text = np.flatnonzero(pd.isna(numbers) & pd.notna(array.ravel()))
        if len(text):
            raise InputError(
                f"{name} must be numbers, but row {text[0] * n_rows // array.size} holds "
                f"{str(array.flat[text[0]])!r}. Correct it or, for classes, use a classifier."
            )
        array = np.reshape(numbers, array.shape)
    array = np.asarray(array, dtype=np.float64)
    check_finite(array.reshape(n_rows, -1), lambda row, _: f"{name}, at row {row}")
    return array


def as_weights(values: Any, n_rows: int) -> Vector | None:
    """Give a weight of 0 or more for each row, or None for equal weights of 1."""
    if values is None:
        return None
    values = np.full(n_rows, values) if np.isscalar(values) else values
    weights = as_numbers(values, "sample_weight", n_rows)
    if (weights < 0).any():
        row = (weights < 0).argmax()
        raise InputError(
            f"The weight of row {row} is negative ({weights[row]:g}). Weights must be 0 or more."
        )
    if not weights.any():
        raise InputError("Every weight is zero. Give at least one row a positive weight.")
    return weights


def sorted_codes(values: Any) -> tuple[Array, Any]:
    """Factorise in sorted order. Whole numbers in a short range need no hashing."""
    is_whole = isinstance(values.dtype, np.dtype) and values.dtype.kind == "i" and len(values)
    if is_whole and int(values.max()) - (low := int(values.min())) < len(values):
        places = np.subtract(np.asarray(values), low, dtype=np.intp)
        is_used = np.bincount(places) > 0
        codes = places if is_used.all() else (is_used.cumsum() - 1).take(places)
        return codes, pd.Index(low + np.flatnonzero(is_used))
    return pd.factorize(values, sort=True)


def as_labels(values: Any, name: str, n_rows: int) -> Array:
    """Number each row's group from 0, in the sorted order of the labels."""
    codes: Array = sorted_codes(as_column(values, name, n_rows))[0]
    if (codes < 0).any():
        raise InputError(f"{name} is missing (NaN) at row {codes.argmin()}. Label every row.")
    return codes
