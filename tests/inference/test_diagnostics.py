"""Residuals, leverage and influence are those of the rows that were fitted."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, classification, regression, survey
from matplotlib import pyplot

import leastwise as lw

frame = survey()
X, y = regression(60, 4)


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@pytest.mark.parametrize("target", ["y", "smoker"])
def test_diagnostics_and_plots_take_the_frame_with_its_gaps(target):
    gappy = frame.mask(np.arange(120)[:, None] == np.arange(6))
    estimator = None if target == "y" else lw.Logistic()
    model = lw.fit(f"{target} ~ log(age) + site", gappy, estimator, weights="dose")
    complete = gappy.dropna(subset=[target, "age", "site", "dose"])
    pd.testing.assert_frame_equal(model.diagnostics(gappy), model.diagnostics(complete))
    assert_close(model.diagnostics(gappy, gappy[target], gappy.dose), model.diagnostics(complete))
    for kind in ("residuals", "qq", "influence"):
        assert model.plot(kind, gappy).has_data()
    pyplot.close("all")


@pytest.mark.parametrize("kind", [lw.LinearRegression, lw.Logistic])
def test_diagnostics_take_only_the_rows_fitted(kind):
    X, y = classification(120, 3)
    weights = np.arange(60) % 3 + 1
    model = kind(weight_type="frequency").fit(X[:60], y[:60], weights)
    assert weights @ model.diagnostics(X[:60], y[:60], weights)["leverage"] == pytest.approx(4)
    with pytest.raises(lw.InputError, match="rows that were fitted"):
        model.diagnostics(X[60:], y[60:], weights)


@pytest.mark.parametrize("seed", range(5))
def test_diagnostics_allow_for_cancellation_and_no_more(seed):
    rng = np.random.default_rng(seed)
    year = rng.uniform(1990, 2020, 100)
    powers, wave = year[:, None] ** np.arange(1, 6), np.sin(year / 4) + 0.3 * rng.normal(size=100)
    for model, target in ((lw.LinearRegression(), wave), (lw.Logistic(), wave > 0)):
        assert len(model.fit(powers, target).diagnostics(powers, target)) == 100
    with pytest.raises(lw.InputError, match="rows that were fitted"):
        lw.LinearRegression().fit(X, y + 1e9).diagnostics(X, y[::-1] + 1e9)
