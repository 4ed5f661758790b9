import pickle

import numpy as np
import pytest
import sklearn.linear_model
from helpers import ESTIMATORS, assert_close, quick_instance, regression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import leastwise as lw


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@parametrize_with_checks([quick_instance(kind) for kind in ESTIMATORS])
def test_the_estimator_protocol(estimator, check):
    check(estimator)


def program(module):
    X, y = regression(100, 12, rho=0.6)
    tight = {"tol": 1e-12, "max_iter": 100_000}
    Y, weights = np.column_stack([y, X[:, 5] - y]), np.arange(100) % 3 + 0.5
    search = GridSearchCV(
        make_pipeline(StandardScaler(), module.Lasso(**tight)), {"lasso__alpha": [0.01, 0.1, 1]}
    ).fit(X, y)
    tuned = pickle.loads(pickle.dumps(module.LassoCV(cv=5, **tight).fit(X, y)))
    nets = module.ElasticNetCV(l1_ratio=[0.3, 0.9], **tight).fit(X, y)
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
