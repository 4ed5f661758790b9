"""The inequalities that make a score monotone in a number, whatever the other columns are.

Between two knots, the slope is that of the number's own curve plus one for each of its pairs. Each
of the latter depends on one partner, and is straight between that partner's nodes. So the least
slope of any row is the curve's, plus each pair's least over its partner's nodes.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leastwise.additive.layout import Block, Layout, side_of
from leastwise.additive.survey import lone_variables
from leastwise.core.errors import InputError
from leastwise.core.options import option
from leastwise.core.types import Matrix, Vector
from leastwise.data.columns.frames import find_column
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.formulas.date_parts import DatePart
from leastwise.data.formulas.variables import Indicator, Variable


def read_signs(monotone: Any, encoder: Encoder, n_scores: int) -> dict[int, int]:
    """Give the direction of each term that `monotone` names, by a column's name or position."""
    if not monotone:
        return {}
    argument = option("monotone").rstrip("=")
    if not isinstance(monotone, Mapping) or not all(v in (-1, 0, 1) for v in monotone.values()):
        raise InputError(
            f"{argument} maps each column to 1 for rising or -1 for falling, as in {{'age': 1}}."
        )
    if n_scores > 1:
        raise InputError(f"{argument} needs a quantity or two classes. Merge some classes.")
    names = encoder.sources or encoder.terms().names
    variables = lone_variables(encoder)
    sources = encoder.term_sources() or [[name] for name in names]
    signs: dict[int, int] = {}
    for key, sign in monotone.items():
        is_place = isinstance(key, int | np.integer) and str(key) not in names
        name = names[key] if is_place and 0 <= key < len(names) else find_column(names, key)
        terms = [
            t
            for t, v in enumerate(variables)
            if name in sources[t] and not isinstance(v, Indicator)
        ]
        variable = variables[terms[0]] if len(terms) == 1 else None
        is_trend = isinstance(variable, DatePart) and not variable.is_cycle
        if sign and not (
            variable and (is_trend or type(variable) is Variable) and not variable.levels
        ):
            raise InputError(
                f"{argument} needs {name!r} to be a number that enters only as it stands. It is a "
                "factor, a date with cycles, or part of a transform or an interaction. Make it one "
                "column of numbers."
            )
        signs |= {terms[0]: int(sign)} if sign else {}
    return signs


def _axes(layout: Layout, signs: dict[int, int]) -> dict[int, int]:
    numbers = (a for a in layout.small if layout.axes[a].kind == "number")
    return {a: signs[layout.axes[a].term] for a in numbers if layout.axes[a].term in signs}


def _blocks(layout: Layout, a: int) -> list[Block]:
    return [block for block in layout.places if a in block.axes]


def coefficients(layout: Layout, signs: dict[int, int]) -> list[int]:
    """Give those that have a part in some inequality."""
    places = (layout.places[block] for a in _axes(layout, signs) for block in _blocks(layout, a))
    return sorted({j for at in places for j in range(at.start, at.stop)})


def lines_needed(
    layout: Layout, signs: dict[int, int], sizes: dict[Block, float], least: float
) -> set[Block]:
    """A curve or a pair has no trend of its own, and so can be monotone only beside its line."""
    return {
        Block("line", (a,))
        for a in _axes(layout, signs)
        if any(sizes[block] >= least for block in _blocks(layout, a))
    }


def with_lines(layout: Layout, signs: dict[int, int], variances: Matrix) -> Matrix:
    """Give each monotone line at least the variance of the curve and the pairs that lean on it."""
    variances = variances.copy()
    for a in _axes(layout, signs):
        sums = [variances[0, layout.places[block]].sum() for block in _blocks(layout, a)]
        variances[0, layout.places[Block("line", (a,))]] = max(sums)
    return variances


def tightest(layout: Layout, signs: dict[int, int], coef: Vector) -> Matrix:
    """Give, for each stretch between knots, the combination of `coef` that is its least rise."""
    found = []
    for a, sign in _axes(layout, signs).items():
        axis = layout.axes[a]
        rows = np.zeros((len(axis.nodes) - 1, layout.core_size))
        features = layout.features[layout.small.index(a)]
        rows[:, layout.of_axis(a)] = sign * np.diff(features[:-1], axis=0)
        for pair in (pair for pair in layout.pairs if a in pair):
            at = layout.places[Block("pair", pair)]
            rises = sign * np.diff(side_of(axis).values[:-1], axis=0)
            partner = side_of(layout.axes[sum(pair) - a]).values[:-1]
            grid = coef[at].reshape(side_of(layout.axes[pair[0]]).size, -1)
            worst = partner[(rises @ (grid if a == pair[0] else grid.T) @ partner.T).argmin(axis=1)]
            first, second = (rises, worst) if a == pair[0] else (worst, rises)
            rows[:, at] = (first[:, :, None] * second[:, None]).reshape(len(rows), -1)
        found.append(rows)
    return np.vstack(found)
