"""Contests on single fits: least squares and ridge."""

import numpy as np
from race import Contest, Peer, timed

import leastwise as lw


def estimator(name, module, kind, X, y, tols=(None,), **options):
    """Make a peer of a class with scikit-learn's interface. Importing it is not timed."""

    def run(tol, _):
        make = getattr(__import__(module, fromlist=[kind]), kind)
        tolerance = {"gradient_tol" if name == "glum" else "tol": tol} if tol else {}
        return timed(lambda: make(**options, **tolerance).fit(X, y))

    return Peer(name, run, tols)


def ols_contest(X, y, shape):
    def ours():
        model = lw.LinearRegression().fit(X, y)
        model.coef_table()
        return model

    peers = [
        estimator("glum", "glum", "GeneralizedLinearRegressor", X, y, family="normal", alpha=0),
        estimator("scikit-learn", "sklearn.linear_model", "LinearRegression", X, y),
    ]
    return Contest(ours, peers, lambda m: np.mean((y - X @ m.coef_ - m.intercept_) ** 2) / y.var())


def ridge_contest(X, y, shape):
    """Both sides must reach the same least leave-one-out error."""
    alphas = np.geomspace(1e-2, 1e6, 100)
    least = lw.RidgeCV(alphas).fit(X, y).best_score_
    return Contest(
        lambda: lw.RidgeCV(alphas).fit(X, y),
        [estimator("scikit-learn", "sklearn.linear_model", "RidgeCV", X, y, alphas=alphas)],
        lambda model: abs(model.best_score_ - least) / y.var(),
    )
