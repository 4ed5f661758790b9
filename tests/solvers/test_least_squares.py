from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import (
    REFERENCE,
    assert_close,
    book_prostate,
    case_data,
    cases,
    lstsq,
    needs_reference,
    quick,
    reference,
    regression,
    seeds,
)
from hypothesis import given

import leastwise as lw

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


@cases("lm")
def test_inference_matches_r(case):
    X, y = case_data(case)
    options = {"fit_intercept": "(Intercept)" in case["terms"], "weight_type": "precision"}
    model = lw.LinearRegression(**options).fit(X, y, case["weights"])
    table, statistics = model.coef_table(), model.fit_statistics().iloc[0]
    for ours, theirs in {
        "estimate": "coef",
        "std_error": "se",
        "statistic": "t",
        "p_value": "p",
    }.items():
        np.testing.assert_allclose(table[ours], case[theirs], rtol=1e-8)
    assert_close(table[["lower", "upper"]], case["conf_int_95"])
    assert_close(model.covariance(), case["cov"])
    names = {"f_statistic": "f", "f_p_value": "f_p", "log_likelihood": "loglik"}
    for name in ("sigma", "df_resid", "rss", "r2", "adj_r2", "aic", "bic", *names):
        assert_close(statistics[name], case[names.get(name, name)])
    rows = model.diagnostics(X, y, case["weights"])
    assert_close(rows["residual"], case["residuals"])
    for name in ("leverage", "cooks_distance", "standardized_residuals", "studentized_residuals"):
        assert_close(rows[name.removesuffix("_residuals")], case[name])
    for kind, errors in case["robust_se"].items():
        robust = lw.LinearRegression(cov_type=kind, **options).fit(X, y, case["weights"])
        np.testing.assert_allclose(robust.coef_table()["std_error"], errors, rtol=1e-8)
    if "prediction" in case:
        bands = model.predict_interval(case_data(case, case["prediction"]["rows"])[0])
        assert_close(bands[["mean_lower", "mean_upper"]], case["prediction"]["confidence_95"])
        assert_close(bands[["lower", "upper"]], case["prediction"]["prediction_95"])
    if "nested_f_test" in case:
        nested = case["nested_f_test"]
        smaller = lw.LinearRegression(**options).fit(X.drop(columns=nested["dropped"]), y)
        for test in (
            model.test_against(smaller),
            model.test([f"{n} = 0" for n in nested["dropped"]]),
        ):
            assert_close(
                test[["statistic", "df", "df_resid", "p_value"]],
                [[nested["f"], *nested["df"], nested["p"]]],
            )
    for key, sequential in (("anova_sequential", True), ("anova_drop_one", False)):
        for ours, theirs in {
            "sum_squares": "sum_sq",
            "df": "df",
            "statistic": "f",
            "p_value": "p",
        }.items():
            if key in case:
                assert_close(model.term_tests(sequential)[ours], case[key][theirs][: X.shape[1]])


@needs_reference
def test_the_book_tables():
    book, (X, y, X_test, y_test) = reference("book.json"), book_prostate()
    model = lw.LinearRegression().fit(X, y)
    for ours, theirs in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
        assert_close(model.coef_table()[ours], book["table_3_2"][theirs]["recomputed"])
    errors = (y_test - model.predict(X_test)) ** 2
    assert_close([errors.mean(), errors.sem()], book["table_3_3"]["ls"]["test"]["recomputed"])


@needs_reference
@pytest.mark.parametrize("name", NIST)
def test_nist_within_a_digit_of_the_ceiling(name):
    spec = reference("nist/certified.json")[name]
    frame = pd.read_csv(REFERENCE / "nist" / spec["file"], dtype=str).map(float)
    X = frame.drop(columns="y").to_numpy(float)
    if X.shape[1] == 1:
        X = np.array(
            [[float(Fraction(x) ** k) for k in range(1, spec["degree"] + 1)] for x in X[:, 0]]
        )
    model = lw.LinearRegression(fit_intercept=spec["intercept"]).fit(X, frame["y"])
    certified = np.array(spec["coefficients"], dtype=float)
    error = np.abs(model.coef_table()["estimate"] / certified - 1).max()
    assert model.rank_ == len(certified)
    assert error <= 10 ** (1 - reference("nist/digits.json")["sets"][name]["lre"]["ceiling"])


def test_an_exact_polynomial_is_recovered_to_the_last_digits():
    X = np.arange(21.0)[:, None] ** np.arange(1, 9)
    model = lw.LinearRegression().fit(X, 1 + X.sum(axis=1))
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), 1, rtol=1e-13)


@quick
@given(seeds)
def test_residuals_are_orthogonal_and_units_do_not_matter(seed):
    X, y = regression(50, 9, seed)
    X, units = np.round(X * 4096) / 4096, np.logspace(-8, 8, 9)
    model = lw.LinearRegression().fit(X, y)
    assert np.abs(np.column_stack([X, np.ones(50)]).T @ (y - model.predict(X))).max() < 1e-11
    for moved, scale in ((X * units, units), (X + 1e9, 1)):
        other = lw.LinearRegression().fit(moved, y)
        assert_close(other.coef_ * scale, model.coef_, 1e-12)
        assert_close(
            other.coef_table()["statistic"][1:], model.coef_table()["statistic"][1:], 1e-10
        )


@pytest.mark.needs_jit
def test_half_a_million_float32_rows():
    X, y = regression(500_000, 5)
    X = (X + 100).astype(np.float32)
    assert_close(lw.LinearRegression().fit(X, y).coef_, lstsq(X.astype(float), y)[1], 1e-11)


@pytest.mark.parametrize(("offset", "dtype"), [(0, float), (1e9, float), (0, "f4"), (1e3, "f4")])
def test_a_total_is_caught_and_named(offset, dtype):
    X, y = regression(200, 3)
    frame = pd.DataFrame((X + offset).astype(dtype), columns=["a", "b", "c"])
    frame["total"] = frame["a"] + frame["b"]
    with pytest.warns(lw.DataWarning, match=r"rank 4.*: 'a', 'b', 'total'\."):
        model = lw.LinearRegression().fit(frame, y)
    table, clean = model.coef_table(), lw.LinearRegression().fit(frame[["a", "b", "c"]], y)
    assert table.loc[["a", "b", "total"], "p_value"].isna().all()
    assert_close(table.loc["c"], clean.coef_table().loc["c"], 1e-3)
    assert model.fit_statistics()["df_resid"][0] == 196
    assert_close(model.coef_[3] - model.coef_[0], model.coef_[1], 1e-3)  # least length


@pytest.mark.parametrize("shape", [(8, 20), (30, 400), (40, 6)])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_dependent_designs_give_the_pseudo_inverse(shape, convert):
    X, y = regression(*shape)
    X[:, 1], X[:, 2], X[1] = 100 * X[:, 0], 7.0, X[0]
    X[1, 1:3] = X[0, 1:3]
    with pytest.warns(lw.DataWarning, match="not identified"):
        model = lw.LinearRegression().fit(convert(X), y)
    centred = X - X.mean(axis=0)
    assert_close(model.coef_, np.linalg.pinv(centred, 1e-11) @ y)
    assert model.rank_ == np.linalg.matrix_rank(centred, 1e-9) + 1
    assert model.coef_table()["p_value"][1:4].isna().all()


def test_several_targets_equal_separate_fits():
    X, y = regression(40, 3)
    Y = pd.DataFrame({"first": y, "second": y**2})
    model = lw.LinearRegression(cov_type="HC1").fit(X, Y)
    for name in Y:
        single = lw.LinearRegression(cov_type="HC1").fit(X, Y[name])
        pd.testing.assert_frame_equal(model.coef_table().loc[name], single.coef_table())
    assert "second: R²" in model.summary()
