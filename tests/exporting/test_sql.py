"""The query, run by each database, gives what `leastwise predict` does."""

import io
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.DataWarning")
ODD = ["O'Hara", 'say "hi"', "a\\b; --", "Élan %s ?", "two\nlines"]


def shop(n, seed, first_day="2019-01-01", n_days=1100):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.lognormal(3, 0.5, n),
            "age": rng.integers(18, 80, n),
            "debt": np.where(rng.random(n) < 0.15, np.nan, rng.gamma(2, 10, n)),
            "score": np.where(rng.random(n) < 0.1, -999, rng.normal(50, 10, n).round(1)),
            "region": rng.choice(["north", "south", "east", None], n),
            "town": [f"town {k}" for k in rng.zipf(1.25, n) % 400],
            "owner": rng.random(n) < 0.4,
            "sold": pd.Timestamp(first_day) + pd.to_timedelta(rng.integers(0, n_days * 24, n), "h"),
            "years": rng.uniform(0.2, 2, n),
        }
    )
    when = frame["sold"].dt
    signal = (
        np.sin(frame["age"] / 9)
        + np.log(frame["size"]) / 2
        + frame["debt"].isna()
        + 0.5 * frame["owner"]
    )
    signal += (frame["region"] == "north") * frame["size"] / 20 + frame["score"].clip(0) / 50
    signal += (
        np.cos(when.dayofyear / 58)
        + (when.dayofweek > 4)
        + when.hour / 20
        + 3 * (when.day == 13) * (when.month < 7)
    )
    signal += frame["town"].str.len() % 2 + (when.year - 2019) / 3
    return frame, ((signal - signal.mean()) / signal.std()).to_numpy(), rng


def with_targets(n, seed):
    frame, signal, rng = shop(n, seed)
    return frame.assign(
        y=signal + rng.normal(0, 0.2, n),
        price=np.exp(4 + signal + rng.normal(0, 0.1, n)),
        bad=rng.random(n) < 1 / (1 + np.exp(1 - 2 * signal)),
        grade=np.array(ODD[:3])[np.digitize(signal + rng.normal(size=n), [-0.5, 0.5])],
        claims=rng.poisson(frame["years"] * np.exp(signal / 2)),
        patient=rng.integers(0, 60, n),
    )


TRAIN = with_targets(3000, 0)
TRAIN["paid"] = TRAIN["y"] + np.sin(TRAIN["patient"] * 7.0)
TARGETS = ["y", "price", "bad", "grade", "claims", "paid", "patient"]
FILLED = TRAIN.dropna()


def new_rows():
    frame = shop(150, 1, "2021-06-01", 400)[0].assign(patient=np.arange(150) % 70)
    frame.loc[0, ["region", "town"]] = "west", "nowhere"
    frame.loc[1, "region"] = " NORTH"
    frame.loc[2, ["size", "sold"]] = np.nan, pd.NaT
    frame.loc[3, "size"] = -4.0
    frame.loc[4, "size"] = 900.0
    frame.loc[5, "years"] = 0.0
    return frame


def compared(target, *kept, **options):
    data = TRAIN.drop(columns=[k for k in TARGETS if k not in (target, *kept)])
    return lw.compare(data, target, cv=3, **options).best_


MODELS = {
    "additive": lambda: compared("y", methods=["additive"]),
    "lasso": lambda: compared("y", methods=["lasso"], weights="years"),
    "multiplied": lambda: compared("price", methods=["additive"], drop=["sold"]),
    "two classes": lambda: compared("bad", methods=["logistic-additive"]),
    "three classes": lambda: compared("grade", methods=["logistic-additive"], drop=["sold"]),
    "rates": lambda: compared(
        "claims", methods=["glm-lasso"], family="poisson", offset="log(years)"
    ),
    "subjects": lambda: compared("paid", "patient", methods=["ols"], drop=["town"]),
    "transforms": lambda: lw.fit(
        "y ~ log(size) * region + sqrt(size) + poly(age, 3) + I(debt / size) + I(age > 40):owner"
        " + scale(score) + cut(debt, c(-Inf, 10, 30, Inf)) + I(age % 7) + I(years**1.5)", FILLED,
    ),
    "splines": lambda: lw.fit(
        "y ~ bs(size, df=5) + ns(age, df=3):owner + cr(debt, df=4) + C(region, Sum) + C(age // 20)",
        FILLED, lw.Ridge(),
    ),
    "gaps": lambda: lw.fit("y ~ debt * region + sold", TRAIN, missing="keep", weights="years"),
    "imputed": lambda: lw.fit(
        "bad ~ debt + region + owner", TRAIN, lw.Logistic(), missing="impute", positive_class=False
    ),
    "mixed": lambda: lw.fit("paid ~ size + (1 + years | patient) + (1 | region)", FILLED),
    "absorbed": lambda: lw.fit("claims ~ size | patient + region", FILLED, lw.GLM()),
    "quantiles": lambda: lw.fit("y ~ size + region", FILLED, lw.Quantile([0.45, 0.5, 0.55])),
    "ordinal": lambda: lw.fit("cut(y, c(-9, -1, 0, 1, 9)) ~ age + region", FILLED, lw.Ordinal()),
    "cox": lambda: lw.fit("Surv(price, bad) ~ age + region + strata(owner)", FILLED),
    "frame": lambda: lw.LDA().fit(FILLED[["age", "region", "owner"]], FILLED["grade"]),
}  # fmt: skip


@cache
def model_named(name):
    with warnings.catch_warnings(action="ignore"):
        return MODELS[name]()


def predicted(cli, folder, model, frame, *flags):
    lw.save(model, folder / "model.json")
    frame.to_parquet(folder / "rows.parquet")
    out = cli(
        "predict",
        folder / "model.json",
        folder / "rows.parquet",
        "--unknown-levels",
        "typical",
        *flags,
    ).out
    return pd.read_csv(io.StringIO(out), float_precision="round_trip").drop(columns="note")


def assert_same(found, expected):
    for name in found:
        if expected[name].dtype.kind == "f":
            np.testing.assert_allclose(
                found[name].astype(float), expected[name], 1e-9, 1e-9, err_msg=name
            )
        else:
            assert found[name].astype(str).tolist() == expected[name].astype(str).tolist()


@pytest.mark.xdist_group("sql")
@pytest.mark.parametrize("name", MODELS)
def test_the_query_gives_what_predict_does(database, cli, tmp_path, name):
    model, frame = model_named(name), new_rows()
    expected = predicted(cli, tmp_path, model, frame)
    found = database.run(lw.load(tmp_path / "model.json").to_sql("data", database.dialect), frame)
    assert list(found) == list(expected)[: 1 if name in ("mixed", "cox") else None]
    assert_same(found, expected)
    assert found.iloc[:, 0].notna().all()


@pytest.mark.xdist_group("sql")
def test_those_models_have_every_kind_of_term_and_interval():
    additive, subjects = (model_named(name)._result for name in ("additive", "subjects"))
    assert {"curve", "pair", "levels", "labels"} <= {shape.kind for shape in additive.shapes}
    assert additive.encoder.columns["town"].is_pooled
    assert additive.encoder.columns["score"].codes
    assert additive.later_errors is not None
    assert subjects.known_errors is not None
    assert model_named("multiplied")._result.family.link == "log"


def test_names_and_levels_stay_text(database, cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {ODD[0]: rng.choice(ODD, 200), ODD[1]: rng.normal(size=200), ODD[2]: rng.normal(size=200)}
    )
    model = lw.Logistic().fit(frame, rng.choice(ODD[:2], 200))
    table = 'loans"; drop table x; --'
    found = database.run(model.to_sql(table, database.dialect, keep=[ODD[0]]), frame, table)
    assert found[ODD[0]].tolist() == frame[ODD[0]].tolist()
    assert found["prediction"].tolist() == model.predict(frame).tolist()
    np.testing.assert_allclose(
        found[f"probability_{ODD[1]}"], model.predict_proba(frame)[:, 1], 1e-9
    )


def test_a_table_of_text_is_read_as_its_file_is(database, cli, tmp_path):
    rng = np.random.default_rng(0)
    loan, rate = rng.integers(500, 90_000, 300), rng.integers(10, 250, 300) / 10
    frame = pd.DataFrame(
        {
            "loan": [f"${each:,}" for each in loan],
            "rate": [f"{each}%" if k % 9 else "NA" for k, each in enumerate(rate)],
            "zone": rng.choice(["01", "02", "10"], 300),
            "y": (loan / 1e4 + rate / 5 + rng.normal(size=300)).round(3),
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    cli(
        "compare",
        tmp_path / "a.csv",
        "--target",
        "y",
        "--methods",
        "ols",
        "--save",
        tmp_path / "m.json",
    )
    query = cli("export", tmp_path / "m.json", "--dialect", database.dialect).out
    expected = pd.read_csv(io.StringIO(cli("predict", tmp_path / "m.json", tmp_path / "a.csv").out))
    assert_same(database.run(query, frame), expected)
    assert_same(database.run(query, frame.astype({"zone": int})), expected)
    with pytest.raises(Exception, match="12k"):
        database.run(query, frame.assign(loan="12k"))


def test_a_logarithm_a_threshold_and_a_zone(database, cli, tmp_path):
    train = FILLED.assign(sold=FILLED["sold"].dt.tz_localize("UTC"))
    frame = train[["size", "sold"]][:50].reset_index(drop=True)
    logged = lw.fit("log(price) ~ size + sold", train)
    query = logged.to_sql("data", database.dialect, original_scale=True)
    assert_same(
        database.run(query, frame), predicted(cli, tmp_path, logged, frame, "--original-scale")
    )
    classes = lw.fit("bad ~ size", train, lw.Logistic())
    query = classes.to_sql("data", database.dialect, threshold=0.3)
    assert_same(
        database.run(query, frame), predicted(cli, tmp_path, classes, frame, "--threshold", 0.3)
    )


def test_an_array_has_the_columns_x0_and_so_on(database):
    X = np.random.default_rng(0).normal(size=(80, 300))
    model = lw.Ridge().fit(X, X[:, :2])
    found = database.run(model.to_sql("data", database.dialect), pd.DataFrame(X).add_prefix("x"))
    np.testing.assert_allclose(found, model.predict(X), 1e-9, 1e-12)


def test_what_cannot_be_written_is_refused_by_name():
    with pytest.raises(lw.InputError, match="The probit link cannot"):
        lw.fit("bad ~ size", FILLED, lw.GLM("binomial", link="probit")).to_sql("t")
    with pytest.raises(lw.InputError, match="offset that was given as numbers"):
        lw.GLM().fit(FILLED[["size"]], FILLED["claims"], offset=np.log(FILLED["years"])).to_sql("t")
    tree = lw.compare(FILLED, "y ~ size", methods={"tree": DecisionTreeRegressor()}, cv=3)
    with pytest.raises(lw.InputError, match="another library"):
        tree.models_["tree"].to_sql("t")
    with pytest.raises(lw.InputError, match="dialect must be one of"):
        lw.fit("y ~ size", FILLED).to_sql("t", "oracle")
    with pytest.warns(lw.DataWarning, match="no intervals, as those of a poisson model"):
        lw.fit("claims ~ size", FILLED, lw.GLM()).to_sql("t")
