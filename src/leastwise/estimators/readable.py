"""The ways to read any fitted model: by its effects, row by row, as SQL and as a scorecard."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from leastwise.core.docstrings import documented
from leastwise.core.options import names_its_arguments
from leastwise.core.threads import using
from leastwise.core.types import Table, Vector
from leastwise.effects import explanations
from leastwise.effects import tables as effects
from leastwise.effects.averaging import Averager
from leastwise.results.result import FitResult


class Readable(BaseEstimator):
    @property
    def _result(self) -> FitResult:
        raise NotImplementedError

    @documented
    def effects(self, data: Table, level: float = 0.95, *, offset: Any = None) -> pd.DataFrame:
        """Give each input variable's average effect on the prediction.

        For a number, the effect is the mean derivative, through any transform or interaction.
        For a column of two values, it is the mean change from the lower to the higher. For each
        level of a factor, it is the mean change from the reference level. For classes, the
        prediction is a probability.

        Returns
        -------
        pandas.DataFrame
            A row for each number and each level, with the columns of `coef_table()`.
            Unpenalised and additive models have standard errors, by the delta method. With
            more than two classes, the rows are also indexed by class.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ log(bmi) + C(sex)", data)
        >>> model.effects(data)[["estimate", "lower", "upper"]].round(1)
                  estimate  lower  upper
        variable
        bmi           10.7    9.3   12.1
        sex[T.2]      -2.4  -14.2    9.5
        """
        with using(self.n_jobs):
            rows = Averager(self._result, data, offset)
            return effects.effects(rows, level)

    @documented
    def effect_curve(
        self, data: Table, column: Any, by: Any = None, level: float = 0.95, *,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Give the average prediction as one column moves over its range.

        The column is set to the same value in every row, and the predictions are averaged.

        Parameters
        ----------
        column : str or int
            The name or position of the column to move.
        by : str or int
            A second column, which is held at each of its levels, or at its 10th, 50th and 90th
            percentiles.

        Returns
        -------
        pandas.DataFrame
            The values of `column` and `by`, with the `estimate` and its interval from `lower`
            to `upper`. The interval is NaN if the model has no standard errors.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.effect_curve(data, "bmi").head(2).round(1)
            bmi  estimate  lower  upper
        0  18.0      80.8   67.9   93.7
        1  18.5      85.0   72.7   97.3
        """
        with using(self.n_jobs):
            rows = Averager(self._result, data, offset)
            return effects.effect_curve(rows, level, column, by)

    @documented
    def explain(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Split each row's linear predictor into a base, and a part for each input and each pair.

        A part is measured from its average over the training rows, so the base is the average
        row's. All the terms of one input, such as its levels, its spline or the cycles of a date,
        are one part. The parts add up to the prediction or, under a link, to its logarithm or
        its log-odds. For classes, they add up to `decision_function`.

        Returns
        -------
        pandas.DataFrame
            The columns are `base`, each input, each pair as "a:b", any groups, and any `offset`.
            With more than two classes, or several targets, each of those has such columns.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> lw.fit("progression ~ bmi + bp", data).explain(data[:2]).round(1)
            base   bmi   bp
        0  152.1  48.8  8.8
        1  152.1 -40.7 -10.6
        """
        with using(self.n_jobs):
            owner = type(self).__name__
            return explanations.explain(self._result, X, unknown_levels, offset, owner)

    @property
    def _noise(self) -> Callable[[Vector | None], Any] | None:
        """For least squares, it gives the variance of new rows with some weights."""
        return None

    @names_its_arguments
    @documented
    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, keep: Sequence[str] = (),
        threshold: float | None = None, original_scale: bool = False,
    ) -> str:  # fmt: skip
        """Write one SELECT that scores a table, as `leastwise predict` would.

        Parameters
        ----------
        table : str or tuple of str
            The table or view to read, such as "loans" or "risk.loans". To keep a dot in a name,
            give the parts as a tuple.
        dialect : {"duckdb", "postgres", "sqlite"}
            The database that will run it.
        keep : sequence of str
            Columns to copy to the output, such as a key.
        threshold : float
            Of two classes, the positive one is predicted from this probability on. By default
            the likelier is.
        original_scale : bool
            Whether a model of log(y) predicts y itself.

        Returns
        -------
        str
            The query. It gives `prediction`, and then `probability_CLASS` for each class, or the
            95% interval from `lower` to `upper` if the model has one.

        Examples
        --------
        >>> import sqlite3
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> database = sqlite3.connect(":memory:")
        >>> _ = data.to_sql("patients", database)
        >>> row = database.execute(model.to_sql("patients", "sqlite")).fetchone()
        >>> [round(value, 1) for value in row]
        [209.7, 91.3, 328.1]
        """
        from leastwise.exporting.sql import to_sql  # SQLGlot is slow to import

        return to_sql(self._result, table, dialect, keep, threshold, original_scale, self._noise)

    @names_its_arguments
    @documented
    def scorecard(
        self, data: Table = None, *, points: float = 600, odds: float = 50,
        points_to_double: float = 20,
    ) -> pd.DataFrame:  # fmt: skip
        """Give a model of two classes as whole points for each band of a number, and each level.

        A higher score is a lower chance of the positive class. If you named none, and the other
        class is clearly the rarer, it is a lower chance of that one.

        Parameters
        ----------
        data : array or data frame
            The rows on which to cut the bands, and to measure how far they move the scores. By
            default those are made from the percentiles that the model kept of each column.
        points : float
            The score at `odds`.
        odds : float
            The odds against the class, to 1, at that score.
        points_to_double : float
            The further points at which those odds are doubled.

        Returns
        -------
        pandas.DataFrame
            The `points` of each `band` of each `input`, after those of the base. A band runs from
            `low` up to, but not including, `high`. A pair also has `with_input` and its band. In
            `attrs` are the `typical_shift` and the `largest_shift` of a score by banding and
            rounding, and a `note` that says how to read the card.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean texture`", data, lw.Logistic())
        >>> model.scorecard(points_to_double=2)[["input", "band", "points"]]
                  input                band  points
        0          base           every row     590
        1  mean texture          under 14.9       4
        2  mean texture  14.9 to under 17.7       2
        3  mean texture  17.7 to under 20.5       0
        4  mean texture  20.5 to under 23.6      -2
        5  mean texture  23.6 to under 27.8      -4
        6  mean texture        27.8 or more      -7
        7  mean texture           (missing)       0
        """
        from leastwise.exporting.scorecard import scorecard

        return scorecard(self._result, data, points, odds, points_to_double)
