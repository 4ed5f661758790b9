"""Logistic regression by maximum likelihood, with its inference."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing
from leastwise.core.families import family_of_classes
from leastwise.core.limits import check_matrix_size
from leastwise.core.options import either, option
from leastwise.core.path import dense_path
from leastwise.core.types import Array, Indices, Table
from leastwise.data.columns.frames import label
from leastwise.estimators.base import Passes
from leastwise.estimators.unpenalized.class_likelihood import ClassModel
from leastwise.estimators.unpenalized.inferential import row_index
from leastwise.estimators.unpenalized.likelihood import (
    certificate_of,
    inference_of,
)
from leastwise.estimators.unpenalized.weighting import Weighting
from leastwise.inference.estimates import Estimates
from leastwise.inference.likelihood import (
    class_scores,
    explain_separation,
    likelihood_estimates,
)
from leastwise.inference.nested import NestedDeviances
from leastwise.inputs.arguments import integer
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import ClassLikelihood
from leastwise.solvers.likelihood.fit import maximum_likelihood
from leastwise.tuning.scoring import mean_deviance


@documented
@dataclass(eq=False, repr=False)
class Logistic(ClassModel):
    """Fit logistic regression for two or more classes, with tests and intervals.

    It maximises the likelihood of::

        log(P(class k) / P(reference)) = intercept_k + x @ coef_k

    If columns separate the classes, there is no maximum. The fit then warns, names the
    columns, and gives finite coefficients. Those that would grow without end have no tests.
    `firth=True` or `LogisticLasso` mends that. For proportions, use `GLM("binomial")`.

    Parameters
    ----------
    reference : str or number
        The class that the others are compared with, by default the first. With two classes,
        the tables follow it, while `coef_` still favours `classes_[1]`.
    firth : bool
        For two classes, add half the log determinant of the information to the
        log-likelihood. That keeps the coefficients finite, and removes most of their bias.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    reference_ : str or number
        The class that the others are compared with.
    rank_, n_iter_, separated_

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:breast-cancer")
    >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
    >>> model.coef_table()[["estimate", "std_error"]].round(2)
                 estimate  std_error
    column
    Intercept      -15.25       1.32
    mean radius      1.03       0.09
    """

    _: KW_ONLY
    reference: Any = None
    firth: bool = False
    cov_type: str = "classical"
    lags: int | None = None
    weight_type: str = "auto"
    fit_intercept: bool = True
    max_iter: int = 200
    n_jobs: int | None = None

    @property
    def _passes(self) -> Passes:
        return "memory" if self.firth else "several"

    def _order(self, classes: Array) -> Indices:
        """Give the classes' positions, with the reference first."""
        names = [label(each) for each in classes]
        if self.reference is None:
            return np.arange(len(names))
        if label(self.reference) not in names:
            raise InputError(
                f"reference={self.reference!r} is not a class. They are {listing(names)}."
            )
        first = names.index(label(self.reference)) * (len(names) > 2)
        return np.append(first, np.delete(np.arange(len(names)), first))

    def _with_reference_first(self, problem: Problem) -> Problem:
        """Of two classes, model the one that is not the reference, unless in a comparison."""
        classes = np.asarray(problem.family.classes)
        is_second = len(classes) == 2 and label(self.reference) == label(classes[1])
        if self.reference is None or not is_second or problem.unit_free:
            return problem
        if problem.roles.positive_class is not None:
            raise InputError(
                f"{self.reference!r} is both the reference and the positive class. Choose one."
            )
        rows = problem.rows.recoded(np.array([1, 0]), 2)
        return replace(problem, rows=rows, family=family_of_classes(classes[::-1]))

    def _fit(self, problem: Problem) -> FitResult:
        weighting = Weighting.of(
            self._with_reference_first(problem), self.weight_type, self.cov_type, self.lags
        )
        problem = weighting.problem
        classes = np.asarray(problem.family.classes)
        n_classes = problem.n_classes
        order = self._order(classes)
        names = [label(each) for each in classes[order]]
        if n_classes > 2 and (self.firth or self.cov_type in ("HC2", "HC3")):
            raise InputError(f"firth, HC2 and HC3 are for two classes, and there are {n_classes}.")
        rows = problem.rows.recoded(order, n_classes)
        family = family_of_classes(classes[order], True)
        check_matrix_size(min(rows.n_columns, len(rows)) * (n_classes - 1))
        max_iter = integer("max_iter", self.max_iter, 1)
        fit = maximum_likelihood(
            rows, family, self.fit_intercept, max_iter, problem.unit_free, self.firth
        )
        maximum, weight = fit.maximum, rows.total_weight
        estimates = self._with_covariance(
            weighting, rows, fit, likelihood_estimates(fit), class_scores(fit, weighting.repeats)
        )
        cause = partial(explain_separation, fit, problem.terms.column_names, names)
        firth = f"{option('firth', True)} or " * (n_classes == 2)
        remedy = f"Use {firth}a penalty ({either('LogisticLasso', '--method logistic-lasso')})."
        caution = self._review(problem, fit, estimates, cause, remedy)
        null_deviance = None
        if rows.has_offset:
            null = dense_path(np.zeros((1, rows.n_columns)), fit.likelihood.null)
            null_deviance = weight * float(mean_deviance(family, rows, null)[0])
        sums = ClassLikelihood(
            reference=classes[order[0]],
            deviance=2 * weight * maximum.loss,
            class_weights=problem.rows.class_weights(n_classes),
            null_deviance=null_deviance,
            offset_sums=self._offset_sums(problem),
        )
        model = (
            np.insert(each, order[0], 0.0, axis=0) if n_classes > 2 else each
            for each in (fit.coef, fit.intercept)
        )
        return FitResult.of(
            problem,
            *model,
            certificate=certificate_of(fit),
            class_likelihood=sums,
            assumptions=weighting.assumptions(caution),
            inference=inference_of(fit, estimates, weighting),
            nested_deviances=NestedDeviances()
            if self.firth
            else self._nested(problem, rows, family),
        )

    def _parameters(self) -> pd.Index:
        columns = super()._parameters()
        if len(self._classes) == 2:
            return columns
        return pd.MultiIndex.from_product(
            [self._classes[self._order(self._classes)[1:]], columns], names=["class", "column"]
        )

    def _owners(self) -> Indices:
        return np.tile(super()._owners(), len(self._classes) - 1)

    @documented
    def predict_interval(
        self,
        X: Table,
        level: float = 0.95,
        *,
        unknown_levels: str | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Predict probabilities, with intervals that are made on the log-odds scale.

        Returns
        -------
        pandas.DataFrame
            The `probability` of the positive class, and its interval from `lower` to `upper`. With
            more than two classes, each class has those three columns.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.predict_interval(data[:1]).round(3)
           probability  lower  upper
        0        0.966  0.931  0.984
        """
        probabilities = np.exp(self._log_probabilities(X, unknown_levels, offset))
        design = self._encode(X, unknown_levels)
        order = self._order(self._classes)

        def build(estimates: Estimates, _: int) -> pd.DataFrame:
            tables = {}
            for k in range(len(order)) if len(order) > 2 else [1]:
                rest = np.delete(probabilities, k, axis=1).sum(axis=1) + 1e-300
                slopes = np.where(order[1:] == k, 1.0, -probabilities[:, order[1:]] / rest[:, None])
                margin = estimates.quantile(level) * self._std_errors(estimates, design, slopes)
                odds = np.log(probabilities[:, k] + 1e-300) - np.log(rest)
                columns = {
                    "probability": probabilities[:, k],
                    "lower": expit(odds - margin),
                    "upper": expit(odds + margin),
                }
                tables[self._classes[k]] = pd.DataFrame(columns, index=row_index(X))
            return pd.concat(tables, axis=1) if len(order) > 2 else tables[self._classes[1]]

        return self._by_target(build)
