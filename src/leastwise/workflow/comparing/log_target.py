"""Whether a skewed target is better modelled by its logarithm, judged in its own units."""

import keyword
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.core.errors import InputError, collecting
from leastwise.data.variables import Variable
from leastwise.workflow.comparing.nested_cv import held_out_scores
from leastwise.workflow.comparing.planning import Budget
from leastwise.workflow.comparing.recommendation import Entry, clearly_gains
from leastwise.workflow.datasets.base import Dataset
from leastwise.workflow.datasets.memory import MemoryDataset

_SKEWED = 0.75  # the least skewness at which the logarithm is tried


class LogModel(NamedTuple):
    entry: Entry
    """A method fitted to the logarithm, with its held-out loss in the target's own units."""
    formula: str


def better_by_logarithm(scored: Dataset, budget: Budget, best: Entry) -> LogModel | None:
    """Try the lasso on the logarithm, and the additive model too if that was recommended."""
    response, rows = scored.formula.response, scored.problem.rows
    plain = type(response) is Variable and scored.problem.family.is_quadratic
    if not (isinstance(scored, MemoryDataset) and plain and (rows.batch.all_y > 0).all()):
        return None
    folds = [rows.part(budget.nested.folds[k]).batch for k in budget.nested.tested]
    y, weights = np.concatenate([f.y for f in folds]), np.concatenate([f.weights for f in folds])
    centred = (y - np.average(y, weights=weights)) / (np.ptp(y) or 1.0)
    second, third = (np.average(centred**power, weights=weights) for power in (2, 3))
    if third <= _SKEWED * second**1.5:
        return None
    logged = replace(scored, frame=scored.frame.assign(**{response.name: np.log(rows.batch.all_y)}))
    try:
        with collecting():  # its notices would be about a model that nobody is given
            entries = held_out_scores(logged, budget, ["lasso", *[best.name] * best.is_additive])
    except InputError:
        return None
    places, found = np.repeat(np.arange(len(folds)), list(map(len, folds))), []
    for name, logs in entries.items():
        with np.errstate(over="ignore", invalid="ignore"):
            # Duan's smearing factor, for each fold from the residuals of the others.
            ratios = np.bincount(places, weights * y * np.exp(-logs))
            factors = (ratios.sum() - ratios) / (best.weights.sum() - best.weights)
            squares = weights * (y - factors[places] * np.exp(logs)) ** 2
        losses = np.bincount(places, squares) / best.weights
        if (losses < 1e6 * best.loss).all():
            found.append(replace(best, name=name, scores={"loss": losses}))
    winner = min(found, key=lambda entry: entry.loss, default=None)
    return LogModel(winner, _formula(scored)) if winner and clearly_gains(winner, best) else None


def _quoted(name: str) -> str:
    return (
        name
        if name.isidentifier() and name.isascii() and not keyword.iskeyword(name)
        else f"`{name}`"
    )


def _formula(dataset: MemoryDataset) -> str:
    spec, name = dataset.spec, dataset.formula.response.name
    if spec.target_or_formula != name:
        return f"log({_quoted(name)}) ~ {spec.target_or_formula.partition('~')[2].strip()}"
    known = {*dataset.formula.sources, *spec.labels.values()}
    unused = [*spec.drop, *(each for each in dataset.frame.columns if each not in known)]
    return " - ".join([f"log({_quoted(name)}) ~ .", *map(_quoted, unused)])
