"""Cox's proportional hazards by maximum partial likelihood, with its inference."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing
from leastwise.core.families import Hazards
from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.limits import check_matrix_size, check_memory
from leastwise.core.options import either
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource, MemorySource
from leastwise.core.types import AnyMatrix, Table
from leastwise.estimators.base import Passes
from leastwise.estimators.survival import SurvivalModel, survival_of
from leastwise.estimators.unpenalized.inferential import row_index
from leastwise.estimators.unpenalized.likelihood import (
    MaximumLikelihood,
    certificate_of,
    inference_of,
)
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.departures import proportional_hazards
from leastwise.inference.estimates import Estimates
from leastwise.inference.influence import hazard_residuals
from leastwise.inference.likelihood import involved_columns, likelihood_estimates
from leastwise.inference.sandwich import Scores, with_sandwich
from leastwise.inputs.arguments import integer
from leastwise.inputs.follow_up import eventless_levels, read_follow_up
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import PartialSums
from leastwise.results.training import column_means
from leastwise.solvers.likelihood.fit import LikelihoodFit, maximum_likelihood
from leastwise.solvers.partial_likelihood import PartialLikelihood


@documented
@dataclass(eq=False, repr=False)
class Cox(SurvivalModel, MaximumLikelihood):
    """Fit Cox's model of the time to an event, with tests and intervals.

    It maximises the partial likelihood, with Efron's handling of ties, of::

        hazard(t) = baseline(t) * exp((x - mean of x) @ coef)

    A formula reads `Surv(time, event) ~ x + strata(g)`, or `Surv(entry, time, event)` for
    delayed entry. In `fit`, y has those two or three columns, and a frame may add one called
    "strata". If a level has no events there is no maximum, and the fit warns and names it.

    Parameters
    ----------
    cov_type : {"classical", "HC0", "HC1", "cluster", "HAC"}
        How standard errors are estimated. "HC0" and "cluster" are the robust errors of R's coxph,
        which have no small-sample factor. Where a subject has several events, cluster by subject.

    Attributes
    ----------
    coef_, intercept_ (hazard), coef_names_, n_features_in_, feature_names_in_
    concordance_, n_events_
    rank_ : int
        The number of independent coefficients.
    n_iter_, separated_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
    >>> model = lw.fit("Surv(progression, seen) ~ bmi + strata(sex)", data, lw.Cox())
    >>> model.coef_table()[["estimate", "std_error"]].round(3)
            estimate  std_error
    column
    bmi        -0.13      0.015
    """

    _: KW_ONLY
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    max_iter: int = 200
    n_jobs: int | None = None

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _intercept_names(self, classes: Any) -> list[str]:
        return []

    def _combinations(self, X: AnyMatrix) -> AnyMatrix:
        return (X.toarray() if sp.issparse(X) else X) - self._sums.mean_row

    @property
    def _sums(self) -> PartialSums:
        return cast(PartialSums, self._result.partial_sums)

    @property
    def _deviance(self) -> float:
        return float(self._sums.partial_deviances[0])

    def _fit(self, problem: Problem) -> FitResult:
        if self.cov_type in ("HC2", "HC3"):
            raise InputError(f"Cox has no {self.cov_type} errors. Use HC0.")
        weighting = Weighting.of(problem, self.weight_type, self.cov_type, self.lags)
        if weighting.cov_type == "HC3":
            weighting = weighting._replace(cov_type="HC0")
        problem, whole = weighting.problem, weighting.problem.rows
        repeats = weighting.repeats and not whole.weight_summary()[0]
        family = replace(cast(Hazards, problem.family), repeats=repeats)
        check_matrix_size(min(whole.n_columns, len(whole)))
        rows = _as_compared(whole, family.risk_sets(whole.batch))
        max_iter = integer("max_iter", self.max_iter, 1)
        fit = maximum_likelihood(rows, family, True, max_iter, problem.unit_free)
        loss = cast(PartialLikelihood, fit.likelihood)

        def cause() -> str:
            names = listing(problem.terms.column_names[j] for j in involved_columns(fit))
            return eventless_levels(problem) or f"{names} can put the events in perfect order."

        estimates = _without_intercept(likelihood_estimates(fit))
        estimates = self._with_covariance(weighting, rows, fit, estimates, None)
        remedy = f"Merge levels, or use a penalty ({either('CoxLasso', '--method cox-lasso')})."
        caution = self._review(problem, fit, estimates, cause, remedy)
        mean = column_means(whole.batch, np.arange(whole.n_columns))
        null = loss.evaluate(fit.working_set[:0], np.zeros((1, 1, 1))).losses[0]
        deviances = 2 * rows.total_weight * np.array([fit.maximum.loss, null])
        follow_up = loss.sets.follow_up
        sums = PartialSums(
            deviances, loss.sets.saturated(), mean,
            follow_up.weights @ np.column_stack([follow_up.event, follow_up.time]),
            self._offset_sums(problem),
        )  # fmt: skip
        return FitResult.of(
            replace(problem, family=family),
            fit.coef[0],
            float(-fit.coef[0] @ mean),
            certificate=replace(certificate_of(fit), rank=len(fit.working_set)),
            partial_sums=sums,
            departures=self._departures(problem, fit, proportional_hazards, 1),
            assumptions=weighting.assumptions(caution),
            inference=inference_of(fit, estimates, weighting),
            nested_deviances=self._nested(problem, rows, family),
        )

    def _robust(
        self, estimates: Estimates, fit: LikelihoodFit, rows: DataSource, weighting: Weighting,
        scores: Any,
    ) -> Estimates:  # fmt: skip
        """Each row's part in the gradient takes the place of its columns times its residual."""
        loss, batch = cast(PartialLikelihood, fit.likelihood), rows.batch
        check_memory(2 * len(batch) * len(fit.working_set), "Robust errors", "Use fewer columns.")
        residuals = loss.score_residuals(fit.working_set, fit.maximum.theta).T
        loading = np.linalg.solve(fit.to_original[1:, 1:], estimates.loading[estimates.kept])
        clusters = None if batch.clusters is None else batch.clusters[batch.index]
        by_row = MemorySource(Rows(residuals @ loading, batch.y, batch.weights, clusters=clusters))
        ones = np.ones(len(batch))
        parts = Scores.of(ones[:, None], ones, batch.weights, weighting.repeats)
        sandwich = weighting.sandwich._replace(is_corrected=False)
        identity = np.eye(loading.shape[1])
        return with_sandwich(estimates, by_row, [identity], None, lambda _: parts, sandwich)

    def test_proportional_hazards(self) -> pd.DataFrame:
        """Test whether each term's hazard ratio stays the same over time.

        It is the score test of R's cox.zph, against a drift with the Kaplan-Meier curve. For a
        factor that fails it, use `strata()`.

        Returns
        -------
        pandas.DataFrame
            A row for each term and one for them all, with the chi-squared `statistic`, its `df`
            and its `p_value`. A small p-value speaks against proportional hazards.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi + bp", data)
        >>> model.test_proportional_hazards()["p_value"].round(2).to_dict()
        {'bmi': 0.33, 'bp': 0.07, '(all terms)': 0.16}
        """
        return self._departure_tests()

    def fit_statistics(self) -> pd.DataFrame:
        """Describe the whole fit in one row, with its test against the null model.

        Returns
        -------
        pandas.DataFrame
            It has `n`, `n_events`, `rank`, the `concordance`, the `deviance` and `null_deviance`,
            the likelihood-ratio test as `lr_statistic` and `lr_p_value`, the partial
            `log_likelihood`, `aic`, and a `bic` that counts the events.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> model.fit_statistics()[["n_events", "concordance"]].round(2)
           n_events  concordance
        0     309.0         0.66
        """
        sums, survival = self._sums, survival_of(self._result)
        deviance, null = sums.partial_deviances
        log_likelihood = sums.saturated - deviance / 2
        repeats = self._assumptions.weight_type == "frequency"
        n_events = sums.follow_up_sums[0] if repeats else survival.n_events
        row = {
            "n": self._inference.size.n, "n_events": n_events, "rank": self.rank_,
            "concordance": survival.concordance, "deviance": deviance, "null_deviance": null,
            "lr_statistic": np.nan, "lr_p_value": np.nan, "log_likelihood": log_likelihood,
            "aic": 2 * self.rank_ - 2 * log_likelihood,
            "bic": np.log(n_events) * self.rank_ - 2 * log_likelihood,
        }  # fmt: skip
        return self._by_target(
            lambda *_: pd.DataFrame([self._overall(null - deviance, self.rank_, row)])
        )

    @documented
    def test_against(self, smaller: "Cox") -> pd.DataFrame:
        """Test by the likelihood ratio whether this model fits better than a smaller one.

        Returns
        -------
        pandas.DataFrame
            One row, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi + bp", data)
        >>> smaller = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> model.test_against(smaller)["statistic"].round(1).item()
        3.5
        """
        self._check_comparable(smaller)
        mine, theirs = (
            [*each._sums.follow_up_sums, each._sums.partial_deviances[1]]
            for each in (self, smaller)
        )
        offsets = any(each._result.roles.offset for each in (self, smaller))
        is_same = np.allclose(mine[: 3 - offsets], theirs[: 3 - offsets], 1e-9, 0)
        gain = smaller._deviance - self._deviance
        self._check_nested(smaller, bool(is_same), gain >= -1e-8 * self._inference.size.n)
        test = self._test_of_gain(gain, self.rank_ - smaller.rank_)
        return self._by_target(lambda *_: pd.DataFrame([test]))

    @documented
    def predict_interval(
        self, X: Table, level: float = 0.95, *, unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict each row's hazard over the average row's, with a confidence interval.

        Returns
        -------
        pandas.DataFrame
            The `prediction` of each row, and its interval from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> lw.fit("Surv(progression, seen) ~ bmi", data).predict_interval(data[:1]).round(2)
           prediction  lower  upper
        0        0.48   0.41   0.57
        """
        scores, design = self._scores(X, unknown_levels, offset), self._encode(X, unknown_levels)

        def build(estimates: Estimates, _: int) -> pd.DataFrame:
            margin = estimates.quantile(level) * self._std_errors(estimates, design)
            ends = {"prediction": scores, "lower": scores - margin, "upper": scores + margin}
            return pd.DataFrame(ends, row_index(X)).apply(self._result.family.inverse_link)

        return self._by_target(build)

    @documented
    def diagnostics(
        self, X: Table, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Give the events that each fitted row should have had, and its residuals.

        Parameters
        ----------
        X (fitted)
        y (optional)

        Returns
        -------
        pandas.DataFrame
            The `fitted` number of events over the row's follow-up, the martingale `residual`,
            which is its own events less that, and the `deviance` residual.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes").assign(seen=lambda d: d["s6"] > 85)
        >>> model = lw.fit("Surv(progression, seen) ~ bmi", data)
        >>> round(float(model.diagnostics(data)["fitted"].sum()))
        309
        """
        X, y, sample_weight, offset = self._fitted_rows(X, y, sample_weight, offset)
        scores = self._scores(X, None, offset)
        follow_up = read_follow_up(self._result.roles.follow_up(X, y), len(scores))
        weights = self._fitted_weights(X, sample_weight, len(scores))
        used = np.flatnonzero(weights)
        repeats = self._assumptions.weight_type == "frequency" and not (weights % 1).any()
        sets = RiskSets(replace(follow_up, weights=weights).take(used), repeats)
        drift = abs(sets.deviance(scores[used]) - self._deviance)
        self._check_same_rows(weights, drift <= 1e-6 * weights.sum())
        table = pd.DataFrame(hazard_residuals(sets, scores[used]), used).reindex(range(len(scores)))
        return table if (index := row_index(X)) is None else table.set_axis(index)


def _as_compared(source: DataSource, sets: RiskSets) -> DataSource:
    """Keep what the likelihood can see, so that the rank of the columns is its rank.

    That is the rows which are ever at risk, and how each differs from those that it can meet.
    """
    rows = source.batch
    if sets.n_blocks == 1:
        return source if sets.is_at_risk.all() else source.part(rows.index[sets.is_at_risk])
    check_memory(len(rows) * rows.n_columns, "A fit with strata", "Use fewer columns.")
    rows, blocks = rows.subset(rows.index[sets.is_at_risk]), sets.blocks[sets.is_at_risk]
    X = rows.matrix()
    X = np.asarray(X.toarray() if sp.issparse(X) else X, np.float64)
    within = X - X[np.unique(blocks, return_index=True)[1]][blocks]
    within += X[0]  # which keeps the size of the rounding
    found = rows.with_design(within, rows.rounding)
    found.clusters = None if rows.clusters is None else rows.clusters[rows.index]
    return MemorySource(found)


def _without_intercept(estimates: Estimates) -> Estimates:
    return replace(
        estimates, values=estimates.values[1:], loading=estimates.loading[1:, 1:],
        kept=estimates.kept[1:] - 1, n_intercepts=0, nulls=estimates.nulls[:, 1:],
    )  # fmt: skip
