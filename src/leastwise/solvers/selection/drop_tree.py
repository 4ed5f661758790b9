"""Branch and bound by dropping columns, on the inverse Gram matrix C of a well-posed design.

A node is a set of *fixed* columns and *free* ones, the dearest first. Dropping free column j
costs b_j² / C_jj. Child i drops the i-th and fixes those before it, so each subset occurs once.
Dropping d more costs at least the d-th least single cost. It also costs at least the d least
values of b_j² / cap_j together, where diag(cap) is any diagonal matrix above the root's C.

Those bounds are weakest where nearly everything is dropped. So the fixed columns alone, and with
any one more, are fitted directly, from a Cholesky factor that grows and shrinks with them.
"""

from copy import copy

import numpy as np

from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector

_SHARED_DEPTH = 3  # every shard walks the tree down to here, and only its own part below
_STEP = 1.5e-9  # about the seconds that one unit of counted work takes
FREE, FIXED, NEXT, LOW, LABEL = range(5)  # the columns of the stack
FACTOR, SQUARES, GRADIENT = range(3)  # what is known with the first k columns of the chain fitted


class DropTree:
    """One shard of the search. A kept column is fixed at the root.

    `products` is the Gram matrix of the columns and then the target. `_chain` lists the fixed
    columns of the deepest node, and then its free ones.
    """

    def __init__(
        self, products: Matrix, inverse: Matrix, coef: Vector, squares: float, keep: Mask
    ) -> None:
        costs = coef**2 / inverse.diagonal()
        free = np.flatnonzero(~keep)
        free = free[np.argsort(-costs[free], kind="stable")]
        m = len(free)
        self._shard = (0, 1)
        self._depth = 0
        self.effort = 0.0
        self._products = products
        self._chain = np.append(np.flatnonzero(keep), free)
        self._C = np.empty((m + 1, m, m))
        self._ids = np.empty((m + 1, m), np.intp)
        self._b, self._costs = np.empty((2, m + 1, m))
        self._C[0] = inverse[np.ix_(free, free)]
        self._ids[0] = free
        self._b[0] = coef[free]
        self._costs[0] = costs[free]
        self._squares = np.full(m + 1, squares)
        self._stack = np.zeros((m + 1, 5), np.intp)
        self._stack[0, :3] = m, len(keep) - m, m - 1
        root = np.sqrt(self._C[0].diagonal())
        self._inverse_caps = np.zeros(len(keep))
        if m:
            largest = np.linalg.eigvalsh(self._C[0] / root / root[:, None])[-1]
            self._inverse_caps[free] = 1 / (largest * root**2)

    def shards(self, count: int) -> list["DropTree"]:
        """Divide a search that has not begun."""
        trees = [self, *(copy(self) for _ in range(count - 1))]
        for k, tree in enumerate(trees):
            tree._shard, tree._chain = (k, count), self._chain.copy()
            for name in ("_C", "_ids", "_b", "_costs", "_squares", "_stack") if k else ():
                setattr(tree, name, np.empty_like(getattr(self, name)))
                getattr(tree, name)[0] = getattr(self, name)[0]
        return trees

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def advance(self, limits: Vector, tighten: bool, margin: float, effort: float) -> Mask:
        """Search for some `effort`. Give the subsets found under the limit for their size."""
        p = len(self._chain)
        found = np.zeros((256 + p, p), np.bool_)
        fits = np.empty((3, p + 1, p + 1))
        fits[SQUARES, 0] = self._products.diagonal()
        fits[GRADIENT, 0] = self._products[p]
        self._depth, count, work = _search(
            self._C, self._b, self._costs, self._ids, self._squares, self._stack, self._chain,
            self._inverse_caps, self._products, fits, self._depth, *self._shard, limits,
            margin if tighten else np.inf, effort / _STEP, found,
        )  # fmt: skip
        self.effort += work * _STEP
        return found[:count]

    def lower_bounds(self, n_sizes: int) -> Vector:
        """Bound, for each size, the squares of the subsets that are still to be seen."""
        bounds = np.full(n_sizes, np.inf)
        for depth in range(self._depth + 1):
            free, fixed, following = self._stack[depth, :3]
            for i in range(following + 1):
                sizes = slice(fixed + i, fixed + free)
                least = self._squares[depth] + self._costs[depth, i]
                bounds[sizes] = np.minimum(bounds[sizes], least)
        return bounds


@subroutine
def _fit_next(products: Matrix, fits: Matrix, k: int, column: int) -> None:
    """Add a k-th row to the factor, and note what is then left of each column and of the target."""
    row = fits[FACTOR, k]
    target = len(products) - 1
    for j in range(len(row)):
        row[j] = products[column, j]
    for above in range(k):
        weight = fits[FACTOR, above, column]
        for j in range(len(row)):
            row[j] -= weight * fits[FACTOR, above, j]
    inverse = 1.0 / np.sqrt(row[column])
    explained = row[target] * inverse
    for j in range(len(row)):
        row[j] *= inverse
        fits[SQUARES, k + 1, j] = fits[SQUARES, k, j] - row[j] * row[j]
        fits[GRADIENT, k + 1, j] = fits[GRADIENT, k, j] - row[j] * explained


@subroutine
def _note(
    value: float, fixed: Indices, others: Indices, limits: Vector, margin: float, subset: Mask
) -> bool:
    """Mark a subset if it is under the limit for its size, and lower that limit to its margin."""
    size = len(fixed) + len(others)
    if not value < limits[size]:
        return False
    limits[size] = min(limits[size], value + margin)
    for column in fixed:
        subset[column] = True
    for column in others:
        subset[column] = True
    return True


@subroutine
def _note_smallest(
    fits: Matrix, fixed: Indices, free: Indices, limits: Vector, margin: float, found: Mask
) -> int:
    """Try the fixed columns alone, and with each free one. Count the subsets marked."""
    squares = fits[SQUARES, len(fixed)]
    gradient = fits[GRADIENT, len(fixed)]
    count = int(_note(squares[-1], fixed, free[:0], limits, margin, found[0]))
    for at, column in enumerate(free):
        value = squares[-1] - gradient[column] ** 2 / squares[column]
        if value < limits[len(fixed) + 1]:
            count += _note(value, fixed, free[at : at + 1], limits, margin, found[count])
    return count


@subroutine
def _insert(values: Vector, count: int, value: float) -> int:
    """Insert into values that rise, and give the place."""
    at = count
    while at > 0 and values[at - 1] > value:
        values[at] = values[at - 1]
        at -= 1
    values[at] = value
    return at


@subroutine
def _fill_child(
    node: Matrix, i: int, ratio: Vector, order: Array, count: int, child: Matrix
) -> None:
    """Write the upper triangle of C for the listed columns, the dearest first, without column i."""
    for a in range(count):
        t = order[count - 1 - a]
        for c in range(a, count):
            u = order[count - 1 - c]
            child[a, c] = node[min(t, u), max(t, u)] - ratio[t] * node[i, u]


@allocating_kernel
def _search(
    C: Matrix, b: Matrix, costs: Matrix, ids: Indices, squares: Vector, stack: Indices,
    chain: Indices, inverse_caps: Vector, products: Matrix, fits: Matrix, depth: int, shard: int,
    n_shards: int, limits: Vector, margin: float, allowed: float, found: Mask,
) -> tuple[int, int, int]:  # fmt: skip
    """Go on from the stack for a while, and list the subsets that are under their size's limit."""
    p = len(chain)
    count = 0
    work = 0
    n_fitted = 0
    ratio = np.empty(p)
    moved = np.empty(p)
    singles = np.empty(p)
    shares = np.empty(p)
    order = np.empty(p, np.uint64)
    while depth >= 0 and count + p + 2 < len(found) and work < allowed:
        i = stack[depth, NEXT]
        free = stack[depth, FREE]
        if i < 0:
            depth -= 1
            continue
        stack[depth, NEXT] = i - 1
        fixed = stack[depth, FIXED] + i
        size = p - depth - 1
        rest = free - i - 1
        value = squares[depth] + costs[depth, i]
        low = max(stack[depth, LOW], fixed)
        while low <= size and value >= limits[low]:
            low += 1
        label = (stack[depth, LABEL] * 31 + i) % 1_000_003
        if low > size or (depth == _SHARED_DEPTH and label % n_shards != shard):
            continue

        if depth >= _SHARED_DEPTH or shard == 0:
            later = ids[depth, i + 1 : free]
            count += _note(value, chain[:fixed], later, limits, margin, found[count])
            if low <= fixed + 1 and rest > 0:
                while n_fitted < fixed:
                    _fit_next(products, fits, n_fitted, chain[n_fitted])
                    n_fitted += 1
                count += _note_smallest(fits, chain[:fixed], later, limits, margin, found[count:])
        low = max(low, fixed + 2)
        if low >= size:
            continue

        node, pivot = C[depth], 1.0 / C[depth, i, i]
        for n in range(rest):  # from the cheapest, so that both lists arrive nearly sorted
            t = free - 1 - n
            ratio[t] = node[i, t] * pivot
            moved[t] = b[depth, t] - ratio[t] * b[depth, i]
            at = _insert(singles, n, moved[t] ** 2 / (node[t, t] - ratio[t] * node[i, t]))
            for place in range(n, at, -1):
                order[place] = order[place - 1]
            order[at] = t
            _insert(shares, n, moved[t] ** 2 * inverse_caps[ids[depth, t]])
        total, high, least = 0.0, -1, size  # the sizes that the child can still improve
        for d in range(size - low):
            total += shares[d]
            if value + max(total, singles[d]) < limits[size - d - 1]:
                high = max(high, size - d - 1)
                least = size - d - 1
        work += 20 * rest + 4 * p
        if high < 0:
            continue

        _fill_child(node, i, ratio, order, rest, C[depth + 1])
        for a in range(rest):
            t = order[rest - 1 - a]
            b[depth + 1, a] = moved[t]
            costs[depth + 1, a] = singles[rest - 1 - a]
            ids[depth + 1, a] = chain[fixed + a] = ids[depth, t]
        work += rest * rest
        depth = depth + 1
        n_fitted = min(n_fitted, fixed)
        squares[depth] = value
        stack[depth, FREE] = rest
        stack[depth, FIXED] = fixed
        stack[depth, NEXT] = high - fixed
        stack[depth, LOW] = least
        stack[depth, LABEL] = label
    return depth, count, work
