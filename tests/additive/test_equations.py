"""The fit is worked out again from a plain matrix, which is built here with no kernel."""

import numpy as np
import pandas as pd
import pytest
from curved_tables import curved
from helpers import assert_close
from scipy.optimize import minimize
from scipy.special import expit, softmax

import leastwise as lw
from leastwise.additive import model as additive
from leastwise.solvers.shrinkage.constraints import Projection
from leastwise.solvers.shrinkage.equations import CrossProducts, Equations


def table(n_large):
    X, _, mean = curved(1500)
    rng = np.random.default_rng(1)
    for k in range(n_large):
        codes = rng.permutation(len(X)) % (110 + 20 * k)
        X[f"g{k}"] = pd.Categorical(codes.astype(str))
        mean = mean + rng.normal(size=200)[codes]
    return X, mean.to_numpy() + rng.normal(size=len(X))


def features_of(layout, X):
    def hats(axis):
        x = X.iloc[:, axis.term]
        if axis.kind == "levels":
            return pd.get_dummies(x, dtype=float).to_numpy()
        return np.column_stack([np.interp(x, axis.nodes, e) for e in np.eye(len(axis.nodes))])

    columns = []
    for block in layout.places:
        axes = [layout.axes[a] for a in block.axes]
        if block.kind == "intercept":
            columns.append(np.ones((len(X), 1)))
        elif block.kind == "pair":
            first, second = (hats(axis) @ axis.side.values[:-1] for axis in axes)
            columns.append((first[:, :, None] * second[:, None]).reshape(len(X), -1))
        elif axes[0].blocks:
            columns.append(hats(axes[0]) @ axes[0].blocks[block.kind].values[:-1])
        else:
            columns.append(hats(axes[0]))
    return np.hstack(columns)


def fitted(monkeypatch, estimator, X, y):
    fits, result = [], additive._result
    monkeypatch.setattr(additive, "_result", lambda *a: fits.append(a[1]) or result(*a))
    return estimator.fit(X, y), fits[0]


@pytest.mark.parametrize("n_large", [0, 1, 2])
@pytest.mark.parametrize("task", ["quantity", "product", "counts", "two", "three"])
def test_the_penalised_equations_hold(task, n_large, monkeypatch):
    X, y = table(n_large)
    estimator, y, mean_of = {
        "quantity": (lw.Additive(), y, lambda scores: scores),
        "product": (lw.Additive(link="log"), np.exp(y / 4), np.exp),
        "counts": (lw.GLMAdditive(), np.random.default_rng(0).poisson(np.exp(y / 4)), np.exp),
        "two": (lw.LogisticAdditive(), 1 * (y > 0), expit),
        "three": (lw.LogisticAdditive(), pd.qcut(y, 3, labels=False), lambda s: softmax(s, 1)),
    }[task]
    model, fit = fitted(monkeypatch, estimator.set_params(tol=1e-9), X, y)
    assert {"a:b", *X.columns[6:]} <= set(model.selected_)
    features = features_of(fit.layout, X)
    means = mean_of(features @ fit.coef.T)
    predicted = model.predict_proba(X) if task in ("two", "three") else model.predict(X)[:, None]
    assert_close(predicted[:, -means.shape[1] :], means, 1e-9)
    residuals = (np.eye(3)[y] if task == "three" else y[:, None]) - means
    is_free = np.array([each.is_free for each in fit.equations])
    gradient = (residuals.T @ features)[is_free]
    assert np.abs(gradient).max() > 0.1  # so the penalty has something to balance
    assert np.abs(gradient - fit.coef[is_free] / fit.variances[is_free]).max() < 1e-5
    assert not fit.coef[~is_free].any()
    assert model.equation_residual_ <= 1e-9


@pytest.mark.parametrize("n_large", [0, 1])
def test_errors_and_degrees_of_freedom_are_those_of_the_inverse(n_large, monkeypatch):
    X, y = table(n_large)
    model, fit = fitted(monkeypatch, lw.Additive(), X, y)
    free = fit.equations[0].is_free
    features = features_of(fit.layout, X)[:, free]
    inverse = np.linalg.inv(features.T @ features + np.diag(1 / fit.variances[0, free]))
    assert model.df_ == pytest.approx(np.trace(features @ inverse @ features.T), rel=0.03)
    # The errors are about the fit, under a wider prior.
    before = np.maximum(fit.variances, fit.undropped_variances)[0]
    variances = before + 6 * fit.layout.blocks.profiles[1] / len(X)
    for block, at in fit.layout.places.items():
        name = X.columns[fit.layout.axes[block.axes[0]].term] if block.axes else ""
        is_used = fit.coef[0, at].any() if block.kind == "pair" else name in model.selected_
        if not is_used or name == "g0":
            variances[at] = before[at]
    features = features_of(fit.layout, X)
    with np.errstate(invalid="ignore"):
        free = (variances * np.sum(features**2, axis=0) >= 0.01) | free
    features = features[:, free]
    inverse = np.linalg.inv(features.T @ features + np.diag(1 / variances[free]))
    shift = inverse @ features.T @ y - fit.coef[0, free]
    north, east = (
        features_of(fit.layout, X.assign(site=pd.Categorical([k] * len(X), np.unique(X["site"]))))
        for k in ("north", "east")
    )
    is_used = np.logical_or.reduceat(fit.coef[0] != 0, fit.layout.blocks.starts[:-1])
    contrast = ((north - east).mean(axis=0) * is_used.repeat(np.diff(fit.layout.blocks.starts)))[
        free
    ]
    error = np.sqrt(fit.dispersion * contrast @ inverse @ contrast + (contrast @ shift) ** 2)
    assert model.effects(X).loc["site[T.north]", "std_error"] == pytest.approx(error, rel=1e-4)


def test_the_projection_is_the_minimum_under_the_inequalities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 6))
    wanted = rng.normal(size=6)
    rises = np.diff(np.eye(6)[:4], axis=0)
    equations = Equations(CrossProducts(X.T @ X, [], [], {}), np.ones(6))
    found = Projection(equations, np.arange(4), lambda _: rises.copy())(wanted)
    metric = X.T @ X + np.eye(6)
    expected = minimize(
        lambda coef: (coef - wanted) @ metric @ (coef - wanted),
        np.zeros(6),
        constraints={"type": "ineq", "fun": lambda coef: rises @ coef},
        tol=1e-13,
    ).x
    assert (rises @ wanted).min() < 0
    assert_close(found, expected, 1e-6)
