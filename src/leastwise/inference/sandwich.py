"""Leverage, and covariances that do not assume equal or independent errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from leastwise.core.errors import InputError
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import AnyMatrix, Array, Matrix, Vector
from leastwise.inference.estimates import Estimates, with_intercept

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


def unit_leverage(rows: Rows, loading: Matrix) -> Vector:
    """Give x'(X'WX)⁻¹x for each row: its leverage, were its weight 1."""
    fit_intercept = len(loading) > rows.n_columns
    blocks = rows.map_blocks(
        lambda X, _: np.sum((with_intercept(X, fit_intercept) @ loading) ** 2, axis=1)
    )
    return np.concatenate(blocks)


class Scores(NamedTuple):
    """A row stands for `counts` observations, each scoring Σ_k residuals[k] x' loadings[k]."""

    residuals: Matrix
    counts: Vector
    variances: Vector
    """A row's leverage is this times x'(X'WX)⁻¹x."""

    @classmethod
    def of(cls, residuals: Matrix, information: Vector, weights: Vector, repeats: bool) -> "Scores":
        """A row is one observation, unless its weight counts `repeats`."""
        if repeats:
            return cls(residuals, weights, information)
        return cls(residuals * weights[:, None], np.ones(len(weights)), weights * information)


def robust_cov_sqrt(
    rows: DataSource,
    loadings: list[Matrix],
    scores: Callable[[Rows], Scores],
    cov_type: str,
    n: float,
) -> tuple[Matrix, int]:
    """Give a square root of the coordinates' sandwich covariance, and the number of clusters."""
    rank, size = loadings[0].shape[1], 0
    if cov_type == "cluster":
        sums = rows.map_reduce(
            lambda piece: _cluster_sums(piece, loadings, scores(piece)),
            lambda a, b: a.add(b, fill_value=0.0),
        ).to_numpy()
        size = len(sums)
        if size < 2:
            raise InputError("All rows are in one cluster. Cluster-robust errors need at least 2.")
        meat = sums.T @ sums * size / (size - 1) * (n - 1) / (n - rank)
    else:

        def task(piece: Rows) -> Array:
            (residuals, counts, variances) = scores(piece)
            power = max(int(cov_type[2]) - 1, 0)
            slack = (
                1 - variances * unit_leverage(piece, loadings[0]) if power else np.ones(len(piece))
            )
            inflation = counts / np.where(slack < 1e-9, np.inf, slack) ** power
            meat = _meat(piece, loadings, residuals * np.sqrt(inflation)[:, None])
            alone = np.sqrt(variances * (slack < 1e-9))[:, None]
            return np.array([meat, _meat(piece, loadings, alone) if alone.any() else 0 * meat])

        meat, unknown = rows.map_reduce(task)
        # A row of leverage 1 shows nothing of its own variance, and is given that of the others.
        meat += unknown * meat.trace() / max(rank - unknown.trace(), 1.0)
        meat *= n / (n - rank) if cov_type == "HC1" else 1.0
    values, vectors = np.linalg.eigh(meat)
    return vectors * np.sqrt(np.where(values > 1e-15 * len(values) * values[-1], values, 0.0)), size


def without_nested(estimates: Estimates, rows: DataSource, loading: Matrix) -> Estimates:
    """Mark the combinations of columns that are 0 outside one cluster.

    The residuals sum to 0 along these, so the sandwich finds no variance there. `loading` makes
    the weighted columns orthonormal. Give each cluster a random number s. A unit combination then
    lies within one cluster if it is an eigenvector of Z' diag(s) Z along which s does not vary.
    """
    sizes = np.linalg.norm(estimates.cov_sqrt, axis=0)
    if sizes.min() > 1e-5 * sizes.max():
        return estimates

    def task(piece: Rows) -> Matrix:
        assert piece.clusters is not None
        s = pd.util.hash_array(piece.clusters[piece.index]) / 2.0**64
        roots = np.sqrt(piece.weights * np.array([s, s * s]))
        return np.array([_meat(piece, [loading], root[:, None]) for root in roots])

    first, second = rows.map_reduce(task)
    means, vectors = np.linalg.eigh(first)
    nested = loading @ vectors[:, np.sum(vectors * (second @ vectors), axis=0) - means**2 < 1e-11]
    if not nested.size:
        return estimates
    by_class = np.kron(np.eye(len(estimates.values) // len(loading)), nested)[estimates.kept]
    blind = np.linalg.qr(np.linalg.solve(estimates.loading[estimates.kept], by_class))[0]
    return replace(estimates, blind=blind)


def _meat(rows: Rows, loadings: list[Matrix], residuals: Matrix) -> Matrix:
    fit_intercept = len(loadings[0]) > rows.n_columns
    if rows.is_sparse and len(loadings) == 1:  # at the cost of the non-zero products alone
        scores = sp.diags_array(residuals[:, 0]) @ with_intercept(rows.matrix(), fit_intercept)
        meat: Matrix = loadings[0].T @ ((scores.T @ scores) @ loadings[0])
        return meat

    def absorb(total: Matrix | None, X: AnyMatrix, at: slice) -> Matrix:
        X = with_intercept(X, fit_intercept)
        scores = np.sum([X @ L * residuals[at, k, None] for k, L in enumerate(loadings)], axis=0)
        products: Matrix = scores.T @ scores
        return products if total is None else total + products

    return np.asarray(np.sum(rows.reduce_blocks(absorb), axis=0))


def _cluster_sums(rows: Rows, loadings: list[Matrix], scores: Scores) -> pd.DataFrame:
    assert rows.clusters is not None
    codes, labels = pd.factorize(rows.clusters[rows.index])
    X = rows.matrix()
    places = (codes, np.arange(len(codes)))
    total = np.zeros((len(labels), loadings[0].shape[1]))
    for residual, loading in zip(scores.residuals.T, loadings, strict=True):
        adder = sp.csr_array((residual * scores.counts, places))
        skip = len(loading) - rows.n_columns
        total += (adder @ X) @ loading[skip:] + skip * np.outer(adder.sum(axis=1), loading[0])
    return pd.DataFrame(total, labels)
