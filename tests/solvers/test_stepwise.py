import numpy as np
import pytest
import scipy.sparse as sp
from helpers import (
    all_subsets,
    assert_close,
    case_data,
    cases,
    lstsq,
    quick,
    regression,
    seeds,
    survey,
)
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw


@pytest.mark.needs_jit
@cases("step", "logistic_step")
def test_moves_match_r(case):
    X, y = case_data(case)
    criterion = "aic" if case["k"] == 2 else "bic"
    kind = lw.LogisticStepwise if "deviance" in case["objective"] else lw.Stepwise
    model = kind(case["direction"], start=case["start"], stop="first", criterion=criterion).fit(
        X, y
    )
    assert list(model.moves_["move"][1:]) == case["moves"]
    assert_close(np.diff(model.moves_[criterion]), np.diff(case["criterion"]))
    names = [name.replace("[T.", "").rstrip("]") for name in model.coef_names_]
    coef = dict(zip(names, np.ravel(model.coef_), strict=True)) | {
        "(Intercept)": np.sum(model.intercept_)
    }
    assert_close([coef[name] for name in case["terms"]], case["coef"])


@pytest.mark.needs_jit
@quick
@given(seeds, st.sampled_from(["forward", "backward", "both"]))
def test_each_move_is_the_best_allowed(seed, direction):
    frame = survey(50, seed).assign(
        west=lambda f: 1.0 * (f["site"] == "west"), w=np.arange(50) % 3 + 1
    )
    formula = "y ~ age + dose + site + smoker + west + dose:site"
    model = lw.fit(
        formula, frame, lw.Stepwise(direction, criterion="aic", keep="smoker"), weights="w"
    )
    every = all_subsets(
        model._encode(frame),
        frame["y"].to_numpy(),
        [1, 1, 2, 1, 1, 2],
        frame["w"],
        [3],
        [(5, 1), (5, 2)],
    )
    fits = {
        frozenset(terms): (rank, frame["w"].sum() * np.log(rss) + 2 * rank)
        for terms, _, rank, rss in every
    }
    current = frozenset(range(6) if direction == "backward" else [3])
    for move in model.moves_["move"][1:]:
        drops = [
            s for s in fits if len(s ^ current) == 1 and s < current and direction != "forward"
        ]
        adds = [
            s
            for s in fits
            if len(s ^ current) == 1 and fits[s][0] > fits[current][0] and direction != "backward"
        ]
        current ^= {model._result.terms.names.index(move[1:])}
        assert fits[current][1] == pytest.approx(min(fits[s][1] for s in drops + adds))


@pytest.mark.needs_jit
@pytest.mark.parametrize("convert", [np.asarray, sp.csr_array])
def test_forward_search_on_wide_data(convert):
    X, y = regression(200, 400, signals=4)
    model = lw.Stepwise(max_size=80).fit(convert(X), y)
    assert (model.criterion_, model.selected_) == ("ebic", ["x0", "x1", "x2", "x3"])
    last = model.path_.coef(80)
    assert_close(last[last != 0], lstsq(X[:, last != 0], y)[1])
    with pytest.raises(lw.InputError, match="Search forward"):
        lw.Stepwise("backward").fit(convert(X), y)


@pytest.mark.needs_jit
@pytest.mark.parametrize("shape", [(100, 1000), (50, 48)])
def test_pure_noise_mostly_keeps_nothing(shape):
    data = (regression(*shape, seed, rho=0, signals=0) for seed in range(20))
    assert sum(not lw.Stepwise().fit(X, y).selected_ for X, y in data) >= 14


def test_a_winner_at_the_cap_warns():
    X = regression(30, 20, rho=0)[0]
    with pytest.warns(lw.DataWarning, match="8 terms, which is the cap"):
        lw.Stepwise().fit(X, X @ 0.3 ** np.arange(20))


def test_position_k_holds_k_terms():
    X, y = regression(60, 5)
    path = lw.Stepwise("backward", keep=[3, 4]).fit(X, y).path_
    assert np.isnan(path.intercept(1))
    assert [np.count_nonzero(path.coef(k)) for k in range(2, 6)] == [2, 3, 4, 5]
    assert len(lw.Stepwise("backward", max_size=1).fit(X, y).selected_) == 1
    assert lw.Stepwise("backward", criterion="cv").fit(X, y).selected_[:3] == ["x0", "x1", "x2"]
