"""The exact posterior, by visiting every model in flat memory.

The walk adds columns in order, and keeps the Gram matrix of what is left of the later ones. The
moments of the coefficients travel back up: given the later coefficients, an added column's is a
linear function of them plus noise. Most nodes have few later columns, so a model costs O(1).
"""

from itertools import product

import numpy as np

from leastwise.core.jit import allocating_kernel, inlined, subroutine
from leastwise.core.progress import Progress
from leastwise.core.threads import parallel_map
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.selection.bayes import Posterior, Prior, augmented_gram
from leastwise.solvers.selection.space import Rules, Space

MAX_TERMS = 36
MODEL_SECONDS = 1.2e-7
"""About what one model takes."""
_TASK_TERMS = 21  # a task is about two million models, so Ctrl-C is answered between tasks
OUT, FREE, IN, KEPT = -1, 0, 1, 2  # what a task does with a term. A kept one may be redundant


def enumerate_models(
    space: Space, rules: Rules, prior: Prior, n_best: int, progress: bool
) -> Posterior:
    (gram, floors) = augmented_gram(space)
    p = space.n_columns
    needs = np.zeros(rules.n_terms, np.int64)
    for term, other in rules.pairs():
        needs[term] |= 1 << other
    owners = np.repeat(np.arange(rules.n_terms), np.diff(rules.starts))
    free = np.flatnonzero(~rules.keep & ~prior.banned)
    split = free[: max(len(free) - _TASK_TERMS, 3 if len(free) > 14 else 0)]
    df = space.total_weight - space.fit_intercept

    def visit(choices: tuple[int, ...]) -> tuple[float, Vector, Vector, Indices]:
        forced = np.select([rules.keep, prior.banned], [KEPT, OUT], FREE)
        forced[split] = choices
        A, seconds = np.zeros((2, p + 2, p + 1, p + 1))
        A[0], inclusion = gram, np.zeros(rules.n_terms)
        top = np.full(n_best, -np.inf)
        masks = np.zeros(n_best, np.int64)
        level = _visit(
            A, seconds, floors, rules.starts, owners, needs, forced, prior.by_term, prior.by_size,
            prior.g, df, inclusion, top, masks,
        )  # fmt: skip
        counter.advance()
        sums = np.concatenate([inclusion, seconds[0, :p, p], seconds[0].diagonal()])
        return level, sums, top, masks

    with Progress("Enumerating models", 2 ** len(split), progress) as counter:
        results = parallel_map(visit, list(product((OUT, IN), repeat=len(split))))
    levels, sums, tops, masks = map(np.array, zip(*results, strict=True))
    total = np.exp(levels - levels.max()) @ sums
    inclusion, mean, square = np.split(total[:-1] / total[-1], [rules.n_terms, rules.n_terms + p])
    probabilities = np.exp(tops.ravel() - levels.max()) / total[-1]
    masks = masks.ravel()
    order = [k for k in np.lexsort((masks, -probabilities))[:n_best] if tops.flat[k] > -np.inf]
    models = [
        (tuple(t for t in range(rules.n_terms) if masks[k] >> t & 1), probabilities[k])
        for k in order
    ]
    return Posterior(inclusion, mean, square, models, np.zeros(rules.n_terms))


@subroutine
def _scale(values: Vector, factorization: float) -> None:
    for i in range(len(values)):
        values[i] *= factorization


@inlined
def _list_if_likely(top: Vector, masks: Indices, log: float, mask: int) -> None:
    at = len(top) - 1
    if log > top[at]:
        while at > 0 and log > top[at - 1]:
            top[at], masks[at] = top[at - 1], masks[at - 1]
            at -= 1
        top[at], masks[at] = log, mask


@inlined
def _add_column(A: Matrix, seconds: Matrix, depth: int, j: int, pivot: float) -> None:
    """Start the child that adds column j: what it leaves of the later ones, and empty sums."""
    child, end = depth + 1, np.uint64(A.shape[1])
    for a in range(np.uint64(j + 1), end):
        ratio = A[depth, j, a] * pivot
        for c in range(a, end):
            A[child, a, c] = A[depth, a, c] - ratio * A[depth, j, c]
            seconds[child, a, c] = 0.0


@inlined
def _fold_child(
    A: Matrix, seconds: Matrix, depth: int, j: int, pivot: float, shrink: float, noise: float,
    row: Vector, image: Vector,
) -> None:  # fmt: skip
    """Add in the sums of the child that added column j, whose coefficient is row @ v plus noise."""
    child, end = depth + 1, np.uint64(len(row))
    for a in range(np.uint64(j + 1), end):
        row[a], image[a] = -A[depth, j, a] * pivot, 0.0
    row[len(row) - 1] *= -shrink
    square = shrink * noise * pivot
    for a in range(np.uint64(j + 1), end):
        total = image[a] + seconds[child, a, a] * row[a]
        seconds[depth, a, a] += seconds[child, a, a]
        for c in range(a + np.uint64(1), end):
            value = seconds[child, a, c]
            total += value * row[c]
            image[c] += value * row[a]
            seconds[depth, a, c] += value
        seconds[depth, j, a] += total
        square += total * row[a]
    seconds[depth, j, j] += square


@allocating_kernel
def _visit(
    A: Matrix, seconds: Matrix, floors: Vector, starts: Indices, owners: Indices, needs: Indices,
    forced: Indices, by_term: Vector, by_size: Vector, g: float, df: float, inclusion: Vector,
    top: Vector, masks: Indices,
) -> float:  # fmt: skip
    """Sum over models, with weights relative to the log level that is returned.

    The upper triangle of `seconds[depth]` sums weight * outer(v, v) over a node's subtree, where v
    is the later coefficients followed by 1. `noise[depth]` sums weight * E[sigma²].
    """
    p = len(floors)
    shrink = g / (1 + g)
    charge = np.log1p(g) / 2
    barrier = np.zeros(p + 1, np.intp)  # one past the first column from j on that must be added
    barrier[p] = p + 1
    for j in range(p - 1, -1, -1):
        barrier[j] = j + 1 if forced[owners[j]] >= IN and starts[owners[j]] == j else barrier[j + 1]
    row, image = np.zeros(p + 1), np.zeros(p + 1)

    # At each depth: the columns still to try; the column that led there; and the model so far.
    following = np.zeros(p + 2, np.intp)
    stops = np.zeros(p + 2, np.intp)
    columns = np.zeros(p + 2, np.intp)
    pivots = np.zeros(p + 2)
    chosen = np.zeros(p + 2, np.intp)
    sizes = np.zeros(p + 2, np.intp)
    logs, noise = np.zeros(p + 2), np.zeros(p + 2)
    adds_rank = np.zeros(p + 2, np.bool_)

    depth = 0
    level = -1e300
    start = 0
    fresh = True
    while True:
        if fresh:  # the node just made has the columns from `start` on left to choose
            fresh = False
            following[depth] = start
            stops[depth] = min(barrier[start], p)
            if start < p and starts[owners[start]] != start:  # its term has more columns
                stops[depth] = start + 1
            elif depth > 0 and not adds_rank[depth] and forced[owners[start - 1]] != KEPT:
                stops[depth] = start
            elif barrier[start] > p:  # it is a model
                left = max(A[depth, p, p], 0.0)
                log = logs[depth] + by_size[sizes[depth]] - df / 2 * np.log(1 + g * left)
                if log > level + 200:
                    fade, level = np.exp(level - log), log
                    _scale(seconds[: depth + 1].ravel(), fade)
                    _scale(noise, fade)
                    _scale(inclusion, fade)
                weight = np.exp(log - level) if log > level - 300 else 0.0
                seconds[depth, p, p] = weight
                noise[depth] = weight * (1 - shrink * (1 - left)) / (df - 2)
                _list_if_likely(top, masks, log, chosen[depth])
        j = following[depth]
        if j < stops[depth]:
            term, child = owners[j], depth + 1
            first = starts[term] == j
            following[depth] = starts[term + 1]
            if first and (forced[term] == OUT or needs[term] & ~chosen[depth]):
                continue
            independent = A[depth, j, j] > floors[j]
            columns[child] = j
            pivots[child] = 1.0 / A[depth, j, j] if independent else 0.0
            _add_column(A, seconds, depth, j, pivots[child])
            chosen[child] = chosen[depth] | 1 << term
            sizes[child] = sizes[depth] + first
            logs[child] = logs[depth] + (by_term[term] if first else 0.0) - charge * independent
            adds_rank[child] = independent or (adds_rank[depth] and not first)
            noise[child] = 0.0
            depth, start, fresh = child, j + 1, True
            continue
        if depth == 0:
            return level
        child, depth = depth, depth - 1
        if seconds[child, p, p] > 0.0:
            j = columns[child]
            _fold_child(A, seconds, depth, j, pivots[child], shrink, noise[child], row, image)
            noise[depth] += noise[child]
            if starts[owners[j]] == j:
                inclusion[owners[j]] += seconds[child, p, p]
