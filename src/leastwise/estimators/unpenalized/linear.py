"""Least squares, with its inference."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.path import dense_path
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import Table, Vector
from leastwise.data.columns.arrays import as_numbers
from leastwise.data.formulas.structure import Structure
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.unpenalized.absorbed import fit_least_squares
from leastwise.estimators.unpenalized.inferential import (
    review_clusters,
    row_index,
    warn_of_dependence,
)
from leastwise.estimators.unpenalized.panel import Absorbing
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.conformal import quantile_at
from leastwise.inference.estimates import Estimates, test_result
from leastwise.inference.influence import least_squares_influence
from leastwise.inference.linear import Errors, linear_estimates, variances
from leastwise.inference.sandwich import unit_leverage
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult, Inference
from leastwise.results.sections import (
    Certificate,
    Squares,
)
from leastwise.solvers.least_squares import LeastSquares, least_squares
from leastwise.solvers.selection.criteria import gaussian_log_likelihood


@documented
@dataclass(eq=False, repr=False)
class LinearRegression(Absorbing, Regressor):
    """Fit least squares, with standard errors, tests and intervals.

    With row weights w, it minimises::

        RSS = Σ w_i * (y_i - intercept - x_i @ coef)²

    If the columns are dependent it warns, and gives the solution of least length. The tests
    hold for a model that was chosen before seeing the data, and not for one chosen by a
    search; there, use `stability`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    rank_

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> model = lw.LinearRegression().fit(X[["bmi", "bp"]], y)
    >>> model.coef_table()[["estimate", "std_error"]].round(2)
               estimate  std_error
    column
    Intercept   -203.62      22.23
    bmi            8.52       0.70
    bp             1.38       0.23
    """

    _several_targets = True

    _: KW_ONLY
    fit_intercept: bool = True
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    n_jobs: int | None = None

    def _takes(self, structure: Structure) -> bool:
        return not structure.random

    def _fit(self, problem: Problem) -> FitResult:
        weighting = Weighting.of(problem, self.weight_type, self.cov_type, self.lags)
        if problem.structured is not None:
            return fit_least_squares(weighting, self.fit_intercept)
        rows, size = weighting.problem.rows, weighting.size
        fit = least_squares(rows, self.fit_intercept, problem.unit_free)
        rank = fit.rank + bool(self.fit_intercept)
        errors = Errors(weighting.sandwich, weighting.repeats)
        estimates = linear_estimates(fit, rows, self.fit_intercept, size.n - rank, errors)
        review_clusters(weighting, estimates[0], self._intercept_names(None))
        warn_of_dependence(problem, fit.unidentified, rank)
        correlations = np.empty(0) if fit.factorization is None else fit.factorization.correlations
        model = (
            (fit.coef, fit.intercept)
            if rows.target_shape
            else (fit.coef[0], float(fit.intercept[0]))
        )
        log_weights = 0.0 if weighting.repeats else rows.weight_summary()[1]
        squares = Squares(fit.rss, fit.total_squares, fit.target_mean, log_weights)
        if weighting.kind == "sampling" and rows.rereadable and size.n > rank:
            squares = _with_plain_variance(squares, rows, fit, size.n - rank)
        return FitResult.of(
            problem,
            *model,
            certificate=Certificate(rank=rank),
            squares=squares,
            assumptions=weighting.assumptions(),
            inference=Inference(estimates, size, rows.is_weighted, correlations),
        )

    @property
    def _interval_needs_weights(self) -> bool:
        is_held_out = self._result.residual_quantiles is not None
        return (
            self._inference.weighted
            and self._assumptions.weight_type == "precision"
            and not is_held_out
        )

    @property
    def _squares(self) -> Squares:
        return cast(Squares, self._result.squares)

    @property
    def _variances(self) -> Vector:
        return variances(self._squares.rss, self._inference.size.n - self.rank_)

    def first_stage(self) -> pd.DataFrame:
        """Give how strongly the instruments move each instrumented column.

        The tests have the model's own kind of standard errors.

        Returns
        -------
        pandas.DataFrame
            A row for each such column. It has the instruments' `f_statistic`, with its `df`,
            `df_resid` and `p_value`, and their `partial_r2`. `conditional_f` is the F of Sanderson
            and Windmeijer, for what the other instrumented columns leave of this one.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ age | bp ~ bmi", data)
        >>> model.first_stage()["f_statistic"].round(1).to_dict()
        {'bp': 65.4}
        """
        stage = self._result.first_stage
        if stage is None:
            raise InputError('The model has no instruments. Fit a formula such as "y ~ x | d ~ z".')
        return stage.first_stages.set_index("column")

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit in one row.

        AIC and BIC count sigma as a parameter, as R does. Without an intercept, R² and F
        compare with the model that always predicts 0.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `rank`, `df_resid`, `rss`, `mse` (which is `rss` / `df_resid`), `sigma`,
            `r2`, `adj_r2`, `f_statistic`, `f_p_value`, `log_likelihood`, `aic`, `bic` and
            `condition_number`. With absorbed effects it also has `within_r2`, `rank` counts their
            levels, and F tests the coefficients alone.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.fit_statistics()[["r2", "sigma"]].round(2)
            r2  sigma
        0  0.4  60.05
        """

        def build(estimates: Estimates, k: int) -> pd.DataFrame:
            n = self._inference.size.n
            rank = self.rank_
            rss = self._squares.rss[k]
            total = self._squares.total_squares[k]
            with np.errstate(divide="ignore"):
                log_likelihood = (
                    float(gaussian_log_likelihood(rss, n)) + self._squares.log_weights / 2
                )
            log_likelihood = np.nan if self._result.first_stage else log_likelihood
            overall = estimates.overall_test()
            unexplained = rss / total if total > 0 else np.nan
            inflation = (n - self._result.has_constant) / (n - rank) if n > rank else np.nan
            row = {
                "n": n,
                "rank": rank,
                "df_resid": n - rank,
                "rss": rss,
                "mse": self._variances[k],
                "sigma": np.sqrt(self._variances[k]),
                "r2": 1 - unexplained,
                "adj_r2": 1 - unexplained * inflation,
                "f_statistic": overall["statistic"],
                "f_p_value": overall["p_value"],
                "log_likelihood": log_likelihood,
                "aic": 2 * (rank + 1) - 2 * log_likelihood,
                "bic": np.log(n) * (rank + 1) - 2 * log_likelihood,
                "condition_number": estimates.condition_number(),
            }
            if absorption := self._result.absorption:
                row["within_r2"] = 1 - rss / (absorption.within_squares or np.nan)
            return pd.DataFrame([row])

        return self._by_target(build)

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
        """Predict, with intervals for the mean and for a new observation.

        The interval for a new observation assumes normal errors, unless the model came from
        `compare`. It then follows the held-out errors. A row that the training data does not
        determine gets NaN.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,)
            The precision of each new row, which divides its variance. By default it is read from
            the model's column of weights, if those are precisions.

        Returns
        -------
        pandas.DataFrame
            For each row, the `prediction`, the interval for the mean from `mean_lower` to
            `mean_upper`, and the interval for a new observation from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.predict_interval(data[:1]).round(1)
           prediction  mean_lower  mean_upper  lower  upper
        0       209.7       200.5       218.9   91.3  328.1
        """
        self._refuse_intervals()
        predictions = self.predict(X, unknown_levels, offset=offset)
        design = self._encode(X, unknown_levels)
        predictions = predictions.reshape(design.shape[0], -1)
        weights = self._new_weights(X, sample_weight, design.shape[0])
        quantiles = self._result.residual_quantiles
        is_held_out = quantiles is not None and quantile_at(quantiles, level) < np.inf

        def build(estimates: Estimates, k: int) -> pd.DataFrame:
            errors = self._std_errors(estimates, design)
            centre = predictions[:, k]
            noise = self._noise_of(k, weights, sample_weight is not None)
            near, far = estimates.quantile(level) * np.array([errors, np.sqrt(errors**2 + noise)])
            columns = {
                "prediction": centre, "mean_lower": centre - near, "mean_upper": centre + near,
                "lower": centre - far, "upper": centre + far,
            }  # fmt: skip
            if is_held_out:
                ends = self._held_out_interval(X, centre, level, weights) + 0 * errors
                columns["lower"], columns["upper"] = ends
            return pd.DataFrame(columns, index=row_index(X))

        return self._by_target(build)

    @property
    def _noise(self) -> Callable[[Vector | None], Any]:
        return lambda weights: self._noise_of(0, weights, False)

    def _noise_of(self, k: int, weights: Vector | None, were_passed: bool) -> Any:
        """Give the variance of new rows about their means."""
        squares = self._squares
        variance = self._variances[k]
        if squares.plain_variance is not None and squares.follows_weights is not None:
            if weights is None or not squares.follows_weights[k]:
                return squares.plain_variance[k]
            weighted = variance / (weights * self._assumptions.weight_factor)
            return np.where(np.isnan(weighted), squares.plain_variance[k], weighted)
        divides = were_passed or self._assumptions.weight_type == "precision"
        return (
            variance / np.nan_to_num(weights, nan=1.0)
            if weights is not None and divides
            else variance
        )

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the residuals, leverage and Cook's distance of each row that was fitted.

        Under frequency weights the figures are those of one of a row's repeats.

        Parameters
        ----------
        X (fitted)
        y (optional)

        Returns
        -------
        pandas.DataFrame
            It has `fitted`, `residual`, the `standardized` and `studentized` residuals,
            `leverage` and `cooks_distance`. With absorbed effects or instruments it has only the
            first two.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> int(model.diagnostics(data)["cooks_distance"].idxmax())
        256
        """
        X, y, sample_weight, offset = self._fitted_rows(X, y, sample_weight, offset)
        if self._result.roles.structure:
            return self._residuals_alone(X, y, offset)
        design = self._encode(X)
        n = design.shape[0]
        fitted = self._result.with_offset(self._result.scores(design), X, offset).reshape(n, -1)
        residuals = (
            as_numbers(self._result.roles.target(X, y), "y", n, True).reshape(n, -1) - fitted
        )
        weights = self._fitted_weights(X, sample_weight, n)
        rounding = self._score_rounding(design)
        allowed = 1e-6 * self._squares.total_squares + weights @ (
            rounding * (2 * abs(residuals) + rounding)
        )
        self._check_same_rows(
            weights, bool((abs(weights @ residuals**2 - self._squares.rss) <= allowed).all())
        )
        precisions = (
            1.0 * (weights > 0) if self._assumptions.weight_type == "frequency" else weights
        )

        def build(estimates: Estimates, k: int) -> pd.DataFrame:
            leverage = precisions * unit_leverage(Rows(design, weights), estimates.loading)
            leverage = np.minimum(leverage, 1) if len(estimates.kept) else np.full(n, np.nan)
            with np.errstate(divide="ignore", invalid="ignore"):
                scaled = residuals[:, k] * np.sqrt(precisions / self._variances[k])
            influence = least_squares_influence(
                scaled, leverage, self.rank_, self._inference.size.n - self.rank_
            )
            columns = {"fitted": fitted[:, k], "residual": residuals[:, k], **influence}
            return pd.DataFrame(columns, index=row_index(X))

        return self._by_target(build)

    def _has_target_of(self, other: "LinearRegression") -> bool:
        if self._squares.rss.shape != other._squares.rss.shape:
            return False
        mine, theirs = (
            [each._squares.target_means, each._squares.total_squares] for each in (self, other)
        )
        rounding = 1e-12 * np.sqrt(self._squares.total_squares.max())
        return self._result.has_constant != other._result.has_constant or np.allclose(
            mine, theirs, 1e-9, rounding
        )

    @documented
    def test_against(self, smaller: "LinearRegression") -> pd.DataFrame:
        """Test by F whether this model fits better than a smaller one.

        It warns if it cannot find each of the smaller model's columns in this one.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.test_against(lw.fit("progression ~ bmi", data))["statistic"].round(1).item()
        37.8
        """
        self._check_comparable(smaller)
        same_target = self._has_target_of(smaller)
        gains = smaller._squares.rss - self._squares.rss if same_target else self._squares.rss
        self._check_nested(
            smaller, same_target, bool((gains >= -1e-9 * self._squares.total_squares).all())
        )

        def build(estimates: Estimates, k: int) -> pd.DataFrame:
            gain = np.maximum(gains[k], 0.0)
            df = self.rank_ - smaller.rank_
            with np.errstate(divide="ignore", invalid="ignore"):
                result = test_result(gain / self._variances[k], df, estimates.df)
            return pd.DataFrame([{"sum_squares": gain, **result}])

        return self._by_target(build)


def _with_plain_variance(sums: Squares, rows: DataSource, fit: LeastSquares, df: float) -> Squares:
    """Find whether the residuals are likelier under one variance, or one that weights divide."""
    path = dense_path(fit.coef, fit.intercept)
    n = len(rows)

    def squares(piece: Rows) -> Any:
        return np.sum((piece.y.reshape(len(piece), -1) - piece.predictions(path)) ** 2, axis=0)

    plain = rows.map_reduce(squares)
    follows = fit.rss * np.exp(-rows.weight_summary()[1] / n) < plain
    return replace(sums, plain_variance=plain / df, follows_weights=follows)
