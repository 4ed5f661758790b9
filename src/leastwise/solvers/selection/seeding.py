"""Good subsets to start an exact search from, by the sweep operator."""

import numpy as np

from leastwise.core.jit import kernel, subroutine
from leastwise.core.types import Mask, Matrix


def seeds(products: Matrix, keep: Mask, max_size: int) -> Mask:
    """Give a good subset of each size: add the best column, then swap while that helps.

    `products` is the Gram matrix of the columns and then the target.
    """
    found = np.zeros((max_size + 1, len(keep)), np.bool_)
    _seed(products.copy(), keep, found)
    return found[keep.sum() :]


@subroutine
def _sweep(A: Matrix, j: int, inside: Mask) -> None:
    """Move a column in or out. Inside, A holds minus the inverse, and the coefficients."""
    pivot = 1.0 / A[j, j]
    sign = -1.0 if inside[j] else 1.0
    for a in range(len(A)):
        if a != j:
            ratio = A[a, j] * pivot
            row = A[a]
            other = A[j]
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
                    cost = -(A[p, i] ** 2) / A[i, i]
                    pivot = 1.0 / A[i, i]
                    for j in range(p):
                        if inside[j]:
                            continue
                        ratio = A[i, j] * pivot
                        gain = (A[p, j] - ratio * A[p, i]) ** 2 / (A[j, j] - ratio * A[i, j]) - cost
                        if gain > most:
                            out, best, most = i, j, gain
            if out < 0:
                break
            _sweep(A, out, inside)
            _sweep(A, best, inside)
