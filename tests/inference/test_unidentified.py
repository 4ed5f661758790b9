"""What the data does not determine gets a warning, and no test."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import noticed, regression, survey

import leastwise as lw

frame = survey()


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
