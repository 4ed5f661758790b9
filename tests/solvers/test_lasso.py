import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import (
    assert_close,
    case_data,
    cases,
    lstsq,
    net_options,
    quick,
    regression,
    seeds,
    survey,
    violation,
)
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

SHAPES = st.sampled_from([(60, 8), (20, 50), (30, 260)])  # moments, singular moments, working set


def coefs(path):
    return np.array([path.coef(i) for i in range(len(path))])


def objective(X, y, intercept, coef, alpha, l1_ratio=1.0, factors=1.0):
    penalty = np.sum(factors * (l1_ratio * np.abs(coef) + (1 - l1_ratio) * coef**2 / 2))
    return np.mean((y - intercept - X @ coef) ** 2) / 2 + alpha * penalty


def assert_optimal(X, y, path, tol, **penalty):
    for i, alpha in enumerate(path.alphas):
        residual = y - path.intercept(i) - X @ path.coef(i)
        assert violation(X.T @ residual / len(y), path.coef(i), alpha, **penalty) <= tol * alpha
        assert abs(residual.mean()) < 1e-9


@cases("lasso", "elastic_net")
def test_paths_match_glmnet(case):
    X, y = case_data(case)
    options = net_options(case) | {"sample_weight": case["weights"]}
    path = lw.penalized_path(X, y, alphas=case["lambda"], **options)
    assert_close(coefs(path), case["coef"], 1e-6)
    assert_close([path.intercept(i) for i in range(len(path))], case["intercept"], 1e-6)
    if case["lambda_max"] is not None:
        assert_close(
            lw.penalized_path(X, y, alphas=1, **options).alphas, [case["lambda_max"]], 1e-6
        )


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES, st.sampled_from([1.0, 0.5, 0.0]))
def test_optimality_with_unpenalised_and_bounded_columns(seed, shape, l1_ratio):
    X, y = regression(*shape, seed)
    rng = np.random.default_rng(seed)
    factors = np.append([0, 0], rng.uniform(0.5, 2, shape[1] - 2))
    lower, upper = (sign * rng.choice([0, 0.3, np.inf], shape[1]) for sign in (-1, 1))
    path = lw.penalized_path(
        X, y, alphas=15, l1_ratio=l1_ratio, penalty_factor=factors, bounds=(lower, upper), tol=1e-10
    )
    assert_optimal(X, y, path, 1e-7, l1_ratio=l1_ratio, factors=factors, lower=lower, upper=upper)
    assert ((coefs(path) >= lower) & (coefs(path) <= upper)).all()


@pytest.mark.needs_jit
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_thousands_of_active_sparse_columns(l1_ratio):
    rng = np.random.default_rng(0)
    X = sp.csc_array((rng.random(80_000), rng.integers(0, [[4000], [5000]], (2, 80_000))))
    y = X @ rng.normal(size=5000) + rng.normal(size=4000)
    factors = np.append([0, 0, 0], np.ones(4997))
    path = lw.penalized_path(X, y, alphas=12, eps=0.05, l1_ratio=l1_ratio, penalty_factor=factors)
    assert path.table()["n_nonzero"].max() > 1600
    assert_optimal(X, y, path, 1e-4, l1_ratio=l1_ratio, factors=factors)


@pytest.mark.needs_jit
def test_thousands_of_active_dense_columns():
    X, y = regression(40, 3000, rho=0.0)
    path = lw.penalized_path(X, y, alphas=[50.0, 20.0], l1_ratio=0.0, tol=1e-10)
    assert_close(path.coef(1), lw.Ridge(alpha=20.0 * 40).fit(X, y).coef_, 1e-6)


@pytest.mark.parametrize("shape", [(60, 30), (40, 300)])
@pytest.mark.parametrize("bounded", [False, True])
def test_the_gap_bounds_the_error_of_an_unfinished_fit(shape, bounded):
    X, y = regression(*shape, rho=0.8, signals=20)
    factors = np.append(0, np.ones(shape[1] - 1))
    options = {
        "alpha": 0.01,
        "penalty_factor": factors,
        "bounds": (-0.5, None) if bounded else None,
    }
    with pytest.warns(lw.ConvergenceWarning, match="duality gap is .* Raise max_iter"):
        rough = lw.Lasso(max_iter=2, **options).fit(X, y)
    exact = lw.Lasso(tol=1e-12, **options).fit(X, y)
    values = [objective(X, y, m.intercept_, m.coef_, 0.01, factors=factors) for m in (rough, exact)]
    assert 1e-8 < values[0] - values[1] <= rough.dual_gap_
    assert exact.dual_gap_ < 1e-12 * y.var() / 2


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES, st.booleans())
def test_sparse_equals_dense(seed, shape, standardize):
    X, y = regression(*shape, seed)
    X[:, 1:] *= np.random.default_rng(seed).random((shape[0], shape[1] - 1)) < 0.4
    options = {"alphas": 10, "l1_ratio": 0.9, "standardize": standardize, "tol": 1e-12}
    dense, sparse = (lw.penalized_path(A, y, **options) for A in (X, sp.csr_matrix(X)))
    assert_close(coefs(sparse), coefs(dense))


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES)
def test_integer_weights_equal_repeated_rows(seed, shape):
    X, y = regression(*shape, seed)
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    options = {"alphas": 10, "standardize": True, "tol": 1e-12}
    weighted = lw.penalized_path(X, y, sample_weight=counts, **options)
    repeated = lw.penalized_path(X.repeat(counts, axis=0), y.repeat(counts), **options)
    assert_close(weighted.alphas, repeated.alphas, 1e-12)
    assert_close(coefs(weighted), coefs(repeated))


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES)
def test_shifting_and_permuting_columns_changes_nothing(seed, shape):
    X, y = regression(*shape, seed)
    X, order = np.round(X * 4096) / 4096, np.random.default_rng(seed).permutation(shape[1])
    plain, moved = (lw.penalized_path(A, y, alphas=10, tol=1e-12) for A in (X, X[:, order] + 1e9))
    assert_close(coefs(moved), coefs(plain)[:, order])


@quick
@given(seeds)
def test_orthonormal_columns_give_the_closed_forms(seed):
    X, y = regression(40, 6, seed)
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(40)
    ols = X.T @ y / 40
    assert_close(lw.Lasso(0.3).fit(X, y).coef_, np.sign(ols) * np.maximum(abs(ols) - 0.3, 0))
    assert_close(lw.ElasticNet(0.4).fit(X, y).coef_, lw.soft_threshold(ols, 0.2) / 1.2)
    assert_close(lw.Ridge(20.0).fit(X, y).coef_, ols / 1.5)


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES)
def test_penalised_and_constrained_forms_agree(seed, shape):
    X, y = regression(*shape, seed)
    penalised = lw.Lasso(0.1, tol=1e-12).fit(X, y)
    constrained = lw.Lasso(max_norm=np.abs(penalised.coef_).sum(), tol=1e-12).fit(X, y)
    assert_close(constrained.coef_, penalised.coef_)
    assert constrained.alpha_ == pytest.approx(0.1)


def test_the_ends_of_the_constraint():
    X, y = regression(50, 4)
    loose = lw.Lasso(max_norm=1e3).fit(X, y)
    assert loose.alpha_ == 0
    assert_close(loose.coef_, lstsq(X, y)[1])
    assert not lw.Lasso(max_norm=0).fit(X, y).coef_.any()


@quick
@given(seeds)
def test_defaults_are_accurate_on_nearly_equal_columns(seed):
    X, y = regression(100, 50, seed, rho=0.99)
    alpha = 0.001 * np.abs((X - X.mean(axis=0)).T @ y).max() / 100
    model = lw.Lasso(alpha).fit(X, y)
    assert violation(X.T @ (y - model.predict(X)) / 100, model.coef_, alpha) < 1e-4 * alpha


@pytest.mark.needs_jit
@pytest.mark.parametrize("p", [5, 300])
def test_degenerate_targets_and_columns(p):
    X, y = regression(40, p)
    X[:, 1], X[:, 2], X[:, 4] = 0.1, 0.0, X[:, 0]
    flat = lw.LassoCV().fit(X, np.full(40, 0.7))
    assert not flat.coef_.any()
    assert flat.intercept_ == 0.7
    model = lw.Lasso(0.05, standardize=True).fit(X, y)
    assert model.coef_[0] != 0
    assert not model.coef_[[1, 2, 4]].any()  # of two equal columns, the earlier is kept


def test_no_penalty_is_least_squares():
    X, y = regression(50, 6)
    for model in (lw.Lasso(5.0, penalty_factor=np.zeros(6)), lw.Lasso(0.0)):
        assert_close(model.fit(X, y).coef_, lstsq(X, y)[1], 1e-11)


@pytest.mark.parametrize("p", [30, 300])
def test_warm_start_reaches_the_same_answer_sooner(p):
    X, y = regression(60, p, signals=20)
    cold = lw.Lasso(0.05).fit(X, y)
    warm = lw.Lasso(0.05, warm_start=True).fit(X, y).fit(X, y)
    assert warm.n_iter_ == 1 < cold.n_iter_
    assert_close(warm.set_params(alpha=0.3).fit(X, y).coef_, lw.Lasso(0.3).fit(X, y).coef_)


def test_frames_give_named_terms():
    frame = survey()
    X, y = frame.drop(columns="y"), frame["y"]
    model = lw.Lasso(0.3, penalty_factor={"smoker": 0}, bounds=(None, {"site": 1.0})).fit(X, y)
    assert model.coef_names_ == [
        "age", "dose", "site[T.north]", "site[T.west]", "smoker[T.yes]", "noise",
    ]  # fmt: skip
    assert model.selected_ == ["age", "dose", "site", "smoker"]
    assert model.coef_[2] == 1.0
    explicit = pd.get_dummies(X, drop_first=True, dtype=float).iloc[:, [0, 1, 3, 4, 5, 2]]
    assert_close(model.predict(X.iloc[:, ::-1]), explicit @ model.coef_ + model.intercept_)


def test_ista_keeps_its_bound_and_both_forms_agree_with_the_engine():
    X, y = regression(60, 12, rho=0.7)
    exact = lw.ElasticNet(0.1, l1_ratio=0.8, tol=1e-12).fit(X, y)
    least, square = objective(X, y, exact.intercept_, exact.coef_, 0.1, 0.8), np.sum(exact.coef_**2)
    ista, fista = (
        lw.proximal_gradient(X, y, 0.1, l1_ratio=0.8, accelerate=a, tol=1e-10)
        for a in (False, True)
    )
    assert ista.step == pytest.approx(1 / np.linalg.eigvalsh(np.cov(X.T, ddof=0))[-1], rel=1e-5)
    k = np.arange(1, len(ista.objective))
    assert (np.diff(ista.objective) <= 1e-14).all()
    assert (ista.objective[1:] - least <= square / (2 * ista.step * k)).all()
    k = np.arange(1, len(fista.objective))
    assert (fista.objective[1:] - least <= 2 * square / (fista.step * (k + 1) ** 2)).all()
    assert fista.objective[30] < ista.objective[30]
    for result in (ista, fista):
        assert_close(
            np.append(result.coef, result.intercept), np.append(exact.coef_, exact.intercept_), 1e-7
        )
    with pytest.warns(lw.ConvergenceWarning, match="duality gap"):
        lw.proximal_gradient(X, y, 0.1, max_iter=3)


def test_thresholds_and_the_power_method():
    assert lw.soft_threshold([-3, -1, 0.5, 2], 1).tolist() == [-2, 0, 0, 1]
    assert lw.hard_threshold([-3, -1, 0.5, 2], 1).tolist() == [-3, 0, 0, 2]
    assert lw.power_method([[2.0, 1.0], [1.0, 2.0]]) == pytest.approx(3)
    with pytest.warns(lw.ConvergenceWarning):
        lw.power_method(np.diag([1.0, -1.0]), max_iter=20)
    with pytest.raises(lw.InputError, match="symmetric"):
        lw.power_method(np.ones((3, 2)))


@pytest.mark.parametrize("free", range(8))
def test_the_top_of_a_grid_keeps_only_the_unpenalised_column(free):
    X, y = regression(60, 8, seed=free)
    path = lw.penalized_path(X, y, penalty_factor=np.arange(8) != free, alphas=3)
    assert np.flatnonzero(path.coef(0)).tolist() == [free]


def test_a_relaxed_fit_has_no_duality_gap():
    model = lw.LassoCV(relax=[0.5]).fit(*regression(80, 20))
    assert np.isnan([model.dual_gap_, *model.path_.dual_gaps]).all()
    assert "duality gap =" not in str(model.summary())
    assert lw.LassoCV(relax=[1.0]).fit(*regression(80, 20)).dual_gap_ < 1e-6
