import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    assert_close,
    case_data,
    cases,
    lstsq,
    regression,
)
from sklearn.model_selection import KFold

import leastwise as lw

SHAPES = pytest.mark.parametrize("shape", [(30, 6), (12, 30), (15, 250)], ids=str)


def direct(X, y, alpha, weights, factors):
    A = np.column_stack([np.ones(len(y)), X])
    return np.linalg.solve(
        A.T * weights @ A + alpha * np.diag(np.append(0, factors)), A.T @ (weights * y)
    )


@cases("ridge")
def test_fits_and_criteria_match_r(case):
    X, y = case_data(case)
    options = {"alphas": case["lambda"], "standardize": case["standardize"]}
    loo, gcv = lw.RidgeCV(**options).fit(X, y), lw.RidgeCV(cv="gcv", **options).fit(X, y)
    for i, k in enumerate(np.argsort(case["lambda"])[::-1]):
        assert_close(loo.path_.coef(i), case["coef"][k])
        assert_close(loo.path_.intercept(i), case["intercept"][k])
        assert_close(loo.cv_results_["df"][i], case["df"][k])
        assert_close(loo.cv_results_["mean_loss"][i], case["loo_mse"][k])
        assert_close(gcv.cv_results_["mean_loss"][i], case["gcv"][k])


@SHAPES
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_leave_one_out_equals_n_refits(shape, convert):
    X, y = regression(*shape)
    weights, factors = (
        np.arange(len(y)) % 3 + 0.5,
        np.append([0, 0], np.linspace(1, 2, shape[1] - 2)),
    )
    model = lw.RidgeCV([2.0], penalty_factor=factors).fit(convert(X), y, weights)
    fits = [direct(X, y, 2.0, weights * (np.arange(len(y)) != i), factors) for i in range(len(y))]
    errors = np.array([y[i] - fit[0] - X[i] @ fit[1:] for i, fit in enumerate(fits)])
    assert_close(-model.best_score_, np.average(errors**2, weights=weights))
    assert_close(np.append(model.intercept_, model.coef_), direct(X, y, 2.0, weights, factors))
    assert model.dual_gap_ < 1e-15


@SHAPES
def test_a_vanishing_alpha_is_stable(shape):
    X, y = regression(*shape)
    X[:, 1] = X[:, 0]
    for alpha in (1e-14, 0.0):
        assert_close(lw.Ridge(alpha).fit(X, y).coef_, lstsq(X, y)[1])
    errors = []
    for i in range(len(y)):
        intercept, coef, _ = lstsq(np.delete(X, i, axis=0), np.delete(y, i))
        errors.append(y[i] - intercept - X[i] @ coef)
    assert_close(-lw.RidgeCV([1e-14]).fit(X, y).best_score_, np.mean(np.square(errors)))


def test_columns_of_very_different_sizes():
    X, y = regression(40, 9)
    units = np.logspace(-8, 8, 9)[[3, 8, 0, 5, 1, 7, 2, 6, 4]]
    expected = direct(X, y, 1e-15, np.ones(40), units**-2.0)[1:]
    assert_close(lw.Ridge(1e-15).fit(X * units, y).coef_ * units, expected)


@SHAPES
def test_alpha_df_and_max_norm_name_the_same_fit(shape):
    X, y = regression(*shape)
    model = lw.Ridge(7.0).fit(X, y)
    d = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert model.df_ == pytest.approx(np.sum(d**2 / (d**2 + 7)))
    for other in (lw.Ridge(df=model.df_), lw.Ridge(max_norm=np.linalg.norm(model.coef_))):
        assert other.fit(X, y).alpha_ == pytest.approx(7.0)
    assert not lw.Ridge(df=0).fit(X, y).coef_.any()
    with pytest.raises(lw.InputError, match="df must be"):
        lw.Ridge(df=100).fit(X, y)


def test_folds_rescale_each_training_set():
    X, y = regression(30, 4)
    model = lw.RidgeCV([5.0], cv=KFold(2), standardize=True).fit(X, y)
    halves = (slice(15), slice(15, None))
    fits = [lw.Ridge(5.0, standardize=True).fit(X[half], y[half]) for half in halves[::-1]]
    errors = [y[half] - fit.predict(X[half]) for half, fit in zip(halves, fits, strict=True)]
    assert_close(-model.best_score_, np.mean(np.square(errors)))


def test_exact_bias_and_variance_and_some_ridge_wins():
    X, coef = regression(30, 5, rho=0.9)[0], np.array([1.0, -1, 0.5, 0, 0])
    table = lw.bias_variance(
        {"ols": lw.LinearRegression(), "ridge": lw.Ridge(2.0)}, X, coef, 2.0
    ).table()
    gram = 29 * np.cov(X.T)
    shrink = np.linalg.inv(gram + 2 * np.eye(5))
    assert_close(table.loc[("ols", "coefficients"), "variance"], 4 * np.trace(np.linalg.inv(gram)))
    assert_close(table.loc[("ols", "predictions"), "prediction_error"], 4 * (1 + 6 / 30))
    expected = [np.sum((2 * shrink @ coef) ** 2), 4 * np.trace(shrink @ gram @ shrink)]
    assert_close(table.loc[("ridge", "coefficients"), ["squared_bias", "variance"]], expected)
    assert (table.loc["ridge", "mse"] < table.loc["ols", "mse"]).all()


def test_simulation_agrees_with_the_exact_answer_within_its_error():
    X, coef = regression(30, 4)[0], np.ones(4)
    exact = lw.bias_variance(lw.Ridge(15.0), X, coef, 1.0).table()
    simulated = lw.bias_variance(
        lw.ElasticNet(0.5, l1_ratio=0), X, coef, 1.0, n_simulations=300
    ).table()
    for name in ("squared_bias", "variance", "mse"):
        assert (abs(simulated[name] - exact[name]) < 4 * simulated[f"{name}_mc_error"]).all()
        assert (simulated[f"{name}_mc_error"] < 0.15 * exact[name]).all()


def test_the_variance_at_new_rows_is_the_textbook_one():
    X, new = regression(30, 3)[0], regression(5, 3, 1)[0]
    A, B = (np.column_stack([np.ones(len(each)), each]) for each in (X, new))
    table = lw.bias_variance(lw.LinearRegression(), X, [1, 2, 3], 2.0, X_new=new).table()
    expected = 4 * np.trace(B @ np.linalg.solve(A.T @ A, B.T)) / 5
    assert table["variance"]["predictions"] == pytest.approx(expected)


def test_gcv_claims_no_standard_error():
    X, y = regression(60, 4)
    model = lw.RidgeCV(cv="gcv").fit(X, y)
    assert np.isnan([model.alpha_1se_, *model.cv_results_["std_error"]]).all()
    assert "standard error" not in model.summary()


def test_a_ridge_path_has_every_target():
    X, y = regression(60, 4)
    model = lw.RidgeCV().fit(X, np.column_stack([y, X[:, 3] - y]))
    assert_close(model.path_.coef(list(model.alphas_).index(model.alpha_)), model.coef_)
