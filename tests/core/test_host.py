"""Limits on memory, interruption, and what we leave as we found it."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
import pandas as pd
import pytest
from helpers import classification, regression, survey
from threadpoolctl import threadpool_info

import leastwise as lw
from leastwise.core import threads
from leastwise.data.streams import cluster


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (lw.LassoCV(alphas=10**10), "alphas"),
        (lw.RidgeCV(alphas=10**10), "alphas"),
        (lw.GroupLassoCV(alphas=10**10), "alphas"),
        (lw.Stagewise(max_steps=10**11), "max_steps"),
        (lw.BestSubset(n_best=10**10), "n_best"),
        (lw.BayesianSelection(n_best=10**10), "n_best"),
    ],
)
def test_a_count_that_cannot_be_stored_is_refused(model, name):
    with pytest.raises(lw.InputError, match=f"{name}=.* GB of memory"):
        model.fit(*regression(100, 40))


def test_n_best_may_exceed_the_number_of_models():
    assert len(lw.BayesianSelection(n_best=10**10).fit(*regression(30, 3)).top_models_) == 8


@pytest.mark.parametrize(
    "model", [lw.Stepwise(), lw.LogisticStepwise(), lw.GroupLasso(orthonormalize=True)], ids=repr
)
def test_a_huge_factor_is_refused_by_name(model):
    X = pd.DataFrame({"shop": pd.Categorical(np.arange(80_000) // 2)})
    with pytest.raises(lw.InputError, match=r"'shop' needs a 39,999 by 39,999 matrix"):
        model.fit(X, np.arange(80_000) % 2)


@pytest.mark.skipif(threads.available() < 2, reason="there is only one core")
def test_an_interrupt_calls_off_the_other_threads():
    started, finished, X, y = threading.Event(), [], *classification(200, 5)

    def task(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(60)
            raise KeyboardInterrupt
        started.set()
        for _ in range(10_000):
            lw.Logistic().fit(X, y)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        threads.parallel_map(task, [0, 1])
    assert started.is_set()
    assert not finished


@pytest.mark.parametrize(
    "model",
    [lw.Lasso(0.1), lw.GroupLasso(0.1), lw.Stepwise(), lw.Stagewise(cv=None), lw.LeastAngle(),
     lw.BestSubset(), lw.BayesianSelection(), lw.Logistic(), lw.LogisticLasso(0.01)],
    ids=repr,
)  # fmt: skip
def test_every_solver_notices_that_it_was_called_off(model):
    from concurrent.futures import CancelledError

    with threads.stoppable() as signal:
        signal.set()
        with pytest.raises(CancelledError):
            copy_context().run(model.fit, *classification(60, 4))


def test_fits_on_a_pool_leave_blas_as_it_was():
    def counts():
        return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

    X, y = regression(2000, 30)
    before = counts()
    for _ in range(5):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: lw.Ridge().fit(X, y), range(30)))
            assert counts() == before
    with threads.using(None):
        assert set(counts()) == {1}


def test_outputs_are_checked_first_and_keep_their_mode(cli, tmp_path):
    (tmp_path / "m.json").touch(0o600)
    cli("fit", "example:diabetes", "--save", tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_mode & 0o777 == 0o600
    for path in (tmp_path / "m.json" / "page", tmp_path / ("x" * 300), tmp_path):
        result = cli("compare", "example:diabetes", "--report", path, code=2)
        assert ("--report cannot write" in result.err, result.out) == (True, "")
    assert [each.name for each in tmp_path.iterdir()] == ["m.json"]


def test_redirected_output_is_utf8_and_a_cpu_quota_is_kept(tmp_path):
    survey().rename(columns={"age": "年齢"}).to_csv(tmp_path / "a.csv", index=False)
    code = "from leastwise.core import threads; print(threads.available())\n"
    code += "from leastwise.cli.app import main; main()"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "LOKY_MAX_CPU_COUNT": "1"}
    command = [sys.executable, "-c", code, "fit", tmp_path / "a.csv", "--target", "y"]
    out = subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()
    assert out.startswith("1\n")
    assert "年齢" in out


def test_a_cluster_needs_a_worker_of_our_version(cli, tmp_path, monkeypatch):
    from distributed import LocalCluster

    survey().to_csv(tmp_path / "a.csv", index=False)
    monkeypatch.setattr(cluster, "_PATIENCE", 0.2)
    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=0, protocol="tcp", **options) as local:
        command = "fit", tmp_path / "a.csv", "--target", "y", "--scheduler", local.scheduler_address
        assert "has no worker. Start one" in cli(*command, code=2).err
        local.scale(1)
        local.wait_for_workers(1)
        monkeypatch.setattr(cluster, "__version__", "0.0.0")
        assert f"has version {lw.__version__} of leastwise" in cli(*command, code=2).err
