"""Large factors, repeated whole numbers and single days."""

import re

import numpy as np
import pandas as pd
import pytest
from curved_tables import shapes
from helpers import assert_close
from matplotlib import pyplot

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def shops(n_levels, each):
    rng = np.random.default_rng(0)
    codes = rng.permutation(n_levels * each) % n_levels
    effects = rng.normal(size=n_levels)[codes]
    frame = pd.DataFrame(
        {"x": rng.normal(size=len(codes)), "shop": np.char.add("s", codes.astype(str))}
    )
    return frame.assign(y=frame["x"] + effects + rng.normal(size=len(codes))), frame["x"] + effects


def test_a_hundred_thousand_levels_are_shrunk_as_theory_says():
    data, mean = shops(100_000, 3)
    model = lw.Additive().fit(data[["x", "shop"]], data["y"])
    assert len(model.coef_) == 100_000
    assert np.mean((model.predict(data) - mean) ** 2) == pytest.approx(1 / 4, rel=0.02)


def test_a_comparison_pools_no_repeated_level_for_the_additive_model(tmp_path):
    data, mean = shops(1500, 6)
    data.loc[0, "shop"] = "a name on one row"
    data = data.rename(columns={"shop": "product"})  # or its levels would be subjects
    result = lw.compare(data, "y", methods=["lasso", "additive"], cv=3)
    assert result.best_name_ == "additive"
    assert np.mean((result.best_.predict(data) - mean) ** 2) == pytest.approx(1 / 7, rel=0.1)
    typical = re.search(r"Each level has .*? moves y by ([\d.]+)", " ".join(str(result).split()))
    assert float(typical[1]) == pytest.approx(0.674 * (6 / 7) ** 0.5, abs=0.06)
    lw.save(result.best_, tmp_path / "model.json")
    assert "a name on one row" not in (tmp_path / "model.json").read_text()
    new = data[:1].assign(product="new", x=0.0)
    assert lw.load(tmp_path / "model.json").predict(new) == pytest.approx(
        data["y"].mean(), abs=0.05
    )


@pytest.mark.parametrize("is_label", [False, True])
def test_the_rows_say_whether_whole_numbers_are_labels(is_label):
    rng = np.random.default_rng(0)
    number = rng.integers(0, 300, 3000)
    mean = rng.normal(size=300)[number] if is_label else np.sin(number / 60)
    X = pd.DataFrame({"number": number})
    model = lw.Additive().fit(X, mean + rng.normal(size=len(X)))
    assert ("C(number)" in model.selected_) == is_label
    assert np.mean((model.predict(X) - mean) ** 2) < (0.12 if is_label else 0.01)
    assert abs(model.effects(X).loc["number", "estimate"]) < 0.02  # a label has no slope


def test_dates_get_a_season_holidays_and_single_days(tmp_path):
    rng = np.random.default_rng(0)
    days = pd.date_range("2010-01-01", "2017-12-31")
    is_first_monday = (days.month == 9) & (days.weekday == 0) & (days.day <= 7)
    mean = np.cos(2 * np.pi * days.dayofyear / 365) + (days.weekday >= 5)
    mean = mean - 4 * ((days.month == 7) & (days.day == 4)) - 4 * is_first_monday
    mean = np.tile(mean + 0.5 * rng.normal(size=len(days)), 3)
    data = pd.DataFrame({"when": np.tile(days, 3), "y": mean + rng.normal(size=len(mean)) / 2})
    result = lw.compare(data, "y", methods=["additive"], cv=3)
    model = result.best_
    found = shapes(model)
    assert found["season(when)"] == "curve"
    assert {found[f"{k}(when)"] for k in ("day", "day_of_year", "weekday_of_month")} == {"labels"}
    assert "weekday_of_month(when)[first Monday of Sep]" in model.coef_names_
    assert np.mean((model.predict(data) - mean) ** 2) < 0.08
    later = pd.to_datetime(["2018-07-04", "2018-07-11", "2018-09-03", "2018-09-10"])
    holiday, usual = model.predict(pd.DataFrame({"when": later})).reshape(2, 2).T
    assert (usual - holiday > 0.5).all()
    assert "Each day has an effect of its own" in " ".join(str(result).split())
    lw.save(model, tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert_close(loaded.predict(data), model.predict(data), 1e-12)
    assert len(loaded.plot().figure.axes) >= len(found)
    pyplot.close("all")


def test_a_gap_has_an_effect_of_its_own():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 2000)
    is_gap = rng.random(len(x)) < 0.3
    mean = np.where(is_gap, 5.0, x**2)
    data = pd.DataFrame({"x": np.where(is_gap, np.nan, x), "y": mean + rng.normal(size=len(x))})
    model = lw.fit("y ~ x", data, lw.Additive(link="identity"), missing="keep")
    assert_close(model.predict(pd.DataFrame({"x": [np.nan, 0, 1]})), [5, 0, 1], 0.05)


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_multiply_strongly_do_not_make_the_noise_seem_nil(seed):
    def shelves(seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"shelf": rng.integers(0, 150, 1000), "x": rng.normal(size=1000)})
        mean = np.exp(4 + X["x"] / 2 + 2.5 * (X["shelf"] % 17 == 3))
        return X, mean * rng.lognormal(0, 0.1, 1000), mean

    model, (X, _, mean) = lw.Additive(link="log").fit(*shelves(seed)[:2]), shelves(99)
    assert model.df_ < 160  # 150 shelves and a line
    assert np.std(np.log(model.predict(X) / mean)) < 0.052
