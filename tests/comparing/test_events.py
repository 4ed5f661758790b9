"""A comparison of the time to an event, and the note that offers one."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed
from matplotlib.figure import Figure

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def patients(n=400, effect=1.0):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.normal(60, 10, n).round(), "noise": rng.normal(size=n)})
    data["arm"] = rng.choice(["drug", "placebo"], n)
    scores = effect * (0.07 * (data["age"] - 60) + 0.7 * (data["arm"] == "placebo"))
    due, leaving = 300 * rng.exponential(np.exp(-scores)), rng.exponential(600, n)
    return data.assign(days=np.ceil(np.minimum(due, leaving)), status=1 * (due < leaving))


def test_cox_models_are_scored_by_held_out_rows():
    data = patients()
    result = lw.compare(data, "days", event="status")
    table, text = result.table(), " ".join(str(result).split())
    assert set(table.index) == {"baseline", "cox", "cox-lasso"}
    assert result.best_name_ != "baseline"
    assert table.loc["baseline", "concordance"] == 0.5
    assert table.loc["cox", "concordance"] == pytest.approx(
        result.models_["cox"].concordance_, 0.03
    )
    assert f"a concordance of {table.loc[result.best_name_, 'concordance']:.3f}" in text
    assert_close(result.models_["cox"].coef_, lw.fit("Surv(days, status) ~ .", data).coef_)
    lasso = result.models_["cox-lasso"]
    assert np.log(lasso.predict(data)).mean() == pytest.approx(0, abs=1e-9)
    assert_close(
        lasso.predict_survival(data, 200), result.models_["cox"].predict_survival(data, 200), 0.1
    )
    assert "in thirds by their predicted hazard" in result.to_html()


def test_a_hazard_ratio_is_told_as_one():
    result = lw.compare(patients(), "days ~ age + arm", event="status", methods=["cox"])
    ratio = result.best_.hazard_ratios().loc["arm[T.placebo]"]
    told = "{:.1f} (95% interval: {:.1f} to {:.1f})".format(*ratio)
    assert f"'placebo' multiplies the hazard by {told}" in " ".join(str(result).split())


def test_noise_gives_the_baseline(tmp_path):
    result = lw.compare(patients(effect=0), "days", event="status")
    assert result.best_name_ == "baseline"
    lw.save(result.best_, tmp_path / "model.json")
    assert (
        lw.load(tmp_path / "model.json").predict_survival(patients()[:2], 100).nunique().item() == 1
    )
    assert "Recommended: the baseline" in result.to_html()


def test_a_column_that_gives_away_the_time_or_the_event_is_left_out():
    data = patients()
    data = data.assign(months=data["days"] / 30, cause=np.where(data["status"], "heart", "none"))
    result = lw.compare(data, "days", event="status")
    assert list(result.models_["cox"].feature_names_in_) == ["age", "noise", "arm"]


def test_your_own_formulas_and_models_compare():
    methods = {"small": "Surv(days, status) ~ age", "ridge": lw.CoxLasso(0.01, l1_ratio=0)}
    result = lw.compare(patients(), "days", event="status", methods=methods, cv=4)
    assert result.leader_ == "ridge"
    with pytest.raises(lw.InputError, match="among Cox models"):
        lw.compare(patients(), "days", event="status", methods={"line": lw.Ridge()})


@pytest.mark.parametrize(
    ("target", "column", "is_offered", "is_left_out"),
    [
        ("days", "status", True, True), ("futime", "DEATH_EVENT", True, True),
        ("survival months", "censored", True, True), ("amount", "status", True, False),
        ("days", "marital status", False, False),
    ],
)  # fmt: skip
def test_an_unnamed_event_gets_the_first_note(target, column, is_offered, is_left_out):
    data = patients().rename(columns={"days": target, "status": column}).assign(id=range(400))
    result = lw.compare(data, target, methods=["ols"], cv=3)
    assert (f'event="{column}"' in result.notices_[0]) == is_offered
    assert (column not in result.models_["ols"].feature_names_in_) == is_left_out


def test_a_column_named_censored_marks_the_rows_with_no_event():
    data = patients()
    turned = data.assign(censored=1 - data["status"]).drop(columns="status")
    result, said = noticed(lambda: lw.compare(turned, "days", event="censored", methods=["cox"]))
    assert "its 0 is the event" in said
    assert_close(result.best_.coef_, lw.fit("Surv(days, status) ~ .", data).coef_)


@pytest.mark.parametrize("command", ["compare", "fit"])
def test_from_the_command_line(cli, tmp_path, command):
    rows, file, page = (tmp_path / name for name in ("rows.csv", "model.json", "page.html"))
    data = patients().rename(columns={"days": "follow-up (days)"})
    data.assign(status=np.where(data["status"], "Dead", "Alive")).to_csv(rows, index=False)
    target = "--target", "follow-up (days)"
    assert "pass --event status" in cli(command, rows, *target).err
    flags = *target, "--event", "status"
    assert "concordance" in cli(command, rows, *flags, "--save", file, "--report", page).out
    assert "concordance" in json.dumps(json.loads(cli(command, rows, *flags, "--json").out))
    cli(
        "predict",
        file,
        rows,
        "--times",
        "100,365",
        "--reasons",
        1,
        "--output",
        tmp_path / "out.csv",
    )
    found = pd.read_csv(tmp_path / "out.csv")
    assert_close(
        found[["survival_100", "survival_365"]], lw.load(file).predict_survival(data, [100, 365])
    )
    assert "does not stream" in cli(command, rows, *flags, "--stream", code=2).err


def test_the_time_to_another_event_is_left_out():
    data = patients()
    relapse = np.random.default_rng(1).exponential(400, len(data)).round()
    result = lw.compare(
        data.assign(rtime=np.minimum(data["days"], relapse)), "days", event="status"
    )
    assert "'rtime' equals the time in" in result.notices_[0]
    assert "rtime" not in result.models_["cox"].feature_names_in_


@pytest.mark.parametrize(
    "names", [("start", "stop"), ("tstart", "tstop"), ("Entry age", "Exit age")]
)
def test_a_start_beside_a_stop_is_the_entry(names):
    data = patients().assign(start=lambda each: each["days"] // 2)
    named = data.rename(columns=dict(zip(("start", "days"), names, strict=True)))
    result = lw.compare(named, names[1], event="status=1", methods=["cox"])
    assert f"at risk only from {names[0]!r}" in result.notices_[0]
    assert_close(result.models_["cox"].coef_, lw.fit("Surv(start, days, status) ~ .", data).coef_)


def test_a_drawn_curve_is_the_predicted_one():
    data = patients(3000)
    model = lw.fit("Surv(days, status) ~ age", data)
    times, chances = model.plot("survival", data[:1], ax=Figure().subplots()).lines[0].get_data()
    grid = np.linspace(0, data["days"].max(), 200)
    drawn = np.array(chances)[np.searchsorted(times, grid, "right") - 1]
    assert_close(drawn, model.predict_survival(data[:1], grid).iloc[0], 0.01)
