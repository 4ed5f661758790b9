"""Take from some columns what the levels of several factors explain.

The factor with the most levels is eliminated exactly, and conjugate gradients solve for the others.
Each level's weight preconditions them, which is cheapest where the factors are well connected.
Where that proves slow, approximate Cholesky factors of each two factors take its place.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from leastwise.core.design import Coded
from leastwise.core.jit import kernel
from leastwise.core.threads import checkpoint, parallel_map
from leastwise.core.types import Array, Indices, Matrix, Vector, reciprocal
from leastwise.solvers.absorbing.laplacian import LaplacianFactor

TOLERANCE = 1e-10
_ROUNDING = 1e-13  # of a column's length: no residual can be known better
_FEW_LEVELS = 32  # so few slow conjugate gradients by a few steps at most
_TRIAL_STEPS, _SLOW = 5, 0.5  # after so many steps, each must cut the error to this, on average
_MOST_STEPS, _MOST_ROUNDS = 1000, 4
_BLOCK = 1024  # rows
_NO_VALUES = np.empty(0)


class Projection(NamedTuple):
    """Each field has a row, or an entry, for each column."""

    residuals: Matrix
    effects: Matrix
    """Of the levels of each factor in turn."""
    errors: Vector
    """The residual of the normal equations, over the length of what is left of the column."""
    n_steps: int


class Absorber:
    """The rows must be sorted by the first factor, and every level must have a row."""

    def __init__(self, factors: Sequence[Indices]) -> None:
        self.sizes = [int(codes.max()) + 1 for codes in factors]
        self._starts = np.append(0, np.bincount(factors[0]).cumsum())
        self._edges = np.cumsum([0, *self.sizes[1:]])
        codes = np.empty((len(factors) - 1, len(factors[0])), np.uint32)
        for k, each in enumerate(factors[1:]):
            np.add(each, self._edges[k], codes[k], casting="unsafe")
        self._others = Coded(codes, int(self._edges[-1]))
        self._longest = max(int(np.diff(self._starts).max()), _BLOCK)
        self._large = [k for k, size in enumerate(self.sizes[1:]) if size > _FEW_LEVELS]
        self._is_slow = False

    def project(
        self, columns: Sequence[Vector], weights: Vector, tolerance: float = TOLERANCE,
        start: Matrix | None = None,
    ) -> Projection:  # fmt: skip
        """`start` has a guess at each column's effects."""
        residuals = np.empty((len(columns), len(weights)))
        effects = np.zeros((len(columns), sum(self.sizes))) if start is None else start.copy()
        scales = reciprocal(self._others.rmatvec(weights[None])[0])
        pairs = self._factorised(weights) if self._is_slow else []
        preconditioner = _Preconditioner(scales, pairs)

        def solve(j: int) -> tuple[float, int]:
            found = residuals[j], effects[j]
            return self._solve(columns[j], weights, *found, preconditioner, tolerance)

        errors, steps = np.array(parallel_map(solve, range(len(columns)))).T
        if errors.max() > tolerance and self._large and not self._is_slow:
            self._is_slow = True
            again = self.project(columns, weights, tolerance, effects)
            return again._replace(n_steps=again.n_steps + int(steps.max()))
        return Projection(residuals, effects, errors, int(steps.max()))

    def _factorised(self, weights: Vector) -> list[tuple[Indices, LaplacianFactor]]:
        """Factorise each two large factors, and give the places of their levels."""
        edges = self._edges
        codes = {k: self._others.codes[k] - np.uint32(edges[k]) for k in self._large}
        places = {k: np.arange(edges[k], edges[k + 1]) for k in self._large}

        def factorise(pair: tuple[int, int]) -> tuple[Indices, LaplacianFactor]:
            j, k = pair
            if j < 0:
                return places[k], LaplacianFactor.of(self._starts, codes[k], weights, False)
            order = codes[j].argsort(kind="stable")
            starts = np.append(0, np.bincount(codes[j]).cumsum())
            factor = LaplacianFactor.of(starts, codes[k][order], weights[order], True)
            return np.append(places[j], places[k]), factor

        return parallel_map(factorise, list(combinations([-1, *self._large], 2)))

    def _solve(
        self, values: Vector, weights: Vector, residuals: Vector, effects: Vector,
        preconditioner: "_Preconditioner", tolerance: float,
    ) -> tuple[float, int]:  # fmt: skip
        """Fill in one column's residuals and effects. The error is measured on those."""
        means, coef = np.split(effects, self.sizes[:1])
        rows = self._starts, self._others.codes, weights
        scratch = np.empty(self._longest)
        may_give_up = bool(self._large) and not self._is_slow
        n_steps = 0
        for round_ in range(_MOST_ROUNDS + 1):
            sums = np.zeros(len(coef))
            left, whole = _sweep(*rows, values, coef, means, residuals, sums)
            floor = _ROUNDING**2 * whole
            length = np.sqrt(max(left, floor / tolerance**2)) or 1.0
            least_left = 1e-6 * left  # below this, its running value is only rounding
            direction = preconditioner.times(sums)
            first = size = float(sums @ direction)
            error = float(np.sqrt(size) / length)
            if error <= tolerance or round_ == _MOST_ROUNDS:
                break
            for step in range(1, _MOST_STEPS + 1):
                checkpoint()
                change = np.zeros(len(coef))
                curvature, _ = _sweep(*rows, _NO_VALUES, direction, means, scratch, change)
                if curvature <= 0:
                    break
                coef += size / curvature * direction
                sums += size / curvature * change
                left -= size**2 / curvature
                preconditioned = preconditioner.times(sums)
                size, before = float(sums @ preconditioned), size
                direction = preconditioned + size / before * direction
                n_steps += 1
                if 4 * size <= max(tolerance**2 * max(left, least_left), floor):
                    break
                if may_give_up and step >= _TRIAL_STEPS and size > first * _SLOW ** (2 * step):
                    return np.inf, n_steps
        return error, n_steps


class _Preconditioner(NamedTuple):
    scales: Vector
    pairs: list[tuple[Indices, LaplacianFactor]]

    def times(self, sums: Vector) -> Vector:
        product = self.scales * sums
        for places, _ in self.pairs:
            product[places] = 0.0
        for places, factor in self.pairs:
            product[places] += factor.solve(sums[places])
        return product


@kernel
def _sweep(
    starts: Indices, codes: Array, weights: Vector, values: Vector, coef: Vector, means: Vector,
    residuals: Vector, sums: Vector,
) -> tuple[float, float]:  # fmt: skip
    """Take `coef` off the values, and then the `means` of the first factor. Sum the rest by level.

    Give the weighted squares of the residuals, and of what made them. If there are no values they
    count as 0, and `residuals` need only hold one block.
    """
    has_values = len(values) > 0
    left = whole = 0.0
    first = 0
    while first < len(means):  # a block of whole levels stays in the cache for all its loops
        last = first + 1
        while last < len(means) and starts[last + 1] - starts[first] <= _BLOCK:
            last += 1
        start, stop = starts[first], starts[last]
        block = residuals[start:stop] if has_values else residuals[: stop - start]
        block_weights = weights[start:stop]
        if has_values:
            given = values[start:stop]
            for i in range(len(block)):
                block[i] = given[i]
                whole += block_weights[i] * given[i] * given[i]
        else:
            block[:] = 0.0
        for f in range(len(codes)):
            block_codes = codes[f, start:stop]
            for i in range(len(block)):
                block[i] -= coef[block_codes[i]]
        for level in range(first, last):
            low, high = np.uintp(starts[level] - start), np.uintp(starts[level + 1] - start)
            total = weight = 0.0
            for j in range(low, high):
                total += block_weights[j] * block[j]
                weight += block_weights[j]
            mean = total / weight if weight > 0 else 0.0
            means[level] = mean
            whole += weight * mean * mean
            for j in range(low, high):
                block[j] -= mean
        for i in range(len(block)):
            left += block_weights[i] * block[i] * block[i]
        for f in range(len(codes)):
            block_codes = codes[f, start:stop]
            for i in range(len(block)):
                sums[block_codes[i]] += block_weights[i] * block[i]
        first = last
    return left, whole
