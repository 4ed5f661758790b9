import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.formula.api as smf
from helpers import ESTIMATORS, assert_close, formula_fit, regression, survey
from matplotlib.figure import Figure

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def table(n_classes=0):
    frame = survey(400)
    noisy = frame["y"] + 4 * np.random.default_rng(1).normal(size=400)
    return frame.assign(y=pd.qcut(noisy, n_classes, labels=False)) if n_classes else frame


def outputs(model, frame):
    if not hasattr(model, "classes_"):
        return model.predict(frame)[:, None]
    if hasattr(model, "grades_"):
        return model.predict_proba(frame)[:, model.classes_.searchsorted(model.grades_)]
    return model.predict_proba(frame)[:, int(len(model.classes_) == 2) :]


def differences(model, frame):
    """Give the effects of age, of the two sites and of dose, from predictions alone."""

    def mean(**values):
        return outputs(model, frame.assign(**values)).mean(axis=0)

    def slope(name):
        x = frame[name].to_numpy()
        ends = [np.clip(x + step, x.min(), x.max()) for step in (1e-5, -1e-5)]
        above, below = (outputs(model, frame.assign(**{name: each})) for each in ends)
        return np.mean((above - below) / (ends[0] - ends[1])[:, None], axis=0)

    sites = [mean(site=level) - mean(site="east") for level in ("north", "west")]
    return np.array([slope("age"), *sites, slope("dose")]).T


NAMES = ["age", "site[T.north]", "site[T.west]", "dose"]


def rows_of(found):
    return found[found.index.get_level_values(-1).isin(NAMES)]


@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
def test_plain_terms_match_statsmodels(cov_type):
    frame, formula = table(2), "y ~ smoker + age + dose"
    theirs = smf.logit(formula, frame).fit(
        disp=0, tol=1e-12, cov_type=cov_type.replace("classical", "nonrobust")
    )
    ours = lw.fit(formula, frame, lw.Logistic(cov_type=cov_type)).effects(frame)
    assert list(ours.index) == ["smoker[T.yes]", "age", "dose"]
    np.testing.assert_allclose(ours, theirs.get_margeff(dummy=True).summary_frame(), rtol=1e-6)


def test_several_classes_match_statsmodels():
    frame = table(3)
    theirs = smf.mnlogit("y ~ age + dose", frame).fit(disp=0, tol=1e-12).get_margeff()
    for reference in (0, 2):
        ours = lw.fit("y ~ age + dose", frame, lw.Logistic(reference=reference)).effects(frame)
        assert ours.index.names == ["class", "variable"]
        assert_close(ours["estimate"], theirs.margeff.T.ravel(), 1e-7)
        assert_close(ours["std_error"], theirs.margeff_se.T.ravel(), 1e-6)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_has_effects_and_tables(kind):
    model, frame = formula_fit(kind, 3)
    found = model.effects(frame)
    assert_close(rows_of(found)["estimate"], differences(model, frame).ravel(), 1e-6)
    tested = kind in (
        lw.LinearRegression,
        lw.Logistic,
        lw.GLM,
        lw.Mixed,
        lw.Quantile,
        lw.Ordinal,
        lw.Cox,
    )
    is_additive = "Additive" in kind.__name__
    assert is_additive or list(found.columns) == list(model.coef_table().columns[:6])
    assert ("p_value" in found) == (tested or is_additive)
    if hasattr(model, "classes_") and kind is not lw.Ordinal:
        odds = [outputs(model, frame[:1].assign(site=level))[0] for level in ("east", "north")]
        ratios = model.odds_ratios()["odds_ratio"].xs("site[T.north]", level=-1)
        assert_close(ratios, (odds[1] / odds[0])[1:] * odds[0][0] / odds[1][0])


@pytest.mark.parametrize("n_classes", [0, 2])
def test_errors_through_splines_and_interactions_are_the_delta_method(n_classes):
    frame = table(n_classes)
    kind = lw.Logistic if n_classes else lw.LinearRegression
    model = lw.fit("y ~ cr(age, df=4) + site * log(dose) + age:dose", frame, kind(cov_type="HC1"))
    found, curve = rows_of(model.effects(frame)), model.effect_curve(frame, "age", by="site")
    covariance, fitted = model.covariance().to_numpy(), (model.intercept_, model.coef_)
    at, slopes = curve.iloc[70], []

    def quantities(step):
        model.intercept_, model.coef_ = fitted[0] + step[0], fitted[1] + step[1:]
        held = outputs(model, frame.assign(age=at["age"], site=at["site"])).mean()
        return np.append(differences(model, frame), held)

    for step in np.diag(np.sqrt(covariance.diagonal())) / 1000:
        slopes.append((quantities(step) - quantities(-step)) / 2 / step.sum())
    errors = np.sqrt(np.diag(np.array(slopes).T @ covariance @ np.array(slopes)))
    np.testing.assert_allclose(
        [*found["estimate"], at["estimate"]], quantities(0 * step), rtol=1e-5
    )
    widths = (found["upper"] - found["lower"]).to_numpy()
    np.testing.assert_allclose(found["std_error"], errors[:-1], rtol=1e-4)
    assert (at["upper"] - at["lower"]) / widths[0] == pytest.approx(
        errors[-1] / errors[0], rel=1e-4
    )
    assert list(curve.columns) == ["age", "site", "estimate", "lower", "upper"]


def test_an_additive_model_with_pairs():
    frame = table()
    frame["y"] += (frame["age"] - 45) * (frame["dose"] - 5) / 10 + (
        frame["site"] == "west"
    ) * frame["dose"]
    model = lw.fit("y ~ age + site + dose + noise", frame, lw.Additive())
    assert {"age:dose", "site:dose"} <= set(model.selected_)
    assert_close(rows_of(model.effects(frame))["estimate"], differences(model, frame)[0], 2e-3)
    assert model.effect_curve(frame, "site").eval("lower < estimate < upper").all()


def test_arrays_sparse_matrices_and_several_targets():
    X, y = regression(80, 4)
    for rows in (X + 1e6, sp.csr_array(X), X.astype(np.float32)):
        model = lw.LinearRegression().fit(rows, y)
        np.testing.assert_allclose(model.effects(rows), model.coef_table()[1:], rtol=1e-4)
    model = lw.Lasso(0.3).fit(X[:, ::-1], y)
    assert list(model.coef_ != 0) == [False, True, True, True]
    assert_close(model.effects(X[:, ::-1])["estimate"], model.coef_)
    assert np.ptp(model.effect_curve(X[:, ::-1], 3)["estimate"]) == pytest.approx(
        abs(model.coef_[3]) * np.ptp(X[:, 0])
    )
    model = lw.LinearRegression().fit(X, np.column_stack([y, X[:, 0] ** 2]))
    assert_close(model.effects(X), model.coef_table().drop("Intercept", level=-1), 1e-7)
    assert len(model.effect_curve(X, 0)) == 100


def test_weights_gaps_codes_and_steps():
    frame = table(2).assign(count=np.arange(400) % 3, grade=np.arange(400) % 4)
    frame.loc[::10, "age"] = np.nan
    formula, repeated = (
        "y ~ age + C(grade) + cut(dose, c(0, 3, 6, 9))",
        frame.loc[frame.index.repeat(frame["count"])],
    )
    found = lw.fit(formula, frame, lw.Logistic(weight_type="frequency"), weights="count").effects(
        frame
    )
    assert list(found.index) == ["age", "grade[T.1]", "grade[T.2]", "grade[T.3]", "dose"]
    assert_close(found[:4], lw.fit(formula, repeated, lw.Logistic()).effects(repeated)[:4], 1e-6)
    line = lw.fit("y ~ age + dose", frame, lw.Logistic(), missing="keep").effects(frame)["estimate"]
    assert found["estimate"]["dose"] == pytest.approx(line["dose"], rel=0.5)


def test_the_plot_draws_the_curve():
    frame = table()
    model = lw.fit("y ~ poly(age, 2) * smoker + site", frame)
    ax = model.plot("effect", frame, columns=["age", "smoker"], ax=Figure().subplots())
    curve = model.effect_curve(frame, "age", "smoker")
    assert_close(np.concatenate([line.get_ydata() for line in ax.lines]), curve["estimate"])
    ax = model.plot("effect", frame, columns="site", ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "east (reference)"
    with pytest.raises(lw.InputError, match=r"no column 'agee'. Did you mean 'age'"):
        model.effect_curve(frame, "agee")


def test_one_equation_has_an_estimate_and_an_interval():
    frame = table()
    ours = lw.fit("y ~ age + dose", frame).test("2 * age - dose = 1", level=0.9).iloc[0]
    theirs = smf.ols("y ~ age + dose", frame).fit().t_test("2 * age - dose = 1")
    expected = [theirs.effect[0], theirs.sd.item(), *theirs.conf_int(0.1)[0]]
    assert_close(ours[["estimate", "std_error", "lower", "upper"]], expected)
    assert "estimate" not in lw.fit("y ~ age + dose", frame).test("age = 0, dose = 0")


@pytest.mark.parametrize("level", ["east", "west"])
@pytest.mark.parametrize("cov_type", ["classical", "HC0"])
def test_a_separated_level_leaves_the_other_tests(level, cov_type):
    """They are those of the fit without that level's rows, even where it is the reference."""
    frame, model = table(2), lw.Logistic(cov_type=cov_type)
    frame.loc[frame["site"] == level, ["y", "dose"]] *= [0, 5]
    with pytest.warns(lw.DataWarning, match="The other tests hold") as caught:
        whole = lw.fit("y ~ age + dose + site", frame, model)
    rest, names = (
        lw.fit("y ~ age + dose + site", frame[frame["site"] != level], model),
        ["age", "dose"],
    )
    np.testing.assert_allclose(
        whole.coef_table().loc[names], rest.coef_table().loc[names], rtol=1e-5
    )
    assert_close(whole.term_tests()[:2], rest.term_tests()[:2], 1e-5)
    assert np.isnan(whole.term_tests()["p_value"]["site"])
    for found in (whole.coef_table(), whole.effects(frame)):
        assert np.isnan(found["std_error"]["site[T.west]"])
        assert np.isfinite(found["std_error"]["age"])
    if level == "west":
        assert np.isfinite(whole.effects(frame)["std_error"]["site[T.north]"])
        assert list(whole.effect_curve(frame, "site")["lower"].isna()) == [False, False, True]
        assert "sets class '0' apart: every row where it is above 0 has" in str(caught[0].message)


def test_a_class_that_a_level_never_has_is_named():
    frame = table(3)
    frame = frame[(frame["site"] != "west") | (frame["y"] != 1)]
    with pytest.warns(lw.DataWarning, match="rules out class '1': no row where it is above 0"):
        errors = lw.fit("y ~ age + site", frame, lw.Logistic()).coef_table()["std_error"]
    assert list(errors.index[errors.isna()]) == [(1, "site[T.west]")]


def test_booleans_and_steps_move_between_values_that_occur():
    frame = table(2).assign(old=lambda each: each["age"] > 45, kids=np.arange(400) % 5)
    model = lw.fit("y ~ old", frame, lw.Logistic())
    assert_close(model.effects(frame)["estimate"], np.diff(frame.groupby("old")["y"].mean()))
    first, second = (lw.fit(f"dose ~ I(kids {k})", frame) for k in ("> 0", ">= 1"))
    for each in (first, second):  # the step is the whole slope at 0, and half of it at 1
        assert_close(each.effects(frame)["estimate"], 1.5 / 5 * first.coef_)


def test_a_curve_along_an_unused_or_awkwardly_named_column():
    frame = (
        table()
        .rename(columns={"age": "estimate"})
        .assign(noise=lambda f: f["noise"].mask(f.index < 9))
    )
    model = lw.fit("y ~ .", frame, lw.Lasso(0.4))
    assert "noise" not in model.selected_
    assert np.ptp(model.effect_curve(frame, "noise")["estimate"]) == 0
    assert list(model.effect_curve(frame, "estimate"))[:2] == ["estimate_value", "estimate"]
