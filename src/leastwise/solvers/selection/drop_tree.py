"""Branch and bound by dropping columns, on the inverse Gram matrix C of a well-posed design.

A node is a set of *fixed* columns and *free* ones, the dearest first. Dropping free column j
costs b_j² / C_jj. Child i drops the i-th and fixes those before it, so each subset occurs once.
Dropping d more costs at least the d-th least single cost. It also costs at least the d least
values of b_j² / cap_j together, where diag(cap) is any diagonal matrix above the root's C.
"""

from copy import copy

import numpy as np

from leastwise.core.jit import kernel, subroutine
from leastwise.core.types import Indices, Mask, Matrix, Vector

_SHARED_DEPTH = 4  # every shard walks the tree down to here, and only its own part below
FREE, FIXED, NEXT, LOW, LABEL = range(5)  # the columns of the stack


class DropTree:
    """One shard of the search. A kept column is fixed at the root."""

    def __init__(self, inverse: Matrix, coef: Vector, squares: float, keep: Mask) -> None:
        free = np.flatnonzero(~keep)
        free = free[np.argsort(-(coef[free] ** 2) / inverse.diagonal()[free], kind="stable")]
        m, self._shard, self._keep = len(free), (0, 1), keep
        self._C = np.empty((m + 1, m, m))
        self._ids = np.empty((m + 1, m), np.intp)
        self._b, self._costs = np.empty((2, m + 1, m))
        self._squares = np.full(m + 1, squares)
        self._stack = np.zeros((m + 1, 5), np.intp)
        self._C[0] = inverse[np.ix_(free, free)]
        self._b[0] = coef[free]
        self._ids[0] = free
        self._costs[0] = coef[free] ** 2 / inverse.diagonal()[free]
        self._stack[0, :3] = m, len(keep) - m, m - 1
        root = np.sqrt(self._C[0].diagonal())
        self._inverse_caps = np.zeros(len(keep))
        if m:
            largest = np.linalg.eigvalsh(self._C[0] / root / root[:, None])[-1]
            self._inverse_caps[free] = 1 / (largest * root**2)
        self._depth = 0

    def shards(self, count: int) -> list["DropTree"]:
        """Divide a search that has not begun."""
        trees = [self, *(copy(self) for _ in range(count - 1))]
        for k, tree in enumerate(trees):
            tree._shard = k, count
            for name in ("_C", "_ids", "_b", "_costs", "_squares", "_stack") if k else ():
                setattr(tree, name, np.empty_like(getattr(self, name)))
                getattr(tree, name)[0] = getattr(self, name)[0]
        return trees

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def advance(self, limits: Vector, tighten: bool, margin: float) -> Mask:
        """Search for a short while. Give the subsets found under the limit for their size."""
        found = np.ones((256, len(self._keep)), np.bool_)
        self._depth, count = _search(
            self._C, self._b, self._costs, self._ids, self._squares, self._stack,
            self._inverse_caps, self._depth, *self._shard, limits, tighten, margin, found,
        )  # fmt: skip
        return found[:count]

    def lower_bounds(self, n_sizes: int) -> Vector:
        """Bound, for each size, the squares of the subsets that are still to be seen."""
        bounds = np.full(n_sizes, np.inf)
        for depth in range(self._depth + 1):
            free, fixed, following = self._stack[depth, :3]
            for i in range(following + 1):
                sizes = slice(fixed + i, fixed + free)
                bounds[sizes] = np.minimum(
                    bounds[sizes], self._squares[depth] + self._costs[depth, i]
                )
        return bounds


@subroutine
def _insert(values: Vector, count: int, value: float) -> int:
    """Insert into values that rise, and give the place."""
    at = count
    while at > 0 and values[at - 1] > value:
        values[at] = values[at - 1]
        at -= 1
    values[at] = value
    return at


@kernel
def _search(
    C: Matrix, b: Matrix, costs: Matrix, ids: Indices, squares: Vector, stack: Indices,
    inverse_caps: Vector, depth: int, shard: int, n_shards: int, limits: Vector, tighten: bool,
    margin: float, found: Mask,
) -> tuple[int, int]:  # fmt: skip
    p, count, work = found.shape[1], 0, 0
    ratio, moved, singles, sums = np.empty(p), np.empty(p), np.empty(p), np.empty(p)
    order = np.empty(p, np.uint64)
    while depth >= 0 and count < len(found) and work < 50_000_000:
        i, m = stack[depth, NEXT], stack[depth, FREE]
        if i < 0:
            depth -= 1
            continue
        stack[depth, NEXT] = i - 1
        fixed = stack[depth, FIXED] + i
        size = p - depth - 1
        rest = m - i - 1
        value = squares[depth] + costs[depth, i]
        low = max(stack[depth, LOW], fixed)
        while low <= size and value >= limits[low]:
            low += 1
        label = (stack[depth, LABEL] * 31 + i) % 1_000_003
        if low > size or (depth == _SHARED_DEPTH and label % n_shards != shard):
            continue
        if value < limits[size] and (depth >= _SHARED_DEPTH or shard == 0):
            for level in range(depth + 1):
                found[count, ids[level, stack[level, NEXT] + 1]] = False
            count += 1
            if tighten:
                limits[size] = min(limits[size], value + margin)
        if low == size:
            continue
        parent, pivot = C[depth], 1.0 / C[depth, i, i]
        for n in range(rest):  # from the cheapest, so that both lists arrive nearly sorted
            t = m - 1 - n
            ratio[t] = parent[i, t] * pivot
            moved[t] = b[depth, t] - ratio[t] * b[depth, i]
            square = moved[t] * moved[t]
            at = _insert(singles, n, square / (parent[t, t] - ratio[t] * parent[i, t]))
            for later in range(n, at, -1):
                order[later] = order[later - 1]
            order[at] = t
            _insert(sums, n, square * inverse_caps[ids[depth, t]])
        total, high, least = 0.0, -1, size
        for d in range(size - low):
            total += sums[d]
            if value + max(total, singles[d]) < limits[size - d - 1]:
                high, least = max(high, size - d - 1), size - d - 1
        work += 20 * rest
        if high < 0:
            continue
        child = C[depth + 1]
        for a in range(rest):
            t = order[rest - 1 - a]
            b[depth + 1, a], ids[depth + 1, a] = moved[t], ids[depth, t]
            costs[depth + 1, a] = singles[rest - 1 - a]
            for c in range(a, rest):
                u = order[rest - 1 - c]
                child[a, c] = parent[min(t, u), max(t, u)] - ratio[t] * parent[i, u]
        work += rest * rest
        depth += 1
        squares[depth], stack[depth, FREE], stack[depth, FIXED] = value, rest, fixed
        stack[depth, NEXT] = high - fixed
        stack[depth, LOW] = least
        stack[depth, LABEL] = label
    return depth, count


def seeds(gram: Matrix, correlations: Vector, keep: Mask, max_size: int) -> Mask:
    """Give a good subset of each size: add the best column, then swap while that helps."""
    A = np.zeros((len(keep) + 1,) * 2)
    A[:-1, :-1], A[-1, :-1], A[:-1, -1] = gram, correlations, correlations
    found = np.zeros((max_size + 1, len(keep)), np.bool_)
    _seed(A, keep, found)
    return found[keep.sum() :]


@subroutine
def _sweep(A: Matrix, j: int, inside: Mask) -> None:
    """Move a column in or out. Inside, A holds minus the inverse, and the coefficients."""
    pivot, sign = 1.0 / A[j, j], -1.0 if inside[j] else 1.0
    for a in range(len(A)):
        if a != j:
            ratio, row, other = A[a, j] * pivot, A[a], A[j]
            for c in range(len(A)):
                row[c] -= ratio * other[c]
            A[a, j] = sign * ratio
    for a in range(len(A)):
        A[j, a] = A[a, j]
    A[j, j], inside[j] = -pivot, not inside[j]


@kernel
def _seed(A: Matrix, keep: Mask, found: Mask) -> None:
    p = len(keep)
    for size in range(1, len(found)):
        inside, best, most = found[size], 0, -1.0
        for j in range(p):
            inside[j] = found[size - 1, j]
            gain = np.inf if keep[j] else A[p, j] ** 2 / A[j, j]
            if not inside[j] and gain > most:
                best, most = j, gain
        _sweep(A, best, inside)
        for _ in range(p):
            out, most = -1, -1e-9 * A[p, p]
            for i in range(p):
                if inside[i] and not keep[i]:
                    cost, pivot = -(A[p, i] ** 2) / A[i, i], 1.0 / A[i, i]
                    for j in range(p):
                        ratio = A[i, j] * pivot
                        gain = (A[p, j] - ratio * A[p, i]) ** 2 / (A[j, j] - ratio * A[i, j]) - cost
                        if gain > most and not inside[j]:
                            out, best, most = i, j, gain
            if out < 0:
                break
            _sweep(A, out, inside)
            _sweep(A, best, inside)
