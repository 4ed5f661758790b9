"""What all estimators share: the input step, prediction, names and the summary."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from leastwise.core.errors import InputError
from leastwise.core.path import ModelPath
from leastwise.core.threads import using
from leastwise.core.types import Array, Design, Table
from leastwise.data.arrays import as_numbers
from leastwise.data.frames import require_frame
from leastwise.data.recoding import Restatement
from leastwise.estimators.problem import Problem, prepare
from leastwise.estimators.refitting import Recipe
from leastwise.tuning.folds import Folds

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.document import Document


class LinearModel(BaseEstimator):
    """A model whose scores are `X @ coef_.T + intercept_`. Subclasses give `_fit`."""

    coef_: Array
    intercept_: Any
    _needs_terms: ClassVar[bool] = True

    def _arguments(self) -> dict[str, Any]:
        """Give the constructor's arguments, among other attributes. `get_params` is far slower."""
        return dict(vars(self))

    def _fit(self, problem: Problem) -> None:
        raise NotImplementedError

    def _prepare(self, X: Table, y: Any, sample_weight: Any, **labels: Any) -> Problem:
        raise NotImplementedError

    def _keep(self, path: ModelPath, i: int) -> None:
        raise NotImplementedError

    def _keep_targets(self, fits: ModelPath, y_ndim: int) -> None:
        """Keep one model for each target."""
        self._keep(fits, 0)

    @property
    def _centred(self) -> bool:
        return bool(getattr(self, "fit_intercept", True))

    def _learn(self, X: Table, y: Any, sample_weight: Any, **labels: Any) -> Self:
        with using(getattr(self, "n_jobs", None)):
            recipe = self._recipe()
            frame = None if recipe is None else recipe.frame(X)
            if recipe is None or frame is None:
                return self._solve(self._prepare(X, y, sample_weight, **labels))
            labels["sample_weight"] = sample_weight
            return self._solve(
                recipe.problem(frame, y, self._centred, is_classifier(self), **labels)
            )

    def _recipe(self) -> Recipe | None:
        """Give the formula that the model was fitted by, or that it has from `clone`."""
        if self.__sklearn_is_fitted__():
            return Recipe.of(self._encoder, self._roles)
        return vars(self).get("_inherited")

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if (recipe := self._recipe()) is not None:
            twin._inherited = recipe
        return twin

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        recipe = self._recipe()
        formula = "" if recipe is None else f" with the formula {str(recipe)[:N_CHAR_MAX]!r}"
        return f"{super().__repr__(N_CHAR_MAX)}{formula}"

    def _solve(self, problem: Problem) -> Self:
        """Fit to data that has passed the input step."""
        if self._centred and problem.encoder.variables and "Intercept" in problem.terms.names:
            raise InputError(
                "A column is called 'Intercept', which is the name of the model's own intercept. "
                "Rename or drop it, or fit with no intercept."
            )
        if self._needs_terms and not problem.rows.n_columns:
            raise InputError(
                f"{type(self).__name__} needs a predictor. For the intercept alone, use "
                "LinearRegression or Logistic."
            )
        with using(getattr(self, "n_jobs", None)):
            self._fit(problem)
        self._describe(problem)
        return self

    def _describe(self, problem: Problem) -> None:
        """Record the names and the size of the data."""
        self._encoder, self._terms = problem.encoder, problem.terms
        self._n_rows, self._roles = len(problem.rows), problem.roles
        self._target_names = list(problem.target_names)
        self.n_features_in_ = problem.encoder.n_features
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.pop("_inherited", None)
        if problem.encoder.variables:
            self.feature_names_in_ = np.array(problem.encoder.sources, dtype=object)

    def _restate(self, restatement: Restatement, problem: Problem) -> None:
        """Express the fit in the columns of another coding of its terms, that of `problem`."""
        self.coef_, intercept = restatement.models(self.coef_, self.intercept_)
        self.intercept_ = intercept if np.ndim(intercept) else float(intercept)
        path = getattr(self, "path_", None)
        if path is not None:
            coefs = np.array([path.coef(i) for i in range(len(path))])
            coefs, intercepts = restatement.models(coefs, path.intercepts)
            support = np.flatnonzero(coefs.reshape(-1, coefs.shape[-1]).any(axis=0))
            self.path_ = replace(
                path, n_columns=coefs.shape[-1], support=support, values=coefs[..., support],
                intercepts=intercepts, terms=problem.terms,
            )  # fmt: skip

    def _encode(self, X: Table) -> Design:
        check_is_fitted(self)
        X = X if self._roles.response is None else require_frame(X)  # a formula has its own order
        return self._encoder.transform(X, type(self).__name__)

    def _scores(self, X: Table) -> Array:
        return self._scores_of(self._encode(X))

    def _scores_of(self, design: Design) -> Array:
        scores: Array = design @ np.ascontiguousarray(self.coef_).T + self.intercept_
        return scores

    @property
    def coef_names_(self) -> list[str]:
        """The name of each column that has a coefficient."""
        check_is_fitted(self)
        return self._terms.column_names

    def _row_labels(self) -> pd.Index | None:
        """Label the rows of `coef_`, if there are several."""
        return pd.Index(self._target_names, name="target") if len(self._target_names) > 1 else None

    def _coefficients(self) -> "pd.Series[float]":
        """Give the intercept and the coefficients by name."""
        coef, labels = np.atleast_2d(self.coef_), self._row_labels()
        skip = int("Intercept" in self.coef_names_)  # then the model has none of its own
        values = np.column_stack([np.broadcast_to(self.intercept_, len(coef)), coef])[
            :, skip:
        ].ravel()
        index = pd.Index(["Intercept", *self.coef_names_][skip:], name="column")
        return pd.Series(
            values, index if labels is None else pd.MultiIndex.from_product([labels, index])
        )

    def summary(self) -> "Document":
        """Describe the fit, as text in a terminal and as tables in a notebook."""
        from leastwise.report.summary import summarise

        check_is_fitted(self)
        return summarise(self)

    def plot(
        self, kind: str | None = None, X: Table = None, y: Any = None, *, columns: Any = None,
        ax: "Axes | None" = None,
    ) -> "Axes":  # fmt: skip
        """Draw the model's usual plot, or the `kind` asked for, and give the Matplotlib axes.

        "coefficients", "path", "cv", "subsets" and "inclusion" need no data. "residuals", "qq",
        "influence", "roc" and "calibration" need X and y, as do "fit" (against one of `columns`)
        and "boundary" (in two, or in LDA's coordinates).
        """
        from leastwise.report.plots import plot_model

        check_is_fitted(self)
        return plot_model(self, kind, X, y, columns, ax)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_encoder")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Regressor(RegressorMixin, LinearModel):
    """A linear model of a numeric target."""

    _several_targets: ClassVar[bool] = False

    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame. Weights count as repeated rows."""
        return self._learn(X, y, sample_weight)

    def predict(self, X: Table) -> Array:
        """Predict the target. A frame's columns are matched by name."""
        return self._scores(X)

    def _prepare(self, X: Table, y: Any, sample_weight: Any, **labels: Any) -> Problem:
        def read(values: Any, n_rows: int) -> Array:
            return as_numbers(values, "y", n_rows, self._several_targets)

        return prepare(X, y, sample_weight, self._centred, read, **labels)

    def _keep(self, path: ModelPath, i: int) -> None:
        self.coef_, self.intercept_ = path.coef(i), path.intercept(i)

    def _keep_targets(self, fits: ModelPath, y_ndim: int) -> None:
        """Keep one model for each target, in the shapes that scikit-learn uses."""
        self._keep(fits, 0)
        if len(fits) > 1:
            self.coef_ = np.array([fits.coef(k) for k in range(len(fits))])
        if y_ndim > 1:
            self.intercept_ = fits.intercepts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._several_targets
        return tags


class Selecting(LinearModel):
    """A model that keeps only some of the terms."""

    @property
    def selected_(self) -> list[str]:
        """The names of the terms that are kept."""
        check_is_fitted(self)
        return self._terms.used_by(self.coef_)


def per_target(fits: ModelPath, fact: str) -> Any:
    """Give a fact of one model for each target: a number if there is only one."""
    return fits.facts[fact] if len(fits) > 1 else fits.facts[fact].item()


class CrossValidating(LinearModel):
    """A model that can be tuned on folds."""

    def _split(self, problem: Problem) -> Folds:
        return problem.split(self.cv, self.random_state)

    def fit(self, X: Table, y: Any, sample_weight: Any = None, *, cv_groups: Any = None) -> Self:
        """Fit and tune. Rows with the same label in `cv_groups` are held out together."""
        return self._learn(X, y, sample_weight, cv_groups=cv_groups)
