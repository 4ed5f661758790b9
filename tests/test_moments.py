import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, quick, regression, seeds
from hypothesis import given

from leastwise.core.moments import Moments
from leastwise.core.rows import Rows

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
    rows = Rows(LAYOUTS[layout](small[:, :3] + 1e9), small[:, 3] + 1e9, weights)
    merged = rows.union([rows.subset(part) for part in np.array_split(rng.permutation(5000), 7)])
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
    merged = Moments.merge([Rows(X[:cut], y[:cut]).moments(), Rows(X[cut:], y[cut:]).moments()])
    joined = np.column_stack([X, y])
    assert_close(merged.scatter, 39 * np.cov(joined.T), 1e-13)
    assert_close(merged.mean, joined.mean(axis=0), 1e-13)


def test_float32_is_summed_in_float64_without_a_copy():
    X = (100 + np.random.default_rng(0).normal(size=(400_000, 30))).astype(np.float32)
    rows = Rows(X, np.zeros(len(X)))
    Rows(X[:10], np.zeros(10)).moments()
    tracemalloc.start()
    scatter = rows.moments().scatter
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    assert_close(scatter[:30, :30], (len(X) - 1) * np.cov(X.astype(float).T), 1e-12)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("centred", [True, False])
def test_column_operations_equal_those_of_explicit_columns(layout, centred):
    rng = np.random.default_rng(1)
    X, y = regression(30, 11)
    X[:, 2:] *= rng.random((30, 9)) < 0.3
    weights, residuals = rng.uniform(0.5, 2, 30), rng.normal(size=(5, 30))
    share = weights / weights.sum()
    Z = (X - centred * (share @ X)) * np.sqrt(share)[:, None]
    Z /= np.linalg.norm(Z, axis=0)
    residuals -= centred * np.outer(residuals @ np.sqrt(share), np.sqrt(share))
    columns = Rows(LAYOUTS[layout](X), y, weights).columns(centred, screened=True)
    assert_close(columns.correlate(residuals), residuals @ Z, 1e-13)
    assert_close(columns.gram(np.array([7, 0, 3])), Z[:, [7, 0, 3]].T @ Z[:, [7, 0, 3]], 1e-13)
    assert_close(columns.row_products(np.ones(11)), Z @ Z.T, 1e-13)
    error = np.abs(columns.screen(residuals) - residuals @ Z).max(axis=1)
    assert (error <= columns.screen_error * np.linalg.norm(residuals, axis=1) + 1e-14).all()
