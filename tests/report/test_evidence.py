"""What is said of each variable is true: its effect, its partners, and the evidence for it."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, survey
from scipy.special import expit
from sklearn.ensemble import RandomForestRegressor

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def table(n=500, p=3, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x"), rng


def cards(result):
    """Give the text of each variable's part of the report."""
    found = re.findall(r'class="card">\s*<h3>(.*?)</h3>\s*<p>(.*?)</p>', result.to_html())
    return {name: html.unescape(text) for name, text in found}


@pytest.mark.parametrize("values", [(0, 1), (1, 2), (-1, 1), (10.5, 30.0)])
def test_a_column_of_two_values_has_its_contrast(values):
    rng = np.random.default_rng(0)
    treated = rng.random(2000) < 0.1
    frame = pd.DataFrame({"t": np.where(treated, values[1], values[0])})
    frame["y"] = rng.binomial(1, expit(-3 + 3 * treated))
    model, expected = lw.fit("y ~ t", frame, lw.Logistic()), frame.groupby("t")["y"].mean().diff()
    for rows in (frame, frame[treated]):
        assert_close(model.effects(rows)["estimate"], expected.dropna(), 1e-6)


def test_a_derivative_at_zero_is_exact_or_else_a_contrast():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(10, 2, 500) * (rng.random(500) > 0.1)})
    frame["y"] = np.log1p(frame["x"]) + rng.normal(size=500)
    model = lw.fit("y ~ log1p(x)", frame)
    exact = np.mean(model.coef_[0] / (1 + frame["x"]))
    assert_close(model.effects(frame)["estimate"], exact, 1e-4)
    counts = pd.DataFrame({"x": [0, 1, 4] * 9, "y": [0, 1, 2] * 9})
    slopes = 1 / 1, 2 / 4, 1 / 3  # between each value's neighbours
    assert_close(lw.fit("y ~ sqrt(x)", counts).effects(counts)["estimate"], np.mean(slopes))


def test_a_kept_gap_is_a_finding():
    frame, rng = table()
    gap = rng.random(500) < 0.4
    frame = frame.assign(y=10 * gap + frame["x1"] + rng.normal(size=500), x0=frame["x0"].mask(gap))
    said = cards(lw.compare(frame, "y", methods=["lasso"], cv=3))["x0"]
    size = re.match(r"A gap in place of a value, as in \d+% of rows, raises y by ([\d.]+)\.", said)
    assert float(size[1]) == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize("methods", [["additive"], {"mine": "y ~ x0 + x1 * x2"}])
def test_a_variable_that_acts_through_a_pair_is_given_with_its_partner(methods):
    frame, rng = table()
    frame["y"] = 3 * frame["x1"] * frame["x2"] + frame["x0"] + rng.normal(size=500)
    said = cards(lw.compare(frame, "y", methods=methods, cv=3))
    assert re.match(
        r"Its effect depends on x2: .* lowers y .* where x2 is -1.* raises it", said["x1"]
    )
    assert "depends" not in said["x0"]


@pytest.mark.parametrize("seed", range(3))
def test_twins_are_named_together_and_neither_is_clear(seed):
    frame, rng = table(seed=seed)
    frame["x1"] = frame["x0"] + 0.02 * frame["x1"]
    frame["y"] = frame["x0"] + 0.5 * frame["x2"] + rng.normal(size=500)
    said = cards(lw.compare(frame, "y", methods=["lasso"], cv=3))
    assert "The evidence is clear" in said.pop("x2")
    assert said
    for name, text in said.items():
        assert f"cannot be told apart from {({'x0', 'x1'} - {name}).pop()}" in text
        assert "is clear" not in text


def test_a_model_of_the_users_is_not_given_the_lassos_evidence():
    frame, rng = table(300, 2)
    frame["y"] = 3 * frame["x0"].abs() + 0.3 * rng.normal(size=300)
    forest = RandomForestRegressor(5, random_state=0)
    assert "evidence" not in cards(lw.compare(frame, "y", methods={"forest": forest}, cv=3))["x0"]


@pytest.mark.parametrize("jitter", [0.0, 0.1], ids=["copies", "subjects"])
def test_repeated_rows_are_no_evidence(jitter):
    frame, rng = table(60, 11)
    frame = pd.concat([frame.rename(columns={"x0": "y"})] * 8)
    frame["y"] += 2 * frame["x1"]
    frame += jitter * rng.normal(size=frame.shape)
    groups = frame.index.to_numpy() if jitter else None
    rows = frame.reset_index(drop=True)
    found = lw.stability(lw.LassoCV(alphas=20), rows, "y", n_splits=10, cv_groups=groups).table()
    assert list(found.index[found["p_value"] < 0.05]) == ["x1"]


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("count", lw.GLM()),
        ("count", lw.GLM("quasi-poisson")),
        ("smoker", lw.Logistic()),
        ("band", lw.Logistic()),
    ],
    ids=str,
)
def test_sequential_tests_are_drops_in_deviance(target, model, tmp_path):
    frame = survey().assign(count=lambda f: f["y"].round(), band=list("abc") * 40)
    rights = ("1", "dose", "dose + site", "dose + site + age")
    fits = [lw.fit(f"{target} ~ {right}", frame, model) for right in rights]
    drops = -np.diff([fit.fit_statistics()["deviance"].item() for fit in fits])
    lw.save(fits[-1], tmp_path / "m.json")
    streamed = lw.fit_stream(f"{target} ~ {rights[-1]}", [frame[:50], frame[50:]], model)
    for fit in (fits[-1], lw.load(tmp_path / "m.json"), streamed):
        tests = fit.term_tests(sequential=True)
        is_f = getattr(fit, "family", "") == "quasi-poisson"
        assert_close(
            tests["statistic"], drops / (tests["df"] * fit.dispersion_ if is_f else 1), 1e-6
        )


def test_a_table_of_models_says_how_they_differ():
    frame = survey()
    fits = [
        lw.fit("smoker ~ age:dose + site", frame, lw.Logistic()),
        lw.fit(
            "smoker ~ dose:age + site",
            frame,
            lw.GLM("binomial", link="probit"),
            positive_class="no",
        ),
        lw.fit("smoker ~ age:dose + C(site, reference='west')", frame, lw.Logistic()),
    ]
    text = " ".join(str(lw.model_table(fits)).split())
    assert "Class yes no yes Link logit probit logit Reference of site east east west" in text
    assert "dose:age" not in text
    assert not re.search("Class|Link|Reference", str(lw.model_table(fits[:1] * 2)))


def test_a_table_of_counts_ranks_its_variables_as_its_rows_do():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"rare": rng.random(4000) < 0.03, "common": rng.random(4000) < 0.5})
    rows["y"] = 2 * rows["rare"] + rows["common"] > rng.logistic(size=4000) + 1
    counts = rows.value_counts().rename("n").reset_index()
    result = lw.compare(counts, "y", weights="n", methods=["logistic"], cv=3)
    assert list(cards(result)) == ["common", "rare"]


def test_a_pair_is_quoted_only_where_there_are_rows():
    frame, rng = table()
    frame["x1"] = frame["x0"] + 0.6 * frame["x1"]
    frame["y"] = 3 * frame["x0"] * frame["x1"] + rng.normal(size=500)
    said = cards(lw.compare(frame, "y", methods={"mine": "y ~ x0 * x1"}, cv=3))["x0"]
    ends = re.search(r"depends on x1: going from (\S+) to (\S+)", said).groups()
    for x1 in re.findall(r"where x1 is (-?[\d.]*\d)", said):
        assert all(abs(float(x1) - float(x0)) < 2 for x0 in ends)
