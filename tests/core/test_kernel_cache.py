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


def start(folder, cache, code=FIT):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"PYTHONPATH": str(folder), "HOME": str(cache), "XDG_CACHE_HOME": str(cache)}
    return subprocess.Popen(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, text=True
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


def test_a_damaged_or_stale_cache_costs_only_a_compile(tmp_path):
    package = tmp_path / "leastwise"
    shutil.copytree(Path(leastwise.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "probe.py").write_text(
        "from leastwise.core.jit import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    )

    def compiles(before=""):
        code = f"from leastwise.probe import twice\n{before}\nassert twice(2) == 4\n"
        code += "import leastwise; print(leastwise.__file__, bool(twice.stats.cache_misses))"
        return compiled(start(tmp_path, tmp_path, code), tmp_path)

    full_disk = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))"
    assert [compiles(full_disk), compiles(), compiles()] == [True, True, False]
    for suffix in ("nbi", "nbc"):
        next(package.rglob(f"probe*.{suffix}")).write_bytes(b"")
        assert compiles()
    with (package / "core" / "simd.py").open("a") as file:
        file.write("\n")
    assert [compiles(), compiles()] == [True, False]
