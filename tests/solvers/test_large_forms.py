"""Each form that a penalised problem can take reaches the minimum, by conditions worked afresh."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, classification, lstsq, regression, violation
from scipy.special import log_softmax, softmax

import leastwise as lw
from leastwise.core.families import class_kernels
from leastwise.solvers import ridge
from leastwise.solvers.lasso.descent import DescentSolver
from leastwise.solvers.newton_path.proximal_newton import ProximalNewton

pytestmark = [
    pytest.mark.needs_jit,
    pytest.mark.filterwarnings("error::leastwise.ConvergenceWarning"),
]


def text(n, p, n_classes=0, seed=0):
    """Give sparse columns of very unequal counts. One is empty, and one has a large offset."""
    rng = np.random.default_rng(seed)
    X = rng.exponential(size=(n, p)) * (rng.random((n, p)) < 4 / (np.arange(p) + 12) + 0.005)
    X[:, 5], X[:, 6] = 0.0, 50 + rng.normal(size=n)
    scores = X[:, :5] @ rng.normal(size=(5, max(n_classes, 1)))
    noisy = scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)
    return sp.csr_array(X), noisy.argmax(axis=1) if n_classes else noisy[:, 0]


def weights_of(y):
    return np.random.default_rng(1).integers(1, 4, len(y))


def gradient(model, X, y, weights):
    if hasattr(model, "classes_"):
        residuals = (np.eye(len(model.classes_))[y] - model.predict_proba(X))[
            :, -len(model.coef_) :
        ]
    else:
        residuals = (y - model.predict(X))[:, None]
    residuals = residuals * weights[:, None] / weights.sum()
    assert not model.fit_intercept or np.abs(residuals.sum(axis=0)).max() < 1e-6
    return (X.T @ residuals).T


def forbid(monkeypatch, kind, name):
    monkeypatch.setattr(kind, name, lambda *_: pytest.fail(f"{name} was needed"))


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.0}, {"groups": np.arange(9) // 2}])
def test_a_small_path_needs_no_step_in_python(n_classes, options, monkeypatch):
    X, y = classification(150, 8, n_classes)
    X = np.column_stack([X, X[:, 0]])
    forbid(monkeypatch, ProximalNewton, "_step")
    family = "binomial" if n_classes == 2 else "multinomial"
    path = lw.penalized_path(X, y, family=family, alphas=20, **options)
    assert path.dual_gaps.max() <= 1e-6 * np.log(n_classes)


@pytest.mark.parametrize("reference", [0, 1])
def test_the_softmax_kernel_is_exact_at_every_scale(reference):
    rng = np.random.default_rng(0)
    scores, y = rng.normal(size=(4, 200)) * np.geomspace(1e-9, 100, 200), np.arange(200) % 4
    scores[:reference] = 0.0
    residuals, m = scores[reference:].copy(), 4 - reference
    totals, chances = np.zeros((1, 2 + m * m)), np.empty((m, 200))
    class_kernels.softmax(residuals, 1.0 * y, np.ones(200), float(reference), totals, chances)
    p = softmax(scores, axis=0)[reference:]
    np.testing.assert_allclose(chances, p, rtol=1e-13)
    assert_close(residuals, np.eye(4)[reference:, y] - p, 1e-15)
    assert_close(totals[0, 0], -log_softmax(scores, axis=0)[y, range(200)].sum(), 1e-14)
    assert_close(totals[0, 2:], (np.diag(p.sum(axis=1)) - p @ p.T).ravel(), 1e-13)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (lambda: classification(60, 4500), {"l1_ratio": 0.0}),
        (lambda: classification(50, 200, 3), {"l1_ratio": 0.0}),
        (lambda: classification(200, 150, 5), {"l1_ratio": 0.0}),
        (lambda: classification(150, 80, 10), {"l1_ratio": 0.3}),
        (lambda: text(400, 900, 2), {"l1_ratio": 0.0}),
        (lambda: text(400, 900, 2), {"l1_ratio": 1.0}),
        (lambda: text(400, 900, 6), {"l1_ratio": 0.5}),
        (lambda: text(400, 900, 2), {"l1_ratio": 0.5, "bounds": (0.0, 0.3)}),
    ],
)
def test_large_logistic_fits_meet_their_conditions(data, options, fit_intercept):
    X, y = data()
    weights, alpha = weights_of(y), 0.003
    model = lw.LogisticLasso(alpha, fit_intercept=fit_intercept, **options).fit(X, y, weights)
    limits = options.get("bounds", (-np.inf, np.inf))
    slopes = gradient(model, X, y, weights)
    assert violation(slopes, model.coef_, alpha, options["l1_ratio"], 1.0, *limits) < 2e-4 * alpha
    assert limits[0] <= model.coef_.min() < model.coef_.max() <= limits[1]


@pytest.mark.parametrize("n_classes", [2, 5])
def test_a_sparse_path_equals_the_dense_one(n_classes):
    X, y = text(500, 1500 // n_classes, n_classes)
    options = {"family": "binomial" if n_classes == 2 else "multinomial", "l1_ratio": 0.2}
    sparse, dense = (lw.penalized_path(each, y, alphas=8, **options) for each in (X, X.toarray()))
    assert np.count_nonzero(sparse.coef(7)) > 400
    assert_close(sparse.coef(7), dense.coef(7), 1e-3)


@pytest.mark.parametrize(
    "options", [{"l1_ratio": 0.0}, {"l1_ratio": 0.1}, {"bounds": (-0.02, 0.1)}]
)
@pytest.mark.parametrize("shape", [(40, 300), (90, 3000)])
def test_a_wide_elastic_net_is_solved_in_its_rows(shape, options, monkeypatch):
    X, y = regression(*shape)
    X[:, 4], X[:, 5], weights = 1.0, X[:, 0], weights_of(y)
    forbid(monkeypatch, DescentSolver, "_solve")
    model = lw.ElasticNet(0.05, **{"l1_ratio": 0.05} | options).fit(X, y, weights)
    slopes, limits = gradient(model, X, y, weights)[0], options.get("bounds", (-np.inf, np.inf))
    assert np.count_nonzero(model.coef_) > shape[0]
    assert violation(slopes, model.coef_, 0.05, model.l1_ratio, 1.0, *limits) < 1e-4 * 0.05


def test_a_kept_factor_serves_the_elastic_net_at_every_alpha():
    X, y = regression(400, 120, signals=80)
    path = lw.penalized_path(X, y, l1_ratio=0.3, tol=1e-10)
    for k, alpha in enumerate(path.alphas):
        slopes = (y - X @ path.coef(k) - path.intercept(k)) @ X / len(y)
        assert violation(slopes, path.coef(k), alpha, 0.3) < 1e-8 * alpha


def test_every_relaxed_refit_is_least_squares_on_its_columns():
    X, y = regression(90, 60, rho=0.8, signals=20)
    plain, relaxed = (lw.LassoCV(relax=[blend]).fit(X, y).path_ for blend in (1.0, 0.0))
    used = np.array([plain.coef(k) != 0 for k in range(100)])
    assert (used[:-1] & ~used[1:]).any()
    for k in range(1, 100):
        assert_close(relaxed.coef(k)[used[k]], lstsq(X[:, used[k]], y)[1], 1e-7)


def exact_ridge(X, y, weights, alpha, fit_intercept=True):
    """Give the coefficients and the degrees of freedom."""
    X = X.toarray() if sp.issparse(X) else X
    A = (X - fit_intercept * np.average(X, 0, weights)) * np.sqrt(weights)[:, None]
    U, d, Vt = np.linalg.svd(A, full_matrices=False)
    target = (y - fit_intercept * np.average(y, 0, weights)) * np.sqrt(weights)
    return (target @ U * d / (d**2 + alpha)) @ Vt, np.sum(d**2 / (d**2 + alpha))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(70, 200), (200, 70), (350, 900), (900, 350)])
def test_ridge_at_one_alpha_equals_the_decomposition(shape, fit_intercept):
    X, y = text(*shape)
    model = lw.Ridge(2.0, fit_intercept=fit_intercept, tol=1e-10).fit(X, y, weights_of(y))
    coef, df = exact_ridge(X, y, weights_of(y), 2.0, fit_intercept)
    assert_close(model.coef_, coef, 1e-7)
    assert abs(model.df_ - df) < (3 * np.sqrt(2 * df) if min(shape) > 300 else 1e-6)


@pytest.mark.parametrize("shape", [(350, 900), (900, 350)])
def test_unfinished_ridge_warns_with_a_true_gap(shape, monkeypatch):
    X, y = text(*shape)
    monkeypatch.setattr(ridge, "MAX_MATRIX_SIDE", 100)
    with pytest.warns(lw.ConvergenceWarning, match="duality gap"):
        rough = lw.Ridge(2.0, max_iter=4).fit(X, y)
    exact = lw.Ridge(2.0).fit(X.toarray(), y)
    values = [np.sum((y - m.predict(X)) ** 2) + 2 * m.coef_ @ m.coef_ for m in (rough, exact)]
    assert 0 < values[0] - values[1] <= rough.dual_gap_


def test_sparse_ridge_is_tuned_as_dense_ridge_is_and_past_the_limit_on_matrices():
    X, y = text(500, 700)
    options = {"alphas": np.geomspace(1, 1e4, 9), "cv": 4}
    sparse, dense = (lw.RidgeCV(**options).fit(each, y) for each in (X, X.toarray()))
    assert_close(sparse.cv_results_["mean_loss"], dense.cv_results_["mean_loss"], 1e-5)
    assert_close(sparse.coef_, dense.coef_, 1e-4)
    X = sp.diags_array(np.linspace(1, 2, 16_000)).tocsc()
    model = lw.Ridge(fit_intercept=False).fit(X, np.ones(16_000))
    assert_close(model.coef_, X.diagonal() / (X.diagonal() ** 2 + 1), 1e-5)


@pytest.mark.parametrize("options", [{"bounds": (-0.1, 0.2)}, {"tol": 0.0}])
def test_a_wide_elastic_net_reaches_a_tiny_alpha_from_nothing(options):
    X, y = regression(80, 600, signals=5)
    X *= np.geomspace(0.01, 100, 600) if "bounds" in options else 1.0
    model = lw.ElasticNet(1e-3, l1_ratio=0.1, **options).fit(X, y)
    slopes, limits = (y - model.predict(X)) @ X / 80, options.get("bounds", (-np.inf, np.inf))
    assert violation(slopes, model.coef_, 1e-3, 0.1, 1.0, *limits) < 1e-7


def test_a_path_without_a_hessian_ignores_the_threads():
    X, y = classification(60, 400, 10)
    one, two = (
        lw.penalized_path(
            X, y, family="multinomial", alphas=12, eps=0.05, l1_ratio=0.3, n_jobs=count
        )
        for count in (1, 2)
    )
    assert np.count_nonzero(one.coef(11).any(axis=0)) > 100
    np.testing.assert_array_equal(one.coef(11), two.coef(11))
