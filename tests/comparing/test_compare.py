import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, regression, survey
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def held_out_loss(frame, pairs, fit):
    errors = [frame["y"].iloc[test] - fit(train).predict(frame.iloc[test]) for train, test in pairs]
    return np.mean(np.concatenate(errors) ** 2)


def test_scores_equal_nested_cross_validation_done_by_refitting():
    frame = survey().drop(columns="site")
    table = lw.compare(frame, "y", methods=["ols", "lasso"], cv=4).table()
    pairs = list(KFold(4, shuffle=True, random_state=0).split(frame))

    grid = lw.fit("y ~ .", frame, lw.LassoCV(standardize=True)).alphas_

    def lasso(train):
        cells = [np.isin(train, test) for _, test in pairs]
        inner = [(np.flatnonzero(~cell), np.flatnonzero(cell)) for cell in cells if cell.any()]
        return lw.fit(
            "y ~ .", frame.iloc[train], lw.LassoCV(alphas=grid, cv=inner, standardize=True)
        )

    assert_close(table.loc["lasso", "loss"], held_out_loss(frame, pairs, lasso))
    assert_close(
        table.loc["ols", "loss"],
        held_out_loss(frame, pairs, lambda t: lw.fit("y ~ .", frame.iloc[t])),
    )
    assert table.loc["baseline", ["r2", "n_terms"]].tolist() == [0, 0]


def test_transforms_and_fills_are_learnt_from_each_training_set():
    frame, formula = survey(), "y ~ bs(age, df=5) + dose"
    frame.loc[::7, "dose"] = np.nan
    pairs, errors = KFold(3, shuffle=True, random_state=0).split(frame), []
    for train, test in pairs:
        filled = frame.fillna({"dose": frame["dose"].iloc[train].quantile(0.5, "lower")})
        errors.append(
            frame["y"].iloc[test] - lw.fit(formula, filled.iloc[train]).predict(filled.iloc[test])
        )
    result = lw.compare(frame, formula, methods=["ols"], cv=3, missing="impute")
    assert_close(result.table().loc["ols", "loss"], np.mean(np.concatenate(errors) ** 2))
    assert np.isfinite(result.best_.predict(frame)).all()


def test_groups_and_time_shape_the_folds():
    frame = survey().assign(subject=np.arange(120) // 6)

    def ols(train):
        return lw.fit("y ~ . - subject", frame.iloc[train])

    grouped = lw.compare(frame, "y", methods=["ols"], cv=4, cv_groups="subject").table()
    pairs = GroupKFold(4, shuffle=True, random_state=0).split(frame, groups=frame["subject"])
    assert_close(grouped.loc["ols", "loss"], held_out_loss(frame, pairs, ols))
    ordered = lw.compare(frame, "y", methods=["ols"], cv=4, time_ordered=True, drop=["subject"])
    pairs = [(np.arange(start), np.arange(start, start + 20)) for start in range(40, 120, 20)]
    assert_close(ordered.table().loc["ols", "loss"], held_out_loss(frame, pairs, ols))


def test_misleading_columns_get_notices():
    frame = survey()
    frame = frame.assign(
        customer_id=np.arange(120),
        remark=[f"note {k} here" for k in range(120)],
        copy=frame["age"],
        leak=frame["y"] * 2,
        unit=1,
        day="2024-01-05",
        sparse=frame["dose"].mask(frame.index < 30) ** 2,
    )
    result = lw.compare(frame, "y", methods=["lasso"], cv=3)
    notices = "\n".join(result.notices_)
    for expected in (
        "'customer_id', 'remark' are left out", "'copy' is a duplicate of 'age'",
        "'leak' is a function of the target", "'unit', 'day' are constant", "'sparse' (30)",
    ):  # fmt: skip
        assert expected in notices
    assert "'leak'" in result.notices_[0]
    assert not {"customer_id", "remark", "leak"} & set(result.best_.feature_names_in_)


def test_the_command_line_reads_text_and_gaps(cli, tmp_path):
    frame = survey()
    frame.loc[[3, 9], "age"], frame.loc[5, "site"] = np.nan, None
    frame.to_csv(tmp_path / "data.csv", index=False, na_rep="NA")
    result = cli("compare", tmp_path / "data.csv", "--target", "Y", "--json", "--folds", 4)
    answer = json.loads(result.out)
    assert answer["n_rows"] == 120
    assert "'age' (2), 'site' (1)" in result.err
    names = {method["name"] for method in answer["methods"]}
    assert {"ols", "ridge", "lasso", "elastic-net", "baseline", answer["best"]} <= names
    fit = json.loads(
        cli("fit", tmp_path / "data.csv", "--target", "y", "--method", "ols", "--json").out
    )
    expected = lw.fit("y ~ .", frame).coef_table()["estimate"]
    assert list(fit["coefficients"]) == list(expected.index)
    assert_close(list(fit["coefficients"].values()), expected)


def test_the_example_prints_tables(cli):
    out = cli("compare", "example:diabetes", "--folds", 3).out
    assert all(word in out for word in ("Recommended", "MSE", "R²", "elastic-net", "bmi"))
    assert "alpha = 5" in cli("fit", "example:diabetes", "--method", "lasso", "--alpha", 5).out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "example:diabetes", "--target", "bmii"], "Did you mean 'bmi'"),
        (["compare", "example:diabetes", "--folds", 500], "500 folds need"),
        (["compare", "example:diabetes", "--folds", 2], "3 or more"),
        (["compare", "absent.csv", "--target", "y"], "Cannot read absent.csv"),
        (["fit", "example:diabetes", "--method", "forest"], "no method 'forest'"),
        (["fit", "example:diabetes", "--method", "ols", "--alpha", 1], "takes no --alpha"),
    ],
)
def test_bad_input_exits_with_2(cli, arguments, message):
    result = cli(*arguments, code=2)
    assert message in result.err
    assert not result.out


@pytest.mark.parametrize("name", ["iris", "wine", "breast-cancer"])
def test_a_separated_fit_is_marked_and_never_recommended(cli, name):
    result = cli("compare", f"example:{name}", "--folds", 3, "--json")
    answer = json.loads(result.out)
    methods = {method["name"]: method for method in answer["methods"]}
    assert "treated as" in result.err
    assert methods["logistic"]["separated"]
    assert "logistic" not in answer["contenders"]
    assert methods[answer["best"]]["accuracy"] > 0.9


def test_class_scores_equal_those_of_refits():
    frame = survey().assign(y=lambda f: f["y"] + 3 * f["noise"] > 9).drop(columns="noise")
    row = lw.compare(frame, "y", methods=["logistic"], cv=4).table().loc["logistic"]
    scores = []
    for train, test in StratifiedKFold(4, shuffle=True, random_state=0).split(frame, frame["y"]):
        chances = lw.fit("y ~ .", frame.iloc[train], lw.Logistic()).predict_proba(frame.iloc[test])[
            :, 1
        ]
        truth = frame["y"].iloc[test]
        scores.append(
            [
                log_loss(truth, chances),
                np.mean((chances > 0.5) == truth),
                roc_auc_score(truth, chances),
            ]
        )
    assert_close(row[["loss", "accuracy", "auc"]], np.mean(scores, axis=0))


def test_the_task_and_the_methods_follow_the_data():
    frame = survey().assign(grade=np.arange(120) % 4)
    result = lw.compare(frame.drop(columns="y"), "grade", cv=3)
    assert 'task="classification"' in result.notices_[0]
    assert "group-lasso" in result.models_
    assert lw.compare(
        frame, "grade", task="classification", methods=["lda"], cv=3
    ).classes_.tolist() == [0, 1, 2, 3]
    with pytest.raises(lw.InputError, match="Class 'abroad' has too few rows"):
        lw.compare(frame.assign(site=frame["site"].mask(frame.index == 0, "abroad")), "site")
    X, y = regression(30, 60)
    wide = lw.compare(pd.DataFrame(X).add_prefix("x").assign(y=y), "y", cv=3)
    assert any(notice.startswith("best-subset and bayes are left out") for notice in wide.notices_)
    assert "backward" not in wide.models_
