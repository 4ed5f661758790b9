"""What weights are taken to mean, and that the errors which follow are right."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed, survey

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
DRAWS = {
    "gaussian": (lw.LinearRegression, lambda rng, score: score + rng.normal(size=len(score))),
    "logistic": (lw.Logistic, lambda rng, score: 1 * (score > rng.logistic(size=len(score)))),
    "binomial": (
        lambda **given: lw.GLM("binomial", **given),
        lambda rng, score: 1 * (score > rng.logistic(size=len(score))),
    ),
    "poisson": (lw.GLM, lambda rng, score: rng.poisson(np.exp(score))),
    "gamma": (
        lambda **given: lw.GLM("gamma", **given),
        lambda rng, score: rng.gamma(2, np.exp(score) / 2),
    ),
}


def covers(model):
    row = model.coef_table().loc["x0"]
    return row["lower"] < 0.5 < row["upper"]


@pytest.mark.parametrize("name", DRAWS)
def test_intervals_cover_under_whole_survey_weights(name):
    (kind, draw), rng, covered = DRAWS[name], np.random.default_rng(0), []
    for _ in range(200):
        X, weights = rng.normal(size=(300, 1)), rng.integers(20, 400, 300)
        covered.append(covers(kind().fit(X, draw(rng, X[:, 0] / 2), weights)))
    assert 0.91 <= np.mean(covered) <= 0.985


def test_the_default_errors_cover_under_precision_weights_too():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        X, weights = rng.normal(size=(100, 1)), rng.integers(1, 50, 100)
        y = X[:, 0] / 2 + rng.normal(size=100) / np.sqrt(weights)
        covered.append(covers(lw.LinearRegression().fit(X, y, weights)))
    assert 0.91 <= np.mean(covered) <= 0.985


def test_sampling_errors_are_the_sandwich_whatever_the_scale_of_the_weights():
    frame = survey().assign(w=np.arange(120) % 7 + 1)
    A, w = np.column_stack([np.ones(120), frame["dose"]]), frame["w"].to_numpy()
    bread = np.linalg.inv(A.T * w @ A)
    residuals = frame["y"] - A @ bread @ (A.T * w) @ frame["y"]
    scores = (w * residuals / (1 - w * np.sum(A @ bread * A, axis=1))).to_numpy()
    for factor in (1, 1000, 1e-4):
        model = lw.fit("y ~ dose", frame.assign(w=factor * w), weights="w")
        assert_close(model.covariance(), bread @ (A.T * scores**2 @ A) @ bread)
        assert "taken for sampling weights" in " ".join(str(model.summary()).split())


@pytest.mark.parametrize("name", ["gaussian", "logistic", "binomial", "poisson"])
@pytest.mark.parametrize("right", ["g + h", "g"])
def test_a_table_of_counts_has_the_errors_of_its_rows(name, right):
    (kind, draw), rng = DRAWS[name], np.random.default_rng(0)
    rows = pd.DataFrame({"g": rng.choice(list("abc"), 3000), "h": rng.choice(list("pq"), 3000)})
    rows["y"] = np.rint(draw(rng, 0.3 * (rows["g"] == "b").to_numpy()))
    table = rows.value_counts().rename("n").reset_index()
    counted = lw.fit(f"y ~ {right}", table, kind(), weights="n")
    assert_close(counted.coef_table(), lw.fit(f"y ~ {right}", rows, kind()).coef_table(), 1e-6)
    assert "taken for frequencies" in " ".join(str(counted.summary()).split())


def test_a_survey_of_a_few_categories_is_no_table():
    frame = survey(400).assign(w=np.random.default_rng(0).integers(50, 300, 400))
    frame = frame[["site", "smoker", "w"]]
    plain, weighted = (
        lw.fit("smoker ~ site", frame, lw.Logistic(), weights=w) for w in (None, "w")
    )
    assert (weighted.coef_table()["std_error"] > 0.9 * plain.coef_table()["std_error"]).all()


def test_the_exposure_of_a_rate_is_as_its_offset():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=80), "t": rng.integers(1, 30, 80)})
    frame["k"] = rng.poisson(frame["t"] * np.exp(frame["x"] / 2))
    rates = lw.fit("I(k / t) ~ x", frame, lw.GLM(), weights="t")
    assert_close(rates.coef_table(), lw.fit("k ~ x + offset(log(t))", frame, lw.GLM()).coef_table())
    refusal = noticed(
        lambda: lw.fit("I(k / t) ~ x", frame, lw.GLM("negative-binomial"), weights="t")
    )
    assert refusal[0] is None
    assert "offset" in refusal[1]


def test_a_row_of_no_trials_is_left_out():
    frame = pd.DataFrame({"dose": range(5), "k": [1, 3, 0, 7, 9], "n": [10, 10, 0, 10, 10]})
    model = lw.GLM("binomial")
    expected = lw.fit("I(k / n) ~ dose", frame.drop(2), model, weights="n").coef_table()
    assert_close(lw.fit("I(k / n) ~ dose", frame, model, weights="n").coef_table(), expected)
    assert_close(
        model.fit(frame[["dose"]], frame["k"] / frame["n"], frame["n"]).coef_table(), expected
    )
    streamed = lw.fit_stream("I(k / n) ~ dose", [frame[:3], frame[3:]], model, weights="n")
    assert_close(streamed.coef_table(), expected)


@pytest.mark.parametrize("kind", [lw.Stepwise, lw.BestSubset, lw.BayesianSelection])
def test_survey_weights_do_not_make_a_search_keep_noise(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 8))
    model = kind().fit(X, X[:, 0] + rng.normal(size=200), rng.integers(100, 200, 200))
    assert model.selected_ == ["x0"]


def test_a_row_of_leverage_one_does_not_give_its_level_a_tiny_robust_error():
    frame = survey().assign(site=lambda each: each["site"].mask(each.index == 0, "zone"))
    robust, plain = (
        lw.fit("y ~ site", frame, lw.LinearRegression(cov_type=k)) for k in ("HC3", "classical")
    )
    ratios = robust.coef_table()["std_error"] / plain.coef_table()["std_error"]
    assert ratios.between(0.7, 1.4).all()


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_large_survey_weights_on_a_fraction_are_no_trials(family):
    frame = survey().assign(y=lambda f: (f["y"] / 20).round(2), w=lambda f: 1 + f["age"] / 7)
    tables = [
        lw.fit("y ~ dose", frame.assign(w=k * frame["w"]), lw.GLM(family), weights="w").coef_table()
        for k in (1, 1000)
    ]
    assert_close(*tables, 1e-6)


def test_a_table_is_still_one_with_a_target_made_from_a_column():
    rows = survey(900).assign(band=lambda f: pd.qcut(f["y"], 3, labels=list("abc")).astype(str))
    rows = rows[["site", "smoker", "band"]]
    table = rows.value_counts().rename("n").reset_index()
    counted, plain = (
        lw.fit("top ~ smoker", each.assign(top=each["band"] == "c"), lw.Logistic(), weights=w)
        for each, w in ((table, "n"), (rows, None))
    )
    assert_close(counted.coef_table(), plain.coef_table(), 1e-6)
