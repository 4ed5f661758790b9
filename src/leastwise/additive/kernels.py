"""The compiled passes over rows that are known by their places on axes.

On axis a, row i lies `fraction[a, i]` of the way from node `index[a, i]` to the next. So a function
of one axis is a table of its values at the nodes, and a function of two is a grid of them. A table
has one spare node at its end.
"""

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.types import Array, Indices, Matrix, Vector

_ONE = np.uintp(1)


@kernel
def locate(values: Vector, knots: Vector, index: Array, fraction: Vector) -> None:
    """Place values among rising knots. One beyond the ends is placed at the end.

    The fractions must be 0 so far.
    """
    # Counting the knots below each value vectorises, and so is quicker than a binary search.
    for start in range(0, len(values), 512):
        some = values[start : start + 512]
        counts = fraction[start : start + 512]
        for k in range(1, len(knots) - 1):
            for i in range(len(some)):
                counts[i] += 1.0 if some[i] >= knots[k] else 0.0
    for i in range(len(values)):
        below = int(fraction[i])
        index[i] = below
        share = (values[i] - knots[below]) / (knots[below + 1] - knots[below])
        fraction[i] = min(max(share, 0.0), 1.0)


@kernel
def look_up(index: Array, fraction: Matrix, plan: Indices, tables: Vector, scores: Vector) -> None:
    """Add some tables to each row's score.

    A row of `plan` has a table's axis, its second axis or -1, its start and its width.
    """
    for t in range(len(plan)):
        a = plan[t, 0]
        b = plan[t, 1]
        table = tables[plan[t, 2] :]
        width = plan[t, 3]
        for i in range(len(scores) if b < 0 else 0):
            at = index[a, i]
            scores[i] += table[at] + fraction[a, i] * (table[at + 1] - table[at])
        for i in range(len(scores) if b >= 0 else 0):
            at = index[a, i] * width + index[b, i]
            near = table[at] + fraction[b, i] * (table[at + 1] - table[at])
            far = table[at + width] + fraction[b, i] * (table[at + width + 1] - table[at + width])
            scores[i] += near + fraction[a, i] * (far - near)


@kernel
def tabulate(index: Array, fraction: Matrix, plan: Indices, values: Vector, tables: Vector) -> None:
    """Share out each row's value among its nodes. This is the transpose of `look_up`."""
    for t in range(len(plan)):
        a = plan[t, 0]
        b = plan[t, 1]
        table = tables[plan[t, 2] :]
        width = plan[t, 3]
        for i in range(len(values) if b < 0 else 0):
            far = fraction[a, i] * values[i]
            at = np.uintp(index[a, i])  # with no sign, an index needs no check
            table[at] += values[i] - far
            table[at + _ONE] += far
        for i in range(len(values) if b >= 0 else 0):
            at = np.uintp(index[a, i] * width + index[b, i])
            below = at + np.uintp(width)
            far = fraction[a, i] * values[i]
            near = values[i] - far
            across = fraction[b, i]
            table[at] += near - across * near
            table[at + _ONE] += across * near
            table[below] += far - across * far
            table[below + _ONE] += across * far


@kernel
def interpolate(index: Array, fraction: Vector, features: Matrix, start: int, out: Matrix) -> None:
    """Write each row's features on one axis into the columns of `out` from `start` on."""
    for i in range(len(out)):
        near = features[index[i]]
        far = features[index[i] + 1]
        row = out[i, start:]
        for j in range(len(near)):
            row[j] = near[j] + fraction[i] * (far[j] - near[j])


@kernel
def multiply(sides: Matrix, plan: Indices, start: int, out: Matrix) -> None:
    """Write products of columns. A row of `plan` has the start and end of each of two runs."""
    for i in range(len(out)):
        at = start
        for t in range(len(plan)):
            second = sides[i, plan[t, 2] : plan[t, 3]]
            for j in range(plan[t, 0], plan[t, 1]):
                row = out[i, at:]
                for k in range(len(second)):
                    row[k] = sides[i, j] * second[k]
                at += len(second)


@kernel
def couple(
    levels: Array, weights: Vector, index: Array, fraction: Matrix, plan: Indices,
    features: Array, others: Matrix, sums: Array,
) -> None:  # fmt: skip
    """Add each row's weighted features, and then its `others`, to its level's row of `sums`.

    A row of `plan` has an axis, and the start and the width of its table of features.
    """
    for i in range(len(levels)):
        at = 0
        for t in range(len(plan)):
            a = plan[t, 0]
            width = plan[t, 2]
            start = plan[t, 1] + index[a, i] * width
            near = features[start : start + width]
            far = features[start + width : start + 2 * width]
            total = sums[levels[i], at : at + width]
            of_far = sums.dtype.type(weights[i] * fraction[a, i])
            of_near = sums.dtype.type(weights[i] - of_far)
            for j in range(width):
                total[j] += of_near * near[j] + of_far * far[j]
            at += width
        total = sums[levels[i], at:]
        for j in range(len(total)):
            total[j] += weights[i] * others[i, j]


@kernel
def gather(index: Array, fraction: Vector, weights: Vector, rows: Matrix, sums: Matrix) -> None:
    """Add each weighted row of a matrix to the rows of `sums` for its nodes."""
    for i in range(len(rows)):
        row = rows[i]
        far = weights[i] * fraction[i]
        total = sums[index[i]]
        for j in range(len(row)):
            total[j] += (weights[i] - far) * row[j]
        if far != 0.0:
            total = sums[index[i] + 1]
            for j in range(len(row)):
                total[j] += far * row[j]
