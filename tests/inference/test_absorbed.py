"""Absorbed effects, instruments and correlated errors, against fixest and against dummies."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS
from numpy.testing import assert_allclose
from sklearn.base import clone

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")
FOLDER = TESTS / "panels-from-r"
PANELS = json.loads((FOLDER / "expected.json").read_text())["panels"]


@pytest.fixture
def data():
    return pd.read_csv(FOLDER / "data.csv")


def said(*arguments, **named):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = lw.fit(*arguments, **named)
    return model, " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("case", PANELS, ids=lambda case: case["formula"])
def test_every_kind_of_error_is_fixests(data, case):
    names = [
        name.removeprefix("fit_")
        .strip("()")
        .replace("kindb", "kind[T.b]")
        .replace("kindc", "kind[T.c]")
        for name in case["names"]
    ]
    for kind, expected in case["by_kind"].items():
        settings, clusters = {"weight_type": "precision"}, None
        if kind.startswith("HAC"):
            clusters = kind.split()[1].split(",")
            settings |= {"cov_type": "HAC", "lags": 4 if clusters == ["t"] else 2}
        elif kind in ("classical", "HC1"):
            settings["cov_type"] = kind
        else:
            clusters = kind.split(",")
        estimator = (lw.GLM if case["poisson"] else lw.LinearRegression)(**settings)
        weights = "w" if case["weighted"] else None
        model = lw.fit(case["formula"], data, estimator, weights=weights, clusters=clusters)
        table = model.coef_table().loc[names]
        assert_allclose(table["estimate"], case["estimates"], 1e-8)
        assert_allclose(table["std_error"], expected["errors"], 1e-6, err_msg=kind)
        assert_allclose(table["p_value"], expected["p"], 1e-4, 1e-300, err_msg=kind)
        if expected["first"]:
            assert_allclose(
                model.first_stage()["f_statistic"], expected["first"], 1e-6, err_msg=kind
            )
    statistics = model.fit_statistics().iloc[0]
    assert statistics["n"] == case["n"]
    if case["r2"] and "~ z" not in case["formula"]:
        assert_allclose(statistics[["r2", "adj_r2"]], case["r2"], 1e-8)
        assert case["within"] is None or statistics["within_r2"] == pytest.approx(case["within"])


@pytest.mark.parametrize(("target", "estimator"), [("y", None), ("count", lw.GLM())])
def test_predictions_and_effects_are_those_of_dummies(data, target, estimator):
    absorbed = lw.fit(f"{target} ~ x * kind | firm + year + boss", data, estimator)
    dummies = lw.fit(f"{target} ~ x * kind + C(firm) + C(year) + C(boss)", data, estimator)
    assert_allclose(absorbed.predict(data), dummies.predict(data), 1e-6, 1e-6)
    assert_allclose(
        absorbed.diagnostics(data)["residual"], data[target] - dummies.predict(data), 1e-6, 1e-5
    )
    ours, theirs = (each.effects(data).loc[["x", "kind[T.b]"]] for each in (absorbed, dummies))
    assert_allclose(ours["estimate"], theirs["estimate"], 1e-5)
    size = absorbed.fit_statistics().iloc[0]
    factor = 1 if target == "y" else np.sqrt((size["n"] - 1) / size["df_resid"])
    assert_allclose(ours["std_error"], factor * theirs["std_error"], 1e-5 if target == "y" else 0.1)


def test_fixed_effects_add_up_to_the_predictions(data):
    model = lw.fit("y ~ x | firm + year", data)
    effects = model.fixed_effects()["estimate"]
    parts = sum(data[name].map(effects[name]) for name in ("firm", "year"))
    assert_allclose(parts + model.coef_[0] * data["x"], model.predict(data))
    new = data[:2].assign(firm=[1, 999])
    with pytest.raises(lw.InputError, match="'firm' has the level '999'"):
        model.predict(new)
    assert np.isnan(model.predict(new, "blank")).tolist() == [False, True]
    typical = data["firm"][data["firm"] <= 50].map(effects["firm"]).mean()
    assert np.diff(model.predict(new.assign(x=0, year=2001), "typical")) == pytest.approx(
        typical - effects["firm"][1]
    )


def test_singletons_and_levels_with_no_events_are_counted():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"a": np.arange(60) % 6, "b": np.arange(60) // 12, "x": rng.normal(size=60)})
    chain = pd.DataFrame({"a": [0, 7, 7, 8], "b": [7, 7, 8, 8], "x": 1.0})  # each frees the next
    d = pd.concat([d, chain], ignore_index=True)
    d["y"] = (1 + rng.poisson(3, 64)) * (d["a"] != 5)
    model, notices = said("y ~ x | a + b", d)
    assert "Left out 4 of 64 rows" in notices
    assert_allclose(model.predict(d[60:]), d["y"][60:])
    model, notices = said("y ~ x | a + b", d, lw.GLM())
    assert "4 alone in a level" in notices
    assert "10 in levels whose targets are all 0, which have no maximum (1 of 'a')" in notices
    assert model.fit_statistics()["n"].item() == 50
    assert (model.predict(d[d["a"] == 5]) == 0).all()
    with pytest.raises(lw.InputError, match="fit every row exactly"):
        lw.fit("y ~ x | row", d.assign(row=d.index))


@pytest.mark.parametrize(("target", "estimator"), [("y", None), ("count", lw.GLM())])
def test_absorbed_and_dependent_columns_are_named(data, target, estimator):
    data = data.assign(
        age=data["year"] - 1.7 * data["firm"], shifted=data["x"] + np.sqrt(data["firm"])
    )
    plain = lw.fit(f"{target} ~ x + d1 | firm + year", data, estimator).coef_table()
    model, notices = said(f"{target} ~ x + age + d1 | firm + year", data, estimator)
    assert "absorb 'age'" in notices
    assert model.coef_table().loc["age"].isna().all()
    assert model.effects(data).loc["age"].isna().all()
    assert_allclose(model.coef_table().drop("age"), plain, 1e-7)
    model, notices = said(f"{target} ~ x + shifted + d1 | firm + year", data, estimator)
    assert "combinations of one another: 'x', 'shifted'" in notices
    assert_allclose(model.coef_table().loc["d1"], plain.loc["d1"], 1e-6)


@pytest.mark.parametrize("flipped", [False, True])
def test_a_column_that_singles_out_zeros_has_no_test(data, flipped):
    marked = (data["count"] == 0) & (data["x"] > 0) & (data["firm"] > 2)
    model, notices = said(
        "count ~ x + mark | firm + year", data.assign(mark=1 * (marked ^ flipped)), lw.GLM()
    )
    assert "'mark' can single out" in notices
    assert model.separated_
    assert np.isnan(model.coef_table().loc["mark", "std_error"])
    assert model.coef_[0] == pytest.approx(
        lw.fit("count ~ x | firm + year", data[~marked], lw.GLM()).coef_[0]
    )


@pytest.mark.parametrize("estimator", [lw.LinearRegression, lw.GLM])
@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
def test_frequency_weights_are_repeated_rows(data, estimator, cov_type):
    model = estimator(cov_type=cov_type, weight_type="frequency")
    repeated = data.loc[data.index.repeat(data["trials"] - 3)]
    weighted = lw.fit(
        "count ~ x | firm + year", data.assign(n=data["trials"] - 3), model, weights="n"
    )
    assert_allclose(
        weighted.coef_table(), lw.fit("count ~ x | firm + year", repeated, model).coef_table(), 1e-6
    )


@pytest.mark.parametrize("slow_pair", ["first", "others"])
def test_poorly_connected_effects_converge_in_few_steps(slow_pair):
    rng = np.random.default_rng(0)
    row = np.arange(30_000)
    d = pd.DataFrame(
        {"a": row // 10, "b": (row + row // 10 * -9) // 3, "c": rng.integers(40, size=len(row))}
    )
    if slow_pair == "others":
        d["c"] = rng.permutation(row) // 6
    effects = sum(rng.normal(size=d[k].max() + 1).cumsum()[d[k]] for k in "abc")
    d["x"] = rng.normal(size=len(d)) + effects
    d["y"] = 2 * d["x"] + 3 * effects + rng.normal(size=len(d))
    model = lw.fit("y ~ x | a + b + c", d)
    residuals = d["y"] - model.predict(d)
    assert max(residuals.groupby(d[k]).mean().abs().max() for k in "abc") < 1e-7
    assert abs(residuals @ d["x"]) < 1e-4
    assert model.equation_residual_ <= 1e-10
    assert model.n_iter_ < 120


def test_the_fit_ignores_order_names_and_units(data):
    formula = "y ~ x | firm + year | d1 ~ z1 + z2"
    changed = data.sample(frac=1, random_state=0)
    changed = changed.assign(
        firm="f" + (-changed["firm"]).astype(str),
        y=1e6 * changed["y"] + 1e9,
        z1=changed["z1"] / 1e7,
    )
    before, after = (lw.fit(formula, each, clusters=["firm", "boss"]) for each in (data, changed))
    assert_allclose(after.coef_table()["statistic"], before.coef_table()["statistic"], 1e-7)
    assert_allclose(after.first_stage(), before.first_stage(), 1e-6)
    assert_allclose(clone(before).fit(data, None).coef_table(), before.coef_table())


def test_the_whole_test_of_a_count_leaves_the_effects_in(data):
    model = lw.fit("count ~ z3 | firm + year", data, lw.GLM(), clusters="firm")
    assert model.fit_statistics()["lr_p_value"].item() == pytest.approx(
        model.coef_table()["p_value"].item()
    )


def test_weak_and_useless_instruments(data):
    assert "weak" not in said("y ~ x | d1 ~ z1 + z2", data)[1]
    assert "instruments are weak for 'd1'" in said("y ~ x | d1 ~ z3", data)[1]
    twin = data.assign(twin=data["d1"] + np.random.default_rng(0).normal(size=len(data)))
    model, notices = said("y ~ x | d1 + twin ~ z1 + z2", twin)
    assert model.first_stage()["f_statistic"].min() > 10
    assert "weak" in notices
    for formula in (
        "y ~ x | d1 + d2 ~ z1",
        "y ~ x | firm | d1 ~ industry",
        "y ~ x | d1 ~ I(2 * x)",
    ):
        with pytest.raises(lw.InputError, match="do not identify 'd1'"):
            lw.fit(formula, data)


def test_few_clusters_are_counted_in_a_warning(data):
    assert "'year' has only 12 clusters" in said("y ~ x", data, clusters=["firm", "year"])[1]
    assert "clusters" not in said("y ~ x", data, clusters="firm")[1]


def test_periods_are_put_in_time_order(data):
    estimator = lw.LinearRegression(cov_type="HAC", lags=2)
    expected = lw.fit("y ~ x | firm + year", data, estimator, clusters="year").covariance()
    assert_allclose(lw.fit("y ~ x | firm + year", data, estimator).covariance(), expected)
    month = data["year"] - 2000
    for spelt in (month.map("2020M{}".format), month.map("{}/25/2020".format)):
        found = lw.fit("y ~ x | firm + year", data.assign(when=spelt), estimator, clusters="when")
        assert_allclose(found.covariance(), expected)
    with pytest.raises(lw.InputError, match="Put 'year' last"):
        lw.fit("y ~ x | firm + year", data, estimator, clusters="firm")
    with pytest.raises(lw.InputError, match="periods in time order"):
        lw.fit("y ~ x", data, estimator, clusters="kind")
    with pytest.raises(lw.InputError, match="need its periods"):
        lw.fit("y ~ x | firm", data, estimator)
    by_arrays = estimator.fit(data[["x"]], data["y"]).covariance()
    assert_allclose(by_arrays, lw.fit("y ~ x", data, estimator, clusters="t").covariance())


@pytest.mark.parametrize(
    ("formula", "estimator", "words"),
    [
        ("y ~ x | firm", lw.Lasso(), "cannot fit absorbed effects"),
        ("y ~ x + (1 | firm)", lw.Additive(), "cannot fit random terms"),
        ("count ~ x | d1 ~ z1", lw.GLM(), "cannot fit instruments"),
        ("y ~ x | firm", lw.LinearRegression(cov_type="HC3"), "HC1"),
        ("y ~ x | firm | year", None, "after one bar"),
        ("y ~ x | firm[x]", None, "Cannot read the groups"),
        ("y ~ x + d1 | d1 ~ z1", None, "is instrumented"),
        ("y ~ x + (1 | firm) | year", None, "together with"),
        ("y ~ x * (1 | firm)", None, "on its own"),
        ("y ~ x | y", None, "both sides"),
        ("y ~ x | frim", None, "no column 'frim'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(data, formula, estimator, words):
    with pytest.raises(lw.InputError, match=words):
        lw.fit(formula, data, estimator)


def test_what_cannot_stream_or_be_compared_says_why(data):
    for formula in ("y ~ x | firm", "y ~ x + (1 | firm)", "y ~ x | d1 ~ z1"):
        with pytest.raises(lw.InputError, match="so it does not stream"):
            lw.fit_stream(formula, [data])
        with pytest.raises(lw.InputError, match="A comparison cannot have"):
            lw.compare(data, formula)
    with pytest.raises(lw.InputError, match="several ways"):
        lw.fit_stream("y ~ x", [data], clusters=["firm", "year"])
    with pytest.raises(lw.InputError, match="do not stream"):
        lw.fit_stream("y ~ x", [data], lw.LinearRegression(cov_type="HAC"))


def test_a_table_for_a_paper(data):
    formulas = "y ~ x + d1 + C(year)", "y ~ x + d1 | firm + year", "y ~ x | firm | d1 ~ z1"
    models = [lw.fit(each, data, clusters="firm") for each in formulas]
    table = lw.model_table(models, drop=["year", "Intercept"], stars=True)
    rows = {
        cells[0]: cells[1:]
        for line in table.to_markdown().splitlines()
        if (cells := [c.strip() for c in line.split("|")[1:-1]])
    }
    assert rows["Effects of year"] == ["No", "Yes", "No"]
    assert rows["Clusters"] == ["firm (52)", "firm (50)", "firm (50)"]
    assert rows["Within R²"][:2] == ["", f"{models[1].fit_statistics()['within_r2'].item():.3f}"]
    assert rows["x"][0].count("*") == 3
    assert "C(year)" not in str(table)
    assert str(lw.model_table(models, keep=["d1", "x"])).split()[3] == "d1"
    assert r"\textless{} 0.01" in table.to_latex()
    with pytest.raises(lw.InputError, match="No coefficient matches 'wage'"):
        lw.model_table(models, keep="wage")
