"""The parts add up to the linear predictor, and each averages 0 over the training rows."""

import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_close
from matplotlib import pyplot

import leastwise as lw
from leastwise.fitting.methods import METHODS

matplotlib.use("Agg")
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")


def table(n=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "a": rng.lognormal(size=n),
            "b": np.where(rng.random(n) < 0.1, np.nan, rng.normal(50, 5, n)),
            "g": rng.choice(list("uvw"), n),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    signal = np.log(frame["a"]) * (1 + 2 * (frame["g"] == "u")) + frame["b"].fillna(60) / 10 - 5
    return frame, signal.to_numpy(), rng


def linear_predictor(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return np.log(model.predict(X)) if model._result.family.link == "log" else model.predict(X)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_as_compare_fits_it_and_as_it_is_loaded(name, tmp_path):
    frame, signal, rng = table()
    kind = METHODS[name].kind
    y = {"regression": signal + rng.normal(size=600), "glm": rng.poisson(np.exp(signal / 4))}
    frame["y"] = y.get(kind, np.where(signal + rng.logistic(size=600) > 0, "no", "yes"))
    options = {"glm": {"family": "poisson"}, "classification": {"positive_class": "no"}}.get(
        kind, {}
    )
    if kind == "survival":
        frame = frame.assign(y=rng.exponential(np.exp(signal / 2)), seen=rng.random(600) < 0.8)
        options = {"event": "seen"}
    found = lw.compare(frame, "y", methods=[name], cv=3, weights="w", outliers="keep", **options)
    lw.save(found.models_[name], tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    parts = model.explain(frame)
    assert list(parts)[:5] == ["base", "a", "b", "g", "day"]
    assert_close(parts.sum(axis=1), linear_predictor(model, frame), 1e-10)
    assert np.abs(np.average(parts.drop(columns="base"), 0, frame["w"])).max() < 1e-9
    assert parts["a"].std() > 0.05


def test_a_part_is_what_its_terms_add_beyond_their_average():
    frame, signal, _ = table()
    frame = frame.assign(y=signal).dropna()
    model = lw.fit("y ~ log(a) + I(a**2) + b + log(a):g + offset(w)", frame)
    parts, coef = model.explain(frame), dict(zip(model.coef_names_, model.coef_, strict=True))
    assert list(parts) == ["base", "a", "b", "a:g", "offset"]
    of_a = coef["log(a)"] * np.log(frame["a"]) + coef["I(a ** 2)"] * frame["a"] ** 2
    assert_close(parts["a"], of_a - of_a.mean(), 1e-10)
    assert_close(parts.sum(axis=1), model.predict(frame), 1e-10)
    assert_close(model.explain(frame[5:6]), parts[5:6], 1e-12)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model", [lw.Lasso(0.05), lw.Additive(), lw.Logistic(), lw.LogisticAdditive()], ids=repr
)
def test_arrays_and_several_classes(model, form):
    rng = np.random.default_rng(0)
    X = rng.normal(1, 1, (400, 4)) * (rng.random((400, 4)) < 0.7)
    y = X[:, 0] ** 2 + X[:, 1] + rng.normal(size=400)
    has_classes = hasattr(model, "predict_proba")
    parts = model.fit(form(X), np.digitize(y, [1, 3]) if has_classes else y).explain(form(X))
    sums = parts.T.groupby(level="class").sum().T if has_classes else parts.sum(axis=1)
    assert_close(sums, linear_predictor(model, form(X)), 1e-10)
    assert parts.filter(like="x").mean().abs().max() < 1e-9


def test_groups_and_streams():
    frame, signal, _ = table()
    frame = frame.assign(y=signal).dropna()
    for formula in ("y ~ a + (1 + w | g)", "y ~ a | g"):
        model = lw.fit(formula, frame)
        assert list(model.explain(frame)) == ["base", "a", "g"]
        assert_close(model.explain(frame).sum(axis=1), model.predict(frame), 1e-10)
    streamed = lw.fit_stream("y ~ a * g", [frame[:200], frame[200:]], lw.Ridge())
    assert_close(
        streamed.explain(frame), lw.fit("y ~ a * g", frame, lw.Ridge()).explain(frame), 1e-8
    )


def test_reasons_name_the_strongest_parts_with_the_rows_own_values(cli, tmp_path):
    frame, signal, rng = table()
    frame = frame.assign(a=frame["a"].round(2) + 0.01, y=1 * (signal + rng.logistic(size=600) > 0))
    model = lw.fit("y ~ a + b + g", frame, lw.Logistic(), missing="keep")
    lw.save(model, tmp_path / "m.json")
    frame.to_csv(tmp_path / "rows.csv", index=False)
    done = cli("predict", tmp_path / "m.json", tmp_path / "rows.csv", "--reasons", 2)
    out, cells = (
        pd.read_csv(each, dtype=str) for each in (io.StringIO(done.out), tmp_path / "rows.csv")
    )
    assert list(out)[-3:] == ["reason_1", "reason_2", "note"]
    assert "add up on the log-odds of y = 1" in done.err
    parts = model.explain(frame).drop(columns="base")
    for row, name in parts.abs().idxmax(axis=1).items():
        who = "a gap in b" if pd.isna(cells[name][row]) else f"{name} = {cells[name][row]}"
        verb = "raises" if parts[name][row] > 0 else "lowers"
        words, _, size = out["reason_1"][row].rpartition(" by ")
        assert words == f"{who} {verb} the log-odds of y = 1"
        assert float(size) == pytest.approx(abs(parts[name][row]), rel=0.006)

    ax = model.plot("explain", frame.iloc[3])
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(parts.iloc[3].sum())
    assert ax.get_xlabel() == "log-odds of y = 1"
    with pytest.raises(lw.InputError, match="one row"):
        model.plot("explain", frame)
    pyplot.close("all")
