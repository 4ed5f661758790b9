"""The lasso and the elastic net, tuned by cross-validation."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.estimators.arguments import MAX_ITER, net_settings, numbers
from leastwise.estimators.base import Regressor
from leastwise.estimators.penalized.base import PenalizedCV
from leastwise.solvers.penalized import Settings

_BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)


@dataclass(eq=False, repr=False)
class ElasticNetCV(PenalizedCV, Regressor):
    """Minimise the objective of `ElasticNet`, at the alpha that predicts held-out rows best.

    Parameters
    ----------
    l1_ratio : one value or several. The one with the lowest held-out loss is chosen.
    alphas : a count, spaced by equal ratios from the least alpha that keeps no column down to
        `eps` times that; or the values themselves.
    cv : a number of consecutive folds, shuffled only if `random_state` is given; a scikit-learn
        splitter; or pairs of training and held-out positions. Folds are averaged by their weight.
    scoring : a scikit-learn scorer or its name. The default is mean squared error.
    rule : "min", or "1se" for the largest alpha within one standard error of the minimum.
    relax : also choose a blend, blend * the fit + (1 - blend) * the unpenalised fit of its
        columns. True tries 1, 0.75, 0.5, 0.25 and 0; or give the values. A blend under 1 is the
        minimum of no objective, so its `dual_gap_` is NaN.

    The other arguments are those of `ElasticNet`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, selected_, dual_gap_, n_iter_
    alpha_, alphas_, alpha_min_, alpha_1se_, l1_ratio_, blend_
    cv_results_ : a row for each candidate, with its mean held-out loss and standard error.
    mse_path_ : the loss, by `scoring`, of each alpha (row) on each fold, at the chosen blend.
        With several values of `l1_ratio`, this and a computed `alphas_` gain a first axis.
    path_ : the `ModelPath` on all rows, at the chosen `l1_ratio` and blend.
    """

    _: KW_ONLY
    l1_ratio: Any = 0.5
    alphas: Any = 100
    eps: float = 0.001
    cv: Any = 5
    scoring: Any = None
    rule: str = "min"
    relax: Any = False
    fit_intercept: bool = True
    standardize: bool = False
    penalty_factor: Any = None
    bounds: Any = None
    positive: bool = False
    tol: float = 1e-06
    max_iter: int = MAX_ITER
    n_jobs: int | None = None
    random_state: Any = None
    selection: str = "cyclic"
    progress: bool = False

    def _variants(self, terms: Terms) -> list[tuple[dict[str, float], Settings]]:
        mixes = [{"l1_ratio": ratio} for ratio in numbers("l1_ratio", self.l1_ratio, 1.0).tolist()]
        return [(mix, net_settings(terms, **self.__dict__ | mix)) for mix in mixes]

    def _blends(self) -> Vector:
        if isinstance(self.relax, bool | np.bool_):
            return np.array(_BLENDS if self.relax else [1.0])
        return np.unique(numbers("relax", self.relax, 1.0))[::-1]


@dataclass(eq=False, repr=False)
class LassoCV(ElasticNetCV):
    """Minimise the objective of `Lasso`, at the alpha that predicts held-out rows best.

    The arguments and attributes are those of `ElasticNetCV`, with `l1_ratio` fixed at 1.
    """

    l1_ratio: ClassVar[float] = 1.0  # type: ignore[misc]
