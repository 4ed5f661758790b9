"""Every estimator on every awkward input: the right answer, or a message that names the cause."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import ESTIMATORS, TIMED, assert_close, classification, quick_instance, regression
from scipy.stats import rankdata
from sklearn.base import clone, is_classifier

import leastwise as lw

pytestmark = [
    pytest.mark.filterwarnings("ignore::leastwise.core.errors.DataWarning"),
    pytest.mark.parametrize("kind", ESTIMATORS),
]


def setting(kind, n=60, p=4):
    """Give an estimator whose answer does not depend on units, and data that float32 holds."""
    model = quick_instance(kind)
    wanted = {"standardize": True, "tol": 1e-10, "eps": 0.05}
    model.set_params(**{k: v for k, v in wanted.items() if k in model.get_params()})
    X, y = classification(n, p) if is_classifier(model) else regression(n, p)
    if "family" in model.get_params():
        y = np.round(np.exp(y / 4))
    if kind in TIMED:
        y = np.column_stack([np.exp(y / 4), np.arange(n) % 5 > 0])
    return model, np.round(X * 64) / 64, y


def answer(model, X, y, weights=None, at=None):
    fitted, at = clone(model).fit(X, y, weights), X if at is None else at
    return fitted.predict_proba(at) if is_classifier(model) else fitted.predict(at)


def frozen(X):
    X = X.copy()
    X.flags.writeable = False
    return X


SAME = {
    "float32": lambda X: X.astype(np.float32),
    "integer": lambda X: (X * 64).astype(np.int32),
    "read-only": frozen,
    "by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "sparse": sp.coo_array,
    "scales": lambda X: X * 2.0 ** np.linspace(-27, 27, X.shape[1]).round(),
    "constant and zero": lambda X: np.column_stack([np.full(len(X), 0.1), X, np.zeros(len(X))]),
}


@pytest.mark.parametrize("change", SAME)
def test_the_form_of_the_input_does_not_matter(kind, change):
    model, X, y = setting(kind)
    changed = SAME[change](X)
    before = changed.copy(), y.copy()
    assert_close(answer(model, changed, y), answer(model, X, y), 1e-7)
    assert abs(changed - before[0]).max() == 0
    assert np.array_equal(y, before[1])


def test_large_offsets(kind):
    model, X, y = setting(kind)
    assert_close(clone(model).fit(X + 1e9, y).coef_, model.fit(X, y).coef_, 1e-7)


def test_zero_and_integer_weights(kind):
    model, X, y = setting(kind)
    if kind in TIMED:  # repeated events would be ties
        y[np.arange(60) % 3 == 2, 1] = 0
    counts, halves = np.arange(60) % 3, [np.arange(30), np.arange(30, 60)]
    if kind is lw.RidgeCV:
        model.set_params(cv="gcv")
    elif "cv" in model.get_params():  # both halves have the same total weight
        model.set_params(cv=[halves, halves[::-1]])
    assert_close(
        answer(model, X, y, counts),
        answer(model, X.repeat(counts, axis=0), y.repeat(counts, axis=0), at=X),
        1e-7,
    )


def test_a_duplicate_column_adds_nothing(kind):
    model, X, y = setting(kind)
    if kind is lw.PLS:  # with fewer components, it too favours a repeated column
        model.set_params(n_components=4)
    # Ridge penalties and priors rightly give a repeated column more room, so those only come near.
    shared = any(word in kind.__name__ for word in ("Ridge", "Elastic", "Bayes"))
    assert_close(
        answer(model, X[:, [0, 1, 2, 3, 0]], y), answer(model, X, y), 0.1 if shared else 1e-7
    )


def test_a_constant_target(kind):
    model, X, _ = setting(kind)
    if is_classifier(model):
        with pytest.raises(lw.InputError, match="only one class"):
            model.fit(X, np.ones(60))
    elif kind in TIMED:
        assert_close(answer(model, X, np.ones((60, 2))), np.ones(60))
    else:
        assert_close(answer(model, X, np.full(60, 0.3)), np.full(60, 0.3), 1e-14)
        assert not model.fit(X, np.full(60, 0.3)).coef_.any()
        assert kind.__name__ in model.summary()


def test_nothing_but_constant_columns(kind):
    model, X, y = setting(kind)
    predictions = answer(model, np.ones_like(X), y)
    usual = 1.0 if kind in TIMED else y.mean()
    if kind is lw.Quantile:  # any value between the middle two is a median
        usual = np.clip(predictions[0], *np.sort(y)[29:31])
    assert_close(predictions[:, 1] if is_classifier(model) else predictions, np.full(60, usual))


@pytest.mark.parametrize("n", [1, 2])
def test_one_and_two_rows(kind, n):
    model, X, _ = setting(kind)
    y, causes = np.arange(n), "folds|one class|rows|1 sample"
    y = np.column_stack([y, np.ones(n)]) if kind in TIMED else y
    try:
        predictions, message = answer(model, X[:n], y), None
    except lw.InputError as error:
        message = str(error)
    if message is None and kind in TIMED:
        assert np.log(predictions).mean() == pytest.approx(0)
    elif message is None:
        assert predictions.mean() == pytest.approx(0.5 if is_classifier(model) else y.mean())
    else:
        assert any(cause in message for cause in causes.split("|"))


@pytest.mark.parametrize("case", ["wide", "very wide", "separated", "ties", "lone class"])
def test_hard_data_gives_a_fit_no_worse_than_the_mean(kind, case):
    model, X, y = setting(kind, *{"wide": (20, 24), "very wide": (20, 230)}.get(case, (60, 4)))
    if kind is lw.BestSubset and case == "very wide":
        model.set_params(max_size=2)
    y = y[:, 0] if kind in TIMED else y
    if case == "separated":
        y = 1 * (X[:, 0] > np.median(X[:, 0]))
    elif case == "ties":
        X = np.tile([[1.0, 1], [1, -1], [-1, 1], [-1, -1]], (15, 1))
        y = 1 * (X.sum(axis=1) + np.tile([1, 1, 1, 1, -1, -1, -1, -1, 3, 3, 3, 3], 5) > 0)
    elif case == "lone class":
        y = np.where(
            np.arange(60) == 7, 2, 1 * (y > np.median(y) - 1e-9) if y.dtype == float else y
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The chains disagree|Stagewise was still")
        predictions = answer(model, X, np.column_stack([y, y >= 0]) if kind in TIMED else y)
    if kind in TIMED:
        assert np.cov(np.log(predictions.clip(1e-300, 1e300)), rankdata(y))[0, 1] <= 1e-9
    elif kind is lw.Quantile:
        assert np.abs(y - predictions).mean() <= np.abs(y - np.median(y)).mean() + 1e-12
    elif is_classifier(model):
        assert np.mean(predictions.argmax(axis=1) == y) >= np.bincount(y).max() / len(y) - 0.05
    else:
        assert np.mean((y - predictions) ** 2) <= y.var() * (1 + 1e-12)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("n", [60, 260_000])  # large tall arrays are checked as they are summed
def test_nan_and_infinity_are_named(kind, value, n):
    model, X, y = setting(kind)
    X, y = np.resize(X, (n, 4)), np.resize(y, (n, *y.shape[1:]))
    X[41, 2] = value
    with pytest.raises(lw.InputError, match="column 2, at row 41"):
        model.fit(X, y)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_threads_jobs_and_forks_give_the_same_answer(kind):
    model, X, y = setting(kind, 3000, 16)
    expected = answer(model, X, y)
    assert np.array_equal(answer(clone(model).set_params(n_jobs=1), X, y), expected)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: answer(model, X, y), range(3)))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results.append(pool.apply_async(answer, (model, X, y)).get(timeout=120))
    assert all(np.array_equal(result, expected) for result in results)
    # A new process loads kernels from the cache, where sums may be ordered differently.
    (fitted,) = joblib.Parallel(2)([joblib.delayed(model.fit)(X, y)])
    assert_close(fitted.coef_, model.fit(X, y).coef_, 1e-10)
