"""The report speaks in the reader's units, and its sentences and pictures agree."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import leastwise as lw
from leastwise.comparing.comparison import held_out_of
from leastwise.report.effect_plots import draw_finding, shared_scale
from leastwise.report.findings import Findings
from leastwise.report.rates import Tenths

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")


def words(value):
    return " ".join(str(value).split())


def figures(text, pattern):
    return [float(each.replace(",", "")) for each in re.search(pattern, words(text)).groups()]


def loans(n=3000):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"debt": rng.normal(33, 7, n), "age": rng.uniform(20, 70, n)})
    risk = np.where(frame["debt"] > 45, 0.8, 0.2 + (frame["age"] - 45) / 300)
    return frame.assign(Default=1 * (rng.random(n) < risk))


@pytest.mark.parametrize("target", ["price", "log(price)"])
def test_effects_that_multiply_are_told_and_drawn_in_money(target):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=500), "b": rng.normal(size=500)})
    frame["price"] = 1000 * np.exp(frame["a"] + frame["b"] / 2 + rng.normal(0, 0.1, 500))
    result = lw.compare(frame, target, methods=["additive"], cv=3)
    said = result.held_out_predictions()["additive"]
    miss = ((said if target == "price" else np.exp(said)) / frame["price"] - 1).abs().median()
    assert figures(result, r"median miss in price is ([\d.]+)%") == pytest.approx(
        [100 * miss], abs=0.1
    )
    (curve,) = Findings(result.best_._result, frame, 4).curves("a")
    assert np.interp(0, curve.table["a"], curve.table["estimate"]) == pytest.approx(1000, rel=0.2)


def test_counts_are_told_per_unit_of_exposure():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": rng.choice(["old", "young"], 4000), "years": rng.uniform(0.1, 3, 4000)}
    )
    frame["claims"] = rng.poisson(frame["years"] * np.where(frame["age"] == "old", 0.2, 0.4))
    result = lw.compare(
        frame, "claims", family="poisson", offset="log(years)", methods=["glm"], cv=4
    )
    totals = frame.groupby("age").sum()
    old, young = totals["claims"] / totals["years"]
    pattern = r"claims per unit of years from ([\d.]+) to ([\d.]+), a relativity of ([\d.]+) "
    assert figures(result, pattern) == pytest.approx([old, young, young / old], rel=0.005)

    expected = result.held_out_predictions()["glm"]
    rates, claims, years = (expected / frame["years"]).round(12), frame["claims"], frame["years"]
    signs = np.sign(rates.to_numpy()[:, None] - rates.to_numpy())
    gini = claims @ signs @ years / claims.sum() / years.sum()
    tenths = Tenths.of(held_out_of(result, "glm"))
    assert tenths.gini == pytest.approx(gini, abs=0.003)
    assert tenths.actual.sum() * tenths.exposure == pytest.approx(claims.sum())
    assert tenths.expected.sum() * tenths.exposure == pytest.approx(expected.sum())
    page = result.to_html()
    assert all(each in page for each in ("relativity</th>", "actual / expected", "Gini"))


def test_a_sentence_covers_its_picture_and_names_a_step():
    frame = loans()
    found = Findings(lw.fit("Default", frame, lw.LogisticAdditive())._result, frame, 4)
    text, (curve,) = found.sentence("debt"), found.curves("debt")
    pattern = r"from ([\d.]+) to ([\d.]+) raises the chance of Default = 1 from (\d+)% to (\d+)%"
    table = curve.table.iloc[[0, -1]]
    assert figures(text, pattern) == pytest.approx(
        [*table["debt"], *100 * table["estimate"]], abs=0.6
    )
    low, high = figures(text, r"mostly between ([\d.]+) and (\d+\.?\d*)")
    assert 41 < low < 45 < high < 50


def test_a_slight_change_gets_digits_and_does_not_fill_its_frame():
    frame = loans()
    frame.loc[::7, "debt"] = np.nan
    model = lw.fit("Default ~ debt + age", frame, lw.Logistic(), missing="keep")
    model.coef_ = model.coef_ * np.where(np.array(model.coef_names_) == "age", 0.02, 1)
    found = Findings(model._result, frame, 4)
    before, after = figures(found.sentence("age"), r"from ([\d.]+)% to ([\d.]+)%")
    assert 0 < after - before < 1
    curves = [found.curves(name)[0] for name in ("age", "debt")]
    axes = Figure().subplots(2)
    for curve, ax in zip(curves, axes, strict=True):
        draw_finding(model, curve, shared_scale(curves), ax)
    assert axes[0].get_ylim() == axes[1].get_ylim()
    assert np.ptp(curves[0].table["estimate"]) < np.ptp(axes[0].get_ylim()) / 20
    assert [each.get_text() for each in axes[1].texts] == ["gap"]
    assert curves[1].marked["gap"]["estimate"].item() == pytest.approx(
        model.predict_proba(frame.assign(debt=np.nan))[:, 1].mean(), abs=0.002
    )
    assert len(axes[1].patches) > 10


def test_columns_that_cancel_are_one_finding():
    data = lw.read_table("example:diabetes")
    model = lw.fit("progression ~ sex + bmi + bp + s1 + s2 + s5", data)
    found = Findings(model._result, data, 8)
    assert list(found.importance.index[:3]) == ["s5", "bmi", "s1 and s2"]
    low, high, fall = figures(
        found.sentence("s1 and s2"),
        r"from (\d+) to (\d+), with s1 in step, lowers progression by ([\d.]+) \(95%",
    )
    slope = np.polyfit(data["s2"], data["s1"], 1)[0]
    assert fall == round((low - high) * (slope * model.coef_[3] + model.coef_[4]))
    assert len(found.curves("s1 and s2")) == 2


@pytest.mark.parametrize("labels", [(0, 1), ("good", "bad")])
def test_the_threshold_has_the_least_held_out_cost(labels):
    frame = loans(800)
    is_bad = frame["Default"] == 1
    frame["Default"] = np.array(labels)[frame["Default"]]
    result = lw.compare(frame, "Default", methods=["logistic"], costs=(1, 4))
    chances = result.held_out_predictions()[result.best_name_]

    def cost(threshold):
        flagged = (chances >= threshold) == (labels[1] == 1)
        return np.mean(1 * (flagged & ~is_bad) + 4 * (~flagged & is_bad))

    assert cost(result.threshold_) == pytest.approx(min(map(cost, [*chances, 1.0])))
    assert figures(result, r"It costs ([\d.]+) a row") == pytest.approx(
        [cost(result.threshold_)], abs=0.001
    )
    assert f"chance of Default = {labels[1]} from" in words(result)
    with pytest.raises(lw.InputError, match="two classes"):
        lw.compare(frame, "age", costs=(1, 4))


def test_no_flag_stands_above_the_details_and_fit_has_the_reports_order(cli, tmp_path):
    frame = loans(600)
    frame = frame.assign(
        id=[f"L{k}" for k in range(600)], loss=frame["age"].where(frame["Default"] == 1)
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    given = tmp_path / "a.csv", "--target", "Default"
    out = cli(
        "compare",
        *given,
        "--methods",
        "logistic",
        "--costs",
        "1,5",
        "--report",
        tmp_path / "r.html",
    ).out
    page = (tmp_path / "r.html").read_text().partition("<body>")[2]
    for text, heading in ((out, "\nDetails\n"), (page, "<h2>Methods")):
        above, _, below = text.partition(heading)
        assert "give the target away" in words(above)
        assert not re.search(r"--[a-z]", above)
        assert "--threshold" in below
    assert re.search(r"Recommended: logistic, with 2 terms, as [^.:]*\.\n", out)
    headings = "The answer", "What matters", "How good it is", "The data", "Details", "Coefficients"
    places = [cli("fit", *given).out.index(f"\n{each}") for each in headings]
    assert places == sorted(places)


def test_a_table_of_relativities_has_the_base_that_its_sentence_has():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.choice(["old", "young"], 2000, p=[0.2, 0.8])})
    frame["years"] = rng.uniform(0.1, 3, 2000)
    frame["claims"] = rng.poisson(frame["years"] * np.where(frame["age"] == "old", 0.2, 0.4))
    options = {"family": "poisson", "offset": "log(years)", "methods": ["glm"], "cv": 3}
    result = lw.compare(frame, "claims", **options)
    (told,) = figures(result, r"a relativity of ([\d.]+) ")
    assert f">{told:.2f}</td>" in result.to_html().partition("relativity</th>")[2][:600]


@pytest.mark.parametrize("n_gaps", [1, 30])
def test_a_gap_in_too_few_rows_is_not_a_finding(n_gaps):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200)})
    frame["y"] = frame["x"] + rng.normal(0, 0.5, 200) + 4 * (frame.index < n_gaps)
    frame.loc[: n_gaps - 1, "x"] = np.nan
    text = " ".join(str(lw.compare(frame, "y", methods=["ols"], cv=3)).split())
    assert "Going from" in text
    assert ("A gap in place" in text) == (n_gaps > 1)
