"""Regression on a few combinations of all the columns."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError, warn
from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.estimators.regressor import Regressor
from leastwise.estimators.search.base import choose_by_folds
from leastwise.estimators.tuned import Tuned
from leastwise.inputs.arguments import choice, integer
from leastwise.inputs.problem import Problem
from leastwise.results.result import FitResult
from leastwise.results.sections import Hyperparameters
from leastwise.solvers import components
from leastwise.solvers.spectrum import Spectrum, decompose


@dataclass(eq=False, repr=False)
class _ComponentRegression(Tuned, Regressor):
    n_components: int | None = None
    _: KW_ONLY
    standardize: bool = True
    cv: Any = 5
    rule: str = "min"
    fit_intercept: bool = True
    n_jobs: int | None = None
    random_state: Any = 0
    progress: bool = False

    _components: ClassVar[components.Components]

    @property
    def _splitter(self) -> Any:
        return super()._splitter if self.n_components is None else None

    def _fit(self, problem: Problem) -> FitResult:
        rule = choice("rule", self.rule, ("min", "1se"))
        p = problem.rows.n_columns
        most = p if self.n_components is None else integer("n_components", self.n_components, 1)
        if most > p:
            raise InputError(f"n_components is {most}, but there are only {p} columns. Lower it.")
        if self.n_components is not None and problem.cv_groups is not None:
            raise InputError("cv_groups is for tuning, and n_components is given. Leave one out.")

        def fit(rows: DataSource) -> CoefPath:
            return components.component_path(spectrum_of(rows), type(self)._components, most)

        def spectrum_of(rows: DataSource) -> Spectrum:
            return decompose(rows, self.fit_intercept, self.standardize, np.ones(p))

        if (folds := self._folds(problem)) is None:
            spectrum = spectrum_of(problem.rows)
            if (rank := len(spectrum.d)) < most:
                warn(f"n_components is {most}, but the data has only {rank}. The fit uses those.")
            path = components.component_path(spectrum, type(self)._components, most)
            size = Hyperparameters(n_components=min(most, rank))
            return FitResult.on_path(problem, path, len(path) - 1, hyperparameters=size)
        path = fit(folds.whole)
        chosen, tuning = choose_by_folds(problem, path, folds, fit, self.progress, rule)
        size = Hyperparameters(n_components=chosen)
        return FitResult.on_path(problem, path, chosen, hyperparameters=size, tuning=tuning)


@documented
@dataclass(eq=False, repr=False)
class PCR(_ComponentRegression):
    """Fit least squares to the leading principal components of the columns.

    The components are chosen without looking at y, so `PLS` often needs fewer. Both keep
    every column; to drop some, use `LassoCV`.

    Parameters
    ----------
    standardize (components)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    n_components_, cv_results_
    path_ (components)

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.PCR(rule="1se").fit(X, y).n_components_
    4
    """

    _components = components.principal_components


@documented
@dataclass(eq=False, repr=False)
class PLS(_ComponentRegression):
    """Fit least squares to the combinations of the columns that covary most with the target.

    This is partial least squares with one target. Its path ends where it reaches the
    least-squares fit, which further components would not change. It keeps every column; to
    drop some, use `LassoCV`.

    Parameters
    ----------
    standardize (components)

    Attributes
    ----------
    coef_, intercept_, coef_names_, n_features_in_, feature_names_in_
    n_components_, cv_results_
    path_ (components)

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> lw.PLS(rule="1se").fit(X, y).n_components_
    2
    """

    _components = components.partial_least_squares
