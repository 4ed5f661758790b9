import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_close, classification, lstsq, quick, regression, seeds, survey
from hypothesis import given

import leastwise as lw

COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]


def fitted(X, y, cov_type, clusters, weights=None):
    model = lw.LinearRegression(cov_type=cov_type, weight_type="frequency")
    return model.fit(X, y, weights, clusters=clusters if cov_type == "cluster" else None)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("convert", [np.asarray, sp.csc_array])
def test_covariances_follow_their_formulas(cov_type, convert):
    n = 9000  # more than one block of rows
    X, y = regression(n, 3)
    y, clusters = y * (1 + X[:, 0] ** 2), np.arange(n) % 13
    A = np.column_stack([np.ones(n), X])
    bread = np.linalg.inv(A.T @ A)
    e, h = y - A @ (bread @ (A.T @ y)), np.sum(A @ bread * A, axis=1)
    variances = {
        "classical": np.full(n, e @ e / (n - 4)), "HC0": e**2, "HC1": e**2 * n / (n - 4),
        "HC2": e**2 / (1 - h), "HC3": (e / (1 - h)) ** 2,
    }  # fmt: skip
    if cov_type == "cluster":
        sums = np.array([e[clusters == g] @ A[clusters == g] for g in range(13)])
        meat = sums.T @ sums * 13 / 12 * (n - 1) / (n - 4)
    else:
        meat = A.T * variances[cov_type] @ A
    assert_close(
        fitted(convert(X), y, cov_type, clusters).covariance(), bread @ meat @ bread, 1e-10
    )


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_frequency_weights_equal_repeated_rows(cov_type):
    X, y = regression(40, 3)
    counts, clusters = np.arange(40) % 4, np.arange(40) // 5
    weighted = fitted(X, y, cov_type, clusters, counts)
    repeated = fitted(X.repeat(counts, axis=0), y.repeat(counts), cov_type, clusters.repeat(counts))
    assert_close(weighted.coef_table(), repeated.coef_table(), 1e-10)
    assert_close(weighted.fit_statistics(), repeated.fit_statistics(), 1e-10)


def test_fractional_counts_warn_or_are_refused():
    X, y = regression(40, 3)
    model = lw.LinearRegression(weight_type="frequency")
    with pytest.warns(lw.DataWarning, match="read as counts"):
        model.fit(X, y, np.full(40, 1.5)).coef_table()
    with pytest.raises(lw.InputError, match=r"sum to 1: .*Rescale"):
        model.fit(X, y, np.full(40, 1 / 40)).coef_table()


def test_estimates_are_unbiased_and_intervals_cover():
    rng, X = np.random.default_rng(0), regression(12, 2)[0]
    truth = np.array([1.0, 2.0, -1.0])
    model = lw.LinearRegression().fit(X, (1 + X @ truth[1:])[:, None] + rng.normal(size=(12, 1500)))
    table = model.coef_table()
    estimate, lower, upper = (
        table[c].to_numpy().reshape(-1, 3) for c in ("estimate", "lower", "upper")
    )
    assert (np.abs(estimate.mean(axis=0) - truth) < 4 * estimate.std(axis=0) / np.sqrt(1500)).all()
    assert np.abs(np.mean((lower < truth) & (truth < upper), axis=0) - 0.95).max() < 0.02
    bands, new = model.predict_interval(X[:1]), 1 + X[0] @ truth[1:] + rng.normal(size=1500)
    assert abs(np.mean((bands["lower"] < new) & (new < bands["upper"])) - 0.95) < 0.02


@quick
@given(seeds)
def test_no_linear_unbiased_estimator_has_a_smaller_covariance(seed):
    X, y = regression(15, 3, seed)
    A, model = np.column_stack([np.ones(15), X]), lw.LinearRegression().fit(X, y)
    mixing = np.random.default_rng(seed).normal(size=(4, 15))
    other = np.linalg.solve(mixing @ A, mixing)  # other @ A is the identity, so it is unbiased
    excess = np.linalg.eigvalsh(
        other @ other.T - model.covariance() / model.fit_statistics()["mse"][0]
    )
    assert excess.min() > -1e-9 * excess.max()


def test_term_tests_respect_interactions_and_dependence():
    frame = survey()
    model = lw.fit("y ~ dose * site + age", frame)
    tests, variance = model.term_tests(), model.fit_statistics()["mse"][0]

    def rss(right):
        return lw.fit(f"y ~ {right}", frame).fit_statistics()["rss"][0]

    assert_close(
        tests.loc["site", "statistic"],
        (rss("dose + age") - rss("dose + age + site")) / 2 / variance,
    )
    assert_close(
        tests.loc["dose:site", "sum_squares"], rss("dose + age + site") - rss("dose * site + age")
    )
    with pytest.warns(lw.DataWarning):
        nested = lw.fit("y ~ site + I(site == 'west') + age", frame)
    assert nested.term_tests()["df"].tolist() == [1, 0, 1]
    assert nested.term_tests(sequential=True)["df"].tolist() == [2, 0, 1]
    assert nested.predict_interval(frame).notna().all(axis=None)
    with pytest.raises(lw.InputError, match="not identified"):
        nested.test("site[T.west] = 0")


def test_hypotheses_in_words_equal_matrices():
    model = lw.fit("y ~ age + site", survey())
    words = model.test("site[T.north] + 2 * site[T.west] = 1, age == 1e-1")
    assert_close(words, model.test(([[0, 0, 1, 2], [0, 1, 0, 0]], [1, 0.1])))
    assert_close(model.test("age = 0")["p_value"], [model.coef_table().loc["age", "p_value"]])
    with pytest.raises(lw.InputError, match="Cannot read"):
        model.test("height = 0")
    with pytest.raises(lw.InputError, match="different rows"):
        model.test_against(lw.fit("y ~ age", survey(seed=1)))


def test_variance_inflation_and_condition_number():
    X, y = regression(60, 4, rho=0.8)
    model = lw.LinearRegression().fit(X, y)
    expected = [60 * X[:, j].var() / lstsq(np.delete(X, j, axis=1), X[:, j])[2] for j in range(4)]
    assert_close(model.variance_inflation(), expected)
    assert_close(
        model.fit_statistics()["condition_number"], [np.linalg.cond(np.corrcoef(X.T)) ** 0.5]
    )


def test_a_factor_of_many_levels_equals_the_within_estimator():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"firm": rng.integers(0, 400, 4000), "x": rng.normal(size=4000)})
    frame["y"] = 2 * frame["x"] + frame["firm"] % 7 + rng.normal(size=4000)
    model = lw.fit("y ~ x + C(firm)", frame)
    within = frame[["x", "y"]] - frame.groupby("firm").transform("mean")
    _, coef, rss = lstsq(within[["x"]].to_numpy(), within["y"].to_numpy())
    error = np.sqrt(rss / (4000 - 1 - frame["firm"].nunique()) / np.sum(within["x"] ** 2))
    assert sp.issparse(model._encode(frame))
    assert_close(model.coef_table().loc["x", ["estimate", "std_error"]], [coef[0], error])


def test_r2_with_no_intercept_is_labelled():
    frame = survey()
    assert "uncentred R²" in " ".join(str(lw.fit("y ~ dose - 1", frame).summary()).split())
    assert "uncentred" not in str(lw.fit("y ~ dose", frame).summary())


def test_a_column_may_be_the_intercept_of_a_model_without_one():
    frame = survey()[["age", "y"]]
    model = lw.fit("y ~ Intercept + age - 1", frame.assign(Intercept=1.0), lw.Ridge(0))
    assert_close(model.coef_, lw.fit("y ~ age", frame).coef_table()["estimate"])
    assert str(model.summary()).count("Intercept") == 1


@pytest.mark.parametrize("kind", [lw.LinearRegression, lw.Logistic])
def test_a_test_of_models_that_may_not_be_nested_warns(kind):
    X, y = classification(200, 5)
    larger = kind().fit(X[:, :4], y)
    with warnings.catch_warnings(action="error"):
        assert larger.test_against(kind().fit(2 * X[:, [3, 1]] + 1, y))["df"].item() == 2
    with pytest.warns(lw.DataWarning, match="'x0' could not be found"):
        larger.test_against(kind().fit(X[:, [4]], y))
