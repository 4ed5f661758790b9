"""What every model of a numeric target predicts, and how it is scored."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from leastwise.core.docstrings import documented
from leastwise.core.families.gaussian import Gaussian
from leastwise.core.types import Array, Table
from leastwise.estimators.base import LinearModel
from leastwise.inference.conformal import half_width


def _was_held_out(model: LinearModel) -> bool:
    if model._fitted is None or model._fitted.residual_quantiles is None:
        raise AttributeError("Only LinearRegression and the models from compare have intervals.")
    return True


class Regressor(RegressorMixin, LinearModel):
    """A linear model of a numeric target."""

    _family = Gaussian()

    @documented
    def predict(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None,
        original_scale: bool = False,
    ) -> Array:  # fmt: skip
        """Predict the mean of the target.

        Parameters
        ----------
        original_scale : bool
            Whether a model of log(y) predicts the mean of y itself, with Duan's correction.

        Returns
        -------
        ndarray
            A prediction for each row. With several targets, it has a column for each.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.predict(data[:2]).round(1)
        array([209.7, 100.9])
        """
        means = self._result.family.inverse_link(self._scores(X, unknown_levels, offset))
        return self._result.in_original_scale(means) if original_scale else means

    @documented
    def score(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Give R², the share of the target's variance that the predictions explain.

        Returns
        -------
        float
            It is 1 for perfect predictions, and 0 for always predicting the mean.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> round(lw.fit("progression ~ bmi + bp", data).score(data, data["progression"]), 2)
        0.4
        """
        from sklearn.metrics import r2_score  # slow to import, and few fits are scored

        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    @available_if(_was_held_out)  # type: ignore[untyped-decorator]
    @documented
    def predict_interval(
        self,
        X: Table,
        level: float = 0.95,
        *,
        unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict, with a conformal interval for a new observation.

        A model has this method only if it came from `compare`. The interval is wide enough to
        hold `level` of the held-out errors. It has the same width in every row or, for counts,
        amounts and proportions, a width that follows the family's standard deviation.

        Returns
        -------
        pandas.DataFrame
            The `prediction` of each row, and its interval from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.compare(data, "progression", methods=["forward"]).best_
        >>> model.predict_interval(data[:1]).round()
           prediction  lower  upper
        0       211.0  106.0  316.0
        """
        assert self._result.residual_quantiles is not None
        centre, family = self.predict(X, unknown_levels, offset=offset), self._result.family
        width = half_width(self._result.residual_quantiles, level) * family.deviations(centre)
        lower, upper = np.clip([centre - width, centre + width], *family.target_range)
        columns = {"prediction": centre, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)
