"""Proportional odds for ordered classes, with its inference."""

from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import expit

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing
from leastwise.core.families import Graded
from leastwise.core.limits import check_matrix_size
from leastwise.core.options import either
from leastwise.core.types import AnyMatrix, Array, Table
from leastwise.data.columns.frames import label
from leastwise.estimators.base import Passes
from leastwise.estimators.unpenalized.class_likelihood import ClassModel
from leastwise.estimators.unpenalized.inferential import row_index
from leastwise.estimators.unpenalized.likelihood import certificate_of, inference_of
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.departures import proportional_odds
from leastwise.inference.estimates import Estimates
from leastwise.inference.likelihood import involved_columns, likelihood_estimates
from leastwise.inference.sandwich import Scores
from leastwise.inputs.arguments import integer
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import ClassLikelihood, Grades
from leastwise.solvers.graded_likelihood import GradedLikelihood
from leastwise.solvers.likelihood.fit import maximum_likelihood


def _cut_names(classes: Any) -> list[str]:
    return [f"{label(low)}|{label(high)}" for low, high in pairwise(classes)]


@documented
@dataclass(eq=False, repr=False)
class Ordinal(ClassModel):
    """Fit proportional odds to ordered classes, with tests and intervals.

    It maximises the likelihood of::

        logit P(grade k or lower) = cutpoint_k - x @ coef

    So a positive coefficient favours the higher grades. The order is that of numbers, of an
    ordered categorical, or of `C(y, levels=[...])` in a formula. Tables begin with the
    cutpoints, which are named as in "low|medium". "HC2" and "HC3" are not available.

    Attributes
    ----------
    classes_
    grades_ : ndarray
        The classes from the lowest to the highest. `classes_` is sorted, as in scikit-learn.
    coef_ : ndarray of shape (1, n_columns)
        The coefficients, which all the grades share.
    intercept_ : ndarray
        It is 0, as the cutpoints take its place. With two grades it is minus the cutpoint.
    cutpoints_ : ndarray
        The cutpoint between each two of `grades_`.
    coef_names_, n_features_in_, feature_names_in_
    rank_, n_iter_, separated_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> data["grade"] = data["progression"] // 120
    >>> model = lw.fit("grade ~ bmi", data, lw.Ordinal())
    >>> model.coef_table()[["estimate", "std_error"]].round(2)
            estimate  std_error
    column
    0|1         7.41       0.70
    1|2         9.92       0.78
    bmi         0.30       0.03
    """

    _: KW_ONLY
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    max_iter: int = 200
    n_jobs: int | None = None

    _family = Graded()
    fit_intercept = True
    firth = False

    @property
    def _passes(self) -> Passes:
        return "memory"

    def _intercept_names(self, classes: Any) -> list[str]:
        return _cut_names(classes)

    def _combinations(self, X: AnyMatrix) -> AnyMatrix:
        """Give the log-odds of passing the first cut."""
        return self._at_cut(X, -np.eye(1, len(self.cutpoints_)).repeat(X.shape[0], 0), None)

    @staticmethod
    def _at_cut(X: AnyMatrix, by_cut: Array, by_score: Array | None) -> AnyMatrix:
        X = X if by_score is None else sp.diags_array(by_score) @ X
        return (
            sp.hstack([sp.csr_array(by_cut), X], "csr")
            if sp.issparse(X)
            else np.hstack([by_cut, X])
        )

    def _fit(self, problem: Problem) -> FitResult:
        classes = np.asarray(problem.family.classes)
        if len(classes) > 2 and not problem.is_graded:
            name = problem.roles.response_name
            name = name if name.isidentifier() else f"`{name}`"
            formula = f"C({name}, levels=['lowest', ..., 'highest']) ~ ."
            raise InputError(
                f"The classes {listing(map(label, classes), 6)} have no known order. Give it "
                f"{either('by an ordered categorical, or ', '')}in a formula, as in {formula}"
            )
        if self.cov_type in ("HC2", "HC3"):
            raise InputError(f"Ordinal has no {self.cov_type} errors. Use HC1.")
        weighting = Weighting.of(problem, self.weight_type, self.cov_type, self.lags)
        problem, rows = weighting.problem, weighting.problem.rows
        if weighting.cov_type == "HC3":
            weighting = weighting._replace(cov_type="HC1")
        family, k = Graded(classes), len(classes) - 1
        check_matrix_size(min(rows.n_columns, len(rows)) + k)
        max_iter = integer("max_iter", self.max_iter, 1)
        fit = maximum_likelihood(rows, family, True, max_iter, problem.unit_free)

        def scores(_: Any) -> Scores:
            loss = cast(GradedLikelihood, fit.likelihood)
            residuals = loss.cut_residuals(fit.working_set, fit.maximum.theta)
            return Scores.of(residuals, np.ones(len(rows)), rows.batch.weights, weighting.repeats)

        def cause() -> str:
            names = listing(problem.terms.column_names[j] for j in involved_columns(fit))
            return f"Separation: {names} can set some grades apart perfectly."

        estimates = self._with_covariance(weighting, rows, fit, likelihood_estimates(fit), scores)
        caution = self._review(problem, fit, estimates, cause, "Merge rare levels or grades.")
        signs = np.where(np.arange(len(estimates.values)) < k, -1.0, 1.0)
        estimates = replace(
            estimates, values=signs * estimates.values, nulls=signs * estimates.nulls,
            loading=signs[:, None] * estimates.loading,
        )  # fmt: skip
        null_deviance = None
        if rows.has_offset:
            null = maximum_likelihood(rows.leading(0), family, True, max_iter, False)
            null_deviance = 2 * rows.total_weight * null.maximum.loss
        result = FitResult.of(
            problem,
            fit.coef,
            fit.intercept if k == 1 else 0.0,
            certificate=certificate_of(fit),
            class_likelihood=ClassLikelihood(
                2 * rows.total_weight * fit.maximum.loss, rows.class_weights(k + 1),
                null_deviance, self._offset_sums(problem),
            ),
            grades=Grades(classes, -fit.intercept),
            departures=self._departures(problem, fit, proportional_odds, k - 1),
            assumptions=weighting.assumptions(caution),
            inference=inference_of(fit, estimates, weighting),
            nested_deviances=self._nested(problem, rows, family),
        )  # fmt: skip
        return result if k == 1 else replace(result, family=Graded(classes, -fit.intercept))

    def test_proportional_odds(self) -> pd.DataFrame:
        """Test whether each term has the same coefficients at every cutpoint.

        It is the score test, which takes the rows for independent. On many rows it finds
        departures that hardly matter, and `compare` shows whether `Logistic` predicts better.

        Returns
        -------
        pandas.DataFrame
            A row for each term and one for them all, with the chi-squared `statistic`, its `df`
            and its `p_value`. A small p-value speaks against proportional odds.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> data["grade"] = data["progression"] // 120
        >>> model = lw.fit("grade ~ bmi + bp", data, lw.Ordinal())
        >>> model.test_proportional_odds()["p_value"].round(2).to_dict()
        {'bmi': 0.51, 'bp': 0.12, '(all terms)': 0.27}
        """
        return self._departure_tests()

    @documented
    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the odds of a higher grade for one more unit of each column.

        Returns
        -------
        pandas.DataFrame
            The `odds_ratio` of each coefficient, and its interval from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> data["grade"] = data["progression"] // 120
        >>> lw.fit("grade ~ bmi", data, lw.Ordinal()).odds_ratios().round(2)
                odds_ratio  lower  upper
        column
        bmi           1.35   1.28   1.42
        """
        return super().odds_ratios(level).tail(len(self.coef_names_))

    @documented
    def predict_interval(
        self, X: Table, level: float = 0.95, *, unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Predict each grade's probability, with an interval that is made on the log-odds scale.

        Returns
        -------
        pandas.DataFrame
            For each grade, the `probability` and its interval from `lower` to `upper`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> data["grade"] = data["progression"] // 120
        >>> model = lw.fit("grade ~ bmi", data, lw.Ordinal())
        >>> model.predict_interval(data[:1])[2].round(2)
           probability  lower  upper
        0         0.44   0.36   0.52
        """
        family = Graded(self._classes, self.cutpoints_)
        scores = self._scores(X, unknown_levels, offset) - self.intercept_
        chances, slopes = family.inverse_link(scores), family.mean_slopes(scores)
        design = self._encode(X, unknown_levels)

        def build(estimates: Estimates, _: int) -> pd.DataFrame:
            tables = {}
            for k, grade in enumerate(self._classes):
                chance = chances[:, k] + 1e-300
                rest = np.delete(chances, k, axis=1).sum(axis=1) + 1e-300
                by_cut = slopes[:, k] / (chance * rest)[:, None]
                errors = estimates.std_errors(self._at_cut(design, -by_cut, by_cut.sum(axis=1)))
                odds, margin = np.log(chance) - np.log(rest), estimates.quantile(level) * errors
                ends = {"lower": expit(odds - margin), "upper": expit(odds + margin)}
                tables[grade] = pd.DataFrame({"probability": chances[:, k]} | ends, row_index(X))
            return cast(pd.DataFrame, pd.concat(tables, axis=1))

        return self._by_target(build)
