"""One sweep of coordinate descent for the elastic net, in each storage of the columns.

The rows of `penalty` are l1, l2 and the two bounds. The residual is times each row's root weight.
Unless it is told to `wake`, a sweep may pass over the coefficients that are 0.
"""

import numpy as np

from leastwise.core.jit import inlined, kernel
from leastwise.core.types import Array, Indices, Matrix, Vector


@inlined
def _move(correlation: float, penalty: Matrix, coef: Vector, j: int) -> float:
    """Set a coefficient to its minimum, and give the step."""
    size = max(abs(correlation) - penalty[0, j], 0.0) / (1.0 + penalty[1, j])
    new = min(max(np.copysign(size, correlation), penalty[2, j]), penalty[3, j]) + 0.0
    step = new - coef[j]
    coef[j] = new
    return float(step)


@kernel
def of_dense(
    columns: Matrix, slots: Indices, penalty: Matrix, coef: Vector, residual: Vector, wake: bool
) -> None:
    for a, j in enumerate(slots):
        if coef[j] == 0.0 and not wake:
            continue
        correlation = coef[j]
        for i in range(len(residual)):
            correlation += columns[a, i] * residual[i]
        step = _move(correlation, penalty, coef, j)
        if step != 0.0:
            for i in range(len(residual)):
                residual[i] -= step * columns[a, i]


@kernel
def of_sparse(
    starts: Indices, rows: Array, values: Vector, offset: Vector, root: Vector, columns: Indices,
    penalty: Matrix, coef: Vector, residual: Vector, wake: bool,
) -> None:  # fmt: skip
    # Invariant: the true residual is `residual + lag * root`, so that a step touches few rows.
    lag = 0.0
    one, two = np.uint64(1), np.uint64(2)
    for j, column in enumerate(columns):
        if coef[j] == 0.0 and not wake:
            continue
        at = start = np.uint64(starts[column])
        stop = np.uint64(starts[column + 1])
        correlation = coef[j] + lag * offset[column]
        second = 0.0
        while at + one < stop:  # two sums, so that neither waits for its last addition
            correlation += values[at] * residual[rows[at]]
            second += values[at + one] * residual[rows[at + one]]
            at += two
        if at < stop:
            correlation += values[at] * residual[rows[at]]
        step = _move(correlation + second, penalty, coef, j)
        if step != 0.0:
            lag += step * offset[column]
            for entry in range(start, stop):
                residual[rows[entry]] -= step * values[entry]
    for i in range(len(residual)):
        residual[i] += lag * root[i]


@kernel
def of_codes(
    codes: Array, starts: Indices, slots: Indices, levels: Indices, mean: Vector, inverse: Vector,
    root: Vector, scratch: Matrix, penalty: Matrix, coef: Vector, residual: Vector,
) -> None:  # fmt: skip
    """Factor f has the coefficients `slots[starts[f] : starts[f + 1]]`, at those `levels`.

    Its levels share no row, so one pass sums the residual for them all, and one applies the steps.
    """
    sums, steps = scratch[0], scratch[1]
    for f in range(len(codes)):
        if starts[f] == starts[f + 1]:
            continue
        for level in range(len(sums)):
            sums[level] = steps[level] = 0.0
        for i in range(len(residual)):
            sums[codes[f, i]] += root[i] * residual[i]
        lag = 0.0  # what centring has added to every row
        for a in range(starts[f], starts[f + 1]):
            j = slots[a]
            correlation = coef[j] + inverse[j] * (sums[levels[a]] + lag * mean[j])
            steps[levels[a]] = inverse[j] * _move(correlation, penalty, coef, j)
            lag += steps[levels[a]] * mean[j]
        for i in range(len(residual)):
            residual[i] += root[i] * (lag - steps[codes[f, i]])
