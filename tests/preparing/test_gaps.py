import io
from functools import partial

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
    assert "'dose' (24)" in said


def test_a_saved_model_replays_its_gaps(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = gappy()
    frame.to_csv("train.csv", index=False, na_rep="NA")
    cli("fit", "train.csv", "--target", "y", "--missing", "keep", "--save", "m.json")
    new = frame[:6].assign(age=np.nan, smoker=None, site=None)  # gaps where training had none
    new.to_csv("new.csv", index=False)
    middle, median = (frame[name].quantile(0.5, "lower") for name in ("age", "dose"))
    plain = lw.fit("y ~ .", by_hand(frame, median))
    expected = sum(
        share * plain.predict(by_hand(new.assign(age=middle, smoker=level), median))
        for level, share in frame["smoker"].value_counts(normalize=True).items()
    )
    found = pd.read_csv(io.StringIO(cli("predict", "m.json", "new.csv").out))
    assert_close(found["prediction"], expected)


def test_imputation_says_what_it_filled(cli, tmp_path):
    gappy().to_csv(tmp_path / "a.csv", index=False)
    flags = "--methods", "ols", "--folds", 3, "--missing", "impute", "--report", tmp_path / "a.html"
    result = cli("compare", tmp_path / "a.csv", "--target", "y", *flags)
    for text in (result.err, (tmp_path / "a.html").read_text().replace("&#39;", "'")):
        assert all(part in text for part in ("54 gaps", "'site' (30", "'dose' (24", "as observed"))


@pytest.mark.parametrize("source", [lambda f: f, lambda f: [f[:50], f[50:]], lambda f: iter([f])])
def test_compare_keeps_every_row_that_has_a_target(source):
    frame = gappy().assign(y=lambda f: f["y"].mask(f.index < 3))
    result, said = noticed(lambda: lw.compare(source(frame), "y", methods=["ols"]))
    expected = noticed(lambda: lw.fit("y ~ .", frame, missing="keep"))[0]
    assert result.n_rows_ == 117
    assert result.best_.coef_names_ == expected.coef_names_
    assert_close(result.best_.coef_, expected.coef_)
    assert "missing=" not in said


def test_compare_drops_rows_when_asked_and_does_not_advise_otherwise():
    result, said = noticed(lambda: lw.compare(gappy(), "y", methods=["ols"], missing="drop"))
    assert result.n_rows_ == 72
    assert "only 72 of 120" in " ".join(str(result).split())
    assert "missing=" not in said + str(result)


@pytest.mark.parametrize("fit", [lw.fit, lambda text, f, **k: lw.fit_stream(text, [f], **k)])
def test_a_fit_asks_before_it_loses_over_half_the_rows(fit):
    def with_gaps(count):
        return survey().assign(dose=lambda f: f["dose"].mask(f.index < count))

    assert noticed(lambda: fit("y ~ dose", with_gaps(60)))[0] is not None
    model, said = noticed(lambda: fit("y ~ dose", with_gaps(61)))
    assert model is None
    assert "61 of 120 rows" in said
    for missing, n_rows in (("drop", 59), ("keep", 120), ("impute", 120)):
        model = noticed(partial(fit, "y ~ dose", with_gaps(61), missing=missing))[0]
        assert model.fit_statistics()["n"].item() == n_rows


def test_a_kept_gap_has_an_effect():
    frame = survey(600).assign(gap=lambda f: f.index % 3 == 0)
    frame = frame.assign(y=frame["y"] + 20 * frame["gap"], noise=frame["noise"].mask(frame["gap"]))
    result = noticed(lambda: lw.compare(frame, "y", methods=["ols"], drop="gap"))[0]
    assert result.best_.effects(frame).estimate["missing(noise)"] == pytest.approx(20, abs=0.3)
    assert "noise: A gap in place of a value, as in 33% of rows, raises y by 20" in str(result)


def test_a_fit_otherwise_drops_rows_with_an_offer_to_keep_them():
    assert 'missing="keep"' in noticed(lambda: lw.fit("y ~ .", gappy()))[1]
    only_target = survey().assign(y=lambda f: f["y"].mask(f.index < 3))
    assert "keep" not in noticed(lambda: lw.fit("y ~ .", only_target))[1]


def test_the_positive_class_can_be_named():
    usual, turned = (
        lw.fit("smoker ~ dose", survey(), lw.Logistic(), positive_class=each)
        for each in (None, "no")
    )
    assert_close(turned.coef_table()["estimate"], -usual.coef_table()["estimate"])
