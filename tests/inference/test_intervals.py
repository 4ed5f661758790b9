"""Prediction intervals from held-out errors, and the way back from a logarithm."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def table(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 3))).add_prefix("x"), rng


def covered(bands, rows):
    return rows["y"].between(bands["lower"], bands["upper"])


@pytest.mark.parametrize(
    "source", [lambda f: f, lambda f: [f[:400], f[400:]]], ids=["whole", "stream"]
)
@pytest.mark.parametrize("method", ["lasso", "ols"])
def test_every_third_of_a_skewed_target_is_covered(method, source, tmp_path):
    frame, rng = table()
    frame["y"] = np.exp(5 + 0.4 * frame["x0"] + 0.2 * frame["x1"]) * rng.gamma(8, 1 / 8, 6000)
    model, new = lw.compare(source(frame[:1000]), "y", methods=[method]).best_, frame[1000:]
    bands = model.predict_interval(new)
    thirds = pd.qcut(bands["prediction"], 3, labels=False)
    assert covered(bands, new).groupby(thirds).mean().between(0.92, 0.98).all()
    assert bands["lower"].min() >= 0
    widths = (bands["upper"] - bands["lower"]).groupby(thirds).mean()
    assert widths[2] > 1.5 * widths[0]
    lw.save(model, tmp_path / "m.json")
    assert_close(lw.load(tmp_path / "m.json").predict_interval(new), bands, 1e-12)


def test_even_errors_keep_a_nearly_even_width():
    frame, rng = table()
    frame["y"] = 3 * frame["x0"] + rng.normal(size=6000)
    bands = lw.compare(frame[:1000], "y", methods=["lasso"]).best_.predict_interval(frame[1000:])
    assert (bands["upper"] - bands["lower"]).quantile([0.05, 0.95]).between(3.3, 4.6).all()


@pytest.mark.parametrize("power", [0.0, 0.5], ids=["survey", "precision"])
def test_the_width_follows_the_weight_where_the_errors_do(power):
    frame, rng = table()
    frame["w"] = rng.choice([1.0, 100.0], 6000) + rng.uniform(size=6000)
    frame["y"] = frame["x0"] + rng.normal(size=6000) / frame["w"] ** power
    model, new = lw.compare(frame[:3000], "y", weights="w", methods=["lasso"]).best_, frame[3000:]
    inside = covered(model.predict_interval(new), new)
    assert inside.groupby(new["w"] > 50).mean().between(0.92, 0.98).all()
    unknown = model.predict_interval(new.drop(columns="w"))
    assert 0.92 < covered(unknown, new).mean() < 0.98


def test_an_interval_stays_among_proportions():
    frame, rng = table(1000)
    frame["y"] = 1 / (1 + np.exp(-3 * frame["x0"] - rng.normal(size=1000)))
    bands = lw.compare(frame, "y", methods=["lasso"]).best_.predict_interval(frame)
    assert (bands["lower"].min(), bands["upper"].max()) == (0, 1)


@pytest.mark.parametrize("n_wild", [0, 6])
@pytest.mark.parametrize("deviation", [0.3, 1.0])
def test_the_original_scale_has_the_mean_of_the_honest_rows(n_wild, deviation):
    frame, rng = table(2000)
    clean = np.exp(7 + 0.5 * frame["x0"] + deviation * rng.normal(size=2000))
    frame["y"] = clean * np.where(frame.index < n_wild, 1e5, 1)
    means = lw.fit("log(y) ~ x0", frame).predict(frame, original_scale=True)
    assert means.mean() / clean.mean() == pytest.approx(1, abs=0.07)
