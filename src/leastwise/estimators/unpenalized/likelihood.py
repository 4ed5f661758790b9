"""The covariance of a maximum of the likelihood, and what is said where there is none."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, InputError, collecting, listing, warn
from leastwise.core.families import Family
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.terms import Terms
from leastwise.core.types import Vector
from leastwise.data.formulas.offset import GIVEN
from leastwise.estimators.unpenalized.inferential import (
    Inferential,
    review_clusters,
    warn_of_dependence,
)
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.estimates import Estimates, test_result
from leastwise.inference.likelihood import robust_estimates
from leastwise.inference.nested import NestedDeviances
from leastwise.inference.sandwich import Scores
from leastwise.inputs.problem import Problem
from leastwise.results.result import Inference
from leastwise.results.sections import (
    Certificate,
    Departures,
)
from leastwise.solvers.likelihood.fit import LikelihoodFit, maximum_likelihood

_CHEAP = 1e9  # operations, for which a saved model is given its sequential tests
_MOST_DEPARTURES = 1000


class MaximumLikelihood(Inferential):
    def _with_covariance(
        self, weighting: Weighting, rows: DataSource, fit: LikelihoodFit, estimates: Estimates,
        scores: Any,
    ) -> Estimates:  # fmt: skip
        """Give classical estimates the errors of `cov_type`, and withhold any that do not hold."""
        problem = weighting.problem
        cov_type = weighting.cov_type
        n = weighting.size.n
        if cov_type is None or (not fit.maximum.converged and fit.diverging is None):
            estimates = replace(estimates, cov_sqrt=np.nan)
        elif cov_type != "classical" and n > len(fit.maximum.upper):
            estimates = self._robust(estimates, fit, rows, weighting, scores)
        intercepts = self._intercept_names(problem.family.classes)
        review_clusters(weighting, estimates, intercepts)
        if fit.diverging is not None:
            diverging = fit.diverging[-estimates.loading.shape[1] :]  # Cox has shed its intercept
            blind = [each for each in (estimates.blind, diverging) if each is not None]
            estimates = replace(estimates, blind=orth(np.hstack(blind), 1e-3))
        rank = len(fit.factorization.kept) + len(intercepts)
        warn_of_dependence(problem, fit.factorization.unidentified, rank)
        return estimates

    def _robust(
        self, estimates: Estimates, fit: LikelihoodFit, rows: DataSource, weighting: Weighting,
        scores: Callable[[Rows], Scores],
    ) -> Estimates:  # fmt: skip
        return robust_estimates(estimates, fit, rows, weighting.sandwich, scores)

    def _departures(
        self, problem: Problem, fit: LikelihoodFit,
        tests: Callable[[LikelihoodFit, Terms], pd.DataFrame], n_copies: int,
    ) -> Departures | None:  # fmt: skip
        """Test the model against one with so many more copies of its coefficients."""
        is_wanted = fit.maximum.converged and not problem.only_scored
        if not (is_wanted and 0 < n_copies * len(fit.working_set) <= _MOST_DEPARTURES):
            return None
        return Departures(tests(fit, problem.terms))

    def _departure_tests(self) -> pd.DataFrame:
        if (departures := self._result.departures) is None:
            raise InputError(
                "This test needs a fit that reached its maximum, with a predictor and, if it is "
                f"ordinal, three grades. It adds {_MOST_DEPARTURES:,} parameters at most."
            )
        if self._assumptions.cov_type in ("cluster", "HAC") or (
            self._inference.weighted and self._assumptions.weight_type == "sampling"
        ):
            warn(
                "This test takes the rows for independent, and their weights for exact. With "
                "clusters or sampling weights its p-values tend to be too small."
            )
        return departures.departure_tests.set_index("term")

    def _review(
        self, problem: Problem, fit: LikelihoodFit, estimates: Estimates, cause: Callable[[], str],
        remedy: str,
    ) -> str | None:  # fmt: skip
        """Warn if the maximum was not reached. If there is none, give that for the summary."""
        if fit.maximum.separation is not None:
            lost = "the coefficients are arbitrarily large and have no tests"
            intercepts = self._intercept_names(problem.family.classes)
            columns = np.array(intercepts + problem.terms.column_names)
            blind = estimates.is_blind_to(estimates.loading).reshape(-1, len(columns))
            if fit.diverging is not None and not blind.all():
                lost = (
                    f"the coefficients of {listing(columns[blind.any(axis=0)])} are arbitrarily "
                    "large and have no tests. The other tests hold"
                )
            caution = f"{cause()} The likelihood has no maximum, so {lost}. {remedy}"
            warn(caution)
            return caution
        if not fit.maximum.converged:
            warn(
                f"Newton's method did not converge in max_iter={self.max_iter}: the mean loss may "
                f"be {fit.maximum.gap:.3g} above its minimum, so there are no tests. Raise "
                "max_iter.",
                ConvergenceWarning,
            )
        return None

    def _offset_sums(self, problem: Problem) -> list[float] | None:
        """Give sums that tell apart offsets which came as numbers, and so have no name."""
        if problem.roles.offset is None or problem.roles.offset.name != GIVEN:
            return None
        rows = problem.rows.batch
        return [float(rows.offset @ each) for each in (rows.offset, rows.y)]

    def _nested(self, problem: Problem, rows: DataSource, family: Family) -> NestedDeviances:
        """Prepare to give the deviance of the first term, of the first two, and so on."""
        if problem.only_scored:
            return NestedDeviances()
        widths = problem.terms.sizes.cumsum()
        settings = (self.fit_intercept, self.max_iter, True)

        def deviances() -> Vector:
            fits = (maximum_likelihood(rows.leading(int(k)), family, *settings) for k in widths)
            with collecting():
                return np.array([2 * rows.total_weight * fit.maximum.loss for fit in fits])

        work = len(widths) * (1e7 + len(rows) * (rows.n_columns * family.n_scores + 10) ** 2)
        return NestedDeviances(deviances, rows.in_memory and work < _CHEAP)

    def _test_of_gain(self, gain: float, df: int) -> dict[str, float]:
        """Test a fall in deviance."""
        return test_result(max(gain, 0.0) if df > 0 else np.nan, df, np.inf)

    @property
    def _has_likelihood(self) -> bool:
        """Whether falls in its deviance have their usual distribution."""
        return self._assumptions.cov_type == "classical" and self._result.absorption is None

    def _overall(self, gain: float, df: int, row: dict[str, Any]) -> dict[str, Any]:
        """Fill in the test against the null model. Under sampling weights, only Wald's holds.

        With absorbed effects it is Wald's test of the coefficients, which leaves the effects in.
        """
        if self._result.absorption is not None:
            test = self._inference.estimates[0].overall_test()
        elif self._assumptions.weight_type != "sampling":
            test = self._test_of_gain(gain, df)
        else:
            test = self._inference.estimates[0].overall_test()
            row = row | dict.fromkeys(("log_likelihood", "aic", "bic"), np.nan)
        return row | {"lr_statistic": test["statistic"], "lr_p_value": test["p_value"]}

    @property
    def _deviance(self) -> float:
        sums = self._result.class_likelihood or self._result.mean_likelihood
        assert sums is not None
        return sums.deviance

    @documented
    def term_tests(self, sequential: bool = False) -> pd.DataFrame:
        """Test each whole term by Wald's method or, in sequence, by the fall in deviance.

        Sequential tests refit the leading terms, as R's `anova` does. With robust errors or
        Firth's method, they too are Wald's.

        Returns
        -------
        pandas.DataFrame
            A row for each term, with the `statistic`, its degrees of freedom and its `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data, lw.GLM("gamma"))
        >>> model.term_tests()["statistic"].round(1).to_dict()
        {'bmi': 120.0, 'bp': 32.5}
        """
        table = super().term_tests(sequential).drop(columns="sum_squares", errors="ignore")
        if not (sequential and self._has_likelihood and len(table)):
            return table
        deviances = self._result.nested_deviances()
        null = self.fit_statistics()["null_deviance"]
        if abs(deviances[-1] - self._deviance) > 1e-6 * null.item() + 1e-9:
            raise InputError("The data has changed since the model was fitted. Fit it again.")
        gains = -np.diff([null.item(), *deviances])
        return pd.DataFrame(list(map(self._test_of_gain, gains, table["df"])), table.index)


def certificate_of(fit: LikelihoodFit) -> Certificate:
    maximum = fit.maximum
    separated = maximum.separation is not None
    return Certificate(n_iter=maximum.n_iter, rank=len(maximum.upper), separated=separated)


def inference_of(fit: LikelihoodFit, estimates: Estimates, weighting: Weighting) -> Inference:
    is_weighted = weighting.problem.rows.is_weighted
    return Inference([estimates], weighting.size, is_weighted, fit.factorization.correlations)
