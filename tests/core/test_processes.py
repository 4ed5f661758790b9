"""Forked processes give what one process would, and leave nothing behind."""

import os
import subprocess
import sys
import textwrap

import joblib
import pytest

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or joblib.cpu_count() < 2, reason="It needs Linux and two cores."
)

START = """
import os, threading, time, warnings
import psutil, pytest
import leastwise as lw
from leastwise.core import processes
from leastwise.core.errors import collecting, warn
from leastwise.core.processes import Crew, Job, can_fork, process_map
assert can_fork()
"""


def run(script, **environment):
    """A test runner has threads of its own, so each script gets a new process."""
    code = START + textwrap.dedent(script) + "\nassert not psutil.Process().children()"
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_results_notices_and_errors_come_back_in_order():
    run("""
        def task(k):
            time.sleep(0.05 * (k == 0))
            warn(f"notice {k}")
            return k * k, os.getpid()

        with collecting() as notices:
            squares, helpers = zip(*process_map(task, range(6)))
        assert squares == (0, 1, 4, 9, 16, 25)
        assert len(set(helpers) - {os.getpid()}) > 1
        assert list(map(str, notices)) == [f"notice {k}" for k in range(6)]

        with pytest.raises(lw.InputError, match="alpha must be"):
            process_map(lambda k: lw.Lasso(-1).fit([[1], [2]], [1, 2]), range(2))
        with pytest.raises(ChildProcessError, match="ended early"):
            process_map(os._exit, [1, 1])

        homes = {}
        with Crew(lambda name: os.getpid()) as crew:
            for names in ("abcd", "dcba", "bd"):
                take = lambda name, helper: homes.setdefault(name, set()).add(helper)
                crew.run([Job(name, name) for name in names], take)
        assert all(len(helpers) == 1 for helpers in homes.values())

        stop = threading.Event()
        threading.Thread(target=stop.wait).start()
        could = can_fork()
        stop.set()
        assert not could
    """)


def test_a_comparison_is_the_same_in_processes_and_in_one():
    run("""
        import numpy as np, pandas as pd
        warnings.simplefilter("ignore")
        forks = []
        os.register_at_fork(before=lambda: forks.append(1))
        rng = np.random.default_rng(0)
        data = pd.DataFrame(rng.normal(size=(250, 8))).add_prefix("x")
        data["kind"] = rng.choice(list("abc"), 250)
        data["day"] = pd.date_range("2020-01-01", periods=250)
        data["y"] = data.x0**2 + data.x1 + (data.kind == "a") + rng.normal(size=250)
        alone = lw.compare(data, "y", n_jobs=1)
        assert not forks
        shared = lw.compare(data, "y")
        assert forks
        pd.testing.assert_frame_equal(shared.table(), alone.table(), check_exact=True)
        assert (str(shared), shared.notices_) == (str(alone), alone.notices_)
        assert shared.best_.predict_interval(data).equals(alone.best_.predict_interval(data))
    """)


def test_each_kernel_is_compiled_by_one_process_and_then_known_to_the_first(tmp_path):
    said = run(
        """
        import numpy as np
        from numba.core import event
        from leastwise.additive.kernels import gather

        class Listener(event.Listener):
            def on_start(self, _):
                print("compiling", flush=True)

            def on_end(self, _):
                pass

        def task(k):
            sums = np.zeros((2, 1))
            gather(np.zeros(k, np.int32), np.zeros(k), np.ones(k), np.ones((k, 1)), sums)
            return sums[0, 0]

        event.register("numba:compile", Listener())
        assert process_map(task, [1, 2, 3]) == [1, 2, 3]
        assert not gather.signatures
        process_map(abs, [1, 2])
        assert gather.signatures
        """,
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert said == "compiling\n"
