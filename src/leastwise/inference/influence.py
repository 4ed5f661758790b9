"""Each row's residuals and influence, for least squares and for maximum likelihood."""

import numpy as np

from leastwise.core.families import GeneralizedFamily
from leastwise.core.families.risk_sets import RiskSets
from leastwise.core.types import Indices, Matrix, Vector


def _cooks_distance(standardized: Vector, leverage: Vector, rank: int) -> Vector:
    return standardized**2 * leverage / (rank * (1 - leverage))


def least_squares_influence(
    scaled: Vector, leverage: Vector, rank: int, df_resid: float
) -> dict[str, Vector]:
    """`scaled` is each residual over the standard deviation of its row's error."""
    slack = np.where(leverage < 1 - 1e-9, 1 - leverage, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        standardized = scaled / np.sqrt(slack)
        left_out = np.maximum(df_resid - standardized**2, 0.0)
        return {
            "standardized": standardized,
            "studentized": standardized * np.sqrt((df_resid - 1) / left_out),
            "leverage": leverage,
            "cooks_distance": _cooks_distance(standardized, leverage, rank),
        }


def class_residuals(logs: Matrix, codes: Indices) -> dict[str, Vector]:
    """`logs` are each row's log probabilities. With two classes, residuals have a sign."""
    of_true_class = logs[np.arange(len(logs)), codes]
    binary = logs.shape[1] == 2
    sign = 2.0 * codes - 1 if binary else 1.0
    with np.errstate(over="ignore"):
        return {
            "fitted": np.exp(logs[:, 1] if binary else of_true_class),
            "residual": -sign * np.expm1(of_true_class),
            "pearson": sign * np.sqrt(np.expm1(-of_true_class)),
            "deviance": sign * np.sqrt(-2 * of_true_class),
        }


def mean_residuals(
    family: GeneralizedFamily, y: Vector, scores: Vector, weights: Vector
) -> dict[str, Vector]:
    means = family.inverse_link(scores)
    deviances = family.deviance(y, scores[:, None])[:, 0]
    return {
        "fitted": means,
        "residual": y - means,
        "pearson": np.sqrt(weights) * family.pearson(y, scores),
        "deviance": np.sign(y - means) * np.sqrt(weights * np.maximum(deviances, 0.0)),
    }


def likelihood_influence(pearson: Vector, leverage: Vector, rank: int) -> dict[str, Vector]:
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        standardized = pearson / np.sqrt(1 - leverage)
        distance = _cooks_distance(standardized, leverage, rank)
    return {"standardized": standardized, "leverage": leverage, "cooks_distance": distance}


def hazard_residuals(sets: RiskSets, scores: Vector) -> dict[str, Vector]:
    """Give the events that each row should have had, its martingale residual and its deviance's."""
    fitted = sets.expected(sets.risks(scores[None]))[0] / sets.weights
    residuals = sets.event - fitted
    halves = -residuals - np.log(np.where(sets.event, np.maximum(fitted, 1e-300), 1.0))
    roots = np.sign(residuals) * np.sqrt(2 * np.maximum(halves, 0.0))
    return {"fitted": fitted, "residual": residuals, "deviance": roots}
