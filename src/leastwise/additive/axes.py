"""An input as nodes, and its features: the eigenvectors of a prior on the values at those nodes."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from leastwise.additive import kernels
from leastwise.additive.histograms import Histogram
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.data.columns import rounding
from leastwise.data.formulas.date_parts import calendar_labels, month_positions
from leastwise.solvers.shrinkage.variances import N_PROFILES

_MOST_KNOTS = 48
_LEAST_ROWS = 4  # beyond a knot. A value that more rows share shows no one row, and is not rounded
_LENGTH = 0.5  # the share of an axis over which a curve is expected to keep its course
_MOST_PAIRED_LEVELS = 40
_NUDGE = 1.234e-3  # it settles exact ties, which rounding errors would otherwise settle
_TAIL = 0.025  # of the rows at each end, where a pair is level: its corners there are nearly empty


class Features(NamedTuple):
    """Functions of an axis that have a mean of 0 and a variance of 1, and are uncorrelated."""

    values: Matrix
    """A row for each node, and the spare one."""
    profiles: Matrix
    """For each prior (row), the share of a function's variance that each feature has."""

    @property
    def size(self) -> int:
        return int(self.values.shape[1])


@dataclass(frozen=True, eq=False)
class Axis:
    """A number lies between knots, and a season between months. Levels and labels are nodes."""

    kind: Literal["number", "levels", "season", "labels", "groups"]
    term: int
    source: int
    """The input that it is read from."""
    nodes: Vector
    """The knots, or the values that the input has at the levels or the labels."""
    masses: Vector
    """The share of the rows' weight at each node."""
    blocks: dict[str, Features] = field(default_factory=dict)
    """By their kinds. With none, each node has a coefficient of its own."""
    side: Features | None = None
    """The few features that it has in a pair."""
    side_nodes: Indices | None = None
    """For a number, the knots at which those bend."""
    part: str = ""
    """For the labels of a date, the part of the calendar."""

    def locate(self, values: Vector, index: Array, fraction: Vector) -> None:
        """Write the rows' places. The fractions are 0 so far."""
        if self.kind == "number":
            kernels.locate(values, self.nodes, index, fraction)
        elif self.kind == "season":
            months = month_positions(values) % 12
            index[:] = np.minimum(months, 11)
            fraction[:] = months - index
        elif self.kind == "labels":
            labels = calendar_labels(self.part, values)
            places = np.minimum(self.nodes.searchsorted(labels), len(self.nodes) - 1)
            index[:] = np.where(self.nodes[places] == labels, places, len(self.nodes))
        else:
            index[:] = level_index(values, self.nodes)


def level_index(values: Vector, nodes: Vector) -> Array:
    """Levels are read as consecutive numbers, but under sum contrasts the last is negative."""
    return np.where(values < 0, len(nodes) - 1, values - nodes[0]).astype(np.intp)


def n_knots(n: float) -> int:
    """The best number grows as a root of the rows. This is ample, since the prior smooths."""
    return int(np.clip(2.5 * np.cbrt(n), 5, _MOST_KNOTS))


def _side_size(n: float) -> int:
    return int(np.clip(round(n**0.2), 3, 6))


def _priors(distances: Matrix, may_be_labels: bool) -> list[Matrix]:
    """Give three Matérn covariances, from smooth to rough, or two and then independent nodes."""
    d = distances / _LENGTH
    smooth = (1 + 5**0.5 * d + 5 / 3 * d**2) * np.exp(-(5**0.5) * d)
    usual = (1 + 3**0.5 * d) * np.exp(-(3**0.5) * d)
    return [usual, np.exp(-d), np.eye(len(d))] if may_be_labels else [smooth, usual, np.exp(-d)]


def _features(
    masses: Vector, priors: list[Matrix], count: int, line: Vector | None = None
) -> Features:
    """Give the leading eigenvectors of the middle prior, apart from the constant and any line."""
    roots = np.sqrt(masses)
    spanned = np.column_stack([roots] if line is None else [roots, roots * line])
    projector = roots * (np.eye(len(roots)) - spanned @ spanned.T)
    covariances = [projector @ prior @ projector.T for prior in priors]
    count = min(count, np.count_nonzero(masses) - spanned.shape[1])
    vectors = np.linalg.eigh(covariances[len(priors) // 2])[1][:, ::-1][:, :count]
    profiles = np.array([np.sum(vectors * (each @ vectors), axis=0) for each in covariances])
    profiles = np.maximum(profiles, 1e-14 * profiles.max(initial=0.0))
    profiles /= profiles.sum(axis=1, keepdims=True)
    values = np.zeros((len(masses) + 1, count))  # a level with no rows has the mean effect
    np.divide(vectors, roots[:, None], out=values[:-1], where=roots[:, None] > 0)
    return Features(values, np.resize(profiles, (N_PROFILES, count)))


def _hats(values: Vector, knots: Vector) -> Matrix:
    """Give the share that each value (row) has in each knot."""
    steps = np.arange(len(knots))
    return np.asarray(np.maximum(1 - np.abs(np.interp(values, knots, steps)[:, None] - steps), 0.0))


def _spread_out(ranks: Vector) -> Vector:
    """Stretch the tails of ranks, where a curve has far to go for few rows."""
    return np.asarray(np.arcsin(2 * ranks - 1) / np.pi + 0.5)


def _evenly(places: Vector, count: int) -> Indices:
    """Choose up to `count` of some rising places, as evenly as can be, and both ends."""
    wanted = np.linspace(places[0], places[-1], count) + _NUDGE / count
    return np.unique(np.searchsorted((places[1:] + places[:-1]) / 2, wanted))


def _knots(histogram: Histogram, counts: Vector, most: int) -> Vector:
    """Give every value or, of many, some quantiles. None shows the value of a single row."""
    values = histogram.values.copy()
    values[[0, -1]] = histogram.low, histogram.high
    if len(values) == 2:
        return values
    at = np.arange(len(values))
    if len(values) > most:
        capped = np.minimum(counts, 2 * counts.sum() / most)  # one common value needs just one knot
        at = _evenly(_spread_out((capped.cumsum() - capped / 2) / capped.sum()), most)
    beyond = np.minimum(counts.cumsum(), counts[::-1].cumsum()[::-1])
    inner = (at > 0) & (at < len(values) - 1) & (beyond[at] > _LEAST_ROWS + 1e-6)
    at = np.array([0, *at[inner], len(values) - 1])
    # Rounding in standard units keeps the fit the same in any others.
    mean = np.average(values, weights=counts)
    scale = np.sqrt(np.average((values - mean) ** 2, weights=counts))
    standard = (values[at] - mean) / scale + _NUDGE
    rounded = np.array(rounding.by_spacing(standard))
    rounded[[0, -1]] = rounding.outwards(standard[0], standard[-1], 100)
    is_shared = (counts[at] > _LEAST_ROWS + 1e-6) & (not histogram.lost_bits)
    return np.unique(np.where(is_shared, values[at], mean + scale * (rounded - _NUDGE)))


def number_axis(term: int, source: int, histogram: Histogram, n: float, is_trend: bool) -> Axis:
    """Give a line and, of three values or more, a curve. Its priors are on the ranks."""
    counts = histogram.weights
    most = n_knots(n) * (1 + is_trend)  # what happened at one time is shared by many rows
    knots = _knots(histogram, counts, most)
    index = np.empty(len(counts), np.int32)
    fraction = np.zeros(len(counts))
    kernels.locate(histogram.values, knots, index, fraction)
    masses = np.bincount(index, counts * (1 - fraction), len(knots)).astype(np.float64)
    masses += np.bincount(index + 1, counts * fraction, len(knots)) + 1e-9 * counts.sum()
    masses /= masses.sum()
    line = (knots - knots[0]) / (knots[-1] - knots[0])
    line -= masses @ line
    line /= np.sqrt(masses @ line**2)
    blocks = {"line": Features(np.append(line, 0.0)[:, None], np.ones((N_PROFILES, 1)))}
    if len(knots) == 2:
        return Axis("number", term, source, knots, masses, blocks, blocks["line"], np.arange(2))

    places = _spread_out(masses.cumsum() - masses / 2)
    distances = np.abs(places - places[:, None])
    has_every_value = len(counts) <= most
    priors = _priors(distances, has_every_value and histogram.is_whole and n > 2 * len(counts))
    blocks["curve"] = _features(masses, priors, most if has_every_value else 2 * most // 3, line)
    few = _side_size(n) + 3
    ranks = masses.cumsum() + _NUDGE / 100
    inner = np.arange(ranks.searchsorted(_TAIL), ranks.searchsorted(1 - _TAIL) + 1)
    inner = inner if len(inner) > 1 else np.arange(len(knots))
    coarse = inner[_evenly(places[inner], few)] if len(inner) > few else inner
    hats = _hats(knots, knots[coarse])
    side = _features(masses @ hats, _priors(distances[coarse][:, coarse], False), few - 3)
    side = side._replace(values=np.vstack([hats @ side.values[:-1], side.values[-1]]))
    return Axis("number", term, source, knots, masses, blocks, side, coarse)


def levels_axis(
    term: int, source: int, nodes: Vector, masses: Vector, sums: Vector, n: float
) -> Axis:
    """Give a factor's levels one variance. Some `sums` order equal levels, whatever their names."""
    order = np.lexsort((sums, masses.round(12)))
    values, profiles = _features(masses[order], [np.eye(len(order))], len(order))
    features = Features(values[np.append(order.argsort(), -1)], profiles)
    kind = "line" if features.size == 1 else "levels"
    side = _leading(features, 2 * _side_size(n)) if len(nodes) <= _MOST_PAIRED_LEVELS else None
    return Axis("levels", term, source, nodes, masses, {kind: features}, side)


def cycle_axis(
    term: int, source: int, nodes: Vector, masses: Vector, turns: Vector, n: float
) -> Axis:
    """Give a closed curve, for nodes that are some share of a turn round a day or a year."""
    chords = np.abs(np.sin(np.pi * (turns - turns[:, None]))) / 2
    features = _features(masses, _priors(chords, True), len(turns))
    side = _leading(features, 2 * _side_size(n))
    return Axis("levels", term, source, nodes, masses, {"curve": features}, side)


def season_axis(term: int, source: int, masses: Vector, n: float) -> Axis:
    """The spare node is January again."""
    months = np.arange(12.0)
    cycle = cycle_axis(term, source, months, masses, months / 12, n)
    values = cycle.blocks["curve"].values
    values[-1] = values[0]
    side = _leading(cycle.blocks["curve"], _side_size(n))
    return Axis("season", term, source, months, masses, cycle.blocks, side)


def _leading(features: Features, count: int) -> Features:
    profiles = features.profiles[:, :count]
    values = np.ascontiguousarray(features.values[:, :count])
    return Features(values, profiles / profiles.sum(axis=1, keepdims=True))
