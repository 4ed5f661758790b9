"""The bias and variance of an estimator, when the truth is known."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone

from leastwise.core.docstrings import documented
from leastwise.core.errors import InputError
from leastwise.core.limits import check_memory
from leastwise.core.types import AnyMatrix, Matrix, Table, Vector
from leastwise.data.encoding.encoder import Encoder
from leastwise.estimators.base import LinearModel
from leastwise.estimators.penalized.ridge import Ridge
from leastwise.estimators.unpenalized.linear import LinearRegression
from leastwise.inputs.arguments import integer, number
from leastwise.results import display

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class BiasVariance:
    """The result of `bias_variance`.

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> result = lw.bias_variance(lw.Ridge(1.0, fit_intercept=False), np.eye(2), [1, 2], 1.0)
    >>> result.table().index.tolist()
    ['coefficients', 'predictions']
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self._table = table

    def table(self) -> pd.DataFrame:
        """Give the error of the coefficients, summed, and of the predictions, averaged.

        Returns
        -------
        pandas.DataFrame
            `mse` is `squared_bias` plus `variance`, and `prediction_error` adds sigma². The
            columns that end in `_mc_error` are Monte Carlo standard errors, and are 0 where the
            result is exact.

        Examples
        --------
        >>> import numpy as np
        >>> import leastwise as lw
        >>> result = lw.bias_variance(lw.Ridge(1.0, fit_intercept=False), np.eye(2), [1, 2], 1.0)
        >>> result.table()["mse"].round(3).to_dict()
        {'coefficients': 1.75, 'predictions': 0.875}
        """
        return self._table.copy()

    @documented
    def plot(self, quantity: str = "predictions", ax: "Axes | None" = None) -> "Axes":
        """Draw each estimator's squared bias and variance.

        Parameters
        ----------
        quantity : {"predictions", "coefficients"}
            Whose error to draw.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import numpy as np
        >>> import leastwise as lw
        >>> result = lw.bias_variance(lw.Ridge(1.0, fit_intercept=False), np.eye(2), [1, 2], 1.0)
        >>> result.plot().get_xlabel()
        'mean squared error of the predictions'
        """
        return display.bias_variance_plot(self._table, quantity, ax)

    def __repr__(self) -> str:
        return repr(self._table)


@documented
def bias_variance(
    estimator: Any,
    X: Table,
    coef: Any,
    sigma: float,
    *,
    intercept: float = 0.0,
    X_new: Table = None,
    n_simulations: int = 1000,
    random_state: Any = 0,
) -> BiasVariance:
    """Split an estimator's error into bias and variance, under a model that is known.

    The target is intercept + X @ coef, plus normal noise, and X is held fixed. The result
    is exact for `LinearRegression`, and for `Ridge` without `max_norm`. It is simulated for
    any other estimator.

    Parameters
    ----------
    estimator : estimator, list or dict
        An estimator that has `coef_` once it is fitted, or several. All see the same
        simulated data.
    X : array of shape (n_rows, n_features)
        The training rows.
    coef : array-like of shape (n_features,)
        The true coefficients.
    sigma : float
        The standard deviation of the noise.
    intercept : float
        The true intercept.
    X_new : array
        The rows at which predictions are judged. The default is X.
    n_simulations : int
        The number of targets to simulate, where the result is not exact.
    random_state : int
        The seed of the noise.

    Returns
    -------
    BiasVariance
        The squared bias and the variance, of the coefficients and of the predictions.

    Examples
    --------
    >>> import numpy as np
    >>> import leastwise as lw
    >>> result = lw.bias_variance(lw.Ridge(1.0, fit_intercept=False), np.eye(2), [1, 2], 1.0)
    >>> result.table()[["squared_bias", "variance"]].round(3)
                  squared_bias  variance
    quantity
    coefficients         1.250      0.50
    predictions          0.625      0.25
    """
    encoder, blocks = Encoder.learn(X, intercept=True)
    design = blocks.to_matrix()
    truth = np.asarray(coef, dtype=np.float64)
    sigma = number("sigma", sigma)
    if truth.shape != (design.shape[1],) or not np.isfinite(truth).all():
        raise InputError(
            f"coef must be {design.shape[1]} finite numbers, one for each column of X."
        )
    new = design if X_new is None else encoder.transform(X_new)
    mean = design @ truth + intercept
    seed = np.random.default_rng(random_state).integers(2**63)
    truth = np.append(intercept, truth)
    count = integer("n_simulations", n_simulations, 2)

    def split(model: Any) -> pd.DataFrame:
        exact = type(model) is LinearRegression or (type(model) is Ridge and model.max_norm is None)
        if exact:
            # The fit is linear in y, and only the noise in the span of [1, X] reaches it.
            dense = design.toarray() if sp.issparse(design) else design.astype(np.float64)
            basis, _ = np.linalg.qr(
                np.column_stack([np.ones(len(mean)), dense - dense.mean(axis=0)])
            )
            errors = _parameters(clone(model).fit(X, np.column_stack([mean, sigma * basis])))
            errors[0] -= truth
        else:
            check_memory(count * sum(new.shape), f"n_simulations={count:,}", "Ask for fewer.")
            rng = np.random.default_rng(seed)
            draws = (mean + sigma * rng.normal(size=len(mean)) for _ in range(count))
            errors = np.vstack([_parameters(clone(model).fit(X, y)) for y in draws]) - truth
        parts = {"coefficients": errors[:, 1:], "predictions": _at_rows(errors, new)}
        rows = {name: (_exact if exact else _simulated)(part) for name, part in parts.items()}
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("quantity")
        table.insert(3, "prediction_error", [np.nan, sigma**2 + rows["predictions"]["mse"]])
        return table

    if isinstance(estimator, list | tuple):
        estimator = {repr(each): each for each in estimator}
    if not isinstance(estimator, Mapping):
        return BiasVariance(split(estimator))
    return BiasVariance(pd.concat({k: split(v) for k, v in estimator.items()}, names=["estimator"]))


def _parameters(model: Any) -> Matrix:
    if isinstance(model, LinearModel) and model._result.basis is not None:
        raise InputError(
            f"The coefficients of {type(model).__name__} are not those of the columns of X. Give a "
            "linear estimator."
        )
    try:  # it may be any library's estimator
        return np.column_stack([np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)])
    except AttributeError as error:
        raise InputError(
            f"{type(model).__name__} has no coef_. Give a linear estimator."
        ) from error


def _at_rows(errors: Matrix, X: AnyMatrix) -> Matrix:
    """Give the errors of the predictions, scaled so that a sum of squares is a mean."""
    scaled: Matrix = ((X @ errors[:, 1:].T).T + errors[:, :1]) / np.sqrt(X.shape[0])
    return scaled


def _row(bias: float, variance: float, mc_errors: Vector) -> dict[str, float]:
    values = {"squared_bias": bias, "variance": variance, "mse": bias + variance}
    return values | {f"{name}_mc_error": e for name, e in zip(values, mc_errors, strict=True)}


def _exact(errors: Matrix) -> dict[str, float]:
    return _row(float(errors[0] @ errors[0]), float(np.sum(errors[1:] ** 2)), np.zeros(3))


def _simulated(errors: Matrix) -> dict[str, float]:
    m, mean = len(errors), errors.mean(axis=0)
    deviations = errors - mean
    squares = np.sum(deviations**2, axis=1) * m / (m - 1)
    # The squared mean overstates the squared bias by variance / m. Near 0, its own error is
    # of second order, and comes from the spread of products between different draws.
    second_order = 2 * np.sum(np.linalg.svd(deviations, compute_uv=False) ** 4) / m**4
    bias_error = np.sqrt(np.var(2 * deviations @ mean, ddof=1) / m + second_order)
    others = np.std([squares, np.sum(errors**2, axis=1)], axis=1, ddof=1) / np.sqrt(m)
    bias = max(float(mean @ mean - squares.mean() / m), 0.0)
    return _row(bias, float(squares.mean()), np.append(bias_error, others))
