import contextlib
import hashlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, formula_fit, quick, regression, survey
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import leastwise as lw

FORMAT_1 = Path(__file__).with_name("format-1")


def outputs(model, frame):
    return model.predict_proba(frame) if hasattr(model, "classes_") else model.predict(frame)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_loaded_model_is_the_saved_one(kind, tmp_path):
    model, frame = formula_fit(kind, 3)
    lw.save(model, tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert np.array_equal(outputs(loaded, frame), outputs(model, frame))
    assert str(loaded.summary()) == str(model.summary())
    assert vars(loaded).keys() == vars(model).keys()
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_format_1_files_still_open(kind):
    model, rows = lw.load(FORMAT_1 / f"{kind.__name__}.json"), pd.read_csv(FORMAT_1 / "rows.csv")
    assert_close(
        outputs(model, rows),
        json.loads((FORMAT_1 / "expected.json").read_text())[kind.__name__],
        1e-12,
    )
    assert kind.__name__ in model.summary()


@pytest.mark.parametrize(("name", "rows"), [("streamed", "rows"), ("imputing", "rows-with-gaps")])
def test_format_1_files_of_streams_and_imputation_still_open(name, rows):
    expected = json.loads((FORMAT_1 / "expected-intervals.json").read_text())[name]
    model = lw.load(FORMAT_1 / f"{name}.json")
    found = model.predict_interval(pd.read_csv(FORMAT_1 / f"{rows}.csv"))
    assert_close(found, pd.DataFrame(expected), 1e-12)


def test_the_format_1_files_are_those_that_the_release_saved():
    files = sorted(FORMAT_1.iterdir(), key=lambda path: path.name)
    digest = hashlib.sha256("".join(path.read_text() for path in files).encode()).hexdigest()
    assert digest == "83b606ad72049cd35dd0681cc6d1b3f68c926a7af972e0128d9e090c2420575a"


@pytest.mark.filterwarnings("ignore:The target")
@pytest.mark.parametrize("target", ["y", "smoker"])
def test_a_recommended_baseline_can_be_saved(target, tmp_path):
    frame = survey()
    best = lw.compare(frame, f"{target} ~ noise", methods=[]).best_
    lw.save(best, tmp_path / "model.json")
    for path in (tmp_path / "model.json", FORMAT_1 / f"{type(best).__name__}.json"):
        assert_close(outputs(lw.load(path), frame), outputs(best, frame), 1e-12)


def test_no_training_row_is_kept(tmp_path):
    sizes = []
    for n in (100, 10_000):
        X, y = regression(n, 3)
        for model in (
            lw.LassoCV(cv=list(KFold(3).split(X))),
            lw.RidgeCV(),
            lw.LinearRegression(cov_type="HC3"),
        ):
            lw.save(model.fit(X, y), tmp_path / "model.json")
            sizes.append((tmp_path / "model.json").stat().st_size)
    np.testing.assert_allclose(sizes[3:], sizes[:3], rtol=0.15)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: '{"a": 1}', "not a leastwise model"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2.*upgrade"),
        (lambda text: text.replace("log(dose)", "open(dose)"), "damaged or was edited"),
    ],
)
def test_a_bad_file_gets_a_clear_error(spoil, message, tmp_path):
    (tmp_path / "bad.json").write_text(spoil((FORMAT_1 / "Lasso.json").read_text()))
    with pytest.raises(lw.InputError, match=message):
        lw.load(tmp_path / "bad.json")


@settings(quick, max_examples=200)
@given(st.integers(0, 1500), st.binary(max_size=3))
def test_any_damage_gives_the_same_model_or_our_error(tmp_path_factory, place, junk):
    path, whole = (
        tmp_path_factory.getbasetemp() / "any.json",
        (FORMAT_1 / "Lasso.json").read_bytes(),
    )
    path.write_bytes(whole[:place] + junk + whole[place + 1 :])
    with contextlib.suppress(lw.InputError):
        assert np.array_equal(lw.load(path).coef_, lw.load(FORMAT_1 / "Lasso.json").coef_)


def test_predict_writes_a_row_for_each_row(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = survey()
    frame.to_csv("train.csv", index=False)
    cli("fit", "train.csv", "--target", "y", "--save", "model.json")
    new = frame.iloc[:5, ::-1].drop(columns="y").assign(remark="x")
    new.loc[2, "age"] = np.nan
    new.to_csv("new.csv", index=False)
    result = cli("predict", "model.json", "new.csv")
    table, expected = (
        pd.read_csv(io.StringIO(result.out)),
        lw.fit("y ~ .", frame).predict_interval(frame[:5]),
    )
    assert "1 of 5 predictions are empty" in result.err
    assert table.loc[2].isna().all()
    assert_close(table.drop(2), expected[["prediction", "lower", "upper"]].drop(2))
    before = Path("new.csv").read_bytes()
    Path("link.csv").symlink_to("new.csv")
    for output in ("new.csv", "link.csv", "./model.json"):
        assert (
            "would overwrite"
            in cli("predict", "model.json", "new.csv", "--output", output, code=2).err
        )
    assert Path("new.csv").read_bytes() == before


def test_classes_are_written_as_text(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = survey()
    frame.assign(smoker=frame["smoker"].map({"no": "=cmd()", "yes": "safe"})).to_csv(
        "a.csv", index=False
    )
    result = cli(
        "fit", "a.csv", "--target", "smoker", "--positive-class", "=cmd()", "--save", "m.json"
    )
    assert "The class modelled is '=cmd()'" in result.out
    cli("predict", "m.json", "a.csv", "--output", "out.csv")
    table = pd.read_csv("out.csv")
    assert set(table["prediction"]) == {"'=cmd()", "safe"}
    assert_close(
        table["probability_safe"],
        lw.fit("smoker ~ .", frame, lw.Logistic()).predict_proba(frame)[:, 1],
    )


def test_an_empty_row_keeps_its_place(cli, tmp_path):
    lw.save(lw.fit("y ~ age + dose", survey(), lw.Ridge()), tmp_path / "m.json")
    out = cli("predict", tmp_path / "m.json", "-", stdin="age,dose\n30,1\n,\n40,2\n\n").out
    assert pd.read_csv(io.StringIO(out))["prediction"].isna().tolist() == [False, True, False]
