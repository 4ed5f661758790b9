"""What the estimators that choose a model by cross-validation share."""

from copy import copy
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, collecting, pass_on, warn
from leastwise.core.path import CoefPath, table_columns
from leastwise.core.types import Table
from leastwise.estimators.base import LinearModel
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import Tuning
from leastwise.tuning.curve import CrossValidation, Curve
from leastwise.tuning.folds import Folds
from leastwise.tuning.grid_edge import describe_short_grid

_EXTENSION = 1e-3  # a grid that ends too soon is continued to this share of its last alpha


class Tuned(LinearModel):
    """A model that can be tuned on folds."""

    _takes_groups = True
    _extends_grid = False
    """Whether `eps` was set by one of our methods, and so may be lowered."""

    @property
    def _splitter(self) -> Any:
        return 5 if self.cv is None else self.cv

    def _fit_in_full(self, problem: Problem) -> FitResult:
        """Continue a grid of alphas that ends too soon or, if its end was asked for, say so."""
        with collecting() as notices:
            result = self._fit(problem)
        short_grid = result.tuning and result.tuning.short_grid
        if short_grid and self._may_extend_grid():
            steps = round((self.alphas - 1) * np.log(_EXTENSION) / np.log(self.eps))
            longer = copy(self).set_params(alphas=self.alphas + steps, eps=self.eps * _EXTENSION)
            longer._extends_grid = False
            return cast(FitResult, longer._fit_in_full(problem))
        pass_on(notices)
        if short_grid:
            warn(short_grid)
        return result

    def _may_extend_grid(self) -> bool:
        is_ours = self._extends_grid or self.eps == type(self).eps
        return bool(is_ours and not np.ndim(self.alphas) and self.alphas > 1)

    def _folds(self, problem: Problem) -> Folds | None:
        if self._splitter is not None:
            return problem.split(self._splitter, self.random_state)
        if problem.cv_groups is not None and problem.folds is None:
            raise InputError(
                "cv_groups needs folds. Set cv to a number, such as 5, and let a search choose its "
                'size by criterion="cv".'
            )
        return None

    @documented
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        cv_groups: Any = None,
        offset: Any = None,
    ) -> Self:
        """Tune the model, and fit it to all the rows.

        Parameters
        ----------
        cv_groups : array-like of shape (n_rows,)
            A label for each row, such as its subject. Rows with the same label are held out
            together. This needs `cv` to give folds.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> model = lw.LassoCV(standardize=True, rule="1se").fit(X, y, cv_groups=X["age"])
        >>> model.selected_
        ['sex', 'bmi', 'bp', 's3', 's5']
        """
        return self._learn(X, y, sample_weight=sample_weight, cv_groups=cv_groups, offset=offset)


def cv_table(path: CoefPath, curve: Curve) -> pd.DataFrame:
    """Give each model's place on the path and its held-out loss."""
    columns = {
        name: each
        for name, each in table_columns(path).items()
        if name not in ("dual_gap", "n_iter")
    }
    return pd.DataFrame(columns | {"mean_loss": curve.mean, "std_error": curve.std_error})


def choose_alpha(
    path: CoefPath, curve: Curve, rule: str, top_is_limit: bool, classes: bool = False
) -> tuple[int, Tuning]:
    """Give the position of the chosen model and how it was chosen.

    If `top_is_limit`, no larger alpha than the first changes the model.
    """
    alphas, places = np.unique(-path.alphas, return_inverse=True)
    losses = np.full(len(alphas), np.nan)
    np.fmin.at(losses, places, curve.mean)  # each alpha counts with its best blend
    is_limit = top_is_limit or not path.values[0].any()
    tuning = Tuning(
        cv_results=cv_table(path, curve),
        alphas=path.alphas,
        alpha_min=float(path.alphas[curve.choose("min")]),
        alpha_1se=float(path.alphas[curve.choose("1se")]),
        short_grid=describe_short_grid(-alphas, losses, is_limit, classes),
    )
    return curve.choose(rule), tuning


def kept(runs: CrossValidation) -> CrossValidation | None:
    """Give the runs if the folds asked for them. They hold the rows, so no other model does."""
    return runs if runs.paths else None
