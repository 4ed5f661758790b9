import numpy as np
import pytest
from helpers import (
    all_subsets,
    assert_close,
    case_data,
    cases,
    lstsq,
    noticed,
    quick,
    regression,
    seeds,
    survey,
)
from hypothesis import given

import leastwise as lw

FORMULA = "y ~ age + dose + site + smoker + noise + twin + dose:site"


def weak_survey(seed):
    frame = survey(40, seed)
    return frame.assign(
        y=frame["y"] + 3 * np.random.default_rng(seed).normal(size=40), twin=frame["age"]
    )


@pytest.mark.needs_jit
@cases("bma")
def test_the_posterior_matches_bms(case):
    model = lw.BayesianSelection(model_prior=case["model_prior"].replace("_", "-")).fit(
        *case_data(case)
    )
    assert_close(model.inclusion_probabilities_, case["inclusion_probability"])
    assert_close(model.coef_, case["posterior_mean"])
    assert_close(model.coef_std_, case["posterior_sd"])
    assert_close(model.intercept_, case["intercept"])
    for ours, theirs in zip(model.top_models_.itertuples(), case["top_models"], strict=False):
        assert list(ours.terms) == theirs["subset"]
        assert_close(ours.probability, theirs["probability"])


@pytest.mark.needs_jit
@quick
@given(seeds)
def test_enumeration_equals_brute_force(seed):
    frame, prior = weak_survey(seed), np.array([0.3, 0.5, 0.6, 0.5, 0.2, 0.4, 0.7])
    model = lw.fit(FORMULA, frame, lw.BayesianSelection(g=25, model_prior=prior, keep="smoker"))
    X, y, shrink = model._encode(frame), frame["y"].to_numpy(), 25 / 26
    total, sums = 40 * y.var(), 0
    for terms, columns, rank, rss in all_subsets(
        X, y, [1, 1, 2, 1, 1, 1, 2], None, [3], [(6, 1), (6, 2)]
    ):
        if rank == len(columns):
            inside, mean, square = np.isin(range(7), terms), np.zeros(9), np.zeros(9)
            weight = (
                26 ** (-rank / 2)
                * (1 + 25 * rss / total) ** -19.5
                * np.where(inside, prior, 1 - prior).prod()
            )
            mean[columns] = shrink * lstsq(X[:, columns], y)[1]
            inverse = np.linalg.inv(39 * np.atleast_2d(np.cov(X[:, columns].T)))
            square[columns] = shrink * (total - shrink * (total - rss)) / 37 * inverse.diagonal()
            sums = sums + weight * np.concatenate([inside, mean, square + mean**2, [1]])
    inclusion, mean, square = np.split(sums[:-1] / sums[-1], [7, 16])
    assert_close(model.inclusion_probabilities_, inclusion)
    assert_close(model.coef_, mean)
    assert_close(model.coef_std_, np.sqrt(square - mean**2))
    assert model.selected_ == list(np.array(model._result.terms.names)[inclusion > 0.5])


@pytest.mark.needs_jit
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("prior", ["uniform", "beta-binomial"])
def test_chains_agree_with_enumeration(seed, prior):
    X, y = regression(60, 16, seed, rho=0.6, noise=2)
    for fit in (
        lambda model: model.fit(X, y),
        lambda model: lw.fit(FORMULA, weak_survey(seed), model),
    ):
        exact, sampled = (
            fit(lw.BayesianSelection(model_prior=prior, method=m)) for m in ("enumerate", "mcmc")
        )
        distance = abs(sampled.inclusion_probabilities_ - exact.inclusion_probabilities_)
        assert (distance <= 4 * sampled.inclusion_errors_).all()
        assert sampled.inclusion_errors_.max() < 0.02
        assert (abs(sampled.coef_ - exact.coef_) < 0.1 * exact.coef_std_).all()
        assert_close(sampled.coef_std_, exact.coef_std_, 0.05)
        assert_close(
            sampled.top_models_["probability"][0], exact.top_models_["probability"][0], 0.15
        )


@pytest.mark.needs_jit
def test_short_chains_warn_and_overwhelming_evidence_does_not_overflow():
    with pytest.warns(lw.ConvergenceWarning, match="chains disagree"):
        lw.BayesianSelection(max_iter=40).fit(*regression(80, 60))
    model = lw.BayesianSelection().fit(*regression(20_000, 6, noise=0.01))
    assert model.selected_ == ["x0", "x1", "x2"]
    assert "median-probability" in model.summary()


def test_the_default_prior_is_sparse_where_terms_are_many():
    X, y = regression(40, 100)
    found = noticed(lambda: lw.BayesianSelection(max_iter=2000).fit(X, y))[0]
    assert list(found.inclusion_probabilities_.nlargest(3).index.sort_values()) == [
        "x0",
        "x1",
        "x2",
    ]
    assert found.inclusion_probabilities_.sum() < 8
    usual, uniform = (
        lw.BayesianSelection(model_prior=k).fit(X[:, :9], y) for k in ("auto", "uniform")
    )
    assert_close(usual.coef_, uniform.coef_)
