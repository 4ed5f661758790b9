"""Anderson extrapolation: the mix of an iteration's last points that has the shortest step."""

import numpy as np

from leastwise.core.jit import kernel
from leastwise.core.types import Matrix, Vector


@kernel
def solve_mix(iterates: Matrix, metric: Vector, system: Matrix, mix: Vector) -> None:
    """Write into `mix` the weights, of sum 1, of all the iterates but the first.

    They make the shortest mix of the steps between iterates. A step's squared length is its
    leading squares times `metric`. `system` is scratch space. Dependent steps may give NaN.
    """
    count = len(mix)
    for a in range(count):
        mix[a] = 1.0
        for b in range(a + 1):
            total = 0.0
            for j in range(len(metric)):
                first = iterates[a + 1, j] - iterates[a, j]
                total += first * (iterates[b + 1, j] - iterates[b, j]) * metric[j]
            system[a, b] = system[b, a] = total * (1 + 1e-12 * (a == b))
    for a in range(count):  # Gauss-Jordan: the matrix is positive definite
        for b in range(count):
            ratio = system[b, a] / system[a, a] * (a != b)
            mix[b] -= ratio * mix[a]
            for c in range(count):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(count):
        mix[a] /= system[a, a]
        total += mix[a]
    for a in range(count):
        mix[a] /= total


def extrapolated(history: list[Vector], metric: Vector) -> Vector:
    """Give the best mix of some iterates or, where rounding leaves none, the last."""
    iterates = np.array(history)
    count = len(history) - 1
    mix = np.empty(count)
    solve_mix(iterates, metric, np.empty((count, count)), mix)
    if not np.abs(mix).max() < 1e12:
        return history[-1]
    return np.asarray(history[-1] + mix[:-1] @ (iterates[1:-1] - history[-1]))
