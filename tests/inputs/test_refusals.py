import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from helpers import assert_close, regression, survey

import leastwise as lw

X, y = regression(20, 3)


def spoilt(values, place, value):
    values = np.array(values)
    values[place] = value
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((spoilt(X, (4, 2), np.nan), y), "NaN.* column 2, at row 4. Drop"),
        ((sp.csr_array(spoilt(X, (4, 2), np.inf)), y), "inf.* column 2, at row 4"),
        ((pd.DataFrame(spoilt(X, (4, 2), np.nan), columns=list("abc")), y), "column 'c', at row 4"),
        ((spoilt(X, (0, 1), 1e200), y), "too large.*Rescale"),
        ((np.ma.masked_greater(X, 1), y), "missing value"),
        ((X, spoilt(y, 7, np.inf)), "inf.* y, at row 7"),
        ((X, y[:-1]), "X has 20 rows but y has 19"),
        ((X, ["a"] * 20), "row 0 holds 'a'"),
        ((X, y, spoilt(np.ones(20), 3, -1)), "row 3 is negative"),
        ((X, y, np.zeros(20)), "Every weight is zero"),
        ((X[:4], y[:4]), "5 folds from 4 rows"),
        ((pd.DataFrame({"a": ["1", "2", "3", "12 kg"] * 5}), y), "'a'.* row 3 has '12 kg'"),
        ((pd.DataFrame({"a": pd.date_range("2020", periods=20)}), y), "'a' holds date"),
        ((pd.DataFrame({"a": ["01/02/2024", "02/02/2024"] * 10}), y), "'a' holds dates"),
    ],
)
def test_bad_data_is_refused_by_name(arguments, message):
    with pytest.raises(lw.InputError, match=message):
        lw.LassoCV().fit(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha must be"),
        ({"l1_ratio": 2}, "between 0 and 1"),
        ({"bounds": (1, 2)}, "'x0'.*must contain 0"),
        ({"penalty_factor": [1, 1]}, "2 values, but there are 3 columns"),
        ({"penalty_factor": {"x9": 0}}, "names 'x9'"),
        ({"penalty_factor": [1, -1, 1]}, "'x1' is -1"),
    ],
)
def test_bad_arguments_are_refused_by_name(options, message):
    with pytest.raises(lw.InputError, match=message):
        lw.ElasticNet(**options).fit(X, y)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_frame_library_gives_the_same_fit(convert):
    frame = survey()
    expected, model = lw.fit("y ~ .", frame), lw.fit("y ~ .", convert(frame))
    pd.testing.assert_frame_equal(model.coef_table(), expected.coef_table())
    direct = lw.LinearRegression().fit(convert(frame.drop(columns="y")), frame["y"])
    assert_close(direct.predict(convert(frame)), expected.predict(frame))


def test_prediction_names_what_is_missing_or_new():
    frame = survey()
    model = lw.fit("y ~ age + site", frame)
    with pytest.raises(lw.InputError, match="no column 'age'"):
        model.predict(frame.drop(columns="age"))
    with pytest.raises(lw.InputError, match="'site' has the level 'south'"):
        model.predict(frame.assign(site="south"))


def test_importing_the_package_imports_nothing_heavy():
    code = "import sys, leastwise.cli.app; assert not {'numpy', 'numba'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_text_that_is_numbers_is_refused_unless_it_is_categorical():
    columns = {"a": ["1.5", "2.25", "3", "4"] * 5}
    with pytest.raises(lw.InputError, match="'a' holds numbers as text"):
        lw.Ridge().fit(pd.DataFrame(columns), y)
    assert len(lw.Ridge().fit(pl.DataFrame(columns, {"a": pl.Categorical}), y).coef_) == 3


@pytest.mark.parametrize("kind", [lw.Lasso, lw.GroupLasso])
def test_a_series_of_factors_is_matched_by_name(kind):
    model = kind(100.0, penalty_factor=pd.Series({"c": 0, "a": 1, "b": 1}))
    assert model.fit(pd.DataFrame(X, columns=list("abc")), y).selected_ == ["c"]


GROUPS = np.arange(20) % 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lw.Stagewise(cv=None).fit(X, y, cv_groups=GROUPS), "cv_groups"),
        (lambda: lw.Stepwise(size=2, criterion="cv").fit(X, y, cv_groups=GROUPS), "cv_groups"),
        (lambda: lw.BestSubset(size=3, max_size=2).fit(X, y), "above max_size"),
        (lambda: lw.Ridge(solver="fast").fit(X, y), "solver"),
        (lambda: lw.read_table("example:iris", factor=["specie"]), "Did you mean 'species'"),
        (lambda: lw.compare(survey(), "y ~ age + dose", drop=["dose"]), "uses 'dose'"),
        (
            lambda: lw.fit(
                "y ~ site", survey(), lw.BayesianSelection(model_prior={"site[T.west]": 0})
            ),
            "by term",
        ),
        (lambda: lw.fit("y ~ dose + age", survey()).predict(X[:, :2]), "by name"),
        (lambda: lw.fit("y ~ .", survey().rename(columns={"age": "Intercept"})), "Rename"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(call, message):
    with pytest.raises(lw.InputError, match=message):
        call()
