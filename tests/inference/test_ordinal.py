import json

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, assert_close, noticed
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import leastwise as lw

FROM_R = json.loads((TESTS / "targets-from-r" / "expected.json").read_text())
DATA = pd.read_csv(TESTS / "targets-from-r" / "data.csv")
WORDS = ["poor", "fair", "good", "superb"]
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def chances(cuts, scores):
    """`scores` has one column, or one for each cut."""
    return np.diff(expit(cuts - scores), prepend=0, append=1)


def log_likelihoods(parameters, X, codes):
    k = codes.max()
    return np.log(chances(parameters[:k], X @ parameters[k:, None])[np.arange(len(X)), codes])


def simulated(rng, n, slopes=(1.0, -0.5)):
    X = rng.normal(size=(n, 2))
    return X, np.searchsorted([-1, 0, 1.5], X @ slopes + rng.logistic(size=n))


@pytest.mark.parametrize("case", FROM_R["ordinal"])
def test_it_matches_polr(case):
    data = DATA.assign(v=DATA["w"].round() + 1)
    ordinal = lw.Ordinal(weight_type="frequency")
    model = lw.fit(
        f"grade ~ {case['terms']}", data, ordinal, weights="v" * case["weighted"] or None
    )
    assert_allclose(model.coef_table()["estimate"], case["coef"], 0, 1e-6)
    assert_allclose(model.coef_table()["std_error"], case["se"], 1e-6)
    assert model.fit_statistics()["deviance"].item() == pytest.approx(case["deviance"], rel=1e-10)
    assert_allclose(model.predict_proba(data[:3]), case["chances"], 1e-6)


@pytest.mark.parametrize("cov_type", ["classical", "HC0", "cluster"])
def test_the_maximum_and_its_errors_follow_from_the_likelihood(cov_type):
    X, codes = DATA[["a", "b"]].to_numpy(), DATA["grade"].to_numpy() - 1
    clusters = DATA["id"] if cov_type == "cluster" else None
    model = lw.Ordinal(cov_type=cov_type).fit(X, codes, clusters=clusters)
    at = np.append(model.cutpoints_, model.coef_)
    scores = approx_fprime(at, log_likelihoods, args=(X, codes), centered=True)
    assert np.abs(scores.sum(axis=0)).max() < 1e-6
    expected = bread = np.linalg.inv(-approx_hess(at, lambda p: log_likelihoods(p, X, codes).sum()))
    if cov_type == "cluster":
        scores = pd.DataFrame(scores).groupby(clusters).sum().to_numpy()
        scores = scores * np.sqrt(30 / 29 * 149 / 145)
    if cov_type != "classical":
        expected = bread @ scores.T @ scores @ bread
    assert_close(model.covariance(), expected, 1e-5)


def test_effects_and_intervals_follow_the_delta_method():
    model = lw.fit("grade ~ a + b", DATA, lw.Ordinal())
    X, at = DATA[["a", "b"]].to_numpy(), np.append(model.cutpoints_, model.coef_)

    def errors(function):
        slopes = approx_fprime(at, function, centered=True)
        return np.sqrt(np.diag(slopes @ model.covariance().to_numpy() @ slopes.T))

    def effect(p):
        above, below = (chances(p[:3], (X + h * np.eye(2)[0]) @ p[3:, None]) for h in (1e-3, -1e-3))
        return (above - below).mean(axis=0) / 2e-3

    found = model.effects(DATA).xs("a", level="variable")
    assert_close(found["estimate"], effect(at), 1e-5)
    assert_close(found["std_error"], errors(effect), 1e-4)

    def odds(p):
        return -np.log(1 / chances(p[:3], X[0] @ p[3:]) - 1)

    upper = model.predict_interval(DATA[:1]).xs("upper", axis=1, level=1).iloc[0]
    assert_close(upper, expit(odds(at) + 1.959964 * errors(odds)), 1e-6)
    assert_close(model.explain(DATA).sum(axis=1), model.decision_function(DATA))


def test_two_grades_are_logistic_regression():
    data = DATA.assign(grade=DATA["grade"] > 2)
    ours, usual = (lw.fit("grade ~ a + g", data, kind()) for kind in (lw.Ordinal, lw.Logistic))
    assert_close(ours.coef_table()[1:], usual.coef_table()[1:])
    assert_close(ours.cutpoints_, -usual.intercept_)
    assert_close(ours.predict_proba(data), usual.predict_proba(data))
    assert_close(ours.effects(data), usual.effects(data))
    assert_close(ours.fit_statistics(), usual.fit_statistics())


def test_words_take_their_declared_order(tmp_path):
    words = pd.Categorical.from_codes(DATA["grade"] - 1, WORDS, ordered=True)
    data, numeric = DATA.assign(rating=words), lw.fit("grade ~ a", DATA, lw.Ordinal())
    text = data.astype({"rating": str})
    by_formula = lw.fit("rating ~ a", data, lw.Ordinal())
    lw.save(by_formula, tmp_path / "model.json")
    for model in (
        by_formula,
        lw.load(tmp_path / "model.json"),
        clone(by_formula).fit(data, data["rating"]),
        lw.Ordinal().fit(data[["a"]], data["rating"]),
        lw.fit(f"C(rating, levels={WORDS}) ~ a", text, lw.Ordinal()),
    ):
        assert list(model.grades_) == WORDS
        assert model.coef_table().index[0] == "poor|fair"
        assert_close(model.coef_, numeric.coef_)
        assert log_loss(text["rating"], model.predict_proba(data[["a"]])) == pytest.approx(
            numeric.fit_statistics()["deviance"].item() / 300
        )
        assert list(model.predict(data[["a"]])) == [WORDS[k - 1] for k in numeric.predict(data)]
    with pytest.raises(lw.InputError, match="no known order"):
        lw.fit("rating ~ a", text, lw.Ordinal())


def test_the_test_of_proportional_odds_is_the_score_test():
    X, codes = DATA[["a", "b"]].to_numpy(), DATA["grade"].to_numpy() - 1
    model = lw.Ordinal().fit(X, codes)

    def table(p):
        return chances(p[:3], X @ p[3:].reshape(2, 3)).ravel()

    at = np.append(model.cutpoints_, model.coef_.repeat(3))
    slopes, p = approx_fprime(at, table, centered=True), table(at)
    gradient = np.eye(4)[codes].ravel() / p @ slopes
    expected = gradient @ np.linalg.solve(slopes.T / p @ slopes, gradient)
    whole = model.test_proportional_odds().iloc[-1]
    assert (whole["statistic"], whole["df"]) == (pytest.approx(expected, rel=1e-6), 4)


def test_that_test_keeps_its_level_and_names_the_term_at_fault():
    rng = np.random.default_rng(0)
    fits = (lw.Ordinal().fit(*simulated(rng, 500)) for _ in range(300))
    rejected = np.mean([each.test_proportional_odds()["p_value"] < 0.05 for each in fits], axis=0)
    assert ((rejected > 0.02) & (rejected < 0.085)).all()
    X = rng.normal(size=(3000, 2))
    y = np.searchsorted([-1, 0, 1.5], X[:, 0] + np.exp(X[:, 1] / 3) * rng.logistic(size=3000))
    model = lw.Ordinal().fit(X, y)
    assert "differs between grades, most surely for 'x1'" in " ".join(str(model.summary()).split())


def test_a_level_that_has_only_the_top_grade_loses_only_its_own_test():
    data = DATA.assign(star=(DATA["grade"] == 4) & (DATA["id"] < 15))
    model, said = noticed(lambda: lw.fit("grade ~ a + star", data, lw.Ordinal()))
    assert "Separation: 'star'" in said
    rest = lw.fit("grade ~ a", data[~data["star"]], lw.Ordinal()).coef_table()
    assert_close(model.coef_table().drop("star"), rest, 1e-5)
    assert np.isnan(model.coef_table().loc["star", "p_value"])


def test_nested_models_are_tested_by_their_deviances():
    larger, smaller = (lw.fit(f"grade ~ {terms}", DATA, lw.Ordinal()) for terms in ("a + g", "a"))
    gain = (smaller.fit_statistics() - larger.fit_statistics())["deviance"].item()
    assert larger.test_against(smaller)["statistic"].item() == pytest.approx(gain)
    assert larger.term_tests(sequential=True).loc["g", "statistic"] == pytest.approx(gain)


@pytest.mark.parametrize("target", ["ordered", "declared", "words"])
def test_it_joins_a_comparison_of_classes_that_have_an_order(target):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    y = np.searchsorted([-2, 0, 2], X.sum(axis=1) + rng.logistic(size=300))
    words = pd.Categorical.from_codes(y, WORDS, ordered=target == "ordered")
    data = pd.DataFrame(X).add_prefix("x").assign(y=y if target == "declared" else words)
    result = lw.compare(data, "y", task="classification", cv=4)
    assert ("ordinal" in result.models_) == (target != "words")
    if target != "words":
        assert result.best_name_ == "ordinal"
        held_out = result.held_out_predictions()["ordinal"].to_numpy()[np.arange(300), y]
        assert result.table().loc["ordinal", "loss"] == pytest.approx(-np.log(held_out).mean())
        assert_close(result.best_.coef_, lw.Ordinal().fit(X, y).coef_)
        assert_close(result.coefficients().loc["(higher)", "ordinal"], result.best_.coef_[0])
        assert "The grades rise as" in result.to_html()


def test_a_finding_speaks_of_the_upper_grades():
    result = lw.compare(DATA, "grade ~ a + g", task="classification", methods=["ordinal"], cv=3)
    text = " ".join(str(result).split())
    low, high = (result.best_.predict_proba(DATA.assign(g=k))[:, 2:].sum(1).mean() for k in "pr")
    assert f"'r' lowers the chance of grade = 3 or higher from {low:.0%} to {high:.0%}" in text
