from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from leastwise.cli.app import app
from leastwise.core import threads

ON_ALL_CORES = (
    "core",
    "solvers",
    "cli",
    "test_every_estimator",
    "test_compare_effort",
    "test_manual",
)


@pytest.fixture(autouse=True)
def one_core(request):
    """The tests run side by side, so only those that try threads and processes use them."""
    if {request.path.parent.name, request.path.stem} & set(ON_ALL_CORES):
        yield
        return
    with threads.using(1):
        yield


@pytest.fixture
def cli():
    """Run the command line in this process, and insist on an exit code."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return SimpleNamespace(out=result.stdout, err=result.stderr)

    return run
