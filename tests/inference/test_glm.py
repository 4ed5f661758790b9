import json

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, assert_close, noticed
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import d2_tweedie_score
from sklearn.model_selection import cross_val_score

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
FROM_R = TESTS / "glm-from-r"
DATA = pd.read_csv(FROM_R / "data.csv")
R = json.loads((FROM_R / "expected.json").read_text())


def arguments(name):
    if name in ("logit", "probit", "cloglog"):
        return {"family": "binomial", "link": name}
    return {"family": name, "power": 1.4}


def fitted(case, formula=None, **options):
    return lw.fit(
        formula or case["formula"], DATA,
        lw.GLM(**arguments(case["name"]), weight_type="precision", **options),
        weights="w" if case["weighted"] else None,
        clusters="id" if options.get("cov_type") == "cluster" else None,
    )  # fmt: skip


@pytest.mark.parametrize("case", R["fits"].values(), ids=R["fits"])
def test_a_fit_matches_r(case):
    model = fitted(case)
    table, statistics = model.coef_table(), model.fit_statistics().iloc[0]
    assert_allclose(table.iloc[:, :3], np.array(case["table"])[:, :3], 1e-6)
    assert_allclose(table["p_value"], np.array(case["table"])[:, 3], 1e-5)
    for name in ("deviance", "null_deviance", "aic", "dispersion"):
        assert_allclose(statistics[name], case[name] or np.nan, 1e-6)
    assert model.dispersion_ == statistics["dispersion"]
    for kind in ("HC0", "HC3", "cluster"):
        assert_allclose(fitted(case, cov_type=kind).coef_table()["std_error"], case[kind], 1e-6)
    smaller = fitted(case, case["formula"].replace(" + g", ""))
    assert_allclose(model.test_against(smaller)["p_value"], case["p_value"], 1e-5, 1e-15)

    rows = model.diagnostics(DATA)[:4].rename(columns={"deviance": "deviance_residuals"})
    for name in ("fitted", "leverage", "cooks_distance", "pearson", "deviance_residuals"):
        assert_allclose(rows[name], case[name], 1e-6)
    if model._result.family.link == "log":
        bands = model.predict_interval(DATA[:4])
        quantile = (table["upper"] - table["estimate"]).iloc[0] / table["std_error"].iloc[0]
        margins = np.log(bands["mean_upper"] / bands["prediction"])
        assert_allclose(margins / quantile, case["score_errors"], 1e-6)
        assert_allclose(model.rate_ratios(), np.exp(table[["estimate", "lower", "upper"]]))


@pytest.mark.parametrize("case", R["paths"].values(), ids=R["paths"])
def test_a_path_matches_glmnet(case):
    y = DATA.eval(case["target"].removeprefix("I"))
    path = lw.penalized_path(
        DATA[["a", "b", "c", "id"]], y, **arguments(case["name"]), alphas=case["alphas"],
        l1_ratio=case["l1_ratio"], standardize=case["l1_ratio"] < 1, sample_weight=DATA["w"],
        offset=np.log(DATA["e"]), tol=1e-12,
    )  # fmt: skip
    models = [[path.intercept(i), *path.coef(i)] for i in range(len(path))]
    assert_close(models, case["models"], 1e-6)


def test_least_squares_and_logistic_regression_take_an_offset_as_r_does():
    logistic = lw.fit("won ~ a + b + offset(log(e))", DATA, lw.Logistic())
    linear = lw.fit("cost ~ a + b + offset(100 * e)", DATA)
    expected = R["others"]
    assert_allclose(logistic.coef_table().iloc[:, :4], expected["logistic"]["table"], 1e-6)
    null = logistic.fit_statistics()["null_deviance"]
    assert_allclose(null, expected["logistic"]["null_deviance"], 1e-8)
    assert_allclose(linear.coef_table().iloc[:, :4], expected["linear"]["table"], 1e-6)
    assert_allclose(linear.predict(DATA[:4]), expected["linear"]["fitted"], 1e-8)
    assert_allclose(linear.diagnostics(DATA)["fitted"], linear.predict_interval(DATA)["prediction"])
    assert_allclose(logistic.diagnostics(DATA)["fitted"], logistic.predict_proba(DATA)[:, 1])


OFFSET_TAKERS = [
    (lw.GLM(), "count"), (lw.GLMLassoCV(alphas=5), "count"), (lw.LinearRegression(), "cost"),
    (lw.Lasso(), "cost"), (lw.Logistic(), "won"), (lw.Logistic(firth=True), "won"),
    (lw.LogisticLassoCV(alphas=5), "won"), (lw.LogisticStepwise(), "won"),
    (lw.LogisticAdditive(), "won"),
]  # fmt: skip


@pytest.mark.parametrize(("estimator", "target"), OFFSET_TAKERS, ids=repr)
def test_every_way_to_give_an_offset_agrees(estimator, target, tmp_path):
    X, offset = DATA[["a", "b"]], np.log(DATA["e"])

    def scores(model, X, **given):
        return getattr(model, "decision_function", model.predict)(X, **given)

    model = lw.fit(f"{target} ~ . + offset(log(e))", DATA[[target, "a", "b", "e"]], estimator)
    expected = scores(model, DATA)
    assert set(model.feature_names_in_) == {"a", "b"}
    assert not np.allclose(expected, scores(model, DATA, offset=0))
    lw.save(model, tmp_path / "model.json")
    named = lw.fit(f"{target} ~ a + b", DATA, estimator, offset="log(e)")
    for same in (named, lw.load(tmp_path / "model.json"), clone(model).fit(DATA, DATA[target])):
        assert_close(scores(same, DATA), expected)
    for given in (
        clone(estimator).fit(X, DATA[target], offset=offset),
        lw.fit(f"{target} ~ a + b", DATA, estimator, offset=offset),
    ):
        assert_close(scores(given, X, offset=offset), expected)
        assert_close(given.effects(X, offset=offset)["estimate"], model.effects(DATA)["estimate"])
        with pytest.raises(lw.InputError, match="Pass offset="):
            given.predict(X)
    moved = clone(estimator).fit(X, DATA[target], offset=offset + 3)
    assert_close(scores(moved, X, offset=offset + 3), expected, 1e-4)


@pytest.mark.parametrize("family", ["quasi-poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("factor", [1e-9, 1e12])
def test_the_target_may_have_any_scale(family, factor):
    X, y = DATA[["a", "b"]], DATA["cost"]
    plain, scaled = (lw.GLM(family).fit(X, each).coef_table() for each in (y, y * factor))
    assert_allclose(scaled[1:], plain[1:], 1e-7)
    first, second = (
        lw.penalized_path(X, each, family=family, alphas=6) for each in (y, y * factor)
    )
    assert_close(second.predict(X) / factor, first.predict(X), 1e-4)


def test_proportions_are_their_trials_one_by_one():
    grouped = lw.fit("I(hits / w) ~ a + g", DATA, lw.GLM("binomial"), weights="w")
    single = DATA.loc[DATA.index.repeat(DATA["w"])]
    said = np.where(single.groupby(level=0).cumcount() < single["hits"], "yes", "no")
    single = single.assign(said=said)
    logistic = lw.fit("said ~ a + g", single, lw.Logistic())
    words = lw.fit("said ~ a + g", single, lw.GLM("binomial"))
    assert_close(grouped.odds_ratios(), logistic.odds_ratios())
    assert_close(words.diagnostics(single), logistic.diagnostics(single))
    assert_close(words.effects(single), logistic.effects(single))
    reverse = lw.fit("said ~ a + g", single, lw.GLM("binomial"), positive_class="no")
    assert_close(reverse.coef_, -words.coef_)
    X = single[["a", "b"]]
    lasso = lw.GLMLasso(0.02, family="binomial", tol=1e-12).fit(X, said)
    assert_close(lasso.coef_, lw.LogisticLasso(0.02, tol=1e-12).fit(X, said).coef_[0])


def test_effects_are_on_the_scale_of_the_mean_and_follow_an_exposure_that_is_a_term_too():
    model = lw.fit("count ~ a + e + offset(log(e))", DATA, lw.GLM())
    means, effects = model.predict(DATA), model.effects(DATA)["estimate"]
    assert_allclose(effects["a"], model.coef_[0] * means.mean(), 1e-5)
    assert_allclose(effects["e"], np.mean(means * (model.coef_[1] + 1 / DATA["e"])), 1e-5)


def test_the_score_is_the_share_of_the_deviance():
    model = lw.fit("claims ~ a + b", DATA, lw.GLM("tweedie"))
    expected = d2_tweedie_score(DATA["claims"], model.predict(DATA), power=1.5)
    assert_allclose(model.score(DATA, DATA["claims"]), expected)
    rates = lw.fit("count ~ a + b + offset(log(e))", DATA, lw.GLM())
    assert_allclose(rates.score(DATA, DATA["count"]), rates.fit_statistics()["pseudo_r2"])
    assert cross_val_score(rates, DATA, DATA["count"], cv=3).mean() > 0.1


def simulated(family, n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    means = np.exp(3 + 0.5 * X[:, 0])
    draws = {
        "poisson": lambda: rng.poisson(means),
        "negative-binomial": lambda: rng.poisson(means * rng.gamma(2, 0.5, n)),
        "gamma": lambda: rng.gamma(2, means / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(np.sqrt(means) / 2), 2 * np.sqrt(means)),
    }
    return X, draws[family]()


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "gamma", "tweedie"])
def test_intervals_cover_new_rows(family):
    X, y = simulated(family, 8000)
    bands = lw.GLM(family).fit(X[:4000], y[:4000]).predict_interval(X[4000:], 0.9)
    inside = (bands["lower"] <= y[4000:]) & (y[4000:] <= bands["upper"])
    assert 0.885 < inside.mean() < 0.96


def test_only_overdispersed_counts_are_warned_of():
    _, said = noticed(lambda: lw.GLM().fit(*simulated("negative-binomial", 200)))
    assert "overdispersed" in said
    assert 'family="negative-binomial"' in said
    for seed in range(20):
        assert noticed(lambda seed=seed: lw.GLM().fit(*simulated("poisson", 60, seed)))[1] == ""
    X, y = simulated("negative-binomial", 200)
    assert noticed(lambda: lw.GLM(cov_type="HC1").fit(X, y))[1] == ""


def test_counts_with_no_extra_variance_give_the_poisson_fit():
    X, y = DATA[["a"]], 3 + np.arange(len(DATA)) % 2
    model, said = noticed(lambda: lw.GLM("negative-binomial").fit(X, y))
    assert (model.dispersion_, model.theta_) == (0, np.inf)
    assert "Poisson" in said
    assert_close(model.coef_table(), lw.GLM().fit(X, y).coef_table())


@pytest.mark.parametrize("level", ["p", "r"])
@pytest.mark.parametrize(
    ("name", "end"),
    [*((k, 0) for k in ("poisson", "negative-binomial", "tweedie", "logit")),
     ("probit", 0), ("probit", 1), ("cloglog", 0), ("cloglog", 1)],
)  # fmt: skip
def test_a_level_with_no_maximum_is_named_and_the_other_tests_hold(name, end, level):
    model = lw.GLM(**arguments(name), weight_type="precision")
    y = DATA["hits"] / DATA["w"] if model.link else DATA["spread"]
    data = DATA.assign(y=y.where(DATA["g"] != level, end))
    found, said = noticed(lambda: lw.fit("y ~ a + g", data, model, weights="w"))
    assert f"Wherever 'g' is '{level}', the target is {end or 'zero'}" in said
    assert found.separated_
    assert np.isnan(found.coef_table().loc["g[T.r]", "std_error"])
    rest = lw.fit("y ~ a + g", data[data["g"] != level], model, weights="w")
    assert_allclose(found.coef_[0], rest.coef_[0], 1e-6)
    errors = [each.coef_table().loc["a", "std_error"] for each in (found, rest)]
    scales = [each._result.mean_likelihood.scale for each in (found, rest)]
    assert_allclose(*(errors / np.sqrt(scales)), 1e-5)


@pytest.mark.parametrize(
    ("formula", "model", "words"),
    [
        ("bad ~ a", lw.GLM(), "'bad' is -2 at row 7. A count cannot be negative"),
        ("bad ~ a", lw.GLMLassoCV("tweedie"), "cannot be negative"),
        ("claims ~ a", lw.GLM("gamma"), 'is zero at row .* family="tweedie"'),
        ("hits ~ a", lw.GLM("binomial"), "Divide the successes by the trials"),
        ("g ~ a", lw.GLM("binomial"), "two classes"),
        ("I(0 * count) ~ a", lw.GLM(), "zero in every row"),
        ("count ~ a + offset(log(none))", lw.GLM(), "at row 7, 'none' is 0.0. An exposure"),
        ("count ~ a * offset(log(e))", lw.GLM(), "interaction"),
        ("count ~ a + offset(scale(e))", lw.GLM(), "arithmetic"),
        ("count ~ a + offset(g)", lw.GLM(), "'g'"),
        ("g ~ a + offset(e)", lw.Logistic(), "An offset needs a target of two classes"),
        ("won ~ a + offset(e)", lw.LDA(), "takes no offset"),
        ("I(hits / w) ~ a", lw.Logistic(), r'GLM\("binomial"\)'),
        ("count ~ a", lw.GLM("normal"), "family must be one of"),
        ("cost ~ a", lw.GLM("gamma", link="inverse"), "has the log link"),
        ("cost ~ a", lw.GLM("tweedie", power=3), "between 1 and 2"),
    ],
)
def test_bad_input_names_its_cause(formula, model, words):
    odd = DATA.index == 7
    data = DATA.assign(bad=DATA["count"].mask(odd, -2), none=DATA["e"].mask(odd, 0))
    with pytest.raises(lw.InputError, match=words):
        lw.fit(formula, data, model)


def test_an_exposure_given_as_the_offset_is_noticed():
    data = DATA.assign(days=20 * DATA["e"])
    assert (
        "give log(days)" in noticed(lambda: lw.fit("count ~ a + offset(days)", data, lw.GLM()))[1]
    )


@pytest.mark.parametrize(
    ("formula", "model"),
    [
        ("spread ~ a + g + offset(log(e))", lw.GLM("negative-binomial", cov_type="HC1")),
        ("claims ~ a + g + offset(log(e))", lw.GLM("tweedie")),
        ("I(hits / w) ~ a + g", lw.GLM("binomial", link="probit")),
        ("count ~ a + g + offset(log(e))", lw.GLMLasso(0.05, tol=1e-12)),
        ("won ~ a + g + offset(log(e))", lw.Logistic()),
        ("cost ~ a + g + offset(100 * e)", lw.LinearRegression()),
    ],
    ids=str,
)
def test_a_stream_and_a_model_file_give_the_same_fit(formula, model, tmp_path):
    whole = lw.fit(formula, DATA, model, weights="w")
    streamed = lw.fit_stream(formula, [DATA[:30], DATA[30:45], DATA[45:]], model, weights="w")
    lw.save(streamed, tmp_path / "model.json")
    for same in (streamed, lw.load(tmp_path / "model.json")):
        assert_close(same.coef_table(), whole.coef_table(), 1e-7)
        assert_close(same.predict(DATA), whole.predict(DATA), 1e-7)
        if hasattr(whole, "fit_statistics"):
            assert_allclose(same.fit_statistics(), whole.fit_statistics(), 1e-6)
            assert str(same.summary()) == str(whole.summary())
