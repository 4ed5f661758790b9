"""Branch and bound by adding terms, with orthogonal transformations, for any design.

It handles terms of several columns, terms that need others, and dependent columns. A node holds
what its chosen terms leave of each remaining column and of the target (the last row). Its
candidates are sorted by gain. Child i adds the i-th and may add only later ones, so none of its
subsets beats the fit with all of them. `refit` is here because it shares the compiled reflections.
"""

import numpy as np

from leastwise.core.errors import InputError
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.selection.space import Rules, Space

_MAX_PARTS = 250_000_000  # 2 GB for each thread
_STEP = 4e-10  # about the seconds that one unit of counted work takes
COUNT, NEXT, RANK = range(3)  # the columns of the stack


class AddTree:
    """One shard of the search. Kept terms are its first, forced, moves."""

    def __init__(
        self,
        space: Space,
        rules: Rules,
        max_size: int,
        discounts: Vector,
        shard: int,
        n_shards: int,
    ) -> None:
        """A subset whose rank is e over its size must get under its limit times `discounts[e]`."""
        self._discounts = discounts
        shape = (max_size + 2, space.n_columns + 1, max(space.rank, 1))
        if np.prod(shape) > _MAX_PARTS:
            raise InputError(
                f"An exact search of {max_size} among {rules.n_terms:,} terms is too large to "
                "hold. Lower max_size, or use forward selection or the lasso."
            )
        self._left = np.empty(shape)
        self._errors = np.empty(shape[:2])
        self._left[0] = 0.0
        self._left[0, :, : space.rank] = np.vstack([space.T.T, space.target])
        self._errors[0] = np.append(space.noise, 0.0)
        self._rules = rules
        self._shard = (shard, n_shards)
        self._n_kept = int(rules.keep.sum())
        self._terms = np.zeros((max_size + 1, rules.n_terms), np.intp)
        self._terms[0] = np.argsort(~rules.keep, kind="stable")
        self._bounds = np.zeros(self._terms.shape)
        self._stack = np.zeros((max_size + 1, 3), np.intp)
        self._stack[0] = rules.n_terms, -1, 0
        self._unexplained = (
            float(space.factorization.unexplained[0]) if space.factorization else 0.0
        )
        self._depth = 0 if max_size else -1
        self.effort = 0.0

    @property
    def finished(self) -> bool:
        return self._depth < 0

    def advance(self, limits: Vector, tighten: bool, margin: float, effort: float) -> Mask:
        """Search for some `effort`. Give the subsets found under the limit for their size."""
        rules = self._rules
        found = np.zeros((64, rules.n_terms), np.bool_)
        self._depth, count, work = _search(
            self._left, self._errors, self._terms, self._bounds, self._stack, rules.starts,
            rules.pairs(), self._n_kept, self._unexplained, self._depth, *self._shard, limits,
            self._discounts, tighten, margin, effort / _STEP, found,
        )  # fmt: skip
        self.effort += work * _STEP
        return found[:count]

    def lower_bounds(self, n_sizes: int) -> Vector:
        """Bound, for each size, the squares of the subsets that are still to be seen."""
        bounds = np.full(n_sizes, np.inf)
        for depth in range(self._depth + 1):
            count, following, _ = self._stack[depth]
            if following < (1 if depth < self._n_kept else count):
                bound = self._bounds[depth, following] if following >= 0 else self._unexplained
                sizes = slice(depth + 1, depth + 1 + count - max(following, 0))
                bounds[sizes] = np.minimum(bounds[sizes], bound)
        return bounds


@subroutine
def _dot(x: Vector, y: Vector) -> float:
    total = 0.0
    for i in range(len(x)):
        total += x[i] * y[i]
    return total


@subroutine
def _absorb(left: Matrix, errors: Vector, rows: Indices, first: int, stop: int, rank: int) -> int:
    """Reflect each of `rows[first:stop]` onto the next axis, and the later rows with it.

    A row whose remainder is within its rounding error is passed over. Give the new rank.
    """
    for at in range(first, stop):
        x = left[rows[at], rank:]
        length = np.sqrt(_dot(x, x))
        if length <= errors[rows[at]]:
            continue
        head = x[0] + np.copysign(length, x[0])
        x[0] = head
        for later in range(at + 1, len(rows)):
            y = left[rows[later], rank:]
            ratio = _dot(x, y) / (length * abs(head))
            for i in range(len(x)):
                y[i] -= ratio * x[i]
            errors[rows[later]] = max(errors[rows[later]], abs(y[0]) / length * errors[rows[at]])
        x[0] = -np.copysign(length, head)
        rank += 1
    return rank


@subroutine
def _load(
    left: Matrix, errors: Matrix, source: int, into: int, terms: Indices, starts: Indices,
    rows: Indices,
) -> int:  # fmt: skip
    """Copy the columns of some terms, and the target, to another level. List and count the rows."""
    count = 0
    for term in terms:
        for column in range(starts[term], starts[term + 1]):
            rows[count] = column
            count += 1
    rows[count] = left.shape[1] - 1
    for row in rows[: count + 1]:
        errors[into, row] = errors[source, row]
        for i in range(left.shape[2]):
            left[into, row, i] = left[source, row, i]
    return count + 1


@subroutine
def _unfitted(level: Matrix, rank: int) -> float:
    """Give the squares of what the first `rank` axes leave of the target."""
    return _dot(level[-1, rank:], level[-1, rank:])


@subroutine
def _gain(
    left: Matrix, errors: Matrix, depth: int, rank: int, term: Indices, starts: Indices,
    rows: Indices,
) -> float:  # fmt: skip
    """Give the squares that the one term listed would explain."""
    if starts[term[0] + 1] - starts[term[0]] == 1:
        x = left[depth, starts[term[0]], rank:]
        return _dot(x, left[depth, -1, rank:]) ** 2 / max(_dot(x, x), 1e-300)
    used = rows[: _load(left, errors, depth, len(left) - 1, term, starts, rows)]
    raised = _absorb(left[-1], errors[-1], used, 0, len(used) - 1, rank)
    return _unfitted(left[depth], rank) - _unfitted(left[-1], raised)


@subroutine
def _bound_children(
    left: Matrix, errors: Matrix, depth: int, rank: int, candidates: Indices, starts: Indices,
    rows: Indices, listed: Indices, bounds: Vector,
) -> int:  # fmt: skip
    """Add to each bound the squares left by its candidate and all later ones. Give the work."""
    last = len(candidates) - 1
    reach = min(last + 1, left.shape[2] - rank)  # any more would leave nothing of the target
    for c in range(reach):
        listed[c] = candidates[last - c]
    used = rows[: _load(left, errors, depth, len(left) - 1, listed[:reach], starts, rows)]
    at = 0
    for c in range(reach):
        width = starts[listed[c] + 1] - starts[listed[c]]
        rank = _absorb(left[-1], errors[-1], used, at, at + width, rank)
        at += width
        bounds[last - c] += _unfitted(left[-1], rank)
    return int(reach * reach * left.shape[2])


@subroutine
def _note_subset(terms: Indices, stack: Indices, pairs: Indices, chosen: Mask) -> bool:
    """Mark the terms added at each level of the stack. Say whether they have all that they need."""
    for term in range(len(chosen)):
        chosen[term] = False
    for level in range(len(stack)):
        chosen[terms[level, stack[level, NEXT] - 1]] = True
    admissible = True
    for k in range(len(pairs)):
        admissible &= chosen[pairs[k, 1]] or not chosen[pairs[k, 0]]
    return admissible


@allocating_kernel
def _search(
    left: Matrix, errors: Matrix, terms: Indices, bounds: Matrix, stack: Indices, starts: Indices,
    pairs: Indices, n_kept: int, unexplained: float, depth: int, shard: int, n_shards: int,
    limits: Vector, discounts: Vector, tighten: bool, margin: float, allowed: float, found: Mask,
) -> tuple[int, int, int]:  # fmt: skip
    """Go on from the stack for a while. The last level of `left` is for trials."""
    max_size, length = len(left) - 2, left.shape[2]
    rows = np.empty(left.shape[1], np.intp)
    listed = np.empty(terms.shape[1], np.intp)
    gains = np.empty(terms.shape[1])
    count = work = 0
    while depth >= 0 and count < len(found) and work < allowed:
        candidates = terms[depth, : stack[depth, COUNT]]
        child = stack[depth, NEXT]
        rank = stack[depth, RANK]
        is_last = depth + 1 == max_size
        if child < 0:  # a new node: sort its candidates, and bound each child
            child, here = 0, _unfitted(left[depth], rank)
            for c in range(len(candidates)):
                at, term = c, candidates[c]
                gain = _gain(left, errors, depth, rank, candidates[c : c + 1], starts, rows)
                while at > 0 and gains[at - 1] < gain and depth >= n_kept and not is_last:
                    gains[at] = gains[at - 1]
                    candidates[at] = candidates[at - 1]
                    at -= 1
                gains[at], candidates[at] = gain, term
                bounds[depth, c] = unexplained + (here * (1 - 1e-12) - gain) * is_last
            work += 4 * len(candidates) * length
            if not is_last:
                work += _bound_children(
                    left, errors, depth, rank, candidates, starts, rows, listed, bounds[depth]
                )
        if child >= (1 if depth < n_kept else len(candidates)):
            depth -= 1
            continue
        stack[depth, NEXT] = child + 1
        later, useful = candidates[child:], False
        discount = discounts[max(rank - depth, 0) * (depth >= n_kept)]
        for size in range(max(depth + 1, n_kept), min(depth + len(later), max_size) + 1):
            useful |= bounds[depth, child] < limits[size] * discount
        label = child + (stack[depth - 1, NEXT] if depth else 0)
        if not useful or (depth == n_kept + 1 and label % n_shards != shard):
            continue

        needed = later[: 1 if is_last else len(later)]
        used = rows[: _load(left, errors, depth, depth + 1, needed, starts, rows)]
        width = starts[later[0] + 1] - starts[later[0]]
        raised = _absorb(left[depth + 1], errors[depth + 1], used, 0, width, rank)
        work += 4 * len(used) * length
        if raised == rank and depth >= n_kept:
            continue
        value = unexplained + _unfitted(left[depth + 1], raised)
        limit = limits[depth + 1] * discounts[max(raised - depth - 1, 0)]
        wanted = value < limit and depth + 1 >= n_kept
        if wanted and _note_subset(terms, stack[: depth + 1], pairs, found[count]):
            count, work = count + 1, work + 40_000 + 3 * raised**2 * length  # it will be refitted
            if tighten:
                limits[depth + 1] = min(limits[depth + 1], value + margin)
        if not is_last and len(later) > 1:
            depth += 1
            for c in range(1, len(later)):
                terms[depth, c - 1] = later[c]
            stack[depth, COUNT] = len(later) - 1
            stack[depth, NEXT] = -1
            stack[depth, RANK] = raised
    return depth, count, work


def refit(space: Space, rules: Rules, subsets: Mask) -> tuple[Vector, Indices, Matrix]:
    """Fit subsets afresh by QR. Give their squares, ranks and standard coefficients."""
    left = np.empty((2, space.n_columns + 1, space.rank))
    errors = np.tile(np.append(space.noise, 0.0), (2, 1))
    left[0, :-1], left[0, -1] = space.T.T, space.target
    squares = np.empty(len(subsets))
    ranks = np.empty(len(subsets), np.intp)
    coefs = np.zeros((len(subsets), space.n_columns))
    _refit(left, errors, rules.starts, subsets, squares, ranks, coefs)
    return (
        squares + (space.factorization.unexplained[0] if space.factorization else 0.0),
        ranks,
        coefs,
    )


@allocating_kernel
def _refit(
    left: Matrix, errors: Matrix, starts: Indices, subsets: Mask, squares: Vector, ranks: Indices,
    coefs: Matrix,
) -> None:  # fmt: skip
    p = coefs.shape[1]
    rows = np.empty(p + 1, np.intp)
    terms = np.empty(p + 1, np.intp)
    kept = np.empty(p + 1, np.intp)
    for s in range(len(subsets)):
        count = rank = 0
        for term in range(subsets.shape[1]):
            terms[count] = term
            count += subsets[s, term]
        used = rows[: _load(left, errors, 0, len(left) - 1, terms[:count], starts, rows)]
        for at in range(len(used) - 1):
            kept[rank] = used[at]
            rank = _absorb(left[1], errors[1], used, at, at + 1, rank)
        target = left[1, p]
        squares[s] = _dot(target[rank:], target[rank:])
        ranks[s] = rank
        for k in range(rank - 1, -1, -1):
            coefs[s, kept[k]] = target[k] / left[1, kept[k], k]
            for i in range(k):
                target[i] -= coefs[s, kept[k]] * left[1, kept[k], i]
