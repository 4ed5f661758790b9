"""What `Logistic` and `GLM` share: the covariance of a maximum, and what is said without one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import orth

from leastwise.core.docstrings import documented
from leastwise.core.errors import ConvergenceWarning, listing, warn
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.data.offset import GIVEN
from leastwise.estimators.problem import Problem
from leastwise.estimators.unpenalized.inferential import (
    Inferential,
    warn_of_dependence,
    warn_of_nested_columns,
)
from leastwise.inference.estimates import Estimates
from leastwise.inference.likelihood import robust_estimates
from leastwise.inference.sandwich import Scores
from leastwise.solvers.likelihood.fit import LikelihoodFit


class MaximumLikelihood(Inferential):
    def _with_covariance(
        self, problem: Problem, rows: DataSource, fit: LikelihoodFit, estimates: Estimates,
        scores: Callable[[Rows], Scores], n: float,
    ) -> Estimates:  # fmt: skip
        """Give classical estimates the errors of `cov_type`, and withhold any that do not hold."""
        if not fit.maximum.converged and fit.diverging is None:
            estimates = replace(estimates, cov_sqrt=np.nan)
        elif self.cov_type != "classical" and n > len(fit.maximum.upper):
            estimates = robust_estimates(estimates, fit, rows, self.cov_type, scores, n)
        warn_of_nested_columns(problem, estimates, self.fit_intercept)
        if fit.diverging is not None:
            blind = [each for each in (estimates.blind, fit.diverging) if each is not None]
            estimates = replace(estimates, blind=orth(np.hstack(blind), 1e-3))
        rank = len(fit.factorization.kept) + self.fit_intercept
        warn_of_dependence(problem, fit.factorization.unidentified, rank)
        return estimates

    def _review(
        self, problem: Problem, fit: LikelihoodFit, estimates: Estimates, cause: Callable[[], str],
        remedy: str,
    ) -> str | None:  # fmt: skip
        """Warn if the maximum was not reached. If there is none, give that for the summary."""
        if fit.maximum.separation is not None:
            lost = "the coefficients are arbitrarily large and have no tests"
            columns = np.array(["Intercept"] * self.fit_intercept + problem.terms.column_names)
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

    def _offset_sums(self, problem: Problem) -> dict[str, list[float]]:
        """Give sums that tell apart offsets which came as numbers, and so have no name."""
        if problem.roles.offset is None or problem.roles.offset.name != GIVEN:
            return {}
        rows = problem.rows.batch
        return {"offset_sums": [float(rows.offset @ each) for each in (rows.offset, rows.y)]}

    @property
    def _deviance(self) -> float:
        return float(self._result.state["deviance"])

    @documented
    def term_tests(self, sequential: bool = False) -> pd.DataFrame:
        """Test each whole term by Wald's method.

        For a likelihood-ratio test, use `test_against`.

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
        return super().term_tests(sequential).drop(columns="sum_squares")
