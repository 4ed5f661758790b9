"""Contests on single fits: least squares, ridge, logistic regression and LDA."""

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


def lda_contest(X, y, shape):
    """The classes are the two halves of the target, and both sides must reach one log loss."""
    y = 1 * (y > np.median(y))
    where, loss = (
        ("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis", X, y),
        log_loss(X, y),
    )
    ours = loss(lw.LDA().fit(X, y))
    peers = [estimator("scikit-learn", *where, solver="lsqr")]
    return Contest(lambda: lw.LDA().fit(X, y), peers, lambda model: abs(loss(model) - ours))
