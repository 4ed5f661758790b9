"""Linear discriminant analysis."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, cast

import numpy as np
from sklearn.base import TransformerMixin

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, listing, warn
from leastwise.core.types import Array, Matrix, Table
from leastwise.data.encoding.recoding import Restatement
from leastwise.estimators.classifier import Classifier
from leastwise.inference.weights import as_observations
from leastwise.inputs.arguments import integer, number, numbers
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import (
    Discriminant,
    Hyperparameters,
)
from leastwise.solvers.discriminant import discriminate


@documented
@dataclass(eq=False, repr=False)
class LDA(TransformerMixin, Classifier):
    """Classify by linear discriminant analysis.

    This is Bayes' rule for normal classes that share one covariance. With n rows and K
    classes, that is the scatter within classes divided by n - K. If it is singular, the fit
    warns and works in its range. Unlike `Logistic`, it copes with separated classes, and it
    is swayed by outliers.

    Parameters
    ----------
    priors : array-like
        A probability for each class, in the order of `classes_`. The default is their
        shares of the rows.
    shrinkage : float or "auto"
        How far the correlations are drawn toward 0, from 0 to 1. "auto" is the OAS estimate
        (Chen, Wiesel, Eldar and Hero, 2010). Use it with more columns than rows.
    n_components : int
        The number of discriminant coordinates to keep, in `transform` and in prediction. By
        default all are kept.

    Attributes
    ----------
    classes_, coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    priors_ : ndarray
        The prior probability of each class.
    means_ : ndarray
        The mean of each column, with a row for each class.
    shrinkage_ : float
        The shrinkage that was used.
    scalings_ : ndarray
        The discriminant directions as columns, each of variance 1 within classes.
    explained_variance_ratio_ : ndarray
        Each direction's share of the variance between classes.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:iris")
    >>> y = X.pop("species")
    >>> lw.LDA().fit(X, y).score(X, y)
    0.98
    """

    _: KW_ONLY
    priors: Any = None
    shrinkage: Any = None
    n_components: int | None = None
    n_jobs: int | None = None

    _fit_intercept = True
    _passes = "one"
    _takes_offset = False

    def _fit(self, problem: Problem) -> FitResult:
        rows = as_observations(problem.rows, problem.is_table())
        n_classes = problem.n_classes
        classes = np.asarray(problem.family.classes)
        counts = rows.class_weights(n_classes)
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
        priors = priors if self.priors is None else priors[classes.argsort().argsort()]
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
        priors = priors / priors.sum()
        scalings = found.scaling[:, :kept]
        centroids = found.centroids[:, :kept]
        coef = centroids @ scalings.T
        intercept = np.log(priors) - np.sum(centroids**2, axis=1) / 2 - coef @ found.centre
        coef, intercept = (
            np.diff(each, axis=0) if n_classes == 2 else each for each in (coef, intercept)
        )
        shares = found.strengths[:kept] / found.strengths.sum()
        return FitResult.of(
            problem,
            coef,
            intercept,
            hyperparameters=Hyperparameters(shrinkage=found.shrinkage),
            discriminant=Discriminant(priors, found.means, scalings, shares, found.centre),
        )

    @property
    def _discriminant(self) -> Discriminant:
        return cast(Discriminant, self._result.discriminant)

    def _restated(self, restatement: Restatement) -> FitResult:
        old = self._discriminant
        new = replace(
            old,
            centre=restatement.rows(old.centre[None])[0],
            scalings=restatement.models(old.scalings.T, 0.0)[0].T,
            means=restatement.rows(old.means),
        )
        return replace(super()._restated(restatement), discriminant=new)

    @documented
    def transform(self, X: Table) -> Matrix:
        """Give the discriminant coordinates, starting with the one that separates the classes best.

        Returns
        -------
        ndarray
            A row for each row of X, and a column for each coordinate.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:iris")
        >>> y = X.pop("species")
        >>> lw.LDA().fit(X, y).transform(X).shape
        (150, 2)
        """
        return np.asarray(
            self._encode(X) @ self.scalings_ - self._discriminant.centre @ self.scalings_
        )

    @documented
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Name the columns that `transform` gives.

        Parameters
        ----------
        input_features : array-like of str
            Accepted as in scikit-learn. The names do not depend on it.

        Returns
        -------
        ndarray of str
            A name for each coordinate.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:iris")
        >>> y = X.pop("species")
        >>> lw.LDA().fit(X, y).get_feature_names_out().tolist()
        ['LD1', 'LD2']
        """
        return np.array([f"LD{k + 1}" for k in range(self.scalings_.shape[1])], dtype=object)
