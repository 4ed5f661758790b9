"""Say whether the rows of a subject are alike in what the columns do not explain."""

import numpy as np

from leastwise.core.types import reciprocal
from leastwise.inputs.problem import Problem
from leastwise.preparing.wild import strongest_columns

_MOST_ROWS, _FOLDS = 5000, 5
_LIKELY = 2.5  # standard errors


def are_alike(problem: Problem) -> bool:
    """Correlate the residuals of a ridge fit within the `cv_groups`, which it holds out whole."""
    rows = problem.rows.batch
    assert problem.cv_groups is not None
    codes = np.unique(problem.cv_groups[rows.index], return_inverse=True)[1]
    codes = np.random.default_rng(0).permutation(codes.max() + 1)[codes]
    counts = np.bincount(codes)
    n_kept = max(int(counts.cumsum().searchsorted(_MOST_ROWS)), 20)
    some = np.flatnonzero(codes < n_kept)
    some = some[:: 1 + len(some) // (4 * _MOST_ROWS)]
    codes, y = codes[some], rows.y[some]
    X = strongest_columns(rows.design.take_rows(rows.index), rows.y, some, some[:0], [], False)
    X = (X - X.mean(axis=0)) * reciprocal(X.std(axis=0))
    if problem.n_classes:
        Y = 1.0 * (y[:, None] == np.arange(problem.n_classes))
    else:  # a rate, with its tails drawn in
        y = y / problem.family.inverse_link(rows.offset[some]) if problem.rows.has_offset else y
        Y = np.clip(y, *np.quantile(y, [0.02, 0.98]))[:, None]
    Y = Y - Y.mean(axis=0)
    residuals = np.empty(Y.shape)
    for fold in range(_FOLDS):
        held = codes % _FOLDS == fold
        gram = X[~held].T @ X[~held] + 0.1 * X.shape[1] * np.eye(X.shape[1])
        residuals[held] = Y[held] - X[held] @ np.linalg.solve(gram, X[~held].T @ Y[~held])
    # Under independence, a subject's products of two residuals are as likely negative as positive.
    products = sum(
        np.bincount(codes, each) ** 2 - np.bincount(codes, each**2) for each in residuals.T
    )
    squares = np.sum(residuals**2, axis=1)
    variance = 2 * np.sum(np.bincount(codes, squares) ** 2 - np.bincount(codes, squares**2))
    return bool(np.sum(products) > _LIKELY * np.sqrt(variance / max(problem.n_classes - 1, 1)))
