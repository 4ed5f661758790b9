"""A sequence of linear models, indexed by a penalty, a size or a step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Table, Vector

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ModelPath:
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

    n_columns: int
    support: Indices
    """The columns that some model uses. Only these are stored."""
    values: Matrix
    intercepts: Vector
    facts: dict[str, Array] = field(default_factory=dict)
    """What the solver knows of each model, by the name that it has in `table()`."""
    terms: Terms | None = None
    inputs: Any = None
    """On a path that a user holds: the `Encoder`, `Family` and `Roles`, and the offset's sign."""

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<ModelPath of {len(self)} models on {self.n_columns} columns>"

    def _require(self, i: int) -> None:
        if np.isnan(self.values[i]).any() and np.isfinite(self.intercepts[i]).all():
            raise InputError(
                "The model file did not keep this model, as it keeps only some of a long path. "
                "Fit again to get them all."
            )

    @documented
    def coef(self, i: int) -> Vector:
        """Give the coefficients of one model, in the original units.

        Returns
        -------
        ndarray
            Every coefficient, zeros included. With more than two classes, it has a row for
            each.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
        >>> path.coef(-1).round(2)
        array([8.36, 1.33])
        """
        self._require(i)
        coef = np.zeros((*self.values.shape[1:-1], self.n_columns))
        coef[..., self.support] = self.values[i]
        return coef

    @documented
    def intercept(self, i: int) -> Any:
        """Give the intercept of one model.

        Returns
        -------
        float or ndarray
            The intercept or, with more than two classes, one for each.

        Examples
        --------
        >>> import leastwise as lw
        >>> X = lw.read_table("example:diabetes")
        >>> y = X.pop("progression")
        >>> path = lw.penalized_path(X[["bmi", "bp"]], y, alphas=[30, 1], standardize=True)
        >>> round(float(path.intercept(-1)))
        -194
        """
        return self.intercepts[i].copy() if self.intercepts.ndim > 1 else float(self.intercepts[i])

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
        encoder, family, roles, sign = self.inputs
        flat = self.values.reshape(self.intercepts.size, len(self.support))
        products = np.asarray(encoder.transform(X, "the path")[:, self.support] @ flat.T)
        products = products + sign * roles.offsets(X, offset, len(products))[:, None]
        means = family.inverse_link(products.reshape(-1, *self.intercepts.shape) + self.intercepts)
        return np.asarray(means[..., 1] if means.ndim > 1 + self.intercepts.ndim else means)

    @property
    def alphas(self) -> Vector:
        """The penalty of each model."""
        return self._fact("alpha")

    @property
    def dual_gaps(self) -> Vector:
        """A proved bound on how far each model's objective is above the minimum."""
        return self._fact("dual_gap")

    def _fact(self, name: str) -> Vector:
        if name not in self.facts:
            raise AttributeError(f"The models on this path have no {name}. See its table().")
        return self.facts[name]

    def table(self) -> "pd.DataFrame":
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
        import pandas as pd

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
        from leastwise.report.path_plots import plot_path

        return plot_path(self, against, ax)


def dense_path(coefs: Array, intercepts: Array, **facts: Array) -> ModelPath:
    """Give models that store every column."""
    return ModelPath(coefs.shape[-1], np.arange(coefs.shape[-1]), coefs, intercepts, facts)


def with_facts(path: ModelPath, **facts: Array) -> ModelPath:
    return replace(path, facts={**path.facts, **facts})


def models_at(path: ModelPath, positions: Indices) -> ModelPath:
    facts = {name: values[positions] for name, values in path.facts.items()}
    return replace(
        path, values=path.values[positions], intercepts=path.intercepts[positions], facts=facts
    )


def align(pieces: Sequence[tuple[Indices, Matrix]]) -> tuple[Indices, Matrix]:
    """Stack coefficients that are each given on their own columns, keeping the columns in use."""
    if len(pieces) == 1:
        (own, values), order = pieces[0], pieces[0][0].argsort()
        order = order[np.any(values, axis=0)[order]]
        return own[order], values.take(order, axis=1)
    columns = np.concatenate([own for own, _ in pieces])
    sizes = np.concatenate(
        [values[0] if len(values) == 1 else values.any(axis=0) for _, values in pieces]
    )
    used = np.bincount(columns, sizes != 0) > 0
    support = np.flatnonzero(used)
    places = np.where(used, used.cumsum() - 1, len(support))  # a spare column takes the zeros
    stacked, row = np.zeros((sum(len(values) for _, values in pieces), len(support) + 1)), 0
    for own, values in pieces:
        for line in values:
            stacked[row][places[own]] = line
            row += 1
    return support, stacked[:, :-1]


def join(paths: Sequence[ModelPath]) -> ModelPath:
    """Put paths on the same columns end to end."""
    if len(paths) == 1:
        return paths[0]
    support, values = align([(path.support, path.values) for path in paths])
    intercepts = np.concatenate([path.intercepts for path in paths])
    facts = {name: np.concatenate([path.facts[name] for path in paths]) for name in paths[0].facts}
    return replace(paths[0], support=support, values=values, intercepts=intercepts, facts=facts)


def mapped(path: ModelPath, matrix: AnyMatrix) -> ModelPath:
    """Give the models whose coefficients are a sparse matrix times those of a path."""
    part = matrix[:, path.support]
    support = np.unique(part.indices).astype(np.intp)
    flat = path.values.reshape(path.intercepts.size, len(path.support))
    values = (part.tocsr()[support] @ flat.T).T.reshape(*path.intercepts.shape, len(support))
    return replace(path, n_columns=matrix.shape[0], support=support, values=values)


def table_columns(path: ModelPath) -> dict[str, Array]:
    used = np.abs(path.values) > 0
    counts = (used if used.ndim == 2 else used.any(axis=1)).sum(axis=1)
    return path.facts if "n_nonzero" in path.facts else {**path.facts, "n_nonzero": counts}
