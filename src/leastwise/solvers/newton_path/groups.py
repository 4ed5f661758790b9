"""The group penalty, alpha Σ w_g |t_g|₂, where t_g is a linear image of group g's coefficients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from leastwise.core.columns import reciprocal
from leastwise.core.types import Indices, Mask, Matrix, Vector
from leastwise.solvers.lasso.penalty import ROUNDING
from leastwise.solvers.newton_path.block_descent import (
    BlockSolver,
    block_diagonal,
    group_norms,
    violations,
)
from leastwise.solvers.newton_path.penalties import Minimiser, free_intercepts
from leastwise.solvers.source import Source


@dataclass(frozen=True)
class GroupSettings:
    """`labels` numbers each column's group from 0, and `factors` has a value for each group."""

    labels: Indices
    factors: Vector
    standardize: bool
    orthonormalize: bool
    tol: float
    max_iter: int


class GroupPenalty:
    """A block is a group. Its standard coefficients are `_image @ t`, for every score alike."""

    def __init__(self, source: Source, settings: GroupSettings) -> None:
        self._source, self._labels = source, settings.labels
        self.tol, self.max_iter = settings.tol, settings.max_iter
        self._order, counts = (
            np.argsort(settings.labels, kind="stable"),
            np.bincount(settings.labels),
        )
        self._starts, self._counts = np.append(0, counts.cumsum()), counts
        self.limits = settings.factors * np.sqrt(counts)
        self.always = self.unpenalised = settings.factors == 0
        scale = source.standard.scale[self._order]
        scale = np.sign(scale) if settings.standardize or settings.orthonormalize else scale
        self._image, self._inverse = (
            sp.diags_array(scale).tocsr(),
            sp.diags_array(reciprocal(scale)).tocsr(),
        )
        if settings.orthonormalize and counts.max() > 1:
            members = np.split(self._order, self._starts[1:-1])
            roots = [
                _roots(source.gram(each) if len(each) > 1 else np.ones((1, 1))) for each in members
            ]
            self._image, self._inverse = (
                self._image @ block_diagonal(part) for part in zip(*roots, strict=True)
            )

    def sizes(self, gradient: Matrix) -> Vector:
        squares = np.sum((self._image @ gradient[self._order]) ** 2, axis=1)
        return np.sqrt(np.add.reduceat(squares, self._starts[:-1]))

    def members(self, blocks: Mask) -> Indices:
        return self._order[blocks.repeat(self._counts)]

    def blocks(self, members: Indices) -> Indices:
        return self._labels[members]

    def alpha_max(self, gradient: Matrix) -> float:
        return float(np.max(self.sizes(gradient) * reciprocal(self.limits)))

    def local(self, blocks: Mask) -> "LocalGroups":
        m, places = self._source.n_scores, np.flatnonzero(blocks.repeat(self._counts))
        head = sp.diags_array(1.0 * free_intercepts(self._source))
        image, inverse = (
            sp.block_diag([head, sp.kron(matrix[places][:, places], sp.eye_array(m))], format="csr")
            for matrix in (self._image, self._inverse)
        )
        starts = m * np.append([0, 1], 1 + self._counts[blocks].cumsum())
        return LocalGroups(image, inverse, starts, np.append(0.0, self.limits[blocks]), self.tol)


def _roots(gram: Matrix) -> tuple[Matrix, Matrix]:
    """Give the inverse square root of a Gram matrix on its range, and its square root."""
    values, vectors = np.linalg.eigh(gram)
    roots = np.sqrt(np.where(values > 1e-12, values, 0.0))
    return vectors * reciprocal(roots) @ vectors.T, vectors * roots @ vectors.T


class LocalGroups:
    """The first group is the intercepts. The images are symmetric."""

    def __init__(
        self, image: Any, inverse: Any, starts: Indices, weights: Vector, tol: float
    ) -> None:
        self._image, self._inverse, self._starts, self._weights, self._tol = (
            image,
            inverse,
            starts,
            weights,
            tol,
        )
        self._counts, self._moves = np.diff(starts), image.diagonal() != 0
        # What an error of 1 in every standard gradient can do to a group's gradient.
        self._reach = group_norms(abs(image) @ np.ones(starts[-1]), starts)

    def expand(self, xs: Matrix) -> Matrix:
        return np.asarray((self._image @ xs.T).T)

    pull_back = expand

    def contract(self, thetas: Matrix) -> Matrix:
        return np.asarray((self._inverse @ thetas.T).T)

    def value(self, x: Vector) -> float:
        return float(self._weights @ group_norms(x, self._starts))

    def unpenalised(self, x: Vector) -> Mask:
        unpenalised: Mask = (self._weights == 0).repeat(self._counts) & self._moves
        return unpenalised

    def shrink(self, x: Vector, amount: float) -> Vector:
        kept = 1 - amount * self._weights * reciprocal(group_norms(x, self._starts))
        return x * np.maximum(kept, 0.0).repeat(self._counts)

    def restrain(self, guess: Vector, x: Vector) -> Vector:
        agrees = np.add.reduceat(guess * x, self._starts[:-1]) > 0
        return np.asarray(guess * (agrees | (self._weights == 0)).repeat(self._counts))

    def minimiser(self, hessian: Matrix | None, root: Matrix | None, null: float) -> Minimiser:
        return BlockSolver(
            hessian, root, self._image, self._starts, self._weights, self._tol, null
        ).minimise_about

    def certify(
        self, alpha: float, x: Vector, gradient: Vector, doubt: float, loss: float, spread: float,
        null: float,
    ) -> tuple[float, bool]:  # fmt: skip
        starts, kinks = self._starts, alpha * self._weights
        lengths, sizes = group_norms(x, starts), group_norms(gradient, starts)
        noise = ROUNDING * (np.sqrt(2 * null) + np.abs(self._image @ x).sum()) * self._reach
        pulls = (sizes + doubt * self._reach) * (self._weights > 0)
        over = pulls > kinks + noise
        s = np.min(kinks[over] / pulls[over], initial=1.0)
        along = np.add.reduceat(gradient * x, starts[:-1]) - doubt * self._reach * lengths
        gap = np.maximum(kinks * lengths - s * along, 0.0)[self._weights > 0].sum() + 4 * doubt**2
        gap += min((1 - s) ** 2 * spread / 2, (1 - s) * loss)
        optimal = (
            violations(x, gradient, starts, kinks) <= np.maximum(100 * self._tol * alpha, noise)
        ).all()
        return float(gap), bool(optimal and gap <= self._tol * null + 2 * noise @ lengths)
