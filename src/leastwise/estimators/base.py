"""What all estimators share: the input step, scores, names and the summary."""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.families.base import Family
from leastwise.core.rows import Rows
from leastwise.core.threads import using
from leastwise.core.types import AnyMatrix, Array, Table, Vector
from leastwise.data.encoding.recoding import Restatement
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.structure import Structure, refusal_of
from leastwise.estimators.readable import Readable
from leastwise.inference.smearing import smearing_factor
from leastwise.inputs.problem import Problem, prepare
from leastwise.inputs.refitting import Recipe
from leastwise.results import display
from leastwise.results.class_order import reordered, sorting_order, with_sorted_classes
from leastwise.results.group_effects import fitted_by_group
from leastwise.results.model_path import ModelPath
from leastwise.results.result import FitResult
from leastwise.results.training import with_training_facts

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.document import Document

Passes = Literal["one", "several", "memory"]


class LinearModel(Readable):
    """A subclass declares its arguments as fields, states what it can do, and gives `_fit`."""

    _family: ClassVar[Family]
    _selects: ClassVar[bool] = False
    """Whether it keeps only some terms, and so has `selected_`."""
    _several_targets: ClassVar[bool] = False
    _needs_terms: ClassVar[bool] = True
    _takes_offset: ClassVar[bool] = True
    _takes_groups: ClassVar[bool] = False
    _shrinks_levels: ClassVar[bool] = False
    """Whether it can take every level of a factor, however rare."""

    _fitted: FitResult | None = None
    _inherited: Recipe | None = None
    coef_: Array
    intercept_: Any

    def _fit(self, problem: Problem) -> FitResult:
        raise NotImplementedError

    def _fit_in_full(self, problem: Problem) -> FitResult:
        """Do `_fit`, and whatever its result shows to be needed too."""
        return self._fit(problem)

    def _completed(self, result: FitResult, problem: Problem) -> FitResult:
        """Add what every model of its kind has, however it was fitted."""
        return result

    def _takes(self, structure: Structure) -> bool:
        """Say whether it can fit what a formula's bars set off."""
        return False

    @property
    def _fit_intercept(self) -> bool:
        return bool(self.fit_intercept)

    @property
    def _passes(self) -> Passes:
        """How often it reads the rows: once, several times, or only in memory."""
        return "one" if self._family.is_quadratic else "several"

    @property
    def _splitter(self) -> Any:
        """The `cv` on which it is tuned, or None if it uses no folds."""
        return None

    @property
    def _result(self) -> FitResult:
        """The fit, with any coefficients that have been assigned since."""
        if self._fitted is None:
            check_is_fitted(self)
        assert self._fitted is not None
        if (order := sorting_order(self._fitted)) is not None:
            coef, intercept = (reordered(v, order.argsort()) for v in (self.coef_, self.intercept_))
            return replace(self._fitted, coef=coef, intercept=intercept)
        if self._fitted.coef is self.coef_ and self._fitted.intercept is self.intercept_:
            return self._fitted
        return replace(self._fitted, coef=self.coef_, intercept=self.intercept_)

    @documented
    def fit(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> lw.Ridge().fit(X[["bmi", "bp"]], y).coef_.round(2)
        array([8.52, 1.38])
        """
        return self._learn(X, y, sample_weight=sample_weight, offset=offset)

    def _learn(self, X: Table, y: Any, **by_row: Any) -> Self:
        with using(self.n_jobs):
            if (recipe := self._recipe()) is None:
                return self._solve(self._prepare(X, y, **by_row))
            return self._solve(recipe.problem(X, y, self._family, self._fit_intercept, **by_row))

    def _prepare(self, X: Table, y: Any, **by_row: Any) -> Problem:
        return prepare(X, y, self._family, self._fit_intercept, self._several_targets, **by_row)

    def _solve(self, problem: Problem) -> Self:
        """Fit to data that has passed the input step. If that fails, the model stays as it was."""
        if self._fit_intercept and problem.encoder.variables and "Intercept" in problem.terms.names:
            raise InputError(
                "A column is called 'Intercept', which is the name of the model's own intercept. "
                "Rename or drop it, or fit with no intercept."
            )
        if self._needs_terms and not problem.rows.n_columns:
            raise InputError(
                f"{type(self).__name__} needs a predictor. For the intercept alone, use "
                "LinearRegression, Logistic or GLM."
            )
        if problem.rows.has_offset and not self._takes_offset:
            raise InputError(f"{type(self).__name__} takes no offset. Use logistic regression.")
        structure = problem.roles.structure
        if structure and not self._takes(structure):
            raise refusal_of(structure, f"{self!r} cannot fit")
        with using(self.n_jobs):
            result = self._completed(self._fit_in_full(problem), problem)
            has_intercept = self._fit_intercept and result.has_own_intercept
            result = replace(result, fit_intercept=has_intercept and not structure.absorbed)
            if not problem.only_scored:
                result = replace(result, smearing=result.smearing or _smearing(result, problem))
                result = with_training_facts(result, problem)
            return self._adopt(result)

    def _attributes(self, result: FitResult) -> dict[str, Any]:
        names = np.array(result.encoder.sources, dtype=object) if result.encoder.variables else None
        offset_sign = 1 if sorting_order(result) is None else -1
        result = with_sorted_classes(result)
        inputs = result.encoder, result.family, result.roles, offset_sign
        found = {
            "coef": result.coef, "intercept": result.intercept, "classes": result.classes,
            "path": result.path and ModelPath.of(result.path, *inputs),
            "n_features_in": result.encoder.n_features,
            "feature_names_in": names, "selected": result.terms_in_use if self._selects else None,
        }  # fmt: skip
        return {
            f"{k}_": value
            for k, value in (found | result.section_values(False)).items()
            if value is not None
        }

    def _adopt(self, result: FitResult) -> Self:
        """Replace the last fit by another, whole."""
        if self._fitted is not None:
            for name in [*self._attributes(self._fitted), "_fitted"]:
                self.__dict__.pop(name, None)
        self.__dict__.pop("_inherited", None)
        result = replace(result, selects=self._selects)
        self.__dict__.update(self._attributes(result), _fitted=result)
        return self

    def _with_result(self, result: FitResult) -> Self:
        """Give a copy of the model that has another fit."""
        return copy(self)._adopt(result)

    def _restated(self, restatement: Restatement) -> FitResult:
        return self._result.restated(restatement)

    def _restate(self, problem: Problem) -> Self:
        """Make a fit to the same data in another form, or another coding, into one of `problem`."""
        result = self._result
        if result.terms.column_names != problem.terms.column_names:
            result = self._restated(
                Restatement(result.encoder, problem.encoder, result.has_constant)
            )
        path = result.path and replace(result.path, terms=problem.terms)
        known: dict[str, Any] = {
            "encoder": problem.encoder,
            "terms": problem.terms,
            "roles": problem.roles,
        }
        result = replace(result, **known, n_rows=len(problem.rows), path=path)
        return self._adopt(with_training_facts(result, problem))

    def _recipe(self) -> Recipe | None:
        """Give the formula that the model was fitted by, or that it has from `clone`."""
        fitted = self._fitted
        return self._inherited if fitted is None else Recipe.of(fitted.encoder, fitted.roles)

    def _scored_target(self, X: Table, y: Any) -> Any:
        """Give y on the scale of the predictions, if it is known to be on another."""
        found = self._result.roles.as_response(X, y)
        return y if found is None else found

    def _encode(self, X: Table, unknown_levels: str | None = None) -> AnyMatrix:
        return self._result.design(X, type(self).__name__, unknown_levels)

    def _scores(
        self, X: Table, unknown_levels: str | None, offset: Any = None, only_needed: bool = False
    ) -> Array:
        """A formula's fit asks only for the columns that it uses. Any other checks them all."""
        result = self._result
        result = result.needed() if only_needed or result.roles.response else result
        return result.scores_of(X, unknown_levels, offset, type(self).__name__)

    @documented
    def coef_table(self, level: float = 0.95) -> pd.DataFrame:
        """Give the intercept and the coefficients as a table.

        Ordinary tests and intervals do not hold after a penalty or a search, so only
        the unpenalised models give them.

        Parameters
        ----------
        level (unused)

        Returns
        -------
        pandas.DataFrame
            The `estimate` of each coefficient.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> model = lw.Lasso(10, standardize=True).fit(X[["bmi", "bp"]], y)
        >>> model.coef_table().round(2)
                   estimate
        column
        Intercept   -111.70
        bmi            6.90
        bp             0.87
        """
        table = self._result.coefficients().to_frame("estimate")
        if self._result.fit_intercept:
            return table
        return table[table.index.get_level_values(-1).isin(self.coef_names_)]

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column that has a coefficient."""
        return self._result.terms.column_names

    def summary(self) -> "Document":
        """Describe the fit for people to read.

        Returns
        -------
        object
            A document that prints as text, and shows as tables in a notebook. Its wording may
            change between releases.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> print(model.summary())  # doctest: +ELLIPSIS
        LinearRegression of progression: 442 rows, 2 terms
        ...
        """
        return display.model_summary(self)

    @documented
    def plot(
        self, kind: str | None = None, X: Table = None, y: Any = None, *, columns: Any = None,
        ax: "Axes | None" = None, offset: Any = None,
    ) -> "Axes":  # fmt: skip
        """Draw the model's usual plot, or the kind that is asked for.

        Parameters
        ----------
        kind : str
            "coefficients", "path", "cv", "subsets", "inclusion", "shapes", "groups" and "survival"
            need no data, and exist where the model has such a thing. Given X, "survival" draws
            each row's curve. "effect" needs X, and "explain" one row of it. "residuals", "qq",
            "influence", "fit", "boundary", "roc" and "calibration" need X and y.
        X : array, sparse matrix or data frame
            The rows to draw. Given X, "coefficients" and "path" are drawn for a change of one
            standard deviation in each column.
        y (optional)
        columns : str, int or list
            For "effect", the column to draw along, and perhaps one to split by. For "fit", one
            column. For "boundary", two. For "shapes", the terms to draw. For "groups", the
            column of the groups, and perhaps a slope.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.plot("effect", data, columns="bmi").get_xlabel()
        'bmi'
        """
        return display.model_plot(self, kind, X, y, columns, ax, offset)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        recipe = self._recipe()
        formula = "" if recipe is None else f" with the formula {str(recipe)[:N_CHAR_MAX]!r}"
        return f"{super().__repr__(N_CHAR_MAX)}{formula}"

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if (recipe := self._recipe()) is not None:
            twin._inherited = recipe
        return twin

    def __sklearn_is_fitted__(self) -> bool:
        return self._fitted is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._several_targets
        return tags


def result_of(model: LinearModel) -> FitResult:
    """Give a model's fit. This is how reports and model files read it."""
    return model._result


def _smearing(result: FitResult, problem: Problem) -> float | None:
    """Give Duan's factor, if the response is a logarithm. On a stream it takes another pass."""
    logarithm = logarithm_of(result.roles.response)
    if logarithm is None or not result.family.is_quadratic or not problem.rows.rereadable:
        return None
    scorer = replace(result, path=None, inference=None)
    base = logarithm.log_base
    by_group: Any = 0.0
    if problem.structured is not None:
        by_group = fitted_by_group(result.groups, problem.structured)

    def residuals(rows: Rows) -> Vector:
        scores = np.concatenate(rows.map_blocks(lambda X, _: scorer.scores(X)))
        return np.asarray(base * (rows.y - scores - by_group))

    return smearing_factor(problem.rows, residuals)
