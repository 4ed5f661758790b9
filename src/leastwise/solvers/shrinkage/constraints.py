"""The solution of penalised equations under linear inequalities, by cutting planes."""

from collections.abc import Callable

import numpy as np

from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.shrinkage.equations import Equations

_MOST_ROUNDS = 200


class Projection:
    """Give the nearest coefficients, in the metric of some equations, with no inequality broken.

    `tightest` gives rows G for some coefficients: all the inequalities hold if G @ coef >= 0. Only
    the `involved` coefficients have a part in them.
    """

    def __init__(
        self, equations: Equations, involved: Indices, tightest: Callable[[Vector], Matrix]
    ) -> None:
        self._involved = involved[equations.is_free[involved]]
        self._tightest = tightest
        self._columns = np.zeros((len(self._involved), len(equations.is_free)))
        for column, j in zip(self._columns, self._involved, strict=True):
            column[j] = 1.0
            column[:] = equations.solve(column)
        values, vectors = np.linalg.eigh(self._columns[:, self._involved])
        self._root = vectors * np.sqrt(np.maximum(values, 1e-15 * values.max(initial=0.0)))
        self._cuts = np.empty((0, len(self._involved)))

    def __call__(self, wanted: Vector) -> Vector:
        from scipy.optimize import nnls

        if not len(self._involved):
            return wanted
        standard = np.linalg.solve(self._root, wanted[self._involved])
        slack = 1e-12 * np.linalg.norm(standard)
        coef = wanted
        for _ in range(_MOST_ROUNDS):
            if len(self._cuts):
                normals = (self._cuts @ self._root).T
                multipliers = nnls(normals, -standard, maxiter=30 * len(self._cuts))[0]
                coef = wanted + multipliers @ self._cuts @ self._columns
            rows = self._tightest(coef)[:, self._involved]
            rows /= np.linalg.norm(rows @ self._root, axis=1, keepdims=True) + 1e-300
            broken = rows[rows @ coef[self._involved] < -slack]
            cuts = np.unique(np.vstack([self._cuts, broken]), axis=0)
            if len(cuts) == len(self._cuts):
                break
            self._cuts = cuts
        return coef
