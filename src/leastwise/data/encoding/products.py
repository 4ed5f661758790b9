"""Multiply variables that have been read into the blocks of a design."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from leastwise.core.design import Block, Coded, Dense, Design, Sparse
from leastwise.core.types import Array, Indices
from leastwise.data.columns.arrays import as_design
from leastwise.data.formulas.variables import Variable

Product = list[tuple[int, bool]]
"""Variables by position, each with whether it has a column for every level."""


def multiplied_out(
    variables: Sequence[Variable], products: Sequence[Product], sizes: list[int],
    is_mostly_zeros: bool, read: list[Array],
) -> Design:  # fmt: skip
    """A factor is `read` as codes, or as a matrix with each row's mixture of levels."""
    n = len(read[0])
    kinds = [_kind(variables, each, read) if is_mostly_zeros else Dense for each in products]
    blocks: list[Block] = []
    places: list[Indices] = []
    for kind in dict.fromkeys(kinds):
        members = [k for k, each in enumerate(kinds) if each is kind]
        starts = np.cumsum([0, *(sizes[k] for k in members)]).tolist()
        width = starts[-1]
        dense = np.zeros((n * (kind is Dense), width), order="F")
        pieces = []
        for k, start in zip(members, starts, strict=False):
            values, columns = _entries(variables, products[k], read)
            if kind is Coded:
                pieces.append(np.where(values[:, 0] != 0, start + columns[:, 0], width))
            elif kind is Sparse:
                rows, at = np.nonzero(values)
                pieces.append(
                    sp.csc_array((values[rows, at], (rows, columns[rows, at])), (n, sizes[k]))
                )
            elif all(read[v].ndim == 2 for v, _ in products[k]):
                dense[:, start : start + sizes[k]] = values
            else:
                np.put_along_axis(dense[:, start : start + sizes[k]], columns, values, axis=1)
        if kind is Coded:
            blocks.append(Coded(np.array(pieces, np.uint32), width))
        elif kind is Sparse:
            blocks.append(Sparse(as_design(sp.hstack(pieces, format="csc"))))
        else:
            blocks.append(Dense(dense))
        places.append(np.flatnonzero(np.repeat([each is kind for each in kinds], sizes)))
    return Design(blocks, places)


def _kind(variables: Sequence[Variable], product: Product, read: list[Array]) -> type[Block]:
    """Levels and their cells are codes. A factor times a number is sparse."""
    if all(variables[v].levels is None for v, _ in product):
        return Dense
    are_codes = (
        read[v].ndim == 1 and (full or not variables[v].sums_to_zero) for v, full in product
    )
    return Coded if all(are_codes) else Sparse


def _entries(
    variables: Sequence[Variable], product: Product, read: list[Array]
) -> tuple[Array, Array]:
    """Give each row's values in a product, and their columns. The first variable runs fastest."""
    n = len(read[0])
    values = np.ones((n, 1))
    columns = np.zeros((n, 1), np.intp)
    stride = 1
    for v, full in product:
        variable, cells = variables[v], read[v]
        size = variable.size(full)
        if variable.levels is not None and cells.ndim == 2:
            cells = cells @ variable.contrasts(full)
        elif variable.sums_to_zero and not full:
            cells = variable.contrasts(full).tocsr()[cells].toarray()
        if cells.ndim == 2:
            values = (cells[:, :, None] * values[:, None]).reshape(n, -1)
            columns = (stride * np.arange(size)[:, None] + columns[:, None]).reshape(n, -1)
        else:
            codes = cells[:, None] - (variable.size(True) - size)
            values = values * (codes >= 0)
            columns = columns + stride * np.maximum(codes, 0)
        stride *= size
    return values, columns
