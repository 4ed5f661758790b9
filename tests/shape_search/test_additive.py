import json

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_close, noticed, regression
from matplotlib import pyplot
from scipy.special import expit, ndtr

import leastwise as lw
from leastwise.shape_search import search

matplotlib.use("Agg")


def curved(n=600, seed=0, noise=0.3):
    """Give a table with a line, a curve, a factor, a pair, and a useless column; and its mean."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        np.round(rng.uniform(-2, 2, (n, 5)) * 256) / 256, columns=["line", "wave", "a", "b", "idle"]
    ).assign(site=rng.choice(["east", "north", "west"], n))
    mean = frame["line"] + 2 * np.sin(2 * frame["wave"]) + frame["a"] * frame["b"]
    mean += frame["site"].map({"east": 0, "north": 2, "west": -1})
    return frame, mean + noise * rng.normal(size=n), mean


def shapes(model):
    return {shape.name: shape.kind for shape in model._result.shapes}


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


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_model_is_the_lasso_on_its_basis(n_classes, monkeypatch):
    """The rows' own design is rebuilt, and the conditions are worked out from the predictions."""
    X, y, _ = curved(noise=1.5)
    y = pd.qcut(y, n_classes, labels=False) if n_classes else y
    designs, run = [], search.Search.run

    def watched(self, *arguments):
        trial = run(self, *arguments)
        designs.append(self._design(trial.blocks))
        return trial

    monkeypatch.setattr(search.Search, "run", watched)
    model = (lw.LogisticAdditive if n_classes else lw.Additive)(tol=1e-10).fit(X, y)
    assert "a:b" in model.selected_
    if n_classes:
        residuals = np.eye(n_classes)[y] - model.predict_proba(X)
    else:
        residuals = (y - model.predict(X)).to_numpy()[:, None]
    assert np.abs(residuals.mean(axis=0)).max() < 1e-8
    steepest = np.abs(designs[0].T @ residuals / len(y)).max()
    assert steepest == pytest.approx(model.alpha_, rel=1e-6)
    assert 0 <= model.dual_gap_ < 1e-9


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


def test_large_sparse_designs_stay_sparse_and_give_the_same_fit(monkeypatch):
    X, y, _ = curved()
    X = np.column_stack([X.iloc[:, :5], pd.get_dummies(X["site"], dtype=float)])
    dense = lw.Additive(tol=1e-12).fit(X, y)
    monkeypatch.setattr("leastwise.estimators.additive._SMALL", 0)
    sparse = lw.Additive(tol=1e-12).fit(sp.csr_array(X), y)
    assert_close(sparse.predict(sp.csr_array(X)), dense.predict(X), 1e-6)


def test_whole_weights_are_repeated_rows():
    X, y, _ = curved()
    counts, folds = np.arange(len(y)) % 3, np.arange(len(y)) // 3 % 4

    def fit(rows, weights):
        cv = [
            (np.flatnonzero(folds[rows] != k), np.flatnonzero(folds[rows] == k)) for k in range(4)
        ]
        return lw.Additive(cv=cv, tol=1e-12).fit(X.iloc[rows], y.iloc[rows], weights)

    every = np.arange(len(y))
    assert_close(fit(every, counts).predict(X), fit(every.repeat(counts), None).predict(X), 1e-6)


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
    first, second = (
        np.column_stack([design[:, j].clip(low, high) - centre for j, low, high, centre in pieces])
        for pieces in (body["basis"]["first"], body["basis"]["second"])
    )
    first[:, -second.shape[1] :] *= second
    assert_close(first @ body["coefficients"] + body["intercept"], model.predict(X), 1e-12)
    loaded = lw.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary())
    assert len(loaded.plot().figure.axes) >= len(model.selected_)
    pyplot.close("all")


def test_a_curve_is_drawn_as_it_predicts(model):
    x, drawn = model.plot(columns="wave").lines[0].get_data()
    predicted = model.predict(curved()[0].iloc[[0] * len(x)].assign(wave=x))
    assert_close(np.diff(drawn), np.diff(predicted))
    with pytest.raises(lw.InputError, match="terms in use"):
        model.plot(columns="nothing")
    pyplot.close("all")


def test_bad_arguments_and_streams_are_refused():
    X, y, _ = curved(100)
    for pairs in ("all", -1, 1.5):
        with pytest.raises(lw.InputError, match="pairs must be"):
            lw.Additive(pairs=pairs).fit(X, y)
    data = X.assign(y=y)
    with pytest.raises(lw.InputError, match="does not stream, because"):
        lw.fit_stream("y ~ .", [data], lw.Additive())
    assert "additive is left out: it does not stream" in noticed(lambda: lw.compare([data], "y"))[1]


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@pytest.mark.parametrize("classes", [False, True])
def test_compare_recommends_curves_and_names_the_best_line(classes):
    X, y, mean = curved(400)
    y = np.random.default_rng(0).random(400) < expit(2 * mean) if classes else y
    names = [f"{'logistic-' * classes}{name}" for name in ("additive", "lasso")]
    result = lw.compare(X.assign(y=y), "y", methods=names, cv=4)
    assert result.best_name_ == names[0]
    assert f"than {names[1]}, which would otherwise be" in " ".join(str(result).split())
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
def test_the_verdict_offers_the_logarithm_only_where_it_predicts_better(multiplies):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300, 4))).add_prefix("x").assign(id=range(300))
    y = np.exp(frame.iloc[:, :4].sum(axis=1) / 2 + rng.normal(size=300) / 5)
    if not multiplies:
        frame["x0"] = np.exp(frame["x0"])
        y = 10 + 3 * frame["x0"] + frame["x1"] + rng.normal(size=300)
    frame["unit price"], formula = y, "log(`unit price`)"
    text = " ".join(str(lw.compare(frame, "unit price", methods=["lasso", "ols"])).split())
    assert (formula in text) == ("logarithm" in text) == multiplies
    assert lw.fit(formula, frame).coef_names_ == ["x0", "x1", "x2", "x3"]


@pytest.mark.parametrize("classes", [False, True])
def test_many_rows_are_searched_in_part_and_fitted_whole(classes, monkeypatch):
    X, y, mean = curved(4000, noise=1.0)
    kind, y = (lw.LogisticAdditive, 1 * (y > 1)) if classes else (lw.Additive, y)
    monkeypatch.setattr("leastwise.estimators.additive.SEARCHED_ROWS", 500)
    model = kind(tol=1e-10).fit(X, y)
    fitted = model.predict_proba(X)[:, 1] if classes else model.predict(X)
    assert abs(np.mean(y - fitted)) < 1e-8  # the intercept's condition holds on all the rows
    assert "a:b" in model.selected_
    truth, allowed = (ndtr(mean - 1), 0.005) if classes else (mean, 0.05)
    assert np.mean((fitted - truth) ** 2) < allowed
