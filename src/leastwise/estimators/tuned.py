"""What the estimators that choose a penalty by cross-validation share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from leastwise.core.path import ModelPath
from leastwise.estimators.base import CrossValidating
from leastwise.estimators.problem import Problem
from leastwise.tuning.curve import Curve
from leastwise.tuning.grid_edge import notice_grid_edge


def cv_table(path: ModelPath, curve: Curve) -> pd.DataFrame:
    """Give each model's place on the path and its held-out loss."""
    table = path.table().drop(columns=["dual_gap", "n_iter"], errors="ignore")
    return table.assign(mean_loss=curve.mean, std_error=curve.std_error)


class TunedPenalty(CrossValidating):
    """A model whose alpha is the best on held-out rows, or the largest nearly as good."""

    def _adopt(self, problem: Problem, path: ModelPath, curve: Curve, rule: str) -> int:
        """Record a path and its curve, and give the position of the chosen model."""
        chosen = curve.choose(rule)
        self.path_ = replace(path, terms=problem.terms)
        self.cv_results_ = cv_table(path, curve)
        self.alphas_ = path.alphas
        self.alpha_min_ = float(path.alphas[curve.choose("min")])
        self.alpha_1se_ = float(path.alphas[curve.choose("1se")])
        self.alpha_ = float(path.alphas[chosen])
        self._check_grid(path, curve)
        if "dual_gap" in path.facts:
            self.dual_gap_ = float(path.dual_gaps[chosen])
            self.n_iter_ = int(np.maximum(path.facts["n_iter"][chosen], 1))
        return chosen

    def _check_grid(self, path: ModelPath, curve: Curve) -> None:
        """Warn if the grid ends too soon. Each alpha counts with its best blend."""
        alphas, places = np.unique(-path.alphas, return_inverse=True)
        losses = np.full(len(alphas), np.nan)
        np.fmin.at(losses, places, curve.mean)
        # A counted grid begins where every penalised coefficient is 0, unless it is ridge's.
        counted = np.ndim(self.alphas) == 0 and "df" not in path.facts
        notice_grid_edge(-alphas, losses, counted or not path.values[0].any())
