import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import (
    REFERENCE,
    assert_close,
    case_data,
    cases,
    classification,
    needs_reference,
    quick,
    reference,
    seeds,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import leastwise as lw

CLASSES = st.sampled_from([2, 4])


@cases("logistic")
def test_two_classes_match_glm(case):
    X, y = case_data(case)
    model = lw.Logistic().fit(X, y)
    table, statistics = model.coef_table(), model.fit_statistics().iloc[0]
    for ours, theirs in {
        "estimate": "coef",
        "std_error": "se",
        "statistic": "z",
        "p_value": "p",
    }.items():
        np.testing.assert_allclose(table[ours], case[theirs], rtol=1e-6)
    assert_close(model.odds_ratios()[["lower", "upper"]], np.exp(case["wald_conf_int_95"]))
    assert_close(model.covariance(), case["cov"])
    for name in ("deviance", "null_deviance", "df_resid", "aic", "bic"):
        assert_close(statistics[name], case[name])
    assert_close(model.predict_proba(X)[: len(case["fitted"]), 1], case["fitted"])
    tests = [model.test_against(lw.Logistic().fit(X.drop(columns=name), y)) for name in X]
    assert_close([test["statistic"][0] for test in tests], case["drop_one_lr_statistic"])


@cases("multinomial")
def test_many_classes_match_nnet(case):
    model = lw.Logistic(reference=11).fit(*case_data(case))
    assert_close(model.coef_table()["estimate"], np.ravel(case["coef"]), 1e-6)
    assert_close(model.coef_table()["std_error"], np.ravel(case["se"]), 1e-6)
    assert_close(model.fit_statistics()["aic"][0], case["aic"])
    assert not model.coef_[10].any()


@pytest.mark.needs_jit
@needs_reference
def test_the_book_tables():
    book = reference("book.json")
    train, test = (pd.read_csv(REFERENCE / f"data/vowel_{part}.csv") for part in ("train", "test"))
    columns = [f"x{j}" for j in range(1, 11)]
    indicators = lw.LinearRegression().fit(train[columns], pd.get_dummies(train["y"], dtype=float))
    models = [kind().fit(train[columns], train["y"]) for kind in (lw.LDA, lw.Logistic)]
    for part, rows in {"train": train, "test": test}.items():
        guesses = [
            1 + indicators.predict(rows).argmax(axis=1),
            *(model.predict(rows) for model in models),
        ]
        wrong = book["table_4_1"][part]["misclassified"]
        assert [np.sum(guess != rows["y"]) for guess in guesses] == [*wrong[:2], wrong[3]]
    heart, full = (
        pd.read_csv(REFERENCE / "data/saheart.csv"),
        book["table_4_2"]["coef"]["labels"][1:],
    )
    chosen = (
        lw.LogisticStepwise("backward", criterion="aic").fit(heart[full], heart["chd"]).selected_
    )
    for name, terms in {"table_4_2": full, "table_4_3": chosen}.items():
        table = lw.Logistic().fit(heart[terms], heart["chd"]).coef_table()
        for ours, theirs in {"estimate": "coef", "std_error": "se", "statistic": "z"}.items():
            assert_close(table[ours], book[name][theirs]["recomputed"], 1e-6)


@pytest.mark.needs_jit
@quick
@given(seeds, CLASSES, st.sampled_from([4, 45]))
def test_the_score_is_zero_and_units_do_not_matter(seed, n_classes, p):
    X, y = classification(600, p, n_classes, seed)
    X, model = np.round(X * 4096) / 4096, lw.Logistic()
    chances = model.fit(X, y).predict_proba(X)
    assert (
        np.abs(np.column_stack([X, np.ones(600)]).T @ (np.eye(n_classes)[y] - chances)).max() < 1e-9
    )
    for moved in (X * np.logspace(-8, 8, p), X + 1e9, sp.csr_array(X)):
        assert_close(lw.Logistic().fit(moved, y).predict_proba(moved), chances, 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cov_type", ["classical", "HC0", "cluster"])
def test_covariances_follow_their_formulas_and_weights_repeat_rows(n_classes, cov_type):
    X, y = classification(150, 3, n_classes)
    counts, clusters = np.arange(150) % 3, np.arange(150) % 11
    model = lw.Logistic(cov_type=cov_type, weight_type="frequency").fit(
        X, y, counts, clusters=clusters if cov_type == "cluster" else None
    )
    X, y, clusters = X.repeat(counts, axis=0), y.repeat(counts), clusters.repeat(counts)
    A, chances = np.column_stack([np.ones(150), X]), model.predict_proba(X)[:, 1:]
    information = sum(
        np.kron(np.diag(p) - np.outer(p, p), np.outer(a, a))
        for p, a in zip(chances, A, strict=True)
    )
    scores = np.einsum("ik,ij->ikj", np.eye(n_classes)[y, 1:] - chances, A).reshape(150, -1)
    sums = np.eye(11)[clusters].T @ scores
    adjusted = sums.T @ sums * 1.1 * 149 / (150 - len(information))
    meat = {"classical": information, "HC0": scores.T @ scores, "cluster": adjusted}[cov_type]
    assert_close(
        model.covariance(), np.linalg.solve(information, np.linalg.solve(information, meat).T)
    )


def test_intervals_diagnostics_and_term_tests():
    X, y = classification(200, 3)
    model, A = lw.Logistic().fit(X, y), np.column_stack([np.ones(200), X])
    variances, scores = (
        np.sum(A @ model.covariance().to_numpy() * A, axis=1),
        model.decision_function(X),
    )
    assert_close(
        model.predict_interval(X)["upper"], expit(scores + 1.959963985 * np.sqrt(variances))
    )
    rows = model.diagnostics(X, y)
    assert_close(
        [rows["leverage"].sum(), np.sum(rows["deviance"] ** 2)],
        [4, model.fit_statistics()["deviance"][0]],
    )
    assert_close(model.term_tests()["p_value"], model.coef_table()["p_value"][1:])
    X, y = classification(200, 3, 3)
    first, last = (lw.Logistic(reference=k).fit(X, y) for k in (0, 2))
    assert_close(first.predict_interval(X), last.predict_interval(X))
    assert_close(first.term_tests(), last.term_tests())
    assert_close(first.test("1:x0 = 0, 2:x0 = 0"), first.term_tests()[:1])


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("complete", "Complete separation: column 'x1' alone"),
        ("quasi", "Quasi-complete separation: .*'x3'"),
        ("joint", "Complete separation: a combination of"),
    ],
)
def test_separation_is_explained_and_firth_mends_it(kind, message):
    X, y = classification(80, 4)
    if kind == "quasi":
        X[:, 3] = (np.arange(80) < 20) & (y == 1)
    else:
        y = X[:, 1] - (kind == "joint") * X[:, 2] > np.median(X[:, 1] - (kind == "joint") * X[:, 2])
    with pytest.warns(lw.DataWarning, match=f"{message}.*firth=True"):
        model = lw.Logistic().fit(X, y)
    assert model.separated_
    assert np.isfinite(model.coef_).all()
    assert list(model.coef_table()["p_value"].isna()) == [kind != "quasi"] * 4 + [True]
    assert "separation" in model.summary()
    firth, A = lw.Logistic(firth=True).fit(X, y), np.column_stack([np.ones(80), X])
    p = firth.predict_proba(X)[:, 1]
    leverage = p * (1 - p) * np.sum(A @ np.linalg.inv(A.T * p * (1 - p) @ A) * A, axis=1)
    assert np.abs(A.T @ (y - p + leverage * (0.5 - p))).max() < 1e-7
    with pytest.warns(lw.DataWarning, match="would separate"):
        assert np.abs(lw.LogisticStepwise().fit(X, y).coef_).max() < 20


def test_a_rare_class_and_huge_scores():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.arange(1000) == 0
    for model in (lw.Logistic(), lw.LogisticLasso(1e-5, tol=1e-10)):
        assert model.fit(X, y).predict_proba(X)[:, 1].sum() == pytest.approx(1)
        assert set(np.ravel(model.predict_proba(1e8 * X))) == {0, 1}
    with pytest.raises(lw.InputError, match="only one class"):
        lw.Logistic().fit(X, np.ones(1000))
    with pytest.warns(lw.ConvergenceWarning, match="above its minimum"):
        lw.Logistic(max_iter=1).fit(*classification(100, 3))
