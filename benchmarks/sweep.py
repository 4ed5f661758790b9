"""Look for cliffs: random shapes, penalties and families, each beside scikit-learn."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from race import Contest, Peer, race, timed
from scipy.special import logsumexp
from sklearn import linear_model

import leastwise as lw

N_POINTS = 60


class Point(NamedTuple):
    n: int
    p: int
    design: str
    classes: int
    l1_ratio: float
    strength: float
    """Alpha, as a share of the least at which the lasso keeps no column."""


def draw(rng):
    design = str(rng.choice(["independent", "shared factor", "sparse", "text", "factors"]))
    dense = design in ("independent", "shared factor")
    while True:
        n, p = np.exp(rng.uniform(np.log([200, 20]), np.log([40_000, 40_000]))).astype(int).tolist()
        if 1e5 <= n * p <= (4e6 if dense else 4e8):
            break
    classes, l1_ratio = (
        int(rng.choice([0, 0, 2, 2, 5, 20])),
        float(rng.choice([0, 0, 0.1, 0.5, 1, 1])),
    )
    return Point(
        n, p, design, min(classes, n // 40), l1_ratio, float(rng.choice([0.2, 0.05, 0.01]))
    )


def make(point, rng):
    n, p = point.n, point.p
    if point.design in ("independent", "shared factor"):
        X = rng.normal(size=(n, p)) + (point.design == "shared factor") * rng.normal(size=(n, 1))
    else:
        count = min(p // 4, 6 if point.design == "factors" else 40)
        frequency = 1 / (np.arange(p) + (20.0 if point.design == "text" else p))
        columns = rng.choice(p, (n, count), p=frequency / frequency.sum())
        values = rng.exponential(size=columns.size)
        if point.design == "factors":
            columns, values = columns // count * count + np.arange(count), np.ones(columns.size)
        index = (
            np.arange(n, dtype=np.int32).repeat(count),
            columns.ravel().clip(max=p - 1).astype(np.int32),
        )
        X = sp.csr_array((values, index), (n, p))
    used = min(p, 30 if isinstance(X, np.ndarray) else max(30, p // 20))
    signal = X[:, :used] @ rng.normal(size=(used, max(point.classes, 1)))
    signal = (signal - signal.mean(axis=0)) * 1.5 / signal.std(axis=0)
    if point.classes:
        return X, np.unique(
            (signal + rng.gumbel(size=signal.shape)).argmax(axis=1), return_inverse=True
        )[1]
    return X, signal[:, 0] + rng.normal(size=n)


def objective(X, y, alpha, l1_ratio, classes):
    """Give the function that scores a model, as a share of the intercept-only objective."""

    def score(model):
        coef = np.atleast_2d(model.coef_)
        scores = X @ coef.T + model.intercept_
        penalty = alpha * (l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * np.sum(coef**2) / 2)
        if not classes:
            return (np.mean((y - scores[:, 0]) ** 2) / 2 + penalty) / (y.var() / 2)
        scores = np.column_stack([np.zeros(len(y)), scores]) if len(coef) == 1 else scores
        shares = np.bincount(y) / len(y)
        loss = np.mean(logsumexp(scores, axis=1) - scores[np.arange(len(y)), y])
        return (loss + penalty) / (-shares @ np.log(shares))

    return score


def fit_contest(X, y, alpha, l1_ratio, classes):
    """Race one fit against each of scikit-learn's solvers that suits it."""
    n, C = len(y), 1 / (len(y) * alpha)
    if classes:
        ours = lw.LogisticLasso(alpha, l1_ratio=l1_ratio)
        kind, options = linear_model.LogisticRegression, {"C": C, "l1_ratio": l1_ratio}
        solvers = ["saga"] if l1_ratio else ["lbfgs", "newton-cg"]
        choices = {name: {"solver": name, "max_iter": 10**5} for name in solvers}
        if l1_ratio == 1 and classes == 2:  # it penalises the intercept, unless that is scaled up
            choices = {"liblinear": {"solver": "liblinear", "intercept_scaling": 1e3}} | choices
    elif l1_ratio:
        ours, kind = lw.ElasticNet(alpha, l1_ratio=l1_ratio), linear_model.ElasticNet
        options, choices = {"alpha": alpha, "l1_ratio": l1_ratio}, {"descent": {"max_iter": 10**5}}
    else:
        ours, kind, options = lw.Ridge(n * alpha), linear_model.Ridge, {"alpha": n * alpha}
        choices = {"auto": {}, "lsqr": {"solver": "lsqr"}} if sp.issparse(X) else {"auto": {}}

    def peer(name, own):
        def run(tol, _):
            with warnings.catch_warnings(action="ignore"):
                return timed(lambda: kind(**options, **own, tol=tol).fit(X, y))

        return Peer(f"scikit-learn {name}", run, [10.0**-k for k in range(3, 10)])

    peers = [peer(name, own) for name, own in choices.items()]
    return Contest(lambda: ours.fit(X, y), peers, objective(X, y, alpha, l1_ratio, classes))


def contest_at(seed, k):
    rng = np.random.default_rng([seed, k])
    point = draw(rng)
    X, y = make(point, rng)
    targets = np.eye(y.max() + 1)[y] if point.classes else y[:, None]
    top = np.abs(X.T @ (targets - targets.mean(axis=0))).max() / len(y)
    alpha = top * point.strength / max(point.l1_ratio, 0.3)
    return point, fit_contest(X, y, alpha, point.l1_ratio, point.classes)


def sweep(seed=0, points=range(N_POINTS)):
    ratios = []
    for k in points:
        point, contest = contest_at(seed, k)
        contest.ours()
        ours, peer, theirs, _ = race(contest, lead=4)
        ratios.append(ours / theirs if peer else 0.0)
        found = f"{peer} {theirs:.3g} s" if peer else "scikit-learn is stopped, over 4 times slower"
        print(f"    {k} {tuple(point)}: {ours:.3g} s, {found}", flush=True)
    yield "share of points at which scikit-learn is faster", np.mean(np.array(ratios) > 1), None
    yield "our time over scikit-learn's, at the worst point", max(ratios), 2
