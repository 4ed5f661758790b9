"""The manual's snippets run, show their real output, and name what the product has."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import matplotlib
import pytest
import typer
from matplotlib import pyplot

import leastwise as lw
from leastwise.cli.app import app
from leastwise.fitting.methods import METHODS

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: page.read_text("utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def words(text):
    """Ignore line breaks, and the digits that rounding error could change."""
    return re.sub(r"\d+\.\d{7,}", lambda m: f"{float(m[0]):.6g}", " ".join(text.split()))


@pytest.mark.parametrize("page", [page for page in PAGES if re.search("```(py|sh)", PAGES[page])])
def test_snippets_run_and_print_what_is_shown(page, cli, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/tutorial", tmp_path / "work"))
    names, printed = {}, ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGES[page], re.DOTALL):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
            assert bool(printed) == ("print(" in code)
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                result = cli(*shlex.split(line)[1:])
                printed = result.err + result.out
                assert result.out or "--output" in line
        else:
            assert [
                part for part in code.split("\n...\n") if words(part) not in words(printed)
            ] == []
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", sorted(ROOT.glob("tests/released-manual/*.md")), ids=lambda p: p.name
)
def test_the_programs_of_the_released_manual_still_run(page, cli, tmp_path, monkeypatch):
    """A program that needs an upgrade step from the changelog has that step applied in its file."""
    monkeypatch.chdir(shutil.copytree(ROOT / "docs/tutorial", tmp_path / "work"))
    names, programs = (
        {},
        re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.DOTALL),
    )
    assert programs
    for language, code in programs:
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            assert cli(*shlex.split(line)[1:]).out or "--output" in line
    pyplot.close("all")


@pytest.mark.parametrize("example", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_examples_run(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / example))
    pyplot.close("all")
    assert any(path.stat().st_size > 5000 for path in tmp_path.iterdir())


def test_the_help_has_an_example_of_each_command_that_works(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^ +(leastwise .*)$", cli("--help").out, re.MULTILINE)
    assert [each.split()[1] for each in examples] == list(typer.main.get_command(app).commands)
    for example in examples:
        assert example in cli(example.split()[1], "--help").out
        cli(*shlex.split(example)[1:])
    assert len(Path("predictions.csv").read_text().splitlines()) == 443


def in_tables(page, heading):
    rows = PAGES[page].split(heading)[1].split("\n## ")[0].splitlines()
    return {name for row in rows if row[:1] == "|" for name in re.findall(r"`(\w[-\w]*)`", row)}


def test_the_manual_lists_exactly_the_public_names_and_the_methods():
    assert in_tables("reference.md", "# Reference") == set(lw.__all__)
    assert in_tables("command-line.md", "## Methods") == set(METHODS)


def test_the_manual_has_exactly_the_flags_of_the_commands():
    commands = typer.main.get_command(app).commands.values()
    flags = {
        flag
        for command in commands
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
    }
    pages = PAGES["command-line.md"] + PAGES["files.md"] + PAGES["scoring.md"]
    pages += PAGES["exporting.md"]
    named = set(re.findall(r"--[a-z][-a-z]*", pages)) - {"--help"}
    assert named == {flag for flag in flags if flag[:2] == "--"}


def test_the_readme_links_to_every_page():
    assert set(re.findall(r"\(docs/([-\w]+\.md)", PAGES["README.md"])) == set(PAGES) - {
        "README.md",
        "index.md",
    }
