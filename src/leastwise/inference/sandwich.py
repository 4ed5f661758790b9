"""Leverage, and covariances that do not assume equal or independent errors."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.linalg import orth

from leastwise.core.errors import InputError, warn
from leastwise.core.limits import check_memory
from leastwise.core.rows import Rows
from leastwise.core.source import DataSource
from leastwise.core.types import AnyMatrix, Array, Indices, Matrix, Vector
from leastwise.inference.correlated import lagged_products, multiway_products
from leastwise.inference.estimates import Estimates, with_intercept

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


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


class Sandwich(NamedTuple):
    kind: str | None
    """One of `COV_TYPES`, or None if there can be no errors."""
    n: float
    lags: int = 0
    n_absorbed: int = 0
    """The parameters that have no column here, and that the small-sample factor counts."""
    is_corrected: bool = True
    """Whether errors for clusters have that factor."""


def with_sandwich(
    estimates: Estimates, rows: DataSource, loadings: list[Matrix], orthonormal: Matrix | None,
    scores: Callable[[Rows], Scores], sandwich: Sandwich,
) -> Estimates:  # fmt: skip
    """Give estimates robust errors. `orthonormal` is the loading of least squares on the rows.

    Without it, no column is looked for that lies within one cluster.
    """
    n, count = sandwich.n, loadings[0].shape[1] + sandwich.n_absorbed
    sizes: list[int] = []
    if sandwich.kind in ("cluster", "HAC"):
        meat, sizes = _correlated_meat(rows, loadings, scores, sandwich)
        if min(sizes) < 2:
            raise InputError("All rows are in one cluster. Cluster-robust errors need at least 2.")
        if sandwich.is_corrected:
            meat = meat * min(sizes) / (min(sizes) - 1) * (n - 1) / (n - count)
    else:
        meat = _independent_meat(rows, loadings, scores, str(sandwich.kind))
        meat *= n / (n - count) if sandwich.kind == "HC1" else 1.0
    values, vectors = np.linalg.eigh(meat)
    if values[0] < -1e-9 * np.abs(values).max():
        warn(
            "Clustering in several ways gave some combination of the coefficients a negative "
            "variance, which is taken for 0. That happens where the clusters are few for the "
            "coefficients."
        )
    roots = np.sqrt(np.where(values > 1e-15 * len(values) * values[-1], values, 0.0))
    df = min(sizes) - 1 if sizes and estimates.df < np.inf else estimates.df
    found = replace(estimates, cov_sqrt=vectors * roots, df=df, cluster_counts=tuple(sizes))
    for way in range(-len(sizes), 0):
        found = found if orthonormal is None else _without_nested(found, rows, orthonormal, way)
    return found


def _correlated_meat(
    rows: DataSource, loadings: list[Matrix], scores: Callable[[Rows], Scores], sandwich: Sandwich
) -> tuple[Matrix, list[int]]:
    """Also give the number of clusters in each column, or of periods."""
    if not rows.in_memory:
        sums = rows.map_reduce(
            lambda piece: _cluster_sums(piece, loadings, scores(piece)),
            lambda a, b: a.add(b, fill_value=0.0),
        ).to_numpy()
        return sums.T @ sums, [len(sums)]
    batch = rows.batch
    assert batch.clusters is not None
    labels = batch.clusters[batch.index].reshape(len(batch), -1)
    sizes = [int(np.count_nonzero(np.bincount(each))) for each in labels.T]
    if len(sizes) == 1 and sandwich.kind == "cluster":
        sums = _sums_by(labels[:, 0], batch, loadings, scores(batch))
        return sums.T @ sums, sizes
    check_memory(len(batch) * loadings[0].shape[1], "This kind of error", "Cluster in one way.")
    by_row = _sums_by(np.arange(len(batch)), batch, loadings, scores(batch))
    if sandwich.kind == "HAC":
        return lagged_products(by_row, labels, sandwich.lags), sizes[-1:]
    return multiway_products(by_row, labels), sizes


def _independent_meat(
    rows: DataSource, loadings: list[Matrix], scores: Callable[[Rows], Scores], cov_type: str
) -> Matrix:
    def task(piece: Rows) -> Array:
        residuals, counts, variances = scores(piece)
        power = max(int(cov_type[2]) - 1, 0)
        slack = 1 - variances * unit_leverage(piece, loadings[0]) if power else np.ones(len(piece))
        inflation = counts / np.where(slack < 1e-9, np.inf, slack) ** power
        meat = _meat(piece, loadings, residuals * np.sqrt(inflation)[:, None])
        alone = np.sqrt(variances * (slack < 1e-9))[:, None]
        return np.array([meat, _meat(piece, loadings, alone) if alone.any() else 0 * meat])

    meat, unknown = rows.map_reduce(task)
    # A row of leverage 1 shows nothing of its own variance, and is given that of the others.
    return np.asarray(meat + unknown * meat.trace() / max(len(meat) - unknown.trace(), 1.0))


def _without_nested(estimates: Estimates, rows: DataSource, loading: Matrix, way: int) -> Estimates:
    """Mark the combinations of columns that are 0 outside one cluster, of the column `way`.

    The residuals sum to 0 along these, so the sandwich finds no variance there. `loading` makes
    the weighted columns orthonormal. Give each cluster a random number s. A unit combination then
    lies within one cluster if it is an eigenvector of Z' diag(s) Z along which s does not vary.
    """
    sizes = np.linalg.norm(estimates.cov_sqrt, axis=0)
    if sizes.min() > 1e-5 * sizes.max():
        return estimates

    def task(piece: Rows) -> Matrix:
        assert piece.clusters is not None
        s = (
            pd.util.hash_array(piece.clusters[piece.index].reshape(len(piece), -1)[:, way])
            / 2.0**64
        )
        roots = np.sqrt(piece.weights * np.array([s, s * s]))
        return np.array([_meat(piece, [loading], root[:, None]) for root in roots])

    first, second = rows.map_reduce(task)
    means, vectors = np.linalg.eigh(first)
    nested = loading @ vectors[:, np.sum(vectors * (second @ vectors), axis=0) - means**2 < 1e-11]
    if not nested.size:
        return estimates
    n_extra = len(estimates.values) - len(loading)
    if n_extra == estimates.n_intercepts - 1:  # cutpoints move together
        by_class = np.vstack([nested[:1].repeat(n_extra, 0), nested])[estimates.kept]
    else:
        by_class = np.kron(np.eye(len(estimates.values) // len(loading)), nested)[estimates.kept]
    blind = np.linalg.qr(np.linalg.solve(estimates.loading[estimates.kept], by_class))[0]
    known = estimates.blind
    return replace(
        estimates, blind=blind if known is None else orth(np.hstack([known, blind]), 1e-3)
    )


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
    return pd.DataFrame(_sums_by(codes, rows, loadings, scores), labels)


def _sums_by(codes: Indices, rows: Rows, loadings: list[Matrix], scores: Scores) -> Matrix:
    X = rows.matrix()
    total = np.zeros((codes.max() + 1, loadings[0].shape[1]))
    for residual, loading in zip(scores.residuals.T, loadings, strict=True):
        adder = sp.csc_array((residual * scores.counts, codes, np.arange(len(codes) + 1)))
        skip = len(loading) - rows.n_columns
        total += (adder @ X) @ loading[skip:]
        total += np.outer(adder.sum(axis=1), loading[0]) if skip else 0.0
    return total
