import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import TESTS, assert_close, noticed, quick, regression, seeds
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import leastwise as lw

FROM_R = json.loads((TESTS / "targets-from-r" / "expected.json").read_text())
DATA = pd.read_csv(TESTS / "targets-from-r" / "data.csv")
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")


def check_loss(residuals, q, weights=None):
    return np.average(np.maximum(q * residuals, (q - 1) * residuals), weights=weights)


def least_loss(X, y, q, weights):
    """Solve the dual with HiGHS."""
    A = sp.csr_array(np.column_stack([np.ones(len(y)), X]).T)
    bounds = np.column_stack([(q - 1) * weights, q * weights])
    return -linprog(-y, A_eq=A, b_eq=np.zeros(A.shape[0]), bounds=bounds).fun / weights.sum()


@pytest.mark.parametrize("case", FROM_R["quantile"])
def test_it_matches_rq(case):
    weights = "w" if case["weighted"] else None
    model = lw.fit(f"cost ~ {case['terms']}", DATA, lw.Quantile(case["quantile"]), weights=weights)
    table = model.coef_table()
    assert model.check_loss_ == pytest.approx(case["loss"], rel=1e-10)
    assert_allclose(table["estimate"], case["coef"], 1e-8)
    assert_allclose(table["std_error"], case["se"], 1e-6)
    assert_allclose(table["p_value"], case["p"], 1e-5, 1e-12)


@quick
@given(seeds)
def test_it_is_the_best_plane_through_three_rows(seed):
    X, y = regression(9, 2, seed)
    q = np.random.default_rng(seed).uniform(0.05, 0.95)
    A = np.column_stack([np.ones(9), X])
    planes = (np.linalg.solve(A[list(k)], y[list(k)]) for k in combinations(range(9), 3))
    best = min(planes, key=lambda coef: check_loss(y - A @ coef, q))
    model = lw.Quantile(q).fit(X, y)
    assert_close(np.append(model.intercept_, model.coef_), best, 1e-9)


@pytest.mark.parametrize("q", [0.002, 0.5, 0.9])
@pytest.mark.parametrize("case", ["plain", "weighted", "tied", "rare levels", "sorted, skewed"])
def test_the_band_of_near_rows_gives_the_minimum_over_all(case, q):
    rng, n = np.random.default_rng(0), 7000
    X, y = regression(n, 3)
    weights = rng.lognormal(0, 2, n) if case == "weighted" else np.ones(n)
    if case == "tied":
        X, y = X.round(), np.maximum(y, 3).round()
    elif case == "rare levels":
        X = np.column_stack([X, np.eye(n, 6) + np.eye(n, 6, -10)])
        y[:6] += 50
    elif case == "sorted, skewed":
        X = np.sort(np.exp(X), axis=0)
        y = X[:, 0] * rng.standard_cauchy(n)
    model = lw.Quantile(q).fit(X, y, weights)
    loss = check_loss(y - model.predict(X), q, weights)
    assert loss == pytest.approx(least_loss(X, y, q, weights), rel=1e-9)
    assert model.check_loss_ == pytest.approx(loss, rel=1e-9)
    assert 0 <= model.dual_gap_ < 1e-9 * loss


@pytest.mark.parametrize("n", [200, 20_000])
def test_a_wild_target_pulls_no_harder_than_any_other(n):
    X, y = regression(n, 3)
    before = lw.Quantile().fit(X, y)
    residuals = y - before.predict(X)
    wild = (np.abs(residuals) > 1) & (np.arange(n) % 5 == 0)
    after = lw.Quantile().fit(X, y + 1e13 * residuals * wild)
    assert_close(after.coef_, before.coef_, 1e-9)


def test_the_median_of_an_even_count_lies_in_the_middle():
    assert lw.fit("y ~ 1", pd.DataFrame({"y": [1, 2, 4, 9]}), lw.Quantile()).intercept_ == (
        pytest.approx(3, abs=0.5)
    )


def test_an_unfinished_fit_gives_a_true_gap():
    X, y = regression(300, 4)
    with pytest.warns(lw.ConvergenceWarning, match="duality gap"):
        model = lw.Quantile(0.3, max_iter=4).fit(X, y)
    assert 0 < model.check_loss_ - lw.Quantile(0.3).fit(X, y).check_loss_ <= model.dual_gap_
    assert model.coef_table()["std_error"].isna().all()


def test_several_quantiles_are_fitted_apart_and_never_cross():
    model = lw.fit("cost ~ b", DATA, lw.Quantile([0.9, 0.1, 0.5]))
    alone = lw.fit("cost ~ b", DATA, lw.Quantile(0.9))
    pd.testing.assert_frame_equal(model.coef_table().loc[0.9], alone.coef_table())
    assert_close(model.effects(DATA).loc[0.9], alone.effects(DATA))
    far = pd.DataFrame({"b": [-100.0, 2.0, 100.0]})
    lines = far.to_numpy() @ model.coef_.T + model.intercept_
    assert (np.diff(lines) < 0).any()
    assert_close(model.predict(far), np.sort(lines))
    assert_close(model.predict_interval(far).xs("prediction", axis=1, level=1), np.sort(lines))


def test_a_logged_quantile_needs_no_correction():
    data = DATA.assign(cost=np.exp(DATA["cost"] / 5))
    model = lw.fit("log(cost) ~ a", data, lw.Quantile(0.7))
    assert_close(model.predict(data, original_scale=True), np.exp(model.predict(data)))


def test_frequency_weights_are_repeated_rows():
    counts = DATA["id"] % 3 + 1
    X, y = DATA[["a", "b"]], DATA["cost"]
    weighted = lw.Quantile(0.4, weight_type="frequency").fit(X, y, counts)
    repeated = lw.Quantile(0.4).fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    assert_close(weighted.coef_table(), repeated.coef_table(), 1e-7)


@pytest.mark.parametrize("cov_type", ["classical", "HC1", "cluster"])
def test_intervals_cover(cov_type):
    rng, n, hits = np.random.default_rng(0), 600, []
    ids = np.arange(n) // (6 if cov_type == "cluster" else 1)
    for _ in range(300):
        x, noise = rng.uniform(0, 2, n)[ids], rng.normal(size=(2, n))
        y = x + (1 + x / 2) * (noise[0][ids] + noise[1]) / np.sqrt(2)
        clusters = ids if cov_type == "cluster" else None
        model = lw.Quantile(0.75, cov_type=cov_type).fit(x[:, None], y, clusters=clusters)
        row = model.coef_table().iloc[1]
        hits.append(row["lower"] < 1 + 0.6745 / 2 < row["upper"])
    assert 0.92 <= np.mean(hits) <= 0.98


def test_tied_targets_get_no_false_certainty():
    X, _ = regression(400, 1)
    model, said = noticed(lambda: lw.Quantile().fit(X, 1.0 * (np.arange(400) % 10 == 0)))
    assert "too many equal targets" in said
    assert model.coef_table()["p_value"].isna().all()


@pytest.mark.parametrize("quantile", [0, 1.0, 50, "median", [0.5, 0.5], [], np.nan])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises(lw.InputError, match="between 0 and 1"):
        lw.Quantile(quantile).fit(*regression(20, 1))


@pytest.mark.parametrize("quantiles", ["0.9", "0.1,0.9"])
def test_from_the_command_line(cli, tmp_path, quantiles):
    rows, file, page = (tmp_path / name for name in ("rows.csv", "model.json", "page.html"))
    DATA[["cost", "a", "b", "g"]].to_csv(rows, index=False)
    flags = "--target", "cost", "--quantile", quantiles
    text = " ".join(cli("fit", rows, *flags, "--save", file, "--report", page).out.split())
    assert "quantile of cost" in text
    assert ("lie under the predicted 0.9 quantile of cost" in text) == (quantiles == "0.9")
    cli("predict", file, rows, "--output", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv").filter(like="prediction").iloc[:, -1]
    assert_close(found, lw.fit("cost ~ a + b + g", DATA, lw.Quantile(0.9)).predict(DATA))
    assert json.loads(cli("fit", rows, *flags, "--json").out)["method"] == "quantile"
