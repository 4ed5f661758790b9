"""Whether a skewed target is better modelled by its logarithm, judged in its own units."""

import keyword
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leastwise.comparing.nested_cv import held_out_scores
from leastwise.comparing.planning import Budget
from leastwise.comparing.recommendation import Entry
from leastwise.core.errors import InputError, collecting
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Vector
from leastwise.data.formulas.variables import Variable
from leastwise.fitting.methods import METHODS
from leastwise.preparing.dataset import Dataset
from leastwise.preparing.memory import MemoryDataset

_SKEWED = 0.75  # the least skewness at which the logarithm is tried
_FIRST_FOLDS = 4  # an additive model that is well behind on these is given up


class LogModel(NamedTuple):
    entry: Entry
    """A method fitted to the logarithm, with its held-out loss in the target's own units."""
    formula: str
    """What asks for that model: a formula, or a target."""


def better_by_logarithm(
    scored: Dataset, budget: Budget, best: Entry, tried: Collection[str]
) -> LogModel | None:
    """Try on the logarithm the additive model, if that was recommended, or else the lasso.

    It must be a method that was `tried` on the target itself, or the gain might be the method's.
    """
    response, rows = scored.formula.response, scored.problem.rows
    plain = type(response) is Variable and scored.problem.family.is_quadratic
    plain = plain and scored.formula.offset is None
    if not (isinstance(scored, MemoryDataset) and plain and (rows.batch.all_y > 0).all()):
        return None
    folds = [rows.part(budget.nested.folds[k]).batch for k in budget.nested.tested]
    y = np.concatenate([f.y for f in folds])
    weights = np.concatenate([f.weights for f in folds])
    centred = (y - np.average(y, weights=weights)) / (np.ptp(y) or 1.0)
    second, third = (np.average(centred**power, weights=weights) for power in (2, 3))
    if third <= _SKEWED * second**1.5:
        return None
    logged = replace(scored, frame=scored.frame.assign(**{response.name: np.log(rows.batch.all_y)}))
    name = "additive" if best.is_additive else "lasso" if "lasso" in tried else best.name
    logs = []
    if name not in METHODS:
        return None
    try:
        with collecting():  # its notices would be about a model that nobody is given
            for scores in held_out_scores(logged, budget, name):
                logs.append(scores)
                if len(logs) == _FIRST_FOLDS and best.is_additive:
                    first_weights = best.weights[:_FIRST_FOLDS]
                    if (
                        first_weights @ _losses(folds, logs)
                        > 1.05 * first_weights @ best.scores["loss"][:_FIRST_FOLDS]
                    ):
                        return None
    except InputError:
        return None
    losses = _losses(folds, logs)
    entry = replace(best, name=name, scores={"loss": losses})
    if not (losses < 1e6 * best.loss).all():
        return None
    gain, margin = best.minus(entry)
    return LogModel(entry, _formula(scored)) if gain > max(margin / 4, best.loss / 100) else None


def _losses(folds: list[Rows], logs: list[Array]) -> Vector:
    """Give the first folds' mean squared errors, with Duan's smearing factor from the others."""
    pairs = list(zip(folds, logs, strict=False))
    weights = np.array([fold.total_weight for fold, _ in pairs])
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.array(
            [fold.weights @ (fold.y * np.exp(-predicted)) for fold, predicted in pairs]
        )
        factors = (ratios.sum() - ratios) / (weights.sum() - weights)
        squares = [
            fold.weights @ (fold.y - factor * np.exp(predicted)) ** 2
            for (fold, predicted), factor in zip(pairs, factors, strict=True)
        ]
    return np.asarray(squares / weights)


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
    return f"log({_quoted(name)})"
