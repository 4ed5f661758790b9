"""A sequence of linear models, indexed by a penalty, a size or a step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector


@dataclass(frozen=True, eq=False, repr=False)
class CoefPath:
    """Models on the same columns, from the simplest to the fullest."""

    n_columns: int
    support: Indices
    """The columns that some model uses. Only these are stored."""
    values: Matrix
    intercepts: Vector
    facts: dict[str, Array] = field(default_factory=dict)
    """What the solver knows of each model, by the name that it has in `table()`."""
    terms: Terms | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} models on {self.n_columns} columns>"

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


def dense_path(coefs: Array, intercepts: Array, **facts: Array) -> CoefPath:
    """Give models that store every column."""
    return CoefPath(coefs.shape[-1], np.arange(coefs.shape[-1]), coefs, intercepts, facts)


def with_facts(path: CoefPath, **facts: Array) -> CoefPath:
    return replace(path, facts={**path.facts, **facts})


def models_at(path: CoefPath, positions: Indices) -> CoefPath:
    facts = {name: values[positions] for name, values in path.facts.items()}
    return replace(
        path, values=path.values[positions], intercepts=path.intercepts[positions], facts=facts
    )


def align(pieces: Sequence[tuple[Indices, Matrix]]) -> tuple[Indices, Matrix]:
    """Stack coefficients that are each given on their own columns, keeping the columns in use."""
    if len(pieces) == 1:
        (positions, values) = pieces[0]
        order = pieces[0][0].argsort()
        order = order[np.any(values, axis=0)[order]]
        return positions[order], values.take(order, axis=1)
    columns = np.concatenate([positions for positions, _ in pieces])
    sizes = np.concatenate(
        [values[0] if len(values) == 1 else values.any(axis=0) for _, values in pieces]
    )
    used = np.bincount(columns, sizes != 0) > 0
    support = np.flatnonzero(used)
    places = np.where(used, used.cumsum() - 1, len(support))  # a spare column takes the zeros
    stacked = np.zeros((sum(len(values) for _, values in pieces), len(support) + 1))
    row = 0
    for positions, values in pieces:
        for line in values:
            stacked[row][places[positions]] = line
            row += 1
    return support, stacked[:, :-1]


def join(paths: Sequence[CoefPath]) -> CoefPath:
    """Put paths on the same columns end to end."""
    if len(paths) == 1:
        return paths[0]
    flat = [path.values.reshape(path.intercepts.size, len(path.support)) for path in paths]
    support, values = align([(path.support, each) for path, each in zip(paths, flat, strict=True)])
    intercepts = np.concatenate([path.intercepts for path in paths])
    values = values.reshape(*intercepts.shape, len(support))
    facts = {name: np.concatenate([path.facts[name] for path in paths]) for name in paths[0].facts}
    return replace(paths[0], support=support, values=values, intercepts=intercepts, facts=facts)


def mapped(path: CoefPath, matrix: AnyMatrix) -> CoefPath:
    """Give the models whose coefficients are a sparse matrix times those of a path."""
    part = matrix[:, path.support]
    support = np.unique(part.indices).astype(np.intp)
    flat = path.values.reshape(path.intercepts.size, len(path.support))
    values = (part.tocsr()[support] @ flat.T).T.reshape(*path.intercepts.shape, len(support))
    return replace(path, n_columns=matrix.shape[0], support=support, values=values)


def table_columns(path: CoefPath) -> dict[str, Array]:
    used = np.abs(path.values) > 0
    counts = (used if used.ndim == 2 else used.any(axis=1)).sum(axis=1)
    return path.facts if "n_nonzero" in path.facts else {**path.facts, "n_nonzero": counts}
