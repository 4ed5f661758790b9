"""Dates, times and durations as predictors."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed
from sklearn.model_selection import cross_val_score

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
DAYS = pd.date_range("2019-01-01", periods=900)


def sales(days=DAYS):
    rng = np.random.default_rng(0)
    years = (days - DAYS[0]).days / 365.2425
    y = 2 * years + 5 * (days.day_of_week > 4) + 3 * np.sin(2 * np.pi * years)
    x = rng.normal(size=len(days))
    return pd.DataFrame({"order_date": days, "x": x, "y": y + x + rng.normal(size=len(days))})


@pytest.mark.parametrize(
    "spell",
    [
        *(
            lambda days, form=form: days.strftime(form)
            for form in (
                "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%d%b%Y",
                "%Y/%m/%d 00:00", "%Y-%m-%dT00:00:00Z", "%Y%m%d",
            )
        ),
        lambda days: (days - pd.Timestamp("1899-12-30")).days,
    ],
)  # fmt: skip
def test_every_spelling_gives_the_same_model(spell, cli, tmp_path):
    expected = lw.fit("y ~ .", sales())
    sales().assign(order_date=spell(DAYS)).to_csv(tmp_path / "a.csv", index=False)
    cli("fit", tmp_path / "a.csv", "--target", "y", "--save", tmp_path / "m.json")
    assert_close(lw.load(tmp_path / "m.json").coef_, expected.coef_)
    # These ten dates alone do not show whether the day comes first. The model remembers.
    sales()[:10].assign(order_date=spell(DAYS[:10])).to_csv(tmp_path / "b.csv", index=False)
    scored = pd.read_csv(io.StringIO(cli("predict", tmp_path / "m.json", tmp_path / "b.csv").out))
    assert_close(scored["prediction"], expected.predict(sales()[:10]))


@pytest.mark.parametrize(
    ("days", "parts"),
    [
        (DAYS, ["trend", "weekday", "season"]),
        (DAYS[:90], ["trend", "weekday"]),
        (pd.date_range("2020-01-01", periods=200, freq="h"), ["trend", "hour"]),
        (pd.date_range("2010-01-01", periods=60, freq="MS"), ["trend", "month"]),
        (pd.date_range("1960-01-01", periods=60, freq="YS"), ["trend"]),
    ],
)
def test_a_date_has_the_parts_that_the_data_spans(days, parts):
    tests = lw.fit("y ~ order_date", sales(days)).term_tests()
    assert list(tests.index) == [f"{part}(order_date)" for part in parts]


def test_the_parts_are_those_of_the_calendar():
    frame = sales(pd.date_range("2021-03-01", periods=700, freq="h"))
    clock = frame["order_date"].dt
    by_hand = frame.assign(t=np.arange(700), w=clock.day_of_week, h=clock.hour)
    expected = lw.fit("y ~ t + C(w) + C(h)", by_hand).predict(by_hand)
    assert_close(lw.fit("y ~ order_date", frame).predict(frame), expected, 1e-7)


@pytest.mark.parametrize("form", ["2019Q{}", "Q{} 2019", "2019-0{}", "2019M{}", "2019-W0{}"])
def test_periods_are_dates(form):
    frame = pd.DataFrame({"when": [form.format(k) for k in (1, 2, 3, 4)], "y": [1, 2, 3, 4.1]})
    model = lw.fit("y ~ when", frame)
    assert model.coef_names_ == ["trend(when)"]
    assert model.score(frame, frame["y"]) > 0.99


def test_an_order_that_nothing_shows_is_asked_for(cli, tmp_path):
    days = pd.date_range("2015-01-01", periods=60, freq="MS")
    sales(days).assign(order_date=days.strftime("%d/%m/%Y")).to_csv(tmp_path / "a.csv", index=False)
    command = "fit", tmp_path / "a.csv", "--target", "y"
    assert "--day-first or --month-first" in cli(*command, code=2).err
    assert "month(order_date)" in cli(*command, "--day-first").out
    assert "month(order_date)" not in cli(*command, "--month-first").out
    cli(*command, "--drop", "order_date")
    assert lw.read_table(tmp_path / "a.csv", day_first=True)["order_date"].tolist() == list(days)


def test_a_duration_is_a_number_of_seconds(tmp_path):
    seconds = np.arange(40) ** 2 * 7
    frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, unit="s"), "y": 3.0 * seconds})
    clock = frame.assign(wait=[f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}" for s in seconds])
    for each in (frame, clock):
        assert_close(lw.fit("y ~ wait", each).coef_, [3])


@pytest.mark.parametrize("once", [False, True])
def test_dates_stream(once):
    frame = sales().assign(order_date=DAYS.strftime("%d/%m/%Y"))
    batches = [frame[at : at + 100] for at in range(0, 900, 100)]
    streamed = lw.fit_stream("y ~ .", iter(batches) if once else batches)
    assert_close(streamed.coef_, lw.fit("y ~ .", frame).coef_)


def test_a_date_is_one_variable_in_effects_and_reports():
    frame = sales().assign(order_date=DAYS.strftime("%Y-%m-%d").where(np.arange(900) % 50 > 0))
    result = lw.compare(frame, "y", methods=["ols"])
    effects = result.best_.effects(frame)["estimate"]
    assert list(effects.index) == ["order_date", "missing(order_date)", "x"]
    assert effects["order_date"] == pytest.approx(
        result.best_.coef_table().estimate["trend(order_date)"]
    )
    weekdays = result.best_.effect_curve(frame, "weekday(order_date)").set_index(
        "weekday(order_date)"
    )
    assert weekdays.estimate["Sunday"] - weekdays.estimate["Monday"] == pytest.approx(5, abs=0.4)
    text = " ".join(str(result).split())
    assert text.count("order_date: ") == 1
    assert all(f"By {part}, going from" in text for part in ("trend", "weekday", "season"))
    assert "The prediction by weekday(order_date)" in result.to_html()


def test_a_clone_reads_dates_too():
    frame = sales().assign(order_date=DAYS.strftime("%m/%d/%Y")).sample(frac=1, random_state=0)
    assert cross_val_score(lw.fit("y ~ .", frame), frame, frame["y"]).min() > 0.85


def test_a_stray_cell_among_dates_is_named():
    frame = sales().assign(order_date=DAYS.strftime("%Y-%m-%d").where(np.arange(900) != 5, "soon"))
    assert "holds dates, but row 5 has 'soon'" in noticed(lambda: lw.compare(frame, "y"))[1]


@pytest.mark.parametrize("form", ["td", "tc", "tm"])
def test_the_dates_of_stata(form, tmp_path):
    frame = sales(pd.date_range("2015-01-01", periods=60, freq="MS"))
    frame.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"order_date": form})
    assert_close(lw.fit("y", lw.read_table(tmp_path / "a.dta")).coef_, lw.fit("y", frame).coef_)


@pytest.mark.parametrize(
    ("kind", "form", "origin", "steps"),
    [("sav", "MOYR8", "1582-10-14", 86_400), ("xport", "MONYY7.", "1960-01-01", 1)],
)
def test_the_dates_of_spss_and_sas(kind, form, origin, steps, tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    days = (DAYS[:5].to_numpy("datetime64[D]") - np.datetime64(origin)).astype(float)
    path = tmp_path / f"a.{'xpt' if kind == 'xport' else kind}"
    write = getattr(pyreadstat, f"write_{kind}")
    write(pd.DataFrame({"d": days * steps, "y": days}), str(path), variable_format={"d": form})
    assert lw.read_table(path)["d"].tolist() == list(DAYS[:5])
