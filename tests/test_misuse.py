"""A request that cannot be met is refused, never ignored."""

import warnings

import numpy as np
import pytest
from helpers import assert_close, classification, regression, survey

import leastwise as lw

X, y = regression(60, 4)
GROUPS = np.arange(60) % 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lw.Stagewise(cv=None).fit(X, y, cv_groups=GROUPS), "cv_groups"),
        (lambda: lw.Stepwise(size=2, criterion="cv").fit(X, y, cv_groups=GROUPS), "cv_groups"),
        (lambda: lw.BestSubset(size=3, max_size=2).fit(X, y), "above max_size"),
        (lambda: lw.Ridge(solver="fast").fit(X, y), "solver"),
        (lambda: lw.read_table("example:iris", factor=["specie"]), "Did you mean 'species'"),
        (lambda: lw.compare(survey(), "y ~ age + dose", drop=["dose"]), "uses 'dose'"),
        (
            lambda: lw.fit(
                "y ~ site", survey(), lw.BayesianSelection(model_prior={"site[T.west]": 0})
            ),
            "by term",
        ),
        (lambda: lw.fit("y ~ dose + age", survey()).predict(X[:, :2]), "by name"),
        (lambda: lw.fit("y ~ .", survey().rename(columns={"age": "Intercept"})), "Rename"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(lw.InputError, match=message):
        call()


def test_a_column_may_be_the_intercept_of_a_model_without_one():
    frame = survey()[["age", "y"]]
    model = lw.fit("y ~ Intercept + age - 1", frame.assign(Intercept=1.0), lw.Ridge(0))
    assert_close(model.coef_, lw.fit("y ~ age", frame).coef_table()["estimate"])
    assert str(model.summary()).count("Intercept") == 1


@pytest.mark.parametrize("kind", [lw.LinearRegression, lw.Logistic])
def test_diagnostics_take_only_the_rows_fitted(kind):
    X, y = classification(120, 3)
    weights = np.arange(60) % 3 + 1
    model = kind(weight_type="frequency").fit(X[:60], y[:60], weights)
    assert weights @ model.diagnostics(X[:60], y[:60], weights)["leverage"] == pytest.approx(4)
    with pytest.raises(lw.InputError, match="rows that were fitted"):
        model.diagnostics(X[60:], y[60:], weights)


@pytest.mark.parametrize("kind", [lw.LinearRegression, lw.Logistic])
def test_a_test_of_models_that_may_not_be_nested_warns(kind):
    X, y = classification(200, 5)
    larger = kind().fit(X[:, :4], y)
    with warnings.catch_warnings(action="error"):
        assert larger.test_against(kind().fit(2 * X[:, [3, 1]] + 1, y))["df"].item() == 2
    with pytest.warns(lw.DataWarning, match="'x0' could not be found"):
        larger.test_against(kind().fit(X[:, [4]], y))


@pytest.mark.parametrize("seed", range(5))
def test_diagnostics_allow_for_cancellation_and_no_more(seed):
    rng = np.random.default_rng(seed)
    year = rng.uniform(1990, 2020, 100)
    powers, wave = year[:, None] ** np.arange(1, 6), np.sin(year / 4) + 0.3 * rng.normal(size=100)
    for model, target in ((lw.LinearRegression(), wave), (lw.Logistic(), wave > 0)):
        assert len(model.fit(powers, target).diagnostics(powers, target)) == 100
    with pytest.raises(lw.InputError, match="rows that were fitted"):
        lw.LinearRegression().fit(X, y + 1e9).diagnostics(X, y[::-1] + 1e9)


def test_gcv_claims_no_standard_error():
    model = lw.RidgeCV(cv="gcv").fit(X, y)
    assert np.isnan([model.alpha_1se_, *model.cv_results_["std_error"]]).all()
    assert "standard error" not in model.summary()


def test_a_ridge_path_has_every_target():
    model = lw.RidgeCV().fit(X, np.column_stack([y, X[:, 3] - y]))
    assert_close(model.path_.coef(list(model.alphas_).index(model.alpha_)), model.coef_)
