"""What a fit leaves. Reports and model files read this, and a model's public methods."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from leastwise.core.errors import InputError
from leastwise.core.families.base import Family
from leastwise.core.options import either, option
from leastwise.core.path import CoefPath
from leastwise.core.terms import Terms
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Table, Vector
from leastwise.data.columns.column import RARE_LEVEL, Column
from leastwise.data.columns.frames import UnknownLevelError, require_frame
from leastwise.data.encoding.basis import Basis
from leastwise.data.encoding.encoder import Encoder, LevelShares
from leastwise.data.encoding.recoding import Restatement
from leastwise.data.encoding.review import NO_LEVEL, OddityCount, Review
from leastwise.data.encoding.roles import Roles
from leastwise.data.formulas.date_parts import YEAR, DatePart
from leastwise.data.formulas.logarithm import Logarithm, logarithm_of
from leastwise.data.formulas.variables import Variable
from leastwise.inference.conformal import Calibration, LaterErrors, Spread
from leastwise.inference.estimates import Estimates
from leastwise.inference.nested import NestedDeviances
from leastwise.inference.weights import SampleSize
from leastwise.inputs.arguments import choice
from leastwise.inputs.problem import Problem
from leastwise.results.group_effects import GroupEffects
from leastwise.results.sections import (
    SECTIONS,
    Absorption,
    Assumptions,
    Certificate,
    CheckLosses,
    ClassLikelihood,
    Departures,
    Discriminant,
    FirstStage,
    Grades,
    Hyperparameters,
    MeanLikelihood,
    MixedLikelihood,
    PartialSums,
    Posterior,
    Posteriors,
    Search,
    Shape,
    Shapes,
    Squares,
    Survival,
    Tuning,
)


@dataclass(frozen=True)
class Inference:
    """What the tests of an unpenalised fit need."""

    estimates: list[Estimates]
    """One for each target."""
    size: SampleSize
    weighted: bool
    correlations: Vector
    """Of each column with the first target. They tell whether two fits share a column."""


@dataclass(frozen=True, eq=False)
class FitResult:
    """A model whose scores are `design @ coef.T + intercept`, any offset and any `groups`."""

    encoder: Encoder
    terms: Terms
    roles: Roles
    family: Family
    n_rows: int
    target_names: list[str]
    """Empty, unless y had a second axis."""
    coef: Array
    intercept: Any
    fit_intercept: bool = True
    selects: bool = False
    """Whether it keeps only some terms."""
    certificate: Certificate = field(default_factory=Certificate)
    hyperparameters: Hyperparameters = field(default_factory=Hyperparameters)
    tuning: Tuning | None = None
    search: Search | None = None
    posterior: Posterior | None = None
    discriminant: Discriminant | None = None
    assumptions: Assumptions | None = None
    squares: Squares | None = None
    class_likelihood: ClassLikelihood | None = None
    mean_likelihood: MeanLikelihood | None = None
    mixed_likelihood: MixedLikelihood | None = None
    absorption: Absorption | None = None
    first_stage: FirstStage | None = None
    check_losses: CheckLosses | None = None
    grades: Grades | None = None
    survival: Survival | None = None
    partial_sums: PartialSums | None = None
    departures: Departures | None = None
    groups: tuple[GroupEffects, ...] = ()
    additive: Shapes | None = None
    posteriors: Posteriors | None = None
    path: CoefPath | None = None
    inference: Inference | None = None
    basis: Basis | None = None
    """If there is one, the terms and the coefficients are those of its columns of the design."""
    predictor: Callable[[AnyMatrix], Array] | None = None
    """For another library's model, it gives the scores. The coefficients are then NaN."""
    level_shares: LevelShares | None = None
    term_means: Matrix | None = None
    """What each term (row) adds to each score, on average over the training rows."""
    percentiles: dict[str, Vector] = field(default_factory=dict)
    """For a model of two classes, those of each number in use."""
    positive_share: float | None = None
    """For a model of two classes, the second one's share of the training weight."""
    smearing: float | None = None
    """For a logged response, the mean of the antilogarithms of the training residuals."""
    residual_quantiles: Matrix | None = None
    """Of held-out residuals, where `compare` made the fit. See `inference.conformal`."""
    spread: Spread | None = None
    """The units of those quantiles. Without it, they are the family's deviations."""
    known_errors: Calibration | None = None
    """What takes the place of those two for a known subject."""
    later_errors: LaterErrors | None = None
    nested_deviances: NestedDeviances = field(default_factory=NestedDeviances)

    @classmethod
    def of(cls, problem: Problem, coef: Array, intercept: Any, **parts: Any) -> "FitResult":
        """With classes, the coefficients have a row for each score."""
        if problem.family.classes is not None:
            coef = np.atleast_2d(coef)
            intercept = np.atleast_1d(intercept)
        if "path" in parts:
            parts["path"] = replace(parts["path"], terms=problem.terms)
        return cls(
            problem.encoder, problem.terms, problem.roles, problem.family, len(problem.rows),
            list(problem.target_names), coef, intercept, **parts,
        )  # fmt: skip

    @classmethod
    def on_path(cls, problem: Problem, path: CoefPath, i: int, **parts: Any) -> "FitResult":
        return cls.of(problem, path.coef(i), path.intercept(i), path=path, **parts)

    @classmethod
    def of_targets(cls, problem: Problem, fits: CoefPath, **parts: Any) -> "FitResult":
        """Keep a model for each target, in scikit-learn's shapes."""
        coef = np.array([fits.coef(k) for k in range(len(fits))]) if len(fits) > 1 else fits.coef(0)
        intercept = fits.intercepts if problem.rows.target_shape else fits.intercept(0)
        return cls.of(problem, coef, intercept, **parts)

    def section_values(self, are_hidden: bool) -> dict[str, Any]:
        """Give the shown or the hidden values of every section that it has."""
        sections = (vars(self)[name] for name in SECTIONS if vars(self)[name] is not None)
        return {k: v for section in sections for k, v in section.values(are_hidden).items()}

    @property
    def shapes(self) -> list[Shape]:
        """The terms of an additive model, the strongest first."""
        return self.additive.shapes if self.additive else []

    @property
    def has_errors(self) -> bool:
        return self.inference is not None or self.posteriors is not None

    @property
    def has_constant(self) -> bool:
        """Whether an intercept fits the mean, or something else in its place."""
        return self.fit_intercept or self.absorption is not None or not self.has_own_intercept

    @property
    def has_own_intercept(self) -> bool:
        """False where cutpoints or a baseline hazard take its place."""
        return self.family.has_intercept and self.grades is None

    @property
    def outputs(self) -> "pd.Index[Any] | None":
        """The classes, the quantiles or the targets, if a prediction has several."""
        if self.classes is not None:
            return pd.Index(self.classes, name="class") if len(self.classes) > 2 else None
        if len(self.target_names) < 2:
            return None
        if self.check_losses is not None:
            quantiles: list[float] = list(self.family.settings["quantiles"])
            return pd.Index(quantiles, name="quantile")
        return pd.Index(self.target_names, name="target")

    @property
    def logarithm(self) -> Logarithm | None:
        """What undoes the logarithm of the response, if the scores predict one."""
        is_plain = self.family.is_quadratic or self.family.link == "identity"
        if is_plain and self.family.kind == "survival":
            return Logarithm("hazard", 1.0, 0.0)
        return logarithm_of(self.roles.response) if is_plain else None

    @property
    def optional_sources(self) -> list[str]:
        """The columns that improve a prediction or its interval, if a table has them."""
        names = [name for each in self.groups if each.kind == "subject" for name in each.sources]
        return [*names, self.later_errors.column] if self.later_errors else names

    @property
    def classes(self) -> Array | None:
        return self.family.classes

    @property
    def predicted_labels(self) -> Array | None:
        """The classes. A mixed model of two has the second's chance as its mean."""
        return self.family.labels if self.mixed_likelihood else self.classes

    @property
    def usual_unknown(self) -> str:
        """What becomes of a new level outside Python. The oldest files have no typical effect."""
        return "blank" if self.level_shares is None else "typical"

    @property
    def terms_in_use(self) -> list[str]:
        """The terms that a prediction needs. An average over models needs them all."""
        return self.terms.used_by(self.coef)

    @property
    def columns_in_use(self) -> set[str]:
        """The columns of a frame that have some part in a prediction."""
        return set(self.needed().encoder.sources)

    def terms_reading(self) -> dict[str, list[int]]:
        """Give, for each column of a frame, the terms that read it."""
        by_term = self.encoder.term_sources()
        if self.basis is not None:
            by_name = dict(zip(self.encoder.terms().names, by_term, strict=True))
            by_term = [
                [s for name in term.variables for s in by_name[name]] for term in self.terms.named
            ]
        found: dict[str, list[int]] = {}
        for t, names in enumerate(by_term):
            for name in names:
                found.setdefault(name, []).append(t)
        return found

    def only(self, terms: Indices) -> tuple["FitResult", Indices]:
        """Give the part of the scores that some rising terms make, and its coefficients' places.

        It can score a frame that has only the columns which those terms read.
        """
        if self.predictor is not None or len(terms) == len(self.terms):
            return self, np.arange(self.coef.shape[-1])
        kept = np.isin(np.arange(len(self.terms)), terms)
        is_kept = kept[self.terms.owners]
        basis = self.basis
        if basis is not None:
            owners = self.encoder.terms().owners
            terms = np.unique(owners[basis.reads(kept)])
            basis = basis.only(kept, np.flatnonzero(np.isin(owners, terms)))
        parts: dict[str, Any] = {"terms": self.terms.only(kept), "coef": self.coef[..., is_kept]}
        parts["term_means"] = None if self.term_means is None else self.term_means[kept]
        part = replace(self, **parts, encoder=self.encoder.only(terms), basis=basis)
        return part, np.flatnonzero(is_kept)

    def named(self) -> "FitResult":
        """Give the same model for a frame. The columns of an array are called x0, x1 and so on."""
        if self.encoder.variables or not self.encoder.n_features:
            return self
        variables = list(map(Variable, self.encoder.terms().names))
        encoder = Encoder.of_terms(variables, [[v] for v in range(len(variables))], True)
        return replace(self, encoder=encoder, terms=self.terms if self.basis else encoder.terms())

    def needed(self) -> "FitResult":
        """Give the same model without its unused terms. Intervals need them all."""
        if self.inference is not None or not self.encoder.variables:
            return self
        return self.only(np.unique(self.terms.owners[np.atleast_2d(self.coef).any(axis=0)]))[0]

    def bendable(self) -> "FitResult":
        """Give the same model with the coefficients that `posteriors` is about."""
        if self.basis is None or self.posteriors is None:
            return self
        basis, sources = self.basis.with_knots(self.posteriors.line_knots)
        coef = self.coef[..., sources]
        # Together, the pieces of a line are the line plus its inner knots.
        inner = np.zeros(self.coef.shape[-1])
        for t, knots in self.posteriors.line_knots.items():
            inner[self.basis.places[t]] = knots[1:-1].sum()
        intercept = self.intercept - self.coef @ inner
        return replace(self, basis=basis, terms=basis.terms, coef=coef, intercept=intercept)

    def with_trend_held(self, date: str, last_day: float) -> "FitResult":
        """Give the model whose trend stays where it is on some day. Its cycles go on."""
        name = DatePart.of(date, "trend").name
        if self.basis is not None:  # its labels of single days read the same column
            columns = np.flatnonzero(np.array(self.encoder.terms().column_names) == name)
            return replace(self, basis=self.basis.held(columns, 1970 + last_day / YEAR))
        variables = [
            replace(each, last_day=last_day)
            if isinstance(each, DatePart) and each.name == name
            else each
            for each in self.encoder.variables
        ]
        return replace(self, encoder=replace(self.encoder, variables=variables))

    def review(self, frame: pd.DataFrame, how: str) -> Review:
        """Hold new rows against training. `how` says what becomes of an unknown level."""
        gap_levels = {}
        for variable in self.encoder.variables if self.level_shares else ():
            if shares := (self.level_shares or {}).get(variable.name):
                commonest = max(shares, key=shares.__getitem__)
                gap_levels[variable.sources[0]] = NO_LEVEL if how == "typical" else commonest
        return Review(frame, self.encoder, self.roles, gap_levels)

    def for_scoring(self, X: Table, unknown_levels: str | None, says: bool) -> tuple[Table, str]:
        """Give new rows as the model takes them, and what it does with an unknown level."""
        usual = "typical" if self.roles.answers_every_row else "error"
        how = choice("unknown_levels", unknown_levels or usual, ("error", "blank", "typical"))
        X = X if self.roles.response is None else require_frame(X)  # a formula has its own order
        if not self.roles.answers_every_row or not len(X):
            return X, how
        review = self.review(X, how)
        if says and how != "error":
            level = "A new level or gap gets" if how == "typical" else "A new gap gets"
            replaced = any(each.kind != "far" for each in review.oddities)
            outcome = f"{level} the typical effect." if replaced else "Check those values."
            OddityCount().add(review).notice(outcome)
        return review.frame if review.answered.all() else X, how

    def design(
        self, X: Table, owner: str = "the model", unknown_levels: str | None = None
    ) -> AnyMatrix:
        X, how = self.for_scoring(X, unknown_levels, False)
        return self.encoded(X, owner, how, False)

    def encoded(self, X: Table, owner: str, how: str, offers: bool = True) -> AnyMatrix:
        """Give the design of what `for_scoring` gave. If it `offers`, an error names choices."""
        try:
            return self.encoder.transform(
                X, owner, None if how == "error" else partial(self.mixture, how)
            )
        except UnknownLevelError as error:
            if not offers:
                raise
            blank, typical = (
                either(f'unknown_levels="{each}"', f"--unknown-levels {each}")
                for each in ("blank", "typical")
            )
            raise InputError(
                f"{error} Or pass {blank} to leave them empty, or {typical} to give them the mean "
                "effect of the training rows."
            ) from None

    def mixture(self, how: str, factor: Variable) -> Vector:
        """Give each level's share in a new one. Where rare levels are pooled, it joins them."""
        if how == "blank":
            return np.full(factor.size(True), np.nan)
        if self.level_shares is None:
            raise InputError(
                "This model was saved by an older leastwise, which did not keep the shares of the "
                "levels. To give an unknown level the typical effect, refit the model."
            )
        column = self.encoder.columns.get(factor.sources[0], Column())
        is_pooled = column.is_pooled and column.rare != ()
        shares = self.level_shares[factor.name]
        shares = {RARE_LEVEL: 1.0} if is_pooled and RARE_LEVEL in shares else shares
        return np.array([shares.get(level, 0.0) for level in factor.levels or []])

    def scores(self, design: AnyMatrix) -> Array:
        if self.predictor is not None:
            return self.predictor(design)
        if self.basis is not None:
            return np.asarray(self.basis.times(design, self.coef) + self.intercept)
        return np.asarray(design @ np.ascontiguousarray(self.coef).T + self.intercept)

    def transposed_times(self, design: AnyMatrix, values: Matrix) -> Matrix:
        """Sum over the rows what each coefficient (row) multiplies, times each column of values."""
        if self.basis is not None:
            return self.basis.transposed_times(design, values)
        return np.asarray(design.T @ values)

    def change_in_sums(self, before: AnyMatrix, after: AnyMatrix, values: Matrix) -> Matrix:
        """Give the change in `transposed_times` from one design to another."""
        if self.basis is None:  # this keeps more digits
            return self.transposed_times(after - before, values)
        return self.transposed_times(after, values) - self.transposed_times(before, values)

    def scores_of(
        self, X: Table, unknown_levels: str | None, offset: Any, owner: str = "the model"
    ) -> Array:
        """Give the scores of new rows, with their offset."""
        reviewed, how = self.for_scoring(X, unknown_levels, True)
        scores = self.with_offset(self.scores(self.encoded(reviewed, owner, how)), reviewed, offset)
        return self.with_groups(scores, X, unknown_levels)

    def with_groups(self, scores: Array, X: Table, unknown_levels: str | None) -> Array:
        """Add to the scores of some rows the effects of their groups."""
        for each in self.groups:
            values = each.scores(each.read(require_frame(X), self.roles.columns), unknown_levels)
            scores = scores + values.reshape(scores.shape)
        return scores

    def log_probabilities(self, scores: Array) -> Array:
        """Give them in the order of `classes`."""
        return self.family.log_probabilities(scores[:, 0] if scores.shape[1] == 1 else scores)

    def with_offset(self, scores: Array, X: Table, given: Any = None) -> Array:
        """Add to the scores of some rows their offset, if the model has one."""
        if self.roles.offset is None and given is None:
            return scores
        no_exposure = self.family.link == "log"
        return np.asarray((scores.T + self.roles.offsets(X, given, len(scores), no_exposure)).T)

    def in_original_scale(self, values: Array, are_means: bool = True) -> Array:
        """Undo the logarithm of the response. A mean needs a correction, and a quantile none."""
        logarithm = self.logarithm
        name = either("original_scale", option("original_scale"))
        if logarithm is None:
            raise InputError(f"{name} is for least squares on a column's logarithm. Leave it out.")
        if self.smearing is None:
            raise InputError(
                f"{name} needs a correction that this model lacks: it was saved by an older "
                "leastwise, or fitted to a source that is read only once. Please refit it."
            )
        return logarithm.undo(values, self.smearing if are_means else 1.0)

    def coefficients(self) -> "pd.Series[float]":
        """Give the intercept and the coefficients, by column and by class or target if several."""
        coef = np.atleast_2d(self.coef)
        names = self.terms.column_names
        skip = int("Intercept" in names or self.has_constant > self.fit_intercept)
        values = np.column_stack([np.broadcast_to(self.intercept, len(coef)), coef])[:, skip:]
        index = pd.Index(["Intercept", *names][skip:], name="column")
        if len(coef) > 1 and self.outputs is not None:
            index = pd.MultiIndex.from_product([self.outputs, index])
        return pd.Series(values.ravel(), index)

    def restated(self, restatement: Restatement) -> "FitResult":
        """Give the coefficients and the path under another coding of the terms."""
        coef, intercept = restatement.models(self.coef, self.intercept)
        path = self.path
        if path is not None:
            coefs = np.array([path.coef(i) for i in range(len(path))])
            coefs, intercepts = restatement.models(coefs, path.intercepts)
            support = np.flatnonzero(coefs.reshape(-1, coefs.shape[-1]).any(axis=0))
            path = CoefPath(coefs.shape[-1], support, coefs[..., support], intercepts, path.facts)
        return replace(
            self,
            coef=coef,
            intercept=intercept if np.ndim(intercept) else float(intercept),
            path=path,
        )


def by_target(fits: CoefPath, fact: str) -> Any:
    """Give a fact about the one target's model, or an array of it for several."""
    return fits.facts[fact] if len(fits) > 1 else fits.facts[fact].item()
