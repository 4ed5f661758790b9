import contextlib
import hashlib
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ESTIMATORS,
    TESTS,
    assert_close,
    classification,
    formula_fit,
    quick,
    regression,
    survey,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import leastwise as lw

FORMAT_1, FORMAT_2 = (TESTS / f"format-{k}" for k in (1, 2))


def outputs(model, frame):
    return model.predict_proba(frame) if hasattr(model, "classes_") else model.predict(frame)


def public(model):
    return {name: getattr(model, name) for name in dir(model) if re.fullmatch("[a-z].*_", name)}


def assert_same(loaded, model):
    assert str(loaded.summary()) == str(model.summary())
    assert public(loaded).keys() == public(model).keys()
    for name, value in public(model).items():
        other = getattr(loaded, name)
        if isinstance(value, lw.ModelPath):
            np.testing.assert_array_equal(
                *([p.coef(i) for i in range(len(p))] for p in (other, value))
            )
            other, value = other.table(), value.table()
        if isinstance(value, pd.DataFrame):
            pd.testing.assert_frame_equal(other, value)
        else:
            np.testing.assert_array_equal(other, value)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_loaded_model_is_the_saved_one(kind, tmp_path):
    model, frame = formula_fit(kind, 3)
    lw.save(model, tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert np.array_equal(outputs(loaded, frame), outputs(model, frame))
    assert_same(loaded, model)
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]


@pytest.mark.parametrize(
    "kind", [k for k in ESTIMATORS if (FORMAT_1 / f"{k.__name__}.json").exists()]
)
def test_format_1_files_still_open(kind, tmp_path):
    model, rows = lw.load(FORMAT_1 / f"{kind.__name__}.json"), pd.read_csv(FORMAT_1 / "rows.csv")
    assert_close(
        outputs(model, rows),
        json.loads((FORMAT_1 / "expected.json").read_text())[kind.__name__],
        1e-12,
    )
    fresh = formula_fit(kind, len(getattr(model, "classes_", "ab")))[0]
    assert set(public(fresh)) - set(public(model)) <= {"mse_path_"}
    lw.save(model, tmp_path / "new.json")
    assert_same(lw.load(tmp_path / "new.json"), model)


@pytest.mark.parametrize(("name", "rows"), [("streamed", "rows"), ("imputing", "rows-with-gaps")])
def test_format_1_files_of_streams_and_imputation_still_open(name, rows):
    expected = json.loads((FORMAT_1 / "expected-intervals.json").read_text())[name]
    model = lw.load(FORMAT_1 / f"{name}.json")
    found = model.predict_interval(pd.read_csv(FORMAT_1 / f"{rows}.csv"))
    assert_close(found, pd.DataFrame(expected), 1e-12)


@pytest.mark.parametrize("name", json.loads((FORMAT_2 / "expected.json").read_text()))
def test_format_2_files_still_open(name, cli, tmp_path):
    expected, model = (
        json.loads((FORMAT_2 / "expected.json").read_text())[name],
        lw.load(FORMAT_2 / f"{name}.json"),
    )
    path = FORMAT_2 / ("rows-with-gaps.csv" if "gaps" in name else "rows.csv")
    rows, wanted = pd.read_csv(path), pd.DataFrame(expected["outputs"])
    found = model.predict_interval(rows) if "lower" in wanted else outputs(model, rows)
    if hasattr(model, "classes_"):  # that release put the positive class last
        found = pd.DataFrame(found, columns=model.classes_)[["yes", "no"]]
    assert_close(np.reshape(np.asarray(found), wanted.shape), wanted, 1e-12)
    assert model.coef_table()["estimate"].to_dict() == pytest.approx(
        expected["coefficients"], rel=1e-12
    )
    scored = pd.read_csv(io.StringIO(cli("predict", FORMAT_2 / f"{name}.json", path).out))
    assert_close(
        scored["prediction" if "prediction" in wanted else "probability_yes"], wanted.iloc[:, 0]
    )
    lw.save(model, tmp_path / "new.json")
    assert_same(lw.load(tmp_path / "new.json"), model)


@pytest.mark.parametrize(
    ("folder", "digest"),
    [
        (FORMAT_1, "83b606ad72049cd35dd0681cc6d1b3f68c926a7af972e0128d9e090c2420575a"),
        (FORMAT_2, "4189e2800445af104cd7849b5ba0444db3445b868f0941270ef6f750d358e93c"),
    ],
)
def test_the_old_files_are_those_that_their_releases_saved(folder, digest):
    files = sorted(folder.iterdir(), key=lambda path: path.name)
    assert hashlib.sha256("".join(f.read_text() for f in files).encode()).hexdigest() == digest


@pytest.mark.filterwarnings("ignore:The target")
@pytest.mark.parametrize("target", ["y", "smoker"])
def test_a_recommended_baseline_can_be_saved(target, tmp_path):
    frame = survey()
    best = lw.compare(frame, f"{target} ~ noise", methods=[]).best_
    lw.save(best, tmp_path / "model.json")
    for path in (tmp_path / "model.json", FORMAT_1 / f"{type(best).__name__}.json"):
        assert_close(outputs(lw.load(path), frame), outputs(best, frame), 1e-12)


def scores_by_the_manual(model, row):
    """Predict from the JSON alone, as a program in another language would."""

    def columns(variable, every_level):
        value = row[variable["name"]] if variable["type"] == "column" else None
        if variable["type"] == "gap-indicator":
            return [pd.isna(row[variable["name"][len("missing(") : -1]])]
        value = model["fills"][variable["name"]] if pd.isna(value) else value
        if variable["levels"] is None:
            return [value]
        return [value == level for level in variable["levels"][0 if every_level else 1 :]]

    design = []
    for product in (each for term in model["terms"] for each in term["products"]):
        values = [1.0]
        for place, every_level in product:
            values = [
                a * b for b in columns(model["variables"][place], every_level) for a in values
            ]
        design += values
    return np.dot(model["coefficients"], design) + model["intercept"]


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
def test_the_documented_keys_are_enough_to_predict(tmp_path):
    frame = survey().mask(np.arange(120)[:, None] == [0, 1, 2, -1, -1, -1])
    for formula, estimator in [
        ("y ~ age + site:smoker + dose:site", None),
        ("smoker ~ site * age", lw.LDA()),
    ]:
        model = lw.fit(formula, frame, estimator or lw.Ridge(), missing="keep")
        lw.save(model, tmp_path / "m.json")
        body = json.loads((tmp_path / "m.json").read_text())["model"]
        scores = [scores_by_the_manual(body, row) for _, row in frame.iterrows()]
        expected = model.decision_function(frame) if estimator else model.predict(frame)
        assert_close(np.ravel(scores), expected)
        assert body["link"] == ("logit" if estimator else "identity")
    manual = (TESTS.parent / "docs/model-files.md").read_text()
    assert [key for key in body if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("model", [lw.Stepwise(), lw.LeastAngle()], ids=repr)
def test_a_long_path_is_stored_in_linear_space(model, tmp_path):
    sizes = []
    for p in (300, 600):
        model.fit(*regression(3 * p, p, signals=9))
        model.note = "anything that the user attaches is left out"
        lw.save(model, tmp_path / "m.json")
        sizes.append((tmp_path / "m.json").stat().st_size)
    assert sizes[1] < 2 * sizes[0] < 2_000_000
    loaded = lw.load(tmp_path / "m.json")
    pd.testing.assert_frame_equal(loaded.path_.table(), model.path_.table())
    for k in (0, 9, 100, -1):
        assert np.array_equal(loaded.path_.coef(k), model.path_.coef(k))
    with pytest.raises(lw.InputError, match="did not keep this model"):
        loaded.path_.coef(-2)
    assert all(np.isfinite(line.get_ydata()).all() for line in loaded.plot("path").lines)


def test_a_failed_refit_leaves_the_model_as_it_was():
    model = lw.Logistic().fit(*classification(80, 2))
    before = public(model)
    with pytest.raises(lw.InputError):
        model.set_params(max_iter=-1).fit(*classification(80, 5, 3))
    np.testing.assert_equal(public(model), before)


def test_assigned_coefficients_are_used_and_saved(tmp_path):
    X, y = regression(30, 2)
    model = lw.Ridge().fit(X, y)
    model.coef_, model.intercept_ = np.array([1.0, 0.0]), 0.0
    lw.save(model, tmp_path / "m.json")
    assert_close([model.predict(X), lw.load(tmp_path / "m.json").predict(X)], [X[:, 0]] * 2)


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


def resealed(text):
    """Give an edited file a checksum that matches, as someone who means harm would."""
    content = json.loads(text)
    body = json.dumps(content["model"], sort_keys=True, separators=(",", ":"))
    return json.dumps(content | {"checksum": hashlib.sha256(body.encode()).hexdigest()})


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "truncated"),
        (lambda text: '{"a": 1}', "not a leastwise model"),
        (lambda text: re.sub(r'"version": \d', '"version": 9', text), "version 9.*upgrade"),
        (lambda text: text.replace("log(dose)", "exp(dose)"), "checksum does not match"),
        (lambda text: resealed(text.replace("log(dose)", "open(dose)")), "cannot call 'open'"),
        (lambda text: resealed(text.replace('"Lasso"', '"read_table"')), "damaged"),
        (lambda text: resealed(text.replace('"kind": "dict"', '"kind": "eval"')), "eval"),
    ],
)
def test_a_bad_file_gets_a_clear_error(version, spoil, message, tmp_path):
    lw.save(lw.load(FORMAT_1 / "Lasso.json"), tmp_path / "new.json")
    good = (FORMAT_1 / "Lasso.json" if version == 1 else tmp_path / "new.json").read_text()
    (tmp_path / "bad.json").write_text(resealed(good))
    lw.load(tmp_path / "bad.json")
    (tmp_path / "bad.json").write_text(spoil(good))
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
    assert "1 of 5 rows is unusual" in result.err
    assert table.pop("note").notna().tolist() == [False, False, True, False, False]
    assert table.notna().all(axis=None)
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
    assert "The class modelled is smoker = =cmd()" in result.out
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
    assert pd.read_csv(io.StringIO(out))["note"].notna().tolist() == [False, True, False]


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
def test_no_persons_exact_value_is_in_a_file_or_a_report(tmp_path):
    rng = np.random.default_rng(0)
    salary = np.append(1234567.89, rng.lognormal(10.5, 0.5, 300).round(2))
    frame = pd.DataFrame(
        {"salary": salary, "y": np.sin(3 * np.log(salary)) + rng.normal(0, 0.1, 301)}
    )
    frame.loc[9, "salary"] = np.nan
    result = lw.compare(frame, "y", methods=["additive", "ols"], cv=3, outliers="keep")
    text = re.sub("base64,[^>]*", "", result.to_html())
    for model in result.models_.values():
        lw.save(model, tmp_path / "m.json")
        text += (tmp_path / "m.json").read_text()
    assert result.best_name_ == "additive"
    numbers = [float(each) for each in re.findall(r"\d+\.\d+", text.replace(",", ""))]
    assert not np.isclose(salary[salary % 1 > 0, None], numbers, rtol=1e-10).any()
