"""Comparisons of rows that share a subject, or follow one another in time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")
FEW = ["lasso", "additive"]


def normal(rng, n, p):
    return pd.DataFrame(rng.normal(size=(n, p))).add_prefix("x")


def visits(seed=0, n_subjects=60):
    """Ten rows for each patient. Of the four columns that describe one, only x0 matters."""
    rng = np.random.default_rng(seed)
    subject = np.arange(10 * n_subjects) // 10
    d = normal(rng, n_subjects, 4).iloc[subject].reset_index(drop=True)
    d["dose"] = rng.normal(size=len(d))
    d["y"] = (
        d["x0"] + d["dose"] + rng.normal(size=n_subjects)[subject] + 0.3 * rng.normal(size=len(d))
    )
    return d.assign(patient=1000 + rng.permutation(n_subjects)[subject])


def series(seed, drift, trend=0.0):
    rng = np.random.default_rng(seed)
    d = normal(rng, 700, 2).assign(day=pd.date_range("2020-01-01", periods=700))
    return d.assign(
        y=2 * d["x0"]
        + drift * rng.normal(size=700).cumsum()
        + trend * d.index
        + 0.5 * rng.normal(size=700)
    )


def error(model, d):
    return np.sqrt(np.mean((model.predict(d) - d["y"]) ** 2))


def covered(model, d):
    bands = model.predict_interval(d)
    return d["y"].between(bands["lower"], bands["upper"]).mean()


def words(result):
    return " ".join(str(result).split())


def subjects_of(d, target="y", **settings):
    result = lw.compare(d, target, methods=["ols"], **settings)
    return next((each for each in result.notices_ if "subjects" in each), "")


@pytest.mark.parametrize("dropped", [[], ["patient"]])
def test_known_and_new_subjects_get_their_own_errors_and_intervals(dropped):
    found = []
    for seed in range(6):
        d = visits(seed, 200).drop(columns=dropped)
        is_new, is_later = d.index >= 600, d.index % 10 >= 7
        result = lw.compare(d[~is_new & ~is_later], "y", methods=FEW)
        model, new, known = result.best_, d[is_new], d[~is_new & is_later]
        claimed = np.sqrt(result.table()["loss"][result.best_name_])
        found.append(
            [
                error(model, new) / claimed,
                error(model, known),
                covered(model, new),
                covered(model, known),
            ]
        )
    ratio, known_error, *coverage = np.mean(found, axis=0)
    assert 0.85 < ratio < 1.15
    assert known_error < 0.38
    assert_allclose(coverage, 0.95, atol=0.035)
    assert "For a new subject" in words(result)
    assert "For a known subject" in words(result)
    assert "patient" not in " ".join(model.coef_names_)


def test_evidence_allows_for_the_subjects():
    p_values = []
    for seed in range(10):
        models = lw.compare(visits(seed), "y", methods=["ols", "additive"]).models_
        useless = ["x1", "x2", "x3"]
        p_values += [*models["ols"].coef_table()["p_value"][useless]]
        p_values += [*models["additive"].term_tests()["p_value"].reindex(useless, fill_value=1.0)]
    assert np.mean(np.array(p_values) < 0.05) < 0.12


def test_a_saved_model_knows_its_subjects_but_holds_no_row(cli, tmp_path):
    file, rows = tmp_path / "model.json", tmp_path / "rows.csv"
    d = visits().round(5)[9:]
    d["patient"] = d["patient"].map("P{}".format)
    for table in (d, d.drop(columns="patient")):
        model = lw.compare(table, "y", methods=["lasso"]).best_
        lw.save(model, file)
        assert d["patient"].iloc[0] not in file.read_text()  # the one with a single row
        assert sum(str(value) in file.read_text() for value in d["x1"].unique()) < 3
        table.to_csv(rows, index=False)
        cli("predict", file, rows, "--output", tmp_path / "out.csv")
        names = ["prediction", "lower", "upper"]
        assert_allclose(
            pd.read_csv(tmp_path / "out.csv")[names],
            model.predict_interval(table)[names],
            1e-6,
            1e-8,
        )
        assert error(model, table) < 0.35
    model = lw.compare(d, "y", methods=["lasso"]).best_
    assert_allclose(
        model.predict(d.drop(columns="patient")), model.predict(d.assign(patient="new"))
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_known_subject_helps_to_tell_classes(n_classes):
    d = visits(1)
    d["y"] = pd.qcut(d["y"], n_classes, labels=list("abc")[:n_classes]).astype(str)
    later = d[d.index % 10 >= 7]
    result = lw.compare(d.drop(later.index), "y", methods=["logistic-lasso"])
    chances = (result.best_.predict_proba(each) for each in (later, later.assign(patient=0)))
    known, new = (log_loss(later["y"], each) for each in chances)
    assert known < 0.9 * new
    assert "For a known subject" in words(result)


def test_counts_and_amounts_gain_from_a_known_subject():
    d = visits(2)
    rng = np.random.default_rng(0)
    later = d.index % 10 >= 7
    for y, settings in (
        (rng.poisson(np.exp(1 + d["y"] / 2)), {"family": "poisson"}),
        (np.exp(d["y"] / 2), {"methods": FEW}),
    ):
        table = d.assign(y=y)
        model = lw.compare(table[~later], "y", **settings).best_
        assert error(model, table[later]) < 0.8 * error(model, table[later].assign(patient=0))
        assert covered(model, table[later]) > 0.88


def test_which_columns_are_taken_for_subjects():
    d = visits()
    plain = d.drop(columns=["x1", "x2", "x3"])
    assert "'patient' repeats, as if it named 60" in subjects_of(
        plain.sample(frac=1, random_state=0)
    )
    assert "'patient' repeats, as if it named 60" in subjects_of(plain, "y ~ dose")
    assert "'patient' repeats, as if it named 60" in subjects_of(plain, drop=["patient"])
    assert "'q' repeats, as if it named 60" in subjects_of(d.rename(columns={"patient": "q"}))
    panel = plain.assign(patient=plain["patient"].map("L{}".format), year=2000 + d.index % 10)
    assert "'land' repeats, as if it named 60" in subjects_of(
        panel.rename(columns={"patient": "land"})
    )
    assert "repeat together" in subjects_of(d.drop(columns="patient").round(1))
    assert "'fcode' repeats" in subjects_of(plain.rename(columns={"patient": "fcode"}))
    ages = d[["dose"]].assign(age=d.index // 10, year=d.index % 10)
    assert not subjects_of(ages.assign(y=d["dose"] + (ages["age"] - 30) ** 2 / 100))
    assert not subjects_of(plain, use=["patient"])
    assert not subjects_of(plain.assign(site=d.index % 20), cv_groups="site")


def test_independent_rows_have_no_subjects():
    rng = np.random.default_rng(0)
    d = normal(rng, 3000, 3)
    age, job = rng.integers(18, 90, 3000), rng.integers(200, size=3000)
    d = d.assign(
        age=age, born=2020 - age, squared=(age - 50) ** 2, school=rng.integers(5, 20, 3000),
        height=(170 + 9 * d["x0"]).round(), weight=(70 + 9 * d["x0"] + 2 * d["x1"]).round(),
        job=job, prestige=rng.integers(40, size=200)[job], y=d["x2"] + rng.normal(size=3000),
    )  # fmt: skip
    d["bmi"] = (d["weight"] / d["height"] ** 2 * 1e4).round(1)
    assert not subjects_of(d)
    assert not subjects_of(d.assign(customer_id=rng.integers(900, size=3000)))
    assert "repeat together" not in subjects_of(pd.concat([d[:300]] * 3))


def test_an_identifier_is_no_quantity_in_a_fit_or_on_a_stream(cli, tmp_path):
    d = visits()
    d.to_csv(tmp_path / "rows.csv", index=False)
    assert (
        "patient[T."
        in cli("fit", tmp_path / "rows.csv", "--target", "y", "--drop", "x0,x1,x2,x3").out
    )
    streamed = lw.compare([d[:300], d[300:]], "y", methods=["ols"])
    assert "patient" not in streamed.models_["ols"].coef_names_
    in_memory = lw.compare(d, "y", methods=["ols"]).table()["loss"]["ols"]
    assert streamed.table()["loss"]["ols"] == pytest.approx(in_memory, rel=0.1)


def test_later_rows_get_the_errors_that_later_rows_had():
    near, far = [], []
    for seed in range(8):
        d = series(seed, 0.3)
        result = lw.compare(d[:500], "y", methods=FEW)
        near.append(covered(result.best_, d[500:550]))
        far.append(covered(result.best_, d[650:]))
    assert min(np.mean(near), np.mean(far)) > 0.85
    assert "On later rows" in words(result)
    widths = result.best_.predict_interval(d).eval("upper - lower")
    assert widths[650:].min() > widths[500:510].min() > widths[:500].min()


@pytest.mark.parametrize("method", ["lasso", "additive"])
def test_a_trend_is_extended_only_where_that_did_better(method, tmp_path):
    def rise(d):
        result = lw.compare(d[:300], "y", methods=[method])
        lw.save(result.best_, tmp_path / "model.json")
        later = d[:2].assign(x0=0, x1=0, day=pd.to_datetime(["2020-11-01", "2021-05-02"]))
        assert_allclose(
            lw.load(tmp_path / "model.json").predict_interval(later),
            result.best_.predict_interval(later),
        )
        return np.diff(result.best_.predict(later)).item(), "trend is not extended" in words(result)

    steady = series(0, 0.0, 0.02)
    assert rise(steady) == (pytest.approx(0.02 * 182, rel=0.05), False)
    levelled = steady.assign(
        y=steady["y"] - 0.02 * steady.index + 0.05 * np.minimum(steady.index, 120)
    )
    change, is_said = rise(levelled)
    assert change == pytest.approx(0, abs=1e-9)
    assert is_said or method == "additive"  # whose curve is level anyway


def test_in_time_order_a_glm_has_held_out_intervals():
    rng = np.random.default_rng(0)
    d = normal(rng, 500, 2)
    d["y"] = rng.poisson(np.exp(4 + 0.3 * d["x0"] + np.repeat(rng.normal(scale=0.3, size=25), 20)))
    result = lw.compare(d, "y", family="poisson", time_ordered=True, methods=["glm"])
    held_out = result.held_out_predictions()["glm"].dropna()
    bands = result.models_["glm"].predict_interval(d).loc[held_out.index]
    moved = d["y"][held_out.index] - held_out + bands["prediction"]
    assert moved.between(bands["lower"], bands["upper"]).mean() > 0.93
