"""The result of `compare`: held-out scores, the verdict, and the refitted models."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.threads import using
from leastwise.data.output import replacing
from leastwise.workflow.comparing.held_out import (
    HeldOut,
    give_intervals,
    held_out,
    prediction_frame,
)
from leastwise.workflow.comparing.log_target import LogModel, better_by_logarithm
from leastwise.workflow.comparing.nested_cv import FOLD_EFFORT
from leastwise.workflow.comparing.nested_folds import NestedFolds
from leastwise.workflow.comparing.planning import Budget
from leastwise.workflow.comparing.recommendation import Entry, Recommendation, recommend
from leastwise.workflow.datasets.base import Dataset
from leastwise.workflow.fitting import adapted
from leastwise.workflow.methods import LASSOS, METHODS, Method, find_method
from leastwise.workflow.stability import Stability, split_many

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.document import Document

_SPLIT_FOLDS = 3


@dataclass(frozen=True)
class Study:
    """The data of a comparison, and the arguments that are not part of its specification."""

    dataset: Dataset
    scored: Dataset
    """The rows that the folds cut."""
    datasets: dict[str, Dataset]
    """By method. They differ where a method has a formula of its own."""
    contestants: dict[str, Method]
    target: str
    methods: Any
    cv: int
    random_state: Any
    time_ordered: bool
    n_jobs: int | None
    budget: Budget

    @property
    def nested(self) -> NestedFolds:
        return self.budget.nested

    def python_call(self) -> str:
        family = self.dataset.spec.family
        given = asdict(replace(self.dataset.spec, family=None)) | {"family": family and family.name}
        given |= {"methods": self.methods, "cv": self.cv}
        given |= {"random_state": self.random_state, "time_ordered": self.time_ordered}
        del given["target_or_formula"]
        named = [
            f"{name}={value!r}" for name, value in given.items() if value not in (None, [], ())
        ]
        return f"lw.compare(data, {self.target!r}, {', '.join(named)})"


class Comparison:
    """The result of `compare`: how well each method predicts rows that it has not seen.

    Attributes
    ----------
    best_name_ : str
        The recommended method. It is the lasso, unless another method is clearly better, or
        is smaller and surely almost as good. It is the baseline if nothing predicts, and
        the additive model if curves clearly help.
    best_ : estimator
        The recommended model, refitted on all rows.
    leader_ : str
        The method with the smallest held-out loss.
    contenders_ : list of str
        The methods within two paired standard errors of the leader.
    models_ : dict
        Every method's model by name, refitted on all rows.
    n_rows_ : int
        The number of rows that were used.
    set_aside_ : list
        The labels of the rows that were set aside for their wild values.
    notices_ : list of str
        The warnings that were given, such as which rows were left out.
    classes_ : ndarray or None
        The class labels, or None if the target is a quantity.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
    >>> sorted(result.models_)
    ['baseline', 'forward', 'ols']
    """

    def __init__(self, study: Study, entries: list[Entry], notices: list[str]) -> None:
        self._study, self._entries = study, entries
        self.n_rows_, self.notices_ = entries[0].model._result.n_rows, notices
        aside = study.dataset.aside
        self.set_aside_: list[Any] = [] if aside is None else aside.rows.index.tolist()
        self.classes_ = getattr(entries[0].model, "classes_", None)
        self.models_: dict[str, Any] = {entry.name: entry.model for entry in entries}
        self._recommendation = found = recommend(entries)
        self.leader_ = found.leader.name
        self.contenders_ = [entry.name for entry in found.contenders]
        self.best_name_ = found.best.name
        self.best_ = self.models_[self.best_name_]
        with using(study.n_jobs):
            give_intervals(study.scored, study.nested, entries, found.best)

    def table(self) -> pd.DataFrame:
        """Give each method's held-out scores, starting with the smallest loss.

        Returns
        -------
        pandas.DataFrame
            `loss` is the mean squared error, the log loss or the mean deviance, and has a
            `std_error`. `behind` is the loss above the leader's, and `paired_error` is its
            standard error over folds. A regression has `r2`, which is 1 minus its loss over the
            baseline's. Classes have `accuracy`, `auc`, and whether the fit `separated` them.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> result.table()[["loss", "r2"]].round(2)
                     loss    r2
        method
        ols       2987.29  0.50
        forward   3008.85  0.49
        baseline  5941.03  0.00
        """
        entries = self._entries
        loss = np.array([entry.loss for entry in self._entries])
        behind = [entry.minus(self._recommendation.leader) for entry in entries]
        columns = {
            "loss": loss,
            "std_error": [entry.curve().std_error[0] for entry in entries],
            "r2": 1 - loss / (loss[0] or np.nan),
            "n_terms": [entry.n_terms for entry in entries],
            "behind": [each.mean for each in behind],
            "paired_error": [each.margin / 2 for each in behind],
        }
        if self.classes_ is not None:
            del columns["r2"]
            columns |= {
                name: [entry.curve(name).mean[0] for entry in entries]
                for name in ("accuracy", "auc")
            }
        if not self.best_._result.family.is_quadratic:
            columns["separated"] = [entry.separated for entry in entries]
        index = pd.Index([entry.name for entry in entries], name="method")
        return pd.DataFrame(columns, index=index).sort_values("loss", kind="stable")

    def coefficients(self) -> pd.DataFrame:
        """Give the coefficients of every refitted model, in the original units.

        A column that a model lacks, such as another model's curve, is 0. A model from another
        library has NaN.

        Returns
        -------
        pandas.DataFrame
            A row for each coefficient, and a column for each method.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> result.coefficients().loc["bmi"].round(2).to_dict()
        {'baseline': 0.0, 'ols': 5.6, 'forward': 5.71}
        """
        each = {name: model._result.coefficients() for name, model in self.models_.items()}
        index = pd.concat(each.values()).index.unique()
        return pd.DataFrame(
            {name: own.reindex(index, fill_value=0.0) for name, own in each.items()}
        )

    def held_out_predictions(self) -> pd.DataFrame:
        """Give each row's prediction by a fit that did not see it.

        In time order, the first rows are never held out, and have NaN.

        Returns
        -------
        pandas.DataFrame
            A row for each row used, and a column for each method. For two classes it holds the
            probability of the positive one. With more, each method has a column for every class.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> result.held_out_predictions().shape
        (442, 3)
        """
        study = self._study
        return prediction_frame(study.dataset, study.scored, study.nested, self._entries)

    @cached_property
    def _log_model(self) -> LogModel | None:
        study = self._study
        with using(study.n_jobs):
            return better_by_logarithm(
                study.scored, study.budget, self._recommendation.best, self.models_
            )

    def summary(self) -> "Document":
        """Give the verdict, the scores and the coefficients, for people to read.

        Returns
        -------
        object
            A document that prints as text, and shows as tables in a notebook. Its wording may
            change between releases.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> print(result.summary())  # doctest: +ELLIPSIS
        Predicting progression
        ...
        """
        from leastwise.report.verdict import describe_comparison

        return describe_comparison(self)

    @documented
    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each method's held-out loss, with its standard error.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> result.plot().get_xlabel()
        'held-out mean squared error ± SE'
        """
        from leastwise.report.plots import plot_comparison

        return plot_comparison(self, ax)

    @documented
    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Make the report, which is one page that needs no network.

        Parameters
        ----------
        path : str or path-like
            The file to write. By default nothing is written.

        Returns
        -------
        str
            The HTML of the page.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression ~ bmi", methods=["ols"])
        >>> page = result.to_html("report.html")
        """
        from leastwise.report.page import Subject, render

        page = render(Subject.of(self), False)
        if path is not None:
            with replacing(path) as file:
                file.write(page)
        return page

    def __repr__(self) -> str:
        return str(self.summary())


def study_of(comparison: Comparison) -> Study:
    return comparison._study


def recommendation_of(comparison: Comparison) -> Recommendation:
    return comparison._recommendation


def entry_of(comparison: Comparison, name: str) -> Entry:
    return next(entry for entry in comparison._entries if entry.name == name)


def held_out_of(comparison: Comparison, name: str) -> HeldOut | None:
    return held_out(comparison._study.scored, comparison._study.nested, entry_of(comparison, name))


def log_model_of(comparison: Comparison) -> LogModel | None:
    return comparison._log_model


def stability_of(comparison: Comparison, name: str, progress: bool) -> tuple[str, Stability]:
    """Measure how surely each term matters, by a method if it selects, or else by the lasso."""
    study = comparison._study
    dataset, method = study.datasets[name], study.contestants.get(name)
    spec, problem = dataset.spec, dataset.problem
    if not problem.rows.in_memory:
        raise InputError("splitting the rows needs them in memory.")
    if spec.weights or study.time_ordered:
        raise InputError("splitting rows at random needs independent rows of equal weight.")
    if method is not None and method.as_given and not method.tuned()._selects:
        raise InputError("that needs a model which selects its terms, as the lasso does.")
    if method is None or not method.tuned()._selects or method is METHODS["bayes"]:
        name = LASSOS[problem.family.kind]
        method = find_method(name, problem.family)
    estimator = adapted(method.tuned(), spec, dataset.formula.intercept)
    estimator.set_params(**method.settings(problem) if method.settings else {})
    if estimator._splitter is not None:
        estimator.set_params(cv=_SPLIT_FOLDS)
    if problem.n_classes and problem.rows.is_wide and method is METHODS["logistic-lasso"]:
        estimator.set_params(alphas=15, eps=0.03)  # a half is separated long before the usual end
    # The splits may cost about as much as half of the comparison did.
    spent = sum(map(study.budget.cost, study.contestants.values()))
    half = replace(study.budget.size, n=study.budget.size.n // 2)
    each = method.cost(half) * (1 + _SPLIT_FOLDS * method.shares_folds)
    n_splits = int(np.clip(max(spent / 2, 1.0) / each, 10, 40))
    with using(study.n_jobs):
        problem = replace(problem, effort=FOLD_EFFORT)
        return name, split_many(estimator, problem, n_splits, study.random_state, progress)
