"""Leverage, and covariances that do not assume equal or independent errors."""

import numpy as np
import scipy.sparse as sp

from leastwise.core.errors import InputError, warn
from leastwise.core.rows import Rows
from leastwise.core.types import Design, Indices, Matrix, Vector
from leastwise.inference.estimates import with_intercept

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


def unit_leverage(rows: Rows, loading: Matrix) -> Vector:
    """Give x'(X'WX)⁻¹x for each row: its leverage, were its weight 1."""
    centred = len(loading) > rows.n_columns
    blocks = rows.map_blocks(
        lambda X, _: np.sum((with_intercept(X, centred) @ loading) ** 2, axis=1)
    )
    return np.concatenate(blocks)


def robust_spread(
    rows: Rows,
    loadings: list[Matrix],
    residuals: Matrix,
    cov_type: str,
    *,
    counts: Vector,
    leverage: Vector | None,
    clusters: Indices | None,
) -> tuple[Matrix, int]:
    """Give a square root of the coordinates' sandwich covariance, and the number of clusters.

    A row stands for `counts` observations, each with the score Σ_k residuals[k] x' loadings[k].
    """
    n, rank = counts.sum(), loadings[0].shape[1]
    if cov_type == "cluster":
        if clusters is None:
            raise InputError('cov_type="cluster" needs a label for each row: pass clusters=.')
        labels = np.unique(clusters[rows.index], return_inverse=True)[1]
        size = int(labels.max()) + 1
        if size < 2:
            raise InputError("All rows are in one cluster. Cluster-robust errors need at least 2.")
        meat = _cluster_meat(rows, loadings, residuals * counts[:, None], labels)
        meat *= size / (size - 1) * (n - 1) / (n - rank)
    else:
        size, inflation = 0, counts * (n / (n - rank) if cov_type == "HC1" else 1.0)
        if leverage is not None:
            alone = leverage > 1 - 1e-9
            if alone.any():
                warn(
                    f"Row {rows.index[alone.argmax()]} has leverage 1, so its error cannot be "
                    f"estimated and {cov_type} understates the coefficients that rest on it. "
                    "Merge the level that only it has, or drop the row."
                )
            inflation = inflation / np.where(alone, np.inf, 1 - leverage) ** (int(cov_type[2]) - 1)
        meat = _meat(rows, loadings, residuals * np.sqrt(inflation)[:, None])
    values, vectors = np.linalg.eigh(meat)
    return vectors * np.sqrt(np.where(values > 1e-15 * len(values) * values[-1], values, 0.0)), size


def _meat(rows: Rows, loadings: list[Matrix], residuals: Matrix) -> Matrix:
    centred = len(loadings[0]) > rows.n_columns
    if rows.is_sparse and len(loadings) == 1:  # at the cost of the non-zero products alone
        scores = sp.diags_array(residuals[:, 0]) @ with_intercept(rows.design(), centred)
        meat: Matrix = loadings[0].T @ ((scores.T @ scores) @ loadings[0])
        return meat

    def absorb(total: Matrix | None, X: Design, at: slice) -> Matrix:
        X = with_intercept(X, centred)
        scores = np.sum([X @ L * residuals[at, k, None] for k, L in enumerate(loadings)], axis=0)
        products: Matrix = scores.T @ scores
        return products if total is None else total + products

    return np.asarray(np.sum(rows.reduce_blocks(absorb), axis=0))


def _cluster_meat(rows: Rows, loadings: list[Matrix], residuals: Matrix, labels: Indices) -> Matrix:
    centred, order = len(loadings[0]) > rows.n_columns, np.argsort(labels, kind="stable")
    X, index = rows.X.tocsr() if rows.is_sparse else rows.X, rows.index
    meat, carried = np.zeros((loadings[0].shape[1],) * 2), 0.0
    for start in range(0, len(order), 8192):  # in cluster order; the last cluster may run on
        at = order[start : start + 8192]
        block, own = with_intercept(X[index[at]], centred), labels[at] - labels[at[0]]
        sums = [sp.csr_array((e[at], (own, np.arange(len(at))))) @ block for e in residuals.T]
        scores = np.sum([total @ L for total, L in zip(sums, loadings, strict=True)], axis=0)
        scores[0] += carried
        unfinished = start + 8192 < len(order) and labels[order[start + 8192]] == labels[at[-1]]
        scores, carried = (scores[:-1], scores[-1]) if unfinished else (scores, 0.0)
        meat += scores.T @ scores
    return meat
