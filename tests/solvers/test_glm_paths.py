"""Optimality conditions and duality gaps, from each family's definition."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_close, noticed, violation
from scipy.special import expit, ndtr, xlogy
from sklearn.model_selection import KFold

import leastwise as lw

INVERSE_LINKS = {
    "log": np.exp, "logit": expit, "probit": ndtr, "cloglog": lambda s: -np.expm1(-np.exp(s)),
}  # fmt: skip
FAMILIES = [
    *({"family": name} for name in ("poisson", "negative-binomial", "gamma", "tweedie")),
    *({"family": "binomial", "link": link} for link in ("logit", "probit", "cloglog")),
]
every_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda each: [*each.values()][-1])


def problem(family, n, p, sparse=False, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < (0.1 if sparse else 1))
    offset = rng.normal(scale=0.3, size=n)
    scores = X[:, :3] @ [0.6, -0.5, 0.3] + offset
    y = rng.poisson(40 * np.exp(scores) * rng.gamma(1, size=n)) + (family["family"] == "gamma")
    if family["family"] == "binomial":
        y = rng.binomial(4, expit(scores)) / 4
    given = {"sample_weight": rng.integers(1, 4, n), "offset": offset}
    return (sp.csc_array(X) if sparse else X), y, given


def half_deviances(model, y, scores):
    mu = INVERSE_LINKS[model.link or "log"](scores)
    match model.family:
        case "poisson":
            return xlogy(y, y / mu) - y + mu
        case "negative-binomial":
            theta = model.theta_
            return xlogy(y, y / mu) - (y + theta) * np.log((y + theta) / (mu + theta))
        case "gamma":
            return y / mu - 1 - np.log(y / mu)
        case "tweedie":
            return 2 * (np.sqrt(y) - np.sqrt(mu)) ** 2 / np.sqrt(mu)
    return xlogy(y, y / mu) + xlogy(1 - y, (1 - y) / (1 - mu))


def downhill(model, X, y, given):
    """Give the gradients by the intercept and the coefficients, by a difference in each score."""
    scores = X @ model.coef_ + model.intercept_ + given["offset"]
    below, above = (half_deviances(model, y, scores + step) for step in (-1e-5, 1e-5))
    residuals = given["sample_weight"] * (below - above) / 2e-5 / given["sample_weight"].sum()
    return residuals.sum(), X.T @ residuals


def objective(model, X, y, given):
    losses = half_deviances(model, y, X @ model.coef_ + model.intercept_ + given["offset"])
    loss = np.average(losses, weights=given["sample_weight"])
    return loss + model.alpha * np.abs(model.coef_).sum()


def some_alpha(X, y, family, given, share=0.3):
    return share * lw.penalized_path(X, y, **family, **given, alphas=1).alphas[0]


@every_family
@pytest.mark.parametrize(
    ("shape", "l1_ratio"),
    [
        ((60, 6), 1.0),
        *(
            pytest.param(*case, marks=pytest.mark.needs_jit)
            for case in [((7000, 12), 0.5), ((50, 300), 1), ((40, 300), 0), ((400, 700, True), 1)]
        ),
    ],
    ids=["small", "tall", "wide", "wide ridge", "sparse"],
)
def test_the_elastic_net_meets_its_conditions(family, shape, l1_ratio):
    X, y, given = problem(family, *shape)
    alpha, factors = some_alpha(X, y, family, given), np.ones(X.shape[1])
    factors[1:3] = 2.0, 0.0 if len(shape) == 2 and l1_ratio else 0.5
    model = lw.GLMLasso(alpha, **family, l1_ratio=l1_ratio, penalty_factor=factors, tol=1e-10)
    level, gradient = downhill(model.fit(X, y, **given), X, y, given)
    assert model.coef_.any()
    assert l1_ratio == 0 or not model.coef_.all()
    assert (
        max(abs(level), violation(gradient, model.coef_, alpha, l1_ratio, factors)) < 1e-6 * alpha
    )


@every_family
def test_the_group_lasso_meets_its_conditions(family):
    X, y, given = problem(family, 80, 12)
    alpha, groups = some_alpha(X, y, family, given), np.arange(12) // 3
    model = lw.GLMLasso(alpha, **family, groups=groups, tol=1e-10).fit(X, y, **given)
    gradient, coef = downhill(model, X, y, given)[1].reshape(4, 3), model.coef_.reshape(4, 3)
    lengths, limit = np.linalg.norm(coef, axis=1), alpha * np.sqrt(3)
    used = lengths > 0
    assert 0 < used.sum() < 4
    assert_close(gradient[used], limit * coef[used] / lengths[used, None], 1e-6)
    assert (np.linalg.norm(gradient[~used], axis=1) <= limit).all()


@pytest.mark.needs_jit
@every_family
@pytest.mark.parametrize("shape", [(60, 20), (7000, 5)], ids=["small", "tall"])
def test_the_gap_bounds_the_distance_from_the_minimum(family, shape):
    X, y, given = problem(family, *shape)
    alpha, excesses = some_alpha(X, y, family, given, 0.1), []
    best = lw.GLMLasso(alpha, **family, tol=1e-13).fit(X, y, **given)
    for limits in ({"max_iter": 1}, {"max_iter": 2}, {"tol": 0.1}, {"tol": 1e-3}):
        model = lw.GLMLasso(alpha, **family, **limits)
        noticed(lambda model=model: model.fit(X, y, **given))
        excesses.append(objective(model, X, y, given) - objective(best, X, y, given))
        assert -1e-11 < excesses[-1] <= model.dual_gap_ + 1e-11
    assert max(excesses) > 1e-9


@every_family
def test_no_penalty_is_the_maximum_likelihood_fit(family):
    X, y, given = problem(family, 60, 3)
    exact = noticed(lambda: lw.GLM(**family).fit(X, y, **given))[0]
    level, gradient = downhill(exact, X, y, given)
    assert np.abs([level, *gradient]).max() < 1e-7
    assert_close(lw.GLMLasso(0.0, **family, tol=1e-12).fit(X, y, **given).coef_, exact.coef_, 1e-6)


def test_cross_validation_scores_the_deviance_of_held_out_rows_with_their_offsets():
    X, y, given = problem(FAMILIES[0], 60, 4)
    tuned, losses = lw.GLMLassoCV(alphas=[3.0, 0.3], cv=KFold(2), tol=1e-12), np.zeros(2)
    noticed(lambda: tuned.fit(X, y, offset=given["offset"]))
    for train, test in (np.s_[:30, 30:], np.s_[30:, :30]):
        for k, alpha in enumerate(tuned.alphas_):
            model = lw.GLMLasso(alpha, tol=1e-12)
            model.fit(X[train], y[train], offset=given["offset"][train])
            scores = np.log(model.predict(X[test], offset=given["offset"][test]))
            losses[k] += half_deviances(model, y[test], scores).mean()
    assert_close(tuned.cv_results_["mean_loss"], losses)


def test_a_fold_with_no_event_is_survived():
    X, y = problem(FAMILIES[0], 40, 3)[0], 3.0 * (np.arange(40) < 2)
    tuned = noticed(lambda: lw.GLMLassoCV(alphas=5, cv=4).fit(X, y))[0]
    assert np.isfinite(tuned.cv_results_["mean_loss"]).all()


def test_two_values_under_binomial_are_still_classes():
    X, y, _ = problem(FAMILIES[-1], 60, 3)
    expected = lw.penalized_path(X, y > 0.5, family="binomial", alphas=4).predict(X)
    for pair in (["no", "yes"], [1, 2], [0.2, 0.7]):
        labels = np.array(pair)[1 * (y > 0.5)]
        path = noticed(lambda own=labels: lw.penalized_path(X, own, family="binomial", alphas=4))[0]
        assert_close(path.predict(X), expected)
