import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, quick, regression, seeds
from hypothesis import given

from leastwise.core.matrix import standardized
from leastwise.core.moments import Moments
from leastwise.core.rows import Rows
from leastwise.core.source import MemorySource, moments_of

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "sparse": sp.csc_array,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_moments_keep_their_digits_at_a_large_offset(layout):
    rng = np.random.default_rng(0)
    small = rng.integers(-1000, 1000, (5000, 4)) / 1024  # these survive the offset exactly
    weights = rng.uniform(0, 2, 5000)
    rows = MemorySource(Rows(LAYOUTS[layout](small[:, :3] + 1e9), small[:, 3] + 1e9, weights))
    merged = rows.union([rows.part(part) for part in np.array_split(rng.permutation(5000), 7)])
    expected = np.cov(small.T, aweights=weights, ddof=0) * weights.sum()
    for moments in (rows.moments(), merged.moments()):
        assert_close(moments.scatter, expected, 1e-13)
        assert_close(
            (moments.origin - 1e9) + moments.remainder, weights @ small / weights.sum(), 1e-12
        )


@quick
@given(seeds)
def test_merging_equals_one_pass(seed):
    X, y = regression(40, 3, seed)
    cut = seed % 39 + 1
    merged = Moments.merge([moments_of(Rows(X[:cut], y[:cut])), moments_of(Rows(X[cut:], y[cut:]))])
    joined = np.column_stack([X, y])
    assert_close(merged.scatter, 39 * np.cov(joined.T), 1e-13)
    assert_close(merged.mean, joined.mean(axis=0), 1e-13)


@pytest.mark.needs_jit
def test_float32_is_summed_in_float64_without_a_copy():
    X = (100 + np.random.default_rng(0).normal(size=(400_000, 30))).astype(np.float32)
    rows = Rows(X, np.zeros(len(X)))
    moments_of(Rows(X[:10], np.zeros(10)))
    tracemalloc.start()
    scatter = moments_of(rows).scatter
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_close(scatter[:30, :30], (len(X) - 1) * np.cov(X.astype(float).T), 1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("screened", [True, False])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_matrix_operations_equal_those_of_explicit_columns(layout, fit_intercept, screened, offset):
    rng = np.random.default_rng(1)
    X, y = regression(30, 11)
    X[:, 2:] *= rng.random((30, 9)) < 0.3
    X[:, 0] = X[:, 0].round() + offset
    weights, vectors, some = rng.uniform(0.5, 2, 30), rng.normal(size=(5, 30)), np.array([7, 0, 3])
    share, coefs = weights / weights.sum(), rng.normal(size=(5, 3))
    Z = (X - X[0]) - share @ (X - X[0]) if fit_intercept else X
    Z = Z / np.sqrt(share @ Z**2)
    matrix = standardized(Rows(LAYOUTS[layout](X), y, weights), fit_intercept, screened)
    ones, root = np.column_stack([np.ones(30), Z[:, some]]), np.sqrt(share)[:, None]
    for found, expected in [
        (matrix.matvec(some, coefs), coefs @ Z[:, some].T),
        (matrix.rmatvec(some, vectors), vectors @ Z[:, some]),
        (matrix.take(some), Z[:, some].T),
        (matrix.sandwich(some, weights**2), ones.T * weights**2 @ ones),
        (matrix.cross(some, matrix.columns), Z[:, some].T * share @ Z),
        (matrix.row_products(np.ones(11)), (root * Z) @ (root * Z).T),
    ]:
        assert_close(found, expected, 1e-13)
    products, errors = matrix.screen(vectors, np.empty(0, np.intp))
    assert (np.abs(products - vectors @ Z).max(axis=1) <= errors + 1e-13).all()
