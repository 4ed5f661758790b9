"""The moments of a dense design in any layout, with no copy of it."""

import numpy as np

from leastwise.core.blas import add_cross_products
from leastwise.core.jit import kernel
from leastwise.core.moments import Moments
from leastwise.core.threads import parallel_map, shares, spans
from leastwise.core.types import Array, Indices, Matrix, Vector

BLOCK_ROWS = 1024


def _consecutive(index: Indices) -> bool:
    spanned = len(index) > 0 and index[-1] - index[0] == len(index) - 1
    return bool(spanned and (index[1:] > index[:-1]).all())


def take_rows(X: Array, index: Indices) -> Array:
    """Give `X[index]` in X's own memory order, as a view where the rows are consecutive."""
    if _consecutive(index):
        return X[index[0] : index[-1] + 1]
    return X.T.take(index, axis=1).T if X.flags.f_contiguous else X[index]


def read_only(array: Array) -> Array:
    """Give a view that cannot be written, so that one compiled kernel serves every input."""
    view = array.view()
    view.flags.writeable = False
    return view


def in_place(X: Array, index: Indices) -> tuple[Array, int, bool]:
    """Give a contiguous array in which the rows `X[index]` run on from some start.

    It is X itself where that is possible, and is transposed if the last value is True.
    """
    whole = (X.flags.c_contiguous or X.flags.f_contiguous) and _consecutive(index)
    source = X if whole else take_rows(X, index)
    transposed = abs(X.strides[0]) < abs(X.strides[1])
    contiguous = np.ascontiguousarray(source.T if transposed else source)
    return read_only(contiguous), int(index[0]) if whole else 0, transposed


def dense_moments(X: Array, index: Indices, Y: Matrix, weights: Vector) -> Moments:
    """Sum the moments of `[X[index], Y]` in one pass, a cache-sized block of rows at a time."""
    n, width = len(index), X.shape[1] + Y.shape[1]
    heaviest = weights.argmax()
    origin = np.concatenate([X[index[heaviest]], Y[heaviest]], dtype=np.float64)
    blocks = spans(n, -(-n // (BLOCK_ROWS if width > 200 else BLOCK_ROWS // 2 * (200 // width))))
    Y = np.ascontiguousarray(Y)
    root_weights = np.sqrt(weights)

    def add_up(shard: slice) -> Moments:
        mine = blocks[shard]
        buffer = np.empty((blocks[0].stop + 1) * width)
        lower = np.zeros((width, width))
        means = np.zeros((len(mine), width))
        totals = np.array([weights[rows].sum() for rows in mine])
        for rows, mean, total in zip(mine, means, totals, strict=True):
            source, start, transposed = in_place(X, index[rows])
            block = buffer[: (rows.stop - rows.start) * width]
            block = block.reshape(width, -1) if transposed else block.reshape(-1, width)
            centre = _centre_columns if transposed else _centre_rows
            centre(source, start, Y[rows], origin, root_weights[rows], total, block, mean)
            add_cross_products(block.T if transposed else block, lower)
        remainder = totals @ means / totals.sum()
        add_cross_products((means - remainder) * np.sqrt(totals)[:, None], lower)
        _mirror(lower)
        return Moments(float(totals.sum()), origin, remainder, lower)

    # Each shard holds a matrix of its own, so there are fewer of them where it is large.
    shards = shares(len(blocks), n * width * (1 + width / 40))
    if len(shards) > 2:
        shards = spans(len(blocks), min(len(shards), max(n // (24 * width), 1) * 2))
    return Moments.merge(parallel_map(add_up, shards))


@kernel
def _centre_columns(
    X: Array, start: int, Y: Matrix, origin: Vector, root: Vector, total: float, block: Matrix,
    mean: Vector,
) -> None:  # fmt: skip
    """Write rows of [X, Y], centred and weighted, into a block, and note their mean - origin."""
    for j in range(len(block)):
        out = block[j]
        shift = origin[j]
        moment = 0.0
        if j < len(X):
            column = X[j, start:]
            for i in range(len(root)):
                out[i] = (column[i] - shift) * root[i]
                moment += out[i] * root[i]
        else:
            for i in range(len(root)):
                out[i] = (Y[i, j - len(X)] - shift) * root[i]
                moment += out[i] * root[i]
        mean[j] = centre = moment / total
        for i in range(len(root)):
            out[i] -= centre * root[i]


@kernel
def _centre_rows(
    X: Array, start: int, Y: Matrix, origin: Vector, root: Vector, total: float, block: Matrix,
    mean: Vector,
) -> None:  # fmt: skip
    """Do as `_centre_columns` does, where X and the block hold a row together."""
    p = X.shape[1]
    for i in range(len(block)):
        share = root[i] * root[i] / total
        for j in range(p):
            block[i, j] = X[start + i, j] - origin[j]
        for k in range(Y.shape[1]):
            block[i, p + k] = Y[i, k] - origin[p + k]
        for j in range(len(mean)):
            mean[j] += share * block[i, j]
    for i in range(len(block)):
        weight = root[i]
        for j in range(len(mean)):
            block[i, j] = (block[i, j] - mean[j]) * weight


@kernel
def _mirror(lower: Matrix) -> None:
    for i in range(len(lower)):
        for j in range(i):
            lower[j, i] = lower[i, j]
