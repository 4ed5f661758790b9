"""Data and independent checks that several test files share."""

import json
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from sklearn.base import BaseEstimator, is_classifier

import leastwise as lw

TESTS = Path(__file__).parent
REFERENCE = TESTS.parents[1] / "shared" / "reference"
NO_REFERENCE = "the outside reference results are not beside this checkout"
needs_reference = pytest.mark.skipif(not REFERENCE.is_dir(), reason=NO_REFERENCE)

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)


def regression(n, p, seed=0, rho=0.3, signals=3, noise=1.0):
    """Give equicorrelated columns of unequal scales and means, and a target made from the first."""
    rng = np.random.default_rng(seed)
    Z = np.sqrt(1 - rho) * rng.normal(size=(n, p)) + np.sqrt(rho) * rng.normal(size=(n, 1))
    k = min(signals, p)
    y = 3 + Z[:, :k] @ (rng.uniform(1, 2, k) * (-1) ** np.arange(k)) + noise * rng.normal(size=n)
    return Z * rng.uniform(0.5, 2, p) + rng.normal(size=p), y


def classification(n, p, n_classes=2, seed=0):
    rng = np.random.default_rng(seed)
    X = regression(n, p, seed)[0]
    scores = (X - X.mean(axis=0))[:, :3] @ rng.normal(scale=0.6, size=(min(p, 3), n_classes))
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def survey(n=120, seed=0):
    """Give a frame with numbers, a three-level factor and a two-level one."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": rng.uniform(20, 70, n).round(2),
            "dose": rng.uniform(1, 9, n).round(2),
            "site": rng.choice(["east", "north", "west"], n),
            "smoker": rng.choice(["no", "yes"], n),
            "noise": rng.normal(size=n).round(2),
        }
    )
    effects = frame["site"].map({"east": 0, "north": 3, "west": -2})
    return frame.assign(
        y=(0.1 * frame["age"] + frame["dose"] + effects + rng.normal(size=n)).round(2)
    )


def lstsq(X, y, weights=None):
    """Give (intercept, coef, RSS) by NumPy's own least squares."""
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    mean, centre = w @ X / w.sum(), w @ y / w.sum()
    coef = np.linalg.lstsq((X - mean) * np.sqrt(w)[:, None], (y - centre) * np.sqrt(w), 1e-11)[0]
    return centre - mean @ coef, coef, w @ (y - centre - (X - mean) @ coef) ** 2


def violation(gradient, coef, alpha, l1_ratio=1.0, factors=1.0, lower=-np.inf, upper=np.inf):
    """Give the worst breach of the elastic net's conditions. `gradient` points downhill."""
    pull, kink = gradient - alpha * (1 - l1_ratio) * factors * coef, alpha * l1_ratio * factors
    up = np.where(coef < upper - 1e-12, pull - np.where(coef >= 0, kink, -kink), 0)
    down = np.where(coef > lower + 1e-12, -pull - np.where(coef <= 0, kink, -kink), 0)
    return max(up.max(), down.max())


def assert_close(actual, expected, tol=1e-8):
    """Compare to a share of the largest expected value."""
    expected = np.asarray(expected, dtype=float)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0) or 1.0
    np.testing.assert_allclose(np.asarray(actual, dtype=float), expected, rtol=0, atol=tol * scale)


def noticed(work):
    """Give the result, or None if the input is refused, and the text of every warning or error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return work(), " ".join(str(each.message) for each in caught)
        except lw.InputError as error:
            return None, str(error)


def reference(name):
    return json.loads((REFERENCE / name).read_text())


def cases(*files, where=lambda case: True):
    """Parametrise a test by the reference cases of some files, or skip it if they are absent."""
    if not REFERENCE.is_dir():
        skipped = pytest.param(None, marks=pytest.mark.skip(reason=NO_REFERENCE))
        return pytest.mark.parametrize("case", [skipped])
    found = [
        pytest.param(case, id=f"{file}-{name}")
        for file in files
        for name, case in reference(f"expected/{file}.json")["cases"].items()
        if where(case)
    ]
    assert found
    return pytest.mark.parametrize("case", found)


def case_data(case, rows=None):
    """Give a reference case's predictors, as a frame, and its response."""
    spec, preprocessing = case["data"], case.get("preprocessing", "")
    frame, rows = pd.read_csv(REFERENCE / spec["file"]), rows or spec["rows"]
    if rows[0].isdigit():  # "31 to 135, counting from 1"
        first, last = map(int, rows.split(",")[0].split(" to "))
        frame = frame[first - 1 : last]
    elif rows != "all":
        frame = frame[: int(rows.split()[1])] if rows.startswith("first") else frame.query(rows)
    if "natural log" in preprocessing:
        frame = frame.apply(lambda column: column if column.name == "So" else np.log(column))
    y = frame[spec["response"]].to_numpy()
    if "race is a factor" in preprocessing:
        frame = frame.astype({"race": "category"})
    if "products" in preprocessing:
        frame = frame[[name for name in spec["columns"] if ":" not in name]]
        frame = (frame - frame.mean()) / frame.std(ddof=0)
        frame = frame.assign(**{f"{a}:{b}": frame[a] * frame[b] for a, b in combinations(frame, 2)})
    return frame[spec["columns"]], y


def net_options(case):
    bounds = case.get("lower"), case.get("upper")
    names = ("l1_ratio", "standardize", "penalty_factor", "fit_intercept")
    return {name: case[name] for name in names if name in case} | {"bounds": bounds, "tol": 1e-12}


def stored_folds(case):
    fold = np.array(case["foldid"])
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(1, 11)]


def book_prostate():
    """Give the training and test rows, scaled as the book scales them."""
    frame = pd.read_csv(REFERENCE / "data/prostate.csv")
    X = frame.drop(columns=["lpsa", "train"])
    X, train = (X - X.mean()) / X.std(), frame["train"] == 1
    return X[train], frame["lpsa"][train], X[~train], frame["lpsa"][~train]


def all_subsets(X, y, sizes, weights=None, keep=(), needs=()):
    """Give (terms, columns, rank, RSS) for every allowed subset. Term t has `sizes[t]` columns."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for k in range(len(sizes) + 1):
        for terms in combinations(range(len(sizes)), k):
            if set(keep) <= set(terms) and all(b in terms for a, b in needs if a in terms):
                columns = np.flatnonzero(np.isin(owners, terms))
                part = X[:, columns]
                rank = np.linalg.matrix_rank(part - part.mean(axis=0), 1e-10) if k else 0
                yield terms, columns, rank, lstsq(part, y, weights)[2]


ESTIMATORS = [getattr(lw, name) for name in lw.__all__]
ESTIMATORS = [
    kind for kind in ESTIMATORS if isinstance(kind, type) and issubclass(kind, BaseEstimator)
]


TIMED = [lw.Cox, lw.CoxLasso, lw.CoxLassoCV]
"""Their target has two columns."""


def quick_instance(kind):
    """Give an estimator with a short grid, and a penalty that keeps something."""
    defaults = kind().get_params()
    short = {"alphas": 8} if defaults.get("alphas") == 100 else {}
    return kind(**short, **({"alpha": 0.05} if "alpha" in defaults else {}))


def formula_fit(kind, n_classes=2):
    """Fit any estimator to the survey, through a formula with a factor and learnt transforms."""
    frame, model = survey(), quick_instance(kind)
    if is_classifier(model):
        noisy = frame["y"] + 4 * np.random.default_rng(0).normal(size=len(frame))
        frame["y"] = pd.qcut(noisy, n_classes, labels=["low", "mid", "high"][:n_classes]).astype(
            str
        )
    if kind is lw.Ordinal:
        frame["y"] = pd.Categorical(frame["y"], ["low", "mid", "high"], ordered=True)
    response = "Surv(y, smoker)" if kind in TIMED else "y"
    terms = "poly(age, 2) + site + log(dose) + cr(noise, df=3)"
    return lw.fit(f"{response} ~ {terms}", frame, model), frame
