"""Logistic regression with a lasso or elastic-net penalty."""

from typing import Any

from leastwise.estimators.arguments import MAX_ITER
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.penalized import Penalized, PenalizedCV


class LogisticLasso(Penalized, Classifier):
    """Minimise the mean negative log-likelihood + the penalty of `ElasticNet`.

    `l1_ratio=0` is ridge. With more than two classes there is no reference class: each has a row
    of `coef_`, and the intercepts sum to 0. scikit-learn's C is 1 / (n alpha). The other arguments
    and attributes are those of `ElasticNet`.
    """

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs


class LogisticLassoCV(PenalizedCV, Classifier):
    """Minimise the objective of `LogisticLasso`, at the alpha that predicts held-out rows best.

    The tuning arguments and attributes are those of `ElasticNetCV`. Folds are stratified, and
    `scoring` is "deviance" (per row, the default), "error", "auc", or a scikit-learn scorer.
    """

    def __init__(
        self,
        *,
        l1_ratio: float = 1.0,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        scoring: Any = None,
        rule: str = "min",
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = False,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress
