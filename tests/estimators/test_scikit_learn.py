import pickle
from functools import partial

import numpy as np
import pytest
import sklearn.linear_model
from helpers import ESTIMATORS, TIMED, assert_close, quick_instance, regression, survey
from sklearn.base import is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import (
    check_sample_weight_equivalence_on_sparse_data,
    parametrize_with_checks,
)

import leastwise as lw

ONE_SCORE = {
    "check_classifiers_classes": "words have no order",
    "check_classifiers_train": "there is one score, and not one for each class",
}


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@parametrize_with_checks(
    [quick_instance(kind) for kind in ESTIMATORS if kind not in TIMED],
    expected_failed_checks=lambda model: ONE_SCORE if isinstance(model, lw.Ordinal) else {},
)
def test_the_estimator_protocol(estimator, check):
    check(estimator)


def program(module):
    X, y = regression(100, 12, rho=0.6)
    tight = {"tol": 1e-12, "max_iter": 100_000}
    Y, weights = np.column_stack([y, X[:, 5] - y]), np.arange(100) % 3 + 0.5
    search = GridSearchCV(
        make_pipeline(StandardScaler(), module.Lasso(**tight)), {"lasso__alpha": [0.01, 0.1, 1]}
    ).fit(X, y)
    tuned = pickle.loads(pickle.dumps(module.LassoCV(cv=KFold(5), **tight).fit(X, y)))
    nets = module.ElasticNetCV(l1_ratio=[0.3, 0.9], cv=KFold(5), **tight).fit(X, y)
    ridge = module.RidgeCV(alphas=[0.1, 3, 100]).fit(X, Y)
    return [
        search.cv_results_["mean_test_score"], search.predict(X),
        tuned.alphas_, tuned.alpha_, tuned.mse_path_, tuned.predict(X), tuned.score(X, y),
        nets.alphas_, nets.mse_path_, nets.l1_ratio_, nets.coef_,
        ridge.alpha_, ridge.best_score_, ridge.coef_, ridge.intercept_,
        module.Ridge(alpha=3.0, random_state=0).fit(X, y, weights).coef_,
        module.Ridge(alpha=np.array([1.0, 50.0])).fit(X, Y).predict(X),
        module.Lasso(0.1, positive=True, selection="random", **tight).fit(X, Y, weights).coef_,
        module.ElasticNet(fit_intercept=False, **tight).fit(X, y).coef_,
        module.LinearRegression().fit(X, y[:, None]).predict(X),
    ]  # fmt: skip


def test_a_program_needs_only_its_import_changed():
    for ours, theirs in zip(program(lw), program(sklearn.linear_model), strict=True):
        assert np.shape(ours) == np.shape(theirs)
        assert_close(ours, theirs)


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if is_classifier(kind())])
def test_a_positive_class_changes_the_tables_and_not_the_protocol(kind):
    frame = survey().assign(y=lambda f: np.where(f["y"] + 2 * f["noise"] > 10, "churn", "stay"))
    usual, turned = (
        lw.fit("y ~ dose + site", frame, quick_instance(kind), positive_class=each)
        for each in ("stay", "churn")
    )
    assert list(turned.classes_) == ["churn", "stay"]
    for method in ("predict_proba", "decision_function"):
        assert_close(getattr(turned, method)(frame), getattr(usual, method)(frame), 1e-4)
    assert_close(turned.coef_, usual.coef_, 1e-4)
    assert_close(turned.effects(frame)["estimate"], -usual.effects(frame)["estimate"], 1e-4)
    assert cross_val_score(turned, frame, frame["y"], cv=2, scoring="roc_auc").min() > 0.7


@pytest.mark.parametrize("wrap", [BaggingRegressor, partial(make_pipeline, StandardScaler())])
def test_a_formula_model_refuses_the_array_that_holds_its_target(wrap):
    frame = survey()[["noise", "y"]]
    with pytest.raises(lw.InputError, match="X is not a frame"):
        wrap(lw.fit("y ~ noise", frame)).fit(frame, frame["y"])


def test_a_pipeline_in_a_comparison_sees_categories():
    frame = survey()[["site", "dose", "y"]].astype({"site": "category"})
    coded = (OneHotEncoder(), make_column_selector(dtype_include="category"))
    mine = make_pipeline(
        make_column_transformer(coded, ("passthrough", ["dose"])), LinearRegression()
    )
    loss = lw.compare(frame, "y", cv=3, methods={"ols": "ols", "mine": mine}).table()["loss"]
    assert loss["mine"] == pytest.approx(loss["ols"])


@pytest.mark.parametrize("routing", ["off", "on", "requested"])
@pytest.mark.parametrize("kind", [LinearRegression, lw.LinearRegression])
@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
def test_weights_reach_a_grid_search(routing, kind):
    with sklearn.config_context(enable_metadata_routing=routing != "off"):
        inner = kind()
        if routing == "requested":
            inner.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        methods = {"ols": "ols", "search": GridSearchCV(inner, {"fit_intercept": [True]}, cv=2)}
        loss = lw.compare(survey(), "y", weights="age", cv=3, methods=methods).table()["loss"]
    assert loss["search"] == pytest.approx(loss["ols"])


def test_pandas_output_changes_nothing():
    def page():
        return lw.compare(survey(), "site", methods=["lda"], cv=3).to_html()

    with sklearn.config_context(transform_output="pandas"):
        under_pandas = page()
    assert "The classes as lda sees them" in under_pandas
    assert under_pandas == page()


def test_the_default_logistic_lasso_weighs_sparse_rows_as_it_repeats_them():
    check_sample_weight_equivalence_on_sparse_data("LogisticLasso", lw.LogisticLasso())
