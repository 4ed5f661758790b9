"""`compare` shares fits, stops paths and bounds searches, and none of that depends on the clock."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_subsets, assert_close, classification, regression

import leastwise as lw
from leastwise.cli import opening
from leastwise.comparing import nested_cv
from leastwise.solvers.path_driver import PathSolver
from leastwise.solvers.selection import best_subset
from leastwise.tuning import curve


def table(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@pytest.fixture
def lengths(monkeypatch):
    """Record how many alphas each path has."""
    found, solve = [], PathSolver.solve

    def counted(self, alphas):
        found.append(len(alphas))
        return solve(self, alphas)

    monkeypatch.setattr(PathSolver, "solve", counted)
    return found


@pytest.mark.parametrize(("time_ordered", "n_fits"), [(False, 1 + 10 + 45), (True, 12)])
def test_each_distinct_training_set_is_fitted_once(lengths, time_ordered, n_fits):
    lw.compare(table(*regression(120, 6)), "y", methods=["lasso"], time_ordered=time_ordered)
    assert len(lengths) == n_fits


@pytest.mark.parametrize("time_ordered", [False, True])
def test_progress_counts_the_fits_that_each_round_makes(lengths, monkeypatch, time_ordered):
    rounds, fit = [], nested_cv._Run.fit

    def counted(self, names, folds):
        one_fit = self.methods["lasso"].cost(self._budget.size)
        for name in names:
            before = len(lengths)
            fit(self, [name], folds)
            if name == "lasso":
                rounds.append((len(lengths) - before, self.cost(name, folds) / one_fit))

    monkeypatch.setattr(nested_cv._Run, "fit", counted)
    lw.compare(table(*regression(120, 4)), "y", cv=5, time_ordered=time_ordered, n_jobs=1)
    made, expected = np.transpose(rounds)
    assert len(made) == 2
    assert_close(made, expected)


@pytest.mark.parametrize("name", ["logistic-lasso", "relaxed-lasso"])
@pytest.mark.filterwarnings("ignore::leastwise.DataWarning")
def test_a_path_ends_where_it_overfits_and_the_choice_is_that_of_the_whole(monkeypatch, name):
    frame = table(*(classification if name == "logistic-lasso" else regression)(60, 40))

    def model():
        return lw.compare(frame, "y", methods=[name], cv=5).models_[name]

    short = model()
    monkeypatch.setattr(curve, "turning_point", lambda *_: None)
    whole = model()
    assert len(short.alphas_) < len(whole.alphas_)
    assert short.alpha_ == whole.alpha_
    losses = short.cv_results_["mean_loss"]
    assert_close(losses, whole.cv_results_["mean_loss"][: len(losses)], 1e-12)


def test_a_curve_turns_only_after_a_run_well_above_its_least():
    assert curve.turning_point(np.array([3, 2, 1, 1.1, 1.1, 1.1, 0.5]), 30) == 6
    assert curve.turning_point(np.array([3, 1, 1.1, 1.1, 0.9, 1.1, 1.1]), 30) is None
    assert curve.turning_point(np.array([3, 1, 1.01, 1.01, 1.01, 1.01]), 30) is None


@pytest.mark.filterwarnings("ignore")
def test_bounded_searches_ignore_the_clock_and_the_threads(monkeypatch):
    frame, options = table(*regression(45, 48, signals=20)), {"methods": ["best-subset", "bayes"]}
    first = lw.compare(frame, "y", cv=3, n_jobs=1, **options)
    assert any("stopped at the limit on its work" in notice for notice in first.notices_)
    hours = iter(range(0, 10**12, 3600))
    monkeypatch.setattr(best_subset, "time", type("Clock", (), {"monotonic": lambda: next(hours)}))
    pd.testing.assert_frame_equal(lw.compare(frame, "y", cv=3, **options).table(), first.table())


@pytest.mark.parametrize("seed", range(6))
def test_the_winner_among_factors_is_found_and_every_bound_is_true(seed):
    rng, sizes = np.random.default_rng(seed), [4, 1, 3, 1, 1, 2, 1]
    frame = pd.DataFrame(
        {
            f"t{k}": rng.normal(size=60)
            if size == 1
            else rng.permutation(np.arange(60) % (size + 1)).astype(str)
            for k, size in enumerate(sizes)
        }
    )
    X = np.hstack([pd.get_dummies(frame[[t]], drop_first=True).to_numpy(float) for t in frame])
    y = X @ rng.normal(size=13) * 0.6 + rng.normal(size=60)
    subsets = list(all_subsets(X, y, sizes))
    winner = min(subsets, key=lambda each: 60 * np.log(each[3]) + np.log(60) * each[2])[0]
    model = lw.BestSubset("bic", sizes="best").fit(frame, y)
    assert model.selected_ == [f"t{k}" for k in winner]
    for size, bound in enumerate(model.path_.table()["lower_bound"]):
        assert not bound > (1 + 1e-9) * min(
            rss for terms, _, _, rss in subsets if len(terms) == size
        )


def test_a_factor_with_many_levels_counts_in_a_methods_cost(monkeypatch):
    from leastwise.comparing import compare

    monkeypatch.setattr(compare, "nested_cv", lambda *given: pytest.fail(", ".join(given[3])))
    frame = table(*regression(2000, 3)).assign(brand=pd.Categorical(np.arange(2000) % 550))
    with (
        pytest.warns(lw.DataWarning, match="left out") as notices,
        pytest.raises(pytest.fail.Exception, match=r"^ols, .*lasso") as chosen,
    ):
        lw.compare(frame, "y", cv=10)
    assert "group-lasso" not in str(chosen.value)
    assert any("group-lasso" in str(n.message) and "has 549" in str(n.message) for n in notices)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_predict_streams_a_large_file_unasked(cli, tmp_path, monkeypatch, name):
    frame, path, model = table(*regression(200, 3)), tmp_path / name, tmp_path / "model.json"
    (frame.to_csv if name.endswith("csv") else frame.to_parquet)(path, index=False)
    cli("fit", path, "--target", "y", "--save", model)
    whole = cli("predict", model, path)
    monkeypatch.setattr(opening, "_WHOLE_TO_PREDICT", 1000)
    monkeypatch.setattr(opening, "open_sheet", lambda *_: pytest.fail("It was read whole."))
    assert cli("predict", model, path) == whole
