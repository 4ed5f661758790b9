"""List the public surface of leastwise, one name to a line.

`released-surface.txt` holds this list for every release. After a release, add what
`python tests/surface.py` prints to it. No line may ever be removed.
"""

import inspect
import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import typer
from helpers import ESTIMATORS, formula_fit, regression, survey
from sklearn.base import BaseEstimator
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

_TABLES = (
    "table", "coef_table", "fit_statistics", "term_tests", "odds_ratios", "cv_results_", "moves_",
    "subsets_", "top_models_",
)  # fmt: skip
_INTERNAL_FIELDS = ("n_columns", "support", "values", "intercepts", "facts", "terms")


def signature(name, function):
    """List each parameter with its default, and its position if it can be given by position."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        yield f"{name}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name}) at {place}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}={parameter.default!r})"


def members(name, result):
    """List the attributes and methods of an object, and the columns of its tables."""
    inherited = set(dir(BaseEstimator)) | set(_INTERNAL_FIELDS)
    for member in sorted(set(dir(result)) - inherited):
        if member.startswith(("_", "set_")) or not hasattr(result, member):
            continue
        value = getattr(result, member)
        yield f"{name}.{member}"
        if inspect.ismethod(value) and value.__module__.startswith("leastwise"):
            yield from signature(f"{name}.{member}", value)
        if member in _TABLES and (member != "odds_ratios" or hasattr(result, "classes_")):
            table = value() if callable(value) else value
            yield from (f"{name}.{member}[{column}]" for column in table.columns)


def python_names():
    for name in lw.__all__:
        value = getattr(lw, name)
        yield name
        if inspect.isfunction(value) or value in ESTIMATORS:
            yield from signature(name, value)
    for kind in ESTIMATORS:
        yield from members(kind.__name__, formula_fit(kind)[0])
    X, y = regression(40, 3)
    results = {
        "compare()": lw.compare(survey(), "y", methods=["ols"], cv=3),
        "compare(classes)": lw.compare(survey(), "smoker", methods=["lda"], cv=3),
        "penalized_path()": lw.penalized_path(X, y, alphas=3),
        "stability()": lw.stability(lw.Lasso(0.1), X, y, n_splits=2),
        "bias_variance()": lw.bias_variance(lw.Ridge(), X, np.ones(3), 1.0),
        "proximal_gradient()": lw.proximal_gradient(X, y, 0.1),
    }
    for name, result in results.items():
        yield from members(name, result)


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [each.name for each in command.params if each.opts[0][0] != "-"]
        yield from (f"leastwise {name} {each} at {k}" for k, each in enumerate(arguments))
        for each in command.params:
            for flag in (flag for flag in each.opts if flag[0] == "-"):
                yield f"leastwise {name} {flag}" + " (no value)" * each.is_flag
                if each.default is not None:
                    yield f"leastwise {name} {flag}={each.default!r}"


def keys(prefix, value):
    for each in value if isinstance(value, list) else [value]:
        for key, inner in each.items() if isinstance(each, dict) else ():
            yield f"{prefix}.{key}"
            yield from keys(f"{prefix}.{key}", inner)


def outputs(folder):
    """List the methods of `compare`, the JSON keys, and the columns that `predict` writes."""

    def run(*words):
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout

    data, model = Path(folder, "data.csv"), Path(folder, "model.json")
    survey().to_csv(data, index=False)
    for target in ("y", "smoker"):
        common = data, "--formula", f"{target} ~ dose + site", "--folds", 3, "--json"
        answer = json.loads(run("compare", *common))
        yield from keys(f"compare {target} --json", answer)
        for method in sorted({each["name"] for each in answer["methods"]} - {"baseline"}):
            fit = json.loads(run("fit", *common, "--method", method, "--save", model))
            yield from keys(f"fit --method {method} --json", fit)
            header = run("predict", model, data).splitlines()[0].split(",")
            yield from (f"predict {method} [{column}] at {k}" for k, column in enumerate(header))


def surface():
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", lw.DataWarning)
        return list(dict.fromkeys([*python_names(), *flags(), *outputs(folder)]))


if __name__ == "__main__":
    print("\n".join(surface()))
