"""What the estimators that choose a model by cross-validation share."""

from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, collecting, pass_on
from leastwise.core.path import ModelPath, table_columns
from leastwise.core.types import Table
from leastwise.estimators.base import LinearModel
from leastwise.estimators.problem import Problem
from leastwise.tuning.curve import Curve
from leastwise.tuning.folds import Folds
from leastwise.tuning.grid_edge import GridEdgeWarning, notice_grid_edge

_EXTENSION = 1e-3  # a grid that ends too soon is continued to this share of its last alpha


class Tuned(LinearModel):
    """A model that can be tuned on folds."""

    _extends_grid = False
    """Whether `eps` was set by one of our methods, and so may be lowered."""

    @property
    def _splitter(self) -> Any:
        return 5 if self.cv is None else self.cv

    def _solve(self, problem: Problem) -> Self:
        """Continue a grid of alphas that ends too soon, unless its end was asked for."""
        usual = getattr(type(self), "eps", None)
        if usual is None or np.ndim(self.alphas) or not (self.eps == usual or self._extends_grid):
            return super()._solve(problem)
        with collecting() as notices:
            super()._solve(problem)
        if self.alphas < 2 or not any(isinstance(each, GridEdgeWarning) for each in notices):
            pass_on(notices)
            return self
        steps = round((self.alphas - 1) * np.log(_EXTENSION) / np.log(self.eps))
        longer = copy(self).set_params(alphas=self.alphas + steps, eps=self.eps * _EXTENSION)
        longer._extends_grid = False
        return self._adopt(longer._solve(problem)._result)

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


def cv_table(path: ModelPath, curve: Curve) -> pd.DataFrame:
    """Give each model's place on the path and its held-out loss."""
    columns = {
        name: each
        for name, each in table_columns(path).items()
        if name not in ("dual_gap", "n_iter")
    }
    return pd.DataFrame(columns | {"mean_loss": curve.mean, "std_error": curve.std_error})


def choose_alpha(
    path: ModelPath, curve: Curve, rule: str, top_is_limit: bool, classes: bool = False
) -> tuple[int, dict[str, Any]]:
    """Give the position of the chosen model and the details of the choice. Warn of a short grid.

    If `top_is_limit`, no larger alpha than the first changes the model.
    """
    alphas, places = np.unique(-path.alphas, return_inverse=True)
    losses = np.full(len(alphas), np.nan)
    np.fmin.at(losses, places, curve.mean)  # each alpha counts with its best blend
    notice_grid_edge(-alphas, losses, top_is_limit or not path.values[0].any(), classes)
    at = {f"alpha_{each}": float(path.alphas[curve.choose(each)]) for each in ("min", "1se")}
    details = {
        "cv_results": cv_table(path, curve),
        "alphas": path.alphas,
        "alpha": at[f"alpha_{rule}"],
    }
    return curve.choose(rule), details | at
