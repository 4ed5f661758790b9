"""Logistic regression by maximum likelihood, with its inference."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from leastwise.core.errors import ConvergenceWarning, InputError, listing, warn
from leastwise.core.limits import check_factor_size
from leastwise.core.rows import Rows
from leastwise.core.types import Indices, Table
from leastwise.data.arrays import as_column
from leastwise.data.frames import class_codes, label
from leastwise.estimators.arguments import integer
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.inferential import (
    Inferential,
    check_cov_type,
    row_index,
    warn_of_dependence,
    warn_of_nested_columns,
)
from leastwise.estimators.problem import Problem
from leastwise.inference.counts import SampleSize, notice_large_counts
from leastwise.inference.estimates import Estimates, test_result
from leastwise.inference.influence import class_residuals, logistic_influence
from leastwise.inference.log_odds import explain_separation, log_odds_estimates, robust_log_odds
from leastwise.inference.sandwich import unit_leverage
from leastwise.solvers.logistic.fit import LogisticFit, fit_logistic


class Logistic(Inferential, Classifier):
    """Maximise the likelihood of log(P(class k) / P(reference)) = intercept_k + x @ coef_k.

    If columns separate the classes, the maximum does not exist. The fit then warns, names them,
    gives finite coefficients and no tests. Use `firth=True`, or `LogisticLasso`.

    Parameters
    ----------
    reference : the class that the others are compared with; by default the first. With two
        classes the coefficients always favour `classes_[1]`: use `lw.fit(positive_class=)`.
    firth : for two classes, add half the log determinant of the information. That keeps the
        coefficients finite, and removes most of their bias.
    cov_type : as in `LinearRegression`. "HC2" and "HC3" need two classes.

    Attributes
    ----------
    coef_, intercept_, coef_names_, classes_, reference_, rank_, n_iter_, separated_
    """

    def __init__(
        self, *, reference: Any = None, firth: bool = False, cov_type: str = "classical",
        fit_intercept: bool = True, max_iter: int = 200, n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self.reference = reference
        self.firth = firth
        self.cov_type = cov_type
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: Any, sample_weight: Any = None, *, clusters: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame. Weights count as repeated rows."""
        return self._learn(X, y, sample_weight, clusters=clusters)

    def _order(self) -> Indices:
        """Give the classes' positions, with the reference first."""
        names = [label(each) for each in self.classes_]
        if self.reference is not None and label(self.reference) not in names:
            raise InputError(
                f"reference={self.reference!r} is not a class. They are {listing(names)}."
            )
        first = (
            0 if self.reference is None or len(names) == 2 else names.index(label(self.reference))
        )
        return np.append(first, np.delete(np.arange(len(names)), first))

    def _fit(self, problem: Problem) -> None:
        check_cov_type(self.cov_type, problem)
        order, n_classes = self._order(), len(self.classes_)
        if n_classes > 2 and (self.firth or self.cov_type in ("HC2", "HC3")):
            raise InputError(f"firth, HC2 and HC3 are for two classes, and there are {n_classes}.")
        if (
            n_classes == 2
            and label(self.reference) == label(self.classes_[1])
            and self.reference is not None
        ):
            first, second = map(label, self.classes_)
            warn(
                f"With two classes, reference={self.reference!r} changes nothing: the coefficients "
                f"are the log-odds of {second!r} against {first!r}. For the reverse, pass "
                f"positive_class={first!r} to lw.fit."
            )
        rows = problem.rows.recoded(order, n_classes)
        check_factor_size(min(rows.n_columns, len(rows)) * (n_classes - 1))
        max_iter = integer("max_iter", self.max_iter, 1)
        fit = fit_logistic(
            rows, n_classes, self.fit_intercept, self.firth, max_iter, problem.unit_free
        )
        notice_large_counts(rows)
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        if n_classes > 2:
            self.coef_ = np.insert(fit.coef, order[0], 0.0, axis=0)
            self.intercept_ = np.insert(fit.intercept, order[0], 0.0)
        self.reference_ = self.classes_[order[0]]
        self.n_iter_ = fit.maximum.n_iter
        self.separated_ = fit.maximum.separation is not None
        self.rank_ = len(fit.maximum.upper)
        self._counts = problem.rows.class_weights(n_classes)
        self._infer(rows, fit)
        warn_of_nested_columns(problem, self._estimates[0], self._centred)
        warn_of_dependence(problem, fit.factor.unidentified, len(fit.factor.kept) + self._centred)
        self._review(problem, fit)

    def _infer(self, rows: Rows, fit: LogisticFit) -> None:
        self._size = SampleSize.of(rows)
        self._weighted = rows.all_weights is not None
        self._deviance = 2 * rows.total_weight * fit.maximum.loss
        self._correlations = fit.factor.correlations
        estimates = log_odds_estimates(fit)
        self._leverage_loading = estimates.loading if len(self.classes_) == 2 else None
        if not fit.maximum.converged:
            estimates = replace(estimates, spread=np.nan)
        elif self.cov_type != "classical" and rows.total_weight > self.rank_:
            estimates = robust_log_odds(estimates, fit, rows, self.cov_type)
        self._estimates = [estimates]

    def _review(self, problem: Problem, fit: LogisticFit) -> None:
        """Warn if the maximum was not reached. The summary repeats a warning of separation."""
        self._caution = None
        if self.separated_:
            names = [label(each) for each in self.classes_[self._order()]]
            remedy = "Use firth=True or a penalty" if len(names) == 2 else "Use a penalty"
            self._caution = (
                f"{explain_separation(fit, problem.terms.column_names, names)} The likelihood has "
                "no maximum, so the coefficients are arbitrarily large and have no tests. "
                f"{remedy} (LogisticLasso, --method logistic-lasso)."
            )
            warn(self._caution)
        elif not fit.maximum.converged:
            warn(
                f"Newton's method did not converge in max_iter={self.max_iter}: the mean loss may "
                f"be {fit.maximum.gap:.3g} above its minimum, so there are no tests. Raise "
                "max_iter.",
                ConvergenceWarning,
            )

    def _parameters(self) -> pd.Index:
        columns = super()._parameters()
        if len(self.classes_) == 2:
            return columns
        return pd.MultiIndex.from_product(
            [self.classes_[self._order()[1:]], columns], names=["class", "column"]
        )

    def _owners(self) -> Indices:
        return np.tile(super()._owners(), len(self.classes_) - 1)

    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the odds for one more unit of each column, with its interval."""
        with np.errstate(over="ignore"):
            ratios = self.coef_table(level)[["estimate", "lower", "upper"]].apply(np.exp)
        return ratios.rename(columns={"estimate": "odds_ratio"})

    def fit_statistics(self) -> pd.DataFrame:
        """Give one row that describes the whole fit, with its test against the null model."""

        def build(*_: Any) -> pd.DataFrame:
            n, deviance, counts = self._size.n, self._deviance, self._counts
            null = (
                -2 * counts @ np.log(counts / n) if self._centred else 2 * n * np.log(len(counts))
            )
            test = self._likelihood_ratio(float(null), self._centred * (len(counts) - 1))
            row = {
                "n": n, "rank": self.rank_, "df_resid": n * (len(counts) - 1) - self.rank_,
                "deviance": deviance, "null_deviance": null, "pseudo_r2": 1 - deviance / null,
                "lr_statistic": test["statistic"], "lr_p_value": test["p_value"],
                "log_likelihood": -deviance / 2, "aic": deviance + 2 * self.rank_,
                "bic": deviance + np.log(n) * self.rank_,
            }  # fmt: skip
            return pd.DataFrame([row])

        return self._by_target(build)

    def _likelihood_ratio(self, deviance: float, rank: int) -> dict[str, float]:
        valid = not self.firth and self.rank_ > rank  # Firth's fit does not maximise the likelihood
        return test_result(
            max(deviance - self._deviance, 0.0) if valid else np.nan, self.rank_ - rank, np.inf
        )

    def test_against(self, smaller: "Logistic") -> pd.DataFrame:
        """Test by the likelihood ratio whether this model fits better than one nested in it."""
        self._check_comparable(smaller)
        if self.firth or smaller.firth:
            raise InputError("Firth fits do not maximise the likelihood. Use test() on the larger.")
        fits_worse = smaller._deviance >= self._deviance - 1e-8 * self._size.n
        self._check_nested(smaller, np.array_equal(self._counts, smaller._counts), fits_worse)
        return self._by_target(
            lambda *_: pd.DataFrame([self._likelihood_ratio(smaller._deviance, smaller.rank_)])
        )

    def term_tests(self, sequential: bool = False) -> pd.DataFrame:
        """Test each whole term by Wald's method. `test_against` gives a likelihood-ratio test."""
        return super().term_tests(sequential).drop(columns="sum_squares")

    def predict_interval(self, X: Table, level: float = 0.95) -> pd.DataFrame:
        """Give the probability of `classes_[1]`, with an interval made on the log-odds scale.

        With more classes, the columns are by class.
        """
        design = self._encode(X)
        chances = self.predict_proba(X)
        order = self._order()

        def build(estimates: Estimates, _: int) -> pd.DataFrame:
            tables = {}
            for k in range(len(order)) if len(order) > 2 else [1]:
                rest = np.delete(chances, k, axis=1).sum(axis=1) + 1e-300
                slopes = np.where(order[1:] == k, 1.0, -chances[:, order[1:]] / rest[:, None])
                margin = estimates.quantile(level) * self._std_errors(estimates, design, slopes)
                odds = np.log(chances[:, k] + 1e-300) - np.log(rest)
                columns = {
                    "probability": chances[:, k],
                    "lower": expit(odds - margin),
                    "upper": expit(odds + margin),
                }
                tables[self.classes_[k]] = pd.DataFrame(columns, index=row_index(X))
            return pd.concat(tables, axis=1) if len(order) > 2 else tables[self.classes_[1]]

        return self._by_target(build)

    def diagnostics(self, X: Table, y: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """Give each fitted row's probability and residuals.

        With two classes `fitted` is that of `classes_[1]`, and there are leverage and Cook's
        distance. With more, it is that of the row's own class.
        """
        X, y, sample_weight = self._fitted_rows(X, y, sample_weight)
        design, logs = self._encode(X), self.predict_log_proba(X)
        codes = class_codes(as_column(self._roles.target(X, y), "y", len(logs)), self.classes_)
        columns = class_residuals(logs, codes)
        weights = self._fitted_weights(X, sample_weight, len(logs))
        drift = abs(float(weights @ columns["deviance"] ** 2) - self._deviance)
        allowed = 1e-6 * self._size.n + 2 * float(np.sum(weights @ self._score_rounding(design)))
        self._check_same_rows(weights, drift <= allowed)
        if self._leverage_loading is not None:
            unit = unit_leverage(Rows(design, weights), self._leverage_loading)
            columns |= logistic_influence(
                columns["pearson"], np.exp(logs.sum(axis=1)) * unit, self.rank_
            )
        return pd.DataFrame(columns, index=row_index(X))
