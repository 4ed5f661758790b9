import numpy as np
import pytest
from helpers import (
    all_subsets,
    assert_close,
    book_prostate,
    case_data,
    cases,
    lstsq,
    needs_reference,
    quick,
    reference,
    regression,
    seeds,
    survey,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

import leastwise as lw


@cases("subsets")
def test_curves_match_leaps(case):
    X, y = case_data(case)
    for criterion in ("cp", "adj_r2"):
        exact = case["method"] == "exhaustive"
        model = (
            lw.BestSubset(criterion) if exact else lw.Stepwise(case["method"], criterion=criterion)
        )
        path = model.fit(X, y).path_
        for row in case["path"]:
            coef = dict(zip(X.columns, path.coef(row["size"]), strict=True))
            assert {name for name in coef if coef[name]} == set(row["subset"])
            assert_close([coef[name] for name in row["subset"]], row["coef"])
            assert_close(
                path.table().loc[row["size"], ["rss", criterion]], [row["rss"], row[criterion]]
            )


@needs_reference
def test_the_book_table():
    X, y, X_test, y_test = book_prostate()
    model, book = (
        lw.BestSubset(size=2).fit(X, y),
        reference("book.json")["table_3_3"]["best_subset"],
    )
    assert_close([model.intercept_, *model.coef_[:2]], book["coef"]["recomputed"])
    assert_close(np.mean((y_test - model.predict(X_test)) ** 2), book["test"]["recomputed"][0])


@quick
@given(
    seeds,
    st.sampled_from([0.0, 0.5, 0.95]),
    st.sampled_from([(), (4,), (1, 7)]),
    st.sampled_from([9, 3]),
)
def test_runners_up_equal_brute_force(seed, rho, keep, max_size):
    X, y = regression(30, 9, seed, rho, signals=5, noise=2)
    weights = np.random.default_rng(seed).integers(1, 4, 30)
    model = lw.BestSubset("aic", keep=keep, n_best=3, max_size=max_size).fit(X, y, weights)
    every = sorted(all_subsets(X, y, [1] * 9, weights, keep), key=lambda subset: subset[3])
    for size, listed in model.subsets_.groupby("size"):
        expected = [subset for subset in every if len(subset[0]) == size][:3]
        assert list(listed["terms"]) == [tuple(f"x{t}" for t in subset[0]) for subset in expected]
        assert_close(listed["rss"], [subset[3] for subset in expected], 1e-10)
    assert model.path_.table()["proved"][len(keep) :].all()
    quicker = lw.BestSubset("aic", keep=keep, sizes="best", max_size=max_size).fit(X, y, weights)
    assert quicker.selected_ == model.selected_


@quick
@given(seeds, st.sampled_from(["aic", "bic"]), st.sampled_from(["all", "best"]))
def test_factors_and_interactions_equal_brute_force(seed, criterion, sizes):
    frame = survey(60, seed)
    frame["y"] += frame["dose"] * (frame["site"] == "west") * 0.4 - 0.1 * frame["age"]
    formula = "y ~ age + dose + site + smoker + noise + dose:site + age:smoker"
    model = lw.fit(formula, frame, lw.BestSubset(criterion, keep=["noise"], sizes=sizes))
    X, names = model._encode(frame), model._result.terms.names
    needs = [(5, 1), (5, 2), (6, 0), (6, 3)]
    every = list(all_subsets(X, frame["y"].to_numpy(), [1, 1, 2, 1, 1, 2, 1], None, [4], needs))
    charge = 2 if criterion == "aic" else np.log(60)
    best = min(every, key=lambda subset: 60 * np.log(subset[3]) + charge * subset[2])
    assert model.selected_ == [names[t] for t in best[0]]
    least = np.array([min(s[3] for s in every if len(s[0]) == k) for k in range(1, 8)])
    table = model.path_.table()[1:]
    assert (table["lower_bound"] <= least[: len(table)] * (1 + 1e-9)).all()
    if sizes == "all":
        assert_close(table["rss"], least)


def test_the_criterion_is_that_of_least_squares():
    X, y = regression(50, 6)
    model = lw.BestSubset().fit(X, y)
    refit = lw.LinearRegression().fit(X[:, model.coef_ != 0], y)
    assert_close(model.path_.table()["bic"].min(), refit.fit_statistics()["bic"][0])


@pytest.mark.needs_jit
def test_both_trees_agree_on_a_problem_that_needs_both_threads():
    X, y = regression(200, 28, rho=0.6, signals=8, noise=3)
    plain = lw.BestSubset().fit(X, y)
    twinned = lw.BestSubset().fit(np.column_stack([X, X[:, 0], np.ones(200)]), y)
    assert_close(twinned.path_.table()["rss"], plain.path_.table()["rss"], 1e-11)
    assert twinned.selected_ == plain.selected_ == lw.BestSubset(n_jobs=1).fit(X, y).selected_


def test_orthonormal_columns_give_hard_thresholding():
    X, y = regression(40, 8)
    X = np.linalg.qr(X - X.mean(axis=0))[0]
    expected = lw.hard_threshold(X.T @ y, np.sort(np.abs(X.T @ y))[-4] + 1e-9)
    assert_close(lw.BestSubset(size=3).fit(X, y).coef_, expected)


@pytest.mark.parametrize("make", [lw.BestSubset, lw.Stepwise, lambda: lw.Stepwise("backward")])
def test_nearly_dependent_columns_give_no_false_winner(make):
    X, y = regression(60, 6)
    hidden = np.random.default_rng(1).normal(size=60)
    X[:, 5], y = X[:, 0] + 1e-8 * hidden, y + 3 * hidden
    model = make().fit(X, y)
    assert model.selected_ == ["x0", "x1", "x2", "x5"]
    chosen = np.column_stack([X[:, :3], X[:, 5] - X[:, 0]])
    assert_close(model.path_.table()["rss"][4], lstsq(chosen, y)[2], 1e-6)


@pytest.mark.parametrize("make", [lw.BestSubset, lw.Stepwise, lambda: lw.Stepwise("backward")])
def test_an_exact_fit_and_twins_go_to_the_smaller_earlier_model(make):
    X = regression(40, 6)[0]
    X[:, 4], X[:, 5] = 2 * X[:, 1], 3.0
    assert make().fit(X, 1 + X[:, 1] - X[:, 2]).selected_ == ["x1", "x2"]


def test_more_columns_than_rows():
    X, y = regression(9, 12)
    model = lw.BestSubset(size=3).fit(X, y)
    best = min((s for s in all_subsets(X, y, [1] * 12) if len(s[0]) == 3), key=lambda s: s[3])
    assert tuple(np.flatnonzero(model.coef_)) == best[0]
    with pytest.raises(lw.InputError, match="Cp needs"):
        lw.BestSubset("cp").fit(X, y)


@pytest.mark.needs_jit
@pytest.mark.parametrize("twin", [False, True])
def test_an_unfinished_search_warns_and_gives_true_bounds(twin):
    X, y = regression(150, 46 if twin else 70, rho=0.5, signals=0)
    X[:, 1] = X[:, 0] if twin else X[:, 1]
    with pytest.warns(lw.ConvergenceWarning, match="time_limit.*not all proved"):
        model = lw.BestSubset(time_limit=0, n_jobs=1).fit(X, y)
    table = model.path_.table()
    assert not model.proved_
    assert not table["proved"].all()
    assert "not proved" in model.summary()
    assert (
        table["lower_bound"][:4]
        <= lw.BestSubset(size=3).fit(X, y).path_.table()["rss"] * (1 + 1e-9)
    ).all()


def test_cross_validation_repeats_the_search():
    X, y = regression(40, 6)
    model = lw.BestSubset("cv", cv=KFold(2)).fit(X, y)
    halves = (slice(20), slice(20, None))
    fits = [lw.BestSubset(size=4).fit(X[half], y[half]) for half in halves[::-1]]
    errors = [y[half] - fit.predict(X[half]) for half, fit in zip(halves, fits, strict=True)]
    assert_close(model.cv_results_["mean_loss"][4], np.mean(np.square(errors)))
    assert len(model.selected_) == model.cv_results_["mean_loss"].argmin()
    assert "p-values" in model.summary()
