import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed, survey

import leastwise as lw


def gappy():
    frame = survey()
    frame.loc[::5, "dose"], frame.loc[::4, "site"] = np.nan, None
    return frame


def by_hand(frame, median):
    return frame.assign(gap=frame["dose"].isna()).fillna({"dose": median, "site": "none"})


def test_kept_gaps_are_a_level_or_an_indicator():
    frame = gappy()
    model, said = noticed(lambda: lw.fit("y ~ log(dose) + site", frame, missing="keep"))
    filled = by_hand(frame, frame["dose"].quantile(0.5, "lower"))
    assert model.coef_names_[-2:] == ["site[T.(missing)]", "missing(dose)"]
    assert_close(model.predict(frame), lw.fit("y ~ log(dose) + site + gap", filled).predict(filled))
    assert "'site' (30)" in said
    assert "'dose' (24 with" in said


def test_a_saved_model_replays_its_gaps(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = gappy()
    frame.to_csv("train.csv", index=False, na_rep="NA")
    cli("fit", "train.csv", "--target", "y", "--missing", "keep", "--save", "m.json")
    new = frame[:6].assign(age=np.nan, smoker=None, site=None)  # gaps where training had none
    new.to_csv("new.csv", index=False)
    usual = {"age": frame["age"].quantile(0.5, "lower"), "smoker": frame["smoker"].mode()[0]}
    median = frame["dose"].quantile(0.5, "lower")
    expected = lw.fit("y ~ .", by_hand(frame, median)).predict(by_hand(new.assign(**usual), median))
    found = pd.read_csv(io.StringIO(cli("predict", "m.json", "new.csv").out))
    assert_close(found["prediction"], expected)


def test_imputation_says_what_it_filled(cli, tmp_path):
    gappy().to_csv(tmp_path / "a.csv", index=False)
    flags = "--methods", "ols", "--folds", 3, "--missing", "impute", "--report", tmp_path / "a.html"
    result = cli("compare", tmp_path / "a.csv", "--target", "y", *flags)
    for text in (result.err, (tmp_path / "a.html").read_text().replace("&#39;", "'")):
        assert all(part in text for part in ("54 gaps", "'site' (30", "'dose' (24", "as observed"))


@pytest.mark.parametrize("n_complete", [0, 6])
def test_gaps_are_kept_where_dropping_leaves_too_few_rows(n_complete, cli, tmp_path):
    frame = survey()
    frame.loc[n_complete::2, "dose"], frame.loc[n_complete + 1 :: 2, "site"] = np.nan, None
    result, said = noticed(lambda: lw.compare(frame, "y", methods=["ols"]))
    assert result.n_rows_ == 120
    assert f"would leave {n_complete} of 120" in said
    assert "missing='keep'" in result.to_html().replace("&#39;", "'")
    assert noticed(lambda: lw.compare(frame, "y", methods=["ols"], missing="drop"))[0] is None
    frame.to_csv(tmp_path / "a.csv", index=False)
    command = "fit", tmp_path / "a.csv", "--target", "y", "--method", "lasso", "--json"
    assert json.loads(cli(*command).out)["n_rows"] == 120
    cli(*command, "--missing", "drop", code=2)


def test_gaps_are_kept_where_dropping_leaves_one_class():
    frame = survey().assign(dose=lambda f: f["dose"].where(f["smoker"] == "no"))
    model, said = noticed(lambda: lw.fit("smoker ~ dose", frame, lw.LogisticLasso()))
    assert "missing(dose)" in model.selected_
    assert "too few" in said


def test_rows_are_otherwise_dropped_with_an_offer_to_keep_them():
    result, said = noticed(lambda: lw.compare(gappy(), "y", methods=["ols"]))
    assert result.n_rows_ == 72
    assert 'missing="keep"' in said
    only_target = survey().assign(y=lambda f: f["y"].mask(f.index < 3))
    assert "keep" not in noticed(lambda: lw.fit("y ~ .", only_target))[1]


def test_the_positive_class_can_be_named():
    usual, turned = (
        lw.fit("smoker ~ dose", survey(), lw.Logistic(), positive_class=each)
        for each in (None, "no")
    )
    assert list(turned.classes_) == ["yes", "no"]
    assert_close(turned.coef_, -usual.coef_)
