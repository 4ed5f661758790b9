"""Find the covariances of a mixed model's terms, and say how surely everything is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from leastwise.core.families import Family, GeneralizedFamily
from leastwise.core.rows import Rows
from leastwise.core.types import Array, Matrix, Vector
from leastwise.solvers.mixed.cholesky import Cholesky
from leastwise.solvers.mixed.criteria import Criterion, Joint, Laplace, Point, Restricted
from leastwise.solvers.mixed.layout import Layout, RandomDesign

SETTLED = 1e-8  # the most that the criterion may be above its minimum
_SLOPE = 1e-5  # of the criterion, at which the search stops
_HUGE = 6.0  # a parameter at which the groups vary about 200 times as much as their rows
_DIFFERENCE = 1e-4  # of a parameter, for second derivatives
_FLAT = 1e-5  # a second derivative along which the data says nothing
_NEAR_ZERO = 0.05  # of a parameter, which is then tried at 0
_MOST_ROUNDS = 4


class RandomFit(NamedTuple):
    """One random term, in the units of its own slopes."""

    root: Matrix
    """Times its transpose, it is the covariance of a group's effects."""
    effects: Matrix
    conditional: Array
    """Each group's covariance, were the fixed coefficients known."""
    shifts: Array
    """How far each group's effects fall for each unit of each fixed coefficient."""
    is_singular: bool
    """Whether some combination of the slopes has no variance."""


@dataclass(frozen=True)
class MixedFit:
    fixed: Vector
    covariance: Matrix
    covariance_moves: Array | None
    """For a normal target, its change for one standard error of each independent variance."""
    terms: list[RandomFit]
    scores: Vector
    dispersion: float
    criterion: float
    gap: float
    """By which the criterion may be above its minimum, by its second derivatives."""
    is_flat: bool
    """Whether other variances fit just as well."""
    n_iter: int


def fit_mixed(
    rows: Rows, X: Matrix, terms: Sequence[RandomDesign], family: Family, start: Vector, n: float,
    max_iter: int,
) -> MixedFit:  # fmt: skip
    """X has independent columns, and `start` is their fit with no random term."""
    weights = rows.weights
    criterion: Restricted | Laplace
    if family.is_quadratic:
        layout = Layout(terms, weights)
        criterion = Restricted(layout, X, rows.y - X @ start, weights, n - X.shape[1])
    else:
        family = cast(GeneralizedFamily, family)
        layout = Layout(terms, weights * family.information(X @ start + rows.offset))
        criterion = Laplace(layout, X, rows.y, weights, rows.offset, family, start)
    m = len(layout.units)
    parameters, point, curvature, n_iter = _minimise(criterion, m, max_iter)
    root = layout.root(parameters[:m])
    joint = point.joint
    if isinstance(criterion, Laplace):
        entries = layout.slopes @ root
        information = weights * cast(GeneralizedFamily, family).information(
            point.scores + rows.offset
        )
        joint = Joint.of(Cholesky.of(layout.pattern, entries, information), entries, X, information)
        doubt = criterion.axes @ curvature.errors[m:]
        covariance, moves, fixed = doubt @ doubt.T, None, point.fixed
        if np.linalg.matrix_rank(curvature.errors[m:]) < len(fixed):
            covariance = joint.covariance
    else:
        assert joint is not None
        covariance, fixed = point.dispersion * joint.covariance, start + point.fixed
        of_dispersion = np.sqrt(2 / criterion.df) * covariance
        moves = np.array(
            [
                of_dispersion,
                *np.tensordot(
                    curvature.errors.T, curvature.slopes.reshape(m, *covariance.shape), 1
                ),
            ]
        )
        point = point._replace(scores=point.scores + X @ start)
    is_flat = curvature.errors.shape[1] < len(parameters) and bool(root.diagonal().all())
    return MixedFit(
        fixed, covariance, moves, _random_fits(layout, root, point, joint), point.scores,
        point.dispersion, point.value, curvature.gap(point), is_flat, n_iter,
    )  # fmt: skip


def _random_fits(layout: Layout, root: Matrix, point: Point, joint: Joint) -> list[RandomFit]:
    fits = []
    for slots, places in zip(layout.slots, layout.places, strict=True):
        scale = (layout.whitening @ root)[slots, slots]
        blocks = joint.inverse[layout.pattern.places(places[:, :, None], places[:, None])]
        fits.append(
            RandomFit(
                np.sqrt(point.dispersion) * scale,
                point.modes[places] @ scale.T,
                point.dispersion * scale @ blocks @ scale.T,
                scale @ joint.shifts[places],
                not root[slots, slots].diagonal().all(),
            )
        )
    return fits


def leverages(
    terms: Sequence[RandomDesign], roots: Sequence[Matrix], X: Matrix, weights: Vector
) -> Vector:
    """Give each row's, from the root of each term's covariance over the dispersion."""
    layout = Layout(terms, weights)
    entries = np.empty(layout.slopes.shape)
    for term, root, slots in zip(terms, roots, layout.slots, strict=True):
        entries[:, slots] = term.slopes @ root
    joint = Joint.of(Cholesky.of(layout.pattern, entries, weights), entries, X, weights)
    return joint.leverages(entries)


class _Curvature(NamedTuple):
    errors: Matrix
    """Its columns are independent moves of the parameters, of one standard error each."""
    downhill: Vector | None
    """A direction in which the criterion bends down."""
    slopes: Array
    """The derivative of the fixed coefficients' covariance by each parameter."""

    @classmethod
    def of(cls, criterion: Criterion, parameters: Vector, point: Point) -> "_Curvature":
        def facts(at: Point) -> tuple[Vector, Array]:
            return at.gradient, at.dispersion * at.joint.covariance if at.joint else np.empty(0)

        size = len(parameters)
        # A huge variance leaves rounding in the gradient, so the difference is long and central.
        is_rough = np.abs(parameters).max(initial=0.0) > _HUGE
        step = _DIFFERENCE * (30 if is_rough else 1)
        moves = step * np.eye(size)
        ahead = [facts(criterion.at(parameters + move)) for move in moves]
        behind = [facts(criterion.at(parameters - move) if is_rough else point) for move in moves]
        hessian, slopes = (
            np.array([a[k] - b[k] for a, b in zip(ahead, behind, strict=True)])
            / (step * (1 + is_rough))
            for k in range(2)
        )
        hessian = hessian.reshape(size, size)
        values, vectors = np.linalg.eigh(hessian + hessian.T)
        kept = values > 2 * _FLAT
        downhill = vectors[:, 0] if size and values[0] < -200 * _FLAT else None
        return cls(vectors[:, kept] * np.sqrt(4 / values[kept]), downhill, slopes)

    def gap(self, point: Point) -> float:
        if self.downhill is not None:
            return np.inf
        return float(np.sum((point.gradient @ self.errors) ** 2) / 4)


def _minimise(
    criterion: Criterion, n_variances: int, max_iter: int
) -> tuple[Vector, Point, _Curvature, int]:
    """Take quasi-Newton steps, and then check the end by second derivatives."""
    parameters = criterion.start
    inverse = np.eye(len(parameters))
    n_iter = 0
    for round_ in range(1, _MOST_ROUNDS + 1):
        parameters, point, n_steps = _descend(criterion, parameters, inverse, max_iter - n_iter)
        n_iter += n_steps
        for j in np.flatnonzero(np.abs(parameters[:n_variances]) < _NEAR_ZERO):
            trial = parameters * (np.arange(len(parameters)) != j)
            if (at_zero := criterion.at(trial)).value <= point.value + _rounding(
                point
            ) + 0.1 * SETTLED:
                parameters, point = trial, at_zero
        curvature = _Curvature.of(criterion, parameters, point)
        if curvature.gap(point) <= SETTLED or n_iter >= max_iter or round_ == _MOST_ROUNDS:
            break
        if curvature.downhill is not None:
            parameters = parameters + curvature.downhill
        else:
            inverse = curvature.errors @ curvature.errors.T / 2 + 1e-3 * np.eye(len(parameters))
    return parameters, point, curvature, n_iter


def _rounding(point: Point) -> float:
    return 1e-13 * abs(point.value)


def _descend(
    criterion: Criterion, parameters: Vector, inverse: Matrix, max_iter: int
) -> tuple[Vector, Point, int]:
    """BFGS, from a guess at the inverse Hessian. It goes on where only the slope shows a gain."""
    point = criterion.at(parameters)
    for n_steps in range(max_iter):
        if np.abs(point.gradient).max(initial=0.0) <= _SLOPE:
            return parameters, point, n_steps
        step = -inverse @ point.gradient
        for _ in range(40):
            trial = criterion.at(parameters + step)
            if trial.value <= point.value + 1e-4 * step @ point.gradient + _rounding(point):
                break
            step /= 3
        else:
            return parameters, point, n_steps
        change = trial.gradient - point.gradient
        if (bend := step @ change) > 0:
            keep = np.eye(len(step)) - np.outer(step, change) / bend
            inverse = keep @ inverse @ keep.T + np.outer(step, step) / bend
        else:
            inverse = 2 * inverse
        parameters, point = parameters + step, trial
    return parameters, point, max_iter
