"""A design in blocks does what its plain matrix does, and a factor stays its codes."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_close, quick, seeds, violation
from hypothesis import given

import leastwise as lw
from leastwise.core.design import Coded, Dense, Design, Sparse
from leastwise.core.matrix import standardized
from leastwise.core.rows import Rows
from leastwise.core.source import moments_of


def blocks(rng, with_sparse, n=30):
    """Give a design of scattered columns, with an empty level and a full one, and its array."""
    codes = np.array([rng.choice([0, 1, 2, 8], n), rng.integers(3, 6, n), np.full(n, 7)], np.uint32)
    parts = [Coded(codes, 8), Dense(rng.normal(size=(n, 2)) + np.array([0, 100]))]
    arrays = [(codes[:, :, None] == np.arange(8)).sum(axis=0), parts[1].values]
    if with_sparse:
        arrays.append(rng.normal(size=(n, 3)) * (rng.random((n, 3)) < 0.3))
        parts.append(Sparse(sp.csc_array(arrays[-1])))
    owners = rng.permutation(np.repeat(range(len(parts)), [each.shape[1] for each in parts]))
    places = [np.flatnonzero(owners == k) for k in range(len(parts))]
    return Design(parts, places), np.hstack(arrays)[:, np.concatenate(places).argsort()]


@pytest.mark.parametrize("with_sparse", [False, True])
@quick
@given(seeds)
def test_its_products_are_those_of_its_array(with_sparse, seed):
    rng = np.random.default_rng(seed)
    design, X = blocks(rng, with_sparse)
    rows, columns = rng.integers(0, 30, 20), rng.permutation(X.shape[1])[:6]
    part, A = design.take_rows(rows).take_columns(columns), X[rows][:, columns]
    coefs, vectors, weights = rng.normal(size=(2, 6)), rng.normal(size=(2, 20)), rng.random(20)
    assert_close(part.to_array(), A)
    assert_close(part.matvec(coefs), coefs @ A.T)
    assert_close(part.rmatvec(vectors), vectors @ A)
    assert_close(part.sandwich(weights, design.take_rows(rows)), A.T * weights @ X[rows])


@pytest.mark.parametrize("fit_intercept", [False, True])
@quick
@given(seeds)
def test_its_moments_and_standard_columns_are_those_of_its_array(fit_intercept, seed):
    rng = np.random.default_rng(seed)
    y, weights = rng.normal(size=30), rng.integers(0, 4, 30) / 3
    coded, dense = (Rows(each, y, weights) for each in blocks(rng, False))
    assert_close(moments_of(coded).scatter, moments_of(dense).scatter)
    assert_close(moments_of(coded).mean, moments_of(dense).mean)
    ours, plain = (standardized(rows, fit_intercept) for rows in (coded, dense))
    columns, curvatures = rng.permutation(10), rng.random(len(coded))
    assert_close(ours.stats.correlations, plain.stats.correlations)
    assert_close(ours.take(columns), plain.take(columns))
    assert_close(ours.sandwich(columns, curvatures), plain.sandwich(columns, curvatures))
    assert_close(ours.cross(columns[:4], columns), plain.cross(columns[:4], columns))
    penalty = np.array([[0.05], [0.1], [-np.inf], [np.inf]]).repeat(10, axis=1)
    coefs = np.zeros((2, 10))
    for matrix, coef in zip((ours, plain), coefs, strict=True):
        sweep, residual = matrix.sweeper(columns), matrix.target * matrix.root
        for _ in range(300):
            sweep(penalty, coef, residual, True)
    assert_close(*coefs, 1e-6)


@pytest.mark.parametrize("model", [lw.Lasso(2e-5), lw.LassoCV(alphas=[1e-3, 1e-4], cv=2)], ids=repr)
@pytest.mark.needs_jit
@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
def test_a_lasso_on_thousands_of_levels_forms_no_dummy_matrix(model, monkeypatch):
    rng = np.random.default_rng(0)
    codes, x = rng.permutation(50_000) % 5000, rng.normal(size=50_000)
    y = x + rng.normal(size=5000)[codes] + rng.normal(size=50_000)
    frame = pd.DataFrame({"firm": pd.Categorical(codes), "x": x, "y": y})
    spell_out = Coded.to_matrix

    def only_empty(block):
        assert not block.n_columns
        return spell_out(block)

    with monkeypatch.context() as patched:
        patched.setattr(Coded, "to_matrix", only_empty)
        fit = lw.fit("y ~ firm + x", frame, model)
    residuals = y - fit.predict(frame)
    gradient = np.append(np.bincount(codes, residuals)[1:], x @ residuals) / 50_000
    assert np.count_nonzero(fit.coef_) > 2000
    assert violation(gradient, fit.coef_, fit.alpha_) < 1e-3 * fit.alpha_
