import inspect
import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest
import typer
from helpers import ESTIMATORS, formula_fit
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


def listed(page, heading):
    """Give the names in the first column of the table under a heading."""
    section = PAGES[page].split(f"## {heading}\n")[1].split("\n## ")[0]
    cells = [line.split("|")[1] for line in section.splitlines() if line.startswith("| `")]
    return {name for cell in cells for name in re.findall(r"`([-\w]+)", cell)}


def test_the_reference_lists_exactly_the_arguments_of_the_estimators():
    arguments = {name for kind in ESTIMATORS for name in kind().get_params()}
    assert listed("reference.md", "Arguments of estimators") == arguments


def test_the_reference_lists_exactly_the_attributes_and_methods():
    models = [formula_fit(kind)[0] for kind in ESTIMATORS]
    public = {name for model in models for name in set(dir(model)) - set(model.get_params())}
    public = {
        name for name in public - set(dir(BaseEstimator)) if not name.startswith(("_", "set_"))
    }
    in_reference = listed("reference.md", "Attributes and methods")
    in_methods = set(re.findall(r"[`.](\w+)[`(]", PAGES["methods.md"]))
    assert in_reference - public == set()
    assert public - in_reference - in_methods - {"l1_ratio"} == set()


def test_each_function_has_a_row_with_its_own_arguments():
    rows = PAGES["reference.md"].split("## Functions and their results")[1].splitlines()
    shared = listed("reference.md", "Arguments of estimators")
    for name in lw.__all__:
        if inspect.isfunction(function := getattr(lw, name)):
            (row,) = (
                row
                for row in rows
                if row[:3] == "| `" and re.search(rf"`{name}[(`]", row.split("|")[1])
            )
            named = set(
                re.findall(r"\w+", " ".join(re.findall("`[^`]*`", "".join(row.split("|")[1:3]))))
            )
            assert set(inspect.signature(function).parameters) - named - shared == set()


def test_the_manual_has_exactly_the_flags_of_the_commands():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for each in command.params for flag in each.opts}
    pages = PAGES["command-line.md"] + PAGES["files.md"] + PAGES["scoring.md"]
    assert set(re.findall(r"--[a-z][-a-z]*", pages)) == {flag for flag in flags if flag[:2] == "--"}
