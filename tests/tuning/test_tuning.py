import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_close,
    case_data,
    cases,
    classification,
    lstsq,
    net_options,
    noticed,
    regression,
    stored_folds,
)
from sklearn import model_selection as splitters

import leastwise as lw


@cases("cv_glmnet", where=lambda case: case["family"] == "gaussian")
def test_curves_match_glmnet(case):
    X, y = case_data(case)
    for rule in ("min", "1se"):
        model = lw.ElasticNetCV(
            alphas=case["lambda"], cv=stored_folds(case), rule=rule, **net_options(case)
        )
        model.fit(X, y, case["weights"])
        assert_close(model.cv_results_["mean_loss"], case["cvm"], 1e-6)
        assert_close(model.cv_results_["std_error"], case["cvsd"], 1e-6)
        assert model.alpha_ == case[f"lambda_{rule}"]
        assert_close(model.coef_, case[f"fit_{rule}"]["coef"], 1e-6)


@pytest.mark.parametrize("p", [6, 250])
@pytest.mark.parametrize(
    "cv",
    [
        splitters.KFold(4, shuffle=True, random_state=0),
        splitters.TimeSeriesSplit(3, gap=2),
        splitters.ShuffleSplit(8, random_state=0),
        [(np.arange(30).repeat(2), np.arange(25, 50))] * 2,
    ],
    ids=["shuffled", "time", "overlapping", "repeats"],
)
def test_each_fold_equals_a_refit(cv, p):
    X, y = regression(50, p)
    X[:40, 3] = 1.0  # constant within some training sets
    weights = np.random.default_rng(0).uniform(0.5, 2, 50)
    model = lw.LassoCV(alphas=[0.5, 0.1], cv=cv, standardize=True, tol=1e-12).fit(X, y, weights)
    for k, (train, test) in enumerate(splitters.check_cv(cv).split(X)):
        refit = lw.Lasso(0.1, standardize=True, tol=1e-12).fit(X[train], y[train], weights[train])
        errors = (y[test] - refit.predict(X[test])) ** 2
        assert model.mse_path_[1, k] == pytest.approx(np.average(errors, weights=weights[test]))


def test_groups_are_held_out_whole():
    X, y = regression(60, 5)
    groups = np.arange(60) % 7
    by_count = lw.LassoCV(cv=3).fit(X, y, cv_groups=groups)
    explicit = lw.LassoCV(
        cv=list(splitters.GroupKFold(3, shuffle=True, random_state=0).split(X, y, groups))
    ).fit(X, y)
    assert_close(by_count.mse_path_, explicit.mse_path_)


def test_the_best_of_several_l1_ratios_is_chosen():
    X, y = regression(60, 20, rho=0.8)
    ratios = [0.0, 0.5, 1.0]
    joint = lw.ElasticNetCV(l1_ratio=ratios, alphas=20, eps=1e-6).fit(X, y)
    singles = [lw.ElasticNetCV(l1_ratio=ratio, alphas=20, eps=1e-6).fit(X, y) for ratio in ratios]
    best = min(singles, key=lambda model: model.cv_results_["mean_loss"].min())
    assert (joint.l1_ratio_, joint.alpha_) == (best.l1_ratio_, best.alpha_)
    assert_close(joint.mse_path_, [model.mse_path_ for model in singles])
    assert joint.alphas_[0, 0] == pytest.approx(1000 * joint.alphas_[2, 0])


@pytest.mark.parametrize("p", [40, 250])
def test_relaxing_blends_with_the_unshrunk_refit(p):
    X, y = regression(60, p)
    model = lw.LassoCV(relax=True, alphas=30, eps=0.02, tol=1e-12).fit(X, y)
    shrunk = lw.Lasso(model.alpha_, tol=1e-12).fit(X, y).coef_
    refit = np.zeros(p)
    refit[shrunk != 0] = lstsq(X[:, shrunk != 0], y)[1]
    assert model.blend_ < 1
    assert_close(model.coef_, model.blend_ * shrunk + (1 - model.blend_) * refit)
    assert len(model.cv_results_) == 150


def test_a_scorer_is_used():
    X, y = regression(60, 5)
    cv = splitters.KFold(3, shuffle=True, random_state=0)
    model = lw.LassoCV(alphas=[0.2], cv=3, scoring="neg_mean_absolute_error").fit(X, y)
    scores = splitters.cross_val_score(
        lw.Lasso(0.2), X, y, cv=cv, scoring="neg_mean_absolute_error"
    )
    assert_close(model.mse_path_[0], -scores)


@pytest.mark.parametrize("shown", [False, True])
def test_progress_goes_to_standard_error_when_asked_for(shown, monkeypatch, capsys):
    monkeypatch.setattr("leastwise.core.progress._QUIET_SECONDS", 0.0)
    lw.LassoCV(alphas=5, progress=shown).fit(*regression(40, 3))
    captured = capsys.readouterr()
    assert (captured.out, "Cross-validating: 20%" in captured.err) == ("", shown)


@pytest.mark.parametrize(
    ("model", "scale", "end"),
    [
        (lw.LassoCV(alphas=[3, 2, 1]), 1, "smallest"),
        (lw.LassoCV(eps=0.3, relax=[1, 0.9]), 1, "smallest"),
        (lw.ElasticNetCV(eps=0.002), 1e5, "smallest"),
        (lw.GroupLassoCV(alphas=5, eps=0.3), 1, "smallest"),
        (lw.RidgeCV([1e4, 1e3, 100]), 1, "smallest"),
        (lw.LogisticLassoCV(alphas=5, eps=0.5), 1, "smallest"),
        (lw.RidgeCV(), 0, "largest"),
        (lw.LassoCV(alphas=[0.03, 0.01, 0.001]), 0, "largest"),
    ],
)
def test_a_grid_that_ends_too_soon_warns(model, scale, end):
    X, y = classification(80, 30) if isinstance(model, lw.LogisticLassoCV) else regression(80, 30)
    y = scale * y if scale else np.random.default_rng(5).normal(size=80)
    assert f"it is the {end} tried" in noticed(lambda: model.fit(X, y))[1]


@pytest.mark.parametrize("noise", [0.0, 0.05, 1.0, 100.0])
@pytest.mark.parametrize("model", [lw.LassoCV(), lw.RidgeCV(100), lw.GroupLassoCV(alphas=20)])
def test_a_curve_that_is_flat_at_its_edge_does_not_warn(model, noise):
    X, y = regression(200, 3, noise=noise)
    assert noticed(lambda: model.fit(X, y))[1] == ""


def test_a_default_grid_that_ends_too_soon_is_continued():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1)) + 2e-2 * rng.normal(size=(100, 2))
    y = X[:, 0] + 10 * (X[:, 0] - X[:, 1]) + 0.05 * rng.normal(size=100)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    assert "edge" in noticed(lambda: lw.LassoCV(standardize=True, eps=0.002).fit(X, y))[1]
    alone, said = noticed(lambda: lw.LassoCV(standardize=True).fit(X, y))
    compared = noticed(lambda: lw.compare(frame, "y", methods=["lasso"], cv=3))[0].models_["lasso"]
    assert (said, alone.eps) == ("", 1e-3)
    for lasso in (alone, compared):
        assert len(lasso.alphas_) == 199
        assert lasso.alphas_[-1] / lasso.alphas_[0] == pytest.approx(1e-6)


@pytest.mark.parametrize("kind", [lw.LassoCV, lw.GroupLassoCV, lw.Stagewise, lw.PLS, lw.Additive])
def test_default_folds_suit_rows_sorted_by_a_factor(kind):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": np.repeat(list("abcde"), 40), "x": rng.normal(size=200)})
    frame["y"] = frame["x"] + np.repeat(2.0 * rng.permutation(5), 40) + rng.normal(size=200)
    first, second = (lw.fit("y ~ .", frame, kind()) for _ in range(2))
    assert first.score(frame, frame["y"]) > 0.8
    assert np.array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: 0.0])
@pytest.mark.parametrize("kind", [lw.LassoCV, lw.RidgeCV])
def test_a_scorer_that_takes_no_weights_is_refused(kind, scoring):
    with pytest.raises(lw.InputError, match="takes no sample_weight"):
        kind(scoring=scoring).fit(*regression(40, 3), np.arange(1, 41))
