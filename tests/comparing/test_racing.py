"""A method that is clearly behind is stopped, and that changes no recommendation."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")


def bowl(n, bend, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("x")
    return frame.assign(y=bend * frame.x0**2 + frame.x1 + rng.normal(size=n))


def test_a_method_that_is_clearly_behind_is_scored_on_the_first_folds_alone():
    frame = bowl(600, 1.5)
    raced = lw.compare(frame, "y")
    whole = lw.compare(frame, "y", methods=list(raced.models_))
    table, full = raced.table(), whole.table()
    assert raced.best_name_ == whole.best_name_ == "additive"
    assert set(table.index[table["n_folds"] == 5]) == {"additive", "lasso", "baseline"}
    assert table.loc["ols", "n_folds"] == 2
    assert (full["n_folds"] == 5).all()
    assert "behind after 2 folds" in str(raced)
    assert "ols" not in raced.contenders_

    predicted = raced.held_out_predictions()
    scored = predicted["ols"].notna()
    assert scored.sum() == 240
    assert_close(predicted[scored], whole.held_out_predictions()[scored], 1e-10)
    errors = predicted.sub(frame["y"], axis=0) ** 2
    ratio = errors["ols"].mean() / errors["additive"][scored].mean()
    assert_close(table.loc["ols", "loss"], ratio * errors["additive"].mean(), 1e-10)


@pytest.mark.parametrize(("bend", "seed"), [(0.0, 1), (0.15, 2), (0.3, 3)])
def test_racing_recommends_what_scoring_every_fold_does(bend, seed):
    frame = bowl(400, bend, seed)
    raced = lw.compare(frame, "y")
    assert raced.best_name_ == lw.compare(frame, "y", methods=list(raced.models_)).best_name_


@pytest.mark.parametrize(("n", "expected"), [(300, 10), (301, 5), (5000, 5), (5001, 3)])
def test_many_rows_get_fewer_folds_and_still_a_true_standard_error(n, expected):
    frame = bowl(n, 0.0)
    result = lw.compare(frame, "y", methods=["ols"])
    row = result.table().loc["ols"]
    errors = (result.held_out_predictions()["ols"] - frame["y"]) ** 2
    assert row["n_folds"] == expected
    assert_close(row["loss"], errors.mean(), 1e-10)
    assert 0.4 < row["std_error"] / errors.sem() < 1.8


def test_a_rare_class_keeps_ten_folds():
    frame = bowl(6000, 0.0).assign(y=np.arange(6000) % 400 == 0)
    assert lw.compare(frame, "y", methods=["lda"]).table()["n_folds"].max() == 10
