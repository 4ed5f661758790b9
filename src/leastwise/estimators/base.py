"""What all estimators share: the input step, scores, names and the summary."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.families.base import Family
from leastwise.core.options import names_its_arguments
from leastwise.core.rows import Rows
from leastwise.core.threads import using
from leastwise.core.types import AnyMatrix, Array, Table, Vector
from leastwise.data.encoding.recoding import Restatement
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.structure import Structure, refusal_of
from leastwise.effects import explanations
from leastwise.effects import tables as effects
from leastwise.effects.averaging import Averager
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


class LinearModel(BaseEstimator):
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

    @documented
    def effects(self, data: Table, level: float = 0.95, *, offset: Any = None) -> pd.DataFrame:
        """Give each input variable's average effect on the prediction.

        For a number, the effect is the mean derivative, through any transform or interaction.
        For a column of two values, it is the mean change from the lower to the higher. For each
        level of a factor, it is the mean change from the reference level. For classes, the
        prediction is a probability.

        Returns
        -------
        pandas.DataFrame
            A row for each number and each level, with the columns of `coef_table()`.
            Unpenalised and additive models have standard errors, by the delta method. With
            more than two classes, the rows are also indexed by class.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ log(bmi) + C(sex)", data)
        >>> model.effects(data)[["estimate", "lower", "upper"]].round(1)
                  estimate  lower  upper
        variable
        bmi           10.7    9.3   12.1
        sex[T.2]      -2.4  -14.2    9.5
        """
        with using(self.n_jobs):
            rows = Averager(self._result, data, offset)
            return effects.effects(rows, level)

    @documented
    def effect_curve(
        self, data: Table, column: Any, by: Any = None, level: float = 0.95, *,
        offset: Any = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Give the average prediction as one column moves over its range.

        The column is set to the same value in every row, and the predictions are averaged.

        Parameters
        ----------
        column : str or int
            The name or position of the column to move.
        by : str or int
            A second column, which is held at each of its levels, or at its 10th, 50th and 90th
            percentiles.

        Returns
        -------
        pandas.DataFrame
            The values of `column` and `by`, with the `estimate` and its interval from `lower`
            to `upper`. The interval is NaN if the model has no standard errors.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> model.effect_curve(data, "bmi").head(2).round(1)
            bmi  estimate  lower  upper
        0  18.0      80.8   67.9   93.7
        1  18.5      85.0   72.7   97.3
        """
        with using(self.n_jobs):
            rows = Averager(self._result, data, offset)
            return effects.effect_curve(rows, level, column, by)

    @documented
    def explain(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None
    ) -> pd.DataFrame:
        """Split each row's linear predictor into a base, and a part for each input and each pair.

        A part is measured from its average over the training rows, so the base is the average
        row's. All the terms of one input, such as its levels, its spline or the cycles of a date,
        are one part. The parts add up to the prediction or, under a link, to its logarithm or
        its log-odds. For classes, they add up to `decision_function`.

        Returns
        -------
        pandas.DataFrame
            The columns are `base`, each input, each pair as "a:b", any groups, and any `offset`.
            With more than two classes, or several targets, each of those has such columns.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> lw.fit("progression ~ bmi + bp", data).explain(data[:2]).round(1)
            base   bmi   bp
        0  152.1  48.8  8.8
        1  152.1 -40.7 -10.6
        """
        with using(self.n_jobs):
            owner = type(self).__name__
            return explanations.explain(self._result, X, unknown_levels, offset, owner)

    @property
    def _noise(self) -> Callable[[Vector | None], Any] | None:
        """For least squares, it gives the variance of new rows with some weights."""
        return None

    @names_its_arguments
    @documented
    def to_sql(
        self, table: str | Sequence[str], dialect: str = "duckdb", *, keep: Sequence[str] = (),
        threshold: float | None = None, original_scale: bool = False,
    ) -> str:  # fmt: skip
        """Write one SELECT that scores a table, as `leastwise predict` would.

        Parameters
        ----------
        table : str or tuple of str
            The table or view to read, such as "loans" or "risk.loans". To keep a dot in a name,
            give the parts as a tuple.
        dialect : {"duckdb", "postgres", "sqlite"}
            The database that will run it.
        keep : sequence of str
            Columns to copy to the output, such as a key.
        threshold : float
            Of two classes, the positive one is predicted from this probability on. By default
            the likelier is.
        original_scale : bool
            Whether a model of log(y) predicts y itself.

        Returns
        -------
        str
            The query. It gives `prediction`, and then `probability_CLASS` for each class, or the
            95% interval from `lower` to `upper` if the model has one.

        Examples
        --------
        >>> import sqlite3
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> model = lw.fit("progression ~ bmi + bp", data)
        >>> database = sqlite3.connect(":memory:")
        >>> _ = data.to_sql("patients", database)
        >>> row = database.execute(model.to_sql("patients", "sqlite")).fetchone()
        >>> [round(value, 1) for value in row]
        [209.7, 91.3, 328.1]
        """
        from leastwise.exporting.sql import to_sql  # SQLGlot is slow to import

        return to_sql(self._result, table, dialect, keep, threshold, original_scale, self._noise)

    @names_its_arguments
    @documented
    def scorecard(
        self, data: Table = None, *, points: float = 600, odds: float = 50,
        points_to_double: float = 20,
    ) -> pd.DataFrame:  # fmt: skip
        """Give a model of two classes as whole points for each band of a number, and each level.

        A higher score is a lower chance of the positive class. If you named none, and the other
        class is clearly the rarer, it is a lower chance of that one.

        Parameters
        ----------
        data : array or data frame
            The rows on which to cut the bands, and to measure how far they move the scores. By
            default those are made from the percentiles that the model kept of each column.
        points : float
            The score at `odds`.
        odds : float
            The odds against the class, to 1, at that score.
        points_to_double : float
            The further points at which those odds are doubled.

        Returns
        -------
        pandas.DataFrame
            The `points` of each `band` of each `input`, after those of the base. A band runs from
            `low` up to, but not including, `high`. A pair also has `with_input` and its band. In
            `attrs` are the `typical_shift` and the `largest_shift` of a score by banding and
            rounding, and a `note` that says how to read the card.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean texture`", data, lw.Logistic())
        >>> model.scorecard(points_to_double=2)[["input", "band", "points"]]
                  input                band  points
        0          base           every row     590
        1  mean texture          under 14.9       4
        2  mean texture  14.9 to under 17.7       2
        3  mean texture  17.7 to under 20.5       0
        4  mean texture  20.5 to under 23.6      -2
        5  mean texture  23.6 to under 27.8      -4
        6  mean texture        27.8 or more      -7
        7  mean texture           (missing)       0
        """
        from leastwise.exporting.scorecard import scorecard

        return scorecard(self._result, data, points, odds, points_to_double)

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
