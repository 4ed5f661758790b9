"""Other codings of the same factors, and the linear maps between their coefficients.

A penalty on contrasts depends on which level is the reference, and a penalty on a column for
every level does not. So `compare` fits the second kind, and restates the result as the first.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from leastwise.core.types import AnyMatrix, Array, Mask, Matrix, Vector
from leastwise.data.encoding.encoder import Encoder
from leastwise.data.encoding.products import Product
from leastwise.data.formulas.variables import Variable


def with_levels(encoder: Encoder, levels: Mapping[int, list[str]]) -> Encoder:
    """Give the encoder with its factors' levels in another order, the reference first."""
    variables = [
        replace(variable, levels=levels[v], sums_to_zero=False) if v in levels else variable
        for v, variable in enumerate(encoder.variables)
    ]
    return replace(encoder, variables=variables)


def with_every_level(encoder: Encoder, compact: bool = False) -> Encoder:
    """Give the encoder in which each term has a column for every level.

    If `compact`, a lone factor of two levels keeps its one column. Beside an intercept, the other
    would only repeat it.
    """
    products = []
    for *_, whole in encoder.by_term():
        lone_pair = len(whole) == 1 and encoder.variables[whole[0][0]].size(True) == 2
        products.append(whole if compact and lone_pair else [(v, True) for v, _ in whole])
    return replace(encoder, products=products, margins=[])


def _kronecker(by_variable: list[AnyMatrix]) -> AnyMatrix:
    """Combine a matrix for each variable of a product. The first variable runs fastest."""
    return sp.coo_array(reduce(lambda fast, slow: sp.kron(slow, fast), by_variable))


def _assemble(pieces: list[tuple[int, int, AnyMatrix]], shape: tuple[int, int]) -> AnyMatrix:
    """Put each sparse piece at its first row and column."""
    rows = np.concatenate([row + piece.row for row, _, piece in pieces])
    columns = np.concatenate([column + piece.col for _, column, piece in pieces])
    values = np.concatenate([piece.data for _, _, piece in pieces])
    matrix = sp.csc_array((values, (rows, columns)), shape)
    matrix.eliminate_zeros()
    return matrix


def embedding(encoder: Encoder, wide: Encoder) -> AnyMatrix:
    """Give E, for which the design of `encoder` is that of `wide` times E.

    `wide` is `with_every_level(encoder)`. E also takes coefficients from `encoder` to `wide`.
    """
    pieces = []
    row = 0
    column = 0
    one = sp.coo_array(np.ones((1, 1)))

    def own_columns(variable: Variable, full: bool | None, wide_full: bool) -> AnyMatrix:
        if full is None:
            return sp.csr_array(np.ones((variable.size(True), 1)))
        return variable.contrasts(full).tocsr()[variable.size(True) - variable.size(wide_full) :]

    for products, whole in zip(encoder.by_term(), wide.products, strict=True):
        for each in products:
            coding, piece = dict(each), one
            if wide.size(whole) > 1:
                piece = _kronecker(
                    [own_columns(encoder.variables[v], coding.get(v), full) for v, full in whole]
                )
            pieces.append((row, column, piece))
            column += piece.shape[1]
        row += wide.size(whole)
    return _assemble(pieces, (row, column))


def typical_levels(wide: Encoder, unseen: Mapping[int, tuple[Mask, Vector]]) -> AnyMatrix:
    """Give the map of coefficients that lends each unseen level the mean effect of the others.

    `unseen` has, for some factors, the levels to replace and every level's share of the weight.
    """

    def averaging(v: int) -> AnyMatrix:
        if v not in unseen:
            return sp.eye_array(wide.variables[v].size(True))
        absent, shares = unseen[v]
        rows = np.flatnonzero(absent).repeat(len(shares))
        columns = np.tile(np.arange(len(shares)), absent.sum())
        seen = np.flatnonzero(~absent)
        places = np.append(seen, rows), np.append(seen, columns)
        return sp.coo_array(
            (np.append(np.ones(len(seen)), shares[columns]), places), (len(shares),) * 2
        )

    starts = np.cumsum([0, *map(wide.size, wide.products)])
    pieces, untouched = [], np.ones(starts[-1])
    for start, whole in zip(starts, wide.products, strict=False):
        # A compact column is constant where one of its two levels is unseen, and so has no effect.
        if any(v in unseen and full for v, full in whole):
            pieces.append((start, start, _kronecker([averaging(v) for v, _ in whole])))
            untouched[start : start + wide.size(whole)] = 0.0
    return _assemble([*pieces, (0, 0, sp.diags_array(untouched).tocoo())], (starts[-1],) * 2)


class Restatement:
    """The map from models under one coding of some terms to the same models under another.

    Both designs are written in one basis, the products of numbers and of levels other than the
    first. The target's columns are independent, so they give each model in just one way.
    """

    def __init__(self, source: Encoder, target: Encoder, intercept: bool) -> None:
        self._first = {v: each.levels[0] for v, each in enumerate(target.variables) if each.levels}
        self._basis: dict[frozenset[Any], int] = {frozenset(): 0} if intercept else {}
        self._intercept = intercept
        self._target = self._in_basis(target)
        self._source = self._in_basis(source)
        self._solve = splu(self._target).solve

    def models(self, coefs: Array, intercepts: Any) -> tuple[Array, Array]:
        """Restate coefficients, whose last axis runs over the columns, and their intercepts."""
        flat = coefs.reshape(-1, coefs.shape[-1])
        skip = int(self._intercept)
        found = self._solve(self._source[:, skip:] @ flat.T).T
        shift = found[:, 0].reshape(coefs.shape[:-1]) if self._intercept else 0.0
        return found[:, skip:].reshape(*coefs.shape[:-1], -1) + 0.0, intercepts + shift

    def rows(self, rows: Matrix) -> Matrix:
        """Restate rows of the design, or means of them, in a model with an intercept."""
        known = np.column_stack([np.ones(len(rows)), rows])
        normal = splu(sp.csc_array(self._source @ self._source.T))
        return np.asarray((self._target.T @ normal.solve(self._source @ known.T)).T[:, 1:])

    def _in_basis(self, encoder: Encoder) -> AnyMatrix:
        columns = [[(frozenset[Any](), 1.0)]] * self._intercept
        columns += [column for each in encoder.products for column in self._columns(encoder, each)]
        entries = [
            (self._basis.setdefault(key, len(self._basis)), j, value)
            for j, column in enumerate(columns)
            for key, value in column
        ]
        rows, places, values = zip(*entries, strict=True)
        return sp.csc_array((values, (rows, places)), (len(self._basis), len(columns)))

    def _columns(
        self, encoder: Encoder, factors: Product
    ) -> Iterator[list[tuple[frozenset[Any], float]]]:
        """Give each column of a product as a sum of basis columns, each with its multiplier."""
        parts = [self._parts(v, encoder.variables[v], full) for v, full in reversed(factors)]
        for sums in product(*parts):
            yield [
                (frozenset(key for key, _ in picked if key), prod(value for _, value in picked))
                for picked in product(*sums)
            ]

    def _parts(self, v: int, variable: Variable, full: bool) -> list[list[tuple[Any, float]]]:
        """Do so for the columns of one variable. The key None stands for the constant."""
        if variable.levels is None or not variable.is_factor:
            return [[((v, k), 1.0)] for k in range(variable.width)]
        contrasts, parts = variable.contrasts(full), []
        for start, stop in zip(contrasts.indptr, contrasts.indptr[1:], strict=False):
            levels = (variable.levels[k] for k in contrasts.indices[start:stop])
            values = dict(zip(levels, contrasts.data[start:stop], strict=True))
            constant = values.get(self._first[v], 0.0)
            if constant:
                values = {level: values.get(level, 0.0) - constant for level in variable.levels}
            pairs = [(None, constant), *(((v, level), value) for level, value in values.items())]
            parts.append([(key, value) for key, value in pairs if value])
        return parts
