"""The posterior by Metropolis chains that flip one term, or swap one for another."""

import numpy as np

from leastwise.core.errors import ConvergenceWarning, warn
from leastwise.core.jit import allocating_kernel, subroutine
from leastwise.core.progress import Progress
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.core.types import Array, Indices, Mask, Matrix, Vector
from leastwise.solvers.selection.add_tree import refit
from leastwise.solvers.selection.bayes import Posterior, Prior, augmented_gram
from leastwise.solvers.selection.space import Rules, Space

N_CHAINS = 4
_BATCHES, _WARM_UP = 20, 4  # of each chain. The spread of batch means gives the errors


class SamplingWarning(ConvergenceWarning):
    """The chains disagree."""


def step_seconds(rank: int) -> float:
    """Give about what one step of every chain takes."""
    return N_CHAINS * (5e-7 + 5e-11 * rank**3)


def sample_models(
    space: Space, rules: Rules, prior: Prior, n_best: int, n_steps: int, rng: np.random.Generator,
    progress: bool, names: list[str],
) -> Posterior:  # fmt: skip
    (gram, floors) = augmented_gram(space)
    p = space.n_columns
    free = np.flatnonzero(~rules.keep & ~prior.banned)
    length = -(-n_steps // _BATCHES)
    model = gram, floors, rules.starts, rules.pairs(), rules.keep, prior.by_term, prior.by_size
    df = space.total_weight - space.fit_intercept
    side = min(space.rank, p) + 1

    def chain(generator: np.random.Generator) -> tuple[Matrix, list[tuple[Array, Indices]]]:
        chosen = rules.keep.copy()
        sums = np.zeros((_WARM_UP + _BATCHES, 3, p))
        L, visits = np.zeros((side + 1, side + 1)), []
        for batch, total in enumerate(sums):
            for start in range(0, length, 4096):
                checkpoint()
                draws = generator.random((min(4096, length - start), 4))
                if batch == start == 0:  # accept any first few moves, so that chains start apart
                    draws[: min(len(free), 20), 3] = 0.0
                states = np.empty((len(draws) + 1, rules.n_terms), np.bool_)
                stays = np.zeros(len(states), np.intp)
                means = total[1].copy()
                count = _run(*model, prior.g, df, free, draws, chosen, L, total, states, stays)
                if space.factorization is not None and space.rank < p and space.total > 0:
                    # Some subsets of dependent columns are nearly singular, and need QR.
                    fits = stays[:count] @ refit(space, rules, states[:count])[2]
                    total[1] = means + prior.g / (1 + prior.g) * fits / space.stats.target_norm
                if batch >= _WARM_UP:
                    visits.append((np.packbits(states[:count], axis=1), stays[:count].copy()))
            counter.advance()
        return sums[_WARM_UP:] / length, visits

    with Progress("Sampling models", N_CHAINS * (_WARM_UP + _BATCHES), progress) as counter:
        results = parallel_map(chain, rng.spawn(N_CHAINS))
    sums = np.array([sums for sums, _ in results])
    total = N_CHAINS * _BATCHES * length
    inclusion, mean, square = sums.mean(axis=(0, 1))
    errors = _errors(sums[:, :, 0, : rules.n_terms], total / 2 / max(len(free), 1), free, names)
    states, stays = map(
        np.concatenate, zip(*(v for _, visits in results for v in visits), strict=True)
    )
    _, first, which = np.unique(states.view(f"V{states.shape[1]}")[:, 0], True, True)
    shares = np.bincount(which, stays) / total
    models = [
        (tuple(np.unpackbits(states[first[k]]).nonzero()[0].tolist()), float(shares[k]))
        for k in np.lexsort((first, -shares))[:n_best]
    ]
    return Posterior(inclusion[: rules.n_terms], mean, square, models, errors)


def _errors(batches: Matrix, n_flips: float, free: Indices, names: list[str]) -> Vector:
    """Give standard errors from batch means (chain, batch, term), and warn if chains disagree."""
    chains = batches.mean(axis=1)
    within = np.sqrt(batches.var(axis=1, ddof=1).mean(axis=0) / _BATCHES)
    between = chains.std(axis=0, ddof=1)
    ranges = np.ptp(chains, axis=0)
    apart = (ranges > 0.2) | ((ranges > 0.05) & (between > 3 * within))
    if apart.any():
        worst = int(np.where(apart, between, 0.0).argmax())
        warn(
            f"The chains disagree: they put the inclusion probability of {names[worst]!r} anywhere "
            f"from {chains[:, worst].min():.2f} to {chains[:, worst].max():.2f}. Raise max_iter.",
            SamplingWarning,
        )
    # A term that seldom flipped has a misleadingly small spread, so its error has a floor.
    errors = np.zeros(len(between))
    share = chains.mean(axis=0)
    floor = np.sqrt(share * np.abs(1 - share) / n_flips) + 2 / n_flips
    errors[free] = np.maximum(np.maximum(within, between) / np.sqrt(N_CHAINS), floor)[free]
    return errors


@subroutine
def _factorise(
    gram: Matrix, floors: Vector, starts: Indices, keep: Mask, chosen: Mask, L: Matrix,
    columns: Indices, known: int,
) -> tuple[int, bool]:  # fmt: skip
    """Factorise the chosen columns, then the target. Give the rank, and whether every term adds.

    The first `known` rows of L belong to `columns`, and are kept for as long as those still agree.
    """
    k, p = 0, len(floors)
    for term in range(len(chosen) + 1):
        if term < len(chosen) and not chosen[term]:
            continue
        before = k
        for j in range(starts[term], starts[term + 1] if term < len(chosen) else p + 1):
            if k < known and columns[k] == j:
                k += 1
                continue
            known, left = 0, gram[j, j]
            for a in range(k):
                total = gram[j, columns[a]]
                for c in range(a):
                    total -= L[k, c] * L[a, c]
                L[k, a] = total / L[a, a]
                left -= L[k, a] * L[k, a]
            L[k, k] = np.sqrt(max(left, 0.0))
            columns[k] = j
            k += j < p and left > floors[j] and k < len(L) - 2
        if term < len(chosen) and k == before and not keep[term]:
            columns[k] = -1
            return k, False
    return k, True


@subroutine
def _accumulate(
    L: Matrix, columns: Indices, k: int, g: float, df: float, weight: float, total: Matrix,
    work: Vector,
) -> None:  # fmt: skip
    """Add a model's posterior moments, which column i of the inverse of L gives for its i-th."""
    shrink = g / (1 + g)
    noise = shrink * (1 - shrink * (1 - L[k, k] ** 2)) / (df - 2)
    for i in range(k):
        mean = variance = 0.0
        for a in range(i, k):
            value = 1.0 * (a == i)
            for c in range(np.uint64(i), np.uint64(a)):
                value -= L[a, c] * work[c]
            work[a] = value / L[a, a]
            mean = mean + shrink * work[a] * L[k, a]
            variance = variance + work[a] * work[a]
        total[1, columns[i]] += weight * mean
        total[2, columns[i]] += weight * (mean * mean + noise * variance)


@subroutine
def _log_prior(chosen: Mask, pairs: Indices, by_term: Vector, by_size: Vector) -> float:
    for k in range(len(pairs)):
        if chosen[pairs[k, 0]] and not chosen[pairs[k, 1]]:
            return -np.inf
    log, size = 0.0, 0
    for term in range(len(chosen)):
        if chosen[term]:
            log += by_term[term]
            size += 1
    return float(log + by_size[size])


@subroutine
def _log_evidence(L: Matrix, rank: int, g: float, df: float) -> float:
    return float(-rank / 2 * np.log1p(g) - df / 2 * np.log1p(g * L[rank, rank] ** 2))


@subroutine
def _note_state(chosen: Mask, keep: Mask, state: Mask, inside: Indices) -> int:
    """Copy the model to `state`. List and count the terms that a swap may take out of it."""
    count = 0
    for term in range(len(chosen)):
        state[term], inside[count] = chosen[term], term
        count += chosen[term] and not keep[term]
    return count


@allocating_kernel
def _run(
    gram: Matrix, floors: Vector, starts: Indices, pairs: Indices, keep: Mask, by_term: Vector,
    by_size: Vector, g: float, df: float, free: Indices, draws: Matrix, chosen: Mask, L: Matrix,
    total: Matrix, states: Mask, stays: Indices,
) -> int:  # fmt: skip
    """Take a step for each row of uniform draws. List the states, and how long each lasted."""
    columns = np.zeros(len(L), np.intp)
    work = np.empty(len(L))
    inside = np.empty(len(free) + 1, np.intp)
    rank, _ = _factorise(gram, floors, starts, keep, chosen, L, columns, 0)
    current = _log_prior(chosen, pairs, by_term, by_size) + _log_evidence(L, rank, g, df)
    n_inside = _note_state(chosen, keep, states[0], inside)
    count = 1
    for step in range(len(draws)):
        which = draws[step, 0]
        kind = draws[step, 1]
        partner = draws[step, 2]
        luck = draws[step, 3]
        stays[count - 1] += 1
        if len(free) == 0:
            continue
        flipped = free[int(which * len(free))]
        dropped = -1
        if kind < 0.5:  # a swap, which keeps the size and so is symmetric
            if chosen[flipped] or n_inside == 0:
                continue
            dropped = inside[int(partner * n_inside)]
            chosen[dropped] = False
        chosen[flipped] = not chosen[flipped]
        log = _log_prior(chosen, pairs, by_term, by_size)
        if log > -np.inf:
            rank, valid = _factorise(gram, floors, starts, keep, chosen, L, columns, rank)
            log = log + _log_evidence(L, rank, g, df) if valid else -np.inf
        if log > -np.inf and luck < np.exp(min(log - current, 0.0)):
            current = log
            n_inside = _note_state(chosen, keep, states[count], inside)
            count += 1
        else:
            chosen[flipped] = not chosen[flipped]
            if dropped >= 0:
                chosen[dropped] = True
    for s in range(count):
        rank, _ = _factorise(gram, floors, starts, keep, states[s], L, columns, rank)
        _accumulate(L, columns, rank, g, df, 1.0 * stays[s], total, work)
        for term in range(len(chosen)):
            total[0, term] += stays[s] * states[s, term]
    return count
