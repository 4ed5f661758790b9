import pytest
from helpers import classification, regression, survey

import leastwise as lw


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
