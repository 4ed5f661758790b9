"""Additive regression and classification."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import pandas as pd

from leastwise.additive.model import Options, fit_additive
from leastwise.additive.monotone import read_signs
from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.types import Table
from leastwise.estimators.base import LinearModel, Passes
from leastwise.estimators.classifier import Classifier
from leastwise.estimators.generalized import Generalized
from leastwise.estimators.regressor import Regressor
from leastwise.inputs.arguments import choice, integer, number
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult


@dataclass(eq=False, repr=False)
class AdditiveModel(LinearModel):
    """What the additive estimators share."""

    pairs: Any = "auto"
    _: KW_ONLY
    monotone: Mapping[Any, int] | None = None
    tol: float = 1e-06
    max_iter: int = 1000
    n_jobs: int | None = None
    random_state: Any = 0

    _selects = True
    _fit_intercept = True
    _takes_groups = True
    _shrinks_levels = True

    @property
    def _passes(self) -> Passes:
        return "several"

    def _most_pairs(self) -> int:
        if not isinstance(self.pairs, str):
            return integer("pairs", self.pairs)
        if self.pairs != "auto":
            raise InputError(f'pairs must be "auto" or a whole number, not {self.pairs!r}.')
        return 1000

    def _scale(self) -> str:
        """Say whether a target under squared error may be multiplicative."""
        return "identity"

    def _fit(self, problem: Problem) -> FitResult:
        options = Options(
            self._most_pairs(),
            read_signs(self.monotone, problem.encoder, problem.family.n_scores),
            self._scale(),
            number("tol", self.tol),
            integer("max_iter", self.max_iter, 1),
        )
        if problem.rows.in_memory:
            problem.rows.batch.check()
        return fit_additive(problem, options)

    def _restate(self, problem: Problem) -> Self:
        return self._adopt(replace(self._result, roles=problem.roles, n_rows=len(problem.rows)))

    @documented
    def fit(
        self, X: Table, y: Any, sample_weight: Any = None, *, cv_groups: Any = None,
        offset: Any = None,
    ) -> Self:  # fmt: skip
        """Fit the model.

        Parameters
        ----------
        cv_groups : array-like of shape (n_rows,)
            A label for each row, such as its subject. What the rows of one group share is then
            not taken for the effect of a column. Predictions are for new groups.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> lw.Additive().fit(X[["bmi", "bp"]], y).selected_
        ['bmi', 'bp']
        """
        return self._learn(X, y, sample_weight=sample_weight, cv_groups=cv_groups, offset=offset)

    def term_tests(self) -> pd.DataFrame:
        """Test each term in use, with the other terms allowed for.

        The p-values allow for the choice of each curve's smoothness and, for a pair, for the
        number of pairs that were tried.

        Returns
        -------
        pandas.DataFrame
            A row for each term, the strongest first. It has the term's `shape`, its `share` of
            the variance that the terms add, its effective degrees of freedom `df`, and a
            `p_value`.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> lw.Additive().fit(X[["bmi", "bp"]], y).term_tests()["shape"].to_dict()
        {'bmi': 'line', 'bp': 'line'}
        """
        assert self._result.additive is not None
        return self._result.additive.table()


@documented
@dataclass(eq=False, repr=False)
class Additive(AdditiveModel, Regressor):
    """Predict by a sum of lines, curves, levels and a few interactions, all found from the data.

    It minimises squared error plus a ridge penalty on each block of coefficients: a line, a
    curve, a factor's levels or a pair. Each block's penalty follows from the marginal
    likelihood, so there is nothing to tune, and a block that adds nothing is dropped. The
    same equations give `term_tests`, and the intervals of `effects` and `effect_curve`.

    A curve is straight between knots. Past the training range, a line or a curve goes on at
    a gentle slope for one more width of that range and then stays level, and a pair stays
    level. It finds no interaction of three columns.

    Parameters
    ----------
    tol (additive)
    random_state (unused)
    link : {"auto", "identity", "log"}
        Whether the terms add up ("identity") or multiply ("log"). "auto" multiplies if the
        target is positive and skewed, and that gives the smaller leave-one-out error. In
        each case, `predict` gives the mean in the target's own units.

    Attributes
    ----------
    coef_ (basis)
    intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_ (basis)
    df_ (basis)
    equation_residual_, n_iter_

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> model = lw.Additive().fit(X, np.abs(X[:, 0]) + X[:, 1])
    >>> model.predict([[-1.0, 0.0], [1.0, 1.0]]).round(1)
    array([1., 2.])
    """

    _: KW_ONLY
    link: str = "auto"

    def _scale(self) -> str:
        return choice("link", self.link, ("auto", "identity", "log"))


@documented
@dataclass(eq=False, repr=False)
class LogisticAdditive(AdditiveModel, Classifier):
    """Model log-odds by a sum of lines, curves, levels and a few interactions, found from the data.

    It is `Additive` with the log loss in place of squared error. With more than two
    classes, each class has a score, and the scores share each block's penalty.

    Parameters
    ----------
    tol (additive)
    random_state (unused)

    Attributes
    ----------
    classes_
    coef_ (basis)
    intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_ (basis)
    df_ (basis)
    equation_residual_, n_iter_

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> X = np.random.default_rng(0).uniform(-2, 2, (500, 2))
    >>> model = lw.LogisticAdditive().fit(X, np.abs(X[:, 0]) > 1)
    >>> model.predict([[-1.5, 0.0], [0.0, 0.0], [1.5, 0.0]])
    array([ True, False,  True])
    """


@documented
@dataclass(eq=False, repr=False)
class GLMAdditive(AdditiveModel, Generalized):
    """Model counts, amounts or proportions by lines, curves, levels and a few interactions.

    It is `Additive` with a family's deviance in place of squared error, and its terms add up
    on the scale of the link. Where the target varies more than the family says, the
    penalties, the tests and the intervals allow for that.

    Parameters
    ----------
    tol (additive)
    random_state (unused)

    Attributes
    ----------
    coef_ (basis)
    intercept_, coef_names_, n_features_in_, feature_names_in_
    selected_ (basis)
    df_ (basis)
    equation_residual_, n_iter_
    dispersion_, theta_

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (2000, 2))
    >>> model = lw.GLMAdditive(family="poisson").fit(X, rng.poisson(1 + X[:, 0] ** 2))
    >>> model.predict([[0.0, 0.0], [1.75, 0.0]]).round()
    array([1., 4.])
    """

    _: KW_ONLY
    family: str = "poisson"
    link: str | None = None
    power: float = 1.5
