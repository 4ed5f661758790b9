"""Double selection, by simulation."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")


def confounded(rng, n=100, p=150):
    """Give a table in which d has an effect of 0.5. The confounders are weak in y."""
    X = rng.normal(size=(n, p))
    d = X[:, :3].sum(axis=1) + rng.normal(size=n)
    y = 0.5 * d - 0.35 * X[:, :3].sum(axis=1) + X[:, 3] + rng.normal(size=n)
    return pd.DataFrame(X).add_prefix("x").assign(d=d, y=y)


def test_the_interval_covers_with_more_controls_than_rows():
    rng = np.random.default_rng(0)
    rows = pd.concat(lw.treatment_effect(confounded(rng), "y ~ .", "d") for _ in range(150))
    assert 0.91 <= ((rows["lower"] < 0.5) & (rows["upper"] > 0.5)).mean() <= 0.99
    assert abs(rows["estimate"].mean() - 0.5) < 0.03


def test_it_is_least_squares_on_the_chosen_controls_in_any_units(cli, tmp_path):
    data = confounded(np.random.default_rng(1), 300, 20)
    data["site"] = np.arange(300) // 6
    data.to_csv(tmp_path / "rows.csv", index=False)
    arguments = (
        "fit",
        tmp_path / "rows.csv",
        "--target",
        "y",
        "--treatment",
        "d",
        "--cluster",
        "site",
    )
    found = json.loads(cli(*arguments, "--json").out)
    assert {"x0", "x1", "x2", "x3"} <= set(found["controls"])
    plain = lw.fit(f"y ~ d + {' + '.join(found['controls'])}", data, clusters="site").coef_table()
    rescaled = data.assign(x0=1e6 * data["x0"] + 1e8, x3=data["x3"] / 1e5)
    assert_allclose(
        lw.treatment_effect(rescaled, "y", "d", clusters="site"), plain.loc[["d"]], 1e-6
    )
    assert "It kept" in cli(*arguments).out


def test_a_treatment_may_have_two_levels_but_must_vary_on_its_own():
    data = confounded(np.random.default_rng(2), 200, 10)
    arms = data.assign(d=np.where(data["d"] > 0, "drug", "control"))
    assert lw.treatment_effect(arms, "y", "d").index.tolist() == ["d[T.drug]"]
    with pytest.raises(lw.InputError, match="one column of the model"):
        lw.treatment_effect(data.assign(d=np.resize(list("abc"), 200)), "y", "d")
    with pytest.raises(lw.InputError, match="follows exactly"):
        lw.treatment_effect(data.assign(d=data["x0"] - data["x1"]), "y ~ .", "d")


def test_a_factor_of_many_small_confounders_is_kept_whole_or_absorbed():
    rng = np.random.default_rng(3)
    data = confounded(rng, 400, 10).assign(g=np.arange(400) // 8)
    shared = rng.normal(size=50)[data["g"]]
    data = data.assign(d=data["d"] + shared, y=data["y"] - 2.5 * shared)
    for formula in ("y ~ . - g + C(g)", "y ~ . | g"):
        row = lw.treatment_effect(data, formula, "d").iloc[0]
        assert row["lower"] < 0.5 < row["upper"] < 0.8
