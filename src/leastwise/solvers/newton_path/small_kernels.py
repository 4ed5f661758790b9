"""Proximal Newton steps along a whole path in compiled code. See `small_path`.

The penalty is alpha Σ (l1_b |x_b|₂ + l2_b |x_b|₂² / 2) over blocks b. `r` is the quadratic model's
gradient at x, and points downhill. H is the Hessian, or a BFGS update of an earlier one.
"""

from typing import Any

import numpy as np

from leastwise.core.blas import INTEGER, TRANSPOSED, UPPER_HALF, dpotrf, dsyrk
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.types import Array, Indices, Matrix, Vector

L1, L2, UNIT = range(3)  # the rows of the weights of `Blocks`
SLOPES, STEP, CHANGE, SOLVED = range(4)  # the rows of the work array
LOSS, WASTED, LAST_STEP = range(3)  # the state that outlives a call
_ONE, _ZERO = np.ones(1), np.zeros(1)
_TILE = 512  # rows that are weighted and multiplied while they are in the cache


@subroutine
def _dot(x: Vector, y: Vector, start: int, stop: int) -> float:
    total = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        total += x[i] * y[i]
    return total


@subroutine
def _add(out: Vector, weight: float, x: Vector, stop: int) -> None:
    for i in range(stop if weight != 0.0 else 0):
        out[i] += weight * x[i]


@subroutine
def _penalty(x: Vector, starts: Indices, weights: Matrix, ridge: float) -> float:
    total = 0.0
    for b in range(len(starts) - 1):
        square = _dot(x, x, starts[b], starts[b + 1])
        total += weights[L1, b] * np.sqrt(square) + ridge * weights[L2, b] * square / 2
    return total


@subroutine
def _find_slopes(
    x: Vector, r: Vector, starts: Indices, weights: Matrix, alpha: float, slopes: Vector
) -> tuple[float, float]:
    """Note the slopes of the blocks in use. Give the steepest of those, and of all, in units."""
    in_use = worst = 0.0
    for b in range(len(starts) - 1):
        start = starts[b]
        stop = starts[b + 1]
        threshold = alpha * weights[L1, b]
        length = np.sqrt(_dot(x, x, start, stop))
        shrinkage = alpha * weights[L2, b] + threshold / (length + 1e-200)
        for j in range(start, stop):
            slopes[j] = r[j] - shrinkage * x[j] if length > 0.0 else 0.0
        if length > 0.0:
            in_use = max(in_use, np.sqrt(_dot(slopes, slopes, start, stop)) / weights[UNIT, b])
        else:
            worst = max(worst, (np.sqrt(_dot(r, r, start, stop)) - threshold) / weights[UNIT, b])
    return in_use, max(in_use, worst)


@subroutine
def _has_twin(H: Matrix, x: Vector, starts: Indices, weights: Matrix, b: int) -> bool:
    """Say whether a lone column in use is a copy of this one, up to sign, with the same penalty.

    The lasso is indifferent between such twins. If both entered, rounding would split their effect.
    """
    j = starts[b]
    close = 1e-6 * H[starts[b], starts[b]]
    for other in range(len(starts) - 1 if starts[b + 1] == j + 1 and not weights[L2, b] else 0):
        k = starts[other]
        if (
            abs(abs(H[j, k]) - H[j, j]) + abs(H[k, k] - H[j, j]) < close
            and x[k] != 0.0
            and starts[other + 1] == k + 1
            and abs(weights[L1, other] - weights[L1, b]) < 1e-10 * weights[L1, b]
        ):
            return True
    return False


@subroutine
def _sweep(
    H: Matrix, x: Vector, r: Vector, starts: Indices, weights: Matrix, alpha: float, wanted: float,
    step: Vector,
) -> None:  # fmt: skip
    """Move each block at 0 to its best place along its gradient, and any other to 0 if best."""
    for b in range(len(starts) - 1):
        start = starts[b]
        stop = starts[b + 1]
        threshold = alpha * weights[L1, b]
        for j in range(start, stop):
            step[j] = r[j] + _dot(H[j], x, start, stop)
        size = np.sqrt(_dot(step, step, start, stop))
        if _dot(x, x, start, stop) > 0.0:
            if size > threshold or threshold == 0.0:
                continue
            length = 0.0
        elif size - threshold > wanted * weights[UNIT, b] and not _has_twin(
            H, x, starts, weights, b
        ):
            curve = alpha * weights[L2, b] + 1e-100
            for j in range(start, stop):
                curve += step[j] * _dot(H[j], step, start, stop) / size**2
            length = (1 - threshold / size) / curve
        else:
            continue
        for j in range(start, stop):
            _add(r, x[j] - length * step[j], H[j], len(r))
            x[j] = length * step[j]


@subroutine
def _factorise(
    H: Matrix, x: Vector, starts: Indices, weights: Matrix, alpha: float, L: Matrix,
    order: Indices, sizes: Array,
) -> int:  # fmt: skip
    """Factorise the objective's Hessian on the blocks in use. List and count their entries."""
    jitter, k = 1e-11, 0
    while jitter < 1.0:
        k = 0
        for b in range(len(starts) - 1):
            start = starts[b]
            stop = starts[b + 1]
            first = k
            square = _dot(x, x, start, stop)
            bend = alpha * weights[L1, b] / np.sqrt(square + 1e-300) * (stop > start + 1)
            for j in range(start, stop if square > 0.0 else start):
                order[k] = j
                for i in range(k + 1):
                    L[k, i] = H[j, np.uint64(order[i])]
                L[k, k] += jitter * (H[j, j] + bend) + alpha * weights[L2, b] + bend + 1e-100
                for i in range(first, k + 1):
                    L[k, i] -= bend * x[j] * x[order[i]] / square
                k += 1
        sizes[0] = k
        sizes[1] = L.shape[1]
        sizes[2] = 0
        dpotrf(UPPER_HALF.ctypes, sizes.ctypes, L.ctypes, sizes[1:].ctypes, sizes[2:].ctypes)
        if sizes[2] == 0:
            return k
        jitter *= 1e3
    return 0


@subroutine
def _pin(L: Matrix, k: int, at: int, carried: Vector) -> None:
    """Make the factor that of the other entries alone, by rotating its column `at` away."""
    for i in range(at + 1, k):
        carried[i], L[i, at] = L[i, at], 0.0
    for i in range(at):
        L[at, i] = 0.0
    for i in range(at + 1, k):
        length = np.sqrt(L[i, i] ** 2 + carried[i] ** 2)
        cos = L[i, i] / length
        sin = carried[i] / length
        for t in range(i, k):
            L[t, i], carried[t] = cos * L[t, i] + sin * carried[t], cos * carried[t] - sin * L[t, i]


@subroutine
def _newton_step(
    H: Matrix, x: Vector, r: Vector, starts: Indices, weights: Matrix, alpha: float, L: Matrix,
    order: Indices, k: int, work: Matrix,
) -> int:  # fmt: skip
    """Step as far as the first block that reaches 0, or less if that leads uphill.

    Give 1 if a block reached 0, 0 for a whole step, and -1 for a shortened one.
    """
    d = len(x)
    step = work[STEP]
    change = work[CHANGE]
    z = work[SOLVED]
    for i in range(k):
        z[i] = (work[SLOPES, order[i]] - _dot(L[i], z, 0, i)) / L[i, i]
    for j in range(d):
        step[j] = 0.0
    for i in range(k - 1, -1, -1):
        step[order[i]] = z[i] / L[i, i]
        _add(z, -step[order[i]], L[i], i)
    share, leaving = 1.0, -1
    for b in range(len(starts) - 1):
        start, stop = starts[b], starts[b + 1]
        square = _dot(x, x, start, stop)
        inward = -_dot(x, step, start, stop)
        if weights[L1, b] > 0.0 and square < share * inward:
            share, leaving = square / inward, b
    first, last = (starts[leaving], starts[leaving + 1]) if leaving >= 0 else (0, 0)
    for attempt in range(30):
        for j in range(d):
            z[j] = -x[j] if first <= j < last and attempt == 0 else share * step[j]
            change[j] = 0.0
        for j in range(d):
            _add(change, z[j], H[j], d)
        rise = _dot(z, change, 0, d) / 2 - _dot(z, r, 0, d)
        for b in range(len(starts) - 1):  # written so that a tiny change of length keeps its digits
            before = _dot(x, x, starts[b], starts[b + 1])
            growth = 2 * _dot(x, z, starts[b], starts[b + 1]) + _dot(z, z, starts[b], starts[b + 1])
            lengths = np.sqrt(before) + np.sqrt(max(before + growth, 0.0)) + 1e-200
            rise += alpha * (weights[L1, b] * (growth / lengths) + weights[L2, b] * growth / 2)
        if rise <= 0.0 or (attempt == 0 and last == first + 1):
            _add(x, 1.0, z, d)
            _add(r, -1.0, change, d)
            for i in range(k if attempt == 0 else 0):
                if first <= order[i] < last:
                    _pin(L, k, i, change)
            return -1 if attempt else int(leaving >= 0)
        share /= 2
    return -1


@subroutine
def _minimise(
    H: Matrix, x: Vector, r: Vector, starts: Indices, weights: Matrix, alpha: float, wanted: float,
    L: Matrix, order: Indices, sizes: Array, work: Matrix,
) -> None:  # fmt: skip
    """Minimise the penalised quadratic model. A factor serves for as long as its steps do well."""
    for attempt in range(25):
        in_use, worst = _find_slopes(x, r, starts, weights, alpha, work[SLOPES])
        if worst <= wanted:
            return
        if attempt or worst > in_use:
            _sweep(H, x, r, starts, weights, alpha, wanted, work[STEP])
        k = _factorise(H, x, starts, weights, alpha, L, order, sizes)
        before = np.inf
        for _ in range(k + 10):
            in_use = _find_slopes(x, r, starts, weights, alpha, work[SLOPES])[0]
            if in_use <= wanted or in_use > before * 0.6:
                break
            outcome = _newton_step(H, x, r, starts, weights, alpha, L, order, k, work)
            if outcome < 0:
                break
            before = np.inf if outcome else in_use


@subroutine
def _score(A: Matrix, columns: Indices, x: Vector, offset: Vector, scores: Matrix) -> None:
    (m, n), last = scores.shape, len(columns) - 1
    for s in range(m):
        for i in range(n):
            scores[s, i] = 0.0
        _add(scores[s], 1.0, offset, len(offset))
        for j in range(0, len(columns), 2):
            a = x[j * m + s]
            b = x[(j + 1) * m + s] if j < last else 0.0
            u = A[columns[j]]
            v = A[columns[min(j + 1, last)]]
            for i in range(n if a != 0.0 or b != 0.0 else 0):
                scores[s, i] += a * u[i] + b * v[i]


@subroutine
def _hessian(
    A: Matrix, columns: Indices, share: Vector, curvatures: Matrix, H: Matrix, tile: Matrix,
    L: Matrix, sizes: Array,
) -> None:  # fmt: skip
    """Find the Hessian: with several scores, minus that of pp' and then each score's own block."""
    (m, n) = curvatures.shape
    d = len(H)
    root = tile[-1]
    for first_class in range(-(m > 1), m):
        for start in range(0, n, _TILE):
            count = min(_TILE, n - start)
            for s in range(m if first_class < 0 else 1):
                w = share[start:]
                p = curvatures[s if first_class < 0 else first_class, start:]
                for i in range(count):
                    other = p[i] if first_class < 0 else 1.0 - p[i] * (m > 1)
                    root[i] = np.sqrt(w[i] * p[i] * abs(other))
                for j in range(len(columns)):
                    column = A[columns[j], start:]
                    out = tile[j * m + s if first_class < 0 else j]
                    for i in range(count):
                        out[i] = column[i] * root[i]
            sizes[0] = d if first_class < 0 else len(columns)
            sizes[1] = count
            sizes[2] = _TILE + 8
            sizes[3] = L.shape[1]
            dsyrk(
                UPPER_HALF.ctypes, TRANSPOSED.ctypes, sizes.ctypes, sizes[1:].ctypes, _ONE.ctypes,
                tile.ctypes, sizes[2:].ctypes, (_ONE if start else _ZERO).ctypes, L.ctypes,
                sizes[3:].ctypes,
            )  # fmt: skip
        stride, offset, sign = (1, 0, -1.0) if first_class < 0 else (m, first_class, 1.0)
        for a in range(d // stride):
            for b in range(a + 1):
                row = a * stride + offset
                entry = b * stride + offset
                H[row, entry] = H[entry, row] = sign * L[a, b]


@allocating_kernel
def follow(
    row_kernel: Any, parameter: float, A: Matrix, columns: Indices, y: Vector, share: Vector,
    offset: Vector, starts: Indices, weights: Matrix, alphas: Vector, tol: float, null: float,
    max_steps: int, worth: float, H: Matrix, x: Vector, gradient: Vector, state: Vector,
    xs: Matrix, iterations: Indices,
) -> None:  # fmt: skip
    """Solve each alpha in turn, from x. With no rows, the loss is the quadratic model itself.

    The Hessian is found afresh when the steps that it would have saved come to `worth`.
    """
    d, n = len(x), len(y)
    m = d // len(columns)
    L = np.empty((d, d | 1))
    work = np.empty((8, d))
    order = np.empty(d, np.intp)
    tile = np.empty((d + 1, _TILE + 8))
    sizes = np.empty(4, INTEGER)
    scores = np.empty((m, n))
    curvatures = np.empty((m, n))
    totals = np.empty((1, 3 + m * m))
    old = work[4]
    r = work[5]
    step = work[6]
    change = work[7]
    known = False  # whether the curvatures are those at x
    for a in range(len(alphas)):
        alpha, before = alphas[a], np.inf
        for iteration in range(max_steps + 1):
            # Conditions off by a share of the thresholds leave a gap of that share of the penalty.
            kinked = alpha * _penalty(x, starts, weights, 0.0) + 1e-300
            slack = min(25 * tol, tol * null / (4 * kinked), np.sqrt(tol * null / (4 * alpha * d)))
            size = 0.0  # the intercept's slope costs this many times itself
            for b in range(len(starts) - 1):
                size += abs(x[starts[b]]) * (weights[L2, b] > 0.0)
            wanted = max(min(alpha * slack, tol * null / (1 + 3 * size)), 1e-14 * np.sqrt(null))
            worst = _find_slopes(x, gradient, starts, weights, alpha, work[SLOPES])[1]
            iterations[a] = iteration
            if not n:
                _minimise(H, x, gradient, starts, weights, alpha, wanted / 2, L, order, sizes, work)
                break
            for j in range(d):
                old[j] = x[j]
                r[j] = gradient[j]
                step[j] = 0.0
            bar = np.inf
            if known:
                if worst <= wanted or iteration == max_steps:
                    break
                state[WASTED] += min(1.0, 5 * worst / before)
                fresh = state[WASTED] >= worth
                if fresh:
                    _hessian(A, columns, share, curvatures, H, tile, L, sizes)
                    state[WASTED] = 0.0
                bar = state[LOSS] + alpha * _penalty(x, starts, weights, 1.0)
                bar += 1e-14 * max(null, abs(state[LOSS]))
                enough = max(wanted / 2, worst / 1000)
                before = worst
                _minimise(H, x, r, starts, weights, alpha, enough, L, order, sizes, work)
            for attempt in range(32):  # the last one stays where it was
                _score(A, columns, x, offset, scores)
                totals[0, 0] = 0.0
                row_kernel(scores, y, share, parameter, totals, curvatures)
                if totals[0, 0] + alpha * _penalty(x, starts, weights, 1.0) <= bar:
                    break
                state[WASTED] = np.inf
                for j in range(d):
                    x[j] = old[j] + (x[j] - old[j]) / (2 + attempt) if attempt < 30 else old[j]
            state[LOSS] = totals[0, 0]
            state[LAST_STEP] = 0.0
            known = True
            for j in range(d):
                new = _dot(A[columns[j // m]], scores[j % m], 0, n)
                step[j] = x[j] - old[j]
                r[j] = gradient[j] - r[j]
                change[j], gradient[j] = gradient[j] - new, new
                state[LAST_STEP] = max(state[LAST_STEP], abs(step[j]))
            found = _dot(step, change, 0, d)
            expected = _dot(step, r, 0, d)
            if state[WASTED] < worth and min(found, expected) > 1e-22 * null:
                for j in range(d):
                    _add(H[j], change[j] / found, change, d)
                    _add(H[j], -r[j] / expected, r, d)
        for j in range(d):
            xs[a, j] = x[j]
