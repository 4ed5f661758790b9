"""Each flag reaches the argument that it stands for."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed, survey

import leastwise as lw

FORMULA = "y ~ age + dose"


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = survey().assign(count=np.arange(120) % 3 + 1, person=np.arange(120) // 4)
    data.to_csv("a.csv", index=False)
    return data


@pytest.mark.parametrize("stream", [[], ["--stream"]])
@pytest.mark.parametrize(
    ("flags", "estimator", "columns"),
    [
        ("--weights count", {}, {"weights": "count"}),
        (
            "--weights count --weight-type precision",
            {"weight_type": "precision"},
            {"weights": "count"},
        ),
        ("--cov-type HC3", {"cov_type": "HC3"}, {}),
        ("--cluster person", {"cov_type": "cluster"}, {"clusters": "person"}),
    ],
)
def test_flags_of_least_squares(cli, frame, flags, estimator, columns, stream):
    out = cli("fit", "a.csv", "--formula", FORMULA, "--json", *flags.split(), *stream).out
    table = lw.fit(FORMULA, frame, lw.LinearRegression(**estimator), **columns).coef_table()
    assert_close(list(json.loads(out)["std_errors"].values()), table["std_error"])
    assert not np.allclose(table["std_error"], lw.fit(FORMULA, frame).coef_table()["std_error"])


def test_firth(cli, frame):
    out = cli("fit", "a.csv", "--formula", "smoker ~ age", "--firth", "--json").out
    model = lw.fit("smoker ~ age", frame, lw.Logistic(firth=True))
    assert_close(json.loads(out)["coefficients"]["age"], model.coef_[0, 0])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--seed 7", {"random_state": 7}),
        ("--folds 4", {"cv": 4}),
        ("--cv-group person", {"cv_groups": "person"}),
        ("--time-ordered", {"time_ordered": True}),
    ],
)
def test_flags_of_the_folds(cli, frame, flags, options):
    out = cli(
        "compare", "a.csv", "--formula", FORMULA, "--methods", "ols", "--json", *flags.split()
    )
    result = lw.compare(frame, FORMULA, methods=["ols"], **options)
    usual = lw.compare(frame.drop(columns="person"), FORMULA, methods=["ols"])
    assert_close([row["loss"] for row in json.loads(out.out)["methods"]], result.table()["loss"])
    assert result.table()["loss"]["ols"] != usual.table()["loss"]["ols"]
    assert (result.leader_, result.n_rows_) == ("ols", 120)


def test_sheet_and_delimiter(cli, frame):
    with pd.ExcelWriter("a.xlsx") as book:
        frame[:10].to_excel(book, sheet_name="draft", index=False)
        frame.to_excel(book, sheet_name="final", index=False)
    frame.to_csv("a.txt", sep="~", index=False)
    expected = cli("fit", "a.csv", "--formula", FORMULA).out
    assert cli("fit", "a.xlsx", "--formula", FORMULA, "--sheet", "final").out == expected
    assert cli("fit", "a.txt", "--formula", FORMULA, "--delimiter", "~").out == expected


def test_the_decimal_mark_does_not_depend_on_the_columns_read(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.tsv").write_text("x\ty\n1.200\t1,2\n2.500\t2,5\n3.100\t3,1\n4.700\t4,7\n")
    cli("fit", "train.tsv", "--target", "y", "--method", "ridge", "--alpha", 0, "--save", "m.json")

    def predictions(*words, **options):
        return pd.read_csv(io.StringIO(cli("predict", "m.json", *words, **options).out)).prediction

    assert_close(predictions("train.tsv"), [1.2, 2.5, 3.1, 4.7])
    assert "--decimal" in cli("predict", "m.json", "-", stdin="x\n1.200\n", code=2).err
    assert_close(predictions("-", "--decimal", ",", stdin="x\n1.200\n"), [1.2])


def test_a_stream_keeps_the_decimal_mark_of_its_first_rows(tmp_path):
    (tmp_path / "1.tsv").write_text("x\ty\n1.500\t1,5\n2.500\t2,5\n")
    (tmp_path / "2.tsv").write_text("x\ty\n3.000\t3\n4.000\t4\n")
    assert_close(lw.fit_stream("y ~ x", tmp_path, lw.Ridge(0)).coef_, [0.001])


def test_each_interface_spells_an_option_its_own_way(cli, tmp_path):
    gappy = survey().assign(age=lambda frame: frame.age.mask(frame.index < 70))
    gappy.to_csv(tmp_path / "a.csv", index=False)
    said = {
        "--missing impute, or leave the emptiest columns out with --drop": cli(
            "fit", tmp_path / "a.csv", "--target", "y", code=2
        ).err,
        'missing="impute", or leave the emptiest columns out with "- name" in a formula': noticed(
            lambda: lw.fit("y ~ .", gappy)
        )[1],
        "use= keeps": noticed(lambda: lw.compare(gappy.assign(z=-gappy.y), "y", methods=[]))[1],
    }
    assert [advice for advice, text in said.items() if advice not in text] == []
