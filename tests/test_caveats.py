"""Answers that would mislead unless they came with a warning, a label or a gap."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_close, noticed, regression, survey
from matplotlib import pyplot

import leastwise as lw

frame = survey()


def test_a_relaxed_fit_has_no_duality_gap():
    model = lw.LassoCV(relax=[0.5]).fit(*regression(80, 20))
    assert np.isnan([model.dual_gap_, *model.path_.dual_gaps]).all()
    assert "duality gap =" not in str(model.summary())
    assert lw.LassoCV(relax=[1.0]).fit(*regression(80, 20)).dual_gap_ < 1e-6


@pytest.mark.parametrize("target", ["y", "smoker", "band"])
def test_a_prediction_for_an_empty_cell_warns(target):
    data = frame.assign(
        arm=np.where(frame.site == "west", "p", list("pq") * 60), band=list("abc") * 40
    )
    model = noticed(
        lambda: lw.fit(f"{target} ~ site * arm", data, None if target == "y" else lw.Logistic())
    )[0]
    assert not noticed(lambda: model.predict(data))[1]
    new = pd.DataFrame({"site": "west", "arm": ["p", "q"]}, [7, 8])
    assert "1 of these 2 predictions (first at row 8)" in noticed(lambda: model.predict(new))[1]


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [(20, 50), (30, 400)], ids=str)
def test_a_wide_fit_determines_only_the_span_of_its_rows(shape, form):
    X, y = regression(*shape)
    model = noticed(lambda: lw.LinearRegression().fit(form(X[2:]), y[2:]))[0]
    assert not noticed(lambda: model.predict(form((X[2:-1] + X[3:]) / 2)))[1]
    assert "2 of these 5 predictions" in noticed(lambda: model.predict(form(X[:5])))[1]


@pytest.mark.parametrize("target", ["y", "smoker"])
@pytest.mark.parametrize("streamed", [False, True])
def test_columns_nested_in_clusters_get_no_test(target, streamed, tmp_path):
    data = survey(600).assign(firm=np.arange(600) % 12)
    data = data.assign(treated=data.firm == 3, size=data.firm**2)

    def fit(right):
        arguments = [
            [data[:99], data[99:]] if streamed else data,
            None if target == "y" else lw.Logistic(),
        ]
        run = lw.fit_stream if streamed else lw.fit
        return noticed(lambda: run(f"{target} ~ {right}", *arguments, clusters="firm"))

    model, said = fit("dose + C(firm)")
    lw.save(model, tmp_path / "m.json")
    for table in (model.coef_table(), lw.load(tmp_path / "m.json").coef_table()):
        assert list(table.dropna().index) == ["dose"]
    assert "single cluster" in said
    assert list(model.term_tests()["p_value"].dropna().index) == ["dose"]
    model = fit("dose + size + treated")[0]
    assert list(model.coef_table().dropna().index) == ["Intercept", "dose", "size"]
    assert np.isnan(model.test("treated = 0")["p_value"][0])
    model, said = fit("poly(dose, 6, raw=True) + age * site + size")  # more columns than clusters
    assert model.coef_table()["std_error"].notna().all()
    assert "single cluster" not in said


@pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning")
@pytest.mark.parametrize("target", ["y", "smoker"])
def test_diagnostics_and_plots_take_the_frame_with_its_gaps(target):
    gappy = frame.mask(np.arange(120)[:, None] == np.arange(6))
    estimator = None if target == "y" else lw.Logistic()
    model = lw.fit(f"{target} ~ log(age) + site", gappy, estimator, weights="dose")
    complete = gappy.dropna(subset=[target, "age", "site", "dose"])
    pd.testing.assert_frame_equal(model.diagnostics(gappy), model.diagnostics(complete))
    assert_close(model.diagnostics(gappy, gappy[target], gappy.dose), model.diagnostics(complete))
    for kind in ("residuals", "qq", "influence"):
        assert model.plot(kind, gappy).has_data()
    pyplot.close("all")


def test_stability_checks_large_arrays_and_lists_frequent_terms_first():
    X, y = regression(260_000, 4)
    X[41, 2] = np.nan
    with pytest.raises(lw.InputError, match="column 2, at row 41"):
        lw.stability(lw.Lasso(0.1), X, y, n_splits=2)
    X = np.random.default_rng(0).normal(size=(60, 100))
    result = lw.stability(lw.LogisticLasso(0.15), X, X[:, 70] > 0, n_splits=6)
    assert result.table()["p_value"]["x70"] < 0.01
    assert str(result).split("false selections, at most\n")[1].split()[0] == "x70"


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


def test_r2_with_no_intercept_is_labelled():
    assert "uncentred R²" in " ".join(str(lw.fit("y ~ dose - 1", frame).summary()).split())
    assert "uncentred" not in str(lw.fit("y ~ dose", frame).summary())


@pytest.mark.parametrize("scoring", ["neg_max_error", lambda model, X, y: 0.0])
@pytest.mark.parametrize("kind", [lw.LassoCV, lw.RidgeCV])
def test_a_scorer_that_takes_no_weights_is_refused(kind, scoring):
    with pytest.raises(lw.InputError, match="takes no sample_weight"):
        kind(scoring=scoring).fit(*regression(40, 3), np.arange(1, 41))
