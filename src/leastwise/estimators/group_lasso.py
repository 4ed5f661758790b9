"""The group lasso."""

from typing import Any

from leastwise.estimators.arguments import MAX_ITER
from leastwise.estimators.base import Regressor
from leastwise.estimators.penalized import Penalized, PenalizedCV


class GroupLasso(Penalized, Regressor):
    """Minimise RSS / 2n + alpha Σ v_g sqrt(p_g) |b_g|₂, so that groups enter or leave whole.

    Group g has p_g columns and the coefficients b_g. Within a group that enters, no coefficient
    is 0; for that, use `Lasso`.

    Parameters
    ----------
    groups : a label for each column. By default, each term is a group.
    orthonormalize : penalise the root mean square of each group's centred fit in place of
        |b_g|₂. The result then does not depend on how a factor or a curve is coded.
    penalty_factor : v_g, in the sorted order of the labels, or a dict by label or term.
    max_norm : in place of alpha, minimise RSS subject to Σ v_g sqrt(p_g) |b_g|₂ ≤ `max_norm`.

    The other arguments that it takes, and its attributes, mean what they do in `ElasticNet`.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        groups: Any = None,
        orthonormalize: bool = False,
        max_norm: float | None = None,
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
        self.max_norm = max_norm
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs


class GroupLassoCV(PenalizedCV, Regressor):
    """Minimise the objective of `GroupLasso`, at the alpha that predicts held-out rows best.

    The tuning arguments and attributes are those of `ElasticNetCV`.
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
