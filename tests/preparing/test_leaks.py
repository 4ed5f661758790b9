"""Row numbers, functions of the target, identifiers, copied rows and tables of counts."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, noticed, survey

import leastwise as lw

RNG = np.random.default_rng(0)
Y = survey()["y"]


def notices(frame, target="y", **options):
    return noticed(lambda: lw.compare(frame, target, methods=[], **options))[1]


def left_out(frame, source=lambda frame: frame, **options):
    result = noticed(lambda: lw.compare(source(frame), "y", methods=[], cv=3, **options))[0]
    return set(frame.columns) - {"y", *result.best_.feature_names_in_}


@pytest.mark.parametrize(
    "values",
    [
        np.arange(1, 121),
        np.arange(120.0)[::-1],
        np.delete(np.arange(1000, 1130), np.arange(5, 105, 10)),
        RNG.permutation(120),
        RNG.permutation(200)[:120],
    ],
    ids=["counting", "falling", "with-rows-removed", "shuffled", "sampled"],
)
def test_a_row_number_is_left_out_whatever_its_name(values):
    assert left_out(survey().assign(X=values)) == {"X"}


@pytest.mark.parametrize(("name", "first"), [("year", 1), ("Week", 0), ("X", 1890)])
def test_a_time_that_numbers_the_rows_stays(name, first):
    assert left_out(survey().assign(**{name: first + np.arange(120)})) == set()


@pytest.mark.parametrize(
    "leak",
    [
        np.exp(Y),
        (1 / Y).round(3),
        np.log(Y).mask(Y.index < 5),
        1 * (Y > 10),
        (Y - 9) ** 2,
        Y.round(),
        Y.mask(Y.index == 7, 3.0) * 2,
        survey()["age"].where(Y > 12),
        pd.cut(Y, 4, labels=list("dbca")).astype(str),
    ],
    ids=[
        "exp",
        "rounded-reciprocal",
        "log-with-gaps",
        "threshold",
        "square",
        "rounded",
        "with-a-slip",
        "filled-above",
        "named-bands",
    ],
)
@pytest.mark.parametrize(
    "source", [lambda f: f, lambda f: [f[:70], f[70:]]], ids=["whole", "stream"]
)
def test_a_function_of_the_target_is_left_out(leak, source):
    assert left_out(survey().assign(z=leak), source) == {"z"}


@pytest.mark.parametrize(
    "make",
    [
        lambda a, b, c: a + b + c,
        lambda a, b, c: a - b + c,
        lambda a, b, c: ((a + b + c) / 3).round(1),
        lambda a, b, c: 0.2 * a + 0.3 * b + 0.5 * c,
        lambda a, b, c: (a * b / c).round(2),
        lambda a, b, c: (a + b + c).mask(a.index < 2, 150),
    ],
    ids=["sum", "difference", "rounded-mean", "weighted-mean", "product", "sum-with-slips"],
)
def test_columns_that_make_the_target_are_left_out(make):
    parts = pd.DataFrame(np.random.default_rng(1).integers(20, 90, (120, 3)), columns=list("abc"))
    frame = survey().assign(**parts, y=make(parts["a"], parts["b"], parts["c"]))
    assert left_out(frame) == {"a", "b", "c"}
    assert left_out(frame, use=["a"]) == {"b", "c"}
    assert left_out(frame[["a", "b", "c", "y"]]) == set()  # nothing else would be left


@pytest.mark.parametrize(
    "leak",
    [
        Y,
        (Y > 10).map({True: "gold", False: "plain"}),
        pd.cut(Y, [-9, 7, 10, 12, 99], labels=list("abcd")).astype(str),
        survey()["dose"].where(Y > 10),
        survey()["dose"].where(Y > 10, 0),
        survey()["dose"].where((Y > 10) & (Y.index % 9 > 0), 0),
    ],
    ids=["its-source", "renamed", "finer", "filled-for-one", "zero-for-one", "spent-by-one"],
)
def test_a_column_that_gives_the_class_away_is_left_out(leak, cli, tmp_path):
    survey().assign(y=Y > 10, z=leak).to_csv(tmp_path / "a.csv", index=False)
    flags = tmp_path / "a.csv", "--target", "y"
    verdict = cli("compare", *flags, "--methods", "lda", "--folds", 3).out.split("The answer")[1]
    assert re.match(r"\s*Left out, since it would give the target away: 'z' ", verdict)
    assert "\n  z" not in cli("fit", *flags).out
    assert "Left out, since" not in cli("compare", *flags, "--methods", "lda", "--use", "z").out


def test_the_dates_between_which_the_target_is_the_time_are_left_out():
    start = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 120), unit="D")
    frame = survey().assign(start=start, end=start + pd.to_timedelta(Y.round(), unit="h"))
    assert left_out(frame.assign(y=60 * Y.round())) == {"start", "end"}


def test_one_slip_does_not_hide_a_cut():
    bands = pd.cut(Y, 3, labels=list("abc")).astype(str)
    assert left_out(survey().assign(z=bands.mask(Y.rank() == 4, "c"))) == {"z"}


def test_a_few_gaps_at_one_end_of_the_target_are_no_leak():
    assert left_out(survey().assign(dose=lambda f: f["dose"].mask(Y.rank() > 113))) == set()


def test_a_formula_keeps_its_leaks_and_the_verdict_says_so():
    result = noticed(lambda: lw.compare(survey().assign(z=-Y), "y ~ z + age", methods=["ols"]))[0]
    assert "uses 'z', which is a function of the target" in " ".join(str(result).split())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("n", [15, 60, 400])
def test_a_strong_honest_predictor_stays(seed, n):
    rng = np.random.default_rng(seed)
    frame = survey(n, seed).assign(x=rng.normal(size=n), g=rng.choice(["a", "b"], n))
    noise = rng.normal(size=n)
    for y in (
        frame["x"] + 0.03 * noise,
        7 * (frame["g"] == "a") + noise,
        frame["x"] + frame["dose"] + 0.05 * noise,
    ):
        assert left_out(frame.assign(y=y)) == set()
    assert left_out(frame.assign(y=frame["g"], g=noise + 9 * (frame["g"] == "a"))) == set()


def test_series_that_both_grow_with_time_are_not_functions_of_each_other():
    steps = np.random.default_rng(0).gamma(3, size=(2, 120))
    assert left_out(survey().assign(y=steps[0].cumsum(), people=steps[1].cumsum())) == set()


def test_ordinary_columns_raise_no_alarm():
    frame = survey().assign(
        salary=RNG.choice(np.arange(20_000, 90_000), 120, replace=False),
        extreme=Y.max() == Y,
        strong=Y + 0.3 * Y.std() * RNG.normal(size=120),
    )
    assert notices(frame.sort_values("salary")) == ""


@pytest.mark.parametrize("code", ["PC {}", "A/5. {}", "C{}", "{}B"])
@pytest.mark.parametrize("stream", [[], ["--stream"]])
def test_an_identifier_of_mostly_digits_is_left_out(code, stream, cli, tmp_path):
    tickets = [code.format(17000 + k) if k % 9 == 0 else str(30000 + k // 3) for k in range(120)]
    survey().assign(ticket=tickets).to_csv(tmp_path / "a.csv", index=False)
    assert "'ticket' is left out" in cli("fit", tmp_path / "a.csv", "--target", "y", *stream).err
    assert list(lw.read_table(tmp_path / "a.csv")["ticket"]) == tickets


@pytest.mark.parametrize("stray", ["{} kg", "about {}", "<{}"])
def test_a_quantity_with_stray_cells_is_still_refused(stray, cli, tmp_path):
    cells = [stray.format(500 + k) if k % 9 == 0 else str(300 + k) for k in range(120)]
    survey().assign(mass=cells).to_csv(tmp_path / "a.csv", index=False)
    assert "row 2 has" in cli("fit", tmp_path / "a.csv", "--target", "y", code=2).err


@pytest.mark.parametrize("n_copied", [40, 12])
def test_copied_rows_are_held_out_together(n_copied):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 31))).add_prefix("v")
    frame = pd.concat([noise, noise[:n_copied], noise[:n_copied]], ignore_index=True)
    result, said = noticed(lambda: lw.compare(frame, "v0", methods=["ols", "ridge"]))
    assert f"{3 * n_copied} of {len(frame)} rows repeat" in said
    assert result.best_name_ == "baseline"
    assert result.table()["r2"].max() < 0.1
    assert "flatters" in notices(frame, "v0", time_ordered=True)


def doses():
    alive = np.array([6, 9, 13, 17, 24, 29, 31, 35])
    return pd.DataFrame(
        {"dose": np.tile(np.arange(8.0), 2), "y": np.repeat([1, 0], 8), "n": [*alive, *40 - alive]}
    )


def test_a_table_of_counts_is_judged_as_its_subjects():
    table = doses()
    subjects = table.loc[table.index.repeat(table["n"])].drop(columns="n")
    counted, said = noticed(lambda: lw.compare(table, "y", weights="n", methods=["logistic"]))
    listed, other = noticed(lambda: lw.compare(subjects, "y", methods=["logistic"]))
    assert counted.best_name_ == listed.best_name_ == "logistic"
    assert_close(counted.table()["loss"], listed.table()["loss"], 0.02)
    assert_close(counted.best_.coef_table(), listed.best_.coef_table())
    assert (counted.n_rows_, "320 subjects" in said, "repeat" in other) == (16, True, False)


def test_counts_of_noise_do_not_pass_for_skill():
    def verdict(seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"g": list("abcdef") * 2, "y": np.repeat([0, 1], 6)})
        table["n"] = rng.poisson(30, 12)
        result = noticed(lambda: lw.compare(table, "y", weights="n", methods=["logistic"]))[0]
        return result.best_name_

    assert sum(verdict(seed) != "baseline" for seed in range(10)) <= 2


def test_survey_weights_are_not_dealt_to_folds():
    frame = survey().assign(people=RNG.integers(100, 900, 120))
    result, said = noticed(lambda: lw.compare(frame, "y", weights="people", methods=["ols"]))
    scaled = frame.assign(people=frame["people"] / 1000)
    expected = noticed(lambda: lw.compare(scaled, "y", weights="people", methods=["ols"]))[0]
    assert "held out whole" in said
    assert_close(result.table()["loss"], expected.table()["loss"])


def test_huge_whole_weights_point_to_precision(cli, tmp_path):
    survey().assign(people=RNG.integers(100, 900, 120)).to_csv(tmp_path / "a.csv", index=False)
    command = "fit", tmp_path / "a.csv", "--target", "y", "--weights", "people"
    assert "precision" in cli(*command).err
    assert "precision" not in cli(*command, "--weight-type", "precision").err
    assert noticed(lambda: lw.fit("y ~ dose", doses(), weights="n"))[1] == ""
