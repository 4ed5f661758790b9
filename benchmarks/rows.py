"""The rows of the benchmark: a job, a workload, a contest and a target ratio."""

from collections.abc import Callable
from typing import NamedTuple

import fits
import searches
from paths import adelie, celer, cv_contest, glmnet, path_contest, scikit_learn, skglm


class Row(NamedTuple):
    workload: str
    contest: Callable
    target: float
    changes: dict | None = None  # to the workload's shape


_SCATTERED = {"p": 30_000, "design": "scattered", "rho": 0.003}
_COUNTS = {"classes": 0, "counts": True}
_SHARED = {"rho": 0.5, "classes": 2}

# Within a row the peers run from the likeliest winner down, since slower ones are stopped early.
ROWS = {
    "lasso-wide": Row("wide", path_contest(adelie, glmnet, celer, skglm), 5),
    "lasso-correlated": Row("correlated", path_contest(glmnet, adelie, skglm), 10),
    "lasso-sparse": Row("sparse", path_contest(glmnet, adelie, skglm), 2),
    "lasso-tall": Row("tall", path_contest(scikit_learn, adelie, skglm), 1.3),
    "lasso-small": Row("small", path_contest(adelie, glmnet, scikit_learn, skglm), 1.5),
    "lasso-cv": Row("tall", cv_contest, 20),
    "ols": Row("million", fits.ols_contest, 2),
    "ridge": Row("tall", fits.ridge_contest, 50),
    "best-subset-leaps": Row("subsets", searches.leaps_contest, 1200),  # where lmSubsets is absent
    "best-subset-40": Row("subsets", searches.subset_contest, 4),
    "best-subset-50": Row("subsets", searches.subset_contest, 15, {"p": 50}),
    "best-subset-60": Row("subsets", searches.subset_contest, 15, {"p": 60}),
    "forward": Row("steps", searches.forward_contest, 5),
    "lars": Row("steps", searches.lars_contest, 2),
    "bayes": Row("bayes", searches.bayes_contest, 300),
    "group-lasso": Row("groups", path_contest(adelie), 3),
    "logistic": Row("binary-tall", fits.logistic_contest, 2),
    "logistic-lasso-wide": Row("binary-wide", path_contest(adelie, glmnet, skglm), 3),
    "logistic-lasso-tall": Row("binary-tall", path_contest(adelie, glmnet), 4),
    "multinomial-lasso": Row("multiclass", path_contest(glmnet), 4),
    "poisson": Row("million", fits.poisson_contest, 2, _COUNTS),
    "poisson-lasso-tall": Row("binary-tall", path_contest(adelie, glmnet), 3, _COUNTS),
    "poisson-lasso-wide": Row("binary-wide", path_contest(adelie, glmnet), 2, _COUNTS),
    "lda": Row("million", fits.lda_contest, 3),
    "sparse-ridge-wide": Row("sparse", fits.penalised_contest, 1.5, {"n": 3000, **_SCATTERED}),
    "sparse-ridge-square": Row("sparse", fits.penalised_contest, 1.5, {"n": 30_000, **_SCATTERED}),
    "logistic-ridge-2000": Row(
        "correlated", fits.penalised_contest, 1.5, {"n": 250, "p": 2000, **_SHARED}
    ),
    "logistic-ridge-3900": Row(
        "correlated", fits.penalised_contest, 1.5, {"n": 300, "p": 3900, **_SHARED}
    ),
    "elastic-net": Row(
        "wide", path_contest(glmnet, adelie, l1_ratio=0.5), 3, {"n": 1000, "p": 2000, "eps": 1e-3}
    ),
    "text-2": Row("sparse", path_contest(glmnet, adelie, skglm), 2, {"classes": 2}),
    "text-20": Row(
        "sparse", path_contest(glmnet), 2, {"classes": 20, "n": 2000, "p": 5000, "eps": 0.05}
    ),
}
