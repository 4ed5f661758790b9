import contextlib

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, lstsq, quick, survey
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw

frame = survey().rename(columns={"noise": "blood pressure"})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ . - age",
        "log(y + 10) ~ dose * site + I(age ** 2 / 100) + `blood pressure`",
        "y ~ site:smoker - 1",
        "y ~ 0 + site + smoker + dose:site",
        "y ~ site / dose + np.log(age)",
        "y ~ (age + dose + smoker) ** 2 + sqrt(abs(`blood pressure`))",
        "y ~ poly(age, 3) * smoker + scale(dose)",
        "y ~ bs(age, df=5) + cr(dose, df=3)",
    ],
)
def test_the_design_spans_what_formulaic_builds(formula):
    import formulaic

    theirs = formula.replace("cr(dose, df=3", "cr(dose, constraints='center', df=3")
    y, X = formulaic.model_matrix(theirs, frame, context={"sqrt": np.sqrt, "abs": np.abs})
    model = lw.fit(formula, frame)
    assert model.rank_ == X.shape[1]
    assert_close(model.predict(frame), X @ np.linalg.lstsq(X, y.iloc[:, 0])[0])


def test_transforms_replay_what_they_learnt():
    model = lw.fit("y ~ poly(age, 2) + bs(dose, df=4) + center(`blood pressure`) + site", frame)
    assert_close(model.predict(frame[5:7]), model.predict(frame)[5:7], 1e-12)
    new = frame[:3].assign(age=[0.0, 100.0, 200.0])
    powers = np.column_stack([frame["age"], frame["age"] ** 2])
    intercept, coef, _ = lstsq(powers, frame["y"])
    expected = intercept + coef[0] * new["age"] + coef[1] * new["age"] ** 2
    assert_close(lw.fit("y ~ poly(age, 2)", frame).predict(new), expected)


def test_the_reference_level_can_be_chosen():
    model = lw.fit("y ~ C(site, reference='west')", frame)
    assert model.intercept_ == pytest.approx(frame.query("site == 'west'")["y"].mean())
    assert model.predict(frame[:1]) == pytest.approx(
        frame.groupby("site")["y"].mean()[frame["site"][0]]
    )


def test_a_dot_leaves_out_the_response_and_columns_with_other_jobs():
    model = lw.fit("abs(`blood pressure`) ~ .", frame, weights="dose", clusters="site")
    assert model.coef_names_ == ["age", "smoker[T.yes]", "y"]
    assert model.cov_type == "cluster"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ open('made', 'w')", "cannot call 'open'"),
        ("y ~ I(age.__class__)", "cannot hold"),
        ("y ~ {[k for k in age]}", "cannot hold"),
        ("scale(open('made', 'w')) ~ .", "cannot call 'open'"),
        ("y ~ scale(open('made', 'w')) ~ age", "one ~"),
        ("y ~ np.load(age)", "cannot call"),
        ("y ~ poly(age, print(1))", "plain values"),
        ("y ~ poly(age, 100000)", "limit"),
        ("y ~ poly(age, 0)", "degree must be from 1"),
        ("y ~ bs(age, df=0)", "df must be from 1"),
        (f"y ~ bs(age, None, {list(np.linspace(21, 69, 200).tolist())})", "knots.*limit"),
        (f"y ~ cr(age, None, {list(np.linspace(21, 69, 200).tolist())})", "knots.*limit"),
        (f"I({' + '.join(['y'] * 1500)}) ~ age", "limit on length"),
        (f"y ~ I({' + '.join(['age'] * 1500)})", "Cannot read|limit on length"),
        ("y ~ age ** 0.5", r"whole number.*I\("),
        ("y ~ cut(age, c(30, 40))", "in no interval"),
        ("y ~ 0", "no term"),
        ("site ~ age", "classes.*Logistic"),
        ("y ~ . - agee", "no column 'agee'. Did you mean 'age'"),
        ("y ~ log(age - 50)", r"NaN.*'log\(age - 50\)', at row"),
        ("y ~ log(site)", "'site' must hold numbers"),
        ("y ~ age +", "Cannot read"),
        ("y + age ~ dose", "one response"),
        ("y ~ y + age", "both sides"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_formulas_are_refused(formula, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lw.InputError, match=message):
        lw.fit(formula, frame)
    assert not list(tmp_path.iterdir())


def test_rows_with_gaps_are_left_out_with_a_notice():
    gappy = frame.assign(age=frame["age"].mask(frame.index < 3), smoker=None)
    with pytest.warns(lw.DataWarning, match=r"3 of 120 rows.*'age' \(3\)"):
        model = lw.fit("y ~ age", gappy)
    pd.testing.assert_frame_equal(
        model.diagnostics(frame[3:]), lw.fit("y ~ age", frame[3:]).diagnostics(frame[3:])
    )


def test_a_level_absent_from_a_training_set_does_not_stop_tuning():
    rare = frame.assign(site=frame["site"].mask(frame.index == 0, "abroad"))
    for estimator in (lw.LassoCV(), lw.RidgeCV(cv=5)):
        assert np.isfinite(lw.fit("y ~ .", rare, estimator).cv_results_["mean_loss"]).all()
    assert np.isfinite(lw.compare(rare, "y", cv=3).table()["loss"]).all()


WORDS = [
    *"+-*:/().,^`'{}|~01",
    "**",
    "age",
    "site",
    "dose",
    "log(",
    "C(",
    "poly(",
    "I(",
    "bs(",
    "2",
    " ",
]


@pytest.mark.filterwarnings("ignore")
@settings(quick, max_examples=500)
@given(st.lists(st.sampled_from(WORDS), max_size=8))
def test_any_formula_gives_a_fit_or_our_error(words):
    with contextlib.suppress(lw.InputError):
        assert np.isfinite(lw.fit("y ~ " + "".join(words), frame).predict(frame)).all()


@pytest.mark.parametrize(
    ("name", "left"), [("y", "scale(y)"), ("a.b", "abs(`a.b`)"), ("exp", "abs(exp)")]
)
def test_a_dot_never_holds_the_response(name, left):
    model = lw.fit(f"{left} ~ .", frame[["age", "y"]].rename(columns={"y": name}))
    assert model.coef_names_ == ["age"]
