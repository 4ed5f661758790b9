"""Families and offsets in `compare`, in the report and on the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_tweedie_deviance

import leastwise as lw


def policies(n=400, bend=0.0):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(-2, 2, n).round(3),
            "area": rng.choice(["city", "coast", "farm"], n),
            "noise": rng.normal(size=n).round(3),
            "years": rng.uniform(0.5, 6, n).round(2),
        }
    )
    score = 0.8 * frame["age"] + 0.5 * (frame["area"] == "city") + bend * frame["age"].abs()
    return frame.assign(claims=rng.poisson(frame["years"] * np.exp(score)))


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_loss_is_the_deviance_of_the_held_out_predictions(family, power):
    frame = policies().eval(f"claims = claims + {0.5 * (family == 'gamma')}")
    result = lw.compare(frame, "claims", family=family, offset="log(years)", cv=4)
    assert set(result.models_) == {"baseline", "glm", "glm-lasso", "glm-additive"}
    for name, predicted in result.held_out_predictions().items():
        expected = mean_tweedie_deviance(frame["claims"], predicted, power=power)
        assert result.table()["loss"][name] == pytest.approx(expected, rel=1e-9)
    assert result.best_name_ in ("glm", "glm-lasso")
    assert "years" not in result.best_.coef_names_
    doubled = frame.eval("years = 2 * years")
    assert_close(result.best_.predict(doubled), 2 * result.best_.predict(frame))


def test_held_out_predictions_are_refits_without_the_fold():
    frame = policies().assign(fold=np.arange(400) % 3)
    formula = "claims ~ age + area + offset(log(years))"
    result = lw.compare(frame, formula, family="poisson", methods=["glm"], cv=3, cv_groups="fold")
    for fold, rows in frame.groupby("fold"):
        refit = lw.fit(formula, frame.query(f"fold != {fold}"), lw.GLM())
        assert_close(result.held_out_predictions()["glm"][rows.index], refit.predict(rows))


def test_a_bend_in_the_rate_is_found():
    result = lw.compare(policies(bend=0.7), "claims", family="poisson", offset="log(years)", cv=4)
    assert result.best_name_ == "glm-additive"
    ages = pd.DataFrame({"age": [-1.5, 0, 1.5], "area": "farm", "noise": 0.0, "years": 1.0})
    assert_close(np.log(result.best_.predict(ages)), [-0.15, 0, 2.25], 0.1)


def test_own_models_are_scored_by_the_family():
    mine = {"ours": "claims ~ age + area", "theirs": PoissonRegressor(alpha=0, tol=1e-10)}
    frame = policies()[["age", "area", "claims"]]
    losses = noticed(lambda: lw.compare(frame, "claims", family="poisson", methods=mine))[0].table()
    assert losses["loss"]["ours"] == pytest.approx(losses["loss"]["theirs"], rel=1e-6)


def test_counts_get_a_notice_only_where_a_line_goes_below_zero():
    def said(frame):
        return noticed(lambda: lw.compare(frame, "claims", methods=["ols"], cv=3))[1]

    assert "looks like counts" in said(policies())
    assert "looks like counts" not in said(policies().eval("claims = claims + 30"))


def test_a_dose_is_not_taken_for_a_leak():
    dose = np.arange(1, 16) / 2
    table = pd.DataFrame({"dose": dose, "n": 500, "died": np.rint(500 / (1 + np.exp(4 - dose)))})
    result = lw.compare(table, "I(died / n) ~ dose", family="binomial", weights="n", cv=3)
    assert not [notice for notice in result.notices_ if "'dose'" in notice]


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_the_flags_fit_save_and_predict(stream, cli, tmp_path):
    frame, data, model = policies(), tmp_path / "a.csv", tmp_path / "m.json"
    frame.to_csv(data, index=False)
    flags = "--target", "claims", "--family", "poisson", "--offset", "log(years)", *stream
    answer = json.loads(cli("fit", data, *flags, "--json", "--save", model).out)
    expected = lw.fit("claims ~ age + area + noise + offset(log(years))", frame, lw.GLM())
    assert_close(list(answer["coefficients"].values()), expected.coef_table()["estimate"])
    assert (answer["family"], answer["offset"]) == ("poisson", "log(years)")
    scored = pd.read_csv(io.StringIO(cli("predict", model, data).out))
    assert_close(
        scored.drop(columns="note"),
        expected.predict_interval(frame)[["prediction", "lower", "upper"]],
    )


def test_the_report_names_the_family_and_gives_changes_as_shares(cli, tmp_path):
    policies().to_csv(tmp_path / "a.csv", index=False)
    flags = "--target", "claims", "--family", "poisson", "--offset", "log(years)", "--folds", 3
    cli("fit", tmp_path / "a.csv", *flags, "--report", tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert "The offset log(years) is added to the log" in page
    assert "per unit of years" in page
    rate = lw.fit("claims ~ . + offset(log(years))", policies(), lw.GLM()).rate_ratios()
    assert f"a relativity of {rate['rate_ratio'].filter(like='area').min():.3f}" in page


def test_the_baseline_has_an_offset_only_if_every_formula_has_it():
    def baseline(*formulas):
        mine = dict(zip("ab", formulas, strict=True))
        result = lw.compare(policies(), "claims", family="poisson", cv=3, methods=mine)
        return result.table()["loss"]["baseline"]

    rate, free = "claims ~ age + area + offset(log(years))", "claims ~ age + area + log(years)"
    assert baseline(rate, free) == baseline(free, rate) > 1.2 * baseline(rate, rate + " + noise")


@pytest.mark.parametrize(
    ("formula", "offset"), [("claims", "log(years)"), ("claims ~ age + offset(log(years))", None)]
)
def test_own_formulas_take_the_offset_of_the_comparison(formula, offset):
    mine = {"bare": "claims ~ age + area", "own": "claims ~ age + area + offset(log(years))"}
    result = lw.compare(policies(), formula, family="poisson", offset=offset, cv=3, methods=mine)
    assert_close(result.models_["bare"].coef_, result.models_["own"].coef_)


@pytest.mark.parametrize(
    ("frame", "options", "cause"),
    [
        (policies(), {"methods": {"a": lw.GLM(), "b": lw.GLM("tweedie")}}, "Choose it with family"),
        (policies(), {"family": "poisson", "offset": np.zeros(400)}, "column or an expression"),
        (policies().assign(claims=2 * np.eye(400)[3]), {"family": "poisson"}, "a training set"),
        (policies(), {"methods": ["ols"], "offset": "log(years)"}, "this is least squares"),
        (
            policies().eval("years = years / 6"),
            {"family": "poisson", "offset": "years"},
            "give log",
        ),
        (policies(), {"methods": {"a": "claims ~ age", "b": lw.GLM()}}, "by its predictions"),
        (policies(), {"family": "poisson", "methods": {"a": lw.Ridge()}}, "predicts 0 or less"),
    ],
)
def test_a_doubtful_comparison_names_its_cause(frame, options, cause):
    assert cause in noticed(lambda: lw.compare(frame, "claims", cv=3, **options))[1]


def test_a_column_of_logarithms_is_not_taken_for_an_exposure():
    frame = policies().eval("known = log(years) + 1")
    assert noticed(lambda: lw.fit("claims ~ age + area + offset(known)", frame, lw.GLM()))[1] == ""


@pytest.mark.parametrize("kind", [lw.GLM, lw.Logistic, lw.LinearRegression])
def test_numeric_offsets_are_scored_and_must_agree_in_a_test(kind):
    frame = policies()
    X, y, offset = frame[["age", "noise"]], 1 * (frame["claims"] > 2), np.log(frame["years"])
    model = kind().fit(X, y, offset=offset)
    assert model.score(X, y, offset=offset) > model.score(X, y, offset=-3 * offset)
    assert model.test_against(kind().fit(X[["age"]], y, offset=offset))["p_value"][0] > 0.01
    with pytest.raises(lw.InputError, match="offsets"):
        model.test_against(kind().fit(X[["age"]], y, offset=offset / 2))


@pytest.mark.filterwarnings("ignore:The target is overdispersed")
@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_intervals_cover_overdispersed_counts(family):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 2000)[:, None]
    y, trials = rng.negative_binomial(2, 2 / (2 + np.exp(2 + x[:, 0]))), None
    if family == "binomial":
        y, trials = rng.binomial(50, rng.beta(2, 3, 2000)) / 50, np.full(2000, 50)
    bands = lw.GLM(family).fit(x, y, trials).predict_interval(x, sample_weight=trials)
    assert 0.93 < np.mean((bands["lower"] <= y) & (y <= bands["upper"])) < 0.98
