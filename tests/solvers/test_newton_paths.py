"""The logistic lasso and the group lassos."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    assert_close,
    case_data,
    cases,
    classification,
    net_options,
    quick,
    regression,
    seeds,
    stored_folds,
    survey,
    violation,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_expit
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import leastwise as lw
from leastwise.core.families.class_kernels import logit

SHAPES = st.sampled_from([(80, 9), (40, 240)])


def assert_path(path, case):
    assert_close([path.coef(i) for i in range(len(path))], case["coef"], 1e-6)
    assert_close([path.intercept(i) for i in range(len(path))], case["intercept"], 1e-6)


def gradient(model, X, y):
    if not hasattr(model, "classes_"):
        return (y - model.predict(X))[None] @ X / len(y)
    residuals = np.eye(len(model.classes_))[y] - model.predict_proba(X)
    assert np.abs(residuals.mean(axis=0)).max() < 1e-7
    return residuals[:, -len(model.coef_) :].T @ X / len(y)


@cases("logistic_l1")
def test_binomial_paths_match_glmnet(case):
    X, y = case_data(case)
    options = net_options(case) | {"sample_weight": case["weights"], "family": "binomial"}
    assert_path(lw.penalized_path(X, y, alphas=case["lambda"], **options), case)
    assert_close(lw.penalized_path(X, y, alphas=1, **options).alphas, [case["lambda_max"]], 1e-6)


@pytest.mark.needs_jit
@cases("multinomial_l1")
def test_multinomial_paths_match_glmnet(case):
    options = {"groups": range(10)} if case["grouped"] else {"l1_ratio": case["l1_ratio"]}
    expected = {key: [row[key] for row in case["path"]] for key in ("lambda", "coef", "intercept")}
    path = lw.penalized_path(
        *case_data(case), family="multinomial", alphas=expected["lambda"], tol=1e-12,
        standardize=case["standardize"], **options,
    )  # fmt: skip
    assert_path(path, expected)


@pytest.mark.needs_jit
@cases("group_lasso")
def test_group_paths_match_gglasso(case):
    options = {"family": case["family"], "groups": case["groups"], "tol": 1e-12}
    options |= {name: case["scaling"] == f"{name}d" for name in ("standardize", "orthonormalize")}
    assert_path(lw.penalized_path(*case_data(case), alphas=case["lambda"], **options), case)
    assert_close(
        lw.penalized_path(*case_data(case), alphas=1, **options).alphas, [case["lambda_max"]]
    )


@pytest.mark.needs_jit
@cases("cv_glmnet", where=lambda case: case["family"] == "binomial")
def test_curves_match_glmnet(case):
    scoring = {"class": "error"}.get(case["measure"], "deviance")
    model = lw.LogisticLassoCV(
        alphas=case["lambda"], cv=stored_folds(case), scoring=scoring, **net_options(case)
    )
    model.fit(*case_data(case))
    assert_close(model.cv_results_[["mean_loss", "std_error"]].T, [case["cvm"], case["cvsd"]], 1e-6)
    assert (model.alpha_min_, model.alpha_1se_) == (case["lambda_min"], case["lambda_1se"])


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES, st.sampled_from([2, 3]), st.sampled_from([1.0, 0.5, 0.0]))
def test_logistic_optimality_with_unpenalised_and_bounded_columns(seed, shape, n_classes, l1_ratio):
    X, y = classification(*shape, n_classes, seed)
    rng = np.random.default_rng(seed)
    factors = np.append(rng.uniform(0.5, 2, shape[1] - 1), 0)
    lower, upper = (sign * rng.choice([0, 0.3, np.inf], shape[1]) for sign in (-1, 1))
    model = lw.LogisticLasso(
        0.02, l1_ratio=l1_ratio, penalty_factor=factors, bounds=(lower, upper), tol=1e-9
    )
    assert (
        violation(
            gradient(model.fit(X, y), X, y), model.coef_, 0.02, l1_ratio, factors, lower, upper
        )
        < 1e-8
    )


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES, st.sampled_from([0, 2, 3]))
def test_group_optimality(seed, shape, n_classes):
    X, y = (
        classification(*shape, n_classes, seed) if n_classes else regression(*shape, seed, rho=0.8)
    )
    groups = np.random.default_rng(seed).permutation(np.maximum(np.arange(shape[1]) + 2, 0) // 3)
    kind = lw.LogisticGroupLasso if n_classes else lw.GroupLasso
    model = kind(0.02, groups=groups, penalty_factor={0: 0, 1: 2}, tol=1e-9).fit(X, y)
    pulls, coef = gradient(model, X, y), np.atleast_2d(model.coef_)
    for g in np.unique(groups):
        pull, own = pulls[:, groups == g], coef[:, groups == g]
        kink = 0.02 * np.sqrt(np.sum(groups == g)) * {0: 0, 1: 2}.get(g, 1)
        if own.any():
            assert np.linalg.norm(pull - kink * own / np.linalg.norm(own)) < 1e-8
        else:
            assert np.linalg.norm(pull) <= kink + 1e-8


@pytest.mark.needs_jit
@quick
@given(seeds, SHAPES)
def test_groups_of_one_are_the_lasso(seed, shape):
    for lasso, grouped, data in (
        (lw.Lasso, lw.GroupLasso, regression(*shape, seed)),
        (lw.LogisticLasso, lw.LogisticGroupLasso, classification(*shape, 2, seed)),
    ):
        assert_close(
            grouped(0.03, tol=1e-12).fit(*data).coef_, lasso(0.03, tol=1e-12).fit(*data).coef_, 1e-7
        )


@pytest.mark.needs_jit
@pytest.mark.parametrize("shape", [(80, 9), (40, 240)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kind", [lw.LogisticLasso, lw.LogisticGroupLasso])
def test_weights_repeat_rows_and_sparse_equals_dense(shape, n_classes, kind):
    X, y = classification(*shape, n_classes)
    X[:, 1:] *= np.random.default_rng(0).random((shape[0], shape[1] - 1)) < 0.4
    counts, options = np.arange(len(y)) % 3, {"standardize": True, "tol": 1e-11}
    weighted = kind(0.03, **options).fit(sp.csr_array(X), y, counts)
    repeated = kind(0.03, **options).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_close(weighted.predict_proba(X[counts > 0]), repeated.predict_proba(X[counts > 0]), 1e-7)


@pytest.mark.parametrize("kind", [lw.LogisticLasso, lw.LogisticGroupLasso])
def test_the_gap_bounds_an_unfinished_fit(kind):
    X, y = classification(100, 12)
    exact = kind(0.01, tol=1e-12).fit(X, y)
    with pytest.warns(lw.ConvergenceWarning, match="duality gap"):
        rough = kind(0.01, max_iter=1).fit(X, y)
    values = [
        log_loss(y, m.predict_proba(X)) + 0.01 * np.abs(m.coef_).sum() for m in (rough, exact)
    ]
    assert 0 < values[0] - values[1] <= rough.dual_gap_


def test_orthonormal_groups_ignore_the_coding_and_the_constraint_agrees():
    frame = survey()
    fits = [
        lw.fit(
            f"y ~ {site} + poly(age, 3, raw={raw}) + noise",
            frame,
            lw.GroupLasso(0.4, orthonormalize=True, tol=1e-12),
        )
        for site, raw in (("site", False), ("C(site, reference='west')", True))
    ]
    assert_close(fits[0].predict(frame), fits[1].predict(frame))
    plain = lw.fit("y ~ site + dose", frame, lw.GroupLasso(0.3, tol=1e-12))
    norm = np.sqrt(2) * np.linalg.norm(plain.coef_[:2]) + abs(plain.coef_[2])
    assert lw.fit(
        "y ~ site + dose", frame, lw.GroupLasso(max_norm=norm, tol=1e-12)
    ).alpha_ == pytest.approx(0.3)


def test_folds_are_stratified_and_scored_by_auc():
    X, y = classification(90, 4)
    model = lw.LogisticLassoCV(alphas=[0.02], cv=3, scoring="auc").fit(X, y)
    areas = [
        roc_auc_score(
            y[test], lw.LogisticLasso(0.02).fit(X[train], y[train]).decision_function(X[test])
        )
        for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y)
    ]
    assert_close(model.cv_results_["mean_loss"], [1 - np.mean(areas)])
    y[0] = 2
    with pytest.warns(lw.DataWarning, match="no row of class '2'"):
        assert np.isfinite(lw.LogisticLassoCV(alphas=5).fit(X, y).cv_results_["mean_loss"]).all()


def worst_group_violation(path, X, y, weights, groups, limits, transforms):
    """Give the worst breach, as a share of alpha, of the penalty limit * |transform @ b_g|."""
    worst = 0.0
    for i, alpha in enumerate(path.alphas):
        coef = path.coef(i)
        pulls = (
            (weights * (y - path.intercept(i) - X @ coef)) @ (X - X.mean(axis=0)) / weights.sum()
        )
        for g, (limit, transform) in enumerate(zip(limits, transforms, strict=True)):
            own, pull = (
                transform @ coef[groups == g],
                np.linalg.solve(transform.T, pulls[groups == g]),
            )
            if own.any():
                off = np.linalg.norm(pull - alpha * limit * own / np.linalg.norm(own))
            else:
                off = np.linalg.norm(pull) - alpha * limit
            worst = max(worst, off / alpha)
    return worst


@pytest.mark.needs_jit
@pytest.mark.parametrize("orthonormalize", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("tol", [1e-6, 1e-11])
def test_a_wide_group_path_is_optimal_with_more_columns_in_use_than_rows(
    orthonormalize, order, tol
):
    rng = np.random.default_rng(0)
    X, y = regression(61, 700, rho=0.5, signals=20)
    groups = rng.permutation(np.arange(200).repeat(np.resize([1, 2, 4, 7], 200)))
    first, second = np.flatnonzero(groups == 5)
    X[:, second] = X[:, first] + 1e-3 * X[:, second]  # whitening magnifies this group's errors
    weights, factors = rng.integers(1, 4, 61), np.append([1, 1, 0], rng.uniform(0.5, 2, 197))
    path = lw.penalized_path(
        np.asarray(X, order=order), y, groups=groups, alphas=21, eps=0.01, tol=tol,
        sample_weight=weights, penalty_factor=factors, orthonormalize=orthonormalize,
    )  # fmt: skip
    assert np.flatnonzero(path.coef(0)).tolist() == np.flatnonzero(groups == 2).tolist()
    assert np.count_nonzero(path.coef(20)) > len(y)
    counts = np.bincount(groups)
    transforms = [np.eye(count) for count in counts]
    if orthonormalize:
        covariances = (np.cov(X[:, groups == g].T, ddof=0, fweights=weights) for g in range(200))
        transforms = [np.linalg.cholesky(np.atleast_2d(each)).T for each in covariances]
    limits = factors * np.sqrt(counts)
    assert worst_group_violation(path, X, y, weights, groups, limits, transforms) < 100 * tol


@pytest.mark.parametrize("layout", [np.asfortranarray, np.ascontiguousarray, lambda X: X + 1e4])
def test_a_wide_logistic_path_is_optimal_at_every_alpha(layout):
    X, y = classification(50, 900)
    path = lw.penalized_path(layout(X), y, family="binomial", alphas=30, tol=1e-8)
    assert not path.coef(0).any()
    assert path.coef(1).any()
    for i, alpha in enumerate(path.alphas):
        residual = y - expit(path.intercept(i) + layout(X) @ path.coef(i))
        assert violation(residual @ X / len(y), path.coef(i), alpha) < 1e-6 * alpha + 1e-10


def test_the_logit_series_is_exact_at_every_scale():
    scores = np.outer([1, -1], np.append(0, np.geomspace(1e-12, 690, 300)))
    residuals, totals = scores.copy(), np.zeros((2, 3))
    logit(residuals, np.ones(301), np.ones(301), 1.0, totals, np.empty((0, 0)))
    np.testing.assert_allclose(residuals, expit(-scores), rtol=1e-14)
    np.testing.assert_allclose(totals[:, 0], -log_expit(scores).sum(axis=1), rtol=1e-14)


@pytest.mark.filterwarnings("ignore::leastwise.ConvergenceWarning")
@pytest.mark.parametrize("kind", [lw.LogisticLasso, lw.LogisticGroupLasso])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_unpenalised_columns_that_separate_are_named(kind, n_classes):
    X, y = classification(90, 4, n_classes)
    model = kind(penalty_factor=[0, 1, 1, 1])
    with warnings.catch_warnings(action="error"):
        model.fit(X, y)
    X[:, 0] = y == 1
    with pytest.warns(lw.DataWarning, match="penalty_factor is 0 separate"):
        model.fit(X, y)


@pytest.mark.needs_jit
@pytest.mark.parametrize("ratio", [1e4, 1e8, 1e12])
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("shape", [(200, 6), (40, 240)])
def test_a_huge_column_does_not_hide_the_others_of_its_group(ratio, column, shape):
    X, y = regression(*shape)
    groups, huge = np.arange(shape[1]) // 3, np.arange(shape[1]) == column
    fits = [lw.GroupLasso(0.1, groups=groups).fit(X * each**huge, y) for each in (1e3, ratio)]
    assert_close(fits[1].coef_ * ratio**huge, fits[0].coef_ * 1e3**huge, 1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_alpha_0_is_the_unpenalised_fit(seed):
    for penalised, plain, (X, y) in (
        (
            lw.GroupLasso(0, groups=np.arange(12) // 6),
            lw.LinearRegression(),
            regression(100, 12, seed),
        ),
        (lw.LogisticLasso(0), lw.Logistic(), classification(200, 12, 2, seed)),
    ):
        scales = 10.0 ** np.random.default_rng(seed).integers(-3, 4, 12)
        assert_close(penalised.fit(X * scales, y).coef_ * scales, plain.fit(X, y).coef_)


@pytest.mark.needs_jit
@pytest.mark.parametrize("seed", range(4))
def test_a_group_fit_on_wildly_scaled_columns_is_within_tol(seed):
    X, y = classification(200, 40, 3, seed)
    rng = np.random.default_rng(seed)
    X, factors = X * 10 ** rng.uniform(-4, 4, 40), np.arange(10) % 3
    model = lw.LogisticGroupLasso(3.0, groups=np.arange(40) % 10, penalty_factor=factors).fit(X, y)
    shares = np.bincount(y) / len(y)
    assert model.dual_gap_ <= -1e-6 * shares @ np.log(shares)


@pytest.mark.parametrize("seed", range(14))
def test_a_group_fit_proves_its_minimum_beside_nearly_dependent_free_columns(seed):
    X, y = regression(250, 20, seed)
    X += 10.0 ** np.random.default_rng(seed).integers(1, 6, 20)
    options = {"groups": np.arange(20) % 5, "penalty_factor": [0, 0, 1, 0.1, 0.1]}
    model = lw.GroupLasso(3e-5, fit_intercept=False, standardize=True, **options).fit(X, y)
    assert model.dual_gap_ <= 1e-6 * np.mean(y**2) / 2


@pytest.mark.parametrize("seed", range(5))
def test_of_two_equal_columns_the_first_is_kept(seed):
    X, y = classification(60, 4, seed=seed)
    path = lw.penalized_path(np.hstack([X, 3 - 7 * X]), y, family="binomial", standardize=True)
    coefs = np.array([path.coef(i) for i in range(len(path))]).reshape(100, 8)
    assert coefs[:, :4].any()
    assert not coefs[:, 4:].any()
