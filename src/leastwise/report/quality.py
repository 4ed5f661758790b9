"""How good a model is on rows that it did not see, in words and tables."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from leastwise.comparing.comparison import Comparison, entry_of, held_out_of, study_of
from leastwise.comparing.held_out import HeldOut
from leastwise.comparing.recommendation import BASELINE
from leastwise.core.options import either
from leastwise.core.types import Array, Vector
from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.estimators.base import result_of
from leastwise.report.dependent_rows import unseen
from leastwise.report.document import Grid, number, percent, rounded, shorten

_RARE = 0.25  # a class with a smaller share is rare


class Cut(NamedTuple):
    """What a threshold does to the class of interest, by weight."""

    caught: float
    missed: float
    false_alarms: float
    cleared: float

    @property
    def recall(self) -> float:
        return self.caught / ((self.caught + self.missed) or np.nan)

    @property
    def precision(self) -> float:
        return self.caught / ((self.caught + self.false_alarms) or np.nan)

    @property
    def flagged(self) -> float:
        return (self.caught + self.false_alarms) / sum(self)


def shares_of(rows: HeldOut) -> Vector:
    sums = np.bincount(rows.y.astype(np.intp), rows.weights, rows.means.shape[1])
    return np.asarray(sums / sums.sum())


def class_of_interest(rows: HeldOut) -> int:
    """Of two classes, give the one that is modelled, unless the other is rare."""
    return int(shares_of(rows)[0] >= _RARE)


def cut_at(rows: HeldOut, threshold: float) -> Cut:
    k = class_of_interest(rows)
    said = (rows.means[:, 1] >= threshold) == k
    true = rows.y == k
    cells = said & true, ~said & true, said & ~true, ~said & ~true
    return Cut(*(float(rows.weights @ each) for each in cells))


def suggested_threshold(rows: HeldOut) -> float | None:
    """With a rare class, give the cut that flags the rows likelier than average to have it."""
    shares = shares_of(rows)
    if not 0 < shares.min() < _RARE:
        return None
    rare = float(f"{shares.min():.2g}")
    return round(rare if shares[1] < _RARE else 1 - rare, 12)


def _count(weight: float) -> str:
    return number(round(weight)) if weight >= 10 or weight % 1 == 0 else number(weight, 2)


def answer(comparison: Comparison, name: str) -> list[str]:
    """Say what a method achieves, in the target's own terms."""
    entry = entry_of(comparison, name)
    baseline = entry_of(comparison, BASELINE)
    rows = held_out_of(comparison, name)
    result = result_of(entry.model)
    if result.classes is not None:
        names = [repr(shorten(label(each))) for each in result.classes]
        if rows is not None and len(names) == 2:
            return _catches(rows, names)
        counts = study_of(comparison).dataset.problem.rows.class_weights(len(names))
        right = percent(entry.curve("accuracy").mean[0])
        guess = percent(counts.max() / counts.sum())
        return [
            f"{unseen(comparison)}, the model names the right class {right} of the time. "
            f"Always guessing the commonest is right {guess} of the time."
        ]
    if not result.family.is_quadratic:
        return [_deviance_answer(comparison, name)]
    errors = np.sqrt([entry.loss, baseline.loss])
    target = shorten(result.roles.response_name)
    ours, guess = map(rounded, errors)
    if logarithm := logarithm_of(result.roles.response):
        ours, guess = map(percent, np.expm1(np.minimum(logarithm.log_base * errors, 500)))
        target = shorten(logarithm.column)
    sentence = _typical_errors(comparison, target, ours, guess)
    back = either("", " `leastwise predict --original-scale` undoes that.")
    return [sentence + f" It predicts the logarithm of {target}.{back}" * bool(logarithm)]


def _typical_errors(comparison: Comparison, target: str, ours: str, guess: str) -> str:
    offset = result_of(entry_of(comparison, BASELINE).model).roles.offset
    return (
        f"{unseen(comparison)}, the model's typical error in {target} is {ours}. "
        f"{'The offset alone' if offset else 'Always guessing the mean'} has a typical error of "
        f"{guess}."
    )


def _deviance_answer(comparison: Comparison, name: str) -> str:
    entry = entry_of(comparison, name)
    baseline = entry_of(comparison, BASELINE)
    result = result_of(entry.model)
    both = [held_out_of(comparison, k) for k in (name, BASELINE)]
    errors = [
        rounded(np.sqrt(np.average((rows.y - rows.means) ** 2, weights=rows.weights)))
        for rows in both
        if rows is not None
    ]
    if errors:
        return _typical_errors(comparison, shorten(result.roles.response_name), *errors)
    return (
        f"{unseen(comparison)}, the model's mean deviance is {rounded(entry.loss)}. With "
        f"{'the offset alone' if result.roles.offset else 'no predictor'} it is "
        f"{rounded(baseline.loss)}."
    )


def _catches(rows: HeldOut, names: list[str]) -> list[str]:
    k = class_of_interest(rows)
    usual = cut_at(rows, 0.5)
    threshold = suggested_threshold(rows)
    sentence = (
        f"On rows that it did not see, at the usual threshold of 0.5, the model catches "
        f"{_count(usual.caught)} of the {_count(usual.caught + usual.missed)} {names[k]} rows "
        f"({percent(usual.recall)}), with {_count(usual.false_alarms)} false "
        f"alarm{'s' * (usual.false_alarms != 1)}."
    )
    if threshold is None or not 0 < (cut := cut_at(rows, threshold)).flagged < 1:
        return [sentence]
    how = either(f"on the probability of {names[1]}", f"(predict --threshold {threshold:g})")
    return [
        f"{sentence} As only {percent(shares_of(rows)[k])} of rows are {names[k]}, try a threshold "
        f"of {threshold:g} {how}: it flags {percent(cut.flagged)} of rows and catches "
        f"{percent(cut.recall)}, and {percent(cut.precision)} of those flagged are {names[k]}."
    ]


def in_brief(comparison: Comparison, name: str) -> str:
    """Give a second measure of a method's held-out predictions."""
    entry = entry_of(comparison, name)
    rows = held_out_of(comparison, name)
    if comparison.classes_ is not None:
        area = float(entry.curve("auc").mean[0])
        return (
            f"It ranks a row of a class above a row outside it {percent(area)} of the time (the "
            "AUC). Chance gives 50%."
        )
    r2 = 1 - entry.loss / (entry_of(comparison, BASELINE).loss or np.nan)
    what = "variation" if result_of(entry.model).family.is_quadratic else "deviance"
    found = f"explains {percent(r2)}" if r2 > 0 else "explains none"
    sentence = f"It {found} of the {what} in held-out rows."
    if rows is None:
        return sentence
    errors = np.abs(rows.y - rows.means)
    half, most = np.quantile(errors, [0.5, 0.95], weights=rows.weights, method="inverted_cdf")
    scale = ", on the log scale" * bool(logarithm_of(result_of(entry.model).roles.response))
    sizes = f"Half of its errors are under {rounded(half)}, and 95% under {rounded(most)}"
    return f"{sentence} {sizes}{scale}."


def confusion(rows: HeldOut, classes: Array) -> Grid:
    """Give the confusion table: of two classes at several thresholds, or else of each by each."""
    names = [label(each) for each in classes]
    if len(names) > 2:
        cells = rows.y.astype(np.intp) * len(names) + rows.means.argmax(axis=1)
        counts = np.bincount(cells, rows.weights, len(names) ** 2).reshape(len(names), -1)
        table = pd.DataFrame(
            counts, pd.Index(names, name="actual"), [f"said {k}" for k in names]
        ).map(_count)
        with np.errstate(invalid="ignore"):
            table["caught"] = list(map(percent, counts.diagonal() / counts.sum(axis=1)))
            table["right when said"] = list(map(percent, counts.diagonal() / counts.sum(axis=0)))
        return Grid.of("The likeliest class against the actual one", table, 40)
    k = class_of_interest(rows)
    suggested = suggested_threshold(rows)
    thresholds = [0.1, 0.3, 0.5, 0.7, 0.9]
    if suggested is not None:
        rare = np.array([0.5, 1, 2, 4]) * min(suggested, 1 - suggested)
        thresholds = sorted({0.5, *np.round(rare if k else 1 - rare, 12).tolist()})
    header = ["threshold", "caught", "missed", "false alarms", "cleared", "recall", "precision"]
    lines = [
        [f"{each:g}", *map(_count, cut), percent(cut.recall), percent(cut.precision)]
        for each in thresholds
        for cut in [cut_at(rows, each)]
    ]
    note = (
        f"A row is called {shorten(names[1])!r} if its probability reaches the threshold. Recall "
        f"is the share of the {shorten(names[k])!r} rows that are caught, and precision the "
        "share of the rows so called that really are."
    )
    return Grid(f"Finding {shorten(names[k])!r} at several thresholds", header, lines, note)
