"""The parts of a `FitResult` that only some fits have.

A model shows each field of a section as an attribute, such as `alpha_`, unless it is `hidden`.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import pandas as pd

from leastwise.core.types import Array, Matrix, Vector
from leastwise.tuning.curve import CrossValidation


@dataclass(frozen=True, eq=False)
class Section:
    hidden: ClassVar[tuple[str, ...]] = ()

    def values(self, are_hidden: bool) -> dict[str, Any]:
        """Give the shown or the hidden fields that have a value, and that a model file keeps."""
        names = (each.name for each in fields(self) if each.repr)
        wanted = (name for name in names if (name in self.hidden) == are_hidden)
        return {name: vars(self)[name] for name in wanted if vars(self)[name] is not None}

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> Self | None:
        """Take the section from the values of all the sections of a fit, if it is there."""
        found = {each.name: values[each.name] for each in fields(cls) if each.name in values}
        required = {each.name for each in fields(cls) if each.default is MISSING}
        return cls(**found) if found and required <= set(found) else None


@dataclass(frozen=True, eq=False)
class Certificate(Section):
    """What shows that the fit is right. With several targets, a gap or a count is one for each."""

    dual_gap: Any = None
    n_iter: Any = None
    rank: int | None = None
    proved: bool | None = None
    separated: bool | None = None


@dataclass(frozen=True, eq=False)
class Hyperparameters(Section):
    """How much the fit was shrunk or cut short, whether that was given or chosen."""

    alpha: Any = None
    l1_ratio: float | None = None
    blend: float | None = None
    df: Any = None
    n_components: int | None = None
    n_steps: int | None = None
    shrinkage: float | None = None
    criterion: str | None = None


@dataclass(frozen=True, eq=False)
class Tuning(Section):
    """The held-out losses from which the hyperparameters were chosen."""

    cv_results: pd.DataFrame
    alphas: Array | None = None
    alpha_min: float | None = None
    alpha_1se: float | None = None
    mse_path: Array | None = None
    best_score: float | None = None
    short_grid: str | None = field(default=None, repr=False)
    """What to say, if the loss is still falling at an end of the grid."""
    runs: CrossValidation | None = field(default=None, repr=False)
    """The fits to each fold, where the folds asked that they be kept."""


@dataclass(frozen=True, eq=False)
class Search(Section):
    """The models that a search among terms passed through."""

    moves: pd.DataFrame | None = None
    subsets: dict[str, Any] | None = None
    """The columns of a table, in which terms are given by position."""
    hidden = ("subsets",)


@dataclass(frozen=True, eq=False)
class Posterior(Section):
    method: str
    coef_std: Vector
    selected: list[str]
    inclusion_probabilities: "pd.Series[float]"
    inclusion_errors: "pd.Series[float]"
    top_models: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Discriminant(Section):
    priors: Vector
    means: Matrix
    scalings: Matrix
    explained_variance_ratio: Vector
    centre: Vector
    hidden = ("centre",)


@dataclass(frozen=True, eq=False)
class Assumptions(Section):
    """What the standard errors of an unpenalised fit rest on."""

    weight_type: str
    cov_type: str
    weight_factor: float = 1.0
    """By which the weights were multiplied."""
    caution: str | None = None
    hidden = "weight_type", "cov_type", "weight_factor", "caution"


@dataclass(frozen=True, eq=False)
class Squares(Section):
    """The sums of a least-squares fit, for each target."""

    rss: Vector
    total_squares: Vector
    target_means: Vector
    log_weights: float
    plain_variance: Vector | None = None
    """Under sampling weights, the variance of the residuals without their weights."""
    follows_weights: Array | None = None
    """Whether the residuals are likelier under a variance that the weights divide."""
    hidden = (
        "rss",
        "total_squares",
        "target_means",
        "log_weights",
        "plain_variance",
        "follows_weights",
    )


@dataclass(frozen=True, eq=False)
class ClassLikelihood(Section):
    """The sums of a logistic fit."""

    reference: Any
    deviance: float
    class_weights: Vector
    null_deviance: float | None = None
    """Without an offset, the class weights give it."""
    offset_sums: list[float] | None = None
    hidden = "deviance", "class_weights", "null_deviance", "offset_sums"


@dataclass(frozen=True, eq=False)
class MeanLikelihood(Section):
    """The sums of a generalised linear fit."""

    dispersion: float
    deviance: float
    null_deviance: float
    pearson: float
    scale: float
    """The dispersion by which the errors are scaled."""
    interval_scale: float
    """The same for new rows, which also allows for overdispersion."""
    log_likelihood: float
    target: list[float]
    """The total weight and the mean, which tell whether two fits share their target."""
    offset_sums: list[float] | None = None
    hidden = (
        "deviance", "null_deviance", "pearson", "scale", "interval_scale", "log_likelihood",
        "target", "offset_sums",
    )  # fmt: skip


class Shape(NamedTuple):
    """One term of an additive model."""

    name: str
    kind: str
    inputs: list[int]
    """The input terms that it is made from."""
    variance: float
    """What it adds to that of the scores."""


@dataclass(frozen=True, eq=False)
class Shapes(Section):
    """What the summary and the plots of an additive model need of the training rows."""

    shapes: list[Shape]
    """For each term in use, the strongest first."""
    spreads: dict[int, Any]
    """The histogram of each input: of a factor, by level."""
    hidden = "shapes", "spreads"

    def __post_init__(self) -> None:
        self.shapes[:] = map(Shape._make, self.shapes)  # a model file has plain tuples


SECTIONS: dict[str, type[Section]] = {
    "certificate": Certificate,
    "hyperparameters": Hyperparameters,
    "tuning": Tuning,
    "search": Search,
    "posterior": Posterior,
    "discriminant": Discriminant,
    "assumptions": Assumptions,
    "squares": Squares,
    "class_likelihood": ClassLikelihood,
    "mean_likelihood": MeanLikelihood,
    "additive": Shapes,
}
"""By their names in a `FitResult`."""


def sections_among(values: Mapping[str, Any]) -> dict[str, Any]:
    """Sort the values that a model file lists into their sections."""
    found = {name: kind.among(values) for name, kind in SECTIONS.items()}
    return {name: section for name, section in found.items() if section is not None}
