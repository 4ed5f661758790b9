"""Races of a quantile fit, of a Cox fit and of a Cox lasso path."""

from dataclasses import replace

import numpy as np
import pandas as pd
import workloads
from grouped import contest, report
from paths import TOLS, unpack
from r_peers import run_r
from race import Contest, Peer, timed

import leastwise as lw

TALL = replace(workloads.SHAPES["million"], n=200_000, p=50)


def quantile_contest(seed, q=0.9):
    X, y = workloads.make(TALL, seed)

    def ours():
        model = lw.Quantile(q).fit(X, y)
        return np.append(model.intercept_, model.coef_)

    def loss(coef):
        residuals = y - coef[0] - X @ coef[1:]
        return np.mean(np.maximum(q * residuals, (q - 1) * residuals)) / y.std()

    return Contest(ours, [Peer("quantreg (pfn)", lambda *_: run_r("rq", X, y, [q]))], loss)


def cox_contest(seed):
    X, time, event = workloads.survival(TALL, seed)
    y = np.column_stack([time, event])

    def lifelines(*_):
        from lifelines import CoxPHFitter

        frame = pd.DataFrame(X).assign(time=time, event=event)
        found = timed(lambda: CoxPHFitter().fit(frame, "time", "event"))
        found.answer = np.append(found.answer.params_, found.answer.standard_errors_)
        return found

    peers = [Peer("coxph", lambda *_: run_r("coxph", X, y)), Peer("lifelines", lifelines)]
    return contest(lambda: lw.Cox().fit(X, y), peers, 1e-4)


def efron_losses(scores, time, event):
    """Give each model's (column) mean loss, less the least that any could have."""
    total = -scores[event].sum(axis=0)
    for t in np.unique(time[event]):
        tied = np.exp(scores[event & (time == t)])
        others = np.exp(scores[(time > t) | (~event & (time == t))]).sum(axis=0)
        left = np.arange(len(tied), 0, -1)[:, None]
        total += np.log(others / left + tied.mean(axis=0)).sum(axis=0)
    return total / len(time)


def cox_path_contest(seed):
    X, time, event = workloads.survival("wide", seed)
    y = np.column_stack([time, event])

    def ours():
        return lw.penalized_path(X, y, family="cox", eps=0.05)

    alphas = ours().table()["alpha"].to_numpy()
    null = efron_losses(np.zeros((len(X), 1)), time, event)

    def objectives(answer):
        coefs, values = unpack(answer)[1], np.full(len(alphas), np.inf)
        penalties = alphas[: len(coefs)] * np.abs(coefs).sum(axis=1)
        values[: len(coefs)] = (efron_losses(X @ coefs.T, time, event) + penalties) / null
        return values

    def glmnet(tol, _):
        found = run_r("coxnet", X, y, alphas, tol)
        found.answer = None, found.answer.reshape(-1, X.shape[1])
        return found

    def adelie(tol, threads):
        import adelie as ad

        ad.logger.logger.setLevel("CRITICAL")
        settings = {"tol": tol, "irls_tol": tol, "early_exit": False, "adev_tol": 1.0}
        settings |= {"ddev_tol": 0.0, "intercept": False, "progress_bar": False}

        def solve():
            glm = ad.glm.cox(np.zeros(len(X)), time, 1.0 * event, tie_method="efron")
            return None, ad.grpnet(X, glm, lmda_path=alphas, n_threads=threads, **settings).betas

        return timed(solve)

    peers = [Peer("adelie", adelie, TOLS[2:], (1, 2)), Peer("glmnet", glmnet, TOLS[3:])]
    return Contest(ours, peers, objectives)


def targets(seed):
    yield from report("quantile 0.9", quantile_contest(seed), 3)
    yield from report("Cox", cox_contest(seed), 10)
    yield from report("Cox lasso path", cox_path_contest(seed), 2)
