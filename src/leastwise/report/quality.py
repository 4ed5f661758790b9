"""How good a model is on rows that it did not see, in words and tables."""

import numpy as np
import pandas as pd

from leastwise.comparing.comparison import Comparison, entry_of, held_out_of, study_of
from leastwise.comparing.held_out import HeldOut
from leastwise.comparing.recommendation import BASELINE
from leastwise.comparing.thresholds import Costs, cut_at, shares_of, suggested_threshold
from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.estimators.base import result_of
from leastwise.report import naming, rates
from leastwise.report.dependent_rows import median_miss, unseen
from leastwise.report.document import (
    Grid,
    number,
    percent,
    percents_told_apart,
    rounded,
    told_apart,
)
from leastwise.report.summary import loss_name
from leastwise.results.result import FitResult


def _count(weight: float) -> str:
    return number(round(weight)) if weight >= 10 or weight % 1 == 0 else number(weight, 2)


def answer(comparison: Comparison, name: str) -> list[str]:
    """Say what a method achieves, in the target's own terms."""
    entry = entry_of(comparison, name)
    baseline = entry_of(comparison, BASELINE)
    rows = held_out_of(comparison, name)
    result = result_of(entry.model)
    if result.survival is not None:
        right = entry.curve("concordance").mean[0]
        return [
            f"{unseen(comparison)}, the model says correctly which of two rows has its event first "
            f"{percent(right)} of the time: a concordance of {right:.3f}. Chance gives 50%.",
            *["The hazard is the risk of the event at any moment, if it has not yet come."]
            * bool(result.terms_in_use),
        ]
    if study_of(comparison).dataset.family.name == "quantile" and rows is not None:
        under = percent(np.average(rows.y < rows.means, weights=rows.weights))
        (aim,) = study_of(comparison).dataset.family.settings["quantiles"]
        return [
            f"{unseen(comparison)}, {under} of the values lie under the predicted "
            f"{naming.predicted_name(result)}. The aim is {percent(aim)}."
        ]
    if result.classes is not None:
        names = [naming.class_name(result, k) for k in range(len(result.classes))]
        if rows is not None and len(names) == 2:
            return _catches(rows, names, study_of(comparison).costs)
        counts = study_of(comparison).dataset.problem.rows.class_weights(len(names))
        right, guess = percents_told_apart(
            [entry.curve("accuracy").mean[0], counts.max() / counts.sum()]
        )
        return [
            f"{unseen(comparison)}, the model names the right class {right} of the time. "
            f"Always guessing the commonest is right {guess} of the time."
        ]
    if rows is not None and rates.is_of_rates(result):
        return [rates.answer(result, rows, unseen(comparison))]
    if (base := naming.log_base(result)) is not None and rows is not None:
        guessed = held_out_of(comparison, BASELINE) or rows
        ours, guess = percents_told_apart(
            [median_miss(result, each.y, each.means, each.weights) for each in (rows, guessed)]
        )
        return [_errors(comparison, "median miss", ours, guess)]
    if not result.family.is_quadratic:
        return [_deviance_answer(comparison, name)]
    errors = np.sqrt([entry.loss, baseline.loss])
    texts = told_apart(errors.tolist())
    if base is not None and result.family.link != "log":
        texts = percents_told_apart(np.expm1(np.minimum(base * errors, 500)).tolist())
    return [_errors(comparison, "typical error", *texts)]


def _errors(comparison: Comparison, measure: str, ours: str, guess: str) -> str:
    result = result_of(entry_of(comparison, BASELINE).model)
    return (
        f"{unseen(comparison)}, the model's {measure} in {naming.target_name(result)} is {ours}. "
        f"{'The offset alone' if result.roles.offset else 'Always guessing the mean'} has a "
        f"{measure} of {guess}."
    )


def _deviance_answer(comparison: Comparison, name: str) -> str:
    entry = entry_of(comparison, name)
    baseline = entry_of(comparison, BASELINE)
    result = result_of(entry.model)
    both = [held_out_of(comparison, k) for k in (name, BASELINE)]
    errors = [
        float(np.sqrt(np.average((rows.y - rows.means) ** 2, weights=rows.weights)))
        for rows in both
        if rows is not None
    ]
    if errors:
        return _errors(comparison, "typical error", *told_apart(errors))
    ours, guess = told_apart([entry.loss, baseline.loss])
    return (
        f"{unseen(comparison)}, the model's mean deviance is {ours}. With "
        f"{'the offset alone' if result.roles.offset else 'no predictor'} it is "
        f"{guess}."
    )


def _catches(rows: HeldOut, names: list[str], costs: Costs | None) -> list[str]:
    event = names[rows.event]
    usual = cut_at(rows, 0.5)
    threshold = suggested_threshold(rows, costs)
    sentence = (
        f"On rows that it did not see, at the usual threshold of 0.5, the model catches "
        f"{_count(usual.caught)} of the {_count(usual.caught + usual.missed)} rows with {event} "
        f"({percent(usual.recall)}), with {_count(usual.false_alarms)} false "
        f"alarm{'s' * (usual.false_alarms != 1)}."
    )
    if threshold is None or not (costs or 0 < cut_at(rows, threshold).flagged < 1):
        return [sentence]
    cut = cut_at(rows, threshold)
    at = f"threshold of {threshold if rows.event else 1 - threshold:.10g} on the chance of {event}"
    right = f", and {percent(cut.precision)} of those flagged have {event}" * bool(cut.flagged)
    effect = f"it flags {percent(cut.flagged)} of rows and catches {percent(cut.recall)}{right}."
    if costs is None:
        return [
            f"{sentence} As only {percent(shares_of(rows)[rows.event])} of rows have {event}, try "
            f"a {at}: {effect}"
        ]
    ours, theirs = told_apart([cut.cost(costs), usual.cost(costs)])
    return [
        sentence,
        f"If a false alarm costs {costs[0]:g} and a miss {costs[1]:g}, the cheapest is a {at}: "
        f"{effect} It costs {ours} a row, against {theirs} at 0.5.",
    ]


def in_brief(comparison: Comparison, name: str) -> str:
    """Give a second measure of a method's held-out predictions."""
    entry = entry_of(comparison, name)
    rows, result = held_out_of(comparison, name), result_of(entry.model)
    if comparison.classes_ is not None:
        area = float(entry.curve("auc").mean[0])
        which = "ranks a row of a class above a row outside it"
        if rows is not None and len(comparison.classes_) == 2:
            event = naming.class_name(result, rows.event)
            which = f"gives a row with {event} a higher chance than a row without,"
        return f"It {which} {percent(area)} of the time (the AUC). Chance gives 50%."
    r2 = 1 - entry.loss / (entry_of(comparison, BASELINE).loss or np.nan)
    family = study_of(comparison).dataset.family
    if family.name in ("cox", "quantile"):
        ours, guess = told_apart([entry.loss, entry_of(comparison, BASELINE).loss])
        return (
            f"Its held-out {loss_name(family)} is {ours} a row, against {guess} with no predictor."
        )
    what = "variation" if family.is_quadratic else "deviance"
    found = f"explains {percent(r2)}" if r2 > 0 else "explains none"
    is_logged = result.family.is_quadratic and logarithm_of(result.roles.response) is not None
    sentence = f"It {found} of the {what} in held-out rows{', on a scale of ratios' * is_logged}."
    if rows is None:
        return sentence
    if rates.is_of_rates(result):
        return f"{rates.in_brief(rows)} {sentence}" if result.terms_in_use else sentence
    if naming.log_base(result) is not None:
        most = percent(median_miss(result, rows.y, rows.means, rows.weights, 0.95))
        typical = f" Its typical error is {rounded(np.sqrt(entry.loss))}." * (
            result.family.is_quadratic and not is_logged
        )
        return f"{sentence} In 95% of them it misses by under {most}.{typical}"
    errors = np.abs(rows.y - rows.means)
    half, most = np.quantile(errors, [0.5, 0.95], weights=rows.weights, method="inverted_cdf")
    return (
        f"{sentence} Half of its errors are under {rounded(half)}, and 95% under {rounded(most)}."
    )


def confusion(result: FitResult, rows: HeldOut, costs: Costs | None) -> Grid:
    """Give the confusion table: of two classes at several thresholds, or else of each by each."""
    names = [label(each) for each in np.asarray(result.classes)]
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
    k = rows.event
    event = naming.class_name(result, k)
    suggested = suggested_threshold(rows, None)
    thresholds = [0.1, 0.3, 0.5, 0.7, 0.9]
    if suggested is not None:
        rare = np.array([0.5, 1, 2, 4]) * min(suggested, 1 - suggested)
        thresholds = sorted({0.5, *np.round(rare if suggested < 0.5 else 1 - rare, 12).tolist()})
    if costs is not None:
        thresholds = sorted({*thresholds, suggested_threshold(rows, costs) or 0.0})
    header = ["threshold", "caught", "missed", "false alarms", "cleared", "recall", "precision"]
    header += ["cost a row"] * (costs is not None)
    lines = [
        [
            f"{each if k else 1 - each:.10g}",
            *map(_count, cut),
            percent(cut.recall),
            percent(cut.precision),
            *([rounded(cut.cost(costs))] if costs else []),
        ]
        for each in thresholds[:: 1 if k else -1]
        for cut in [cut_at(rows, each)]
    ]
    note = (
        f"A row is flagged if its chance of {event} passes the threshold. Recall is the share "
        f"of the rows with {event} that are caught, and precision the share of those flagged that "
        "have it."
    )
    return Grid(f"Finding {event} at several thresholds", header, lines, note)
