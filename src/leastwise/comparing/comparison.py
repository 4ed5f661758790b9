"""The result of `compare`: held-out scores, the verdict, and the refitted models."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leastwise.comparing.evidence import Evidence, measure_evidence
from leastwise.comparing.held_out import (
    HeldOut,
    held_out,
    prediction_frame,
)
from leastwise.comparing.recommendation import Entry, Recommendation
from leastwise.comparing.study import Study
from leastwise.comparing.thresholds import suggested_threshold
from leastwise.core.docstrings import documented
from leastwise.data.output import replacing
from leastwise.estimators.base import result_of
from leastwise.results import display

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from leastwise.report.document import Document


class Comparison:
    """The result of `compare`: how well each method predicts rows that it has not seen.

    Attributes
    ----------
    best_name_ : str
        The recommended method. It is the lasso, unless another method is clearly better, or
        is smaller and surely almost as good. It is the baseline if nothing predicts, and
        the additive model if that clearly gains.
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
    threshold_ : float or None
        For two classes, the suggested cut on the probability of the positive one. With `costs` it
        has the least held-out cost. Without, there is one only if a class is rare.

    Examples
    --------
    >>> import leastwise as lw
    >>> data = lw.read_table("example:diabetes")
    >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
    >>> sorted(result.models_)
    ['baseline', 'forward', 'ols']
    """

    def __init__(
        self,
        study: Study,
        entries: list[Entry],
        found: Recommendation,
        notices: list[str],
    ) -> None:
        self._study, self._entries = study, entries
        self.n_rows_ = entries[0].model._result.n_rows
        self.notices_ = notices
        aside = study.dataset.plan.aside
        self.set_aside_: list[Any] = [] if aside is None else aside.rows.index.tolist()
        self.classes_ = getattr(entries[0].model, "classes_", None)
        self.models_: dict[str, Any] = {entry.name: entry.model for entry in entries}
        self._recommendation = found
        self.leader_ = found.leader.name
        self.contenders_ = [entry.name for entry in found.contenders]
        self.best_name_ = found.best.name
        self.best_ = self.models_[self.best_name_]
        rows = held_out_of(self, self.best_name_) if study.dataset.problem.n_classes == 2 else None
        self.threshold_ = None if rows is None else suggested_threshold(rows, study.costs)

    def table(self) -> pd.DataFrame:
        """Give each method's held-out scores, starting with the smallest loss.

        Returns
        -------
        pandas.DataFrame
            `loss` is the mean squared error, the log loss or the mean deviance, and has a
            `std_error`. `behind` is the loss above the leader's, and `paired_error` is its
            standard error over folds. A regression has `r2`, which is 1 minus its loss over the
            baseline's. Classes have `accuracy`, `auc`, and whether the fit `separated` them.
            A time to an event has its `concordance`.
            `n_folds` is lower for a method that was clearly behind. Its loss is then that of the
            recommended method, times their ratio on those folds.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:diabetes")
        >>> result = lw.compare(data, "progression", methods=["ols", "forward"])
        >>> result.table()[["loss", "r2"]].round(2)
                     loss    r2
        method
        ols       2978.41  0.50
        forward   3002.48  0.49
        baseline  5931.47  0.00
        """
        entries = self._entries
        loss = np.array([entry.loss for entry in self._entries])
        behind = [entry.minus(self._recommendation.leader) for entry in entries]
        columns = {
            "loss": loss,
            "std_error": [entry.curve().std_error[0] for entry in entries],
            "r2": 1 - loss / (loss[0] or np.nan),
            "n_terms": [entry.n_terms for entry in entries],
            "n_folds": [len(entry.fold_weights) for entry in entries],
            "behind": loss - self._recommendation.leader.loss,
            "paired_error": [each.margin / 2 for each in behind],
        }
        family = self._study.dataset.family
        others = {"classification": ("accuracy", "auc"), "survival": ("concordance",)}
        if family.kind in others:
            del columns["r2"]
            columns |= {
                name: [entry.curve(name).mean[0] for entry in entries]
                for name in others[family.kind]
            }
        if family.kind != "regression":
            columns["separated"] = [entry.separated for entry in entries]
        index = pd.Index([entry.name for entry in entries], name="method")
        return pd.DataFrame(columns, index=index).sort_values("loss", kind="stable")

    def coefficients(self) -> pd.DataFrame:
        """Give the coefficients of every refitted model, in the original units.

        A column that a model lacks, such as another model's curve, is 0. A model from another
        library has NaN. Those of an ordinal model are under the class "(higher)".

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
        if self.classes_ is not None and len(self.classes_) > 2:  # grades share their coefficients
            each = {
                name: pd.concat({"(higher)": one}, names=["class"])
                if one.index.nlevels == 1
                else one
                for name, one in each.items()
            }
        index = pd.concat(each.values()).index.unique()
        return pd.DataFrame(
            {name: values.reindex(index, fill_value=0.0) for name, values in each.items()}
        )

    def held_out_predictions(self) -> pd.DataFrame:
        """Give each row's prediction by a fit that did not see it.

        In time order, the first rows are never held out, and have NaN. So do the rows on which a
        method was not scored, because it was clearly behind.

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
        return display.comparison_summary(self)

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
        return display.comparison_plot(self, ax)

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
        page = display.comparison_page(self, evidence_of(self, self.best_name_, False))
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


def evidence_of(comparison: Comparison, name: str, progress: bool) -> Evidence:
    has_errors = result_of(comparison.models_[name]).has_errors
    return measure_evidence(comparison._study, name, has_errors, progress)
