"""What every model of classes predicts, and how it is scored."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin

from leastwise.core.docstrings import documented
from leastwise.core.families import Family, Multinomial
from leastwise.core.types import Array, Table
from leastwise.estimators.base import LinearModel
from leastwise.results.class_order import reordered, sorting_order


class Classifier(ClassifierMixin, LinearModel):
    """A linear model of log-odds. With two classes, its one score favours `classes_[1]`."""

    _family: ClassVar[Family] = Multinomial()

    @property
    def _classes(self) -> Array:
        """The classes as they were modelled: any reference first, and the positive class last."""
        return np.asarray(self._result.classes)

    def _log_probabilities(self, X: Table, unknown_levels: str | None, offset: Any) -> Array:
        """Give them in the order of `_classes`."""
        return self._result.log_probabilities(self._scores(X, unknown_levels, offset))

    @documented
    def decision_function(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None
    ) -> Array:
        """Give the linear predictor of each row.

        Returns
        -------
        ndarray
            The log-odds of `classes_[1]` or, with more than two classes, a score for each
            class. `Ordinal` has one score, which rises with the grade.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.decision_function(data[:2]).round(1)
        array([3.3, 6. ])
        """
        scores = reordered(self._scores(X, unknown_levels, offset), sorting_order(self._result), 1)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @documented
    def predict_log_proba(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None
    ) -> Array:
        """Give the logarithm of each class's probability, without underflow.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithms, in the order of `classes_`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.predict_log_proba(data[:1]).round(2)
        array([[-3.38, -0.03]])
        """
        logs, order = (
            self._log_probabilities(X, unknown_levels, offset),
            sorting_order(self._result),
        )
        return logs if order is None else logs[:, order]

    @documented
    def predict_proba(
        self, X: Table, unknown_levels: str | None = None, *, offset: Any = None
    ) -> Array:
        """Give the probability of each class.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.predict_proba(data[:1]).round(2)
        array([[0.03, 0.97]])
        """
        if self._result.grades is not None:
            return np.asarray(np.exp(self.predict_log_proba(X, unknown_levels, offset=offset)))
        return self._result.family.inverse_link(
            self.decision_function(X, unknown_levels, offset=offset)
        )

    @documented
    def predict(self, X: Table, unknown_levels: str | None = None, *, offset: Any = None) -> Array:
        """Predict the likeliest class.

        Returns
        -------
        ndarray
            A class label for each row.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> model = lw.fit("diagnosis ~ `mean radius`", data, lw.Logistic())
        >>> model.predict(data[:2]).tolist()
        ['malignant', 'malignant']
        """
        rank = self.predict_log_proba if self._result.grades else self.decision_function
        scores = rank(X, unknown_levels, offset=offset)
        found = self.classes_[scores.argmax(axis=1) if scores.ndim == 2 else 1 * (scores > 0)]
        blank = np.isnan(scores).reshape(len(found), -1).any(axis=1)
        return np.asarray(np.where(blank, np.nan, found.astype(object)) if blank.any() else found)

    @documented
    def score(self, X: Table, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Give the accuracy of the predicted classes.

        Returns
        -------
        float
            The weighted share of the rows whose class is predicted correctly.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:iris")
        >>> lw.fit("species ~ .", data, lw.LDA()).score(data, data["species"])
        0.98
        """
        from sklearn.metrics import accuracy_score  # slow to import, and few fits are scored

        y = self._scored_target(X, y)
        return float(accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight))

    @documented
    def odds_ratios(self, level: float = 0.95) -> pd.DataFrame:
        """Give the factor on the odds for one more unit of each column.

        With more than two classes, they are the odds of each class against the first.

        Parameters
        ----------
        level (unused)

        Returns
        -------
        pandas.DataFrame
            The `odds_ratio` of each coefficient.

        Examples
        --------
        >>> import leastwise as lw
        >>> data = lw.read_table("example:breast-cancer")
        >>> lw.fit("diagnosis ~ `mean radius`", data, lw.LogisticLasso()).odds_ratios().round(2)[1:]
                     odds_ratio
        column
        mean radius        2.68
        """
        logs = self.coef_table(level)["estimate"]
        if (count := len(self.classes_)) > 2:
            first = logs.to_numpy()[: len(logs) // count]
            logs = (logs - np.tile(first, count)).iloc[len(first) :]
        with np.errstate(over="ignore"):
            return logs.apply(np.exp).to_frame("odds_ratio")
