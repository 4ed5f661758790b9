"""Columns and rows as raw files have them, and the replay of each decision on new rows."""

import bz2
import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed, survey

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
COEFFICIENTS = lw.fit("y ~ .", survey()).coef_


@pytest.fixture
def score(cli, tmp_path, monkeypatch):
    """Fit y on one frame, and score another, through files."""
    monkeypatch.chdir(tmp_path)

    def run(train, new, *flags, fit=(), code=0):
        train.to_csv("train.csv", index=False)
        new.to_csv("new.csv", index=False)
        cli("fit", "train.csv", "--target", "y", "--save", "m.json", *fit)
        result = cli("predict", "m.json", "new.csv", *flags, code=code)
        return result.err if code else pd.read_csv(io.StringIO(result.out)).fillna({"note": ""})

    return run


@pytest.mark.parametrize("stream", [False, True])
def test_rare_levels_are_pooled_and_free_text_is_left_out(stream, tmp_path):
    rng = np.random.default_rng(0)
    hosts = np.where(
        rng.random(4000) < 0.5, rng.integers(0, 20, 4000), rng.integers(0, 10**6, 4000)
    )
    frame = survey(4000).assign(
        host=[f"Host {k}" for k in hosts], title=[f"T{k}" for k in rng.integers(0, 9000, 4000)]
    )
    frame["y"] += 5 * (hosts == 3)
    model = lw.compare([frame] if stream else frame, "y", methods=["ols"], cv=3).best_
    assert sum(name.startswith("host") for name in model.coef_names_) == 20
    assert "title" not in model.feature_names_in_
    assert model.score(frame, frame["y"]) > 0.9
    lw.save(model, tmp_path / "m.json")
    assert f"Host {hosts.max()}" not in (tmp_path / "m.json").read_text()
    assert_close(lw.load(tmp_path / "m.json").predict(frame), model.predict(frame))


def test_a_repeated_identifier_is_no_quantity():
    frame = survey().assign(store_id=np.arange(120) % 4 * 1000)
    assert "store_id[T.2000]" in lw.fit("y", frame).coef_names_
    assert "store_id" in lw.fit("y", frame, use=["store_id"]).coef_names_


@pytest.mark.parametrize(
    "junk",
    [
        {"id": [f"A{k}" if k % 30 == 0 else k for k in range(120)]},
        {"license": ["Exempt" if k % 30 == 0 else 7 * k + 10**6 for k in range(120)]},
        {"remark": [f"{'Note' if k % 2 else 'note'} {k // 2}x{k % 7}" for k in range(120)]},
    ],
    ids=lambda junk: next(iter(junk)),
)
def test_a_column_that_is_of_no_use_stops_nothing(junk, cli, tmp_path):
    survey().assign(**junk).to_csv(tmp_path / "a.csv", index=False)
    found = json.loads(cli("fit", tmp_path / "a.csv", "--target", "y", "--json").out)
    assert_close(list(found["coefficients"].values())[1:], COEFFICIENTS)
    assert_close(lw.fit("y", survey().assign(**junk)).coef_, COEFFICIENTS)


@pytest.mark.parametrize("spell", ["{} mg", "{}mg", "${}", "{} Mg."])
def test_one_unit_throughout_a_column(spell, score):
    frame = survey().assign(dose=lambda f: f["dose"].map(spell.format))
    expected = lw.fit("y ~ .", survey()).predict(survey())
    assert_close(score(frame, frame)["prediction"], expected)
    assert_close(lw.fit("y", frame).predict(frame), expected)
    other = frame.assign(dose=survey()["dose"].map("{} kg".format))
    assert "'dose'" in score(frame, other, code=2)


def test_a_long_phrase_is_no_unit(tmp_path):
    cells = [f"{k} {{}}" for k in range(1, 6)]
    ends = {"unit": "square furlongs", "phrase": "or more each week"}
    frame = pd.DataFrame({name: [cell.format(end) for cell in cells] for name, end in ends.items()})
    frame.to_csv(tmp_path / "a.csv", index=False)
    found = lw.read_table(tmp_path / "a.csv")
    assert found["unit"].tolist() == [1, 2, 3, 4, 5]
    assert found["phrase"].tolist() == frame["phrase"].tolist()


def test_a_lost_unit_stops_the_command(score):
    frame = survey().assign(dose=lambda f: f["dose"].map("{}%".format))
    assert "'dose' have no unit" in score(frame, survey()[:1], code=2)


@pytest.mark.parametrize("source", ["file", "frame", "stream"])
def test_spellings_of_one_word_are_one_level(source, tmp_path):
    frame = survey().assign(site=lambda f: f["site"].mask(f.index % 9 == 0, f["site"].str.upper()))
    frame.to_csv(tmp_path / "a.csv", index=False)
    fit, data = {
        "file": (lw.fit, lw.read_table(tmp_path / "a.csv")),
        "frame": (lw.fit, frame),
        "stream": (lw.fit_stream, tmp_path / "a.csv"),
    }[source]
    model = fit("y", data)
    assert_close(model.coef_, COEFFICIENTS)
    assert_close(model.predict(frame.assign(site="West")), model.predict(frame.assign(site="west")))


def test_spellings_that_first_meet_late_in_a_stream(tmp_path):
    survey(2500).to_csv(tmp_path / "1.csv", index=False)
    survey(30, 1).assign(site="south").to_csv(tmp_path / "2.csv", index=False)
    survey(10, 2).assign(site="South").to_csv(tmp_path / "3.csv", index=False)
    names = lw.fit_stream("y ~ site", tmp_path).coef_names_
    assert names == ["site[T.north]", "site[T.south]", "site[T.west]"]


def test_padded_codes_are_labels_even_if_a_new_file_loses_the_zeros(score):
    frame = survey().assign(
        site=lambda f: f["site"].map({"east": "02134", "north": "07030", "west": "94110"})
    )
    found = score(frame, frame.assign(site=frame["site"].astype(int)))
    assert_close(found["prediction"], lw.fit("y ~ .", survey()).predict(survey()))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "dta", "json"])
def test_a_declared_code_matches_by_value_in_every_format(suffix, tmp_path):
    frame, path = (
        pd.DataFrame({"x": [1.5, -999.0, 2.5], "y": [1, 2, -999]}),
        tmp_path / f"a.{suffix}",
    )
    options = {"dta": {"write_index": False}, "json": {"orient": "records"}}.get(
        suffix, {"index": False}
    )
    getattr(frame, f"to_{ {'xlsx': 'excel', 'dta': 'stata'}.get(suffix, suffix) }")(path, **options)
    assert lw.read_table(path, na=["-999"]).isna().sum().tolist() == [1, 1]


def test_na_is_a_level_of_a_declared_factor(score):
    frame = survey().replace({"site": {"east": "NA"}})
    found = score(frame, frame, fit=["--factor", "site"])
    assert_close(found["prediction"], lw.fit("y ~ .", survey()).predict(survey()))


@pytest.mark.parametrize("place", [0, 60, 120])
@pytest.mark.parametrize("label", ["Total", "All sites", None])
@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_a_row_of_sums_is_left_out_of_a_fit_and_kept_by_predict(place, label, stream, score):
    frame = survey()
    sums = frame.sum(numeric_only=True).to_frame().T.assign(site=label)
    with_sums = pd.concat([frame[:place], sums, frame[place:]])
    found = score(with_sums, with_sums, fit=stream).drop(place)
    assert_close(found["prediction"], lw.fit("y ~ .", frame).predict(frame))


def test_a_row_that_only_happens_to_be_a_sum_stays(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,c\n1,2,5\n2,3,1\n3,5,2\n0,0,7\n0,0,1\n0,0,3\n0,0,2\n")
    assert len(lw.read_table(tmp_path / "a.csv")) == 7


def test_the_header_is_found_or_named(tmp_path):
    lines = survey().to_csv(index=False).splitlines()
    (tmp_path / "a.csv").write_text("\n".join([lines[0], "years,mg,,,sd,kg", *lines[1:]]))
    table, said = noticed(lambda: lw.read_table(tmp_path / "a.csv"))
    assert (len(table), "Row 2 holds labels or units" in said) == (120, True)
    (tmp_path / "a.csv").write_text("\n".join(lines[1:]))
    assert 'header="none"' in noticed(lambda: lw.read_table(tmp_path / "a.csv"))[1]
    assert_close(
        lw.fit("column_6", lw.read_table(tmp_path / "a.csv", header="none")).coef_, COEFFICIENTS
    )
    (tmp_path / "a.csv").write_text("\n".join(["a,b,c,d,e,f", "", *lines]))
    assert list(lw.read_table(tmp_path / "a.csv", header=3)) == list(survey())


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv.bz2", "a.zip"])
def test_other_formats_give_the_same_table(name, tmp_path):
    frame, path = survey(), tmp_path / name
    if "json" in name:
        frame.to_json(path, orient="records", lines=name.endswith("l"))
    elif name.endswith("bz2"):
        path.write_bytes(bz2.compress(frame.to_csv(index=False).encode()))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner/b.csv", frame.to_csv(index=False))
    pd.testing.assert_frame_equal(lw.read_table(path), frame)


def test_folders_give_their_order_and_their_columns(tmp_path):
    frame = survey()
    (tmp_path / "parts").mkdir()
    for k in range(12):
        frame[10 * k : 10 * k + 10].to_parquet(tmp_path / f"parts/part.{k}.parquet", index=False)
    assert lw.read_table(tmp_path / "parts")["y"].tolist() == frame["y"].tolist()
    frame.to_parquet(tmp_path / "hive", partition_cols=["site"])
    assert_close(
        lw.fit_stream("y ~ age + dose + site + smoker + noise", tmp_path / "hive").coef_,
        COEFFICIENTS,
    )
    (tmp_path / "hive/_delta_log").mkdir()
    assert "Delta" in noticed(lambda: lw.fit_stream("y ~ .", tmp_path / "hive"))[1]


def test_labelled_codes_are_matched_by_code(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame({"g": [1, 2, 3] * 10}).assign(y=lambda f: 10 * f["g"] + f.index % 2)
    frame.to_stata("a.dta", write_index=False, value_labels={"g": {1: "a", 2: "b", 3: "c"}})
    frame.to_stata("b.dta", write_index=False, value_labels={"g": {1: "c", 2: "other", 3: "a"}})
    cli("fit", "a.dta", "--target", "y", "--save", "m.json")
    assert cli("predict", "m.json", "b.dta").out == cli("predict", "m.json", "a.dta").out
    assert_close(lw.load("m.json").predict(lw.read_table("b.dta"))[:3], [10.5, 20.5, 30.5])


def test_every_row_is_answered_and_the_odd_ones_get_a_note(score):
    frame = survey()
    new = frame[:6].astype({"age": object})
    new.loc[1, "site"], new.loc[2, "age"], new.loc[3, "age"] = "moon", None, "old"
    new.loc[4, "dose"], new.loc[5, "site"] = 5000, None
    found, model = score(frame, new), lw.fit("y ~ .", frame)
    assert found["note"].tolist() == [
        "", "site has a new level (moon)", "age is missing", "age cannot be read (old)",
        "dose is far outside its training range (5000)", "site is missing",
    ]  # fmt: skip
    typical = new.assign(
        age=pd.to_numeric(new["age"], errors="coerce").fillna(frame["age"].quantile(0.5, "lower")),
        site=new["site"].fillna("moon"),
    )
    assert_close(found["prediction"], model.predict(typical, "typical"))
    compared = lw.compare(frame, "y", methods=["ols"]).best_
    predictions, said = noticed(lambda: compared.predict(new))
    assert_close(predictions, found["prediction"])
    assert said.startswith("5 of 6 rows are unusual")


@pytest.mark.parametrize(
    "change", [{"site": "moon"}, {"age": np.nan}, {"dose": 9000}, {"age": "n/k"}]
)
@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_a_column_that_is_mostly_off_shows_the_wrong_file(change, stream, score):
    new = survey().assign(**change)
    assert len(score(survey(), new[:19], *stream)) == 19
    assert f"Column {next(iter(change))!r}" in score(
        survey(), new[:20], *stream, "--output", "out.csv", code=2
    )
    assert not Path("out.csv").exists()


def test_new_subjects_later_dates_and_known_gaps_are_never_off(score):
    frame = survey().assign(
        patient=[f"P{k % 10}" for k in range(120)], seen=pd.date_range("2020-01-01", periods=120),
        noise=lambda f: f["noise"].mask(f.index < 3),
    )  # fmt: skip
    new = frame.assign(patient="P99", seen=frame["seen"] + pd.Timedelta(days=900), noise=np.nan)
    assert score(frame, new)["prediction"].notna().all()


def test_a_row_without_exposure_has_no_events(score):
    frame = survey().assign(y=lambda f: f["y"].abs().round())
    fit = "--family", "poisson", "--offset", "log(dose)"
    found = score(frame, frame[:3].assign(dose=[2, 0, -1]), fit=fit)
    assert found.loc[1, ["prediction", "lower", "upper"]].tolist() == [0, 0, 0]
    assert (found["prediction"] > 0).tolist() == [True, False, True]
    assert found["note"].astype(bool).tolist() == [False, False, True]


def test_a_logged_target_keeps_the_roles_of_the_columns():
    frame = survey().assign(
        y=lambda f: np.exp(f["y"] / 5), id=range(120), leak=lambda f: f["y"] * 2
    )
    model = lw.compare(frame, "log(y)", methods=["ols"]).best_
    assert_close(model.coef_, COEFFICIENTS / 5)
    logs = model.predict(frame)
    smearing = np.mean(frame["y"] / np.exp(logs))
    assert_close(model.predict(frame, original_scale=True), smearing * np.exp(logs))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_a_full_disk_is_an_error_in_words():
    command = [sys.executable, "-m", "leastwise", "fit", "example:diabetes"]
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 2
    assert done.stderr.endswith("error: Cannot write the output: No space left on device.\n")
