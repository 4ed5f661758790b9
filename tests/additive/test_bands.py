"""Bands and tests hold their levels in simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import leastwise as lw


def scores(X):
    return np.sin(2 * X["u"]) + 0.5 * X["v"] ** 2 + 0.5 * X["w"] - 0.7


def three(s):
    return softmax(np.column_stack([s, 0 * s, -s / 2]), axis=1)


TASKS = {
    "quantity": (lw.Additive, lambda s: s, lambda rng, m: m + rng.normal(size=len(m))),
    "product": (
        lw.Additive,
        lambda s: np.exp(s / 2),
        lambda rng, m: m * rng.gamma(5, 0.2, len(m)),
    ),
    "counts": (lw.GLMAdditive, lambda s: np.exp(s / 2 + 1), lambda rng, m: rng.poisson(m)),
    "two": (lw.LogisticAdditive, expit, lambda rng, m: rng.random(len(m)) < m),
    "three": (lw.LogisticAdditive, three, lambda rng, m: rng.multinomial(1, m).argmax(axis=1)),
}


@pytest.mark.parametrize("task", TASKS)
def test_bands_cover_the_curve_and_a_useless_term_is_seldom_significant(task):
    kind, mean_of, draw = TASKS[task]
    covered, p_values = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.uniform(-2, 2, (800, 9)), columns=list("uvwabcdef"))
        model = kind().fit(X, draw(rng, np.asarray(mean_of(scores(X)))))
        for name in "uv":
            curve = model.effect_curve(X[:200], name)
            grid = curve[name].unique()
            truth = [np.mean(mean_of(scores(X[:200].assign(**{name: x}))), axis=0) for x in grid]
            truth = np.array(truth).T.ravel()
            covered.append(np.mean((curve["lower"] <= truth) & (truth <= curve["upper"])))
        tests = model.term_tests()["p_value"]
        assert tests[["u", "v", "w"]].max() < 0.01
        p_values += list(tests.reindex(list("abcdef"), fill_value=1.0))
    assert 0.92 <= np.mean(covered) <= 0.98
    assert np.mean(np.array(p_values) < 0.05) <= 0.05


def test_noise_gives_no_significant_term_and_no_pair():
    p_values, n_pairs = [], 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(200, 6))).add_prefix("x")
        X["few"] = rng.choice(list("abcdef"), len(X))
        tests = lw.Additive().fit(X, rng.normal(size=len(X))).term_tests()
        p_values += list(tests["p_value"].reindex(X.columns, fill_value=1.0))
        n_pairs += np.sum((tests["shape"] == "pair") & (tests["p_value"] < 0.05))
    assert np.mean(np.array(p_values) < 0.05) <= 0.05
    assert n_pairs <= 3


def test_a_dropped_column_has_no_error():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
    model = lw.Additive().fit(X, 2 * X["a"] + rng.normal(size=len(X)))
    effects = model.effects(X)
    assert model.term_tests()["shape"].to_dict() == {"a": "line"}
    assert effects.loc["a", "std_error"] == pytest.approx(len(X) ** -0.5, rel=0.05)
    assert effects.loc["b", "estimate"] == 0
    assert np.isnan(effects.loc["b", "std_error"])


def test_what_subjects_share_is_not_taken_for_an_effect():
    significant = {"with": 0, "without": 0}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        subject = np.arange(40).repeat(25)
        X = pd.DataFrame({"age": rng.normal(size=40)[subject], "dose": rng.normal(size=1000)})
        y = X["dose"] + rng.normal(size=40)[subject] + rng.normal(size=1000) / 2
        for name, groups in ("with", subject), ("without", None):
            tests = lw.Additive().fit(X, y, cv_groups=groups).term_tests()["p_value"]
            significant[name] += tests.get("age", 1.0) < 0.05
    assert significant["with"] <= 4  # at the level of 5%, 2 are expected
    assert significant["without"] >= 32


def test_the_report_takes_its_evidence_from_the_tests(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (400, 4)), columns=list("uvwx"))
    result = lw.compare(X.assign(y=scores(X) + rng.normal(size=400) / 2), "y", cv=3)
    monkeypatch.delattr("leastwise.comparing.evidence.split_many")
    page = result.to_html()
    assert page.count("The evidence is clear") == 3
    assert "The prediction by u, with 95% intervals" in page


def test_the_slope_of_a_line_in_few_values_has_the_usual_error():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"years": rng.choice([0, 1, 2, 3, 5, 10, 10, 10], 3000)})
    data["y"] = data["years"] / 10 + rng.normal(size=len(data))
    ours, usual = (lw.fit("y ~ years", data, each) for each in (lw.Additive(), None))
    assert ours.term_tests().loc["years", "shape"] == "line"
    errors = [each.effects(data).loc["years", "std_error"] for each in (ours, usual)]
    assert errors[0] == pytest.approx(errors[1], rel=0.02)


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
def test_a_gap_with_no_effect_of_its_own_has_no_interval():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=2000)})
    data["y"] = data["x"] + rng.normal(size=len(data))
    data.loc[:1, ["x", "y"]] = np.nan, 0.0
    model = lw.fit("y ~ x", data, lw.Additive(), missing="keep")
    assert model.selected_ == ["x"]
    assert np.isnan(model.effects(data).loc["missing(x)", "std_error"])
