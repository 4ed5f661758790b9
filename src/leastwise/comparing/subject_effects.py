"""Give a model a shrunken effect for each subject, and measure its error on known subjects.

The model is chosen on subjects that it has not seen. An effect is what a subject's rows add to its
scores, under a ridge penalty. The penalty is the one under which some of each held-out subject's
rows best predict the rest.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.comparing.held_out import held_out
from leastwise.comparing.nested_folds import NestedFolds
from leastwise.comparing.outcomes import row_losses
from leastwise.comparing.recommendation import Entry, KnownSubjects
from leastwise.core.families import Family, GeneralizedFamily, QuasiPoisson
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.inference.conformal import Calibration, calibrate
from leastwise.preparing.memory import MemoryDataset
from leastwise.results.group_effects import GroupEffects
from leastwise.results.result import FitResult

_PARTS = 5  # of a subject's rows
_PRIOR_ROWS = np.append(np.inf, 2.0 ** np.arange(7, -6, -1))  # how many rows a penalty is worth
_STEPS, _LAST_STEPS, _LONGEST = 2, 20, 1.5  # of Newton's method
_SLIGHT = 0.01  # the least gain for which subjects get effects
_MOST_ROWS = 20_000  # by which the penalty is chosen


class SubjectRows(NamedTuple):
    """Some rows, with a model's scores. Those have a column for each, and have the offset."""

    family: Family
    y: Vector
    weights: Vector
    scores: Matrix
    codes: Indices

    @classmethod
    def of(cls, result: FitResult, rows: Rows, scores: Array, codes: Indices) -> "SubjectRows":
        is_product = result.family.is_quadratic and result.family.link == "log"
        family = QuasiPoisson() if is_product else result.family
        return cls(family, rows.y, rows.weights, scores.reshape(len(rows), -1), codes[rows.index])

    def at(self, index: Array) -> "SubjectRows":
        return SubjectRows(
            self.family, self.y[index], self.weights[index], self.scores[index], self.codes[index]
        )

    def _derivatives(self, scores: Matrix) -> tuple[Matrix, Matrix]:
        """Give minus the gradient of each row's loss, and its expected curvature."""
        family = self.family
        if family.classes is not None:
            m = scores.shape[1]
            means = family.inverse_link(scores[:, 0] if m == 1 else scores)[:, -m:]
            marks = self.y[:, None] == np.arange(len(family.classes))[-m:]
            return marks - means, means * (1 - means)
        if not isinstance(family, GeneralizedFamily):
            return self.y[:, None] - scores, np.ones(scores.shape)
        information = family.information(scores[:, 0])
        return (family.pearson(self.y, scores[:, 0]) * np.sqrt(information))[:, None], information[
            :, None
        ]

    def row_information(self) -> float:
        return float(np.mean(self.weights @ self._derivatives(self.scores)[1]) / len(self.y))

    def effects(self, penalty: float, start: Matrix, n_steps: int = _LAST_STEPS) -> Matrix:
        """Give them for as many subjects as `start` has."""
        effects = start.copy()
        is_quadratic = self.family.is_quadratic
        for _ in range(0 if penalty == np.inf else 1 if is_quadratic else n_steps):
            gradient, curvature = (
                np.column_stack(
                    [np.bincount(self.codes, self.weights * each, len(start)) for each in by_row.T]
                )
                for by_row in self._derivatives(self.scores + effects[self.codes])
            )
            step = (gradient - penalty * effects) / (curvature + penalty)
            effects += (
                step
                if is_quadratic
                else np.clip(step / (1 + (step.shape[1] > 1)), -_LONGEST, _LONGEST)
            )
        return effects


def compared_scores(result: FitResult, scores: Matrix) -> Array:
    """Give a model's own scores as a comparison takes them. A quantity's are its means."""
    scores = scores[:, 0] if scores.shape[1] == 1 else scores
    return result.family.inverse_link(scores) if result.family.is_quadratic else scores


def mean_loss(family: Family, y: Vector, weights: Vector, scores: Array) -> float:
    return float(weights @ row_losses(family, y, scores) / weights.sum())


def _of_other_rows(held: SubjectRows, penalties: Vector) -> list[Matrix]:
    """Give, for each penalty, the effects that the other parts of its subject give each row."""
    order = np.lexsort((np.random.default_rng(0).permutation(len(held.y)), held.codes))
    parts = order.argsort() % _PARTS
    found = [np.zeros(held.scores.shape) for _ in penalties]
    for part in range(_PARTS):
        others = held.at(parts != part)
        effects = np.zeros((held.codes.max() + 1, held.scores.shape[1]))
        for by_row, penalty in zip(found, penalties, strict=True):
            effects = others.effects(penalty, effects, _STEPS * (1 + (held.scores.shape[1] > 1)))
            by_row[parts == part] = effects[held.codes[parts == part]]
    return found


def with_subject_effects(dataset: MemoryDataset, nested: NestedFolds, entry: Entry) -> Entry:
    subjects, problem, result = dataset.plan.subjects, dataset.problem, entry.model._result
    found = held_out(dataset, nested, entry)
    if subjects is None or not subjects.have_effects or found is None or entry.predictions is None:
        return entry
    codes = subjects.codes(dataset.frame)
    counts = np.bincount(codes[problem.rows.batch.index], minlength=codes.max() + 1)
    rows = problem.rows.batch.subset(found.places)
    scores = entry.predictions
    if result.family.is_quadratic and result.family.link == "log":
        scores = np.log(scores)
    held = SubjectRows.of(result, rows, scores, codes)
    usable = np.flatnonzero(counts[held.codes] > 1)
    if not len(usable):
        return entry
    if len(usable) > _MOST_ROWS:  # whole subjects
        ranks = np.random.default_rng(0).permutation(len(counts))[held.codes[usable]]
        usable = usable[ranks <= np.partition(ranks, _MOST_ROWS)[_MOST_ROWS]]
    held = held.at(usable)
    penalties = _PRIOR_ROWS * held.row_information()
    trials = [
        compared_scores(result, held.scores + each) for each in _of_other_rows(held, penalties)
    ]
    losses = [mean_loss(problem.family, held.y, held.weights, each) for each in trials]
    best = int(np.argmin(losses)) if min(losses) < (1 - _SLIGHT) * losses[0] else 0
    means = problem.family.inverse_link(trials[best])
    if problem.family.is_quadratic:  # with any offset put back
        means = means + found.y[usable] - held.y
    known = KnownSubjects(losses[best], usable, means, float(penalties[best]))
    if best == 0:
        return replace(entry, known=known)

    groups, _ = subjects.groups(dataset.frame)
    rows = problem.rows.batch
    design = result.encoder.design(dataset.frame).take_rows(rows.index).to_matrix()
    scores = result.scores(design).reshape(len(rows), -1) + rows.offset[:, None]
    start = np.zeros((len(counts), scores.shape[1]))
    effects = SubjectRows.of(result, rows, scores, codes).effects(penalties[best], start)
    # The effect of a subject with one row would give that row away in a model file.
    kept = np.flatnonzero(counts[: len(groups)] > 1)
    groups = groups.only(kept)
    columns = {
        name: replace(column, levels=tuple(groups.values[0]) if column.kind == "labels" else ())
        for name, column in subjects.columns.items()
    }
    errors = None
    if result.residual_quantiles is not None:
        deviations = result.family.deviations(means)
        errors = Calibration(*calibrate(found.y[usable], means, deviations, held.weights, False))
    result = replace(
        result,
        groups=(GroupEffects("subject", groups, effects[kept]),),
        roles=replace(result.roles, columns={**columns, **result.roles.columns}),
        known_errors=errors,
    )
    return replace(entry, model=entry.model._with_result(result), known=known)
