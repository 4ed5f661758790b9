"""What every model of a numeric target predicts, and how it is scored."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from leastwise.core.docstrings import documented
from leastwise.core.families.gaussian import Gaussian
from leastwise.core.types import Array, Matrix, Table, Vector
from leastwise.data.columns import frames
from leastwise.data.columns.arrays import as_weights
from leastwise.data.columns.replay import read_with_strays
from leastwise.estimators.base import LinearModel
from leastwise.inference.conformal import Spread, interval, quantile_at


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

        y = self._scored_target(X, y)
        return float(r2_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    @available_if(_was_held_out)  # type: ignore[untyped-decorator]
    @documented
    def predict_interval(
        self,
        X: Table,
        level: float = 0.95,
        *,
        sample_weight: Any = None,
        unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict, with a conformal interval for a new observation.

        A model has this method only if it came from `compare`. The interval is wide enough to
        hold `level` of the held-out errors. Its width follows the prediction and the weight as
        those errors do, and it stays among the target's possible values. A row of a known subject,
        or dated after training, has the errors that such rows had.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,)
            The weight of each new row. By default it is read from the model's column of weights.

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
        0       211.0   97.0  346.0
        """
        centre = self.predict(X, unknown_levels, offset=offset)
        weights = self._new_weights(X, sample_weight, len(centre))
        lower, upper = self._held_out_interval(X, centre, level, weights)
        columns = {"prediction": centre, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=X.index if isinstance(X, pd.DataFrame) else None)

    def _new_weights(self, X: Table, given: Any, n_rows: int) -> Vector | None:
        """Give new rows' weights, if they were passed or are in X. One that is unknown is NaN."""
        name = self._result.roles.weights
        frame = None if given is not None or name is None else frames.as_frame(X)
        if frame is None or name not in frame.columns:
            return as_weights(given, n_rows)
        weights = frames.to_numbers(str(name), frame[name])
        return np.where(weights > 0, weights, np.nan)

    def _held_out_interval(
        self, X: Table, means: Vector, level: float, weights: Vector | None
    ) -> Matrix:
        """A known subject has errors of its own. A row after the last date also has later ones."""
        result, family = self._result, self._result.family
        assert result.residual_quantiles is not None
        spread, deviations = result.spread or Spread.even(), family.deviations(means)
        ends = interval(spread, result.residual_quantiles, level, means, deviations, weights)
        if result.known_errors is not None:
            (subjects,) = result.groups
            frame = subjects.read(frames.require_frame(X), result.roles.columns)
            if (is_known := subjects.groups.find(frame) >= 0).any():
                ends = np.where(
                    is_known,
                    interval(*result.known_errors, level, means, deviations, weights),
                    ends,
                )
        if (later := result.later_errors) is not None:
            frame = frames.require_frame(X).reindex(columns=[later.column])
            frame = read_with_strays(frame, result.encoder.columns)[0]
            ahead = frames.to_quantities(later.column, frame[later.column]) - later.last_day
            if (ahead > 0).any() and quantile_at(later.quantiles, level) < np.inf:
                widths = deviations * later.factors(ahead)
                low, high = interval(spread, later.quantiles, level, means, widths, weights)
                ends = np.where(
                    ahead > 0, [np.minimum(low, ends[0]), np.maximum(high, ends[1])], ends
                )
        return np.clip(ends, *family.target_range)
