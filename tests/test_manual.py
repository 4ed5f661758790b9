import inspect
import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest
import typer
from helpers import ESTIMATORS, formula_fit, survey
from matplotlib import pyplot
from sklearn.base import BaseEstimator

import leastwise as lw
from leastwise.cli.app import app

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text() for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") or blocks(page, "sh")]
)
def test_snippets_run(page, cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code = "".join(blocks(page, "python"))
    exec(code, {})
    assert bool(capsys.readouterr().out) == ("print(" in code)
    for line in "".join(blocks(page, "sh")).splitlines():
        assert cli(*shlex.split(line)[1:]).out or "--output" in line


def test_the_readme_shows_real_output(cli):
    (shown,) = blocks("README.md", "text")
    assert shown in cli("compare", "example:diabetes").out


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / example))
    pyplot.close("all")
    assert any(path.stat().st_size > 5000 for path in tmp_path.iterdir())


def test_everything_public_is_in_the_manual():
    manual = "".join(PAGES.values())
    commands = typer.main.get_command(app).commands.values()
    flags = {
        flag
        for command in commands
        for each in command.params
        for flag in each.opts
        if flag[0] == "-"
    }
    assert [flag for flag in flags if flag not in manual] == []
    functions = filter(inspect.isfunction, (getattr(lw, name) for name in lw.__all__))
    results = [formula_fit(kind)[0] for kind in ESTIMATORS]
    results.append(lw.compare(survey(), "y", methods=["ols"]))
    names = {name for function in functions for name in inspect.signature(function).parameters}
    names |= {
        name for result in results for name in dir(result) if not name.startswith(("_", "set_"))
    }
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", manual, re.DOTALL))
    assert {*lw.__all__, *names} - set(dir(BaseEstimator)) - set(re.findall(r"\w+", code)) == set()
