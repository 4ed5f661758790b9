"""The lasso and the elastic net, tuned by cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.core.columns import Columns, Gram
from leastwise.core.path import ModelPath, join, models_at
from leastwise.core.rows import Rows
from leastwise.core.types import Vector
from leastwise.estimators.arguments import MAX_ITER, alpha_grid, choice, net_settings, numbers
from leastwise.estimators.base import Regressor, Selecting
from leastwise.estimators.problem import Problem
from leastwise.estimators.tuned import TunedPenalty, cv_table
from leastwise.solvers.lasso.engine import NetProblem, NetSettings
from leastwise.tuning.curve import Curve, cross_validate
from leastwise.tuning.scoring import regression_loss

_BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)
_MAX_REFIT = 4000


class ElasticNetCV(TunedPenalty, Selecting, Regressor):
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

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        scoring: Any = None,
        rule: str = "min",
        relax: Any = False,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
        progress: bool = False,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.relax = relax
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
        self.progress = progress

    def _fit(self, problem: Problem) -> None:
        arguments = self._arguments()
        ratios = numbers("l1_ratio", arguments.pop("l1_ratio", 1.0), 1.0)
        settings = [net_settings(problem.terms, ratio, **arguments) for ratio in ratios]
        rule = choice("rule", self.rule, ("min", "1se"))
        loss = regression_loss(self.scoring)
        blends = self._blends()
        folds = self._split(problem)
        whole = folds.whole.standard_form(self.fit_intercept)
        grids = [self._grid(whole, each, folds.whole) for each in settings]

        def fit(rows: Rows, form: Gram | Columns | None = None) -> ModelPath:
            form = form or rows.standard_form(self.fit_intercept)
            paths = []
            for each, grid in zip(settings, grids, strict=True):
                net = NetProblem(form, each)
                paths.append(net.solve(grid))
                if (blends < 1).any():
                    largest = min(len(rows) - self.fit_intercept, _MAX_REFIT)
                    paths[-1] = net.relaxed(paths[-1], blends, largest)
            return join(paths)

        candidates = fit(folds.whole, whole)
        curve = cross_validate(fit, folds, loss, self.progress)
        # Each candidate's position, by l1_ratio, alpha and blend.
        places = np.arange(len(candidates)).reshape(len(ratios), -1, len(blends))
        best_ratio = curve.choose() // places[0].size
        mine = places[best_ratio].ravel()
        path = models_at(candidates, mine)
        chosen = self._adopt(problem, path, Curve(curve.losses[mine], curve.weights), rule)
        self._keep(path, chosen)

        # Of the blends, these attributes show only the chosen one.
        at_blend = places[:, :, chosen % len(blends)]
        self.l1_ratio_ = float(ratios[best_ratio])
        self.blend_ = float(blends[chosen % len(blends)])
        self.path_ = replace(models_at(candidates, at_blend[best_ratio]), terms=problem.terms)
        self.alphas_ = grids[best_ratio]
        self.mse_path_ = curve.losses[at_blend[best_ratio]]
        if len(ratios) > 1:
            self.alphas_ = grids[0] if np.ndim(self.alphas) else np.array(grids)
            self.mse_path_ = curve.losses[at_blend]
            self.cv_results_ = cv_table(candidates, curve)
            self.cv_results_.insert(0, "l1_ratio", ratios.repeat(len(mine)))

    def _grid(self, form: Gram | Columns, settings: NetSettings, rows: Rows) -> Vector:
        return alpha_grid(self.alphas, self.eps, lambda: NetProblem(form, settings).alpha_max, rows)

    def _blends(self) -> Vector:
        if isinstance(self.relax, bool | np.bool_):
            return np.array(_BLENDS if self.relax else [1.0])
        return np.unique(numbers("relax", self.relax, 1.0))[::-1]


class LassoCV(ElasticNetCV):
    """Minimise the objective of `Lasso`, at the alpha that predicts held-out rows best.

    The arguments and attributes are those of `ElasticNetCV`, with `l1_ratio` fixed at 1.
    """

    def __init__(
        self,
        *,
        alphas: Any = 100,
        eps: float = 1e-3,
        cv: Any = 5,
        scoring: Any = None,
        rule: str = "min",
        relax: Any = False,
        fit_intercept: bool = True,
        standardize: bool = False,
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-6,
        max_iter: int = MAX_ITER,
        n_jobs: int | None = None,
        random_state: Any = None,
        selection: str = "cyclic",
        progress: bool = False,
    ) -> None:
        self.alphas = alphas
        self.eps = eps
        self.cv = cv
        self.scoring = scoring
        self.rule = rule
        self.relax = relax
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.selection = selection
        self.progress = progress
