"""The verdict of `compare` depends neither on units nor on the names of levels."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, quick, seeds, survey
from hypothesis import given, settings
from sklearn.model_selection import KFold

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
few = settings(quick, max_examples=3)


def houses(seed, classes=False, n=60):
    """Give a table with rare levels, gaps, and a column that only one row's level has."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.normal(size=n),
            "age": rng.normal(size=n),
            "roof": rng.choice(list("abcdef"), n, p=[0.02, 0.45, 0.25, 0.23, 0.03, 0.02]),
            "garage": rng.choice(["no", "yes"], n),
            "pool": np.where(np.arange(n) < 2, rng.uniform(1, 2, n), 0.0),
        }
    )
    frame.loc[0, "roof"] = "g"
    effects = dict(zip("abcdefg", rng.normal(size=7), strict=True))
    y = frame["area"] + frame["roof"].map(effects) + rng.normal(size=n)
    frame.loc[5::9, "garage"], frame.loc[7::11, "age"] = None, np.nan
    return frame.assign(y=np.where(y > y.median(), "dear", "cheap") if classes else y)


def assert_same_verdict(first, second, unit=1.0):
    ours, theirs = first.table(), second.table()
    proper = ours.index[~ours["separated"]] if "separated" in ours else ours.index
    assert set(ours.index) == set(theirs.index)
    np.testing.assert_allclose(theirs["loss"][proper], unit * ours["loss"][proper], rtol=1e-4)
    assert first.best_name_ == second.best_name_


@pytest.mark.parametrize("classes", [False, True])
@few
@given(seeds)
def test_units_do_not_matter(classes, seed):
    frame, rng = houses(seed, classes), np.random.default_rng(seed)
    names = frame.select_dtypes("number").columns
    units = pd.Series(10 ** rng.uniform(-5, 6, len(names)), names)
    rescaled = frame.assign(**(frame[names] * units + 3 * units))
    first, second = (lw.compare(each, "y", cv=3, missing="keep") for each in (frame, rescaled))
    assert_same_verdict(first, second, units.get("y", 1.0) ** 2)


@pytest.mark.parametrize(
    ("classes", "formula", "missing"),
    [(False, "y", "impute"), (True, "y", "keep"), (False, "y ~ roof * garage + area:roof", "drop")],
)
@few
@given(seeds)
def test_the_names_of_levels_do_not_matter(classes, formula, missing, seed):
    frame, rng = houses(seed, classes), np.random.default_rng(seed)
    names = dict(zip("abcdefg", rng.permutation(list("tuvwxyz")), strict=True))
    renamed = frame.replace(names | {"no": "without", "yes": "with", "cheap": "low"})
    first, second = (lw.compare(d, formula, cv=3, missing=missing) for d in (frame, renamed))
    assert_same_verdict(first, second)
    if not classes:
        rows = frame.notna().all(axis=1)
        for name in ("ridge", "lasso", "group-lasso", "lars"):
            assert_close(
                first.models_[name].predict(frame[rows]),
                second.models_[name].predict(renamed[rows]),
            )


def test_units_do_not_matter_with_more_columns_than_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(30, 250))).add_prefix("x")
    frame["y"] = 3 * frame["x0"] + rng.normal(size=30)
    rescaled = frame * np.append(10 ** rng.uniform(-2, 2, 250), 1.0)
    assert_same_verdict(*(lw.compare(d, "y", cv=3, methods=["ols"]) for d in (frame, rescaled)))


def test_fit_tunes_the_elastic_net_alike_in_any_units(cli, tmp_path):
    def coefficients(unit):
        survey().eval(f"y = y * {unit}").to_csv(tmp_path / "a.csv", index=False)
        out = cli("fit", tmp_path / "a.csv", "--target", "y", "--method", "elastic-net", "--json")
        return np.array(list(json.loads(out.out)["coefficients"].values())) / unit

    assert_close(coefficients(1e6), coefficients(1e-3), 1e-6)


@pytest.mark.parametrize("formula", ["y ~ dose + site", "y ~ dose * site", "y ~ site:dose"])
@pytest.mark.parametrize("rare", ["abroad", "zoo"])
def test_an_unseen_level_gets_the_mean_effect_by_weight(formula, rare):
    frame = survey().assign(w=np.random.default_rng(0).uniform(0.5, 3, 120))
    frame.loc[0, "site"] = rare  # the first row, so that it is the reference in the folds too
    errors = pd.Series(np.nan, frame.index)
    for train, test in KFold(4, shuffle=True, random_state=0).split(frame):
        model, rows = lw.fit(formula, frame.iloc[train], weights="w"), frame.iloc[test]
        shares = frame.iloc[train].groupby("site")["w"].sum() / frame["w"].iloc[train].sum()
        typical = sum(share * model.predict(rows.assign(site=s)) for s, share in shares.items())
        own = model.predict(rows.replace(rare, "east"))
        errors[test] = rows["y"] - np.where(rows["site"] == rare, typical, own)
    result = lw.compare(frame, formula, methods=["ols"], cv=4, weights="w")
    assert_close(result.table()["loss"]["ols"], np.average(errors**2, weights=frame["w"]))


def test_tuning_folds_give_an_unseen_level_the_mean_effect_too():
    frame = survey()
    frame.loc[0, "site"] = "abroad"
    ridge = lw.compare(frame, "y ~ dose + site", methods=["ridge"], cv=4).models_["ridge"]
    X = pd.get_dummies(frame[["dose", "site"]], dtype=float)
    errors = []
    for train, test in KFold(4, shuffle=True, random_state=0).split(frame):
        model = lw.Ridge(ridge.alphas_[60], standardize=True).fit(X.iloc[train], frame["y"][train])
        rows = X.iloc[test].copy()
        rows.loc[rows["site_abroad"] == 1, X.columns[1:]] = X.iloc[train, 1:].mean().to_numpy()
        errors.append(frame["y"][test] - model.predict(rows))
    assert_close(ridge.cv_results_["mean_loss"][60], np.mean(np.concatenate(errors) ** 2))


@pytest.mark.parametrize("right", ["dose + site", "dose * site", "site + smoker:site - 1"])
def test_a_penalised_fit_is_restated_in_the_usual_columns(right):
    frame = survey()
    result = lw.compare(frame, f"y ~ {right}", methods=["ols", "lasso"], cv=4)
    lasso, sites = result.models_["lasso"], pd.get_dummies(frame["site"], dtype=float)
    smokers = pd.get_dummies(frame["smoker"], dtype=float)
    others = {
        "dose + site": [frame["dose"]],
        "dose * site": [frame["dose"], sites.mul(frame["dose"], axis=0)],
    }.get(right, [sites.mul(smokers[each], axis=0) for each in smokers])
    X = np.column_stack([sites, *others])
    direct = lw.Lasso(lasso.alpha_, standardize=True, fit_intercept="- 1" not in right, tol=1e-12)
    assert lasso.coef_names_ == result.models_["ols"].coef_names_
    assert_close(lasso.predict(frame), direct.fit(X, frame["y"]).predict(X), 1e-5)
    assert_close(lasso.path_.coef(list(lasso.alphas_).index(lasso.alpha_)), lasso.coef_)


def test_lda_is_shrunk_where_columns_are_many(tmp_path):
    frame = survey().assign(y=lambda f: pd.qcut(f["y"], 3, labels=list("abc")).astype(str))
    assert lw.compare(frame, "y ~ dose", methods=["lda"], cv=3).models_["lda"].shrinkage_ == 0
    frame = frame[:60]
    lda = lw.compare(frame, "y ~ dose + age + site", methods=["lda"], cv=3).models_["lda"]
    X = pd.get_dummies(frame[["dose", "age", "site"]], dtype=float)
    direct = lw.LDA(shrinkage="auto").fit(X, frame["y"])
    lw.save(lda, tmp_path / "lda.json")
    assert 0 < lda.shrinkage_ < 1
    assert_close(lw.load(tmp_path / "lda.json").predict_proba(frame), direct.predict_proba(X))
    assert_close(np.abs(lda.transform(frame)), np.abs(direct.transform(X)))
    assert_close(lda.means_, np.delete(direct.means_, 2, axis=1))


def test_a_stream_scores_rare_levels_as_memory_does():
    frame = houses(0, n=120).assign(fold=np.arange(120) % 4)
    options = {"methods": ["ols", "lasso", "forward"], "cv": 4, "cv_groups": "fold"}
    streamed, expected = (
        lw.compare(data, "y ~ area * roof + garage", **options)
        for data in ([frame[:50], frame[50:]], frame)
    )
    assert_same_verdict(streamed, expected)
    assert_close(streamed.coefficients()["lasso"], expected.coefficients()["lasso"], 1e-6)
