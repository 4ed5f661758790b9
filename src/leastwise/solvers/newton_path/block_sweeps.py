"""Compiled sweeps over groups that are each in their eigenbasis. See `block_descent`.

Reading M is what a sweep costs, so four alphas, the *lanes*, share each reading. While one
group is worked on, the rows of the next are fetched: `later` names one of them.
"""

import numpy as np

from leastwise.core.anderson import solve_mix
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.simd import PACK_BYTES, add_up, load, multiply_add, prefetch, repeat, store
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector

LANES = 4
FLAT = 1e-200  # the curvature recorded where the loss has none
_MEMORY = 4  # sweeps that an Anderson extrapolation combines
_RESTARTS = 4, 14, 39  # sweeps that end with an extrapolation


@subroutine
def _project(M: Array, a: int, b: int, later: int, images: Array, out: Matrix, j: int) -> None:
    """Set columns j and j + 1 of `out` to the images' products with rows a and b of M."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = repeat(M, 0.0)
    for i in range(0, M.shape[1], PACK_BYTES // M.itemsize):
        prefetch(M, later, i)
        x, y = load(M, a, i), load(M, b, i)
        r0 = load(images, 0, i)
        r1 = load(images, 1, i)
        r2 = load(images, 2, i)
        r3 = load(images, 3, i)
        a0 = multiply_add(x, r0, a0)
        b0 = multiply_add(y, r0, b0)
        a1 = multiply_add(x, r1, a1)
        b1 = multiply_add(y, r1, b1)
        a2 = multiply_add(x, r2, a2)
        b2 = multiply_add(y, r2, b2)
        a3 = multiply_add(x, r3, a3)
        b3 = multiply_add(y, r3, b3)
    out[0, j] = add_up(a0)
    out[0, j + 1] = add_up(b0)
    out[1, j] = add_up(a1)
    out[1, j + 1] = add_up(b1)
    out[2, j] = add_up(a2)
    out[2, j + 1] = add_up(b2)
    out[3, j] = add_up(a3)
    out[3, j + 1] = add_up(b3)


@subroutine
def _spread(M: Array, a: int, b: int, later: int, images: Array, steps: Matrix, j: int) -> None:
    """Add to the images rows a and b of M, times columns j and j + 1 of `steps`."""
    a0 = repeat(M, steps[0, j])
    b0 = repeat(M, steps[0, j + 1])
    a1 = repeat(M, steps[1, j])
    b1 = repeat(M, steps[1, j + 1])
    a2 = repeat(M, steps[2, j])
    b2 = repeat(M, steps[2, j + 1])
    a3 = repeat(M, steps[3, j])
    b3 = repeat(M, steps[3, j + 1])
    for i in range(0, M.shape[1], PACK_BYTES // M.itemsize):
        prefetch(M, later, i)
        x, y = load(M, a, i), load(M, b, i)
        store(images, 0, i, multiply_add(x, a0, multiply_add(y, b0, load(images, 0, i))))
        store(images, 1, i, multiply_add(x, a1, multiply_add(y, b1, load(images, 1, i))))
        store(images, 2, i, multiply_add(x, a2, multiply_add(y, b2, load(images, 2, i))))
        store(images, 3, i, multiply_add(x, a3, multiply_add(y, b3, load(images, 3, i))))


@subroutine
def _length(correlation: Vector, values: Vector, l1_threshold: float, length: float) -> float:
    """Solve Σ (correlation / (value length + threshold))² = 1 by Newton's method."""
    for _ in range(50):
        total = slope = 0.0
        for j in range(len(correlation)):
            inverse = 1.0 / (values[j] * length + l1_threshold)
            total += (correlation[j] * inverse) ** 2
            slope += (correlation[j] * inverse) ** 2 * values[j] * inverse
        change = (np.sqrt(total) - 1) * total / slope
        length = max(length + change, 0.0)
        if abs(change) <= 1e-2 * length:  # what is left is a small share of this sweep's step
            break
    return length


@subroutine
def _minimise(
    x: Vector, correlation: Vector, seen: Vector, values: Vector, l1_threshold: float, wanted: float
) -> bool:
    """Minimise over one group, whose gradient is `correlation - seen`, and overwrite `seen` with
    the step.

    Say whether the step was within what is wanted.
    """
    length = square = moved = 0.0
    for j in range(len(x)):
        seen[j] = correlation[j] - seen[j] + values[j] * x[j]
        square += seen[j] ** 2
        length += x[j] ** 2
    if l1_threshold == 0.0:
        length = 1.0
    elif square > l1_threshold * l1_threshold * (1 + 1e-13):
        length = _length(seen[: len(x)], values, l1_threshold, np.sqrt(length))
    else:
        length = 0.0
    for j in range(len(x)):
        new = seen[j] * length / (values[j] * length + l1_threshold)
        new = new if values[j] + l1_threshold > FLAT else x[j]
        seen[j], x[j] = new - x[j], new
        moved += (seen[j] * values[j]) ** 2
    seen[len(x)] = 0.0
    return moved <= max(wanted**2, 1e-30 * square)


@subroutine
def _sweep(
    M: Array, rows: Indices, whole: bool, values: Vector, starts: Indices, l1_thresholds: Matrix,
    wanted: Matrix, start_gradients: Matrix, xs: Matrix, images: Array, count: int, groups: Indices,
    work: Matrix, settled: Mask,
) -> None:  # fmt: skip
    """Minimise over some groups in turn. Note the lanes whose every step was within `wanted`."""
    for at, g in enumerate(groups):
        start = starts[g]
        stop = starts[g + 1]
        following = groups[min(at + 1, len(groups) - 1)]
        ahead = starts[following] - start
        last = starts[following + 1] - 1
        for j in range(start, start if whole else stop, 2):
            pair = rows[min(j + 1, stop - 1)]
            later = rows[min(j + ahead, last)]
            _project(M, rows[j], pair, later, images, work, j - start)
        moving = False
        for lane in range(count):
            for j in range(stop - start if whole else 0):
                work[lane, j] = images[lane, start + j]
            settled[lane] &= _minimise(
                xs[lane, start:stop], start_gradients[lane, start:], work[lane], values[start:],
                l1_thresholds[lane, g], wanted[lane, g],
            )  # fmt: skip
            for j in range(stop - start):
                moving |= work[lane, j] != 0.0
        for j in range(start, stop if moving else start, 2):
            pair = rows[min(j + 1, stop - 1)]
            later = rows[min(j + 1 + ahead, last)]
            _spread(M, rows[j], pair, later, images, work, j - start)


@subroutine
def _list_groups(xs: Matrix, starts: Indices, wake: bool, groups: Indices) -> int:
    """List the groups that some lane uses, or all if `wake`, and count them."""
    count = 0
    for g in range(len(groups)):
        used = wake
        for lane in range(len(xs)):
            used |= xs[lane, starts[g + 1] - 1] != 0.0  # the direction of most curvature
        groups[count] = g
        count += used
    return count


@subroutine
def _extrapolate(
    iterates: Matrix,
    mix: Vector,
    whole: bool,
    starts: Indices,
    l1_thresholds: Vector,
    correlation: Vector,
    x: Vector,
    image: Array,
) -> None:
    """Move x and its image to the mix of the iterates, if that lowers the objective.

    An iterate is x followed by its image. The first is overwritten with the move.
    """
    d, move = len(x), iterates[0]
    for j in range(len(move)):
        total = 0.0
        for a in range(_MEMORY - 1):
            total += mix[a] * (iterates[a + 1, j] - iterates[_MEMORY, j])
        move[j] = total
    change = 0.0
    for i in range(d if whole else len(image)):
        change += move[i if whole else d + i] * (image[i] + move[d + i] / 2)
    for g in range(len(l1_thresholds)):
        before = growth = 0.0
        for j in range(starts[g], starts[g + 1]):
            before += x[j] * x[j]
            growth += move[j] * (2 * x[j] + move[j])
            change -= correlation[j] * move[j]
        lengths = np.sqrt(before) + np.sqrt(max(before + growth, 0.0))
        change += l1_thresholds[g] * growth / (lengths + 1e-300)
    if change < 0.0:
        for j in range(d):
            x[j] += move[j]
        for i in range(len(image)):
            image[i] += move[d + i]


@subroutine
def _restart(M: Array, rows: Indices, images: Array, start_gradients: Matrix, work: Matrix) -> None:
    """Move the images into the gradients. In float32, a large image would round off small steps."""
    last = len(rows) - 1
    for j in range(0, len(rows), 2):
        _project(M, rows[j], rows[min(j + 1, last)], rows[min(j + 4, last)], images, work, j)
    for lane in range(LANES):
        for j in range(len(rows)):
            start_gradients[lane, j] -= work[lane, j]
        for i in range(images.shape[1]):
            images[lane, i] = 0.0


@allocating_kernel
def descend(
    M: Array, rows: Indices, whole: bool, values: Vector, starts: Indices, l1_thresholds: Matrix,
    wanted: Matrix, start_gradients: Matrix, xs: Matrix, images: Array, count: int, budget: int,
    settled: Mask,
) -> None:  # fmt: skip
    """Sweep `count` lanes, with Anderson extrapolation, until settled or out of sweeps."""
    d, wake = len(values), True
    iterates = np.empty((count, _MEMORY + 1, d + images.shape[1]))
    work = np.zeros((LANES, d + 1))
    groups = np.empty(len(starts) - 1, np.intp)
    system = np.empty((_MEMORY, _MEMORY))
    mix = np.empty(_MEMORY)
    for sweep in range(budget):
        slot, done = sweep % (_MEMORY + 1), True
        for lane in range(count):
            settled[lane] = True
        listed = _list_groups(xs[:count], starts, wake, groups)
        _sweep(
            M,
            rows,
            whole,
            values,
            starts,
            l1_thresholds,
            wanted,
            start_gradients,
            xs,
            images,
            count,
            groups[:listed],
            work,
            settled,
        )
        for lane in range(count):
            done &= settled[lane]
        if done and wake:
            return
        wake = done or slot == _MEMORY or sweep < 2
        for lane in range(count):
            settled[lane] &= not done  # the sleeping groups have yet to be seen
            for j in range(d):
                iterates[lane, slot, j] = xs[lane, j]
            for i in range(images.shape[1]):
                iterates[lane, slot, d + i] = images[lane, i]
            if slot == _MEMORY:
                solve_mix(iterates[lane], values, system, mix)
                _extrapolate(
                    iterates[lane],
                    mix,
                    whole,
                    starts,
                    l1_thresholds[lane],
                    start_gradients[lane],
                    xs[lane],
                    images[lane],
                )
        if not whole and sweep in _RESTARTS:
            _restart(M, rows, images, start_gradients, work)
