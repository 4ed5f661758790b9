from itertools import product

import numpy as np
import pytest
from helpers import assert_close, case_data, cases, lstsq, quick, regression, seeds, violation
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

METHODS = pytest.mark.parametrize("method", ["lar", "lasso", "stagewise"])
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def coefs(path):
    return np.array([path.coef(i) for i in range(len(path))])


@cases("lars")
def test_knots_match_r(case):
    method = case["type"].removeprefix("forward.")
    path = lw.LeastAngle(method, standardize=case["normalize"]).fit(*case_data(case)).path_
    assert_close(path.alphas, case["lambda_per_n"])
    assert_close(coefs(path), case["coef"])
    assert_close(path.table()["rss"], case["rss"])


@pytest.mark.needs_jit
@quick
@given(seeds, st.sampled_from([(40, 10), (15, 30), (20, 220)]), st.booleans())
def test_the_lasso_path_equals_the_engine(seed, shape, standardize):
    X, y = regression(*shape, seed, rho=0.6)
    weights = np.arange(len(y)) % 3 + 1
    model = lw.LeastAngle("lasso", standardize=standardize).fit(X, y, weights)
    knots = model.path_.alphas[:-1]
    alphas = np.sort(np.append(knots, 0.9 * knots))[::-1]
    engine = lw.penalized_path(
        X, y, alphas=alphas, sample_weight=weights, standardize=standardize, tol=1e-12
    )
    assert_close([model.coef_at(alpha) for alpha in alphas], coefs(engine), 1e-7)
    assert model.path_.alphas[-1] == 0


@METHODS
def test_tied_columns_enter_together(method):
    X = np.array(list(product([-1.0, 1.0], repeat=3)))
    model = lw.LeastAngle(method).fit(X, X @ [2, 2, 1])
    assert_close(coefs(model.path_), [[0, 0, 0], [1, 1, 0], [2, 2, 1]])


@quick
@given(seeds)
def test_a_tie_of_every_column_moves_only_the_right_ones(seed):
    X = regression(30, 6, seed, rho=0.7)[0]
    X = X - X.mean(axis=0)
    y = X @ np.linalg.solve(X.T @ X / 30, np.ones(6))  # every gradient starts at 1
    model = lw.LeastAngle("lasso", standardize=False).fit(X, y)
    for alpha in np.linspace(0.99, 0.01, 15):
        coef = model.coef_at(alpha)
        assert violation(X.T @ (y - X @ coef) / 30, coef, alpha) < 1e-8
    first = lw.LeastAngle("stagewise", standardize=False).fit(X, y).path_.coef(1)
    assert first.min() >= 0
    assert len(lw.LeastAngle(standardize=False).fit(X, y).path_) == 2


@METHODS
def test_dependent_columns_are_skipped(method):
    X, y = regression(40, 6)
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0], X[:, 1] + X[:, 2], 1.0
    path = lw.LeastAngle(method).fit(X, y).path_
    assert not coefs(path)[:, [3, 5]].any()
    assert_close(np.sum((y - X @ path.coef(-1) - path.intercept(-1)) ** 2), lstsq(X, y)[2])


def test_cross_validation_scores_the_knots():
    X, y = regression(50, 6)
    model = lw.LeastAngle("lasso", criterion="cv").fit(X, y)
    engine = lw.LassoCV(alphas=model.path_.alphas, standardize=True, tol=1e-12).fit(X, y)
    assert_close(model.cv_results_["mean_loss"], engine.cv_results_["mean_loss"])


@pytest.mark.needs_jit
@pytest.mark.parametrize("p", [5, 250])
def test_stagewise_follows_its_definition(p):
    X, y = regression(50, p)
    Z, coef = (X - X.mean(axis=0)) / X.std(axis=0), np.zeros(p)
    with pytest.warns(lw.ConvergenceWarning, match="max_steps=12"):
        path = lw.Stagewise(max_steps=12, cv=None).fit(X, y).path_
    for k in range(1, 13):
        slopes = Z.T @ (y - Z @ coef) / 50
        coef[np.abs(slopes).argmax()] += slopes[np.abs(slopes).argmax()]
        assert_close(path.coef(k) * X.std(axis=0), coef)


def test_small_steps_approach_the_exact_path_and_folds_stop_them():
    X, y = regression(60, 6, rho=0.7)
    small = lw.Stagewise(0.001, max_steps=50_000, cv=None).fit(X, y).path_
    exact = lw.LeastAngle("stagewise").fit(X, y).path_
    lengths = np.abs(np.diff(coefs(exact) * X.std(axis=0), axis=0)).sum(axis=1).cumsum()
    assert_close(
        [small.coef(round(length / 0.001)) for length in lengths[:4]], coefs(exact)[1:5], 0.01
    )
    assert_close(lw.Stagewise(cv=None).fit(X, y).coef_, lstsq(X, y)[1], 1e-6)
    tuned = lw.Stagewise().fit(X, y)
    assert tuned.n_steps_ == tuned.cv_results_["mean_loss"].argmin()
