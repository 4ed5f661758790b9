"""An approximate Cholesky factor of the equations of two factors.

Take the levels for the nodes of a graph, and each row for an edge. With the signs of one factor
reversed, the equations are that graph's Laplacian. To eliminate a node exactly would join all its
neighbours to one another. A random tree among them, with the same mean, takes their place, so the
edges never multiply. This is the approximate elimination of Kyng and Sachdeva.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.core.jit import allocating_kernel, kernel, subroutine
from leastwise.core.types import Array, Indices, Vector

_MOST_TREES = 4  # that are averaged, where a node had so many edges to each neighbour
_MODULUS, _MULTIPLIER = 2**31 - 1, 48271  # of Lehmer's random numbers


@dataclass(frozen=True)
class LaplacianFactor:
    """Column j of the unit triangle has minus `shares` in the rows `neighbours`, from its start."""

    order: Indices
    """The levels in the order of their elimination."""
    signs: Vector
    starts: Indices
    neighbours: Array
    shares: Vector
    pivots: Vector

    @classmethod
    def of(
        cls, starts: Indices, second: Array, weights: Vector, keeps_first: bool
    ) -> "LaplacianFactor":
        """Each level of the first factor has a run of rows, from `starts`, and is eliminated first.

        Unless it `keeps_first`, the factor solves for the levels of the second alone.
        """
        counts = np.bincount(second)
        shuffled = np.random.default_rng(0).permutation(len(counts))
        order = shuffled[counts[shuffled].argsort(kind="stable")]
        ranks = order.argsort().astype(np.int32)
        n_first = (len(starts) - 1) * keeps_first
        found = _eliminate(starts, ranks[second], weights, len(counts), n_first)
        signs = np.repeat([-1.0, 1.0], [n_first, len(counts)])
        return cls(np.append(np.arange(n_first), n_first + order), signs, *found)

    def solve(self, right: Vector) -> Vector:
        """The last level of each connected part of the graph is held at 0."""
        values = right[self.order] * self.signs
        _substitute(self.starts, self.neighbours, self.shares, self.pivots, values)
        solution = np.empty(len(values))
        solution[self.order] = values * self.signs
        return solution


@subroutine
def _sort_by_weight(nodes: Array, weights: Vector, count: int) -> None:
    """Shell's sort, since most nodes have few neighbours."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1
        for i in range(gap, count):
            node = nodes[i]
            weight = weights[i]
            j = i
            while j >= gap and weights[j - gap] > weight:
                nodes[j] = nodes[j - gap]
                weights[j] = weights[j - gap]
                j -= gap
            nodes[j] = node
            weights[j] = weight


@allocating_kernel
def _eliminate(
    starts: Indices, second: Array, weights: Vector, n_second: int, n_kept_first: int
) -> tuple[Indices, Array, Vector, Vector]:
    n_first = len(starts) - 1
    # An edge is in the linked list of its earlier end. Those of a node that is gone are used again.
    heads = np.full(n_second, -1, np.int32)
    links = np.empty(len(second), np.int32)
    ends = np.empty(len(second), np.int32)
    edge_weights = np.empty(len(second))
    n_edges = 0
    spare = -1
    places = np.full(n_second, -1, np.int32)
    near = np.empty(n_second, np.int32)
    near_weights = np.empty(n_second)
    tails = np.empty(n_second + 1)
    column_starts = np.zeros(n_kept_first + n_second + 1, np.intp)
    pivots = np.zeros(n_kept_first + n_second)
    neighbours = np.empty(n_second, np.int32)
    shares = np.empty(n_second)
    state = 1
    for node in range(n_first + n_second):
        count = n_seen = 0
        at = starts[node] if node < n_first else heads[node - n_first]
        while at != (starts[node + 1] if node < n_first else -1):
            if node < n_first:
                other, weight = second[at], weights[at]
                at += 1
            else:
                other, weight = ends[at], edge_weights[at]
                following = links[at]
                links[at] = spare
                spare = at
                at = following
            n_seen += 1
            if places[other] >= 0:
                near_weights[places[other]] += weight
            elif weight > 0:
                places[other] = count
                near[count] = other
                near_weights[count] = weight
                count += 1
        _sort_by_weight(near, near_weights, count)
        tails[count] = 0.0
        for k in range(count - 1, -1, -1):
            places[near[k]] = -1
            tails[k] = tails[k + 1] + near_weights[k]

        column = node - n_first + n_kept_first
        if column >= 0:
            start = column_starts[column]
            if start + count > len(shares):
                neighbours = np.concatenate((neighbours, neighbours))
                shares = np.concatenate((shares, shares))
            for k in range(count):
                neighbours[start + k] = n_kept_first + near[k]
                shares[start + k] = near_weights[k] / tails[0]
            column_starts[column + 1] = start + count
            pivots[column] = tails[0]

        n_trees = min(n_seen // max(count, 1), _MOST_TREES)
        for draw in range(n_trees * (count - 1)):  # join each neighbour to a heavier one, by weight
            k = draw // n_trees
            state = state * _MULTIPLIER % _MODULUS
            drawn = tails[k + 1] * state / _MODULUS
            low, high = k + 1, count
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if tails[middle] >= drawn else (low, middle)
            if spare < 0:
                edge = n_edges
                n_edges += 1
            else:
                edge = spare
                spare = links[edge]
            earlier = min(near[k], near[low])
            ends[edge] = max(near[k], near[low])
            edge_weights[edge] = near_weights[k] * tails[k + 1] / tails[0] / n_trees
            links[edge] = heads[earlier]
            heads[earlier] = edge
    return column_starts, neighbours, shares, pivots


@kernel
def _substitute(
    starts: Indices, neighbours: Array, shares: Vector, pivots: Vector, values: Vector
) -> None:
    for j in range(len(pivots)):
        for at in range(starts[j], starts[j + 1]):
            values[neighbours[at]] += shares[at] * values[j]
    for j in range(len(pivots) - 1, -1, -1):
        total = values[j] / pivots[j] if pivots[j] > 0 else 0.0
        for at in range(starts[j], starts[j + 1]):
            total += shares[at] * values[neighbours[at]]
        values[j] = total
