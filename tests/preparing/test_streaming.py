import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ESTIMATORS, assert_close, quick_instance, survey
from sklearn.base import is_classifier

import leastwise as lw
from leastwise.data.readers.layout import ReadOptions
from leastwise.data.streams.batches import text_batches

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
RIGHT = "age + log(dose) + site * smoker + C(batch, reference=10)"
STREAMING = [kind for kind in ESTIMATORS if kind()._passes != "memory"]
# Each pass on a cluster is slow, and between them these make every kind of pass.
ON_A_CLUSTER = [
    lw.LinearRegression, lw.LassoCV, lw.RidgeCV, lw.LDA, lw.Logistic, lw.LogisticLassoCV, lw.GLM,
    lw.Additive, lw.LogisticAdditive,
]  # fmt: skip


def data():
    """Give rows sorted by class and level, so that both keep appearing late."""
    frame, rng = survey(300), np.random.default_rng(1)
    frame["grade"] = pd.qcut(frame["y"] + 6 * rng.normal(size=300), 3, labels=list("abc")).astype(
        str
    )
    frame = frame.assign(
        batch=rng.choice([2, 10, 31], 300), w=rng.integers(0, 3, 300), fold=np.arange(300) % 5
    )
    frame.loc[::37, "age"] = np.nan
    return frame.sort_values(["grade", "site"], ascending=False, ignore_index=True)


def batches(frame, size):
    return [frame[:0], *(frame[start : start + size] for start in range(0, len(frame), size))]


class Counted(list):
    rows_read = 0

    def __iter__(self):
        for frame in super().__iter__():
            self.rows_read += len(frame)
            yield frame


@pytest.fixture(scope="module")
def cluster():
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(processes=True, **options) as local, Client(local) as client:
        yield client


def assert_same_fit(kind, source):
    model = quick_instance(kind)
    known = model.get_params()
    model.set_params(
        **{k: v for k, v in {"tol": 1e-12, "alphas": 3, "eps": 0.1}.items() if k in known}
    )
    tuned = known.get("cv") == 5 and known.get("criterion", "cv") == "cv"
    formula = f"{'grade' if is_classifier(model) else 'y'} ~ {RIGHT}"
    options = {"weights": "w", "cv_groups": "fold" if tuned else None}
    expected, streamed = (
        lw.fit(formula, data(), model, **options),
        lw.fit_stream(formula, source, model, **options),
    )
    assert streamed.coef_names_ == expected.coef_names_
    assert_close(*(np.append(each.coef_, each.intercept_) for each in (streamed, expected)))
    if hasattr(expected, "cv_results_"):
        assert_close(streamed.cv_results_, expected.cv_results_)
    if hasattr(expected, "coef_table"):
        assert_close(streamed.coef_table(), expected.coef_table())


@pytest.mark.parametrize("kind", STREAMING)
def test_a_streamed_fit_equals_the_one_in_memory(kind):
    assert_same_fit(kind, batches(data(), 23 if kind()._passes == "one" else 170))


@pytest.mark.xdist_group("cluster")
@pytest.mark.parametrize("kind", ON_A_CLUSTER)
def test_a_fit_on_a_cluster_equals_the_one_in_memory(kind, cluster):
    import dask.dataframe as dd

    assert_same_fit(kind, dd.from_map(lambda frame: frame, batches(data(), 170)))


@pytest.mark.xdist_group("cluster")
def test_a_killed_worker_changes_nothing(cluster, tmp_path, cli):
    import dask.dataframe as dd

    parts, marker = batches(data(), 50), str(tmp_path / "killed")

    def load(k):
        if k == 4 and not os.path.exists(marker):
            Path(marker).touch()
            os._exit(1)
        return parts[k]

    frame, model = dd.from_map(load, range(len(parts)), meta=parts[0]), lw.LassoCV(random_state=3)
    survived = lw.fit_stream(f"y ~ {RIGHT}", frame, model)
    assert os.path.exists(marker)
    assert_close(
        survived.cv_results_, lw.fit_stream(f"y ~ {RIGHT}", batches(data(), 7), model).cv_results_
    )
    data().to_parquet(tmp_path / "a.parquet", row_group_size=70)
    command = "fit", tmp_path / "a.parquet", "--formula", "y ~ age + site", "--json"
    local, remote = (
        json.loads(cli(*command, *more).out)
        for more in ([], ["--scheduler", cluster.scheduler.address])
    )
    assert remote["coefficients"] == pytest.approx(local["coefficients"])


@pytest.mark.parametrize("cov_type", ["HC3", "cluster"])
@pytest.mark.parametrize(("kind", "target"), [(lw.LinearRegression, "y"), (lw.Logistic, "smoker")])
def test_robust_errors(cov_type, kind, target):
    arguments = {
        "estimator": kind(cov_type=cov_type),
        "clusters": "fold" if cov_type == "cluster" else None,
    }
    streamed = lw.fit_stream(f"{target} ~ age + site", batches(data(), 40), **arguments)
    assert_close(
        streamed.covariance(), lw.fit(f"{target} ~ age + site", data(), **arguments).covariance()
    )


def test_passes_are_few_and_shared():
    source = Counted(batches(data(), 100))
    lw.fit_stream(f"y ~ {RIGHT}", source, lw.LassoCV())
    assert source.rows_read == 2 * 300  # a look at the first rows, and one pass
    counts = []
    for cv in (2, 8):
        source.rows_read = 0
        lw.fit_stream("smoker ~ age + site", source, lw.LogisticLassoCV(alphas=4, cv=cv))
        counts.append(source.rows_read)
    assert counts[1] < 1.5 * counts[0]


def test_a_source_that_is_read_once():
    frame = data().assign(total=lambda f: f["age"] + f["dose"])
    streamed = lw.fit_stream("y ~ age + dose + total + site", iter(batches(frame, 40)))
    assert_close(streamed.coef_, lw.fit("y ~ age + dose + total + site", frame).coef_)
    for formula, model, message in (
        ("smoker ~ age", lw.Logistic(), "only once"),
        ("smoker ~ age", lw.LogisticStepwise(), "does not stream"),
        ("smoker ~ age", lw.Logistic(firth=True), r"firth=True\) does not stream"),
        ("y ~ poly(age, 2)", lw.Ridge(), r"'poly\(age, 2\)'.*does not stream"),
    ):
        with pytest.raises(lw.InputError, match=message):
            lw.fit_stream(formula, iter(batches(frame, 40)), model)


@pytest.mark.parametrize("target", ["y", "smoker"])
def test_a_streamed_comparison_equals_the_one_in_memory(target):
    methods = ["ols", "lasso", "forward"] if target == "y" else ["lda", "logistic"]
    options = {"methods": methods, "cv": 5, "cv_groups": "fold"}
    streamed, expected = (
        lw.compare(d, f"{target} ~ age + site + dose", **options)
        for d in (batches(data(), 90), data())
    )
    assert_close(streamed.table()[["loss", "std_error"]], expected.table()[["loss", "std_error"]])
    assert_close(streamed.table(), expected.table(), 1e-3)  # a streamed AUC is binned
    assert "Recommended" in streamed.to_html()


def test_files_folders_and_their_errors(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    frame = data()[["dose", "site", "y"]]
    frame.loc[:99, "dose"] = frame["dose"].round()
    frame[:100].astype({"dose": int}).to_csv("parts/a.csv", index=False)
    frame[100:200].to_csv("parts/b.csv.gz", index=False)
    frame[200:].to_parquet("parts/c.parquet", row_group_size=30)
    fit = json.loads(cli("fit", "parts", "--target", "y", "--json", "--save", "m.json").out)
    assert_close(
        list(fit["coefficients"].values()), lw.fit("y ~ .", frame).coef_table()["estimate"]
    )
    predictions = pd.read_csv(io.StringIO(cli("predict", "m.json", "parts/*").out))
    assert_close(predictions["prediction"], lw.fit("y ~ .", frame).predict(frame))
    monkeypatch.setattr("leastwise.cli.opening.exceeds_memory", lambda path: True)
    assert "so it is streamed" in cli("compare", "parts/a.csv", "--target", "y", "--folds", 3).err
    for content, message in (
        ("dose,site,y\n1,east,2\n2 kg,east,3\n3,east,4\n", "row 3"),
        ("dose,y\n1,2\n", "'site'"),
    ):
        Path("parts/d.csv").write_text(content)
        error = cli("fit", "parts", "--target", "y", code=2).err
        assert "d.csv" in error
        assert message in error
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert (
        "leastwise[dask]"
        in cli("fit", "parts", "--target", "y", "--scheduler", "127.0.0.1:1", code=2).err
    )


def test_a_long_text_file_keeps_its_row_numbers(tmp_path):
    lines = [f"{k % 7}.5,{k % 11},{'x' * 40}" for k in range(400_000)]
    lines[5], lines[250_000], lines[390_000] = "", lines[250_000] + ",", "1.5,oops,x"
    (tmp_path / "a.csv").write_text("\n".join(["A title", "x,y,pad", *lines]))
    assert len(list(text_batches(str(tmp_path / "a.csv"), ReadOptions()))) > 1
    with pytest.raises(lw.InputError, match="row 390003 has 'oops'"):
        lw.fit_stream("y ~ x", tmp_path / "a.csv")


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lw.save(lw.fit("y ~ age", survey()), tmp_path / "m.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_iterable_that_does_not_restart_is_refused():
    class Cursor:
        remaining = iter(batches(pd.concat([data()] * 10), 730))

        def __iter__(self):
            return (frame for frame in self.remaining)

    with pytest.raises(lw.InputError, match=r"iter\(source\)"):
        lw.fit_stream("y ~ age", Cursor(), lw.LassoCV(cv=None))


def test_a_folder_is_read_as_the_one_file_would_be(cli, tmp_path):
    frame = data()[["smoker", "dose", "batch"]].sort_values("batch")
    (tmp_path / "parts/.copies").mkdir(parents=True)
    for name, rows in {
        "a": frame[:80],
        "b": frame[80:],
        ".copies/a": frame[:80],
        "../all": frame,
    }.items():
        rows.to_csv(tmp_path / f"parts/{name}.csv", index=False)
    flags = "--target", "smoker", "--factor", "batch", "--json"
    whole, parts = (
        json.loads(cli("fit", tmp_path / name, *flags).out) for name in ("all.csv", "parts")
    )
    assert (parts["method"], parts["n_rows"]) == ("logistic", 300)
    assert parts["coefficients"] == pytest.approx(whole["coefficients"])
    for rows, said in (("YES,1,2", "letter case"), ("no,1,2\nno,2,2\nTotal,3,4", "holds sums")):
        (tmp_path / "parts/c.csv").write_text(f"smoker,dose,batch\n{rows}\n")
        result = cli("fit", tmp_path / "parts", "--target", "dose", "--json")
        assert said in result.err
        assert list(json.loads(result.out)["coefficients"]) == [
            "Intercept",
            "smoker[T.yes]",
            "batch",
        ]


@pytest.mark.parametrize("n_rows", [250, 1203])
def test_numbered_parts_in_time_order_score_as_the_whole_table_does(n_rows, tmp_path):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(size=n_rows).cumsum()})
    frame["y"] = np.linspace(1, -1, n_rows) * frame["x"] + rng.normal(size=n_rows)
    for k, rows in enumerate(np.array_split(frame.index, 12)):
        frame.loc[rows].to_parquet(tmp_path / f"part.{k}.parquet", index=False)
    streamed, whole = (
        lw.compare(each, "y", methods=["ols"], time_ordered=True).table()["loss"]
        for each in (tmp_path, frame)
    )
    assert_close(streamed, whole)
