"""One SELECT that gives what `leastwise predict` does."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sqlglot import exp

from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.data.columns.frames import label
from leastwise.data.formulas.logarithm import logarithm_of
from leastwise.data.formulas.offset import GIVEN
from leastwise.exporting.intervals import Intervals, Noise
from leastwise.exporting.query import (
    DIALECTS,
    Query,
    Sql,
    apply,
    case,
    exponential,
    minus,
    over,
    refusal,
    times,
    total,
)  # fmt: skip
from leastwise.exporting.scores import Scores
from leastwise.exporting.variables import Variables
from leastwise.inputs.arguments import choice, number
from leastwise.results.result import FitResult


def to_sql(
    result: FitResult, table: Any, dialect: str, keep: Sequence[str], threshold: float | None,
    original_scale: bool, noise: Noise | None,
) -> str:  # fmt: skip
    names = table.split(".") if isinstance(table, str) else table
    if not isinstance(names, list | tuple) or not 0 < len(names) < 4 or not all(names):
        raise InputError(f"The table must be a name, such as loans or risk.loans, not {table!r}.")
    query = Query(list(map(str, names)), choice(option("dialect").rstrip("="), dialect, DIALECTS))
    result = result.needed().named()
    _refuse_unwritable(result, threshold)
    kept = {
        name: query.let(name, query.cell(name))
        for name in ([keep] if isinstance(keep, str) else keep)
    }
    variables = Variables(query, result)
    scores = Scores(variables, result)
    values = [scores.score(k) for k in range(len(np.atleast_2d(result.coef)))]
    if result.predicted_labels is not None:
        outputs = _classes(query, result, values, threshold)
    elif len(values) > 1:
        values = _sorted(query, values) if result.check_losses else values
        outputs = {
            f"prediction_{k}": each for k, each in zip(result.target_names, values, strict=True)
        }
    else:
        mean = query.number("mean", _mean(result.family.link, values[0]))
        ends = Intervals(variables, scores, result, mean).ends(noise)
        outputs = dict(zip(("prediction", "lower", "upper"), [mean, *ends], strict=False))
    if original_scale:
        outputs = _in_original_scale(query, result, outputs)
    for name in kept.keys() & outputs.keys():
        raise InputError(f"{option('keep')} names {name!r}, which is an output too. Rename it.")
    return query.select(kept | outputs)


def _refuse_unwritable(result: FitResult, threshold: float | None) -> None:
    if result.predictor is not None:
        raise refusal("A model from another library")
    if result.family.link == "probit":
        raise refusal("The probit link", "Fit the model with the logit link.")
    if GIVEN in result.roles.offset_sources:
        raise refusal("An offset that was given as numbers", "Fit by a formula with offset().")
    if threshold is not None:
        number(option("threshold").rstrip("="), threshold, 0.0, 1.0)
        if result.predicted_labels is None or len(result.predicted_labels) != 2:
            raise InputError("A threshold is for a model of two classes. Leave it out.")


def _mean(link: str, score: Sql) -> Sql:
    if link == "logit":
        return over(1.0, total([1.0, exponential(times(-1.0, score))]))
    if link == "cloglog":
        return minus(1.0, exponential(times(-1.0, exponential(score))))
    return exponential(score) if link == "log" else score


def _sorted(query: Query, values: list[Sql]) -> list[Sql]:
    """Put several quantiles in order, by exchanges of neighbours."""
    values = list(values)
    for last in range(1, len(values)):
        for k in range(last, 0, -1):
            low, high = values[k - 1 : k + 1]
            is_crossed = apply(exp.GT, low, high)
            values[k - 1] = query.number("lower", case([(is_crossed, high)], low))
            values[k] = query.number("higher", case([(is_crossed, low)], high))
    return values


def _classes(
    query: Query, result: FitResult, scores: list[Sql], threshold: float | None
) -> dict[str, Sql]:
    labels = np.asarray(result.predicted_labels)
    names = list(map(label, labels))
    said = list(map(exp.Literal.number, names)) if labels.dtype.kind in "fiu" else names
    if len(labels) == 2:
        second = query.number("chance", _mean(result.family.link, scores[0]))
        chances = [minus(1.0, second), second]
        above, below = (exp.GT, exp.LTE) if threshold is None else (exp.GTE, exp.LT)
        cut = 0.5 if threshold is None else float(threshold)
        branches = [(apply(above, second, cut), said[1]), (apply(below, second, cut), said[0])]
    else:
        if result.grades is not None:  # each grade's chance takes the place of its score
            cuts = (minus(scores[0], cut) for cut in result.grades.cutpoints.tolist())
            passing = [1.0, *(query.number("passing", _mean("logit", each)) for each in cuts), 0.0]
            scores = [query.number("chance", minus(*pair)) for pair in pairwise(passing)]
        top = scores[0]
        for score in scores[1:]:
            top = query.number("top", case([(apply(exp.GT, score, top), score)], top))
        chances = scores
        if result.grades is None:
            shares = [query.number("share", exponential(minus(each, top))) for each in scores]
            whole = query.number("shares", total(shares))
            chances = [over(each, whole) for each in shares]
        branches = [
            (apply(exp.EQ, each, top), name) for each, name in zip(scores, said, strict=True)
        ]
    probabilities = {f"probability_{name}": each for name, each in zip(names, chances, strict=True)}
    return {"prediction": case(branches), **probabilities}


def _in_original_scale(query: Query, result: FitResult, outputs: dict[str, Sql]) -> dict[str, Sql]:
    result.in_original_scale(np.empty(0))  # it refuses a model that has no such scale
    logarithm = logarithm_of(result.roles.response)
    assert logarithm is not None

    def undone(name: str, value: Sql) -> Sql:
        power = query.number("power", times(logarithm.log_base, value))
        factor = result.smearing if name == "prediction" else 1.0
        return minus(times(factor, exponential(power)), logarithm.shift)

    return {name: undone(name, value) for name, value in outputs.items()}
