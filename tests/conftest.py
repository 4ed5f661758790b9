import gc
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from leastwise.cli.app import app


@pytest.fixture
def cli():
    """Run the command line in this process, and insist on an exit code."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return SimpleNamespace(out=result.stdout, err=result.stderr)

    return run


def pytest_collection_finish():
    """Spare the garbage collector its walks over the libraries and the thousands of tests."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)
