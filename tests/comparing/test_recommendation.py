"""The rule that picks one model, and the words that explain it."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, assert_close, needs_reference, regression, survey

import leastwise as lw
from leastwise.comparing.recommendation import Entry, recommend

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
SWING = np.array([3.0, -3.0] * 5)  # over ten folds, its mean has a standard error of 1


def entries(**methods):
    """Give entries from each method's number of terms, loss, and standard error beside 0."""
    X, y = regression(30, 8)
    found = []
    for k, (name, (n_terms, loss, error)) in enumerate(methods.items()):
        model = lw.LinearRegression().fit(X, (k + 1) * y)
        model.coef_[n_terms:] = 0.0
        found.append(Entry(name, model, {"loss": loss + error * SWING}, np.ones(10), np.ones(10)))
    return found


@pytest.mark.parametrize(
    ("other", "best", "simpler"),
    [
        ((8, 95, 3), "lasso", None),  # ahead, but within two standard errors
        ((8, 93, 3), "other", "lasso"),
        ((2, 110, 30), "lasso", "other"),  # being erratic earns nothing
        ((2, 99, 2), "lasso", "other"),  # it might cost 3%
        ((2, 100.5, 0.5), "other", None),
        ((0, 90, 3), "lasso", None),  # an empty model is no answer where others predict
    ],
)
def test_the_lasso_stands_until_it_is_beaten_or_can_be_made_smaller(other, best, simpler):
    found = recommend(entries(baseline=(0, 200, 5), lasso=(5, 100, 0), other=other))
    assert (found.best.name, found.simpler and found.simpler.name) == (best, simpler)


@pytest.mark.parametrize(
    ("baseline", "best"),
    [((0, 102, 3), "baseline"), ((0, 104, 3), "lasso"), ((0, 150, 60), "lasso")],
)
def test_the_baseline_wins_only_where_nothing_is_gained(baseline, best):
    assert recommend(entries(baseline=baseline, lasso=(5, 100, 0))).best.name == best


def test_pure_noise_rarely_beats_the_baseline():
    def verdict(seed):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(100, 11))).add_prefix("v")
        return lw.compare(noise, "v0", cv=5).best_name_

    assert sum(verdict(seed) != "baseline" for seed in range(15)) <= 2


@needs_reference
def test_few_rows_with_much_signal_get_a_model():
    crime = pd.read_csv(REFERENCE / "data/uscrime.csv")
    picks = [lw.compare(crime.sample(28, random_state=seed), "y").best_name_ for seed in range(4)]
    assert "baseline" not in picks


def test_methods_with_one_model_are_shown_once_and_all_kept(cli, tmp_path):
    X, y = regression(1000, 12, signals=2)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    result = lw.compare(frame, "y", cv=5)
    table, text = result.table(), " ".join(str(result).split())
    close = table[table["behind"] <= 2 * table["paired_error"] + 1e-12]
    assert set(result.contenders_) == set(close.index)
    assert result.best_.selected_ == ["x0", "x1"]
    assert "as it predicts as well as lasso with" in text
    twins = ["best-subset", "forward", "backward", "stepwise"]
    rows = [line.split()[0] for line in str(result).split("Held-out")[1].splitlines() if line]
    assert len(set(rows) & set(twins)) <= 1
    assert all(name in text and name in table.index for name in twins)
    assert len(result.plot().get_yticklabels()) <= len(table) - 3
    frame.to_csv(tmp_path / "a.csv", index=False)
    out = cli("compare", tmp_path / "a.csv", "--target", "y", "--folds", 5, "--json").out
    assert [each["name"] for each in json.loads(out)["methods"]] == list(table.index)


def test_a_simpler_alternative_is_named_with_its_cost():
    data = lw.read_table("example:diabetes")
    result = lw.compare(data, "progression", methods=["lasso", "backward", "best-subset"])
    loss = result.table()["loss"]
    cost = loss["best-subset"] / loss[result.best_name_] - 1
    expected = f"A simpler alternative is best-subset, which has {cost:.1%} more"
    assert expected in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("target", "method", "estimator"),
    [
        ("y", "relaxed-lasso", lw.LassoCV(relax=True)),
        ("smoker", "logistic-ridge", lw.LogisticLassoCV(l1_ratio=0, alphas=30, eps=1e-6)),
    ],
)
def test_the_relaxed_lasso_and_logistic_ridge(target, method, estimator, cli, tmp_path):
    survey().to_csv(tmp_path / "a.csv", index=False)
    out = cli("fit", tmp_path / "a.csv", "--target", target, "--method", method, "--json").out
    estimator.set_params(standardize=True, cv=10, random_state=0)
    expected = lw.fit(target, survey(), estimator)
    assert_close(list(json.loads(out)["coefficients"].values())[1:], expected.coef_.ravel())
