"""The parts of a `FitResult` that only some fits have.

A model shows each field of a section as an attribute, such as `alpha_`, unless it is `hidden`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.families import GeneralizedFamily
from leastwise.core.source import DataSource
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector
from leastwise.inference.deviance import Totals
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
    equation_residual: float | None = None
    criterion_gap: float | None = None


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
    cluster_names: list[str] | None = None
    """Under HAC, the last is that of the periods."""
    lags: int | None = None
    hidden = "weight_type", "cov_type", "weight_factor", "caution", "cluster_names", "lags"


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

    reference: Any = field(default=None, kw_only=True)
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

    @classmethod
    def of(
        cls, family: GeneralizedFamily, totals: Totals, scale: float, overdispersion: float | None,
        rows: DataSource, offset_sums: list[float] | None,
    ) -> "MeanLikelihood":  # fmt: skip
        weight = rows.total_weight
        return cls(
            dispersion=scale if family.dispersion is None else family.dispersion,
            deviance=totals.deviance,
            null_deviance=totals.null_deviance,
            pearson=totals.pearson,
            scale=scale,
            interval_scale=overdispersion or scale,
            log_likelihood=family.log_likelihood(totals.likelihood, totals.deviance, weight),
            target=[weight, float(rows.target_moments().mean[0])],
            offset_sums=offset_sums,
        )


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Section):
    """The sums of a mixed model."""

    mixed_log_likelihood: float
    residual_variance: float
    conditional_deviance: float
    """That of the fitted values, which have the groups' effects."""
    score_variances: Vector
    """What the fixed terms, the random terms and the residuals add to the variance."""
    target_sums: Vector
    """They tell whether two fits share their rows."""
    hidden = (
        "mixed_log_likelihood", "residual_variance", "conditional_deviance", "score_variances",
        "target_sums",
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class Absorption(Section):
    """What became of the rows and the columns of a fit with absorbed effects."""

    level_counts: list[int]
    """Of each factor, in the rows that were fitted."""
    n_singletons: int
    n_eventless: int
    """The rows of levels whose targets are all 0."""
    absorbed_columns: list[str]
    column_means: Vector
    """The effects keep the mean prediction as it is, so coefficients pivot about these."""
    within_squares: float | None = None
    hidden = (
        "level_counts", "n_singletons", "n_eventless", "absorbed_columns", "column_means",
        "within_squares",
    )  # fmt: skip


@dataclass(frozen=True, eq=False)
class FirstStage(Section):
    first_stages: pd.DataFrame
    hidden = ("first_stages",)


@dataclass(frozen=True, eq=False)
class CheckLosses(Section):
    """The mean losses of a quantile fit, for each quantile."""

    check_loss: Any
    null_check_loss: Vector
    hidden = ("null_check_loss",)


@dataclass(frozen=True, eq=False)
class Grades(Section):
    grades: Array
    cutpoints: Vector


@dataclass(frozen=True, eq=False)
class Survival(Section):
    """What a model of the time to an event keeps of its rows."""

    concordance: float
    n_events: int
    baseline: pd.DataFrame
    """Each stratum's cumulative hazard for a score of 0, at each event and at its last time."""
    hidden = ("baseline",)


@dataclass(frozen=True, eq=False)
class PartialSums(Section):
    """The sums of an unpenalised Cox fit."""

    partial_deviances: Vector
    """Of the fit, and of the model with no column."""
    saturated: float
    """The log partial likelihood at which the deviance is 0."""
    mean_row: Vector
    follow_up_sums: Vector
    """Of the events and the times. They tell whether two fits share their rows."""
    offset_sums: list[float] | None = None
    hidden = "partial_deviances", "saturated", "mean_row", "follow_up_sums", "offset_sums"


@dataclass(frozen=True, eq=False)
class Departures(Section):
    """The tests of proportional odds, or of proportional hazards."""

    departure_tests: pd.DataFrame
    hidden = ("departure_tests",)


class Shape(NamedTuple):
    """One term of an additive model."""

    name: str
    kind: str
    inputs: list[int]
    """The input terms that it is made from."""
    variance: float
    """What it adds to that of the scores."""
    df: float = np.nan
    p_value: float = np.nan


@dataclass(frozen=True, eq=False)
class Shapes(Section):
    """What the summary and the plots of an additive model need of the training rows."""

    shapes: list[Shape]
    """For each term in use, the strongest first."""
    spreads: dict[int, Any]
    """The histogram of each input: of a factor, by level."""
    hidden = "shapes", "spreads"

    def __post_init__(self) -> None:
        self.shapes[:] = (Shape(*each) for each in self.shapes)  # a model file has plain tuples

    def table(self) -> pd.DataFrame:
        found = pd.DataFrame(
            self.shapes, columns=["term", "shape", "inputs", "share", "df", "p_value"]
        )
        found["share"] /= found["share"].sum() or 1.0
        return found.drop(columns="inputs").set_index("term")


@dataclass(frozen=True, eq=False)
class Posteriors(Section):
    """The covariance of an additive model's intercept and coefficients, for each score.

    Those are a sparse loading times some features. The leading features are correlated, and the
    rest, which are the levels of large factors, are not.
    """

    line_knots: dict[int, Vector]
    """By term, the knots at which a line might have bent. It has a slope between each two."""
    loading_values: Vector
    loading_columns: Indices
    loading_starts: Indices
    feature_errors: Matrix
    correlation_roots: Matrix
    """The lower triangle of the Cholesky factor of the leading features' correlations, by row."""
    residual_df: float
    hidden = (
        "line_knots",
        "loading_values", "loading_columns", "loading_starts", "feature_errors",
        "correlation_roots", "residual_df",
    )  # fmt: skip

    def std_errors(self, gradients: Sequence[AnyMatrix]) -> Vector:
        """Give the errors of some quantities. Each score has a matrix, with a row for each."""
        shape = len(self.loading_starts) - 1, self.feature_errors.shape[1]
        loading = sp.csr_array(
            (self.loading_values, self.loading_columns, self.loading_starts), shape
        )
        variances: Any = 0.0
        by_score = zip(gradients, self.feature_errors, self.correlation_roots, strict=True)
        for gradient, errors, triangle in by_score:
            root = np.zeros((int(np.sqrt(2 * len(triangle))),) * 2)
            root[np.tril_indices_from(root)] = triangle
            scaled = sp.csc_array(gradient @ loading @ sp.diags_array(errors))
            variances += np.sum((scaled[:, : len(root)] @ root) ** 2, axis=1)
            variances += scaled[:, len(root) :].power(2).sum(axis=1)
        return np.asarray(np.sqrt(variances))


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
    "mixed_likelihood": MixedLikelihood,
    "absorption": Absorption,
    "first_stage": FirstStage,
    "check_losses": CheckLosses,
    "grades": Grades,
    "survival": Survival,
    "partial_sums": PartialSums,
    "departures": Departures,
    "additive": Shapes,
    "posteriors": Posteriors,
}
"""By their names in a `FitResult`."""


def sections_among(values: Mapping[str, Any]) -> dict[str, Any]:
    """Sort the values that a model file lists into their sections."""
    found = {name: kind.among(values) for name, kind in SECTIONS.items()}
    return {name: section for name, section in found.items() if section is not None}
