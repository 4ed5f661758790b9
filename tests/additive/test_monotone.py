import numpy as np
import pandas as pd
import pytest
from curved_tables import curved, shapes
from helpers import noticed
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import leastwise as lw


def least_rise(model, X, name):
    """Give the least step along a column, for rows in the data and far outside it."""
    rng = np.random.default_rng(0)
    rows = X.apply(lambda column: rng.choice(column, 60))
    numbers = rows.select_dtypes("number").columns
    rows[numbers] *= rng.choice([1, 1, 4], (len(rows), len(numbers)))
    grid = np.union1d(np.linspace(-8, 8, 81), np.linspace(-2, 2, 201))
    moved = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
    scores = getattr(model, "decision_function", model.predict)(moved)
    steps = np.diff(scores.reshape(len(rows), -1), axis=1)
    return steps.min(), steps.max()


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["quantity", "product", "two", "counts"]))
def test_it_holds_for_every_row_against_the_data(seed, task):
    X, y, _ = curved(700, seed, 1.0)
    y = y + 1.5 * X["a"] + (X["site"] == "east") * X["a"] * -3
    kind, y = {
        "quantity": (lw.Additive, y),
        "product": (lw.Additive, np.exp(y / 4)),
        "two": (lw.LogisticAdditive, y > 0),
        "counts": (lw.GLMAdditive, np.random.default_rng(seed).poisson(np.exp(y / 4))),
    }[task]
    model = kind(monotone={"a": 1, "wave": -1, "line": -1}).fit(X, y)
    assert least_rise(kind().fit(X, y), X, "a")[0] < -1e-3
    assert least_rise(model, X, "a")[0] > -1e-9
    assert least_rise(model, X, "wave")[1] < 1e-9
    assert least_rise(model, X, "line")[1] < 1e-9
    assert "line" not in model.selected_


def test_a_true_direction_keeps_the_pair_and_most_of_its_gain():
    X, _, _ = curved(1500)
    mean = 3 * expit(3 * X["a"]) * (2.5 + X["b"])
    y = mean + np.random.default_rng(0).normal(size=len(X))
    flat, held = (lw.Additive(k, monotone={2: 1, "b": 1}).fit(X, y) for k in (0, "auto"))
    assert shapes(held)["a:b"] == "pair"
    errors = [np.mean((each.predict(X) - mean) ** 2) for each in (flat, held)]
    assert errors[1] < 0.05 * errors[0]
    assert least_rise(held, X, "b")[0] > -1e-9


@pytest.mark.parametrize(
    ("formula", "monotone", "message"),
    [
        ("y ~ .", {"site": 1}, "needs 'site' to be a number"),
        ("y ~ a + I(a**2)", {"a": 1}, "needs 'a' to be a number"),
        ("y ~ a * b", {"a": 1}, "needs 'a' to be a number"),
        ("y ~ .", {"wavy": 1}, "wavy"),
        ("y ~ .", {"a": 2}, "1 for rising"),
        ("y ~ .", ["a"], "1 for rising"),
    ],
)
def test_what_cannot_be_monotone_is_refused(formula, monotone, message):
    X, y, _ = curved(100)
    with pytest.raises(lw.InputError, match=message):
        lw.fit(formula, X.assign(y=y), lw.Additive(monotone=monotone))


def test_three_classes_are_refused():
    X, y, _ = curved(100)
    with pytest.raises(lw.InputError, match="two classes"):
        lw.LogisticAdditive(monotone={"a": 1}).fit(X, pd.qcut(y, 3, labels=False))


def test_a_comparison_keeps_only_the_models_that_obey():
    X, y, _ = curved(300)
    options = {"methods": ["ols", "additive"], "cv": 3}
    result, said = noticed(lambda: lw.compare(X.assign(y=y), "y", monotone={"line": -1}, **options))
    assert "ols is left out: it does not keep to monotone" in said
    assert set(result.models_) == {"baseline", "additive"}
    assert least_rise(result.best_, X, "line")[1] < 1e-9
    assert "ols" in lw.compare(X.assign(y=y), "y", monotone={"line": 1}, **options).models_


def test_the_command_line_takes_directions(cli, tmp_path):
    X, y, _ = curved(300)
    X.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    given = tmp_path / "a.csv", "--target", "y", "--save", tmp_path / "model.json"
    for command in (["fit"], ["compare", "--folds", 3, "--methods", "ols,additive"]):
        cli(command[0], *given, *command[1:], "--monotone", "wave=+,line=-")
        model = lw.load(tmp_path / "model.json")
        assert model.monotone == {"wave": 1, "line": -1}
        assert least_rise(model, X, "wave")[0] > -1e-9
    assert "with + or -" in cli("fit", *given, "--monotone", "wave", code=2).err
