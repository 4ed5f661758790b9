import numpy as np
import pytest
from helpers import assert_close, classification, regression, survey

import leastwise as lw
from leastwise.resampling.split_tests import _by_discriminant


def test_the_error_rate_holds_and_true_terms_are_found():
    false_alarms = 0
    for seed in range(40):
        table = lw.stability(lw.Lasso(0.1), *regression(100, 15, seed), n_splits=20).table()
        false_alarms += (table["p_value"][3:] < 0.1).any()
        assert (table["p_value"][:3] < 0.1).all()
        assert table["frequency"][:3].min() > 0.9
    assert false_alarms <= 4


def test_formulas_factors_and_classes():
    result = lw.stability(lw.Stepwise(), survey(), "y ~ .", n_splits=10)
    assert list(result.table().query("p_value < 0.01").index) == ["age", "dose", "site"]
    assert "provided that the selection keeps the true terms" in " ".join(repr(result).split())
    table = lw.stability(lw.LogisticLasso(0.03), *classification(600, 6), n_splits=10).table()
    assert table["p_value"][:3].min() < 0.01 < table["p_value"][3:].min()
    with pytest.raises(lw.InputError, match="selects no terms"):
        lw.stability(lw.Ridge(), survey(), "y")


def test_the_bound_on_false_selections():
    result = lw.stability(lw.Lasso(0.4), *regression(200, 40), n_splits=20)
    table = result.table()
    often = table["frequency"] > 0.5
    bounds = table["frequency"].sum() ** 2 / 40 / (2 * table["frequency"][often] - 1)
    assert_close(table["false_selections"][often], bounds)
    assert table["false_selections"][~often].isna().all()
    assert "expected number of false selections" in " ".join(repr(result).split())


@pytest.mark.parametrize("n_classes", [2, 4])
def test_genes_are_tested_though_every_half_is_separated(n_classes):
    rng, y = np.random.default_rng(0), np.arange(64) % n_classes
    X = rng.normal(size=(64, 500))
    X[:, :n_classes] += 4 * np.eye(n_classes)[y]
    p_values = lw.stability(lw.LogisticLasso(0.1, standardize=True), X, y, n_splits=20).table()[
        "p_value"
    ]
    assert p_values.notna().all()
    assert p_values[:n_classes].max() < 0.01
    assert p_values[n_classes:].min() > 0.5


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_the_test_that_survives_separation_keeps_its_level(n_classes):
    rng, y, owners = np.random.default_rng(0), np.arange(30) % n_classes, np.array([0, 1, 1, 1])
    found = []
    for _ in range(600):
        X = rng.normal(size=(30, 4))
        X[:, 0] += 5 * y
        X[:, 1:] += X[:, :1]
        found.append(_by_discriminant(X, y, owners, np.ones((1, 4)))[1] / 2)
    assert [np.mean(np.array(found) < level) for level in (0.05, 0.3)] == pytest.approx(
        [0.05, 0.3], abs=0.04
    )


def test_a_curve_is_tested_as_a_curve():
    X = np.random.default_rng(0).normal(size=(300, 4))
    p_values = lw.stability(lw.Additive(), X[:, :3], X[:, 0] ** 2 + X[:, 3], n_splits=6).table()[
        "p_value"
    ]
    assert p_values.iloc[0] < 1e-6 < 0.05 < p_values[1:].min()


def test_stability_checks_large_arrays_and_lists_frequent_terms_first():
    X, y = regression(260_000, 4)
    X[41, 2] = np.nan
    with pytest.raises(lw.InputError, match="column 2, at row 41"):
        lw.stability(lw.Lasso(0.1), X, y, n_splits=2)
    X = np.random.default_rng(0).normal(size=(60, 100))
    result = lw.stability(lw.LogisticLasso(0.15), X, X[:, 70] > 0, n_splits=6)
    assert result.table()["p_value"]["x70"] < 0.01
    assert str(result).split("false selections, at most\n")[1].split()[0] == "x70"
