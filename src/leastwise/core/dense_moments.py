"""The moments of a dense design in any layout, with no copy of it."""

import numpy as np

from leastwise.core.blas import add_cross_products
from leastwise.core.jit import kernel
from leastwise.core.moments import Moments
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Array, Indices, Matrix, Vector

BLOCK_ROWS = 1024


def take_rows(X: Array, index: Indices) -> Array:
    """Give `X[index]` in X's own memory order, as a view where the rows are consecutive."""
    if len(index) and (np.diff(index) == 1).all():
        return X[index[0] : index[-1] + 1]
    return X.T.take(index, axis=1).T if X.flags.f_contiguous else X[index]


def shifted_block(X: Array, Y: Matrix, index: Indices, origin: Vector, buffer: Vector) -> Matrix:
    """Write the rows `[X[index], Y] - origin` into `buffer`, in X's memory order."""
    p = X.shape[1]
    flat = buffer[: len(index) * len(origin)]
    by_column = abs(X.strides[0]) < abs(X.strides[1])
    block = flat.reshape(len(origin), -1).T if by_column else flat.reshape(-1, len(origin))
    np.subtract(take_rows(X, index), origin[:p], out=block[:, :p])
    np.subtract(Y, origin[p:], out=block[:, p:])
    return block


def dense_moments(X: Array, index: Indices, Y: Matrix, weights: Vector) -> Moments:
    """Sum the moments of `[X[index], Y]` in one pass, a cache-sized block of rows at a time."""
    n, width = len(index), X.shape[1] + Y.shape[1]
    heaviest = weights.argmax()
    origin = np.concatenate([X[index[heaviest]], Y[heaviest]], dtype=np.float64)
    blocks = spans(n, -(-n // BLOCK_ROWS))

    def add_up(shard: slice) -> Moments:
        mine = blocks[shard]
        buffer = np.empty(min(n, BLOCK_ROWS) * width)
        lower, means = np.zeros((width, width)), np.zeros((len(mine), width))
        totals = np.array([weights[rows].sum() for rows in mine])
        for rows, mean, total in zip(mine, means, totals, strict=True):
            block = shifted_block(X, Y[rows], index[rows], origin, buffer)
            np.matmul(weights[rows] / total, block, out=mean)
            if block.flags.c_contiguous:
                _centre(block, np.sqrt(weights[rows]), mean, False)
            else:
                _centre(block.T, np.sqrt(weights[rows]), mean, True)
            add_cross_products(block, lower)
        remainder = totals @ means / totals.sum()
        add_cross_products((means - remainder) * np.sqrt(totals)[:, None], lower)
        _mirror(lower)
        return Moments(float(totals.sum()), origin, remainder, lower)

    # Each shard holds a matrix of its own, so there are fewer of them where it is large.
    shards = shares(len(blocks), n * width * (1 + width / 40))
    if len(shards) > 2 and n < 24 * width * len(shards):
        shards = spans(len(blocks), 2)
    return Moments.merge(parallel_map(add_up, shards))


@kernel
def _centre(block: Matrix, root_weights: Vector, mean: Vector, transposed: bool) -> None:
    for a in range(block.shape[0]):
        if transposed:
            for b in range(block.shape[1]):
                block[a, b] = (block[a, b] - mean[a]) * root_weights[b]
        else:
            for b in range(block.shape[1]):
                block[a, b] = (block[a, b] - mean[b]) * root_weights[a]


@kernel
def _mirror(lower: Matrix) -> None:
    for i in range(len(lower)):
        for j in range(i):
            lower[j, i] = lower[i, j]
