"""A fit keeps its classes in the order in which they were modelled, with the positive one last.

scikit-learn expects them sorted, so that is how a model's attributes and predictions show them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.core.families import family_of_classes
from leastwise.core.types import Array, Indices
from leastwise.results.result import FitResult


def sorting_order(result: FitResult) -> Indices | None:
    """Give the order that sorts a fit's classes, unless they are sorted."""
    if result.classes is None:
        return None
    order = np.argsort(result.classes, kind="stable")
    return None if (order == np.arange(len(order))).all() else order


def reordered(values: Any, order: Indices | None, axis: int = 0) -> Array:
    """Reorder what has an entry for each score. The one score of two classes changes its sign."""
    if order is None:
        return values  # type: ignore[no-any-return]
    return 0.0 - np.asarray(values) if len(order) == 2 else np.take(values, order, axis)


def with_sorted_classes(result: FitResult) -> FitResult:
    """Give the parts of a fit that a model shows as attributes, for its sorted classes."""
    if (order := sorting_order(result)) is None:
        return result
    path = result.path and replace(
        result.path,
        values=reordered(result.path.values, order, 1),
        intercepts=reordered(result.path.intercepts, order, 1),
    )
    classes = result.discriminant
    return replace(
        result,
        coef=reordered(result.coef, order),
        intercept=reordered(result.intercept, order),
        family=family_of_classes(np.asarray(result.classes)[order]),
        path=path,
        discriminant=classes
        and replace(classes, priors=classes.priors[order], means=classes.means[order]),
    )
