"""What each term of a design can be in an additive model, from a first pass over the rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.additive import axes
from leastwise.additive.axes import Axis
from leastwise.additive.histograms import Histogram
from leastwise.additive.summary import Reader, Summariser, Summary
from leastwise.additive.wide import strongest
from leastwise.core.errors import InputError
from leastwise.core.types import Indices, Mask, Vector
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.date_parts import (
    CALENDAR,
    LEVELS,
    DatePart,
)
from leastwise.data.formulas.variables import Indicator, Variable
from leastwise.inputs.problem import Problem

_MOST_WRITTEN = 3000  # columns of a formula's own splines and interactions
_MOST_DENSE_LEVELS = 100  # a factor with more is eliminated from the equations
_REPEATS = 1.5  # rows to a value: with fewer, the effects of labels cannot be told from noise


class Plain(NamedTuple):
    """Columns that enter as they are: the numbers that cannot bend, and terms as written."""

    terms: Indices
    columns: Indices
    sources: Indices
    means: Vector
    scales: Vector
    lows: Vector
    highs: Vector


@dataclass(frozen=True)
class Survey:
    reader: Reader
    axes: list[Axis]
    plain: Plain
    histograms: dict[int, Histogram]
    """Of the numbers that have an axis, by term."""
    is_number: Mask
    n_screened_out: int


def lone_variables(encoder: Encoder) -> list[Variable | None]:
    """Give each term's variable, unless the term is an interaction."""
    if not encoder.variables:
        return [Variable("")] * encoder.n_features
    return [
        encoder.variables[whole[0][0]] if len(whole) == 1 and not margins else None
        for *margins, whole in encoder.by_term()
    ]


def survey(problem: Problem, n: float, monotone: list[int]) -> Survey:
    """`n` counts the observations. A `monotone` number always has an axis, and has no labels."""
    sizes = problem.terms.sizes
    starts = sizes.cumsum() - sizes
    variables = dict(enumerate(lone_variables(problem.encoder)))
    factors = [t for t, v in variables.items() if v and v.is_factor]
    seasons = [t for t, v in variables.items() if isinstance(v, DatePart) and v.part == "season"]
    trends = {v.column: t for t, v in variables.items() if _is_trend(v) and isinstance(v, DatePart)}
    is_number = np.ones(len(sizes), np.bool_)
    is_number[[t for t, v in variables.items() if not v or v.levels or v.width > 1]] = False
    written = np.setdiff1d(np.flatnonzero(~is_number), factors + seasons)
    if sizes[written].sum() > _MOST_WRITTEN:
        raise InputError(
            f"The formula's splines and interactions have {sizes[written].sum():,} columns, and an "
            f"additive model takes {_MOST_WRITTEN:,}. Leave them out, since it finds its own."
        )
    # Among very many terms, a factor of two levels has to earn its axis as a number does.
    is_number[[t for t in factors if sizes[t] == 1]] = True
    curved, straight = strongest(problem, starts, is_number, [*monotone, *trends.values()])
    n_screened_out = int(is_number.sum()) - len(curved) - len(straight)
    factors = [t for t in factors if sizes[t] > 1 or t in curved]
    is_number[factors] = False
    curved = [t for t in curved if is_number[t]]

    plain_terms = np.union1d(straight, written).astype(np.intp)
    plain_columns = np.flatnonzero(np.isin(problem.terms.owners, plain_terms))
    with_axes = sorted([*curved, *factors])
    sources = {t: k for k, t in enumerate(with_axes)}
    owners = np.full(len(sizes), -1)
    owners[with_axes] = np.arange(len(with_axes))
    owners = owners.repeat(sizes)
    multipliers = 1.0 + np.arange(sizes.sum()) - starts.repeat(sizes)
    plain_sources = len(with_axes) + np.arange(len(plain_columns))
    owners[plain_columns] = plain_sources
    multipliers[plain_columns] = 1.0
    reader = Reader(owners, multipliers, len(with_axes) + len(plain_columns))

    plain_terms = problem.terms.owners[plain_columns]
    marks: dict[str, list[int]] = {}
    for t, variable in variables.items():
        if isinstance(variable, Indicator) and t in sources:
            marks.setdefault(variable.sources[0], []).append(sources[t])
    summariser = Summariser(
        reader,
        n / problem.rows.total_weight,
        {t: (sources[t], _marks_of(variables.get(t), marks)) for t in curved},
        list(trends.values()),
        {t: (sources[t], _level_nodes(variables[t], sizes[t])) for t in factors},
        plain_sources,
        problem.n_classes > 0,
    )
    found: Summary = problem.rows.map_reduce(summariser.summarise)

    is_copy = np.ones(reader.n_inputs, np.bool_)
    is_copy[np.unique(found.fingerprints, return_index=True)[1]] = False
    every = []
    rounding = np.broadcast_to(problem.rows.rounding, problem.rows.n_columns)
    distinct = (t for t in curved if t in monotone or not is_copy[sources[t]])
    histograms = {t: found.histograms[t, ""] for t in distinct}
    for t, histogram in histograms.items():
        if _varies(histogram.low, histogram.high, rounding[starts[t]]):
            every.append(axes.number_axis(t, sources[t], histogram, n, t in trends.values()))
            if t not in monotone:
                every += _label_axes(every[-1], found.histograms, t in trends.values())
    for t in factors:
        masses, sums = found.levels[t]
        if np.count_nonzero(masses) > 1:
            every.append(_factor_axis(t, *summariser.factors[t], variables[t], masses, sums, n))
    for t in seasons:
        trend = trends[variables[t].sources[0]]  # type: ignore[union-attr]
        if np.count_nonzero(masses := found.months[trend]) > 1:
            every.append(axes.season_axis(t, sources[trend], masses / masses.sum(), n))
    every.sort(key=lambda axis: axis.term)
    plain = Plain(plain_terms, plain_columns, plain_sources, *found.ranges.columns())
    varies = _varies(plain.lows, plain.highs, rounding[plain_columns]) & ~is_copy[plain_sources]
    plain = Plain._make(each[varies] for each in plain)
    return Survey(reader, every, plain, histograms, is_number, n_screened_out)


def _is_trend(variable: Variable | None) -> bool:
    return isinstance(variable, DatePart) and variable.part == "trend"


def _varies(low: Vector | float, high: Vector | float, rounding: Vector | float) -> Mask:
    with np.errstate(invalid="ignore"):
        return np.asarray(high - low > 4 * rounding * np.maximum(np.abs(low), np.abs(high)))


def _marks_of(variable: Variable | None, marks: dict[str, list[int]]) -> list[int]:
    """Give the inputs that mark the rows in which a number is only a stand-in for a gap."""
    is_column = variable is not None and not isinstance(variable, Indicator) and variable.sources
    return marks.get(variable.sources[0], []) if variable and is_column else []


def _level_nodes(variable: Variable | None, size: int) -> Vector:
    assert variable is not None
    count = variable.size(True)
    return np.arange(count, dtype=np.float64) + (variable.sums_to_zero or size == count)


def _factor_axis(
    term: int, source: int, nodes: Vector, variable: Variable | None, masses: Vector, sums: Vector,
    n: float,
) -> Axis:  # fmt: skip
    masses = masses / masses.sum()
    if len(nodes) > _MOST_DENSE_LEVELS:
        return Axis("levels", term, source, nodes, masses)
    if isinstance(variable, DatePart) and variable.part != "weekday" and len(nodes) > 3:
        cycle = LEVELS[variable.part]
        turns = np.array([cycle.index(level) for level in variable.levels or []]) / len(cycle)
        return axes.cycle_axis(term, source, nodes, masses, turns, n)
    return axes.levels_axis(term, source, nodes, masses, sums, n)


def _label_axes(
    number: Axis, histograms: dict[tuple[int, str], Histogram], is_trend: bool
) -> list[Axis]:
    """Give the ways in which a number's values repeat, where its knots are too few to follow."""
    found = []
    for part in CALENDAR if is_trend else [""]:
        labels = histograms[number.term, part]
        count = len(labels.values)
        is_yearly = part not in ("", "day")
        most = len(histograms[number.term, "day"].values) if is_yearly else labels.weights.sum()
        is_exact = labels.is_whole and not labels.lost_bits
        if is_exact and max(axes.n_knots(labels.weights.sum()), 12) < count <= most / _REPEATS:
            masses = labels.weights / labels.weights.sum()
            found.append(
                Axis("labels", number.term, number.source, labels.values, masses, part=part)
            )
    return found


def with_groups(found: Survey, n_groups: int) -> Survey:
    """Add an axis for the groups that the rows belong to, such as subjects."""
    nodes = np.arange(n_groups, dtype=np.float64)
    groups = Axis("groups", -1, -1, nodes, np.full(n_groups, 1 / n_groups))
    return replace(found, axes=[*found.axes, groups])
