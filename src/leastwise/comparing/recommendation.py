"""From every method's held-out scores to one recommended model.

The least held-out loss is a poor guide alone: among many methods an erratic one often has it by
luck. So the lasso stands until another method is clearly better, or surely as good and smaller.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from leastwise.core.path import CoefPath
from leastwise.core.source import DataSource
from leastwise.core.types import Array, Indices, Vector
from leastwise.estimators.base import LinearModel
from leastwise.fitting.methods import LASSOS
from leastwise.tuning.curve import Curve

BASELINE = "baseline"
_NEXT_TO_NOTHING = 0.02  # the most that a smaller model may cost, at the far end of its margin
_WORTH_NAMING = 0.05  # the most that the smallest of several alternatives may cost
_TOO_LARGE_TO_IGNORE = 0.1  # a gain over the baseline that counts however noisy the folds are
_SLIGHT = 0.01  # the least gain for which the additive model replaces straight lines
_ENOUGH_ROWS = 100  # with fewer, it needs three standard errors
OVERWHELMING = 3.0  # a ratio of two losses that is never a close call, however noisy the folds are

Reason = Literal["no gain", "unbeaten", "better", "smaller", "curves"]


class Difference(NamedTuple):
    """One method's held-out loss less another's, and two standard errors of that over the folds."""

    mean: float
    margin: float


class KnownSubjects(NamedTuple):
    """How held-out rows were predicted, with the help of their subjects' other rows."""

    loss: float
    places: Indices
    """Among the held-out rows."""
    means: Array
    penalty: float
    """On a subject's effect. It is infinite if those do not help."""


class LaterRows(NamedTuple):
    """How rows were predicted from earlier ones."""

    column: str
    loss: float
    y: Vector
    means: Array
    weights: Vector
    days_ahead: float
    loss_if_extended: float | None
    """Where the trend is held at the last date, the loss had it not been."""


@dataclass(frozen=True, eq=False)
class Entry:
    """A method's model on all rows, and its scores on each outer fold."""

    name: str
    model: LinearModel
    scores: dict[str, Vector]
    weights: Vector
    """Of each loss. Few folds are cut into blocks, which then have a loss each."""
    fold_weights: Vector
    predictions: Array | None = None
    """The held-out linear scores, fold after fold, unless the rows are streamed."""
    fits: Sequence[tuple[DataSource, CoefPath]] = ()
    """If they are, each fold's rows and the model that predicts them."""
    notices: Sequence[Warning] = ()
    """What its fit to all rows said."""
    loss_factor: float | None = None
    """If it was scored on only the first folds, what puts its loss on the scale of them all."""
    known: KnownSubjects | None = None
    later: LaterRows | None = None

    def curve(self, score: str = "loss") -> Curve:
        scored = ~np.isnan(self.scores[score])  # a fold of one class has no AUC
        scored |= ~scored.any()
        if score != "loss":
            return Curve(self.scores[score][None, scored], self.fold_weights[scored])
        return Curve(
            (self.loss_factor or 1.0) * self.scores[score][None, scored], self.weights[scored]
        )

    @property
    def is_stopped(self) -> bool:
        return self.loss_factor is not None

    @property
    def separated(self) -> bool:
        """Whether the likelihood had no maximum on all rows, or in some training set."""
        return bool(
            self.model._result.certificate.separated or np.any(self.scores.get("separated", 0))
        )

    @property
    def is_additive(self) -> bool:
        return self.model._result.basis is not None

    @property
    def shapes(self) -> dict[str, str]:
        """What its model has beside lines and levels, the strongest first."""
        found = self.model._result.shapes
        return {
            shape.name: shape.kind for shape in found if shape.kind in ("curve", "pair", "labels")
        }

    @cached_property
    def loss(self) -> float:
        return float(self.curve().mean[0])

    @cached_property
    def n_terms(self) -> int:
        return len(self.model._result.terms_in_use)

    def minus(self, other: "Entry") -> Difference:
        """Compare on the folds that both were scored on."""
        count = min(len(self.weights), len(other.weights))
        differences = self.scores["loss"][:count] - other.scores["loss"][:count]
        factor = self.loss_factor or other.loss_factor or 1.0
        curve = Curve(factor * differences[None], self.weights[:count])
        return Difference(float(curve.mean[0]), 2 * float(curve.std_error[0]))

    def is_clearly_worse(self, other: "Entry", rounding: float = 0.0) -> bool:
        mean, margin = self.minus(other)
        return mean > min(margin, (OVERWHELMING - 1) * other.loss) + rounding

    def has_model_of(self, other: "Entry") -> bool:
        """Say whether both arrived at the same coefficients on all rows."""
        if self.n_terms == other.n_terms == 0:
            return self.model._fit_intercept == other.model._fit_intercept
        same_columns = self.model.coef_names_ == other.model.coef_names_
        if self is other or self.is_additive or other.is_additive or not same_columns:
            return self is other
        return bool(np.allclose(self.model.coef_, other.model.coef_, rtol=1e-6, atol=0))


@dataclass(frozen=True)
class Recommendation:
    best: Entry
    reason: Reason
    rival: Entry | None
    """The method that the reason measures it against."""
    simpler: Entry | None
    """A smaller model that is not recommended."""
    leader: Entry
    contenders: list[Entry]
    answers: dict[str, list[str]]
    """A method for each different model, with the other methods that arrived at it."""
    additive: Entry | None = None
    """The additive model, if it was set against straight lines."""


def recommend(entries: list[Entry]) -> Recommendation:
    """Choose among entries, of which the first is the baseline. Any that were stopped are shown."""
    found = _with_curves([entry for entry in entries if not entry.is_stopped])
    stopped = [entry for entry in entries if entry.is_stopped]
    if not stopped:
        return found
    shown = [entry for name in found.answers for entry in entries if entry.name == name]
    return replace(
        found,
        answers=_answers([*shown, *sorted(entries, key=lambda entry: entry.loss)]),
        additive=found.additive or next((entry for entry in stopped if entry.is_additive), None),
    )


def _with_curves(entries: list[Entry]) -> Recommendation:
    """The choice is first made among straight lines. The additive model then has to beat it."""
    lines = [entry for entry in entries if not entry.is_additive]
    if len(lines) in (1, len(entries)):
        return _among(entries)
    found = _among(lines)
    additive = min((entry for entry in entries if entry.is_additive), key=lambda entry: entry.loss)
    found = replace(found, additive=additive)
    rounding = 1e-12 * entries[0].loss
    gains = _gains_enough(additive, found.best) and additive.loss < found.leader.loss - rounding
    leader = additive if additive.loss < found.leader.loss - rounding else found.leader
    near = [e for e in entries if not e.is_clearly_worse(leader, rounding)]
    if gains and additive.n_terms:
        found = replace(found, best=additive, reason="curves", rival=found.best, simpler=None)
    contenders = [e for e in entries if e in near and (e is found.best or not e.separated)]
    first = [found.best, entries[0], *filter(None, [found.rival, found.simpler])]
    answers = _answers([*first, *sorted(entries, key=lambda entry: entry.loss)])
    return replace(found, leader=leader, contenders=contenders, answers=answers)


def _gains_enough(additive: Entry, line: Entry) -> bool:
    """Say whether the additive model should replace the choice among straight lines.

    It is shrunk, and so is not erratic on enough rows. There it needs one standard error, or none
    if it multiplies or has a shape whose test is clear. A gain under 1% is not worth its terms.
    """
    gain, margin = line.minus(additive)
    result = additive.model._result
    if result.n_rows < _ENOUGH_ROWS:
        return gain > min(1.5 * margin, (OVERWHELMING - 1) * additive.loss)
    if not line.n_terms:
        return line.is_clearly_worse(additive)
    p_values = (shape.p_value for shape in result.shapes if shape.name in additive.shapes)
    bends = min(p_values, default=1.0) * len(result.encoder.sources) < 0.05
    bends = bends or result.family.link != line.model._result.family.link
    is_likely = gain > margin / 2 or line.is_clearly_worse(additive)
    return gain > _SLIGHT * line.loss and (bends or is_likely)


def _among(entries: list[Entry]) -> Recommendation:
    baseline = entries[0]
    sound = [entry for entry in entries if not entry.separated]
    sound = entries if sound == [baseline] else sound  # a flawed model may still beat none
    rounding = 1e-12 * baseline.loss

    def least_loss(some: list[Entry]) -> Entry:
        least = min(entry.loss for entry in some)
        return next(entry for entry in some if entry.loss <= least * (1 + 1e-9) + rounding)

    def smallest(some: list[Entry]) -> Entry:
        fewest = min(entry.n_terms for entry in some)
        return least_loss([entry for entry in some if entry.n_terms == fewest])

    def clearly_worse(entry: Entry, other: Entry) -> bool:
        return entry.is_clearly_worse(other, rounding)

    def other_models(than: Entry) -> list[Entry]:
        return [entry for entry in sound if not entry.has_model_of(than)]

    leader = least_loss(sound)
    contenders = [entry for entry in sound if not clearly_worse(entry, leader)]
    # An empty model is the baseline, whichever method arrived at it.
    pool = [entry for entry in contenders if entry.n_terms]
    if not pool and baseline not in contenders:
        pool = [entry for entry in sound if entry.n_terms and clearly_worse(baseline, entry)]
    reason: Reason = "unbeaten"
    best, rival = baseline, None
    if pool:
        lasso = next(
            (entry for entry in sound if entry.name in LASSOS.values() and entry.n_terms), None
        )
        better = [] if lasso is None else [entry for entry in pool if clearly_worse(lasso, entry)]
        best = lasso if lasso in pool and not better else least_loss(better or pool)
        reason, rival = ("better", lasso) if better else ("unbeaten", None)
    if not pool or (baseline in contenders and _gains_nothing(best, leader, baseline)):
        best = baseline
        reason = "no gain"
        rival = None
    cheap = [
        entry
        for entry in pool
        if entry.n_terms < best.n_terms
        and sum(entry.minus(best)) <= _NEXT_TO_NOTHING * best.loss + rounding
    ]
    if cheap:
        best, reason, rival = smallest(cheap), "smaller", best
    if rival is None and other_models(best):
        rival = least_loss(other_models(best))
    smaller = [entry for entry in sound if 0 < entry.n_terms < best.n_terms]
    near = [entry for entry in smaller if entry.loss <= (1 + _WORTH_NAMING) * best.loss]
    simpler = smallest(near) if near else least_loss(smaller) if smaller else None
    shown_first = [best, baseline, *filter(None, [rival, simpler])]
    answers = _answers([*shown_first, *sorted(entries, key=lambda entry: entry.loss)])
    return Recommendation(best, reason, rival, simpler, leader, contenders, answers)


def _gains_nothing(chosen: Entry, leader: Entry, baseline: Entry) -> bool:
    """Say whether a choice is within a standard error of the baseline, and no gain is large."""
    gain = baseline.minus(chosen)
    return (
        gain.mean <= gain.margin / 2 and leader.loss >= (1 - _TOO_LARGE_TO_IGNORE) * baseline.loss
    )


def _answers(entries: list[Entry]) -> dict[str, list[str]]:
    """Group the entries by their model. The first of each group stands for it."""
    groups: dict[Entry, list[str]] = {}
    for entry in dict.fromkeys(entries):
        first = next((each for each in groups if each.has_model_of(entry)), entry)
        groups.setdefault(first, []).append(entry.name)
    return {first.name: names[1:] for first, names in groups.items()}
