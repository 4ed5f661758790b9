"""Maximum likelihood by Newton-Raphson with step halving, and the detection of separation.

When the classes overlap, Newton's steps shrink to nothing. When they are separated the loss
levels off while the steps stay long, and a step is then itself a separating direction. So the
check runs only on such fits, and needs no linear program.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack
from scipy.special import expit

from leastwise.core.threads import checkpoint, spans
from leastwise.core.types import Indices, Matrix, Vector
from leastwise.solvers.loss import Loss, RowLoss

_CONVERGED = 1e-20  # the squared Newton decrement: twice the loss that is left to gain
_LEVEL = 1e-9  # below this, a long step suggests separation


class Separation(NamedTuple):
    """A direction in which no row's likelihood falls, and that of a `share` of them rises."""

    direction: Matrix
    share: float
    complete: bool


def _separation(loss: Loss, working_set: Indices, theta: Matrix, step: Matrix) -> Separation | None:
    """Give the separation that the parameters or their next step prove, if they do."""

    def summarise(batch: RowLoss) -> list[list[float]]:
        now, ahead = (
            batch.family.margins(batch.y, batch.products(working_set, each[None]))
            for each in (theta, step)
        )
        rising = batch.unit * batch.share @ (ahead.max(axis=0) > 1e-3)
        return [[now.min(), ahead.min(), ahead.max(), rising]]

    now, least, greatest, share = np.array(loss.over_batches(summarise)).T
    if now.min() > 0:
        return Separation(theta, 1.0, True)
    if greatest.max() < loss.family.separated_step / 2 or least.min() < -1e-6 * greatest.max():
        return None
    return Separation(step, float(share.sum()), False)


@dataclass(frozen=True)
class Maximum:
    theta: Matrix
    loss: float
    upper: Matrix
    """The Cholesky factor of the Hessian, without the intercepts if there are none."""
    gap: float
    n_iter: int
    converged: bool
    separation: Separation | None


def cholesky(hessian: Matrix) -> Matrix:
    """Factorise, with the least damping that rounding makes necessary."""
    for damping in (0.0, *10.0 ** np.arange(-15, 1, 2)):
        damped = hessian + np.diag(damping * hessian.diagonal() + 1e-200) if damping else hessian
        upper, failed = lapack.dpotrf(damped)
        if not failed:
            break
    return np.asarray(upper)


def _solve(upper: Matrix, gradient: Vector, pairs: list[tuple[Vector, Vector]]) -> Vector:
    """Apply the inverse Hessian, corrected by the BFGS updates of later steps."""
    if not pairs:
        return np.asarray(lapack.dpotrs(upper, gradient)[0]) if len(gradient) else gradient
    step, change = pairs[-1]
    along = step @ gradient / (step @ change)
    rest = _solve(upper, gradient - along * change, pairs[:-1])
    corrected: Vector = rest + step * (along - change @ rest / (step @ change))
    return corrected


def maximise(
    likelihood: Loss,
    working_set: Indices,
    start: Matrix | None,
    max_iter: int,
    R: Matrix | None = None,
    exact: bool = True,
) -> Maximum:
    """Minimise the loss over independent columns. A dear Hessian serves for several steps.

    R, the triangular factor of the working set, gives the null model's Hessian for nothing. That
    is `exact` if every row has the same curvature there.
    """
    m = likelihood.n_scores
    skip = 0 if likelihood.fit_intercept else likelihood.n_scores
    theta = (
        np.vstack([likelihood.null, np.zeros((len(working_set), m))]) if start is None else start
    )
    reuse, age = min(len(working_set) * m // 12, 25), np.inf  # steps that cost about one Hessian
    now = likelihood.evaluate(working_set, theta[None])
    separation = None
    previous = np.inf
    pairs: list[tuple[Vector, Vector]] = []
    stride = likelihood.family.separated_step
    if R is not None and start is None:
        upper = np.kron(block_diag(1.0, R), cholesky(now.curvatures[0]))[skip:, skip:]
        age = 0 if exact else 1
    for n_iter in range(1, max_iter + 2):
        checkpoint()
        gradient = now.gradients[0].ravel()[skip:]
        step = np.zeros(theta.size)
        for _ in range(2):
            if age > reuse:
                upper = cholesky(likelihood.hessian(working_set, theta)[skip:, skip:])
                age = 0
                pairs = []
            step[skip:] = _solve(upper, gradient, pairs)
            decrement = float(step[skip:] @ gradient)
            if age == 0 or (decrement > _CONVERGED / 100 and n_iter <= max_iter):
                break
            age = np.inf  # only a fresh Hessian may end the search
        direction = step.reshape(theta.shape)
        length = np.abs(step).max(initial=0.0) / stride
        level = decrement < _LEVEL and length > 1e-3 and age == 0
        separation = _separation(likelihood, working_set, theta, direction) if level else None
        stalled = age == 0 and previous / 4 < decrement < 1e-16 and length < 1e-6
        converged = (decrement <= _CONVERGED or stalled) and separation is None
        if converged or separation or n_iter > max_iter:
            break
        for _ in range(60):
            trial = likelihood.evaluate(working_set, (theta + direction)[None])
            if trial.losses[0] <= now.losses[0] * (1 + 1e-13) + 1e-13 * likelihood.magnitude:
                break
            direction, age = direction / 2, np.inf
        change = gradient - trial.gradients[0].ravel()[skip:]
        if direction.ravel()[skip:] @ change > 0:
            pairs.append((direction.ravel()[skip:], change))
        theta = theta + direction
        now = trial
        age = age + 1
        previous = decrement
        if decrement < 1e-5 and length > 0.1:
            age = np.inf
    if converged:
        theta = theta + direction
    return Maximum(
        theta,
        float(now.losses[0]),
        upper,
        decrement / 2,
        min(n_iter, max_iter),
        converged,
        separation,
    )


def maximise_firth(likelihood: RowLoss, working_set: Indices, max_iter: int, n: float) -> Maximum:
    """Maximise the log-likelihood + log det(information) / 2, for two classes."""
    skip = int(not likelihood.fit_intercept)
    size = 1 + len(working_set)

    def at(theta: Matrix) -> tuple[float, float, Matrix]:
        loss = float(likelihood.evaluate(working_set, theta[None]).losses[0])
        upper = cholesky(likelihood.hessian(working_set, theta)[skip:, skip:])
        return loss - np.log(upper.diagonal()).sum() / n, loss, upper

    theta = np.zeros((size, 1))
    objective, loss, upper = at(theta)
    pairs: list[tuple[Vector, Vector]] = []
    last = None
    for n_iter in range(1, max_iter + 2):
        checkpoint()
        scores = likelihood.scores(working_set, theta[None])[0]
        inverse = np.zeros((size, size - skip))
        inverse[skip:] = lapack.dtrtri(upper)[0] if size > skip else 0.0
        parts = (inverse.T[part, :, None] for part in spans(size - skip, size // 16))
        squares = sum(np.sum(likelihood.products(working_set, each) ** 2, axis=0) for each in parts)
        probability = expit(scores)
        leverage = probability * expit(-scores) * squares / n
        residual = likelihood.share * (likelihood.y - probability + leverage * (0.5 - probability))
        gradient = np.append(
            residual.sum(), likelihood.matrix.rmatvec(working_set, residual[None])
        )[skip:]
        if last is not None and last[0] @ (last[1] - gradient) > 0:
            pairs = [*pairs[-10:], (last[0], last[1] - gradient)]
        step = np.zeros((size, 1))
        step[skip:, 0] = _solve(upper, gradient, pairs)
        decrement = float(step[skip:, 0] @ gradient)
        if decrement <= _CONVERGED or n_iter > max_iter:
            break
        for _ in range(60):
            trial = at(theta + step)
            if trial[0] <= objective + 1e-13 * (1 + abs(objective)):
                break
            step /= 2
        theta = theta + step
        (objective, loss, upper) = trial
        last = (step[skip:, 0], gradient)
    return Maximum(
        theta, loss, upper, decrement / 2, min(n_iter, max_iter), decrement <= _CONVERGED, None
    )
