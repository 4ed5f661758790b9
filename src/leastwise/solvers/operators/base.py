"""From parameters to each row's scores, and from its residuals back to gradients."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from leastwise.core.columns import Standard
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.factor import rounding_noise

RowLoss = Callable[[slice, Matrix], Matrix]
"""Overwrite the scores of some rows with their weighted residuals, and give sums over the rows."""


def described(mean: Vector, scale: Vector, rounding: Vector | float) -> Standard:
    """Describe columns alone. One that varies only by its rounding counts as constant."""
    varies = rounding_noise(mean, scale, rounding) < 1
    return Standard(mean, scale * varies, np.zeros(0), 0.0, 1.0)


class Operator(ABC):
    """A standard column is (stored column - `_shift`) * `_inverse`, with a mean square of 1.

    Parameters are laid out as a `LossSource` has them. The scores of k models with m scores each
    are k * m rows.
    """

    standard: Standard
    pass_cost: float
    _shift: Vector
    _inverse: Vector

    def __init__(self, rows: Rows, centred: bool) -> None:
        self.share: Vector = rows.weights / rows.total_weight
        self._centred, self._rounding = centred, rows.rounding

    @abstractmethod
    def restate(self, standard: Standard) -> None:
        """Take other means and scales."""

    @abstractmethod
    def products(self, members: Indices, weights: Vector) -> Matrix:
        """Give the weighted cross-products of the ones and the standard members."""

    @abstractmethod
    def _blocks(self) -> list[slice]:
        """Cut the rows into runs that are worked on at once."""

    @abstractmethod
    def _add_scores(self, at: slice, places: Indices, coefs: Matrix, out: Matrix) -> None:
        """Add the combinations of stored columns, on some rows."""

    @abstractmethod
    def _multiply(self, at: slice, places: Indices, residuals: Matrix, out: Matrix) -> None:
        """Add the products of stored columns with the residuals of some rows."""

    def _places(self, columns: Indices) -> Indices:
        """Say where columns are stored."""
        return columns

    def _describe(self, mean: Vector, scale: Vector) -> None:
        self.standard = described(mean, scale, self._rounding)

    def _scorer(self, members: Indices, thetas: Array) -> Callable[[slice], Matrix]:
        flat = thetas.transpose(1, 0, 2).reshape(1 + len(members), -1)
        in_use = flat[1:].any(axis=1)
        used = members[in_use]
        coefs = flat[1:][in_use] * self._inverse[used, None]
        constants = flat[0] - self._shift[used] @ coefs
        places = self._places(used)

        def score(at: slice) -> Matrix:
            scores = np.empty((len(constants), at.stop - at.start))
            scores[:] = constants[:, None]
            self._add_scores(at, places, coefs, scores)
            return scores

        return score

    def scores(self, members: Indices, thetas: Array) -> Matrix:
        return np.hstack(parallel_map(self._scorer(members, thetas), self._blocks()))

    def squared_scores(self, members: Indices, theta: Matrix) -> Vector:
        """Give each row's sum of squared scores."""
        score = self._scorer(members, theta[None])
        return np.concatenate([np.sum(score(at) ** 2, axis=0) for at in self._blocks()])

    def correlate(self, members: Indices, residual: Vector) -> Vector:
        """Give the products of the ones and the standard members with a vector."""
        sums = np.zeros((1 + len(members), 1))
        sums[0] = residual.sum()
        self._multiply(slice(0, len(residual)), self._places(members), residual[None], sums[1:])
        return self._standardised(members, sums)[:, 0]

    def _standardised(self, columns: Indices, sums: Matrix) -> Matrix:
        sums[1:] -= self._shift[columns, None] * sums[0]
        sums[1:] *= self._inverse[columns, None]
        return sums

    def gradients(
        self, members: Indices, thetas: Array, loss: RowLoss, wanted: Indices
    ) -> tuple[Array, Matrix]:
        """Give the gradients by the intercepts and the `wanted` columns, and the loss's sums.

        This is one pass: a block of rows is still in the cache when its residuals are known.
        """
        n_models, _, n_scores = thetas.shape
        score = self._scorer(members, thetas)
        places = self._places(wanted)
        blocks = self._blocks()

        def run(part: slice) -> tuple[Matrix, Matrix]:
            sums = np.zeros((1 + len(wanted), n_models * n_scores))
            totals = []
            for at in blocks[part]:
                residuals = score(at)
                totals.append(loss(at, residuals))
                sums[0] += residuals.sum(axis=1)
                self._multiply(at, places, residuals, sums[1:])
            return sums, np.add.reduce(totals)

        work = len(self.share) * (len(wanted) + 20 * n_models * n_scores)
        parts = parallel_map(run, shares(len(blocks), work))
        sums, totals = parts[0] if len(parts) == 1 else map(np.add.reduce, zip(*parts, strict=True))
        sums = self._standardised(wanted, sums)
        sums[0] *= self._centred
        return sums.reshape(-1, n_models, n_scores).transpose(1, 0, 2), totals

    def survey(self, members: Indices, thetas: Array, loss: RowLoss) -> tuple[Array, Vector]:
        """Do as `LossSource.survey` does."""
        others = np.delete(np.arange(len(self._shift)), members)
        gradients = np.zeros((len(thetas), len(self._shift), thetas.shape[2]))
        gradients[:, others] = self.gradients(members, thetas, loss, others)[0][:, 1:]
        return gradients, np.zeros(len(thetas))
