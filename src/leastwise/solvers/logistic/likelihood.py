"""The mean negative log-likelihood of classes, as a `Source`."""

from abc import ABC, abstractmethod
from itertools import combinations

import numpy as np

from leastwise.core.columns import Standard
from leastwise.core.rows import Rows
from leastwise.core.threads import parallel_map, shares
from leastwise.core.types import Array, Indices, Matrix, Vector
from leastwise.solvers.factor import rounding_noise
from leastwise.solvers.logistic import kernels
from leastwise.solvers.source import Evaluation, Separation


class Likelihood(ABC):
    """The target of `rows` holds class numbers. If `anchored`, class 0 has the score 0.

    A standard column is (stored column - `_shift`) * `_inverse`, with a mean square of 1.
    """

    is_quadratic = False
    standard: Standard
    pass_cost: float
    _shift: Vector
    _inverse: Vector

    def __init__(self, rows: Rows, n_classes: int, centred: bool, anchored: bool) -> None:
        self.codes, self.share = rows.y.astype(np.intp), rows.weights / rows.total_weight
        self.weight, self.centred, self.anchored = rows.total_weight, centred, anchored
        self.n_scores = n_classes - anchored
        logs = np.log(np.bincount(self.codes, self.share, n_classes) + 1e-300) * centred
        self.null: Vector = (logs - logs[0])[anchored:]

    @abstractmethod
    def restate(self, standard: Standard) -> None:
        """Take other means and scales."""

    @abstractmethod
    def _blocks(self) -> list[slice]: ...

    @abstractmethod
    def _scores(self, at: slice, used: Indices, coefs: Matrix, out: Matrix) -> None:
        """Add the combinations of stored columns, on some rows."""

    @abstractmethod
    def _multiply(self, at: slice, wanted: Indices, residuals: Matrix, out: Matrix) -> None:
        """Add the products of stored columns with the residuals of some rows."""

    @abstractmethod
    def _products(self, members: Indices, weights: Vector) -> Matrix:
        """Give the weighted cross-products of the ones and the standard members."""

    def _stored(self, members: Indices, thetas: Array) -> tuple[Indices, Matrix, Vector]:
        """Give the columns in use, padded to a multiple of 4, their coefficients and constants."""
        flat = thetas.transpose(1, 0, 2).reshape(1 + len(members), -1)
        places = np.flatnonzero(flat[1:].any(axis=1))
        used, coefs = (
            np.zeros(-(-len(places) // 4) * 4, np.intp),
            np.zeros((len(places) + 3, flat.shape[1])),
        )
        used[: len(places)] = members[places]
        coefs[: len(places)] = flat[1 + places] * self._inverse[members[places], None]
        return used, coefs[: len(used)], flat[0] - self._shift[used] @ coefs[: len(used)]

    def scores(self, members: Indices, theta: Matrix) -> Matrix:
        """Give every class's score (row) for each row of data."""
        used, coefs, constants = self._stored(members, theta[None])
        out = np.zeros((self.anchored + self.n_scores, len(self.codes)))
        out[self.anchored :] = constants[:, None]
        self._scores(slice(0, len(self.codes)), used, coefs, out[self.anchored :])
        return out

    def margins(self, members: Indices, theta: Matrix) -> Matrix:
        """Give how far each row's own class scores above each class."""
        scores = self.scores(members, theta)
        margins: Matrix = scores[self.codes, np.arange(len(self.codes))] - scores
        return margins

    def margin_summary(self, members: Indices, theta: Matrix, step: Matrix) -> Vector:
        """Count theta's wrong rows. Give the step's extreme margins, and its positive share."""
        beaten, margins = (
            (self.margins(members, theta) > 0).sum(axis=0),
            self.margins(members, step),
        )
        wrong = np.sum(beaten < self.anchored + self.n_scores - 1)
        return np.array(
            [wrong, margins.min(), margins.max(), self.share @ (margins.max(axis=0) > 1e-3)]
        )

    def separation(self, members: Indices, theta: Matrix, step: Matrix) -> Separation | None:
        return proved_separation(self.margin_summary(members, theta, step)[None], theta, step)

    def squared_scores(self, members: Indices, thetas: Matrix) -> Vector:
        """Give each row's sum of squared scores, over the parameter vectors in the columns."""
        (used, coefs, constants), squares = self._stored(members, thetas[None]), []
        for at in self._blocks():
            scores = constants.repeat(at.stop - at.start).reshape(
                len(constants), at.stop - at.start
            )
            self._scores(at, used, coefs, scores)
            squares.append(np.sum(scores**2, axis=0))
        return np.concatenate(squares)

    def correlate(self, members: Indices, residual: Vector) -> Vector:
        """Give the products of the ones and the standard members with a vector."""
        out = np.zeros((len(members), 1))
        self._multiply(slice(0, len(residual)), members, residual[None], out)
        total = residual.sum()
        return np.append(total, (out[:, 0] - self._shift[members] * total) * self._inverse[members])

    def evaluate(self, members: Indices, thetas: Array, everywhere: bool = False) -> Evaluation:
        (k, _, m), (used, coefs, constants) = thetas.shape, self._stored(members, thetas)
        wanted = np.arange(len(self._shift)) if everywhere else members
        blocks = self._blocks()

        def run(part: slice) -> tuple[Matrix, Matrix, Array]:
            sums, totals, curvatures = (
                np.zeros((1 + len(wanted), k * m)),
                np.zeros((k, 2)),
                np.zeros((k, m, m)),
            )
            for at in blocks[part]:
                scores = constants.repeat(at.stop - at.start).reshape(k * m, -1)
                self._scores(at, used, coefs, scores)
                codes, share = self.codes[at], self.share[at]
                if m == 1:
                    kernels.logit(scores, codes, share, totals, curvatures)
                else:
                    kernels.softmax(scores, codes, share, self.anchored, totals, curvatures)
                sums[0] += scores.sum(axis=1)
                self._multiply(at, wanted, scores, sums[1:])
            return sums, totals, curvatures

        parts = parallel_map(run, shares(len(blocks), len(self.codes) * (len(wanted) + 20 * k * m)))
        sums, totals, curvatures = (
            parts[0] if len(parts) == 1 else map(np.add.reduce, zip(*parts, strict=True))
        )
        sums[1:] -= self._shift[wanted, None] * sums[0]
        sums[1:] *= self._inverse[wanted, None]
        sums[0] *= self.centred
        gradients = sums.reshape(-1, k, m).transpose(1, 0, 2)
        return Evaluation(totals[:, 0], gradients, totals[:, 1], curvatures)

    def chances(self, members: Indices, theta: Matrix) -> Matrix:
        scores = self.scores(members, theta)
        chances: Matrix = np.exp(scores - scores.max(axis=0))
        chances /= chances.sum(axis=0)
        return chances

    def hessian(self, members: Indices, theta: Matrix) -> Matrix:
        """Sum over pairs of classes, each a weighted Gram matrix. No term is ever subtracted."""
        chances, m, size = self.chances(members, theta), self.n_scores, 1 + len(members)
        if len(chances) == 2 and self.anchored:
            return self._products(members, self.share * chances[0] * chances[1])
        hessian = np.zeros((size, m, size, m))
        for a, b in combinations(range(-self.anchored, m), 2):
            weights = self.share * chances[a + self.anchored] * chances[b + self.anchored]
            products = self._products(members, weights)
            hessian[:, b, :, b] += products
            if a >= 0:
                hessian[:, a, :, a] += products
                hessian[:, a, :, b] = hessian[:, b, :, a] = -products
        return hessian.reshape(size * m, -1)

    def gram(self, members: Indices) -> Matrix:
        return self._products(members, self.share)[1:, 1:]

    def root(self, members: Indices) -> None:
        return None

    def _describe(self, mean: Vector, scale: Vector, precision: Vector | float) -> None:
        scale = scale * (rounding_noise(mean, scale, precision) < 1)
        self.standard = Standard(mean, scale, np.zeros(0), 0.0, 1.0)


def proved_separation(summaries: Matrix, theta: Matrix, step: Matrix) -> Separation | None:
    """Give the separation that the parameters or their next step prove, from batches' margins."""
    wrong, least, greatest, share = summaries.T
    if not wrong.any():
        return Separation(theta, 1.0, True)
    if greatest.max() < 0.5 or least.min() < -1e-6 * greatest.max():
        return None
    return Separation(step, float(share.sum()), False)
