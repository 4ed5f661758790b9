"""A large row-major X is read where it lies, and gives the fit that a column-major one does."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_close

import leastwise as lw
from leastwise.core.matrix import row_major


@pytest.mark.parametrize(
    "model",
    [
        lw.Logistic(),
        lw.Logistic(fit_intercept=False),
        lw.Logistic(firth=True),
        lw.GLM(),
        lw.LogisticLasso(0.01, tol=1e-12),
        lw.LogisticStepwise(),
    ],
    ids=repr,
)
@pytest.mark.parametrize(("shift", "dtype"), [(0.0, "f8"), (1e5, "f8"), (1.0, "f4")])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore::leastwise.DataWarning")
def test_either_order_gives_the_same_fit(monkeypatch, model, shift, dtype, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 5))
    n_classes = 2 if getattr(model, "firth", False) else n_classes
    y = (X[:, :n_classes] + rng.gumbel(size=(700, n_classes))).argmax(axis=1)
    X = (X * [1, 10, 1, 1, 0] + shift * model.fit_intercept).astype(dtype)
    weights = rng.uniform(0.5, 2, 700)
    expected = model.fit(np.asfortranarray(X), y, weights).coef_

    made, make = [], row_major.RowMajorMatrix.__init__
    monkeypatch.setattr(
        row_major.RowMajorMatrix, "__init__", lambda *given: made.append(make(*given))
    )
    for name, value in {"_LARGE": 0, "_LARGE_FOR_PATHS": 0, "_BLOCK": 1000}.items():
        monkeypatch.setattr(row_major, name, value)
    assert_close(model.fit(X, y, weights).coef_, expected, 1e-7)
    assert made


def test_a_large_row_major_table_is_not_copied():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60_000, 100)), rng.poisson(2.0, 60_000)
    lw.GLM().fit(X, y)
    tracemalloc.start()
    lw.GLM().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
