"""The compiled active-set method: minimise b'Gb / 2 - c'b + penalty, given the Gram matrix G.

A coefficient is *free* when it lies strictly between its bounds and off the kink at 0. On the
free set the problem is a linear system, whose Cholesky factor R (upper, R'R = G + ridge) is
updated as columns join and leave. `order` lists the free columns as R has them, `side` holds
their signs (0 if not free), and z solves R'z = what is left of their gradient. A large factor
serves several alphas: its ridge is then a little off, and further steps make up for that.

Every first fit waits for this to compile, so it passes ranges, which compile faster than slices.
"""

import numpy as np

from leastwise.core.blas import LOWER_HALF, dpotrf
from leastwise.core.jit import kernel, subroutine
from leastwise.core.types import Array, Indices, Matrix, Vector

BLOCK = 16
"""The most columns that join or leave in one pass over R."""

# With this on the diagonal, a step along dependent columns is long but finite, and ends where
# one of them reaches 0. The next round's exact gradient removes its effect on the answer.
_JITTER = 1e-13
_DEPENDENT = 1e-9
_BOLD = 6
_LARGE = 48  # free columns: from here on a factor is kept across alphas, and LAPACK makes it
L1, L2, LOWER, UPPER, SLACK = range(5)  # the rows of a stacked `NetWeights`


@subroutine
def _subtract_four(
    out: Vector, A: Matrix, start: int, stop: int, rows: Indices, weights: Vector, at: int
) -> None:
    """From `out[start:stop]`, subtract the four weighted rows of A listed from `at` on."""
    a = rows[at]
    b = rows[at + 1]
    c = rows[at + 2]
    d = rows[at + 3]
    wa = weights[at]
    wb = weights[at + 1]
    wc = weights[at + 2]
    wd = weights[at + 3]
    for i in range(np.uint64(start), np.uint64(stop)):
        out[i] -= wa * A[a, i] + wb * A[b, i] + wc * A[c, i] + wd * A[d, i]


@subroutine
def _dot(x: Vector, y: Vector, start: int, stop: int) -> float:
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        total += x[i] * y[i]
    return total


@subroutine
def _forward(R: Matrix, k: int, work: Matrix, first: int, stop: int, rows: Indices) -> None:
    """Overwrite each row v of `work[first:stop]` with the solution x of R'x = v."""
    for top in range(0, k, 4):
        end = min(top + 4, k)
        for r in range(first, stop):
            x = work[r]
            for i in range(top, end):
                for above in range(top, i):
                    x[i] -= x[above] * R[above, i]
                x[i] /= R[i, i]
                rows[i] = i
            if end < k:
                _subtract_four(x, R, end, k, rows, x, top)


@subroutine
def _join(
    gram: Matrix, R: Matrix, order: Indices, k: int, count: int, ridge: Vector, side: Vector,
    work: Matrix, scratch: Indices, strict: bool,
) -> int:  # fmt: skip
    """Free the columns `order[k:k + count]`, and give the new size.

    If `strict`, only the first may depend on the columns before it; others that do stay out.
    """
    first, stop = k, k + count
    for start in range(first, stop, BLOCK):
        known, size = k, min(BLOCK, stop - start)
        for r in range(size):
            for i in range(known):
                work[r, i] = gram[order[start + r], order[i]]
        _forward(R, known, work, 0, size, scratch)
        kept = 0
        for r in range(size):
            j, x = order[start + r], work[r]
            for i in range(known, k):
                x[i] = (gram[j, order[i]] - _dot(x, work[i - known], 0, i)) / R[i, i]
            pivot = gram[j, j] + ridge[j] - _dot(x, x, 0, k)
            if strict and k > first and pivot < _DEPENDENT:
                side[j] = 0.0
                continue
            R[k, k] = np.sqrt(max(pivot, 0.0) + _JITTER)
            order[k] = j
            for i in range(k if kept < r else 0):
                work[kept, i] = x[i]
            k, kept = k + 1, kept + 1
        for i in range(k):
            for r in range(max(0, i + 1 - known), kept):
                R[i, known + r] = work[r, i]
    return k


@subroutine
def _factorise(
    gram: Matrix, R: Matrix, order: Indices, k: int, ridge: Vector, sizes: Array
) -> bool:
    """Factorise the columns `order[:k]` at once, and say whether they are independent."""
    for i in range(k):
        for t in range(np.uint64(i), np.uint64(k)):
            R[i, t] = gram[order[i], np.uint64(order[t])]
        R[i, i] += ridge[order[i]] + _JITTER
    sizes[0] = k
    sizes[1] = R.shape[1]
    sizes[2] = 0
    dpotrf(LOWER_HALF.ctypes, sizes.ctypes, R.ctypes, sizes[1:].ctypes, sizes[2:].ctypes)
    return bool(sizes[2] == 0)


@subroutine
def _leave(
    R: Matrix, order: Indices, k: int, side: Vector, z: Vector, work: Matrix, source: Indices
) -> int:
    """Take out up to BLOCK of the columns whose side is now 0. Give the new size.

    Each row that goes is carried down, and rotated into the rows below it. So is its part of z.
    """
    size, first = 0, k
    for i in range(k):
        if side[order[i]] == 0.0 and i - size < BLOCK:
            first = min(first, i)
        else:
            source[size] = i
            size += 1
    at = 0
    for i in range(k):
        stays = at < size and source[at] == i
        old = R[i]
        row = R[at] if stays else work[i - at]
        start = max(at, first)
        for t in range(np.uint64(start), np.uint64(size)):
            row[t] = old[np.uint64(source[t])]
        if not stays:
            row[size] = z[i]
            continue
        order[at], z[at] = order[i], z[i]
        for r in range(i - at):
            gone = work[r]
            length = np.sqrt(row[at] * row[at] + gone[at] * gone[at])
            cos, sin = row[at] / length, gone[at] / length
            for t in range(np.uint64(at), np.uint64(size)):
                row[t], gone[t] = cos * row[t] + sin * gone[t], cos * gone[t] - sin * row[t]
            z[at], gone[size] = cos * z[at] + sin * gone[size], cos * gone[size] - sin * z[at]
        at += 1
    return size


@subroutine
def _step(
    R: Matrix, order: Indices, k: int, side: Vector, z: Vector, coef: Vector, penalty: Matrix,
    work: Matrix, bold: bool,
) -> int:  # fmt: skip
    """Move toward the minimum over the free set. Fix and count the columns that reach a limit."""
    move = work[0]
    limit = work[1]
    step = 1.0
    leaving = 0
    for i in range(k - 1, -1, -1):
        move[i] = (z[i] - _dot(R[i], move, i + 1, k)) / R[i, i]
        j = order[i]
        limit[i] = penalty[UPPER if move[i] > 0.0 else LOWER, j]
        if penalty[L1, j] > 0.0 and move[i] * side[j] < 0.0:
            limit[i] = 0.0
        room = abs(limit[i] - coef[j])
        wanted = abs(move[i])
        if room < step * wanted and not bold:
            step = room / wanted
    for i in range(k):
        j, taken = order[i], step * move[i]
        z[i] *= 1.0 - step
        if move[i] != 0.0 and abs(limit[i] - coef[j]) <= abs(taken) * (1 + 1e-14):
            excess = coef[j] + taken - limit[i]
            for above in range(i + 1 if bold else 0):
                z[above] += excess * R[above, i]
            coef[j], side[j] = limit[i], 0.0
            leaving += 1
        else:
            coef[j] += taken
    return leaving


@subroutine
def _refresh(
    gram: Matrix, correlations: Vector, coef: Vector, gradient: Vector, rows: Indices,
    weights: Vector,
) -> float:  # fmt: skip
    """Recompute the gradient c - Gb, reading the rows of non-zero coefficients. Give |b|₁."""
    count, size = 0, 0.0
    for j in range(len(coef)):
        gradient[j] = correlations[j]
        rows[count] = j
        weights[count] = coef[j]
        count += coef[j] != 0.0
        size += abs(coef[j])
    for at in range(0, count, 4):
        rows[count] = 0
        rows[count + 1] = 0
        rows[count + 2] = 0
        weights[count] = 0.0
        weights[count + 1] = 0.0
        weights[count + 2] = 0.0
        _subtract_four(gradient, gram, 0, len(coef), rows, weights, at)
    return size


@subroutine
def _find_slopes(
    coef: Vector, gradient: Vector, alpha: float, penalty: Matrix, noise: float, slopes: Vector
) -> int:
    """Note the signed slope on which each coefficient can go downhill, and count them."""
    count = 0
    for j in range(len(coef)):
        b = coef[j]
        l1_threshold = alpha * penalty[L1, j]
        allowed = max(alpha * penalty[SLACK, j], noise)
        g = gradient[j] - alpha * penalty[L2, j] * b
        up = g - (l1_threshold if b >= 0.0 else -l1_threshold)
        down = g + (l1_threshold if b <= 0.0 else -l1_threshold)
        slopes[j] = up * ((up > allowed) & (b < penalty[UPPER, j]))
        slopes[j] += down * ((down < -allowed) & (b > penalty[LOWER, j]))
        count += slopes[j] != 0.0
    return count


@subroutine
def _choose(coef: Vector, slopes: Vector, side: Vector, order: Indices, k: int, quota: int) -> int:
    """List the steepest fixed columns after `order[:k]`, the earlier of two that tie."""
    for at in range(k, k + quota):
        j, steepest = -1, 0.0
        for other in range(len(coef)):
            if abs(slopes[other]) > steepest and side[other] == 0.0:
                j = other
                steepest = abs(slopes[other]) * (1 + 1e-12)
        if j < 0:
            return at - k
        order[at] = j
        side[j] = np.copysign(1.0, coef[j] if coef[j] != 0.0 else slopes[j])
    return quota


@kernel
def solve(
    gram: Matrix, correlations: Matrix, penalty: Matrix, target_norm: float, rounding: float,
    alphas: Vector, max_iter: int, rounds: int, coef: Vector, R: Matrix, order: Indices,
    side: Vector, k: int, ridge: Vector, work: Matrix, scratch: Indices, sizes: Array,
    coefs: Matrix, gradients: Matrix, iterations: Indices,
) -> tuple[int, int]:  # fmt: skip
    """Solve each alpha in turn, from the state left by the last call, for at most `rounds`.

    `k` is the size of R, or -1 if R is out of date, and `ridge` is R's. Give the number solved, and
    the new `k`.
    """
    m, last = len(coef), len(correlations) - 1
    before = work[-1]
    z = work[-2]
    slopes = work[-3]
    gradient = work[-4]
    a, size, moved, first = 0, 0.0, True, True
    while a < len(alphas):
        alpha = alphas[a]
        if moved:
            size = _refresh(gram, correlations[min(a, last)], coef, gradient, scratch, slopes)
        elif a <= last:
            for j in range(m):
                gradient[j] += correlations[a, j] - correlations[a - 1, j]
        count = _find_slopes(
            coef, gradient, alpha, penalty, rounding * (target_norm + size), slopes
        )
        moved = count > 0 and iterations[a] < max_iter
        if not moved:
            for j in range(m):
                coefs[a, j] = coef[j]
                gradients[a, j] = gradient[j]
            a, first = a + 1, True
            continue
        if rounds <= 0:
            break
        iterations[a] += 1
        rounds -= 1
        leeway = 1e-14 if k < _LARGE or iterations[a] > 20 else min(0.15 + k / 4000, 0.3)
        for j in range(m):
            if side[j] == 0.0 or k < 0:
                ridge[j] = alpha * penalty[L2, j]
            elif abs(ridge[j] - alpha * penalty[L2, j]) > leeway * ridge[j]:
                k = -1
        refactor = k < 0
        if refactor:
            k = count = 0
            for j in range(m):
                ridge[j] = alpha * penalty[L2, j] * (1 - 0.7 * leeway)
                free = coef[j] != 0.0 and penalty[LOWER, j] < coef[j] < penalty[UPPER, j]
                order[count] = j
                side[j] = np.copysign(1.0, coef[j]) * free
                count += free
        else:  # at a new alpha the free columns move first: that cures most other slopes
            count = _choose(coef, slopes, side, order, k, 0 if first else 8 + k // 4)
        if refactor and count >= _LARGE and _factorise(gram, R, order, count, ridge, sizes):
            k = count
        else:
            k = _join(gram, R, order, k, count, ridge, side, work, scratch, not refactor)
        for i in range(k):
            j = order[i]
            z[i] = gradient[j] - alpha * (penalty[L2, j] * coef[j] + penalty[L1, j] * side[j])
        for _ in range(2 if first else 12):
            _forward(R, k, work, len(work) - 2, len(work) - 1, scratch)
            for i in range(k):
                before[order[i]] = coef[order[i]]
            # A bold step goes the whole way and fixes every column that passed its limit. That is
            # usually right and much quicker, but only careful steps are sure to end.
            leaving = 1
            while leaving > 0:
                leaving = _step(R, order, k, side, z, coef, penalty, work, iterations[a] <= _BOLD)
                for _ in range(0, leaving, BLOCK):
                    k = _leave(R, order, k, side, z, work, scratch)
            count = 0
            for i in range(k):  # what the error in R's ridge has left of each slope
                j = order[i]
                z[i] = (ridge[j] - alpha * penalty[L2, j]) * (coef[j] - before[j])
                count += abs(z[i]) > alpha * penalty[SLACK, j] / 2
            if count == 0:
                break
        first = False
    return a, k


@kernel
def refit(
    gram: Matrix, correlations: Matrix, penalty: Matrix, lower: Vector, upper: Vector,
    target_norm: float, rounding: float, zero: Vector, max_iter: int, restart: bool, coef: Vector,
    R: Matrix, order: Indices, side: Vector, k: int, ridge: Vector, work: Matrix, scratch: Indices,
    sizes: Array, coefs: Matrix, gradients: Matrix, iterations: Indices,
) -> int:  # fmt: skip
    """Overwrite each row of `coefs` with the unpenalised fit of its columns. Give the new `k`.

    Bounds of 0 hold the other columns out. Each fit goes on from the last or, if `restart`, from
    its own row, which then settles the shares of dependent columns.
    """
    for a in range(len(coefs)):
        leaving = 0
        for j in range(len(coef)):
            used = coefs[a, j] != 0.0
            penalty[LOWER, j] = lower[j] if used else 0.0
            penalty[UPPER, j] = upper[j] if used else 0.0
            if restart or not used:
                leaving += side[j] != 0.0
                coef[j], side[j] = coefs[a, j], 0.0
        k = -1 if restart else k
        for _ in range(0, leaving if k > 0 else 0, BLOCK):
            k = _leave(R, order, k, side, work[-2], work, scratch)
        k = solve(
            gram, correlations, penalty, target_norm, rounding, zero, max_iter, max_iter, coef, R,
            order, side, k, ridge, work, scratch, sizes, coefs[a:], gradients, iterations[a:],
        )[1]  # fmt: skip
    return k
