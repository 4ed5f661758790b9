import os
import shutil
import subprocess
import sys
from pathlib import Path

import leastwise

FIT = """
import numpy as np, leastwise as lw
from numba.core import event
X = np.random.default_rng(0).normal(size=(30, 2))
with event.install_recorder("numba:compile") as compiled:
    assert np.allclose(lw.Ridge(0).fit(X, X @ [1, 2]).coef_, [1, 2])
print(lw.__file__, bool(compiled.buffer))
"""


def start(folder, cache):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(folder), "HOME": str(cache), "XDG_CACHE_HOME": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", FIT], env=environment, stdout=subprocess.PIPE, text=True
    )


def compiled(process, folder):
    file, answer = process.communicate(timeout=300)[0].split()
    assert Path(file).is_relative_to(folder)
    return answer == "True"


def test_a_read_only_install_caches_for_the_user_from_two_processes_at_once(tmp_path):
    package = tmp_path / "leastwise"
    shutil.copytree(Path(leastwise.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()  # a file in the way stops even the superuser
    nowhere = package / "__pycache__" / "home"
    processes = [
        start(tmp_path, cache) for cache in (tmp_path / "home", tmp_path / "home", nowhere)
    ]
    first, second, homeless = (compiled(process, tmp_path) for process in processes)
    assert (first or second) and homeless  # noqa: PT018
    assert not compiled(start(tmp_path, tmp_path / "home"), tmp_path)
