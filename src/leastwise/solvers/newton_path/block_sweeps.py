"""Compiled sweeps over groups that are each in their eigenbasis. See `block_descent`."""

import numpy as np

from leastwise.core.jit import kernel, subroutine
from leastwise.core.types import Indices, Matrix, Vector

FLAT = 1e-200  # the curvature recorded where the loss has none
_MEMORY = 6  # sweeps that an Anderson extrapolation combines


@subroutine
def _sweep(
    M: Matrix, whole: bool, values: Vector, starts: Indices, kinks: Vector, wanted: Vector,
    pull: Vector, x: Vector, image: Vector, wake: bool, work: Vector,
) -> bool:  # fmt: skip
    """Minimise over each group in turn. Say whether every step was within what is `wanted`."""
    settled, rounded = True, np.empty_like(image[:1])
    for g in range(len(kinks)):
        length = square = moved = 0.0
        for j in range(starts[g], starts[g + 1]):
            length += x[j] * x[j]
        if length == 0.0 and not wake:
            continue
        for j in range(starts[g], starts[g + 1]):
            row = M[j]
            seen = image[j] if whole else image[0] - image[0]  # 0, in the precision of M
            for i in range(0 if whole else len(image)):
                seen += row[i] * image[i]
            work[j] = pull[j] - seen + values[j] * x[j]
            square += work[j] * work[j]
        kink, length = kinks[g], np.sqrt(length)
        for _ in range(
            50 if square > kink * kink > 0.0 else 0
        ):  # Σ (work / (value length + kink))² = 1
            total = slope = 0.0
            for j in range(starts[g], starts[g + 1]):
                inverse = 1.0 / (values[j] * length + kink)
                total += (work[j] * inverse) ** 2
                slope += (work[j] * inverse) ** 2 * values[j] * inverse
            change = (np.sqrt(total) - 1) * total / slope
            length = max(length + change, 0.0)
            if abs(change) <= 1e-9 * length:
                break
        for j in range(starts[g], starts[g + 1]):
            new = 0.0
            if square > kink * kink:
                new = (
                    work[j] * length / (values[j] * length + kink)
                    if kink > 0.0
                    else work[j] / values[j]
                )
            step, row = new - x[j] if kink > 0.0 or values[j] > FLAT else 0.0, M[j]
            if step != 0.0:
                x[j] = new
                moved += (step * values[j]) ** 2
                rounded[0] = step
                amount = rounded[0]
                for i in range(len(image)):
                    image[i] += amount * row[i]
        settled &= moved <= max(wanted[g] ** 2, 1e-30 * square)
    return settled


@kernel
def descend(
    M: Matrix, whole: bool, values: Vector, starts: Indices, kinks: Vector, wanted: Vector,
    pull: Vector, x: Vector, image: Vector, budget: int,
) -> bool:  # fmt: skip
    """Sweep, with Anderson extrapolation, until settled or out of budget."""
    d, wake = len(x), True
    xs, images = np.empty((_MEMORY + 2, d)), np.empty((_MEMORY + 2, len(image)))
    work, system, mix = np.empty(d), np.empty((_MEMORY, _MEMORY)), np.empty(_MEMORY)
    for sweep in range(budget):
        slot = sweep % (_MEMORY + 1)
        settled = _sweep(M, whole, values, starts, kinks, wanted, pull, x, image, wake, work)
        if settled and wake:
            return True
        wake = settled or slot == _MEMORY
        for j in range(d):
            xs[slot, j] = x[j]
        for i in range(len(image)):
            images[slot, i] = image[i]
        if slot < _MEMORY:
            continue
        for a in range(_MEMORY):
            mix[a] = 1.0
            for b in range(_MEMORY):
                total = 0.0
                for j in range(d):
                    total += (xs[a + 1, j] - xs[a, j]) * (xs[b + 1, j] - xs[b, j]) * values[j]
                system[a, b] = total * (1 + 1e-12 * (a == b))
        for a in range(_MEMORY):  # Gauss-Jordan: the matrix is positive definite
            for b in range(_MEMORY):
                ratio = system[b, a] / system[a, a] * (a != b)
                mix[b] -= ratio * mix[a]
                for c in range(_MEMORY):
                    system[b, c] -= ratio * system[a, c]
        total, move, shift = 0.0, xs[-1], images[-1]
        for a in range(_MEMORY):
            total += mix[a] / system[a, a]
        move[:], shift[:] = 0.0, 0.0
        for a in range(_MEMORY):
            weight = mix[a] / system[a, a] / total
            for j in range(d):
                move[j] += weight * (xs[a + 1, j] - x[j])
            for i in range(len(image)):
                shift[i] += weight * (images[a + 1, i] - image[i])
        change = 0.0
        for i in range(len(image)):
            change += (move[i] if whole else shift[i]) * (image[i] + shift[i] / 2)
        for g in range(len(kinks)):
            before = growth = 0.0
            for j in range(starts[g], starts[g + 1]):
                before, growth = before + x[j] * x[j], growth + move[j] * (2 * x[j] + move[j])
                change -= pull[j] * move[j]
            change += (
                kinks[g] * growth / (np.sqrt(before) + np.sqrt(max(before + growth, 0.0)) + 1e-300)
            )
        if change < 0.0:
            for j in range(d):
                x[j] += move[j]
            for i in range(len(image)):
                image[i] += shift[i]
    return False
