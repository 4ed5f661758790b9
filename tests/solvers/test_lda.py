import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import REFERENCE, assert_close, case_data, cases, classification
from scipy.special import softmax

import leastwise as lw


@cases("lda")
def test_posteriors_and_coordinates_match_mass(case):
    X, y = case_data(case)
    priors = case["priors"] if case["prior_given"] else None
    model = lw.LDA(priors=priors).fit(X, y)
    rows = pd.read_csv(REFERENCE / case["posterior_data"]["file"])
    rows = X if case["posterior_data"]["file"] == case["data"]["file"] else rows
    assert_close(model.predict_proba(rows)[: len(case["posterior"])], case["posterior"])
    signs = np.sign(model.scalings_[0] * case["scaling"][0])
    assert_close(model.scalings_ * signs, case["scaling"])
    assert_close(model.transform(rows[:10]) * signs, case["scores_first_10"])
    assert_close(model.explained_variance_ratio_, case["proportion_of_trace"])
    for rank, error in enumerate(case["train_error_by_rank"], 1):
        assert 1 - lw.LDA(priors=priors, n_components=rank).fit(X, y).score(X, y) == pytest.approx(
            error
        )


@pytest.mark.filterwarnings("ignore:The covariance is singular")
@pytest.mark.parametrize("shape", [(80, 5), (30, 60), (30, 250)])
@pytest.mark.parametrize("shrinkage", [None, 0.3, "auto"])
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_posteriors_follow_bayes_rule(shape, shrinkage, convert):
    X, y = classification(*shape, 3)
    counts = np.arange(len(y)) % 3 + 1
    model = lw.LDA(shrinkage=shrinkage).fit(convert(X), y, counts)
    X, y, p = X.repeat(counts, axis=0), y.repeat(counts), shape[1]
    means = np.array([X[y == k].mean(axis=0) for k in range(3)])
    covariance = (X - means[y]).T @ (X - means[y]) / (len(y) - 3)
    scale = np.sqrt(covariance.diagonal())
    R, squares = (
        covariance / np.outer(scale, scale),
        np.sum((covariance / np.outer(scale, scale)) ** 2),
    )
    oas = ((1 - 2 / p) * squares + p**2) / ((len(y) - 2 - 2 / p) * (squares - p))
    amount = {None: 0, "auto": min(oas, 1)}.get(shrinkage, shrinkage)
    inverse = np.linalg.pinv((1 - amount) * R + amount * np.eye(p), 1e-10)
    apart = (X[:, None] - means) / scale
    scores = np.log(np.bincount(y)) - np.einsum("ikp,pq,ikq->ik", apart, inverse, apart) / 2
    assert_close(model.predict_proba(X), softmax(scores, axis=1))


def test_a_singular_covariance_warns():
    X, y = classification(60, 3)
    with pytest.warns(lw.DataWarning, match="singular, with rank 3"):
        twinned = lw.LDA().fit(X[:, [0, 1, 2, 0]], y)
    assert_close(twinned.predict_proba(X[:, [0, 1, 2, 0]]), lw.LDA().fit(X, y).predict_proba(X))
    with pytest.warns(lw.DataWarning, match="'x3' never vary"):
        lw.LDA().fit(np.column_stack([X, y]), y)


def test_the_estimates_are_those_of_the_classes():
    X, y = classification(90, 4, 3)
    model = lw.LDA(shrinkage=0.25).fit(X, y)
    assert_close(model.means_, [X[y == k].mean(axis=0) for k in range(3)])
    assert_close([*model.priors_, model.shrinkage_], [*np.bincount(y) / 90, 0.25])
    assert list(model.set_output(transform="pandas").transform(X)) == ["LD1", "LD2"]
