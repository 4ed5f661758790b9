import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, lstsq, regression
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import leastwise as lw

kinds = pytest.mark.parametrize("kind", [lw.PCR, lw.PLS])


def peer(kind, k, standardize=True):
    if kind is lw.PLS:
        return PLSRegression(k, scale=standardize)
    scaler = StandardScaler(with_std=standardize)
    return make_pipeline(scaler, PCA(k, svd_solver="full"), LinearRegression())


def spectra(n, p, seed=0):
    """Give sums of a few broad peaks, and the height of the first."""
    rng = np.random.default_rng(seed)
    peaks = np.exp(-(((np.linspace(0, 1, p) - np.linspace(0.1, 0.9, 6)[:, None]) / 0.2) ** 2))
    heights = rng.lognormal(size=(n, 6))
    return heights @ peaks + 1e-3 * rng.normal(size=(n, p)), heights[:, 0] + rng.normal(size=n) / 10


@kinds
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("shape", [(120, 15), (40, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize("make", [regression, spectra])
def test_predictions_match_scikit_learn(kind, standardize, shape, make):
    n, p = shape
    X, y = make(n + 20, p)
    for k in (1, 2, 7, 14):
        ours = kind(k, standardize=standardize).fit(X[:n], y[:n])
        theirs = peer(kind, k, standardize).fit(X[:n], y[:n])
        assert ours.n_components_ == k
        assert_close(ours.predict(X[n:]), theirs.predict(X[n:]), 1e-8)


@kinds
def test_tuning_is_the_grid_search(kind):
    X, y = regression(80, 12, rho=0.9, noise=2)
    model = kind(cv=KFold(4)).fit(X, y)
    scores = [
        -cross_val_score(peer(kind, k), X, y, cv=KFold(4), scoring="neg_mean_squared_error").mean()
        for k in range(1, 13)
    ]
    assert_close(model.cv_results_["mean_loss"][1:], scores)
    assert model.n_components_ == 1 + np.argmin(scores)
    assert_close(model.coef_, model.path_.coef(model.n_components_))
    assert kind(cv=KFold(4), rule="1se").fit(X, y).n_components_ <= model.n_components_


@kinds
def test_all_components_give_least_squares(kind):
    X, y = regression(400, 60, rho=0.8)
    model = kind(60).fit(X, y)
    assert model.n_components_ == 60
    assert_close(model.coef_, lstsq(X, y)[1], 1e-10)
    assert model.path_.table()["rss"].iloc[-1] == pytest.approx(lstsq(X, y)[2])


@kinds
def test_too_many_components_are_named(kind):
    X, y = regression(30, 4)
    with pytest.raises(lw.InputError, match="only 4 columns"):
        kind(5).fit(X, y)
    with pytest.warns(lw.DataWarning, match="has only 4"):
        assert kind(5).fit(X[:, [0, 1, 2, 3, 0]], y).n_components_ == 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("data", "joins"),
    [(spectra(60, 60), True), (spectra(60, 10), False), (regression(30, 400, rho=0), False)],
)
def test_they_join_compare_where_columns_are_many_and_correlated(data, joins):
    frame = pd.DataFrame(data[0]).add_prefix("x").assign(y=data[1])
    assert ({"pcr", "pls"} <= set(lw.compare(frame, "y", cv=3).models_)) == joins
