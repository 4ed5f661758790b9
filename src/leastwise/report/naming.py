"""What the reader calls a model's target, its classes and the scale of its scores."""

from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.report.document import shorten
from leastwise.results.result import FitResult


def target_name(result: FitResult) -> str:
    """Name the target in its own units, whether or not its logarithm was modelled."""
    logarithm = logarithm_of(result.roles.response) if result.classes is None else None
    if logarithm is None:
        return shorten(result.roles.response_name)
    return shorten(logarithm.column) + f" + {logarithm.shift:g}" * bool(logarithm.shift)


def class_name(result: FitResult, k: int) -> str:
    """Name a class with its column, as in "Default = 1"."""
    assert result.predicted_labels is not None
    return f"{shorten(result.roles.response_name)} = {shorten(label(result.predicted_labels[k]))}"


def exposure_name(result: FitResult) -> str | None:
    """Name the column of a rate's exposure, if the offset is its logarithm."""
    logarithm = logarithm_of(result.roles.offset) if result.family.link == "log" else None
    is_plain = logarithm is not None and logarithm[1:] == (1.0, 0.0)
    return logarithm.column if logarithm and is_plain and result.family.kind == "glm" else None


def rate_name(result: FitResult) -> str:
    """Name the target, for a unit of its exposure if it has one."""
    exposure = exposure_name(result)
    return target_name(result) + ("" if exposure is None else f" per unit of {shorten(exposure)}")


def is_percentage(result: FitResult, name: str) -> bool:
    """Say whether a column was written in percent, and is held as fractions."""
    return name in result.encoder.columns and result.encoder.columns[name].unit == "%"


def log_base(result: FitResult) -> float | None:
    """If a score is a logarithm of the target, give the natural logarithm of its base."""
    if result.family.link == "log":
        return 1.0
    logarithm = logarithm_of(result.roles.response) if result.family.is_quadratic else None
    return logarithm and logarithm.log_base


def scale_name(result: FitResult, k: int = 0) -> str:
    """Name what the parts of score k add up to."""
    link, labels = result.family.link, result.predicted_labels
    if labels is not None and len(labels) > 2:
        return f"the score of {class_name(result, k)}"
    what = target_name(result) if labels is None else class_name(result, 1)
    what = shorten(result.target_names[k]) if len(result.target_names) > 1 else what
    if log_base(result) is not None:
        return f"the logarithm of {what}"
    return (
        what if link == "identity" else f"the {'log-odds' if link == 'logit' else link} of {what}"
    )
