"""Generalised linear models by maximum likelihood, with their inference."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, warn
from leastwise.core.families import GeneralizedFamily
from leastwise.core.limits import check_matrix_size
from leastwise.core.options import either
from leastwise.core.rows import Rows
from leastwise.core.types import Table
from leastwise.data.columns.arrays import as_weights
from leastwise.data.formulas.structure import Structure
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.unpenalized.absorbed import fit_counts
from leastwise.estimators.unpenalized.inferential import row_index
from leastwise.estimators.unpenalized.likelihood import (
    MaximumLikelihood,
    certificate_of,
    inference_of,
)
from leastwise.estimators.unpenalized.panel import Absorbing
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.conformal import quantile_at
from leastwise.inference.deviance import notice_variance, overdispersion, totals_of
from leastwise.inference.estimates import test_result
from leastwise.inference.influence import likelihood_influence, mean_residuals
from leastwise.inference.likelihood import explain_boundary, likelihood_estimates, mean_scores
from leastwise.inference.sandwich import unit_leverage
from leastwise.inputs.arguments import integer
from leastwise.inputs.problem import Problem
from leastwise.inputs.targets import known_target
from leastwise.results.result import FitResult
from leastwise.results.sections import MeanLikelihood
from leastwise.solvers.likelihood.dispersion import fit_negative_binomial
from leastwise.solvers.likelihood.fit import LikelihoodFit, maximum_likelihood


@documented
@dataclass(eq=False, repr=False)
class GLM(MaximumLikelihood, Absorbing, Generalized):
    """Fit a generalised linear model to counts, amounts or proportions, with tests and intervals.

    It minimises the deviance of::

        link(mean) = offset + intercept + x @ coef

    Standard errors, dispersion and AIC are those of R's `glm` and `MASS::glm.nb`. The
    Poisson and binomial families warn if the data varies more than they assume. If the
    counts of a level are all 0 there is no maximum, so the fit warns and names the level.
    With many columns, use `GLMLassoCV`.

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    dispersion_ : float
        It is 1 for the Poisson and binomial families. For quasi-Poisson, gamma and Tweedie
        it is Pearson's statistic over its degrees of freedom. For the negative binomial it
        is the d in variance = mean + d * mean².
    theta_, rank_, n_iter_, separated_

    Examples
    --------
    >>> import pandas as pd
    >>> import leastwise as lw
    >>> data = pd.DataFrame({"claims": [4, 9, 6, 14], "years": [50, 100, 40, 90]})
    >>> data["area"] = ["rural", "rural", "urban", "urban"]
    >>> model = lw.fit("claims ~ area + offset(log(years))", data, lw.GLM("poisson"))
    >>> model.rate_ratios().round(2)
                   rate_ratio  lower  upper
    column
    Intercept            0.09   0.05   0.15
    area[T.urban]        1.78   0.88   3.57
    """

    family: str = "poisson"
    _: KW_ONLY
    link: str | None = None
    power: float = 1.5
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    fit_intercept: bool = True
    max_iter: int = 200
    n_jobs: int | None = None

    _fixes_dispersion = False

    def _takes(self, structure: Structure) -> bool:
        is_poisson = self._family.name in ("poisson", "quasi-poisson")
        return is_poisson and not (structure.random or structure.instruments)

    def _maximise(self, problem: Problem) -> LikelihoodFit:
        rows, family = problem.rows, problem.family
        check_matrix_size(min(rows.n_columns, len(rows)))
        settings = self.fit_intercept, integer("max_iter", self.max_iter, 1), problem.unit_free
        if not family.fits_dispersion:
            return maximum_likelihood(rows, family, *settings)
        fit = fit_negative_binomial(rows, *settings)
        if fit.likelihood.family.dispersion == 0:
            warn(
                "The counts vary no more than Poisson's do, so the dispersion is 0 and this is the "
                "Poisson fit."
            )
        return fit

    def _fit(self, problem: Problem) -> FitResult:
        weighting = Weighting.of(problem, self.weight_type, self.cov_type, self.lags)
        if problem.structured is not None:
            return fit_counts(weighting, integer("max_iter", self.max_iter, 1))
        problem, n = weighting.problem, weighting.size.n
        rows = problem.rows
        fit = self._maximise(problem)
        family = cast(GeneralizedFamily, fit.likelihood.family)
        rank = len(fit.maximum.upper)
        totals = totals_of(fit, family)
        estimates = likelihood_estimates(fit)
        scale = 1.0
        if family.estimates_dispersion:
            scale = totals.pearson / (n - rank) if n > rank else np.nan
            estimates = replace(estimates, cov_sqrt=float(np.sqrt(scale)), df=n - rank)
        estimates = self._with_covariance(
            weighting, rows, fit, estimates, mean_scores(fit, family, weighting.repeats)
        )
        cause = partial(explain_boundary, fit, rows, problem.encoder, problem.terms)
        penalty = either("GLMLasso", "--method glm-lasso")
        remedy = (
            f"Merge such a level with another, drop such a column, or use a penalty ({penalty})."
        )
        caution = self._review(problem, fit, estimates, cause, remedy)
        ratio = overdispersion(family, totals, rank)
        variance = (
            notice_variance(family, totals, ratio) if weighting.cov_type == "classical" else None
        )
        sums = MeanLikelihood.of(family, totals, scale, ratio, rows, self._offset_sums(problem))
        return FitResult.of(
            replace(problem, family=family),
            fit.coef[0],
            float(fit.intercept[0]),
            certificate=certificate_of(fit),
            mean_likelihood=sums,
            assumptions=weighting.assumptions(" ".join(filter(None, [caution, variance])) or None),
            inference=inference_of(fit, estimates, weighting),
            nested_deviances=self._nested(problem, rows, family),
        )

    @property
    def _sums(self) -> MeanLikelihood:
        return cast(MeanLikelihood, self._result.mean_likelihood)

    @property
    def _fitted_family(self) -> GeneralizedFamily:
        return cast(GeneralizedFamily, self._result.family)

    @property
    def _interval_needs_weights(self) -> bool:
        are_precisions = self._inference.weighted and self._assumptions.weight_type == "precision"
        return are_precisions and not self._fitted_family.has_trials

    def _test_of_gain(self, gain: float, df: int) -> dict[str, float]:
        """Test a fall in deviance by chi-squared or, if the dispersion was estimated, by F."""
        n = self._inference.size.n
        estimated = self._fitted_family.estimates_dispersion
        with np.errstate(divide="ignore", invalid="ignore"):
            square = np.maximum(gain, 0.0) / self._sums.scale if df > 0 else np.nan
        return test_result(square, df, n - self.rank_ if estimated else np.inf)

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit in one row, with its test against the null model.

        The quasi-Poisson and Tweedie families have no likelihood here, so their
        `log_likelihood`, `aic` and `bic` are NaN.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `rank`, `df_resid`, `deviance`, `null_deviance`, the share of that
            explained as `pseudo_r2`, the `pearson` statistic, `dispersion`, the test as
            `lr_statistic` and `lr_p_value`, `log_likelihood`, `aic` and `bic`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> model.fit_statistics()[["deviance", "dispersion"]].round(2)
           deviance  dispersion
        0     83.95        0.18
        """
        sums = self._sums
        n = self._inference.size.n
        family = self._fitted_family
        deviance = self._deviance
        null = sums.null_deviance
        likelihood = sums.log_likelihood
        count = self.rank_ + (family.estimates_dispersion or family.fits_dispersion)
        row = {
            "n": n, "rank": self.rank_, "df_resid": n - self.rank_, "deviance": deviance,
            "null_deviance": null, "pseudo_r2": 1 - deviance / null if null > 0 else np.nan,
            "pearson": sums.pearson, "dispersion": self.dispersion_,
            "lr_statistic": np.nan, "lr_p_value": np.nan,
            "log_likelihood": likelihood, "aic": 2 * count - 2 * likelihood,
            "bic": np.log(n) * count - 2 * likelihood,
        }  # fmt: skip
        df = self.rank_ - self._result.has_constant
        return pd.DataFrame([self._overall(null - deviance, df, row)])

    @documented
    def test_against(self, smaller: "GLM") -> pd.DataFrame:
        """Test whether this model has less deviance than a smaller one of the same family.

        This is a likelihood-ratio test or, for the quasi-Poisson, gamma and Tweedie families,
        an F test.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> smaller = lw.fit("progression ~ bmi", data, lw.GLM("gamma"))
        >>> model.test_against(smaller)["statistic"].round(1).item()
        32.5
        """
        self._check_comparable(smaller)
        family = self._fitted_family
        mine = self._sums
        theirs = smaller._sums
        if family.arguments != smaller._fitted_family.arguments:
            raise InputError(
                "The models have different families or links. Score them with compare."
            )
        gain = smaller._deviance - self._deviance
        if family.fits_dispersion:  # each has its own dispersion
            gain = 2 * (mine.log_likelihood - theirs.log_likelihood)
        same_target = np.allclose(mine.target, theirs.target, 1e-9, 0)
        self._check_nested(smaller, same_target, not gain < -1e-8 * mine.null_deviance)
        return pd.DataFrame([self._test_of_gain(gain, self.rank_ - smaller.rank_)])

    @documented
    def predict_interval(
        self, X: Table, level: float = 0.95, *, sample_weight: Any = None,
        unknown_levels: str | None = None, offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict the mean, with intervals for it and for a new observation.

        The interval for a new observation comes from the family's distribution, widened by the
        error of the mean, and by any overdispersion that the fit found. If `compare` made the model
        from groups, or from rows in time, it follows the held-out errors instead.

        Parameters
        ----------
        sample_weight : array-like of shape (n_rows,)
            The weight of each new row. For the binomial family it is the number of trials;
            without it, both intervals are for the probability.

        Returns
        -------
        pandas.DataFrame
            For each row, the `prediction`, the interval for the mean from `mean_lower` to
            `mean_upper`, and the interval for a new observation from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> model.predict_interval(data[:1]).round(1)
           prediction  mean_lower  mean_upper  lower  upper
        0       208.9       195.9       222.8   73.7  413.3
        """
        self._refuse_intervals()
        family = self._fitted_family
        (estimates,) = self._inference.estimates
        scores = self._scores(X, unknown_levels, offset)
        errors = self._std_errors(estimates, self._encode(X, unknown_levels))
        margin = estimates.quantile(level) * errors
        means = family.inverse_link(scores)
        ends = near = family.inverse_link(np.array([scores - margin, scores + margin]))
        weights = as_weights(sample_weight, len(scores))
        if weights is None and self._interval_needs_weights:
            weights = self._new_weights(X, None, len(scores))
        if weights is not None or not family.has_trials:
            errors = errors * family.mean_slopes(scores[:, None])[:, 0, 0]
            known = means, errors, np.ones(len(means)) if weights is None else weights
            scale = self._sums.interval_scale
            with np.errstate(all="ignore"):
                low, high = (
                    family.quantiles((1 + side * level) / 2, *known, scale) for side in (-1, 1)
                )
            ends = np.array([np.minimum(low, near[0]), np.maximum(high, near[1])])
            ends[:, np.isneginf(scores)] = 0.0  # those rows have no exposure
        quantiles = self._result.residual_quantiles
        if quantiles is not None and quantile_at(quantiles, level) < np.inf:
            ends = self._held_out_interval(
                X, means, level, self._new_weights(X, sample_weight, len(means))
            )
        columns = ["prediction", "mean_lower", "mean_upper", "lower", "upper"]
        return pd.DataFrame(np.vstack([means, near, ends]).T, row_index(X), columns)

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the residuals, leverage and Cook's distance of each row that was fitted.

        Parameters
        ----------
        X (fitted)
        y (optional)

        Returns
        -------
        pandas.DataFrame
            It has the `fitted` mean, the `residual`, the `pearson`, `deviance` and
            `standardized` residuals, `leverage` and `cooks_distance`. With absorbed effects it has
            only the first two.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> int(model.diagnostics(data)["cooks_distance"].idxmax())
        78
        """
        X, y, sample_weight, offset = self._fitted_rows(X, y, sample_weight, offset)
        result = self._result
        if result.roles.structure:
            return self._residuals_alone(X, y, offset)
        family = self._fitted_family
        design = self._encode(X)
        scores = result.with_offset(result.scores(design), X, offset)
        target = known_target(family, result.roles.target(X, y), len(scores))
        weights = self._fitted_weights(X, sample_weight, len(scores))
        columns = mean_residuals(family, target, scores, weights)
        drift = abs(float(np.sum(columns["deviance"] ** 2)) - self._deviance)
        self._check_same_rows(weights, drift <= 1e-6 * self._sums.null_deviance + 1e-9)
        unit = unit_leverage(Rows(design, weights), self._inference.estimates[0].loading)
        precisions = (
            1.0 * (weights > 0) if self._assumptions.weight_type == "frequency" else weights
        )
        leverage = np.minimum(precisions * family.information(scores) * unit, 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled = family.pearson(target, scores) * np.sqrt(precisions / self._sums.scale)
        columns |= likelihood_influence(scaled, leverage, self.rank_)
        return pd.DataFrame(columns, index=row_index(X))
