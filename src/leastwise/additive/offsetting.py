"""Two columns that are almost the same can get wild, opposite curves, for a slight gain."""

import numpy as np

from leastwise.additive.layout import Block, Layout
from leastwise.core.types import Matrix, Vector
from leastwise.solvers.shrinkage.equations import Equations

_OPPOSITE = -0.8  # the correlation of two curves over the rows
_MOST_GIVEN_UP = 0.05  # of the noise, for curves that can be read


def offsetting_curve(
    layout: Layout, equations: list[Equations], coef: Matrix, noise: float
) -> Block | None:
    """Give a curve that another offsets, if the model can nearly do without it.

    `noise` is the deviance that the rows would have under the true model.
    """
    curves = [block for block in layout.places if block.kind == "curve"]
    products = np.zeros((len(curves), len(curves)))
    for each, of_score in zip(equations, coef, strict=True):
        parts = np.zeros((len(curves), layout.core_size))
        for part, block in zip(parts, curves, strict=True):
            part[layout.places[block]] = of_score[layout.places[block]]
        products += parts @ each.products.core @ parts.T
    sizes = np.sqrt(np.abs(products.diagonal()))
    is_large = sizes**2 > 4 * _MOST_GIVEN_UP * noise
    are_opposite = (products < _OPPOSITE * np.outer(sizes, sizes)) & np.outer(is_large, is_large)
    costs = {}
    for k in np.flatnonzero(are_opposite.any(axis=0)).tolist():
        at = layout.places[curves[k]]
        costs[curves[k]] = sum(_cost(at, *each) for each in zip(equations, coef, strict=True))
    cheap = (block for block, cost in costs.items() if 0 < cost < _MOST_GIVEN_UP * noise)
    return min(cheap, key=costs.__getitem__, default=None)


def _cost(at: slice, equations: Equations, coef: Vector) -> float:
    """Give the rise in the penalised deviance if some coefficients are 0, and the rest refitted."""
    places = equations.among_free(at)
    values = coef[equations.free[places]]
    return float(values @ np.linalg.solve(equations.covariance[np.ix_(places, places)], values))
