"""Contests on single fits: least squares, ridge, logistic and Poisson regression, and LDA."""

from types import SimpleNamespace

import numpy as np
from race import Contest, Peer, timed
from sklearn.metrics import mean_poisson_deviance
from sweep import fit_contest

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
    """An answer is judged by the leave-one-out error of its alpha, from the hat matrix."""
    alphas, centred = np.geomspace(1e-2, 1e6, 100), X - X.mean(axis=0)
    gram = centred.T @ centred

    def score(model):
        weights = np.linalg.solve(gram + model.alpha_ * np.eye(len(gram)), centred.T)
        leverages = 1 / len(y) + np.einsum("ij,ji->i", centred, weights)
        errors = (y - X @ model.coef_ - model.intercept_) / (1 - leverages)
        loss = np.mean(errors**2)
        return np.array([loss, abs(loss + model.best_score_)]) / y.var()

    return Contest(
        lambda: lw.RidgeCV(alphas).fit(X, y),
        [estimator("scikit-learn", "sklearn.linear_model", "RidgeCV", X, y, alphas=alphas)],
        score,
    )


def penalised_contest(X, y, shape):
    """One ridge fit at scikit-learn's default strength."""
    return fit_contest(X, y, 1 / len(y), 0.0, shape.classes)


def log_loss(X, y):
    null = np.mean(np.logaddexp(0, (1 - 2 * y) * np.log(y.mean() / (1 - y.mean()))))

    def score(model):
        scores = X @ np.ravel(model.coef_) + model.intercept_
        return np.mean(np.logaddexp(0, (1 - 2 * y) * scores)) / null

    return score


def logistic_contest(X, y, shape):
    tols, where = [1e-3, 1e-4, 1e-5, 1e-6], ("sklearn.linear_model", "LogisticRegression", X, y)
    peers = [
        estimator("scikit-learn lbfgs", *where, tols, C=np.inf, max_iter=1000),
        estimator("scikit-learn Newton", *where, tols, C=np.inf, solver="newton-cholesky"),
        estimator(
            "glum", "glum", "GeneralizedLinearRegressor", X, y, tols, family="binomial", alpha=0
        ),
    ]
    return Contest(lambda: lw.Logistic().fit(X, y), peers, log_loss(X, y))


def poisson_contest(X, y, shape):
    tols = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
    where = "sklearn.linear_model", "PoissonRegressor", X, y
    peers = [
        estimator("scikit-learn lbfgs", *where, tols, alpha=0, max_iter=1000),
        estimator("scikit-learn Newton", *where, tols, alpha=0, solver="newton-cholesky"),
        estimator(
            "glum", "glum", "GeneralizedLinearRegressor", X, y, tols, family="poisson", alpha=0
        ),
    ]
    null = mean_poisson_deviance(y, np.full(len(y), y.mean()))
    return Contest(
        lambda: lw.GLM().fit(X, y),
        peers,
        lambda m: mean_poisson_deviance(y, np.exp(X @ m.coef_ + m.intercept_)) / null,
    )


def lda_contest(X, y, shape):
    """The classes are the target's two halves. The log loss must be that of the textbook's rule."""
    y = 1 * (y > np.median(y))
    means = np.array([X[y == k].mean(axis=0) for k in (0, 1)])
    within = X - means[y]
    coef = np.linalg.solve(within.T @ within / (len(y) - 2), means[1] - means[0])
    del within
    intercept = np.log(y.mean() / (1 - y.mean())) - coef @ means.mean(axis=0)
    loss, where = log_loss(X, y), ("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis")
    exact = loss(SimpleNamespace(coef_=coef, intercept_=intercept))
    peers = [estimator("scikit-learn", *where, X, y, solver="lsqr")]
    return Contest(lambda: lw.LDA().fit(X, y), peers, lambda model: abs(loss(model) - exact))
