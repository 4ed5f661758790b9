"""A scorecard, added up by hand, gives the model's log-odds to within what it says."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import leastwise as lw
from leastwise.exporting.bands import cuts_for

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")


def loans(n=4000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "debt": np.where(rng.random(n) < 0.2, np.nan, rng.gamma(4, 8, n)),
            "income": rng.lognormal(10, 0.6, n).round(-2),
            "late": rng.poisson(0.5, n),
            "job": rng.choice(["clerk", "manager", "self", None], n),
        }
    )
    risk = (
        (frame["debt"].fillna(55) - 30) / 15 - np.log(frame["income"] / 2e4) + 0.7 * frame["late"]
    )
    risk += (
        np.sin(frame["debt"].fillna(0) / 4) / 2
        + (frame["job"] == "self") * (frame["late"] > 0) * 2
        - 3
    )
    return frame.assign(bad=1 * (rng.random(n) < 1 / (1 + np.exp(-risk))))


def added_up(card, frame):
    def holds(line, prefix):
        name, band = line[f"{prefix}input"], line[f"{prefix}band"]
        if name == "base" or pd.isna(name):
            return np.ones(len(frame), bool)
        values = frame[name]
        if pd.notna(line[f"{prefix}low"]):
            return (values >= line[f"{prefix}low"]) & (values < line[f"{prefix}high"])
        known = card.loc[card[f"{prefix}input"] == name, f"{prefix}band"]
        return {"(missing)": values.isna(), "(other)": values.notna() & ~values.isin(known)}.get(
            band, values == band
        )

    prefixes = ["", "with_"][: 1 + ("with_input" in card)]
    return sum(
        line["points"] * np.all([holds(line, each) for each in prefixes], axis=0)
        for _, line in card.iterrows()
    )


@pytest.mark.parametrize("method", ["logistic-additive", "logistic", "logistic-lasso"])
def test_the_points_give_the_odds_to_within_the_shift_that_is_said(method, tmp_path):
    frame = loans()
    lw.save(lw.compare(frame, "bad", methods=[method], cv=3).models_[method], tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    frame.loc[0, "job"] = "pilot"
    exact = 600 + 20 * np.log2(np.exp(-model.decision_function(frame)) / 50)
    card = model.scorecard(frame)
    shifts = added_up(card, frame) - exact
    assert card["points"].dtype.kind == "i"
    assert ("with_input" in card) == (method == "logistic-additive")
    assert card.attrs["typical_shift"] == pytest.approx(np.sqrt(np.mean(shifts**2)))
    assert card.attrs["largest_shift"] == pytest.approx(np.abs(shifts).max())
    assert card.attrs["typical_shift"] < exact.std() / 5
    alone = model.scorecard()
    real = np.sqrt(np.mean((added_up(alone, frame) - exact) ** 2))
    assert 0.5 < alone.attrs["typical_shift"] / real < 1.5


def test_it_respects_monotone():
    model = lw.fit(
        "bad", loans(), lw.LogisticAdditive(monotone={"debt": 1, "income": -1}), missing="keep"
    )
    card = model.scorecard()
    for name, sign in (("debt", -1), ("income", 1)):
        points = card.loc[(card["input"] == name) & card["low"].notna(), "points"]
        assert len(points) > 3
        assert (sign * np.diff(points) >= 0).all()


def test_the_scale_is_the_users_and_a_high_score_is_good():
    frame = loans().dropna()
    X, y = frame[["debt", "late"]].to_numpy(), frame["bad"]
    rows = pd.DataFrame(X).add_prefix("x")
    model = lw.Logistic().fit(X, y)
    card = model.scorecard(points=200, odds=5, points_to_double=40)
    exact = 200 + 40 * np.log2(np.exp(-model.decision_function(X)) / 5)
    assert abs(np.mean(added_up(card, rows) - exact)) < 2
    worded = (
        lw.Logistic()
        .fit(X, np.where(y, "bad", "good"))
        .scorecard(points=200, odds=5, points_to_double=40)
    )
    assert worded["points"].tolist() == card["points"].tolist()
    assert "5 to 1 against y = bad" in worded.attrs["note"]


def test_the_cuts_are_the_best_by_brute_force():
    x, heights = np.arange(12.0), 50 * np.random.default_rng(0).normal(size=12)

    def loss(cuts):
        return (
            pd.Series(heights)
            .groupby(np.searchsorted(cuts, x, "right"))
            .transform("var", ddof=0)
            .sum()
        )

    assert loss(cuts_for(x, heights, 4)) == pytest.approx(min(map(loss, combinations(x[1:], 3))))


def test_export_writes_it_and_refuses_what_has_none(cli, tmp_path):
    frame, path = loans(500), tmp_path / "m.json"
    lw.save(model := lw.fit("bad ~ income + late", frame, lw.Logistic()), path)
    done = cli("export", path, "--format", "scorecard", "--points", 700)
    assert (
        pd.read_csv(io.StringIO(done.out))["points"].tolist()
        == model.scorecard(points=700)["points"].tolist()
    )
    assert "700 points are odds of 50 to 1 against bad = 1" in done.err
    assert (
        "takes no --dialect"
        in cli("export", path, "--format", "scorecard", "--dialect", "sqlite", code=2).err
    )
    assert "would overwrite" in cli("export", path, "--output", path, code=2).err
    with pytest.raises(lw.InputError, match="two classes"):
        lw.fit("income ~ late", frame).scorecard()
    with pytest.raises(lw.InputError, match="dates or durations of 'day'"):
        lw.fit(
            "bad ~ day", frame.assign(day=pd.date_range("2020-01-01", periods=500)), lw.Logistic()
        ).scorecard()
