import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import TESTS, assert_close, noticed, quick, seeds, violation
from hypothesis import given
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import leastwise as lw

FROM_R = json.loads((TESTS / "targets-from-r" / "expected.json").read_text())
DATA = pd.read_csv(TESTS / "targets-from-r" / "data.csv")
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def log_likelihood(scores, y):
    """Give Efron's, event by event."""
    total, entry = 0.0, y.get("entry", -np.inf)
    strata = y.get("strata", pd.Series(0, y.index))
    for stratum, t in set(zip(strata[y["event"]], y["time"][y["event"]], strict=True)):
        at_risk = (strata == stratum) & (entry < t) & (y["time"] >= t)
        dying = at_risk & y["event"] & (y["time"] == t)
        shares = np.arange(dying.sum()) / dying.sum()
        whole, tied = (np.exp(scores[each.to_numpy()]).sum() for each in (at_risk, dying))
        total += scores[dying.to_numpy()].sum() - np.log(whole - shares * tied).sum()
    return total


def simulated(n, p, seed=0, entry=False, strata=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    due, leaving = 6 * rng.exponential(np.exp(X[:, -1] / 2 - X[:, 0])), rng.exponential(15, n)
    y = pd.DataFrame({"time": np.ceil(np.minimum(due, leaving)), "event": due < leaving})
    if entry:
        y.insert(0, "entry", np.floor(y["time"] * rng.random(n) ** 2))
    return X, y.assign(strata=np.arange(n) % strata) if strata else y


@pytest.mark.parametrize("case", FROM_R["cox"], ids=lambda case: case["formula"])
def test_it_matches_coxph(case):
    cox = lw.Cox(cov_type="HC0" if case["robust"] and not case["weighted"] else "classical")
    named = {
        "weights": "w" * case["weighted"] or None,
        "clusters": "id" * case["clustered"] or None,
    }
    model = lw.fit(case["formula"], DATA, cox, **named)
    order = [*model.coef_names_]
    statistics = model.fit_statistics().iloc[0]
    assert_allclose(model.coef_table().loc[order, "estimate"], case["coef"], 1e-7)
    assert_allclose(model.coef_table().loc[order, "std_error"], case["se"], 1e-7)
    if not case["weighted"]:
        assert statistics["log_likelihood"] == pytest.approx(case["loglik"][1], rel=1e-10)
        assert statistics["lr_statistic"] == pytest.approx(2 * np.diff(case["loglik"])[0])
    assert model.concordance_ == pytest.approx(case["concordance"], rel=1e-9)
    assert_allclose(model.test_proportional_hazards()["statistic"], case["zph"], 1e-6)
    assert_allclose(model.predict_survival(DATA[:2], [3, 10]).to_numpy().ravel(), case["survival"])
    assert_allclose(model.diagnostics(DATA)["residual"][:5], case["martingale"], 1e-7)


@pytest.mark.parametrize("case", FROM_R["lasso"])
def test_the_path_matches_glmnet(case):
    y = DATA[["time", "status"]]
    if case["stratified"]:
        y = DATA[["entry", "time", "status"]].assign(strata=DATA["site"])
    path = lw.penalized_path(
        DATA[["a", "b", "w", "shift"]], y, family="cox", alphas=case["alphas"],
        l1_ratio=case["l1_ratio"], standardize=True, tol=1e-12,
    )  # fmt: skip
    assert_allclose([path.coef(i) for i in range(3)], case["coef"], 0, 1e-6)


@pytest.mark.parametrize(("entry", "strata"), [(False, 0), (True, 0), (True, 3), (False, 25)])
def test_the_maximum_and_its_errors_follow_from_the_likelihood(entry, strata):
    X, y = simulated(80, 2, 1, entry, strata)
    model = lw.Cox().fit(X, y)

    def of(coef):
        return log_likelihood(X @ coef, y)

    assert np.abs(approx_fprime(model.coef_, of, centered=True)).max() < 1e-6
    assert_close(model.covariance(), np.linalg.inv(-approx_hess(model.coef_, of)), 1e-5)
    assert model.fit_statistics()["log_likelihood"].item() == pytest.approx(of(model.coef_))


@pytest.mark.parametrize("p", [5, 260])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_lasso_meets_its_conditions_and_its_gap_is_a_bound(p, form):
    X, y = simulated(50, p, 2, entry=True, strata=2)
    factors = np.append(0.0, np.ones(p - 1))
    lasso = lw.CoxLasso(0.08, l1_ratio=0.9, penalty_factor=factors, tol=1e-11)
    coef = lasso.fit(form(X), y).coef_
    by_row = approx_fprime(X @ coef, log_likelihood, args=(y,), centered=True)
    assert violation(by_row @ X / 50, coef, 0.08, 0.9, factors) < 1e-7

    def objective(model):
        return 0.05 * np.abs(model.coef_).sum() - log_likelihood(X @ model.coef_, y) / 50

    with pytest.warns(lw.ConvergenceWarning):
        rough = lw.CoxLasso(0.05, max_iter=1, tol=1e-12).fit(form(X), y)
    assert (
        0 < objective(rough) - objective(lw.CoxLasso(0.05, tol=1e-11).fit(X, y)) <= rough.dual_gap_
    )


@quick
@given(seeds)
def test_only_the_order_of_the_times_matters_and_a_row_can_be_split(seed):
    X, y = simulated(60, 2, seed)
    model, order = lw.Cox().fit(X, y), np.random.default_rng(seed).permutation(60)
    other = lw.Cox().fit(X[order] * 1e6 + 1e8, y.assign(time=np.sqrt(y["time"])).iloc[order])
    assert_close(other.coef_ * 1e6, model.coef_, 1e-7)
    cut = y["time"] * np.random.default_rng(seed).uniform(0.1, 0.9, 60)
    halves = np.block([[0 * cut, cut], [cut, y["time"]], [0 * cut, y["event"]]]).T
    split = lw.Cox().fit(np.vstack([X, X]), halves)
    assert_close(split.coef_table(), model.coef_table(), 1e-7)
    assert split.concordance_ == pytest.approx(model.concordance_)


def test_the_concordance_counts_every_pair():
    X, y = simulated(70, 1, 3, entry=True, strata=2)
    X, weights = X.round(), np.arange(70) % 4 + 0.5
    model = lw.Cox().fit(X, y)
    (entry, time, event, strata), hazard = y.to_numpy(float).T, model.predict(X)
    outlives = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = event[:, None] * outlives * (entry < time[:, None]) * (strata == strata[:, None])
    right = (np.sign(hazard[:, None] - hazard) + 1) / 2
    assert model.concordance_ == pytest.approx(np.average(right, weights=pairs))
    weighted = np.average(right, weights=pairs * np.outer(weights, weights))
    assert model.score(X, y, weights) == pytest.approx(weighted)


def test_frequency_weights_are_repeated_rows():
    X, y = simulated(60, 2)
    counts = np.arange(60) % 4
    weighted = lw.Cox(weight_type="frequency").fit(X, y, counts)
    repeated = lw.Cox().fit(X.repeat(counts, axis=0), y.loc[y.index.repeat(counts)])
    for table in ("coef_table", "fit_statistics", "baseline_hazard", "test_proportional_hazards"):
        assert_close(getattr(weighted, table)(), getattr(repeated, table)())


def test_intervals_cover_and_the_test_of_hazards_keeps_its_level():
    rng, hits, alarms = np.random.default_rng(0), [], []
    for _ in range(400):
        X = rng.normal(size=(200, 2)) + 3
        due, leaving = rng.exponential(np.exp(1.5 - X[:, 0] / 2)), rng.exponential(2, 200)
        model = lw.Cox().fit(X, np.column_stack([np.minimum(due, leaving), due < leaving]))
        band, truth = model.predict_interval(X[:1]).iloc[0], np.exp((X[0, 0] - X[:, 0].mean()) / 2)
        hits.append(band["lower"] < truth < band["upper"])
        alarms.append(model.test_proportional_hazards()["p_value"].iloc[-1] < 0.05)
    assert 0.92 < np.mean(hits) < 0.98
    assert 0.02 < np.mean(alarms) < 0.08


def test_effects_have_the_errors_of_the_delta_method():
    model = lw.fit("Surv(time, status) ~ a + b", DATA)
    X = (DATA[["a", "b"]] - DATA[["a", "b"]].mean()).to_numpy()

    def effect(coef):
        return coef * np.exp(X @ coef).mean()

    slopes = approx_fprime(model.coef_, effect, centered=True)
    errors = np.sqrt(np.diag(slopes @ model.covariance().to_numpy() @ slopes.T))
    assert_close(
        model.effects(DATA)[["estimate", "std_error"]].T, [effect(model.coef_), errors], 1e-5
    )
    assert_close(model.explain(DATA).sum(axis=1), np.log(model.predict(DATA)))


@pytest.mark.parametrize("level", ["p", "r"])
def test_a_level_with_no_events_is_named(level):
    data = DATA.assign(status=DATA["status"] * (DATA["g"] != level))
    model, said = noticed(lambda: lw.fit("Surv(time, status) ~ a + g", data))
    assert f"Wherever 'g' is {level!r}, there are no events." in said
    assert model.separated_
    assert np.isnan(model.coef_table().loc["g[T.r]", "p_value"])
    rest = lw.fit("Surv(time, status) ~ a + g", data[data["g"] != level])
    assert_close(model.coef_table().loc["a"], rest.coef_table().loc["a"], 1e-5)
    _, said = noticed(lambda: lw.fit("Surv(time, status) ~ a + g", data, lw.CoxLasso()))
    assert f"Wherever 'g' is {level!r}" in said


@pytest.mark.parametrize("n", [12, 300])
def test_a_column_that_orders_the_events_is_named(n):
    data = pd.DataFrame({"time": np.arange(n) + 1.0, "status": 1, "rank": -np.arange(n)})
    model, said = noticed(lambda: lw.fit("Surv(time, status) ~ rank", data))
    assert "'rank' can put the events in perfect order" in said
    assert model.coef_table()["p_value"].isna().all()


def test_what_the_strata_fix_gets_no_test():
    data = DATA.assign(beds=np.where(DATA["site"] == "east", 0.1, 0.7))
    model, said = noticed(lambda: lw.fit("Surv(time, status) ~ a + beds + strata(site)", data))
    assert "'beds'" in said
    assert np.isnan(model.coef_table().loc["beds", "std_error"])
    alone = lw.fit("Surv(time, status) ~ a + strata(site)", data)
    assert_close(model.coef_table().loc["a"], alone.coef_table().loc["a"])


@pytest.mark.parametrize(
    ("codes", "event"),
    [
        ([False, True], "status"), ([1, 2], "status"), (["alive", "Dead"], "status"),
        (["censored", "moved"], "status"), (["a", "b"], "status == 'b'"), ([1, 0], "status == 0"),
        ([0.0, 1.0], "`status`"), (["No", "Yes"], "status"),
    ],
)  # fmt: skip
def test_an_event_is_read_as_people_write_it(codes, event):
    data = DATA.assign(status=np.array(codes)[DATA["status"]])
    model = lw.fit(f"Surv(time, {event}) ~ a", data)
    assert_close(model.coef_, lw.Cox().fit(DATA[["a"]], DATA[["time", "status"]]).coef_)
    assert model.score(data, None) == pytest.approx(model.concordance_)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Surv(time, grade) ~ a", r"as in Surv\(time, grade == 4\)"),
        ("Surv(time, site) ~ a", "Say which is the event"),
        ("Surv(time, censored) ~ a", "named like its opposite"),
        ("Surv(a, status) ~ b", "negative at row 0, and in"),
        ("Surv(time, entry, status) ~ a", "not after the entry at row 0"),
        ("Surv(time, a > 100) ~ b", "has an event"),
        ("Surv(status, time) ~ a", "swap them"),
        ("Surv(time, status) ~ a + cluster(id)", "clusters="),
        ("Surv(time) ~ a", "Write Surv"),
        ("Surv(time, status) ~ a:strata(g)", "stands alone"),
        ("Surv(time, status) ~ a - 1", "Remove the - 1"),
        ("Surv(time, status) ~ a | id", "cannot fit"),
        ("time ~ a", "needs each row's event"),
    ],
)
def test_a_bad_response_is_explained(formula, message):
    with pytest.raises(lw.InputError, match=message):
        lw.fit(formula, DATA.assign(censored=1 - DATA["status"]), lw.Cox())


@pytest.mark.parametrize("kind", [lw.Cox, lw.CoxLasso, lw.CoxLassoCV])
def test_a_model_keeps_its_curves_and_not_its_rows(kind, tmp_path):
    data = DATA[["time", "status", "a", "g", "site"]]
    model = lw.fit("Surv(time, status) ~ . + strata(site)", data, kind())
    assert model.feature_names_in_.tolist() == ["a", "g"]
    lw.save(model, tmp_path / "model.json")
    new = data.drop(columns=["time", "status"])
    for other in (lw.load(tmp_path / "model.json"), clone(model).fit(data, None)):
        assert_close(other.predict_survival(new, [2, 9]), model.predict_survival(new, [2, 9]))
    assert b"FollowUp" not in pickle.dumps(model)
    assert cross_val_score(model, data, data[["time", "status"]], cv=3).mean() > 0.55
    with pytest.raises(lw.InputError, match="no stratum 'north'"):
        model.predict_survival(new.assign(site="north"), 5)
    assert "follow-up of a stratum ends" in noticed(lambda: model.predict_survival(new, 999))[1]


def test_the_array_forms_agree():
    X, y = simulated(50, 2)
    records = np.rec.fromarrays([y["event"], y["time"]], names=["seen", "days"])
    for target in (y.to_numpy(float), records, y.to_numpy().tolist()):
        assert_close(lw.Cox().fit(X, target).coef_, lw.Cox().fit(X, y).coef_)
    with pytest.raises(lw.InputError, match="time and event"):
        lw.Cox().fit(X, y["time"])


def test_tuning_scores_each_fold_by_its_own_partial_likelihood():
    X, y = simulated(90, 4)
    halves = np.arange(45), np.arange(45, 90)
    model = lw.CoxLassoCV(alphas=[0.2, 0.02], cv=[halves, halves[::-1]], tol=1e-12).fit(X, y)

    def held_out(alpha):
        fits = (lw.CoxLasso(alpha, tol=1e-12).fit(X[at], y.iloc[at]) for at in halves[::-1])
        pairs = zip(fits, halves, strict=True)
        return sum(log_likelihood(X[at] @ fit.coef_, y.iloc[at]) for fit, at in pairs)

    gain = -np.diff(model.cv_results_["mean_loss"])[0]
    assert gain == pytest.approx(2 * (held_out(0.02) - held_out(0.2)) / 90)


def test_matched_pairs_are_held_out_whole():
    X, y = simulated(400, 6, strata=200)
    assert {"x0", "x5"} <= set(lw.CoxLassoCV(alphas=15).fit(X, y).selected_)


def test_a_curve_s_band_is_even_on_the_log_scale():
    model = lw.fit("Surv(time, status) ~ a", DATA)
    curve = model.effect_curve(DATA, "a")
    assert_close(curve[["estimate", "lower", "upper"]], model.predict_interval(curve))
