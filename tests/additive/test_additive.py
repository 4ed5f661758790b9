import json
import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from curved_tables import curved, shapes
from helpers import assert_close, noticed, regression
from matplotlib import pyplot
from scipy.special import expit, ndtr

import leastwise as lw

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def model():
    return lw.Additive().fit(*curved()[:2])


def test_it_finds_the_curve_and_the_pair(model):
    X, _, mean = curved(seed=1)
    assert np.mean((model.predict(X) - mean) ** 2) < 0.01 * mean.var()
    assert {"wave": "curve", "a:b": "pair", "site": "levels"}.items() <= shapes(model).items()
    assert set(model.selected_) == set(shapes(model))
    variances = {shape.name: shape.variance for shape in model._result.shapes}
    assert variances["wave"] == pytest.approx(np.var(2 * np.sin(2 * curved()[0]["wave"])), rel=0.05)
    assert "curve" in model.summary()
    assert len(model.coef_) == len(set(model.coef_names_))


@pytest.mark.parametrize("most", [0, 1, 2])
def test_pairs_is_a_limit(most):
    X, y, _ = curved()
    y = y + X["line"] * X["idle"] + (X["site"] == "east") * X["wave"] * 2
    assert list(shapes(lw.Additive(pairs=most).fit(X, y)).values()).count("pair") == most


def test_linear_data_gets_lines_and_costs_little():
    ratios, bent = [], 0
    for seed in range(20):
        X, y = regression(2200, 10, seed)
        fits = [
            each.fit(X[:200], y[:200]) for each in (lw.Additive(), lw.LassoCV(standardize=True))
        ]
        ours, lasso = (np.mean((y[200:] - fit.predict(X[200:])) ** 2) for fit in fits)
        ratios.append(ours / lasso)
        bent += set(shapes(fits[0]).values()) != {"line"}
    assert np.mean(ratios) < 1.02
    assert bent <= 2


def test_predictions_stay_tame_far_from_the_data(model):
    X, y, _ = curved()
    numbers = X.columns[:5]
    far, farther = (
        X.assign(**(X[numbers] * k + np.sign(X[numbers] + 1e-9) * 7)) for k in (10, 1e6)
    )
    assert np.array_equal(model.predict(far), model.predict(farther))
    assert np.abs(model.predict(far) - y.mean()).max() < 1.5 * np.ptp(y)
    near = model.predict(X[:1].assign(line=3.0)) - model.predict(X[:1].assign(line=2.0))
    assert near == pytest.approx(1, abs=0.1)


def test_one_far_value_of_a_skewed_column_does_not_wreck_the_fit():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (3400, 3))
    mean = np.log(X[:, 0]) + np.log(X[:, 1]) * np.tanh(X[:, 2])
    model = lw.Additive().fit(X[:400], mean[:400] + rng.normal(size=400) / 2)
    assert np.mean((model.predict(X[400:]) - mean[400:]) ** 2) < 0.15 * mean.var()


CHANGES = {
    "units": lambda X: X.assign(wave=X["wave"] * 3.7e9, a=X["a"] / 1.3e9),
    "offset": lambda X: X.assign(wave=X["wave"] + 2.0**20, b=X["b"] - 2.0**20),
    "reference": lambda X: X.assign(site=X["site"].replace({"east": "zzz"})),
    "order": lambda X: X[X.columns[::-1]],
    "constant": lambda X: X.assign(one=1.0, same="k"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_form_of_a_table_does_not_matter(change):
    X, y, _ = curved()
    y, other = y + (X["site"] == "east") * X["line"], CHANGES[change](X)
    fits = [lw.Additive(tol=1e-12).fit(each, y) for each in (X, other)]
    assert "line:site" in fits[0].selected_
    assert_close(fits[1].predict(other), fits[0].predict(X), 1e-6)


def test_sum_contrasts_give_the_same_predictions():
    X, y, _ = curved()
    data = X.assign(y=y + (X["site"] == "east") * X["line"])
    fits = [
        lw.fit(f"y ~ . - site + {s}", data, lw.Additive(tol=1e-12))
        for s in ("site", "C(site, Sum)")
    ]
    assert_close(fits[1].predict(data), fits[0].predict(data), 1e-6)


def test_a_sparse_design_gives_the_same_fit():
    X, y, _ = curved()
    X = np.column_stack([X.iloc[:, :5], pd.get_dummies(X["site"], dtype=float)])
    dense = lw.Additive(tol=1e-12).fit(X, y)
    sparse = lw.Additive(tol=1e-12).fit(sp.csr_array(X), y)
    assert_close(sparse.predict(sp.csr_array(X)), dense.predict(X), 1e-6)


def test_whole_weights_are_repeated_rows():
    X, y, _ = curved()
    counts = np.arange(len(y)) % 3
    rows = np.arange(len(y)).repeat(counts)
    weighted = lw.Additive(tol=1e-12).fit(X, y, counts)
    repeated = lw.Additive(tol=1e-12).fit(X.iloc[rows], y.iloc[rows])
    assert_close(weighted.predict(X), repeated.predict(X), 1e-6)
    assert_close(weighted.effects(X)["std_error"], repeated.effects(X)["std_error"], 1e-5)


def test_copies_of_rows_are_not_more_evidence():
    X, y, _ = curved(150, noise=1.0)
    once = lw.Additive().fit(X, y)
    thrice = lw.Additive().fit(pd.concat([X] * 3), np.tile(y, 3))
    assert_close(thrice.predict(X), once.predict(X), 1e-6)
    assert_close(thrice.term_tests()["p_value"], once.term_tests()["p_value"], 1e-6)


def test_a_table_of_counts_is_its_subjects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.integers(0, 6, 900), "site": rng.choice(list("abc"), 900)})
    subjects = X.assign(y=rng.random(900) < expit(abs(X["dose"] - 2) - 1))
    table = subjects.value_counts().reset_index()
    counted = lw.fit("y ~ dose + site", table, lw.LogisticAdditive(), weights="count")
    listed = lw.fit("y ~ dose + site", subjects, lw.LogisticAdditive())
    assert_close(counted.predict_proba(X), listed.predict_proba(X), 1e-6)


def test_the_scale_of_other_weights_does_not_matter():
    X, y, _ = curved()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    small, large = (lw.Additive(tol=1e-12).fit(X, y, weights * k) for k in (2.0**-12, 2.0**12))
    assert "a:b" in small.selected_
    assert_close(small.predict(X), large.predict(X), 1e-6)


def test_a_level_of_no_weight_gets_the_mean_effect():
    X, y, _ = curved()
    weights = 1.0 * (X["site"] != "east")
    model = lw.Additive(pairs=0).fit(X, y, weights)
    east, north, west = (model.predict(X[:1].assign(site=k))[0] for k in ("east", "north", "west"))
    share = (X["site"] == "north").sum() / weights.sum()
    assert east == pytest.approx(share * north + (1 - share) * west)


def test_a_written_interaction_is_not_added_again():
    X, y, _ = curved()
    model = lw.fit("y ~ a * b + cr(wave, df=6) + line", X.assign(y=y), lw.Additive())
    assert shapes(model)["a:b"] == shapes(model)["cr(wave, df=6)"] == "as written"
    assert len(set(model.coef_names_)) == len(model.coef_)


def test_a_file_has_all_that_another_program_needs(model, tmp_path):
    lw.save(model, tmp_path / "model.json")
    body, X = json.loads((tmp_path / "model.json").read_text())["model"], curved(seed=2)[0]
    X["wave"] *= 5
    design = pd.get_dummies(X, drop_first=True, dtype=float).to_numpy()

    def values(pieces):
        return np.column_stack([design[:, j].clip(a, b) - centre for j, a, b, centre in pieces])

    columns = np.hstack(
        [values(t["first"]) * (values(t["second"]) if "second" in t else 1) for t in body["basis"]]
    )
    assert_close(columns @ body["coefficients"] + body["intercept"], model.predict(X), 1e-12)
    loaded = lw.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.effect_curve(X, "wave").equals(model.effect_curve(X, "wave"))
    assert len(loaded.plot().figure.axes) >= len(model.selected_)
    pyplot.close("all")


def test_a_curve_is_drawn_as_it_predicts(model):
    x, drawn = model.plot(columns="wave").lines[0].get_data()
    predicted = model.predict(curved()[0].iloc[[0] * len(x)].assign(wave=x))
    assert_close(np.diff(drawn), np.diff(predicted))
    with pytest.raises(lw.InputError, match="terms in use"):
        model.plot(columns="nothing")
    pyplot.close("all")


def test_bad_arguments_are_refused():
    X, y, _ = curved(100)
    for pairs in ("all", -1, 1.5):
        with pytest.raises(lw.InputError, match="pairs must be"):
            lw.Additive(pairs=pairs).fit(X, y)
    with pytest.raises(lw.InputError, match="link must be"):
        lw.Additive(link="logit").fit(X, y)
    with pytest.raises(lw.InputError, match="always above 0"):
        lw.Additive(link="log").fit(X, y)


def test_an_unfinished_fit_warns_with_its_residual():
    X, y, _ = curved()
    with pytest.warns(lw.ConvergenceWarning, match="residual of .* and tol is 1e-12"):
        model = lw.LogisticAdditive(tol=1e-12, max_iter=1).fit(X, pd.qcut(y, 3, labels=False))
    assert model.equation_residual_ > 1e-12


@pytest.mark.parametrize("task", ["quantity", "product", "two", "three", "counts"])
def test_a_stream_gives_the_fit_in_memory(task):
    X, y, _ = curved(900, noise=1.0)
    estimator, y = {
        "quantity": (lw.Additive(), y),
        "product": (lw.Additive(), np.exp(y / 3)),
        "two": (lw.LogisticAdditive(), y > 0),
        "three": (lw.LogisticAdditive(), pd.qcut(y, 3, labels=["a", "b", "c"]).astype(str)),
        "counts": (lw.GLMAdditive(), np.random.default_rng(0).poisson(np.exp(y / 4))),
    }[task]
    data = X.assign(y=y)
    estimator.set_params(tol=1e-9)
    whole = lw.fit("y ~ .", data, estimator)
    streamed = lw.fit_stream("y ~ .", [data[:250], data[250:700], data[700:]], estimator)
    assert streamed.selected_ == whole.selected_
    assert_close(streamed.effects(X).fillna(0), whole.effects(X).fillna(0), 1e-4)


@pytest.mark.parametrize("classes", [False, True])
def test_a_streamed_comparison_has_the_additive_model(classes):
    X, y, _ = curved(900)
    data = X.assign(y=y > 0 if classes else np.exp(y / 3))
    result = lw.compare([data[:500], data[500:]], "y", cv=3)
    assert result.best_name_.endswith("additive")
    if not classes:
        X, y, _ = curved(2000, 1)
        bands = result.best_.predict_interval(X)
        assert 0.92 < np.exp(y / 3).between(bands["lower"], bands["upper"]).mean() < 0.99
        notices = noticed(lambda: lw.compare(iter([data]), "y", cv=3))[1]
        assert "additive is left out: it needs several passes" in notices


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@pytest.mark.parametrize("classes", [False, True])
def test_compare_recommends_curves_and_names_the_best_line(classes):
    X, y, mean = curved(400)
    y = np.random.default_rng(0).random(400) < expit(2 * mean) if classes else y
    names = [f"{'logistic-' * classes}{name}" for name in ("additive", "lasso")]
    result = lw.compare(X.assign(y=y), "y", methods=names, cv=4)
    assert result.best_name_ == names[0]
    assert re.search(rf"less held-out error .*?than {names[1]}\.", " ".join(str(result).split()))
    table = result.coefficients()
    assert table.notna().all(axis=None)
    assert_close(table.loc[result.best_.coef_names_, names[0]], np.ravel(result.best_.coef_))
    assert "<img" in result.to_html()


def test_scoring_the_search_sees_no_held_out_row():
    """With many columns of noise, pairs chosen on all the rows would seem to predict."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 41))).add_prefix("v")
    result = lw.compare(frame, "v0", methods=["additive", "lasso"], cv=5)
    assert result.best_name_ == "baseline"
    assert result.table().loc["additive", "r2"] < 0.02


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@pytest.mark.parametrize("multiplies", [True, False])
def test_a_skewed_target_multiplies_only_where_that_predicts_better(multiplies):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4))).add_prefix("x").assign(id=range(300))
    y = np.exp(frame.iloc[:, :4].sum(axis=1) / 2 + rng.normal(size=300) / 5)
    if not multiplies:
        frame["x0"] = np.exp(frame["x0"])
        y = 10 + 3 * frame["x0"] + frame["x1"] + rng.normal(size=300)
    result = lw.compare(frame.assign(y=y), "y", methods=["lasso", "additive"], cv=5)
    model = result.models_["additive"]
    assert ("The effects multiply" in str(model.summary())) == multiplies
    assert model.predict(frame).mean() == pytest.approx(y.mean())
    held_out = result.held_out_predictions()["additive"]
    assert result.table().loc["additive", "loss"] == pytest.approx(np.mean((held_out - y) ** 2))
    if multiplies:
        assert result.best_name_ == "additive"
        assert_close(model.coef_[:4], [0.5] * 4, 0.1)


def test_a_multiplicative_model_predicts_the_mean_where_the_spread_varies():
    """A fit to the logarithm would find no effect here."""
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 1, 20_000)
    y = np.exp(np.sqrt(x) * rng.normal(size=len(x)))
    grid = np.array([[0.1], [0.5], [0.9]])
    predicted = lw.Additive(link="log").fit(x[:, None], y).predict(grid)
    assert_close(predicted, np.exp(grid[:, 0] / 2), 0.03)


def test_a_strong_curve_in_counts_with_an_exposure():
    rng = np.random.default_rng(4)
    data = pd.DataFrame(rng.normal(size=(1500, 3))).add_prefix("x")
    data["time"] = rng.uniform(0.5, 3, len(data))
    mean = data["time"] * np.exp(0.5 * data["x0"] + 0.3 * data["x1"] ** 2)
    data["y"] = rng.poisson(mean)
    result = lw.compare(data, "y", family="poisson", offset="log(time)", cv=5)
    assert result.best_name_ == "glm-additive"
    assert np.mean((result.best_.predict(data) - mean) ** 2 / mean) < 0.1  # the noise gives 1


@pytest.mark.parametrize("family", ["quasi-poisson", "negative-binomial", "gamma", "tweedie"])
def test_every_family_finds_the_shapes(family):
    X, _, mean = curved(3000)
    rng = np.random.default_rng(0)
    y = rng.gamma(3, np.exp(1 + mean / 4) / 3)
    y = y if family == "gamma" else rng.poisson(y)
    model = lw.GLMAdditive(family=family).fit(X, y)
    assert {"wave": "curve", "a:b": "pair"}.items() <= shapes(model).items()
    assert np.mean((np.log(model.predict(X)) - 1 - mean / 4) ** 2) < 0.015


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_proportions_weigh_by_their_trials(link):
    X, _, mean = curved(400)
    trials = np.random.default_rng(0).integers(20, 200, len(X))
    chance = {"logit": expit, "probit": ndtr, "cloglog": lambda s: -np.expm1(-np.exp(s))}[link]
    y = np.random.default_rng(1).binomial(trials, chance(mean / 4)) / trials
    model = lw.GLMAdditive(family="binomial", link=link).fit(X, y, trials)
    assert np.sqrt(np.mean((model.predict(X) - chance(mean / 4)) ** 2)) < 0.018


@pytest.mark.parametrize(("strength", "n_curves"), [(1, 1), (20, 2)])
def test_opposite_curves_of_two_like_columns_must_earn_their_place(strength, n_curves):
    rng = np.random.default_rng(0)
    length = rng.uniform(1, 3, 20_000)
    X = pd.DataFrame({"length": length, "width": length + rng.normal(size=len(length)) / 30})
    y = (
        strength * (np.sin(4 * X["length"]) - np.sin(4 * X["width"]))
        + rng.normal(size=len(X)) / 1.5
    )
    found = list(shapes(lw.Additive(pairs=0).fit(X, y + (length - 2) ** 2)).values())
    assert found.count("curve") == n_curves


def test_many_correlated_columns_and_few_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2080, 1)) + rng.normal(size=(2080, 1500))
    y = X[:, [3, 700, 1400]] @ [2, -2, 1.5] + rng.normal(size=len(X))
    fits = [each.fit(X[:80], y[:80]) for each in (lw.Additive(), lw.LassoCV(standardize=True))]
    ours, lasso = (np.mean((y[80:] - fit.predict(X[80:])) ** 2) for fit in fits)
    assert ours < 1.1 * lasso


def test_a_model_tuned_by_an_earlier_release_keeps_its_attributes():
    model = lw.load(Path(__file__).parents[1] / "format-2" / "additive.json")
    assert model.alpha_ > 0
    assert model.get_params()["link"] == "identity"
    assert model.term_tests()["p_value"].isna().all()
