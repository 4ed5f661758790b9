"""Cox's model with an elastic-net or a group penalty."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from leastwise.core.docstrings import documented
from leastwise.estimators.penalized.base import Penalized, PenalizedCV
from leastwise.estimators.survival import SurvivalModel
from leastwise.inputs.arguments import MAX_ITER, net_or_group_settings


@documented
@dataclass(eq=False, repr=False)
class CoxLasso(SurvivalModel, Penalized):
    """Fit Cox's model with the lasso, elastic-net or group penalty.

    It minimises minus Efron's log partial likelihood over the number of rows, plus::

        alpha * Σ v_j * (l1_ratio * |b_j| + (1 - l1_ratio) * b_j² / 2)

    Here b is `coef_` and v is `penalty_factor`. So alpha is glmnet's lambda. The target is
    given as for `Cox`. To choose alpha, use `CoxLassoCV`.

    Parameters
    ----------
    groups (optional)

    Attributes
    ----------
    coef_, intercept_ (hazard), coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    concordance_, n_events_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X[["progression"]].assign(seen=X.pop("s6") > 85)
    >>> lw.CoxLasso(0.1, standardize=True).fit(X.drop(columns="progression"), y).selected_
    ['bmi', 's3', 's5']
    """

    alpha: float = 0.01
    _: KW_ONLY
    l1_ratio: float = 1.0
    groups: Any = None
    orthonormalize: bool = False
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None

    _penalty = net_or_group_settings


@documented
@dataclass(eq=False, repr=False)
class CoxLassoCV(SurvivalModel, PenalizedCV):
    """Fit a penalised Cox model, with its penalty chosen by cross-validation.

    At each alpha it minimises what `CoxLasso` does. A fold is scored by the partial
    likelihood of its own rows. The folds share out the events evenly, and hold small strata
    out whole.

    Parameters
    ----------
    groups (optional)
    scoring : {"deviance", "concordance"}
        What the held-out rows are scored by. The default is the deviance.

    Attributes
    ----------
    coef_, intercept_ (hazard), coef_names_, n_features_in_, feature_names_in_
    selected_, alpha_, dual_gap_, n_iter_
    alphas_, alpha_min_, alpha_1se_, cv_results_, path_
    concordance_, n_events_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
    >>> model = lw.CoxLassoCV(alphas=20, rule="1se", standardize=True)
    >>> lw.fit("Surv(progression, seen) ~ bmi + age + s5", data, model).selected_
    ['bmi']
    """

    _: KW_ONLY
    l1_ratio: float = 1.0
    groups: Any = None
    orthonormalize: bool = False
    alphas: Any = 100
    eps: float = 0.01
    cv: Any = 5
    scoring: Any = None
    rule: str = "min"
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    _penalty = net_or_group_settings
