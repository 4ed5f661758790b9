"""A model's 95% prediction intervals in SQL."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sqlglot import exp

from leastwise.core.errors import warn
from leastwise.core.types import Matrix, Vector
from leastwise.exporting.query import (
    Sql,
    apply,
    call,
    case,
    clipped,
    interpolated,
    minus,
    over,
    times,
    total,
)  # fmt: skip
from leastwise.exporting.scores import Scores
from leastwise.exporting.variables import Variables
from leastwise.inference.conformal import Spread, quantile_at
from leastwise.results.result import FitResult

_LEVEL = 0.95
_MOST_COEFFICIENTS = 100  # for an interval from their covariance, which grows as their square

Noise = Callable[[Vector | None], Any]
"""For least squares, it gives the variance of rows with some weights."""


class Intervals:
    def __init__(self, variables: Variables, scores: Scores, result: FitResult, mean: Sql) -> None:
        self._cells = variables.cells
        self._query = variables.query
        self._scores = scores
        self._result = result
        self._mean = mean

    def ends(self, noise: Noise | None) -> list[Sql]:
        """Give the lower and the upper end, if there are any and they can be written."""
        result = self._result
        quantiles = result.residual_quantiles
        if quantiles is not None and quantile_at(quantiles, _LEVEL) < np.inf:
            return self._held_out(quantiles)
        if result.absorption is not None or (result.inference is None and quantiles is None):
            return []
        estimates = result.inference.estimates[0] if result.inference else None
        if estimates is None:
            why = "too few rows were held out to bound them"
        elif noise is None or result.groups:
            kind = "mixed" if result.groups else result.family.name
            why = f"those of a {kind} model cannot be written"
        elif len(estimates.nulls) or estimates.blind is not None:
            why = "some coefficients have no standard error"
        elif len(estimates.values) > _MOST_COEFFICIENTS:
            why = f"the model has over {_MOST_COEFFICIENTS} coefficients"
        else:
            root = np.dot(estimates.loading, estimates.cov_sqrt)
            margin = times(estimates.quantile(_LEVEL), self._deviation(root, noise))
            margin = self._query.number("margin", margin)
            return [minus(self._mean, margin), total([self._mean, margin])]
        warn(f"The query has no intervals, as {why}. predict gives them, where there are any.")
        return []

    def _weight(self) -> Sql:
        """Give each row's weight, or NULL where it has none."""
        if self._result.roles.weights is None:
            return None
        weight = self._cells.quantity(self._result.roles.weights)
        return case([(apply(exp.GT, weight, 0.0), weight)])

    def _deviation(self, root: Matrix, noise: Noise) -> Sql:
        skip = int(self._result.fit_intercept)
        parts = [
            self._query.number(
                "error", total([*each[:skip].tolist(), *self._scores.linear(each[skip:])])
            )
            for each in root.T
        ]
        unknown, (one, two) = float(noise(None)), np.broadcast_to(noise(np.array([1.0, 2.0])), 2)
        weight = None if one == two else self._weight()
        variance = (
            unknown if weight is None else call("COALESCE", over(float(one), weight), unknown)
        )
        return call("SQRT", total([variance, *(times(each, each) for each in parts)]))

    def _family_deviation(self) -> Sql:
        family: Any = self._result.family
        mean = self._mean
        if family.kind != "glm":
            return 1.0
        if family.name in ("binomial", "negative-binomial"):
            bend = -1.0 if family.name == "binomial" else 1 / family.theta
            return call("SQRT", times(mean, total([1.0, times(float(bend), mean)])))
        return call("POWER", mean, float(np.log2(family.variance(np.array(2.0))) / 2))

    def _around(self, spread: Spread, quantiles: Matrix, deviation: Sql) -> list[Sql]:
        size: Sql = quantile_at(quantiles, _LEVEL)
        if spread.weight_power:
            weight = call("COALESCE", self._weight(), spread.unknown_weight)
            size = times(size, call("POWER", weight, spread.weight_power))
        centre = self._query.number("centre", interpolated(self._mean, spread.knots, spread.centre))
        ends = []
        for heights in (-spread.below, spread.above):
            step = total([centre, times(size, interpolated(self._mean, spread.knots, heights))])
            end = self._query.number("end", total([self._mean, times(deviation, step)]))
            ends.append(clipped(end, spread.low, spread.high))
        return ends

    def _held_out(self, quantiles: Matrix) -> list[Sql]:
        result, query = self._result, self._query
        spread = result.spread or Spread.even()
        deviation = query.number("deviation", self._family_deviation())
        ends = self._around(spread, quantiles, deviation)
        if result.known_errors is not None:
            is_known = apply(exp.GTE, self._scores.places(result.groups[0]), 0.0)
            known = self._around(*result.known_errors, deviation)
            ends = [case([(is_known, a)], b) for a, b in zip(known, ends, strict=True)]
        ends = [query.number("end", each) for each in ends]
        if (later := result.later_errors) and quantile_at(later.quantiles, _LEVEL) < np.inf:
            ahead = minus(self._cells.quantity(later.column), later.last_day)
            ahead = query.number("ahead", clipped(ahead, 0.0, np.inf))
            growth = call("POWER", times(later.growth, ahead), later.power)
            widths = times(deviation, call("SQRT", total([1.0, growth])))
            is_later = apply(exp.GT, ahead, 0.0)
            wider = zip(
                (exp.LT, exp.GT), self._around(spread, later.quantiles, widths), ends, strict=True
            )
            ends = [
                query.number(
                    "end", case([(apply(exp.And, is_later, apply(beyond, new, old)), new)], old)
                )
                for beyond, new, old in wider
            ]
        return [clipped(each, *result.family.target_range) for each in ends]
