"""The additive models beside CatBoost, the Explainable Boosting Machine and histogram boosting."""

import contextlib
import json
import os
import subprocess
import sys
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import resources
import workloads
from race import timed
from real_tables import ANCHORS, SEEDS, test_loss, warm_up
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor

import leastwise as lw

_TOO_SLOW = {("EBM", "weather")}  # it had not finished after ten minutes


def geometric_mean(values):
    return np.exp(np.nanmean(np.log(values)))


def has_classes(y):
    return y.dtype.kind not in "fiu"


def fit_ours(train, target):
    with warnings.catch_warnings(action="ignore"):
        kind = lw.LogisticAdditive if has_classes(train[target]) else lw.Additive
        return lw.fit(target, train, kind(), missing="keep")


def for_peers(frame, columns):
    """Give the columns that we use, with each date as a number and its parts, and gaps in text."""
    found = {}
    for name in columns:
        values = frame[name]
        if f"trend({name})" in columns[name]:
            days = pd.to_datetime(values)
            parts = "dayofweek", "dayofyear", "hour"
            found[name] = (days - pd.Timestamp(0, tz=days.dt.tz)).dt.total_seconds()
            found |= {f"{name} {part}": getattr(days.dt, part) for part in parts}
        else:
            found[name] = (
                values if values.dtype.kind in "fiub" else values.fillna("").astype(object)
            )
    return pd.DataFrame(found)


def peers(classes, X):
    kind = "Classifier" if classes else "Regressor"
    found = {}
    with contextlib.suppress(ImportError):
        import catboost

        text = list(X.select_dtypes(object))
        settings = {"cat_features": text, "verbose": False, "allow_writing_files": False}
        found["CatBoost"] = getattr(catboost, f"CatBoost{kind}")(**settings)
    with contextlib.suppress(ImportError):
        from interpret import glassbox

        found["EBM"] = getattr(glassbox, f"ExplainableBoosting{kind}")(n_jobs=-1)
    return found


def against_boosting():
    """Fit each once to every raw table, at its defaults and on all cores."""
    import raw_tables

    losses, seconds = {}, {}
    warm_up()
    for table in raw_tables.RAW_TABLES:
        train, test = raw_tables.split(table)
        y = train[table.target]
        ours = timed(partial(fit_ours, train, table.target))
        model, seconds[table.name, "ours"] = ours.answer, ours.seconds
        losses[table.name, "ours"] = test_loss(model, test, table.target)
        terms = model._result.encoder.terms().names
        X, new = (
            for_peers(each, dict.fromkeys(model.feature_names_in_, terms)) for each in (train, test)
        )
        new[table.target] = test[table.target]
        for name, peer in peers(has_classes(y), X).items():
            if (name, table.name) in _TOO_SLOW:
                continue
            with warnings.catch_warnings(action="ignore"):
                seconds[table.name, name] = timed(partial(peer.fit, X, y)).seconds
            losses[table.name, name] = test_loss(peer, new, table.target)
        keys = [key for key in losses if key[0] == table.name]
        cells = (f"{key[1]} {losses[key]:.5g} in {seconds[key]:.2f} s" for key in keys)
        print(f"    {table.name}: {'; '.join(cells)}", flush=True)
    losses, seconds = (pd.Series(each).unstack() for each in (losses, seconds))
    for name in losses.columns.drop("ours"):
        yield f"our loss over {name}'s", geometric_mean(losses["ours"] / losses[name]), None
        limit = {"CatBoost": 1 / 10, "EBM": 1 / 50}[name]
        yield f"our time over {name}'s", geometric_mean(seconds["ours"] / seconds[name]), limit


def against_the_lasso():
    """Give the loss of the additive model alone, over the released lasso's."""
    import tables

    if not ANCHORS.is_file():
        print(f"additive-alone: not run, because {ANCHORS} is absent. Set ANCHORS to its path.")
        return
    anchors, ratios, times = json.loads(ANCHORS.read_text()), [], []
    warm_up()
    for table in tables.TABLES:
        for seed in SEEDS:
            train, test = tables.split(table, seed)
            fit = timed(partial(fit_ours, train, table.target))
            anchor = anchors[table.name]["lasso_loss_by_seed"][seed]
            ratios.append(test_loss(fit.answer, test, table.target) / anchor)
            times.append(fit.seconds)
        print(f"    {table.name}: {np.mean(ratios[-3:]):.3f} in {times[-1]:.2f} s", flush=True)
    yield "loss over the lasso's, geometric mean", geometric_mean(ratios), None
    yield "the worst table's mean", np.reshape(ratios, (-1, len(SEEDS))).mean(axis=1).max(), 1.15
    yield "seconds, geometric mean", geometric_mean(times), None


def timed_fits():
    """Give the seconds and the test loss of one fit to each table, by whichever release this is."""
    import tables

    found = []
    for table in tables.TABLES:
        train, test = tables.split(table)
        fits = [timed(partial(fit_ours, train, table.target)) for _ in range(2)]
        found.append([fits[1].seconds, test_loss(fits[1].answer, test, table.target)])
    return found


def against_the_last_release():
    script = "import additive, json; print(json.dumps(additive.timed_fits()))"
    with resources.last_release() as old:
        settings = {"cwd": Path(__file__).parent, "env": os.environ | {"PYTHONPATH": old}}
        theirs = json.loads(subprocess.check_output([sys.executable, "-c", script], **settings))
    seconds, losses = np.divide(timed_fits(), theirs).T
    yield f"our time over that of commit {resources.RELEASE}", geometric_mean(seconds), 1
    yield "our test loss over its", geometric_mean(losses), 1


def long_table(n, seed):
    """Give 19 numbers with curves and pairs, and a factor of 100,000 levels; and a target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{j}": rng.normal(size=n) for j in range(19)})
    codes = rng.integers(0, 100_000, n)
    mean = np.sin(2 * X.x0) + X.x1**2 / 2 + X.x2.abs() + X.x3 * X.x4 + np.tanh(X.x5) * X.x6
    mean += (
        X.iloc[:, 7:12].sum(axis=1) / 3 + np.random.default_rng(9).normal(0, 0.5, 100_000)[codes]
    )
    X["group"] = pd.Categorical.from_codes(codes, [f"g{k}" for k in range(100_000)])
    return X, mean + rng.normal(size=n)


def on_many_rows():
    """Histogram boosting takes 255 levels at most, so it is given the factor's codes."""
    lw.Additive().fit(*long_table(200_000, 2))
    (X, y), (new, new_y) = long_table(2_000_000, 0), long_table(100_000, 1)
    ours = timed(partial(lw.Additive().fit, X, y))
    coded, new_coded = (each.assign(group=each["group"].cat.codes) for each in (X, new))
    theirs = timed(partial(HistGradientBoostingRegressor(random_state=0).fit, coded, y))
    yield "seconds", ours.seconds, None
    yield "our time over histogram boosting's", ours.seconds / theirs.seconds, 1
    errors = ours.answer.predict(new) - new_y, theirs.answer.predict(new_coded) - new_y
    yield "our loss over its", np.mean(errors[0] ** 2) / np.mean(errors[1] ** 2), 1
    tracemalloc.start()
    lw.Additive().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "memory beyond the table, over the table's", peak / X.memory_usage().sum(), 2


CURVES = {
    "wave": lambda x: np.sin(2 * x),
    "bowl": lambda x: x**2 / 2 - 0.7,
    "line": lambda x: x / 2,
    "step": lambda x: np.tanh(4 * x) / 2,
    "kink": lambda x: 0.3 * np.maximum(x, 0),
}
# By name, since this file is also imported beside the last release, which lacks one of them.
NOISES = {
    "normal": ("Additive", lambda s: s, lambda rng, m: rng.normal(m)),
    "gamma": ("Additive", lambda s: np.exp(s / 2), lambda rng, m: rng.gamma(5, m / 5)),
    "Poisson": ("GLMAdditive", lambda s: np.exp(1 + s / 2), lambda rng, m: rng.poisson(m)),
    "binary": ("LogisticAdditive", expit, lambda rng, m: rng.random(len(m)) < m),
}


def bands():
    """Simulate 50 tables of 1,000 rows for each noise, with five curves and six useless columns."""

    def scores(X):
        return sum(curve(X[name].to_numpy()) for name, curve in CURVES.items())

    for noise, (kind, mean_of, draw) in NOISES.items():
        covered, p_values = [], []
        for seed in range(50):
            rng = np.random.default_rng(seed)
            X = pd.DataFrame(rng.uniform(-2, 2, (1000, 11)), columns=[*CURVES, *"abcdef"])
            model = getattr(lw, kind)().fit(X, draw(rng, mean_of(scores(X))))
            for name in CURVES:
                curve = model.effect_curve(X, name)
                truth = [mean_of(scores(X.assign(**{name: x}))).mean() for x in curve[name]]
                covered.append(np.mean((curve["lower"] <= truth) & (truth <= curve["upper"])))
            p_values += list(model.term_tests()["p_value"].reindex([*"abcdef"], fill_value=1.0))
        by_curve = np.reshape(covered, (-1, len(CURVES))).mean(axis=0).round(3).tolist()
        print(f"    {noise}: coverage of {dict(zip(CURVES, by_curve, strict=True))}", flush=True)
        yield f"{noise}: distance of the coverage from 0.95", abs(np.mean(covered) - 0.95), 0.03
        yield (
            f"{noise}: useless columns with p under 0.05",
            np.mean(np.array(p_values) < 0.05),
            0.05,
        )


def on_linear_data():
    """Give the cost of looking for curves where there are none, at 200 rows by 10 columns."""
    ratios, bent = [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(5200, 10))
        y = X[:, :5] @ rng.normal(size=5) + rng.normal(size=len(X))
        fits = [
            each.fit(X[:200], y[:200]) for each in (lw.Additive(), lw.LassoCV(standardize=True))
        ]
        ratios.append(np.divide(*(np.mean((y[200:] - fit.predict(X[200:])) ** 2) for fit in fits)))
        bent.append(len(fits[0].coef_) > 10 or "clip" in "".join(fits[0].coef_names_))
    yield "test loss over the lasso's, mean of 200 tables", np.mean(ratios), 1.03
    yield "share of them with a curve or a pair", np.mean(bent), None


def components():
    """Race tuned PCR and PLS against a grid search over 1 to 10 components, on five folds.

    Ours try every number of components in that time.
    """
    from sklearn.cross_decomposition import PLSRegression
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import GridSearchCV, KFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = workloads.make(workloads.SHAPES["tall"], 0)
    pipeline = make_pipeline(StandardScaler(), PCA(), LinearRegression())
    for kind, peer, name in (
        (lw.PCR, pipeline, "pca__n_components"),
        (lw.PLS, PLSRegression(), "n_components"),
    ):
        ours = min(
            (timed(lambda kind=kind: kind().fit(X, y)) for _ in range(3)),
            key=lambda t: t.seconds,
        )
        grid, folds = {name: range(1, 11)}, KFold(5, shuffle=True, random_state=0)  # as ours are
        search = GridSearchCV(peer, grid, scoring="neg_mean_squared_error", cv=folds)
        theirs = timed(lambda search=search: search.fit(X, y)).seconds
        curve = ours.answer.cv_results_["mean_loss"][1:11]
        np.testing.assert_allclose(curve, -search.cv_results_["mean_test_score"], rtol=1e-8)
        yield f"{kind.__name__}: seconds", ours.seconds, None
        yield f"{kind.__name__}: our time over scikit-learn's", ours.seconds / theirs, 0.2
