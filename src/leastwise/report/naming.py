"""What the reader calls a model's target, its classes and the scale of its scores."""

import re

from leastwise.core.families import CheckLoss, Graded
from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.surv import Surv
from leastwise.report.document import shorten
from leastwise.results.result import FitResult


def target_name(result: FitResult) -> str:
    """Name the target in its own units, whether or not its logarithm was modelled."""
    if isinstance(response := result.roles.response, Surv):
        return f"{shorten(response.parts[-2].name)}, the time to {shorten(response.parts[-1].name)}"
    logarithm = logarithm_of(response) if result.classes is None else None
    if logarithm is None:
        return shorten(_bare_name(result))
    return shorten(logarithm.column) + f" + {logarithm.shift:g}" * bool(logarithm.shift)


def predicted_name(result: FitResult, k: int | None = None) -> str:
    """Name what a prediction is of, or its k-th part."""
    if result.family.kind == "survival":
        return "hazard"
    if isinstance(family := result.family, CheckLoss):
        family = family if k is None else CheckLoss(family.quantiles[k : k + 1])
        return f"{family.detail}{' of' * (family.detail != 'median')} {target_name(result)}"
    return (
        shorten(result.target_names[k])
        if result.target_names[1:] and k is not None
        else target_name(result)
    )


def class_name(result: FitResult, k: int) -> str:
    """Name a class with its column, as in "Default = 1"."""
    assert result.predicted_labels is not None
    return f"{shorten(_bare_name(result))} = {shorten(label(result.predicted_labels[k]))}"


def _bare_name(result: FitResult) -> str:
    """Name the target without any C() that orders its levels."""
    response = result.roles.response
    is_wrapped = response is not None and response.leading_levels is not None
    return (
        response.sources[0]
        if response and is_wrapped and re.match(r"\w+\((`[^`]*`|[\w.]+)[,)]", response.name)
        else result.roles.response_name
    )


def exposure_name(result: FitResult) -> str | None:
    """Name the column of a rate's exposure, if the offset is its logarithm."""
    logarithm = logarithm_of(result.roles.offset) if result.family.link == "log" else None
    is_plain = logarithm is not None and logarithm[1:] == (1.0, 0.0)
    return logarithm.column if logarithm and is_plain and result.family.kind == "glm" else None


def rate_name(result: FitResult, k: int | None = None) -> str:
    """Name what is predicted, for a unit of its exposure if it has one."""
    exposure = exposure_name(result)
    return predicted_name(result, k) + (
        "" if exposure is None else f" per unit of {shorten(exposure)}"
    )


def is_percentage(result: FitResult, name: str) -> bool:
    """Say whether a column was written in percent, and is held as fractions."""
    return name in result.encoder.columns and result.encoder.columns[name].unit == "%"


def log_base(result: FitResult) -> float | None:
    """If a score is a logarithm of the target, give the natural logarithm of its base."""
    if result.family.link == "log":
        return 1.0
    logarithm = result.logarithm
    return logarithm and logarithm.log_base


def scale_name(result: FitResult, k: int = 0) -> str:
    """Name what the parts of score k add up to."""
    link, labels = result.family.link, result.predicted_labels
    if isinstance(result.family, Graded):
        return f"the log-odds of a higher {shorten(_bare_name(result))}"
    if labels is not None and len(labels) > 2:
        return f"the score of {class_name(result, k)}"
    what = predicted_name(result, k) if labels is None else class_name(result, 1)
    if log_base(result) is not None:
        return f"the logarithm of {what}"
    return (
        what if link == "identity" else f"the {'log-odds' if link == 'logit' else link} of {what}"
    )
