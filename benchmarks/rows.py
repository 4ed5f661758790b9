"""The rows of the benchmark: a job, a workload, a contest and a target ratio."""

from collections.abc import Callable
from typing import NamedTuple

import fits
import searches
from paths import adelie, celer, cv_contest, glmnet, path_contest, scikit_learn


class Row(NamedTuple):
    workload: str
    contest: Callable
    target: float
    changes: dict | None = None  # to the workload's shape


# Within a row the peers run from the likeliest winner down, since slower ones are stopped early.
ROWS = {
    "lasso-wide": Row("wide", path_contest(adelie, glmnet, celer), 5),
    "lasso-correlated": Row("correlated", path_contest(glmnet, adelie), 10),
    "lasso-sparse": Row("sparse", path_contest(glmnet, adelie), 2),
    "lasso-tall": Row("tall", path_contest(scikit_learn, adelie), 1.3),
    "lasso-small": Row("small", path_contest(adelie, glmnet, scikit_learn), 1.5),
    "lasso-cv": Row("tall", cv_contest, 10),
    "ols": Row("million", fits.ols_contest, 2),
    "ridge": Row("tall", fits.ridge_contest, 50),
    "best-subset-40": Row("subsets", searches.leaps_contest, 1200),
    "best-subset-50": Row("subsets", searches.subset_contest, 4, {"p": 50}),
    "best-subset-60": Row("subsets", searches.subset_contest, 4, {"p": 60}),
    "forward": Row("steps", searches.forward_contest, 5),
    "lars": Row("steps", searches.lars_contest, 2),
    "bayes": Row("bayes", searches.bayes_contest, 1000),
    "group-lasso": Row("groups", path_contest(adelie), 3),
    "logistic": Row("binary-tall", fits.logistic_contest, 2),
    "logistic-lasso-wide": Row("binary-wide", path_contest(adelie, glmnet), 3),
    "logistic-lasso-tall": Row("binary-tall", path_contest(adelie, glmnet), 4),
    "multinomial-lasso": Row("multiclass", path_contest(glmnet), 2),
    "lda": Row("million", fits.lda_contest, 3),
}
