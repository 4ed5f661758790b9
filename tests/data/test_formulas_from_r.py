"""What R users type, odd names, and the coding and the counting of terms."""

import re
from functools import partial
from itertools import combinations

import formulaic
import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, assert_close, lstsq, noticed, quick, survey
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import leastwise as lw

frame = survey(300).assign(k=np.arange(300) % 4, arm=list("ppq") * 100)
TERMS = [
    ":".join(parts)
    for size in (1, 2, 3)
    for parts in combinations(["age", "dose", "site", "smoker", "arm"], size)
]


FROM_R = TESTS / "formulas-from-r"
DATA, FITS = (pd.read_csv(FROM_R / f"{name}.csv") for name in ("data", "expected"))
REFUSED = r"%in%|intercept=|Boundary|labels=|ref=2|contr.sum, 1|log\(x, 2|\(x - 1\)|offset"


@pytest.mark.parametrize("part", range(8))
def test_a_formula_fits_what_r_does_or_is_refused(part):
    for right, *expected in FITS[part::8].itertuples(index=False):
        model, said = noticed(partial(lw.fit, f"y ~ {right}", DATA))
        if model is None:
            assert re.search(REFUSED, right) or "R would leave out" in said, right
        else:
            fitted = model.predict(DATA)
            found = [np.sum((DATA.y - fitted) ** 2), *fitted[:5]]
            assert found == pytest.approx(expected, rel=1e-6, abs=1e-6), right


@pytest.mark.parametrize(
    ("right", "remedy"),
    [
        ("x %in% g", "write a:b"),
        ("(x - 1)", "Write - 1 last"),
        ("relevel(factor(k), ref=2)", "in quotes"),
        ("C(factor(k), contr.treatment(3, base=2))", "name the reference"),
        ("factor(k, levels=c(2, 1))", "lacks the levels '0'"),
        ("cut(x, 3, labels=FALSE)", "list of names"),
        ("bs(x, df=5, knots=c(3))", "not both"),
        ("poly(x, z)", "plain values"),
        ("center(x, 2)", "would not use"),
        ("I(k == '1')", "text with a number"),
        ("x:z + x:g", "need the term x"),
    ],
)
def test_what_would_mean_something_else_in_r_is_refused(right, remedy):
    with pytest.raises(lw.InputError, match=remedy):
        lw.fit(f"y ~ {right}", DATA)


def test_logic_on_gaps_is_refused():
    with pytest.raises(lw.InputError, match="has gaps in 'x'"):
        lw.fit("y ~ I(x > 5 & z < 0)", DATA.assign(x=DATA["x"].mask(DATA.index < 9)))


@settings(quick, max_examples=80)
@given(st.lists(st.sampled_from(TERMS), min_size=1, max_size=5), st.booleans())
def test_any_terms_are_coded_with_full_rank_and_span_what_formulaic_builds(terms, intercept):
    formula = f"y ~ {int(intercept)} + {' + '.join(terms)}"
    y, X = formulaic.model_matrix(formula, frame)
    model, said = noticed(lambda: lw.fit(formula, frame))
    assume("R would leave out" not in said)
    assert model.rank_ == X.shape[1] == len(model.coef_) + intercept
    assert model.coef_table()["p_value"].notna().all()
    assert_close(model.predict(frame), X @ np.linalg.lstsq(X, y.iloc[:, 0])[0])


@pytest.mark.parametrize(
    "right",
    [
        "(age + dose + k) ** 3 - age:k",
        "age * dose * k",
        "k / (age + dose)",
        ". - site - smoker - arm",
    ],
)
def test_terms_come_in_the_order_of_formulaic(right):
    X = formulaic.model_matrix(f"y ~ {right}", frame).rhs
    assert lw.fit(f"y ~ {right}", frame).coef_names_ == list(X.columns[1:])


def test_the_limit_counts_terms():
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 31))).add_prefix("v")
    assert len(lw.fit("v0 ~ (v1 + v2 + v3 + v4 + v5 + v6) ** 600", wide).coef_) == 63
    for power in ("(8 + 8)", "(4 * 4)", "4", "2 * (. ** 2)"):
        with pytest.raises(lw.InputError, match="over 20,000 terms"):
            lw.fit(f"v0 ~ . ** {power}", wide)


@pytest.mark.parametrize("term", ["age ** 2", "age^3", "age:age", "age * age", "log(age)^2"])
def test_a_power_that_adds_nothing_warns(term):
    with pytest.warns(lw.DataWarning, match=r"write I\(.*age.* \*\* \d\)"):
        assert len(lw.fit(f"y ~ {term}", frame).coef_) == 1


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I(age^2)", frame.age**2),
        ("I((age + dose)^2 / 3)", (frame.age + frame.dose) ** 2 / 3),
        ("I(-age^2 + 2*dose^-1)", -(frame.age**2) + 2 / frame.dose),
        ("poly(age, 1, raw=TRUE)", frame.age),
    ],
)
def test_a_caret_is_a_power(term, values):
    expected = lstsq(values.to_numpy()[:, None], frame.y)[1]
    assert_close(lw.fit(f"y ~ {term}", frame).coef_, expected)


@pytest.mark.parametrize(
    "name",
    [
        "class",
        "yield",
        "in",
        "area µm",
        "µ",
        "Sepal.Length",
        "x.1",
        "my.class",
        "1st",
        "a^b",
        "ﬁt",
        "1",
    ],
)
def test_any_name_works_in_a_dot_and_in_a_function(name, tmp_path):
    odd = frame[["dose", "y"]].rename(columns={"dose": name})
    assert lw.fit("y ~ .", odd).coef_names_ == [name]
    expected = lw.fit("y ~ log(dose)", frame).predict(frame)
    bare = [name] if name not in ("area µm", "a^b", "1") else []
    for typed in [f"`{name}`", *bare]:
        lw.save(lw.fit(f"y ~ log({typed})", odd), tmp_path / "m.json")
        assert_close(lw.load(tmp_path / "m.json").predict(odd), expected)
        assert len(lw.fit(f"log({typed}) ~ .", odd).coef_) == 1


@pytest.mark.parametrize(
    ("term", "reference"),
    [
        ("factor(k)", 0),
        ("as.factor(k)", 0),
        ("factor(k, levels=c(3, 1, 0, 2))", 3),
        ("relevel(factor(k), ref='2')", 2),
        ("C(k, Treatment(1))", 1),
        ("C(k, Treatment(reference=2))", 2),
    ],
)
def test_ways_to_make_a_factor(term, reference):
    expected = frame.query(f"k == {reference}").y.mean()
    assert lw.fit(f"y ~ {term}", frame).intercept_ == pytest.approx(expected)
    streamed = lw.fit_stream(f"y ~ {term}", [frame[:2], frame[2:]])
    assert streamed.intercept_ == pytest.approx(expected)


def test_sum_coding_gives_departures_from_the_mean_of_means(tmp_path):
    means = frame.groupby("site").y.mean()
    lw.save(lw.fit("y ~ C(site, Sum)", frame), tmp_path / "m.json")
    streamed = lw.fit_stream("y ~ C(site, contr.sum)", [frame[:2], frame[2:]])
    for model in (lw.load(tmp_path / "m.json"), streamed):
        assert model.intercept_ == pytest.approx(means.mean())
        assert_close(model.coef_, (means - means.mean())[:-1])
        assert_close(model.predict(frame), frame.site.map(means))


@pytest.mark.parametrize("df", [1, 2, 4])
def test_ns_is_the_natural_spline_with_knots_at_quantiles(df):
    skewed = frame.assign(age=(frame.age**3 / 1e4).round())
    knots = np.quantile(skewed.age, np.linspace(0, 1, df + 1))
    basis = CubicSpline(knots, np.eye(df + 1), bc_type="natural")(skewed.age)
    model = lw.fit(f"y ~ ns(age, df={df})", skewed)
    assert_close(model.predict(skewed), basis @ np.linalg.lstsq(basis, skewed.y)[0])
    beyond = model.predict(pd.DataFrame({"age": [50.0, 60.0, 70.0]}))
    assert beyond[1] == pytest.approx(beyond.mean())


@pytest.mark.parametrize(
    ("term", "bands"),
    [
        ("cut(age, 3)", pd.cut(frame.age, 3)),
        ("cut(k, breaks=c(-Inf, 1, 2, Inf))", frame.k.clip(lower=1)),
        ("cut(k, [0, 2, 4], right=FALSE, labels=c('low', 'high'))", frame.k // 2),
        ("cut(k, c(0, 1, 3), include.lowest=TRUE)", frame.k // 2),
    ],
)
def test_cut_makes_bands(term, bands):
    expected = frame.y.groupby(bands, observed=True).transform("mean")
    assert_close(lw.fit(f"y ~ {term}", frame).predict(frame), expected)
    result = lw.compare(frame, f"y ~ dose + {term}", methods=["ols", "lasso"], cv=3)
    assert np.isfinite(result.table()["loss"]).all()


def test_the_intercept_alone(tmp_path, cli):
    null = lw.fit("y ~ 1", frame)
    error = null.coef_table().loc["Intercept", "std_error"]
    assert (null.intercept_, error) == pytest.approx((frame.y.mean(), frame.y.sem()))
    larger = lw.fit("y ~ dose", frame)
    expected = larger.fit_statistics()["f_statistic"][0]
    assert larger.test_against(null)["statistic"][0] == pytest.approx(expected)
    assert "Intercept" in str(null.summary())
    assert lw.fit_stream("y ~ 1", [frame[:9], frame[9:]]).intercept_ == pytest.approx(
        null.intercept_
    )
    share = lw.fit("smoker ~ 1", frame, lw.Logistic())
    assert_close(share.predict_proba(frame[:2])[:, 1], [(frame.smoker == "yes").mean()] * 2)
    assert "Deviance" in str(share.summary())
    lw.save(null, tmp_path / "m.json")
    frame[:3].to_csv(tmp_path / "a.csv", index=False)
    assert cli("predict", tmp_path / "m.json", tmp_path / "a.csv").out.count("\n") == 4
    for refused in (
        lambda: lw.fit("y ~ 1", frame, lw.LassoCV()),
        lambda: lw.compare(frame, "y ~ 1"),
    ):
        assert "needs a predictor" in noticed(refused)[1]


def test_the_class_that_is_modelled_can_be_chosen():
    usual = lw.fit("smoker ~ dose", frame, lw.Logistic())
    for model in (
        lw.fit("C(smoker, reference='yes') ~ dose", frame, lw.Logistic()),
        lw.fit_stream("C(smoker, reference='yes') ~ dose", [frame[:9], frame[9:]], lw.Logistic()),
        lw.fit("smoker ~ dose", frame, lw.Logistic(), positive_class="no"),
        lw.fit("smoker ~ dose", frame, lw.Logistic(reference="yes")),
    ):
        for each in (model, clone(model).fit(frame, frame.smoker)):
            assert list(each.classes_) == ["no", "yes"]
            assert_close(each.coef_, usual.coef_)
            assert_close(each.coef_table()["estimate"], -usual.coef_table()["estimate"])
    assert lw.fit("C(site, reference='west') ~ dose", frame, lw.Logistic()).reference_ == "west"
    assert not noticed(lambda: lw.fit("smoker ~ dose", frame, lw.Logistic(reference="no")))[1]


def test_a_clone_keeps_its_formula_until_something_replaces_it(tmp_path):
    model = lw.fit("y ~ bs(age, df=4) + site", frame, weights="dose")
    lw.save(model, tmp_path / "m.json")
    for each in (model, lw.load(tmp_path / "m.json")):
        twin = clone(clone(each))
        assert "y ~ bs(age, df=4) + site" in repr(twin)
        expected = lw.fit("y ~ bs(age, df=4) + site", frame[:100], weights="dose")
        assert_close(twin.fit(frame[:100], frame.y[:100]).coef_, expected.coef_)
    assert cross_val_score(lw.fit("y ~ noise", frame), frame, frame.y).max() < 0.1
    assert lw.fit("y ~ dose", frame, model).coef_names_ == ["dose"]
    assert "is not a frame" in noticed(lambda: clone(model).fit(np.eye(300), frame.y))[1]
    assert "no column 'site'" in noticed(lambda: clone(model).fit(frame[["age"]], frame.y))[1]


@pytest.mark.parametrize("columns", [["age"], ["age", "y"]])
@pytest.mark.parametrize("scale", [np.asarray, np.log])
def test_a_clone_keeps_its_logged_response(columns, scale):
    rows = frame.assign(y=np.exp(frame.y / 4 + 3))
    model = lw.fit("log(y) ~ age", rows)
    twin = clone(model).fit(rows[columns], scale(rows.y))
    assert_close(twin.coef_, model.coef_)
    assert_close(twin.score(rows[columns], scale(rows.y)), model.fit_statistics()["r2"])


def test_levels_are_text():
    versions = pd.DataFrame({"v": pd.Categorical(["3.1", "3.2", "07"] * 9), "y": range(27)})
    model = lw.fit("y ~ v", versions)
    assert "'3.10'" in noticed(lambda: model.predict(pd.DataFrame({"v": ["3.10"]})))[1]
    assert_close(model.predict(pd.DataFrame({"v": [3.1, 7]})), [12, 14])


def test_groups_are_matched_by_name():
    X, by_name = (
        frame[["age", "dose", "noise", "site"]],
        {"site": 2, "noise": 0, "dose": 1, "age": 0},
    )
    expected = lw.GroupLasso(0.5, groups=[0, 1, 0, 2]).fit(X, frame.y).coef_
    for groups in (by_name, pd.Series(by_name)):
        assert_close(lw.GroupLasso(0.5, groups=groups).fit(X, frame.y).coef_, expected)
    with pytest.raises(lw.InputError, match="no label for 'age'"):
        lw.GroupLasso(groups=pd.Series(by_name)[:3]).fit(X, frame.y)


def test_one_index_in_two_orders_is_refused():
    X, fit = frame[["age"]].sort_values("age"), lw.LinearRegression().fit
    assert "y.loc[X.index]" in noticed(lambda: fit(X, frame.y))[1]
    assert "sample_weight.loc" in noticed(lambda: fit(X, frame.y[X.index], frame.k))[1]
    assert not noticed(lambda: fit(X, frame.y[X.index]))[1]
