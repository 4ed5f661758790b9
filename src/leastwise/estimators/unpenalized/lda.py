"""Linear discriminant analysis."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from leastwise.core.errors import InputError, listing, warn
from leastwise.core.types import Array, Matrix, Table
from leastwise.data.recoding import Restatement
from leastwise.estimators.arguments import integer, number, numbers
from leastwise.estimators.base import Classifier
from leastwise.estimators.problem import Problem
from leastwise.estimators.result import FitResult
from leastwise.inference.counts import SampleSize
from leastwise.solvers.discriminant import discriminate


@dataclass(eq=False, repr=False)
class LDA(TransformerMixin, Classifier):
    """Classify by Bayes' rule, with normal classes that share the covariance S.

    S is the pooled within-class scatter over n - K. If it is singular the fit warns, and works in
    its range. Unlike `Logistic` it copes with separated classes, and it is swayed by outliers.

    Parameters
    ----------
    priors : a probability for each of `classes_`. By default, their shares of the rows.
    shrinkage : from 0 to 1, how far correlations are drawn toward 0; or "auto" for the OAS
        estimate (Chen, Wiesel, Eldar and Hero, 2010). Use it with more columns than rows.
    n_components : keep this many discriminant coordinates, in `transform` and in prediction.

    Attributes
    ----------
    coef_, intercept_, coef_names_, classes_, priors_, means_, shrinkage_
    scalings_ : the discriminant directions (columns), of unit variance within classes.
    explained_variance_ratio_ : each direction's share of the variance between classes.
    """

    _: KW_ONLY
    priors: Any = None
    shrinkage: Any = None
    n_components: int | None = None
    n_jobs: int | None = None

    _fit_intercept, _passes, _takes_offset = True, "one", False

    def _fit(self, problem: Problem) -> FitResult:
        rows, n_classes, classes = (
            problem.rows,
            problem.n_classes,
            np.asarray(problem.family.classes),
        )
        counts = rows.class_weights(n_classes)
        SampleSize.of(rows).check(n_classes)
        if counts.sum() <= n_classes:
            raise InputError(
                "LDA needs more rows than classes, to estimate a covariance. Add rows."
            )
        priors = (
            counts / counts.sum() if self.priors is None else numbers("priors", self.priors, 1.0)
        )
        if len(priors) != n_classes or abs(priors.sum() - 1) > 1e-5 or not priors.all():
            raise InputError(
                f"priors must be positive and sum to 1, one for each of {listing(classes)}."
            )
        most = min(n_classes - 1, rows.n_columns)
        kept = most if self.n_components is None else integer("n_components", self.n_components, 1)
        if kept > most:
            raise InputError(
                f"n_components can be at most {most}: the classes less one, or the columns."
            )
        shrinkage = (
            None if self.shrinkage == "auto" else number("shrinkage", self.shrinkage or 0, 0, 1)
        )
        found = discriminate(rows, counts, priors / priors.sum(), shrinkage)
        if len(found.flat):
            names = np.array(problem.terms.column_names)[found.flat]
            warn(
                f"The covariance is singular: {listing(names)} never vary within a class, and are "
                "not used. If one differs between classes, it alone tells them apart."
            )
        if found.shrinkage == 0 and found.rank < rows.n_columns - len(found.flat):
            warn(
                f"The covariance is singular, with rank {found.rank:,} in {rows.n_columns:,} "
                "columns, "
                'so the fit works in its range. Remove dependent columns, or set shrinkage="auto".'
            )
        priors, scalings, centroids = (
            priors / priors.sum(),
            found.scaling[:, :kept],
            found.centroids[:, :kept],
        )
        coef = centroids @ scalings.T
        intercept = np.log(priors) - np.sum(centroids**2, axis=1) / 2 - coef @ found.centre
        coef, intercept = (
            np.diff(each, axis=0) if n_classes == 2 else each for each in (coef, intercept)
        )
        return FitResult.of(problem, coef, intercept, state={"centre": found.centre}).with_details(
            priors=priors, means=found.means, shrinkage=found.shrinkage, scalings=scalings,
            explained_variance_ratio=found.strengths[:kept] / found.strengths.sum(),
        )  # fmt: skip

    def _restated(self, restatement: Restatement) -> FitResult:
        centre = restatement.rows(self._result.state["centre"][None])[0]
        return replace(super()._restated(restatement), state={"centre": centre}).with_details(
            scalings=restatement.models(self.scalings_.T, 0.0)[0].T,
            means=restatement.rows(self.means_),
        )

    def transform(self, X: Table) -> Matrix:
        """Give the discriminant coordinates, the most telling first."""
        return np.asarray(
            self._encode(X) @ self.scalings_ - self._result.state["centre"] @ self.scalings_
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns of `transform`."""
        return np.array([f"LD{k + 1}" for k in range(self.scalings_.shape[1])], dtype=object)
