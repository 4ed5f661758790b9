"""Applying a model to new rows."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TESTS, assert_close, classification, regression, survey

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
FORMAT_1 = TESTS / "format-1"


@pytest.fixture
def predict(cli, tmp_path):
    def run(model, frame, *flags, code=0):
        path = model if isinstance(model, Path) else tmp_path / "model.json"
        if path is not model:
            lw.save(model, path)
        frame.to_csv(tmp_path / "new.csv", index=False)
        result = cli("predict", path, tmp_path / "new.csv", *flags, code=code)
        if not code:
            result.table = pd.read_csv(io.StringIO(result.out), skip_blank_lines=False)
            result.notes = result.table.pop("note").fillna("").tolist()
        return result

    return run


@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_identifiers_are_carried_through_as_written(predict, stream):
    ids = ["007", "1.50", "12345678901234567890", "=1+1"]
    new = survey()[:4].assign(id=ids, age=[30, np.nan, 40, 50])
    out = predict(lw.fit("y ~ age", survey()), new, "--keep", "id,site", *stream).out
    found = pd.read_csv(io.StringIO(out), dtype=str)
    assert list(found.columns) == ["id", "site", "prediction", "lower", "upper", "note"]
    assert list(found["id"]) == [*ids[:3], "'=1+1"]
    assert list(found["note"].fillna("")) == ["", "age is missing", "", ""]


def test_the_threshold(predict):
    frame = survey()
    model = lw.fit("smoker ~ age + dose", frame, lw.Logistic())
    cut = float(np.quantile(model.predict_proba(frame)[:, 1], 0.8))
    assert (predict(model, frame, "--threshold", cut).table["prediction"] == "yes").sum() == 24
    assert "between 0 and 1" in predict(model, frame, "--threshold", 20, code=2).err
    assert "two classes" in predict(lw.fit("y ~ age", frame), frame, "--threshold", 0.5, code=2).err


@pytest.mark.parametrize("estimator", [lw.Stepwise(), lw.Lasso(0.4), lw.Lasso(1e3)])
def test_a_column_with_no_part_in_the_model_is_not_needed(predict, estimator):
    frame = survey()
    model = lw.fit("y ~ .", frame, estimator)
    unused = [name for name in ("smoker", "noise") if name not in model.selected_]
    assert "smoker" in unused
    for new in (
        frame.drop(columns=unused),
        frame.assign(**dict.fromkeys(unused, np.nan)),
        frame.assign(smoker="new"),
    ):
        assert_close(model.predict(new), model.predict(frame))
        assert_close(predict(model, new).table["prediction"], model.predict(frame))
    X, y = regression(50, 6)
    with pytest.raises(lw.InputError, match="column 5"):
        lw.Lasso(1e3).fit(X, y).predict(np.where(np.arange(6) == 5, np.nan, X))


@pytest.mark.parametrize(
    "formula", ["site * dose + smoker", "C(site, Sum) + site:smoker", "site + shop"]
)
@pytest.mark.parametrize("fit", [lw.fit, lw.fit_stream])
def test_an_unknown_level_can_be_blank_or_typical(formula, fit, tmp_path):
    frame = survey(900).assign(w=np.arange(900) % 4, shop=[f"s{k % 301}" for k in range(900)])
    lw.save(fit(f"y ~ {formula}", frame, lw.Ridge(), weights="w"), tmp_path / "model.json")
    model, new = lw.load(tmp_path / "model.json"), frame[1:4].assign(site=["east", "moon", "west"])
    with pytest.raises(lw.InputError, match=r"'moon'.*unknown_levels=.blank.*typical"):
        model.predict(new)
    shares = frame.groupby("site")["w"].sum() / frame["w"].sum()
    typical = sum(share * model.predict(new.assign(site=k))[1] for k, share in shares.items())
    first, last = model.predict(new[::2])
    assert_close(model.predict(new, unknown_levels="typical"), [first, typical, last])
    assert_close(model.predict(new, unknown_levels="blank"), [first, np.nan, last])


@pytest.mark.parametrize("estimator", [lw.LinearRegression(), lw.Logistic(), lw.LogisticAdditive()])
def test_unknown_levels_on_the_command_line(predict, estimator):
    frame = survey()
    classes = not isinstance(estimator, lw.LinearRegression)
    model = lw.fit(
        "y ~ age + site", frame.assign(y=frame["y"] > 9) if classes else frame, estimator
    )
    new = frame[:3].assign(site=["east", "moon", "west"])
    assert (
        "--unknown-levels typical" in predict(model, new, "--unknown-levels", "error", code=2).err
    )
    blank = predict(model, new, "--unknown-levels", "blank")
    assert (
        list(blank.table.isna().all(axis=1))
        == list(pd.isna(model.predict(new, "blank")))
        == [False, True, False]
    )
    assert "1 prediction is empty" in blank.err
    assert predict(model, new).table.notna().all(axis=None)


@pytest.mark.parametrize("response", ["log(y)", "log10(y)", "log1p(y)", "log(y + 1)"])
@pytest.mark.parametrize("fit", [lw.fit, lw.fit_stream])
def test_the_original_scale_has_the_smearing_correction(predict, response, fit):
    frame, shift = survey(), "1p" in response or "+" in response
    frame["y"] = np.exp(frame["y"] / 3)
    model, logs = fit(f"{response} ~ age + dose", frame), np.log(frame["y"] + shift)
    assert "predicts the logarithm of y" in model.summary()
    assert "--original-scale" in predict(model, frame).err
    bands = lw.fit("z ~ age + dose", frame.assign(z=logs)).predict_interval(frame)
    found = predict(model, frame, "--original-scale").table + shift
    assert_close(
        found["prediction"], np.exp(bands["prediction"]) * np.exp(logs - bands["prediction"]).mean()
    )
    assert_close(found[["lower", "upper"]], np.exp(bands[["lower", "upper"]]))


def test_an_older_file_asks_for_a_refit(predict):
    path, rows = FORMAT_1 / "Ridge.json", pd.read_csv(FORMAT_1 / "rows.csv")
    new = rows.assign(site=rows["site"].mask(rows.index == 0, "moon"))
    assert "refit" in predict(path, new, "--unknown-levels", "typical", code=2).err
    assert predict(path, new, "--unknown-levels", "blank").table["prediction"].isna().sum() == 1
    once = lw.fit_stream("log(age) ~ dose", iter([survey()]))
    assert "refit" in predict(once, rows, "--original-scale", code=2).err


@pytest.mark.parametrize("stream", [False, True])
def test_the_recommended_regression_has_intervals(predict, stream, tmp_path):
    X, _ = regression(6000, 5)
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(y=X[:, 0] + np.random.default_rng(1).standard_t(3, 6000))
    )
    train, test = frame[:2000], frame[2000:]
    result = lw.compare([train] if stream else train, "y", methods=["lasso"], outliers="keep")
    for level in (0.8, 0.95):
        bands = result.best_.predict_interval(test, level)
        assert test["y"].between(bands["lower"], bands["upper"]).mean() == pytest.approx(
            level, abs=0.02
        )
    assert_close(predict(result.best_, test).table, bands)
    assert (tmp_path / "model.json").stat().st_size < 60_000
    if not stream:
        shift = result.held_out_predictions()["lasso"] - result.best_.predict(train)
        own = result.best_.predict_interval(train).add(shift, axis=0)
        assert train["y"].between(own["lower"], own["upper"]).mean() == pytest.approx(
            0.95, abs=0.003
        )
    assert not hasattr(lw.Lasso().fit(X, X[:, 0]), "predict_interval")


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_path_predicts_with_every_model(n_classes):
    X, y = classification(90, 4, n_classes) if n_classes else regression(90, 4)
    family = {0: "gaussian", 2: "binomial", 3: "multinomial"}[n_classes]
    path = lw.penalized_path(X, y, family=family, alphas=5, tol=1e-12)
    model = (lw.LogisticLasso if n_classes else lw.Lasso)(path.alphas[3], tol=1e-12).fit(X, y)
    expected = model.predict_proba(X) if n_classes else model.predict(X)
    assert_close(path.predict(X)[:, 3], expected[:, 1] if n_classes == 2 else expected, 1e-7)
    model = lw.fit("y ~ site + log(dose)", survey(), lw.Stepwise(size=2))
    assert_close(model.path_.predict(survey())[:, 2], model.predict(survey()))


def test_whole_numbers_that_are_kept_stay_whole_beside_a_gap(cli, tmp_path):
    lw.save(lw.fit("y ~ age", survey()), tmp_path / "model.json")
    survey()[:3].assign(id=pd.array([2**60 + 1, None, 3], "Int64")).to_parquet(
        tmp_path / "a.parquet"
    )
    out = cli("predict", tmp_path / "model.json", tmp_path / "a.parquet", "--keep", "id").out
    assert [line.split(",")[0] for line in out.split()] == ["id", str(2**60 + 1), "", "3"]
