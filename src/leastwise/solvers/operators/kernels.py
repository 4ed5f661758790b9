"""Compiled passes over a dense design `A`, which holds one column to a row.

Each works on the rows of data from `start` on, and on the columns at some `places`.
"""

import numpy as np

from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.simd import PACK_BYTES, load, multiply_add, prefetch, repeat, store
from leastwise.core.types import Indices, Matrix, Vector

_WIDTH = PACK_BYTES // 8


@allocating_kernel
def add_scores(A: Matrix, start: int, places: Indices, coefs: Matrix, scores: Matrix) -> None:
    """Add to each row of `scores` a combination of columns, four columns by two rows at a time.

    Each pair of rows fetches one of the next four columns.
    """
    last, (count, n) = len(places) - 1, scores.shape
    w, packed = np.empty((4, count)), n - n % _WIDTH
    for at in range(0, len(places), 4):
        a, b = places[at], places[min(at + 1, last)]
        c, d = places[min(at + 2, last)], places[min(at + 3, last)]
        for r in range(4):
            for v in range(count):
                w[r, v] = coefs[at + r, v] if at + r <= last else 0.0
        for v in range(0, count - 1, 2):
            later = places[min(at + 4 + v // 2, last)]
            a0, b0, c0, d0 = (
                repeat(A, w[0, v]),
                repeat(A, w[1, v]),
                repeat(A, w[2, v]),
                repeat(A, w[3, v]),
            )
            a1, b1 = repeat(A, w[0, v + 1]), repeat(A, w[1, v + 1])
            c1, d1 = repeat(A, w[2, v + 1]), repeat(A, w[3, v + 1])
            for i in range(0, packed, _WIDTH):
                prefetch(A, later, start + i)
                xa, xb = load(A, a, start + i), load(A, b, start + i)
                xc, xd = load(A, c, start + i), load(A, d, start + i)
                first = multiply_add(xb, b0, multiply_add(xa, a0, load(scores, v, i)))
                second = multiply_add(xb, b1, multiply_add(xa, a1, load(scores, v + 1, i)))
                store(scores, v, i, multiply_add(xd, d0, multiply_add(xc, c0, first)))
                store(scores, v + 1, i, multiply_add(xd, d1, multiply_add(xc, c1, second)))
        for v in range(count):  # what the pairs and the packs leave
            wa, wb, wc, wd = w[0, v], w[1, v], w[2, v], w[3, v]
            for i in range(np.uint64(0 if v == count - 1 and count % 2 else packed), np.uint64(n)):
                row = np.uint64(start) + i
                scores[v, i] += wa * A[a, row] + wb * A[b, row] + wc * A[c, row] + wd * A[d, row]


@allocating_kernel
def multiply(A: Matrix, start: int, places: Indices, residuals: Matrix, out: Matrix) -> None:
    """Add to `out` the columns' products with each row of `residuals`, three by four at a time."""
    last, (count, n) = len(places) - 1, residuals.shape
    found = np.empty((3, count + 3))
    for at in range(0, len(places), 3):
        x = A[places[at], start:]
        y = A[places[min(at + 1, last)], start:]
        z = A[places[min(at + 2, last)], start:]
        for v in range(0, count - 1, 4):
            r0, r1 = residuals[v], residuals[v + 1]
            r2, r3 = residuals[min(v + 2, count - 1)], residuals[min(v + 3, count - 1)]
            x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = 0.0
            for i in range(n):
                x0, y0, z0 = x0 + x[i] * r0[i], y0 + y[i] * r0[i], z0 + z[i] * r0[i]
                x1, y1, z1 = x1 + x[i] * r1[i], y1 + y[i] * r1[i], z1 + z[i] * r1[i]
                x2, y2, z2 = x2 + x[i] * r2[i], y2 + y[i] * r2[i], z2 + z[i] * r2[i]
                x3, y3, z3 = x3 + x[i] * r3[i], y3 + y[i] * r3[i], z3 + z[i] * r3[i]
            found[0, v], found[0, v + 1], found[0, v + 2], found[0, v + 3] = x0, x1, x2, x3
            found[1, v], found[1, v + 1], found[1, v + 2], found[1, v + 3] = y0, y1, y2, y3
            found[2, v], found[2, v + 1], found[2, v + 2], found[2, v + 3] = z0, z1, z2, z3
        if count % 4 == 1:
            r0, x0, y0, z0 = residuals[count - 1], 0.0, 0.0, 0.0
            for i in range(n):
                x0, y0, z0 = x0 + x[i] * r0[i], y0 + y[i] * r0[i], z0 + z[i] * r0[i]
            found[0, count - 1], found[1, count - 1], found[2, count - 1] = x0, y0, z0
        for r in range(min(3, len(places) - at)):
            for v in range(count):
                out[at + r, v] += found[r, v]


@kernel
def weigh(A: Matrix, start: int, places: Indices, shift: Vector, root: Vector, out: Matrix) -> None:
    """Write the weighted column of ones, and then the weighted, shifted columns."""
    for i in range(len(root)):
        out[0, i] = root[i]
    for at, place in enumerate(places):
        column, centre = A[place, start:], shift[at]
        for i in range(len(root)):
            out[at + 1, i] = (column[i] - centre) * root[i]


@kernel
def summarise(
    A: Matrix, origin: Vector, share: Vector, centred: bool, remainder: Vector, scale: Vector
) -> None:
    """Note each column's mean, as what is left beyond its origin, and its standard deviation."""
    for j in range(len(A)):
        first = second = 0.0
        for i in range(len(share) * centred):
            first += share[i] * (A[j, i] - origin[j])
        mean = origin[j] + first
        for i in range(len(share)):
            second += share[i] * (A[j, i] - mean) ** 2
        rounding = (mean - origin[j]) - first
        remainder[j] = first
        scale[j] = np.sqrt(max(second - rounding**2, 0.0))


@kernel
def scale_and_mirror(lower: Matrix, factors: Vector) -> None:
    """Scale a lower triangle on both sides, and copy it to the upper one."""
    for top in range(0, len(lower), 16):
        for j in range(min(top + 16, len(lower))):
            for i in range(max(top, j), min(top + 16, len(lower))):
                lower[i, j] = lower[j, i] = lower[i, j] * factors[i] * factors[j]
