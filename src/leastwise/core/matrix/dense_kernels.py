"""Compiled passes over a dense design `A`, which holds one column to a row.

Each works on the rows of data from `start` on, and on the columns at some `places`.
"""

import numpy as np

from leastwise.core.jit import allocating_kernel, kernel
from leastwise.core.simd import PACK_BYTES, load, multiply_add, prefetch, repeat, store
from leastwise.core.types import Array, Indices, Matrix, Vector

_WIDTH = PACK_BYTES // 8


@allocating_kernel
def add_scores(A: Matrix, start: int, places: Indices, coefs: Matrix, scores: Matrix) -> None:
    """Add to each row of `scores` a combination of columns, four columns by two rows at a time.

    Each pair of rows fetches one of the next four columns.
    """
    last = len(places) - 1
    (count, n) = scores.shape
    w = np.empty((4, count))
    packed = n - n % _WIDTH
    for at in range(0, len(places), 4):
        a, b = places[at], places[min(at + 1, last)]
        c = places[min(at + 2, last)]
        d = places[min(at + 3, last)]
        for r in range(4):
            for v in range(count):
                w[r, v] = coefs[at + r, v] if at + r <= last else 0.0
        for v in range(0, count - 1, 2):
            later = places[min(at + 4 + v // 2, last)]
            a0 = repeat(A, w[0, v])
            b0 = repeat(A, w[1, v])
            c0 = repeat(A, w[2, v])
            d0 = repeat(A, w[3, v])
            a1 = repeat(A, w[0, v + 1])
            b1 = repeat(A, w[1, v + 1])
            c1 = repeat(A, w[2, v + 1])
            d1 = repeat(A, w[3, v + 1])
            for i in range(0, packed, _WIDTH):
                prefetch(A, later, start + i)
                xa = load(A, a, start + i)
                xb = load(A, b, start + i)
                xc = load(A, c, start + i)
                xd = load(A, d, start + i)
                first = multiply_add(xb, b0, multiply_add(xa, a0, load(scores, v, i)))
                second = multiply_add(xb, b1, multiply_add(xa, a1, load(scores, v + 1, i)))
                store(scores, v, i, multiply_add(xd, d0, multiply_add(xc, c0, first)))
                store(scores, v + 1, i, multiply_add(xd, d1, multiply_add(xc, c1, second)))
        for v in range(count):  # what the pairs and the packs leave
            wa = w[0, v]
            wb = w[1, v]
            wc = w[2, v]
            wd = w[3, v]
            for i in range(np.uint64(0 if v == count - 1 and count % 2 else packed), np.uint64(n)):
                row = np.uint64(start) + i
                scores[v, i] += wa * A[a, row] + wb * A[b, row] + wc * A[c, row] + wd * A[d, row]


@allocating_kernel
def multiply(
    A: Matrix, start: int, places: Indices, residuals: Matrix, out: Matrix, first: int
) -> None:
    """Add to `out[:, first:]` each residual's products with the columns, four by three at once."""
    last = len(places) - 1
    (count, n) = residuals.shape
    found = np.empty((3, count + 3))
    for at in range(0, len(places), 3):
        x = A[places[at], start:]
        y = A[places[min(at + 1, last)], start:]
        z = A[places[min(at + 2, last)], start:]
        for v in range(0, count - 1, 4):
            r0, r1 = residuals[v], residuals[v + 1]
            r2 = residuals[min(v + 2, count - 1)]
            r3 = residuals[min(v + 3, count - 1)]
            x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = z0 = z1 = z2 = z3 = 0.0
            for i in range(n):
                x0 = x0 + x[i] * r0[i]
                y0 = y0 + y[i] * r0[i]
                z0 = z0 + z[i] * r0[i]
                x1 = x1 + x[i] * r1[i]
                y1 = y1 + y[i] * r1[i]
                z1 = z1 + z[i] * r1[i]
                x2 = x2 + x[i] * r2[i]
                y2 = y2 + y[i] * r2[i]
                z2 = z2 + z[i] * r2[i]
                x3 = x3 + x[i] * r3[i]
                y3 = y3 + y[i] * r3[i]
                z3 = z3 + z[i] * r3[i]
            found[0, v] = x0
            found[0, v + 1] = x1
            found[0, v + 2] = x2
            found[0, v + 3] = x3
            found[1, v] = y0
            found[1, v + 1] = y1
            found[1, v + 2] = y2
            found[1, v + 3] = y3
            found[2, v] = z0
            found[2, v + 1] = z1
            found[2, v + 2] = z2
            found[2, v + 3] = z3
        if count % 4 == 1:
            r0 = residuals[count - 1]
            x0 = 0.0
            y0 = 0.0
            z0 = 0.0
            for i in range(n):
                x0 = x0 + x[i] * r0[i]
                y0 = y0 + y[i] * r0[i]
                z0 = z0 + z[i] * r0[i]
            found[0, count - 1] = x0
            found[1, count - 1] = y0
            found[2, count - 1] = z0
        for r in range(min(3, len(places) - at)):
            for v in range(count):
                out[v, first + at + r] += found[r, v]


@kernel
def weigh(A: Matrix, start: int, places: Indices, shift: Vector, root: Vector, out: Matrix) -> None:
    """Write the weighted column of ones, and then the weighted, shifted columns."""
    for i in range(len(root)):
        out[0, i] = root[i]
    for at, place in enumerate(places):
        column, centre = A[place, start:], shift[at]
        for i in range(len(root)):
            out[at + 1, i] = (column[i] - centre) * root[i]


@allocating_kernel
def standardise(
    raw: Matrix, share: Vector, root: Vector, target: Vector, heaviest: int, summary: Matrix,
    out: Array, weighted: bool,
) -> None:  # fmt: skip
    """Note the mean, scale and correlation of each row of `raw`, and standardise it into `out`.

    `out` may be empty. If `weighted`, it gets each entry times its `root`.
    """
    n = raw.shape[1]
    shifted = np.empty(n)
    for j in range(len(raw)):
        remainder = square = product = 0.0
        origin = raw[j, heaviest] if heaviest >= 0 else 0.0
        for i in range(n):
            shifted[i] = raw[j, i] - origin
        for i in range(n if heaviest >= 0 else 0):
            remainder += share[i] * shifted[i]
        for i in range(n):
            shifted[i] -= remainder
            square += share[i] * shifted[i] * shifted[i]
            product += share[i] * shifted[i] * target[i]
        inverse = 1.0 / np.sqrt(square) if square > 0.0 else 0.0
        summary[j, 0] = origin + remainder
        summary[j, 1] = np.sqrt(square)
        summary[j, 2] = product * inverse
        if j < len(out):
            for i in range(n):
                out[j, i] = shifted[i] * inverse * (root[i] if weighted else 1.0)
            for i in range(n, out.shape[1]):
                out[j, i] = 0.0


@kernel
def scale_and_mirror(lower: Matrix, factors: Vector) -> None:
    """Scale a lower triangle on both sides, and copy it to the upper one."""
    for top in range(0, len(lower), 16):
        for j in range(min(top + 16, len(lower))):
            for i in range(max(top, j), min(top + 16, len(lower))):
                lower[i, j] = lower[j, i] = lower[i, j] * factors[i] * factors[j]


@kernel
def screen(image: Array, units: Array, norms: Vector, wanted: Indices, out: Matrix) -> None:
    """Set `out[:, wanted]` to `norms * units @ image[wanted].T`, for a multiple of 4 units.

    BLAS would spend most of its time repacking the image. Three columns by four units keep
    twelve sums in registers and read the image once, in three long runs that prefetch well.
    """
    third = (len(wanted) + 2) // 3
    last = len(wanted) - 1
    for at in range(third):
        a = wanted[at]
        b = wanted[min(at + third, last)]
        c = wanted[min(at + 2 * third, last)]
        for k in range(0, len(units), 4):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = np.float32(0.0)
            for i in range(image.shape[1]):
                x = image[a, i]
                y = image[b, i]
                z = image[c, i]
                u = units[k, i]
                a0 = a0 + x * u
                b0 = b0 + y * u
                c0 = c0 + z * u
                u = units[k + 1, i]
                a1 = a1 + x * u
                b1 = b1 + y * u
                c1 = c1 + z * u
                u = units[k + 2, i]
                a2 = a2 + x * u
                b2 = b2 + y * u
                c2 = c2 + z * u
                u = units[k + 3, i]
                a3 = a3 + x * u
                b3 = b3 + y * u
                c3 = c3 + z * u
            norm = norms[k]
            out[k, a] = a0 * norm
            out[k, b] = b0 * norm
            out[k, c] = c0 * norm
            norm = norms[k + 1]
            out[k + 1, a] = a1 * norm
            out[k + 1, b] = b1 * norm
            out[k + 1, c] = c1 * norm
            norm = norms[k + 2]
            out[k + 2, a] = a2 * norm
            out[k + 2, b] = b2 * norm
            out[k + 2, c] = c2 * norm
            norm = norms[k + 3]
            out[k + 3, a] = a3 * norm
            out[k + 3, b] = b3 * norm
            out[k + 3, c] = c3 * norm
