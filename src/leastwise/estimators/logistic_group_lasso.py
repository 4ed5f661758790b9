"""Logistic regression with a group penalty."""

from typing import Any

from leastwise.estimators.arguments import MAX_ITER
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.penalized import Penalized, PenalizedCV


class LogisticGroupLasso(Penalized, Classifier):
    """Minimise the mean negative log-likelihood + the penalty of `GroupLasso`.

    With more than two classes a group spans them all, and p_g still counts its columns.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        groups: Any = None,
        orthonormalize: bool = False,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.orthonormalize = orthonormalize
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs


class LogisticGroupLassoCV(PenalizedCV, Classifier):
    """Minimise the objective of `LogisticGroupLasso`, at the best alpha on held-out rows.

    The tuning arguments and attributes are those of `ElasticNetCV`. Folds are stratified, and
    `scoring` is "deviance" (per row, the default), "error", "auc", or a scikit-learn scorer.
    """

    def __init__(
        self,
        *,
        groups: Any = None,
        orthonormalize: bool = False,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        scoring: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.groups = groups
        self.orthonormalize = orthonormalize
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
