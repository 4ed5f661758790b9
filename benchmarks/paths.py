"""Contests on penalised paths. An answer is (intercepts, coefficients), a row for each alpha."""

import warnings

import numpy as np
import scipy.sparse as sp
from r_peers import run_r
from race import Contest, Peer, Timed, timed
from scipy.special import logsumexp, xlogy
from sklearn.model_selection import KFold

import leastwise as lw

TOLS = [10.0**-k for k in range(4, 15)]


def unpack(answer):
    if not isinstance(answer, lw.ModelPath):
        intercepts, coefs = answer
        return intercepts, coefs.toarray() if sp.issparse(coefs) else coefs
    models = range(len(answer))
    return [answer.intercept(i) for i in models], np.array([answer.coef(i) for i in models])


def objectives(X, y, alphas, family, group_size, l1_ratio, answer):
    """Give each alpha's objective as a share of the intercept-only objective."""
    values = np.full(len(alphas), np.inf)  # a peer that stops early has no answer for the rest
    intercepts, coefs = unpack(answer)
    used = np.flatnonzero(np.abs(coefs).reshape(-1, X.shape[1]).sum(axis=0))
    scores = X[:, used] @ coefs[..., used].reshape(-1, len(used)).T + np.ravel(intercepts)
    scores = scores.reshape(len(y), len(coefs), -1)
    if family == "gaussian":
        loss, null = np.mean((y[:, None] - scores[..., 0]) ** 2, axis=0) / 2, y.var() / 2
    elif family == "poisson":
        own, constant = scores[..., 0], np.mean(xlogy(y, y) - y)
        loss = np.mean(np.exp(own) - y[:, None] * own, axis=0) + constant
        null = y.mean() * (1 - np.log(y.mean())) + constant
    else:
        if family == "binomial":
            scores = np.concatenate([np.zeros_like(scores), scores], axis=2)
        loss = np.mean(logsumexp(scores, axis=2) - scores[np.arange(len(y)), :, y], axis=0)
        shares = np.bincount(y) / len(y)
        null = -shares @ np.log(shares)
    norms = np.linalg.norm(coefs.reshape(len(coefs), -1, group_size), axis=2).sum(axis=1)
    squares = np.sum(coefs.reshape(len(coefs), -1) ** 2, axis=1)
    penalty = l1_ratio * np.sqrt(group_size) * norms + (1 - l1_ratio) * squares / 2
    values[: len(coefs)] = (loss + alphas[: len(coefs)] * penalty) / null
    return values


def adelie(X, y, alphas, family, group_size, l1_ratio):
    def run(tol, threads):
        import adelie as ad

        ad.logger.logger.setLevel("CRITICAL")
        glm = getattr(ad.glm, family)

        def solve():
            wrap = ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense
            matrix = wrap(sp.csc_matrix(X) if sp.issparse(X) else X, n_threads=threads)
            state = ad.grpnet(
                matrix,
                glm(y.astype(float)),
                groups=np.arange(0, X.shape[1], group_size),
                lmda_path=alphas,
                tol=tol,
                irls_tol=tol,
                early_exit=False,
                adev_tol=1.0,
                ddev_tol=0.0,
                alpha=l1_ratio,
                max_iters=10**8,
                n_threads=threads,
                progress_bar=False,
            )
            return state.intercepts, state.betas

        return timed(solve)

    return Peer("adelie", run, TOLS[2:], (1, 2))


def glmnet(X, y, alphas, family, group_size, l1_ratio):
    def run(tol, _):
        scale = (
            y.std() if family == "gaussian" else 1.0
        )  # it puts the ridge on y over its deviation
        mixed = l1_ratio + (1 - l1_ratio) * scale
        result = run_r(family, X, y, alphas * mixed, tol, l1_ratio=l1_ratio / mixed)
        n_scores = y.max() + 1 if family == "multinomial" else 1
        table = result.answer.reshape(n_scores, -1, X.shape[1] + 1).transpose(1, 0, 2)
        return Timed((table[..., 0], table[..., 1:]), result.seconds)

    return Peer("glmnet", run, TOLS[2:], start_up=20)


def _centred(path_function, X, y, **options):
    """Call a path function that fits no intercept, on centred data."""

    def solve():
        mean = np.asarray(X.mean(axis=0)).ravel()
        with warnings.catch_warnings(action="ignore"):
            if sp.issparse(X):
                offsets = {"X_offset": mean, "X_scale": np.ones(len(mean))}
                coefs = path_function(sp.csc_matrix(X), y - y.mean(), **offsets, **options)[1].T
            else:
                coefs = path_function(X - mean, y - y.mean(), **options)[1].T
        return y.mean() - coefs @ mean, coefs

    return timed(solve)


def scikit_learn(X, y, alphas, family, group_size, l1_ratio):
    def run(tol, _):
        from sklearn.linear_model import lasso_path

        return _centred(lasso_path, X, y, alphas=alphas, tol=tol, max_iter=10**6, copy_X=False)

    return Peer("scikit-learn", run, [1e-2, 1e-3, *TOLS[:5]])


def celer(X, y, alphas, family, group_size, l1_ratio):
    def run(tol, _):
        from celer import celer_path

        return _centred(celer_path, X, y, pb="lasso", alphas=alphas, tol=tol)

    return Peer("celer", run, [1e-3, *TOLS[:5]])


def skglm(X, y, alphas, family, group_size, l1_ratio):
    X = sp.csc_matrix(X) if sp.issparse(X) else X

    def run(tol, _):
        from skglm import GeneralizedLinearEstimator, Lasso, datafits, penalties, solvers

        def solve(alphas):
            if family == "gaussian":
                coefs = Lasso(tol=tol, max_iter=1000).path(X, y, alphas)[1].T
                return coefs[:, -1], coefs[:, :-1]
            solver, found = solvers.ProxNewton(tol=tol, max_iter=1000, warm_start=True), []
            model = GeneralizedLinearEstimator(datafits.Logistic(), None, solver)
            for alpha in alphas:
                model.set_params(penalty=penalties.L1(alpha)).fit(X, y)
                found.append(np.append(model.intercept_, model.coef_))
            return np.array(found)[:, 0], np.array(found)[:, 1:]

        with warnings.catch_warnings(action="ignore"):
            solve(alphas[:3])  # it compiles in each process, which is not counted
            return timed(lambda: solve(alphas))

    return Peer("skglm", run, TOLS[:5], start_up=60)


def family_of(shape):
    usual = {0: "gaussian", 2: "binomial"}.get(shape.classes, "multinomial")
    return "poisson" if shape.counts else usual


def our_path(X, y, shape, **options):
    if shape.group > 1:
        options["groups"] = np.arange(X.shape[1]) // shape.group
    return lw.penalized_path(X, y, family=family_of(shape), **options)


def path_contest(*peers, l1_ratio=1.0):
    def build(X, y, shape):
        alphas = (
            our_path(X, y, shape, alphas=1).alphas[0] / l1_ratio * np.geomspace(1, shape.eps, 100)
        )
        problem = X, y, alphas, family_of(shape), shape.group, l1_ratio
        return Contest(
            lambda: our_path(X, y, shape, alphas=alphas, l1_ratio=l1_ratio),
            [peer(*problem) for peer in peers],
            lambda answer: objectives(*problem, answer),
        )

    return build


def cv_contest(X, y, shape):
    """Both sides use the same folds and alphas, and must reach the same held-out curve."""
    alphas = lw.penalized_path(X, y, alphas=1).alphas[0] * np.geomspace(1, shape.eps, 100)
    in_order = KFold(10)
    exact = lw.LassoCV(alphas=alphas, cv=in_order, tol=1e-12).fit(X, y).mse_path_.mean(axis=1)

    folds = np.repeat(range(10), [len(each) for each in np.array_split(y, 10)])

    def curve(found):
        return found if isinstance(found, np.ndarray) else found.mse_path_.mean(axis=1)

    def theirs(tol, threads):
        from sklearn.linear_model import LassoCV

        model = LassoCV(alphas=alphas, cv=10, tol=tol, n_jobs=threads, max_iter=10**6)
        return timed(lambda: model.fit(X, y))

    return Contest(
        lambda: lw.LassoCV(alphas=alphas, cv=in_order).fit(X, y),
        [
            Peer("scikit-learn", theirs, TOLS[:4], (1, 2)),
            Peer(
                "cv.glmnet",
                lambda tol, _: run_r("cv", X, y, alphas, tol, folds),
                TOLS[3:],
                start_up=20,
            ),
        ],
        lambda found: np.abs(curve(found) - exact) / y.var(),
        margin=1e-4,  # an objective within 1e-6 leaves the held-out loss less certain than that
    )
