"""The tables and tests that `Logistic` and `Ordinal` share."""

from typing import Any, Self, cast

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.rows import Rows
from leastwise.core.types import Table
from leastwise.data.columns.arrays import as_column
from leastwise.data.columns.frames import class_codes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.unpenalized.inferential import row_index
from leastwise.estimators.unpenalized.likelihood import MaximumLikelihood
from leastwise.inference.influence import class_residuals, likelihood_influence
from leastwise.inference.sandwich import unit_leverage
from leastwise.results.sections import ClassLikelihood


class ClassModel(MaximumLikelihood, Classifier):
    """A model of classes that maximises their likelihood."""

    firth: bool

    @property
    def _sums(self) -> ClassLikelihood:
        return cast(ClassLikelihood, self._result.class_likelihood)

    @documented
    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the odds for one more unit of each column, with its interval.

        Returns
        -------
        pandas.DataFrame
            The `odds_ratio` of each coefficient, and its interval from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.odds_ratios().round(2)[1:]
                     odds_ratio  lower  upper
        column
        mean radius        2.81   2.34   3.37
        """
        with np.errstate(over="ignore"):
            ratios = self.coef_table(level)[["estimate", "lower", "upper"]].apply(np.exp)
        return ratios.rename(columns={"estimate": "odds_ratio"})

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit in one row, with its test against the null model.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `rank`, `df_resid`, `deviance`, `null_deviance`, McFadden's `pseudo_r2`,
            the likelihood-ratio test as `lr_statistic` and `lr_p_value`, `log_likelihood`,
            `aic` and `bic`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.fit_statistics()[["deviance", "aic"]].round(1)
           deviance    aic
        0     330.0  334.0
        """

        def build(*_: Any) -> pd.DataFrame:
            n = self._inference.size.n
            deviance = self._deviance
            counts = self._sums.class_weights
            null = (
                -2 * counts @ np.log(counts / counts.sum())
                if self._result.has_constant
                else 2 * counts.sum() * np.log(len(counts))
            )
            null = null if self._sums.null_deviance is None else self._sums.null_deviance
            df = self.rank_ - self._result.has_constant * (len(counts) - 1)
            row = {
                "n": n, "rank": self.rank_, "df_resid": n * (len(counts) - 1) - self.rank_,
                "deviance": deviance, "null_deviance": null, "pseudo_r2": 1 - deviance / null,
                "lr_statistic": np.nan, "lr_p_value": np.nan,
                "log_likelihood": -deviance / 2, "aic": deviance + 2 * self.rank_,
                "bic": deviance + np.log(n) * self.rank_,
            }  # fmt: skip
            return pd.DataFrame([self._overall(float(null) - deviance, df, row)])

        return self._by_target(build)

    @property
    def _has_likelihood(self) -> bool:
        return super()._has_likelihood and not self.firth

    def _test_of_gain(self, gain: float, df: int) -> dict[str, float]:
        """Firth's fit does not maximise the likelihood."""
        return super()._test_of_gain(np.nan if self.firth else gain, df)

    @documented
    def test_against(self, smaller: Self) -> pd.DataFrame:
        """Test by the likelihood ratio whether this model fits better than a smaller one.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> null = lw.fit("diagnosis ~ 1", data, lw.Logistic())
        >>> model.test_against(null)["statistic"].round(1).item()
        421.4
        """
        self._check_comparable(smaller)
        if self.firth or smaller.firth:
            raise InputError("Firth fits do not maximise the likelihood. Use test() on the larger.")
        fits_worse = smaller._deviance >= self._deviance - 1e-8 * self._inference.size.n
        self._check_nested(
            smaller,
            np.array_equal(self._sums.class_weights, smaller._sums.class_weights),
            fits_worse,
        )
        return self._by_target(
            lambda *_: pd.DataFrame(
                [self._test_of_gain(smaller._deviance - self._deviance, self.rank_ - smaller.rank_)]
            )
        )

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the probability and the residuals of each row that was fitted.

        Parameters
        ----------
        X (fitted)
        y (optional)

        Returns
        -------
        pandas.DataFrame
            With two classes it has the `fitted` probability of `classes_[1]`, the `residual`,
            the `pearson`, `deviance` and `standardized` residuals, `leverage` and
            `cooks_distance`. With more, `fitted` is the probability of the row's own class, and
            the last three columns are absent.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> int(model.diagnostics(data)["cooks_distance"].idxmax())
        491
        """
        X, y, sample_weight, offset = self._fitted_rows(X, y, sample_weight, offset)
        design = self._encode(X)
        logs = self._log_probabilities(X, None, offset)
        codes = class_codes(
            as_column(self._result.roles.target(X, y), "y", len(logs)), self._classes
        )
        columns = class_residuals(logs, codes)
        weights = self._fitted_weights(X, sample_weight, len(logs))
        drift = abs(float(weights @ columns["deviance"] ** 2) - self._deviance)
        allowed = 1e-6 * self._inference.size.n + 2 * float(
            np.sum(weights @ self._score_rounding(design))
        )
        self._check_same_rows(weights, drift <= allowed)
        if len(self._classes) == 2 and self._result.grades is None:
            unit = unit_leverage(Rows(design, weights), self._inference.estimates[0].loading)
            precisions = 1.0 if self._assumptions.weight_type == "frequency" else weights
            leverage = precisions * np.exp(logs.sum(axis=1)) * unit
            scaled = columns["pearson"] * np.sqrt(precisions)
            columns |= likelihood_influence(scaled, leverage, self.rank_)
        return pd.DataFrame(columns, index=row_index(X))
