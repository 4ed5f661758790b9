import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, survey
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def test_formulas_and_estimators_share_rows_and_folds():
    frame = survey().set_axis(np.arange(120)[::-1] // 2)
    frame["dose"], frame["noise"] = frame["dose"].mask(frame["age"] > 65), np.nan
    methods = {
        "small": "y ~ age",
        "large": "y ~ age + log(dose) + site",
        "shrunk": ("y ~ age + dose", lw.Lasso(0.2)),
        "theirs": ("y ~ age + dose", linear_model.Lasso(0.2, tol=1e-12)),
    }
    result, rows = (
        lw.compare(frame, "y", methods=methods, cv=4, missing="drop"),
        frame.dropna(subset="dose"),
    )
    found, folds = result.held_out_predictions(), KFold(4, shuffle=True, random_state=0)
    assert list(found.columns) == ["baseline", *methods]
    assert found.index.equals(rows.index)
    for name in ("small", "large"):
        assert_close(
            found[name], cross_val_predict(lw.fit(methods[name], rows), rows, rows["y"], cv=folds)
        )
    assert_close(found["shrunk"], found["theirs"], 1e-6)
    assert_close(
        found.sub(rows["y"].to_numpy(), axis=0).pow(2).mean(), result.table()["loss"][found.columns]
    )
    assert result.best_name_ == "large"
    assert_close(result.best_.coef_table(), lw.fit(methods["large"], rows).coef_table())
    assert "Recommended: large" in result.to_html()


def test_another_librarys_model_can_win_and_be_used(tmp_path):
    frame = survey(300)
    frame["y"] = 5.0 * ((frame["age"] > 45) ^ (frame["smoker"] == "yes")) + frame["noise"] / 10
    forest = RandomForestRegressor(10, random_state=0)
    result = lw.compare(frame, "y", methods={"forest": forest, "line": "lasso"}, cv=3)
    assert result.best_name_ == "forest"
    assert not hasattr(forest, "estimators_")
    assert result.best_.score(frame, frame["y"]) > 0.95
    assert result.best_.predict_interval(frame).shape == (300, 3)
    assert "<h3>age</h3>" in result.to_html()
    with pytest.raises(lw.InputError, match="own estimators"):
        lw.save(result.best_, tmp_path / "model.json")


@pytest.mark.parametrize("target", ["smoker", "site"])
def test_a_pipeline_that_encodes_levels_itself_with_weights(target):
    frame, other = (
        survey().assign(w=np.linspace(1, 2, 120)),
        {"smoker": "site", "site": "smoker"}[target],
    )
    encoding = make_column_transformer(
        (OneHotEncoder(drop="first"), [other]), remainder="passthrough"
    )
    theirs = make_pipeline(
        encoding, linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    )
    result = lw.compare(frame, target, methods={"a": lw.Logistic(), "b": theirs}, weights="w", cv=3)
    found = result.held_out_predictions()
    assert np.shape(found["a"]) == ((120,) if target == "smoker" else (120, 3))
    assert_close(found["a"], found["b"], 1e-6)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"a": "age ~ dose"}, "predicts 'age'"),
        ({"a": lw.Lasso()}, "this is classification"),
        ({"a": LinearSVC()}, "no probabilities"),
        ({"a": (lw.Logistic(), "smoker ~ age")}, "must be a formula"),
        ({"baseline": "smoker ~ age"}, "cannot be called"),
        ({"a": "smoker ~ agee"}, "no column 'agee'"),
    ],
)
def test_a_bad_model_is_named(methods, message):
    with pytest.raises(lw.InputError, match=message):
        lw.compare(survey(), "smoker", methods=methods)


def test_held_out_predictions_in_time_and_for_a_table_of_counts():
    found = lw.compare(
        survey(), "y", methods=["ols"], cv=4, time_ordered=True
    ).held_out_predictions()
    assert list(found["ols"].isna()) == [True] * 40 + [False] * 80
    counts = pd.DataFrame({"arm": list("aabb"), "cured": ["no", "yes"] * 2, "n": [80, 20, 30, 70]})
    found = lw.compare(counts, "cured", weights="n", methods=["logistic"]).held_out_predictions()
    assert_close(found["logistic"], [0.2, 0.2, 0.7, 0.7], 0.03)


def test_a_model_that_cannot_predict_is_left_out_and_the_result_pickles():
    with pytest.warns(
        lw.DataWarning, match="far is left out: KNeighborsRegressor could not predict"
    ):
        result = lw.compare(
            survey(), "y", methods={"far": KNeighborsRegressor(100), "l": "lasso"}, cv=3
        )
    assert str(pickle.loads(pickle.dumps(result))) == str(result)
