"""A fit keeps its classes in the order in which they were modelled, with the positive one last.

scikit-learn expects them sorted, so that is how a model's attributes and predictions show them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.core.families import family_of_classes
from leastwise.core.families.graded import AboveCut, Graded
from leastwise.core.types import Array, Indices
from leastwise.data.columns.frames import label
from leastwise.results.result import FitResult

RARE, _SMALLER = 0.25, 0.4  # shares of a class


def sorting_order(result: FitResult) -> Indices | None:
    """Give the order that sorts a fit's classes, unless they are sorted."""
    if result.classes is None:
        return None
    order = np.argsort(result.classes, kind="stable")
    return None if (order == np.arange(len(order))).all() else order


def event_class(result: FitResult, share: float) -> int:
    """Of two classes, give the one to catch: the one that is modelled, unless the other is rare.

    The modelled one has a `share` of the rows. Where only the alphabet chose it, as it chooses
    "good" over "bad", it is enough that the other is clearly the smaller.
    """
    if result.roles.positive_class is not None:
        return 1
    is_plain = label(np.asarray(result.predicted_labels)[1]).lower() in ("1", "true", "yes", "y")
    return int(1 - share >= (RARE if is_plain else _SMALLER))


def about_the_event(result: FitResult) -> FitResult:
    """Give the same model of two classes, as the log-odds of the one to catch."""
    share = result.positive_share
    if result.classes is None or share is None or event_class(result, share):
        return result
    if result.predictor or result.roles.offset or result.grades:  # these give the other's log-odds
        return result
    return replace(
        result,
        coef=-result.coef,
        intercept=-result.intercept,
        family=family_of_classes(result.classes[::-1]),
        term_means=None if result.term_means is None else -result.term_means,
        positive_share=1 - share,
        groups=tuple(replace(each, effects=-each.effects) for each in result.groups),
    )


def as_findings_tell_it(result: FitResult) -> FitResult:
    """Speak of the class to catch or, of grades, of the upper half, which has a direction."""
    family, sums = result.family, result.class_likelihood
    if not isinstance(family, Graded) or sums is None:
        return about_the_event(result)
    shares = sums.class_weights.cumsum()[:-1] / sums.class_weights.sum()
    cut = int(np.abs(shares - 0.5).argmin())
    upper = label(family.classes[cut + 1]) + " or higher" * (cut + 1 < len(shares))
    return replace(result, family=AboveCut(np.array(["", upper]), family.cutpoints, cut))


def reordered(values: Any, order: Indices | None, axis: int = 0) -> Array:
    """Reorder what has an entry for each score. The one score of two classes changes its sign."""
    if order is None or (len(order) > 2 and np.shape(values)[axis] == 1):  # grades share a score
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
