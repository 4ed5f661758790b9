"""The path that a user holds, which can also predict and be drawn."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from leastwise.core.docstrings import documented
from leastwise.core.families import Family
from leastwise.core.path import CoefPath, table_columns
from leastwise.core.types import Array, Table
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.roles import Roles
from leastwise.results import display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ModelPath(CoefPath):
    """A sequence of models, from the simplest to the fullest.

    `penalized_path` returns one, and tuned or searching estimators keep one as `path_`. Do
    not build one directly: its constructor and its fields are internal. `len(path)` is the
    number of models.

    Attributes
    ----------
    alphas : ndarray
        The strength of the penalty in each model of a penalised path.
    dual_gaps : ndarray
        For each model of a penalised path, a proved bound on how far its objective is above
        the minimum.

    Examples
    --------
    >>> import leastwise as lw
    >>> X = lw.read_table("example:diabetes")
    >>> y = X.pop("progression")
    >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
    >>> len(path), path.alphas
    (2, array([30.,  1.]))
    """

    encoder: Encoder
    family: Family
    roles: Roles
    offset_sign: int = 1
    """It is -1 where the two classes are shown in the other order than they were modelled in."""

    @classmethod
    def of(
        cls, path: CoefPath, encoder: Encoder, family: Family, roles: Roles, offset_sign: int = 1
    ) -> Self:
        return cls(
            **vars(path), encoder=encoder, family=family, roles=roles, offset_sign=offset_sign
        )

    @documented
    def predict(self, X: Table, *, offset: Any = None) -> Array:
        """Predict with every model.

        Returns
        -------
        ndarray
            A row for each row of X, and a column for each model. For two classes they are
            probabilities of the second. More classes, or several targets, add a last axis.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
        >>> path.predict(X[["bmi", "bp"]][:1]).round(1)
        array([[171.8, 208.4]])
        """
        for i in range(len(self)):
            self._require(i)
        flat = self.values.reshape(self.intercepts.size, len(self.support))
        products = self.encoder.design(X, "the path").take_columns(self.support).matvec(flat).T
        products = (
            products + self.offset_sign * self.roles.offsets(X, offset, len(products))[:, None]
        )
        means = self.family.inverse_link(
            products.reshape(-1, *self.intercepts.shape) + self.intercepts
        )
        return np.asarray(means[..., 1] if means.ndim > 1 + self.intercepts.ndim else means)

    def table(self) -> pd.DataFrame:
        """Describe each model in a row.

        Returns
        -------
        pandas.DataFrame
            Each model's place on the path, such as its `alpha` or `size`, its number of
            coefficients `n_nonzero`, and its certificate, such as `dual_gap`.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
        >>> path.table()[["alpha", "n_nonzero"]]
           alpha  n_nonzero
        0   30.0          1
        1    1.0          2
        """
        return pd.DataFrame(table_columns(self))

    @documented
    def plot(self, against: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the coefficients along the path.

        Parameters
        ----------
        against : {"alpha", "norm", "df", "size", "step"}
            What the horizontal axis shows. A penalised path takes the first three, and a search
            takes "size" or "step". The default is the path's own index.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
        >>> path.plot("alpha").get_xlabel()
        'alpha'
        """
        return display.path_plot(self, against, ax, self.family.classes)
