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
