"""Contests on variable selection."""

import time
import warnings
from dataclasses import replace

import numpy as np
import workloads
from r_peers import run_r
from race import Contest, Peer, timed
from scipy.special import softmax

import leastwise as lw


def rss_contest(X, y, estimator, peer, job):
    """Both sides must reach the same RSS at every size."""

    def score(answer):
        if hasattr(answer, "path_"):
            models = range(len(answer.path_))
            fits = [X @ answer.path_.coef(k) + answer.path_.intercept(k) for k in models]
            answer = np.sum((y - np.array(fits)) ** 2, axis=1)
        return answer / answer[0]

    peers = [Peer(peer, lambda *_: run_r(job, X, y))]
    return Contest(lambda: estimator.fit(X, y), peers, score, margin=1e-9)


def leaps_contest(X, y, shape):
    return rss_contest(X, y, lw.BestSubset(), "leaps", "exhaustive")


def subset_contest(X, y, shape):
    return rss_contest(X, y, lw.BestSubset(), "lmSubsets", "lmSubsets")


def forward_contest(X, y, shape):
    return rss_contest(X, y, lw.Stepwise(), "leaps", "forward")


def lars_contest(X, y, shape):
    """Both paths are judged by the lasso's objective, at 100 alphas between their knots."""
    alphas = lw.penalized_path(X, y).alphas

    def theirs(*_):
        from sklearn.linear_model import lars_path

        options = {"method": "lasso", "Gram": "auto", "max_iter": 10**5}
        return timed(lambda: lars_path(X - X.mean(axis=0), y - y.mean(), **options))

    def score(answer):
        if isinstance(answer, tuple):
            coefs = np.array([np.interp(-alphas, -answer[0], column) for column in answer[2]]).T
        else:
            coefs = np.array([answer.coef_at(alpha) for alpha in alphas])
        loss = np.var(y - coefs @ X.T, axis=1) / 2
        return (loss + alphas * np.abs(coefs).sum(axis=1)) / (y.var() / 2)

    ours = lw.LeastAngle("lasso", standardize=False)
    return Contest(lambda: ours.fit(X, y), [Peer("scikit-learn", theirs)], score)


def inclusion_by_brute_force(X, y):
    """Solve every subset's normal equations, and weigh it by its marginal likelihood at g = n."""
    (n, p), products = X.shape, np.corrcoef(np.column_stack([X, y]), rowvar=False)
    subsets = (np.arange(2**p)[:, None] >> np.arange(p)) & 1 == 1
    logs = []
    for some in np.array_split(subsets, 1 + 2**p // 4096):
        systems = np.where(some[:, None] & some[:, :, None], products[:p, :p], np.eye(p))
        targets = (some * products[p, :p])[..., None]
        explained = np.sum(targets * np.linalg.solve(systems, targets), axis=(1, 2))
        logs.append(-some.sum(axis=1) * np.log1p(n) - (n - 1) * np.log1p(n * (1 - explained)))
    return softmax(np.concatenate(logs) / 2) @ subsets


def bayes_contest(X, y, shape):
    exact = inclusion_by_brute_force(X, y)
    return Contest(
        lambda: lw.BayesianSelection().fit(X, y).inclusion_probabilities_.to_numpy(),
        [Peer("BAS", lambda *_: run_r("bas", X, y)), Peer("BMS", lambda *_: run_r("bms", X, y))],
        lambda probabilities: np.abs(probabilities - exact),
    )


def reach():
    """Give the most columns whose best subsets are proved in a minute, and a large enumeration."""
    for sizes in ("all", "best"):
        for p in range(70, 301, 10):
            X, y = workloads.make(replace(workloads.SHAPES["subsets"], p=p))
            with warnings.catch_warnings(record=True, action="always") as unfinished:
                lw.BestSubset(sizes=sizes, time_limit=60).fit(X, y)
            if unfinished:
                break
        yield (
            f'best subset, sizes="{sizes}": columns proved in a minute',
            p - 10 * len(unfinished),
            None,
        )
    X, y = workloads.make(replace(workloads.SHAPES["bayes"], p=30))
    start = time.perf_counter()
    lw.BayesianSelection(method="enumerate").fit(X, y)
    yield "seconds to enumerate 30 terms", time.perf_counter() - start, 60
