"""What a verdict says of known subjects, and of later rows."""

import numpy as np

from leastwise.comparing.comparison import (
    Comparison,
    entry_of,
    held_out_of,
    recommendation_of,
    study_of,
)
from leastwise.comparing.recommendation import BASELINE
from leastwise.core.errors import listing
from leastwise.core.types import Array, Vector
from leastwise.estimators.base import result_of
from leastwise.report import naming
from leastwise.report.document import percent, rounded, shorten
from leastwise.report.rates import is_of_rates
from leastwise.results.result import FitResult

_AS_BAD = 0.8  # of the baseline's loss


def unseen(comparison: Comparison) -> str:
    """Begin a sentence on the rows that were held out."""
    known = recommendation_of(comparison).best.known
    are_alike = known is None or known.penalty < np.inf
    if study_of(comparison).dataset.plan.subjects is not None and are_alike:
        return "For a new subject"
    return "On rows that it did not see"


def median_miss(
    result: FitResult, y: Vector, means: Vector, weights: Vector, share: float = 0.5
) -> float:
    """Give a quantile of how far predictions miss, as a share of the actual values."""
    logarithm = result.logarithm
    ratios = np.exp(np.minimum(logarithm.log_base * (means - y), 500)) if logarithm else means / y
    return float(np.quantile(np.abs(ratios - 1), share, weights=weights, method="inverted_cdf"))


def _measure(result: FitResult, y: Vector, means: Array, weights: Vector, loss: float) -> str:
    """Say how good some predictions are, in the terms of the verdict's first sentence."""
    if result.classes is not None:
        right = np.average(means.argmax(axis=1) == y, weights=weights)
        return f"it is right {percent(right)} of the time, and its log loss is {rounded(loss)}"
    if is_of_rates(result):
        return f"its mean deviance is {rounded(loss)}"
    if naming.log_base(result) is not None:
        return f"its median miss is {percent(median_miss(result, y, means, weights))}"
    return f"its typical error is {rounded(np.sqrt(np.average((y - means) ** 2, weights=weights)))}"


def known_and_later(comparison: Comparison, name: str) -> list[str]:
    entry = entry_of(comparison, name)
    result = result_of(entry.model)
    rows = held_out_of(comparison, name)
    subjects = study_of(comparison).dataset.plan.subjects
    against = f" (not {rounded(entry.loss)})" * (result.classes is not None or is_of_rates(result))
    sentences = []
    if subjects is not None:
        shared = listing(map(shorten, subjects.columns), 3)
        text = (
            f"The rows that share {shared} are taken for one subject, and were held out together."
        )
        if entry.known is not None and rows is not None and result.groups:
            at = entry.known.places
            found = _measure(
                result, rows.y[at], entry.known.means, rows.weights[at], entry.known.loss
            )
            text += " For a known subject the model adds what its other rows show, and then "
            text += f"{found}{against}."
            if len(at) < 0.9 * len(rows.y):
                text += f" That was tried on {percent(len(at) / len(rows.y))} of the rows."
        elif entry.known is not None:
            text = f"The rows that share {shared} were held out together, but they do not help "
            text += "to predict one another."
        sentences.append(text)
    if (later := entry.later) is not None:
        found = _measure(result, later.y, later.means, later.weights, later.loss)
        text = (
            f"On later rows, predicted from earlier ones up to about {_span(later.days_ahead)} "
            f"ahead by {shorten(later.column)!r}, {found}{against}."
        )
        if result.groups:
            text += " That uses the earlier rows of each subject."
        if later.loss > _AS_BAD * entry_of(comparison, BASELINE).loss > entry.loss:
            text += " Beware: that is little or no better than the baseline does on shuffled rows."
        if later.loss_if_extended is not None and later.column in result.columns_in_use:
            text += " The trend is not extended past the last date, as that did worse."
        sentences.append(text)
    return sentences


def _span(days: float) -> str:
    units = (365.25, "year"), (30.44, "month"), (1.0, "day"), (1 / 24, "hour"), (1 / 1440, "minute")
    size, unit = next((each for each in units if days >= 1.5 * each[0]), units[-1])
    count = max(round(days / size), 1)
    return f"{count:,} {unit}{'s' * (count > 1)}"
