"""Columns that add up to the target, or multiply to it."""

import numpy as np

from leastwise.core.types import Indices, Mask, Matrix, Vector, reciprocal

_MOST_PARTS = 40
_HOLDS = 0.95  # the share of the rows in which an identity must hold
_ROUNDING = 0.02  # the most that rounding may account for, in the target's standard deviations


def find_identity(X: Matrix, y: Vector) -> tuple[list[int], str] | None:
    """Give some columns that make the target, and a verb for how. A gap in a sum counts as 0."""
    filled = np.nan_to_num(X)
    for parts, weights in _candidates(filled, y):
        slack = _unit(y) + np.abs(weights) @ [_unit(filled[:, j]) for j in parts]
        if _holds(filled[:, parts] @ weights, y, slack / 2):
            is_mean = (weights > 0).all() and np.isclose(weights.sum(), 1)
            return parts.tolist(), "average to" if is_mean else "add up to"
    rows = y > 0
    positive = np.flatnonzero(np.sum(filled[rows] > 0, axis=0) > _HOLDS * rows.sum())
    if len(positive) < 2 or rows.mean() < 0.5:
        return None
    X = np.where(filled > 0, filled, 1.0)[rows][:, positive]
    y = y[rows]
    for parts, powers in _candidates(np.log(X), np.log(y)):
        made = np.log(X[:, parts]) @ powers
        made = np.exp(made + np.median(np.log(y) - made))  # the units may differ
        slack = _unit(y) + y * ((np.array([_unit(X[:, j]) for j in parts]) / X[:, parts]).sum(1))
        if np.allclose(np.abs(powers), 1) and _holds(np.log(made), np.log(y), slack / y):
            return positive[parts].tolist(), "multiply or divide to"
    return None


def _holds(made: Vector, y: Vector, slack: Vector | float) -> bool:
    spread = np.ptp(np.quantile(y, [0.02, 0.98])) / 4
    tolerance = np.minimum(slack, _ROUNDING * spread) + 1e-6 * (np.abs(y) + spread)
    unusual = y != np.median(y)  # a target that is mostly 0 agrees with any such column
    return bool(np.mean((np.abs(made - y) <= tolerance)[unusual]) >= _HOLDS)


def _unit(values: Vector) -> float:
    """Give the last decimal place that some values have, or 0 if they have many."""
    for digits in range(7):
        if np.allclose(values, values.round(digits), rtol=1e-12, atol=0):
            return 10.0**-digits
    return 0.0


def _candidates(X: Matrix, y: Vector) -> list[tuple[Indices, Vector]]:
    """Give the columns of a nearly exact fit, with weights that are equal in size or sum to 1."""
    low, high = np.quantile(y, [0.01, 0.99], method="nearest")
    rows: Mask = (y >= low) & (y <= high)
    parts = _forward(X[rows], y[rows])
    if len(parts) < 2:
        return []
    for _ in range(2):  # the second fit is without the rows that break the identity
        design = np.column_stack([X[:, parts] - X[rows][:, parts].mean(axis=0), np.ones(len(y))])
        scales = reciprocal(np.abs(design[rows]).max(axis=0))
        coef = scales * np.linalg.lstsq(design[rows] * scales, y[rows])[0]
        errors = np.abs(y - design @ coef)
        rows = errors <= np.quantile(errors, _HOLDS)
    if errors[rows].max() > 5 * _ROUNDING * y[rows].std():
        return []
    sizes = np.abs(coef[:-1]) * X[rows][:, parts].std(axis=0)
    used = np.flatnonzero(sizes > max(errors[rows].mean(), 1e-7 * y[rows].std()))
    used = used[np.argsort(parts[used])]
    parts, weights = parts[used], coef[used]
    if len(parts) < 2:
        return []
    common = float(np.abs(weights) @ sizes[used] / sizes[used].sum())
    found = [np.sign(weights) * size for size in (1.0, 1 / len(parts), round(common, 2))]
    if (weights > 0).all() and abs(weights.sum() - 1) < 0.01:
        found.append(weights.round(2))
    return [(parts, each) for each in found]


def _forward(X: Matrix, y: Vector) -> Indices:
    """Add the column that explains most, for as long as that is clearly more than chance."""
    X, residual = X - X.mean(axis=0), y - y.mean()
    X *= reciprocal(np.linalg.norm(X, axis=0))
    left = np.ones(X.shape[1])
    basis = np.empty((len(y), 0))
    chosen = list[int]()
    total = residual @ residual
    while len(chosen) < min(_MOST_PARTS, X.shape[1], len(y) // 3):
        gains = (residual @ X) ** 2 / np.where(left > 1e-13, left, np.inf)
        j = int(gains.argmax())
        squares = residual @ residual
        by_chance = min(2 * np.log(10 * X.shape[1]) / len(y), 0.1)
        # A start and an end explain nothing until both are in, so a few columns are all tried.
        tries_all = X.shape[1] <= _MOST_PARTS and squares >= 0.2 * total
        if squares <= 1e-18 * total or gains[j] <= (0 if tries_all else by_chance * squares):
            break
        column = X[:, j] - basis @ (basis.T @ X[:, j])
        column /= np.linalg.norm(column)
        basis = np.column_stack([basis, column])
        residual = residual - column * (column @ residual)
        left -= (column @ X) ** 2
        chosen.append(j)
    return np.array(chosen if residual @ residual < 0.2 * total else [], np.intp)
